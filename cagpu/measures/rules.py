"""Measures of a rule itself."""

from collections import Counter

import numpy as np

from cagpu.rules.lookups import Blocks, Labels, Matches, Sums, Tree
from cagpu.rules.neighbourhoods import Neighbourhood
from cagpu.rules.resolve import RuleLike, rule


def langtons_lambda(spec: RuleLike) -> float:
    """The share of all neighbourhood patterns that lead to a state other than 0.

    `spec` is anything that `cagpu.rule` takes.

    >>> langtons_lambda("life") * 512
    140.0
    """
    found = rule(spec)
    update = found.update
    lookup, k = update.lookup, update.states
    is_plain = not update.is_random and update.order == 1 and update.output_table is None
    if not is_plain or isinstance(lookup, Labels):
        raise ValueError(
            f"Langton's lambda is for plain deterministic rules without negative weights, unlike "
            f"{found}."
        )
    if update.graph:
        return float((found.table != 0).mean())
    if isinstance(lookup, Blocks):
        return float(lookup.table.mean())
    if isinstance(lookup, Tree):
        shares: np.ndarray = np.ones(1)
        for stage in lookup.stages:
            table = stage.table[: len(shares)]
            shares = np.bincount(table.ravel(), np.repeat(shares / table.shape[1], table.shape[1]))
        return float(shares[1:].sum())
    assert isinstance(lookup, Sums | Matches)
    values = lookup.values if isinstance(lookup, Sums) else np.arange(k) == 0
    sums = _shares_of_sums(lookup.neighbourhood, np.bincount(values) / k)
    return float((lookup.table[:, : len(sums)] != 0).mean(axis=0) @ sums)


def _shares_of_sums(neighbourhood: Neighbourhood, values: np.ndarray) -> np.ndarray:
    """How often each sum occurs, given how often each value does."""
    sums = np.ones(1)
    for weight, count in Counter(weight for _, weight in neighbourhood).items():
        power = np.zeros((len(values) - 1) * weight + 1)
        power[::weight] = values
        while count:  # exponentiation by squaring
            if count & 1:
                sums = _convolved(sums, power)
            count >>= 1
            if count:
                power = _convolved(power, power)
    return sums


def _convolved(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Directly, which is exact for two states, unless that would be slow."""
    if len(a) * len(b) < 1 << 20:
        return np.convolve(a, b)
    size = 1 << (len(a) + len(b)).bit_length()
    return np.fft.irfft(np.fft.rfft(a, size) * np.fft.rfft(b, size))[: len(a) + len(b) - 1].clip(0)
