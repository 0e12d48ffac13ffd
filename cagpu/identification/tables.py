"""Tables of counts, `[outcome, pattern]`: how to make and merge them, and how well they predict.

A pattern is a number with a digit for each of its cells, the first cell's lowest.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from cagpu.counting import Label
from cagpu.identification.samples import Samples

# The concentrations of a symmetric Dirichlet prior, from nearly deterministic to nearly uniform.
_CONCENTRATIONS = 4.0 ** np.arange(-5, 12)
# Counts below this have their lnΓ tabulated. Others go by Stirling's formula, which is slower.
_TABULATED = 8192
# Looking up one count takes as long as weighing so many values by how often they occur.
_VALUES_PER_COUNT = 2
# The bins of one pass of `count_with_each`. More save passes, but cost more to clear and add up.
_FEWEST_BINS = 1 << 10
_MOST_BINS = 1 << 17
# On a device, so many fit a block's shared memory, and are soon copied to the host.
_MOST_BINS_ON_DEVICE = 1 << 13


def pattern_label(cells: Sequence[int], states: int) -> Label:
    """The label that is the pattern on some cells."""
    digits = [(cell, states**place) for place, cell in enumerate(cells)]
    return Label(states ** len(cells), states=digits)


def errors(counts: np.ndarray) -> int:
    """The number of samples that the likeliest outcome of each pattern gets wrong."""
    if len(counts) == 2:
        return int(np.minimum(*counts).sum(dtype=counts.dtype))
    return int(counts.sum() - counts.max(axis=0).sum())


def count_with_each(samples: Samples, base: Label, extras: Sequence[int]) -> Iterator[np.ndarray]:
    """For each extra cell, the counts `[outcome, that cell's state, base label]`.

    Several extra cells are counted jointly in one pass, and then told apart by marginalising.
    """
    states = samples.states
    most_bins = _MOST_BINS
    bins_with_two_extras = base.bins * states**3
    if not samples.backend.is_host and bins_with_two_extras <= _MOST_BINS_ON_DEVICE:
        most_bins = _MOST_BINS_ON_DEVICE
    bins_per_pass = min(max(samples.size // 4, _FEWEST_BINS), most_bins)
    extra_patterns = max(bins_per_pass / (base.bins * states), 1)
    cells_per_pass = max(1, int(np.log(extra_patterns) / np.log(states)))
    if samples.joint and samples.joint.covers(base):  # which needs no pass
        cells_per_pass = 1
    for start in range(0, len(extras), cells_per_pass):
        cells = extras[start : start + cells_per_pass]
        digits = [(cell, base.bins * states**place) for place, cell in enumerate(cells)]
        joint = replace(base, bins=base.bins * states ** len(cells), states=[*base.states, *digits])
        counts = samples.count(joint).reshape(states, -1, base.bins)
        yield from _marginals(counts, len(cells))


def _marginals(counts: np.ndarray, cells: int) -> Iterator[np.ndarray]:
    """Split counts `[outcome, pattern, base label]` into those of each cell, by halving."""
    if cells == 1:
        yield counts
        return
    states, _, bins = counts.shape
    low_cells = cells // 2
    split = counts.reshape(states, -1, states**low_cells, bins)  # [outcome, high, low, base]
    yield from _marginals(np.einsum("ohlb->olb", split), low_cells)
    yield from _marginals(np.einsum("ohlb->ohb", split), cells - low_cells)


def evidences(tables: np.ndarray) -> np.ndarray:
    """The log marginal likelihood of the outcomes in each of `tables[table, outcome, pattern]`.

    Each pattern has a Dirichlet prior, whose concentration is the best of several and the same
    throughout a table.
    """
    totals = tables.sum(axis=1, dtype=tables.dtype)
    numerators = _log_rising_factorials(tables.reshape(len(tables), -1), scale=1)
    denominators = _log_rising_factorials(totals, scale=tables.shape[1])
    return (numerators - denominators).max(axis=1)


def _log_rising_factorials(counts: np.ndarray, scale: int) -> np.ndarray:
    """For each row of counts, the sum of lnΓ(count + a) - lnΓ(a), as `[row, a]`.

    `a` runs through `scale * _CONCENTRATIONS`.
    """
    length = counts.shape[1]
    table, constant = _tabulated(scale)
    highest = int(counts.max())
    small = np.minimum(counts, _TABULATED) if highest > _TABULATED else counts
    values = min(highest, _TABULATED) + 1
    if length * _VALUES_PER_COUNT < values:
        sums = np.ones(length) @ table.take(small, axis=0)
    else:  # many counts are equal, so look each value up once
        frequencies = np.array([np.bincount(row, minlength=values) for row in small], float)
        sums = frequencies @ table[:values]

    if highest >= _TABULATED:
        is_large = counts >= _TABULATED
        lengths = is_large.sum(axis=1)
        rows = np.flatnonzero(lengths)
        lengths = lengths[rows]
        large = _stirling(counts[is_large] + scale * _CONCENTRATIONS[:, None])
        sums[rows] += np.add.reduceat(large, lengths.cumsum() - lengths, axis=1).T
        sums[rows] += lengths[:, None] * constant
    return sums


def _stirling(x: np.ndarray) -> np.ndarray:
    """lnΓ(x) by Stirling's formula, without its constant. It errs by 1/(12x) at most."""
    result = np.log(x)
    result -= 1
    result *= x - 0.5
    return result


@cache
def _tabulated(scale: int) -> tuple[np.ndarray, np.ndarray]:
    """lnΓ(count + a) - lnΓ(a) as `[count, a]`, and what `_stirling` lacks for each a.

    The last row stands for all larger counts, and is 0.
    """
    concentrations = scale * _CONCENTRATIONS
    log_factors = np.log(np.arange(_TABULATED)[:, None] + concentrations)
    table = log_factors.cumsum(axis=0) - log_factors
    constant = log_factors.sum(axis=0) - _stirling(_TABULATED + concentrations)
    return np.pad(table, ((0, 1), (0, 0))), constant
