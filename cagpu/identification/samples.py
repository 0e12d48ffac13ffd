"""Samples: each target with the candidates that may explain it, and their counts by label.

The cells of a sample are numbered: the candidates from 0, then `CENTRE` and `TARGET`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cagpu.counting import Label, count_labels
from cagpu.identification.classes import Classes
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
_SAMPLES_PER_BATCH = 1 << 17


class Samples(ABC):
    """Some samples, whose outcomes can be counted by any label."""

    backend: Backend
    """Where they lie, and are counted."""
    states: int
    size: int
    """The number of samples."""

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

    def __init__(self, cells: np.ndarray, states: int) -> None:
        self.backend = backend_of()
        self.cells = np.ascontiguousarray(cells)
        self.states = states
        self.size = cells.shape[1]
        self._everywhere = np.ones(self.size, np.uint8)
        self._shifts = [cell * self.size for cell in range(len(cells))]

    def _histogram(self, label: Label) -> np.ndarray:
        cells = self.cells.ravel()
        counts = count_labels(self.backend, label, cells, self._shifts, self._everywhere)
        return counts.view(np.int32)


@dataclass(frozen=True)
class _Chunk:
    """Some frames as one flat array, in which an offset is a constant shift.

    There is a sample at each `i` that is set in `where`. Its cell `c` is `cells[i + shifts[c]]`.
    """

    backend: Backend
    states: int
    cells: Array
    shifts: list[int]
    where: Array

    @property
    def on_host(self) -> "_Chunk":
        """This chunk in NumPy arrays."""
        return self if self.backend.is_host else self._host_copy

    @cached_property
    def _host_copy(self) -> "_Chunk":
        cells = _fetch(self.backend, self.cells, self.states)
        where = _fetch(self.backend, self.where.view(np.uint8), states=2).view(bool)
        return replace(self, backend=backend_of(), cells=cells, where=where)

    def gather(self, positions: np.ndarray) -> np.ndarray:
        """The samples that are among some positions, on the host as `cells[cell, sample]`.

        Samples overlap, so the whole chunk may be less to copy from a device than they are.
        """
        backend = self.backend
        if backend.is_host:
            positions = positions[self.where.take(positions)]
            return np.stack([self.cells[shift:].take(positions) for shift in self.shifts])
        if len(self.cells) <= len(positions) * len(self.shifts):
            return self.on_host.gather(positions)

        index_type = np.min_scalar_type(len(self.cells))
        indices = backend.asarray(positions.astype(index_type))
        shifts = backend.asarray(np.array(self.shifts, index_type))
        cells = _fetch(backend, self.cells.take(shifts[:, None] + indices), self.states)
        return cells[:, backend.to_numpy(self.where.take(indices))]


def _fetch(backend: Backend, cells: Array, states: int) -> np.ndarray:
    """Copy bytes below `states` to the host. They travel packed, as bit planes."""
    if not cells.size:
        return np.empty(cells.shape, np.uint8)
    words = backend.pack(cells.reshape(1, -1), axis=1, planes=(states - 1).bit_length())
    host = backend_of()
    flat = host.unpack(backend.to_numpy(words), axis=1, cells=host.empty((1, cells.size)))
    return flat.reshape(cells.shape)


class RecordedSamples(Samples):
    """All samples of some recordings, which are read a few frames at a time on their device.

    A candidate is `(lag, *offset)`, where lag 0 is the frame just before the target. Where an
    axis has no boundary, only targets whose candidates all lie inside the frame count.
    """

    def __init__(
        self,
        backend: Backend,
        recordings: list[Recording],
        classes: Classes,
        candidates: Sequence[Offset],
        boundary: tuple[str | None, ...],
    ) -> None:
        self.backend = backend
        self.recordings = recordings
        self.classes = classes
        self.candidates = list(candidates)
        self.boundary = boundary
        self.states = len(classes.codes)
        here = (0,) * len(boundary)
        # Where each cell of a sample lies from its target, as `[cell, (time, *space)]`.
        self._displacements = np.array(
            [*((-1 - lag, *offset) for lag, *offset in candidates), (-1, *here), (0, *here)]
        )
        self._cached_chunks: list[_Chunk] | None = None

    def with_candidates(self, candidates: Sequence[Offset]) -> "RecordedSamples":
        """The samples of the same recordings for other candidates."""
        return RecordedSamples(
            self.backend, self.recordings, self.classes, candidates, self.boundary
        )

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        return sum(int(self.backend.xp.count_nonzero(chunk.where)) for chunk in self._chunks())

    def _histogram(self, label: Label) -> np.ndarray:
        total: Array = None
        dtype = np.int32 if self.size < 1 << 31 else np.int64
        for chunk in self._chunks():
            counts = count_labels(self.backend, label, chunk.cells, chunk.shifts, chunk.where)
            counts = counts.view(np.int32)
            total = counts.astype(dtype, copy=False) if total is None else total + counts
        return total

    def subsample(self, most: int, seed: int = 0) -> GatheredSamples:
        """Gather about `most` samples, spread evenly; or all of them if there are no more."""
        rng = np.random.default_rng(seed)
        spacing = max(1, self.size / most)
        parts = []
        for chunk in self._chunks():
            parts.append(chunk.gather(_stratified(rng, len(chunk.where), spacing)))
        return GatheredSamples(np.concatenate(parts, axis=1), self.states)

    def batches(self) -> Iterator[np.ndarray]:
        """All samples on the host, as `cells[cell, sample]`, a bounded number at a time."""
        for chunk in self._chunks():
            on_host = chunk.on_host
            positions = np.flatnonzero(on_host.where)
            for start in range(0, len(positions), _SAMPLES_PER_BATCH):
                yield on_host.gather(positions[start : start + _SAMPLES_PER_BATCH])

    def _chunks(self) -> Iterator[_Chunk]:
        """All chunks. The first whole pass keeps them for the next, if they are small enough."""
        if self._cached_chunks is not None:
            yield from self._cached_chunks
            return
        cache: list[_Chunk] = []
        size = 0
        for chunk in self._prepare_chunks():
            size += len(chunk.cells) + len(chunk.where)
            if size <= _MOST_CACHED_BYTES:
                cache.append(chunk)
            else:
                cache.clear()
            yield chunk
        if size <= _MOST_CACHED_BYTES:
            self._cached_chunks = cache

    def _prepare_chunks(self) -> Iterator[_Chunk]:
        """Chunks overlap by the frames that a sample looks back, so each target is in one."""
        overlap = -int(self._displacements[:, 0].min())
        for recording in self.recordings:
            length = len(recording.frames)
            step = recording.frames_per_chunk(self.backend)
            for first_target in range(overlap, length, step):
                stop = min(first_target + step, length)
                chunk = self._prepare_chunk(recording, first_target - overlap, stop)
                if chunk is not None:
                    yield chunk

    def _prepare_chunk(self, recording: Recording, start: int, stop: int) -> _Chunk | None:
        """The samples that lie within some frames, or None if those are too small to hold one."""
        backend = self.backend
        ndim = len(self.boundary)
        cells, missing = self.classes.encode(backend, recording.read(backend, start, stop))
        mask = recording.mask
        if mask is not None:
            mask = mask[start:stop].astype(bool, copy=False)

        # How far a sample reaches from its target, along time and each space axis.
        before = -self._displacements.min(axis=0)
        after = self._displacements.max(axis=0)
        for axis, kind in enumerate(self.boundary, start=-ndim):
            if kind:
                reach = int(max(before[axis], after[axis]))
                before[axis] = after[axis] = reach
                cells, missing, mask = (
                    None if array is None else padded(backend, array, axis, reach, kind)
                    for array in (cells, missing, mask)
                )
        lengths = np.array([cells.shape[0], *cells.shape[-ndim:]])
        if (before + after >= lengths).any():
            return None

        def window(displacement: np.ndarray) -> tuple[slice, ...]:
            """The cells that lie at a displacement from the targets."""
            starts = before + displacement
            stops = lengths - after + displacement
            time, *space = map(slice, starts.tolist(), stops.tolist())
            batch = [slice(0, None)] * (cells.ndim - ndim - 1)
            return time, *batch, *space

        targets = window(self._displacements[TARGET])
        valid = backend.xp.full(cells[targets].shape, True, bool) if mask is None else mask[targets]
        if missing is not None:
            for displacement in np.unique(self._displacements, axis=0):
                valid = valid & ~missing[window(displacement)]
        is_target = backend.assign(backend.xp.zeros(cells.shape, bool), targets, valid)
        return self._flatten(cells, is_target)

    def _flatten(self, cells: Array, is_target: Array) -> _Chunk:
        """Make a chunk of two arrays `(time, *batch, *space)`, in which no shift leaves `cells`."""
        space_axes = range(cells.ndim - len(self.boundary), cells.ndim)
        strides = [math.prod(cells.shape[axis + 1 :]) for axis in (0, *space_axes)]
        shifts = self._displacements @ strides
        first = -int(shifts.min())
        last = is_target.size - int(shifts.max())
        return _Chunk(
            backend=self.backend,
            states=self.states,
            cells=cells.ravel(),
            shifts=(shifts + first).tolist(),
            where=is_target.ravel()[first:last],
        )


def _stratified(rng: np.random.Generator, length: int, spacing: float) -> np.ndarray:
    """Stratified sampling: a random position in each interval of `spacing`, below `length`."""
    if spacing == 1:
        return np.arange(length)
    phase = rng.random() - 1
    edges = (np.arange(phase, length / spacing) * spacing).astype(np.intp)
    widths = np.diff(edges)
    positions = edges[:-1] + (rng.random(len(widths)) * widths).astype(np.intp)
    return positions[positions >= 0]
