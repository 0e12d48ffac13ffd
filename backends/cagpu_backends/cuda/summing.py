"""The tables of a program's wide sums on a GPU, which two small kernels make before each step.

A table has the geometry of a stencil's plane, so one index serves both.
"""

from functools import lru_cache
from string import Template
from typing import Any

import numpy as np

from cagpu_backends.cuda.buffers import Gpu
from cagpu_backends.cuda.expressions import (
    BLOCK,
    TYPES,
    WARP,
    Inputs,
    definition,
    expression,
    header,
    indented,
)
from cagpu_backends.layout import ceil_div
from cagpu_backends.operations import Op
from cagpu_backends.padding import Padding
from cagpu_backends.protocol import Array
from cagpu_backends.wide import Taps, WideSum

# The cells that a warp takes if it has no running sum to keep along a row.
_CELLS_A_WARP = 1024

TAPPED = """\
// A wide sum. Each tap is a distance from `entry`, and a weight.
template <class Entry>
__device__ __forceinline__ u32 tapped(const Entry* entry, const i64* __restrict__ taps, int count) {
  u32 total = 0;
#pragma unroll 4
  for (int i = 0; i < count; i++) total += entry[taps[2 * i]] * (u32)taps[2 * i + 1];
  return (Entry)total;
}
"""
_KERNELS = Template("""\
$header
typedef $entry Entry;

// A warp stores the summands of `length` cells, 32 at a time, or else their running sums.
extern "C" __global__ void sum_across(
    const element* __restrict__ cells, Entry* __restrict__ table, i64 first, i64 size, i64 length,
    i64 plane_stride, i64 group_stride$parameters) {
  const i64 start = ((i64)blockIdx.x * $block + threadIdx.x) / 32 * length;
  const i64 stop = min(start + length, size);
  const int lane = threadIdx.x % 32;
  u32 total = 0;
  for (i64 done = start; done < stop; done += 32) {
    const i64 number = min(done + lane, stop - 1), at = first + number;
    const u32 group = number / group_stride;
$summand
    u32 entry = $output;
    if ($runs_across) {
      for (int apart = 1; apart < 32; apart *= 2) {
        const u32 earlier = __shfl_sync(~0u, entry, lane - apart);
        if (lane >= apart) entry += earlier;
      }
      entry += total;
      total = __shfl_sync(~0u, entry, 31);
    }
    if (done + lane < stop) table[at] = entry;
  }
}

// A thread turns one column of a group into its running sums.
extern "C" __global__ void sum_down(
    Entry* table, i64 first, i64 size, i64 pitch, i64 group_stride) {
  const i64 thread = (i64)blockIdx.x * $block + threadIdx.x, start = thread / pitch * group_stride;
  if (start >= size) return;
  Entry* const column = table + first + start + thread % pitch;
  Entry total = 0;
#pragma unroll 8
  for (i64 at = 0; at < group_stride; at += pitch) column[at] = total += column[at];
}
""")


def taps_of(wide: WideSum) -> Taps:
    """A single row has no running sums, since one warp would have to go along all of it."""
    return wide.taps if len(wide.shape) > 1 else wide.direct_taps


def parameters_for(sums: tuple[WideSum, ...]) -> list[str]:
    """What a strip kernel is given of its wide sums: each one's `Table.arguments`."""
    return [
        f"const {TYPES[wide.itemsize]}* __restrict__ sums{n}, const i64* __restrict__ taps{n}"
        for n, wide in enumerate(sums)
    ]


@lru_cache(maxsize=64)
def emit_summing(wide: WideSum) -> tuple[str, Inputs]:
    """Write both kernels for one wide sum."""
    lines = []
    for position, instruction in enumerate(wide.summand.instructions):
        if instruction.op is Op.CELL:
            lines.append(definition(position, f"cells[at + {instruction.detail} * plane_stride]"))
        else:
            lines.append(definition(position, expression(instruction)))
    inputs = Inputs.of(wide.summand.instructions)
    source = _KERNELS.substitute(
        header=header("bytes"),
        entry=TYPES[wide.itemsize],
        block=BLOCK,
        parameters=inputs.parameters(),
        summand=indented(lines, depth=2),
        output=f"v{wide.summand.outputs[0]}",
        runs_across=str(taps_of(wide).runs_across).lower(),
    )
    return source, inputs


class Table:
    """The table of one wide sum, for all grids of a stencil."""

    def __init__(self, gpu: Gpu, wide: WideSum, padding: Padding) -> None:
        self._gpu, self._wide, self._padding = gpu, wide, padding
        other_planes = (padding.layout.planes - 1) * padding.strides[0]
        self._entries = gpu.xp.zeros(padding.size - other_planes, wide.dtype)[padding.origin :]
        self._taps = gpu.xp.asarray(taps_of(wide).flattened(padding.strides[2:]))

    @property
    def arguments(self) -> list[Array]:
        """What a strip kernel needs to read it."""
        return [self._entries, self._taps]

    def make(self, grid: Array, scalars: Array, tables: list[Any]) -> None:
        """Launch the kernels that fill it from a buffer, whose ghosts must be fresh."""
        padding, taps = self._padding, taps_of(self._wide)
        size, group_stride = padding.strides[:2]
        first = -padding.ghost_rows * padding.pitch - padding.indent
        length = padding.pitch if taps.runs_across else _CELLS_A_WARP
        source, inputs = emit_summing(self._wide)
        sizes = map(np.int64, (first, size, length, size, group_stride))
        arguments = grid, self._entries, *sizes, *inputs.arguments(scalars, tables)
        self._gpu.launch(source, "sum_across", WARP * ceil_div(size, length), *arguments)
        if taps.runs_down:
            columns = size // group_stride * padding.pitch
            sizes = map(np.int64, (first, size, padding.pitch, group_stride))
            self._gpu.launch(source, "sum_down", columns, self._entries, *sizes)
