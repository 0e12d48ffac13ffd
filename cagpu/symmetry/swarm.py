"""Stochastic diffusion search for symmetry, after Javaheri Javid and others."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cagpu.arrays import check_int, handed_back, moved_to, to_numpy
from cagpu.seeds import Seed, resolve_seed
from cagpu.symmetry.agents import (
    MOST_SIDE,
    RECRUITMENTS,
    SAMPLINGS,
    active_bit,
    iteration_program,
    pack_position,
    scalars_for,
    tables_for,
    unpack_position,
)
from cagpu.symmetry.centres import Centres, nest_like_batch, score_centres
from cagpu.symmetry.maps import maps_of, representative
from cagpu.symmetry.scores import Scorer
from cagpu_backends.dispatch import backend_of
from cagpu_backends.layout import ceil_div
from cagpu_backends.memory import require_memory
from cagpu_backends.protocol import Array
from cagpu_backends.tensors import tensor_device

# How many of the largest clusters are scored exactly, each at the cost of a pass over the grid.
_SCORED_CLUSTERS = 20


@dataclass(frozen=True, repr=False)
class Search:
    """The outcome of a diffusion search. Arrays are of the grid's kind, on its device.

    Attributes
    ----------
    activity : array of shape (iterations, *batch)
        The share of active agents after each test.
    centres : list, or nested lists for a batch
        The largest clusters by exact score, each with `position`, `score` and `agents`.
    positions : array of shape (*batch, agents, 2)
        Each agent's centre. Informed agents hold one for each map, which may be half a grid from
        where `centres` places it, or elsewhere on a mirror's line.
    active : bool array of shape (*batch, agents)
        Whether each agent passed its last test.
    symmetry : str
        The kind that was sought.
    """

    activity: Array
    centres: Any
    positions: Array
    active: Array
    symmetry: str

    def __repr__(self) -> str:
        if self.active.ndim > 1:
            best = "a batch"
        else:
            best = self.centres[0] if self.centres else "no centre"
        agents = self.active.shape[-1]
        iterations = len(self.activity)
        share = float(to_numpy(self.activity[-1]).mean())
        return f"<{agents} agents, {share:.0%} active after {iterations} iterations: {best}>"


class Swarm:
    """Agents that keep their centres from one grid to the next. See `diffusion_search`.

    Parameters
    ----------
    symmetry, agents, recruitment, sampling, seed
        As in `diffusion_search`.
    """

    # So that assigning to a misspelt attribute is an error.
    __slots__ = (
        "_iterations_done",
        "_shape",
        "_words",
        "agents",
        "recruitment",
        "sampling",
        "seed",
        "symmetry",
    )

    def __init__(
        self,
        symmetry: str = "point",
        *,
        agents: int | None = None,
        recruitment: str = "passive",
        sampling: str = "informed",
        seed: Seed = None,
    ) -> None:
        maps_of(symmetry)  # refuses an unknown one
        if recruitment not in RECRUITMENTS:
            raise ValueError(f"recruitment is {recruitment!r}; choose one of {RECRUITMENTS}.")
        if sampling not in SAMPLINGS:
            raise ValueError(f"sampling is {sampling!r}; choose one of {SAMPLINGS}.")
        self.symmetry = symmetry
        self.recruitment = recruitment
        self.sampling = sampling
        self.agents = None if agents is None else check_int("agents", agents, 1)
        self.seed = resolve_seed(seed)
        self._iterations_done = 0
        self._shape: tuple[int, ...] = ()
        self._words: Array = None
        """A word for each agent of each grid, from the first search on."""

    def search(self, grid: Any, iterations: int = 100) -> Search:
        """Go on searching, on a torus with the shape of any earlier one.

        Parameters
        ----------
        grid : array of shape (..., rows, columns)
        iterations : int
            How often each agent polls another and tests its centre.

        Returns
        -------
        Search
            As from `diffusion_search`.
        """
        backend = backend_of(grid)
        device = tensor_device(grid)
        iterations = check_int("iterations", iterations, 1, bits=31)
        with backend.active():
            scorer = Scorer(grid, self.symmetry)
            height, width = scorer.shape
            agents = self.agents or ceil_div(height * width, 4)
            self._require_room(scorer, agents)
            activity = self._iterate(scorer, agents, iterations) / agents

            by_grid = backend.to_numpy(self._words).reshape(-1, agents)
            with backend.precise():
                centres = [_clusters(scorer, member, own) for member, own in enumerate(by_grid)]
            words = self._words.reshape(*scorer.batch, agents)
            positions = backend.xp.stack(unpack_position(words), axis=-1) / 2
            return Search(
                activity=handed_back(activity.reshape(iterations, *scorer.batch), device),
                centres=nest_like_batch(centres, scorer.batch),
                positions=handed_back(positions, device),
                active=handed_back(active_bit(words) != 0, device),
                symmetry=self.symmetry,
            )

    def follow(
        self, source: Any, iterations: int = 20, *, steps: int | None = None, every: int = 1
    ) -> Iterator[Search]:
        """Search each frame of a history, or a `Simulation` now and over its next `steps`.

        Parameters
        ----------
        source : array of shape (frames, ..., rows, columns), or Simulation
            A simulation is advanced as the results are taken.
        iterations : int
            For each frame.
        steps : int, optional
            The generations to run; for a simulation only.
        every : int
            Search one frame in so many.

        Yields
        ------
        Search
            One for each frame that is searched.
        """
        is_simulation = hasattr(source, "advance")
        if is_simulation != (steps is not None):
            raise ValueError("Give `steps` with a Simulation, and none with a history.")
        every = check_int("every", every, 1)
        if is_simulation:
            frames = _frames_of(source, check_int("steps", steps), every)
        else:
            frames = source[::every]
        return (self.search(frame, iterations) for frame in frames)

    def _require_room(self, scorer: Scorer, agents: int) -> None:
        """Refuse grids that are too large, or unlike those that the agents are on."""
        members, height, width = scorer.grids.shape
        if max(height, width) > MOST_SIDE or members * max(agents, height * width) >= 1 << 31:
            raise ValueError(
                f"A search takes {MOST_SIDE:,} cells a side, and under 2**31 cells and agents "
                "in all."
            )
        shape = (*scorer.batch, height, width)
        if self._words is not None and shape != self._shape:
            raise ValueError(f"The swarm is on grids of shape {self._shape}, not {shape}.")
        total = members * agents
        require_memory(scorer.backend, 64 * total, f"A swarm of {total:,} agents", "Use fewer.")

    def _iterate(self, scorer: Scorer, agents: int, iterations: int) -> Array:
        """Move the swarm on, and return the number of active agents as `[iteration, grid]`."""
        backend = scorer.backend
        members = len(scorer.grids)
        if self._words is None:
            words = backend.xp.zeros(members * agents, np.uint32)
        else:
            words = moved_to(backend, self._words)
        program = iteration_program(self.symmetry, self.recruitment, self.sampling)
        tables = tables_for(scorer, agents, self.sampling)

        # The driver returns the agents after every iteration, so it runs few at a time.
        most_at_once = max(1, backend.chunk_cells // 32 // len(words))
        active_counts = []
        for done in range(0, iterations, most_at_once):
            count = min(most_at_once, iterations - done)
            scalars = scalars_for(scorer, agents, self.seed, self._iterations_done + done)
            history = backend.map(program, words, count, tables, scalars)
            are_active = active_bit(history).reshape(count, members, agents)
            active_counts.append(are_active.sum(axis=2, dtype=np.uint32))
            words = history[-1].copy()

        self._iterations_done += iterations
        self._shape = (*scorer.batch, *scorer.shape)
        self._words = words
        return backend.xp.concatenate(active_counts)


def _frames_of(simulation: Any, steps: int, every: int) -> Iterator[Array]:
    yield simulation.grid
    for _ in range(steps // every):
        yield simulation.advance(every).grid


def _clusters(scorer: Scorer, member: int, words: np.ndarray) -> Centres:
    """Group the active agents of one grid by their map, and score the largest groups."""
    active, agents_by_word = np.unique(words[active_bit(words) != 0], return_counts=True)
    rows, columns = unpack_position(active.astype(np.int64))
    rows, columns = representative(scorer.symmetry, scorer.shape, rows, columns)
    clusters, cluster_of_word = np.unique(pack_position(rows, columns), return_inverse=True)
    sizes = np.bincount(cluster_of_word, weights=agents_by_word).astype(int)

    largest = np.argsort(-sizes, kind="stable")[:_SCORED_CLUSTERS]
    rows, columns = unpack_position(clusters[largest])
    centres = score_centres(scorer, member, rows, columns, agents=sizes[largest].tolist())
    return Centres(sorted(centres, key=lambda centre: -centre.score))


def diffusion_search(
    grid: Any,
    symmetry: str = "point",
    *,
    agents: int | None = None,
    iterations: int = 100,
    recruitment: str = "passive",
    sampling: str = "informed",
    seed: Seed = None,
) -> Search:
    """Let a swarm find centres of symmetry on a torus. `find_symmetry` is exact, and quicker.

    Parameters
    ----------
    grid : array of shape (..., rows, columns)
    symmetry : str
        As in `symmetry_map`.
    agents : int, optional
        For each grid; a quarter of its cells by default.
    iterations : int
        How often each agent polls another and tests its centre.
    recruitment : {"passive", "context_free", "context_sensitive"}
        An active agent stays; or leaves on meeting any active one; or one at its own centre.
    sampling : {"informed", "uniform"}
        Draw centres between foreground cells and test foreground cells; or, as published, draw both
        from all whole cells.
    seed : int, numpy.random.Generator or None
        One seed gives the same agents on every backend.

    Returns
    -------
    Search
        With `centres`, best first; `activity`, of shape (iterations, ...); `positions`, of shape
        (..., agents, 2); and `active`, of shape (..., agents).
    """
    swarm = Swarm(symmetry, agents=agents, recruitment=recruitment, sampling=sampling, seed=seed)
    return swarm.search(grid, iterations)
