"""Watch a simulation as it advances. Frames are recorded natively and measured many at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cagpu.arrays import to_numpy
from cagpu.evolution.box import Frames
from cagpu.evolution.filming import frames_of
from cagpu.evolution.pacing import progress_bar
from cagpu.evolution.simulation import Simulation
from cagpu.measures.grids import activity, bounding_box
from cagpu.measures.named import checked_measures, measured
from cagpu.rules.threefry import threefry
from cagpu_backends.layout import WORD
from cagpu_backends.protocol import Array, Backend

CONDITIONS = ("extinct", "still", "cycling")


def record(
    sim: Simulation, measures: Any, steps: int, every: int, progress: bool
) -> dict[str, np.ndarray]:
    """See `Simulation.record`. Activity is since the frame before, and NaN at first."""
    unbounded = "unbounded" in sim.boundary
    named = checked_measures(measures, ("activity",))
    if unbounded and "activity" in named.values():
        raise ValueError("'activity' is a share of a finite grid, and a boundary is 'unbounded'.")
    # A user's function may look at the simulation, which must then be at the frame it is given.
    one_by_one = unbounded or any(map(callable, named.values()))
    bar = progress_bar(total=steps // every + 1, unit="frame", disable=not progress)
    with sim._working() as box, bar:
        first, xp, before = sim.generation, box.backend.xp, None
        values: dict[str, list[np.ndarray]] = {name: [] for name in named}
        for cells in (
            _grids(sim, steps, every)
            if one_by_one
            else (each.cells for each in frames_of(sim, steps, every))
        ):
            grids = cells.reshape(-1, *cells.shape[2:])
            parts = _in_own_boxes(grids, sim.boundary) if unbounded else [grids]
            for name, measure in named.items():
                if measure != "activity":
                    values[name] += [measured(measure, part) for part in parts]
                elif before is None:
                    values[name].append(np.full(cells.shape[1], np.nan))
                else:
                    earlier = xp.concatenate([before, cells[:-1]])
                    values[name].append(
                        to_numpy(activity(earlier, cells, ndim=cells.ndim - 2)).ravel()
                    )
            before = cells[-1:]
            bar.update(len(cells))
        sim.advance(steps % every, progress=False)
    batch = box.setting.batch
    columns = {name: np.concatenate(parts).reshape(-1, *batch) for name, parts in values.items()}
    return {"generation": np.arange(first, first + steps + 1, every), **columns}


def _grids(sim: Simulation, steps: int, every: int) -> Iterator[Array]:
    """Advance, and give each frame by itself."""
    for frame in range(steps // every + 1):
        grid = sim.advance(every * (frame > 0), progress=False).grid
        yield grid.reshape(1, -1, *grid.shape[-len(sim.boundary) :])


def _in_own_boxes(grids: Array, boundary: tuple[str, ...]) -> list[Array]:
    """Cut each grid of a batch down to its own live cells, along the unbounded axes."""
    parts = []
    for member, box in enumerate(to_numpy(bounding_box(grids, ndim=len(boundary))).tolist()):
        window = [
            slice(start, max(stop, 1)) if kind == "unbounded" else slice(None)
            for (start, stop), kind in zip(box, boundary, strict=True)
        ]
        parts.append(grids[(slice(member, member + 1), *window)])
    return parts


def advance_until(sim: Simulation, condition: str, most_steps: int, progress: bool) -> Any:
    """See `Simulation.advance_until`. Grids are compared by 64-bit fingerprints."""
    if condition not in CONDITIONS:
        raise ValueError(f"condition is {condition!r}; choose one of {CONDITIONS}.")
    with sim._working() as box, progress_bar(total=most_steps + 1, disable=not progress) as bar:
        setting, first = box.setting, sim.generation
        if condition != "extinct" and any(rule.is_random for rule in setting.rules):
            raise ValueError(
                f"A grid under a random rule is never {condition} for good; wait for 'extinct'."
            )
        # A block rule is back where it was only in the same phase.
        phases = [2 if rule.has_blocks or box.plane.changes else 1 for rule in setting.rules]
        lags = np.repeat(phases, setting.members // len(setting.rules))
        planes = max((rule.states - 1).bit_length() for rule in setting.rules)
        times, prints = np.full(setting.members, np.nan), np.zeros((0, setting.members), np.uint64)
        for frames in frames_of(sim, most_steps):
            bar.update(len(frames.cells))
            new = _fingerprints(box.backend, frames, planes)
            prints = np.concatenate([prints if condition == "cycling" else prints[-2:], new])
            for lag in set(phases):
                waiting = np.flatnonzero(np.isnan(times) & (lags == lag))
                met = _met(condition, prints[:, waiting], len(new), lag)
                times[waiting] = np.where(
                    met.any(axis=0), frames.generations[0] + met.argmax(axis=0), np.nan
                )
            if not np.isnan(times).any():
                if (last := int(times.max())) != sim.generation and last >= first:
                    sim._box = sim._box.back_at(frames, last)
                break
    return times.reshape(setting.batch) if setting.batch else times.item()


def _met(condition: str, prints: np.ndarray, count: int, lag: int) -> np.ndarray:
    """Whether the condition holds in each of the last `count` frames of `prints[frame, member]`."""
    met = prints == 0 if condition == "extinct" else np.zeros(prints.shape, bool)
    if condition == "still":
        met[lag:] = (prints[lag:] == prints[:-lag]) & (prints[lag:] == prints[lag - 1 : -1])
    elif condition == "cycling":
        prints = prints + (np.arange(len(prints), dtype=np.uint64) % lag)[:, None]
        # Once a grid has recurred, so does every later one: the last frame tells if there is a
        # cycle.
        for member in np.flatnonzero((prints[:-1] == prints[-1]).any(axis=0)):
            met[len(np.unique(prints[:, member])) :, member] = True
    return met[-count:]


def _fingerprints(backend: Backend, frames: Frames, planes: int) -> np.ndarray:
    """`[frame, member]`: a sum over words, keyed by where they lie. Empty ones add 0."""
    cells, skipped = frames.cells, frames.origin[-1] % WORD
    cells = (
        backend.xp.pad(cells, [(0, 0)] * (cells.ndim - 1) + [(skipped, 0)]) if skipped else cells
    )
    words = backend.pack(cells, cells.ndim - 1, planes)
    starts = (0, *frames.origin[:-1], frames.origin[-1] // WORD)
    keys = np.zeros((2, *[1] * (words.ndim - 2)), np.uint32)
    for axis, indices in enumerate(np.indices((planes, *words.shape[3:]), sparse=True)):
        keys = keys + np.array(
            threefry(
                (np.uint32(axis), 0),
                ((indices + starts[axis]).astype(np.uint32), np.zeros(1, np.uint32)),
            )
        )
    halves = []
    for key in keys:
        placed = backend.asarray(key[:, None, None])
        mixed = (_mixed(words ^ placed) ^ _mixed(placed)).reshape(*words.shape[:3], -1)
        halves.append(backend.to_numpy(mixed.sum(axis=(0, 3), dtype=np.uint32)).astype(np.uint64))
    return halves[0] << 32 | halves[1]


def _mixed(words: Array) -> Array:
    """A one-to-one scramble in which each bit reaches all the others."""
    words = (words ^ words >> 16) * 0x21F0AAAD
    words = (words ^ words >> 15) * 0x735A2D97
    return words ^ words >> 15
