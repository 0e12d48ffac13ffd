"""A fitted model that keeps its state from one call to the next."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cagpu.arrays import check_int, moved_to
from cagpu.reservoir.layers import Layer, check_input, passed_on
from cagpu.reservoir.readout import weighted
from cagpu.reservoir.ring import Running, as_bits
from cagpu.reservoir.sequences import Outputs, sequences_of
from cagpu_backends.dispatch import backend_of


class Stream:
    """One sequence, fed piece by piece. Get one from `ReCA.stream`."""

    def __init__(self, layers: Sequence[Layer], outputs: Outputs, cuts: bool) -> None:
        self._layers, self._outputs, self._cuts = layers, outputs, cuts
        self._running: list[Running] = []
        self._last: np.ndarray | None = None

    def feed(self, x: Any) -> Any:
        """Take more steps, `(time, channels)` or `(time,)`, and return their predictions."""
        found = sequences_of(x)
        if found.form != "single":
            raise ValueError("A stream takes one sequence: (time, channels) or (time,).")
        check_input(self._layers[0], found)
        self._running = self._running or [
            Running(found.backend, [layer.ring], [1]) for layer in self._layers
        ]
        rows = max(1, found.backend.chunk_cells // max(self._layers[0].ring.features, 512))
        scores = [
            self._advance(found.values[start : start + rows])
            for start in range(0, len(found.values), rows)
        ]
        return self._outputs.shaped(found, np.concatenate(scores))

    def step(self, x: Any) -> Any:
        """Take one step, `(channels,)` or a number, and return its prediction."""
        result = self.feed(moved_to(backend_of(x), x, "x").reshape(1, -1))
        return result if self._outputs.per_sequence else result[0]

    def forecast(self, steps: int) -> Any:
        """Run free: return the last prediction, feed it back as the next input, and so on.

        The model must have been fitted to predict its own next input.
        """
        layer, count = self._layers[0], check_int("steps", steps, 1)
        if self._last is None:
            raise ValueError("A forecast starts from some history; feed that first.")
        if self._outputs.per_sequence or self._last.shape[1] != len(layer.ring.wiring.middles):
            raise ValueError(
                "To run free, a model must predict its own next input: fit(x[:-1], x[1:])."
            )
        scores = []
        for _ in range(count):
            scores.append(self._last)
            self._advance(passed_on(self._last, layer.takes_bits))
        found = sequences_of(self._running[0].backend.asarray(np.zeros(count)))
        return self._outputs.shaped(found, np.concatenate(scores))

    def _advance(self, values: np.ndarray) -> np.ndarray:
        for number, (layer, running) in enumerate(zip(self._layers, self._running, strict=True)):
            with running.backend.active():
                states = running.feed(
                    [(passed_on(values, self._cuts) if number else values)[:, None]]
                )
                bits = as_bits(running.backend, states[:, 0], layer.ring.driven.states)
                values = weighted(running.backend, bits, np.asarray(layer.weights))
        self._last = values[-1:]
        return values
