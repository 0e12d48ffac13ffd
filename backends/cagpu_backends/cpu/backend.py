"""The NumPy backend. LLVM is imported when the first kernel is needed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from cagpu_backends.layout import WORD, Layout, packed_shape
from cagpu_backends.memory import free_host_memory
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array, Backend, Stencil


class NumpyBackend(Backend):
    """NumPy arrays on all cores."""

    name = "numpy"
    xp = np
    chunk_cells = 1 << 25
    pace = 6e10
    is_host = True

    @cached_property
    def lanes(self) -> int:  # type: ignore[override]
        from cagpu_backends.cpu.jit import vector_lanes

        return vector_lanes()

    def devices(self) -> list[str]:
        from cagpu_backends.cpu import jit, threads

        vectors = f"{WORD * jit.vector_lanes()}-bit vectors"
        return [f"{jit.llvm.get_host_cpu_name()} CPU, {threads.thread_count()} threads, {vectors}"]

    def free_memory(self) -> int:
        return free_host_memory()

    @contextmanager
    def fft(self) -> Iterator[Any]:
        from scipy import fft

        from cagpu_backends.cpu.threads import thread_count

        with fft.set_workers(thread_count()):
            yield fft

    def stencil(self, program: Program, layout: Layout, tables: Sequence[np.ndarray]) -> Stencil:
        from cagpu_backends.cpu.stencil import CpuStencil

        return CpuStencil(program, layout, tables)

    def map(
        self, program: Program, values: Array, rounds: int, tables: Sequence[Array], scalars: Array
    ) -> Array:
        from cagpu_backends.cpu.elements import run_map

        return run_map(program, values, rounds, tables, scalars)

    def histogram(
        self,
        program: Program,
        count: int,
        tables: Sequence[Array],
        scalars: Array,
        bins: int,
        where: Array,
    ) -> Array:
        from cagpu_backends.cpu.elements import run_histogram

        return run_histogram(program, count, tables, scalars, bins, where)

    def map_rows(
        self,
        program: Program,
        shape: tuple[int, int],
        tables: Sequence[Array],
        scalars: Array,
        terms: int = 1,
        base: int = 1,
    ) -> Array:
        from cagpu_backends.cpu.rows import run_rows

        return run_rows(program, shape, tables, scalars, terms, base)

    def pack(self, cells: Array, axis: int, planes: int) -> Array:
        from cagpu_backends.cpu.packing import convert

        words = np.empty((planes, *packed_shape(cells.shape, axis)), np.uint32)
        convert(np.ascontiguousarray(cells), words, axis, packing=True)
        return words

    def unpack(self, words: Array, axis: int, cells: Array, start: int = 0) -> Array:
        from cagpu_backends.cpu.packing import convert

        part = cells[start : start + words.shape[1]] if axis else cells
        if not words.flags.c_contiguous:
            # NumPy copies a short row far faster as one item than as a few.
            words = words.view(f"V{4 * words.shape[-1]}").copy().view(np.uint32)
        convert(part, words, axis, packing=False)
        return cells

    def gram(self, bits: Array) -> Array:
        from cagpu_backends.cpu.gram import gram

        (words,) = self.pack(bits, axis=0, planes=1)
        return gram(words)

    def count_bits(self, words: Array) -> Array:
        from cagpu_backends.cpu.packing import count_bits

        return count_bits(np.ascontiguousarray(words))


_BACKEND = NumpyBackend()


def backend_for(array: Array) -> Backend:
    """The backend, which has one device."""
    return _BACKEND
