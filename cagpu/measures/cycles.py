"""Find the period of a grid, how far it moves in that time, and when its cycle begins."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cagpu.arrays import check_int
from cagpu.evolution import pacing
from cagpu.evolution.arguments import MOST_LENGTH, Boundary, Rules, prepare, rules_of
from cagpu.evolution.background import EMPTY, background_of
from cagpu.evolution.bound import bound_rules
from cagpu.evolution.cells import ArrayCells
from cagpu.evolution.choosing import universe_for
from cagpu.evolution.growing import cropped
from cagpu.evolution.inputs import Inputs
from cagpu.evolution.rejoining import advanced_by, rejoin
from cagpu.evolution.spec import RunSpec, State
from cagpu.measures.watching import most_tallied_frames, record
from cagpu.patterns.pattern import Pattern
from cagpu_backends.protocol import Array
from cagpu_backends.tallies import Tally


@dataclass(frozen=True)
class Cycle:
    """After `transient` steps, the grid recurs every `period` steps, moved by `displacement`.

    Attributes
    ----------
    period, transient : float, or NumPy array with the shape of the batch
        NaN where no cycle was found.
    displacement : tuple of float, or NumPy array of shape (*batch, ndim)
        The cells by which the grid moves along each axis in one period.
    """

    period: Any
    displacement: Any
    transient: Any


def period(
    grid: Any,
    rule: Rules | None = None,
    steps: int = 1000,
    *,
    longest: int = 100,
    boundary: Boundary | None = None,
    paired: bool = False,
    inputs: Inputs = None,
) -> Cycle:
    """Find a cycle. Along a periodic or unbounded axis the grid may recur in another place.

    Parameters
    ----------
    grid : array of shape (..., *space), or Pattern
    rule : a deterministic rule, or a list of such
        A Pattern has its own by default.
    steps : int
        The cycle must begin within so many steps.
    longest : int
        The longest period to look for.
    boundary : optional
        As in `Simulation`. By default an array is a torus, and a Pattern lies on its own topology.
    paired, inputs
        As in `evolve`.

    Examples
    --------
    >>> period([[0, 1, 0], [0, 0, 1], [1, 1, 1]], "life", boundary="unbounded")
    Cycle(period=4.0, displacement=(1.0, 1.0), transient=0.0)
    """
    start: dict[str, Any] = {"boundary": boundary or "periodic"}
    if isinstance(grid, Pattern):
        rule = (grid.rule or "life") if rule is None else rule
        pattern = grid.with_rule(rules_of(rule)[0][0])
        if boundary is None:
            pattern.require_runnable()
        grid, own_boundary, origin = pattern.on_its_topology()
        start = {
            "boundary": boundary or own_boundary,
            "origin": origin,
            "generation": pattern.generation,
        }
    if rule is None:
        raise TypeError("period needs a rule, unless it is given a Pattern.")
    spec, state = prepare(grid, rule, paired=paired, inputs=inputs, **start)
    with spec.backend.active():
        found = cycles_of(spec, state, check_int("steps", steps), check_int("longest", longest, 1))
    if not spec.batch:
        return Cycle(
            found.period.item(), tuple(found.displacement[0].tolist()), found.transient.item()
        )
    return Cycle(
        found.period.reshape(spec.batch),
        found.displacement.reshape(*spec.batch, -1),
        found.transient.reshape(spec.batch),
    )


def cycles_of(
    spec: RunSpec, state: State, steps: int, longest: int = 100, *, with_transients: bool = True
) -> Cycle:
    """The cycles of all members, as flat arrays."""
    is_random = any(rule.is_random for rule in spec.rules)
    if is_random or spec.reads("generation") or background_of(spec, state.cells.space) != EMPTY:
        raise ValueError(
            "A cycle needs a deterministic rule that does not read the generation and, if "
            "unbounded, leaves empty space empty."
        )
    found = _unknown_cycles(spec)
    everyone = np.arange(len(spec.members))
    # On the plane, each member needs a box of its own to show how it has moved.
    for members in everyone[:, None] if spec.unbounded_axes else [everyone]:
        own = _periods(spec.select(members), state.select(members), steps, longest)
        found.period[members] = own.period
        found.displacement[members] = own.displacement
        cycling = members[~np.isnan(own.period)]
        if with_transients and len(cycling):
            found.transient[cycling] = _transients(
                spec.select(cycling),
                state.select(cycling),
                found.period[cycling].astype(int),
                found.displacement[cycling].astype(int),
                steps,
            )
    return found


def _unknown_cycles(spec: RunSpec) -> Cycle:
    """Flat arrays for a run's members, full of NaN, which stands for no cycle."""
    members = len(spec.members)
    return Cycle(
        period=np.full(members, np.nan),
        displacement=np.full((members, spec.ndim), np.nan),
        transient=np.full(members, np.nan),
    )


def _periods(spec: RunSpec, first: State, steps: int, longest: int) -> Cycle:
    """Advance, and then compare the cells with each later generation of equal population."""
    scout = universe_for(spec, first)
    pacing.advance(scout, steps)
    start = cropped(spec, scout.state())
    start = replace(start, cells=ArrayCells(spec.backend, start.cells.read_all()))
    generations = range(start.generation, start.generation + longest + 1)
    populations = record(scout, {"n": "population"}, generations, progress=False)["n"]
    # Blocks recur only after an even number of steps, and an even number of cells away.
    block_sides = spec.for_members([rule.update.block_side for rule in spec.rules])
    is_in_phase = np.arange(longest + 1)[:, None] % block_sides == 0
    may_recur = (populations == populations[0]) & is_in_phase  # `[lag, member]`

    # Where a rule differs from place to place, only the same place counts.
    has_maps = any(bound.maps for bound in bound_rules(spec, first.cells.space))
    move_units = block_sides * (MOST_LENGTH if has_maps or spec.reads("position") else 1)

    found = _unknown_cycles(spec)
    follower = universe_for(spec, start)
    for lag in (1 + np.flatnonzero(may_recur[1:].any(axis=1))).tolist():
        members = np.flatnonzero(may_recur[lag] & np.isnan(found.period))
        if len(members):
            pacing.advance(follower, start.generation + lag - follower.generation)
            later = follower.state().select(members)
            moves = _moves(spec, start.select(members), later, move_units[members])
            found.displacement[members] = moves
            found.period[members[~np.isnan(moves[:, 0])]] = lag
    return found


