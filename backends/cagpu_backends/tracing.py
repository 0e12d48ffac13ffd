"""Write a program as ordinary Python over `Wire` operands, which a `Tracer` records.

>>> tracer = Tracer(ndim=1)
>>> cell = tracer.cell(0)
>>> print(tracer.finish([cell.at((-1,)) ^ cell]))
v0: u32 = cell plane=0
v1: u32 = shift v0, offset=(-1,)
v2: u32 = xor v0, v1
return v2
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from cagpu_backends.operations import ONES, Offset, Op, Table, Type, result_type
from cagpu_backends.program import Instruction, Program, needed_for
from cagpu_backends.wide import WideSum

_COMMUTATIVE = {Op.AND, Op.OR, Op.XOR, Op.ADD, Op.MUL, Op.MIN, Op.EQ}
# The second operand that leaves the first as it is.
_NEUTRAL = {
    Op.AND: ONES, Op.OR: 0, Op.XOR: 0, Op.ADD: 0, Op.SUB: 0, Op.MUL: 1, Op.SHL: 0, Op.SHR: 0,
    Op.DIV: 1,
}  # fmt: skip
# The second operand that is the result, whatever the first.
_ABSORBING = {Op.AND: 0, Op.OR: ONES, Op.MUL: 0}
# Here a negative number means the same as its two's complement.
_WRAPPING = (Op.ADD, Op.SUB, Op.MUL)


def _operator(op: Op) -> Callable[[Wire, Wire | int], Wire]:
    return lambda self, other: self.tracer.emit(op, self, other)


def _reflected(op: Op) -> Callable[[Wire, Wire | int], Wire]:
    return lambda self, other: self.tracer.emit(op, other, self)


@dataclass(frozen=True, eq=False)
class Wire:
    """A value in a program that is being traced. Its operators record instructions.

    `==`, `!=`, `<` and `>` give wires too, so a wire has no truth value and no hash.
    """

    tracer: Tracer
    position: int

    __and__ = __rand__ = _operator(Op.AND)
    __or__ = __ror__ = _operator(Op.OR)
    __xor__ = __rxor__ = _operator(Op.XOR)
    __add__ = __radd__ = _operator(Op.ADD)
    __mul__ = __rmul__ = _operator(Op.MUL)
    __sub__ = _operator(Op.SUB)
    __floordiv__ = _operator(Op.DIV)
    __rsub__ = _reflected(Op.SUB)
    __lshift__ = _operator(Op.SHL)
    __rshift__ = _operator(Op.SHR)
    __lt__ = _operator(Op.LT)
    __gt__ = _reflected(Op.LT)
    __array_ufunc__ = None  # so that a NumPy number on the left hands over to the operators above

    def __eq__(self, other: Wire | int) -> Wire:  # type: ignore[override]
        return self.tracer.emit(Op.EQ, self, other)

    def __ne__(self, other: Wire | int) -> Wire:  # type: ignore[override]
        return self.tracer.emit(Op.EQ, self, other) ^ 1

    def __invert__(self) -> Wire:
        return self.tracer.emit(Op.NOT, self)

    def __bool__(self) -> bool:
        raise TypeError("A wire has no value until its program runs. Choose with `select`.")

    @property
    def type(self) -> Type:
        return self.tracer.types[self.position]

    @property
    def constant(self) -> int | None:
        """The value, if it is known while tracing."""
        op, _, detail = self.tracer.instructions[self.position]
        return detail if op is Op.CONSTANT else None

    def at(self, offset: Offset) -> Wire:
        """This value as it is `offset` cells away."""
        if self.constant in (0, ONES):
            return self
        # Shifting along the first axis last lets successive rows share the sideways shift.
        sideways = (0, *offset[1:])
        down = (offset[0],) + (0,) * (len(offset) - 1)
        wire = self
        for part in (sideways, down):
            if any(part):
                wire = self.tracer.emit(Op.SHIFT, wire, detail=part)
        return wire


class Tracer:
    """Records the instructions of a program with `ndim` space axes.

    One that was recorded before is reused, which eliminates common subexpressions.
    """

    def __init__(self, ndim: int) -> None:
        self.ndim = ndim
        self.instructions: list[Instruction] = []
        self.types: list[Type] = []
        self.sums: list[WideSum] = []
        self.fuses = True
        """See `Program.fuses`."""
        self._positions: dict[Instruction, int] = {}

    def constant(self, value: int) -> Wire:
        """A fixed whole number that fits 32 bits."""
        try:
            number = operator.index(value)
        except TypeError:
            raise TypeError(f"A program computes with whole numbers, not {value!r}.") from None
        if not 0 <= number <= ONES:
            raise ValueError(f"A program's numbers run from 0 to 2**32 - 1, unlike {number}.")
        return self.emit(Op.CONSTANT, detail=number)

    def scalar(self, number: int) -> Wire:
        """One of the numbers that are given with each call."""
        return self.emit(Op.SCALAR, detail=int(number))

    def cell(self, plane: int) -> Wire:
        """The element of a stencil in one of its planes."""
        return self.emit(Op.CELL, detail=plane)

    def coordinate(self, axis: int) -> Wire:
        """The element's index along an axis."""
        return self.emit(Op.COORDINATE, detail=axis)

    def group(self) -> Wire:
        """The element's index along the batch."""
        return self.emit(Op.GROUP)

    def step(self) -> Wire:
        """The steps, or the rounds of a map, since the call began."""
        return self.emit(Op.STEP)

    def gather(self, table: Table, index: Wire | int) -> Wire:
        """A table's entry. The index must be in range."""
        return self.emit(Op.GATHER, index, detail=table)

    def read(self, table: Table, shift: Wire | int = 0) -> Wire:
        """A table's entry at the coordinate plus `shift`, which must be the same everywhere."""
        return self.emit(Op.READ, shift, detail=table)

    def wide_sum(self, wide: WideSum) -> Wire:
        """A wide sum around the element."""
        if wide not in self.sums:
            self.sums.append(wide)
        return self.emit(Op.SUM, detail=self.sums.index(wide))

    def minimum(self, a: Wire, b: Wire | int) -> Wire:
        """The lesser of two unsigned numbers."""
        return self.emit(Op.MIN, a, b)

    def select(self, condition: Wire, a: Wire | int, b: Wire | int) -> Wire:
        """`a` where the condition is not 0, and `b` where it is."""
        if condition.type is not Type.BOOL:
            condition = condition > 0
        return self.emit(Op.SELECT, condition, a, b)

    def emit(self, op: Op, *operands: Wire | int, detail: Any = None) -> Wire:
        """Record any operation, unless a constant operand settles its result."""
        wires = [self._operand(op, each) for each in operands]
        if any(wire.tracer is not self for wire in wires):
            raise ValueError(f"An operand of {op.value} belongs to another program.")
        if op in _COMMUTATIVE:  # one order, with a constant last
            wires.sort(key=lambda wire: (wire.constant is not None, wire.position))
        if op in _NEUTRAL and wires[1].constant == _NEUTRAL[op]:
            return wires[0]
        if op in _ABSORBING and wires[1].constant == _ABSORBING[op]:
            return wires[1]
        instruction = Instruction(op, tuple(wire.position for wire in wires), detail)
        position = self._positions.setdefault(instruction, len(self.instructions))
        if position == len(self.instructions):
            self.instructions.append(instruction)
            self.types.append(result_type(op, [wire.type for wire in wires], detail))
        return Wire(self, position)

    def _operand(self, op: Op, value: Wire | int) -> Wire:
        if isinstance(value, Wire):
            return value
        if op in _WRAPPING and isinstance(value, int) and -ONES <= value < 0:
            value &= ONES
        return self.constant(value)

    def finish(self, outputs: Sequence[Wire], planes: int | None = None) -> Program:
        """Make and verify the program that computes `outputs` from `planes`, and nothing else."""
        if any(wire.tracer is not self for wire in outputs):
            raise ValueError("An output belongs to another program.")
        kept = needed_for(self.instructions, (wire.position for wire in outputs))
        renumbered = {old: new for new, old in enumerate(kept)}
        instructions = []
        for position in kept:
            op, operands, detail = self.instructions[position]
            operands = tuple(renumbered[operand] for operand in operands)
            instructions.append(Instruction(op, operands, detail))
        results = tuple(renumbered[wire.position] for wire in outputs)
        has_sums = any(instruction.op is Op.SUM for instruction in instructions)
        sums = tuple(self.sums) if has_sums else ()
        program = Program(tuple(instructions), results, self.ndim, sums, self.fuses)
        program.verify(planes)
        return program


def chained(program: Program, steps: int, walls: Sequence[int]) -> Program:
    """Join `steps` steps of a stencil's program into one.

    Along the axes in `walls`, the cells outside the grid stay 0 between the steps.
    """
    tracer = Tracer(program.ndim)
    planes = list(map(tracer.cell, range(len(program.outputs))))
    for step in range(steps):
        wires: list[Wire] = []
        for op, operands, detail in program.instructions:
            if op is Op.CELL:
                wires.append(planes[detail])
            elif op is Op.STEP:
                wires.append(tracer.step() + step)
            else:
                inputs = [wires[operand] for operand in operands]
                wires.append(tracer.emit(op, *inputs, detail=detail))
        planes = [wires[output] for output in program.outputs]
        for axis in walls:
            planes = [plane & tracer.emit(Op.INSIDE, detail=axis) for plane in planes]
    return tracer.finish(planes)
