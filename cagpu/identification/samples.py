"""Samples: each target cell with the candidates that may explain it.

Cells are numbered: the candidates, then `CENTRE` (the target a frame earlier) and `TARGET`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cagpu.counting import Label, count_labels
from cagpu.evolution.convolution import padded
from cagpu.identification.recordings import Classes, Run, frames_per_chunk, stretch
from cagpu_backends.dispatch import backend_of
from cagpu_backends.operations import Offset
from cagpu_backends.protocol import Array, Backend

CENTRE, TARGET = -2, -1
# Bytes of prepared chunks that are kept between passes.
_MOST_KEPT = 64 << 20


class Samples(ABC):
    """Something whose labels can be counted."""

    states: int
    size: int

    @abstractmethod
    def _count(self, label: Label) -> np.ndarray: ...

    def count(self, label: Label) -> np.ndarray:
        """The table `[next state, label]`."""
        whole = replace(
            label, bins=label.bins * self.states, states=[*label.states, (TARGET, label.bins)]
        )
        return self._count(whole).reshape(self.states, label.bins)


class Rows(Samples):
    """A bounded number of samples on the host, as `cells[cell, sample]`."""

    def __init__(self, cells: np.ndarray, states: int) -> None:
        self.cells, self.states, self.size = np.ascontiguousarray(cells), states, cells.shape[1]
        self._all = np.ones(self.size, np.uint8)
        self._shifts = [n * self.size for n in range(len(cells))]

    def _count(self, label: Label) -> np.ndarray:
        return count_labels(backend_of(), label, self.cells.ravel(), self._shifts, self._all).view(
            np.int32
        )


@dataclass(frozen=True)
class _Chunk:
    """Some frames, flat, in which an offset is a constant shift."""

    cells: Array
    shifts: list[int]
    where: Array


class Stream(Samples):
    """All samples of some runs, a few frames at a time, on their device.

    A candidate is how many frames further back it lies, then its offset. Where an axis has no
    boundary, only targets whose candidates all lie inside the frame count.
    """

    def __init__(
        self,
        backend: Backend,
        runs: list[Run],
        classes: Classes,
        candidates: Sequence[Offset],
        boundary: Sequence[str | None],
    ) -> None:
        self.backend, self.runs, self.classes, self.boundary = backend, runs, classes, boundary
        self.candidates, self.states = list(candidates), len(classes.codes)
        here = (0,) * len(boundary)
        self._places = np.array(
            [(-1 - lag, *offset) for lag, *offset in candidates] + [(-1, *here), (0, *here)]
        )
        self._kept: list[_Chunk] | None = None

    def with_candidates(self, candidates: Sequence[Offset]) -> "Stream":
        return Stream(self.backend, self.runs, self.classes, candidates, self.boundary)

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        return sum(int(self.backend.xp.count_nonzero(chunk.where)) for chunk in self._chunks())

    def _count(self, label: Label) -> np.ndarray:
        total: Array = None
        kind = np.int32 if self.size < 1 << 31 else np.int64
        for chunk in self._chunks():
            counts = count_labels(self.backend, label, chunk.cells, chunk.shifts, chunk.where).view(
                np.int32
            )
            total = counts.astype(kind, copy=False) if total is None else total + counts
        return total

    def drawn(self, most: int, seed: int = 0) -> Rows:
        """About `most` samples, spread evenly; all of them if there are no more."""
        chance, step, parts = np.random.default_rng(seed), max(1, self.size / most), []
        for chunk in self._chunks():
            edges = (np.arange(chance.random() - 1, len(chunk.where) / step) * step).astype(np.intp)
            places = edges[:-1] + (chance.random(len(edges) - 1) * np.diff(edges)).astype(np.intp)
            places = np.arange(len(chunk.where)) if step == 1 else places[places >= 0]
            wanted = self.backend.to_numpy(chunk.where.take(self.backend.asarray(places)))
            parts.append(self._gathered(chunk, places[wanted]))
        return Rows(np.concatenate(parts, axis=1), self.states)

    def batches(self) -> Iterator[np.ndarray]:
        """All samples on the host, as `cells[cell, sample]`, a bounded number at a time."""
        for chunk in self._chunks():
            places = np.flatnonzero(self.backend.to_numpy(chunk.where))
            for start in range(0, len(places), 1 << 17):
                yield self._gathered(chunk, places[start : start + (1 << 17)])

    def _gathered(self, chunk: _Chunk, places: np.ndarray) -> np.ndarray:
        backend, indices = self.backend, self.backend.asarray(places)
        return backend.to_numpy(
            backend.xp.stack([chunk.cells.take(indices + shift) for shift in chunk.shifts])
        )

    def _chunks(self) -> Iterator[_Chunk]:
        if self._kept is not None:
            yield from self._kept
            return
        kept: list[_Chunk] = []
        size, back = 0, -int(self._places[:, 0].min())
        for run in self.runs:
            step = frames_per_chunk(self.backend, run)
            for start in range(back, len(run.frames), step):
                if chunk := self._chunk(run, start - back, min(start + step, len(run.frames))):
                    size += len(chunk.cells) + len(chunk.where)
                    kept = [*kept, chunk] if size <= _MOST_KEPT else []
                    yield chunk
        self._kept = kept if size <= _MOST_KEPT else None

    def _chunk(self, run: Run, start: int, stop: int) -> _Chunk | None:
        backend, ndim = self.backend, len(self.boundary)
        cells, missing = self.classes.encode(backend, stretch(backend, run.frames, start, stop))
        mask = None if run.mask is None else run.mask[start:stop].astype(bool, copy=False)
        low, high = -self._places.min(axis=0), self._places.max(axis=0)
        for axis, kind in enumerate(self.boundary, -ndim):
            if kind:
                low[axis] = high[axis] = reach = int(max(low[axis], high[axis]))
                cells, missing, mask = (
                    None if a is None else padded(backend, a, axis, reach, kind)
                    for a in (cells, missing, mask)
                )
        lengths = np.array([cells.shape[0], *cells.shape[-ndim:]])
        if (low + high >= lengths).any():
            return None

        def around(place: np.ndarray) -> tuple[slice, ...]:
            time, *space = map(slice, (low + place).tolist(), (lengths - high + place).tolist())
            return time, *[slice(0, None)] * (cells.ndim - ndim - 1), *space

        targets = around(self._places[TARGET])
        valid = backend.xp.full(cells[targets].shape, True, bool) if mask is None else mask[targets]
        for place in () if missing is None else np.unique(self._places, axis=0):
            valid = valid & ~missing[around(place)]
        where = backend.assign(backend.xp.zeros(cells.shape, bool), targets, valid).ravel()
        strides = [math.prod(cells.shape[axis:][1:]) for axis in (0, *range(-ndim, 0))]
        shifts = self._places @ strides
        first, last = -int(shifts.min()), len(where) - int(shifts.max())
        return _Chunk(cells.ravel(), (shifts + first).tolist(), where[first:last])
