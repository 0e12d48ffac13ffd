"""Measure how well a fitted model predicts the samples, and make the result of `identify`."""

import numpy as np

from cagpu.identification.fitted import OPEN, FittedModel
from cagpu.identification.models import Spread, Table, count, count_by_centre
from cagpu.identification.result import HeldOut, Identified
from cagpu.identification.samples import CENTRE, TARGET, RecordedSamples

_FEWEST_SAMPLES_TO_SPLIT = 10
_MOST_HELD_OUT = 1 << 14


def assess(samples: RecordedSamples, fitted: FittedModel, lags: int) -> Identified:
    """The result for a model that was fitted to these samples."""
    return Identified(
        _fitted=fitted,
        _candidates=tuple(samples.candidates),
        _classes=samples.classes,
        lags=lags,
        samples=samples.size,
        error_rate=_count_errors(samples, fitted) / samples.size,
        held_out=_hold_out(samples, fitted),
        _saw_every_state=bool(fitted.model.cells) or _has_every_centre(samples),
        _boundary=samples.boundary,
    )


def _count_errors(samples: RecordedSamples, fitted: FittedModel) -> int:
    """The samples that the likeliest outcomes get wrong. An open context predicts no change."""
    model = fitted.model
    if isinstance(model, Spread):
        return sum(_count_errors_in(cells, fitted) for cells in samples.batches())
    outcomes = fitted.outcomes()
    if OPEN in outcomes or fitted.is_corrected:
        centres = np.arange(samples.states)[:, None]
        predicted = np.where(outcomes == OPEN, centres, outcomes)  # [centre, context]
        right = np.take_along_axis(count_by_centre(model, samples), predicted[None], axis=0)
    else:
        right = fitted.counts.max(axis=0)
    return samples.size - int(right.sum())


def _count_errors_in(cells: np.ndarray, fitted: FittedModel) -> int:
    """As `_count_errors`, for the samples `cells[cell, sample]`."""
    predicted = fitted.predictions(cells)
    predicted = np.where(predicted == OPEN, cells[CENTRE], predicted)
    return int(np.count_nonzero(predicted != cells[TARGET]))


def _has_every_centre(samples: RecordedSamples) -> bool:
    """Whether each state is the centre of some sample."""
    counts = count_by_centre(Table(samples.states, ()), samples)
    return bool(counts.any(axis=0).all())


def _hold_out(samples: RecordedSamples, fitted: FittedModel) -> HeldOut | None:
    """Take a fifth of the samples at most out of the counts, and predict them from the rest."""
    if samples.size < _FEWEST_SAMPLES_TO_SPLIT:
        return None
    held = samples.subsample(min(samples.size // 5, _MOST_HELD_OUT), seed=1)
    if not held.size:
        return None
    model = fitted.model
    observed = count(model, samples) if fitted.is_corrected else fitted.counts
    rest = FittedModel(model, observed - count(model, held))

    centres = held.cells[CENTRE]
    targets = held.cells[TARGET]
    one_hot = np.eye(samples.states)
    probabilities = rest.probabilities(held.cells)
    probabilities = np.where(np.isnan(probabilities), one_hot[centres], probabilities)
    return HeldOut(
        samples=held.size,
        error_rate=_count_errors_in(held.cells, rest) / held.size,
        change_rate=float(np.mean(centres != targets)),
        brier=float(np.square(probabilities - one_hot[targets]).sum() / held.size),
    )
