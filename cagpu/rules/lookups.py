"""The ways in which a rule turns a neighbourhood into a number.

Each look-up is a frozen dataclass that is called with an algebra and the cells' states, and whose
`offsets` are the cells that it reads. Its arrays are never changed. In a list of rules, each array
may have one more axis in front than is given here.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, product

import numpy as np

from cagpu.rules.algebra import DONT_CARE, Algebra, Integers, NeedsIntegersError, Number
from cagpu.rules.draws import Draw
from cagpu.rules.formula import Formula
from cagpu.rules.graph import Graph
from cagpu.rules.neighbourhoods import Neighbourhood, as_arrays, with_centre
from cagpu_backends.operations import Offset

MOST_ENTRIES = 1 << 26
_RATE_BITS = 24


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

    This serves totalistic rules, and also a table of all patterns: its weights are powers of the
    number of states.
    """

    neighbourhood: Neighbourhood
    values: np.ndarray
    """Shape `(states,)`: what each state counts for."""
    table: np.ndarray
    """Shape `(states, sums)`, or `(1, sums)` if the centre matters only through the sum."""

    def __call__(self, algebra: Algebra, cells: Number) -> Number:
        values = cells if self._values_are_states else algebra.look_up(self.values, cells)
        centre = algebra.centre(cells)
        total = algebra.convolve(values, self.neighbourhood)
        return algebra.look_up(self.table, centre, total)

    @cached_property
    def _values_are_states(self) -> bool:
        return np.array_equal(self.values, np.arange(self.values.shape[-1]))

    @property
    def offsets(self) -> list[Offset]:
        return [offset for offset, _ in self.neighbourhood]

    def with_centre_summed(self, ndim: int) -> Sums:
        """An equal look-up with the centre in the sum, if that helps; or else this one.

        With the centre, the middle row of Life's neighbourhood is like the other two, and a
        program sums it only once.
        """
        if not self._centre_completes_its_row(ndim):
            return self
        *rules, states, sums = self.table.shape
        table = np.full((*rules, states, sums + int(self.values.max())), DONT_CARE, np.int32)
        for state, value in enumerate(self.values.tolist()):
            table[..., state, value : value + sums] = self.table[..., state, :]
        return replace(
            self, neighbourhood=with_centre(self.neighbourhood, (0,) * ndim, 1), table=table
        )

    def _centre_completes_its_row(self, ndim: int) -> bool:
        """Whether the sum is a plain count, and the centre makes its row as long as the next."""
        offsets, weights = as_arrays(self.neighbourhood, ndim)
        rules_share_values = self.values.ndim == 1
        has_row_for_each_state = self.table.shape[-2] > 1
        own_row = offsets[offsets[:, 0] == 0]
        counts_neighbours = (weights == 1).all() and own_row.any(axis=1).all()
        has_gap = 0 < len(own_row) == np.count_nonzero(offsets[:, 0] == 1) - 1
        return bool(rules_share_values and has_row_for_each_state and counts_neighbours and has_gap)


@dataclass(frozen=True, eq=False)
class Matches:
    """`table[centre, number of neighbours in state wanted[centre]]`, as in cyclic automata."""

    neighbourhood: Neighbourhood
    wanted: np.ndarray
    """Shape `(states,)`."""
    table: np.ndarray
    """Shape `(states, neighbours + 1)`."""

    def __call__(self, algebra: Algebra, cells: Number) -> Number:
        centre = algebra.centre(cells)
        wanted = algebra.look_up(self.wanted, centre)
        matches = [
            (weight, algebra.equal(algebra.at(cells, offset), wanted))
            for offset, weight in self.neighbourhood
        ]
        return algebra.look_up(self.table, centre, algebra.add(matches))

    @property
    def offsets(self) -> list[Offset]:
        return [offset for offset, _ in self.neighbourhood]


@dataclass(frozen=True, eq=False)
class Stage:
    """Some levels of a `Tree`, taken at once: `node = table[node, sum(weight * digit)]`."""

    neighbourhood: Neighbourhood
    table: np.ndarray


@dataclass(frozen=True, eq=False)
class Tree:
    """A decision tree, for rules whose table of all patterns would be too large.

    The first stage has a single row, the root, and the last stage gives the result.
    """

    stages: tuple[Stage, ...]
    values: np.ndarray
    """Shape `(states,)`: the digit that stands for each state in a label."""

    def __call__(self, algebra: Algebra, cells: Number) -> Number:
        node = algebra.centre(cells)  # any number would do: a single row ignores its index
        digits = algebra.look_up(self.values, cells)
        for stage in self.stages:
            label = algebra.convolve(digits, stage.neighbourhood)
            node = algebra.look_up(stage.table, node, label)
        return node

    @property
    def offsets(self) -> list[Offset]:
        return [offset for stage in self.stages for offset, _ in stage.neighbourhood]