def _moves(spec: RunSpec, before: State, after: State, units: np.ndarray) -> np.ndarray:
    """For each member, the shortest move in whole units from one state to the other, or NaN."""
    moves = np.full((before.cells.shape[0], spec.ndim), np.nan)
    if before.cells.shape != after.cells.shape:
        return moves
    first, second = before.cells.read_all(), after.cells.read_all()
    is_equal = spec.backend.to_numpy((first == second).reshape(len(moves), -1).all(axis=1))
    moves[is_equal] = 0
    wraps = np.equal(spec.boundary, "periodic")
    others = np.flatnonzero(~is_equal & wraps.any())
    at_once = max(1, spec.backend.chunk_cells // 8 // first[0].size)
    for start in range(0, len(others), at_once):
        members = others[start : start + at_once]
        indices = spec.backend.asarray(members)
        matches = _matching_rolls(spec, first.take(indices, axis=0), second.take(indices, axis=0))
        for member, own in zip(members, matches, strict=True):
            moves[member] = _shortest(own, wraps, units[member])
    moves += np.subtract(after.origin, before.origin)
    return np.where((moves % units[:, None] == 0).all(axis=1, keepdims=True), moves, np.nan)


def _matching_rolls(spec: RunSpec, before: Array, after: Array) -> np.ndarray:
    """`[member, *roll]`: whether rolling each grid so far makes it the later one.

    One cross-correlation, by FFT, tries all rolls at once.
    """
    space, axes = before.shape[1:], tuple(range(1, before.ndim))
    with spec.backend.fft() as fft:
        first, second = before.astype(np.float64), after.astype(np.float64)
        spectrum = fft.rfftn(first, space, axes).conj() * fft.rfftn(second, space, axes)
        squares = (first * first + second * second).sum(axis=axes, keepdims=True)
        # The sum of squared differences, which is 0 or at least 1.
        return spec.backend.to_numpy(squares - 2 * fft.irfftn(spectrum, space, axes) < 0.5)


def _shortest(matches: np.ndarray, wraps: np.ndarray, side: int) -> np.ndarray:
    """The shortest matching roll along the axes that wrap, by multiples of `side`; or NaNs."""
    half = np.array(matches.shape) // 2
    rolls = (np.argwhere(matches) + half) % matches.shape - half
    rolls = rolls[((rolls % side == 0) & ((rolls == 0) | wraps)).all(axis=1)]
    if not len(rolls):
        return np.full(matches.ndim, np.nan)
    return rolls[np.square(rolls).sum(axis=1).argmin()]


def _transients(
    spec: RunSpec, first: State, periods: np.ndarray, moves: np.ndarray, steps: int
) -> np.ndarray:
    """A grid and its twin, a period ahead and moved back, first agree where the cycle begins."""
    twin = _moved_back(spec, rejoin(advanced_by(spec, first, periods), like=first), moves)
    own, twins = _Fingerprints(spec, first, steps), _Fingerprints(spec, twin, steps)
    # Once the two agree they always do, so the transient is the number of times that they differ.
    transients = np.zeros(len(periods), int)
    while count := min(own.count_ready(), twins.count_ready()):
        differs = own.take(count) != twins.take(count)
        transients += differs.sum(axis=0)
        if not differs[-1].any():
            break
    return transients


def _moved_back(spec: RunSpec, state: State, moves: np.ndarray) -> State:
    """Undo `moves[member, axis]`: by rolling along a torus, and by the origin on the plane."""
    rolls = -moves * np.equal(spec.boundary, "periodic")
    if rolls.any():
        xp, axes = spec.backend.xp, tuple(range(spec.ndim))
        grids = zip(state.cells.read_all(), rolls.tolist(), strict=True)
        rolled = [xp.roll(grid, tuple(roll), axes) if any(roll) else grid for grid, roll in grids]
        state = replace(state, cells=ArrayCells(spec.backend, xp.stack(rolled)))
    if spec.unbounded_axes:
        (move,) = moves * np.equal(spec.boundary, "unbounded")  # there is then one member
        state = replace(state, origin=tuple((state.origin - move).tolist()))
    return state


class _Fingerprints:
    """Those of each generation of a run, which advances as they are asked for."""

    def __init__(self, spec: RunSpec, state: State, steps: int) -> None:
        universe = universe_for(spec, state)
        most_frames = pacing.cautiously(most_tallied_frames(universe))
        sample = universe.watch(Tally.FINGERPRINT)
        self._frames = pacing.run(universe, steps, sample=sample, most_frames=most_frames)
        self._ready = np.empty((0, 0, 0))

    def count_ready(self) -> int:
        """How many generations can be taken now: 0 only at the end."""
        if not len(self._ready):
            self._ready = next(self._frames, self._ready)
        return len(self._ready)

    def take(self, count: int) -> np.ndarray:
        taken, self._ready = self._ready[:count], self._ready[count:]
        return taken[..., Tally.FINGERPRINT]
