"""A fitted model that keeps its state from one call to the next."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cagpu.arrays import check_int, moved_to
from cagpu.reservoir.fitted import Advance, Fitted
from cagpu.reservoir.layers import as_input
from cagpu.reservoir.sequences import Sequences, one_sequence
from cagpu.reservoir.targets import TargetForm
from cagpu_backends.dispatch import backend_of
from cagpu_backends.tensors import tensor_device


class Stream:
    """One sequence, fed piece by piece. Get one from `ReCA.stream`.

    The rings run on the backend of the first piece.
    """

    def __init__(
        self, model: Fitted, target_form: TargetForm, read: Callable[[Any], Sequences]
    ) -> None:
        self._model = model
        self._target_form = target_form
        self._read = read
        """Checks a user's piece against the training data."""
        self._advance_model: Advance | None = None
        self._backend = backend_of()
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
        return self._predict(self._read(x))

    def step(self, x: Any) -> Any:
        """Take one step, and return its prediction.

        Parameters
        ----------
        x : array of shape (channels,), or a number

        Returns
        -------
        array of shape (outputs,) or (), of the kind of `x`
        """
        if hasattr(x, "to_frame"):  # a row of a DataFrame, whose names are then checked
            one_row = x.to_frame().T
        else:
            one_row = moved_to(backend_of(x), x, "x").reshape(1, -1)
        piece = replace(self._read(one_row), tensor_device=tensor_device(x))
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
        latest = self._latest_scores
        if latest is None:
            raise ValueError("A forecast starts from some history; feed that first.")
        if self._target_form.per_sequence or latest.shape[1] != self._model.channels:
            raise ValueError(
                "To run free, a model must predict its own next input: fit(x[:-1], x[1:])."
            )
        rows = []
        for _ in range(steps):
            rows.append(latest)
            latest = self._advance(as_input(latest, as_bits=self._model.takes_bits))
        scores = np.concatenate(rows)
        continuation = one_sequence(scores, self._backend, self._tensor_device)
        return self._target_form.predictions(continuation, scores)

    def _predict(self, piece: Sequences) -> Any:
        if piece.form != "single":
            raise ValueError("A stream takes one sequence: (time, channels) or (time,).")
        if not self._advance_model:
            self._backend = piece.backend
            self._tensor_device = piece.tensor_device
        scores = self._advance(piece.values)
        rows = scores[-1:] if self._target_form.per_sequence else scores
        return self._target_form.predictions(piece, rows)

    def _advance(self, values: np.ndarray) -> np.ndarray:
        """Run `values[time, channel]` through the model; return the scores `[time, output]`."""
        with self._backend.active():
            self._advance_model = self._advance_model or self._model.start(self._backend)
            scores = self._advance_model(values)
        self._latest_scores = scores[-1:]
        return scores
