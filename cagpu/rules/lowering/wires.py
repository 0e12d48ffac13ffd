"""What both forms of program share: tracing an update, and sums that rows have in common."""

import math
from abc import abstractmethod
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from cagpu.rules.algebra import Algebra, Number
from cagpu.rules.neighbourhoods import Neighbourhood
from cagpu_backends.convention import FIRST_OWN_TABLE, INPUTS
from cagpu_backends.layout import Packing
from cagpu_backends.operations import ONES, Offset, Table
from cagpu_backends.program import Program
from cagpu_backends.tracing import Tracer, Wire


@dataclass(frozen=True)
class Lowered:
    """A program, with its packing and its own tables, numbered from `FIRST_OWN_TABLE`."""

    program: Program
    packing: Packing
    tables: tuple[np.ndarray, ...]


class Step(Protocol):
    """An `Update`, or something else that is written over an algebra in the same way."""

    @property
    def states(self) -> int: ...
    @property
    def reach(self) -> Offset: ...
    @property
    def is_random(self) -> bool: ...
    def tuned(self) -> "Step": ...
    def __call__(self, algebra: Any, cells: Number, *layers: Number) -> Number: ...


class Wires(Algebra):
    """An algebra that records a program."""

    def __init__(self, ndim: int, rules: np.ndarray | None, packing: Packing) -> None:
        self.ndim, self.rules, self.packing = ndim, rules, packing
        self.tracer = Tracer(ndim)
        self.step = self.tracer.step()
        self.group = self.tracer.group()
        self._tables: list[np.ndarray] = []

    @abstractmethod
    def planes_for(self, states: int) -> int:
        """How many planes hold a state."""

    @abstractmethod
    def from_planes(self, planes: list[Wire], states: int) -> Number:
        """The number that some planes hold."""

    @abstractmethod
    def to_planes(self, x: Number, count: int) -> list[Wire]:
        """The planes that hold a number."""

    @abstractmethod
    def add_rows(self, rows: dict[int, tuple[int, Number]]) -> Number:
        """Add up `weight * x`, each as it is in the row that is its key."""

    def trace(self, step: Step, layers: int) -> Lowered:
        """Record a step."""
        count = self.planes_for(step.states)
        planes = [self.tracer.cell(plane) for plane in range(count + layers)]
        cells = self.from_planes(planes[:count], step.states)
        new = step(self, cells, *(self.from_planes([plane], 2) for plane in planes[count:]))
        program = self.tracer.finish([*self.to_planes(new, count), *planes[count:]])
        return Lowered(program, self.packing, tuple(self._tables))

    def scalar(self, number: int) -> Wire:
        return self.tracer.scalar(number)

    def coordinate(self, axis: int) -> Wire:
        return self.tracer.coordinate(axis)

    def table(self, entries: np.ndarray) -> Table:
        """Pass a table to the program as data."""
        self._tables.append(np.ascontiguousarray(entries).reshape(-1))
        return Table(FIRST_OWN_TABLE + len(self._tables) - 1, entries.itemsize)

    def input_word(self, index: Wire) -> Wire:
        """An entry of the words that are given with each call."""
        return self.tracer.gather(INPUTS, index)

    def flag(self, condition: Wire) -> Number:
        """The number, 0 or 1, that a wire holds for all the cells of an element alike."""
        return self.from_planes([condition if self.packing == "bytes" else condition * ONES], 2)

    def down(self, rows: int) -> Offset:
        """The offset of so many rows."""
        return (rows, *[0] * (self.ndim - 1))

    def convolve(self, x: Number, neighbourhood: Neighbourhood) -> Number:
        """Sum each shape of row once, building on the largest that it contains."""
        if self.ndim == 1 or not neighbourhood:
            return super().convolve(x, neighbourhood)
        rows: dict[int, list[tuple[Offset, int]]] = defaultdict(list)
        for offset, weight in neighbourhood:
            rows[offset[0]].append(((0, *offset[1:]), weight))
        sums: dict[frozenset[tuple[Offset, int]], Number] = {}
        terms = {}
        for row in sorted(rows, key=lambda row: len(rows[row])):
            factor = math.gcd(*(weight for _, weight in rows[row]))
            shape = frozenset((offset, weight // factor) for offset, weight in rows[row])
            if shape not in sums:
                part = next((known for known in reversed(sums) if known < shape), frozenset())
                rest = [(weight, self.at(x, offset)) for offset, weight in sorted(shape - part)]
                sums[shape] = self.centre(self.add([(1, sums[part]), *rest] if part else rest))
            terms[row] = factor, sums[shape]
        return self.add_rows(dict(sorted(terms.items())))


def is_identity(table: np.ndarray, indices: list[Number]) -> bool:
    """Whether a look-up gives back its one index."""
    return table.ndim == len(indices) == 1 and np.array_equal(table, np.arange(len(table)))
