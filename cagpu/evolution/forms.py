"""Choose the form of a run: on plain arrays, as a circuit in some packing, or on bytes."""

import math
from typing import Literal

from cagpu.evolution.spec import RunSpec, State
from cagpu.rules.update import Update
from cagpu_backends.layout import WORD, Packing, ceil_div, round_up
from cagpu_backends.protocol import Backend

forced: Packing | Literal["convolution"] | None = None
"""For tests: the form to use wherever the rule allows it."""

# Setting up a compiled run takes about as long as this many NumPy operations on tiny arrays.
_SET_UP = 150


def runs_on_arrays(spec: RunSpec, state: State, steps: int) -> bool:
    """Whether so many steps of a run are best taken on plain arrays."""
    cells = math.prod(state.cells.shape)
    return not spec.listed and is_tiny(spec.backend, spec.rules[0].update, cells, steps)


def is_tiny(backend: Backend, update: Update, cells: int, steps: int) -> bool:
    """Whether the convolution form would be done before a compiled one began."""
    if forced:
        return forced == "convolution"
    if update.graph or max(update.reach) > _SET_UP:  # reals would be rounded otherwise on arrays
        return False
    operations = len(update.offsets) + 15 + 200 * update.is_random
    return backend.is_host and operations * steps * (1 + cells / 2500) <= _SET_UP


def packing_for(
    backend: Backend, members: int, space: tuple[int, ...], *, needs_rows: bool = False
) -> Packing:
    """The packing that wastes less of each vector, should the rule become a circuit."""
    if needs_rows and forced != "bytes":
        return "rows"
    if forced and forced != "convolution":
        return forced
    if members < 8 or math.prod(space) > backend.most_cells_across_batch:
        return "rows"
    width, lanes = space[-1], backend.lanes
    # Neighbours along a row cost shifts, about a fifth of a small circuit.
    along_rows = 0.8 * width / round_up(width, WORD * lanes)
    across_batch = members / round_up(members, WORD) * width / round_up(width, lanes)
    # With fewer groups than it runs at once, part of the device is idle.
    along_rows *= min(members, backend.groups_at_once)
    across_batch *= min(ceil_div(members, WORD), backend.groups_at_once)
    return "batch" if across_batch > along_rows else "rows"
