"""The values in observed frames: states or class codes, and the cells that are missing."""

import math
from dataclasses import dataclass

import numpy as np

from cagpu.counting import count_values
from cagpu.identification.recordings import Recording
from cagpu.rules.checks import checked_states
from cagpu_backends.protocol import Array, Backend

_HIGHEST_CODE = 65_535
# States are bytes, and a forecast needs one more of them for the missing cells.
_MOST_CLASSES = 255


@dataclass(frozen=True)
class Classes:
    """How the values in the frames stand for states."""

    codes: tuple[int, ...]
    """The value for each of the states 0, 1, 2 and so on, in rising order."""
    nodata: float | None
    has_missing: bool
    """Whether any cell is nodata or masked."""

    @property
    def are_states(self) -> bool:
        """Whether each code is its own state."""
        return self.codes[-1] == len(self.codes) - 1

    def encode(self, backend: Backend, values: Array) -> tuple[Array, Array]:
        """Turn values into states, as bytes. Also return where cells are missing, or None.

        Missing cells get state 0.
        """
        missing = None
        if self.has_missing:
            values, missing = fill_missing(backend, values, self.nodata, filler=self.codes[0])
        values = backend.asarray(values)
        if self.are_states:
            return values.astype(np.uint8, copy=False), missing
        state_of_code = np.zeros(self.codes[-1] + 1, np.uint8)
        state_of_code[list(self.codes)] = range(len(self.codes))
        return backend.asarray(state_of_code).take(values.astype(np.uint16)), missing


def fill_missing(
    backend: Backend, values: Array, nodata: float | None, filler: int
) -> tuple[Array, Array]:
    """Put `filler` in nodata and masked cells. Also return where, or None if there can be none."""
    missing = None
    if isinstance(values, np.ma.MaskedArray):
        missing = backend.asarray(np.ma.getmaskarray(values))
        values = values.data
    values = backend.asarray(values)
    if nodata is not None:
        if math.isnan(nodata):
            is_nodata = backend.xp.isnan(values)
        else:  # in floats, since nodata need not fit the frames' type
            is_nodata = values.astype(np.float32) == np.float32(nodata)
        missing = is_nodata if missing is None else missing | is_nodata
    if missing is None:
        return values, None
    return backend.xp.where(missing, values.dtype.type(filler), values), missing


def find_classes(
    backend: Backend, recordings: list[Recording], states: int | None, nodata: float | None
) -> Classes:
    """Check every value in some recordings, and tell class codes from states."""
    if nodata is not None and np.ndim(nodata):
        raise TypeError(f"nodata is {nodata!r}; give one number, or pass a masked array.")
    present: set[int] = set()
    has_missing = False
    for recording in recordings:
        for frames in recording.chunks(backend):
            values, missing = fill_missing(backend, frames, nodata, filler=0)
            highest = _check_values(backend, values)
            has_missing |= missing is not None and bool(missing.any())
            if states is None and (highest > 1 or missing is not None):
                counts = count_values(backend, values, highest + 1, skipped=missing)
                present.update(np.flatnonzero(counts).tolist())
            else:  # the extremes are all that matters, and are found faster
                lowest = int(values[0].min()) and int(values.min())
                present.update([lowest, highest])
    return Classes(_codes_of(present, states), nodata, has_missing)


def _check_values(backend: Backend, values: Array) -> int:
    """Refuse values that can be no state or code, and return the highest."""
    lowest = 0 if values.dtype.kind in "bu" else values.min().item()
    highest = values.max().item()
    if values.dtype.kind == "f":
        is_whole = values == backend.xp.floor(values)
        if not is_whole.all():
            raise ValueError(
                f"frames hold {values[~is_whole][0].item()}, but states are whole numbers. "
                "Threshold or round them, or name the value of missing cells with nodata=."
            )
    if lowest < 0 or highest > _HIGHEST_CODE:
        raise ValueError(
            f"frames hold {lowest if lowest < 0 else highest}, but states and class codes run from "
            f"0 to {_HIGHEST_CODE:,}. If it marks missing cells, pass it as nodata=."
        )
    return int(highest)


def _codes_of(present: set[int], states: int | None) -> tuple[int, ...]:
    """The code of each state, of which there are two at least.

    Values are codes if 0 is not among them, or if they leave most numbers below them unused.
    """
    highest = max(present, default=0)
    if states is not None:
        if highest >= checked_states(states):
            raise ValueError(
                f"frames hold state {highest}, but states={states} allows 0 to {states - 1}."
            )
        return tuple(range(states))
    if highest <= 1:
        return (0, 1)
    if 0 in present and highest < min(2 * len(present), 256):
        return tuple(range(highest + 1))
    if len(present) > _MOST_CLASSES:
        raise ValueError(
            f"frames hold {len(present)} different values, and the limit is {_MOST_CLASSES}. "
            "Classify them first."
        )
    return tuple(sorted(present)) if len(present) > 1 else (0, highest)
