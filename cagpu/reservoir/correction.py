"""Train a ring to predict what a linear model leaves, and drop it unless that clearly helps."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from cagpu.arrays import to_numpy
from cagpu.reservoir.passes import chunks_of
from cagpu.reservoir.readout import (
    Readout,
    RealPrimal,
    Ridges,
    Trial,
    apply_weights,
    try_ridge,
    try_ridges,
)
from cagpu.reservoir.sequences import Sequences
from cagpu.reservoir.training import hold_out_a_fifth
from cagpu_backends.protocol import Array

# The search for a ridge starts at the first, and goes up or down through the others.
_FIRST_RIDGE = 10.0
_LARGER_RIDGES = (100.0, 1e3, 1e4)
_SMALLER_RIDGES = (1.0, 0.1, 0.01, 1e-3, 1e-4, 1e-5)
# Fewer held-out steps cannot show that the ring helps.
_LEAST_HELD_OUT = 5
# A ring has found a law if it leaves under this share of the squared residuals, unless lags alone
# leave under the second share of the ring's squared error.
_UNEXPLAINED = 1e-2
_LINEAR = 1e-4
# A backend's `chunk_cells` over the features of a chunk. More repay a pass over the Gram matrix.
_CHUNK_SHARE = 16


def fit_correction(
    x: Sequences,
    *,
    features_at: Callable[[np.ndarray], Array],
    width: int,
    is_used: np.ndarray,
    residuals: np.ndarray,
    misses_to_beat: np.ndarray,
    ridges: Ridges | None,
) -> Readout:
    """Learn `residuals[step, output]` where `is_used`, from `width` features at each step of `x`.

    With `ridges`, the result is used in any case. Without, it must do clearly better on held-out
    steps than `misses_to_beat[step, output]`, whose error is listed as that of an infinite ridge.
    An output for which it does not gets weights of 0. If that is all, the ridge is infinite.
    """
    # In these units all outputs count alike when a ridge is chosen.
    units = np.sqrt(np.square(residuals[is_used]).mean(axis=0))
    units[units == 0] = 1
    data = _Data(x, features_at, width, residuals / units)
    is_held_out = hold_out_a_fifth(x, is_used) & is_used
    held_count = int(is_held_out.sum())
    nothing = np.zeros((width + 1, len(units)))
    if ridges and (len(ridges.candidates) == 1 or not held_count):
        weights = to_numpy(data.sums(is_used).solve(ridges.median))
        return Readout(weights * units, ridges.median, errors={})
    if not ridges and held_count < _LEAST_HELD_OUT:
        return Readout(nothing, math.inf, errors={})

    training, held_out = data.sums(is_used & ~is_held_out), data.sums(is_held_out)
    trials = try_ridges(training, held_out, ridges) if ridges else _descend(training, held_out)
    best = min(trials, key=lambda ridge: trials[ridge].errors.sum())
    errors = {ridge: float(trial.errors @ np.square(units)) for ridge, trial in trials.items()}
    is_helped = np.ones(len(units), bool)
    if not ridges:
        errors[math.inf] = float(np.square(misses_to_beat[is_held_out]).sum() / held_count)
        predictions = data.predictions(is_held_out, to_numpy(trials[best].weights))
        before = np.square(data.targets[is_held_out])
        after = np.square(data.targets[is_held_out] - predictions)
        rival = np.square(misses_to_beat[is_held_out] / units)
        is_helped = _is_clearly_smaller(after, rival) | _has_found_a_law(before, after, rival)
        is_helped &= _is_clearly_smaller(after, before)  # or the lags earned the gain
    if not is_helped.any():
        return Readout(nothing, math.inf, errors)
    training.merge(held_out)
    return Readout(to_numpy(training.solve(best)) * is_helped * units, best, errors)


def _descend(training: RealPrimal, held_out: RealPrimal) -> dict[float, Trial]:
    """Try ridges for as long as the held-out error falls. Each costs a Cholesky factorisation."""
    trials = {_FIRST_RIDGE: try_ridge(training, held_out, _FIRST_RIDGE)}
    best = _FIRST_RIDGE
    for ridges in (_LARGER_RIDGES, _SMALLER_RIDGES):
        for ridge in ridges:
            trials[ridge] = try_ridge(training, held_out, ridge)
            if trials[ridge].errors.sum() >= trials[best].errors.sum():
                break
            best = ridge
        if best != _FIRST_RIDGE:
            break
    return trials


def _is_clearly_smaller(after: np.ndarray, before: np.ndarray) -> np.ndarray:
    """For squared errors `[step, output]`, the outputs whose gain is more than chance.

    Over m steps the gain must exceed 2/sqrt(m) of the error. It must also pass a paired t-test,
    which it fails if it rests on a few steps, unless it is a further half of the error.
    """
    chance = 2 / math.sqrt(len(before))
    gains = before - after
    gain, error = gains.mean(axis=0), before.mean(axis=0)
    is_steady = gain > chance * gains.std(axis=0)
    return gain > error * np.where(is_steady, chance, chance + 0.5)


def _has_found_a_law(before: np.ndarray, after: np.ndarray, rival: np.ndarray) -> np.ndarray:
    """For squared errors `[step, output]`, the outputs that the ring predicts almost exactly.

    Lags alone can match that for one step of any smooth series, by extrapolating its curve, but
    only the ring holds over a forecast. If they do far better still, the law is a linear one.
    """
    error = after.mean(axis=0)
    return (error < _UNEXPLAINED * before.mean(axis=0)) & (rival.mean(axis=0) > _LINEAR * error)


class _Data:
    """Features and targets, which are gone through a chunk of steps at a time."""

    def __init__(
        self,
        x: Sequences,
        features_at: Callable[[np.ndarray], Array],
        width: int,
        targets: np.ndarray,
    ) -> None:
        self.backend = x.backend
        self.features_at = features_at
        self.targets = targets
        self.chunk_steps = x.backend.chunk_cells // _CHUNK_SHARE // max(width, 32 * x.channels)

    def sums(self, is_wanted: np.ndarray) -> RealPrimal:
        """The normal equations of some steps."""
        sums = RealPrimal(self.backend)
        for steps in self._chunks(is_wanted):
            sums.add(self.features_at(steps), self.targets[steps])
        return sums

    def predictions(self, is_wanted: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What some weights give at some steps, as `[step, output]` on the host."""
        features = map(self.features_at, self._chunks(is_wanted))
        parts = [to_numpy(apply_weights(self.backend, each, weights)) for each in features]
        return np.concatenate(parts)

    def _chunks(self, is_wanted: np.ndarray) -> Iterator[np.ndarray]:
        return chunks_of(np.flatnonzero(is_wanted), self.chunk_steps)
