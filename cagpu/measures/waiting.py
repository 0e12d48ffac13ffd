"""Advance a universe until each of its grids is extinct, still or cycling.

A grid that has got there repeats for ever. So it is set aside and costs no more time, and its cells
in the last generation follow from its period.
"""

from abc import ABC, abstractmethod
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from cagpu.evolution import pacing
from cagpu.evolution.background import background_of, keeps_empty
from cagpu.evolution.choosing import universe_for
from cagpu.evolution.growing import cropped
from cagpu.evolution.rejoining import advanced_by, joined
from cagpu.evolution.spec import RunSpec, State
from cagpu.evolution.universe import Universe
from cagpu.measures.watching import most_tallied_frames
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

    def __init__(self, spec: RunSpec, first: int) -> None:
        self.times = np.full(len(spec.members), np.nan)
        self.periods = np.ones(len(spec.members), int)
        self._background, self._first = background_of(spec), first
        # A block rule is back where it was only in the same phase.
        self._block_periods = spec.for_members([1 + rule.has_blocks for rule in spec.rules])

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

    def __init__(self, spec: RunSpec, first: int) -> None:
        super().__init__(spec, first)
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

    def __init__(self, spec: RunSpec, first: int) -> None:
        super().__init__(spec, first)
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


@dataclass(frozen=True)
class _SetAside:
    """Members that run no further, with their places in the batch."""

    spec: RunSpec
    state: State
    members: np.ndarray


def advance_until(
    universe: Universe, name: str, most_steps: int, progress: bool
) -> tuple[np.ndarray, Universe]:
    """See `Simulation.advance_until`. Return each member's time, and a universe at the last one."""
    spec, first = universe.spec, universe.generation
    if name not in CONDITIONS:
        raise ValueError(f"condition is {name!r}; choose one of {tuple(CONDITIONS)}.")
    if name != "extinct" and any(rule.is_random for rule in spec.rules):
        raise ValueError(
            f"A grid under a random rule is never {name} for good; wait for 'extinct'."
        )
    condition, goal = CONDITIONS[name](spec, first), first + most_steps
    may_revive = (
        name == "extinct" and not spec.unbounded_axes and not all(map(keeps_empty, spec.rules))
    )
    # Such a grid has no period from which to go back, so a copy runs ahead to find the times.
    scout = universe_for(spec, universe.state()) if may_revive else universe
    shares = _watch(scout, condition, goal, progress)
    last = goal if np.isnan(condition.times).any() else int(condition.times.max())
    if may_revive:
        pacing.advance(universe, last - first, progress=progress)
    if universe.generation == last:
        return condition.times, universe
    caught_up = [
        (state, share.members[indices])
        for share in shares
        for state, indices in advanced_by(
            share.spec,
            share.state,
            (last - share.state.generation) % condition.periods[share.members],
        )
    ]
    state = joined(caught_up, like=replace(universe.state(), generation=last))
    return condition.times, universe_for(spec, cropped(spec, state))


def _watch(universe: Universe, condition: _Condition, goal: int, progress: bool) -> list[_SetAside]:
    """Advance until every member has a time, or to the `goal`, and set all members aside."""
    members, shares = np.arange(len(condition.times)), list[_SetAside]()
    first, is_resumed = universe.generation, False
    while True:
        cautious = pacing.cautiously(most_tallied_frames(universe))
        before = universe.generation - first
        frames = pacing.run(
            universe,
            goal - universe.generation,
            progress=progress,
            sample=universe.watch(condition.tally),
            most_frames=lambda taken: cautious(before + taken),  # noqa: B023
        )
        with closing(frames):
            if is_resumed:
                next(frames)  # the condition has had this generation
            for tallies in frames:
                is_end = universe.generation == goal
                condition.add(tallies[..., condition.tally], members, universe.generation, is_end)
                is_open = np.isnan(condition.times[members])
                is_end |= not is_open.any()
                if is_end or _is_worth_dropping(universe, is_open):
                    break
        spec, state = universe.spec, universe.state()
        if is_end:
            return [*shares, _SetAside(spec, state, members)]
        done, going_on = np.flatnonzero(~is_open), np.flatnonzero(is_open)
        shares.append(_SetAside(spec.select(done), state.select(done), members[done]))
        universe = universe_for(spec.select(going_on), state.select(going_on))
        members, is_resumed = members[going_on], True


def _is_worth_dropping(universe: Universe, is_open: np.ndarray) -> bool:
    """Repacking takes as long as some tens of steps, so it waits until half the work is saved."""
    return bool(2 * is_open.sum() <= len(is_open) and universe.work >= _LEAST_WORK_TO_SAVE)
