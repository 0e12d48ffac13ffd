"""Measure a universe as it advances."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from cagpu.arrays import check_int, to_numpy
from cagpu.evolution import pacing
from cagpu.evolution.dense import Dense
from cagpu.evolution.universe import Sampler, Universe
from cagpu.measures.grids import activity
from cagpu.measures.named import Measure, measured
from cagpu.windows import live_spans
from cagpu_backends.protocol import Array
from cagpu_backends.tallies import Tally

TALLIED = {"population": Tally.LIVE, "density": Tally.LIVE, "activity": Tally.CHANGED}
"""The measures that follow from a tally of the packed cells, on a finite grid."""
# Entries of a sampler's result that are worth one return to Python.
_MOST_TALLIES = 1 << 18
Columns = dict[str, np.ndarray]
"""For each measure, `[frame, member]`."""


def most_tallied_frames(universe: Universe) -> int:
    """How many frames to tally in one call: a power of two, since JAX compiles for each number."""
    return max(1, _MOST_TALLIES >> (len(universe.spec.members) - 1).bit_length())


def from_tallies(measure: str, tallies: np.ndarray, cells: int) -> np.ndarray:
    """One of the `TALLIED` measures, from `[..., Tally]` of grids with so many cells."""
    counts = tallies[..., TALLIED[measure]].astype(np.int64)
    return counts if measure == "population" else counts / cells


def checked_generations(now: int, steps: Any, every: Any) -> tuple[Sequence[int], int]:
    """The generations that `Simulation.record` is asked for, and the one in which it ends."""
    every = check_int("every", every, 1)
    if not np.iterable(steps) or isinstance(steps, str):
        goal = now + check_int("steps", steps)
        return range(now, goal + 1, every), goal
    if every != 1:
        raise ValueError("Give a list of generations, or a number of steps with every=; not both.")
    generations = [check_int("a generation", each) for each in steps]
    if not generations or generations[0] < now or any(a >= b for a, b in pairwise(generations)):
        raise ValueError(
            f"The generations to record are {generations!r:.60}. Give one or more, in rising "
            f"order, from the present generation {now} on."
        )
    return generations, generations[-1]


def record(
    universe: Universe, measures: dict[str, Measure], generations: Sequence[int], progress: bool
) -> Columns:
    """Advance to each of some rising generations, and measure there.

    Activity is since the frame before, and NaN in the first.
    """
    sample, most_frames = _sampler_for(universe, measures)
    runs, parts = list(_even_runs(generations)), list[Columns]()
    if progress and len(runs) > 1:  # each may be too short to show a bar of its own
        runs = pacing.progress_bar(runs, unit="part")
    for first, count, every in runs:
        pacing.advance(universe, first - universe.generation, progress=progress)
        parts += pacing.run(
            universe,
            (count - 1) * every,
            progress=progress,
            sample=sample,
            every=every,
            most_frames=lambda _: most_frames,
        )
    columns = {name: np.concatenate([part[name] for part in parts]) for name in measures}
    for name, measure in measures.items():
        if measure == "activity":
            columns[name][0] = np.nan
    return columns


def _sampler_for(universe: Universe, measures: dict[str, Measure]) -> tuple[Sampler, int]:
    """A sampler that gives `Columns`, and the most frames to ask it for; 0 for one at a time."""
    names = {each if isinstance(each, str) else None for each in measures.values()}
    if isinstance(universe, Dense):
        if names <= set(TALLIED):
            return _tallying(universe, measures), most_tallied_frames(universe)
        # A user's function may look at the simulation, which must then be at the frame it is given.
        return _unpacking(universe, measures), 0 if None in names else universe.frames_at_once()
    if "activity" in names:
        raise ValueError("'activity' is a share of a finite grid, and a boundary is 'unbounded'.")
    if names == {"population"}:
        return _tallying(universe, measures), most_tallied_frames(universe)
    return _unpacking(universe, measures), 0


def _even_runs(generations: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Cut generations into evenly spaced runs: the first of each, its count, and its spacing."""
    if isinstance(generations, range):
        yield generations.start, len(generations), generations.step
        return
    yield generations[0], 1, 1
    for every, pairs in groupby(pairwise(generations), key=lambda pair: pair[1] - pair[0]):
        run = [later for _, later in pairs]
        yield run[0], len(run), every


def _tallying(universe: Universe, measures: dict[str, Any]) -> Sampler:
    take = universe.watch(*(TALLIED[measure] for measure in measures.values()))
    cells = math.prod(universe.shape[1:]) if isinstance(universe, Dense) else 0

    def sample(count: int, every: int) -> Columns:
        tallies = take(count, every)
        return {name: from_tallies(measure, tallies, cells) for name, measure in measures.items()}

    return sample


def _unpacking(universe: Universe, measures: dict[str, Measure]) -> Sampler:
    spec, before = universe.spec, None

    def sample(count: int, every: int) -> Columns:
        nonlocal before
        if count and isinstance(universe, Dense):
            frames = universe.record(count, every, spec.backend.empty((count, *universe.shape)), 0)
        else:
            frames = universe.state().cells.read_all()[None]
        grids = frames.reshape(-1, *frames.shape[2:])
        batches = _in_own_boxes(universe, grids) if spec.unbounded_axes else [grids]
        columns = {}
        for name, measure in measures.items():
            if measure == "activity":
                earlier = spec.backend.xp.concatenate(
                    [frames[:1] if before is None else before, frames[:-1]]
                )
                columns[name] = np.array(to_numpy(activity(earlier, frames, ndim=spec.ndim)))
            else:
                values = [measured(measure, batch, spec.tensor_device) for batch in batches]
                columns[name] = np.concatenate(values).reshape(frames.shape[:2])
        before = frames[-1:]
        return columns

    return sample


def _in_own_boxes(universe: Universe, grids: Array) -> list[Array]:
    """Cut each grid of a batch down to its own live cells, along the unbounded axes."""
    batches = []
    for member, spans in enumerate(live_spans(universe.spec.backend, grids).tolist()):
        window = [
            slice(start, max(stop, 1)) if kind == "unbounded" else slice(None)
            for (start, stop), kind in zip(spans, universe.spec.boundary, strict=True)
        ]
        batches.append(grids[(slice(member, member + 1), *window)])
    return batches
