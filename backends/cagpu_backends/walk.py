"""Schedule a program as a walk down the rows, so that no row's values are computed twice.

This is the sliding-window optimisation of stencil compilers. Life needs the sum of three cells in
the rows above, here and below. A walk computes it for the row below alone, and *carries* it in
registers for two more rows. Before the first output, it must *warm up* on a few earlier rows.

In the scheduled program SHIFT has given way to PREVIOUS, FUNNEL and LANE, and each CELL, SUM,
COORDINATE and INSIDE is `Placed` at an offset.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from cagpu_backends.layout import WORD
from cagpu_backends.operations import Offset, Op, Placed, moved
from cagpu_backends.program import Instruction, Program, needed_for
from cagpu_backends.tracing import Tracer, Wire
from cagpu_backends.wide import WideSum

_IN_MEMORY = (Op.CELL, Op.SUM)
_PLACED = (*_IN_MEMORY, Op.COORDINATE, Op.INSIDE)
_Use = tuple[int, Offset]
"""The position of an instruction, and the offset in elements at which its value is needed."""


@dataclass(frozen=True)
class Walk:
    """A scheduled program, with its instructions sorted by how often they have to run.

    Those that are neither `uniform` nor `varying` run once for each column.
    """

    instructions: tuple[Instruction, ...]
    outputs: tuple[int, ...]
    """For each element that a thread holds, its planes."""
    uniform: frozenset[int]
    """Instructions with one value for a whole grid."""
    varying: frozenset[int]
    """Instructions whose value changes from row to row."""
    carried: tuple[int, ...]
    """The PREVIOUS instructions."""
    warmup: int
    """The rows to walk before the carried values are right."""
    sums: tuple[WideSum, ...]

    def loop_body(self, *, outputs: bool = True) -> list[int]:
        """The instructions to run in each row; without `outputs`, in a row of the warm-up."""
        results = self.carried + self.outputs if outputs else self.carried
        return [each for each in needed_for(self.instructions, results) if each in self.varying]


@lru_cache(maxsize=64)
def schedule(program: Program, *, packed: bool, held: int = 0) -> Walk:
    """Schedule `program` for words of 32 cells along the last axis, if `packed`, or single cells.

    With `held`, a thread computes that many adjacent elements and gets its neighbours' values
    from the next lanes. Otherwise it computes one, and whatever that needs, from memory.
    """
    scheduled = _Scheduler(program, packed, held).run()
    uniform: set[int] = set()
    varying: set[int] = set()
    carried = []
    ages: list[int] = []  # how many rows back each value's oldest input was read
    for position, (op, operands, detail) in enumerate(scheduled.instructions):
        if op not in (*_PLACED, Op.PREVIOUS, Op.LANE) and uniform.issuperset(operands):
            uniform.add(position)
        reads_row = op in _IN_MEMORY or (op in _PLACED and detail.number == 0)
        if reads_row or op is Op.PREVIOUS or varying.intersection(operands):
            varying.add(position)
        age = max((ages[operand] for operand in operands), default=0)
        if op is Op.PREVIOUS:
            carried.append(position)
            age += 1
        ages.append(age)
    return Walk(
        scheduled.instructions,
        scheduled.outputs,
        uniform=frozenset(uniform),
        varying=frozenset(varying),
        carried=tuple(carried),
        warmup=max(ages),
        sums=program.sums,
    )


def _same_in_all_rows(program: Program) -> set[int]:
    """The instructions that depend neither on cells nor on the first axis."""
    found: set[int] = set()
    for position, (op, operands, detail) in enumerate(program.instructions):
        reads_row = op in _IN_MEMORY or (op in _PLACED and detail == 0)
        if not reads_row and found.issuperset(operands):
            found.add(position)
    return found


def _rows_ahead(program: Program) -> list[int]:
    """For each instruction, how far down its lowest input lies. None may be read out of reach."""
    ahead: list[int] = []
    for op, operands, detail in program.instructions:
        rows = max((ahead[operand] for operand in operands), default=0)
        if op is Op.SHIFT:
            rows += detail[0]
        elif op is Op.SUM:
            rows += program.sums[detail].reach[0]
        ahead.append(rows)
    return ahead


class _Scheduler:
    """Rewrites one program. A *column* is an offset without its first axis, the walk's."""

    def __init__(self, program: Program, packed: bool, held: int) -> None:
        self.program = program
        self.packed = packed
        self.held = held
        self.has_rows = program.ndim > 1
        self.same_in_all_rows = _same_in_all_rows(program)
        self.rows_ahead = _rows_ahead(program)
        self.tracer = Tracer(program.ndim)
        self.tracer.sums = list(program.sums)
        self.wanted: dict[int, set[Offset]] = defaultdict(set)
        """For each instruction, the offsets at which its value is used."""
        self.computed: dict[tuple[int, Offset], tuple[int, Wire]] = {}
        """For an instruction and a column: the row in which it is computed, and the result."""

    def run(self) -> Program:
        """Find where each value is wanted, from the outputs back; then emit, from the inputs on."""
        other_axes = (0,) * (self.program.ndim - 1)
        results = [
            (output, (*other_axes, element))
            for element in range(self.held or 1)
            for output in self.program.outputs
        ]
        positions = range(len(self.program.instructions))
        for result in results:
            self.want(*result)
        for position in reversed(positions):
            for offset in self.leading_offsets(position):
                for use in self.inputs(position, offset):
                    self.want(*use)

        for position in positions:
            for offset in self.leading_offsets(position):
                self.compute(position, offset)
        return self.tracer.finish([self.value(*result) for result in results])

    def want(self, position: int, offset: Offset) -> None:
        """Note that a value is used at an offset."""
        source, source_offset, _ = self.resolve(position, offset)
        if self.is_reread(source):
            return
        # A value from an earlier row is carried from there, since its inputs would have to be.
        is_from_earlier_row = self.has_rows and source_offset[0] < offset[0]
        if is_from_earlier_row and source not in self.same_in_all_rows:
            last_safe_row = self.program.reach[0] - self.rows_ahead[source]
            source_offset = (min(offset[0], last_safe_row), *source_offset[1:])
        self.wanted[source].add(source_offset)

    def compute(self, position: int, offset: Offset) -> None:
        """Emit an instruction at an offset."""
        op, _, detail = self.program.instructions[position]
        operands = [self.value(*use) for use in self.inputs(position, offset)]
        if op is Op.SHIFT:
            op, detail = Op.FUNNEL, detail[-1] % WORD
        elif op in _PLACED:
            detail = Placed(detail, offset)
        wire = self.tracer.emit(op, *operands, detail=detail)
        self.computed[position, self.column(offset)] = offset[0], wire

    def value(self, position: int, offset: Offset) -> Wire:
        """The wire for a value at an offset: read again, or carried from where it was computed."""
        position, offset, lane = self.resolve(position, offset)
        if self.is_reread(position):
            op, _, detail = self.program.instructions[position]
            wire = self.tracer.emit(op, detail=Placed(detail, offset))
        else:
            row, wire = self.computed[position, self.column(offset)]
            for _ in range(row - offset[0]):
                wire = self.tracer.emit(Op.PREVIOUS, wire)
        return self.tracer.emit(Op.LANE, wire, detail=lane) if lane else wire

    def leading_offsets(self, position: int) -> list[Offset]:
        """Where a value is computed: in each column, the last row in which it is wanted."""
        by_column = {self.column(offset): offset for offset in sorted(self.wanted[position])}
        return list(by_column.values())

    def inputs(self, position: int, offset: Offset) -> list[_Use]:
        """What an instruction needs at an offset. A shift by part of a word needs two words."""
        op, operands, detail = self.program.instructions[position]
        if op is not Op.SHIFT:
            return [(operand, offset) for operand in operands]
        low = moved(offset, self.in_elements(detail))
        high = (*low[:-1], low[-1] + 1)
        return [(operands[0], low), (operands[0], high)]

    def resolve(self, position: int, offset: Offset) -> tuple[int, Offset, int]:
        """See through shifts by whole elements; return the value, its offset and its lane."""
        op, operands, detail = self.program.instructions[position]
        while op is Op.SHIFT and self.is_whole_elements(detail):
            position = operands[0]
            offset = moved(offset, self.in_elements(detail))
            op, operands, detail = self.program.instructions[position]
        if self.has_rows and position in self.same_in_all_rows:
            offset = (0, *offset[1:])
        if not self.held:
            return position, offset, 0
        lane, element = divmod(offset[-1], self.held)
        return position, (*offset[:-1], element), lane

    def is_reread(self, position: int) -> bool:
        """Whether a value is cheaper to get again than to carry."""
        op = self.program.instructions[position].op
        return not self.held if op is Op.CELL else op in _PLACED

    def column(self, offset: Offset) -> Offset:
        return offset[1:] if self.has_rows else offset

    def is_whole_elements(self, cells: Offset) -> bool:
        return not self.packed or cells[-1] % WORD == 0

    def in_elements(self, cells: Offset) -> Offset:
        """An offset in cells, rounded down to one in elements."""
        return (*cells[:-1], cells[-1] // WORD) if self.packed else cells
