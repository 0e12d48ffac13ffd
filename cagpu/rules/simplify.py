"""Bring tables and sums to one standard form.

One rule written in two ways then compares equal, prints in its usual notation, and runs as fast.
Each `by_` function takes one way to give a rule, and returns its `Update`. The standard form is a
count of neighbours where that tells enough, or else a table of all patterns, or else a tree.
"""

from collections.abc import Sequence

import numpy as np

from cagpu.rules.lookups import Stage, Sums, Tree, require_entries
from cagpu.rules.neighbourhoods import (
    HEXAGONAL,
    MOORE,
    MOORE_LABEL,
    VON_NEUMANN,
    Neighbourhood,
    as_arrays,
    counting,
    digits,
    radius_of,
    with_centre,
)
from cagpu.rules.update import Update, compact
from cagpu_backends.operations import Offset

# A table up to this size is searched for structure, and is one stage of a tree.
_MOST_FLAT = 1 << 19
# A 1-D rule with so many patterns at most reads all the cells of its radius, used or not, and so
# has a Wolfram number.
MOST_NUMBERED = 2200


def sums_of(neighbourhood: Neighbourhood, values: np.ndarray) -> np.ndarray:
    """`sum(weight * values[state])` for every pattern, in an array with an axis for each cell."""
    total = np.zeros((), np.int32)
    for _, weight in neighbourhood:
        total = np.add.outer(total, weight * values.astype(np.int32))
    return total


def by_sums(ndim: int, neighbourhood: Neighbourhood, table: np.ndarray) -> Update:
    """The rule `table[centre, sum(weight * neighbours)]`."""
    return by_counted(ndim, neighbourhood, np.arange(len(table)), table)


def by_counted(
    ndim: int, neighbourhood: Neighbourhood, values: np.ndarray, table: np.ndarray
) -> Update:
    """The rule `table[centre, sum(weight * values[neighbours])]`."""
    states = len(table)
    values = compact(values)
    centre = (0,) * ndim
    # The row already tells the centre's state, so its term leaves the sum and shifts the row.
    places, weights = as_arrays(neighbourhood, ndim)
    centre_weight = int(weights[~places.any(axis=1)].sum())
    around = with_centre(neighbourhood, centre, 0)
    sums = np.arange((int(weights.sum()) - centre_weight) * int(values.max()) + 1)
    shifts = [centre_weight * value for value in values.tolist()]
    table = compact(np.array([row[shift + sums] for row, shift in zip(table, shifts, strict=True)]))
    radius = max(radius_of(around), 1)
    if (ndim, states, radius) == (2, 2, 1) or has_wolfram_number(ndim, states, radius):
        offsets = [centre, *(offset for offset, _ in around)]
        return by_patterns(ndim, offsets, table[:, sums_of(around, values)], states)
    return Update(ndim, states, Sums(around, values, table))


def by_table(ndim: int, offsets: Sequence[Offset], table: np.ndarray, states: int) -> Update:
    """The rule with a flat table, whose lowest digit is the first offset."""
    return by_patterns(ndim, offsets, table.reshape((states,) * len(offsets)).T, states)


def by_patterns(ndim: int, offsets: Sequence[Offset], table: np.ndarray, states: int) -> Update:
    """The rule whose table has shape `(states,) * len(offsets)`: an axis for each offset."""
    centre = (0,) * ndim
    radius = max(radius_of(counting(offsets)), 1)
    if has_wolfram_number(ndim, states, radius):
        around: list[Offset] = [(n,) for n in range(-radius, radius + 1) if n != 0]
    else:
        around = sorted(set(offsets) - {centre})
    identity = np.arange(states, dtype=np.uint8)
    if states ** (len(around) + 1) > _MOST_FLAT:
        flat = compact(table.T.reshape(1, -1))
        return Update(ndim, states, Sums(digits(offsets, states), identity, flat))
    if (ndim, states, radius) == (2, 2, 1):
        highest_first = [offset for offset, _ in reversed(MOORE_LABEL)]
        table = _broadcast_onto(table, offsets, [centre, *highest_first], states)
        return by_moore_label(table.reshape(2, -1))

    table = _broadcast_onto(table, offsets, [centre, *around], states).reshape(states, -1)
    # Perhaps only the sum of the neighbours matters, or only how many are in one state.
    candidates = [identity]
    if states > 2:
        candidates += [(identity == state).astype(np.uint8) for state in range(1, states)]
    for values in candidates:
        by_sum = _merge_columns(table, sums_of(counting(around), values).ravel())
        if by_sum is not None:
            return Update(ndim, states, Sums(counting(around), values, by_sum))
    return Update(ndim, states, Sums(digits(around[::-1], states), identity, table))


