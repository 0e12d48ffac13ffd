"""Users' sequences, end to end in one host array, and the way back to their shapes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from cagpu.arrays import computed, moved_to, to_numpy
from cagpu_backends.dispatch import backend_of
from cagpu_backends.protocol import Backend


@dataclass(frozen=True)
class Sequences:
    """`values[step, channel]` of all sequences in turn."""

    values: np.ndarray
    lengths: np.ndarray
    form: Literal["single", "batch", "list"]
    backend: Backend

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def is_binary(self) -> bool:
        return is_binary(self.values)

    def with_values(self, values: np.ndarray) -> Self:
        return replace(self, values=values)

    def shaped(self, rows: Any) -> Any:
        """Give something with a row for each step the form and the backend of the input."""
        rows = moved_to(self.backend, rows) if rows.dtype.kind in "biuf" else rows
        if self.form == "list":
            return [
                rows[start : start + n]
                for start, n in zip(self.starts.tolist(), self.lengths.tolist(), strict=True)
            ]
        return (
            rows if self.form == "single" else rows.reshape(len(self.lengths), -1, *rows.shape[1:])
        )


def is_binary(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1) | (values != values)).all())


def is_list_of_sequences(x: Any) -> bool:
    """A list of arrays is one; nested Python lists are read as NumPy reads them, unless ragged."""
    if not isinstance(x, list | tuple) or not x or not np.ndim(x[0]):
        return False
    return hasattr(x[0], "shape") or len({len(each) for each in x}) > 1


def sequences_of(x: Any) -> Sequences:
    """Check inputs."""
    listed = is_list_of_sequences(x)
    backend = backend_of(*x) if listed else backend_of(x)
    parts = [
        each.astype(float) if hasattr(each, "columns") else each for each in (x if listed else [x])
    ]
    parts = [moved_to(backend_of(), each, "x") for each in parts]
    for part in parts:
        if not 1 <= part.ndim <= 3 - listed or not part.size:
            raise ValueError(
                f"x has a part of shape {part.shape}; give (time,), (time, channels), (sequences, "
                "time, channels), or a list of sequences, none of them empty."
            )
    if parts[0].ndim == 3:
        count, length, channels = parts[0].shape
        found = Sequences(parts[0].reshape(-1, channels), np.full(count, length), "batch", backend)
    else:
        parts = [part.reshape(len(part), -1) for part in parts]
        if len(channels := sorted({part.shape[1] for part in parts})) > 1:
            raise ValueError(f"The sequences of x have {channels} channels; give them all as many.")
        values = np.concatenate(parts) if listed else parts[0]
        found = Sequences(
            values, np.array(list(map(len, parts))), "list" if listed else "single", backend
        )
    if found.values.dtype.kind == "f" and not np.isfinite(found.values).all():
        step = int(np.isfinite(found.values).all(axis=1).argmin())
        sequence = int(np.searchsorted(found.starts, step, side="right")) - 1
        raise ValueError(
            f"x holds NaN or infinity at step {step - found.starts[sequence]} of sequence "
            f"{sequence}. Fill such inputs in; only targets may be missing."
        )
    return found


@dataclass(frozen=True)
class Outputs:
    """How predictions are shaped, as the targets were."""

    per_sequence: bool
    is_flat: bool
    """Whether the targets had no axis of outputs."""
    classes: np.ndarray | None

    def shaped(self, x: Sequences, scores: np.ndarray, *, as_labels: bool = True) -> Any:
        """Shape `scores[step, output]`."""
        scores = scores[x.starts + x.lengths - 1] if self.per_sequence else scores
        if self.classes is not None:
            margins = scores[:, 1] - scores[:, 0] if len(self.classes) == 2 else scores
            scores = self.classes[scores.argmax(axis=1)] if as_labels else margins
        elif self.is_flat:
            scores = scores[:, 0]
        if not self.per_sequence:
            return x.shaped(scores)
        scores = scores[0, ...] if x.form == "single" else scores
        return x.backend.asarray(scores) if scores.dtype.kind in "biuf" else scores


def targets_of(
    y: Any, x: Sequences, warmup: int, per_sequence: bool | None, labelled: bool | None = None
) -> tuple[np.ndarray, Outputs]:
    """Check targets; return them as `[step, output]`, with NaN where none is to be learnt."""
    count, classes = len(x.lengths), None
    if not hasattr(y, "__len__") or getattr(y, "shape", None) == ():
        raise ValueError(f"y is {y!r}; give a target for each step, or one for each sequence.")
    if per_sequence is None:
        stepwise = len(y) == count and all(
            np.shape(each)[:1] == (n,) for each, n in zip(y, x.lengths.tolist(), strict=True)
        )
        per_sequence = x.form != "single" and not stepwise
    parts = [_on_host(each) for each in (y if x.form == "list" and not per_sequence else [y])]
    if x.form == "batch" and not per_sequence and parts[0].shape[:2] == (count, x.lengths[0]):
        parts = [parts[0].reshape(-1, *parts[0].shape[2:])]
    lengths = (
        [count] if per_sequence else x.lengths.tolist() if x.form == "list" else [len(x.values)]
    )
    if (
        [part.shape[:1] for part in parts] != [(n,) for n in lengths]
        or parts[0].ndim > 2
        or not parts[0].size
    ):
        raise ValueError(
            f"y has a part of shape {parts[0].shape}, but x has {count} sequence(s), the first of "
            f"{x.lengths[0]} steps. Give a target for each step, or one for each sequence."
        )
    rows = np.ma.concatenate(parts)
    missing, rows, is_flat = np.ma.getmaskarray(rows), rows.data, rows.ndim == 1
    if rows.dtype.kind == "O":
        missing = missing | np.vectorize(
            lambda label: label is None or str(label) in ("nan", "<NA>")
        )(rows)
    if labelled is None:
        labelled = is_flat and (
            rows.dtype.kind in "OUS" or (per_sequence and rows.dtype.kind in "biu")
        )
    if labelled:
        missing = missing | (rows != rows) if rows.dtype.kind == "f" else missing
        classes, which = np.unique(
            rows[~missing].astype(str) if rows.dtype.kind == "O" else rows[~missing],
            return_inverse=True,
        )
        rows = np.full((len(rows), len(classes)), np.nan)
        rows[~missing] = np.eye(len(classes))[which]
    else:
        rows = np.where(
            missing, np.nan, moved_to(backend_of(), rows, "y").astype(float, copy=False)
        ).reshape(len(rows), -1)
    if np.isinf(rows).any():
        raise ValueError("y holds infinity. Mark missing targets with NaN.")
    if per_sequence:
        rows, last = np.full((len(x.values), rows.shape[1]), np.nan), rows
        rows[x.starts + x.lengths - 1] = last
    rows[np.arange(len(rows)) - np.repeat(x.starts, x.lengths) < warmup] = np.nan
    if np.isnan(rows).all(axis=0).any():
        raise ValueError(
            f"An output has no target left to learn from, after NaNs and warmup={warmup}."
        )
    return rows, Outputs(per_sequence, is_flat, classes)


def _on_host(y: Any) -> np.ndarray:
    y = computed(y)
    return y if isinstance(y, np.ma.MaskedArray) else to_numpy(y)
