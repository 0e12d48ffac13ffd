"""Random grids. A soup is noise on an empty grid, drawn from a stream of its own."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from cagpu.arrays import as_shape
from cagpu.evolution import forms
from cagpu.evolution.cells import Cells
from cagpu.evolution.engine import Engine
from cagpu.rules.checks import checked_states, probability
from cagpu.rules.convolution import convolve_step
from cagpu.rules.lookups import Sums
from cagpu.rules.update import SOUP, Chance, Update
from cagpu.seeds import Seed, resolve_seed
from cagpu.windows import pieces, shape_of
from cagpu_backends.convention import stencil_scalars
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
    soup = SoupCells(device, flat, density, checked_states(states), resolve_seed(seed))
    with device.active():
        grid = device.empty(flat)
        for window in pieces(flat, device.chunk_cells):
            grid = device.assign(grid, window, soup.read(window))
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


class SoupCells(Cells):
    """A soup, each window of which is drawn when it is read. Its rows must be consecutive."""

    def __init__(
        self, backend: Backend, shape: tuple[int, ...], density: float, states: int, seed: Any
    ) -> None:
        super().__init__(backend, shape)
        self._density, self._states, self._seed = probability("density", density), states, seed

    def read(self, window: Window) -> Array:
        backend, shape = self.backend, shape_of(window)
        if not self._density:
            return backend.xp.zeros(shape, np.uint8)
        # A draw depends on the cell's column, and on its row as counted through the whole batch.
        first_row = int(np.ravel_multi_index([part.start for part in window[:-1]], self.shape[:-1]))
        rows = math.prod(shape[:-1])
        if backend.splits_rows:
            space = shape[1:]
        elif rows > 1:  # which threads then share
            space = (rows, shape[-1])
        else:
            space = shape[-1:]
        origin = (*[0] * len(space), first_row, window[-1].start)[-len(space) :]
        scalars = backend.scalars(
            stencil_scalars(seed=self._seed, generation=0, origin=origin, lengths=space)
        )
        update = _update(len(space), self._states, self._density)
        if forms.is_tiny(backend, update, math.prod(shape), 1) and not first_row:
            empty = backend.xp.zeros((1, *space), np.uint8)
            return convolve_step(backend, update, empty, ["fixed"] * len(space), scalars).reshape(
                shape
            )
        streams = np.array([first_row if rows == 1 else 0])
        densities = np.array([self._density])
        return _drawn(backend, space, self._states, densities, scalars, streams).reshape(shape)


def soups(
    backend: Backend, space: tuple[int, ...], states: int, densities: np.ndarray, seeds: np.ndarray
) -> Array:
    """A batch of what `random_grid` gives for each density with its own seed."""
    numbers = stencil_scalars(seed=0, generation=0, origin=[0] * len(space), lengths=space)
    streams = np.zeros(len(seeds), int)
    grids = _drawn(backend, space, states, densities, backend.scalars(numbers), streams, seeds)
    return grids * backend.asarray(densities > 0).reshape(-1, *[1] * len(space))


def _drawn(
    backend: Backend,
    space: tuple[int, ...],
    states: int,
    densities: np.ndarray,
    scalars: Array,
    streams: np.ndarray,
    seeds: np.ndarray | None = None,
) -> Array:
    """Take one step of noise on empty grids, each with its own density."""
    # With two densities at least, they are data, and one kernel serves them all.
    distinct, which = np.unique([*densities, 0.25, 1], return_inverse=True)
    engine = Engine(
        backend,
        [_update(len(space), states, density) for density in distinct.tolist()],
        space=space,
        boundary=("fixed",) * len(space),
        packing="bytes",
        rule_indices=which[: len(densities)],
        streams=streams,
        seeds=seeds,
    )
    engine.stencil.advance(1, scalars)
    return engine.stencil.read(())[0]


@lru_cache(maxsize=64)
def _update(ndim: int, states: int, density: float) -> Update:
    nothing = Sums((), np.zeros(states, np.uint8), np.zeros((1, 1), np.uint8))
    return Update(ndim, states, nothing, chances=(Chance.of("noise", density, SOUP),))
