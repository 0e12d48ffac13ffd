"""Fill ghost cells on a GPU, from the moves that `padding.Fill` lists.

Three kernels do that with the functions here: a resident one between its steps, a strip kernel for
the elements that it has just computed, and `fill` where neither can.
"""

from string import Template

import numpy as np

from cagpu_backends.cuda.expressions import BLOCK, header
from cagpu_backends.layout import Packing
from cagpu_backends.operations import ONES
from cagpu_backends.padding import Padding

FUNCTIONS = """\
// `ghosts.Move`, with distances in elements.
struct Move { i64 target, source, turn, keep, take; };

// The ghosts of one axis, as `ghost_table` describes them. The same moves fill each line along it.
struct Axis {
  const Move *moves, *end;
  const i64* starts;
  i64 lines;
  __device__ Axis(const i64* __restrict__ table, int number)
      : moves((const Move*)(table + table[3 * number])),
        end((const Move*)(table + table[3 * number + 1])),
        starts((const i64*)end),
        lines(table[3 * number + 2]) {}

  __device__ void fill(element* grid, i64 line) const {
    element* cells = grid + starts[line];
    for (const Move* move = moves; move < end; move++) {
      const u32 keep = move->keep, taken = cells[move->source];
      const u32 kept = keep ? cells[move->target] & keep : 0;
      const u32 turned = __funnelshift_l(taken, taken, (u32)move->turn);
      cells[move->target] = kept | (turned & (u32)move->take);
    }
  }
};

// Copies the elements of column `x` from `top` to `bottom` to all their ghosts, corners included.
// The rows are given by their offsets.
__device__ __forceinline__ void copy_to_ghosts(
    element* grid, i64 x, i64 top, i64 bottom, i64 pitch, const i64* __restrict__ table) {
  const Axis across(table, 0), down(table, 1);
  for (const Move* side = across.moves; side <= across.end; side++) {
    const bool is_ghost = side < across.end;  // the last turn is for the column itself
    if (is_ghost && (side->source != x || !side->take)) continue;
    const i64 column = is_ghost ? side->target : x;
    if (is_ghost)
      for (i64 row = top; row < bottom; row += pitch) grid[row + column] = grid[row + x];
    for (const Move* move = down.moves; move < down.end; move++)
      if (move->take && top <= move->source && move->source < bottom)
        grid[move->target + column] = grid[move->source + x];
  }
}
"""
_KERNEL = Template("""\
$header
$functions
// A thread for each line along one axis, of each plane of each group.
extern "C" __global__ void fill(
    element* grids, const i64* __restrict__ ghosts, int number, i64 count, i64 grid_stride) {
  const Axis axis(ghosts, number);
  const i64 thread = (i64)blockIdx.x * $block + threadIdx.x, grid = thread / axis.lines;
  if (grid < count) axis.fill(grids + grid * grid_stride, thread % axis.lines);
}
""")


def fill_kernel(packing: Packing) -> str:
    """The source of the kernel `fill`."""
    return _KERNEL.substitute(header=header(packing), functions=FUNCTIONS, block=BLOCK)


def line_counts(padding: Padding) -> list[int]:
    """The lines of a grid that need ghosts along each axis, in the order of `padding.fills`."""
    *inner, first = padding.fills
    counts = [padding.rows * fill.repeats * fill.size if fill.moves else 0 for fill in inner]
    return [*counts, first.size if first.moves else 0]  # the first axis moves whole rows


def ghost_table(padding: Padding) -> np.ndarray:
    """What a kernel needs to fill ghosts, as one array that `Axis` reads.

    It begins with three numbers for each of `padding.fills`, and for one more that is empty: where
    its moves begin and end, and the number of its lines. The start of each line follows the moves.
    """
    heads = np.zeros((len(padding.fills) + 1, 3), np.int64)
    parts, filled = [heads.ravel()], heads.size
    for head, fill, count in zip(heads, padding.fills, line_counts(padding), strict=False):
        moves = np.array(fill.moves, np.int64).reshape(-1, 5)
        moves[:, :2] *= fill.size
        repeat, within = np.divmod(np.arange(count), fill.size)
        row, repeat = np.divmod(repeat, fill.repeats)
        starts = fill.start + row * padding.pitch + repeat * fill.stride + within
        head[:] = filled, filled + moves.size, count
        parts += moves.ravel(), starts
        filled += moves.size + count
    return np.concatenate(parts)


def ghosts_are_copies(padding: Padding) -> bool:
    """Whether each ghost is always 0, or else a copy of one whole element.

    The thread that computes an element can then write its ghosts too, and no fill is needed.
    """
    if len(padding.layout.shape) > 2:  # a kernel writes over the ghosts within a row
        return False
    moves = (move for fill in padding.fills for move in fill.moves)
    return all(move.keep == 0 and move.turn == 0 and move.take in (0, ONES) for move in moves)
