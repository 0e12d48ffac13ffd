"""Some frames as one flat array on their device, and the ways of taking samples from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cagpu.counting import Label, Rows, count_errors, count_labels
from cagpu.identification.long_sums import LongSums
from cagpu_backends.dispatch import backend_of
from cagpu_backends.protocol import Array, Backend

# Array operations take so many samples at a time: on the host, few enough to stay in the cache.
_SAMPLES_PER_HOST_PIECE = 1 << 16
_SAMPLES_PER_DEVICE_PIECE = 1 << 23


@dataclass(frozen=True, kw_only=True)
class Chunk:
    """Some frames as one flat array, in which an offset is a constant shift.

    There is a sample at each `i` that is set in `where`. Its cell `c` is `cells[i + shifts[c]]`.
    """

    backend: Backend
    highest: int
    """No cell holds more."""
    cells: Array
    shifts: list[int]
    where: Array
    start: int
    """The number of the first frame."""
    frames: Rows
    """How the targets divide into frames."""

    def cell(self, cell: int) -> Array:
        """One cell of the sample at every position, whether or not there is one."""
        return self.cells[self.shifts[cell] : self.shifts[cell] + len(self.where)]

    def gather(self, positions: np.ndarray, wanted: Sequence[int] | None = None) -> np.ndarray:
        """The samples that are among some positions, on the host as `cells[cell, sample]`.

        If only some cells are `wanted`, the others are 0.
        """
        if wanted is None:
            return self._gather(positions, self.shifts)
        some = self._gather(positions, [self.shifts[cell] for cell in wanted])
        cells = np.zeros((len(self.shifts), some.shape[1]), np.uint8)
        cells[list(wanted)] = some
        return cells

    def positions_where(self, condition: Array) -> np.ndarray:
        """The positions of the samples at which a condition holds, on the host."""
        return np.flatnonzero(_fetch(self.backend, (self.where & condition).view(np.uint8), 1))

    def count(self, label: Label) -> np.ndarray:
        """How many samples have each label."""
        return count_labels(self.backend, label, self.cells, self.shifts, self.where)

    @cached_property
    def long_sums(self) -> LongSums:
        """For a chunk on the host: a copy that counts many labels on one long sum faster."""
        spare = np.empty(2 * len(self.where), np.uint8)
        return LongSums(np.concatenate([self.cells, spare]), self.shifts, self.where, sums_kept=1)

    def count_errors(self, label: Label, predictions: np.ndarray) -> np.ndarray:
        """The samples `[frame, changed or not, mispredicted or not]`, given `predictions[label]`.

        A negative prediction means no change.
        """
        return count_errors(
            self.backend, label, predictions, self.cells, self.shifts, self.where, self.frames
        )

    def count_errors_of(self, predict: Callable[[list[Array], Backend], Array]) -> np.ndarray:
        """As `count_errors`, for a function from the cells of some samples to their states."""
        backend = self.backend
        size = len(self.where)
        length = _SAMPLES_PER_HOST_PIECE if backend.is_host else _SAMPLES_PER_DEVICE_PIECE
        predicted = []
        for start in range(0, size, length):
            stop = min(start + length, size)
            cells = [self.cells[shift + start : shift + stop] for shift in self.shifts]
            predicted.append(predict(cells, backend).astype(np.uint8))
        cells = backend.xp.concatenate([*predicted, self.cell(-2), self.cell(-1)])
        with_predictions = replace(self, cells=cells, shifts=[0, size, 2 * size])
        return with_predictions.count_errors(Label(256, states=[(0, 1)]), np.arange(256))

    def _gather(self, positions: np.ndarray, shifts: list[int]) -> np.ndarray:
        """Samples overlap, so the whole chunk may be less to copy from a device than they are."""
        backend = self.backend
        if backend.is_host:
            positions = positions[self.where.take(positions)]
            return np.array([self.cells[shift:].take(positions) for shift in shifts])
        if len(self.cells) <= len(positions) * len(shifts):
            return self._on_host._gather(positions, shifts)

        index_type = np.min_scalar_type(len(self.cells))
        indices = backend.asarray(positions.astype(index_type))
        starts = backend.asarray(np.array(shifts, index_type))
        cells = _fetch(backend, self.cells.take(starts[:, None] + indices), self.highest)
        return cells[:, backend.to_numpy(self.where.take(indices))]

    @cached_property
    def _on_host(self) -> "Chunk":
        cells = _fetch(self.backend, self.cells, self.highest)
        where = _fetch(self.backend, self.where.view(np.uint8), highest=1).view(bool)
        return replace(self, backend=backend_of(), cells=cells, where=where)


def _fetch(backend: Backend, cells: Array, highest: int) -> np.ndarray:
    """Copy bytes up to `highest` to the host. They travel packed, as bit planes."""
    if backend.is_host:
        return cells
    if not cells.size:
        return np.empty(cells.shape, np.uint8)
    words = backend.pack(cells.reshape(1, -1), axis=1, planes=highest.bit_length())
    host = backend_of()
    flat = host.unpack(backend.to_numpy(words), axis=1, cells=host.empty((1, cells.size)))
    return flat.reshape(cells.shape)
