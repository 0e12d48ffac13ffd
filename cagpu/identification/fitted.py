"""A model together with its counts, and the probabilities and predictions that follow."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cagpu.identification.models import Blocks, Model, Spread, Sum, Table
from cagpu.identification.samples import CENTRE
from cagpu.identification.tables import errors
from cagpu_backends.dispatch import backend_of
from cagpu_backends.protocol import Array, Backend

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

    def probabilities(self, cells: Any, backend: Backend | None = None) -> Array:
        """`[sample, outcome]` for `cells[cell][sample]`; NaN where the data does not say.

        The cells lie on the host, unless a backend is given.
        """
        backend = backend or backend_of()
        model = self.model
        if not isinstance(model, Spread):
            return backend.asarray(self.frequencies()).take(
                model.label().of(cells, backend), axis=0
            )
        xp = backend.xp
        centres = cells[model.centre]
        left = xp.full(centres.shape, 1, np.float32)
        turned = []
        for rates, sum_model in zip(self.rates().astype(np.float32), model.sum_models, strict=True):
            rate = backend.asarray(rates.ravel()).take(sum_model.label().of(cells, backend))
            # Where the rates add up to more than 1, the last classes get what is left.
            turned.append(xp.minimum(xp.where(centres == sum_model.counted_state, 0, rate), left))
            left = left - turned[-1]
        # Adding what is left also hands a NaN on to every class.
        return xp.stack([each + left * (centres == new) for new, each in enumerate(turned)]).T

    def predictions(self, cells: Any, backend: Backend | None = None) -> Array:
        """The likeliest outcome of each sample in `cells[cell][sample]`, or `OPEN`."""
        backend = backend or backend_of()
        if isinstance(self.model, Spread):
            return _likeliest(self.probabilities(cells, backend), backend.xp)
        return backend.asarray(self.outcomes()).take(self.model.label().of(cells, backend))

    def next_states(self, cells: Any, backend: Backend | None = None) -> Array:
        """As `predictions`, but a sample whose outcome is open keeps the state of its centre."""
        predicted = self.predictions(cells, backend)
        return (backend or backend_of()).xp.where(predicted == OPEN, cells[CENTRE], predicted)

    def reversed(self) -> "FittedModel | None":
        """The fit to the same frames with the order of their states reversed, if that is plain."""
        model = self.model
        if isinstance(model, Blocks):
            by_corner = self.counts.reshape(model.states, 4, -1)
            return FittedModel(model, by_corner[::-1, :, ::-1].reshape(self.counts.shape))
        if isinstance(model, Table) or (isinstance(model, Sum) and model.counted_state is None):
            return FittedModel(model, self.counts[::-1, ::-1])
        return None


def _likeliest(weights: Array, xp: Any = np) -> Array:
    """The column with the greatest weight in each row, or `OPEN` if there are several or NaNs."""
    winners = weights == weights.max(axis=1, keepdims=True)
    is_clear = winners.sum(axis=1) == 1
    return xp.where(is_clear, winners.argmax(axis=1), OPEN).astype(np.int16)
