"""The public `Rule`."""

from __future__ import annotations

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, Literal

import numpy as np

from cagpu.rules import notations
from cagpu.rules.checks import checked_offsets, checked_states, on_host, probability, whole_numbers
from cagpu.rules.golly import Colours
from cagpu.rules.lookups import MOST_ENTRIES, Blocks, require_entries
from cagpu.rules.neighbourhoods import MOST_AXES, MOST_RADIUS, digits, neighbourhood_of
from cagpu.rules.notations import generations, margolus
from cagpu.rules.probabilities import with_probabilities
from cagpu.rules.simplify import by_sums, by_table
from cagpu.rules.update import CHANCES, MOST_STATES, Chance, Update
from cagpu_backends.operations import Offset

# About ten seconds of calls to a Python function.
_MOST_CALLS = 1 << 24
_MOST_CHANCES = 8


@dataclass(frozen=True)
class Rule:
    """How a cell's next state follows from its neighbourhood.

    Make one with `cagpu.rule` or a `from_` method. Rules are immutable, hashable and picklable,
    and `str` gives the canonical notation.

    Attributes
    ----------
    name : str or None
        What it is called if no notation spells it, such as the name of its Golly file.
    update : Update
        Its definition, in the private form that the rest of cagpu compiles.
    colours : tuple of (state, (red, green, blue))
        The colours that its Golly file gives, if any.
    """

    update: Update
    name: str | None = field(default=None, compare=False)
    _offsets: tuple[Offset, ...] | None = field(default=None, compare=False)
    colours: Colours = field(default=(), compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.update, Update):
            raise TypeError(
                f"Rule is not called directly. Write cagpu.rule({self.update!r:.60}), or use "
                "Rule.from_table, from_sums, from_function or from_probabilities."
            )

    @classmethod
    def from_sums(cls, kernel: Any, table: Any) -> Rule:
        """Make the rule ``new = table[centre, sum(kernel * neighbours)]``.

        Parameters
        ----------
        kernel : array with odd sides, in any dimension
            Weights from 0 up. Its middle lies on the cell, and it is not flipped.
        table : array of shape (states, sums)
            It needs a column for every sum up to ``kernel.sum() * (states - 1)``.
        """
        weights, table = whole_numbers("kernel", kernel, MOST_ENTRIES), on_host("table", table)
        longest = 2 * MOST_RADIUS + 1
        if not 1 <= weights.ndim <= MOST_AXES or any(
            n % 2 == 0 or n > longest for n in weights.shape
        ):
            raise ValueError(
                f"kernel has shape {weights.shape}; it needs 1 to {MOST_AXES} axes, each of odd "
                f"length up to {longest}, so that it has a middle."
            )
        if table.ndim != 2:
            raise ValueError(f"table has shape {table.shape}; it needs the shape (states, sums).")
        states = checked_states(len(table))
        sums = int(weights.sum()) * (states - 1) + 1
        require_entries(states * sums)
        if table.shape[1] < sums:
            raise ValueError(
                f"table has {table.shape[1]} columns, but with {states} states the sums run from 0 "
                f"to {sums - 1}, so it needs {sums}."
            )
        return cls(
            by_sums(
                weights.ndim, neighbourhood_of(weights), whole_numbers("table", table, states - 1)
            )
        )

    @classmethod
    def from_table(cls, offsets: Sequence[Any], table: Any, states: int = 2) -> Rule:
        """Make the rule ``new = table[sum(x[l] * states**l)]``, with `x[l]` at `offsets[l]`."""
        cells, states = checked_offsets(offsets), checked_states(states)
        require_entries(states ** len(cells))
        entries = whole_numbers("table", table, states - 1)
        if entries.shape != (states ** len(cells),):
            raise ValueError(
                f"table has shape {entries.shape}, but {len(cells)} cells of {states} states need "
                f"a flat table of {states ** len(cells)} entries."
            )
        return cls(by_table(len(cells[0]), cells, entries, states), _offsets=cells)

    @classmethod
    def from_function(
        cls, f: Callable[[Any], Any], offsets: Sequence[Any], states: int = 2
    ) -> Rule:
        """Tabulate `f`, which turns a tuple of the states at `offsets` into the next state."""
        cells, states = checked_offsets(offsets), checked_states(states)
        if states ** len(cells) > _MOST_CALLS:
            raise ValueError(
                f"{len(cells)} cells of {states} states have more than {_MOST_CALLS:,} patterns, "
                "too many to call a function for. Use Rule.from_sums."
            )
        results = [f(values[::-1]) for values in product(range(states), repeat=len(cells))]
        return cls.from_table(
            cells, whole_numbers("the function's result", results, states - 1), states
        )

    @classmethod
    def from_probabilities(cls, offsets: Sequence[Any], p: Any) -> Rule:
        """Make a random rule from ``p[pattern, next state]``, with patterns as in `from_table`."""
        cells, odds = checked_offsets(offsets), on_host("p", p).astype(float)
        if odds.ndim != 2 or len(odds) != odds.shape[1] ** len(cells):
            raise ValueError(f"p has shape {odds.shape}; it needs (states**{len(cells)}, states).")
        states = checked_states(odds.shape[1])
        require_entries(odds.size)
        wrong = ~(odds >= 0).all(axis=1) | ~(np.abs(odds.sum(axis=1) - 1) <= 1e-5)
        if wrong.any():
            row = wrong.argmax()
            raise ValueError(
                f"p[{row}] is {odds[row].tolist()}; it must be probabilities that sum to 1."
            )
        values = np.arange(states, dtype=np.uint8)
        return cls(
            with_probabilities(len(cells[0]), digits(cells, states), values, odds[None]),
            _offsets=cells,
        )

    @property
    def states(self) -> int:
        """The number of states."""
        return self.update.states

    @property
    def ndim(self) -> int:
        """The number of space axes."""
        return self.update.ndim

    @property
    def offsets(self) -> tuple[Offset, ...]:
        """The neighbourhood: as it was given, or else in reading order with the centre."""
        return self._offsets or self.update.offsets

    @property
    def reach(self) -> Offset:
        """How many cells the neighbourhood extends from the centre, along each axis."""
        return self.update.reach

    @property
    def has_blocks(self) -> bool:
        """Whether it is a Margolus rule, whose 2x2 blocks shift in every other generation."""
        return self.update.has_blocks

    @property
    def is_random(self) -> bool:
        """Whether the result depends on a seed."""
        return self.update.is_random

    @property
    def has_b0(self) -> bool:
        """Whether it is a plain 2-D rule of two states that gives birth in empty space."""
        is_plain = (self.ndim, self.states) == (2, 2) and not self.is_random
        found = generations.conditions(self.update) if is_plain else None
        return bool(found and found[1][0])

    @cached_property
    def notation(self) -> str | None:
        """The text that `cagpu.rule` turns back into this rule, or None if there is none."""
        return notations.spell(self.update) or self.name

    def with_offsets(self, offsets: Sequence[Offset]) -> Rule:
        """An equal rule whose `offsets` are these, for a neighbourhood in an order of your own."""
        return replace(self, _offsets=tuple(offsets))

    def with_noise(self, p: float) -> Rule:
        """Turn each new cell into a uniformly drawn other state with probability `p`."""
        return self._with_chance("noise", probability("noise", p), 0)

    def asynchronous(self, p: float) -> Rule:
        """Update each cell with probability `p` at each step; the others keep their state."""
        if probability("async", p) == 0:
            raise ValueError(
                "async is 0, so no cell would ever be updated; give more than 0, up to 1."
            )
        return self._with_chance("async", float(p), 1)

    def second_order(self) -> Rule:
        """Make ``new = (rule(now) - before) % k``, on the states ``now + k * before``."""
        plain = self.update.order == 1 and self.update.output_table is None and not self.is_random
        if not plain or self.states**2 > MOST_STATES:
            raise ValueError(
                f"{self} has no second order; that takes a plain rule of 16 states at most."
            )
        return self._extended(replace(self.update, states=self.states**2, order=2), "order=2")

    def inverse(self) -> Rule:
        """The rule that undoes a second-order rule, or a block rule that is a permutation.

        Blocks alternate with the generation, so undo a run that ended at generation `n` with
        ``generation=n + 1``.
        """
        update = self.update
        if update.order != 1 and not update.is_random:
            name = self.name and f"{self.name.rpartition('=')[0]}={-update.order}"
            return Rule(replace(update, order=-update.order), name, self._offsets)
        if isinstance(update.lookup, Blocks) and not update.is_random:
            replacements = margolus.replacements_of(update.lookup)
            if len(set(replacements)) == 16:
                return Rule(margolus.by_blocks(np.argsort(replacements)))
        raise ValueError(
            f"{self} has no inverse here; second-order rules and block permutations do."
        )

    def _with_chance(self, kind: Literal["noise", "async"], p: float, neutral: int) -> Rule:
        chances = self.update.chances
        if p == neutral:
            return self
        if len(chances) == _MOST_CHANCES:
            raise ValueError(f"a rule takes noise or async {_MOST_CHANCES} times at most.")
        chance = Chance.of(kind, p, CHANCES + len(chances))
        return self._extended(replace(self.update, chances=(*chances, chance)), f"{kind}={p!r}")

    def _extended(self, update: Update, suffix: str) -> Rule:
        return Rule(
            update, self.notation and f"{self.notation},{suffix}", self._offsets, self.colours
        )

    def __str__(self) -> str:
        kind = "random rule" if self.is_random else "rule"
        return (
            self.notation
            or f"<{self.ndim}-D {kind} of {self.states} states on {len(self.offsets)} cells>"
        )

    def _repr_html_(self) -> str:
        kind = (
            f"{self.ndim}-D, {self.states} states, {len(self.offsets):,} cells"
            + ", random" * self.is_random
        )
        return f"<code>{html.escape(self.notation or 'A rule without a notation')}</code> ({kind})"

    def __repr__(self) -> str:
        return f"rule({self.notation!r})" if self.notation else str(self)
