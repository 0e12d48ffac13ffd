"""The algorithm of Sun, Rosin and Martin, "Fast rule identification and neighbourhood selection
for cellular automata": add the nearest cells, remove the redundant ones, then choose by BIC.

It is published for two states. With more, an error is any outcome but the likeliest.
"""

import math
from typing import NamedTuple

import numpy as np

from cagpu.identification.samples import Samples
from cagpu.identification.tables import errors, pattern_label, sum_out

_MOST_COUNTS = 1 << 23
# The cells that each further pass over the samples adds. More save passes, but swell the table.
_CELLS_PER_PASS = 3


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


def select(samples: Samples, candidate_count: int, tolerance: float) -> Selection:
    """Choose cells among the first candidates, which should be the nearest."""
    cells, counts = _add_nearest(samples, candidate_count, tolerance)
    wrong = errors(counts)
    # A cell is redundant exactly if merging its patterns adds no error.
    errors_without = _errors_without_each(counts, len(cells))
    place = 0
    while place < len(cells):
        if errors_without[place] == wrong:
            del cells[place]
            counts = sum_out(counts, place, samples.states)
            errors_without = _errors_without_each(counts, len(cells))
        else:
            place += 1
    if not wrong or not cells:
        return Selection(cells, counts, bic={})
    return prune(cells, counts, errors_without)


def prune(
    cells: list[int], counts: np.ndarray, errors_without: list[int] | None = None
) -> Selection:
    """Drop the cell that adds the fewest errors, again and again, and keep the best BIC.

    `errors_without` are the errors without each of the cells, if those are known already.
    """
    states = len(counts)
    samples = int(counts.sum())
    wrong = errors(counts)
    by_size = {}
    bic_by_size = {}
    while cells:
        by_size[len(cells)] = cells, counts
        bic_by_size[len(cells)] = bic(wrong, len(cells), samples, states)
        errors_without = errors_without or _errors_without_each(counts, len(cells))
        wrong = min(errors_without)
        place = errors_without.index(wrong)
        cells = cells[:place] + cells[place + 1 :]
        counts = sum_out(counts, place, states)
        errors_without = None
    cells, counts = by_size[min(bic_by_size, key=bic_by_size.__getitem__)]
    return Selection(cells, counts, bic=dict(sorted(bic_by_size.items())))


def _add_nearest(
    samples: Samples, candidate_count: int, tolerance: float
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


def _errors_without_each(counts: np.ndarray, cells: int) -> list[int]:
    """The errors that a table of counts would make without each of its cells."""
    states = len(counts)
    if states == 2 and cells >= 10:
        return _binary_errors_without_each(counts, cells)
    return [errors(sum_out(counts, place, states)) for place in range(cells)]


def _binary_errors_without_each(counts: np.ndarray, cells: int) -> list[int]:
    """`_errors_without_each` for large tables of two states, with a fraction of the traffic.

    It needs only the margin of ones over zeros, the paper's r: errors = (samples - Σ|r|) / 2.
    """
    samples = int(counts.sum(dtype=counts.dtype))
    margins = counts[1] - counts[0]
    if max(margins.max(), -margins.min()) < 1 << 14:  # so that two of them add up in 16 bits
        margins = margins.astype(np.int16)
    # NumPy adds long runs fastest. Transposed, the low digits become high ones, which have those.
    low_cells = cells // 2
    high_cells = cells - low_cells
    transposed = margins.reshape(-1, 1 << low_cells).T.copy()
    merged = np.empty(len(margins) // 2, margins.dtype)
    wrong = []
    for place in range(cells):
        if place < low_cells:
            halves = transposed.reshape(-1, 2, 1 << (place + high_cells))
        else:
            halves = margins.reshape(-1, 2, 1 << place)
        np.add(halves[:, 0], halves[:, 1], out=merged.reshape(len(halves), -1))
        total_margin = int(np.abs(merged, out=merged).sum(dtype=counts.dtype))
        wrong.append((samples - total_margin) // 2)
    return wrong
