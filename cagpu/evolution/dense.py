"""The dense universe: every cell of a box is stored, packed, and updated by compiled code."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cagpu.evolution import forms
from cagpu.evolution.background import background_of
from cagpu.evolution.bound import Bound, bound_rules, given_scalars
from cagpu.evolution.cells import Cells, Joined, interleaved
from cagpu.evolution.engine import Engine, PackedCells
from cagpu.evolution.spec import RunSpec, State
from cagpu.evolution.universe import Sampler, Universe
from cagpu_backends.convention import stencil_scalars
from cagpu_backends.operations import Offset, moved
from cagpu_backends.protocol import Array
from cagpu_backends.tallies import Tally

# Draws number the rows of an unbounded axis as if it had so many. The golden ratio of 2**32 keeps
# any number of grids furthest apart. It decides the bits that a seed gives.
_UNBOUNDED_LENGTH = 0x9E3779B1


class Part(NamedTuple):
    """The members whose rules have one structure, and so share a program."""

    engine: Engine
    indices: np.ndarray
    """Their places among the universe's members."""
    bound: Bound


class Dense(Universe):
    """A box of fixed size. Along unbounded axes it wraps, and `Growing` keeps it wide enough.

    Its engines may allocate `budget` bytes together, or any number if that is None. Its `shape` is
    `(members, *space)`.
    """

    def __init__(self, spec: RunSpec, state: State, budget: int | None = None) -> None:
        self.spec, self.shape = spec, state.cells.shape
        self._layers, self._origin = state.layers, state.origin
        self.first_generation = state.generation
        self._background = background_of(spec, state.cells.space)
        self.parts = list(self._new_parts(state, budget))
        self.work = sum([max(engine.work, spec.backend.least_work) for engine, *_ in self.parts])
        # Only on the unbounded plane does a rule see coordinates other than the array's indices.
        kinds = zip(state.origin, spec.boundary, strict=True)
        self.seen_origin = tuple([n if kind == "unbounded" else 0 for n, kind in kinds])

    @property
    def engine(self) -> Engine:
        """The first engine, which with a single rule is the only one."""
        return self.parts[0].engine

    @property
    def steps(self) -> int:
        """The steps that this universe has taken."""
        return self.engine.stencil.steps

    @property
    def generation(self) -> Any:
        return self.first_generation + self.steps

    def advance(self, steps: int) -> None:
        self._advance_to(self.steps + steps)

    def _advance_to(self, goal: int) -> None:
        for engine, *_ in self.parts:
            if missing := goal - engine.stencil.steps:
                engine.stencil.advance(missing, self._scalars(engine))

    def state(self) -> State:
        self._catch_up()
        generation = self.generation
        background = int(self._background.states(generation)[0])
        parts = [(PackedCells(engine, background), indices) for engine, indices, _ in self.parts]
        cells: Cells = parts[0][0] if len(parts) == 1 else Joined(parts)
        return State(cells=cells, layers=self._layers, generation=generation, origin=self._origin)

    def record(self, count: int, every: int, frames: Array, start: int) -> Array:
        """Put the cells after each `every` steps in `frames[start : start + count]`.

        Return `frames`, as `Backend.assign` does.
        """
        if len(self.parts) == 1:
            return self.engine.record(count, every, self._scalars(self.engine), frames, start)
        self._catch_up()
        backend = self.spec.backend
        parts = [
            engine.record(
                count, every, self._scalars(engine), backend.empty((count, *engine.shape)), 0
            )
            for engine, *_ in self.parts
        ]
        return backend.assign(
            frames, (slice(start, start + count),), self._in_order(parts, backend.xp)
        )

    def frames_at_once(self) -> int:
        """How many frames to record in a call. Packed, even a short row takes a few vectors."""
        size = math.prod(self.shape[:-1]) * max(self.shape[-1], 512) + 4096
        return max(1, self.spec.backend.chunk_cells // size)

    def watch(self, *tallies: Tally) -> Sampler:
        watchers = [engine.watch(tallies, self.seen_origin) for engine, *_ in self.parts]

        def sampler(count: int, every: int) -> Array:
            self._catch_up()
            first = self.generation + (every if count else 0)
            backgrounds = self._background.states(first, max(count, 1), every)
            parts = [
                watcher(count, every, self._scalars(engine) if count else None, backgrounds)
                for watcher, (engine, *_) in zip(watchers, self.parts, strict=True)
            ]
            return self._in_order(
                parts, np if isinstance(parts[0], np.ndarray) else self.spec.backend.xp
            )

        return sampler

    def wait(self) -> None:
        self.parts[-1].engine.stencil.wait()

    def _catch_up(self) -> None:
        """An interrupt may have left other engines behind the first."""
        self._advance_to(self.steps)

    def _new_parts(self, state: State, budget: int | None) -> Iterator[Part]:
        """A part's program and packing follow from the whole batch, whichever members run.

        So fingerprints stay comparable when finished members are left out.
        """
        spec, space, members = self.spec, state.cells.space, self.spec.members
        structures = bound_rules(spec, space)
        background = int(self._background.states(state.generation)[0])
        for bound in structures:
            indices = np.arange(len(members))
            if len(structures) > 1:
                indices = np.flatnonzero(np.isin(members, bound.members))
            if not len(indices):
                continue
            own_members = members[indices]
            engine = Engine(
                spec.backend,
                bound.updates,
                space=space,
                boundary=tuple(
                    ["periodic" if kind == "unbounded" else kind for kind in spec.boundary]
                ),
                packing=forms.packing_for(
                    spec.backend,
                    len(bound.members),
                    space,
                    # Only in rows are fingerprints the same in every box, and draws by planes fast.
                    needs_rows=bool(spec.unbounded_axes) or bound.updates[0].is_random,
                ),
                rule_indices=bound.update_indices[bound.members.searchsorted(own_members)],
                streams=own_members % spec.stream_count,
                seeds=None if spec.member_seeds is None else spec.member_seeds[own_members],
                layer_count=len(state.layers),
                budget=budget,
            )
            own = state.select(indices) if len(structures) > 1 else state
            engine.load(own.cells, list(own.layers.values()), background)
            for name, codes in bound.maps.items():
                engine.load_map(name, codes.select(own_members))
            budget = None if budget is None else budget - engine.size
            yield Part(engine, indices, bound)

    def scalar_numbers(self, generation: Any, seed: Any, corner: Offset | None = None) -> list[Any]:
        """The scalars of a step, for the box or for the part of it from some corner on."""
        spec = self.spec
        lengths = zip(self.shape[1:], spec.boundary, strict=True)
        numbers = stencil_scalars(
            seed=seed,
            generation=generation,
            origin=moved(self.seen_origin, corner) if corner else self.seen_origin,
            lengths=[_UNBOUNDED_LENGTH if kind == "unbounded" else n for n, kind in lengths],
        )
        return numbers + given_scalars(spec) if spec.inputs else numbers

    def _scalars(self, engine: Engine) -> Array:
        generation = self.first_generation + engine.stencil.steps
        return self.spec.backend.scalars(self.scalar_numbers(generation, self.spec.seed))

    def _in_order(self, parts: list[Array], xp: Any) -> Array:
        """Join each part's `[frame, member, ...]`."""
        return interleaved(xp, parts, [indices for _, indices, _ in self.parts], axis=1)
