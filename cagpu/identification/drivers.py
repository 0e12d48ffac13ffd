"""Fit a `Driven` model: find which drivers and which windows of neighbours sway each transition.

Drivers and windows become layers of bins, which are counted on the device just as cells are. The
counts show which terms are worth trying. A regression for each transition then weighs those, on a
bounded number of changed and unchanged samples.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from cagpu.counting import Label
from cagpu.identification.driven import Driven, Factor
from cagpu.identification.layers import BINS, InputBins, Layer, WindowBins
from cagpu.identification.logistic import Effect, Regression
from cagpu.identification.models import Model, Sum, Table
from cagpu.identification.samples import CENTRE, TARGET, RecordedSamples

MOST_CLASSES = 32
# The radii of the windows, by dimension.
_RADII = {1: (1, 3, 10), 2: (1, 3, 10), 3: (1, 3)}
# The context of the model on cells is a term up to so many contexts. Up to the second number it is
# also crossed with a few bins of each driver, for a driver that changes what the cells do.
_MOST_CONTEXTS = 1024
_MOST_CROSSED_CONTEXTS = 64
_CROSSED_BINS = 4
_VALUES_FOR_QUANTILES = 1 << 17
# The changed samples that are gathered, and the unchanged ones.
_MOST_GATHERED = 1 << 17
# The regressions share so many samples of each outcome, and each takes a number in this range.
# More tell weaker effects, and take longer.
_SHARED_SAMPLES = 1 << 19
_SAMPLES_PER_OUTCOME = (1 << 12, 1 << 16)
_MOST_SMOOTH_TERMS = 16
# A transition that was seen less often than this has the same odds everywhere.
_FEWEST_EVENTS = 10
# A term is tried if its counts stray from chance by this z-score. The regression is stricter.
_LEAST_Z_SCORE = 1
# What a term must add to the log evidence, beyond the log of the number that were tried.
_TERM_COST = 3
_HELD_OUT_EVERY = 5
# Stands for the cells that stayed in a class, if none did, so that the odds of leaving are finite.
_NEVER = 1e-6

_Transition = tuple[int, int]
"""An old class and a new one."""


@dataclass(frozen=True, eq=False)
class _Term:
    """A label that may sway transitions."""

    label: Label
    counts: np.ndarray | None
    """`[new class, old class, label]` over all samples, for a smooth term. Others have None."""
    window: WindowBins | None = None
    """The window whose bins the label is, if any."""


@dataclass(frozen=True, kw_only=True)
class DrivenFit:
    """A model with drivers, and what it takes to assess it."""

    model: Driven
    samples: RecordedSamples
    """Those that it was fitted to, with their layers."""
    partial_model: Driven
    """The same terms, weighed without the `held_out` samples."""
    held_out: np.ndarray
    """`[cell, sample]`. Changes are more frequent here than in the frames."""
    held_out_weights: np.ndarray
    """`[sample]`: how many samples of the frames each stands for."""


def fit_drivers(samples: RecordedSamples, on_cells: Model) -> DrivenFit | None:
    """Fit on the samples' inputs. None if neither they nor a wide window add to the cells."""
    if samples.states > MOST_CLASSES:
        raise ValueError(
            f"The maps have {samples.states} classes, and a fit with inputs takes {MOST_CLASSES} "
            "at most. Merge some."
        )
    samples, terms = _with_terms(samples, on_cells)
    if not samples.size:
        raise ValueError("No cell has a value in every input. Check their NaNs, masks and nodata.")
    totals = samples.count(Label(samples.states, states=[(CENTRE, 1)]))
    gathered = _gather(samples, stay_count=int(totals.trace()))

    chosen = dict(_samples_of_transitions(gathered, samples.states))
    regressions = {}
    for (old, new), places in chosen.items():
        cells = gathered[:, places]
        effects = list(_effects(terms, cells, old, new))
        regressions[old, new] = Regression(cells[TARGET] == new, effects)
    paying = _drop_weak_terms(list(regressions.values()), terms)
    model = _model_of(regressions, terms, samples, totals)
    if not model.input_names and not _reaches_beyond(paying, on_cells, samples):
        return None

    is_held_out = np.arange(gathered.shape[1]) % _HELD_OUT_EVERY == 0
    for transition, regression in regressions.items():
        regression.refit_without(is_held_out[chosen[transition]])
    is_change = gathered[CENTRE] != gathered[TARGET]
    changes = totals.sum() - totals.trace()
    weights = np.where(
        is_change, changes / max(is_change.sum(), 1), totals.trace() / max((~is_change).sum(), 1)
    )
    return DrivenFit(
        model=model,
        samples=samples,
        partial_model=_model_of(regressions, terms, samples, totals),
        held_out=gathered[:, is_held_out],
        held_out_weights=weights[is_held_out],
    )


