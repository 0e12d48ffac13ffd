"""Users' targets as one table of numbers, and predictions back in the form of those targets."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cagpu.arrays import check_int, computed, moved_to, to_numpy
from cagpu.reservoir.sequences import Sequences
from cagpu_backends.dispatch import backend_of
from cagpu_backends.protocol import Array


@dataclass(frozen=True)
class TargetForm:
    """How the user gave the targets, and so how predictions are given back.

    Attributes
    ----------
    per_sequence : bool
        Whether there was a target for each sequence, not for each step.
    is_flat : bool
        Whether the targets had no axis of outputs.
    classes : array of shape (outputs,), or None
        If the targets were labels, the label that each output stands for.
    """

    per_sequence: bool
    is_flat: bool
    classes: np.ndarray | None

    def predictions(self, x: Sequences, scores: Array) -> Any:
        """Turn a readout's `scores[step, output]` for `x` into what `ReCA.predict` returns."""
        if self.classes is None:
            return self.decisions(x, scores)
        with x.backend.active(), x.backend.precise():
            best = to_numpy(self._rows(x, scores).argmax(axis=1))
        return self._hand_back(x, self.classes[best])

    def decisions(self, x: Sequences, scores: Array) -> Any:
        """Turn `scores[step, output]` for `x` into what `ReCA.decision_function` returns."""
        backend = x.backend
        with backend.active():
            usual_float = backend.xp.zeros(1).dtype  # JAX's has 32 bits
            with backend.precise():
                rows = self._rows(x, scores)
                if self.classes is None and self.is_flat:
                    rows = rows[:, 0]
                elif self.classes is not None and len(self.classes) == 2:
                    rows = rows[:, 1] - rows[:, 0]
                rows = rows.astype(usual_float, copy=False)
            return self._hand_back(x, rows)

    def _rows(self, x: Sequences, scores: Array) -> Array:
        """The scores of the steps at which the targets stood. They stay where they are."""
        if not self.per_sequence:
            return scores
        return scores.take(backend_of(scores).asarray(x.last_steps), axis=0)

    def _hand_back(self, x: Sequences, rows: Array) -> Any:
        if not self.per_sequence:
            return x.split(rows)
        return x.hand_back(rows[0, ...] if x.form == "single" else rows)


def targets_of(
    y: Any,
    x: Sequences,
    *,
    warmup: int,
    per_sequence: bool | None = None,
    are_labels: bool | None = None,
) -> tuple[np.ndarray, TargetForm]:
    """Check the `y` that a user gave with `x`, and make a table `[step, output]` of it.

    Labels become a column of 0 and 1 for each class. The target of a whole sequence stands at its
    last step. NaN stands wherever there is nothing to learn: at the other steps of such a
    sequence, at missing targets, and in the first `warmup` steps of each sequence.

    `per_sequence` and `are_labels` are worked out from `y` if they are None.
    """
    warmup = check_int("warmup", warmup)
    if not hasattr(y, "__len__") or getattr(y, "shape", None) == ():
        raise ValueError(f"y is {y!r}; give a target for each step, or one for each sequence.")
    if per_sequence is None:
        per_sequence = x.form != "single" and not _is_shaped_like(y, x)

    given = _concatenate(y, x, per_sequence)
    if are_labels is None:
        are_labels = _look_like_labels(given, per_sequence)
    if are_labels:
        table, classes = _one_hot(given)
    else:
        table, classes = _real_numbers(given), None

    if per_sequence:
        table = _at_last_steps(table, x)
    time_in_sequence = np.arange(len(table)) - np.repeat(x.starts, x.lengths)
    table[time_in_sequence < warmup] = np.nan
    if not table.size or np.isnan(table).all(axis=0).any():
        raise ValueError(
            f"An output has no target left to learn from, after NaNs and warmup={warmup}."
        )
    return table, TargetForm(per_sequence, is_flat=given.ndim == 1, classes=classes)


