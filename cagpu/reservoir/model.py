"""`ReCA`, with scikit-learn's conventions."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from cagpu.arrays import check_int
from cagpu.evolution.arguments import Rules
from cagpu.files import PathLike
from cagpu.reservoir import encoders, storing
from cagpu.reservoir.layers import check_input, fitted, passed_on, predicted
from cagpu.reservoir.parameters import new_layer, ridges_of
from cagpu.reservoir.passes import states_of
from cagpu.reservoir.sequences import Outputs, Sequences, is_binary, sequences_of, targets_of
from cagpu.reservoir.stream import Stream
from cagpu.rules.resolve import RuleLike
from cagpu.seeds import Seed, resolve_seed
from cagpu_backends.memory import require_memory


class ReCA:
    """A reservoir computer whose reservoir is a ring of cells under a one-dimensional rule.

    At each step the input is written into the ring, the rule runs `generations` times, and a
    linear readout sees all those generations.

    Parameters
    ----------
    rule : a rule, or a list with one for each equal stretch of the ring
    generations, mappings, width : int
        The ring has ``mappings * width`` cells.
    layers : int
        Each further layer takes the predictions of the one before, and is trained in turn.
    ridge : float, list of float, or None
        0 is the pseudo-inverse, and a list is chosen from on held-out data. None is 0.01 for
        binary inputs, and is chosen on held-out data for others.
    encoder : {"binary", "thermometer", "lagged"}, one of `cagpu.encoders`, or None
        None is "binary" if the training data is all 0 and 1, or else "lagged".
    seed : int, numpy.random.Generator or None
    injection : {"overwrite", "xor"}
    recurrent : bool
        False empties the ring before each input.
    memory_rule : a rule, optional
        Runs `memory_generations` times after the generations that are read.

    Attributes
    ----------
    coef_, intercept_ : arrays of shape (outputs, features) and (outputs,), of the last layer
    ridge_ : float
    ridge_errors_ : dict
        The held-out mean squared error of each ridge that was tried.
    classes_ : array
        If the targets were labels.
    notes : dict
        Empty after each fit, and yours to fill with JSON values, which `save` keeps.
    """

    def __init__(
        self,
        rule: Rules = 90,
        generations: int = 8,
        mappings: int = 8,
        width: int = 40,
        *,
        layers: int = 1,
        ridge: float | Sequence[float] | None = None,
        encoder: str | encoders.Encoder | None = None,
        seed: Seed = None,
        injection: str = "overwrite",
        recurrent: bool = True,
        memory_rule: RuleLike | None = None,
        memory_generations: int = 1,
    ) -> None:
        self.rule, self.generations, self.mappings, self.width = rule, generations, mappings, width
        self.layers, self.ridge, self.encoder, self.seed = layers, ridge, encoder, seed
        self.injection, self.recurrent = injection, recurrent
        self.memory_rule, self.memory_generations = memory_rule, memory_generations

    def fit(
        self, x: Any, y: Any = None, warmup: int = 0, *, per_sequence: bool | None = None
    ) -> Self:
        """Train the readout. Each sequence starts from an empty ring.

        Parameters
        ----------
        x : (time,), (time, channels), (sequences, time, channels), or a list of sequences
        y : a target for each step, or for each sequence
            NaN marks a missing one. Text, and one whole number for each sequence, are classes.
            Without `y`, only `transform` is made ready.
        warmup : int
            The steps at the start of each sequence that are not learnt from.
        per_sequence : bool, optional
            Settles a `y` of shape (sequences, time), which by default has a target for each step.
        """
        fit_together([self], x, y, warmup, per_sequence)
        return self

    def predict(self, x: Any, *, after: Any = None) -> Any:
        """Return real values, or classes, shaped like the targets.

        With `after`, the one sequence `x` continues that one, with no cold start.
        """
        if after is not None:
            return self.stream(after).feed(x)
        return self._trained().shaped(found := sequences_of(x), scores_of([self], found)[0])

    def decision_function(self, x: Any) -> Any:
        """Return each class's score (of two, the second less the first), or the predictions."""
        return self._trained().shaped(
            found := sequences_of(x), scores_of([self], found)[0], as_labels=False
        )

    def transform(self, x: Any) -> Any:
        """Return the last layer's states, `(..., time, generations * mappings * width)`."""
        found = sequences_of(x)
        if not hasattr(self, "_fit") and self.seed is not None and found.is_binary:
            return type(self)(**self.get_params()).fit(x).transform(x)
        ring, backend = self._fitted().layers[-1].ring, found.backend
        size = len(found.values) * ring.generations * ring.cells
        require_memory(
            backend,
            3 * size,
            f"The states of {len(found.values):,} steps",
            "Transform fewer at once.",
        )
        with backend.active():
            _, steps, parts = zip(*states_of([ring], _last_inputs([self], found)), strict=True)
            order = backend.asarray(np.argsort(np.concatenate(steps)))
            return found.shaped(backend.xp.concatenate(parts).take(order, axis=0))

    def fit_transform(self, x: Any, y: Any = None, **options: Any) -> Any:
        """`fit`, then `transform`."""
        return self.fit(x, y, **options).transform(x)

    def score(self, x: Any, y: Any, *, warmup: int = 0) -> float:
        """The share of right classes, or else the outputs' mean R².

        NaN targets are left out, and so are the first `warmup` steps of each sequence.
        """
        outputs, found = self._trained(), sequences_of(x)
        (scores,) = scores_of([self], found)
        targets, own = targets_of(
            y, found, check_int("warmup", warmup), outputs.per_sequence, outputs.classes is not None
        )
        if outputs.classes is not None and own.classes is not None:
            rows = ~np.isnan(targets[:, 0])
            return float(
                np.mean(
                    outputs.classes[scores[rows].argmax(axis=1)]
                    == own.classes[targets[rows].argmax(axis=1)]
                )
            )
        if scores.shape != targets.shape:
            raise ValueError(
                f"y has {targets.shape[1]} output(s), but the model has {scores.shape[1]}."
            )
        errors = np.nanmean(np.square(scores - targets), axis=0)
        spreads = np.nanvar(targets, axis=0)
        return float(
            np.mean(1 - np.divide(errors, spreads, out=1.0 * (errors > 0), where=spreads > 0))
        )

    def stream(self, history: Any = None) -> Stream:
        """Start one sequence that keeps its state between calls, perhaps after some history."""
        outputs = self._trained()
        stream = Stream(self._fit.layers, outputs, self._fit.cuts)
        if history is not None:
            stream.feed(history)
        return stream

    def forecast(self, history: Any, steps: int) -> Any:
        """Continue a series by feeding predictions back, for a model of its own next input."""
        return self.stream(history).forecast(steps)

    def save(self, path: PathLike) -> None:
        """Write the fitted model, with its mappings and encoder, whole or not at all."""
        storing.save(path, self.get_params(), self._fitted(), self.notes)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a saved model. This runs no code from the file."""
        parameters, fit, notes = storing.load(path)
        model = cls(**parameters)
        model._adopt(fit)
        model.notes = notes
        return model

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments of the constructor."""
        return {name: getattr(self, name) for name in inspect.signature(ReCA).parameters}

    def set_params(self, **parameters: Any) -> Self:
        """Change arguments of the constructor, for the next `fit`."""
        if unknown := set(parameters) - set(self.get_params()):
            raise ValueError(
                f"ReCA has no parameter {min(unknown)!r}; it has {', '.join(self.get_params())}."
            )
        vars(self).update(parameters)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags, TransformerTags

        return Tags(
            estimator_type="regressor",
            target_tags=TargetTags(required=False, multi_output=True),
            transformer_tags=TransformerTags(preserves_dtype=[]),
            regressor_tags=RegressorTags(),
            input_tags=InputTags(one_d_array=True, three_d_array=True),
        )

    def __repr__(self) -> str:
        defaults = inspect.signature(ReCA).parameters
        shown = (
            f"{key}={value!r}"
            for key, value in self.get_params().items()
            if repr(value) != repr(defaults[key].default)
        )
        return f"ReCA({', '.join(shown)})"

    def _adopt(self, fit: storing.Fit) -> None:
        for stale in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, stale)
        self.notes: dict[str, Any] = {}
        self._fit, self.n_features_in_ = fit, len(fit.layers[0].ring.wiring.middles)
        if fit.outputs and (weights := fit.layers[-1].weights) is not None:
            self.coef_, self.intercept_ = weights[:-1].T, weights[-1]
            self.ridge_, self.ridge_errors_ = fit.ridge, fit.errors
            if fit.outputs.classes is not None:
                self.classes_ = fit.outputs.classes

    def _fitted(self) -> storing.Fit:
        if not hasattr(self, "_fit"):
            raise ValueError("This ReCA is not fitted yet; call fit(x, y) first.")
        return self._fit

    def _trained(self) -> Outputs:
        if not (outputs := self._fitted().outputs):
            raise ValueError("This ReCA was fitted without targets; call fit(x, y) first.")
        return outputs


