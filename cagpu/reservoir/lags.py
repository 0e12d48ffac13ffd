"""The latest inputs at each step of a series, and a linear model of them.

The model is a weighted mean of four:

- ridge regression on the lags, which pulls a series back to its training mean;
- "no change", which repeats the input nearest to the target;
- exponential smoothing of that input;
- ridge regression of what the smoothing misses, on the lags' differences.

The last three follow a series that wanders out of its training range. Generalised cross-validation
(GCV) gives the ridges and the weights, from sums over the data alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cagpu.reservoir.passes import chunks_of
from cagpu.reservoir.sequences import Sequences

# The ridges that are tried, over the mean eigenvalue of the predictors' Gram matrix.
_RELATIVE_RIDGES = np.logspace(-10, 2, 25)
# Smaller ridges give a smooth series weights in the hundreds. Those would magnify a ring's errors
# at each step of a forecast, until it blew up.
_GENTLE_RIDGES = np.logspace(-2, 2, 9)
# How much of its weight a value keeps with each step of age, in exponential smoothing.
_DECAYS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9)
# The first model's share where all four fit alike, if each other has 1. A shift of level after the
# training data costs it far more than the lack of one costs the others.
_TRUST_IN_THE_MEAN = 0.25
# GCV divides by the share of the samples that a fit leaves free, which may be 0.
_LEAST_FREEDOM = 1e-3
# The numbers that are gathered at a time.
_CHUNK = 1 << 20


@dataclass(frozen=True, eq=False)
class Lags:
    """Standardises the channels of a series, and reads them some steps back.

    Before a sequence starts, its first value is taken to have lasted.

    Attributes
    ----------
    means, deviations : arrays of shape (channels,)
    """

    means: np.ndarray
    deviations: np.ndarray

    @classmethod
    def of(cls, x: Sequences) -> Self:
        """The scaling that suits `x`. A constant channel keeps its units."""
        is_constant = x.values.min(axis=0) == x.values.max(axis=0)
        deviations = np.where(is_constant, 1, x.values.std(axis=0, dtype=float))
        return cls(x.values.mean(axis=0, dtype=float), deviations)

    def at(self, x: Sequences, steps: np.ndarray, count: int) -> np.ndarray:
        """The latest `count` values at some steps, as `[step, lag * channel]` from lag 0."""
        starts = x.starts[np.searchsorted(x.starts, steps, side="right") - 1]
        sources = np.maximum(steps[:, None] - np.arange(count), starts[:, None])
        return ((x.values[sources] - self.means) / self.deviations).reshape(len(steps), -1)


class _Candidate(NamedTuple):
    """A linear model: its `weights[lag * channel + 1, output]`, and each output's likely error."""

    weights: np.ndarray
    errors: np.ndarray


class LinearModels(NamedTuple):
    """Weights `[lag * channel, output]`, with the intercepts as a last row."""

    alone: np.ndarray
    """The best model, for where no ring is used."""
    under_ring: np.ndarray
    """A model with small weights, which leaves the fine detail to a ring."""


def fit_lags(
    lags: Lags, count: int, x: Sequences, steps: np.ndarray, targets: np.ndarray
) -> LinearModels:
    """Learn `targets[step, output]` at some `steps`, from the latest `count` inputs."""
    sums = _Sums(lags, count, x, steps, targets)
    no_change = sums.nearest_no_change(lags)
    smoothing = sums.best_smoothing(no_change, x.channels)

    size = count * x.channels
    differences = (np.eye(size) - np.eye(size, k=-x.channels))[:, : size - x.channels]
    grids = [_RELATIVE_RIDGES, _GENTLE_RIDGES]
    on_lags = sums.ridge(np.eye(size), prior=np.zeros((size, targets.shape[1])), grids=grids)
    on_differences = sums.ridge(differences, prior=smoothing.weights[:-1], grids=grids)
    alone, under_ring = (
        _weighted_mean([*regressions, no_change, smoothing], sums)
        for regressions in zip(on_lags, on_differences, strict=True)
    )
    return LinearModels(alone, under_ring)


def _weighted_mean(candidates: list[_Candidate], sums: "_Sums") -> np.ndarray:
    """Mix the weights of the four models, in the order in which this module lists them."""
    # A model's share falls by e for each 1/sqrt(n) of log error, which is about its noise.
    errors = np.array([each.errors for each in candidates]).clip(sums.rounding)
    shares = (errors.min(axis=0) / errors) ** np.sqrt(sums.samples)
    shares[0] *= _TRUST_IN_THE_MEAN
    shares /= shares.sum(axis=0)
    return np.einsum("mo,mwo->wo", shares, [each.weights for each in candidates])


