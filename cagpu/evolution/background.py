"""What a rule does to empty space, which on the unbounded plane surrounds every pattern."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cagpu.evolution.convolution import convolve_step
from cagpu.evolution.spec import RunSpec
from cagpu.rules.rule import Rule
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


def background_of(spec: RunSpec) -> Background:
    """The background of a run. A finite grid has none, which counts as empty."""
    if not spec.unbounded_axes:
        return EMPTY
    backgrounds = set(map(_background_under, spec.rules))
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


@lru_cache(maxsize=1024)
def keeps_empty(rule: Rule) -> bool:
    """Whether an empty grid stays empty, in either phase of blocks and whatever is drawn."""
    # Outcomes rise or fall with the draw, so the least and the greatest draw show them all.
    return not any(
        _after_uniform(rule, 0, generation, draw).any()
        for generation in range(rule.update.block_side)
        for draw in ((0, ONES) if rule.is_random else (None,))
    )


@lru_cache(maxsize=1024)
def _background_under(rule: Rule) -> Background:
    if rule.is_random:
        raise ValueError(f"{rule} is random, and a random rule needs a finite grid.")
    seen: list[tuple[int, int]] = []  # each a state and the phase of any blocks
    now = (0, 0)
    while now not in seen:
        seen.append(now)
        cells = _after_uniform(rule, *now)
        if cells.min() != cells.max():
            raise ValueError(f"{rule} fills empty space with a pattern. Give it a finite grid.")
        now = int(cells.max()), (now[1] + 1) % rule.update.block_side
    states = tuple(state for state, _ in seen)
    lead_in, cycle = states[: seen.index(now)], states[seen.index(now) :]
    follows_golly = (rule.ndim, rule.states) == (2, 2) and not rule.has_blocks
    if follows_golly:  # Golly starts a B0 rule with S8 on a full plane
        lead_in = ()
    return Background(lead_in, cycle if len(set(cycle)) > 1 else cycle[:1])


def _after_uniform(rule: Rule, state: int, generation: int, draw: int | None = None) -> np.ndarray:
    """One step on the smallest torus that is full of one state."""
    backend, space = backend_of(), [rule.update.block_side] * rule.ndim
    numbers = stencil_scalars(seed=0, generation=generation, origin=[0] * rule.ndim, lengths=space)
    cells = np.full((1, *space), state, np.uint8)
    boundary = ["periodic"] * rule.ndim
    return convolve_step(backend, rule.update, cells, boundary, backend.scalars(numbers), draw=draw)
