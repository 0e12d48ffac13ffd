"""The encoder of a pooled ring: each cell compares two smoothed values from around a step.

The values come from *bands*: the means and the differences of an undecimated Haar transform. They
are whole numbers, so every backend gives the same bits.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cagpu.reservoir.sequences import Sequences
from cagpu_backends.dispatch import backend_of
from cagpu_backends.layout import WORD, round_up
from cagpu_backends.protocol import Array, Backend

# The training values fill 25 bits. Others are clipped 16 times as far out, where the difference of
# two differences, less a threshold, still fits a signed word.
_TRAINING_LIMIT = 1 << 24
_LIMIT = 1 << 28
# The design of the cells, as chosen on half of the benchmark's data sets.
_SPAN_SKEW = 0.7  # below 1, long spans are drawn more often than on a logarithmic scale
_SPAN_OVER_WINDOW = 4
_SHARE_ON_DIFFERENCES = 0.4
_SHARE_WITH_ONE_TAP = 0.25
# Longer spans would add bands, and so memory, for every step of a long sequence.
_LONGEST_SPAN = 1 << 13
# Thresholds come from so many sequences, whose bands are worked out once more for it.
_THRESHOLD_SEQUENCES = 64
# A batch has a multiple of so many sequences if it can, since they lie along a CPU's vectors.
_SEQUENCES_IN_VECTOR = 16
# Short sequences count as so many steps in a batch, for the room that their features take.
_LEAST_STEPS = 128


@dataclass(frozen=True, eq=False)
class Taps:
    """Cell `i` is 1 at step `t` if `first - second > thresholds[i]`, for its two *taps*.

    Tap `k` is the value of band `bands[k, i]` at step `t + offsets[k, i]`. Before and after a
    sequence, its end values continue.

    Attributes
    ----------
    bands : int array of shape (2, cells)
        Band 0 is all zeros. Then each level has the channels' means, and then their differences.
    offsets : int array of shape (2, cells)
    thresholds : int array of shape (cells,)
    middles, units : arrays of shape (channels,)
        A value becomes the whole number nearest to `(value - middle) / unit`.
    """

    bands: np.ndarray
    offsets: np.ndarray
    thresholds: np.ndarray
    middles: np.ndarray
    units: np.ndarray

    @classmethod
    def draw(cls, x: Sequences, cells: int, rng: np.random.Generator) -> Self:
        """Draw cells for sequences like `x`. Each has a time scale, its *span*, of its own."""
        if x.channels > cells:
            raise ValueError(
                f"x has {x.channels} channels, but the ring has {cells} cells. Use more cells or, "
                "if the last axis of x is time, move it before the channels."
            )
        longest_span = np.clip(np.median(x.lengths), 2, _LONGEST_SPAN)
        spans = 2 * (longest_span / 2) ** (rng.random(cells) ** _SPAN_SKEW)
        radii = (spans / 2).astype(int)
        places = 2 * radii + 1
        first = rng.integers(places)
        second = (first + rng.integers(1, places)) % places

        levels = np.log2(np.maximum(spans / _SPAN_OVER_WINDOW, 1)).astype(int)
        is_difference = rng.random(cells) < _SHARE_ON_DIFFERENCES
        channels = rng.permutation(cells) % x.channels
        bands = 1 + (2 * levels + is_difference) * x.channels + channels
        has_one_tap = rng.random(cells) < _SHARE_WITH_ONE_TAP

        lowest = x.values.min(axis=0).astype(float)
        half_range = x.values.max(axis=0) / 2 - lowest / 2
        without_thresholds = cls(
            bands=np.stack([bands, np.where(has_one_tap, 0, bands)]),
            offsets=np.stack([first, second]) - radii,
            thresholds=np.zeros(cells, np.int32),
            middles=lowest + half_range,
            units=np.where(half_range > 0, half_range, 1) / _TRAINING_LIMIT,
        )
        return replace(without_thresholds, thresholds=without_thresholds._draw_values(x, rng))

    def _draw_values(self, x: Sequences, rng: np.random.Generator) -> np.ndarray:
        """For each cell, the difference of its taps at a random step of `x`."""
        sample = rng.permutation(len(x.lengths))[:_THRESHOLD_SEQUENCES]
        sequences = rng.choice(sample, self.cells)
        times = rng.integers(x.lengths[sequences])
        values = np.empty(self.cells, np.int32)
        host = backend_of()
        for batch in self.batches(host, x, sample):
            cells, columns = np.nonzero(sequences[:, None] == batch)
            rows = self.padding + times[cells] + self.offsets[:, cells]
            first, second = self.bands_of(host, x, batch)[self.bands[:, cells], rows, columns]
            values[cells] = first - second
        return values

    @property
    def cells(self) -> int:
        return len(self.thresholds)

    @cached_property
    def levels(self) -> int:
        """How many levels the cells read. The means of level `j` are over `2**j` steps."""
        return (int(self.bands.max()) - 1) // (2 * len(self.middles)) + 1

    @cached_property
    def padding(self) -> int:
        """The steps before and after a sequence on which its cells depend."""
        return int(np.abs(self.offsets).max()) + (1 << (self.levels - 1))

    def batches(self, backend: Backend, x: Sequences, chosen: np.ndarray) -> Iterator[np.ndarray]:
        """Split the `chosen` sequences into batches that run side by side, longest first.

        All run as long as the first of their batch, so none under half that length joins it.
        """
        waiting = chosen[np.argsort(-x.lengths[chosen], kind="stable")]
        most_steps = backend.chunk_cells // 2 // self.cells  # their words stay in a CPU's cache
        band_count = 1 + 2 * self.levels * x.channels
        while len(waiting):
            longest = round_up(int(x.lengths[waiting[0]]), WORD)
            by_words = round_up(most_steps // max(longest, _LEAST_STEPS), _SEQUENCES_IN_VECTOR)
            by_bands = backend.chunk_cells // (band_count * (longest + 2 * self.padding))
            room = max(1, min(max(by_words, _SEQUENCES_IN_VECTOR), by_bands))
            lengths = np.maximum(x.lengths[waiting[:room]], WORD)
            count = np.count_nonzero(2 * lengths >= longest)
            yield waiting[:count]
            waiting = waiting[count:]

    def bands_of(self, backend: Backend, x: Sequences, batch: np.ndarray) -> Array:
        """The bands of some sequences on the device, as `[band, padding + time, sequence]`.

        The time runs to a whole number of words, and then through another padding.
        """
        lengths = x.lengths[batch]
        duration = round_up(int(lengths.max()), WORD)
        rows = np.arange(duration + 2 * self.padding)
        if (1 + 2 * self.levels * x.channels) * len(rows) >= 1 << 31:
            raise ValueError(
                f"A sequence of {lengths.max():,} steps and {x.channels} channel(s) is too long "
                "to be pooled. Cut it into windows, or take every few steps."
            )

        def at(values: Array, places: np.ndarray) -> Array:
            inside = np.minimum(np.maximum(places, 0), values.shape[1] - 1)
            return values.take(backend.asarray(inside), axis=1)

        steps = x.starts[batch] + np.minimum(np.arange(duration)[:, None], lengths - 1)
        means = at(backend.asarray(self._whole_numbers(x.values[steps])), rows - self.padding)
        bands = [0 * means[:1]]
        for level in range(self.levels):
            window = 1 << level
            earlier = at(means, rows - window // 2)
            later = at(means, rows - window // 2 + window)
            bands += [means, later - earlier]
            means = (earlier + later) >> 1
        return backend.xp.concatenate(bands)

    def _whole_numbers(self, values: np.ndarray) -> np.ndarray:
        """Turn `values[time, sequence, channel]` into int32 `[channel, time, sequence]`."""
        scaled = np.rint((values - self.middles) / self.units).clip(-_LIMIT, _LIMIT)
        return np.moveaxis(scaled, -1, 0).astype(np.int32, order="C")
