"""The strip kernel, for large grids, in which each thread walks down a strip of rows.

Several steps fuse into one walk, as a pipeline in registers; this is temporal blocking. The threads
of a warp then hold adjacent words and trade their edges by shuffles. The outermost words of a warp
go wrong, a little more at each step, so neighbouring warps overlap by a halo.
"""

from dataclasses import dataclass
from functools import lru_cache
from string import Template

from cagpu_backends.cuda import filling, summing
from cagpu_backends.cuda.expressions import BLOCK, WARP, Inputs, header, indented
from cagpu_backends.cuda.statements import INSIDE, Statements
from cagpu_backends.layout import WORD, Packing, ceil_div
from cagpu_backends.program import Program
from cagpu_backends.tracing import chained
from cagpu_backends.walk import schedule

# Words that a thread of a fused kernel holds. More need fewer shuffles and a smaller share of
# halo, but leave registers for fewer steps.
HELD = 2
# Limits on a fused kernel. Past eight steps memory no longer bounds it, while halos still grow.
MOST_STEPS = 8
MOST_CARRIED = 96
MOST_OPERATIONS = 600
# A thread has 255 registers, and needs some for the row in hand.
_MOST_CARRIED_IN_ONE_STEP = 192
# A walk of one step is unrolled if it has fewer instructions. Unrolling trades code for moves.
_MOST_UNROLLED = 100

_KERNEL = Template("""\
// $steps step(s) a launch. A thread holds $held element(s); a warp loses $halo at each side.
$header
$inside
$tapped
$filling
// Where a thread works. All walk as far, so the compiler knows that a warp stays together. Spare
// threads repeat the last grid, but have their top past its rows, and so store nothing.
struct Place {
  i64 group, x;
  int lane, top;
  __device__ Place(i64 groups, int strips, int strip_rows, int rows, i64 columns) {
    const i64 thread = (i64)blockIdx.x * $block + threadIdx.x;
    const i64 column = thread % columns, strip = thread / columns;
    lane = column % 32;
    x = column / 32 * (32 * $held - 2 * $halo) + lane * $held - $halo;
    group = min(strip / strips, groups - 1);
    top = strip / strips < groups ? strip % strips * strip_rows : rows;
  }
};

// Copies what a thread has stored to its ghosts. Only elements within `margin` of an edge have any.
// It is not inlined, so that it holds no register during the walk.
__device__ __noinline__ void write_ghosts(
    element* grids, i64 groups, int strips, int strip_rows, int rows, i64 columns, i64 span,
    i64 plane_stride, i64 group_stride, i64 pitch, const i64* ghosts, int margin) {
  const Place at(groups, strips, strip_rows, rows, columns);
  const int place = at.lane * $held, bottom = min(at.top + strip_rows, rows);
  const bool is_at_an_end = $ndim > 1 && (at.top < margin || bottom > rows - margin);
  const i64 x = at.x;
  for (int i = 0; i < $held && at.top < rows; i++)
    if ($is_kept && (is_at_an_end || x + i < margin || x + i >= span - margin))
      for (int plane = 0; plane < $planes; plane++)
        copy_to_ghosts(grids + at.group * group_stride + plane * plane_stride, x + i,
                       at.top * pitch, bottom * pitch, pitch, ghosts);
}

extern "C" __global__ void __launch_bounds__($bounds) advance_rows(
    const element* __restrict__ old_grids, element* __restrict__ new_grids,
    const u32* __restrict__ clock, u32 later,
    i64 groups, int strips, int strip_rows, int rows, i64 columns, i64 span,
    i64 plane_stride, i64 group_stride, const i64* __restrict__ ghosts, int margin$parameters) {
  const Place at(groups, strips, strip_rows, rows, columns);
  const i64 group = at.group, x = at.x;
  const int lane = at.lane, place = lane * $held, top = at.top;
  const u32 step = clock[0] + later;
  int row = min(top, rows - strip_rows) - $warmup;  // a short last strip starts early
  const i64 start = group * group_stride + row * stride0 + x;
  const element* source = old_grids + start;
  element* target = new_grids + start;
$before
#pragma unroll $unroll
  for (int left = strip_rows + $warmup; left; left--, row++, source += stride0, target += stride0) {
$body
  }
  if (margin)  // or else `fill` writes them
    write_ghosts(new_grids, groups, strips, strip_rows, rows, columns, span, plane_stride,
                 group_stride, stride0, ghosts, margin);
}
""")


