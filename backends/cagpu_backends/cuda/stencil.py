"""The stencil driver on a GPU: buffers, and the arithmetic of launches."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from cagpu_backends import tallies
from cagpu_backends.cuda import kernels
from cagpu_backends.cuda.expressions import BLOCK
from cagpu_backends.cuda.source import StepKernel, emit_kernel, fusable_steps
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


class Gpu(Protocol):
    """What a stencil needs of `CupyBackend`. This module so imports without CuPy."""

    xp: Any

    @property
    def multiprocessors(self) -> int: ...
    def launch(self, source: str, name: str, threads: int, *arguments: Any) -> None: ...
    def registers(self, source: str, name: str) -> int: ...
    def to_numpy(self, x: Array) -> np.ndarray: ...


def resident_threads(multiprocessors: int, registers: int) -> int:
    """How many threads run at once, when each takes so many of a multiprocessor's registers."""
    return multiprocessors * BLOCK * min(65536 // (round_up(registers, 8) * BLOCK), 16)


def strip_rows(rows: int, threads_per_row: int, warmup: int, resident: int) -> int:
    """The height of a thread's strip: tall, yet making whole waves of `resident` threads."""
    waves = ceil_div(ceil_div(rows, MOST_STRIP_ROWS) * threads_per_row, resident)
    strips = max(1, waves * resident // threads_per_row)
    return min(max(ceil_div(rows, strips), warmup // 2), rows)


class CudaStencil(Stencil):
    """Two padded buffers, with ghosts deep enough for a fused launch."""

    def __init__(
        self, backend: Gpu, program: Program, layout: Layout, tables: Sequence[np.ndarray]
    ) -> None:
        self._backend, self._program, self._layout = backend, program, layout
        xp = backend.xp
        self._depth = fusable_steps(program, layout.packing, layout.boundary)
        self._padding = padding = Padding(layout, tuple(self._depth * r for r in program.reach), 1)
        self._buffers = xp.zeros((2, padding.size), layout.dtype)
        self._interior = padding.interior(xp, self._buffers)
        self._grids = [self._buffers[i, padding.origin :] for i in (0, 1)]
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
        (planes, *rest), dtype = self._layout.elements, self._layout.dtype
        count = steps // every if every else 1
        frames = self._backend.xp.empty((planes, count, *rest), dtype) if every else None
        for frame in self._frames(count, every or steps, scalars, inputs):
            if frames is not None:
                frames[:, frame] = self.read(())
        return frames

    def watch(self, watch: Watch) -> Watcher:
        backend, layout, padding, xp = self._backend, self._layout, self._padding, self._backend.xp
        source = emit_tally(watch.tallies, watch.planes, layout.packing)
        tables = list(map(xp.asarray, tallies.row_tables(padding, watch)))
        rows, span = self._rows_and_span()
        team = ceil_div(rows * span, _TALLIED_BY_THREAD)
        sizes = layout.members, team, rows, span, *padding.strides[:2], padding.pitch
        keeps_cells = Tally.CHANGED in watch.tallies
        before = xp.zeros(self._grids[0].shape if keeps_cells else 1, layout.dtype)
        background_before = np.uint32(0)

        def look(sums: Array, background: np.uint32) -> None:
            nonlocal background_before
            cells, backgrounds = self._grids[self._state[0]], (background, background_before)
            arguments = cells, before, sums, *tables, *backgrounds, *map(np.int64, sizes)
            backend.launch(source, "tally", layout.members * team, *arguments)
            if keeps_cells:
                before[...], background_before = cells, background

        def watcher(frames: int, every: int, scalars: Array, backgrounds: np.ndarray) -> Array:
            sums = xp.zeros((len(backgrounds), layout.members, tallies.SUMS), np.uint64)
            for frame in self._frames(frames, every, scalars, None) if frames else [0]:
                look(sums[frame], np.uint32(backgrounds[frame]))
            return tallies.from_sums(backend.to_numpy(sums))

        return watcher

    def wait(self) -> None:
        self._backend.xp.cuda.get_current_stream().synchronize()

    def _frames(self, count: int, every: int, scalars: Array, inputs: Array) -> Iterator[int]:
        """Launch the steps of one frame after another, and yield the number of each."""
        backend, first, fill = self._backend, self.steps, f"fill_{self._layout.dtype}"
        depths = [self._depth] * (every // self._depth) + [1] * (every % self._depth)
        launches = {depth: self._kernel_launch(depth, scalars, inputs) for depth in set(depths)}
        for frame in range(count):
            for depth in depths:
                now, done = self._state
                source, target = self._grids[now], self._grids[1 - now]
                for threads, arguments in self._fills:
                    backend.launch(kernels.SOURCE, fill, threads, source, *arguments)
                kernel, threads, before, after = launches[depth]
                arguments = [source, target, *before, np.uint32(done - first), *after]
                backend.launch(kernel.source, "advance_rows", threads, *arguments)
                self._state = 1 - now, done + depth
            yield frame

    def _rows_and_span(self) -> tuple[int, int]:
        """A grid of one dimension is a single row."""
        padding = self._padding
        return (padding.rows, padding.span) if self._program.ndim > 1 else (1, padding.rows)

    def _fill_launches(self) -> list[tuple[int, list[Any]]]:
        padding, launches = self._padding, []
        grids = self._layout.elements[0] * self._layout.elements[1]
        for fill in padding.fills:
            rows = 1 if fill is padding.fills[-1] else padding.rows
            lines = grids * rows * fill.repeats * fill.size
            numbers = (len(fill.moves), lines, *fill[1:], rows, padding.pitch, padding.strides[1])
            if fill.moves:
                moves = self._backend.xp.asarray(np.array(fill.moves, np.int64))
                launches.append((lines, [moves, *map(np.int64, numbers)]))
        return launches

    def _kernel_launch(
        self, depth: int, scalars: Array, inputs: Array
    ) -> tuple[StepKernel, int, list[Any], list[Any]]:
        """A kernel, its threads, and its arguments before and after the step."""
        layout, padding = self._layout, self._padding
        kernel = emit_kernel(self._program, layout.packing, layout.boundary, depth)
        rows, span = self._rows_and_span()
        groups, columns = layout.elements[1], kernel.threads_across(span)
        resident = resident_threads(
            self._backend.multiprocessors, self._backend.registers(kernel.source, "advance_rows")
        )
        height = strip_rows(rows, groups * columns, kernel.warmup, resident)
        strips = ceil_div(rows, height)
        before = [
            np.int64(groups),
            *map(np.int32, (strips, height, rows)),
            *map(np.int64, (columns, span, *padding.strides[:2])),
        ]
        after = [
            *(
                np.int64(n)
                for pair in zip(padding.strides[2:], layout.shape, strict=True)
                for n in pair
            ),
            *kernel.inputs.arguments(scalars, [inputs, *self._tables]),
        ]
        return kernel, groups * strips * columns, before, after
