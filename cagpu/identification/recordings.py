"""What users observed: histories with their masks, sorted out of the arguments of `identify`."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cagpu.arrays import check_int, computed, moved_to
from cagpu.counting import MOST_ROWS
from cagpu_backends.dispatch import backend_of
from cagpu_backends.ghosts import BOUNDARIES
from cagpu_backends.protocol import Array, Backend

# Cells that are converted at a time on the host; a GPU takes its own `chunk_cells`.
HOST_CHUNK_CELLS = 1 << 23
# Equal histories are stacked up to this size, so that many short runs count as fast as a long one.
_MOST_STACKED_CELLS = 1 << 26


@dataclass(frozen=True)
class Recording:
    """One observed history."""

    frames: Any
    """Shape `(time, *batch, *space)`, as an array or as a list of frames."""
    mask: Array = None
    """Of that shape: the cells that are targets. None picks all."""
    is_alone: bool = False
    """Whether it is the only history that was given."""

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.frames), *self.frames[0].shape

    def frames_per_chunk(self, backend: Backend, layers: int = 0) -> int:
        """How many frames to convert at a time, if each comes with some more layers."""
        chunk_cells = HOST_CHUNK_CELLS if backend.xp is np else backend.chunk_cells
        frames = chunk_cells // (math.prod(self.shape[1:]) * (1 + layers))
        return int(np.clip(frames, 1, MOST_ROWS // 2))

    def read(self, backend: Backend, start: int, stop: int) -> Array:
        """The frames from `start` up to `stop` as one array, which is masked if any of them is."""
        frames = self.frames[start:stop]
        if not isinstance(frames, list):
            return frames
        if any(isinstance(frame, np.ma.MaskedArray) for frame in frames):
            return np.ma.stack(frames)
        return backend.xp.stack(frames)

    def chunks(self, backend: Backend) -> Iterator[Array]:
        """All the frames, a few at a time."""
        length = self.frames_per_chunk(backend)
        for start in range(0, len(self.frames), length):
            yield self.read(backend, start, start + length)


def recordings_of(frames: Any, mask: Any, ndim: int | None) -> tuple[Backend, list[Recording], int]:
    """Sort out the arguments of `identify`: their backend, recordings and number of space axes.

    `frames` is a history, a list of the frames of one history, or a list of histories.
    """
    is_list = isinstance(frames, list | tuple)
    given = frames if is_list else [frames]
    backend = backend_of(*given)
    arrays = [_as_frames(backend, each) for each in given]
    ndim = _infer_ndim(arrays) if ndim is None else check_int("ndim", ndim, 1)

    shapes = {each.shape for each in arrays}
    fewest_axes = min(map(len, shapes), default=0)
    are_frames = is_list and fewest_axes == ndim
    if are_frames and len(shapes) > 1:
        raise ValueError(
            f"The frames are ragged: they have the shapes {sorted(shapes)[:3]}. Give them all one "
            "shape."
        )
    has_time_axis = are_frames or fewest_axes > ndim
    if not has_time_axis or any(0 in shape for shape in shapes):
        raise ValueError(
            f"frames of shape {min(shapes, key=len, default=(0,))} cannot be (time, *space) with "
            f"{ndim} space axes."
        )

    histories = [arrays] if are_frames else arrays
    if mask is None:
        masks = [None] * len(histories)
    elif is_list and not are_frames:
        masks = mask
    else:
        masks = [mask]
    if len(masks) != len(histories):
        raise ValueError(f"There are {len(histories)} histories, but {len(masks)} masks.")
    with backend.active():
        recordings = [
            Recording(
                history,
                mask=_as_mask(backend, its_mask, Recording(history).shape),
                is_alone=len(histories) == 1,
            )
            for history, its_mask in zip(histories, masks, strict=True)
        ]
        return backend, _stack_alike(backend, recordings), ndim


def check_boundary(boundary: Any, ndim: int) -> tuple[str | None, ...]:
    """Return the kind of boundary along each space axis, with None where it is unknown."""
    kinds = tuple(boundary) if isinstance(boundary, list | tuple) else (boundary,) * ndim
    if len(kinds) != ndim or not all(kind is None or kind in BOUNDARIES for kind in kinds):
        raise ValueError(
            f"boundary is {boundary!r}; give None or one of {BOUNDARIES}, or one for each of the "
            f"{ndim} space axes."
        )
    return kinds


def _infer_ndim(arrays: list[Array]) -> int:
    """The number of space axes, if the arrays can only be histories, or only be 1-D frames."""
    shapes = {each.shape for each in arrays}
    axes = min(map(len, shapes), default=0)
    could_be_frames = axes == 2 or (axes > 2 and len(shapes) == 1)
    if could_be_frames and len(arrays) > 1:
        raise ValueError(
            f"A list of arrays of shape {arrays[0].shape} could be frames or histories. Pass "
            f"ndim={axes} if they are frames, or ndim={axes - 1} if each is a history."
        )
    return max(axes - 1, 1)


def _as_frames(backend: Backend, values: Any) -> Array:
    """Move frames to a backend, but leave memory maps and masked arrays as they are."""
    values = computed(values)
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf" and backend.xp is np:
        return values
    return moved_to(backend, values, "frames")


def _as_mask(backend: Backend, mask: Any, shape: tuple[int, ...]) -> Array:
    """Move a mask, or a list with one for each frame, to a backend, and broadcast it."""
    if mask is None:
        return None
    if isinstance(mask, list) and mask and hasattr(mask[0], "shape"):
        mask = backend.xp.stack([moved_to(backend, each, "mask") for each in mask])
    mask = moved_to(backend, mask, "mask")
    try:
        return backend.xp.broadcast_to(mask, shape)
    except ValueError:
        raise ValueError(
            f"mask has shape {mask.shape}, but the frames have shape {shape}."
        ) from None


def _stack_alike(backend: Backend, recordings: list[Recording]) -> list[Recording]:
    """Join recordings of one shape into a batch, which is counted in one pass."""
    groups = defaultdict(list)
    for each in recordings:
        groups[each.shape, type(each.frames), each.mask is not None].append(each)
    joined = []
    for (shape, kind, has_mask), group in groups.items():
        is_too_large = len(group) * math.prod(shape) > _MOST_STACKED_CELLS
        if len(group) == 1 or kind is np.ma.MaskedArray or is_too_large:
            joined += group
            continue
        frames = backend.xp.stack([each.frames for each in group], axis=1)
        mask = backend.xp.stack([each.mask for each in group], axis=1) if has_mask else None
        joined.append(Recording(frames, mask))
    return joined
