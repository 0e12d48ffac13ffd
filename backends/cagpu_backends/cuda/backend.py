"""The CuPy backend."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import cupy
import numpy as np

from cagpu_backends.cuda import kernels
from cagpu_backends.cuda.elements import MOST_THREADS, emit_histogram, emit_map
from cagpu_backends.cuda.expressions import BLOCK
from cagpu_backends.cuda.rows import emit_rows
from cagpu_backends.cuda.source import fits_registers
from cagpu_backends.cuda.stencil import CudaStencil, padding_for
from cagpu_backends.layout import Layout, Packing, ceil_div, packed_shape
from cagpu_backends.padding import Padding
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array, Backend, Stencil

# The most values of a map that one block takes through all rounds. With more, a round on one
# multiprocessor outlasts a launch on all of them.
_MOST_SHARED_VALUES = 4096
# A histogram in shared memory: the threads of a block, the blocks of a multiprocessor, the fewest
# samples that repay a block, and the most bins of all its copies together.
_COUNTING_THREADS = 256
_COUNTING_BLOCKS = 8
_SAMPLES_PER_BLOCK = 2048
_MOST_SHARED_COPIED_BINS = 2048
# A histogram in global memory: the most bins of all copies, and the fewest samples that repay one.
_MOST_COPIED_BINS = 1 << 18
_SAMPLES_PER_COPY = 256
# Words whose bits one thread counts, until a row has the most threads. Each warp adds to one sum.
_COUNTED_BY_THREAD = 8
_MOST_THREADS_PER_ROW = 1 << 17
# A kernel has to opt in to more shared memory than this.
_USUAL_SHARED_BYTES = 48 << 10


class CupyBackend(Backend):
    """CuPy arrays on one GPU, and its current stream."""

    name = "cupy"
    xp = cupy
    pace = 1e12
    least_work = 2_000_000
    lanes = 1

    def __init__(self, device: int) -> None:
        self._device = device

    @cached_property
    def multiprocessors(self) -> int:
        """The GPU's streaming multiprocessors."""
        return cupy.cuda.Device(self._device).attributes["MultiProcessorCount"]

    @cached_property
    def threads_a_multiprocessor(self) -> int:
        """The most threads that each runs at once."""
        return cupy.cuda.Device(self._device).attributes["MaxThreadsPerMultiProcessor"]

    @cached_property
    def shared_bytes(self) -> int:
        """The most shared memory that a block can ask for."""
        return cupy.cuda.Device(self._device).attributes["MaxSharedMemoryPerBlockOptin"]

    @cached_property
    def groups_at_once(self) -> int:  # type: ignore[override]
        return self.multiprocessors

    @cached_property
    def most_cells_across_batch(self) -> int:  # type: ignore[override]
        return self.shared_bytes // 32  # so that two buffers of a few planes stay resident

    def devices(self) -> list[str]:
        # CuPy imports without a driver or NVRTC; only a launch shows that both work.
        self.to_numpy(self.count_bits(cupy.zeros((1, 1), np.uint32)))
        runtime = cupy.cuda.runtime
        found = map(runtime.getDeviceProperties, range(runtime.getDeviceCount()))
        return [f"{gpu['name'].decode()}, {gpu['totalGlobalMem'] / 2**30:.0f} GiB" for gpu in found]

    def peers(self) -> list[Backend]:
        return list(map(_backend, range(cupy.cuda.runtime.getDeviceCount())))

    def free_memory(self) -> int:
        with self.active():
            free, _ = cupy.cuda.runtime.memGetInfo()
            return free + cupy.get_default_memory_pool().free_bytes()

    def active(self) -> AbstractContextManager[Any]:
        return cupy.cuda.Device(self._device)

    def to_numpy(self, x: Array) -> np.ndarray:
        return cupy.asnumpy(x)

    def launch(self, source: str, name: str, threads: int, *arguments: Any) -> None:
        """Run a kernel on at least `threads` threads, numbered along x alone."""
        blocks = ceil_div(threads, BLOCK)
        _kernel(source, name)((blocks,), (BLOCK,), arguments)

    def launch_blocks(
        self, source: str, name: str, blocks: int, threads: int, shared_bytes: int, *arguments: Any
    ) -> None:
        """Run a kernel on blocks of `threads` threads, which each share so much memory."""
        kernel = _kernel(source, name)
        if shared_bytes > _USUAL_SHARED_BYTES:
            kernel.max_dynamic_shared_size_bytes = self.shared_bytes
        kernel((blocks,), (threads,), arguments, shared_mem=shared_bytes)

    def capture(self, launches: Callable[[], None]) -> Callable[[], None]:
        """Record launches as a CUDA graph without running them. Return a function that does."""
        # The default stream cannot be captured.
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                launches()
            finally:
                graph = stream.end_capture()
        return partial(graph.launch, cupy.cuda.get_current_stream())

    def registers(self, source: str, name: str) -> int:
        """The registers that a thread of a kernel takes."""
        return _kernel(source, name).num_regs

    def can_hold(self, program: Program, packing: Packing) -> bool:
        return fits_registers(program, packing)

    def padding(self, program: Program, layout: Layout) -> Padding:
        return padding_for(self, program, layout)

    def stencil(self, program: Program, layout: Layout, tables: Sequence[np.ndarray]) -> Stencil:
        return CudaStencil(self, program, layout, tables)

    def map(
        self, program: Program, values: Array, rounds: int, tables: Sequence[Array], scalars: Array
    ) -> Array:
        count = len(values)
        results = cupy.empty((rounds, count), np.uint32)
        shared_bytes = 2 * results.itemsize * count
        is_shared = count <= _MOST_SHARED_VALUES and shared_bytes <= self.shared_bytes
        source, inputs = emit_map(program, shared=is_shared)
        given = inputs.arguments(scalars, [values, *tables])
        if is_shared:
            arguments = results, np.int32(count), values, np.uint32(rounds), *given
            self.launch_blocks(
                source, "elements", 1, min(count, MOST_THREADS), shared_bytes, *arguments
            )
            return results
        for step, after in enumerate(results):
            arguments = after, np.int64(count), values, np.uint32(step), *given
            self.launch(source, "elements", count, *arguments)
            values = after
        return results

    def histogram(
        self,
        program: Program,
        count: int,
        tables: Sequence[Array],
        scalars: Array,
        bins: int,
        where: Array,
    ) -> Array:
        is_shared = 4 * bins <= min(self.shared_bytes, _USUAL_SHARED_BYTES)
        source, inputs = emit_histogram(program, shared=is_shared)
        given = inputs.arguments(scalars, tables)
        if is_shared:
            copies = max(1, min(_MOST_SHARED_COPIED_BINS // bins, 32))  # one for each lane at most
            repaid_blocks = ceil_div(count, max(_SAMPLES_PER_BLOCK, bins))
            blocks = min(repaid_blocks, _COUNTING_BLOCKS * self.multiprocessors)
            counts = cupy.zeros(bins, np.uint32)
            arguments = counts, np.int64(count), where, np.uint32(copies), np.int64(bins), *given
            self.launch_blocks(
                source, "elements", blocks, _COUNTING_THREADS, 4 * bins * copies, *arguments
            )
            return counts
        copies = max(1, min(_MOST_COPIED_BINS // bins, count // _SAMPLES_PER_COPY))
        counts = cupy.zeros((copies, bins), np.uint32)
        arguments = counts, np.int64(count), where, np.uint32(copies), np.int64(bins), *given
        self.launch(source, "elements", count, *arguments)
        return counts[0] if copies == 1 else counts.sum(axis=0, dtype=np.uint32)

    def map_rows(
        self,
        program: Program,
        shape: tuple[int, int],
        tables: Sequence[Array],
        scalars: Array,
        terms: int = 1,
        base: int = 1,
    ) -> Array:
        results = cupy.empty(shape, np.uint32)
        source, inputs = emit_rows(program, base)
        given = inputs.arguments(scalars, tables)
        sizes = map(np.int64, (*shape, terms))
        self.launch(source, "rows", results.size, results, *sizes, *given)
        return results

    def pack(self, cells: Array, axis: int, planes: int) -> Array:
        words = cupy.empty((planes, *packed_shape(cells.shape, axis)), np.uint32)
        self._convert("pack", cupy.ascontiguousarray(cells), words, axis)
        return words

    def unpack(self, words: Array, axis: int, cells: Array, start: int = 0) -> Array:
        part = cells[start : start + words.shape[1]] if axis else cells
        self._convert("unpack", part, cupy.ascontiguousarray(words), axis)
        return cells

    def _convert(self, name: str, cells: Array, words: Array, axis: int) -> None:
        """Launch "pack" or "unpack", with a thread for each word of a plane."""
        planes = len(words)
        total = words.size // planes
        inner = math.prod(cells.shape[axis + 1 :])
        sizes = map(np.int64, (total, cells.shape[axis], inner, planes))
        self.launch(kernels.SOURCE, name, total, cells, words, *sizes)

    def gram(self, bits: Array) -> Array:
        (words,) = self.pack(bits, axis=0, planes=1)
        rows, size = words.shape
        products = cupy.empty((size, size), np.int32)
        threads = ceil_div(size, 8) * size  # each has eight entries of a column
        sizes = np.int64(rows), np.int64(size)
        self.launch(kernels.SOURCE, "gram", threads, words, products, *sizes)
        return products

    def count_bits(self, words: Array) -> Array:
        words = cupy.ascontiguousarray(words)
        rows, width = words.shape
        wanted_threads = min(ceil_div(width, _COUNTED_BY_THREAD), _MOST_THREADS_PER_ROW)
        team = 1 << (wanted_threads - 1).bit_length()
        counts = cupy.zeros(rows, np.int64)
        sizes = map(np.int64, (rows, width, team))
        self.launch(kernels.COUNT_BITS, "count_bits", rows * team, words, counts, *sizes)
        return counts

    solves_on_device = True

    def solve_positive(self, matrix: Array, right: Array, shift: float) -> Array | None:
        import cupyx
        from cupyx.scipy.linalg import solve_triangular

        matrix = cupy.ascontiguousarray(matrix)
        matrix.reshape(-1)[:: len(matrix) + 1] += shift
        try:
            with cupyx.errstate(linalg="raise"):  # or else a failure goes unnoticed
                factor = cupy.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            return None
        # The transpose is in Fortran's order, which saves copying it.
        upper = factor.T
        return solve_triangular(upper, solve_triangular(upper, right, trans="T"))


@lru_cache(maxsize=256)
def _kernel(source: str, name: str) -> Any:
    return cupy.RawKernel(source, name)


_backend = cache(CupyBackend)


def backend_on(device: int) -> Backend:
    """The backend on the GPU of that number."""
    return _backend(device)


def backend_for(array: Array) -> Backend:
    """The backend on an array's GPU, or on the current one."""
    return _backend(cupy.cuda.runtime.getDevice() if array is None else array.device.id)
