"""Measures that run a rule: cycles, and the spread of damage."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cagpu.arrays import check_int, moved_to
from cagpu.evolution.filming import frames_of
from cagpu.evolution.functions import evolve, history
from cagpu.evolution.plane import Plane
from cagpu.evolution.setting import Boundary, Rules, Setting, rules_of, setting_for
from cagpu.evolution.simulation import Simulation
from cagpu.evolution.sources import checked_cells
from cagpu.measures.grids import activity
from cagpu.patterns.pattern import Pattern
from cagpu.rules.rule import Rule
from cagpu.seeds import Seed, resolve_seed
from cagpu_backends.dispatch import backend_of
from cagpu_backends.protocol import Array, Backend

# The end of a transient is first bracketed to so many steps. It is even, to keep block phases.
_COARSE = 32


@dataclass(frozen=True)
class Cycle:
    """After `transient` steps, the grid recurs every `period` steps, moved by `displacement`.

    Each is NaN where no cycle was found, and a NumPy array for a batch.
    """

    period: Any
    displacement: Any
    transient: Any


def damage(grid: Any, rule: Rules, steps: int = 100, *, seed: Seed = None, **options: Any) -> Any:
    """The share of cells that changing the middle one has changed after some steps.

    Both runs get the same noise. The options are those of `evolve`.
    """
    backend = backend_of(grid)
    grid, seed = moved_to(backend, grid, "grid"), resolve_seed(seed)
    setting = setting_for(
        rule, grid.shape, options.get("boundary", "periodic"), options.get("paired", False)
    )
    space = grid.shape[-len(setting.boundary) :]
    changed = damaged(backend, checked_cells(backend, setting, grid)).reshape(grid.shape)
    return activity(
        *(evolve(each, rule, steps, seed=seed, **options) for each in (grid, changed)),
        ndim=len(space),
    )


def damaged(backend: Backend, cells: Array) -> Array:
    """A copy of `cells[member, *space]` in which each middle cell has died, or become 1."""
    middle = (slice(0, None), *(slice(n // 2, n // 2 + 1) for n in cells.shape[1:]))
    return backend.assign(cells.copy(), middle, (cells[middle] == 0).astype(np.uint8))


def period(
    grid: Any,
    rule: Rules | None = None,
    steps: int = 1000,
    *,
    longest: int = 100,
    boundary: Boundary | None = None,
    paired: bool = False,
) -> Cycle:
    """Find a cycle of `longest` steps at most that begins within `steps`.

    Along a periodic or unbounded axis the grid may recur in another place. An array is a torus
    by default. A Pattern runs on its own topology and, by default, under its own rule.

    >>> period([[0, 1, 0], [0, 0, 1], [1, 1, 1]], "life", boundary="unbounded")
    Cycle(period=4.0, displacement=(1.0, 1.0), transient=0.0)
    """
    generation = 0
    if isinstance(grid, Pattern):
        rule = (grid.rule or "life") if rule is None else rule
        pattern = grid.with_rule(rules_of(rule)[0][0])
        if boundary is None:
            pattern.require_runnable()
        grid, own_boundary, origin = pattern.on_its_topology()
        boundary, generation = boundary or own_boundary, pattern.generation % 2
        # Blocks are aligned to even coordinates on the plane.
        margins = [
            (n % 2 * (kind == "unbounded"), 0) for n, kind in zip(origin, own_boundary, strict=True)
        ]
        grid = np.pad(grid, [(0, 0)] * (grid.ndim - len(margins)) + margins)
    if rule is None:
        raise TypeError("period needs a rule, unless it is given a Pattern.")
    boundary = boundary or "periodic"
    backend, longest = backend_of(grid), check_int("longest", longest, 1)
    with backend.active():
        grid = moved_to(backend, grid, "grid")
        setting = setting_for(rule, grid.shape, boundary, paired)
        if any(each.is_random for each in setting.rules) or Plane(setting).changes:
            raise ValueError(
                "A cycle needs a deterministic rule that, if unbounded, leaves empty space empty."
            )
        cells, ndim = checked_cells(backend, setting, grid), len(setting.boundary)
        rules = [
            each for each in setting.rules for _ in range(setting.members // len(setting.rules))
        ]
        found = np.full((setting.members, ndim + 2), np.nan)
        together = (
            1
            if "unbounded" in setting.boundary
            else max(1, 4 * backend.chunk_cells // (cells[0].size * (longest + 1)))
        )
        for first in range(0, setting.members, together):
            members = np.arange(first, min(first + together, setting.members))
            starts = cells.take(backend.asarray(members % len(cells)), axis=0)
            found[members] = _cycles(
                backend,
                starts,
                [rules[i] for i in members],
                setting,
                check_int("steps", steps),
                longest,
                generation,
            )
    if not setting.batch:
        return Cycle(found[0, 0].item(), tuple(found[0, 2:].tolist()), found[0, 1].item())
    found = found.reshape(*setting.batch, -1)
    return Cycle(found[..., 0], found[..., 2:], found[..., 1])


def _cycles(
    backend: Backend,
    starts: Array,
    rules: list[Rule],
    setting: Setting,
    steps: int,
    longest: int,
    generation: int,
) -> np.ndarray:
    """For each member: period, transient, and displacement."""
    xp, found = backend.xp, np.full((len(starts), starts.ndim + 1), np.nan)
    kinds = ["periodic" if kind == "unbounded" else kind for kind in setting.boundary]
    sim = Simulation(starts, rules, setting.boundary, paired=True, generation=generation)
    sim.advance(steps)

    def framed(cells: Array, origin: Any, count: int, first: int) -> Array:
        """The next frames, on a torus that is wide enough to stand for the plane."""
        reach = [
            count * max(each.reach) * 2 + 2 if kind == "unbounded" else 0
            for each, kind in zip(rules[:1] * len(kinds), setting.boundary, strict=True)
        ]
        widths = [
            (r + start % 2, r + (start + n) % 2) if r else (0, 0)
            for r, start, n in zip(reach, origin, cells.shape[1:], strict=True)
        ]
        return history(
            xp.pad(cells, [(0, 0), *widths]),
            rules,
            count,
            boundary=kinds,
            paired=True,
            generation=first,
        )

    frames = framed(sim.grid, sim.origin, longest, sim.generation)
    sums = backend.to_numpy(frames.reshape(*frames.shape[:2], -1).sum(axis=2, dtype=np.uint32))
    grains = np.array([2 if each.has_blocks else 1 for each in rules])
    for count in range(1, longest + 1):
        members = np.flatnonzero(
            np.isnan(found[:, 0]) & (sums[count] == sums[0]) & (count % grains == 0)
        )
        if len(members):
            before, after = (frames[t].take(backend.asarray(members), axis=0) for t in (0, count))
            found[members, 2:] = _displacements(backend, before, after, kinds, grains[members])
            found[members[~np.isnan(found[members, 2])], 0] = count
    members = np.flatnonzero(~np.isnan(found[:, 0]))
    if len(members):
        # The start, and the start a period on and moved back, become equal as the cycle begins.
        frames = framed(starts, [0] * len(kinds), int(found[members, 0].max()), generation)
        axes = tuple(range(len(kinds)))
        moves = (
            found[members].clip(-1e9, 1e9)[:, [0, *range(2, found.shape[1])]].astype(int).tolist()
        )
        later = [
            xp.roll(frames[count, i], tuple(-n for n in move), axes)
            for i, (count, *move) in zip(members.tolist(), moves, strict=True)
        ]
        pairs = xp.stack(
            [frames[0].take(backend.asarray(members), axis=0), xp.stack(later)], axis=1
        )
        found[members, 1] = _meetings(
            backend, pairs, [rules[i] for i in members], setting.boundary, steps, generation
        )
    return found


def _displacements(
    backend: Backend, before: Array, after: Array, kinds: list[str], grains: np.ndarray
) -> np.ndarray:
    """The shortest move that turns each grid into the later one, or NaN."""
    space, axes = before.shape[1:], tuple(range(1, before.ndim))
    found = np.where(
        backend.to_numpy((before == after).all(axis=axes))[:, None], np.zeros(len(space)), np.nan
    )
    members = np.flatnonzero(np.isnan(found[:, 0]))
    if not len(members) or "periodic" not in kinds:
        return found
    with backend.fft() as fft:
        first, second = (
            each.take(backend.asarray(members), axis=0).astype(np.float64)
            for each in (before, after)
        )
        products = fft.irfftn(
            fft.rfftn(first, space, axes).conj() * fft.rfftn(second, space, axes), space, axes
        )
        # The sum of squared differences, which is 0 or at least 1.
        equal = backend.to_numpy(
            (first * first + second * second).sum(axis=axes, keepdims=True) - 2 * products < 0.5
        )
    for member, matches in zip(members, equal, strict=True):
        moves = (np.argwhere(matches) + np.array(space) // 2) % space - np.array(space) // 2
        moves = moves[
            ((moves % grains[member] == 0) & ((moves == 0) | np.equal(kinds, "periodic"))).all(
                axis=1
            )
        ]
        if len(moves):
            found[member] = moves[np.square(moves).sum(axis=1).argmin()]
    return found


def _meetings(
    backend: Backend,
    pairs: Array,
    rules: list[Rule],
    boundary: tuple[str, ...],
    steps: int,
    generation: int,
) -> np.ndarray:
    """When the two grids of each pair first are equal, which they then stay."""
    times = np.zeros(len(pairs), int)
    for every in (1,) if "unbounded" in boundary else (_COARSE, 1):
        sim, apart = (
            Simulation(pairs, rules, boundary, paired=True, generation=generation),
            np.zeros(len(pairs), int),
        )
        for frames in frames_of(sim, steps + every, every):
            cells = frames.cells.reshape(len(frames.cells), len(pairs), 2, -1)
            counts = backend.to_numpy((cells[:, :, 0] != cells[:, :, 1]).any(axis=2)).sum(axis=0)
            apart += counts
            if every > 1:  # keep the last frame in which each pair differs
                last = cells[
                    backend.asarray(np.maximum(counts - 1, 0)),
                    backend.asarray(np.arange(len(pairs))),
                ]
                pairs = backend.xp.where(
                    backend.asarray(counts > 0)[:, None, None], last, pairs.reshape(last.shape)
                ).reshape(pairs.shape)
            if (counts < len(cells)).all():
                break
        times += apart if every == 1 else np.maximum(apart - 1, 0) * every
    return times
