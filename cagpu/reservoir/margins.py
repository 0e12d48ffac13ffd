"""A ring of margins: each cell has a bit, and a distance from flipping it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cagpu.reservoir.logic import Logic
from cagpu_backends.dispatch import backend_of
from cagpu_backends.protocol import Array, Backend

# The design of the cells, as chosen on half of the benchmark's series.
_SPAN_SKEW = 0.7  # below 1, long spans are drawn more often than on a logarithmic scale
_SHARE_WITH_ONE_TAP = 0.5
# Standardised inputs are clipped here, far outside any training range, so that they fit float32.
_LIMIT = 1e30


@dataclass(frozen=True, eq=False)
class MarginRing:
    """A ring whose cells all take input at every step, from a window of the latest values.

    A cell's *value* is the difference of two entries of the window, its *taps*. Its margin is
    `(value - threshold) * scale`, with the value clipped to the range that training showed.

    Attributes
    ----------
    reach : int
        The steps of the window, which is `[lag * channel]` as from `Lags.at`.
    taps : int array of shape (2, cells)
        Places in the window, counted from 1. Place 0 holds 0.
    lowest, highest, thresholds, scales : float32 arrays of shape (cells,)
    """

    logic: Logic
    generations: int
    reach: int
    taps: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    thresholds: np.ndarray
    scales: np.ndarray

    @classmethod
    def draw(
        cls,
        logic: Logic,
        generations: int,
        cells: int,
        windows: np.ndarray,
        rng: np.random.Generator,
    ) -> Self:
        """Draw cells that suit some `windows[step, lag, channel]` of the training data."""
        steps, reach, channels = windows.shape
        spans = reach ** (rng.random(cells) ** _SPAN_SKEW)
        lags = (rng.random((2, cells)) * spans).astype(int)
        taps = 1 + lags * channels + rng.integers(channels, size=(2, cells))
        has_one_tap = (rng.random(cells) < _SHARE_WITH_ONE_TAP) | (taps[0] == taps[1])
        taps[1, has_one_tap] = 0

        values = _values(backend_of(), taps, windows.reshape(steps, -1))
        deviations = values.std(axis=1)
        return cls(
            logic,
            generations,
            reach,
            taps,
            lowest=values.min(axis=1),
            highest=values.max(axis=1),
            thresholds=values[np.arange(cells), rng.integers(steps, size=cells)],
            scales=1 / np.where(deviations > 0, deviations, 1),
        )

    @property
    def features(self) -> int:
        return self.generations * len(self.scales)

    def features_of(self, backend: Backend, windows: np.ndarray) -> Array:
        """For `windows[step, lag * channel]`, the float32 `[step, generation * cell]`.

        A feature is a cell's margin if the cell is 1, and otherwise 0.
        """
        xp = backend.xp
        by_cell = np.stack([self.lowest, self.highest, self.thresholds, self.scales])
        lowest, highest, thresholds, scales = backend.asarray(by_cell[..., None])
        margins = xp.minimum(xp.maximum(_values(backend, self.taps, windows), lowest), highest)
        margins -= thresholds
        margins *= scales
        generations = []
        for _ in range(self.generations):
            margins = self.logic.on_margins(xp, margins)
            generations.append(xp.maximum(margins, 0))
        return xp.concatenate(generations).T


def _values(backend: Backend, taps: np.ndarray, windows: np.ndarray) -> Array:
    """The differences of the cells' taps, as `[cell, step]`."""
    places = np.zeros((1 + windows.shape[1], len(windows)), np.float32)
    places[1:] = windows.T.clip(-_LIMIT, _LIMIT)
    on_device = backend.asarray(places)
    first, second = backend.asarray(taps)
    return on_device.take(first, axis=0) - on_device.take(second, axis=0)
