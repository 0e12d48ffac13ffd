"""The instructions of a program as LLVM vector code, whichever driver loops over them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence

from cagpu_backends.cpu import reals
from cagpu_backends.cpu.ir import Value, Variable, vector
from cagpu_backends.cpu.job import Slot, read
from cagpu_backends.operations import OPERATORS, Loop, Op
from cagpu_backends.program import Instruction

_OPERATIONS: dict[Op, Callable[..., Value]] = {
    **OPERATORS,
    Op.DIV: lambda a, b: a.function.emit(a.type, f"udiv {a}, {b.name}"),
    Op.TO_REAL: reals.to_real,
    Op.TO_WHOLE: reals.to_whole,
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
                value = _computed(self.instructions[position], [self.scalars[n] for n in operands])
            self.scalars[position] = value
            if op is Op.CONSTANT:  # so that LLVM sees it in every block, and need not divide by it
                self.values[position] = self.f.constant(detail, vector(self.lanes, "i32"))
            else:
                self.values[position] = value.splat(self.lanes)

    def emit(self, positions: Iterable[int]) -> None:
        """Emit instructions as vectors."""
        for position in positions:
            op, operands, detail = self.instructions[position]
            if op is Op.GATHER:
                indices = self.values[operands[0]]
                entries = [self._entry(indices.lane(lane), *detail) for lane in range(self.lanes)]
                value = self.f.vector_of(entries)
            elif op is Op.REPEAT:
                first, *others = operands
                narrowest = [self.scalars.get(each, self.values[each]) for each in others]
                value = _repeated(detail, [self.values[first], *narrowest])
            elif op in (Op.FUNNEL, Op.REAL, *_OPERATIONS):
                value = _computed(self.instructions[position], [self.values[n] for n in operands])
            else:
                value = self.emit_placed(position)
            self.values[position] = value

    def spread(self, value: Value) -> Value:
        """A number in every lane."""
        return value.resize(32).splat(self.lanes)

    def counting_from(self, first: Value) -> Value:
        """Consecutive numbers in the lanes."""
        lane_numbers = [self.f.constant(lane, "i32") for lane in range(self.lanes)]
        return self.spread(first) + self.f.vector_of(lane_numbers)

    def load(self, address: Value, itemsize: int) -> Value:
        """Consecutive unsigned numbers from memory."""
        return address.load(vector(self.lanes, f"i{8 * itemsize}")).resize(32)

    def _entry(self, index: Value, table: int, itemsize: int) -> Value:
        address = self.tables[table] + index.resize(64) * itemsize
        return address.load(f"i{8 * itemsize}").resize(32)


def _computed(instruction: Instruction, operands: list[Value]) -> Value:
    """Emit an operation on operands that are all scalars or all vectors."""
    op, _, detail = instruction
    if op is Op.FUNNEL:
        low, high = operands
        return high.intrinsic("fshr", low, low.like(detail))
    if op is Op.REAL:
        return reals.real_function(detail, *operands)
    if op is Op.REPEAT:
        return _repeated(detail, operands)
    return _OPERATIONS[op](*operands)


def _repeated(loop: Loop, operands: list[Value]) -> Value:
    """Emit a loop that goes on while any lane needs it.

    Its constants may be scalars. What follows from those alone stays off the vector units.
    """
    f, body = operands[0].function, loop.body
    lanes = max(each.lanes for each in operands)

    def spread(value: Value) -> Value:
        return value.splat(lanes) if lanes and not value.lanes else value

    state = [Variable(spread(each)) for each in operands[: len(body.outputs)]]
    constants = operands[len(state) :]
    rounds = Variable(f.constant(0, "i32"))

    def goes_on() -> Value:
        is_open = state[-1].get().bitcast(f"i{32 * max(lanes, 1)}").differs(0)
        return is_open & (rounds.get() < loop.most_rounds)

    with f.repeat_while(goes_on):
        values: list[Value] = []
        for instruction in body.instructions:
            op, own_operands, detail = instruction
            inputs = [values[each] for each in own_operands]
            if op is Op.CELL:
                value = state[detail].get()
            elif op is Op.SCALAR:
                value = constants[detail]
            elif op is Op.CONSTANT:
                value = f.constant(detail, "i32")
            elif op is Op.STEP:
                value = rounds.get()
            elif any(each.lanes for each in inputs):
                value = _computed(instruction, list(map(spread, inputs)))
            else:
                value = _computed(instruction, inputs)
            values.append(value)
        for variable, output in zip(state, body.outputs, strict=True):
            variable.set(spread(values[output]))
        rounds.set(rounds.get() + 1)
    return state[0].get()
