"""Noise in the recording: notice it, and undo it in the counts.

A misread cell is an error once as a target and again as a neighbour, so errors one frame apart go
together. With noise in the dynamics they do not.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.polynomial.polynomial import polypow

from cagpu.identification import incremental
from cagpu.identification.climbing import Climber, Scored
from cagpu.identification.fitted import FittedModel
from cagpu.identification.models import Model, Spread, Sum, Table, count
from cagpu.identification.samples import TARGET, RecordedSamples
from cagpu.identification.search import SUBSAMPLE_SIZE
from cagpu.identification.tables import errors
from cagpu_backends.operations import Offset, moved

# On test data the z-score stays below 4 with noise in the dynamics.
_SURE_Z_SCORE = 6
# Misreading spares no context only if every cell is always decisive, as in an XOR. It then shows so
# plainly that a first look at an eighth of the samples will do.
_FIRST_LOOK = SUBSAMPLE_SIZE // 8
_SUSPECT_Z_SCORE = 3
_FEWEST_SAMPLES = 100
_MOST_NEIGHBOURS_TESTED = 9
# Rates are tried in these steps, up to this share of the rate that leaves no information at all.
_RATE_STEP = 0.0025
_MOST_NOISE = 0.8


def is_misread(samples: RecordedSamples, fitted: FittedModel) -> bool:
    """Whether a target's error goes with that of one of its neighbours, a frame earlier."""
    model = fitted.model
    cells = sorted(model.cells)
    can_be_table = len(cells) <= incremental.most_cells(samples.states)
    can_be_corrected = isinstance(model, Table | Sum) or can_be_table
    if not cells or isinstance(model, Spread) or not can_be_corrected:
        return False

    # A wider sample also holds what each tested neighbour read, when it was itself a target.
    neighbours = [samples.candidates[cell] for cell in cells]
    read_by_neighbours = [
        [moved((lag + 1, *offset), each) for each in neighbours]
        for lag, *offset in neighbours[:_MOST_NEIGHBOURS_TESTED]
    ]
    further = [candidate for read in read_by_neighbours for candidate in read]
    wider = replace(samples, candidates=list(dict.fromkeys(neighbours + further)))
    if wider.size < _FEWEST_SAMPLES:
        return False

    likeliest = fitted.counts.argmax(axis=0)
    error_rates = np.nan_to_num(1 - fitted.frequencies().max(axis=1))

    def residuals(observed: np.ndarray, read: list[Offset], outcomes: np.ndarray) -> np.ndarray:
        """Whether each outcome is an error, less the chance of that, given the cells it read."""
        inputs = np.zeros((max(cells) + 1, len(outcomes)), np.uint8)
        inputs[cells] = observed[[wider.candidates.index(each) for each in read]]
        contexts = model.label().of(inputs)
        return (likeliest.take(contexts) != outcomes) - error_rates.take(contexts)

    def exceeds(z_score: float, sample_count: int) -> bool:
        """Whether the errors go together by a z-score, with any neighbour or with all."""
        observed = wider.subsample(sample_count).cells
        of_targets = residuals(observed, neighbours, observed[TARGET])
        products = [
            of_targets * residuals(observed, read, observed[neighbour])
            for neighbour, read in enumerate(read_by_neighbours)
        ]
        products.append(np.sum(products, axis=0))
        return any(each.sum() > z_score * np.sqrt(each @ each) for each in products)

    first_look_will_do = wider.size > _FIRST_LOOK and _errs_evenly(fitted.counts)
    if first_look_will_do and not exceeds(_SUSPECT_Z_SCORE, _FIRST_LOOK):
        return False
    return exceeds(_SURE_Z_SCORE, SUBSAMPLE_SIZE)


def _errs_evenly(counts: np.ndarray) -> bool:
    """Whether all contexts of `counts[outcome, context]` may have one error rate: a χ² test."""
    seen = counts[:, counts.any(axis=0)]
    totals = seen.sum(axis=0)
    wrong = totals - seen.max(axis=0)
    rate = wrong.sum() / totals.sum()
    chi_squared = np.sum((wrong - rate * totals) ** 2 / (rate * (1 - rate) * totals))
    return bool(chi_squared < len(totals) + _SUSPECT_Z_SCORE * math.sqrt(2 * len(totals)))


