"""Advance the members of a batch by different numbers of steps, and put them together again."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cagpu.evolution import pacing
from cagpu.evolution.cells import ArrayCells, Joined
from cagpu.evolution.choosing import universe_for
from cagpu.evolution.spec import RunSpec, State
from cagpu.windows import corner_of, everything, hull, shifted

Share = tuple[State, np.ndarray]
"""The state of some members, and their places in the batch, rising."""


def advanced_by(spec: RunSpec, state: State, steps: np.ndarray) -> list[Share]:
    """Advance each member by its own number of steps. Those with equal numbers share a state."""
    resting, moving = np.flatnonzero(steps == 0), np.flatnonzero(steps)
    shares = [(state.select(resting), resting)] if len(resting) else []
    if not len(moving):
        return shares
    universe = universe_for(spec.select(moving), state.select(moving))
    for count in np.unique(steps[moving]).tolist():
        pacing.advance(universe, state.generation + count - universe.generation)
        arrived = np.flatnonzero(steps[moving] == count)
        own = universe.state().select(arrived)
        if count < steps.max():  # the universe goes on, so its cells are copied
            own = replace(own, cells=ArrayCells(spec.backend, own.cells.read_all()))
        shares.append((own, moving[arrived]))
    return shares


def rejoin(shares: Sequence[Share], like: State) -> State:
    """The state with the cells of all the shares, and with the layers and generation of `like`."""
    places = [shifted(everything(state.cells.space), state.origin) for state, _ in shares]
    box = hull(places)
    assert box
    parts = [
        (state.cells.framed(shifted(box, [-n for n in state.origin])), members)
        for state, members in shares
    ]
    cells = parts[0][0] if len(parts) == 1 else Joined(parts)
    return replace(like, cells=cells, origin=corner_of(box))
