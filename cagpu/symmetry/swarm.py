"""Stochastic diffusion search for symmetry, after Javaheri Javid and others."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cagpu.arrays import check_int, moved_to
from cagpu.seeds import Seed, resolve_seed
from cagpu.symmetry.agents import MOST_SIDE, RECRUITMENTS, SAMPLINGS, iteration, parts
from cagpu.symmetry.centres import Centres, nested
from cagpu.symmetry.exact import scored_centres
from cagpu.symmetry.maps import maps_of, representative
from cagpu.symmetry.scores import Scorer
from cagpu_backends.dispatch import backend_of
from cagpu_backends.layout import ceil_div
from cagpu_backends.memory import require_memory
from cagpu_backends.operations import ONES
from cagpu_backends.protocol import Array

# The largest clusters, which are scored exactly.
_CLUSTERS = 20


@dataclass(frozen=True, repr=False)
class Search:
    """The outcome of a diffusion search. Arrays are on the grid's backend.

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
    symmetry : str
    """

    activity: Array
    centres: Any
    positions: Array
    active: Array
    symmetry: str

    def __repr__(self) -> str:
        best = (
            "a batch" if self.active.ndim > 1 else self.centres[0] if self.centres else "no centre"
        )
        share = float(self.activity[-1].mean())
        agents, iterations = self.active.shape[-1], len(self.activity)
        return f"<{agents} agents, {share:.0%} active after {iterations} iterations: {best}>"


class Swarm:
    """Agents that keep their centres from one grid to the next. See `diffusion_search`."""

    # So that assigning to a misspelt attribute is an error.
    __slots__ = (
        "_done",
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
        maps_of(symmetry)
        for name, value, choices in (
            ("recruitment", recruitment, RECRUITMENTS),
            ("sampling", sampling, SAMPLINGS),
        ):
            if value not in choices:
                raise ValueError(f"{name} is {value!r}; choose one of {choices}.")
        self.symmetry, self.recruitment, self.sampling = symmetry, recruitment, sampling
        self.agents = None if agents is None else check_int("agents", agents, 1)
        self.seed = resolve_seed(seed)
        self._done, self._shape, self._words = 0, (), None

    def search(self, grid: Any, iterations: int = 100) -> Search:
        """Go on searching, on a torus with the shape of any earlier one."""
        backend, iterations = backend_of(grid), check_int("iterations", iterations, 1, 31)
        with backend.active():
            scorer = Scorer(grid, self.symmetry)
            members, (height, width) = len(scorer.grids), scorer.shape
            count = self.agents or ceil_div(height * width, 4)
            if max(height, width) > MOST_SIDE or members * max(count, height * width) >= 1 << 31:
                raise ValueError(
                    f"A search takes {MOST_SIDE:,} cells a side, and under 2**31 cells and agents "
                    "in all."
                )
            if self._words is not None and self._shape != (*scorer.batch, height, width):
                raise ValueError(
                    f"The swarm is on grids of shape {self._shape}, not "
                    f"{(*scorer.batch, height, width)}."
                )
            require_memory(
                backend,
                64 * members * count,
                f"A swarm of {members * count:,} agents",
                "Use fewer.",
            )
            words = (
                backend.xp.zeros(members * count, np.uint32)
                if self._words is None
                else moved_to(backend, self._words)
            )
            program = iteration(self.symmetry, self.recruitment, self.sampling)
            tables = self._tables(scorer, count)
            most, counts = max(1, backend.chunk_cells // 32 // len(words)), []
            for done in range(0, iterations, most):
                scalars = [
                    self.seed & ONES,
                    self.seed >> 32,
                    self._done + done & ONES,
                    height,
                    width,
                    count,
                ]
                rounds = backend.map(
                    program, words, min(most, iterations - done), tables, backend.scalars(scalars)
                )
                counts.append(
                    (rounds >> 31).reshape(len(rounds), members, count).sum(axis=2, dtype=np.uint32)
                )
                words = rounds[-1].copy()
            self._done = self._done + iterations
            self._shape = (*scorer.batch, height, width)
            self._words = words
            words = words.reshape(*scorer.batch, count)
            activity = backend.xp.concatenate(counts) / count
            with backend.precise():
                centres = [
                    _clusters(scorer, i, own)
                    for i, own in enumerate(backend.to_numpy(words).reshape(members, count))
                ]
            positions = backend.xp.stack(parts(words), axis=-1) / 2
            return Search(
                activity.reshape(-1, *scorer.batch),
                nested(centres, scorer.batch),
                positions,
                words >> 31 != 0,
                self.symmetry,
            )

    def follow(
        self, source: Any, iterations: int = 20, *, steps: int | None = None, every: int = 1
    ) -> Iterator[Search]:
        """Search each frame of a history, or a `Simulation` now and over its next `steps`."""
        if hasattr(source, "advance") == (steps is None):
            raise ValueError("Give `steps` with a Simulation, and none with a history.")
        every = check_int("every", every, 1)
        if steps is None:
            return (self.search(frame, iterations) for frame in source[::every])
        frames = range(check_int("steps", steps) // every + 1)
        return (
            self.search(source.advance(every * (frame > 0)).grid, iterations) for frame in frames
        )

    def _tables(self, scorer: Scorer, count: int) -> list[Array]:
        """The tables that `agents` names."""
        backend, members = scorer.backend, np.arange(len(scorer.grids))
        tables = [np.repeat(members, count)]
        if self.sampling == "informed":
            grids = backend.to_numpy(scorer.grids)
            foreground = grids != scorer.tally.argmax(axis=1).astype(np.uint8)[:, None, None]
            foreground[scorer.chance == 1, 0, 0] = (
                True  # the agents of a uniform grid need a cell too
            )
            member, row, column = np.nonzero(foreground)
            kinds = member * 256 + grids[foreground]
            order = np.argsort(kinds, kind="stable")
            alike = np.bincount(kinds)
            cells = np.bincount(member)
            tables += [np.repeat(each, count) for each in (np.cumsum(cells) - cells, cells)]
            tables += [
                (row << 16 | column)[order],
                *(np.repeat(each, alike) for each in (np.cumsum(alike) - alike, alike)),
            ]
        return [
            scorer.grids.ravel(),
            *(backend.asarray(table.astype(np.uint32)) for table in tables),
        ]


def _clusters(scorer: Scorer, member: int, words: np.ndarray) -> Centres:
    places, counts = np.unique(words[words >> 31 != 0], return_counts=True)
    rows, columns = representative(scorer.symmetry, scorer.shape, *parts(places.astype(np.int64)))
    maps, which = np.unique(rows << 16 | columns, return_inverse=True)
    counts = np.bincount(which, counts).astype(int)
    largest = np.argsort(-counts, kind="stable")[:_CLUSTERS]
    found = scored_centres(scorer, member, *parts(maps[largest]), counts[largest].tolist())
    return Centres(sorted(found, key=lambda centre: -centre.score))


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
    recruitment : {"passive", "context_free", "context_sensitive"}
        An active agent stays; or leaves on meeting any active one; or one at its own centre.
    sampling : {"informed", "uniform"}
        Draw centres between foreground cells and test foreground cells; or, as published, draw both
        from all whole cells.
    seed : int, numpy.random.Generator or None
    """
    swarm = Swarm(symmetry, agents=agents, recruitment=recruitment, sampling=sampling, seed=seed)
    return swarm.search(grid, iterations)
