"""Advance a grid that is too large for a block, by many launches of the strip kernel.

Launches that recur are captured as a CUDA graph and replayed. A replay repeats their arguments, so
kernels read their step and their frame from a *clock* on the device, which a replay puts forward.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cagpu_backends.cuda import filling
from cagpu_backends.cuda.buffers import Buffers, Gpu
from cagpu_backends.cuda.expressions import BLOCK, WARP
from cagpu_backends.cuda.source import StepKernel, emit_kernel
from cagpu_backends.cuda.summing import Table
from cagpu_backends.cuda.watching import Observer, emit_observe
from cagpu_backends.layout import ceil_div, round_up
from cagpu_backends.padding import rows_and_span
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array

# The tallest strip. Taller ones lose less to the warm-up, but leave the last wave less even.
MOST_STRIP_ROWS = 512
# Elements that a thread observes. More make fewer atomic additions, and fewer threads.
_OBSERVED_BY_THREAD = 8
# Fewer repeats do not repay making a graph. One with more launches takes long to make.
FEWEST_REPEATS = 64
MOST_CAPTURED = 256
# What a multiprocessor has room for. It gives a thread its registers eight at a time.
_REGISTERS = 65536
_TICK = """\
extern "C" __global__ void tick(unsigned int* clock, unsigned int steps, unsigned int frames) {
  if (!threadIdx.x) clock[0] += steps, clock[1] += frames;
}
"""


def threads_at_once(multiprocessors: int, most_threads: int, registers: int) -> int:
    """How many threads run at once, when each takes so many of a multiprocessor's registers."""
    blocks = min(_REGISTERS // (round_up(registers, 8) * BLOCK), most_threads // BLOCK)
    return multiprocessors * blocks * BLOCK


def strip_rows(rows: int, threads_per_row: int, warmup: int, at_once: int) -> int:
    """The height of a thread's strip: tall, yet making whole waves of the threads `at_once`."""
    fewest_strips = ceil_div(rows, MOST_STRIP_ROWS)
    waves = ceil_div(fewest_strips * threads_per_row, at_once)
    strips = max(1, waves * at_once // threads_per_row)
    return min(max(ceil_div(rows, strips), warmup // 2), rows)


class Strips:
    """What all runs on some buffers share: ghosts, wide sums, and a clock that stays at 0."""

    def __init__(self, gpu: Gpu, program: Program, buffers: Buffers, fused_steps: int) -> None:
        self.gpu, self.program, self.buffers = gpu, program, buffers
        self.fused_steps = fused_steps
        self.ghosts = gpu.xp.asarray(filling.ghost_table(buffers.padding))
        self.copies_ghosts = filling.ghosts_are_copies(buffers.padding)
        self.sums = [Table(gpu, wide, buffers.padding) for wide in program.sums]
        self.clock = gpu.xp.zeros(2, np.uint32)

    def fill(self, grid: Array) -> None:
        """Launch the kernels that fill all ghosts of a buffer, one for each axis."""
        padding = self.buffers.padding
        source = filling.fill_kernel(padding.layout.packing)
        count = math.prod(padding.layout.elements[:2])
        sizes = np.int64(count), np.int64(padding.strides[1])
        for axis, lines in enumerate(filling.line_counts(padding)):
            if lines:
                arguments = grid, self.ghosts, np.int32(axis), *sizes
                self.gpu.launch(source, "fill", count * lines, *arguments)

    def geometry(self, steps: int) -> tuple[StepKernel, int, list[Any]]:
        """The kernel that takes so many steps, its threads, and its arguments after the clock."""
        gpu, padding = self.gpu, self.buffers.padding
        layout, (rows, span) = padding.layout, rows_and_span(padding)
        kernel = emit_kernel(self.program, layout.packing, layout.boundary, steps)
        groups, columns = layout.elements[1], kernel.threads_across(span)
        registers = gpu.registers(kernel.source, "advance_rows")
        at_once = threads_at_once(gpu.multiprocessors, gpu.threads_a_multiprocessor, registers)
        height = strip_rows(rows, groups * columns, kernel.warmup, at_once)
        strips = ceil_div(rows, height)
        # Only elements so near an edge have ghosts. A reflection passes over the edge itself.
        margin = self.fused_steps * max(self.program.reach) + 1 if self.copies_ghosts else 0
        arguments = [
            np.int64(groups),
            *map(np.int32, (strips, height, rows)),
            *map(np.int64, (columns, span, *padding.strides[:2])),
            self.ghosts,
            np.int32(margin),
        ]
        for stride, length in zip(padding.strides[2:], layout.shape, strict=True):
            arguments += np.int64(stride), np.int64(length)
        for table in self.sums:
            arguments += table.arguments
        return kernel, groups * strips * columns, arguments


class Launches:
    """The launches of one call of a stencil, with the scalars and tables that it was given."""

    def __init__(self, strips: Strips, scalars: Array, tables: list[Array]) -> None:
        self._strips, self._gpu, self._buffers = strips, strips.gpu, strips.buffers
        self._scalars, self._tables = scalars, tables
        self._clock = strips.clock
        # How far the next launch is ahead of the clock, and the buffer that it reads.
        self._steps = self._frames = 0
        self._turn = self._buffers.turn
        self._is_capturing = False

    def run(self, frames: int, every: int, observer: Observer, arguments: list[Any]) -> None:
        """Take `every` steps for each frame, and observe it. With `every` at 0, only observe."""
        strips = self._strips
        if every and strips.copies_ghosts and self._buffers.ghosts_are_stale:
            strips.fill(self._buffers.grids[self._turn])
            self._buffers.ghosts_are_stale = False
        fused, single = divmod(every, strips.fused_steps)
        parts = [
            (count, self._stepper(steps))
            for count, steps in ((fused, strips.fused_steps), (single, 1))
            if count
        ]
        if observer.statements:
            parts.append((1, self._observing(observer, arguments)))

        def one_frame() -> None:
            for count, launch in parts:
                self._repeat(count, launch, size=1)

        self._repeat(frames, one_frame, size=sum(count for count, _ in parts))

    def _stepper(self, steps: int) -> Callable[[], None]:
        strips, grids = self._strips, self._buffers.grids
        kernel, threads, arguments = strips.geometry(steps)
        arguments += kernel.inputs.arguments(self._scalars, self._tables)

        def step() -> None:
            old, new = grids[self._turn], grids[1 - self._turn]
            if not strips.copies_ghosts:
                strips.fill(old)
            for table in strips.sums:
                table.make(old, self._scalars, self._tables)
            time = self._clock, np.uint32(self._steps)
            self._gpu.launch(kernel.source, "advance_rows", threads, old, new, *time, *arguments)
            self._turn, self._steps = 1 - self._turn, self._steps + steps
            if not self._is_capturing:
                self._buffers.note(steps)

        return step

    def _observing(self, observer: Observer, arguments: list[Any]) -> Callable[[], None]:
        padding = self._buffers.padding
        groups, (rows, span) = padding.layout.elements[1], rows_and_span(padding)
        team = round_up(ceil_div(rows * span, _OBSERVED_BY_THREAD) * observer.sharing, WARP)
        sizes = list(map(np.int64, (groups, team, rows, span, *padding.strides[:2], padding.pitch)))
        source = emit_observe(observer, padding.layout.packing)
        launch = partial(self._gpu.launch, source, "observe", groups * team)

        def observe() -> None:
            grid = self._buffers.grids[self._turn]
            launch(grid, self._clock, np.uint32(self._frames), *sizes, *arguments)
            self._frames += 1

        return observe

    def _repeat(self, count: int, launch: Callable[[], None], size: int) -> None:
        """Call `launch`, which starts about `size` kernels, or replay a graph of such calls."""
        # Making the graph and replaying it then cost alike. An even number ends in the same buffer.
        captured = min(math.isqrt(count), MOST_CAPTURED // max(size, 1)) // 2 * 2
        if count >= FEWEST_REPEATS and captured and not self._is_capturing:
            launch()  # so that all its kernels are compiled
            count -= 1
            if graph := self._capture(captured, launch):
                replays, count = divmod(count, captured)
                for _ in range(replays):
                    self._replay(*graph)
        for _ in range(count):
            launch()

    def _capture(
        self, count: int, launch: Callable[[], None]
    ) -> tuple[Callable[[], None], int] | None:
        """A graph of `count` calls that then puts the clock forward, and the steps it takes."""
        if self._clock is self._strips.clock:
            self._clock = self._gpu.xp.zeros(2, np.uint32)
        first_step, first_frame, turn = self._steps, self._frames, self._turn

        def launches() -> None:
            for _ in range(count):
                launch()
            taken = np.uint32(self._steps - first_step), np.uint32(self._frames - first_frame)
            self._gpu.launch(_TICK, "tick", 1, self._clock, *taken)

        self._gpu.registers(_TICK, "tick")  # compiles it
        self._is_capturing = True
        try:
            return self._gpu.capture(launches), self._steps - first_step
        except RuntimeError:  # another thread has spoilt it by waiting for the whole device
            return None
        finally:  # nothing has run
            self._steps, self._frames, self._turn = first_step, first_frame, turn
            self._is_capturing = False

    def _replay(self, replay: Callable[[], None], steps: int) -> None:
        """Its steps count unless it fails. An interrupt is raised only after it has returned."""
        before = self._buffers.state
        after = self._turn, before[1] + steps
        try:
            replay()
        except Exception:
            after = before
            raise
        finally:
            self._buffers.state = after
