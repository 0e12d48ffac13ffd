"""Golly's History suffix, which adds five states to a two-state rule for marks and trails.

Odd states are alive. 2 is a cell that was once alive. 3 and 4 are a marked cell, alive and dead.
5 has been alive from the start. 6 is a wall: it never changes, and kills the live cells beside it.
"""

import numpy as np

from cagpu.rules.lookups import Sums, require_entries
from cagpu.rules.notations import generations
from cagpu.rules.update import Update

SUFFIX = "History"
COLOURS = (
    (1, (0, 255, 0)),
    (2, (0, 0, 128)),
    (3, (216, 255, 216)),
    (4, (255, 0, 0)),
    (5, (255, 255, 0)),
    (6, (96, 96, 96)),
)
# For each state, the next one if the plain rule says dead, and if it says alive.
_NEXT = np.array([(0, 1), (2, 1), (2, 1), (4, 3), (4, 3), (4, 5), (6, 6)], np.uint8)


def with_history(plain: Update) -> Update:
    """The seven-state rule whose live cells follow a two-state rule of births and survivals."""
    conditions = generations.conditions(plain) if (plain.ndim, plain.states) == (2, 2) else None
    if not conditions or plain.is_random:
        raise ValueError(f"{SUFFIX} follows a two-state rule such as B3/S23")
    neighbourhood, births, survivals = conditions
    # A wall weighs more than all live neighbours together, so one sum tells both.
    wall = len(births)
    highest_count = wall - 1
    sums = np.arange(wall * highest_count + 1)
    require_entries(len(_NEXT) * len(sums))
    values = np.array([0, 1, 0, 1, 0, 1, wall], np.min_scalar_type(wall))
    walls, live_count = np.divmod(sums, wall)
    is_born = births[live_count]
    survives = survivals[live_count] & (walls == 0)
    table = [
        np.where(survives if state % 2 else is_born, if_alive, if_dead)
        for state, (if_dead, if_alive) in enumerate(_NEXT)
    ]
    return Update(2, len(_NEXT), Sums(neighbourhood, values, np.array(table)))
