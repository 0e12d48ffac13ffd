"""Bring tables and sums to one standard form.

One rule written in two ways then compares equal, prints in its usual notation, and runs as fast.
"""

from collections.abc import Sequence

import numpy as np

from cagpu.rules.lookups import Stage, Sums, Tree, require_entries
from cagpu.rules.neighbourhoods import (
    HEXAGONAL,
    MOORE,
    VON_NEUMANN,
    Neighbourhood,
    counting,
    digits,
    radius_of,
)
from cagpu.rules.update import Update, compact
from cagpu_backends.operations import Offset

# A table up to this size is searched for structure, and is one stage of a tree.
_MOST_FLAT = 1 << 19
# A 1-D rule with so many patterns at most is given all the cells of its radius, and so a number.
MOST_NUMBERED = 2200

RING = digits([offset for offset, _ in MOORE], 2)
"""The eight neighbours as the bits of a label, north-west lowest."""


def sums_of(neighbourhood: Neighbourhood, values: np.ndarray) -> np.ndarray:
    """A neighbourhood's sum for every pattern of its cells, which have an axis each."""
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
    states, centre, values = len(table), (0,) * ndim, compact(values)
    weight = dict(neighbourhood).get(centre, 0)
    neighbourhood = tuple(term for term in neighbourhood if term[0] != centre)
    sums = np.arange(sum(w for _, w in neighbourhood) * int(values.max()) + 1)
    table = compact(
        np.array([row[weight * v + sums] for v, row in zip(values.tolist(), table, strict=True)])
    )
    radius = max(radius_of(neighbourhood), 1)
    if (ndim, states, radius) == (2, 2, 1) or (
        ndim == 1 and states ** (2 * radius + 1) <= MOST_NUMBERED
    ):
        offsets = [centre, *(offset for offset, _ in neighbourhood)]
        return by_patterns(ndim, offsets, table[:, sums_of(neighbourhood, values)])
    return Update(ndim, states, Sums(neighbourhood, values, table))


def by_table(ndim: int, offsets: Sequence[Offset], table: np.ndarray, states: int) -> Update:
    """The rule with a flat table, whose lowest digit is the first offset."""
    return by_patterns(ndim, offsets, table.reshape((states,) * len(offsets)).T, states)


def by_patterns(ndim: int, offsets: Sequence[Offset], table: np.ndarray, states: int = 0) -> Update:
    """The rule whose table has an axis for each offset."""
    states, centre = states or len(table), (0,) * ndim
    radius = max((abs(n) for offset in offsets for n in offset), default=0)
    around = sorted(set(offsets) - {centre})
    if ndim == 1 and states ** (2 * max(radius, 1) + 1) <= MOST_NUMBERED:
        around = [(n,) for n in range(-max(radius, 1), max(radius, 1) + 1) if n]
    values = np.arange(states, dtype=np.uint8)
    if states ** (len(around) + 1) > _MOST_FLAT:
        flat = compact(table.T.reshape(1, -1))
        return Update(ndim, states, Sums(digits(offsets, states), values, flat))
    if (ndim, states) == (2, 2) and radius <= 1:
        return by_ring(
            _spread(table, offsets, [centre, *(o for o, _ in reversed(RING))], 2).reshape(2, -1)
        )
    table = _spread(table, offsets, [centre, *around], states).reshape(states, -1)
    for counted in (values, *np.eye(states, dtype=np.uint8)[1 : states if states > 2 else 0]):
        if (short := _by_label(table, sums_of(counting(around), counted).ravel())) is not None:
            return Update(ndim, states, Sums(counting(around), counted, short))
    return Update(ndim, states, Sums(digits(around[::-1], states), values, table))


def by_ring(table: np.ndarray) -> Update:
    """The rule `table[centre, label in RING of the neighbours in state 1]`."""
    states, table = len(table), compact(table)
    alive = (np.arange(states) == 1).astype(np.uint8)
    for neighbourhood in (MOORE, VON_NEUMANN, HEXAGONAL):
        mask = sum(weight for offset, weight in RING if (offset, 1) in neighbourhood)
        if (short := _by_label(table, np.bitwise_count(np.arange(256) & mask))) is not None:
            return Update(2, states, Sums(neighbourhood, alive, short))
    return Update(2, states, Sums(RING, alive, table))


def by_tree(ndim: int, offsets: Sequence[Offset], levels: Sequence[np.ndarray]) -> Update:
    """The rule that goes from node 0 to `level[node, state]` for each offset in turn."""
    states = levels[0].shape[1]
    if states ** len(offsets) <= _MOST_FLAT:
        return by_patterns(ndim, offsets, _descend(levels)[0])
    return Update(ndim, states, tree_of(offsets, levels, np.arange(states, dtype=np.uint8)))


def tree_of(offsets: Sequence[Offset], levels: Sequence[np.ndarray], values: np.ndarray) -> Tree:
    """Join levels into stages as large as stay in cache, since each stage costs a gather."""
    base, stages, first = levels[0].shape[1], [], 0
    require_entries(sum(level.size for level in levels))
    while first < len(levels):
        last = first + 1
        while last < len(levels) and len(levels[first]) * base ** (last + 1 - first) <= _MOST_FLAT:
            last += 1
        table = _descend(levels[first:last]).reshape(len(levels[first]), -1)
        stages.append(Stage(digits(offsets[first:last][::-1], base), compact(table)))
        first = last
    return Tree(tuple(stages), values)


def _descend(levels: Sequence[np.ndarray]) -> np.ndarray:
    table = levels[0]
    for level in levels[1:]:
        table = level[table]
    return table


def _spread(
    table: np.ndarray, offsets: Sequence[Offset], onto: list[Offset], states: int
) -> np.ndarray:
    """Reorder a table's axes to other offsets, and repeat it along those that it lacks."""
    table = table.transpose([offsets.index(offset) for offset in onto if offset in offsets])
    table = table.reshape([states if offset in offsets else 1 for offset in onto])
    return compact(np.broadcast_to(table, (states,) * len(onto)))


def _by_label(table: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """Shorten a table to a column for each label, if patterns with one label all agree."""
    short = np.zeros((len(table), labels.max() + 1), table.dtype)
    short[:, labels] = table
    return short if np.array_equal(short[:, labels], table) else None
