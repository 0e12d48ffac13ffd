"""Rules that give each next state a probability."""

import numpy as np

from cagpu.rules.lookups import Sums
from cagpu.rules.neighbourhoods import Neighbourhood
from cagpu.rules.update import Distribution, Update, compact


def distinct_rows(probabilities: np.ndarray) -> tuple[np.ndarray, Distribution]:
    """Split `probabilities[..., next state]` into a table of row numbers, and the distinct rows."""
    rows = np.ascontiguousarray(probabilities.reshape(-1, probabilities.shape[-1]), float)
    rows_as_bytes = rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()  # faster than axis=0
    _, first_seen, sorted_number = np.unique(rows_as_bytes, return_index=True, return_inverse=True)
    # In order of appearance, so that rules which differ only in their numbers share a look-up.
    by_appearance = np.argsort(first_seen)
    distinct = rows[first_seen[by_appearance]]
    row_numbers = np.argsort(by_appearance)[sorted_number]
    table = compact(row_numbers.reshape(probabilities.shape[:-1]))
    return table, Distribution.of(distinct / distinct.sum(axis=1, keepdims=True))


def with_probabilities(
    ndim: int, neighbourhood: Neighbourhood, values: np.ndarray, probabilities: np.ndarray
) -> Update:
    """The rule with `probabilities[centre, sum(weight * values[neighbour]), next state]`."""
    table, distribution = distinct_rows(probabilities)
    return Update(ndim, len(values), Sums(neighbourhood, values, table), distribution)
