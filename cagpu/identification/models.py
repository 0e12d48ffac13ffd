"""The families of rule that the default method chooses among.

A model sorts samples into contexts, and those of one context share their probabilities. It also
lists its *moves*: the models that differ from it by one cell, each with its counts.

- `merging_moves` follow from the model's own counts, and so cost next to nothing.
- `counted_moves` need passes over the samples, though fewer than one for each move.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations_with_replacement, product

import numpy as np

from cagpu.counting import Label
from cagpu.identification.layers import Corners
from cagpu.identification.marginals import sum_out
from cagpu.identification.samples import Samples
from cagpu.identification.tables import count_with_each, pattern_label

# The most contexts of a Table or a Sum, and counts of a Census. Each move fills such a table.
MOST_CONTEXTS = 1 << 16
_MOST_CENSUS_COUNTS = 1 << 22
Moves = Iterator[tuple["Model", np.ndarray]]


@dataclass(frozen=True)
class Table:
    """A model in which each pattern of the cells is a context."""

    states: int
    cells: tuple[int, ...]

    def label(self) -> Label:
        return pattern_label(self.cells, self.states)

    def merging_moves(self, counts: np.ndarray) -> Moves:
        """Leave out a cell."""
        for place in range(len(self.cells)):
            smaller = Table(self.states, _without(self.cells, place))
            yield smaller, sum_out(counts, place, self.states)

    def counted_moves(self, samples: Samples, candidate_count: int) -> Moves:
        """Add a cell."""
        if self.states ** (len(self.cells) + 1) > MOST_CONTEXTS:
            return
        unused = [cell for cell in range(candidate_count) if cell not in self.cells]
        tables = count_with_each(samples, self.label(), unused)
        for cell, counts in zip(unused, tables, strict=True):
            yield Table(self.states, (*self.cells, cell)), counts.reshape(self.states, -1)


@dataclass(frozen=True)
class Sum:
    """An outer-totalistic model: a context is a pattern of some cells, and a sum over others."""

    states: int
    kept: tuple[int, ...]
    """The cells whose own states matter, as a rule the centre."""
    summed: tuple[int, ...]
    counted_state: int | None = None
    """If given, the sum is the number of summed cells in this state, not the sum of the states."""

    @property
    def cells(self) -> tuple[int, ...]:
        return (*self.kept, *self.summed)

    @property
    def values(self) -> np.ndarray:
        """What each state adds to the sum."""
        states = np.arange(self.states)
        return states if self.counted_state is None else (states == self.counted_state).astype(int)

    @property
    def sum_count(self) -> int:
        """The number of values that the sum can take."""
        highest_value = self.states - 1 if self.counted_state is None else 1
        return len(self.summed) * highest_value + 1

    def label(self) -> Label:
        """The sum, plus `sum_count` times the pattern of the kept cells."""
        kept = [(cell, self.sum_count * self.states**place) for place, cell in enumerate(self.kept)]
        summed = [(cell, 1) for cell in self.summed]
        bins = self.sum_count * self.states ** len(self.kept)
        if self.counted_state is None:
            return Label(bins, states=kept + summed)
        return Label(bins, states=kept, matches=summed, wanted=self.counted_state)

    def merging_moves(self, counts: np.ndarray) -> Moves:
        """Leave out a kept cell, or put it in the sum."""
        states = self.states
        for place, cell in enumerate(self.kept):
            smaller = replace(self, kept=_without(self.kept, place))
            # [outcome, higher digits, this cell's state, lower digits and sum]
            split = counts.reshape(states, -1, states, states**place * self.sum_count)
            by_state = split.swapaxes(1, 2).reshape(states, states, -1)
            yield smaller, by_state.sum(axis=1)
            yield smaller._toggled(cell, by_state)

    def counted_moves(self, samples: Samples, candidate_count: int) -> Moves:
        """Add a cell to the sum, or take one out."""
        cells = [cell for cell in range(candidate_count) if cell not in self.kept]
        for cell, counts in zip(cells, count_with_each(samples, self.label(), cells), strict=True):
            yield self._toggled(cell, counts)

    def _toggled(self, cell: int, counts: np.ndarray) -> tuple["Sum", np.ndarray]:
        """The move of a cell into or out of the sum, from `counts[outcome, its state, label]`."""
        other = replace(self, summed=tuple(sorted(set(self.summed) ^ {cell})))
        old = counts.reshape(self.states, self.states, -1, self.sum_count)
        new = np.zeros((self.states, old.shape[2], other.sum_count), counts.dtype)
        for state, value in enumerate(self.values.tolist()):
            if cell in self.summed:
                new += old[:, state, :, value : value + other.sum_count]
            else:
                new[..., value : value + self.sum_count] += old[:, state]
        return other, new.reshape(self.states, -1)


@dataclass(frozen=True)
class _ByClass:
    """A model that counts the classes among the `summed` cells."""

    states: int
    centre: int
    summed: tuple[int, ...]

    @property
    def cells(self) -> tuple[int, ...]:
        return (self.centre, *self.summed)

    def merging_moves(self, counts: np.ndarray) -> Moves:
        """There are none, since the counts do not tell the summed cells apart."""
        yield from ()


class Census(_ByClass):
    """A model whose context is the centre, and how many of the `summed` cells each class has."""

    @property
    def is_too_large(self) -> bool:
        censuses = math.comb(len(self.summed) + self.states, self.states)  # partial ones too
        return censuses * self.states**2 > _MOST_CENSUS_COUNTS

    def label(self) -> Label:
        """The number of the census, plus the centre's state times the number of censuses."""
        steps, censuses = census_steps(self.states, len(self.summed))
        return Label(
            censuses * self.states, states=[(self.centre, censuses)], path=self.summed, steps=steps
        )

    def counted_moves(self, samples: Samples, candidate_count: int) -> Moves:
        """Leave out a cell, down to two. Other families suggest the cells to start from."""
        if len(self.summed) <= 2:
            return
        for place in range(len(self.summed)):
            smaller = replace(self, summed=_without(self.summed, place))
            yield smaller, count(smaller, samples)


