"""What both forms of program share: tracing an update, and sums that rows have in common."""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from cagpu.rules.algebra import Algebra, Number
from cagpu.rules.neighbourhoods import Neighbourhood
from cagpu_backends.convention import FIRST_OWN_TABLE, INPUTS, MEMBERS, Member
from cagpu_backends.layout import Packing
from cagpu_backends.operations import ONES, Offset, Table
from cagpu_backends.program import Program
from cagpu_backends.tracing import Tracer, Wire

_RowTerms = frozenset[tuple[Offset, int]]
"""The offsets and weights of one row of a neighbourhood, moved to the centre's row."""


@dataclass(frozen=True)
class Lowered:
    """A program, with its packing and its own tables, numbered from `FIRST_OWN_TABLE`."""

    program: Program
    packing: Packing
    tables: tuple[np.ndarray, ...]
    state_planes: int
    maps: dict[str, range]
    """The planes that hold each map, lowest bits first. They follow those of the layers."""
    has_faults: bool
    """Whether there is a last plane, which turns to 1 for good where a step goes wrong."""


class Step(Hashable, Protocol):
    """An `Update`, or something else that is written over an algebra in the same way."""

    @property
    def states(self) -> int:
        """The number of states."""

    @property
    def reach(self) -> Offset:
        """How many cells away it reads, along each axis."""

    def tuned(self) -> "Step":
        """An equal step that makes a smaller program, or else this one."""

    def __call__(self, algebra: Any, cells: Number, *layers: Number) -> Number:
        """The next state of each cell."""


