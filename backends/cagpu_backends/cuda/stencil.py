"""The stencil driver on a GPU: buffers, and the arithmetic of launches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cagpu_backends.cuda import kernels
from cagpu_backends.cuda.expressions import BLOCK
from cagpu_backends.cuda.source import StepKernel, emit_kernel, fusable_steps
from cagpu_backends.layout import Layout, ceil_div, round_up
from cagpu_backends.padding import Padding
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array, Stencil, Window

if TYPE_CHECKING:
    from cagpu_backends.cuda.backend import CupyBackend

# The tallest strip. Taller ones lose less to the warm-up, but leave the last wave less even.
MOST_STRIP_ROWS = 512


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
        self, backend: CupyBackend, program: Program, layout: Layout, tables: Sequence[np.ndarray]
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
        backend, layout, first = self._backend, self._layout, self.steps
        planes, *rest = layout.elements
        frames = backend.xp.empty((planes, steps // every, *rest), layout.dtype) if every else None
        stretch = every or steps
        depths = [self._depth] * (stretch // self._depth) + [1] * (stretch % self._depth)
        launches = {depth: self._kernel_launch(depth, scalars, inputs) for depth in set(depths)}
        fill = f"fill_{layout.dtype}"
        for frame in range(steps // stretch):
            for depth in depths:
                now, done = self._state
                source, target = self._grids[now], self._grids[1 - now]
                for threads, arguments in self._fills:
                    backend.launch(kernels.SOURCE, fill, threads, source, *arguments)
                kernel, threads, before, after = launches[depth]
                step = np.uint32(done - first)
                backend.launch(
                    kernel.source, "advance_rows", threads, source, target, *before, step, *after
                )
                self._state = 1 - now, done + depth
            if frames is not None:
                frames[:, frame] = self.read(())
        return frames

    def wait(self) -> None:
        self._backend.xp.cuda.get_current_stream().synchronize()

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
        rows, span = (padding.rows, padding.span) if self._program.ndim > 1 else (1, padding.rows)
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
