"""Random grids. A soup is noise on an empty grid, drawn from a stream of its own."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from cagpu.arrays import as_shape
from cagpu.evolution import forms
from cagpu.evolution.convolution import convolve_step
from cagpu.evolution.engine import Engine
from cagpu.evolution.windows import Source, pieces, shape_of
from cagpu.rules.checks import checked_states, probability
from cagpu.rules.lookups import Sums
from cagpu.rules.update import SOUP, Chance, Update
from cagpu.seeds import Seed, resolve_seed, scalars
from cagpu_backends.dispatch import backend_named, backend_of, is_traced
from cagpu_backends.memory import require_memory
from cagpu_backends.protocol import Array, Backend, Window


def random_grid(
    shape: Any, *, density: float = 0.5, states: int = 2, seed: Seed = None, backend: str = "auto"
) -> Array:
    """Make a random grid.

    Parameters
    ----------
    shape : int or tuple of int
    density : float
        The probability that a cell is not 0. The other states are equally likely.
    states : int
    seed : int, numpy.random.Generator or None
        One number gives the same grid on every backend. None draws a fresh one.
    backend : {"auto", "numpy", "cupy", "jax"}

    Returns
    -------
    uint8 array of that shape
    """
    shape, device = as_shape(shape), backend_for_soup(backend, seed, None, (), 1)
    require_memory(
        device, math.prod(shape), f"A grid of shape {shape}", "Simulation.random keeps it packed."
    )
    flat = (1, math.prod(shape[:-1]), shape[-1])
    source = soup(device, flat, density, checked_states(states), resolve_seed(seed))
    with device.active():
        grid = device.empty(flat)
        for window in pieces(flat, device.chunk_cells):
            grid = device.assign(grid, window, source(window))
        return grid.reshape(shape)


def backend_for_soup(
    name: str, seed: Seed, sharding: Any, space: tuple[int, ...], grids: int
) -> Backend:
    """The backend of that name. A traced seed or a sharding settles "auto"."""
    if sharding is None:
        return backend_of(seed) if name == "auto" and is_traced(seed) else backend_named(name)
    if grids > 1:
        raise ValueError(f"sharding is for the rows of one grid, not for a batch of {grids}.")
    return backend_named("jax" if name == "auto" else name).sharded(sharding, space)


def soup(
    backend: Backend, shape: tuple[int, ...], density: float, states: int, seed: Any
) -> Source:
    """The soup of `(members, *space)` cells, for windows whose rows are consecutive."""
    density = probability("density", density)

    def read(window: Window) -> Array:
        size = shape_of(window)
        if not density:
            return backend.xp.zeros(size, np.uint8)
        row = int(np.ravel_multi_index([part.start for part in window[:-1]], shape[:-1]))
        rows = math.prod(size[:-1])
        # Threads share the rows of a grid, or the columns of a single row.
        space = size[1:] if backend.splits_rows else (rows, size[-1]) if rows > 1 else size[-1:]
        update = _update(len(space), states, density)
        boundary = ("fixed",) * len(space)
        place = scalars(
            backend, seed, 0, (*[0] * len(space), row, window[-1].start)[-len(space) :], space
        )
        if forms.is_tiny(backend, update, math.prod(size), 1) and not row:
            empty = backend.xp.zeros((1, *space), np.uint8)
            return convolve_step(backend, update, empty, boundary, place).reshape(size)
        engine = _engine(backend, space, states, np.array([density]), np.array([row * (rows == 1)]))
        engine.stencil.advance(1, place)
        return engine.stencil.read(()).reshape(size)

    return read


def soups(
    backend: Backend, space: tuple[int, ...], states: int, densities: np.ndarray, seeds: np.ndarray
) -> Array:
    """A batch of what `random_grid` gives for each density with its own seed."""
    engine = _engine(backend, space, states, densities, np.zeros(len(seeds), int), seeds)
    engine.stencil.advance(1, scalars(backend, 0, 0, [0] * len(space), space))
    return engine.stencil.read(())[0] * backend.asarray(densities > 0).reshape(
        -1, *[1] * len(space)
    )


def _engine(
    backend: Backend,
    space: tuple[int, ...],
    states: int,
    densities: np.ndarray,
    streams: np.ndarray,
    seeds: np.ndarray | None = None,
) -> Engine:
    # With two densities at least, they are data, and one kernel serves them all.
    distinct, which = np.unique([*densities, 0.25, 1], return_inverse=True)
    updates = [_update(len(space), states, density) for density in distinct.tolist()]
    return Engine(
        backend,
        updates,
        which[: len(densities)],
        streams,
        space,
        ("fixed",) * len(space),
        seeds=seeds,
    )


@lru_cache(maxsize=64)
def _update(ndim: int, states: int, density: float) -> Update:
    nothing = Sums((), np.zeros(states, np.uint8), np.zeros((1, 1), np.uint8))
    return Update(ndim, states, nothing, chances=(Chance.of("noise", density, SOUP),))
