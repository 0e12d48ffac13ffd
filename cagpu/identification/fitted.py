"""A model together with its counts, and the probabilities and predictions that follow."""

from dataclasses import dataclass

import numpy as np

from cagpu.identification.models import Model, Spread
from cagpu.identification.tables import errors

OPEN = -1
"""Stands for the outcome of a context that was never seen, or whose likeliest outcomes tie."""
# The weight, in samples, that the rate of all classes together has in each single rate.
_POOLED_SAMPLES = 4


@dataclass(frozen=True)
class FittedModel:
    """A model, and its counts `[outcome, context]`."""

    model: Model
    counts: np.ndarray

    @property
    def is_corrected(self) -> bool:
        """Whether the counts are estimates, corrected for misreading, rather than observed."""
        return self.counts.dtype.kind == "f"

    def frequencies(self) -> np.ndarray:
        """The share of each outcome, as `[context, outcome]`; NaN for a context never seen."""
        with np.errstate(invalid="ignore"):
            return (self.counts / self.counts.sum(axis=0)).T

    def outcomes(self) -> np.ndarray:
        """The likeliest outcome in each context, or `OPEN`."""
        return _likeliest(self.counts.T)

    def rates(self) -> np.ndarray:
        """The rates of a `Spread`, as `[new class, old class, count]`; NaN for a count never seen.

        A rate with few samples leans on that of all pairs of classes at its count. No cell turns
        into a class that was never seen, or out of one.
        """
        states = self.model.states
        turned = self.counts[1].reshape(states, states, -1)
        seen = self.counts.sum(axis=0).reshape(states, states, -1)
        with np.errstate(invalid="ignore"):
            pooled = turned.sum(axis=(0, 1)) / seen.sum(axis=(0, 1))
        # Exact data must be replayed, so there the pooled rate fills only what was never seen.
        weight = _POOLED_SAMPLES if errors(self.counts) else (seen == 0)
        rates = (turned + weight * pooled) / (seen + weight)

        was_old = seen.any(axis=(0, 2))
        was_new = turned.any(axis=(1, 2))
        is_possible = np.outer(was_old | was_new, was_old) & ~np.eye(states, dtype=bool)
        return rates * is_possible[..., None]

    def probabilities(self, cells: np.ndarray) -> np.ndarray:
        """`[sample, outcome]` for `cells[cell, sample]`; NaN where the data does not say."""
        model = self.model
        if not isinstance(model, Spread):
            return self.frequencies()[model.label().of(cells)]
        rates = np.array(  # [new class, sample]
            [
                rates_of_class.ravel()[sum_model.label().of(cells)]
                for rates_of_class, sum_model in zip(self.rates(), model.sum_models, strict=True)
            ]
        )
        unchanged = cells[model.centre], np.arange(cells.shape[1])
        rates[unchanged] = 0
        # Where the rates add up to more than 1, the last classes get what is left.
        cumulative = np.minimum(rates.cumsum(axis=0), 1)
        probabilities = np.diff(cumulative, axis=0, prepend=0)
        probabilities[unchanged] = 1 - probabilities.sum(axis=0)
        is_unknown = np.isnan(probabilities).any(axis=0)
        return np.where(is_unknown, np.nan, probabilities).T

    def predictions(self, cells: np.ndarray) -> np.ndarray:
        """The likeliest outcome of each sample in `cells[cell, sample]`, or `OPEN`."""
        if isinstance(self.model, Spread):
            return _likeliest(np.nan_to_num(self.probabilities(cells)))
        return self.outcomes()[self.model.label().of(cells)]


def _likeliest(weights: np.ndarray) -> np.ndarray:
    """The column with the greatest weight in each row, or `OPEN` if there are several."""
    winners = weights == weights.max(axis=1, keepdims=True)
    is_clear = winners.sum(axis=1) == 1
    return np.where(is_clear, winners.argmax(axis=1), OPEN).astype(np.int16)
