"""The CUDA emitter: a program as a kernel in which each thread walks down a strip of rows.

Several steps fuse into one walk, as a pipeline in registers. The threads of a warp then hold
adjacent words and trade their edges by shuffles. The outermost words of a warp go wrong, a
little more at each step, so neighbouring warps overlap by a halo.
"""

from dataclasses import dataclass
from functools import lru_cache
from string import Template

from cagpu_backends.cuda.expressions import BLOCK, TYPES, Inputs, expression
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
    held: int
    halo: int
    warmup: int
    inputs: Inputs

    def threads_across(self, span: int) -> int:
        """The threads that cover a row of `span` elements."""
        return span if self.steps == 1 else WARP * ceil_div(span, WARP * self.held - 2 * self.halo)


@lru_cache(maxsize=256)
def fusable_steps(program: Program, packing: Packing, boundary: tuple[str, ...]) -> int:
    """How many steps one launch should take."""
    # Reflecting and edge ghosts do not evolve as their sources do, so they last one step.
    if packing == "bytes" or program.ndim > 2 or not set(boundary) <= {"periodic", "fixed"}:
        return 1
    carried = len(schedule(program, packed=packing == "rows", held=HELD).carried)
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
    unit = WORD if packing == "rows" else 1
    held, halo = (HELD, ceil_div(steps * program.reach[-1], unit)) if steps > 1 else (1, 0)
    if steps > 1:
        walls = [axis for axis, kind in enumerate(boundary) if kind == "fixed"]
        program = chained(program, steps, walls)
    walk = schedule(program, packed=packing == "rows", held=held if steps > 1 else 0)
    inputs = Inputs.of(walk.instructions)
    axes = (f"i64 stride{axis}, i64 length{axis}" for axis in range(program.ndim))
    statements = _Statements(walk, program.ndim, unit)
    source = _KERNEL.substitute(
        steps=steps,
        held=held,
        halo=halo,
        warmup=walk.warmup,
        block=BLOCK,
        element=TYPES[1 if packing == "bytes" else 4],
        parameters=inputs.parameters(*axes),
        # Three rows of a value are alive at once, so a loop over three needs no moves.
        unroll=3 if steps > 1 or len(walk.instructions) < 100 else 1,
        before="\n".join(f"  {line}" for line in statements.before(held, halo)),
        body="\n".join(f"    {line}" for line in statements.body(held)),
    )
    return StepKernel(source, steps, held, halo, walk.warmup, inputs)


@dataclass(frozen=True)
class _Statements:
    walk: Walk
    ndim: int
    unit: int

    def before(self, held: int, halo: int) -> list[str]:
        fixed = (i for i in range(len(self.walk.instructions)) if i not in self.walk.varying)
        return [
            *(
                f"const bool keep{e} = place + {e} >= {halo} && place + {e} < {WARP * held - halo}"
                f" && x + {e} < span;"
                for e in range(held)
            ),
            *map(self.definition, fixed),
            *(f"u32 carried{position} = 0;" for position in self.walk.carried),
        ]

    def body(self, held: int) -> list[str]:
        walk, planes = self.walk, len(self.walk.outputs) // held
        return [
            *map(self.definition, walk.loop_body()),
            *(
                f"if (row >= top && keep{i // planes}) "
                f"target[{i % planes} * plane_stride + {i // planes}] = v{position};"
                for i, position in enumerate(walk.outputs)
            ),
            *(f"carried{i} = v{walk.instructions[i].operands[0]};" for i in walk.carried),
        ]

    def definition(self, position: int) -> str:
        op, _, detail = self.walk.instructions[position]
        if op is Op.PREVIOUS:
            value = f"carried{position}"
        elif op is Op.CELL:
            plane, offset = detail
            terms = [f"{n} * stride{axis}" for axis, n in enumerate(offset[:-1]) if n]
            value = f"source[{' + '.join([f'{plane} * plane_stride', *terms, str(offset[-1])])}]"
        elif op is Op.COORDINATE:
            value = self.coordinate(*detail)
        elif op is Op.INSIDE:
            unit = self.unit if detail.number == self.ndim - 1 else 1
            value = f"inside({self.coordinate(*detail)}, length{detail.number}, {unit})"
        else:
            value = expression(self.walk.instructions[position])
        return f"const u32 v{position} = {value};"

    def coordinate(self, axis: int, offset: Offset) -> str:
        if axis == 0 and self.ndim > 1:
            return f"row + {offset[0]}"
        index = f"x % stride{axis - 1}" if axis > 1 else "x"
        return (
            f"{index} / stride{axis} + {offset[axis]}"
            if axis + 1 < self.ndim
            else f"{index} + {offset[axis]}"
        )
