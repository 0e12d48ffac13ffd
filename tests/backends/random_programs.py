"""Random programs for each driver. Every one uses all the operations that its driver allows."""

import operator
from functools import reduce

import numpy as np

from cagpu_backends.convention import INPUTS
from cagpu_backends.operations import ONES, Loop, Op, Table
from cagpu_backends.tracing import Tracer

BITWISE = [Op.AND, Op.OR, Op.XOR, Op.ANDNOT, Op.NOT]
ARITHMETIC = [Op.SHL, Op.SHR, Op.ADD, Op.SUB, Op.MUL, Op.MIN, Op.EQ, Op.LT, Op.SELECT, Op.GATHER]
# Those that only a stencil on bytes needs.
OF_STEPS = [Op.DIV, Op.REAL, Op.REAL, Op.REPEAT]
# Those that every backend rounds alike.
EXACT_REALS = ["add", "subtract", "multiply", "fmod", "copysign", "less", "less_equal", "equal"]
TABLES = [Table(1, 4), Table(2, 1), Table(3, 2)]
SCALAR_COUNT = 3
# Indices and the shifts of a READ are masked to less than this.
INDEX_LIMIT = 16
# Where signed arithmetic, or a narrower type, would go wrong.
EDGE_CASES = [0, 1, 2, 31, 255, 256, 0x7FFFFFFF, 0x80000000, ONES - 1, ONES]


def random_number(chance):
    return chance.choice(EDGE_CASES) if chance.random() < 0.5 else chance.getrandbits(32)


def random_scalars(chance):
    return [random_number(chance) for _ in range(SCALAR_COUNT)]


def random_tables(chance, length=INDEX_LIMIT):
    """The contents of `TABLES`."""
    return [
        np.frombuffer(chance.randbytes(length * table.itemsize), f"u{table.itemsize}").copy()
        for table in TABLES
    ]


class Pool:
    """Wires from which operands are drawn, and to which results are added."""

    def __init__(self, chance, tracer, wires, distances=()):
        self.chance = chance
        self.tracer = tracer
        self.wires = list(wires)
        self.unused = list(wires)
        self.distances = distances  # for each axis, those that a shift may have

    def draw(self):
        if self.unused and self.chance.random() < 0.6:
            return self.unused.pop(self.chance.randrange(len(self.unused)))
        return self.chance.choice(self.wires)

    def add(self, *wires):
        self.wires += wires
        self.unused += wires

    def apply(self, ops):
        """Add the result of each operation, in random order."""
        for op in self.chance.sample(ops, len(ops)):
            self.add(self.result_of(op))

    def result_of(self, op):
        tracer, first = self.tracer, self.draw()
        match op:
            case Op.NOT:
                return ~first
            case Op.SHIFT:
                return first.at(tuple(map(self.chance.choice, self.distances)))
            case Op.GATHER:
                return tracer.gather(self.chance.choice(TABLES), first & INDEX_LIMIT - 1)
            case Op.SHL | Op.SHR:
                return tracer.emit(op, first, self.draw() & 31)
            case Op.EQ:  # whole words are seldom equal
                return first & 1 == self.draw() & 1
            case Op.SELECT:
                return tracer.select(first & self.chance.choice([1, 2]), self.draw(), self.draw())
            case Op.DIV:
                return first // (self.draw() | 1)
            case Op.REAL:
                return self.through_reals(first, self.draw())
            case Op.REPEAT:
                return tracer.emit(op, first, self.draw() & 15, self.draw(), detail=counting_down())
        return tracer.emit(op, first, self.draw())

    def through_reals(self, a, b):
        emit, name = self.tracer.emit, self.chance.choice(EXACT_REALS)
        reals = [emit(Op.TO_REAL, ((each & 1023) | 1) - 512) for each in (a, b)]
        result = emit(Op.REAL, emit(Op.AS_REAL, emit(Op.AS_BITS, reals[0])), reals[1], detail=name)
        return result if name in EXACT_REALS[-3:] else emit(Op.TO_WHOLE, result)

    def outputs(self, count):
        """Some wires that together depend on every result."""
        ends = self.unused + [self.chance.choice(self.wires) for _ in range(count)]
        return [reduce(operator.xor, ends[first::count]) for first in range(count)]


def counting_down():
    """A loop that stirs a total as many times as a counter says."""
    tracer = Tracer(1)
    total, counter = tracer.cell(0), tracer.cell(1)
    stirred = total * 3 + tracer.scalar(0) + tracer.step()
    state = [tracer.select(counter, stirred, total), counter - tracer.minimum(counter, 1)]
    return Loop(tracer.finish(state), most_rounds=16, usual_rounds=8)


def uniform_inputs(chance, tracer):
    return [tracer.constant(random_number(chance)), *map(tracer.scalar, range(SCALAR_COUNT))]


def stencil_program(chance, packing, ndim, *, knows_places):
    """A step on 1 to 3 planes. Bit planes meet only bitwise operations, which keep cells apart.

    Unless it `knows_places`, it treats all cells of a grid alike.
    """
    tracer = Tracer(ndim)
    plane_count = chance.randint(1, 3)
    cells = [tracer.cell(plane) for plane in range(plane_count)]
    numbers = [*uniform_inputs(chance, tracer), tracer.step(), tracer.group()]
    if knows_places:
        numbers += map(tracer.coordinate, range(ndim))
    distances = [[-2, -1, -1, 0, 0, 1, 1, 2] for _ in range(ndim)]
    if packing == "rows" and knows_places:
        distances[-1] += [-33, -32, 31, 32]

    if packing == "bytes":
        pool = Pool(chance, tracer, cells + numbers, distances)
        pool.apply([Op.SHIFT] * 2)
        pool.apply(BITWISE + ARITHMETIC + OF_STEPS + [Op.SHIFT] * 4)
        outputs = [wire ^ wire >> 8 ^ wire >> 24 for wire in pool.outputs(plane_count)]
        return tracer.finish(outputs)

    words = Pool(chance, tracer, numbers)
    words.apply(ARITHMETIC)
    masks = words.outputs(2)
    if not knows_places:
        masks = [(mask & 1) * ONES for mask in masks]
    pool = Pool(chance, tracer, cells, distances)
    pool.apply([Op.SHIFT] * 2)
    pool.add(*masks)
    pool.apply(BITWISE * 2 + [Op.SHIFT] * 3)
    return tracer.finish(pool.outputs(plane_count))


def map_program(chance, *, bins=None):
    """A round of a map or, with `bins`, which is a power of two, the label of a histogram."""
    tracer = Tracer(1)
    uniform = Pool(chance, tracer, uniform_inputs(chance, tracer))
    if bins is None:
        uniform.add(tracer.step())
    uniform.apply(chance.sample(BITWISE + ARITHMETIC, 5))
    reads = [tracer.read(table, uniform.draw() & INDEX_LIMIT - 1) for table in TABLES]
    pool = Pool(chance, tracer, [tracer.coordinate(0), tracer.read(INPUTS), *reads])
    pool.add(*uniform.outputs(2))
    pool.apply(BITWISE + ARITHMETIC)
    (output,) = pool.outputs(1)
    return tracer.finish([output if bins is None else (output ^ output >> 16) & bins - 1])
