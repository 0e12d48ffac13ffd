"""The unbounded plane: a dense box around the pattern, which is replaced as the pattern spreads."""

import math
from typing import Any

from cagpu.evolution.bound import bound_rules
from cagpu.evolution.checked import dense_for
from cagpu.evolution.dense import Dense
from cagpu.evolution.engine import OverBudgetError
from cagpu.evolution.spec import RunSpec, State
from cagpu.evolution.universe import Sampler, Universe
from cagpu.windows import everything, seen_from, shape_of
from cagpu_backends.layout import WORD, round_up
from cagpu_backends.memory import TooLargeError, in_units
from cagpu_backends.protocol import Window
from cagpu_backends.tallies import Tally


class Growing(Universe):
    """A pattern with room around it along the unbounded axes.

    The box wraps, so a background that changes evolves there by itself. The state is the *extent*:
    the cells as they were given or, once they have advanced, the least box of live cells.
    """

    _box: Dense
    _extent: Window
    """Where the state lay in the box, in `_extent_generation`."""
    _extent_generation: int
    _safe_until: float
    """The generation up to which the pattern cannot leave the box."""

    def __init__(self, spec: RunSpec, state: State) -> None:
        if spec.backend.is_traced() or spec.backend.splits_rows:
            raise ValueError(
                "An unbounded grid changes its shape, which jit and sharding do not allow. Use a "
                "finite one."
            )
        self.spec = spec
        reaches = [bound.updates[0].reach for bound in bound_rules(spec, state.cells.space)]
        self._reach = {axis: max(each[axis] for each in reaches) for axis in spec.unbounded_axes}
        self._move_into_new_box(state)

    @property
    def work(self) -> int:  # type: ignore[override]
        return self._box.work

    @property
    def generation(self) -> Any:
        return self._box.generation

    def make_room(self) -> float:
        if self._safe_until <= self.generation:
            state, space = self.state(), self._box.shape[1:]
            safe = self._safe_steps(self._extent, space)
            better = self._room_around(state)
            safe_there = self._safe_steps(
                seen_from(everything(state.cells.space), better), shape_of(better)
            )
            is_tight = 4 * safe < safe_there
            is_far_too_wide = math.prod(space) > 4 * math.prod(shape_of(better))
            if is_tight or is_far_too_wide:
                self._move_into_new_box(state)
            else:
                self._safe_until = self.generation + safe
        return self._safe_until - self.generation

    def advance(self, steps: int) -> None:
        self._box.advance(steps)

    def state(self) -> State:
        boxed = self._box.state()
        if self._extent_generation != boxed.generation:
            self._extent = live_extent(self.spec, boxed, self._extent)
            self._extent_generation = boxed.generation
        return boxed.framed(self._extent)

    def watch(self, *tallies: Tally) -> Sampler:
        box, sample_box = self._box, self._box.watch(*tallies)

        def sampler(count: int, every: int) -> Any:
            nonlocal box, sample_box
            if box is not self._box:
                box, sample_box = self._box, self._box.watch(*tallies)
                sample_box(0, every)
            return sample_box(count, every)

        return sampler

    def wait(self) -> None:
        self._box.wait()

    def _move_into_new_box(self, state: State) -> None:
        room, limit = self._room_around(state), self.spec.memory_limit
        try:
            box = dense_for(self.spec, state.framed(room), budget=limit)
        except OverBudgetError as error:
            raise TooLargeError(
                f"At generation {state.generation} the pattern spans {state.cells.space} cells, "
                f"and room to grow needs {in_units(max(error.size, limit))} or more. Raise "
                f"memory_limit from {in_units(limit)}, or use a finite grid."
            ) from None
        extent = seen_from(everything(state.cells.space), room)
        safe_until = state.generation + self._safe_steps(extent, shape_of(room))
        # In one statement, so that no interrupt leaves the box with another's extent.
        self._box, self._extent, self._extent_generation, self._safe_until = (
            box,
            extent,
            state.generation,
            safe_until,
        )

    def _safe_steps(self, extent: Window, space: tuple[int, ...]) -> float:
        """How many steps a pattern within `extent` needs at least to leave a box."""
        steps = [
            min(extent[axis].start, space[axis] - extent[axis].stop) // reach
            for axis, reach in self._reach.items()
            if reach
        ]
        return min(steps, default=math.inf)

    def _room_around(self, state: State) -> Window:
        """A window around a state's cells. Wider margins need fewer moves, but more work a step."""
        room = list(everything(state.cells.space))
        grain = 128 if self.spec.ndim < 3 else 16  # few distinct sizes, since JAX compiles for each
        for axis, reach in self._reach.items():
            length = room[axis].stop
            # Words begin at the same coordinates in every box, so that fingerprints agree.
            unit = WORD if axis == self.spec.ndim - 1 else 1
            margin = max(grain * 3 // 4, 4 * reach + unit // 2, length // 12, unit)
            size = round_up(length + 2 * margin, grain)
            start = (length - size + unit) // 2
            start -= (state.origin[axis] + start) % unit
            room[axis] = slice(start, start + size)
        return tuple(room)


def live_extent(spec: RunSpec, state: State, usual: Window) -> Window:
    """The least window on the live cells along the unbounded axes, and `usual` along the others.

    If no cell is live, it is one cell wide at the start of `usual`.
    """
    live = state.cells.bounding_box() or [slice(part.start, part.start + 1) for part in usual]
    kinds = zip(live, usual, spec.boundary, strict=True)
    return tuple(own if kind == "unbounded" else other for own, other, kind in kinds)


def cropped(spec: RunSpec, state: State) -> State:
    """Cut a state down to its live cells along the unbounded axes."""
    if not spec.unbounded_axes:
        return state
    return state.framed(live_extent(spec, state, everything(state.cells.space)))
