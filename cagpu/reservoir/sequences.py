"""Users' inputs, end to end in one host array, and the way back to their shapes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from cagpu.arrays import computed, handed_back, moved_to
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

    @property
    def times(self) -> np.ndarray:
        """For each step, how many of its sequence come before it."""
        return np.arange(len(self.values)) - np.repeat(self.starts, self.lengths)

    def at_last_steps(self, by_sequence: np.ndarray) -> np.ndarray:
        """Turn `[sequence, output]` into `[step, output]`, with NaN at all other steps."""
        by_step = np.full((len(self.values), by_sequence.shape[1]), np.nan)
        by_step[self.last_steps] = by_sequence
        return by_step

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


def one_sequence(values: np.ndarray, backend: Backend, device: Any = None) -> Sequences:
    """Checked `values[time, channel]` as `Sequences`, with `device` as their `tensor_device`."""
    return Sequences(values, np.array([len(values)]), "single", backend, device)


def is_binary(values: np.ndarray) -> bool:
    """Whether all values are 0, 1 or NaN."""
    is_nan = values != values
    return bool(((values == 0) | (values == 1) | is_nan).all())


def sequences_of(x: Any) -> Sequences:
    """Check the `x` that a user gave to `ReCA`, and lay its sequences end to end."""
    sequences = _end_to_end(x, rows_are_sequences=False)
    _require_finite(sequences, "Fill such inputs in; only targets may be missing.")
    return sequences


def whole_sequences_of(x: Any) -> Sequences:
    """As `sequences_of`, for `ReCAClassifier`, to which each row of a table is a sequence.

    Steps at the end of a sequence that are all NaN only fill its row, and are dropped.
    """
    sequences = _without_padding(_end_to_end(x, rows_are_sequences=True))
    _require_finite(sequences, "Fill such inputs in; NaN may only pad the end of a sequence.")
    return sequences


def _end_to_end(x: Any, *, rows_are_sequences: bool) -> Sequences:
    is_list = is_list_of_sequences(x)
    given = list(x) if is_list else [x]
    parts = [_on_host(part, most_axes=2 if is_list else 3) for part in given]
    if rows_are_sequences and not is_list:
        parts = [_with_channels(parts[0])]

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

    return Sequences(values, lengths, form, backend_of(*given), tensor_device(given[0]))


def is_list_of_sequences(x: Any) -> bool:
    """A list of arrays is one; nested Python lists are read as NumPy reads them, unless ragged."""
    is_column_of_objects = getattr(x, "ndim", 0) == 1 and x.dtype == object
    if not (isinstance(x, list | tuple) or is_column_of_objects) or not len(x):
        return False
    first = next(iter(x))
    if hasattr(first, "shape") or is_column_of_objects:
        return len(np.shape(first)) > 0
    return np.ndim(first) > 0 and len({len(each) for each in x}) > 1


def _on_host(part: Any, most_axes: int) -> np.ndarray:
    """Check the shape of `x`, or of one sequence of a list, and return its numbers."""
    # A list may hold a great many short sequences, so plain arrays skip the conversions.
    is_plain = type(part) is np.ndarray and part.dtype.kind in "biuf" and part.size
    if not is_plain:
        part = _converted(part)
    if not 1 <= part.ndim <= most_axes or not part.size:
        raise ValueError(
            f"x has a part of shape {part.shape}; give (time,), (time, channels), (sequences, "
            "time, channels), or a list of sequences, none of them empty."
        )
    return part


def _converted(part: Any) -> np.ndarray:
    """Any kind of array or table as NumPy's numbers."""
    if hasattr(part, "tocsr"):
        raise TypeError("x is a sparse matrix, but every step needs a value. Pass `x.toarray()`.")
    if hasattr(part, "iloc"):  # from pandas, whose columns may differ in type and have NA
        part = _numbers_of_table(part)
    part = computed(part)
    if isinstance(part, np.ndarray) and (part.dtype.kind in "Oc" or part.shape[1:] == (0,)):
        from sklearn.utils import check_array

        # scikit-learn turns objects into numbers, and refuses the others in its usual words.
        part = check_array(part, ensure_2d=part.ndim > 1, allow_nd=True, ensure_all_finite=False)
    return moved_to(backend_of(), part, "x")


def _numbers_of_table(table: Any) -> np.ndarray:
    """A DataFrame or a Series as floats, with NaN for NA. A column of anything else is named."""
    frame = table if table.ndim == 2 else table.to_frame()
    for position, (name, dtype) in enumerate(frame.dtypes.items()):
        if dtype.kind in "biuf":
            continue
        # pandas would turn dates into numbers, which would pass for a channel.
        if dtype.kind == "M" or not _converts_to_floats(frame.iloc[:, position]):
            contents = "dates" if dtype.kind == "M" else "text or other objects"
            raise TypeError(
                f"x has {contents} in its column {name!r}, but must hold numbers. Make that column "
                "the index, or leave it out."
            )
    return np.asarray(table.to_numpy(float, na_value=np.nan))


def _converts_to_floats(column: Any) -> bool:
    try:
        column.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        return False
    return True


def _with_channels(batch: np.ndarray) -> np.ndarray:
    """Give `(sequences, time)` an axis of channels."""
    if batch.ndim == 1:
        raise ValueError(
            f"x has shape {batch.shape}. Reshape your data to (sequences, time) or (sequences, "
            "time, channels); for one sequence, pass `[x]`."
        )
    return batch.reshape(*batch.shape[:2], -1)


def _without_padding(x: Sequences) -> Sequences:
    """Cut each sequence after its last step with a number. One that has none keeps a step."""
    if x.values.dtype.kind != "f" or not np.isnan(x.values[x.last_steps]).any():
        return x
    times = x.times
    has_number = ~np.isnan(x.values).all(axis=1)
    lengths = np.maximum.reduceat(times * has_number, x.starts) + 1
    is_kept = times < np.repeat(lengths, x.lengths)
    return replace(x, values=x.values[is_kept], lengths=lengths, form="list")


def _concatenate(parts: list[np.ndarray]) -> np.ndarray:
    """Join sequences of shape (time,) or (time, channels) into one of (steps, channels)."""
    tables = [part.reshape(len(part), -1) for part in parts]
    channels = sorted({table.shape[1] for table in tables})
    if len(channels) > 1:
        raise ValueError(f"The sequences of x have {channels} channels; give them all as many.")
    return np.concatenate(tables)


def _require_finite(x: Sequences, advice: str) -> None:
    if x.values.dtype.kind != "f" or np.isfinite(x.values).all():
        return
    step = int(np.isfinite(x.values).all(axis=1).argmin())
    sequence = int(np.searchsorted(x.starts, step, side="right")) - 1
    raise ValueError(
        f"x holds NaN or infinity at step {step - x.starts[sequence]} of sequence {sequence}. "
        f"{advice}"
    )