class _Sums:
    """The means of the lags `L` and the targets `Y`, and the sums of their centred products."""

    def __init__(
        self, lags: Lags, count: int, x: Sequences, steps: np.ndarray, targets: np.ndarray
    ) -> None:
        self.samples = len(steps)
        self.target_means = targets[steps].mean(axis=0)
        size = count * x.channels
        totals = np.zeros(size)
        self.gram = np.zeros((size, size))
        """`L.T @ L`."""
        self.cross = np.zeros((size, targets.shape[1]))
        """`L.T @ Y`."""
        for chunk in chunks_of(steps, _CHUNK // size):
            values = lags.at(x, chunk, count)
            totals += values.sum(axis=0)
            self.gram += values.T @ values
            self.cross += values.T @ (targets[chunk] - self.target_means)
        self.means = totals / self.samples
        self.gram -= np.outer(totals, self.means)
        self.squares = np.square(targets[steps] - self.target_means).sum(axis=0)
        self.rounding = 1e-14 * self.squares / self.samples + np.finfo(float).tiny
        """For each output, the mean squared error below which these sums cannot tell."""

    def nearest_no_change(self, lags: Lags) -> _Candidate:
        """The model that answers each output with the channel nearest to it, in their own units."""
        channels = len(lags.means)
        deviations = lags.deviations[:, None]
        present_means = lags.means + lags.deviations * self.means[:channels]
        spread = (
            self.squares
            - 2 * deviations * self.cross[:channels]
            + deviations**2 * self.gram.diagonal()[:channels, None]
        )
        errors = spread / self.samples + np.square(self.target_means - present_means[:, None])

        nearest = errors.argmin(axis=0)
        weights = np.zeros((len(self.gram) + 1, len(nearest)))
        weights[nearest, np.arange(len(nearest))] = lags.deviations[nearest]
        weights[-1] = lags.means[nearest]
        return _Candidate(weights, errors.min(axis=0))

    def best_smoothing(self, no_change: _Candidate, channels: int) -> _Candidate:
        """Spread each weight of `no_change` over the lags, with the decay that suits its output."""
        ages = np.arange(len(self.gram) // channels)
        present, intercepts = no_change.weights[:channels], no_change.weights[-1]
        freedom = max(1 - 1 / self.samples, _LEAST_FREEDOM)
        best = no_change
        for decay in _DECAYS:
            by_age = decay**ages / np.sum(decay**ages)
            weights = np.kron(by_age[:, None], present)
            biases = self.means @ weights + intercepts - self.target_means
            errors = (self._squares_left_by(weights) / self.samples + biases**2) / freedom**2
            best = _Candidate(
                weights=np.where(errors < best.errors, [*weights, intercepts], best.weights),
                errors=np.minimum(errors, best.errors),
            )
        return best

    def _squares_left_by(self, weights: np.ndarray) -> np.ndarray:
        """For each output, the sum of the squares of `Y - L @ weights`, multiplied out."""
        return self.squares + (weights * (self.gram @ weights - 2 * self.cross)).sum(axis=0)

    def ridge(
        self, basis: np.ndarray, prior: np.ndarray, grids: list[np.ndarray]
    ) -> Iterator[_Candidate]:
        """Yield a model `prior + basis @ w` for each grid of relative ridges on `w`.

        Each output takes the ridge of the grid that GCV prefers.
        """
        cross = self.cross - self.gram @ prior
        squares = self._squares_left_by(prior)
        values, vectors = np.linalg.eigh(basis.T @ self.gram @ basis)
        values = values.clip(0)
        directions = basis @ vectors
        projections = directions.T @ cross

        unit = max(values.sum() / max(len(values), 1), 1e-6)
        for grid in grids:
            inverses = 1 / (values + unit * grid[:, None])  # [ridge, direction]
            explained = (inverses * (2 - values * inverses)) @ np.square(projections)
            residuals = ((squares - explained) / self.samples).clip(self.rounding)
            freedom = 1 - (1 + inverses @ values) / self.samples
            errors = residuals / np.square(freedom.clip(_LEAST_FREEDOM))[:, None]  # [ridge, output]

            weights = prior + directions @ (inverses[errors.argmin(axis=0)].T * projections)
            intercepts = self.target_means - self.means @ weights
            yield _Candidate(np.vstack([weights, intercepts]), errors.min(axis=0))