class Spread(_ByClass):
    """A cell turns into each other class at a rate that follows the count of that class around it.

    Its counts are `[turned or not, (new class, old class, count)]`. This has few parameters even
    with many classes.
    """

    @property
    def sum_models(self) -> list[Sum]:
        """For each class, the model on the centre and the number of neighbours in that class."""
        return [
            Sum(self.states, kept=(self.centre,), summed=self.summed, counted_state=state)
            for state in range(self.states)
        ]

    def join_counts(self, tables: list[np.ndarray]) -> np.ndarray:
        """Make its counts from those of its `sum_models`."""
        turned = np.array([table[state] for state, table in enumerate(tables)])
        totals = np.array([table.sum(axis=0) for table in tables])
        counts = np.array([totals - turned, turned]).reshape(2, self.states, self.states, -1)
        is_change = ~np.eye(self.states, dtype=bool)
        return (counts * is_change[..., None]).reshape(2, -1)

    def counted_moves(self, samples: Samples, candidate_count: int) -> Moves:
        """Add a cell to the summed ones, or take one out."""
        moves_by_class = [each.counted_moves(samples, candidate_count) for each in self.sum_models]
        for same_move in zip(*moves_by_class, strict=True):
            models, tables = zip(*same_move, strict=True)
            yield replace(self, summed=models[0].summed), self.join_counts(list(tables))


@dataclass(frozen=True)
class Blocks:
    """A Margolus model: a context is a cell's corner in its 2x2 block, and the block's pattern."""

    states: int
    cells: tuple[int, ...]
    """The 3x3 cells around the centre, in reading order."""
    corners: Corners
    corner_cell: int
    """The number of that layer among a sample's cells."""
    phase: int
    """The corner that the first cell of the first frame is: NW 0, NE 1, SW 2 or SE 3."""

    def label(self) -> Label:
        """The pattern, with NW as its lowest digit, plus the corner times the number of those."""
        path = (self.corner_cell, *self.cells)
        return Label(4 * self.states**4, path=path, steps=_block_steps(self.states, self.phase))

    def merging_moves(self, counts: np.ndarray) -> Moves:
        """There are none, since a block needs all its cells."""
        yield from ()


Model = Table | Sum | Census | Spread | Blocks


def count(model: Model, samples: Samples) -> np.ndarray:
    """The counts `[outcome, context]`."""
    if isinstance(model, Spread):
        return model.join_counts([samples.count(each.label()) for each in model.sum_models])
    return samples.count(model.label())


@lru_cache(maxsize=8)
def _block_steps(states: int, phase: int) -> np.ndarray:
    """A finite-state machine that reads a corner, and then picks its block out of 3x3 cells.

    After the root it has a node for each label at each of the nine cells.
    """
    patterns = states**4
    labels = np.arange(4 * patterns)
    own_row, own_column = np.divmod(labels // patterns, 2)
    inputs = np.arange(max(states, 4))
    levels = [1 + (inputs[None] % 4 ^ phase) * patterns]
    for place, (down, right) in enumerate(product((-1, 0, 1), repeat=2), start=1):
        row = own_row + down
        column = own_column + right
        is_in_block = np.isin(row, (0, 1)) & np.isin(column, (0, 1))
        weights = is_in_block * states ** (2 * row + column).clip(0, 3)
        # The remainder keeps the nodes that no sample reaches within the level.
        later = (labels[:, None] + weights[:, None] * inputs) % len(labels)
        levels.append(later + (1 + place * len(labels) if place < 9 else 0))
    return np.concatenate(levels).astype(np.uint32)


@lru_cache(maxsize=32)
def census_steps(states: int, cells: int) -> tuple[np.ndarray, int]:
    """A finite-state machine that takes a census a cell at a time, and the number of its results.

    A census is a multiset of states. `steps[census, state]` is the census with one more cell in
    that state. Partial censuses are numbered from 0, the empty one; full ones from 0 again.
    """
    partial = [
        census
        for size in range(cells)
        for census in combinations_with_replacement(range(states), size)
    ]
    full = list(combinations_with_replacement(range(states), cells))
    numbers = {census: number for number, census in enumerate(partial)}
    numbers |= {census: number for number, census in enumerate(full)}
    steps = [
        [numbers[tuple(sorted((*census, state)))] for state in range(states)] for census in partial
    ]
    return np.array(steps, np.uint32), len(full)


def _without(cells: tuple[int, ...], place: int) -> tuple[int, ...]:
    return cells[:place] + cells[place + 1 :]
