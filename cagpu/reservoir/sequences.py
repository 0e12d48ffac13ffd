"""Users' inputs, end to end in one host array, and the way back to their shapes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from cagpu.arrays import handed_back, moved_to
from cagpu_backends.dispatch import backend_of
from cagpu_backends.protocol import Backend
from cagpu_backends.tensors import tensor_device


@dataclass(frozen=True)
class Sequences:
    """Input sequences laid end to end, so that one index names any step of any of them.

    Attributes
    ----------
    values : array of shape (steps, channels)
    lengths : int array of shape (sequences,)
    form
        How the user gave them: as one sequence, one array of several, or a list.
    backend, tensor_device
        Where they came from, which is where the rings run and where results go.
    """

    values: np.ndarray
    lengths: np.ndarray
    form: Literal["single", "batch", "list"]
    backend: Backend
    tensor_device: Any

    @property
    def channels(self) -> int:
        return self.values.shape[1]

    @cached_property
    def starts(self) -> np.ndarray:
        """The first step of each sequence."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def last_steps(self) -> np.ndarray:
        """The last step of each sequence."""
        return self.starts + self.lengths - 1

    @cached_property
    def is_binary(self) -> bool:
        return is_binary(self.values)

    def with_values(self, values: np.ndarray) -> Self:
        """The same steps with other values, which may have another number of channels."""
        return replace(self, values=values)

    def hand_back(self, result: Any) -> Any:
        """Make a result the kind of array that came in. Text stays with NumPy."""
        if result.dtype.kind not in "biuf":
            return result
        return handed_back(moved_to(self.backend, result), self.tensor_device)

    def split(self, rows: Any) -> Any:
        """Cut `rows[step, ...]` into sequences, in the form and the kind of array that came in."""
        rows = self.hand_back(rows)
        if self.form == "single":
            return rows
        if self.form == "batch":
            return rows.reshape(len(self.lengths), -1, *rows.shape[1:])
        spans = zip(self.starts.tolist(), self.lengths.tolist(), strict=True)
        return [rows[start : start + length] for start, length in spans]


def is_binary(values: np.ndarray) -> bool:
    """Whether all values are 0, 1 or NaN."""
    is_nan = values != values
    return bool(((values == 0) | (values == 1) | is_nan).all())


def sequences_of(x: Any) -> Sequences:
    """Check the `x` that a user gave to a model, and lay its sequences end to end."""
    is_list = _is_list_of_sequences(x)
    given = x if is_list else [x]
    parts = [_on_host(part, most_axes=2 if is_list else 3) for part in given]

    form: Literal["single", "batch", "list"]
    if is_list:
        form = "list"
        values = _concatenate(parts)
        lengths = np.array([len(part) for part in parts])
    elif parts[0].ndim == 3:
        form = "batch"
        count, length, channels = parts[0].shape
        values = parts[0].reshape(-1, channels)
        lengths = np.full(count, length)
    else:
        form = "single"
        values = parts[0].reshape(len(parts[0]), -1)
        lengths = np.array([len(values)])

    sequences = Sequences(values, lengths, form, backend_of(*given), tensor_device(given[0]))
    _require_finite(sequences)
    return sequences


def _is_list_of_sequences(x: Any) -> bool:
    """A list of arrays is one; nested Python lists are read as NumPy reads them, unless ragged."""
    if not isinstance(x, list | tuple) or not x:
        return False
    first = x[0]
    if hasattr(first, "shape"):
        return len(first.shape) > 0
    return np.ndim(first) > 0 and len({len(each) for each in x}) > 1


def _on_host(part: Any, most_axes: int) -> np.ndarray:
    if hasattr(part, "columns"):  # a DataFrame, whose columns may differ in type
        part = part.astype(float)
    part = moved_to(backend_of(), part, "x")
    if not 1 <= part.ndim <= most_axes or not part.size:
        raise ValueError(
            f"x has a part of shape {part.shape}; give (time,), (time, channels), (sequences, "
            "time, channels), or a list of sequences, none of them empty."
        )
    return part


def _concatenate(parts: list[np.ndarray]) -> np.ndarray:
    """Join sequences of shape (time,) or (time, channels) into one of (steps, channels)."""
    tables = [part.reshape(len(part), -1) for part in parts]
    channels = sorted({table.shape[1] for table in tables})
    if len(channels) > 1:
        raise ValueError(f"The sequences of x have {channels} channels; give them all as many.")
    return np.concatenate(tables)


def _require_finite(x: Sequences) -> None:
    if x.values.dtype.kind != "f" or np.isfinite(x.values).all():
        return
    step = int(np.isfinite(x.values).all(axis=1).argmin())
    sequence = int(np.searchsorted(x.starts, step, side="right")) - 1
    raise ValueError(
        f"x holds NaN or infinity at step {step - x.starts[sequence]} of sequence {sequence}. "
        "Fill such inputs in; only targets may be missing."
    )
