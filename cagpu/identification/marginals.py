"""Counts that follow from other counts, by summing cells out."""

from collections.abc import Mapping

import numpy as np

from cagpu.counting import Label

# Marginals are remembered up to this size. Then all are forgotten.
_MOST_CACHED_BYTES = 32 << 20
# A table with more patterns than this is first merged by whole rows, of about this length.
_PATTERNS_PER_ROW = 1 << 12


def sum_out(counts: np.ndarray, place: int, states: int) -> np.ndarray:
    """Marginalise over one cell: merge the patterns that differ only in the digit at `place`."""
    lower_patterns = states**place
    split = counts.reshape(-1, states, lower_patterns)
    first, *rest = (split[:, digit] for digit in range(states))
    if lower_patterns >= 8 or counts.size <= 512:
        return sum(rest, first).reshape(len(counts), -1)
    # NumPy is slow along so short a last axis, so let it run along the other.
    merged = np.empty(first.shape, counts.dtype)
    for lower in range(lower_patterns):
        merged[:, lower] = sum((each[:, lower] for each in rest), first[:, lower])
    return merged.reshape(len(counts), -1)


class JointCounts:
    """The counts `[outcome, pattern]` of all candidates, and those by any label on them."""

    def __init__(self, counts: np.ndarray, cell_count: int, aliases: Mapping[int, int]) -> None:
        """`aliases` are other numbers for some of the cells."""
        self.counts = counts
        self._states = len(counts)
        self._all_cells = tuple(range(cell_count))
        self._numbers = {cell: cell for cell in self._all_cells} | dict(aliases)
        self._marginals: dict[tuple[int, ...], np.ndarray] = {}
        self._cached_bytes = 0

    def covers(self, label: Label) -> bool:
        """Whether a label is a sum over these cells."""
        return not label.path and all(cell in self._numbers for cell in label.cells)

    def count(self, label: Label) -> np.ndarray:
        """The counts `[outcome, label]`."""
        states = np.arange(self._states)
        # What each state of each cell adds to the label.
        values: dict[int, np.ndarray] = {}
        for terms, of_state in ((label.states, states), (label.matches, states == label.wanted)):
            for cell, weight in terms:
                number = self._numbers[cell]
                values[number] = values.get(number, 0) + weight * of_state
        cells = tuple(sorted(values))
        counts = self._marginal(cells)

        digits = [(cell, self._states**place) for place, cell in enumerate(cells)]
        if not label.matches and sorted(label.states) == digits and label.bins == counts.shape[1]:
            return counts
        return _relabel(counts, [values[cell] for cell in cells], label.bins)

    def _marginal(self, cells: tuple[int, ...]) -> np.ndarray:
        """The counts of the patterns of some cells, which are in order.

        The highest cells are summed out first. That adds long runs, and since models differ
        mostly in their near cells, it leaves the tables that most of them share.
        """
        if cells == self._all_cells:
            return self.counts
        if cells not in self._marginals:
            lowest = next(cell for cell in self._all_cells if cell not in cells)
            larger = self._marginal((*cells[:lowest], lowest, *cells[lowest:]))
            if self._cached_bytes > _MOST_CACHED_BYTES:
                self._marginals.clear()
                self._cached_bytes = 0
            self._marginals[cells] = sum_out(larger, lowest, self._states)
            self._cached_bytes += self._marginals[cells].nbytes
        return self._marginals[cells]


def _relabel(counts: np.ndarray, values: list[np.ndarray], bins: int) -> np.ndarray:
    """Merge `counts[outcome, pattern]` by a label that adds `values[place][digit]`."""
    states = len(counts)
    low_count = int(np.log(_PATTERNS_PER_ROW + 0.5) / np.log(states))
    labels = _all_sums(values[:low_count])
    if len(values) > low_count:
        of_rows, merged_row = np.unique(_all_sums(values[low_count:]), return_inverse=True)
        rows = counts.reshape(states, -1, len(labels))
        merged = np.zeros((len(of_rows), states, len(labels)), counts.dtype)
        for row, target in enumerate(merged_row.tolist()):
            merged[target] += rows[:, row]
        counts = merged.swapaxes(0, 1).reshape(states, -1)
        labels = np.add.outer(of_rows, labels).ravel()
    return np.array([np.bincount(labels, each, bins) for each in counts], counts.dtype)


def _all_sums(values: list[np.ndarray]) -> np.ndarray:
    """For each pattern, the sum of `values[place][digit]`."""
    sums = np.zeros(1, np.intp)
    for of_digit in values:
        sums = (of_digit[:, None] + sums).ravel()
    return sums