def correct(samples: RecordedSamples, fitted: FittedModel) -> tuple[FittedModel, float]:
    """Fit to the frames as they were before they were misread, and estimate the share misread.

    That is the least rate which explains all the errors. If there is none, it is NaN, and the
    counts stay as they were observed.
    """
    states = samples.states
    model = fitted.model
    counts = fitted.counts
    if not isinstance(model, Sum):
        simplest = min(_simpler_models(samples, model), key=_bic)
        model = simplest.model
        counts = simplest.counts
    if isinstance(model, Sum) and states > 2 and model.counted_state is None:
        # How a sum of several states is misread depends on more than the sum.
        if len(model.cells) > incremental.most_cells(states):
            return FittedModel(model, counts), math.nan
        model = Table(states, tuple(sorted(model.cells)))
        counts = count(model, samples)

    highest_rate = _MOST_NOISE * (states - 1) / states
    for rate in np.arange(1, int(highest_rate / _RATE_STEP)) * _RATE_STEP:
        true_counts = _undo_misreading(model, counts, rate)
        if true_counts.sum() <= true_counts.max(axis=0).sum():  # no minority is left
            was_seen = counts.any(axis=0)
            return FittedModel(model, np.maximum(true_counts, 0) * was_seen), round(float(rate), 4)
    return FittedModel(model, counts), math.nan


def _simpler_models(samples: RecordedSamples, model: Model) -> Iterator[Scored]:
    """A table with fewer of a model's cells, and sums on those or on small neighbourhoods.

    The search keeps extra cells since they hint at misread ones, though they change no likeliest
    outcome.
    """
    states = samples.states
    climber = Climber(samples, samples.candidates)
    cells = sorted(model.cells)
    fewer = incremental.prune(cells, count(Table(states, tuple(cells)), samples))
    yield climber.score(Table(states, tuple(fewer)))

    centres = tuple(cell for cell in cells if not any(samples.candidates[cell][1:]))
    counted_states = [None, *range(states)] if states > 2 else [None]
    for each in dict.fromkeys([tuple(fewer), tuple(cells), *climber.neighbourhoods[:3]]):
        summed = tuple(cell for cell in each if cell not in centres)
        for state in counted_states:
            yield climber.score(Sum(states, centres, summed, state))


def _bic(found: Scored) -> float:
    """The criterion of `incremental.bic`, for a model with any number of contexts."""
    states, contexts = found.counts.shape
    samples = int(found.counts.sum())
    wrong = max(errors(found.counts), 1)
    parameters = contexts * (states - 1)
    return samples * math.log(wrong / samples) + parameters * math.log(samples)


def _undo_misreading(model: Model, counts: np.ndarray, rate: float) -> np.ndarray:
    """Apply the inverse of the confusion matrix along every axis of the counts.

    Those axes are the outcome, each cell whose state is a digit of the context, and any sum.
    """
    states = model.states
    rate_to_each = rate / (states - 1)
    confusion = np.where(np.eye(states), 1 - rate, rate_to_each)
    digits = model.kept if isinstance(model, Sum) else model.cells
    matrices = [confusion] * (1 + len(digits))
    if isinstance(model, Sum):
        matrices.append(_confusion_of_a_count(len(model.summed), lost=rate, gained=rate_to_each))
    result = counts.astype(float)
    for matrix in matrices:  # each moves its axis from the front to the back
        result = (np.linalg.inv(matrix) @ result.reshape(len(matrix), -1)).T
    return result.reshape(counts.shape)


def _confusion_of_a_count(cells: int, lost: float, gained: float) -> np.ndarray:
    """The probabilities `[count as read, true count]` of the cells in one state.

    Each cell in that state is `lost` at one rate, and each other cell is `gained` at another.
    """
    columns = []
    for true_count in range(cells + 1):
        still_in = polypow([lost, 1 - lost], true_count, maxpower=None)
        newly_in = polypow([1 - gained, gained], cells - true_count, maxpower=None)
        columns.append(np.convolve(still_in, newly_in))
    return np.array(columns).T
