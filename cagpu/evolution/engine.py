"""One program on one stencil: pack cells, advance them, and read them back."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from cagpu.evolution import forms
from cagpu.evolution.windows import Source, everything, in_elements, shape_of, windows_for
from cagpu.rules.lowering import lower
from cagpu.rules.lowering.wires import Step
from cagpu_backends.layout import WORD, Layout
from cagpu_backends.memory import require_memory
from cagpu_backends.operations import ONES
from cagpu_backends.padding import Padding
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array, Backend, Window

_layout = lru_cache(maxsize=256)(Layout)  # which then works out its properties once


@lru_cache(maxsize=256)
def _needs(program: Program, layout: Layout) -> tuple[int, int]:
    """The operations of a step and the bytes of both buffers, ghosts and unused lanes included."""
    padding = Padding(layout, program.reach, 8)
    return program.cost * padding.size // layout.planes, 2 * padding.size * layout.dtype.itemsize


class Engine:
    """Grids of one shape, under updates of one structure.

    Member `i` follows `updates[rules[i]]`, and draws the random numbers of `streams[i]`, from the
    seed of a call XOR `seeds[i]`.
    `admit` is told the bytes that are about to be allocated, and may raise.
    """

    def __init__(
        self,
        backend: Backend,
        updates: Sequence[Step],
        rules: np.ndarray | None,
        streams: np.ndarray,
        shape: tuple[int, ...],
        boundary: tuple[str, ...],
        marks: int = 0,
        admit: Callable[[int], None] = lambda size: None,
        seeds: np.ndarray | None = None,
    ) -> None:
        packing = forms.packing_for(len(streams), shape)
        lowered = lower(updates, packing, marks, rules)
        planes = len(lowered.program.outputs)
        self.backend, self.shape, self.planes = backend, (len(streams), *shape), planes - marks
        self.layout = layout = _layout(len(streams), shape, boundary, planes, lowered.packing)
        self.work, size = _needs(lowered.program, layout)
        """Operations in a step."""
        admit(size)
        what = f"A grid of shape {self.shape[len(streams) == 1 :]}"
        require_memory(backend, size, what, "Use a smaller grid, or fewer at once.")
        own = np.zeros((len(streams), 2), "<u8")
        own[:, 0], own[:, 1] = streams, 0 if seeds is None else seeds
        tables = (own.view("<u4").ravel(), *lowered.tables)
        self.stencil = backend.stencil(lowered.program, layout, tables)

    def windows(self) -> list[Window]:
        """Pieces that can be unpacked one at a time."""
        return list(windows_for(self.backend, self.shape, self.layout.packed_axis))

    def load(self, source: Source | None, *marks: Source) -> None:
        """Set all cells, unless they are to stay 0, and their marks."""
        parts = [
            (source, 0, self.planes),
            *((mark, self.planes + i, 1) for i, mark in enumerate(marks)),
        ]
        for window in self.windows():
            elements = in_elements(window, self.layout.cells_per_element)
            for read, first, count in parts:
                if read:
                    self.stencil.write(
                        (slice(first, first + count), *elements), self.packed(read(window), count)
                    )

    def packed(self, cells: Array, planes: int) -> Array:
        """Turn `(..., members, *space)` cells into planes of elements."""
        axis = self.layout.packed_axis
        return (
            cells[None]
            if axis is None
            else self.backend.pack(cells, axis + cells.ndim - len(self.shape), planes)
        )

    def cells(self, window: Window | None = None) -> Array:
        """Unpack a window, or everything, into a new array."""
        window, axis = window or everything(self.shape), self.layout.packed_axis
        elements = self._elements(window)
        if axis is None:
            return elements[0].copy()
        skipped, shape = window[axis].start % WORD, list(shape_of(window))
        shape[axis] += skipped
        cells = self.backend.unpack(elements, axis, self.backend.empty(shape))
        return cells[(*[slice(None)] * axis, slice(skipped, None))] if skipped else cells

    def record(
        self, steps: int, every: int, scalars: Array, frames: Array, start: int, feed: Array = None
    ) -> Array:
        """Advance, with the cells of each `every` steps in `frames[start:]`, and return it."""
        elements = self.stencil.advance(steps, scalars, every, feed)[: self.planes]
        axis = self.layout.packed_axis
        if axis is None:
            return self.backend.assign(frames, (slice(start, start + steps // every),), elements[0])
        return self.backend.unpack(elements, axis + 1, frames, start)

    def differing(self, window: Window, background: int) -> Array:
        """Mark the cells of one of the `windows` that are not `background`, packed in rows."""
        if self.layout.packing != "rows":
            differs = (self.cells(window) != background).astype(np.uint8)
            return self.backend.pack(differs, len(window) - 1, 1)[0]
        tail = np.full(-(-shape_of(window)[-1] // WORD), ONES, np.uint32)
        tail[-1] >>= -window[-1].stop % WORD
        words = self._elements(window)  # indexed, since JAX cannot iterate across hosts
        planes = [
            ~words[bit] if background >> bit & 1 else words[bit] for bit in range(self.planes)
        ]
        for plane in planes[1:]:
            planes[0] = planes[0] | plane
        return planes[0] & self.backend.xp.asarray(tail)

    def _elements(self, window: Window) -> Array:
        return self.stencil.read(
            (slice(0, self.planes), *in_elements(window, self.layout.cells_per_element))
        )
