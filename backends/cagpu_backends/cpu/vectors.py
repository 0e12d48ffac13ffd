"""The instructions of a program as LLVM vector code, whichever driver loops over them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence

from cagpu_backends.cpu.ir import Value, vector
from cagpu_backends.cpu.job import Slot, read
from cagpu_backends.operations import OPERATORS, Op
from cagpu_backends.program import Instruction

_OPERATIONS: dict[Op, Callable[..., Value]] = {
    **OPERATORS,
    Op.MIN: lambda a, b: a.intrinsic("umin", b),
    Op.EQ: lambda a, b: a.equals(b).resize(32),
    Op.LT: lambda a, b: a.compare("ult", b).resize(32),
    Op.SELECT: lambda c, a, b: c.differs(0).select(a, b),
}


class Vectors(ABC):
    """Emits instructions into the function that `job` belongs to, and keeps their `values`."""

    def __init__(self, job: Value, instructions: Sequence[Instruction], lanes: int) -> None:
        self.f, self.job, self.instructions, self.lanes = job.function, job, instructions, lanes
        self.values: dict[int, Value] = {}
        self.scalars: dict[int, Value] = {}
        tables = {detail.number for op, _, detail in instructions if op in (Op.GATHER, Op.READ)}
        self.tables = {n: read(read(job, Slot.TABLES, "ptr"), n, "ptr") for n in tables}

    @abstractmethod
    def placed(self, position: int) -> Value:
        """Emit an instruction that depends on where the driver is."""

    def emit_uniform(self, positions: Iterable[int], given: dict[Op, Value]) -> None:
        """Emit instructions that are the same everywhere: as scalars, then spread over vectors."""
        for position in sorted(positions):
            op, operands, detail = self.instructions[position]
            if op is Op.CONSTANT:
                value = self.f.constant(detail, "i32")
            elif op is Op.SCALAR:
                value = (read(self.job, Slot.SCALARS, "ptr") + 4 * detail).load("i32")
            elif op in given:
                value = given[op].resize(32)
            elif op is Op.GATHER:
                value = self._entry(self.scalars[operands[0]], *detail)
            else:
                value = self._computed(position, self.scalars)
            self.scalars[position], self.values[position] = value, value.splat(self.lanes)

    def emit(self, positions: Iterable[int]) -> None:
        """Emit instructions as vectors."""
        for position in positions:
            op, operands, detail = self.instructions[position]
            if op is Op.GATHER:
                indices = self.values[operands[0]]
                value = self._from_lanes(
                    [self._entry(indices.lane(i), *detail) for i in range(self.lanes)]
                )
            elif op is Op.FUNNEL or op in _OPERATIONS:
                value = self._computed(position, self.values)
            else:
                value = self.placed(position)
            self.values[position] = value

    def spread(self, value: Value) -> Value:
        """A number in every lane."""
        return value.resize(32).splat(self.lanes)

    def counting_from(self, first: Value) -> Value:
        """Consecutive numbers in the lanes."""
        return self.spread(first) + self._from_lanes(
            [self.f.constant(i, "i32") for i in range(self.lanes)]
        )

    def load(self, address: Value, itemsize: int) -> Value:
        """Consecutive unsigned numbers from memory."""
        return address.load(vector(self.lanes, f"i{8 * itemsize}")).resize(32)

    def _computed(self, position: int, known: dict[int, Value]) -> Value:
        op, operands, detail = self.instructions[position]
        values = [known[operand] for operand in operands]
        if op is Op.FUNNEL:
            return values[1].intrinsic("fshr", values[0], values[0].like(detail))
        return _OPERATIONS[op](*values)

    def _entry(self, index: Value, table: int, itemsize: int) -> Value:
        return (
            (self.tables[table] + index.resize(64) * itemsize).load(f"i{8 * itemsize}").resize(32)
        )

    def _from_lanes(self, scalars: list[Value]) -> Value:
        values = Value(self.f, vector(self.lanes, "i32"), "poison")
        for lane, scalar in enumerate(scalars):
            values = self.f.emit(values.type, f"insertelement {values}, {scalar}, i32 {lane}")
        return values
