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
# Counts below a limit have their lnΓ tabulated, and others go by Stirling's formula. Within these
# bounds the limit grows with a table, since it costs as much as that many counts.
_FEWEST_TABULATED = 256
_MOST_TABULATED = 4096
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
    row_count, length = counts.shape
    limit = min(max(4 * length, _FEWEST_TABULATED), _MOST_TABULATED)
    table, constant = _tabulated(scale)
    bins = np.minimum(counts, limit) + (limit + 1) * np.arange(row_count)[:, None]
    frequencies = np.bincount(bins.ravel(), minlength=row_count * (limit + 1))
    frequencies = frequencies.reshape(row_count, limit + 1)
    sums = frequencies[:, :-1].astype(float) @ table[:limit]

    rows = np.flatnonzero(frequencies[:, -1])
    if len(rows):
        lengths = frequencies[rows, -1]
        large = _stirling(counts[counts >= limit] + scale * _CONCENTRATIONS[:, None])
        sums[rows] += np.add.reduceat(large, lengths.cumsum() - lengths, axis=1).T
        sums[rows] += lengths[:, None] * constant
    return sums


def _stirling(x: np.ndarray) -> np.ndarray:
    """lnΓ(x) by Stirling's formula, without its constant. From 256 on it errs by 0.0003 at most."""
    result = np.log(x)
    result -= 1
    result *= x - 0.5
    return result


@cache
def _tabulated(scale: int) -> tuple[np.ndarray, np.ndarray]:
    """lnΓ(count + a) - lnΓ(a) as `[small count, a]`, and what `_stirling` lacks for each a."""
    concentrations = scale * _CONCENTRATIONS
    log_factors = np.log(np.arange(_MOST_TABULATED)[:, None] + concentrations)
    table = log_factors.cumsum(axis=0) - log_factors
    constant = log_factors.sum(axis=0) - _stirling(_MOST_TABULATED + concentrations)
    return table, constant
