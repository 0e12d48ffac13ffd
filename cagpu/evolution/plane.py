"""The unbounded plane: a box around the pattern, in a uniform background that may itself change."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from cagpu.evolution.convolution import convolve_step
from cagpu.evolution.setting import Setting
from cagpu.evolution.windows import Source, shape_of
from cagpu.rules.rule import Rule
from cagpu.seeds import scalars
from cagpu_backends.dispatch import backend_of
from cagpu_backends.layout import round_up
from cagpu_backends.memory import TooLargeError, in_units
from cagpu_backends.protocol import Array, Backend, Window

MEMORY_LIMIT = 2 << 30
"""The default limit, in bytes, on the packed box."""


class Plane:
    """The unbounded axes of a setting. With none, nothing here has any effect."""

    def __init__(self, setting: Setting) -> None:
        self.axes = [axis for axis, kind in enumerate(setting.boundary) if kind == "unbounded"]
        rules = setting.rules if self.axes else ()
        self._reach = [
            max((rule.reach[axis] for rule in rules), default=0)
            for axis in range(len(setting.boundary))
        ]
        orbits = {_orbit(rule) for rule in rules} or {((), (0,))}
        if len(orbits) > 1:
            raise ValueError(
                "These rules differ in what becomes of empty space; run them unbounded one by one."
            )
        ((self._lead, self._cycle),) = orbits
        self.changes = any((*self._lead, *self._cycle))
        """Whether the background is ever other than 0."""
        if "fixed" in setting.boundary and self.changes:
            raise ValueError(
                f"{rules[0]} changes empty space, which then is not uniform beside a 'fixed' "
                "boundary. Make the grid finite, or use another boundary."
            )

    def background(self, generation: int) -> int:
        """The state of the cells far from the pattern."""
        if not self.axes or generation < len(self._lead):
            return self._lead[generation] if self.axes else 0
        return self._cycle[(generation - len(self._lead)) % len(self._cycle)]

    def safe_steps(self, extent: Window, space: tuple[int, ...]) -> float:
        """How many steps a pattern within `extent` needs at least to leave the box."""
        room = [
            (min(extent[i].start, space[i] - extent[i].stop), self._reach[i]) for i in self.axes
        ]
        return min((cells // reach for cells, reach in room if reach), default=math.inf)

    def box_around(self, extent: Window, space: tuple[int, ...]) -> Window:
        """A box with room to grow. Wider margins need fewer moves, but more work a step."""
        box, grain = [slice(0, length) for length in space], 128 if len(space) < 3 else 16
        for axis in self.axes:
            length, reach = shape_of(extent)[axis], self._reach[axis]
            # Few distinct sizes, because JAX compiles for each.
            size = round_up(length + 2 * max(grain * 3 // 4, 4 * reach, length // 12), grain)
            start = extent[axis].start - (size - length) // 2
            box[axis] = slice(start, start + size)
        return tuple(box)


def budget(limit: int, generation: int, space: tuple[int, ...]) -> Callable[[int], None]:
    """Add up the bytes for a box around a pattern, and refuse those past the limit."""
    sizes = []

    def admit(size: int) -> None:
        sizes.append(size)
        if sum(sizes) > limit:
            raise TooLargeError(
                f"At generation {generation} the pattern spans {space} cells, and room to grow "
                f"needs {in_units(sum(sizes))}. Raise memory_limit from {in_units(limit)}, or use "
                "a finite grid."
            )

    return admit


def relative(backend: Backend, cells: Array, background: int) -> Array:
    """Swap the background's state with 0. Doing so twice undoes it."""
    if not background:
        return cells
    return cells ^ ((cells == 0) | (cells == background)).astype(np.uint8) * np.uint8(background)


def moved_into(
    backend: Backend, source: Source, extent: Window, box: Window, background: int
) -> Source:
    """The cells of `box`: those of `source` within `extent`, and the background elsewhere."""

    def read(window: Window) -> Array:
        cells = backend.xp.full(shape_of(window), background, np.uint8)
        old, new = [window[0]], [slice(0, len(cells))]
        for part, known, moved in zip(window[1:], extent, box, strict=True):
            first = part.start + moved.start
            start, stop = max(first, known.start), min(part.stop + moved.start, known.stop)
            if start >= stop:
                return cells
            old.append(slice(start, stop))
            new.append(slice(start - first, stop - first))
        return backend.assign(cells, tuple(new), source(tuple(old)))

    return read


@lru_cache(maxsize=1024)
def _orbit(rule: Rule) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The states of empty space from generation 0: some that lead in, then a cycle."""
    if rule.is_random:
        raise ValueError(f"{rule} is random, and a random rule needs a finite grid.")
    backend, update, ndim = backend_of(), rule.update, rule.ndim
    period, side = (2, 2) if update.has_blocks else (1, 1)
    state, seen = (0, 0), []
    while state not in seen:
        seen.append(state)
        cells = np.full((1, *[side] * ndim), state[0], np.uint8)
        place = scalars(backend, 0, state[1], [0] * ndim, [side] * ndim)
        cells = convolve_step(backend, update, cells, ["periodic"] * ndim, place)
        if cells.min() != cells.max():
            raise ValueError(f"{rule} fills empty space with a pattern. Give it a finite grid.")
        state = int(cells.max()), (state[1] + 1) % period
    states, first = tuple(each for each, _ in seen), seen.index(state)
    lead, cycle = states[:first], states[first:]
    # As in Golly, a pattern under a B0 rule with S8 is one of holes in a full plane from the start.
    return () if (ndim, rule.states, period) == (2, 2, 1) else lead, cycle if len(
        set(cycle)
    ) > 1 else cycle[:1]
