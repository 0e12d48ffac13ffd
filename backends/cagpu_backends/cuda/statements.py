"""A walk as CUDA statements, for the strip kernel and the resident one alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from cagpu_backends.cuda.expressions import definition, expression
from cagpu_backends.cuda.summing import taps_of
from cagpu_backends.layout import WORD, Packing
from cagpu_backends.operations import Offset, Op
from cagpu_backends.walk import Walk

INSIDE = """\
// Ones in those of the `unit` cells of element `index` that are among the first `length`.
__device__ __forceinline__ u32 inside(i64 index, i64 length, int unit) {
  const i64 left = index < 0 ? 0 : length - index * unit;
  return left >= unit ? ~0u : left > 0 ? (1u << left) - 1 : 0;
}
"""


@dataclass(frozen=True)
class Statements:
    """Writes a walk for a thread that computes `held` adjacent elements.

    The kernel provides `source` and `target` at the thread's place, which is `x` in `row` of
    `group`; the strides and lengths; `step`; the first row to store, `top`; and for each element
    whether to store it, from `keep0` on.
    """

    walk: Walk
    ndim: int
    packing: Packing
    held: int

    def before_steps(self) -> Iterator[str]:
        """The values that are the same for a whole grid, in every step."""
        for position in self._steady:
            yield definition(position, self.value(position))

    def before_rows(self) -> Iterator[str]:
        """The other values that are the same in all rows, and the variables that carry values."""
        others = set(range(len(self.walk.instructions))) - self.walk.varying - set(self._steady)
        for position in sorted(others):
            yield definition(position, self.value(position))
        for position in self.walk.carried:
            yield f"u32 carried{position} = 0;"

    def for_each_row(self) -> Iterator[str]:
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

    @cached_property
    def _steady(self) -> list[int]:
        steady: set[int] = set()
        for position in sorted(self.walk.uniform):
            op, operands, _ = self.walk.instructions[position]
            if op is not Op.STEP and steady.issuperset(operands):
                steady.add(position)
        return sorted(steady)

    def value(self, position: int) -> str:
        instruction = self.walk.instructions[position]
        op, _, detail = instruction
        if op is Op.PREVIOUS:
            return f"carried{position}"
        if op is Op.CELL:
            return self.cell(*detail)
        if op is Op.SUM:
            return self.wide_sum(*detail)
        if op is Op.COORDINATE:
            return self.coordinate(*detail)
        if op is Op.INSIDE:
            axis, offset = detail
            unit = WORD if self.packing == "rows" and axis == self.ndim - 1 else 1
            return f"inside({self.coordinate(axis, offset)}, length{axis}, {unit})"
        return expression(instruction)

    def cell(self, plane: int, offset: Offset) -> str:
        return f"source[{plane} * plane_stride + {_distance(offset)}]"

    def wide_sum(self, number: int, offset: Offset) -> str:
        """Only a strip kernel has these. A table's entry lies as far in as the cell does."""
        entry = f"sums{number} + (source - old_grids) + {_distance(offset)}"
        return f"tapped({entry}, taps{number}, {len(taps_of(self.walk.sums[number]).weights)})"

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


def _distance(offset: Offset) -> str:
    """An offset as a number of elements."""
    terms = [f"{rows} * stride{axis}" for axis, rows in enumerate(offset[:-1]) if rows]
    return " + ".join([*terms, str(offset[-1])])