@dataclass(frozen=True, eq=False)
class Blocks:
    """Margolus blocks: `table[is_lower, is_right, opposite, in_column, in_row, cell]`.

    The first two indices say where a cell lies in its 2x2 block. The next three are the states of
    the block's other cells: diagonally opposite, in the same column and in the same row.
    """

    table: np.ndarray
    """Shape `(2,) * 6`."""

    def __call__(self, algebra: Algebra, cells: Number) -> Number:
        is_lower = algebra.parity(0)
        is_right = algebra.parity(1)

        def in_other_column(row: int) -> Number:
            west = algebra.at(cells, (row, -1))
            east = algebra.at(cells, (row, 1))
            return algebra.select(is_right, west, east)

        opposite = algebra.select(is_lower, in_other_column(-1), in_other_column(1))
        in_column = algebra.select(is_lower, algebra.at(cells, (-1, 0)), algebra.at(cells, (1, 0)))
        in_row = in_other_column(0)
        cell = algebra.centre(cells)
        return algebra.look_up(self.table, is_lower, is_right, opposite, in_column, in_row, cell)

    @property
    def offsets(self) -> list[Offset]:
        return list(product((-1, 0, 1), repeat=2))


@dataclass(frozen=True, eq=False)
class Part:
    """`sum(weight * values[neighbour])`, as a part of a larger look-up."""

    neighbourhood: Neighbourhood
    values: np.ndarray

    def __call__(self, algebra: Algebra, cells: Number) -> Number:
        return algebra.convolve(algebra.look_up(self.values, cells), self.neighbourhood)


@dataclass(frozen=True, eq=False)
class Labels:
    """`table[sum of the parts]`, for a sum in which states count differently in different cells.

    It serves negative weights, and identified rules that read several frames.
    """

    parts: tuple[Part, ...]
    table: np.ndarray
    """Shape `(sums,)`."""
    unknown: Part
    """Counts the neighbours in states that the table does not cover."""
    fallback: int
    """The result where there is such a neighbour."""

    def __call__(self, algebra: Algebra, cells: Number) -> Number:
        label = algebra.add([(1, part(algebra, cells)) for part in self.parts])
        entry = algebra.look_up(self.table, label)
        is_zero = (np.arange(len(self.unknown.neighbourhood) + 1) == 0).astype(np.uint8)
        all_known = algebra.look_up(is_zero, self.unknown(algebra, cells))
        return algebra.select(all_known, entry, algebra.constant(self.fallback))

    @property
    def offsets(self) -> list[Offset]:
        return [offset for part in (*self.parts, self.unknown) for offset, _ in part.neighbourhood]


@dataclass(frozen=True, eq=False)
class Rates:
    """A cell turns into class `j` at the rate `tables[j][its class, neighbours of class j]`.

    Rates are probabilities in units of 2**-24. The result is a class, or the number of classes for
    "no change".
    """

    neighbourhood: Neighbourhood
    classes: np.ndarray
    """Shape `(states,)`: the class of each state, or the number of classes if it has none."""
    tables: tuple[np.ndarray, ...]
    """One for each class, of shape `(classes + 1, neighbours + 1)`."""
    purpose: int | None
    """That of the random draw which picks the result. With None, the likeliest result is taken."""

    def __call__(self, algebra: Algebra, cells: Number) -> Number:
        if not isinstance(algebra, Integers):
            raise NeedsIntegersError
        classes = algebra.look_up(self.classes, cells)
        rates = []
        for j, table in enumerate(self.tables):
            own_class = algebra.centre(classes)
            count_in_class = Part(self.neighbourhood, (self.classes == j).astype(np.uint8))
            rates.append(algebra.look_up(table, own_class, count_in_class(algebra, cells)))
        if self.purpose is None:
            return _likeliest_class(algebra, rates)
        return _drawn_class(algebra, rates, self.purpose)

    @property
    def offsets(self) -> list[Offset]:
        return [offset for offset, _ in self.neighbourhood]


Lookup = Sums | Matches | Tree | Blocks | Labels | Rates | Graph | Formula


def _drawn_class(algebra: Integers, rates: list[Number], purpose: int) -> Number:
    """Count the cumulative rates that a random number reaches."""
    cumulative = list(accumulate(rates))
    word = algebra.draw(Draw(purpose))
    drawn = word >> (32 - _RATE_BITS)
    return algebra.add([(1, algebra.less(drawn, total) ^ 1) for total in cumulative])


def _likeliest_class(algebra: Integers, rates: list[Number]) -> Number:
    """The index of the highest rate, or `len(rates)` if no change is at least as likely."""
    total = sum(rates[1:], start=rates[0])
    certainty = algebra.constant(1 << _RATE_BITS)
    best_class = algebra.constant(len(rates))
    # The rate of no change is what the others leave over, and 0 if they leave nothing.
    leaves_some = algebra.less(total, certainty)
    best_rate = algebra.select(leaves_some, certainty - total, certainty ^ certainty)
    for j, rate in enumerate(rates):
        is_higher = algebra.less(best_rate, rate)
        best_rate = algebra.select(is_higher, rate, best_rate)
        best_class = algebra.select(is_higher, algebra.constant(j), best_class)
    return best_class
