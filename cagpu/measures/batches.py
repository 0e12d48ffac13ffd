"""`Batch`: what all measures of grids share. It checks them, counts in them, and shapes results."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from cagpu.arrays import as_cells, check_int, handed_back, moved_to
from cagpu.counting import tally
from cagpu_backends.dispatch import backend_of
from cagpu_backends.protocol import Array
from cagpu_backends.tensors import tensor_device

# Patterns are counted in a table up to this size, and in tables of so many entries at once.
_MOST_BINS = 1 << 16
_MOST_COUNTS = 1 << 22
# NumPy counts so many cells in less time than it takes to start a kernel.
_FEW_CELLS = 1 << 12
_ODD = 0x9E3779B97F4A7C15


class Batch:
    """Checked grids, as `cells[member, *space]`. In a `with` block, their device is current."""

    def __init__(self, grid: Any, ndim: int | None) -> None:
        self.backend, self._tensor_device = backend_of(grid), tensor_device(grid)
        cells = as_cells(self.backend, grid)
        self.ndim = min(cells.ndim, 2) if ndim is None else check_int("ndim", ndim, 1)
        if not 1 <= self.ndim <= cells.ndim:
            raise ValueError(
                f"grid has shape {cells.shape}, too few axes for {max(self.ndim, 1)} of space."
            )
        self.batch, self.space = cells.shape[: -self.ndim], cells.shape[-self.ndim :]
        self.size = math.prod(self.space)
        with self.backend.active():
            self.cells = cells.reshape(-1, *self.space)

    def __enter__(self) -> Self:
        self._on_device = self.backend.active()
        self._on_device.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._on_device.__exit__(*error)

    def result(self, values: np.ndarray) -> Any:
        """Give `values[member, ...]` the batch's axes, and the grid's kind of array."""
        values = values.reshape(*self.batch, *values.shape[1:]) if self.batch else values[0]
        if not values.ndim:
            return values.item()
        return handed_back(moved_to(self.backend, values), self._tensor_device)

    def count(self, mask: Array) -> np.ndarray:
        """For each member, the cells at which a mask like `cells` is true."""
        return self._tally(mask, 2)[:, 1]

    def neighbours(self, offset: Sequence[int]) -> Array:
        """An array like `cells` with each cell's neighbour at an offset, on a torus."""
        if len(offset) != self.ndim:
            raise ValueError(
                f"offset is {offset}; give a number for each of the {self.ndim} space axes."
            )
        if not any(offset):
            return self.cells
        axes = tuple(range(1, self.ndim + 1))
        return self.backend.xp.roll(self.cells, tuple(-n for n in offset), axes)

    def like(self, other: Any) -> Array:
        """Check other grids of the same shape, and return them in the form of `cells`."""
        second = Batch(other, self.ndim)
        if (second.batch, second.space) != (self.batch, self.space):
            raise ValueError(
                f"The grids have the shapes {self.batch + self.space} and "
                f"{second.batch + second.space}."
            )
        return moved_to(self.backend, second.cells)

    def entropy(self, *arrays: Array) -> np.ndarray:
        """For each member, the joint entropy of some arrays like `cells`.

        All but the last hold no state that `cells` lacks.
        """
        states = max(int(self.cells.max()), int(arrays[-1].max()), 1) + 1
        bins = states ** len(arrays)
        if bins > _MOST_BINS:
            members = zip(*map(self.backend.to_numpy, arrays), strict=True)
            return np.array([_bits(_sparse_counts(member)) for member in members])
        labels = arrays[0].astype(np.min_scalar_type(bins - 1), copy=False)
        for array in arrays[1:]:
            labels = labels * states + array
        at_once = max(1, _MOST_COUNTS // bins)
        parts = (labels[start : start + at_once] for start in range(0, len(labels), at_once))
        return np.concatenate([_bits(self._tally(part, bins)) for part in parts])

    def _tally(self, labels: Array, bins: int) -> np.ndarray:
        """Count the labels below `bins` in each of `labels[member, ...]`, as `[member, label]`."""
        if self.backend.is_host and len(labels) == 1 and labels.size <= _FEW_CELLS:
            return np.bincount(labels.ravel(), minlength=bins)[None]
        return tally(self.backend, labels, bins)


def _sparse_counts(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Count the patterns that occur, by 64-bit hash, where a table of all would be too large."""
    labels = np.zeros(arrays[0].shape, np.uint64)
    for array in arrays:
        labels = (labels ^ (labels >> 29)) * _ODD + array
    return np.unique(labels, return_counts=True)[1]


def _bits(counts: np.ndarray) -> np.ndarray:
    """The entropy of the counts along the last axis."""
    total = counts.sum(axis=-1, keepdims=True)
    return (counts / total * np.log2(total / np.maximum(counts, 1))).sum(axis=-1)
