"""What users observed: histories with their masks, and the classes that occur in them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cagpu.arrays import check_int, computed, moved_to
from cagpu.counting import count_values
from cagpu.rules.checks import checked_states
from cagpu_backends.dispatch import backend_of
from cagpu_backends.protocol import Array, Backend

MOST_CODE = 65_535
# Cells that are converted at a time on the host; a GPU takes its own `chunk_cells`.
CHUNK = 1 << 23
# Equal histories are stacked up to this size, so that many short runs count as fast as a long one.
_MOST_STACKED = 1 << 26


@dataclass(frozen=True)
class Run:
    """A history `(time, *batch, *space)`, as an array or a list of frames, and its mask."""

    frames: Any
    mask: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.frames), *self.frames[0].shape


@dataclass(frozen=True)
class Classes:
    """The values in the frames that stand for the states 0, 1, 2 and so on."""

    codes: tuple[int, ...]
    nodata: float | None
    has_gaps: bool
    """Whether any cell is nodata or masked."""

    @property
    def are_states(self) -> bool:
        return self.codes[-1] == len(self.codes) - 1

    def encode(self, backend: Backend, part: Array) -> tuple[Array, Array]:
        """Turn values into states. Also mark any missing cells, which become 0."""
        values, missing = (
            without_gaps(backend, part, self.nodata, self.codes[0])
            if self.has_gaps
            else (part, None)
        )
        if self.are_states:
            return backend.asarray(values).astype(np.uint8, copy=False), missing
        states = np.zeros(self.codes[-1] + 1, np.uint8)
        states[list(self.codes)] = range(len(self.codes))
        return backend.asarray(states).take(backend.asarray(values).astype(np.uint16)), missing


def without_gaps(
    backend: Backend, part: Array, nodata: float | None, filler: int
) -> tuple[Array, Array]:
    """Replace nodata and masked cells; also return where they were, if there can be any."""
    missing = None
    if isinstance(part, np.ma.MaskedArray):
        part, missing = part.data, backend.asarray(np.ma.getmaskarray(part))
    part = backend.asarray(part)
    if nodata is not None:
        # In floats, since nodata need not fit the frames' type.
        found = part != part if nodata != nodata else part.astype(np.float32) == np.float32(nodata)
        missing = found if missing is None else missing | found
    return part if missing is None else backend.xp.where(
        missing, np.array(filler, part.dtype)[()], part
    ), missing


def stretch(backend: Backend, frames: Any, start: int, stop: int) -> Array:
    """Some frames of a history as one array."""
    part = frames[start:stop]
    if not isinstance(part, list):
        return part
    return (
        np.ma if any(isinstance(each, np.ma.MaskedArray) for each in part) else backend.xp
    ).stack(part)


def runs_of(frames: Any, mask: Any, ndim: int | None) -> tuple[Backend, list[Run], int]:
    """Sort the arguments into runs, and settle the number of space axes."""
    listed = isinstance(frames, list | tuple)
    backend = backend_of(*frames) if listed else backend_of(frames)
    arrays = [_array(backend, each, "frames") for each in (frames if listed else [frames])]
    shapes = {each.shape for each in arrays}
    axes = min(map(len, shapes), default=0)
    could_be_frames = axes == 2 or (axes > 2 and len(shapes) == 1)
    if listed and ndim is None and could_be_frames and len(arrays) > 1:
        raise ValueError(
            f"A list of arrays of shape {arrays[0].shape} could be frames or histories. Pass "
            f"ndim={axes} if they are frames, or ndim={axes - 1} if each is a history."
        )
    ndim = max(axes - 1, 1) if ndim is None else check_int("ndim", ndim, 1)
    are_frames = listed and axes == ndim
    if are_frames and len(shapes) > 1:
        raise ValueError(
            f"The frames are ragged: they have the shapes {sorted(shapes)[:3]}. Give them all one "
            "shape."
        )
    if axes < ndim + (not are_frames) or any(0 in shape for shape in shapes):
        raise ValueError(
            f"frames of shape {min(shapes, key=len, default=(0,))} cannot be (time, *space) with "
            f"{ndim} space axes."
        )
    histories = [arrays] if are_frames else arrays
    masks = (
        [None] * len(histories) if mask is None else mask if listed and not are_frames else [mask]
    )
    if len(masks) != len(histories):
        raise ValueError(f"There are {len(histories)} histories, but {len(masks)} masks.")
    runs = [
        Run(each, _mask(backend, own, Run(each, None).shape))
        for each, own in zip(histories, masks, strict=True)
    ]
    return backend, _stacked(backend, runs), ndim


def _array(backend: Backend, values: Any, name: str) -> Array:
    """Leave memory maps and masked arrays as they are."""
    values = computed(values)
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf" and backend.xp is np:
        return values
    return moved_to(backend, values, name)


def _mask(backend: Backend, mask: Any, shape: tuple[int, ...]) -> Array:
    if mask is None:
        return None
    mask = backend.xp.stack(mask) if isinstance(mask, list) and hasattr(mask[0], "shape") else mask
    mask = moved_to(backend, mask, "mask")
    try:
        return backend.xp.broadcast_to(mask, shape)
    except ValueError:
        raise ValueError(
            f"mask has shape {mask.shape}, but the frames have shape {shape}."
        ) from None


def _stacked(backend: Backend, runs: list[Run]) -> list[Run]:
    alike = defaultdict(list)
    for run in runs:
        alike[run.shape, type(run.frames), run.mask is None].append(run)
    merged = []
    for (shape, kind, unmasked), group in alike.items():
        if (
            len(group) == 1
            or kind is np.ma.MaskedArray
            or len(group) * np.prod(shape) > _MOST_STACKED
        ):
            merged += group
        else:
            mask = None if unmasked else backend.xp.stack([run.mask for run in group], axis=1)
            merged.append(Run(backend.xp.stack([run.frames for run in group], axis=1), mask))
    return merged


def frames_per_chunk(backend: Backend, run: Run) -> int:
    """How many frames to convert at a time."""
    return max(
        1, (CHUNK if backend.xp is np else backend.chunk_cells) // int(np.prod(run.shape[1:]))
    )


def classes_of(
    backend: Backend, runs: list[Run], states: int | None, nodata: float | None
) -> Classes:
    """Check every value, and tell class codes from states.

    Values are codes if 0 is not among them, or if they leave most numbers below them unused.
    """
    if nodata is not None and np.ndim(nodata):
        raise TypeError(f"nodata is {nodata!r}; give one number, or pass a masked array.")
    present: set[int] = set()
    has_gaps = False
    for part in _parts(backend, runs):
        values, missing = without_gaps(backend, part, nodata, 0)
        low, high = 0 if values.dtype.kind in "bu" else values.min().item(), values.max().item()
        if values.dtype.kind == "f" and not (exact := values == backend.xp.floor(values)).all():
            raise ValueError(
                f"frames hold {values[~exact][0].item()}, but states are whole numbers. Threshold "
                "or round them, or name the value of missing cells with nodata=."
            )
        if low < 0 or high > MOST_CODE:
            raise ValueError(
                f"frames hold {low if low < 0 else high}, but states and class codes run from 0 to "
                f"{MOST_CODE:,}. If it marks missing cells, pass it as nodata=."
            )
        has_gaps |= missing is not None and bool(missing.any())
        if states is None and (high > 1 or missing is not None):
            present.update(
                np.flatnonzero(count_values(backend, values, int(high) + 1, missing)).tolist()
            )
        else:
            present.update([int(values.min()), int(high)])
    highest = max(present, default=0)
    if states is not None and highest >= checked_states(states):
        raise ValueError(
            f"frames hold state {highest}, but states={states} allows 0 to {states - 1}."
        )
    are_states = highest <= 1 or (0 in present and highest < min(2 * len(present), 256))
    if states is not None or are_states:
        return Classes(tuple(range(states or max(highest + 1, 2))), nodata, has_gaps)
    if len(present) > 255:
        raise ValueError(
            f"frames hold {len(present)} different values, and the limit is 255. Classify them "
            "first."
        )
    return Classes(tuple(sorted(present if len(present) > 1 else {0, highest})), nodata, has_gaps)


def _parts(backend: Backend, runs: list[Run]) -> Iterator[Array]:
    for run in runs:
        step = frames_per_chunk(backend, run)
        for start in range(0, len(run.frames), step):
            yield stretch(backend, run.frames, start, start + step)
