"""Fill ghost cells on a GPU, from the moves that `padding.Fill` lists."""

import math
from string import Template

import numpy as np

from cagpu_backends.cuda.expressions import BLOCK, header
from cagpu_backends.layout import Packing
from cagpu_backends.operations import ONES
from cagpu_backends.padding import Padding

FUNCTIONS = """\
// `ghosts.Move`, with distances in elements.
struct Move { i64 target, source, turn, keep, take; };

// The ghosts of one axis. A grid has `lines` lines along it, and the same moves fill each.
struct Fill { i64 first_move, last_move, lines, start, size, repeats, stride, pitch; };

// `Index` is int in shared memory, where 64-bit divisions would take longer than the moves.
template <class Index>
__device__ __forceinline__ void fill_line(
    element* grid, const Fill& fill, const Move* __restrict__ moves, Index line) {
  const Index size = fill.size, repeats = fill.repeats, repeat = line / size;
  element* cells = grid + repeat / repeats * (Index)fill.pitch +
                   repeat % repeats * (Index)fill.stride + (Index)fill.start + line % size;
  for (const Move* move = moves + fill.first_move; move < moves + fill.last_move; move++) {
    const u32 keep = move->keep, taken = cells[(Index)move->source];
    const u32 kept = keep ? cells[(Index)move->target] & keep : 0;
    const u32 turned = __funnelshift_l(taken, taken, (u32)move->turn);
    cells[(Index)move->target] = kept | (turned & (u32)move->take);
  }
}
"""
_KERNEL = Template("""\
$header
$functions
// A thread for each line along one axis, of each plane of each group.
extern "C" __global__ void fill(
    element* grids, const Fill* __restrict__ axis, const Move* __restrict__ moves,
    i64 count, i64 grid_stride) {
  const i64 thread = (i64)blockIdx.x * $block + threadIdx.x, grid = thread / axis->lines;
  if (grid < count) fill_line(grids + grid * grid_stride, *axis, moves, thread % axis->lines);
}
""")
LINES = 2
"""The column of a table of fills that holds `Fill::lines`."""


def fill_kernel(packing: Packing) -> str:
    """The source of the kernel `fill`."""
    return _KERNEL.substitute(header=header(packing), functions=FUNCTIONS, block=BLOCK)


def fill_tables(padding: Padding) -> tuple[np.ndarray, np.ndarray]:
    """An array of `Fill` with one for each axis, the last axis first, and an array of `Move`."""
    fills, moves = [], list[tuple[int, ...]]()
    for fill in padding.fills:
        is_first_axis = fill is padding.fills[-1]  # whose moves copy whole rows
        lines = math.prod((1 if is_first_axis else padding.rows, fill.repeats, fill.size))
        span_of_moves = len(moves), len(moves) + len(fill.moves)
        geometry = fill.start, fill.size, fill.repeats, fill.stride, padding.pitch
        fills.append((*span_of_moves, lines if fill.moves else 0, *geometry))
        for target, source, *bits in fill.moves:
            moves.append((target * fill.size, source * fill.size, *bits))
    return np.array(fills, np.int64), np.array(moves or [(0,) * 5], np.int64)


def ghosts_are_copies(padding: Padding) -> bool:
    """Whether each ghost is always 0, or else a copy of one whole element.

    The thread that computes an element can then write its ghosts too, and no fill is needed.
    """
    moves = (move for fill in padding.fills for move in fill.moves)
    # In more dimensions a kernel writes over the ghosts that lie between the lines of a row.
    return len(padding.layout.shape) <= 2 and all(
        move.keep == 0 and move.turn == 0 and move.take in (0, ONES) for move in moves
    )
