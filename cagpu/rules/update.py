"""What a rule does to a cell: a look-up, then memory and chance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, cast

import numpy as np

from cagpu.rules.algebra import Algebra, Integers, Number
from cagpu.rules.draws import Draw
from cagpu.rules.formula import Formula
from cagpu.rules.graph import Graph
from cagpu.rules.lookups import Blocks, Lookup, Matches, Rates, Sums
from cagpu.rules.neighbourhoods import canonical, reach_of
from cagpu.rules.threefry import below
from cagpu_backends.operations import ONES, Offset

MOST_STATES = 256
# Purposes keep the random draws of one cell and generation independent of each other: for a soup,
# for search agents, and for a `Distribution`. A rule's chances take the numbers from CHANCES on.
# Each has a second purpose, `MOST_CHANCES` further on, and a user's step has those after them.
SOUP, AGENTS, OUTCOME, CHANCES = range(4)
MOST_CHANCES = 8
STEP_DRAWS = CHANCES + 2 * MOST_CHANCES
# A built-in rule draws by planes within these limits, in which it is a small circuit. They decide
# the bits that a seed gives, and so may never change.
MOST_STATES_BY_PLANES = 8
MOST_REACH_BY_PLANES = 7
_MOST_TABLE_BITS_BY_PLANES = 600
_MOST_ROWS_BY_PLANES = 16


@dataclass(frozen=True, eq=False)
class Distribution:
    """Rows of probabilities, from which outcomes are drawn by inverse transform sampling.

    The outcome is `outcomes[row, n]`, where a random word exceeds `n` of the row's thresholds.
    """

    outcomes: np.ndarray
    """Shape `(rows, n)`, with each row's possible outcomes first."""
    thresholds: tuple[np.ndarray, ...]
    """`n - 1` arrays of shape `(rows,)`: the highest word that gives each outcome but the last."""

    @classmethod
    def of(cls, probabilities: np.ndarray) -> Distribution:
        """Round `[row, outcome]` to multiples of 2**-32. What is impossible stays so."""
        cumulative = np.rint(np.cumsum(probabilities, axis=1) * 2.0**32).astype(np.int64)
        is_possible = np.diff(cumulative, axis=1, prepend=0) > 0
        most_possible = is_possible.sum(axis=1).max()
        outcomes = np.argsort(~is_possible, axis=1, kind="stable")[:, :most_possible]
        highest_words = np.where(is_possible, cumulative - 1, ONES)
        thresholds = np.take_along_axis(highest_words, outcomes[:, :-1], axis=1).astype(np.uint32)
        return cls(outcomes.astype(np.uint8), tuple(np.ascontiguousarray(thresholds.T)))

    def __call__(self, algebra: Algebra, row: Number, by_planes: bool) -> Number:
        """Draw an outcome from each cell's row."""
        draw = Draw(OUTCOME, by_planes)
        exceeded = [(1, algebra.exceeds(draw, threshold, row)) for threshold in self.thresholds]
        return algebra.look_up(self.outcomes, row, algebra.add(exceeded))