def fit_together(
    models: Sequence[ReCA], x: Any, y: Any, warmup: int = 0, per_sequence: bool | None = None
) -> None:
    """Fit models with one number of layers to the same data, their rings in one batch."""
    found, depth = sequences_of(x), check_int("layers", models[0].layers, 1)
    chances = [np.random.default_rng(resolve_seed(model.seed)) for model in models]
    if y is None:
        if depth > 1:
            raise ValueError("A model with several layers needs targets: fit(x, y).")
        for model, chance in zip(models, chances, strict=True):
            model._adopt(storing.Fit((new_layer(model, found, chance),)))
        return
    targets, outputs = targets_of(y, found, check_int("warmup", warmup), per_sequence)
    inputs, cuts, done = [found] * len(models), is_binary(targets), []
    with found.backend.active():
        for level in range(depth):
            layers = list(map(new_layer, models, inputs, chances, [level > 0] * len(models)))
            ridges = [ridges_of(model, each) for model, each in zip(models, inputs, strict=True)]
            solutions = fitted([layer.ring for layer in layers], inputs, targets, ridges)
            done.append(
                [
                    replace(layer, weights=s.weights)
                    for layer, s in zip(layers, solutions, strict=True)
                ]
            )
            if level + 1 < depth:
                inputs = [
                    found.with_values(passed_on(each, cuts)) for each in predicted(done[-1], inputs)
                ]
    for model, solution, own in zip(models, solutions, zip(*done, strict=True), strict=True):
        model._adopt(storing.Fit(own, outputs, cuts, solution.ridge, solution.errors))


def scores_of(models: Sequence[ReCA], x: Sequences) -> list[np.ndarray]:
    """Each model's `[step, output]`."""
    wanted = None
    if models[0]._trained().per_sequence:
        wanted = np.isin(np.arange(len(x.values)), x.starts + x.lengths - 1)
    with x.backend.active():
        return predicted(
            [model._fit.layers[-1] for model in models], _last_inputs(models, x), wanted
        )


def _last_inputs(models: Sequence[ReCA], x: Sequences) -> list[Sequences]:
    """What the last layer of each model is given."""
    fits, inputs = [model._fitted() for model in models], [x] * len(models)
    check_input(fits[0].layers[0], x)
    for layers in zip(*(fit.layers[:-1] for fit in fits), strict=True):
        inputs = [
            x.with_values(passed_on(each, fits[0].cuts)) for each in predicted(layers, inputs)
        ]
    return inputs
