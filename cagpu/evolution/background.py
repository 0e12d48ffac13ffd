"""What a rule does to empty space, which on the unbounded plane surrounds every pattern."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cagpu.evolution.bound import Bound, bound_rules
from cagpu.evolution.spec import RunSpec
from cagpu.rules.convolution import Members, convolve_step
from cagpu.rules.update import Update
from cagpu_backends.convention import stencil_scalars
from cagpu_backends.dispatch import backend_of
from cagpu_backends.operations import ONES
from cagpu_backends.protocol import Array


@dataclass(frozen=True)
class Background:
    """The states of the cells far from a pattern: some from generation 0, and then a cycle."""

    lead_in: tuple[int, ...] = ()
    cycle: tuple[int, ...] = (0,)

    def phases(self, generations: np.ndarray, period: int = 1) -> np.ndarray:
        """Numbers that are equal where both the background and a further `period` have recurred."""
        lead, length = len(self.lead_in), math.lcm(len(self.cycle), period)
        return np.where(generations < lead, generations, lead + (generations - lead) % length)

    def states(self, first: int, count: int = 1, every: int = 1) -> np.ndarray:
        """Its state in some generations."""
        if self == EMPTY:  # then the generation may be traced
            return np.zeros(count, np.uint8)
        phases = self.phases(first + every * np.arange(count))
        return np.array([*self.lead_in, *self.cycle], np.uint8)[phases]


EMPTY = Background()


def background_of(spec: RunSpec, space: tuple[int, ...]) -> Background:
    """The background of a run. A finite grid has none, which counts as empty."""
    if not spec.unbounded_axes:
        return EMPTY
    backgrounds = {
        _background_under(bound, index, spec)
        for bound in bound_rules(spec, space)
        for index in range(len(bound.updates))
    }
    if len(backgrounds) > 1:
        raise ValueError(
            "These rules differ in what becomes of empty space; run them unbounded one by one."
        )
    if "fixed" in spec.boundary and backgrounds != {EMPTY}:
        raise ValueError(
            f"{spec.rules[0]} changes empty space, which then is not uniform beside a 'fixed' "
            "boundary. Make the grid finite, or use another boundary."
        )
    return backgrounds.pop()


def swapped(cells: Array, background: int) -> Array:
    """Swap the background's state with 0: true states become relative ones, and the reverse."""
    if not background:
        return cells
    return cells ^ ((cells == 0) | (cells == background)).astype(np.uint8) * np.uint8(background)


def keeps_empty(spec: RunSpec, space: tuple[int, ...]) -> bool:
    """Whether all of a run's rules are sure to leave an empty grid empty."""
    return all(
        _keeps_empty(bound, update)
        for bound in bound_rules(spec, space)
        for update in bound.updates
    )


def _keeps_empty(bound: Bound, update: Update) -> bool:
    if not bound.graph:
        return _table_keeps_empty(update)
    from cagpu.rules.binding.formulas import stays_empty

    has_noise = any(chance.kind == "noise" for chance in update.chances)
    return not has_noise and stays_empty(bound.graph, bound.setting)


@lru_cache(maxsize=1024)
def _table_keeps_empty(update: Update) -> bool:
    """In either phase of blocks, and whatever is drawn."""
    # Outcomes rise or fall with the draw, so the least and the greatest draw show them all.
    return not any(
        _after_uniform(update, 0, 0, generation, draw).any()
        for generation in range(update.block_side)
        for draw in ((0, ONES) if update.is_random else (None,))
    )


def _background_under(bound: Bound, index: int, spec: RunSpec) -> Background:
    """That of the members which follow one of the bound updates."""
    update = bound.updates[index]
    if _keeps_empty(bound, update):
        return EMPTY
    is_uneven = update.is_random or (bound.graph and bound.graph.uses("position", "generation"))
    background = None if is_uneven else _even_background(update, index, not bound.graph)
    if background is None:
        member = bound.members[(bound.update_indices == index).argmax()]
        rule = spec.rules[member // spec.members_per_rule]
        does = "may bring life to empty space" if is_uneven else "fills empty space with a pattern"
        raise ValueError(f"{rule} {does}, so it needs a finite grid.")
    return background


@lru_cache(maxsize=1024)
def _even_background(update: Update, variant: int, is_built_in: bool) -> Background | None:
    seen: list[tuple[int, int]] = []  # each a state and the phase of any blocks
    now = (0, 0)
    while now not in seen:
        seen.append(now)
        cells = _after_uniform(update, variant, *now)
        if cells.min() != cells.max():
            return None
        now = int(cells.max()), (now[1] + 1) % update.block_side
    states = tuple(state for state, _ in seen)
    lead_in, cycle = states[: seen.index(now)], states[seen.index(now) :]
    follows_golly = (update.ndim, update.states) == (2, 2) and is_built_in and not update.has_blocks
    if follows_golly:  # Golly starts a B0 rule with S8 on a full plane
        lead_in = ()
    return Background(lead_in, cycle if len(set(cycle)) > 1 else cycle[:1])


def _after_uniform(
    update: Update, variant: int, state: int, generation: int, draw: int | None = None
) -> np.ndarray:
    """One step on the smallest torus that is full of one state."""
    backend, ndim = backend_of(), update.ndim
    space = [update.block_side] * ndim
    numbers = stencil_scalars(seed=0, generation=generation, origin=[0] * ndim, lengths=space)
    return convolve_step(
        backend,
        update,
        np.full((1, *space), state, np.uint8),
        ["periodic"] * ndim,
        backend.scalars(numbers),
        members=Members(streams=np.zeros(1), rule_indices=np.array([variant]), maps={}),
        draw=draw,
    )
