"""Additive logistic regression on bins, which drops the terms that do not help.

The log odds of an event are a constant plus, for each term, the weight of the sample's bin. Each
term's weights have a normal prior, which loosens where the data plainly needs that.
"""

import math
from dataclasses import dataclass
from itertools import accumulate, combinations

import numpy as np

# How a smooth term's prior penalises its bends, its slopes and its weights. These did best on real
# maps, with blocks of a map left out and predicted from the rest.
_BEND_PENALTY = 2000
_SLOPE_PENALTY = 10
_WEIGHT_PENALTY = 1
# Land changes in patches, so its cells are not independent and overstate every effect. A prior
# therefore stays this many times as strong as the evidence suggests.
_CAUTION = 10
_LEAST_STRENGTH = 1e-4
_MOST_STEPS = 30
_LONGEST_STEP = 3
_SETTLED_STEP = 0.1


@dataclass
class Effect:
    """One term of a regression."""

    key: int
    """The caller's number for it."""
    bins: np.ndarray
    """`[sample]`: the bin of each."""
    penalty: np.ndarray
    """`[bin, bin]`: the precision of the weights' prior, at strength 1."""
    weights: np.ndarray
    strength: float = 1
    gain: float = 0
    """What it adds to the log evidence, given the other terms."""

    @classmethod
    def of(cls, key: int, bins: np.ndarray, bin_count: int, is_smooth: bool) -> "Effect":
        """A term whose weights are 0. If it `is_smooth`, neighbouring bins have like weights."""
        penalty = _WEIGHT_PENALTY * np.eye(bin_count)
        if is_smooth:
            slopes = np.diff(np.eye(bin_count), axis=0)
            bends = np.diff(slopes, axis=0)
            penalty += _BEND_PENALTY * bends.T @ bends + _SLOPE_PENALTY * slopes.T @ slopes
        return cls(key, bins.astype(np.int16), penalty, weights=np.zeros(bin_count))


class Regression:
    """The fit of some events `[sample]`, on those of some terms that add to the evidence."""

    def __init__(self, events: np.ndarray, effects: list[Effect]) -> None:
        self._events = events
        self._is_counted = np.ones(len(events), bool)
        self.sampled_odds = events.sum() / (~events).sum()
        self._constant = Effect.of(-1, np.zeros(len(events)), bin_count=1, is_smooth=False)
        self._constant.strength = _LEAST_STRENGTH
        self._constant.weights[:] = math.log(self.sampled_odds)
        self.effects = effects
        self._select()

    @property
    def base_odds(self) -> float:
        """The odds where all terms have the weight 0."""
        return math.exp(self._constant.weights[0])

    def drop(self, key: int) -> None:
        """Fit again without a term, if it has that."""
        others = [effect for effect in self.effects if effect.key != key]
        if len(others) < len(self.effects):
            self.effects = others
            self._select()

    def refit_without(self, left_out: np.ndarray) -> None:
        """Fit the weights of the same terms again, without the samples in a mask."""
        self._is_counted = ~left_out
        self._settle()

    def _select(self) -> None:
        """Fit, and drop the least useful term if it gains nothing. That fits again."""
        self._settle()
        worst = min(self.effects, key=lambda effect: effect.gain, default=None)
        if worst and worst.gain <= 0:
            self.drop(worst.key)

    def _settle(self) -> None:
        """Take Newton steps until they are short, and work out what each term gains."""
        effects = [self._constant, *self.effects]
        ends = list(accumulate(len(effect.weights) for effect in effects))
        terms = list(zip(effects, map(slice, [0, *ends], ends), strict=True))
        for _ in range(_MOST_STEPS):
            gradient, hessian = self._derivatives(terms)
            covariance = np.linalg.inv(hessian)
            step = covariance @ gradient
            longest = np.abs(step).max()
            step *= _LONGEST_STEP / max(longest, _LONGEST_STEP)
            for effect, block in terms:
                effect.weights = effect.weights + step[block]
            if longest < _SETTLED_STEP:
                break
            for effect, block in terms[1:]:
                effect.strength = _likelier_strength(effect, covariance[block, block])
        for effect, block in terms[1:]:
            effect.gain = _gain(effect, covariance[block, block])

    def _derivatives(self, terms: list[tuple[Effect, slice]]) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of the log posterior, and its negative Hessian. Each term has its block."""
        log_odds = sum(effect.weights.take(effect.bins) for effect, _ in terms)
        chances = 0.5 + 0.5 * np.tanh(log_odds / 2)
        residuals = self._is_counted * (self._events - chances)
        variances = self._is_counted * chances * (1 - chances)

        size = sum(len(effect.weights) for effect, _ in terms)
        gradient = np.empty(size)
        hessian = np.empty((size, size))
        for effect, block in terms:
            length = len(effect.weights)
            precision = effect.strength * effect.penalty
            gradient[block] = np.bincount(effect.bins, residuals, length)
            gradient[block] -= precision @ effect.weights
            hessian[block, block] = np.diag(np.bincount(effect.bins, variances, length)) + precision
        for (first, rows), (second, columns) in combinations(terms, 2):
            height = len(first.weights)
            width = len(second.weights)
            pairs = first.bins * np.int32(width) + second.bins
            joint = np.bincount(pairs, variances, height * width).reshape(height, width)
            hessian[rows, columns] = joint
            hessian[columns, rows] = joint.T
        return gradient, hessian


def _likelier_strength(effect: Effect, covariance: np.ndarray) -> float:
    """MacKay's update: the weights that the data determines, over the penalty that they incur."""
    determined = len(effect.weights) - effect.strength * np.sum(covariance * effect.penalty)
    incurred = effect.weights @ effect.penalty @ effect.weights
    if incurred <= _CAUTION * determined:
        return 1
    return max(float(_CAUTION * determined / incurred), _LEAST_STRENGTH)


def _gain(effect: Effect, covariance: np.ndarray) -> float:
    """What a term adds to the log evidence: the Savage-Dickey ratio of densities at no weights."""
    distance = effect.weights @ np.linalg.solve(covariance, effect.weights)
    narrowing = np.linalg.slogdet(covariance @ (effect.strength * effect.penalty)).logabsdet
    return float(distance + narrowing) / 2
