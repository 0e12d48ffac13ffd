"""A fitted model that keeps its state from one call to the next."""

from dataclasses import replace
from typing import Any

import numpy as np

from cagpu.arrays import check_int, moved_to
from cagpu.reservoir.layers import FittedModel, as_input
from cagpu.reservoir.running import LEAST_CELLS_PER_STEP, RunningRings
from cagpu.reservoir.sequences import Sequences, sequences_of
from cagpu.reservoir.targets import TargetForm
from cagpu_backends.dispatch import backend_of
from cagpu_backends.tensors import tensor_device


class Stream:
    """One sequence, fed piece by piece. Get one from `ReCA.stream`.

    The rings run on the backend of the first piece.
    """

    def __init__(self, model: FittedModel, target_form: TargetForm) -> None:
        self._model = model
        self._target_form = target_form
        self._rings: list[RunningRings] = []
        """Those of each layer, from the first piece on."""
        self._tensor_device: Any = None
        self._latest_scores: np.ndarray | None = None

    def feed(self, x: Any) -> Any:
        """Take more steps, and return their predictions.

        Parameters
        ----------
        x : array of shape (time, channels) or (time,)

        Returns
        -------
        array of shape (time, outputs) or (time,), of the kind of `x`
            A model with a target for each sequence gives only the prediction of the last step.
        """
        return self._predict(sequences_of(x))

    def step(self, x: Any) -> Any:
        """Take one step, and return its prediction.

        Parameters
        ----------
        x : array of shape (channels,), or a number

        Returns
        -------
        array of shape (outputs,) or (), of the kind of `x`
        """
        one_row = moved_to(backend_of(x), x, "x").reshape(1, -1)
        piece = replace(sequences_of(one_row), tensor_device=tensor_device(x))
        predictions = self._predict(piece)
        return predictions if self._target_form.per_sequence else predictions[0]

    def forecast(self, steps: int) -> Any:
        """Run free: return the last prediction, feed it back as the next input, and so on.

        The model must have been fitted to predict its own next input.

        Parameters
        ----------
        steps : int
            How many predictions to make.

        Returns
        -------
        array of shape (steps, channels) or (steps,), of the kind that was fed first
        """
        steps = check_int("steps", steps, 1)
        first_layer = self._model.layers[0]
        latest = self._latest_scores
        if latest is None:
            raise ValueError("A forecast starts from some history; feed that first.")
        if self._target_form.per_sequence or latest.shape[1] != first_layer.ring.channels:
            raise ValueError(
                "To run free, a model must predict its own next input: fit(x[:-1], x[1:])."
            )
        rows = []
        for _ in range(steps):
            rows.append(latest)
            latest = self._advance(as_input(latest, as_bits=first_layer.takes_bits))
        scores = np.concatenate(rows)
        continuation = Sequences(
            values=scores,
            lengths=np.array([steps]),
            form="single",
            backend=self._rings[0].backend,
            tensor_device=self._tensor_device,
        )
        return self._target_form.predictions(continuation, scores)

    def _predict(self, piece: Sequences) -> Any:
        layers = self._model.layers
        if piece.form != "single":
            raise ValueError("A stream takes one sequence: (time, channels) or (time,).")
        layers[0].check_input(piece)
        if not self._rings:
            self._rings = [RunningRings(piece.backend, [layer.ring], 1) for layer in layers]
            self._tensor_device = piece.tensor_device

        step_cells = max(layers[0].ring.features, LEAST_CELLS_PER_STEP)
        most_steps = max(1, piece.backend.chunk_cells // step_cells)
        scores = [
            self._advance(piece.values[start : start + most_steps])
            for start in range(0, len(piece.values), most_steps)
        ]
        return self._target_form.predictions(piece, np.concatenate(scores))

    def _advance(self, values: np.ndarray) -> np.ndarray:
        """Run `values[time, channel]` through all layers; return the scores `[time, output]`."""
        for layer, rings in zip(self._model.layers, self._rings, strict=True):
            with rings.backend.active():
                states = rings.advance([values[:, None]])
                scores = rings.backend.to_numpy(layer.read_out(rings.backend, states[:, 0]))
            values = as_input(scores, as_bits=self._model.passes_bits)
        self._latest_scores = scores[-1:]
        return scores
