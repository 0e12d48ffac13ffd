"""The dense universe: every cell of a box is stored, packed, and updated by compiled code."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cagpu.evolution import forms
from cagpu.evolution.background import background_of
from cagpu.evolution.cells import Cells, Joined, interleaved
from cagpu.evolution.engine import Engine, PackedCells
from cagpu.evolution.spec import RunSpec, State
from cagpu.evolution.universe import Sampler, Universe
from cagpu.rules.lists import by_structure
from cagpu_backends.convention import stencil_scalars
from cagpu_backends.protocol import Array
from cagpu_backends.tallies import Tally


class _Part(NamedTuple):
    """The members whose rules have one structure, and so share a program."""

    engine: Engine
    indices: np.ndarray
    """Their places among the universe's members."""


class Dense(Universe):
    """A box of fixed size. Along unbounded axes it wraps, and `Growing` keeps it wide enough.

    Its engines may allocate `budget` bytes together, or any number if that is None. Its `shape` is
    `(members, *space)`.
    """

    def __init__(self, spec: RunSpec, state: State, budget: int | None = None) -> None:
        self.spec, self.shape = spec, state.cells.shape
        self._layers, self._origin, self._first = state.layers, state.origin, state.generation
        self._background = background_of(spec)
        self._parts = list(self._new_parts(state, budget))
        self.work = sum([max(engine.work, spec.backend.least_work) for engine, _ in self._parts])
        # Only on the unbounded plane does a rule see coordinates other than the array's indices.
        kinds = zip(state.origin, spec.boundary, strict=True)
        self._seen_origin = tuple([n if kind == "unbounded" else 0 for n, kind in kinds])

    @property
    def engine(self) -> Engine:
        """The first engine, which with a single rule is the only one."""
        return self._parts[0].engine

    @property
    def steps(self) -> int:
        """The steps that this universe has taken."""
        return self.engine.stencil.steps

    @property
    def generation(self) -> Any:
        return self._first + self.steps

    def advance(self, steps: int) -> None:
        goal = self.steps + steps
        for engine, _ in self._parts:
            if missing := goal - engine.stencil.steps:
                engine.stencil.advance(missing, self._scalars(engine))

    def state(self) -> State:
        self._catch_up()
        generation = self.generation
        background = int(self._background.states(generation)[0])
        parts = [(PackedCells(engine, background), indices) for engine, indices in self._parts]
        cells: Cells = parts[0][0] if len(parts) == 1 else Joined(parts)
        return State(cells=cells, layers=self._layers, generation=generation, origin=self._origin)

    def record(self, count: int, every: int, frames: Array, start: int) -> Array:
        """Put the cells after each `every` steps in `frames[start : start + count]`.

        Return `frames`, as `Backend.assign` does.
        """
        if len(self._parts) == 1:
            return self.engine.record(count, every, self._scalars(self.engine), frames, start)
        self._catch_up()
        backend = self.spec.backend
        parts = [
            engine.record(
                count, every, self._scalars(engine), backend.empty((count, *engine.shape)), 0
            )
            for engine, _ in self._parts
        ]
        return backend.assign(
            frames, (slice(start, start + count),), self._in_order(parts, backend.xp)
        )

    def frames_at_once(self) -> int:
        """How many frames to record in a call. Packed, even a short row takes a few vectors."""
        size = math.prod(self.shape[:-1]) * max(self.shape[-1], 512) + 4096
        return max(1, self.spec.backend.chunk_cells // size)

    def watch(self, *tallies: Tally) -> Sampler:
        watchers = [engine.watch(tallies, self._seen_origin) for engine, _ in self._parts]

        def sampler(count: int, every: int) -> Array:
            self._catch_up()
            first = self.generation + (every if count else 0)
            backgrounds = self._background.states(first, max(count, 1), every)
            parts = [
                watcher(count, every, self._scalars(engine) if count else None, backgrounds)
                for watcher, (engine, _) in zip(watchers, self._parts, strict=True)
            ]
            return self._in_order(
                parts, np if isinstance(parts[0], np.ndarray) else self.spec.backend.xp
            )

        return sampler

    def wait(self) -> None:
        self._parts[-1].engine.stencil.wait()

    def _catch_up(self) -> None:
        """An interrupt may have left other engines behind the first."""
        self.advance(0)

    def _new_parts(self, state: State, budget: int | None) -> Iterator[_Part]:
        """A part's program and packing follow from the whole batch, whichever members run.

        So fingerprints stay comparable when finished members are left out.
        """
        spec, space, members = self.spec, state.cells.space, self.spec.members
        structures = by_structure(spec.rules)
        rule_numbers = members // spec.members_per_rule
        background = int(self._background.states(state.generation)[0])
        for places, updates, update_indices in structures:
            indices = np.arange(len(members))
            if len(structures) > 1:
                indices = np.flatnonzero(np.isin(rule_numbers, places))
            if not len(indices):
                continue
            engine = Engine(
                spec.backend,
                updates,
                space=space,
                boundary=tuple(
                    ["periodic" if kind == "unbounded" else kind for kind in spec.boundary]
                ),
                packing=forms.packing_for(
                    spec.backend,
                    len(places) * spec.members_per_rule,
                    space,
                    is_unbounded=bool(spec.unbounded_axes),
                ),
                rule_indices=update_indices[places.searchsorted(rule_numbers[indices])],
                streams=members[indices] % spec.stream_count,
                seeds=None if spec.member_seeds is None else spec.member_seeds[members[indices]],
                layer_count=len(state.layers),
                budget=budget,
            )
            own = state.select(indices) if len(structures) > 1 else state
            engine.load(own.cells, list(own.layers.values()), background)
            budget = None if budget is None else budget - engine.size
            yield _Part(engine, indices)

    def _scalars(self, engine: Engine) -> Array:
        numbers = stencil_scalars(
            seed=self.spec.seed,
            generation=self._first + engine.stencil.steps,
            origin=self._seen_origin,
            lengths=self.shape[1:],
        )
        return self.spec.backend.scalars(numbers)

    def _in_order(self, parts: list[Array], xp: Any) -> Array:
        """Join each part's `[frame, member, ...]`."""
        return interleaved(xp, parts, [indices for _, indices in self._parts], axis=1)
