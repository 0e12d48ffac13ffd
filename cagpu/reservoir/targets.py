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
        """Turn a readout's `scores[row, output]` for `x` into what `predict` returns.

        There is a row for each step or, if the targets were `per_sequence`, for each sequence.
        """
        if self.classes is None:
            return self.decisions(x, scores)
        with x.backend.active(), x.backend.precise():
            best = to_numpy(scores.argmax(axis=1))
        return self._hand_back(x, self.classes[best])

    def decisions(self, x: Sequences, scores: Array) -> Any:
        """Turn `scores[row, output]` for `x` into what `decision_function` returns."""
        backend = x.backend
        with backend.active():
            usual_float = backend.xp.zeros(1).dtype  # JAX's has 32 bits
            with backend.precise():
                rows = scores
                if self.classes is None and self.is_flat:
                    rows = rows[:, 0]
                elif self.classes is not None and len(self.classes) == 2:
                    rows = rows[:, 1] - rows[:, 0]
                rows = rows.astype(usual_float, copy=False)
            return self._hand_back(x, rows)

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
    """Check the `y` that a user gave with `x`, and make a table `[row, output]` of it.

    It has a row for each step, or for each sequence. Labels become a column of 0 and 1 for each
    class. NaN stands wherever there is nothing to learn: at missing targets, and at those that fall
    in the first `warmup` steps of a sequence. The target of a whole sequence falls at its end.

    `per_sequence` and `are_labels` are worked out from `y` if they are None.
    """
    warmup = check_int("warmup", warmup)
    is_categorical = str(getattr(y, "dtype", "")) == "category"
    if not isinstance(y, list | tuple):
        y = on_host(y)
    if getattr(y, "shape", None) == ():
        raise ValueError(f"y is {y}; give a target for each step, or one for each sequence.")
    if per_sequence is None:
        per_sequence = x.form != "single" and not _is_shaped_like(y, x)
    if per_sequence and x.form == "single" and len(y) == len(x.values) > 1:
        raise ValueError(
            f"x is one sequence of {len(y)} steps, but y has {len(y)} targets. If each row of x is "
            "a sequence, give it an axis of channels: `x[..., None]`."
        )

    given = _concatenate(y, x, per_sequence)
    if are_labels is None:
        are_labels = is_categorical or _look_like_labels(given, per_sequence)
    if are_labels:
        table, classes = _one_hot(given)
    else:
        table, classes = _real_numbers(given), None

    times = x.lengths - 1 if per_sequence else x.times
    table[times < warmup] = np.nan
    if not table.size or np.isnan(table).all(axis=0).any():
        raise ValueError(
            f"An output has no target left to learn from, after NaNs and warmup={warmup}."
        )
    return table, TargetForm(per_sequence, is_flat=given.ndim == 1, classes=classes)


def mean_r_squared(scores: np.ndarray, targets: np.ndarray) -> float:
    """The mean over outputs of R², for two tables `[row, output]`. NaN targets are left out."""
    if scores.shape != targets.shape:
        raise ValueError(
            f"y has {targets.shape[1]} output(s), but the model has {scores.shape[1]}."
        )
    errors = np.nanmean(np.square(scores - targets), axis=0)
    variances = np.nanvar(targets, axis=0)
    # As in scikit-learn, a constant target scores 1 if it is met exactly, and otherwise 0.
    unexplained = (errors > 0).astype(float)
    np.divide(errors, variances, out=unexplained, where=variances > 0)
    return float(np.mean(1 - unexplained))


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
        parts = [on_host(y)]
        expected_shapes = [(count,)]
    elif x.form == "list":
        parts = [on_host(part) for part in y]
        expected_shapes = [(length,) for length in x.lengths.tolist()]
    else:
        array = on_host(y)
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


def on_host(y: Any) -> np.ndarray:
    """As `to_numpy`, but a mask is kept, since it marks missing targets."""
    if hasattr(y, "iloc") and not isinstance(getattr(y, "dtype", None), np.dtype):
        y = y.to_numpy(object)  # or pandas would make floats of whole numbers with gaps
    y = computed(y)
    array = y if isinstance(y, np.ma.MaskedArray) else to_numpy(y)
    if array.dtype.kind == "U" and isinstance(y, list | tuple):
        array = np.array(y, object)  # or a NaN among text would be the class "nan"
    return _typed(array) if array.dtype == object else array


def _typed(objects: np.ndarray) -> np.ndarray:
    """Objects as the numbers or the text that they are, masked where None, NaN or pandas' NA."""
    import pandas as pd

    values = np.ma.getdata(objects)
    is_gap = np.ma.getmaskarray(objects) | pd.isna(values)
    known = values[~is_gap].tolist()
    if any(np.ndim(each) for each in known[:1]):  # an array for each sequence
        return objects
    typed = np.array(known)
    if typed.dtype == object:
        typed = typed.astype(str)
    filled = np.zeros(objects.shape, typed.dtype)
    filled[~is_gap] = typed
    return np.ma.masked_array(filled, is_gap)


def _look_like_labels(given: np.ndarray, per_sequence: bool) -> bool:
    """Text is a label, and so is one whole number for a sequence."""
    is_text = given.dtype.kind in "US"
    is_whole = given.dtype.kind in "biu"
    return given.ndim == 1 and (is_text or (is_whole and per_sequence))


def is_missing(given: np.ndarray) -> np.ndarray:
    """Where a target is masked or NaN."""
    masked = np.ma.getmaskarray(given)
    return masked | np.isnan(np.ma.getdata(given)) if given.dtype.kind == "f" else masked


def _one_hot(given: np.ma.MaskedArray) -> tuple[np.ndarray, np.ndarray]:
    """The table `[row, class]` of some labels, with NaN for missing ones, and the classes."""
    if given.ndim != 1:
        raise ValueError(
            f"y has {given.shape[1]} column(s), but the model was fitted on labels. Give them "
            "without an axis of outputs."
        )
    is_known = ~is_missing(given)
    classes, class_indices = np.unique(given.data[is_known], return_inverse=True)
    table = np.full((len(given), len(classes)), np.nan)
    table[is_known] = np.eye(len(classes))[class_indices]
    return table, classes


def _real_numbers(given: np.ma.MaskedArray) -> np.ndarray:
    """A new table `[row, output]` of floats, with NaN for missing targets."""
    numbers = moved_to(backend_of(), given.data, "y").astype(float, copy=False)
    table = np.where(is_missing(given), np.nan, numbers).reshape(len(given), -1)
    if np.isinf(table).any():
        raise ValueError("y holds infinity. Mark missing targets with NaN.")
    return table
