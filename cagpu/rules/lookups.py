"""The ways in which a rule turns a neighbourhood into a number.

Each look-up is called with an algebra and the cells' states. Its arrays are never changed.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, product

import numpy as np

from cagpu.rules.algebra import Algebra, Integers, NeedsIntegersError, Number
from cagpu.rules.neighbourhoods import Neighbourhood
from cagpu_backends.operations import Offset

MOST_ENTRIES = 1 << 26


def require_entries(entries: int) -> None:
    """Refuse a table before it is built, if it would be too large."""
    if entries > MOST_ENTRIES:
        count = f"{entries:,}" if entries < 10**15 else f"about 2**{entries.bit_length() - 1}"
        raise ValueError(
            f"the rule's table would have {count} entries, and the limit is {MOST_ENTRIES:,}. Use "
            "fewer states, fewer neighbours or smaller weights"
        )


@dataclass(frozen=True, eq=False)
class Sums:
    """`table[centre, sum(weight * values[neighbour])]`.

    A flat table is the case with one row, and weights that are powers of the number of states.
    """

    neighbourhood: Neighbourhood
    values: np.ndarray
    table: np.ndarray

    def __call__(self, algebra: Algebra, cells: Number) -> Number:
        values = cells if self._sums_states else algebra.look_up(self.values, cells)
        return algebra.look_up(
            self.table, algebra.centre(cells), algebra.convolve(values, self.neighbourhood)
        )

    @cached_property
    def _sums_states(self) -> bool:
        return np.array_equal(self.values, np.arange(self.values.shape[-1]))

    @property
    def offsets(self) -> list[Offset]:
        return [offset for offset, _ in self.neighbourhood]

    def with_centre_summed(self) -> Sums:
        """The same look-up with the centre in the sum, if all rows of the sum then are alike."""
        rows = Counter(offset[0] for offset, _ in self.neighbourhood)
        if (
            self.values.ndim > 1
            or self.table.shape[-2] == 1
            or any(weight != 1 or not any(offset) for offset, weight in self.neighbourhood)
            or rows[0] + 1 != rows[1]
            or rows[1] == 1
        ):
            return self
        *rules, states, sums = self.table.shape
        table = np.full((*rules, states, sums + int(self.values.max())), -1, np.int32)
        for state, value in enumerate(self.values.tolist()):
            table[..., state, value : value + sums] = self.table[..., state, :]
        centre = ((0,) * len(self.neighbourhood[0][0]), 1)
        return replace(
            self, neighbourhood=tuple(sorted((*self.neighbourhood, centre))), table=table
        )


@dataclass(frozen=True, eq=False)
class Matches:
    """`table[centre, number of neighbours in state wanted[centre]]`."""

    neighbourhood: Neighbourhood
    wanted: np.ndarray
    table: np.ndarray

    def __call__(self, algebra: Algebra, cells: Number) -> Number:
        centre = algebra.centre(cells)
        wanted = algebra.look_up(self.wanted, centre)
        found = [
            (w, algebra.equal(algebra.at(cells, offset), wanted))
            for offset, w in self.neighbourhood
        ]
        return algebra.look_up(self.table, centre, algebra.add(found))

    @property
    def offsets(self) -> list[Offset]:
        return [offset for offset, _ in self.neighbourhood]


@dataclass(frozen=True, eq=False)
class Stage:
    """Some levels of a tree: `node = table[node, sum(weight * digits)]`."""

    neighbourhood: Neighbourhood
    table: np.ndarray


@dataclass(frozen=True, eq=False)
class Tree:
    """A decision tree, for rules whose flat table would be too large."""

    stages: tuple[Stage, ...]
    values: np.ndarray
    """The digit that stands for each state in a label."""

    def __call__(self, algebra: Algebra, cells: Number) -> Number:
        node, digits = algebra.centre(cells), algebra.look_up(self.values, cells)
        for stage in self.stages:
            node = algebra.look_up(stage.table, node, algebra.convolve(digits, stage.neighbourhood))
        return node

    @property
    def offsets(self) -> list[Offset]:
        return [offset for stage in self.stages for offset, _ in stage.neighbourhood]


@dataclass(frozen=True, eq=False)
class Blocks:
    """Margolus blocks: `table[is lower, is right, opposite, in column, in row, cell]`."""

    table: np.ndarray

    def __call__(self, algebra: Algebra, cells: Number) -> Number:
        lower, right = algebra.parity(0), algebra.parity(1)

        def beside(row: int) -> Number:
            return algebra.select(right, algebra.at(cells, (row, -1)), algebra.at(cells, (row, 1)))

        opposite = algebra.select(lower, beside(-1), beside(1))
        in_column = algebra.select(lower, algebra.at(cells, (-1, 0)), algebra.at(cells, (1, 0)))
        block = opposite, in_column, beside(0), algebra.centre(cells)
        return algebra.look_up(self.table, lower, right, *block)

    @property
    def offsets(self) -> list[Offset]:
        return list(product((-1, 0, 1), repeat=2))


@dataclass(frozen=True, eq=False)
class Part:
    """`sum(weight * values[neighbour])`."""

    neighbourhood: Neighbourhood
    values: np.ndarray

    def __call__(self, algebra: Algebra, cells: Number) -> Number:
        return algebra.convolve(algebra.look_up(self.values, cells), self.neighbourhood)


@dataclass(frozen=True, eq=False)
class Labels:
    """`table[sum of the parts]`, or `beyond` where the part `unknown` is not 0."""

    parts: tuple[Part, ...]
    table: np.ndarray
    unknown: Part
    beyond: int

    def __call__(self, algebra: Algebra, cells: Number) -> Number:
        found = algebra.look_up(
            self.table, algebra.add([(1, part(algebra, cells)) for part in self.parts])
        )
        clear = algebra.look_up(
            np.eye(1, len(self.unknown.neighbourhood) + 1, dtype=np.uint8)[0],
            self.unknown(algebra, cells),
        )
        return algebra.select(clear, found, algebra.look_up(np.array(self.beyond)))

    @property
    def offsets(self) -> list[Offset]:
        return [offset for part in (*self.parts, self.unknown) for offset, _ in part.neighbourhood]


@dataclass(frozen=True, eq=False)
class Rates:
    """A cell turns into class `j` at the rate `tables[j][its class, neighbours of class j]`.

    Rates are in units of 2**-24. The result is a class, or the number of classes for "no change":
    the likeliest of these, or with `purpose` a drawn one.
    """

    neighbourhood: Neighbourhood
    classes: np.ndarray
    tables: tuple[np.ndarray, ...]
    purpose: int | None

    def __call__(self, algebra: Algebra, cells: Number) -> Number:
        if not isinstance(algebra, Integers):
            raise NeedsIntegersError
        classes = algebra.look_up(self.classes, cells)
        kinds = np.eye(len(self.tables) + 1, dtype=np.uint8)
        rates = [
            algebra.look_up(
                table,
                algebra.centre(classes),
                Part(self.neighbourhood, kinds[j][self.classes])(algebra, cells),
            )
            for j, table in enumerate(self.tables)
        ]
        totals = list(accumulate(rates))
        if self.purpose is not None:
            draw = algebra.draw(self.purpose)[0] >> 8
            return algebra.add([(1, algebra.less(draw, total) ^ 1) for total in totals])
        whole, result = (algebra.look_up(np.array(n)) for n in (1 << 24, len(rates)))
        best = algebra.select(algebra.less(totals[-1], whole), whole - totals[-1], whole ^ whole)
        for j, rate in enumerate(rates):
            wins = algebra.less(best, rate)
            best = algebra.select(wins, rate, best)
            result = algebra.select(wins, algebra.look_up(np.array(j)), result)
        return result

    @property
    def offsets(self) -> list[Offset]:
        return [offset for offset, _ in self.neighbourhood]


Lookup = Sums | Matches | Tree | Blocks | Labels | Rates
