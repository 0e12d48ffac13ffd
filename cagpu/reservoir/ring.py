"""The reservoir itself: a ring that takes an input and then runs its rule, on the engine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from cagpu.evolution.cells import ArrayCells
from cagpu.evolution.engine import Engine
from cagpu.evolution.forms import packing_for
from cagpu.reservoir.encoders import Wiring
from cagpu.rules.algebra import Number
from cagpu.rules.lowering.wires import Wires
from cagpu.rules.update import Update
from cagpu_backends.convention import Scalar
from cagpu_backends.operations import Offset
from cagpu_backends.protocol import Array, Backend

_INPUT, _RULE, _MEMORY = range(3)


@dataclass(frozen=True)
class Driven:
    """A step of the ring, which takes an input or runs a rule as its feed says.

    The feed has two words for each step, its phase and where its input starts; then the inputs.
    The marks are the cells that take input, then each stretch of the ring after the first.
    """

    stretches: tuple[Update, ...]
    memory: tuple[Update, ...]
    """The rule that runs between the generations that are read and the next input, if any."""
    xor: bool
    is_random = False

    @property
    def states(self) -> int:
        return self.stretches[0].states

    @property
    def reach(self) -> Offset:
        return max(update.reach for update in (*self.stretches, *self.memory))

    def tuned(self) -> "Driven":
        return self

    def __call__(self, algebra: Wires, cells: Number, *layers: Number) -> Number:
        width = algebra.scalar(Scalar.AXES)
        phase, start = (
            algebra.input_word(algebra.step * 2),
            algebra.input_word(algebra.step * 2 + 1),
        )
        place = algebra.group * width + algebra.tracer.minimum(algebra.coordinate(0), width - 1)
        bit = algebra.from_planes([algebra.input_word(start + place)], 2)
        if self.xor:
            added = np.add.outer(np.arange(self.states), np.arange(2)) % self.states
            taken = algebra.look_up(added, cells, bit)
        else:
            taken = algebra.select(layers[0], bit, cells)
        new = self.stretches[0](algebra, cells)
        for update, layer in zip(self.stretches[1:], layers[1:], strict=True):
            new = algebra.select(layer, update(algebra, cells), new)
        for update in self.memory:
            new = algebra.select(algebra.flag(phase == _MEMORY), update(algebra, cells), new)
        return algebra.select(algebra.flag(phase == _INPUT), taken, new)


@dataclass(frozen=True)
class Ring:
    """All that decides a reservoir's states."""

    driven: Driven
    wiring: Wiring
    generations: int
    memory_generations: int
    recurrent: bool

    @property
    def cells(self) -> int:
        return len(self.wiring.lags)

    @property
    def features(self) -> int:
        """A bit for each state but 0, of each cell in each generation."""
        return self.generations * self.cells * (self.driven.states - 1)

    @cached_property
    def remembers(self) -> bool:
        """Whether anything of one step's ring is left at the next."""
        return self.recurrent and (self.driven.xor or bool(np.isinf(self.wiring.thresholds).any()))

    @cached_property
    def structure(self) -> object:
        """Rings that share this run as one batch, whatever their rules' tables and their wiring."""
        updates = [
            [update.structure for update in each]
            for each in (self.driven.stretches, self.driven.memory)
        ]
        return (
            *map(tuple, updates),
            self.driven.xor,
            self.generations,
            self.memory_generations,
            self.remembers,
            self.cells,
        )


