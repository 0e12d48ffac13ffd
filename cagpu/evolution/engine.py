"""One compiled program on one stencil: pack cells into it, advance them, and read them back."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from cagpu.evolution.background import swapped
from cagpu.evolution.cells import Cells
from cagpu.rules.lowering import lower
from cagpu.rules.lowering.wires import Step
from cagpu.windows import in_elements, live_window, shape_of, windows_for
from cagpu_backends import tallies
from cagpu_backends.convention import member_table
from cagpu_backends.layout import WORD, Layout, Packing
from cagpu_backends.memory import TooLargeError, require_memory
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array, Backend, Window
from cagpu_backends.tallies import Tally, Watch, Watcher

_layout = lru_cache(maxsize=256)(Layout)  # which then works out its properties once


class OverBudgetError(TooLargeError):
    """An engine needs `size` bytes, which is more than it was allowed."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.size = size


class Engine:
    """Grids of one shape, under updates of one structure.

    Parameters
    ----------
    rule_indices, streams, seeds : arrays with an entry for each member
        Which of the `updates` it follows, which random stream it draws from, and a number that is
        XORed into the seed.
    packing
        The one to use if the updates can become a circuit.
    layer_count : int
        The layers of one bit that the updates are given beside the cells.
    budget : int, optional
        The most bytes to allocate.

    Attributes
    ----------
    work, size : int
        The operations of a step, and the bytes of the packed cells.
    planes : int
        Those that hold the state. Those of layers and maps follow, and last any `fault_plane`.
    """

    def __init__(
        self,
        backend: Backend,
        updates: Sequence[Step],
        *,
        space: tuple[int, ...],
        boundary: tuple[str, ...],
        packing: Packing,
        rule_indices: np.ndarray,
        streams: np.ndarray,
        seeds: np.ndarray | None = None,
        layer_count: int = 0,
        budget: int | None = None,
    ) -> None:
        lowered = lower(updates, packing, layer_count, rule_indices, backend.can_hold)
        members, planes = len(streams), len(lowered.program.outputs)
        self.backend, self.shape, self.planes = backend, (members, *space), lowered.state_planes
        self.has_faults, self.fault_plane = lowered.has_faults, slice(planes - 1, planes)
        self._map_planes = lowered.maps
        self.layout = _layout(members, space, boundary, planes, lowered.packing)
        self.work, self.size = _needs(backend, lowered.program, self.layout)
        if budget is not None and self.size > budget:
            raise OverBudgetError(self.size)
        what = f"A grid of shape {space if members == 1 else self.shape}"
        require_memory(backend, self.size, what, "Use a smaller grid, or fewer at once.")
        tables = (member_table(streams, seeds), *lowered.tables)
        self.stencil = backend.stencil(lowered.program, self.layout, tables)

    def load(self, cells: Cells | None, layers: Sequence[Cells] = (), background: int = 0) -> None:
        """Set the cells, unless they are to stay 0, and the layers."""
        for window in windows_for(self.backend, self.shape, self.layout.packed_axis):
            elements = in_elements(window, self.layout.cells_per_element)
            if cells:
                packed = self.packed(swapped(cells.read(window), background), self.planes)
                self.stencil.write((slice(0, self.planes), *elements), packed)
            for plane, layer in enumerate(layers, self.planes):
                packed = self.packed(layer.read(window), 1)
                self.stencil.write((slice(plane, plane + 1), *elements), packed)

    def load_map(self, name: str, codes: Cells) -> None:
        """Set a map from its 32-bit codes, a byte at a time."""
        planes = self._map_planes[name]
        per_byte = 1 if self.layout.packed_axis is None else 8
        for window in windows_for(self.backend, self.shape, self.layout.packed_axis):
            elements, words = in_elements(window, self.layout.cells_per_element), codes.read(window)
            for number, first in enumerate(planes[::per_byte]):
                count = min(per_byte, planes.stop - first)
                packed = self.packed((words >> 8 * number).astype(np.uint8), count)
                self.stencil.write((slice(first, first + count), *elements), packed)

    def packed(self, cells: Array, planes: int) -> Array:
        """Turn `(..., members, *space)` cells into planes of elements."""
        if (axis := self.layout.packed_axis) is None:
            return cells[None]
        return self.backend.pack(cells, axis + cells.ndim - len(self.shape), planes)

    def record(
        self,
        count: int,
        every: int,
        scalars: Array,
        frames: Array,
        start: int,
        inputs: Array = None,
    ) -> Array:
        """As `Dense.record`, with the `inputs` that the program may read."""
        elements = self.stencil.advance(count * every, scalars, every, inputs)[: self.planes]
        if (axis := self.layout.packed_axis) is None:
            return self.backend.assign(frames, (slice(start, start + count),), elements[0])
        return self.backend.unpack(elements, axis + 1, frames, start)

    def watch(self, wanted: Sequence[Tally], origin: tuple[int, ...]) -> Watcher:
        """A watcher of the cells, the first of which has the coordinates `origin`."""
        if set(wanted) == {Tally.LIVE}:
            return self._counter
        watch = Watch(tallies=frozenset(wanted), planes=self.planes, origin=origin)
        return self.stencil.watch(watch)

    @cached_property
    def _counter(self) -> Watcher:
        """The watcher of live cells keeps nothing between frames, so all callers can share one."""
        watch = Watch(tallies=frozenset([Tally.LIVE]), planes=self.planes, origin=())
        return self.stencil.watch(watch)


