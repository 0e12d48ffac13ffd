"""Layers: what a sample knows of its place, besides the states of single cells.

Each gives a small whole number for every cell, so that it is counted just as a state is.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cagpu.rules.convolution import padded
from cagpu_backends.protocol import Array, Backend

BINS = 24
"""The most bins of a driver or of a count. More follow sharper effects, and take longer to fit."""


@dataclass(frozen=True, kw_only=True)
class Frames:
    """Some successive frames, from which layers are made."""

    backend: Backend
    cells: Array
    """`(time, *batch, *space)`: the states."""
    missing: Array
    """Of that shape: where cells are missing; or None."""
    start: int
    """The number of the first frame."""
    boundary: tuple[str | None, ...]
    inputs: Mapping[str, Array]
    """Maps of `float32`, with NaN where unknown. One with all the axes has every frame's."""


@dataclass(frozen=True)
class Corners:
    """Where a cell lies in its Margolus block: NW 0, NE 1, SW 2 and SE 3."""

    slips: tuple[int, ...] = ()
    """Frames in which the blocks lie as they did in the frame before, as after a restart."""

    @property
    def bins(self) -> int:
        return 4

    def generations(self, frames: Any) -> Any:
        """For some numbers of frames, generations in which the blocks would lie the same."""
        return frames + np.searchsorted(self.slips, frames, side="right")

    def values(self, frames: Frames) -> tuple[Array, Array]:
        """The numbers, and where they are unknown or None. Both broadcast to the frames."""
        length, *batch, height, width = frames.cells.shape
        rows, columns = (frames.backend.xp.arange(each) % 2 for each in (height, width))
        at_first = (2 * rows[:, None] + columns).astype(np.uint8)
        # In every other generation the blocks shift along both axes.
        shifts = self.generations(frames.start + np.arange(length)) % 2 * 3
        shifts = shifts.astype(np.uint8).reshape(-1, *[1] * len(batch), 1, 1)
        return at_first ^ frames.backend.asarray(shifts), None


@dataclass(frozen=True, eq=False)
class InputBins:
    """The number of `edges` that a driver exceeds."""

    name: str
    edges: np.ndarray
    """Rising, in `float32`."""

    @classmethod
    def at_quantiles(cls, name: str, values: np.ndarray, bins: int) -> "InputBins":
        """Bins that hold about equally many of some values, or one value each if those are few."""
        distinct = np.unique(values)
        if len(distinct) > bins:
            lower = np.unique(np.quantile(values, np.arange(1, bins) / bins, method="lower"))
            lower = lower[lower < distinct[-1]]
        else:
            lower = distinct[:-1]
        upper = distinct[distinct.searchsorted(lower) + 1]
        # Halfway, so that a value that was stored with other rounding stays in its bin.
        halfway = lower / 2 + upper / 2
        return cls(name, np.where(halfway < upper, halfway, lower))

    @property
    def bins(self) -> int:
        return len(self.edges) + 1

    def values(self, frames: Frames) -> tuple[Array, Array]:
        """As `Corners.values`."""
        xp = frames.backend.xp
        driver = frames.inputs[self.name]
        if driver.ndim == frames.cells.ndim and len(driver) > 1:
            driver = driver[frames.start : frames.start + len(frames.cells)]
        bins = xp.searchsorted(frames.backend.asarray(self.edges), driver)
        return bins.astype(np.uint8), xp.isnan(driver)


@dataclass(frozen=True)
class WindowBins:
    """How many cells of one state lie within a radius along every axis, without the centre."""

    state: int
    radius: int
    ndim: int

    @property
    def bin_of_count(self) -> np.ndarray:
        """Each count has a bin if they are few. Otherwise bins are finest near none and all."""
        most = (2 * self.radius + 1) ** self.ndim - 1
        counts = np.arange(most + 1)
        if most < BINS:
            return counts.astype(np.uint8)
        stretched = np.arcsin(np.sqrt(counts / most)) / (np.pi / 2)
        _, bins = np.unique(np.rint(stretched * (BINS - 1)), return_inverse=True)
        return bins.astype(np.uint8)

    @property
    def bins(self) -> int:
        return int(self.bin_of_count[-1]) + 1

    def values(self, frames: Frames) -> tuple[Array, Array]:
        """As `Corners.values`. Where the boundary is unknown, the cells at the edge go on."""
        backend = frames.backend
        is_in_state = frames.cells == self.state
        if frames.missing is not None:
            is_in_state &= ~frames.missing
        # Beyond a fixed boundary lies state 0, so there count the cells that are not in it.
        is_counted = ~is_in_state if self.state == 0 else is_in_state
        counts = is_counted.astype(np.int16)
        for axis, kind in enumerate(frames.boundary, start=-self.ndim):
            extended = padded(backend, counts, axis, self.radius, kind or "edge")
            counts = _running_sums(extended, axis, 2 * self.radius + 1)
        bins = self.bin_of_count[::-1].copy() if self.state == 0 else self.bin_of_count
        return backend.asarray(bins).take(counts - is_counted), None


Layer = Corners | InputBins | WindowBins


def _running_sums(values: Array, axis: int, width: int) -> Array:
    """The sum of each `width` successive values along an axis, from sums of doubling widths."""
    count = values.shape[axis] - width + 1

    def part(array: Array, start: int, length: int) -> Array:
        after = [slice(None)] * (-1 - axis)
        return array[(..., slice(start, start + length), *after)]

    total: Any = 0
    covered = 0
    for power in range(width.bit_length()):
        span = 1 << power
        if width & span:
            total = total + part(values, covered, count)
            covered += span
        if covered < width:
            length = values.shape[axis] - span
            values = part(values, 0, length) + part(values, span, length)
    return total