class Running:
    """Sequences on their way through rings of one structure: `counts[i]` through `rings[i]`."""

    def __init__(self, backend: Backend, rings: Sequence[Ring], counts: Sequence[int]) -> None:
        self.backend, self.rings, self.counts = backend, rings, counts
        self._recent: list[np.ndarray | None] = [None] * len(rings)
        self._engine: Engine | None = None

    def feed(self, inputs: Sequence[np.ndarray]) -> Array:
        """Take `[time, sequence, channel]` for each ring; return `[time, sequence, state]`."""
        xp, ring = self.backend.xp, self.rings[0]
        parts = [self._encoded(i, values) for i, values in enumerate(inputs)]
        bits = parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=1)
        steps, count = bits.shape[:2]
        if not ring.remembers:  # every step is then a sequence of its own
            bits, self._engine = bits.reshape(1, steps * count, -1), None
        engine = self._engine = self._engine or self._new_engine(1 if ring.remembers else steps)
        period = 1 + ring.generations + ring.memory_generations * ring.remembers
        words = engine.packed(bits, 1).astype(np.uint32, copy=False).ravel()
        header = self.backend.asarray(
            _header(len(bits), len(words) // len(bits), ring.generations, period)
        )
        place = self.backend.scalars([0] * Scalar.AXES + [engine.layout.elements[-1]])
        frames = self.backend.empty((len(bits) * period, *engine.shape))
        frames = engine.record(len(frames), 1, place, frames, 0, xp.concatenate([header, words]))
        read = frames.reshape(len(bits), period, *engine.shape)[:, 1 : 1 + ring.generations]
        return read.transpose(0, 2, 1, 3).reshape(steps, count, -1)

    def _encoded(self, number: int, values: np.ndarray) -> Array:
        backend, wiring = self.backend, self.rings[number].wiring
        depth, before = int(wiring.lags.max()), self._recent[number]
        if before is None:
            before = np.full((depth, *values.shape[1:]), -np.inf, np.float32)
        series = np.concatenate([before, (values - wiring.middles).astype(np.float32)])
        self._recent[number] = series[len(values) :]
        series = backend.asarray(series)
        lagged = backend.xp.concatenate(
            [series[depth - lag :][: len(values)] for lag in range(depth + 1)], axis=2
        )
        thresholds = (wiring.thresholds - wiring.middles[wiring.channels]).astype(np.float32)
        columns = backend.asarray(wiring.lags * values.shape[2] + wiring.channels)
        return (lagged.take(columns, axis=2) > backend.asarray(thresholds)).astype(np.uint8)

    def _new_engine(self, repeats: int) -> Engine:
        backend, first = self.backend, self.rings[0]
        owners = np.tile(np.repeat(np.arange(len(self.rings)), self.counts), repeats)
        numbers = {
            driven: i for i, driven in enumerate(dict.fromkeys(ring.driven for ring in self.rings))
        }
        rules = np.array([numbers[ring.driven] for ring in self.rings])[owners]
        steps = [each if first.remembers else replace(each, memory=()) for each in numbers]
        stretch = np.arange(first.cells) * len(first.driven.stretches) // first.cells
        layers = [np.array([np.isfinite(ring.wiring.thresholds) for ring in self.rings])]
        layers += [np.tile(stretch == i, (len(self.rings), 1)) for i in range(1, stretch[-1] + 1)]

        engine = Engine(
            backend,
            steps,
            space=(first.cells,),
            boundary=("periodic",),
            packing=packing_for(backend, len(owners), (first.cells,)),
            rule_indices=rules,
            streams=owners,
            layer_count=len(layers),
        )
        arrays = (backend.asarray(layer.astype(np.uint8)) for layer in layers)
        engine.load(None, [ArrayCells(backend, array).select(owners) for array in arrays])
        return engine


@lru_cache(maxsize=8)
def _header(inputs: int, size: int, generations: int, period: int) -> np.ndarray:
    header = np.empty((inputs, period, 2), np.uint32)
    header[..., 0] = [_INPUT, *[_RULE] * generations, *[_MEMORY] * (period - 1 - generations)]
    header[..., 1] = header.size + size * np.arange(inputs)[:, None]
    return header.ravel()


def as_bits(backend: Backend, states: Array, count: int) -> Array:
    """The features of `[sample, state]` under a rule with `count` states."""
    if count == 2:
        return states
    return backend.xp.concatenate([states == state for state in range(1, count)], axis=1).astype(
        np.uint8
    )
