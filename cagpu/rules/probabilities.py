"""Rules that give each next state a probability."""

import numpy as np

from cagpu.rules.lookups import Sums
from cagpu.rules.neighbourhoods import Neighbourhood
from cagpu.rules.update import Distribution, Update, compact


def distinct_rows(probabilities: np.ndarray) -> tuple[np.ndarray, Distribution]:
    """Split `[..., next state]` into the distinct rows, and which of them each entry has."""
    flat = np.ascontiguousarray(probabilities.reshape(-1, probabilities.shape[-1]), float)
    keys = flat.view(f"V{flat.shape[1] * flat.itemsize}").ravel()
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    # In order of appearance, so that rules which differ only in their numbers share a look-up.
    order = np.argsort(first)
    rows = flat[first[order]]
    table = compact(np.argsort(order)[which].reshape(probabilities.shape[:-1]))
    return table, Distribution.of(rows / rows.sum(axis=1, keepdims=True))


def with_probabilities(
    ndim: int, neighbourhood: Neighbourhood, values: np.ndarray, probabilities: np.ndarray
) -> Update:
    """The rule with `probabilities[centre, sum, next state]`."""
    table, odds = distinct_rows(probabilities)
    return Update(ndim, len(values), Sums(neighbourhood, values, table), odds)
