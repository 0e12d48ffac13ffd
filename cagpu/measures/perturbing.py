"""The spread of damage: how far the change of one cell reaches."""

from typing import Any

import numpy as np

from cagpu.arrays import handed_back
from cagpu.evolution.arguments import Rules, prepare
from cagpu.evolution.functions import evolve
from cagpu.measures.grids import activity
from cagpu.seeds import Seed, resolve_seed
from cagpu_backends.protocol import Array, Backend


def damage(grid: Any, rule: Rules, steps: int = 100, *, seed: Seed = None, **options: Any) -> Any:
    """The share of cells that changing the middle one has changed after some steps.

    Parameters
    ----------
    grid, rule, steps, seed, **options
        As in `evolve`. Both runs get the same noise.

    Returns
    -------
    float, or array with the shape of `evolve`'s batch
    """
    start = {key: options[key] for key in ("boundary", "paired", "inputs") if key in options}
    spec, state = prepare(grid, rule, seed=(seed := resolve_seed(seed)), **start)
    with spec.backend.active():
        # With a list of rules the first members are the grids as they were given.
        grids = state.cells.select(np.arange(spec.stream_count)).read_all()
        twins = damaged(spec.backend, grids).reshape(np.shape(grid))
    twins = handed_back(twins, spec.tensor_device)
    results = (evolve(each, rule, steps, seed=seed, **options) for each in (grid, twins))
    return activity(*results, ndim=spec.ndim)


def damaged(backend: Backend, cells: Array) -> Array:
    """A copy of `cells[member, *space]` in which each middle cell has died, or become 1."""
    middle = (slice(0, None), *(slice(n // 2, n // 2 + 1) for n in cells.shape[1:]))
    return backend.assign(cells.copy(), middle, (cells[middle] == 0).astype(np.uint8))
