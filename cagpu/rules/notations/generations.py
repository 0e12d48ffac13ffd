"""Tables for rules of birth, survival and ageing, which several notations share."""

from functools import cache

import numpy as np

from cagpu.rules.checks import checked_states
from cagpu.rules.lookups import Sums, require_entries
from cagpu.rules.neighbourhoods import Neighbourhood
from cagpu.rules.update import Update


def ageing_table(births: np.ndarray, survivals: np.ndarray, states: int) -> np.ndarray:
    """The table `[state, label]`: a 1 that does not survive counts up and wraps to 0."""
    require_entries(checked_states(states) * len(births))
    table = np.empty((states, len(births)), np.uint8)
    table[:] = (np.arange(1, states + 1) % states)[:, None]
    table[0], table[1, survivals] = births, 1
    return table


@cache
def _alive(states: int) -> np.ndarray:
    return (np.arange(states) == 1).astype(np.uint8)


def by_counts(
    neighbourhood: Neighbourhood, births: np.ndarray, survivals: np.ndarray, states: int
) -> Update:
    """The rule that counts neighbours in state 1."""
    table = ageing_table(births, survivals, states)
    return Update(len(neighbourhood[0][0]), states, Sums(neighbourhood, _alive(states), table))


def conditions(update: Update) -> tuple[Neighbourhood, np.ndarray, np.ndarray] | None:
    """The neighbourhood, births and survivals of a rule of this kind."""
    lookup = update.lookup
    if not isinstance(lookup, Sums) or len(lookup.table) != update.states:
        return None
    births, survivals = lookup.table[:2] == 1
    table = ageing_table(births, survivals, update.states)
    fits = (table == lookup.table).all() and (lookup.values == _alive(update.states)).all()
    return (lookup.neighbourhood, births, survivals) if fits else None


def mask_of(ranges: list[str], most: int, less: int = 0) -> np.ndarray:
    """Mark the counts in ranges such as "4", "4-7" or "4..7", each lowered by `less`."""
    mask = np.zeros(most + 1, bool)
    for text in filter(None, ranges):
        ends = text.replace("..", "-").split("-")
        if len(ends) > 2 or not all(end.isdecimal() for end in ends):
            raise ValueError(f"{text!r} is not a count or a range of counts")
        low, high = int(ends[0]), int(ends[-1])
        if not low <= high <= most + 1:
            raise ValueError(f"{text!r} must run upwards, within the {most} neighbours")
        mask[max(low - less, 0) : high - less + 1] = True
    return mask


def ranges_of(mask: np.ndarray) -> list[list[int]]:
    """The first and last count of each run in a mask."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    return (edges - [0, 1]).tolist()


def spell_ranges(mask: np.ndarray, dash: str) -> str:
    """Write a mask as `mask_of` reads it."""
    return ",".join(f"{a}{dash}{b}" if a < b else str(a) for a, b in ranges_of(mask))
