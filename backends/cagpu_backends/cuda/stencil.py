"""The stencil driver on a GPU. It runs the resident kernel where that pays, and else strips."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cagpu_backends import tallies
from cagpu_backends.cuda.buffers import Buffers, Gpu
from cagpu_backends.cuda.filling import ghost_table
from cagpu_backends.cuda.resident import emit_resident, residence
from cagpu_backends.cuda.source import fusable_steps
from cagpu_backends.cuda.strips import Launches, Strips
from cagpu_backends.cuda.watching import Observer, storing, tallying
from cagpu_backends.layout import Layout
from cagpu_backends.padding import Padding, rows_and_span
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array, Stencil, Window
from cagpu_backends.tallies import Tally, Watch, Watcher

# The operations that one multiprocessor does while a launch begins and ends, roughly. With more, a
# lone grid stays resident up to a larger size, and leaves the other multiprocessors idle.
LAUNCH_WORK = 1_000_000


def is_resident(gpu: Gpu, program: Program, layout: Layout, steps_a_launch: int) -> bool:
    """Whether to use the resident kernel, if strips would need a launch for so many steps."""
    block = residence(program, layout)
    if block.shared_bytes > gpu.shared_bytes or program.sums:
        return False
    fills_the_gpu = 2 * layout.elements[1] >= gpu.multiprocessors
    work = program.cost * block.padding.strides[1]
    return fills_the_gpu or work * steps_a_launch <= LAUNCH_WORK


def fused_steps(gpu: Gpu, program: Program, layout: Layout) -> int:
    """The steps of a strip kernel's launch; 1 if only the resident kernel will run."""
    steps = fusable_steps(program, layout.packing, layout.boundary)
    return 1 if is_resident(gpu, program, layout, steps) else steps


def padding_for(gpu: Gpu, program: Program, layout: Layout) -> Padding:
    """The geometry of a stencil's buffers, whose ghosts last for a whole launch of strips."""
    steps = fused_steps(gpu, program, layout)
    return Padding(layout, tuple(steps * distance for distance in program.reach), lanes=1)


class CudaStencil(Stencil):
    """Elements in a GPU's memory. No call waits for the GPU, except to bring back tallies."""

    def __init__(
        self, gpu: Gpu, program: Program, layout: Layout, tables: Sequence[np.ndarray]
    ) -> None:
        self._gpu, self._program, self._layout = gpu, program, layout
        self._fused_steps = fused_steps(gpu, program, layout)
        self._padding = padding_for(gpu, program, layout)
        self._buffers = Buffers(gpu.xp, self._padding)
        self._tables = [gpu.xp.asarray(table) for table in tables]

    @property
    def steps(self) -> int:
        return self._buffers.state[1]

    def read(self, window: Window) -> Array:
        self._buffers.follow_stream()
        return self._buffers.elements[window]

    def write(self, window: Window, elements: Array) -> None:
        self._buffers.ghosts_are_stale = True
        self.read(window)[...] = elements

    def advance(self, steps: int, scalars: Array, every: int = 0, inputs: Array = None) -> Array:
        if not every:
            self._run(1, steps, scalars, inputs, Observer(), [])
            return None
        xp, layout, count = self._gpu.xp, self._layout, steps // every
        planes, groups, *space = layout.elements
        frames = xp.empty((planes, count, groups, *rows_and_span(self._padding)), layout.dtype)
        self._run(count, every, scalars, inputs, storing(planes), [frames, np.int64(count)])
        if len(space) <= 2:
            return frames.reshape(planes, count, groups, *space)
        # The rows of more dimensions have ghosts within them.
        within_row = (stride * layout.dtype.itemsize for stride in self._padding.strides[3:])
        strides = (*frames.strides[:4], *within_row)
        return xp.lib.stride_tricks.as_strided(frames, (planes, count, groups, *space), strides)

    def watch(self, watch: Watch) -> Watcher:
        xp, layout = self._gpu.xp, self._layout
        observer = tallying(watch.tallies, watch.planes, layout.packing)
        tables = [xp.asarray(table) for table in tallies.row_tables(self._padding, watch)]
        kept_shape = (watch.planes, layout.elements[1], *rows_and_span(self._padding))
        before = xp.zeros(kept_shape if Tally.CHANGED in watch.tallies else 1, layout.dtype)

        def watcher(frames: int, every: int, scalars: Array, backgrounds: np.ndarray) -> Array:
            sums = xp.zeros((len(backgrounds), layout.members, tallies.SUMS), np.uint64)
            states = xp.asarray(backgrounds.astype(np.uint8))
            arguments = [sums, before, *tables, states, np.int64(layout.members)]
            if frames:
                self._run(frames, every, scalars, None, observer, arguments)
            else:
                self._buffers.follow_stream()
                Launches(self._strips, scalars, []).run(1, 0, observer, arguments)
            return tallies.from_sums(self._gpu.to_numpy(sums))

        return watcher

    def wait(self) -> None:
        self._buffers.follow_stream()
        self._gpu.xp.cuda.get_current_stream().synchronize()

    def _run(
        self,
        frames: int,
        every: int,
        scalars: Array,
        inputs: Array,
        observer: Observer,
        arguments: list[Any],
    ) -> None:
        """Take `every` steps for each frame, which the observer sees, with its `arguments`."""
        self._buffers.follow_stream()
        tables = [inputs, *self._tables]
        steps_a_launch = min(every, self._fused_steps)
        if not is_resident(self._gpu, self._program, self._layout, steps_a_launch):
            Launches(self._strips, scalars, tables).run(frames, every, observer, arguments)
            return
        block, buffers = residence(self._program, self._layout), self._buffers
        near, far = block.padding, self._padding
        source, used = emit_resident(self._program, self._layout.packing, observer)
        sizes = [*rows_and_span(near), block.strip_rows, block.columns]
        sizes += near.origin, near.size, near.strides[0], near.pitch
        axes = zip(near.strides[2:], self._layout.shape, strict=True)
        buffers.ghosts_are_stale = True
        self._gpu.launch_blocks(
            source,
            "advance_resident",
            self._layout.elements[1],
            block.threads,
            block.shared_bytes,
            buffers.grids[buffers.turn],
            buffers.grids[1 - buffers.turn],
            *map(np.int64, (*far.strides[:2], far.pitch)),
            self._resident_ghosts,
            *map(np.int32, sizes),
            np.int64(frames),
            np.uint32(every),
            *(np.int32(number) for axis in axes for number in axis),
            *arguments,
            *used.arguments(scalars, tables),
        )
        buffers.note(frames * every)

    @cached_property
    def _strips(self) -> Strips:
        return Strips(self._gpu, self._program, self._buffers, self._fused_steps)

    @cached_property
    def _resident_ghosts(self) -> Array:
        return self._gpu.xp.asarray(ghost_table(residence(self._program, self._layout).padding))
