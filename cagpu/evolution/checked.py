"""A dense universe for steps that can go wrong, as by giving a result that is no state.

Their kernels mark such a cell in a plane of its own, which is looked at after each stretch. On a
mark the run goes back, and finds the step by bisection. That step is then taken on plain arrays
around the cell, which tells the line and the value.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from cagpu.evolution.cells import Cells
from cagpu.evolution.dense import Dense, Part
from cagpu.evolution.engine import PackedCells
from cagpu.evolution.spec import FROZEN, RunSpec, State
from cagpu.evolution.universe import Sampler
from cagpu.rules.convolution import Members, StepError, step_within
from cagpu.rules.lists import examples_of
from cagpu.windows import everything
from cagpu_backends.dispatch import backend_of
from cagpu_backends.ghosts import source_of
from cagpu_backends.protocol import Array, Window
from cagpu_backends.tallies import Tally


class Checked(Dense):
    """After a `StepError`, it stands in the generation whose step went wrong."""

    def __init__(self, spec: RunSpec, state: State, budget: int | None = None) -> None:
        super().__init__(spec, state, budget)
        self._checked_parts = [part for part in self.parts if part.engine.has_faults]
        self._sound: tuple[Any, list[Array]] | None = None
        """While steps are unchecked: the generation before them, and each engine's elements."""

    def advance(self, steps: int) -> None:
        with self._checking(steps):
            super().advance(steps)

    def record(self, count: int, every: int, frames: Array, start: int) -> Array:
        with self._checking(count):
            frames = super().record(count, every, frames, start)
        return self._failing_if_marked(frames) if self._is_traced() else frames

    def watch(self, *tallies: Tally) -> Sampler:
        sample = super().watch(*tallies)

        def sampler(count: int, every: int) -> Array:
            with self._checking(count):
                return sample(count, every)

        return sampler

    def state(self) -> State:
        self._check()  # an interrupt may have come before that
        return super().state()

    @contextmanager
    def _checking(self, steps: int) -> Iterator[None]:
        if not steps or not self._checked_parts:
            yield
            return
        self._check()
        self._sound = None if self._is_traced() else self._snapshot()
        yield
        if self._is_traced():  # under vmap, traced inputs make it so only now
            self._sound = None
            for engine, *_ in self._checked_parts:
                window = (slice(0, engine.planes),)
                engine.stencil.write(window, self._failing_if_marked(engine.stencil.read(window)))
        self._check()

    def _is_traced(self) -> bool:
        backend = self.spec.backend
        return backend.is_traced() or backend.is_traced(self.engine.stencil.read(()))

    def _failing_if_marked(self, result: Array) -> Array:
        for part in self._checked_parts:
            checks = part.bound.updates[0].lookup.checks  # type: ignore[union-attr]
            causes = "; or ".join(f"{c.line}: {c.problem.format('no state')}" for c in checks)
            message = f"A step has gone wrong at {causes}. Run it outside jit to learn where."
            result = self.spec.backend.failing_if(_marks(part).read_all().any(), message, result)
        return result

    def _check(self) -> None:
        if self._sound is None:
            return
        self._catch_up()
        if self._first_mark():
            self._fail(*self._sound)
        self._sound = None

    def _first_mark(self) -> tuple[Part, tuple[int, ...]] | None:
        """A marked cell, as a part and `(member, *indices)` within that."""
        for part in self._checked_parts:
            marks = _marks(part)
            # Bits beyond the grid may be marked too, so this only saves unpacking.
            if not part.engine.stencil.read((part.engine.fault_plane,)).any():
                continue
            for member in range(marks.shape[0]) if marks.bounding_box() else ():
                window = (slice(member, member + 1), *everything(marks.space))
                own = self.spec.backend.to_numpy(marks.read(window))
                if own.any():
                    _, *place = np.unravel_index(own.argmax(), own.shape)
                    return part, (member, *map(int, place))
        return None

    def _snapshot(self) -> tuple[Any, list[Array]]:
        self._catch_up()
        engines = [part.engine for part in self.parts]
        return self.generation, [e.stencil.read((slice(0, e.planes),)).copy() for e in engines]

    def _go_back(self, generation: int, elements: list[Array]) -> None:
        for (engine, *_), own in zip(self.parts, elements, strict=True):
            engine.stencil.write((slice(0, engine.planes),), own.copy())
            if engine.has_faults:
                engine.stencil.write(
                    (engine.fault_plane,), self.spec.backend.xp.zeros_like(own[:1])
                )
        self.first_generation = generation - self.steps

    def _fail(self, generation: int, elements: list[Array]) -> NoReturn:
        marked = self.generation
        while True:
            self._go_back(generation, elements)
            Dense.advance(self, max((marked - generation) // 2, 1))
            mark = self._first_mark()
            if mark and self.generation == generation + 1:
                break
            if mark:
                marked = self.generation
            else:
                self._sound = generation, elements = self._snapshot()
        self._go_back(generation, elements)
        self._sound = None
        self._step_on_arrays(*mark)
        # Reals are rounded otherwise there.
        raise StepError(f"The step goes wrong {self._where(*mark)}, by a real's last digits.")

    def _step_on_arrays(self, part: Part, place: tuple[int, ...]) -> None:
        """Take the next step of one cell. That raises the error."""
        spec, state, bound = self.spec, self.state(), part.bound
        index, cell = part.indices[place[0]], place[1:]
        member = spec.members[index : index + 1]
        (variant,) = bound.update_indices[bound.members.searchsorted(member)]
        update, boundary = bound.updates[variant], part.engine.layout.boundary

        def around(cells: Cells, own_index: int, reach: tuple[int, ...]) -> np.ndarray:
            return _patch(cells, own_index, cell, reach, boundary)

        frozen = state.layers.get(FROZEN)
        seed = spec.seed ^ (0 if spec.member_seeds is None else int(spec.member_seeds[member[0]]))
        members = Members(
            streams=member % spec.stream_count,
            rule_indices=np.array([variant]),
            frozen=frozen and around(frozen, index, (0,) * spec.ndim),
            maps={name: around(each, member[0], update.reach) for name, each in bound.maps.items()},
            describe=lambda _: self._where(part, place),
        )
        cells = around(PackedCells(part.engine), place[0], update.reach)
        scalars = backend_of().scalars(self.scalar_numbers(self.generation, seed, cell))
        step_within(backend_of(), update, cells, scalars, members=members)

    def _where(self, part: Part, place: tuple[int, ...]) -> str:
        member = self.spec.members[part.indices[place[0]]]
        cell = [n + first for n, first in zip(place[1:], self.seen_origin, strict=True)]
        return self.spec.describe(member, cell, self.generation)


def _marks(part: Part) -> Cells:
    return PackedCells(part.engine, planes=part.engine.fault_plane)


def _patch(
    cells: Cells,
    member: int,
    cell: tuple[int, ...],
    reach: tuple[int, ...],
    boundary: tuple[str, ...],
) -> np.ndarray:
    """What lies within reach of a cell, as uint32 of shape `(1, *(2 * reach + 1))`."""
    window: Window = (slice(member, member + 1), *everything(cells.space))
    patch = cells.backend.to_numpy(cells.read(window))
    for axis, (middle, far, kind) in enumerate(zip(cell, reach, boundary, strict=True), 1):
        indices = range(middle - far, middle + far + 1)
        sources = [source_of(index, cells.shape[axis], kind) for index in indices]
        is_real = np.array([each is not None for each in sources])
        patch = patch.take([each or 0 for each in sources], axis)
        patch = patch * is_real.reshape(-1, *[1] * (len(cell) - axis))
    return patch.astype(np.uint32)


def dense_for(spec: RunSpec, state: State, budget: int | None = None) -> Dense:
    """A `Dense`, which is checked if a user has written any of its rules."""
    has_graph = any(rule.update.graph for rule in examples_of(spec.rules))
    return (Checked if has_graph else Dense)(spec, state, budget)
