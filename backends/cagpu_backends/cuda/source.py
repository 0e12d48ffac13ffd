"""The CUDA emitter: a program as a kernel in which each thread walks down a strip of rows.

Several steps fuse into one walk, as a pipeline in registers; this is temporal blocking. The threads
of a warp then hold adjacent words and trade their edges by shuffles. The outermost words of a warp
go wrong, a little more at each step, so neighbouring warps overlap by a halo.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from string import Template

from cagpu_backends.cuda.expressions import BLOCK, TYPES, Inputs, definition, expression, indented
from cagpu_backends.layout import WORD, Packing, ceil_div
from cagpu_backends.operations import Offset, Op
from cagpu_backends.program import Program
from cagpu_backends.tracing import chained
from cagpu_backends.walk import Walk, schedule

WARP = 32
# Words that a thread of a fused kernel holds. More need fewer shuffles and a smaller share of
# halo, but leave registers for fewer steps.
HELD = 2
# Limits on a fused kernel. Past eight steps memory no longer bounds it, while halos still grow.
MOST_STEPS = 8
MOST_CARRIED = 96
MOST_OPERATIONS = 600
# A walk of one step is unrolled if it has fewer instructions. Unrolling trades code for moves.
_MOST_UNROLLED = 100

_KERNEL = Template("""\
// $steps step(s) a launch. A thread holds $held element(s); a warp loses $halo at each side.
typedef unsigned int u32;
typedef long long i64;
typedef $element element;

// Ones in those of the `unit` cells of element `index` that are among the first `length`.
__device__ __forceinline__ u32 inside(i64 index, i64 length, int unit) {
  const i64 left = index < 0 ? 0 : length - index * unit;
  return left >= unit ? ~0u : left > 0 ? (1u << left) - 1 : 0;
}

extern "C" __global__ void __launch_bounds__($block) advance_rows(
    const element* __restrict__ source, element* __restrict__ target,
    i64 groups, int strips, int strip_rows, int rows, i64 columns, i64 span,
    i64 plane_stride, i64 group_stride, u32 step$parameters) {
  const i64 thread = (i64)blockIdx.x * $block + threadIdx.x;
  const i64 column = thread % columns, strip = thread / columns;
  const int lane = column % 32, place = lane * $held;
  const i64 x = column / 32 * (32 * $held - 2 * $halo) + place - $halo;
  // Every thread walks as far, so the compiler knows that a warp stays together. Spare threads
  // repeat the last grid, and a short last strip starts early; neither stores what is not its own.
  const i64 group = min(strip / strips, groups - 1);
  const int top = strip / strips < groups ? strip % strips * strip_rows : rows;
  int row = min(top, rows - strip_rows) - $warmup;
  const i64 start = group * group_stride + row * stride0 + x;
  source += start, target += start;
$before
#pragma unroll $unroll
  for (int left = strip_rows + $warmup; left; left--, row++, source += stride0, target += stride0) {
$body
  }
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
def fusable_steps(program: Program, packing: Packing, boundary: tuple[str, ...]) -> int:
    """How many steps one launch should take."""
    # Reflecting and edge ghosts do not evolve as their sources do, so they last one step.
    if packing == "bytes" or program.ndim > 2 or not set(boundary) <= {"periodic", "fixed"}:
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
    statements = _Statements(walk, program.ndim, cells_per_element, held, halo)
    source = _KERNEL.substitute(
        steps=steps,
        held=held,
        halo=halo,
        warmup=walk.warmup,
        block=BLOCK,
        element=TYPES[1 if packing == "bytes" else 4],
        parameters=inputs.parameters(*axes),
        # Three rows of a value are alive at once, so a loop over three needs no moves.
        unroll=3 if is_fused or len(walk.instructions) < _MOST_UNROLLED else 1,
        before=indented(statements.before_loop(), depth=1),
        body=indented(statements.loop_body(), depth=2),
    )
    return StepKernel(source, steps, held, halo, walk.warmup, inputs)


@dataclass(frozen=True)
class _Statements:
    """Writes the parts of `_KERNEL` that follow from a walk."""

    walk: Walk
    ndim: int
    cells_per_element: int
    """Along the last axis."""
    held: int
    halo: int

    def before_loop(self) -> Iterator[str]:
        """Which of a thread's elements it stores, and the values that are the same in all rows."""
        right_halo = WARP * self.held - self.halo
        for element in range(self.held):
            is_between_halos = (
                f"place + {element} >= {self.halo} && place + {element} < {right_halo}"
            )
            yield f"const bool keep{element} = {is_between_halos} && x + {element} < span;"
        for position in range(len(self.walk.instructions)):
            if position not in self.walk.varying:
                yield definition(position, self.value(position))
        for position in self.walk.carried:
            yield f"u32 carried{position} = 0;"

    def loop_body(self) -> Iterator[str]:
        """Compute one row, store it, and keep what the next one needs."""
        walk = self.walk
        for position in walk.loop_body():
            yield definition(position, self.value(position))
        planes = len(walk.outputs) // self.held
        for number, position in enumerate(walk.outputs):
            element, plane = divmod(number, planes)
            store = f"target[{plane} * plane_stride + {element}] = v{position};"
            yield f"if (row >= top && keep{element}) {store}"
        for position in walk.carried:
            (operand,) = walk.instructions[position].operands
            yield f"carried{position} = v{operand};"

    def value(self, position: int) -> str:
        instruction = self.walk.instructions[position]
        op, _, detail = instruction
        if op is Op.PREVIOUS:
            return f"carried{position}"
        if op is Op.CELL:
            return self.cell(*detail)
        if op is Op.COORDINATE:
            return self.coordinate(*detail)
        if op is Op.INSIDE:
            axis, offset = detail
            unit = self.cells_per_element if axis == self.ndim - 1 else 1
            return f"inside({self.coordinate(axis, offset)}, length{axis}, {unit})"
        return expression(instruction)

    def cell(self, plane: int, offset: Offset) -> str:
        terms = [f"{plane} * plane_stride"]
        terms += [f"{rows} * stride{axis}" for axis, rows in enumerate(offset[:-1]) if rows]
        terms.append(str(offset[-1]))
        return f"source[{' + '.join(terms)}]"

    def coordinate(self, axis: int, offset: Offset) -> str:
        """An index along an axis. `x` runs through all the axes of a row, or a grid's only one."""
        if axis == 0 and self.ndim > 1:
            return f"row + {offset[0]}"
        index = "x"
        if axis > 1:
            index += f" % stride{axis - 1}"
        if axis < self.ndim - 1:
            index += f" / stride{axis}"
        return f"{index} + {offset[axis]}"