def _samples_of_transitions(
    cells: np.ndarray, states: int
) -> Iterator[tuple[_Transition, np.ndarray]]:
    """For each transition that is frequent enough, samples that made it and samples that stayed."""
    kinds = cells[CENTRE] * np.int32(states) + cells[TARGET]
    is_frequent = np.bincount(kinds, minlength=states**2).reshape(states, -1) >= _FEWEST_EVENTS
    pairs = permutations(range(states), 2)
    transitions = [(old, new) for old, new in pairs if is_frequent[old, [old, new]].all()]
    most = np.clip(_SHARED_SAMPLES // max(len(transitions), 1), *_SAMPLES_PER_OUTCOME)
    for old, new in transitions:
        events = np.flatnonzero(kinds == old * states + new)[:most]
        stays = np.flatnonzero(kinds == old * states + old)[:most]
        yield (old, new), np.concatenate([events, stays])


def _drop_weak_terms(regressions: list[Regression], terms: list[_Term]) -> list[_Term]:
    """Drop each term that pays for itself in no transition, and return those that do.

    A window stays if it gains anything at all, since it asks nothing of the user.
    """
    others = [key for key, term in enumerate(terms) if term.window is None]
    cost = _TERM_COST + math.log(max(len(others), 1) * max(len(regressions), 1))
    while True:
        gains: dict[int, float] = {}
        for regression in regressions:
            for effect in regression.effects:
                gains[effect.key] = max(effect.gain, gains.get(effect.key, 0))
        weak = [key for key in others if gains.get(key, cost) < cost]
        if not weak:
            return [terms[key] for key, gain in gains.items() if gain >= cost]
        weakest = min(weak, key=gains.__getitem__)
        for regression in regressions:
            regression.drop(weakest)


def _reaches_beyond(terms: list[_Term], on_cells: Model, samples: RecordedSamples) -> bool:
    """Whether some terms have a window that is wider than all the cells of a model."""
    reach = max((np.abs(samples.candidates[cell]).max() for cell in on_cells.cells), default=0)
    return any(term.window and term.window.radius > reach for term in terms)


def _with_terms(samples: RecordedSamples, on_cells: Model) -> tuple[RecordedSamples, list[_Term]]:
    """The samples with a layer for each driver and window, and the terms on those."""
    ndim = len(samples.boundary)
    shortest_side = min(min(each.shape[-ndim:]) for each in samples.recordings)
    radii = [radius for radius in _RADII.get(ndim, ()) if 2 * radius < shortest_side]
    # Of two states, the count of one tells that of the other.
    states = range(samples.states) if samples.states > 2 else [1]
    values = {name: _typical_values(samples, name) for name in samples.inputs}
    smooth: list[Layer] = [InputBins.at_quantiles(name, values[name], BINS) for name in values]
    smooth += [WindowBins(state, radius, ndim) for radius in radii for state in states]

    context = on_cells.label() if isinstance(on_cells, Table | Sum) and on_cells.cells else None
    crossed: list[Layer] = []
    if context and context.bins <= _MOST_CROSSED_CONTEXTS:
        crossed += [InputBins.at_quantiles(name, values[name], _CROSSED_BINS) for name in values]
    samples = replace(samples, layers=[*smooth, *crossed])
    if not samples.size:
        return samples, []

    numbered = enumerate(samples.layers, start=len(samples.candidates))
    varying = {cell: layer for cell, layer in numbered if layer.bins > 1}
    terms = _smooth_terms(samples, {cell: each for cell, each in varying.items() if each in smooth})
    for cell, layer in varying.items():
        if context and layer in crossed:
            states_and_bin = [*context.states, (cell, context.bins)]
            label = replace(context, bins=context.bins * layer.bins, states=states_and_bin)
            terms.append(_Term(label, counts=None))
    if context and context.bins <= _MOST_CONTEXTS:
        terms.append(_Term(context, counts=None))
    return samples, terms


def _smooth_terms(samples: RecordedSamples, layers: dict[int, Layer]) -> list[_Term]:
    """A term for each of some layers, which are given by their numbers among a sample's cells."""
    states = samples.states
    by_transition = [
        Label(states**2 * BINS, states=[(cell, 1), (CENTRE, BINS), (TARGET, states * BINS)])
        for cell in layers
    ]
    return [
        _Term(
            Label(layer.bins, states=[(cell, 1)]),
            counts.reshape(states, states, BINS),
            window=layer if isinstance(layer, WindowBins) else None,
        )
        for (cell, layer), counts in zip(
            layers.items(), samples.count_each(by_transition), strict=True
        )
    ]


def _typical_values(samples: RecordedSamples, name: str) -> np.ndarray:
    """Some of a driver's values, from cells that the first map has."""
    backend = samples.backend
    driver = samples.inputs[name]
    first = samples.recordings[0].read(backend, 0, 1)
    _, missing = samples.classes.encode(backend, first)
    if missing is not None:
        driver = backend.xp.where(missing, np.float32(np.nan), driver)
    flat = driver.ravel()
    if len(flat) > _VALUES_FOR_QUANTILES:
        places = np.random.default_rng(0).integers(len(flat), size=_VALUES_FOR_QUANTILES)
        flat = flat.take(backend.asarray(places))
    values = backend.to_numpy(flat)
    return values[np.isfinite(values)]


def _gather(samples: RecordedSamples, stay_count: int) -> np.ndarray:
    """Some changed samples and some unchanged ones, as `cells[cell, sample]` in random order."""
    rng = np.random.default_rng(0)
    parts = []
    for chunk in samples.chunks():
        is_change = chunk.cell(CENTRE) != chunk.cell(TARGET)
        for condition, count in ((is_change, samples.size - stay_count), (~is_change, stay_count)):
            positions = chunk.positions_where(condition)
            if count > _MOST_GATHERED:
                positions = positions[rng.random(len(positions)) < _MOST_GATHERED / count]
            parts.append(chunk.gather(positions))
    cells = np.concatenate(parts, axis=1)
    return cells[:, rng.permutation(cells.shape[1])]


def _effects(terms: list[_Term], cells: np.ndarray, old: int, new: int) -> Iterator[Effect]:
    """The terms that are worth trying for one transition, on its samples `cells[cell, sample]`."""
    z_scores = {
        key: _z_score(term.counts[[old, new], old])
        for key, term in enumerate(terms)
        if term.counts is not None
    }
    best = sorted(z_scores, key=z_scores.__getitem__, reverse=True)[:_MOST_SMOOTH_TERMS]
    for key, term in enumerate(terms):
        is_smooth = key in z_scores
        if not is_smooth or (key in best and z_scores[key] > _LEAST_Z_SCORE):
            yield Effect.of(key, term.label.of(cells), term.label.bins, is_smooth)


def _z_score(counts: np.ndarray) -> float:
    """How far `counts[outcome, bin]` stray from independence: by any bins, or by a trend."""
    totals = counts.sum(axis=0)
    (used,) = np.nonzero(totals)
    if len(used) < 2:
        return 0
    rate = counts[1].sum() / totals.sum()
    excess = counts[1, used] - rate * totals[used]
    variances = rate * (1 - rate) * totals[used]
    freedom = len(used) - 1
    of_any_bins = (np.sum(excess**2 / variances) - freedom) / np.sqrt(2 * freedom)
    places = used - np.average(used, weights=variances)
    of_trend = abs(places @ excess) / np.sqrt(places**2 @ variances)
    return float(max(of_any_bins, of_trend))


def _model_of(
    regressions: dict[_Transition, Regression],
    terms: list[_Term],
    samples: RecordedSamples,
    totals: np.ndarray,
) -> Driven:
    """Join the regressions. `totals[new class, old class]` counts all samples."""
    base_odds = totals / np.maximum(totals.diagonal(), _NEVER)
    np.fill_diagonal(base_odds, 1)
    factors: list[dict[int, Factor]] = [{} for _ in totals]
    for (old, new), regression in regressions.items():
        # Changes were sampled more densely than they occur, which affects only the constant.
        base_odds[new, old] *= regression.base_odds / regression.sampled_odds
        for effect in regression.effects:
            label = terms[effect.key].label
            neutral = np.ones((samples.states, label.bins), np.float32)
            factor = factors[new].setdefault(effect.key, Factor(label, neutral))
            factor.table[old] = np.exp(effect.weights)

    by_class = [list(each.values()) for each in factors]
    read = {cell for each in by_class for factor in each for cell in factor.label.cells}
    numbered = enumerate(samples.layers, start=len(samples.candidates))
    layers = {cell: layer for cell, layer in numbered if cell in read}
    return Driven(base_odds.astype(np.float32), by_class, layers)
