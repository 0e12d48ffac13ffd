"""The stencil driver on the CPU: buffers, and the plan for tiles and threads."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from cagpu_backends.convention import INPUTS, Scalar
from cagpu_backends.cpu import tickets
from cagpu_backends.cpu.jit import stencil_lanes
from cagpu_backends.cpu.job import Slot
from cagpu_backends.cpu.kernel import compile_kernel
from cagpu_backends.cpu.packing import Converter
from cagpu_backends.cpu.summing import Tables
from cagpu_backends.cpu.threads import thread_count
from cagpu_backends.cpu.tiling import step_loop
from cagpu_backends.cpu.watching import CpuWatch
from cagpu_backends.layout import Layout, ceil_div, round_up
from cagpu_backends.operations import Offset
from cagpu_backends.padding import Padding
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array, Stencil, Window
from cagpu_backends.tallies import Watch, Watcher

# Bytes of a tile, in both buffers. Larger tiles allow more steps a pass, but leave the L2 cache.
TILE_BYTES = 384 << 10
# The fewest rows of a tile, for each row that a step costs it. Wide grids then run from L3.
TILE_ROWS = 64
# Rows that a kernel walks before it moves to the next column. More spreads the warm-up over
# more rows; fewer keeps a band of wide rows in the L1 cache and within the prefetcher's streams.
BAND_BYTES = 16 << 10
FEWEST_BAND_ROWS = 8
# Vector operations that repay waking a thread, and that repay one hand-over between threads.
WORK_PER_THREAD = 600_000
WORK_PER_TASK = 30_000
# Operations on an element in one pass. Beyond this, its trip from memory no longer shows.
MOST_PASS_WORK = 4000


class CpuStencil(Stencil):
    """Two padded buffers, which take turns as source and target."""

    def __init__(self, program: Program, layout: Layout, tables: Sequence[np.ndarray]) -> None:
        self._lanes = lanes = stencil_lanes(program, layout.packing)
        self._kernel, warmup = compile_kernel(program, layout.packing, lanes)
        self._padding, self._moves, job = _geometry(layout, program.reach, lanes)
        padding = self._padding
        self._cost = program.cost
        self._row_work = program.cost * ceil_div(padding.span, lanes) + 4
        self._buffers = _aligned_zeros(2, padding)
        self._interior = padding.interior(np, self._buffers)
        first = self._origin(self._buffers)
        self._origins = first, first + self._buffers.strides[0]
        self._tables = tables
        self._addresses = np.array([0, *(table.ctypes.data for table in tables)], np.int64)
        # Native code counts the steps, so that no interrupt can come between the two.
        self._clock = np.zeros(1, np.int64)
        self._ghosts_are_stale = False
        self._job = job = job.copy()
        job[Slot.KERNEL] = self._kernel.addresses["advance_rows"]
        job[Slot.SUMMER] = self._kernel.addresses.get("sum_rows", 0)
        self._sums = Tables(program, padding) if program.sums else None
        job[Slot.TABLES], job[Slot.CLOCK] = self._addresses.ctypes.data, self._clock.ctypes.data
        row_bytes = layout.planes * padding.pitch * layout.dtype.itemsize
        job[Slot.BAND] = max(
            BAND_BYTES // row_bytes, FEWEST_BAND_ROWS * max(1, warmup * warmup // 8)
        )

    @property
    def steps(self) -> int:
        return self._clock.item()

    def read(self, window: Window) -> Array:
        return self._interior[:, self.steps % 2][window]

    def write(self, window: Window, elements: Array) -> None:
        self._ghosts_are_stale = True
        self.read(window)[...] = elements

    def advance(self, steps: int, scalars: Array, every: int = 0, inputs: Array = None) -> Array:
        job = self._next_job()
        if inputs is not None:
            self._addresses[INPUTS.number] = inputs.ctypes.data
        if every:
            frames = np.empty((steps // every, self._padding.size), self._buffers.dtype)
            job[Slot.FRAMES], job[Slot.EVERY] = self._origin(frames), every
        self._run(job, steps, scalars)
        return self._padding.interior(np, frames) if every else None

    def watch(self, watch: Watch) -> Watcher:
        watching = CpuWatch(watch, self._padding, self._lanes)
        # Across a batch, a fingerprint depends on how rows are grouped, so they stay together.
        is_whole = self._padding.layout.packing == "batch"

        def watcher(frames: int, every: int, scalars: Array, backgrounds: np.ndarray) -> Array:
            job = self._next_job()
            job[Slot.EVERY] = every
            if is_whole:
                job[Slot.BAND] = self._padding.rows + 1
            run = partial(self._run, job, frames * every, scalars, tiled=not is_whole)
            return watching.take(job, backgrounds, run if frames else None)

        return watcher

    def shortcut(self, steps: int) -> Callable[[Array, Array], Array] | None:
        layout, (threads, tiles, depth) = self._padding.layout, self._plan(steps)
        if threads > 1 or self._sums:
            return None
        fresh, job = self._job.copy(), self._job.copy()
        own_scalars = np.zeros(Scalar.AXES + 2 * len(layout.shape), np.uint32)
        fresh[Slot.EVEN], fresh[Slot.ODD] = self._origins
        fresh[Slot.SCALARS], fresh[Slot.STEPS] = own_scalars.ctypes.data, steps
        fresh[Slot.TILES], fresh[Slot.DEPTH] = tiles, depth
        last = self._interior[:, steps % 2]
        converter, loop, address = Converter(layout), step_loop(), job.ctypes.data

        def evolve(cells: np.ndarray, scalars: Sequence[int] | None) -> np.ndarray:
            job[:] = fresh
            if scalars is not None:
                own_scalars[:] = scalars
            self._interior[:, 0] = converter.pack(cells)  # `self` owns what the job points to
            loop.call("fill_ghosts", address)
            loop.call("advance", address, 1)
            return converter.unpack(last)

        return evolve

    def _next_job(self) -> np.ndarray:
        job, now = self._job.copy(), self.steps % 2
        job[Slot.EVEN], job[Slot.ODD] = self._origins[now], self._origins[1 - now]
        return job

    def _run(self, job: np.ndarray, steps: int, scalars: Array, *, tiled: bool = True) -> None:
        job[Slot.SCALARS], job[Slot.STEPS] = scalars.ctypes.data, steps
        if self._ghosts_are_stale:
            step_loop().call("fill_ghosts", job.ctypes.data)
            self._ghosts_are_stale = False
        threads, job[Slot.TILES], job[Slot.DEPTH] = self._plan(steps, tiled=tiled)
        if self._sums:
            self._sums.lend_to(job, threads)
        tickets.run(step_loop(), "advance", job, threads)

    def _origin(self, buffers: np.ndarray) -> int:
        return buffers.ctypes.data + self._padding.origin * buffers.itemsize

    def _plan(self, steps: int, *, tiled: bool = True) -> tuple[int, int, int]:
        """Choose the threads, the tiles of a grid, and the steps of a pass."""
        padding = self._padding
        planes, groups = padding.layout.elements[:2]
        rows, slope = padding.rows, padding.ghost_rows
        work = self._row_work * rows
        threads = work * groups * steps // WORK_PER_THREAD
        threads = min(threads, thread_count()) if threads > 1 else 1
        row_bytes = 2 * planes * padding.pitch * self._buffers.itemsize
        tiles = ceil_div(rows, max(TILE_BYTES // row_bytes, TILE_ROWS * max(slope, 1)))
        if groups < 4 * threads and (groups * tiles) % threads:
            tiles = round_up(tiles, threads // math.gcd(groups, threads))
        tiles = min(tiles, rows // (2 * slope + 2))
        if tiles <= 1 or not tiled:
            return min(threads, groups), 1, steps
        # Wedges take half a tile at most: their short walks are mostly warm-up.
        depth = min(steps, max(1, (rows // tiles // 4 - 1) // slope)) if slope else steps
        depth = min(depth, max(MOST_PASS_WORK // self._cost, 4 * WORK_PER_TASK * tiles // work, 1))
        if work * depth < WORK_PER_TASK * tiles and steps > 1:
            return min(threads, groups), 1, steps
        return threads, tiles, ceil_div(steps, ceil_div(steps, depth))


def _aligned_zeros(count: int, padding: Padding) -> np.ndarray:
    dtype = padding.layout.dtype
    raw = np.zeros(count * padding.size + 64, dtype)
    start = -raw.ctypes.data % 64 // dtype.itemsize
    return raw[start : start + count * padding.size].reshape(count, padding.size)


@lru_cache(maxsize=256)
def _geometry(layout: Layout, reach: Offset, lanes: int) -> tuple[Padding, np.ndarray, np.ndarray]:
    """The padding, the table of moves, and a job with the slots that follow from them."""
    padding, itemsize = Padding(layout, reach, lanes), layout.dtype.itemsize
    moves = np.array(
        [
            (start + target * size, start + source * size, *bits, size, repeats, stride)
            for moves, start, size, repeats, stride in padding.fills
            for target, source, *bits in moves
        ],
        np.int64,
    ).reshape(-1, 8)
    moves[:, [0, 1, 5, 7]] *= itemsize
    job = np.zeros(Slot.SIZE, np.int64)
    job[Slot.MOVES], job[Slot.ALL_MOVES] = moves.ctypes.data, len(moves)
    job[Slot.ROW_MOVES] = len(moves) - len(padding.fills[-1].moves)
    job[Slot.PLANES], job[Slot.GROUPS] = layout.elements[:2]
    job[Slot.ROWS], job[Slot.SLOPE] = padding.rows, padding.ghost_rows
    job[Slot.SPAN], job[Slot.SPAN_BYTES] = padding.span, padding.span * itemsize
    job[Slot.PITCH], job[Slot.FRAME_STRIDE] = padding.pitch * itemsize, padding.size * itemsize
    job[Slot.STRIDES :][: len(padding.strides)] = np.multiply(padding.strides, itemsize)
    return padding, moves, job
