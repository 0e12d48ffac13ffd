"""What a rule does to a cell: a look-up, then memory and chance."""

from __future__ import annotations

from dataclasses import dataclass, is_dataclass, replace
from functools import cached_property
from typing import Any, Literal, cast

import numpy as np

from cagpu.rules.algebra import Algebra, Integers, Number
from cagpu.rules.lookups import Blocks, Lookup, Rates, Sums
from cagpu.rules.threefry import below
from cagpu_backends.operations import ONES, Offset

MOST_STATES = 256
# Purposes of random draws. A rule's chances take the numbers from CHANCES on.
SOUP, AGENTS, OUTCOME, CHANCES = range(4)


@dataclass(frozen=True, eq=False)
class Distribution:
    """Rows of probabilities, as `outcomes[row, how many of last[row] a draw exceeds]`."""

    outcomes: np.ndarray
    threshold: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, probabilities: np.ndarray) -> Distribution:
        """Round rows that sum to 1 to multiples of 2**-32. What is impossible stays so."""
        edges = np.rint(np.cumsum(probabilities, axis=1) * 2.0**32).astype(np.int64)
        possible = np.diff(edges, axis=1, prepend=0) > 0
        order = np.argsort(~possible, axis=1, kind="stable")[:, : possible.sum(axis=1).max()]
        threshold = np.where(possible, edges - 1, ONES)
        threshold = np.take_along_axis(threshold, order[:, :-1], axis=1).astype(np.uint32)
        return cls(order.astype(np.uint8), tuple(np.ascontiguousarray(threshold.T)))

    def __call__(self, algebra: Integers, row: Number) -> Number:
        draw, _ = algebra.draw(OUTCOME)
        passed = [
            (1, algebra.less(algebra.look_up(threshold, row), draw)) for threshold in self.threshold
        ]
        return algebra.look_up(self.outcomes, row, algebra.add(passed))


@dataclass(frozen=True, eq=False)
class Chance:
    """Something that happens to a cell when a random word is at most `threshold`."""

    kind: Literal["noise", "async"]
    threshold: np.ndarray
    purpose: int

    @classmethod
    def of(cls, kind: Literal["noise", "async"], probability: float, purpose: int) -> Chance:
        """The probability is rounded to a multiple of 2**-32, and is one such at least."""
        return cls(kind, np.array(max(round(probability * 2**32) - 1, 0), np.uint32), purpose)

    def __call__(self, algebra: Integers, old: Number, new: Number, states: int) -> Number:
        draw, choice = algebra.draw(self.purpose)
        missed = algebra.less(algebra.look_up(self.threshold), draw)
        if self.kind == "async":
            return algebra.select(missed, old, new)
        if states == 2:
            return new ^ missed ^ 1
        other = below(choice, states - 1)
        return algebra.select(missed, new, other + (algebra.less(other, new) ^ 1))


@dataclass(frozen=True, eq=False)
class Update:
    """One step of a rule, in any algebra, or in `Integers` if it is random. Equal by content."""

    ndim: int
    states: int
    lookup: Lookup
    distribution: Distribution | None = None
    """If given, the look-up picks one of its rows."""
    order: int = 1
    """2 for a second-order rule, whose state is `now + k * before`; -2 for its inverse."""
    chances: tuple[Chance, ...] = ()
    output_table: np.ndarray | None = None
    """If given, the state is `after[outcome of the look-up and odds, the cell's state]`."""

    def __call__(self, algebra: Algebra, cells: Number, *frozen: Number) -> Number:
        if self.order == 1:
            new = self.lookup(algebra, cells)
        else:
            seen, combined = self._second_order_tables
            result = self.lookup(algebra, algebra.look_up(seen, cells))
            new = algebra.look_up(combined, result, algebra.centre(cells))
        if self.distribution:
            new = self.distribution(cast(Integers, algebra), new)
        if self.output_table is not None:
            new = algebra.look_up(self.output_table, new, algebra.centre(cells))
        for chance in self.chances:
            new = chance(cast(Integers, algebra), algebra.centre(cells), new, self.states)
        return algebra.select(frozen[0], algebra.centre(cells), new) if frozen else new

    def tuned(self) -> Update:
        """An equal update that makes a smaller program."""
        lookup = self.lookup
        return (
            replace(self, lookup=lookup.with_centre_summed()) if isinstance(lookup, Sums) else self
        )

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Update) and self._contents == other._contents)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        # Without the cached hash, which differs between processes.
        return Update, tuple(_parts(self))

    @property
    def is_random(self) -> bool:
        draws = isinstance(self.lookup, Rates) and self.lookup.purpose is not None
        return bool(self.distribution or self.chances or draws)

    @property
    def has_blocks(self) -> bool:
        return isinstance(self.lookup, Blocks)

    @cached_property
    def offsets(self) -> tuple[Offset, ...]:
        """The neighbourhood with its centre, in reading order."""
        return tuple(sorted({(0,) * self.ndim, *self.lookup.offsets}))

    @cached_property
    def reach(self) -> Offset:
        """How far the neighbourhood extends along each axis."""
        return tuple(max(map(abs, axis)) for axis in zip(*self.offsets, strict=True))

    @cached_property
    def structure(self) -> Any:
        """All but the entries of the tables. Updates that share it can be `stacked`."""
        return _key(self, entries=False)

    @cached_property
    def _contents(self) -> Any:
        return _key(self, entries=True)

    @cached_property
    def _hash(self) -> int:
        return hash(self._contents)

    @cached_property
    def _second_order_tables(self) -> tuple[np.ndarray, np.ndarray]:
        k = round(self.states**0.5)
        before, now = np.divmod(np.arange(self.states), k)
        result = np.arange(k)[:, None]
        if self.order == 2:
            return now, (result - before) % k + k * now
        return before, before + k * ((result - now) % k)


def _parts(value: Any) -> list[Any]:
    return [getattr(value, name) for name in value.__dataclass_fields__]


def _is_neighbourhood(value: tuple[Any, ...]) -> bool:
    return not value or isinstance(value[0], tuple)


def _key(value: Any, *, entries: bool) -> Any:
    if isinstance(value, np.ndarray):
        return (value.shape, compact(value).tobytes()) if entries else value.shape
    if isinstance(value, tuple) and not _is_neighbourhood(value):
        return tuple(_key(part, entries=entries) for part in value)
    if hasattr(value, "__dataclass_fields__"):
        return type(value), *(_key(part, entries=entries) for part in _parts(value))
    return value


def compact(table: np.ndarray) -> np.ndarray:
    """A table in the narrowest unsigned type, with 0 for what cannot occur."""
    if table.dtype == np.uint8:
        return table
    return np.maximum(table, 0).astype(np.min_scalar_type(int(table.max(initial=0))))


def stacked(values: list[Any]) -> Any:
    """Merge updates of one structure: each table that differs gains a first axis of rules."""
    first = values[0]
    if isinstance(first, np.ndarray):
        tables = np.array(values)
        return first if (tables == first).all() else tables
    if isinstance(first, tuple) and not _is_neighbourhood(first):
        return tuple(stacked(list(parts)) for parts in zip(*values, strict=True))
    if is_dataclass(first) and not isinstance(first, type):
        names = first.__dataclass_fields__
        return replace(first, **{n: stacked([getattr(v, n) for v in values]) for n in names})
    return first
