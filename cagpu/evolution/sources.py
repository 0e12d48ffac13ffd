"""Users' grids and masks as sources of cells for a setting."""

import math
from typing import Any

import numpy as np

from cagpu.arrays import as_cells, check_int
from cagpu.evolution.box import Contents
from cagpu.evolution.ensemble import Start, picking
from cagpu.evolution.setting import GENERATION_BITS, Setting
from cagpu.evolution.windows import Source
from cagpu.seeds import check_counter
from cagpu_backends.protocol import Array, Backend


def checked_cells(backend: Backend, setting: Setting, grid: Array) -> Array:
    """Check a grid against the rules that will run on it; return `(grids, *space)` bytes."""
    rules, ndim = setting.rules, len(setting.boundary)
    owner = setting.fewest_states
    if setting.listed and grid.shape[:-ndim] == setting.batch:
        cells = as_cells(backend, grid)
        highest = cells.reshape(len(rules), -1).max(axis=1)
        if backend.is_traced(highest):
            is_wrong = (highest > np.array([each.states - 1 for each in rules])).any()
            message = "grid holds a value that is no state of its rule."
            return backend.failing_if(is_wrong, message, cells).reshape(-1, *grid.shape[-ndim:])
        for state, each in zip(highest.tolist(), rules, strict=True):
            if state >= each.states:
                raise ValueError(
                    f"grid holds state {state} for {each}, which has states 0 to {each.states - 1}."
                )
    else:
        cells = as_cells(backend, grid, owner.states, owner)
    return cells.reshape(-1, *grid.shape[-ndim:])


def repeating(backend: Backend, source: Source, grids: int, members: int) -> Source:
    """Give every rule of a list the same `grids`."""
    return source if grids == members else picking(backend, source, np.arange(members) % grids)


def checked_mask(backend: Backend, setting: Setting, frozen: Any, shape: tuple[int, ...]) -> Array:
    """Broadcast a mask of frozen cells to a grid's shape; return `(grids, *space)` bytes."""
    if "unbounded" in setting.boundary:
        raise ValueError("frozen needs a finite grid, but a boundary is 'unbounded'.")
    mask = as_cells(backend, frozen, 2, "a mask", "frozen")
    try:
        mask = backend.xp.broadcast_to(mask, shape)
    except ValueError:
        raise ValueError(
            f"frozen has shape {mask.shape}, which does not broadcast to the grid's {shape}."
        ) from None
    return mask.reshape(-1, *shape[-len(setting.boundary) :]).copy()


def frozen_source(
    backend: Backend, setting: Setting, frozen: Any, shape: tuple[int, ...]
) -> Source | None:
    """A user's mask for grids of `shape`, if there is one, for every member of a setting."""
    if frozen is None:
        return None
    with backend.active():
        mask = checked_mask(backend, setting, frozen, shape)
    return repeating(backend, mask.__getitem__, len(mask), setting.members)


def contents_of(
    backend: Backend,
    setting: Setting,
    shape: tuple[int, ...],
    source: Source,
    seed: Any,
    generation: Any,
    frozen: Any,
    origin: Any,
    memory_limit: int,
) -> Contents:
    """Check the rest of a simulation's arguments. `source` has the grids of `shape`."""
    space = shape[-len(setting.boundary) :]
    origin = (
        (0,) * len(space)
        if origin is None
        else tuple(check_int("origin", n, -1 << 62) for n in np.atleast_1d(origin).tolist())
    )
    if len(origin) != len(space):
        raise ValueError(
            f"origin is {origin}; give a coordinate for each of the {len(space)} space axes."
        )
    grids = math.prod(shape[: -len(space)])
    mask = frozen_source(backend, setting, frozen, shape)
    start = Start(seed, check_counter("generation", generation, GENERATION_BITS), origin)
    cells = repeating(backend, source, grids, setting.members)
    return Contents(setting, space, start, cells, mask, check_int("memory_limit", memory_limit, 1))
