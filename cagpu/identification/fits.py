"""A model with its counts: what it predicts."""

from dataclasses import dataclass

import numpy as np

from cagpu.identification.models import Model, Spread
from cagpu.identification.tables import errors

OPEN = -1
_POOLED_SAMPLES = 4


@dataclass(frozen=True)
class Fit:
    """A model, and its counts `[outcome, context]`."""

    model: Model
    counts: np.ndarray

    def odds(self) -> np.ndarray:
        """`[context, outcome]`, with NaN where a context never occurred."""
        with np.errstate(invalid="ignore"):
            return (self.counts / self.counts.sum(axis=0)).T

    def outcomes(self) -> np.ndarray:
        """The likeliest outcome in each context, or `OPEN` where there is a tie or no sample."""
        return likeliest(self.counts.T)

    def rates(self) -> np.ndarray:
        """A `Spread`'s `[new class, old class, count]`, with NaN for a count that never occurred.

        A rate with few samples leans on that of all pairs of classes at its count. No cell turns
        into a class that was never seen, or out of one.
        """
        k = self.model.states
        turned, seen = (
            each.reshape(k, k, -1) for each in (self.counts[1], self.counts.sum(axis=0))
        )
        weight = _POOLED_SAMPLES if errors(self.counts) else (seen == 0)
        with np.errstate(invalid="ignore"):
            pooled = turned.sum(axis=(0, 1)) / seen.sum(axis=(0, 1))
        was_old = seen.any(axis=(0, 2))
        occurs = was_old | turned.any(axis=(1, 2))
        possible = np.outer(occurs, was_old) & ~np.eye(k, dtype=bool)
        return (turned + weight * pooled) / (seen + weight) * possible[..., None]

    def probabilities(self, cells: np.ndarray) -> np.ndarray:
        """`[sample, next state]` for `cells[cell, sample]`; NaN where the data does not say."""
        model = self.model
        if not isinstance(model, Spread):
            return self.odds()[model.label().of(cells)]
        samples, centre = np.arange(cells.shape[1]), cells[model.centre]
        rates = np.array(
            [
                rate.ravel()[each.label().of(cells)]
                for rate, each in zip(self.rates(), model.sums, strict=True)
            ]
        )
        rates[centre, samples] = 0
        rates = np.diff(np.minimum(rates.cumsum(axis=0), 1), axis=0, prepend=0)
        rates[centre, samples] = 1 - rates.sum(axis=0)
        return np.where(np.isnan(rates).any(axis=0), np.nan, rates).T

    def predictions(self, cells: np.ndarray) -> np.ndarray:
        """The likeliest next state of each sample, or `OPEN`."""
        if isinstance(self.model, Spread):
            return likeliest(np.nan_to_num(self.probabilities(cells)))
        return self.outcomes()[self.model.label().of(cells)]


def likeliest(weights: np.ndarray) -> np.ndarray:
    """The column with the greatest weight in each row, or `OPEN` if there are several."""
    winners = weights == weights.max(axis=1, keepdims=True)
    return np.where(winners.sum(axis=1) == 1, winners.argmax(axis=1), OPEN).astype(np.int16)
