"""Advance a universe until each of its grids is extinct, still or cycling.

A grid that has got there repeats for ever. So it is set aside and costs no more time, and its cells
in the last generation follow from its period.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import numpy as np

from cagpu.evolution import pacing
from cagpu.evolution.background import Background, background_of, keeps_empty
from cagpu.evolution.choosing import universe_for
from cagpu.evolution.growing import cropped
from cagpu.evolution.rejoining import Share, advanced_by, rejoin
from cagpu.evolution.spec import RunSpec
from cagpu.evolution.universe import Universe
from cagpu.measures.watching import most_tallied_frames
from cagpu.rules.convolution import StepError
from cagpu_backends.tallies import Tally

# Operations in a step, below which a smaller batch would be no faster.
_LEAST_WORK_TO_SAVE = 30_000
_ODD = np.uint64(0x9E3779B97F4A7C15)


class _Condition(ABC):
    """Is given the tallies of one generation after another, and notes when each member gets there.

    Attributes
    ----------
    times : float array
        For each member, the first generation in which the condition holds; NaN until then.
    periods : int array
        For each member with a time, the steps after which it then repeats.
    """

    tally: Tally

    def __init__(self, spec: RunSpec, first: int, background: Background) -> None:
        self.times = np.full(len(spec.members), np.nan)
        self.periods = np.ones(len(spec.members), int)
        self._background, self._first = background, first
        # A block rule is back where it was only in the same phase.
        self._block_periods = spec.for_members([rule.update.block_side for rule in spec.rules])

    @abstractmethod
    def add(self, values: np.ndarray, members: np.ndarray, last: int, is_end: bool) -> None:
        """Take `[frame, member]` of some members, for consecutive generations up to `last`."""

    def _note(self, holds: np.ndarray, members: np.ndarray, last: int) -> None:
        is_new = holds.any(axis=0) & np.isnan(self.times[members])
        self.times[members[is_new]] = last + 1 - len(holds) + holds[:, is_new].argmax(axis=0)


class _Extinct(_Condition):
    tally = Tally.LIVE

    def add(self, values: np.ndarray, members: np.ndarray, last: int, is_end: bool) -> None:
        self._note(values == 0, members, last)


class _Still(_Condition):
    """No cell has changed through all phases of the blocks and of the background."""

    tally = Tally.CHANGED

    def __init__(self, spec: RunSpec, first: int, background: Background) -> None:
        super().__init__(spec, first, background)
        self._needed = np.lcm(self._block_periods, len(self._background.cycle))
        self._last_change = np.full(len(self.times), max(first, len(self._background.lead_in)))

    def add(self, values: np.ndarray, members: np.ndarray, last: int, is_end: bool) -> None:
        generations = np.arange(last + 1 - len(values), last + 1)[:, None]
        changes = np.maximum(generations * (values != 0), self._last_change[members])
        last_changes = np.maximum.accumulate(changes)
        self._note(generations - last_changes >= self._needed[members], members, last)
        self._last_change[members] = last_changes[-1]


class _Cycling(_Condition):
    """A fingerprint has recurred. Once one has, all later ones do, so only the newest is sought."""

    tally = Tally.FINGERPRINT

    def __init__(self, spec: RunSpec, first: int, background: Background) -> None:
        super().__init__(spec, first, background)
        self._prints: list[np.ndarray] = []  # `[frame, member]` of the members that are `_open`
        self._open = np.arange(len(self.times))
        self._sought = 0

    def add(self, values: np.ndarray, members: np.ndarray, last: int, is_end: bool) -> None:
        generations = np.arange(last + 1 - len(values), last + 1)
        phases = np.array([self._background.phases(generations, period) for period in (1, 2)])
        own_phases = phases.T[:, self._block_periods[self._open] - 1].astype(np.uint64)
        self._prints.append(values[:, np.searchsorted(members, self._open)] + own_phases * _ODD)
        # Seeking only when the history has grown by a share keeps the total time linear.
        if is_end or 8 * (last - self._first) >= 9 * self._sought:
            self._sought = last - self._first
            self._seek(np.concatenate(self._prints))

    def _seek(self, prints: np.ndarray) -> None:
        matches = prints[:-1] == prints[-1]
        has_cycle = matches.any(axis=0)
        if has_cycle.any():
            periods = 1 + matches[::-1, has_cycle].argmax(axis=0)
            later = np.minimum(np.arange(len(prints))[:, None] + periods, len(prints) - 1)
            cycling = prints[:, has_cycle]
            transients = (cycling == np.take_along_axis(cycling, later, axis=0)).argmax(axis=0)
            self.periods[self._open[has_cycle]] = periods
            self.times[self._open[has_cycle]] = self._first + transients + periods
            prints, self._open = prints[:, ~has_cycle], self._open[~has_cycle]
        self._prints = [prints]


CONDITIONS: dict[str, type[_Condition]] = {
    "extinct": _Extinct,
    "still": _Still,
    "cycling": _Cycling,
}


def advance_until(
    universe: Universe, name: str, goal: int, progress: bool, keep: Callable[[Universe], None]
) -> np.ndarray:
    """See `Simulation.advance_until`, which gives up in generation `goal`. Return the times.

    `keep` is given a universe with all members in the last generation, also after an interrupt.
    """
    spec = universe.spec
    if name not in CONDITIONS:
        raise ValueError(f"condition is {name!r}; choose one of {tuple(CONDITIONS)}.")
    if name != "extinct" and any(rule.is_random for rule in spec.rules):
        raise ValueError(
            f"A grid under a random rule is never {name} for good; wait for 'extinct'."
        )
    if name != "extinct" and spec.reads("generation"):
        raise ValueError(
            f"A grid under a rule that reads the generation is never {name} for good; wait for "
            "'extinct', or record its 'activity'."
        )
    space = universe.state().cells.space
    condition = CONDITIONS[name](spec, universe.generation, background_of(spec, space))
    # A watch runs a little too far. Members go back by their periods, unless an empty grid has
    # none, or each new size of batch would be compiled. Then a copy runs ahead to find the times.
    may_revive = name == "extinct" and not spec.unbounded_axes and not keeps_empty(spec, space)
    has_scout = may_revive or (spec.backend.set_up_seconds and len(spec.members) > 1)
    watched = universe_for(spec, universe.state()) if has_scout else universe
    watch = _Watch(watched, condition, may_set_aside=not may_revive)
    try:
        watch.run(goal, progress)
    except (KeyboardInterrupt, MemoryError, StepError):
        keep(watch.rejoined(watch.universe.generation))
        raise
    last = goal if np.isnan(condition.times).any() else int(condition.times.max())
    if has_scout and watch.universe is watched and watched.generation != last:
        pacing.advance(universe, last - universe.generation, progress=progress)
    else:
        keep(watch.rejoined(last))
    return condition.times


class _Watch:
    """Feeds a condition with the tallies of the members that still run, which are a `universe`."""

    def __init__(self, universe: Universe, condition: _Condition, *, may_set_aside: bool) -> None:
        self._spec, self._condition, self._may_set_aside = universe.spec, condition, may_set_aside
        # In one attribute, which no interrupt can split: the universe, the places of its members
        # in the batch, and the shares that were set aside.
        self._parts = universe, np.arange(len(condition.times)), list[Share]()
        self._first, self._layers = universe.generation, universe.state().layers

    @property
    def universe(self) -> Universe:
        return self._parts[0]

    def run(self, goal: int, progress: bool) -> None:
        """Advance until every member has a time, or to the `goal`."""
        while (is_open := self._run_together(goal, progress)) is not None:
            universe, members, set_aside = self._parts
            spec, state = universe.spec, universe.state()
            done, going_on = np.flatnonzero(~is_open), np.flatnonzero(is_open)
            smaller = universe_for(spec.select(going_on), state.select(going_on))
            share = state.select(done), members[done]
            self._parts = smaller, members[going_on], [*set_aside, share]

    def rejoined(self, generation: int) -> Universe:
        """A universe of all members in a generation that is not before any of their times."""
        universe, members, set_aside = self._parts
        if not set_aside and universe.generation == generation:
            return universe
        present, shares = universe.state(), []
        for state, places in (*set_aside, (present, members)):
            steps = (generation - state.generation) % self._condition.periods[places]
            advanced = advanced_by(self._spec.select(places), state, steps)
            shares += [(each, places[indices]) for each, indices in advanced]
        whole = rejoin(shares, like=replace(present, layers=self._layers, generation=generation))
        return universe_for(self._spec, cropped(self._spec, whole))

    def _run_together(self, goal: int, progress: bool) -> np.ndarray | None:
        """Advance to the end. Or stop where members should be set aside, and say which go on."""
        (universe, members, set_aside), condition = self._parts, self._condition
        began, taken_before = time.perf_counter(), universe.generation - self._first
        cautious = pacing.cautiously(most_tallied_frames(universe))
        frames = pacing.run(
            universe,
            goal - universe.generation,
            progress=progress,
            sample=universe.watch(condition.tally),
            most_frames=lambda taken: cautious(taken_before + taken),
        )
        with closing(frames):
            if set_aside:
                next(frames)  # the condition has had this generation
            for tallies in frames:
                is_end = universe.generation == goal
                condition.add(tallies[..., condition.tally], members, universe.generation, is_end)
                is_open = np.isnan(condition.times[members])
                if is_end or not is_open.any():
                    break
                if self._is_worth_repacking(is_open, time.perf_counter() - began):
                    return is_open
        return None

    def _is_worth_repacking(self, is_open: np.ndarray, seconds: float) -> bool:
        """It costs some tens of steps and any compiling, so it waits until it halves much work."""
        universe = self.universe
        is_long = universe.work >= _LEAST_WORK_TO_SAVE
        is_long &= seconds >= universe.spec.backend.set_up_seconds
        return self._may_set_aside and is_long and 2 * int(is_open.sum()) <= len(is_open)
