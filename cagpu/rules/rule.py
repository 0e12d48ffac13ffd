"""The public `Rule`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, Literal

import numpy as np

from cagpu.rules import notations
from cagpu.rules.checks import (
    check_distributions,
    checked_kernel,
    checked_ndim,
    checked_offsets,
    checked_states,
    on_host,
    probability,
    whole_numbers,
)
from cagpu.rules.golly import Colours
from cagpu.rules.lookups import Blocks, require_entries
from cagpu.rules.neighbourhoods import digits, neighbourhood_of
from cagpu.rules.notations import generations, margolus
from cagpu.rules.probabilities import with_probabilities
from cagpu.rules.simplify import by_sums, by_table
from cagpu.rules.update import CHANCES, MOST_CHANCES, MOST_STATES, Chance, Update
from cagpu_backends.operations import Offset

# About ten seconds of calls to a Python function.
_MOST_CALLS = 1 << 24


@dataclass(frozen=True)
class Rule:
    """How a cell's next state follows from its neighbourhood.

    Make one with `cagpu.rule` or a `from_` method. Rules are immutable, hashable and picklable,
    and `str` gives the canonical notation. Two rules are equal if their `update` is.

    Arrays may come from NumPy, CuPy, JAX or PyTorch, or be nested lists. They are copied.

    Attributes
    ----------
    update : Update
        Its definition, in the private form that the rest of cagpu compiles.
    name : str or None
        What it is called if no notation spells it, such as the name of its Golly file.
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
                "Rule.from_step, from_table, from_sums, from_function or from_probabilities."
            )

    @classmethod
    def from_sums(cls, kernel: Any, table: Any) -> Rule:
        """Make the rule ``new = table[centre, sum(kernel * neighbours)]``.

        Parameters
        ----------
        kernel : array with an axis of odd length for each space axis
            Whole weights from 0 up. Its middle lies on the cell, and it is not flipped.
        table : array of shape (states, sums)
            The next states. It needs a column for every sum up to ``kernel.sum() * (states - 1)``.
        """
        weights = checked_kernel(kernel)
        table = on_host("table", table)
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
        entries = whole_numbers("table", table, states - 1)
        return cls(by_sums(weights.ndim, neighbourhood_of(weights), entries))

    @classmethod
    def from_table(cls, offsets: Sequence[Any], table: Any, states: int = 2) -> Rule:
        """Make the rule ``new = table[sum(x[l] * states**l)]``, with `x[l]` at `offsets[l]`.

        Parameters
        ----------
        offsets : array of shape (cells, ndim), or (cells,) in one dimension
            Where each cell that the rule reads lies from the centre. In 2-D, (-1, 0) is north.
        table : array of shape (states**cells,)
            The next state for each pattern. The first offset is the lowest digit of the index.
        states : int
            The number of states, from 2 to 256.
        """
        cells = checked_offsets(offsets)
        states = checked_states(states)
        patterns = states ** len(cells)
        require_entries(patterns)
        entries = whole_numbers("table", table, states - 1)
        if entries.shape != (patterns,):
            raise ValueError(
                f"table has shape {entries.shape}, but {len(cells)} cells of {states} states need "
                f"a flat table of {patterns} entries."
            )
        ndim = len(cells[0])
        return cls(by_table(ndim, cells, entries, states), _offsets=cells)

    @classmethod
    def from_function(
        cls, f: Callable[[Any], Any], offsets: Sequence[Any], states: int = 2
    ) -> Rule:
        """Tabulate `f`, which turns a tuple of the states at `offsets` into the next state.

        Parameters
        ----------
        f : callable
            It is called once for each pattern, of which there may be 2**24, and never in a run.
        offsets : array of shape (cells, ndim), or (cells,) in one dimension
            Where each cell of the tuple lies from the centre.
        states : int
            The number of states, from 2 to 256.
        """
        cells = checked_offsets(offsets)
        states = checked_states(states)
        if states ** len(cells) > _MOST_CALLS:
            raise ValueError(
                f"{len(cells)} cells of {states} states have more than {_MOST_CALLS:,} patterns, "
                "too many to call a function for. Use Rule.from_sums."
            )
        # `product` varies its last place fastest, and a table its first.
        results = [f(pattern[::-1]) for pattern in product(range(states), repeat=len(cells))]
        table = whole_numbers("the function's result", results, states - 1)
        return cls.from_table(cells, table, states)

    @classmethod
    def from_probabilities(cls, offsets: Sequence[Any], p: Any) -> Rule:
        """Make a random rule from ``p[pattern, next state]``, with patterns as in `from_table`.

        Parameters
        ----------
        offsets : array of shape (cells, ndim), or (cells,) in one dimension
            Where each cell that the rule reads lies from the centre.
        p : array of shape (states**cells, states)
            The probabilities of the next states. Each row must sum to 1, within 1e-5.
        """
        cells = checked_offsets(offsets)
        rows = on_host("p", p).astype(float)
        if rows.ndim != 2 or len(rows) != rows.shape[1] ** len(cells):
            raise ValueError(f"p has shape {rows.shape}; it needs (states**{len(cells)}, states).")
        states = checked_states(rows.shape[1])
        require_entries(rows.size)
        check_distributions("p", rows)
        update = with_probabilities(
            ndim=len(cells[0]),
            neighbourhood=digits(cells, base=states),
            values=np.arange(states, dtype=np.uint8),
            probabilities=rows[np.newaxis],
        )
        return cls(update, _offsets=cells)

    @classmethod
    def from_step(cls, step: Callable[..., Any], *, states: int = 2, ndim: int = 2) -> Rule:
        """Compile a NumPy function that takes one grid through one step.

        On a torus the rule gives what calling the function on an int32 array gives.

        Parameters
        ----------
        step : callable
            It is called now, on stand-ins, and never in a run. What it has captured is copied.
            After the grid it may take `rng`, `generation` and `position`, which a run fills in.
            Its other parameters come from a run's ``inputs``, or else from their defaults.
        states : int
            The number of states, from 2 to 256.
        ndim : int
            The number of space axes.

        Examples
        --------
        >>> import cagpu as ca
        >>> spread = Rule.from_step(lambda x: x | np.roll(x, 1), ndim=1)
        >>> ca.evolve([1, 0, 0, 0], spread, 2)
        array([1, 1, 1, 0], dtype=uint8)
        """
        from cagpu.rules.tracing.steps import trace

        return cls(Update.of_graph(trace(step, checked_states(states), checked_ndim(ndim))))

    @property
    def table(self) -> np.ndarray:
        """The next state for each pattern of the cells at `offsets`, as `from_table` takes it.

        A rule has one if it is deterministic, the same in every cell and generation, and has no
        more than 2**24 patterns. Inputs take their defaults.
        """
        from cagpu.rules.tabling import table_of

        try:
            return table_of(self.update, self.offsets)
        except ValueError as error:
            raise ValueError(f"{self} has no table: {error}") from None

    @property
    def inputs(self) -> dict[str, Any]:
        """The parameters that a run can set, each with its default or with None."""
        graph = self.update.graph
        defaults = dict(graph.defaults) if graph else {}
        return {name: copy(defaults.get(name)) for name in (graph.inputs if graph else ())}

    @property
    def states(self) -> int:
        """The number of states. A cell holds one from 0 to ``states - 1``."""
        return self.update.states

    @property
    def ndim(self) -> int:
        """The number of space axes."""
        return self.update.ndim

    @property
    def offsets(self) -> tuple[Offset, ...]:
        """The neighbourhood: as it was given, or else in reading order with the centre.

        Each offset is a tuple of `ndim` whole numbers.
        """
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
        if (self.ndim, self.states) != (2, 2) or self.is_random:
            return False
        conditions = generations.conditions(self.update)
        return conditions is not None and bool(conditions.births[0])

    @cached_property
    def notation(self) -> str | None:
        """The text that `cagpu.rule` turns back into this rule, or None if there is none."""
        return notations.spell(self.update) or self.name

    def with_offsets(self, offsets: Sequence[Offset]) -> Rule:
        """An equal rule whose `offsets` are these, for a neighbourhood in an order of your own.

        Parameters
        ----------
        offsets : array of shape (cells, ndim), or (cells,) in one dimension
            They change only what `offsets` reports. If empty, that is the reading order again.
        """
        if len(offsets) == 0:
            return replace(self, _offsets=())
        cells = checked_offsets(offsets)
        if len(cells[0]) != self.ndim:
            raise ValueError(f"offsets is {offsets!r}; give each the rule's {self.ndim} axes.")
        return replace(self, _offsets=cells)

    def with_noise(self, p: float) -> Rule:
        """Turn each new cell into a uniformly drawn other state with probability `p`.

        Parameters
        ----------
        p : float
            From 0 to 1, for each cell at each step. With 0 the rule stays as it is.
        """
        p = probability("noise", p)
        return self if p == 0 else self._with_chance("noise", p)

    def asynchronous(self, p: float) -> Rule:
        """Update each cell with probability `p` at each step; the others keep their state.

        Parameters
        ----------
        p : float
            More than 0, and up to 1. With 1 the rule stays as it is.
        """
        p = probability("async", p)
        if p == 0:
            raise ValueError(
                "async is 0, so no cell would ever be updated; give more than 0, up to 1."
            )
        return self if p == 1 else self._with_chance("async", p)

    def second_order(self) -> Rule:
        """Make ``new = (rule(now) - before) % k``, on the states ``now + k * before``.

        `k` is this rule's number of states, 16 at most. The result has ``k**2`` states, and is
        reversible whatever this rule is: see `inverse`.
        """
        if not self.update.is_plain or self.states**2 > MOST_STATES:
            raise ValueError(
                f"{self} has no second order; that takes a plain rule of 16 states at most."
            )
        return self._with_suffix("order=2", replace(self.update, states=self.states**2, order=2))

    def inverse(self) -> Rule:
        """The rule that undoes a second-order rule, or a block rule that is a permutation.

        Blocks alternate with the generation, so undo a run that ended at generation `n` with
        ``generation=n + 1``.
        """
        update = self.update
        if update.order != 1 and not update.is_random:
            order = -update.order
            # The name of such a rule ends in ",order=2" or ",order=-2".
            name = f"{self.name.rpartition('=')[0]}={order}" if self.name else None
            return Rule(replace(update, order=order), name, self._offsets)
        if isinstance(update.lookup, Blocks) and not update.is_random:
            replacements = margolus.replacements_of(update.lookup)
            is_permutation = len(set(replacements)) == len(replacements)
            if is_permutation:
                return Rule(margolus.by_blocks(np.argsort(replacements)))
        raise ValueError(
            f"{self} has no inverse here; second-order rules and block permutations do."
        )

    def _with_chance(self, kind: Literal["noise", "async"], p: float) -> Rule:
        chances = self.update.chances
        if len(chances) == MOST_CHANCES:
            raise ValueError(f"a rule takes noise or async {MOST_CHANCES} times at most.")
        chance = Chance.of(kind, p, purpose=CHANCES + len(chances))
        return self._with_suffix(f"{kind}={p!r}", replace(self.update, chances=(*chances, chance)))

    def _with_suffix(self, suffix: str, update: Update) -> Rule:
        """The rule for an update that was made from this one, named by a suffix."""
        name = f"{self.notation},{suffix}" if self.notation else None
        return Rule(update, name, self._offsets, self.colours)

    def __str__(self) -> str:
        if self.notation:
            return self.notation
        kind = "random rule" if self.is_random else "rule"
        return f"<{self.ndim}-D {kind} of {self.states} states on {len(self.offsets)} cells>"

    def _repr_html_(self) -> str:
        import html

        title = html.escape(self.notation or "A rule without a notation")
        facts = f"{self.ndim}-D, {self.states} states, {len(self.offsets):,} cells"
        if self.is_random:
            facts += ", random"
        return f"<code>{title}</code> ({facts})"

    def __repr__(self) -> str:
        return f"rule({self.notation!r})" if self.notation else str(self)
