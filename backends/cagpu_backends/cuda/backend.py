"""The CuPy backend."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache, cached_property, lru_cache
from typing import Any

import cupy
import numpy as np

from cagpu_backends.cuda import kernels
from cagpu_backends.cuda.elements import emit_elements
from cagpu_backends.cuda.expressions import BLOCK
from cagpu_backends.cuda.stencil import CudaStencil
from cagpu_backends.layout import WORD, Layout, ceil_div
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array, Backend, Stencil

_SPREAD_BINS = 1 << 18


class CupyBackend(Backend):
    """CuPy arrays on one GPU, and its current stream."""

    name = "cupy"
    xp = cupy
    pace = 1e10  # launches bound a small grid, and a large one is timed after one stretch

    def __init__(self, device: int) -> None:
        self._device = device

    @cached_property
    def multiprocessors(self) -> int:
        return cupy.cuda.Device(self._device).attributes["MultiProcessorCount"]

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
            return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()

    def active(self) -> AbstractContextManager[Any]:
        return cupy.cuda.Device(self._device)

    def to_numpy(self, x: Array) -> np.ndarray:
        return cupy.asnumpy(x)

    def launch(self, source: str, name: str, threads: int, *arguments: Any) -> None:
        """Run a kernel on at least `threads` threads, numbered along x alone."""
        _kernel(source, name)((ceil_div(threads, BLOCK),), (BLOCK,), arguments)

    def registers(self, source: str, name: str) -> int:
        """The registers that a thread of a kernel takes."""
        return _kernel(source, name).num_regs

    def stencil(self, program: Program, layout: Layout, tables: Sequence[np.ndarray]) -> Stencil:
        return CudaStencil(self, program, layout, tables)

    def map(
        self, program: Program, values: Array, rounds: int, tables: Sequence[Array], scalars: Array
    ) -> Array:
        source, inputs = emit_elements(program, counting=False)
        results = cupy.empty((rounds, len(values)), np.uint32)
        for step, after in enumerate(results):
            arguments = inputs.arguments(scalars, [values, *tables])
            self.launch(
                source,
                "elements",
                len(after),
                after,
                np.int64(len(after)),
                np.uint32(step),
                *arguments,
            )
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
        source, inputs = emit_elements(program, counting=True)
        # Threads that add to one address take turns, so a small table has many copies.
        copies = max(1, min(_SPREAD_BINS // bins, count // 256))
        counts = cupy.zeros((copies, bins), np.uint32)
        arguments = counts, np.int64(count), where, np.uint32(copies), np.int64(bins)
        self.launch(source, "elements", count, *arguments, *inputs.arguments(scalars, tables))
        return counts.sum(axis=0, dtype=np.uint32)

    def pack(self, cells: Array, axis: int, planes: int) -> Array:
        shape = [ceil_div(n, WORD) if i == axis else n for i, n in enumerate(cells.shape)]
        words = cupy.empty((planes, *shape), np.uint32)
        self._convert("pack", cupy.ascontiguousarray(cells), words, axis)
        return words

    def unpack(self, words: Array, axis: int, cells: Array, start: int = 0) -> Array:
        part = cells[start : start + words.shape[1]] if axis else cells
        self._convert("unpack", part, cupy.ascontiguousarray(words), axis)
        return cells

    def _convert(self, name: str, cells: Array, words: Array, axis: int) -> None:
        total = words.size // len(words)
        sizes = total, cells.shape[axis], math.prod(cells.shape[axis + 1 :]), len(words)
        self.launch(kernels.SOURCE, name, total, cells, words, *map(np.int64, sizes))

    def gram(self, bits: Array) -> Array:
        (words,), size = self.pack(bits, 0, 1), bits.shape[1]
        products = cupy.empty((size, size), np.int32)
        self.launch(
            kernels.SOURCE,
            "gram",
            ceil_div(size, 8) * size,
            words,
            products,
            *map(np.int64, words.shape),
        )
        return products

    def count_bits(self, words: Array) -> Array:
        rows, width = words.shape
        counts, team = cupy.zeros(rows, np.int64), ceil_div(width, 256)
        arguments = cupy.ascontiguousarray(words), counts, *map(np.int64, (rows, width, team))
        self.launch(kernels.SOURCE, "count_bits", rows * team, *arguments)
        return counts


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
