"""Programs: straight-line code that says how one element of an array follows from its neighbours.

`operations.py` lists what an instruction can do, and `tracing.py` makes programs. A program for the
map and histogram drivers has one axis, and takes its input by READ and GATHER in place of CELL.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import floordiv
from typing import Any, NamedTuple

from cagpu_backends.layout import WORD, ceil_div
from cagpu_backends.operations import (
    MOVES,
    ONES,
    REAL_FUNCTIONS,
    SIGNATURES,
    TAKE_REALS,
    Offset,
    Op,
    Placed,
    Type,
    moved,
    result_type,
)
from cagpu_backends.wide import WideSum


class Instruction(NamedTuple):
    """One operation. Its operands are the positions of earlier instructions."""

    op: Op
    operands: tuple[int, ...] = ()
    detail: Any = None
    """What is fixed about it, such as a constant's value. `operations.SIGNATURES` names each."""

    def __str__(self) -> str:
        parts = [f"v{operand}" for operand in self.operands]
        name = SIGNATURES[self.op].detail_name
        if name:
            parts.append(f"{name}={self.detail}")
        return f"{self.op.value} {', '.join(parts)}".rstrip()


class Box(NamedTuple):
    """The offsets from `low` to `high` along each axis, with both included."""

    low: Offset
    high: Offset

    def widened(self, by: Offset) -> "Box":
        """The box with so many more offsets at both ends of each axis."""
        return Box(moved(self.low, tuple(-n for n in by)), moved(self.high, by))


