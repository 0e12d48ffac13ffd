"""Rings on the engine: encode some steps of input, run them, and keep the cells for the next."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from cagpu.evolution.cells import ArrayCells
from cagpu.evolution.engine import Engine
from cagpu.evolution.forms import packing_for
from cagpu.reservoir.encoders import Wiring
from cagpu.reservoir.ring import Phase, Ring
from cagpu_backends.convention import Scalar
from cagpu_backends.protocol import Array, Backend

LEAST_CELLS_PER_STEP = 512
"""What a step of a short ring is taken to cost in memory, since the engine pads it."""


class RunningRings:
    """Rings of one structure, each part of the way through `sequences` sequences of its own."""

    def __init__(self, backend: Backend, rings: Sequence[Ring], sequences: int) -> None:
        self.backend = backend
        self._rings = rings
        self._sequences = sequences
        self._encoders = [_RunningEncoder(backend, ring.wiring, sequences) for ring in rings]
        self._engine: Engine | None = None

    def advance(self, inputs: Sequence[np.ndarray]) -> Array:
        """Take more steps, `[time, sequence, channel]` for each ring.

        Return the states `[time, ring * sequence, generation * cell]`.
        """
        pairs = zip(self._encoders, inputs, strict=True)
        by_ring = [encoder.encode(values) for encoder, values in pairs]
        bits = by_ring[0] if len(by_ring) == 1 else self.backend.xp.concatenate(by_ring, axis=1)
        steps, members, _ = bits.shape

        if self._rings[0].remembers:
            self._engine = self._engine or self._new_engine(copies=1)
            states = self._run(self._engine, bits)
        else:
            # No step depends on another, so all run at once, each on an empty copy of its ring.
            side_by_side = bits.reshape(1, steps * members, -1)
            states = self._run(self._new_engine(copies=steps), side_by_side)
        return states.reshape(steps, members, -1)

    def _run(self, engine: Engine, bits: Array) -> Array:
        """Write in `bits[time, member, cell]`; return `[time, member, generation, cell]`."""
        backend = self.backend
        ring = self._rings[0]
        steps = len(bits)
        memory_generations = ring.memory_generations if ring.remembers else 0
        period = 1 + ring.generations + memory_generations

        packed = engine.packed(bits, 1).astype(np.uint32, copy=False).ravel()
        schedule = _schedule(steps, len(packed) // steps, ring.generations, memory_generations)
        width = engine.layout.elements[-1]
        frames = engine.record(
            count=steps * period,
            every=1,
            scalars=backend.scalars([0] * Scalar.AXES + [width]),
            frames=backend.empty((steps * period, *engine.shape)),
            start=0,
            inputs=backend.xp.concatenate([backend.asarray(schedule), packed]),
        )
        by_step = frames.reshape(steps, period, *engine.shape)
        rule_phase = by_step[:, 1 : 1 + ring.generations]
        return rule_phase.transpose(0, 2, 1, 3)

    def _new_engine(self, copies: int) -> Engine:
        """An engine of empty rings, with a member for each copy, ring and sequence in turn."""
        backend, rings = self.backend, self._rings
        space = (rings[0].cells,)
        ring_of_member = np.tile(np.repeat(np.arange(len(rings)), self._sequences), copies)

        updates = list(dict.fromkeys(ring.update for ring in rings))
        index_of = {update: index for index, update in enumerate(updates)}
        update_of_ring = np.array([index_of[ring.update] for ring in rings])
        if not rings[0].remembers:  # what a memory rule did would be lost
            updates = [replace(update, memory=()) for update in updates]

        layers = [ArrayCells(backend, backend.asarray(layer)) for layer in _layers_of(rings)]
        engine = Engine(
            backend,
            updates,
            space=space,
            boundary=("periodic",),
            packing=packing_for(backend, len(ring_of_member), space),
            rule_indices=update_of_ring[ring_of_member],
            streams=ring_of_member,
            layer_count=len(layers),
        )
        engine.load(None, [layer.select(ring_of_member) for layer in layers])
        return engine


class _RunningEncoder:
    """Applies a wiring to sequences that come in pieces, keeping the steps that its lags reach."""

    def __init__(self, backend: Backend, wiring: Wiring, sequences: int) -> None:
        self._backend = backend
        self._middles = wiring.middles
        self._longest_lag = int(wiring.lags.max())
        channels = len(wiring.middles)
        # Before a sequence starts, its values are below every threshold.
        self._recent = np.full((self._longest_lag, sequences, channels), -np.inf, np.float32)
        thresholds = wiring.thresholds - wiring.middles[wiring.channels]
        self._thresholds = thresholds.astype(np.float32)
        self._columns = wiring.lags * channels + wiring.channels

    def encode(self, values: np.ndarray) -> Array:
        """Turn the next `values[time, sequence, channel]` into bits `[time, sequence, cell]`."""
        backend, steps = self._backend, len(values)
        centred = (values - self._middles).astype(np.float32)
        series = np.concatenate([self._recent, centred])
        self._recent = series[steps:]

        on_device = backend.asarray(series)
        lags = range(self._longest_lag + 1)
        by_lag = [on_device[self._longest_lag - lag :][:steps] for lag in lags]
        lagged = backend.xp.concatenate(by_lag, axis=2)  # [time, sequence, lag * channel]
        by_cell = lagged.take(backend.asarray(self._columns), axis=2)
        return (by_cell > backend.asarray(self._thresholds)).astype(np.uint8)


def _layers_of(rings: Sequence[Ring]) -> list[np.ndarray]:
    """The layers that `RingUpdate` reads, each as bytes `[ring, cell]`."""
    cells = rings[0].cells
    segments = len(rings[0].update.segments)
    segment_of_cell = np.arange(cells) * segments // cells
    layers = [np.array([ring.takes_input for ring in rings], np.uint8)]
    for segment in range(1, segments):
        layers.append(np.tile(segment_of_cell == segment, (len(rings), 1)).astype(np.uint8))
    return layers


@lru_cache(maxsize=8)
def _schedule(
    steps: int, words_per_step: int, generations: int, memory_generations: int
) -> np.ndarray:
    """The schedule that `RingUpdate` reads: each generation's phase, and where its input starts."""
    phases = [Phase.INPUT] + [Phase.RULE] * generations + [Phase.MEMORY] * memory_generations
    schedule = np.empty((steps, len(phases), 2), np.uint32)
    schedule[..., 0] = phases
    schedule[..., 1] = schedule.size + words_per_step * np.arange(steps)[:, None]
    return schedule.ravel()
