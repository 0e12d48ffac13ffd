"""The algorithm of Sun, Rosin and Martin, "Fast rule identification and neighbourhood selection
for cellular automata": add the nearest cells, remove the redundant ones, then choose by BIC.

It is published for two states. With more, an error is any outcome but the likeliest.
"""

import math
from typing import NamedTuple

import numpy as np

from cagpu.identification.marginals import JointCounts, sum_out
from cagpu.identification.samples import RecordedSamples
from cagpu.identification.tables import errors, pattern_label

_MOST_COUNTS = 1 << 23
# The cells that each further pass over the samples adds. More save passes, but swell the table.
_CELLS_PER_PASS = 3
# Margins are added up in so many rows at most, if there are enough of them to repay it.
_MOST_ROWS_ADDED = 64
_MARGIN_TYPES = (np.int8, np.int16, np.int64)
_MOST_LOW_CELLS = 6
_FEWEST_ADDED_BY_ROWS = 1 << 13


class Selection(NamedTuple):
    """The cells that were chosen, and why."""

    cells: list[int]
    counts: np.ndarray
    """`[outcome, pattern of the cells]`."""
    bic: dict[int, float]
    """The criterion for each number of cells. It is empty on exact data."""


def most_cells(states: int) -> int:
    """How many cells a table of counts can have. The outcome takes one more digit."""
    return int(math.log(_MOST_COUNTS + 0.5, states)) - 1


def bic(wrong: int, cells: int, samples: int, states: int = 2) -> float:
    """The paper's Bayesian information criterion for a table. It is undefined on exact data."""
    parameters = states**cells * (states - 1)
    return samples * math.log(wrong / samples) + parameters * math.log(samples)


def select(samples: RecordedSamples, candidate_count: int, tolerance: float) -> Selection:
    """Choose cells among the first candidates, which should be the nearest."""
    cells, counts = _add_nearest(samples, candidate_count, tolerance)
    elimination = _Elimination(cells, counts)
    elimination.drop_redundant()
    kept, bic_by_size = elimination.best_by_bic() if elimination.wrong else (elimination.cells, {})
    joint = samples.joint or JointCounts(counts, len(cells), aliases={})
    return Selection(kept, joint.count(pattern_label(kept, samples.states)), bic_by_size)


def prune(cells: list[int], counts: np.ndarray) -> list[int]:
    """Drop the cell that adds the fewest errors, again and again, and keep the best BIC."""
    kept, _ = _Elimination(cells, counts).best_by_bic()
    return kept


def _add_nearest(
    samples: RecordedSamples, candidate_count: int, tolerance: float
) -> tuple[list[int], np.ndarray]:
    """Algorithm 1: the fewest first candidates whose errors are within the tolerance.

    A pattern's low digits are the pattern of fewer cells, so one count serves several sizes:
    it counts too many cells, and then takes the last ones out again. The counts come back too.
    """
    states = samples.states
    allowed = samples.size * tolerance
    # A table with no more entries than there are samples costs little beside the pass itself.
    cheap_size = max(int(math.log(samples.size, states)) - 1, 4)
    size = min(cheap_size, candidate_count)
    if size == candidate_count:
        samples.tabulate()
    counts = samples.count(pattern_label(range(size), states))
    while errors(counts) > allowed:
        if size == candidate_count:
            return list(range(size)), counts
        size = min(size + _CELLS_PER_PASS, candidate_count)
        counts = samples.count(pattern_label(range(size), states))
    while size > 1:
        without_last = sum_out(counts, size - 1, states)
        if errors(without_last) > allowed:
            break
        counts = without_last
        size -= 1
    return list(range(size)), counts


class _Elimination:
    """Drops the cells of a table of counts one by one, and keeps track of the errors.

    For two states it needs only the margin of ones over zeros, the paper's r, which is a quarter of
    the bytes: errors = (samples - Σ|r|) / 2.
    """

    def __init__(self, cells: list[int], counts: np.ndarray) -> None:
        self.cells = list(cells)
        self._states = len(counts)
        self._samples = int(counts.sum(dtype=counts.dtype))
        self._keep(counts[1:] - counts[:1] if self._states == 2 else counts)
        self.wrong = self._errors_in(self._table.copy())
        # The errors without each cell, as last worked out. Dropping others can only raise them.
        self._least_errors = dict.fromkeys(cells, 0)

    def drop_redundant(self) -> None:
        """Drop each cell, from the first, whose patterns can be merged without another error."""
        for cell in list(self.cells):
            if self._errors_without(cell) == self.wrong:
                self._drop(cell)

    def best_by_bic(self) -> tuple[list[int], dict[int, float]]:
        """Drop all cells, the one that adds the fewest errors first.

        Return the cells at the best size, and the BIC of each size.
        """
        by_size: dict[int, list[int]] = {0: []}
        bic_by_size = {}
        while self.cells:
            size = len(self.cells)
            by_size[size] = list(self.cells)
            bic_by_size[size] = bic(self.wrong, size, self._samples, self._states)
            self._drop(self._least_useful())
        best_size = min(bic_by_size, key=bic_by_size.__getitem__, default=0)
        return by_size[best_size], dict(sorted(bic_by_size.items()))

    def _least_useful(self) -> int:
        """The cell without which there are fewest errors; of several, the first."""
        while True:
            cell = min(self.cells, key=self._least_errors.__getitem__)
            if cell in self._up_to_date:
                return cell
            self._errors_without(cell)

    def _drop(self, cell: int) -> None:
        self.wrong = self._least_errors[cell]
        self._keep(sum_out(self._table, self.cells.index(cell), self._states))
        self.cells.remove(cell)

    def _keep(self, table: np.ndarray) -> None:
        """Make a table the present one. Margins get the narrowest type in which two add up."""
        self._up_to_date: set[int] = set()
        self._transposed: np.ndarray | None = None
        if self._states == 2:
            greatest_sum = 2 * max(int(table.max()), -int(table.min()), 1)
            dtype = next(each for each in _MARGIN_TYPES if greatest_sum <= np.iinfo(each).max)
            table = table.astype(dtype, copy=False)
            fitting = min(np.iinfo(dtype).max // greatest_sum, _MOST_ROWS_ADDED)
            self._rows_that_fit = 1 << (fitting.bit_length() - 1)
        self._table = table

    def _errors_without(self, cell: int) -> int:
        table = self._table
        place = self.cells.index(cell)
        low_cells = min(len(self.cells) // 2, _MOST_LOW_CELLS)
        # NumPy adds long runs fastest. Transposed, low digits become high ones, which have those.
        if place < low_cells:
            if self._transposed is None:
                split = table.reshape(len(table), -1, self._states**low_cells)
                self._transposed = split.swapaxes(1, 2).reshape(len(table), -1)
            table = self._transposed
            place += len(self.cells) - low_cells
        self._up_to_date.add(cell)
        self._least_errors[cell] = self._errors_in(sum_out(table, place, self._states))
        return self._least_errors[cell]

    def _errors_in(self, table: np.ndarray) -> int:
        """The errors of a table of counts, or of margins, which it overwrites."""
        if self._states > 2:
            return errors(table)
        sizes = np.abs(table, out=table)
        if sizes.size >= _FEWEST_ADDED_BY_ROWS:  # NumPy adds fastest without widening
            sizes = sizes.reshape(self._rows_that_fit, -1).sum(axis=0, dtype=sizes.dtype)
            if sizes.dtype == np.int8:  # few rows fit a byte, so many sums are left
                sizes = sizes.reshape(_MOST_ROWS_ADDED, -1).sum(axis=0, dtype=np.int16)
        return (self._samples - int(sizes.sum())) // 2
