"""Schedule a program as a walk down the rows, so that no row's values are computed twice.

Each value is computed for the last row that needs it, and carried along for the others. SHIFT gives
way to PREVIOUS, FUNNEL and LANE, and each CELL, COORDINATE and INSIDE is `Placed` at an offset.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from cagpu_backends.layout import WORD
from cagpu_backends.operations import Offset, Op, Placed, moved
from cagpu_backends.program import Instruction, Program, needed_for
from cagpu_backends.tracing import Tracer, Wire

_PLACED = (Op.CELL, Op.COORDINATE, Op.INSIDE)


@dataclass(frozen=True)
class Walk:
    """A scheduled program, with its instructions sorted by how often they have to run."""

    instructions: tuple[Instruction, ...]
    outputs: tuple[int, ...]
    """For each element that a thread holds, its planes."""
    uniform: frozenset[int]
    """Instructions with one value for a whole grid."""
    varying: frozenset[int]
    """Instructions whose value changes from row to row."""
    carried: tuple[int, ...]
    """The "previous" instructions."""
    warmup: int
    """The rows to walk before the carried values are right."""

    def loop_body(self, *, outputs: bool = True) -> list[int]:
        """The instructions to run in each row; without `outputs`, in a row of the warm-up."""
        results = [*self.carried, *(self.outputs if outputs else ())]
        return [i for i in needed_for(self.instructions, results) if i in self.varying]


@lru_cache(maxsize=64)
def schedule(program: Program, *, packed: bool, held: int = 0) -> Walk:
    """Schedule `program` for words of 32 cells along the last axis, if `packed`, or single cells.

    With `held`, a thread computes that many adjacent elements and gets its neighbours' values
    from the next lanes. Otherwise it computes one, and whatever that needs, from memory.
    """
    scheduler = _Scheduler(program, packed, held)
    rewritten = scheduler.run()
    instructions = rewritten.instructions
    local: set[int] = set()
    varying: set[int] = set()
    age: list[int] = []
    for position, (op, operands, detail) in enumerate(instructions):
        if op in _PLACED or op in (Op.PREVIOUS, Op.LANE) or local.intersection(operands):
            local.add(position)
        along_walk = op in _PLACED and (op is Op.CELL or detail.number == 0)
        if along_walk or op is Op.PREVIOUS or varying.intersection(operands):
            varying.add(position)
        age.append(max((age[i] for i in operands), default=0) + (op is Op.PREVIOUS))
    return Walk(
        instructions,
        rewritten.outputs,
        uniform=frozenset(range(len(instructions))) - local,
        varying=frozenset(varying),
        carried=tuple(i for i, each in enumerate(instructions) if each.op is Op.PREVIOUS),
        warmup=max(age),
    )


class _Scheduler:
    def __init__(self, program: Program, packed: bool, held: int) -> None:
        self.program, self.packed, self.held = program, packed, held
        self.tracer = Tracer(program.ndim)
        self.wanted: dict[int, set[Offset]] = defaultdict(set)
        self.computed: dict[tuple[int, Offset], tuple[int, Wire]] = {}
        # In one dimension there are no rows to carry values along.
        self.walks = program.ndim > 1
        self.steady: set[int] = set()
        for position, (op, operands, detail) in enumerate(program.instructions):
            moves = op is Op.CELL or (op in _PLACED and detail == 0)
            if not moves and self.steady.issuperset(operands):
                self.steady.add(position)

    def run(self) -> Program:
        """Find where each value is wanted, from the outputs back; then emit, from the inputs on."""
        before = (0,) * (self.program.ndim - 1)
        results = [
            (output, (*before, element))
            for element in range(self.held or 1)
            for output in self.program.outputs
        ]
        for position, offset in results:
            self.want(position, offset)
        positions = range(len(self.program.instructions))
        for position in reversed(positions):
            for offset in self.leading(position):
                for operand in self.inputs(position, offset):
                    self.want(*operand)
        for position in positions:
            op, _, detail = self.program.instructions[position]
            for offset in self.leading(position):
                operands = [self.value(*operand) for operand in self.inputs(position, offset)]
                if op is Op.SHIFT:
                    wire = self.tracer.emit(Op.FUNNEL, *operands, detail=detail[-1] % WORD)
                else:
                    placed = Placed(detail, offset) if op in _PLACED else detail
                    wire = self.tracer.emit(op, *operands, detail=placed)
                self.computed[position, self.column(offset)] = offset[0], wire
        return self.tracer.finish([self.value(*result) for result in results])

    def column(self, offset: Offset) -> Offset:
        return offset[1:] if self.walks else offset

    def resolve(self, position: int, offset: Offset) -> tuple[int, Offset, int]:
        """See through shifts by whole elements; return the value, its offset and its lane."""
        op, operands, detail = self.program.instructions[position]
        while op is Op.SHIFT and not (self.packed and detail[-1] % WORD):
            position, offset = operands[0], moved(offset, self.in_elements(detail))
            op, operands, detail = self.program.instructions[position]
        if self.walks and position in self.steady:
            offset = (0, *offset[1:])
        lane, element = divmod(offset[-1], self.held) if self.held else (0, offset[-1])
        return position, (*offset[:-1], element), lane

    def in_elements(self, offset: Offset) -> Offset:
        return (*offset[:-1], offset[-1] // WORD) if self.packed else offset

    def is_reread(self, position: int) -> bool:
        """Whether a value is cheaper to get again than to carry."""
        op = self.program.instructions[position].op
        return op in _PLACED and not (self.held and op is Op.CELL)

    def want(self, position: int, offset: Offset) -> None:
        position, found, _ = self.resolve(position, offset)
        if self.is_reread(position):
            return
        # A value from an earlier row is carried from there, since its inputs would have to be.
        early = self.walks and position not in self.steady and offset[0] > found[0]
        self.wanted[position].add((offset[0], *found[1:]) if early else found)

    def leading(self, position: int) -> list[Offset]:
        """The last offset in each column where a value is wanted."""
        return list({self.column(each): each for each in sorted(self.wanted[position])}.values())

    def inputs(self, position: int, offset: Offset) -> list[tuple[int, Offset]]:
        op, operands, detail = self.program.instructions[position]
        if op is not Op.SHIFT:
            return [(operand, offset) for operand in operands]
        low = moved(offset, self.in_elements(detail))
        return [(operands[0], low), (operands[0], (*low[:-1], low[-1] + 1))]

    def value(self, position: int, offset: Offset) -> Wire:
        position, offset, lane = self.resolve(position, offset)
        if self.is_reread(position):
            op, _, detail = self.program.instructions[position]
            wire = self.tracer.emit(op, detail=Placed(detail, offset))
        else:
            row, wire = self.computed[position, self.column(offset)]
            for _ in range(row - offset[0]):
                wire = self.tracer.emit(Op.PREVIOUS, wire)
        return self.tracer.emit(Op.LANE, wire, detail=lane) if lane else wire
