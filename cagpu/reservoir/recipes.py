"""Fit each of the three recipes, as the parameters of a `ReCA` describe it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cagpu.arrays import check_int
from cagpu.reservoir import encoders, parameters
from cagpu.reservoir.fitted import Fitted
from cagpu.reservoir.layers import LayeredModel, next_inputs, scores_of
from cagpu.reservoir.margin_model import MarginModel
from cagpu.reservoir.parameters import ReCAParameters
from cagpu.reservoir.pooled_model import PooledModel
from cagpu.reservoir.pooling import PooledRing
from cagpu.reservoir.sequences import Sequences, is_binary, sequences_of
from cagpu.reservoir.taps import Taps
from cagpu.reservoir.targets import TargetForm, targets_of
from cagpu.reservoir.training import train_readouts
from cagpu.seeds import Seed, resolve_seed

POOLED_RULE = 110
POOLED_GENERATIONS = 2
POOLED_CELLS = 2048
_MARGIN_RULE = 110
# A ring of margins has about a feature for each step that it learns from, within these bounds.
_LEAST_MARGINS = 160
_MOST_MARGINS = 1600


def fit_all(
    models: Sequence[ReCAParameters],
    x: Sequences,
    targets: np.ndarray | None,
    form: TargetForm | None,
) -> Sequence[Fitted]:
    """Fit what some `ReCA`s with one number of layers describe, to a table from `targets_of`."""
    per_sequence = bool(form and form.per_sequence)
    chosen = [parameters.encoder_of(model, x, per_sequence) for model in models]
    with x.backend.active():
        if all(isinstance(encoder, encoders.BitEncoder) for encoder in chosen):
            return _fit_layered(models, x, targets, form)
        pairs = zip(models, chosen, strict=True)
        return [_fit_one(model, encoder, x, targets, form) for model, encoder in pairs]


def fit_and_predict(models: Sequence[ReCAParameters], x: Any, y: Any) -> Iterator[Any]:
    """`ReCA.fit(x, y).predict(x)` for each model. Rings of bits run as one batch."""
    sequences = sequences_of(x)
    targets, form = targets_of(y, sequences, warmup=0)
    fitted = fit_all(models, sequences, targets, form)
    layered = [each for each in fitted if isinstance(each, LayeredModel)]
    with sequences.backend.active():
        if len(layered) == len(fitted):
            all_scores = scores_of(layered, sequences)
        else:
            all_scores = [each.scores(sequences) for each in fitted]
    return (form.predictions(sequences, scores) for scores in all_scores)


def _fit_one(
    model: ReCAParameters,
    encoder: encoders.Encoder,
    x: Sequences,
    targets: np.ndarray | None,
    form: TargetForm | None,
) -> Fitted:
    if isinstance(encoder, encoders.Margins):
        return _fit_margins(model, encoder, x, targets, form)
    if isinstance(encoder, encoders.Pooled):
        if form and not form.per_sequence:
            raise ValueError(
                "The pooled encoder needs one target for each sequence, but y has one for each "
                "step. Use encoder='margins' for those."
            )
        generations = parameters.generations_of(model, POOLED_GENERATIONS)
        cells = parameters.cells_of(model, POOLED_CELLS)
        return fit_pooled(
            x,
            targets,
            form,
            rule=model.rule,
            generations=generations,
            cells=cells,
            ridge=model.ridge,
            seed=model.seed,
        )
    return _fit_layered([model], x, targets, form)[0]


def fit_pooled(
    x: Sequences,
    targets: np.ndarray | None,
    form: TargetForm | None,
    *,
    rule: Any,
    generations: int,
    cells: int,
    ridge: Any,
    seed: Seed,
) -> PooledModel:
    """Fit a pooled ring. The rule, the ridge and the seed are as either estimator took them."""
    rng = _rng_of(seed)
    logic = parameters.logic_of(rule, POOLED_RULE)
    ring = PooledRing(Taps.draw(x, cells, rng), logic, generations)
    return PooledModel.fit(ring, x, targets, form, parameters.given_ridges(ridge), rng)


def _fit_margins(
    model: ReCAParameters,
    encoder: encoders.Margins,
    x: Sequences,
    targets: np.ndarray | None,
    form: TargetForm | None,
) -> MarginModel:
    steps = np.arange(len(x.values))
    if form and targets is not None:
        targets = _by_step(x, targets, form)
        steps = steps[~np.isnan(targets).all(axis=1)]
    ridges = parameters.given_ridges(model.ridge)
    logic = parameters.logic_of(model.rule, _MARGIN_RULE)
    generations = parameters.generations_of(model, 1)
    features = min(max(len(steps), _LEAST_MARGINS), _MOST_MARGINS)
    cells = parameters.cells_of(model, max(1, features // generations))
    rng = _rng_of(model.seed)
    untrained = MarginModel.draw(encoder, logic, generations, cells, x, steps, rng)
    if not form or targets is None:
        return untrained
    return untrained.trained(x, targets, form, ridges)


def _fit_layered(
    models: Sequence[ReCAParameters],
    x: Sequences,
    targets: np.ndarray | None,
    form: TargetForm | None,
) -> list[LayeredModel]:
    """Fit the published model and its variants, whose rings run as one batch."""
    depth = check_int("layers", models[0].layers, 1)
    rngs = [_rng_of(model.seed) for model in models]
    if not form or targets is None:
        if depth > 1:
            raise ValueError("A model with several layers needs targets: fit(x, y).")
        return [
            LayeredModel(layers=(parameters.new_layer(model, x, rng, is_first=True),))
            for model, rng in zip(models, rngs, strict=True)
        ]

    targets = _by_step(x, targets, form)
    untrained = LayeredModel(layers=(), target_form=form, passes_bits=is_binary(targets))
    fitted = [untrained] * len(models)
    inputs = [x] * len(models)
    for level in range(depth):
        if level > 0:
            last_layers = [each.layers[-1] for each in fitted]
            inputs = next_inputs(last_layers, inputs, as_bits=untrained.passes_bits)
        layers = [
            parameters.new_layer(model, own_input, rng, is_first=level == 0)
            for model, own_input, rng in zip(models, inputs, rngs, strict=True)
        ]
        ridges = list(map(parameters.ridges_of, models, inputs))
        readouts = train_readouts([layer.ring for layer in layers], inputs, targets, ridges)
        fitted = list(map(LayeredModel.with_layer, fitted, layers, readouts))
    return fitted


def _by_step(x: Sequences, targets: np.ndarray, form: TargetForm) -> np.ndarray:
    return x.at_last_steps(targets) if form.per_sequence else targets


def _rng_of(seed: Seed) -> np.random.Generator:
    return np.random.default_rng(resolve_seed(seed))
