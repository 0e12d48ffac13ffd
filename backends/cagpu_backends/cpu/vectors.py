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
    Op.SELECT: lambda condition, a, b: condition.differs(0).select(a, b),
}


class Vectors(ABC):
    """Emits instructions into the function that `job` belongs to, and keeps their `values`."""

    def __init__(self, job: Value, instructions: Sequence[Instruction], lanes: int) -> None:
        self.f = job.function
        self.job = job
        self.instructions = instructions
        self.lanes = lanes
        self.values: dict[int, Value] = {}
        """The vector of each instruction that has been emitted."""
        self.scalars: dict[int, Value] = {}
        """The uniform instructions once more, each as one number."""
        used = {detail.number for op, _, detail in instructions if op in (Op.GATHER, Op.READ)}
        self.tables = {
            number: read(read(job, Slot.TABLES, "ptr"), number, "ptr") for number in used
        }
        """The address of each table that the instructions use."""

    @abstractmethod
    def emit_placed(self, position: int) -> Value:
        """Emit an instruction that depends on where the driver's loops are, such as CELL."""

    def emit_uniform(self, positions: Iterable[int], given: dict[Op, Value]) -> None:
        """Emit instructions that are the same everywhere: as scalars, then spread over vectors.

        `given` has the values of STEP and GROUP.
        """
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
            self.scalars[position] = value
            self.values[position] = value.splat(self.lanes)

    def emit(self, positions: Iterable[int]) -> None:
        """Emit instructions as vectors."""
        for position in positions:
            op, operands, detail = self.instructions[position]
            if op is Op.GATHER:
                indices = self.values[operands[0]]
                entries = [self._entry(indices.lane(lane), *detail) for lane in range(self.lanes)]
                value = self._from_lanes(entries)
            elif op is Op.FUNNEL or op in _OPERATIONS:
                value = self._computed(position, self.values)
            else:
                value = self.emit_placed(position)
            self.values[position] = value

    def spread(self, value: Value) -> Value:
        """A number in every lane."""
        return value.resize(32).splat(self.lanes)

    def counting_from(self, first: Value) -> Value:
        """Consecutive numbers in the lanes."""
        lane_numbers = [self.f.constant(lane, "i32") for lane in range(self.lanes)]
        return self.spread(first) + self._from_lanes(lane_numbers)

    def load(self, address: Value, itemsize: int) -> Value:
        """Consecutive unsigned numbers from memory."""
        return address.load(vector(self.lanes, f"i{8 * itemsize}")).resize(32)

    def _computed(self, position: int, known: dict[int, Value]) -> Value:
        """Emit an operation on `known` operands, which are all scalars or all vectors."""
        op, operands, detail = self.instructions[position]
        values = [known[operand] for operand in operands]
        if op is Op.FUNNEL:
            low, high = values
            return high.intrinsic("fshr", low, low.like(detail))
        return _OPERATIONS[op](*values)

    def _entry(self, index: Value, table: int, itemsize: int) -> Value:
        address = self.tables[table] + index.resize(64) * itemsize
        return address.load(f"i{8 * itemsize}").resize(32)

    def _from_lanes(self, scalars: list[Value]) -> Value:
        values = Value(self.f, vector(self.lanes, "i32"), "poison")
        for lane, scalar in enumerate(scalars):
            values = self.f.emit(values.type, f"insertelement {values}, {scalar}, i32 {lane}")
        return values
