"""Tables for rules of birth, survival and ageing, which several notations share.

`births` and `survivals` are masks with an entry for each sum over the neighbours in state 1. They
say whether a cell in state 0 becomes 1, and whether a cell in state 1 stays so.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from cagpu.rules.checks import checked_states
from cagpu.rules.lookups import Sums, require_entries
from cagpu.rules.neighbourhoods import Neighbourhood
from cagpu.rules.update import Update


class Conditions(NamedTuple):
    """The sums over a neighbourhood at which a cell is born, and those at which it survives."""

    neighbourhood: Neighbourhood
    births: np.ndarray
    survivals: np.ndarray


def ageing_table(births: np.ndarray, survivals: np.ndarray, states: int) -> np.ndarray:
    """The table `[..., state, sum]`: a 1 that does not survive counts up and wraps to 0.

    The masks may have a first axis of rules, which the table then has too.
    """
    *rules, sums = births.shape
    require_entries(checked_states(states) * sums)
    table = np.empty((*rules, states, sums), np.uint8)
    one_older = (np.arange(states) + 1) % states
    table[:] = one_older[:, None]
    table[..., 0, :] = births
    table[..., 1, :][survivals] = 1
    return table


@cache
def _is_alive(states: int) -> np.ndarray:
    return (np.arange(states) == 1).astype(np.uint8)


def by_counts(
    neighbourhood: Neighbourhood, births: np.ndarray, survivals: np.ndarray, states: int
) -> Update:
    """The rule that counts neighbours in state 1."""
    table = ageing_table(births, survivals, states)
    first_offset, _ = neighbourhood[0]
    return Update(len(first_offset), states, Sums(neighbourhood, _is_alive(states), table))


def conditions(update: Update) -> Conditions | None:
    """Undo `by_counts`, or return None if the look-up is of another kind."""
    lookup = update.lookup
    if not isinstance(lookup, Sums) or len(lookup.table) != update.states:
        return None
    births, survivals = lookup.table[:2] == 1
    ages = (lookup.table == ageing_table(births, survivals, update.states)).all()
    counts_live_cells = (lookup.values == _is_alive(update.states)).all()
    if ages and counts_live_cells:
        return Conditions(lookup.neighbourhood, births, survivals)
    return None


def parse_ranges(text: str, most: int, *, counts_centre: bool = False) -> np.ndarray:
    """Turn a list such as "2,4-7" or "4..7" into a mask over the counts from 0 to `most`.

    With `counts_centre` the list includes a live centre in its counts, which the mask does not.
    """
    centre = int(counts_centre)
    mask = np.zeros(most + 1, bool)
    for item in filter(None, text.split(",")):
        ends = item.replace("..", "-").split("-")
        if len(ends) > 2 or not all(end.isdecimal() for end in ends):
            raise ValueError(f"{item!r} is not a count or a range of counts")
        low, high = int(ends[0]), int(ends[-1])
        if not low <= high <= most + 1:
            raise ValueError(f"{item!r} must run upwards, within the {most} neighbours")
        mask[max(low - centre, 0) : high - centre + 1] = True
    return mask


def ranges_of(mask: np.ndarray) -> list[tuple[int, int]]:
    """The lowest and the highest count of each run in a mask."""
    changes = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [(start, stop - 1) for start, stop in changes.reshape(-1, 2).tolist()]


def spell_ranges(mask: np.ndarray, dash: str) -> str:
    """Write a mask as `parse_ranges` reads it."""
    items = [f"{low}{dash}{high}" if low < high else str(low) for low, high in ranges_of(mask)]
    return ",".join(items)