@dataclass(frozen=True)
class Program:
    """Instructions, and which of them are the next values of the planes. `print` lists them."""

    instructions: tuple[Instruction, ...]
    outputs: tuple[int, ...]
    ndim: int
    """The number of space axes."""
    sums: tuple[WideSum, ...] = ()
    fuses: bool = True
    """Whether a ghost of a torus computes what the cell that it copies does. Only then can several
    steps be taken between two fills."""

    def __hash__(self) -> int:
        return self._hash  # programs are long, and are the keys of every cache of kernels

    def __str__(self) -> str:
        lines = [
            f"v{position}: {self.types[position].value} = {instruction}"
            for position, instruction in enumerate(self.instructions)
        ]
        outputs = ", ".join(f"v{output}" for output in self.outputs)
        return "\n".join([*lines, f"return {outputs}"])

    def verify(self, planes: int | None = None) -> None:
        """Raise ValueError unless all is well formed. By default each plane has an output."""
        for position, instruction in enumerate(self.instructions):
            fault = self._fault_in(instruction, position, planes or len(self.outputs))
            if fault:
                raise ValueError(f"v{position} = {instruction}: {fault}.")
        # Types and uniformity can be worked out only when all operands are known to exist.
        for position, (op, operands, _) in enumerate(self.instructions):
            if op is Op.SELECT and self.types[operands[0]] is not Type.BOOL:
                raise ValueError(f"v{position} selects by v{operands[0]}, which is no bool.")
            are_real = {self.types[each] is Type.F32 for each in operands[op is Op.SELECT :]}
            if len(are_real) > 1 or (op not in MOVES and are_real == {op not in TAKE_REALS}):
                raise ValueError(
                    f"v{position} takes a real number for a whole one, or the reverse."
                )
            if op is Op.READ and operands[0] not in self.uniform:
                raise ValueError(
                    f"v{position} reads at v{operands[0]}, which varies with the place."
                )
        if not self.outputs or not all(0 <= each < len(self.instructions) for each in self.outputs):
            raise ValueError(f"The outputs {self.outputs} are not one instruction or more.")

    def _fault_in(self, instruction: Instruction, position: int, planes: int) -> str | None:
        """What is wrong with one instruction, if anything."""
        op, operands, detail = instruction
        signature = SIGNATURES[op]
        if signature.operands not in (None, len(operands)):
            return f"it takes {signature.operands} operand(s)"
        if not all(0 <= operand < position for operand in operands):
            return "an operand does not come before it"
        if not isinstance(detail, signature.detail_class):
            return f"its detail has the wrong class, {type(detail).__name__}"
        if op is Op.REAL and REAL_FUNCTIONS.get(detail) != len(operands):
            return f"there is no such function of {len(operands)} operand(s)"
        number = detail.number if isinstance(detail, Placed) else detail
        if op is Op.CONSTANT and not 0 <= number <= ONES:
            return "the number does not fit 32 bits"
        if op is Op.CELL and not 0 <= number < planes:
            return f"there are {planes} plane(s)"
        if op is Op.SUM and not 0 <= number < len(self.sums):
            return f"there are {len(self.sums)} wide sum(s)"
        if op in (Op.COORDINATE, Op.INSIDE) and not 0 <= number < self.ndim:
            return f"there are {self.ndim} axes"
        if op is Op.SHIFT and len(detail) != self.ndim:
            return f"there are {self.ndim} axes"
        if op in (Op.SHL, Op.SHR):
            amount = self.instructions[operands[1]]
            if amount.op is Op.CONSTANT and amount.detail >= 32:
                return "it shifts by 32 or more"
        return None

    @cached_property
    def types(self) -> list[Type]:
        """The type of each instruction's value."""
        types: list[Type] = []
        for op, operands, detail in self.instructions:
            types.append(result_type(op, [types[operand] for operand in operands], detail))
        return types

    @cached_property
    def _hash(self) -> int:
        return hash((self.instructions, self.outputs, self.ndim, self.sums))

    @cached_property
    def reach(self) -> Offset:
        """How many cells away the farthest input lies, along each axis."""
        boxes = self.boxes((1,) * self.ndim)
        for (op, _, detail), box in zip(self.instructions, boxes.copy(), strict=True):
            if op is Op.SUM:
                boxes.append(box.widened(self.sums[detail].reach))
        corners = [corner for box in boxes for corner in box]
        return tuple(max(map(abs, axis)) for axis in zip(*corners, strict=True))

    @cached_property
    def words_beyond_reach(self) -> int:
        """Packed along rows, each shift by part of a word reads a further word, in vain or not."""
        boxes = self.boxes((1,) * (self.ndim - 1) + (WORD,))
        farthest = max(max(-box.low[-1], box.high[-1]) for box in boxes)
        return farthest - ceil_div(self.reach[-1], WORD)

    def boxes(self, cells_per_element: Offset) -> list[Box]:
        """For each instruction, the elements around an output at which its value is needed."""
        corners: list[list[Offset]] = [[] for _ in self.instructions]
        for output in self.outputs:
            corners[output].append((0,) * self.ndim)
        boxes = []
        for position in reversed(range(len(self.instructions))):
            op, operands, detail = self.instructions[position]
            axes = list(zip(*corners[position], strict=True))
            box = Box(low=tuple(map(min, axes)), high=tuple(map(max, axes)))
            boxes.append(box)
            if op is Op.SHIFT:
                read = elements_read(detail, cells_per_element)
                box = Box(moved(box.low, read.low), moved(box.high, read.high))
            for operand in operands:
                corners[operand] += box
        return boxes[::-1]

    @cached_property
    def cost(self) -> int:
        """The number of operations for one element, roughly."""
        cost = 1 + sum(each.summand.cost + len(each.taps.weights) for each in self.sums)
        for op, operands, detail in self.instructions:
            cost += detail.usual_rounds * detail.body.cost if op is Op.REPEAT else bool(operands)
        return cost

    @cached_property
    def uniform(self) -> frozenset[int]:
        """The instructions of a map's program, or a summand, that have one value in all places."""
        found: set[int] = set()
        for position, (op, operands, _) in enumerate(self.instructions):
            if op not in (Op.COORDINATE, Op.READ, Op.CELL) and found.issuperset(operands):
                found.add(position)
        return frozenset(found)


def elements_read(shift: Offset, cells_per_element: Offset) -> Box:
    """The elements that a shift by cells reads: one, or two if it moves by part of a word."""
    low = tuple(map(floordiv, shift, cells_per_element))
    high = tuple(map(ceil_div, shift, cells_per_element))
    return Box(low, high)


def needed_for(instructions: Sequence[Any], results: Iterable[int]) -> list[int]:
    """List, in order, the positions of the instructions that `results` depend on.

    Anything will do whose `operands` are earlier positions.
    """
    needed = set(results)
    for position in reversed(range(len(instructions))):
        if position in needed:
            needed.update(instructions[position].operands)
    return sorted(needed)
