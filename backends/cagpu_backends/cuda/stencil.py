"""The stencil driver on a GPU: buffers, and the arithmetic of launches."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from cagpu_backends import tallies
from cagpu_backends.cuda import filling
from cagpu_backends.cuda.expressions import BLOCK
from cagpu_backends.cuda.source import emit_kernel, fusable_steps
from cagpu_backends.cuda.watching import emit_tally
from cagpu_backends.layout import Layout, ceil_div, round_up
from cagpu_backends.padding import Padding
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array, Stencil, Window
from cagpu_backends.tallies import Tally, Watch, Watcher

# The tallest strip. Taller ones lose less to the warm-up, but leave the last wave less even.
MOST_STRIP_ROWS = 512
# Elements that a thread adds up. More make fewer atomic additions, and fewer threads.
_TALLIED_BY_THREAD = 32
# What a multiprocessor has room for. It gives a thread its registers eight at a time.
_REGISTERS = 65536
_MOST_BLOCKS = 16


class Gpu(Protocol):
    """What a stencil needs of `CupyBackend`. With it, this module imports without CuPy."""

    xp: Any

    @property
    def multiprocessors(self) -> int: ...
    def launch(self, source: str, name: str, threads: int, *arguments: Any) -> None: ...
    def registers(self, source: str, name: str) -> int: ...
    def to_numpy(self, x: Array) -> np.ndarray: ...


def resident_threads(multiprocessors: int, registers: int) -> int:
    """How many threads run at once, when each takes so many of a multiprocessor's registers."""
    blocks = min(_REGISTERS // (round_up(registers, 8) * BLOCK), _MOST_BLOCKS)
    return multiprocessors * blocks * BLOCK


def strip_rows(rows: int, threads_per_row: int, warmup: int, resident: int) -> int:
    """The height of a thread's strip: tall, yet making whole waves of `resident` threads."""
    fewest_strips = ceil_div(rows, MOST_STRIP_ROWS)
    waves = ceil_div(fewest_strips * threads_per_row, resident)
    strips = max(1, waves * resident // threads_per_row)
    return min(max(ceil_div(rows, strips), warmup // 2), rows)


class _StepLaunch(NamedTuple):
    """A launch of `advance_rows`, but for its buffers and the number of its step."""

    source: str
    threads: int
    before_step: list[Any]
    after_step: list[Any]


class CudaStencil(Stencil):
    """Two padded buffers, which take turns, with ghosts deep enough for a fused launch."""

    def __init__(
        self, backend: Gpu, program: Program, layout: Layout, tables: Sequence[np.ndarray]
    ) -> None:
        xp = backend.xp
        self._backend = backend
        self._program = program
        self._layout = layout
        self._fused_steps = fusable_steps(program, layout.packing, layout.boundary)
        reach = tuple(self._fused_steps * distance for distance in program.reach)
        self._padding = padding = Padding(layout, reach, lanes=1)
        self._buffers = xp.zeros((2, padding.size), layout.dtype)
        self._interior = padding.interior(xp, self._buffers)
        # Kernels are given the address of a buffer's first real element.
        self._grids = [self._buffers[buffer, padding.origin :] for buffer in (0, 1)]
        self._tables = [xp.asarray(table) for table in tables]
        self._fills = self._fill_launches()
        # The buffer in use and the steps taken: one attribute, which no interrupt can split.
        self._state = 0, 0

    @property
    def steps(self) -> int:
        return self._state[1]

    def read(self, window: Window) -> Array:
        return self._interior[:, self._state[0]][window]

    def write(self, window: Window, elements: Array) -> None:
        self.read(window)[...] = elements

    def advance(self, steps: int, scalars: Array, every: int = 0, inputs: Array = None) -> Array:
        if not every:
            next(self._launch_frames(1, steps, scalars, inputs))
            return None
        planes, *rest = self._layout.elements
        count = steps // every
        frames = self._backend.xp.empty((planes, count, *rest), self._layout.dtype)
        for frame in self._launch_frames(count, every, scalars, inputs):
            frames[:, frame] = self.read(())
        return frames

    def watch(self, watch: Watch) -> Watcher:
        backend, layout, padding = self._backend, self._layout, self._padding
        xp = backend.xp
        source = emit_tally(watch.tallies, watch.planes, layout.packing)
        tables = [xp.asarray(table) for table in tallies.row_tables(padding, watch)]
        rows, span = self._rows_and_span()
        team = ceil_div(rows * span, _TALLIED_BY_THREAD)
        numbers = layout.members, team, rows, span, *padding.strides[:2], padding.pitch
        sizes = [np.int64(number) for number in numbers]
        keeps_cells = Tally.CHANGED in watch.tallies
        cells_before = xp.zeros(self._grids[0].shape if keeps_cells else 1, layout.dtype)
        background_before = np.uint32(0)

        def look(sums: Array, background: np.uint32) -> None:
            """Add the present cells to `sums[member, SUMS]`."""
            nonlocal background_before
            cells = self._grids[self._state[0]]
            arguments = cells, cells_before, sums, *tables, background, background_before, *sizes
            backend.launch(source, "tally", layout.members * team, *arguments)
            if keeps_cells:
                cells_before[...] = cells
                background_before = background

        def watcher(frames: int, every: int, scalars: Array, backgrounds: np.ndarray) -> Array:
            sums = xp.zeros((len(backgrounds), layout.members, tallies.SUMS), np.uint64)
            if frames:
                for frame in self._launch_frames(frames, every, scalars, inputs=None):
                    look(sums[frame], np.uint32(backgrounds[frame]))
            else:
                look(sums[0], np.uint32(backgrounds[0]))
            return tallies.from_sums(backend.to_numpy(sums))

        return watcher

    def wait(self) -> None:
        self._backend.xp.cuda.get_current_stream().synchronize()

    def _launch_frames(
        self, count: int, every: int, scalars: Array, inputs: Array
    ) -> Iterator[int]:
        """Launch the steps of one frame after another, and yield the number of each."""
        backend = self._backend
        first_step = self.steps
        fill = filling.fill_kernel(self._layout.packing)
        fused_launches, single_steps = divmod(every, self._fused_steps)
        depths = [self._fused_steps] * fused_launches + [1] * single_steps
        launches = {depth: self._step_launch(depth, scalars, inputs) for depth in set(depths)}
        for frame in range(count):
            for depth in depths:
                buffer, done = self._state
                source, target = self._grids[buffer], self._grids[1 - buffer]
                for threads, arguments in self._fills:
                    backend.launch(fill, "fill", threads, source, *arguments)
                launch = launches[depth]
                step = np.uint32(done - first_step)
                arguments = [source, target, *launch.before_step, step, *launch.after_step]
                backend.launch(launch.source, "advance_rows", launch.threads, *arguments)
                self._state = 1 - buffer, done + depth
            yield frame

    def _rows_and_span(self) -> tuple[int, int]:
        """The rows of a grid and the elements of each. In one dimension, it is a single row."""
        padding = self._padding
        return (padding.rows, padding.span) if self._program.ndim > 1 else (1, padding.rows)

    def _fill_launches(self) -> list[tuple[int, list[Any]]]:
        xp, (planes, groups) = self._backend.xp, self._layout.elements[:2]
        fills, moves = filling.fill_tables(self._padding)
        sizes = np.int64(planes * groups), np.int64(self._padding.strides[1])
        return [
            (planes * groups * int(fill[2]), [xp.asarray(fill), xp.asarray(moves), *sizes])
            for fill in fills
            if fill[2]
        ]

    def _step_launch(self, steps: int, scalars: Array, inputs: Array) -> _StepLaunch:
        """Cut the grids into strips, for the kernel that takes so many steps."""
        backend, layout, padding = self._backend, self._layout, self._padding
        kernel = emit_kernel(self._program, layout.packing, layout.boundary, steps)
        rows, span = self._rows_and_span()
        groups = layout.elements[1]
        columns = kernel.threads_across(span)
        registers = backend.registers(kernel.source, "advance_rows")
        resident = resident_threads(backend.multiprocessors, registers)
        height = strip_rows(rows, groups * columns, kernel.warmup, resident)
        strips = ceil_div(rows, height)

        before_step = [
            np.int64(groups),
            *map(np.int32, (strips, height, rows)),
            *map(np.int64, (columns, span, *padding.strides[:2])),
        ]
        after_step: list[Any] = []
        for stride, length in zip(padding.strides[2:], layout.shape, strict=True):
            after_step += np.int64(stride), np.int64(length)
        after_step += kernel.inputs.arguments(scalars, [inputs, *self._tables])
        return _StepLaunch(kernel.source, groups * strips * columns, before_step, after_step)