def _is_shaped_like(y: Any, x: Sequences) -> bool:
    """Whether `y` has an entry for each sequence of `x`, as long as that sequence."""
    if len(y) != len(x.lengths):
        return False
    pairs = zip(y, x.lengths.tolist(), strict=True)
    return all(np.shape(entry)[:1] == (length,) for entry, length in pairs)


def _concatenate(y: Any, x: Sequences, per_sequence: bool) -> np.ma.MaskedArray:
    """`y` as one array of shape (rows,) or (rows, outputs): a row for each step, or sequence."""
    count = len(x.lengths)
    if per_sequence:
        parts = [_on_host(y)]
        expected_shapes = [(count,)]
    elif x.form == "list":
        parts = [_on_host(part) for part in y]
        expected_shapes = [(length,) for length in x.lengths.tolist()]
    else:
        array = _on_host(y)
        if x.form == "batch" and array.shape[:2] == (count, x.lengths[0]):
            array = array.reshape(-1, *array.shape[2:])
        parts = [array]
        expected_shapes = [(len(x.values),)]

    rows_match = [part.shape[:1] for part in parts] == expected_shapes
    if not rows_match or parts[0].ndim > 2 or not parts[0].size:
        shape = parts[0].shape if parts else (0,)
        raise ValueError(
            f"y has a part of shape {shape}, but x has {count} sequence(s), the first of "
            f"{x.lengths[0]} steps. Give a target for each step, or one for each sequence."
        )
    return np.ma.concatenate(parts)


def _on_host(y: Any) -> np.ndarray:
    """As `to_numpy`, but a mask is kept, since it marks missing targets."""
    y = computed(y)
    return y if isinstance(y, np.ma.MaskedArray) else to_numpy(y)


def _look_like_labels(given: np.ndarray, per_sequence: bool) -> bool:
    """Text is a label, and so is one whole number for a sequence."""
    is_text = given.dtype.kind in "OUS"
    is_whole = given.dtype.kind in "biu"
    return given.ndim == 1 and (is_text or (is_whole and per_sequence))


def _missing(given: np.ma.MaskedArray) -> np.ndarray:
    """Where a target is masked, NaN, None, or pandas' NA."""
    masked = np.ma.getmaskarray(given)
    if given.dtype.kind == "f":
        return masked | np.isnan(given.data)
    if given.dtype.kind == "O":
        is_blank = np.vectorize(lambda label: label is None or str(label) in ("nan", "<NA>"))
        return masked | is_blank(given.data)
    return masked


def _one_hot(given: np.ma.MaskedArray) -> tuple[np.ndarray, np.ndarray]:
    """The table `[row, class]` of some labels, with NaN for missing ones, and the classes."""
    if given.ndim != 1:
        raise ValueError(
            f"y has {given.shape[1]} column(s), but the model was fitted on labels. Give them "
            "without an axis of outputs."
        )
    is_known = ~_missing(given)
    labels = given.data[is_known]
    if labels.dtype.kind == "O":
        labels = labels.astype(str)
    classes, class_indices = np.unique(labels, return_inverse=True)
    table = np.full((len(given), len(classes)), np.nan)
    table[is_known] = np.eye(len(classes))[class_indices]
    return table, classes


def _real_numbers(given: np.ma.MaskedArray) -> np.ndarray:
    """A new table `[row, output]` of floats, with NaN for missing targets."""
    numbers = moved_to(backend_of(), given.data, "y").astype(float, copy=False)
    table = np.where(_missing(given), np.nan, numbers).reshape(len(given), -1)
    if np.isinf(table).any():
        raise ValueError("y holds infinity. Mark missing targets with NaN.")
    return table


def _at_last_steps(by_sequence: np.ndarray, x: Sequences) -> np.ndarray:
    """Turn `[sequence, output]` into `[step, output]`, with NaN at all other steps."""
    by_step = np.full((len(x.values), by_sequence.shape[1]), np.nan)
    by_step[x.last_steps] = by_sequence
    return by_step
