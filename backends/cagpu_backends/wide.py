"""Wide sums: weighted sums over many cells, taken from a summed-area table.

A stencil first stores the *summand* of each cell, and replaces those by their running sums along
some axes. A run of equal weights is then the difference of two entries, and a square of them takes
four, whatever its size. The entries that are read are called *taps*. All sums may wrap, since only
their differences are used.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cagpu_backends.operations import Offset

# A pass of running sums along an axis takes about as long as so many taps.
_TAPS_A_PASS = 3


class Taps(NamedTuple):
    """A wide sum is `sum(weights[i] * table[here + offsets[i]])`, wrapped to its type."""

    runs_across: bool
    """Whether the table has running sums along the last axis."""
    runs_down: bool
    """Whether it has them along the first axis as well."""
    offsets: np.ndarray
    """Shape `(taps, ndim)`."""
    weights: np.ndarray
    """Shape `(taps,)`, with signs."""

    def flattened(self, strides: tuple[int, ...]) -> np.ndarray:
        """`[tap, (distance, weight)]` in int64, for a flat table with a stride for each axis."""
        return np.stack([self.offsets @ strides, self.weights], axis=1).astype(np.int64)


@dataclass(frozen=True)
class WideSum:
    """The sum of `weights` times a summand, around each cell of a stencil on bytes."""

    summand: Any
    """A `Program` with one output, which reads the cell's own element and nothing of its place."""
    shape: tuple[int, ...]
    """That of the weights. It is odd along each axis, and their middle lies on the cell."""
    weight_bytes: bytes
    """The weights as int32, in a form that can be hashed."""
    itemsize: int
    """2 if the sum stays below 2**16, or else 4."""

    @property
    def dtype(self) -> np.dtype:
        """The type of the table."""
        return np.dtype(f"u{self.itemsize}")

    @property
    def reach(self) -> Offset:
        """How far away taps can lie. The start of a run is read from the cell before it."""
        return tuple(length // 2 + 1 for length in self.shape)

    @cached_property
    def direct_taps(self) -> Taps:
        """The taps for a table of the summands themselves."""
        return self._taps(())

    @cached_property
    def taps(self) -> Taps:
        """The taps for the table that makes the least work."""
        last = len(self.shape) - 1
        choices = [(), (last,), (last, 0)] if last else [(), (last,)]

        def work(axes: tuple[int, ...]) -> int:
            return int(np.count_nonzero(self._differences(axes))) + _TAPS_A_PASS * len(axes)

        return self._taps(min(choices, key=work))

    def _taps(self, axes: tuple[int, ...]) -> Taps:
        differences = self._differences(axes)
        places = np.argwhere(differences)
        middle = [length // 2 + (axis in axes) for axis, length in enumerate(self.shape)]
        return Taps(len(axes) > 0, len(axes) > 1, places - middle, differences[tuple(places.T)])

    def _differences(self, axes: tuple[int, ...]) -> np.ndarray:
        """The weights of running sums. Along their axes, these begin one cell earlier."""
        weights = np.frombuffer(self.weight_bytes, np.int32).reshape(self.shape)
        for axis in axes:
            weights = -np.diff(weights, axis=axis, prepend=np.int32(0), append=np.int32(0))
        return weights