class PackedCells(Cells):
    """The cells in an engine, relative to a background; or else what other `planes` hold."""

    def __init__(self, engine: Engine, background: int = 0, planes: slice | None = None) -> None:
        self._planes = planes or slice(0, engine.planes)
        self.backend, self.shape = engine.backend, engine.shape
        self._engine, self._background = engine, background

    def read(self, window: Window) -> Array:
        """Unpack a window into a new array."""
        elements, axis = self._elements(window), self._engine.layout.packed_axis
        if axis is None:
            return swapped(elements[0].copy(), self._background)
        skipped, shape = window[axis].start % WORD, list(shape_of(window))
        shape[axis] += skipped
        cells = self.backend.unpack(elements, axis, self.backend.empty(shape))
        if skipped:
            cells = cells[(*[slice(None)] * axis, slice(skipped, None))]
        return swapped(cells, self._background)

    def _live_within(self, piece: Window) -> Window | None:
        """Find the words that hold live cells, and then the bits of the first and the last."""
        backend, layout = self.backend, self._engine.layout
        if layout.packing != "rows":
            return super()._live_within(piece)
        elements = self._elements(piece)
        planes = [elements[plane] for plane in range(len(elements))]
        valid = tallies.valid_bits(layout)[in_elements(piece[-1:], [WORD])]
        background = np.array([self._background], np.uint32)
        background, valid = backend.xp.asarray(background), backend.xp.asarray(valid)
        relative = tallies.relative_words(planes, background, valid, is_bytes=False)
        words = tallies.nonzero_cells(relative, is_bytes=False)
        if not (box := live_window(backend, words)):
            return None
        first, last = box[-1].start, box[-1].stop - 1
        low, high = (
            int(np.bitwise_or.reduce(backend.to_numpy(words[..., index]), axis=None))
            for index in (first, last)
        )
        lowest_bit = (low & -low).bit_length() - 1
        return *box[:-1], slice(first * WORD + lowest_bit, last * WORD + high.bit_length())

    def _elements(self, window: Window) -> Array:
        engine = self._engine
        elements = in_elements(window, engine.layout.cells_per_element)
        return engine.stencil.read((self._planes, *elements))


@lru_cache(maxsize=256)
def _needs(backend: Backend, program: Program, layout: Layout) -> tuple[int, int]:
    """The operations of a step and the bytes of all buffers, ghosts and unused lanes included."""
    padding = backend.padding(program, layout)
    plane_size = padding.size // layout.planes
    sums = plane_size * sum(each.itemsize for each in program.sums)  # a CPU's tables are smaller
    return program.cost * plane_size, 2 * padding.size * layout.dtype.itemsize + sums