def by_moore_label(table: np.ndarray) -> Update:
    """The 2-D rule `table[centre, MOORE_LABEL of the neighbours in state 1]`."""
    states = len(table)
    table = compact(table)
    is_alive = (np.arange(states) == 1).astype(np.uint8)
    for neighbourhood in (MOORE, VON_NEUMANN, HEXAGONAL):
        counted_bits = sum(bit for offset, bit in MOORE_LABEL if (offset, 1) in neighbourhood)
        by_count = _merge_columns(table, np.bitwise_count(np.arange(256) & counted_bits))
        if by_count is not None:
            return Update(2, states, Sums(neighbourhood, is_alive, by_count))
    return Update(2, states, Sums(MOORE_LABEL, is_alive, table))


def by_tree(ndim: int, offsets: Sequence[Offset], levels: Sequence[np.ndarray]) -> Update:
    """The rule that goes from node 0 to `level[node, state]` for each offset in turn."""
    states = levels[0].shape[1]
    if states ** len(offsets) <= _MOST_FLAT:
        return by_patterns(ndim, offsets, _join_levels(levels)[0], states)
    return Update(ndim, states, tree_of(offsets, levels, np.arange(states, dtype=np.uint8)))


def tree_of(offsets: Sequence[Offset], levels: Sequence[np.ndarray], values: np.ndarray) -> Tree:
    """The look-up that goes from node 0 to `level[node, values[state]]` for each offset in turn.

    Levels are joined into stages as large as stay in cache, since each stage costs a gather.
    """
    require_entries(sum(level.size for level in levels))
    base = levels[0].shape[1]
    stages = []
    start = 0
    while start < len(levels):
        nodes = len(levels[start])
        stop = start + 1
        while stop < len(levels) and nodes * base ** (stop + 1 - start) <= _MOST_FLAT:
            stop += 1
        table = _join_levels(levels[start:stop]).reshape(nodes, -1)
        stages.append(Stage(digits(reversed(offsets[start:stop]), base), compact(table)))
        start = stop
    return Tree(tuple(stages), values)


def has_wolfram_number(ndim: int, states: int, radius: int) -> bool:
    """Whether such a rule is one-dimensional, and its number of a readable length."""
    return ndim == 1 and states ** (2 * radius + 1) <= MOST_NUMBERED


def _join_levels(levels: Sequence[np.ndarray]) -> np.ndarray:
    """Where some levels of a tree lead, as `table[first node, *a state for each level]`."""
    table = levels[0]
    for level in levels[1:]:
        table = level[table]
    return table


def _broadcast_onto(
    table: np.ndarray, offsets: Sequence[Offset], onto: list[Offset], states: int
) -> np.ndarray:
    """Reorder a table's axes to other offsets, and repeat it along those that it lacks."""
    table = table.transpose([offsets.index(offset) for offset in onto if offset in offsets])
    table = table.reshape([states if offset in offsets else 1 for offset in onto])
    return compact(np.broadcast_to(table, (states,) * len(onto)))


def _merge_columns(table: np.ndarray, sums: np.ndarray) -> np.ndarray | None:
    """Turn `table[centre, pattern]` into `[centre, sums[pattern]]`; None if that loses anything."""
    merged = np.zeros((len(table), sums.max() + 1), table.dtype)
    merged[:, sums] = table
    return merged if np.array_equal(merged[:, sums], table) else None
