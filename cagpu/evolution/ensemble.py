"""A batch of grids in a box of fixed size, with an engine for each structure of rule."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cagpu.evolution.engine import Engine
from cagpu.evolution.setting import Setting
from cagpu.evolution.windows import Source, everything, shape_of
from cagpu.seeds import scalars
from cagpu_backends.layout import WORD
from cagpu_backends.protocol import Array, Backend, Window


@dataclass(frozen=True)
class Start:
    """Where and when cells are."""

    seed: Any
    generation: Any
    origin: tuple[int, ...]
    """The coordinates of the first cell."""
    seeds: np.ndarray | None = None
    """A seed for each member, with `seed` at 0."""


class Ensemble:
    """The members of a `Setting`. Unbounded axes wrap here; the caller keeps them wide enough."""

    def __init__(
        self,
        backend: Backend,
        setting: Setting,
        space: tuple[int, ...],
        start: Start,
        source: Source,
        frozen: Source | None = None,
        admit: Callable[[int], None] = lambda size: None,
    ) -> None:
        self.backend, self.setting, self.space, self.start = backend, setting, space, start
        self.frozen = frozen
        self.shape = (setting.members, *space)
        boundary = tuple("periodic" if kind == "unbounded" else kind for kind in setting.boundary)
        alike = defaultdict(list)
        for number, rule in enumerate(setting.rules):
            alike[setting.listed and rule.update.structure].append(number)
        marks = [frozen] if frozen else []
        per_rule = setting.members // len(setting.rules)
        self._parts: list[tuple[Engine, np.ndarray]] = []
        for numbers in alike.values():
            members = np.arange(setting.members).reshape(-1, per_rule).take(numbers, 0).ravel()
            updates = [setting.rules[number].update for number in numbers]
            rules = np.arange(len(members)) // per_rule
            seeds = None if start.seeds is None else start.seeds[members]
            engine = Engine(
                backend,
                updates,
                rules,
                members % setting.streams,
                space,
                boundary,
                len(marks),
                admit,
                seeds,
            )
            engine.load(*(self._picking(each, members) for each in (source, *marks)))
            self._parts.append((engine, members))
        self.work = sum(engine.work for engine, _ in self._parts)

    @property
    def steps(self) -> int:
        """The steps taken. An interrupt may leave other engines behind the first, to catch up."""
        return self._parts[0][0].stencil.steps

    @property
    def generation(self) -> Any:
        return self.start.generation + self.steps

    def advance(self, steps: int) -> None:
        goal = self.steps + steps
        for engine, _ in self._parts:
            if missing := goal - engine.stencil.steps:
                engine.stencil.advance(missing, self._scalars(engine))

    def wait(self) -> None:
        self._parts[-1][0].stencil.wait()

    def frames_at_once(self) -> int:
        """How many frames to record in a call. Packed, even a short row takes a few vectors."""
        return max(
            1,
            self.backend.chunk_cells
            // (math.prod(self.shape[:-1]) * max(self.shape[-1], 512) + 4096),
        )

    def record(self, steps: int, every: int, frames: Array, start: int) -> Array:
        """As `Engine.record`."""
        if len(self._parts) == 1:
            engine = self._parts[0][0]
            return engine.record(steps, every, self._scalars(engine), frames, start)
        count, empty = steps // every, self.backend.empty
        parts = [
            (
                engine.record(
                    steps, every, self._scalars(engine), empty((count, *engine.shape)), 0
                ),
                members,
            )
            for engine, members in self._parts
        ]
        return self.backend.assign(
            frames, (slice(start, start + count),), self._joined(parts, axis=1)
        )

    def cells(self, window: Window | None = None) -> Array:
        """Unpack a window, or everything, into a new array."""
        self.advance(0)
        wanted, *space = window or everything(self.shape)
        parts = []
        for engine, members in self._parts:
            own = slice(*np.searchsorted(members, (wanted.start, wanted.stop)).tolist())
            if own.start < own.stop:
                parts.append((engine.cells((own, *space)), members[own]))
        return self._joined(parts, axis=0)

    def population(self, background: int) -> Array:
        """For each member, the cells that are not `background`: a NumPy array, unless traced."""
        self.advance(0)
        backend, parts = self.backend, []
        for engine, members in self._parts:
            sums: dict[int, Array] = defaultdict(int)
            for window in engine.windows():
                counts = backend.count_bits(
                    engine.differing(window, background).reshape(shape_of(window)[0], -1)
                )
                # On the host, since JAX would add in 32 bits.
                sums[window[0].start] += (
                    counts
                    if backend.is_traced(counts)
                    else backend.to_numpy(counts).astype(np.int64)
                )
            parts.append((list(sums.values()), members))
        xp = backend.xp if backend.is_traced(counts) else np
        order = np.argsort(np.concatenate([members for _, members in parts]))
        return xp.concatenate([each for sums, _ in parts for each in sums])[order]

    def extent(self, background: int) -> Window | None:
        """The least window on space that holds all cells but `background`, if there are any."""
        self.advance(0)
        found = []
        for engine, _ in self._parts:
            for window in engine.windows():
                if ends := self._ends(engine.differing(window, background)):
                    found.append(np.add(ends, [[part.start] for part in window[1:]]))
        if not found:
            return None
        return tuple(
            map(slice, np.min(found, 0)[:, 0].tolist(), (np.max(found, 0)[:, 1] + 1).tolist())
        )

    def _ends(self, words: Array) -> list[tuple[int, int]]:
        """The first and last set bit along each space axis."""
        host, ends = self.backend.to_numpy, []
        for axis in range(1, words.ndim):
            used = np.flatnonzero(
                host(words.max(axis=tuple(i for i in range(words.ndim) if i != axis)))
            )
            if not len(used):
                return []
            ends.append((int(used[0]), int(used[-1])))
        first, last = ends.pop()
        low, high = (
            int(np.bitwise_or.reduce(host(words[..., i]), axis=None)) for i in (first, last)
        )
        return [
            *ends,
            (first * WORD + (low & -low).bit_length() - 1, last * WORD + high.bit_length() - 1),
        ]

    def _scalars(self, engine: Engine) -> Array:
        # Only on the unbounded plane does a rule see coordinates other than the array's indices.
        origin = [
            n * (kind == "unbounded")
            for n, kind in zip(self.start.origin, self.setting.boundary, strict=True)
        ]
        generation = self.start.generation + engine.stencil.steps
        return scalars(self.backend, self.start.seed, generation, origin, self.space)

    def _picking(self, source: Source, members: np.ndarray) -> Source:
        return (
            source
            if len(members) == self.setting.members
            else picking(self.backend, source, members)
        )

    def _joined(self, parts: list[tuple[Array, np.ndarray]], axis: int) -> Array:
        if len(parts) == 1:
            return parts[0][0]
        xp, order = self.backend.xp, np.argsort(np.concatenate([members for _, members in parts]))
        return xp.concatenate([cells for cells, _ in parts], axis).take(
            xp.asarray(order), axis=axis
        )


def picking(backend: Backend, source: Source, members: np.ndarray) -> Source:
    """The source whose member `i` is `members[i]` of another."""

    def read(window: Window) -> Array:
        wanted = members[window[0]]
        first, last = int(wanted.min()), int(wanted.max())
        cells = source((slice(first, last + 1), *window[1:]))
        return cells.take(backend.xp.asarray(wanted - first), axis=0)

    return read