class Wires(Algebra):
    """An algebra that records a program. One instance records one.

    `rule_indices`, of shape `(members,)`, says which of a list of rules each member follows.
    """

    def __init__(self, ndim: int, rule_indices: np.ndarray | None, packing: Packing) -> None:
        self.ndim = ndim
        self.rule_indices = rule_indices
        self.packing = packing
        self.tracer = Tracer(ndim)
        self.step = self.tracer.step()
        self.group = self.tracer.group()
        self.faults = []
        self._tables: list[np.ndarray] = []
        self._planes: list[Wire] = []
        self._maps: dict[str, range] = {}

    @abstractmethod
    def planes_for(self, states: int) -> int:
        """How many planes hold a state."""

    @abstractmethod
    def from_planes(self, planes: list[Wire], states: int) -> Number:
        """The number that some planes hold."""

    @abstractmethod
    def to_planes(self, x: Number, count: int) -> list[Wire]:
        """The lowest `count` planes of a number."""

    @abstractmethod
    def add_rows(self, rows: dict[int, tuple[int, Number]]) -> Number:
        """Add up `weight * x` as it is `row` rows down, over `{row: (weight, x)}` from the top."""

    def trace(self, step: Step, layers: int) -> Lowered:
        """Record a step. The planes of the layers follow those of the state, and never change."""
        state_planes = self._new_planes(self.planes_for(step.states))
        layer_planes = self._new_planes(layers)
        cells = self.from_planes(state_planes, step.states)
        layer_bits = [self.from_planes([plane], states=2) for plane in layer_planes]
        new = step(self, cells, *layer_bits)
        outputs = [*self.to_planes(new, len(state_planes)), *self._planes[len(state_planes) :]]
        if self.faults:
            (has_failed,) = self._new_planes(1)
            for fault in self.faults:
                has_failed |= self.to_planes(fault.condition, 1)[0]
            outputs.append(has_failed)
        program = self.tracer.finish(outputs)
        return Lowered(
            program=program,
            packing=self.packing,
            tables=tuple(self._tables),
            state_planes=len(state_planes),
            maps=self._maps,
            has_faults=bool(self.faults),
        )

    def _new_planes(self, count: int) -> list[Wire]:
        first = len(self._planes)
        self._planes += map(self.tracer.cell, range(first, first + count))
        return self._planes[first:]

    def map(self, name: str, bits: int) -> Number:
        first = len(self._planes)
        planes = self._new_planes(self.planes_for(1 << bits))
        self._maps[name] = range(first, len(self._planes))
        return self.from_planes(planes, 1 << bits)

    def stream(self) -> Wire:
        return self._member_word(Member.STREAM)

    def seed(self, word: int) -> Wire:
        return super().seed(word) ^ self._member_word(Member.SEED + word)

    def _member_word(self, word: int) -> Wire:
        """One of the words in `Member`, for the grid that an element belongs to."""
        return self.tracer.gather(MEMBERS, self.group * Member.SIZE + word)

    @cached_property
    def rule_index(self) -> Wire:
        """Which rule of the list an element follows, if it holds cells of one grid alone."""
        assert self.rule_indices is not None
        return self.tracer.gather(self.add_table(self.rule_indices.astype(np.uint32)), self.group)

    def load_words(self, words: np.ndarray) -> list[Wire]:
        """Pass uint32 of shape `(1 or rules, n)` as data: `n` wires, with a grid's own words."""
        rules, count = words.shape
        table = self.add_table(words)
        first = self.rule_index * count if rules > 1 else 0
        return [self.tracer.gather(table, first + number) for number in range(count)]

    def scalar(self, number: int) -> Wire:
        return self.tracer.scalar(number)

    def coordinate(self, axis: int) -> Wire:
        return self.tracer.coordinate(axis)

    def add_table(self, entries: np.ndarray) -> Table:
        """Pass a table to the program as data."""
        self._tables.append(np.ascontiguousarray(entries).reshape(-1))
        return Table(FIRST_OWN_TABLE + len(self._tables) - 1, entries.itemsize)

    def input_word(self, index: Wire) -> Wire:
        """An entry of the words that are given with each call."""
        return self.tracer.gather(INPUTS, index)

    def flag(self, condition: Wire) -> Number:
        """The number, 0 or 1, that a wire holds for all the cells of an element alike."""
        plane = condition if self.packing == "bytes" else condition * ONES
        return self.from_planes([plane], states=2)

    def down(self, rows: int) -> Offset:
        """The offset of the cell that lies so many rows down, along the first axis."""
        return (rows, *[0] * (self.ndim - 1))

    def convolve(self, x: Number, neighbourhood: Neighbourhood) -> Number:
        """Sum each kind of row once, and shift that sum to the rows that need it."""
        if self.ndim == 1 or not neighbourhood:
            return super().convolve(x, neighbourhood)
        rows: dict[int, list[tuple[Offset, int]]] = defaultdict(list)
        for (row, *sideways), weight in neighbourhood:
            rows[row].append(((0, *sideways), weight))
        sums: dict[_RowTerms, Number] = {}
        weighted_sums = {}
        # Short rows come first, so that longer ones can build on them.
        for row in sorted(rows, key=lambda row: len(rows[row])):
            factor = math.gcd(*(weight for _, weight in rows[row]))
            terms = frozenset((offset, weight // factor) for offset, weight in rows[row])
            if terms not in sums:
                sums[terms] = self._sum_row(x, terms, known=sums)
            weighted_sums[row] = (factor, sums[terms])
        return self.add_rows(dict(sorted(weighted_sums.items())))

    def _sum_row(self, x: Number, terms: _RowTerms, known: dict[_RowTerms, Number]) -> Number:
        """Sum `x` along a row, starting from the longest known sum that is a part of it."""
        part = next((shorter for shorter in reversed(known) if shorter < terms), frozenset())
        addends = [(weight, self.at(x, offset)) for offset, weight in sorted(terms - part)]
        if part:
            addends.insert(0, (1, known[part]))
        return self.centre(self.add(addends))


def is_identity(table: np.ndarray, indices: list[Number]) -> bool:
    """Whether a look-up gives back its one index."""
    return table.ndim == len(indices) == 1 and np.array_equal(table, np.arange(len(table)))


def classes_of(table: np.ndarray, index_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Put the entries of a table in classes, within which they are equal for every rule.

    Return the class of each entry, and the values as `[rule, class]`. Classes are numbered as they
    first occur, so that other values seldom make another program.
    """
    lengths = table.shape[table.ndim - index_count :]
    flat = table.reshape(-1, math.prod(lengths))
    _, firsts, ranks = np.unique(flat, axis=1, return_index=True, return_inverse=True)
    classes = firsts.argsort().argsort()[ranks]
    return classes.reshape(lengths), flat[:, np.sort(firsts)]