@dataclass(frozen=True, eq=False)
class Chance:
    """Something that happens to a cell when a random word is at most `threshold`.

    With "noise" the cell then takes a uniformly drawn other state. With "async" it is updated only
    then.
    """

    kind: Literal["noise", "async"]
    threshold: np.ndarray
    """An array of shape `()`, so that it can differ between the rules of a list."""
    purpose: int

    @classmethod
    def of(cls, kind: Literal["noise", "async"], probability: float, purpose: int) -> Chance:
        """The chance with a probability, which is rounded to a multiple of 2**-32, but not to 0."""
        words = max(round(probability * 2**32), 1)
        return cls(kind, np.array(words - 1, np.uint32), purpose)

    def __call__(
        self, algebra: Algebra, old: Number, new: Number, states: int, by_planes: bool
    ) -> Number:
        """The next state of a cell that is `old`, and would be `new` without this chance."""
        missed = algebra.exceeds(Draw(self.purpose, by_planes), self.threshold)
        if self.kind == "async":
            return algebra.select(missed, old, new)
        if states == 2:
            return algebra.equal(missed, new)
        # Draw among one state fewer, and step over `new`.
        drawn = self._uniform(algebra, missed, states - 1, by_planes)
        is_at_least_new = algebra.equal(algebra.less(drawn, new), algebra.constant(0))
        return algebra.select(missed, new, algebra.add([(1, drawn), (1, is_at_least_new)]))

    def _uniform(self, algebra: Algebra, missed: Number, count: int, by_planes: bool) -> Number:
        """A number below `count`. By planes it is drawn only where the chance was not missed."""
        if not by_planes:
            return below(cast(Integers, algebra).draw(Draw(self.purpose, half=1)), count)
        draw = Draw(self.purpose + MOST_CHANCES, by_planes)
        thresholds = [np.array([(n << 32) // count - 1, ONES], np.uint32) for n in range(1, count)]
        return algebra.add([(1, algebra.exceeds(draw, each, missed)) for each in thresholds])


@dataclass(frozen=True, eq=False)
class Update:
    """The definition of a rule: one step, written over an algebra.

    Updates are equal if their contents are.
    """

    ndim: int
    states: int
    lookup: Lookup
    distribution: Distribution | None = None
    """If given, the look-up picks one of its rows, and the outcome is drawn from that."""
    order: int = 1
    """2 for a second-order rule, whose state is `now + k * before`; -2 for its inverse."""
    chances: tuple[Chance, ...] = ()
    """Applied last, in turn."""
    output_table: np.ndarray | None = None
    """If given, the next state is `output_table[outcome, the cell's state]`."""
    by_planes: bool = False
    """How its distribution and its chances draw. A run decides that, so a rule's is False."""

    @classmethod
    def of_graph(cls, graph: Graph) -> Update:
        """The update that a user's step alone makes."""
        return cls(graph.ndim, graph.states, graph)

    def __call__(self, algebra: Algebra, cells: Number, *layers: Number) -> Number:
        """The next state of each cell. A layer, if there is one, is 1 where cells are frozen."""
        if self.order == 1:
            new = self.lookup(algebra, cells)
        else:
            visible_state, next_state = self._second_order_tables
            result = self.lookup(algebra, algebra.look_up(visible_state, cells))
            new = algebra.look_up(next_state, result, algebra.centre(cells))
        if self.distribution:
            new = self.distribution(algebra, new, self.by_planes)
        if self.output_table is not None:
            new = algebra.look_up(self.output_table, new, algebra.centre(cells))
        for chance in self.chances:
            new = chance(algebra, algebra.centre(cells), new, self.states, self.by_planes)
        if layers:
            is_frozen = layers[0]
            new = algebra.select(is_frozen, algebra.centre(cells), new)
            for number, fault in enumerate(algebra.faults):
                unfrozen = algebra.select(is_frozen, algebra.constant(0), fault.condition)
                algebra.faults[number] = fault._replace(condition=unfrozen)
        return new

    def tuned(self) -> Update:
        """An equal update that makes a smaller program."""
        if isinstance(self.lookup, Sums):
            return replace(self, lookup=self.lookup.with_centre_summed(self.ndim))
        return self

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Update) and self._contents == other._contents)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        # Without the cached hash, which differs between processes.
        return Update, tuple(_field_values(self))

    @cached_property
    def is_random(self) -> bool:
        """Whether it draws random numbers."""
        lookup = self.lookup
        has_drawn_rates = isinstance(lookup, Rates) and lookup.purpose is not None
        has_drawing_step = isinstance(lookup, Graph | Formula) and lookup.is_random
        return bool(self.distribution or self.chances or has_drawn_rates or has_drawing_step)

    @cached_property
    def with_best_draws(self) -> Update:
        """The update as a new run takes it: drawing by planes, if it is random and small."""
        lookup = self.lookup
        if not self.is_random or not isinstance(lookup, Sums | Matches | Blocks):
            return self
        rows = len(self.distribution.outcomes) if self.distribution else 0
        table_bits = lookup.table.size * (max(rows, self.states) - 1).bit_length()
        is_small = (
            self.states <= MOST_STATES_BY_PLANES
            and max(self.reach) <= MOST_REACH_BY_PLANES
            and table_bits <= _MOST_TABLE_BITS_BY_PLANES
            and rows <= _MOST_ROWS_BY_PLANES
        )
        return replace(self, by_planes=is_small)

    @property
    def graph(self) -> Graph | None:
        """The user's step function, if that is its look-up. A run binds it to a `Formula`."""
        return self.lookup if isinstance(self.lookup, Graph) else None

    @property
    def is_plain(self) -> bool:
        """Whether the look-up alone gives the next state, with no memory and no chance."""
        return self.order == 1 and self.output_table is None and not self.is_random

    @property
    def has_blocks(self) -> bool:
        """Whether it is a Margolus rule."""
        return isinstance(self.lookup, Blocks)

    @property
    def block_side(self) -> int:
        """The cells, and the steps, after which its blocks recur: 2, or 1 if it has none."""
        return 2 if self.has_blocks else 1

    @cached_property
    def offsets(self) -> tuple[Offset, ...]:
        """The neighbourhood with its centre, in reading order."""
        return tuple(sorted({(0,) * self.ndim, *self.lookup.offsets}))

    @cached_property
    def reach(self) -> Offset:
        """How far the neighbourhood extends along each axis."""
        if isinstance(self.lookup, Graph | Formula):
            return self.lookup.reach
        if isinstance(self.lookup, Sums):  # which may have a million offsets
            return reach_of(self.lookup.neighbourhood, self.ndim)
        return tuple(max(map(abs, axis)) for axis in zip(*self.offsets, strict=True))

    @cached_property
    def structure(self) -> Any:
        """All but the entries of the tables. Updates that share it can be `stacked`."""
        return _hashable(self, with_entries=False)

    @cached_property
    def _contents(self) -> Any:
        return _hashable(self, with_entries=True)

    @cached_property
    def _hash(self) -> int:
        return hash(self._contents)

    @cached_property
    def _second_order_tables(self) -> tuple[np.ndarray, np.ndarray]:
        """The part of each state that the look-up sees, and `[its result, state]` of the next."""
        k = round(self.states**0.5)
        before, now = np.divmod(np.arange(self.states), k)
        result = np.arange(k)[:, None]
        if self.order == 2:
            return now, (result - before) % k + k * now
        return before, before + k * ((result - now) % k)


def _field_values(value: Any) -> list[Any]:
    return [getattr(value, name) for name in value.__dataclass_fields__]


def _is_dataclass(value: Any) -> bool:
    """As `dataclasses.is_dataclass`, but quicker: it runs on every part of every rule of a list."""
    return hasattr(value, "__dataclass_fields__")


def _can_hold_tables(value: Any) -> bool:
    """Whether a value is a tuple of arrays or of dataclasses, unlike a neighbourhood."""
    return isinstance(value, tuple) and bool(value) and not isinstance(value[0], tuple)


def _hashable(value: Any, *, with_entries: bool) -> Any:
    """An update, or a part of one, as nested tuples. Tables give their shapes at least."""
    if isinstance(value, np.ndarray):
        return (value.shape, compact(value).tobytes()) if with_entries else value.shape
    if isinstance(value, Graph) and not with_entries:
        return value.structure
    if _can_hold_tables(value):
        return tuple(_hashable(part, with_entries=with_entries) for part in value)
    if _is_dataclass(value):
        parts = [_hashable(part, with_entries=with_entries) for part in _field_values(value)]
        return type(value), *parts
    return canonical(value)


def compact(table: np.ndarray) -> np.ndarray:
    """A table in the narrowest unsigned type, with 0 for its don't-cares."""
    if table.dtype == np.uint8:
        return table
    narrowest = np.min_scalar_type(int(table.max(initial=0)))
    return np.maximum(table, 0).astype(narrowest)


@dataclass(frozen=True, eq=False)
class Stack(Sequence[Update]):
    """Updates that differ from an `example` in the table of its `Sums`, made when asked for."""

    example: Update
    tables: np.ndarray
    """Shape `(rules, states, sums)`."""

    def __len__(self) -> int:
        return len(self.tables)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Stack(self.example, self.tables[index])
        return self.with_table(self.tables[index])

    def with_table(self, table: np.ndarray) -> Update:
        """The example with another table, which may have a first axis of rules."""
        lookup = cast(Sums, self.example.lookup)
        return replace(self.example, lookup=replace(lookup, table=table))


def stacked(values: Sequence[Any]) -> Any:
    """Merge updates of one structure: each table that differs gains a first axis of rules."""
    if isinstance(values, Stack):
        return values.with_table(stacked(cast(Sequence[np.ndarray], values.tables)))
    first = values[0]
    if isinstance(first, np.ndarray):
        tables = np.asarray(values)
        return first if (tables == first).all() else tables
    if _can_hold_tables(first):
        return tuple(stacked(list(parts)) for parts in zip(*values, strict=True))
    if _is_dataclass(first):
        fields = {
            name: stacked([getattr(value, name) for value in values])
            for name in first.__dataclass_fields__
        }
        return replace(first, **fields)
    return first
