"""Measures of grids. Blocks and neighbours wrap round, and information is in bits."""

import math
import zlib
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from cagpu.arrays import as_cells, check_int, handed_back, moved_to
from cagpu.counting import tally
from cagpu.rules.checks import checked_offsets
from cagpu.symmetry.maps import representatives
from cagpu.symmetry.scores import Scorer
from cagpu.windows import live_spans
from cagpu_backends.dispatch import backend_of
from cagpu_backends.protocol import Array
from cagpu_backends.tensors import tensor_device

_MOST_BINS = 1 << 16
_ODD = 0x9E3779B97F4A7C15


class Batch:
    """Checked grids, as `cells[member, *space]`."""

    def __init__(self, grid: Any, ndim: int | None) -> None:
        self.backend, self._tensor_device = backend_of(grid), tensor_device(grid)
        cells = as_cells(self.backend, grid)
        self.ndim = min(cells.ndim, 2) if ndim is None else check_int("ndim", ndim, 1)
        if not 1 <= self.ndim <= cells.ndim:
            raise ValueError(
                f"grid has shape {cells.shape}, too few axes for {max(self.ndim, 1)} of space."
            )
        self.batch, self.space = cells.shape[: -self.ndim], cells.shape[-self.ndim :]
        self.cells, self.size = cells.reshape(-1, *self.space), math.prod(self.space)

    def result(self, values: np.ndarray) -> Any:
        """Shape a value, or an array of them, for each member."""
        values = values.reshape(*self.batch, *values.shape[1:]) if self.batch else values[0]
        if not values.ndim:
            return values.item()
        return handed_back(moved_to(self.backend, values), self._tensor_device)

    def count(self, marks: Array) -> np.ndarray:
        return tally(self.backend, marks, 2)[:, 1]

    def at(self, offset: Sequence[int]) -> Array:
        if len(offset) != self.ndim:
            raise ValueError(
                f"offset is {offset}; give a number for each of the {self.ndim} space axes."
            )
        axes = tuple(range(1, self.ndim + 1))
        return (
            self.backend.xp.roll(self.cells, tuple(-n for n in offset), axes)
            if any(offset)
            else self.cells
        )

    def like(self, other: Any) -> Array:
        second = Batch(other, self.ndim)
        if (second.batch, second.space) != (self.batch, self.space):
            raise ValueError(
                f"The grids have the shapes {self.batch + self.space} and "
                f"{second.batch + second.space}."
            )
        return moved_to(self.backend, second.cells)

    def entropy(self, *layers: Array) -> np.ndarray:
        """The joint entropy of some arrays like `cells`."""
        base = max(int(self.cells.max()), int(layers[-1].max()), 1) + 1
        bins, backend = base ** len(layers), self.backend
        if bins > _MOST_BINS:
            return np.array(
                [
                    _bits(_sparse_counts([backend.to_numpy(each[i]) for each in layers]))
                    for i in range(len(self.cells))
                ]
            )
        labels = layers[0].astype(np.min_scalar_type(bins - 1), copy=False)
        for layer in layers[1:]:
            labels = labels * base + layer
        members = max(1, (1 << 22) // bins)
        return np.concatenate(
            [
                _bits(tally(backend, labels[i : i + members], bins))
                for i in range(0, len(labels), members)
            ]
        )


def _sparse_counts(layers: list[np.ndarray]) -> np.ndarray:
    """Count the patterns that occur, by 64-bit hash, where a table of all would be too large."""
    labels = np.zeros(layers[0].shape, np.uint64)
    for layer in layers:
        labels = (labels ^ labels >> 29) * _ODD + layer
    return np.unique(labels, return_counts=True)[1]


def _bits(counts: np.ndarray) -> np.ndarray:
    total = counts.sum(axis=-1, keepdims=True)
    return (counts / total * np.log2(total / np.maximum(counts, 1))).sum(axis=-1)


def population(grid: Any, *, ndim: int | None = None) -> Any:
    """The number of cells that are not 0."""
    batch = Batch(grid, ndim)
    return batch.result(batch.count(batch.cells != 0))


def density(grid: Any, *, ndim: int | None = None) -> Any:
    """The share of cells that are not 0."""
    batch = Batch(grid, ndim)
    return batch.result(batch.count(batch.cells != 0) / batch.size)


def activity(before: Any, after: Any, *, ndim: int | None = None) -> Any:
    """The share of cells that differ between two grids."""
    batch = Batch(before, ndim)
    return batch.result(batch.count(batch.cells != batch.like(after)) / batch.size)


def entropy(grid: Any, *, ndim: int | None = None) -> Any:
    """The entropy of a cell's state.

    >>> entropy([0, 0, 1, 2])
    1.5
    """
    batch = Batch(grid, ndim)
    return batch.result(batch.entropy(batch.cells))


def block_entropy(grid: Any, size: int = 2, *, ndim: int | None = None) -> Any:
    """The entropy of the pattern in a block with `size` cells along each axis."""
    batch = Batch(grid, ndim)
    if check_int("size", size, 1) ** batch.ndim > 256:
        raise ValueError(f"size is {size}, but a block has 256 cells at most.")
    return batch.result(batch.entropy(*map(batch.at, product(range(size), repeat=batch.ndim))))


def mean_information_gain(grid: Any, offset: Any = None, *, ndim: int | None = None) -> Any:
    """What a cell tells beyond its neighbour at `offset`; by default, the mean over the axes."""
    batch = Batch(grid, ndim)
    return batch.result(_with_neighbour(batch, offset) - batch.entropy(batch.cells))


def mutual_information(
    grid: Any, other: Any = None, *, offset: Any = None, ndim: int | None = None
) -> Any:
    """What a cell tells of the same cell in another grid or, as above, of its neighbour."""
    batch = Batch(grid, ndim)
    if other is None:
        return batch.result(
            np.maximum(2 * batch.entropy(batch.cells) - _with_neighbour(batch, offset), 0)
        )
    if offset is not None:
        raise ValueError("Give another grid or an offset, not both.")
    second = batch.like(other)
    return batch.result(
        np.maximum(
            batch.entropy(batch.cells) + batch.entropy(second) - batch.entropy(batch.cells, second),
            0,
        )
    )


def _with_neighbour(batch: Batch, offset: Any) -> np.ndarray:
    offsets = (
        np.eye(batch.ndim, dtype=int).tolist()
        if offset is None
        else checked_offsets([offset], "offset")
    )
    return np.mean([batch.entropy(batch.cells, batch.at(each)) for each in offsets], axis=0)


def compressed_size(grid: Any, *, ndim: int | None = None) -> Any:
    """The bytes that DEFLATE needs for a grid's bit planes. This one runs on the host."""
    batch = Batch(grid, ndim)

    def size(cells: np.ndarray) -> int:
        planes = [
            np.packbits(cells & 1 << bit, axis=-1)
            for bit in range(max(int(cells.max()).bit_length(), 1))
        ]
        return len(zlib.compress(np.array(planes).tobytes(), wbits=-15))

    return batch.result(np.array(list(map(size, batch.backend.to_numpy(batch.cells)))))


def symmetry(grid: Any, kind: str = "point", *, ndim: int | None = None) -> Any:
    """The best score on the torus, weighed by its evidence: times the root of the chance to differ.

    A few cells in an empty grid are symmetric by luck, and so come near 0. A uniform grid has 0.
    """
    batch = Batch(grid, ndim)
    if batch.ndim > 2:
        raise ValueError(f"Symmetry is measured in one or two dimensions, not {batch.ndim}.")
    backend, values = batch.backend, []
    grids = batch.cells.reshape(len(batch.cells), -1, batch.space[-1])
    members = max(1, backend.chunk_cells // 32 // batch.size)
    with backend.active(), backend.precise():
        for start in range(0, len(grids), members):
            scorer = Scorer(grids[start : start + members], kind)
            most = backend.to_numpy(
                scorer.ranks(*representatives(kind, scorer.shape, True)).max(axis=(1, 2))
            )
            excess = np.maximum(most / len(scorer.maps) / batch.size - scorer.chance, 0)
            values.append(excess / np.sqrt(np.maximum(1 - scorer.chance, 1e-300)))
    return batch.result(np.concatenate(values))


def bounding_box(grid: Any, *, ndim: int | None = None) -> Any:
    """For each space axis, the start and stop of the non-zero cells; (0, 0) without any."""
    batch = Batch(grid, ndim)
    return batch.result(live_spans(batch.backend, batch.cells))
