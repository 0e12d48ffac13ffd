"""Measure how well a fitted model predicts the samples, and make the result of `identify`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from cagpu.counting import Label
from cagpu.identification.breaks import FrameErrors
from cagpu.identification.driven import Driven
from cagpu.identification.drivers import DrivenFit
from cagpu.identification.fitted import OPEN, FittedModel
from cagpu.identification.models import Spread, Sum, Table, count
from cagpu.identification.result import HeldOut, Identified
from cagpu.identification.samples import CENTRE, TARGET, RecordedSamples
from cagpu.identification.tables import count_with_each, errors, pattern_label

_FEWEST_SAMPLES_TO_SPLIT = 10
_MOST_HELD_OUT = 1 << 14
# The limit of NumPy's hypergeometric draws.
_MOST_DRAWN_FROM = 10**9
# The candidates' patterns are counted in a table up to this size, and else among so many samples.
_MOST_COUNTED_PATTERNS = 1 << 16
_SAMPLES_FOR_PATTERNS = 1 << 14


def assess(
    samples: RecordedSamples,
    fitted: FittedModel,
    lags: int,
    *,
    by_frame: FrameErrors | None,
    driven: DrivenFit | None = None,
) -> Identified:
    """The result for a model that was fitted to these samples, and for any that adds drivers.

    `by_frame` are its errors. Without them, they are counted only when they are asked for.
    """
    seen_patterns, saw_all_samples = _count_patterns(samples)
    transitions = _count_transitions(samples)
    if driven:
        samples = driven.samples
    left_out = samples.spoilt_frames
    rates: np.ndarray | Callable[[], np.ndarray]
    if by_frame:
        wrong = int(by_frame.errors.sum() - by_frame.errors[left_out].sum())
        rates = by_frame.rates[lags:]
    else:
        wrong = _count_errors(samples, fitted)
        rates = partial(_later_rates, samples, fitted, lags, wrong)
    return Identified(
        _fitted=fitted,
        _driven=driven.model if driven else None,
        _candidates=tuple(samples.candidates),
        _classes=samples.classes,
        _boundary=samples.boundary,
        _given_inputs=tuple(samples.inputs),
        _patterns_are_all_counted=saw_all_samples,
        lags=lags,
        samples=samples.size,
        error_rate=wrong / samples.size,
        _rates=rates,
        left_out=tuple(frame - lags for frame in left_out),
        held_out=_held_out_with_drivers(driven) if driven else _hold_out(samples, fitted),
        seen_patterns=seen_patterns,
        transitions=transitions,
    )


def errors_by_frame(samples: RecordedSamples, fitted: FittedModel | Driven) -> FrameErrors:
    """How the likeliest outcomes fare in every frame, with any breaks. Open means no change."""
    if samples.breaks:
        samples = replace(samples, breaks=frozenset())
    if isinstance(fitted, Driven) or isinstance(fitted.model, Spread):
        counts = samples.count_by_frame(lambda chunk: chunk.count_errors_of(fitted.next_states))
        return FrameErrors(counts)
    label = fitted.model.label()
    outcomes = fitted.outcomes()
    return FrameErrors(samples.count_by_frame(lambda chunk: chunk.count_errors(label, outcomes)))


def _count_errors(samples: RecordedSamples, fitted: FittedModel) -> int:
    """The samples that the likeliest outcomes of a table get wrong. Open means no change."""
    assert isinstance(fitted.model, Table)
    outcomes = fitted.outcomes()
    if OPEN not in outcomes:
        return errors(fitted.counts)
    (counts,) = count_with_each(samples, fitted.model.label(), [CENTRE])
    predicted = np.where(outcomes == OPEN, np.arange(samples.states)[:, None], outcomes)
    return samples.size - int(np.take_along_axis(counts, predicted[None], axis=0).sum())


def _later_rates(
    samples: RecordedSamples, fitted: FittedModel, lags: int, wrong: int
) -> np.ndarray:
    """The error rate of each transition; or NaN, if the frames no longer have `wrong` errors."""
    by_frame = errors_by_frame(samples, fitted)
    rates = by_frame.rates[lags:]
    return rates if by_frame.errors.sum() == wrong else np.full_like(rates, np.nan)


def _count_transitions(samples: RecordedSamples) -> np.ndarray:
    """The counts `[old class, new class]`. In maps they include the cells at edges and coasts."""
    classes = samples.classes
    if classes.has_missing or not classes.are_states or samples.inputs:
        centre = (0,) * (1 + len(samples.boundary))
        samples = replace(samples, candidates=[centre], layers=())
    return samples.count(Label(samples.states, states=[(CENTRE, 1)])).T.astype(np.int64)


def _count_patterns(samples: RecordedSamples) -> tuple[int, bool]:
    """How many patterns of the candidates occur, and whether all samples were looked at."""
    candidate_count = len(samples.candidates)
    if samples.joint or samples.states ** (candidate_count + 1) <= _MOST_COUNTED_PATTERNS:
        return int(np.count_nonzero(reduce(np.logical_or, samples.tabulate().counts))), True
    some = samples.subsample(_SAMPLES_FOR_PATTERNS)
    # Two patterns have the same sum under random weights about once in 2**56 times.
    weights = np.random.default_rng(0).integers(1 << 64, size=candidate_count, dtype=np.uint64)
    hashes = np.einsum("c,cs->s", weights, some.cells[:candidate_count])
    distinct = np.count_nonzero(np.diff(np.sort(hashes))) + 1
    return int(distinct), some.size == samples.size


def _hold_out(samples: RecordedSamples, fitted: FittedModel) -> HeldOut | None:
    """Take a fifth of the samples at most out of the counts, and predict them from the rest."""
    if samples.size < _FEWEST_SAMPLES_TO_SPLIT:
        return None
    model = fitted.model
    observed = count(model, samples) if fitted.is_corrected else fitted.counts
    size = min(samples.size // 5, _MOST_HELD_OUT)
    read = pattern_label(sorted({*model.cells, CENTRE}), samples.states)
    is_tabulated = samples.joint is not None and samples.joint.covers(read)
    can_draw = is_tabulated and read.bins < size and samples.size < _MOST_DRAWN_FROM
    if can_draw and isinstance(model, Table | Sum):  # which saves a visit to the frames
        cells, weights = _drawn_from_counts(samples, read, size)
        held_counts = np.zeros_like(observed)
        np.add.at(held_counts, (cells[TARGET], model.label().of(cells)), weights)
        held_out = _score(FittedModel(model, observed - held_counts), cells, weights)
        return replace(held_out, samples=size)

    only = model.cells if isinstance(model, Table) else None
    held = samples.subsample(size, seed=1, only=only)
    if not held.size:
        return None
    return _score(FittedModel(model, observed - count(model, held)), held.cells)


def _drawn_from_counts(
    samples: RecordedSamples, pattern: Label, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Random samples of a pattern: the distinct `cells[cell, sample]`, and their numbers."""
    counts = samples.count(pattern)
    drawn = np.random.default_rng(1).multivariate_hypergeometric(counts.ravel(), size)
    (places,) = np.nonzero(drawn)
    cells = np.zeros((len(samples.candidates) + 2, len(places)), np.uint8)
    for cell, weight in (*pattern.states, (TARGET, pattern.bins)):
        cells[cell] = places // weight % samples.states
    return cells, drawn[places].astype(counts.dtype)


def _held_out_with_drivers(fit: DrivenFit) -> HeldOut | None:
    if not len(fit.held_out_weights):
        return None
    return _score(fit.partial_model, fit.held_out, fit.held_out_weights)


def _score(
    fitted: FittedModel | Driven, cells: np.ndarray, weights: np.ndarray | None = None
) -> HeldOut:
    """Predict the samples `cells[cell, sample]`. Where the model is silent, nothing changes."""
    centres = cells[CENTRE]
    targets = cells[TARGET]
    probabilities = fitted.probabilities(cells)
    of_targets = np.take_along_axis(probabilities, targets[:, None], axis=1)[:, 0]
    squared_errors = np.einsum("so,so->s", probabilities, probabilities) - 2 * of_targets + 1
    is_change = centres != targets
    squared_errors = np.where(np.isnan(squared_errors), 2 * is_change, squared_errors)
    return HeldOut(
        samples=len(targets),
        error_rate=float(np.average(fitted.next_states(cells) != targets, weights=weights)),
        change_rate=float(np.average(is_change, weights=weights)),
        brier=float(np.average(squared_errors, weights=weights)),
    )
