"""Samples: each target with the candidates that may explain it, and their counts by label.

The cells of a sample are numbered: the candidates from 0, then any layers, `CENTRE` and `TARGET`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from cagpu.counting import Label, Rows, count_labels
from cagpu.identification.chunks import Chunk
from cagpu.identification.classes import Classes
from cagpu.identification.layers import Frames, Layer
from cagpu.identification.long_sums import LongSums, has_long_sum
from cagpu.identification.marginals import JointCounts
from cagpu.identification.recordings import Recording
from cagpu.rules.convolution import padded
from cagpu_backends.dispatch import backend_of
from cagpu_backends.operations import Offset
from cagpu_backends.protocol import Array, Backend

CENTRE = -2
"""The target's cell, a frame earlier."""
TARGET = -1
# Prepared chunks are kept between passes up to this size. Beyond it each pass prepares them again.
_MOST_CACHED_BYTES = 64 << 20
# The long sums of gathered samples that are kept, since like ones follow from them.
_SUMS_KEPT = 6


class Samples(ABC):
    """Some samples, whose outcomes can be counted by any label."""

    backend: Backend
    """Where they lie, and are counted."""
    states: int
    size: int
    """The number of samples."""
    joint: JointCounts | None = None
    """The counts of all patterns of the candidates, if they were taken. Others follow from them."""

    @abstractmethod
    def _histogram(self, label: Label) -> np.ndarray:
        """How many samples have each label, as signed integers of shape `(label.bins,)`."""

    def count(self, label: Label) -> np.ndarray:
        """The counts `[outcome, label]`."""
        with_outcome = replace(
            label, bins=label.bins * self.states, states=[*label.states, (TARGET, label.bins)]
        )
        return self._histogram(with_outcome).reshape(self.states, label.bins)


class GatheredSamples(Samples):
    """A bounded number of samples that were copied to the host, as `cells[cell, sample]`."""

    def __init__(self, parts: Sequence[np.ndarray], states: int) -> None:
        self.backend = backend_of()
        self.states = states
        self.size = sum(part.shape[1] for part in parts)
        cell_count = len(parts[0])
        rows = np.empty((cell_count + 2, self.size), np.uint8)  # two are for `LongSums`
        self.cells = np.concatenate(parts, axis=1, out=rows[:cell_count])
        self._flat = rows.ravel()
        self._shifts = [row * self.size for row in range(cell_count)]
        self._everywhere = np.ones(self.size, np.uint8)

    @cached_property
    def _long_sums(self) -> LongSums:
        return LongSums(self._flat, self._shifts, self._everywhere, _SUMS_KEPT)

    def _histogram(self, label: Label) -> np.ndarray:
        if has_long_sum(label, self.states):
            return self._long_sums.count(label).view(np.int32)
        counts = count_labels(self.backend, label, self._flat, self._shifts, self._everywhere)
        return counts.view(np.int32)


