"""The resident kernel: a block keeps one group of grids in shared memory for all the steps.

It fills its own ghosts and observes its own frames, so any run of a small grid is one launch.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from string import Template

from cagpu_backends.cuda import filling
from cagpu_backends.cuda.expressions import WARP, Inputs, header, indented
from cagpu_backends.cuda.statements import INSIDE, Statements
from cagpu_backends.cuda.watching import Observer
from cagpu_backends.layout import Layout, Packing, ceil_div, round_up
from cagpu_backends.padding import Padding, rows_and_span
from cagpu_backends.program import Program
from cagpu_backends.walk import Walk, schedule

# A block of 512 threads leaves each 128 registers. A walk that keeps more values gets half as many.
_MOST_THREADS = 512
_MOST_KEPT_VALUES = 56

_KERNEL = Template("""\
$header
typedef int Index;

$inside
$filling
extern "C" __global__ void __launch_bounds__($threads, 1) advance_resident(
    const element* __restrict__ first, element* __restrict__ last,
    i64 far_plane_stride, i64 far_group_stride, i64 far_pitch, const i64* __restrict__ ghosts,
    int rows, int span, int strip_rows, int columns, int origin, int size, int plane_stride,
    int pitch, i64 frame_count, u32 every$parameters) {
  extern __shared__ u32 memory[];
  element *cells = (element*)memory + origin, *next = cells + size;
  const i64 group = blockIdx.x, groups = gridDim.x;
  const int thread = threadIdx.x, team = blockDim.x;
  // A thread walks down a strip of rows in one column, or in several if the rows are long.
  const int top = thread / columns * strip_rows, bottom = min(top + strip_rows, rows);
  const int first_x = top < rows ? thread % columns : span;
  first += group * far_group_stride, last += group * far_group_stride;

  for (int x = first_x; x < span; x += columns)
    for (int row = top; row < bottom; row++)
      for (int plane = 0; plane < $planes; plane++)
        cells[plane * plane_stride + row * pitch + x] =
            first[plane * far_plane_stride + row * far_pitch + x];
$steady
  u32 step = 0;
  for (i64 frame = 0; frame < frame_count; frame++) {
    for (u32 left = every; left; left--, step++) {
#pragma unroll
      for (int number = 0; number < $ndim; number++) {
        const Axis axis(ghosts, number);
        __syncthreads();
        for (int line = thread; line < axis.lines; line += team)
          for (int plane = 0; plane < $planes; plane++)
            axis.fill(cells + plane * plane_stride, line);
      }
      __syncthreads();
      for (int x = first_x; x < span; x += columns) {
        const element* source = cells + (top - $warmup) * pitch + x;
        element* target = next + (top - $warmup) * pitch + x;
        const bool keep0 = true;
$before
#pragma unroll 1
        for (int row = top - $warmup; row < bottom; row++, source += pitch, target += pitch) {
$body
        }
      }
      element* const old = cells;
      cells = next, next = old;
    }
    __syncthreads();
$observer
  }
  for (int x = first_x; x < span; x += columns)
    for (int row = top; row < bottom; row++)
      for (int plane = 0; plane < $planes; plane++)
        last[plane * far_plane_stride + row * far_pitch + x] =
            cells[plane * plane_stride + row * pitch + x];
}
""")


@dataclass(frozen=True)
class Residence:
    """How one group of grids lies in a block."""

    padding: Padding
    """That of each of its two buffers in shared memory."""
    strip_rows: int
    columns: int
    """The threads side by side in a strip."""
    threads: int

    @property
    def shared_bytes(self) -> int:
        return 2 * self.padding.size * self.padding.layout.dtype.itemsize


@lru_cache(maxsize=256)
def residence(program: Program, layout: Layout) -> Residence:
    """Share out a group among the threads of a block, whether or not it fits in its memory."""
    one_group = replace(layout, members=layout.cells_per_element[0])
    padding = Padding(one_group, program.reach, lanes=1)
    walk = schedule(program, packed=layout.packing == "rows")
    rows, span = rows_and_span(padding)
    columns = min(span, _most_threads(walk))
    # A strip that is shorter than twice its warm-up would spend most of its time on that.
    strip_rows = max(ceil_div(rows, _most_threads(walk) // columns), 2 * walk.warmup)
    threads = round_up(columns * ceil_div(rows, strip_rows), WARP)
    return Residence(padding, strip_rows, columns, threads)


@lru_cache(maxsize=256)
def emit_resident(program: Program, packing: Packing, observer: Observer) -> tuple[str, Inputs]:
    """Write the kernel. Its parameters end with each axis, the observer's, and the `Inputs`."""
    walk = schedule(program, packed=packing == "rows")
    inputs = Inputs.of(walk.instructions)
    statements = Statements(walk, program.ndim, packing, held=1)
    axes = (f"int stride{axis}, int length{axis}" for axis in range(program.ndim))
    source = _KERNEL.substitute(
        header=header(packing),
        inside=INSIDE,
        filling=filling.FUNCTIONS,
        threads=_most_threads(walk),
        parameters=inputs.parameters(*axes, *observer.parameters),
        planes=len(program.outputs),
        ndim=program.ndim,
        warmup=walk.warmup,
        steady=indented(statements.before_steps(), depth=1),
        before=indented(statements.before_rows(), depth=4),
        body=indented(statements.for_each_row(), depth=5),
        observer=indented(observer.statements, depth=2),
    )
    return source, inputs


def _most_threads(walk: Walk) -> int:
    """The values that a thread keeps all the way down a strip decide its need of registers."""
    in_loop = walk.loop_body()
    used = {operand for each in in_loop for operand in walk.instructions[each].operands}
    variables = [each for each in used - walk.varying if walk.instructions[each].operands]
    is_small = len(walk.carried) + len(variables) <= _MOST_KEPT_VALUES and len(in_loop) < 400
    return _MOST_THREADS if is_small else _MOST_THREADS // 2
