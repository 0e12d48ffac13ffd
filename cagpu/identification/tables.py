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
# Counts below this have their lnΓ tabulated; from here on Stirling's series is exact enough.
_TABULATED = 256
# The bins of one pass of `count_with_each`. More save passes, but cost more to clear and add up.
_FEWEST_BINS = 1 << 10
_MOST_BINS = 1 << 17
# On a device, so many fit a block's shared memory, and are soon copied to the host.
_MOST_BINS_ON_DEVICE = 1 << 13


def pattern_label(cells: Sequence[int], states: int) -> Label:
    """The label that is the pattern on some cells."""
    digits = [(cell, states**place) for place, cell in enumerate(cells)]
    return Label(states ** len(cells), states=digits)


def sum_out(counts: np.ndarray, place: int, states: int) -> np.ndarray:
    """Marginalise over one cell: merge the patterns that differ only in the digit at `place`."""
    lower_patterns = states**place
    split = counts.reshape(-1, states, lower_patterns)
    first, *rest = (split[:, digit] for digit in range(states))
    if lower_patterns >= 8:
        return sum(rest, first).reshape(len(counts), -1)
    # NumPy is slow along so short a last axis, so let it run along the other.
    merged = np.empty(first.shape, counts.dtype)
    for lower in range(lower_patterns):
        merged[:, lower] = sum((each[:, lower] for each in rest), first[:, lower])
    return merged.reshape(len(counts), -1)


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


def evidence(counts: np.ndarray) -> float:
    """The log marginal likelihood of the outcomes, with a Dirichlet prior for each pattern.

    The prior's concentration is the best of several, and the same for all patterns.
    """
    totals = counts.sum(axis=0, dtype=counts.dtype)
    numerators = _log_rising_factorials(counts.ravel(), scale=1)
    denominators = _log_rising_factorials(totals, scale=len(counts))
    return float((numerators - denominators).max())


def _log_rising_factorials(counts: np.ndarray, scale: int) -> np.ndarray:
    """The sum over counts of lnΓ(count + a) - lnΓ(a), for each a in `scale * _CONCENTRATIONS`."""
    table, constant = _tabulated(scale)
    frequencies = np.bincount(np.minimum(counts, _TABULATED), minlength=_TABULATED + 1)
    of_small_counts = frequencies[:-1] @ table
    if not frequencies[-1]:
        return of_small_counts
    large_counts = counts[counts >= _TABULATED]
    of_large_counts = _stirling(large_counts[:, None] + scale * _CONCENTRATIONS).sum(axis=0)
    return of_small_counts + of_large_counts + len(large_counts) * constant


def _stirling(x: np.ndarray) -> np.ndarray:
    """lnΓ(x) by Stirling's series, without its constant."""
    return (x - 0.5) * np.log(x) - x + 1 / (12 * x)


@cache
def _tabulated(scale: int) -> tuple[np.ndarray, np.ndarray]:
    """lnΓ(count + a) - lnΓ(a) as `[small count, a]`, and what `_stirling` lacks for each a."""
    concentrations = scale * _CONCENTRATIONS
    log_factors = np.log(np.arange(_TABULATED)[:, None] + concentrations)
    table = log_factors.cumsum(axis=0) - log_factors
    constant = log_factors.sum(axis=0) - _stirling(_TABULATED + concentrations)
    return table, constant