@dataclass(eq=False)
class RecordedSamples(Samples):
    """All samples of some recordings, which are read a few frames at a time on their device.

    A candidate is `(lag, *offset)`, where lag 0 is the frame just before the target. Where an
    axis has no boundary, only targets whose candidates all lie inside the frame count.
    `dataclasses.replace` gives other samples of the same recordings.
    """

    backend: Backend
    recordings: list[Recording]
    classes: Classes
    candidates: Sequence[Offset]
    boundary: tuple[str | None, ...]
    layers: Sequence[Layer] = ()
    inputs: Mapping[str, Array] = field(default_factory=dict)
    """The drivers that layers may read."""
    breaks: frozenset[int] = frozenset()
    """Frames that do not follow from those before. No sample reaches across into one."""

    def __post_init__(self) -> None:
        self.states = len(self.classes.codes)
        here = (0,) * len(self.boundary)
        centre = (-1, *here)
        # Where each cell of a sample lies from its target, as `[cell, (time, *space)]`.
        of_candidates = [(-1 - lag, *offset) for lag, *offset in self.candidates]
        of_layers = [centre] * len(self.layers)
        self._displacements = np.array([*of_candidates, *of_layers, centre, (0, *here)])
        self._cached_chunks: list[Chunk] | None = None

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        return sum(int(self.backend.xp.count_nonzero(chunk.where)) for chunk in self.chunks())

    @property
    def frame_count(self) -> int:
        """The frames of the longest recording."""
        return max(len(recording.frames) for recording in self.recordings)

    @property
    def spoilt_frames(self) -> list[int]:
        """The frames whose targets are left out, since they would look back across a break."""
        spoilt = {frame + later for frame in self.breaks for later in range(self._look_back)}
        return sorted(frame for frame in spoilt if frame < self.frame_count)

    def tabulate(self) -> JointCounts:
        """Count all patterns of the candidates, so that most other counts need no pass."""
        if self.joint is None:
            digits = [(cell, self.states**cell) for cell in range(len(self.candidates))]
            counts = self.count(Label(self.states ** len(digits), states=digits))
            centre = (0,) * (1 + len(self.boundary))
            aliases = {CENTRE: self.candidates.index(centre)} if centre in self.candidates else {}
            self.joint = JointCounts(counts, len(digits), aliases)
        return self.joint

    def count(self, label: Label) -> np.ndarray:
        if self.joint and self.joint.covers(label):
            return self.joint.count(label)
        return super().count(label)

    def _histogram(self, label: Label) -> np.ndarray:
        total: Array = None
        dtype = np.int32 if self.size < 1 << 31 else np.int64
        can_keep_sums = self.backend.is_host and self._cached_chunks is not None
        keeps_sum = can_keep_sums and has_long_sum(label, self.states)
        for chunk in self.chunks():
            counts = chunk.long_sums.count(label) if keeps_sum else chunk.count(label)
            counts = counts.view(np.int32)
            total = counts.astype(dtype, copy=False) if total is None else total + counts
        return total

    def count_each(self, labels: Sequence[Label]) -> list[np.ndarray]:
        """How many samples have each value of each label, with one visit to each chunk."""
        totals = [np.zeros(label.bins, np.int64) for label in labels]
        for chunk in self.chunks():
            for total, label in zip(totals, labels, strict=True):
                total += chunk.count(label)
        return totals

    def count_by_frame(self, count: Callable[[Chunk], np.ndarray]) -> np.ndarray:
        """Add up what `count` finds in each frame of each chunk, as `[frame, ...]`."""
        total: Array = None
        for chunk in self.chunks():
            counts = count(chunk)
            if total is None:
                total = np.zeros((self.frame_count, *counts.shape[1:]), np.int64)
            total[chunk.start : chunk.start + len(counts)] += counts
        return total

    def subsample(
        self, most: int, seed: int = 0, only: Sequence[int] | None = None
    ) -> GatheredSamples:
        """Gather about `most` samples, spread evenly; or all of them if there are no more.

        If `only` some cells are wanted besides the centre and the target, the others are 0.
        """
        rng = np.random.default_rng(seed)
        spacing = max(1, self.size / most)
        wanted = None if only is None else [*only, CENTRE, TARGET]
        parts = []
        for chunk in self.chunks():
            positions = _stratified(rng, len(chunk.where), spacing)
            parts.append(chunk.gather(positions, wanted))
        return GatheredSamples(parts, self.states)

    def chunks(self) -> Iterator[Chunk]:
        """All chunks. The first whole pass keeps them for the next, if they are small enough."""
        if self._cached_chunks is not None:
            yield from self._cached_chunks
            return
        cache: list[Chunk] = []
        size = 0
        is_kept = True
        for chunk in self._prepare_chunks():
            is_first = not size  # a lone chunk must fit in memory anyway
            size += len(chunk.cells) + len(chunk.where)
            is_kept = is_first or size <= _MOST_CACHED_BYTES
            if is_kept:
                cache.append(chunk)
            else:
                cache.clear()
            yield chunk
        if is_kept:
            self._cached_chunks = cache

    @property
    def _look_back(self) -> int:
        """How many frames before its target a sample reaches."""
        return -int(self._displacements[:, 0].min())

    def _prepare_chunks(self) -> Iterator[Chunk]:
        """Chunks overlap by the frames that a sample looks back, so each target is in one."""
        for recording in self.recordings:
            length = len(recording.frames)
            step = recording.frames_per_chunk(self.backend, len(self.layers))
            for first_target in range(self._look_back, length, step):
                stop = min(first_target + step, length)
                chunk = self._prepare_chunk(recording, first_target - self._look_back, stop)
                if chunk is not None:
                    yield chunk

    def _prepare_chunk(self, recording: Recording, start: int, stop: int) -> Chunk | None:
        """The samples that lie within some frames, or None if those are too small to hold one."""
        backend = self.backend
        ndim = len(self.boundary)
        cells, missing = self.classes.encode(backend, recording.read(backend, start, stop))
        mask = self._mask(recording, start, stop)
        planes = [cells]
        frames = Frames(
            backend=backend,
            cells=cells,
            missing=missing,
            start=start,
            boundary=self.boundary,
            inputs=self.inputs,
        )
        for layer in self.layers:
            values, unknown = layer.values(frames)
            planes.append(backend.xp.broadcast_to(values, cells.shape))
            if unknown is not None:  # at the centre, so a frame before the target
                known = backend.xp.roll(backend.xp.broadcast_to(~unknown, cells.shape), 1, axis=0)
                mask = known if mask is None else mask & known

        # How far a sample reaches from its target, along time and each space axis.
        before = -self._displacements.min(axis=0)
        after = self._displacements.max(axis=0)
        for axis, kind in enumerate(self.boundary, start=-ndim):
            if kind:
                reach = int(max(before[axis], after[axis]))
                before[axis] = after[axis] = reach
                missing, mask, *planes = (
                    None if array is None else padded(backend, array, axis, reach, kind)
                    for array in (missing, mask, *planes)
                )
        shape = planes[0].shape
        lengths = np.array([shape[0], *shape[-ndim:]])
        if (before + after >= lengths).any():
            return None

        box = tuple(map(slice, before[1:].tolist(), (lengths - after)[1:].tolist()))
        in_box = backend.xp.full((lengths - before - after)[1:].tolist(), True)
        inside = backend.assign(backend.xp.zeros(shape[-ndim:], bool), box, in_box)
        is_target = backend.xp.broadcast_to(inside, shape) if mask is None else mask & inside
        return self._flatten(planes, is_target, missing, start)

    def _mask(self, recording: Recording, start: int, stop: int) -> Array:
        """The cells of some frames that the user picks and that reach across no break, or None."""
        mask = recording.mask
        if mask is not None:
            mask = mask[start:stop].astype(bool, copy=False)
        if not self.breaks:
            return mask
        is_kept = ~np.isin(np.arange(start, stop), self.spoilt_frames)
        shape = (stop - start, *recording.shape[1:])
        kept = self.backend.asarray(is_kept.reshape(-1, *[1] * (len(shape) - 1)))
        return self.backend.xp.broadcast_to(kept, shape) if mask is None else mask & kept

    def _flatten(self, planes: list[Array], is_target: Array, missing: Array, start: int) -> Chunk:
        """Make a chunk of the states and the layers, all `(time, *batch, *space)`.

        No shift leaves its plane, so the frames that samples only look back to have no targets.
        """
        shape = is_target.shape
        space_axes = range(len(shape) - len(self.boundary), len(shape))
        strides = [math.prod(shape[axis + 1 :]) for axis in (0, *space_axes)]
        shifts = self._displacements @ strides
        first = -int(shifts.min())
        last = is_target.size - int(shifts.max())
        where = is_target.ravel()[first:last]
        if missing is not None:
            is_present = ~missing.ravel()
            for shift in np.unique(shifts).tolist():
                where = where & is_present[first + shift : last + shift]
        shifts[len(self.candidates) : CENTRE] += is_target.size * np.arange(1, len(planes))
        cells = self.backend.xp.stack(planes) if self.layers else planes[0]
        return Chunk(
            backend=self.backend,
            highest=255 if self.layers else self.states - 1,
            cells=cells.ravel(),
            shifts=(shifts + first).tolist(),
            where=where,
            start=start,
            frames=Rows(length=strides[0], first=first, count=shape[0]),
        )


def _stratified(rng: np.random.Generator, length: int, spacing: float) -> np.ndarray:
    """Stratified sampling: a random position in each interval of `spacing`, below `length`."""
    if spacing == 1:
        return np.arange(length)
    places = rng.random(math.ceil(length / spacing))
    places += np.arange(len(places))
    places *= spacing
    positions = places[: places.searchsorted(length)].astype(np.intp)
    # Two intervals may share the position on their border.
    return positions[np.diff(positions, prepend=-1) > 0]