@dataclass(frozen=True)
class StepKernel:
    """A kernel's source, with what a launch must know about it."""

    source: str
    steps: int
    """The steps that one launch takes."""
    held: int
    """The adjacent elements that a thread computes."""
    halo: int
    """The elements at each side of a warp that go wrong, and are not stored."""
    warmup: int
    """The rows that a thread walks before the first that it stores."""
    inputs: Inputs

    def threads_across(self, span: int) -> int:
        """The threads that cover a row of `span` elements."""
        if self.steps == 1:
            return span
        stored_by_warp = WARP * self.held - 2 * self.halo
        return WARP * ceil_div(span, stored_by_warp)


@lru_cache(maxsize=256)
@lru_cache(maxsize=256)
def fits_registers(program: Program, packing: Packing) -> bool:
    """Whether a thread can keep all that a walk carries from row to row."""
    return len(schedule(program, packed=packing == "rows").carried) <= _MOST_CARRIED_IN_ONE_STEP


def fusable_steps(program: Program, packing: Packing, boundary: tuple[str, ...]) -> int:
    """How many steps one launch should take."""
    # Reflecting and edge ghosts do not evolve as their sources do, so they last one step.
    ghosts_last = program.fuses and set(boundary) <= {"periodic", "fixed"}
    if packing == "bytes" or program.ndim > 2 or not ghosts_last:
        return 1
    carried = len(schedule(program, packed=packing == "rows", held=HELD).carried)
    # A halo may be one word of a packed row, or else an eighth of a warp's elements.
    halo_cells = WORD if packing == "rows" else WARP * HELD // 8
    limits = (
        MOST_STEPS * (4 if program.ndim == 1 else 1),
        MOST_CARRIED // max(carried, 1),
        MOST_OPERATIONS // program.cost,
        halo_cells // max(program.reach[-1], 1),
    )
    return max(1, min(limits))


@lru_cache(maxsize=256)
def emit_kernel(
    program: Program, packing: Packing, boundary: tuple[str, ...], steps: int
) -> StepKernel:
    """Write the kernel that takes `steps` steps, which is 1 or `fusable_steps`."""
    is_fused = steps > 1
    is_packed = packing == "rows"
    cells_per_element = WORD if is_packed else 1
    held, halo = 1, 0
    if is_fused:
        held = HELD
        halo = ceil_div(steps * program.reach[-1], cells_per_element)
        walls = [axis for axis, kind in enumerate(boundary) if kind == "fixed"]
        program = chained(program, steps, walls)
    walk = schedule(program, packed=is_packed, held=held if is_fused else 0)

    inputs = Inputs.of(walk.instructions)
    axes = (f"i64 stride{axis}, i64 length{axis}" for axis in range(program.ndim))
    statements = Statements(walk, program.ndim, packing, held)
    keeps = (f"const bool keep{i} = {_is_kept(i, held, halo)};" for i in range(held))
    source = _KERNEL.substitute(
        steps=steps,
        held=held,
        halo=halo,
        warmup=walk.warmup,
        block=BLOCK,
        header=header(packing),
        inside=INSIDE,
        tapped=summing.TAPPED,
        filling=filling.FUNCTIONS,
        ndim=program.ndim,
        planes=len(program.outputs),
        is_kept=_is_kept("i", held, halo),
        parameters=inputs.parameters(*axes, *summing.parameters_for(program.sums)),
        # Left to itself, the compiler may spill a little to fit a further block.
        bounds=BLOCK if is_fused else f"{BLOCK}, 1",
        # Three rows of a value are alive at once, so a loop over three needs no moves.
        unroll=3 if is_fused or len(walk.instructions) < _MOST_UNROLLED else 1,
        before=indented([*keeps, *statements.before_steps(), *statements.before_rows()], depth=1),
        body=indented(statements.for_each_row(), depth=2),
    )
    return StepKernel(source, steps, held, halo, walk.warmup, inputs)


def _is_kept(element: int | str, held: int, halo: int) -> str:
    """The condition that one of a thread's elements lies between the halos, and in the grid."""
    place = f"place + {element}"
    return f"{place} >= {halo} && {place} < {WARP * held - halo} && x + {element} < span"
