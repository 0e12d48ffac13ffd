"""`ReCA`, with scikit-learn's conventions."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from cagpu.arrays import check_int, to_numpy
from cagpu.evolution.arguments import Rules
from cagpu.files import PathLike
from cagpu.reservoir import encoders, storing
from cagpu.reservoir.layers import FittedModel, last_layer_inputs, next_inputs, scores_of
from cagpu.reservoir.parameters import new_layer, ridges_of
from cagpu.reservoir.passes import in_step_order, states_of
from cagpu.reservoir.sequences import is_binary, sequences_of
from cagpu.reservoir.stream import Stream
from cagpu.reservoir.targets import TargetForm, targets_of
from cagpu.reservoir.training import train_readouts
from cagpu.rules.resolve import RuleLike
from cagpu.seeds import Seed, resolve_seed
from cagpu_backends.memory import require_memory


class ReCA:
    """A reservoir computer whose reservoir is a ring of cells under a one-dimensional rule.

    At each step the input is written into the ring, the rule runs `generations` times, and a
    linear readout sees all those generations. The ring runs on the backend of the input. Results
    come back as the input's kind of array, so a PyTorch tensor gives a tensor, without a gradient.

    Parameters
    ----------
    rule : a rule, or a list with one for each equal segment of the ring
        Any one-dimensional rule without chance.
    generations : int
        How often the rule runs after each input.
    mappings : int
        How many times the input is written into the ring, each time at other random cells.
    width : int
        The cells of each mapping. The ring has ``mappings * width``.
    layers : int
        Each further layer takes the predictions of the one before, and is trained in turn.
    ridge : float, list of float, or None
        0 is the pseudo-inverse, and a list is chosen from on held-out data. None is 0.01 for
        binary inputs, and is chosen on held-out data for others.
    encoder : {"binary", "thermometer", "lagged"}, one of `cagpu.encoders`, or None
        None is "binary" if the training data is all 0 and 1, or else "lagged".
    seed : int, numpy.random.Generator or None
        Decides which cells take which input.
    injection : {"overwrite", "xor"}
        Whether an input replaces its cells, or is added to them modulo the number of states.
    recurrent : bool
        False empties the ring before each input.
    memory_rule : a rule, optional
        Runs after the generations that are read, and before the next input.
    memory_generations : int
        How often `memory_rule` runs.

    Attributes
    ----------
    coef_, intercept_ : arrays of shape (outputs, features) and (outputs,)
        The readout of the last layer.
    ridge_ : float
        The ridge that it was solved with.
    ridge_errors_ : dict
        The held-out mean squared error of each ridge that was tried.
    classes_ : array of shape (outputs,)
        If the targets were labels.
    n_features_in_ : int
        The channels of the input.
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
        self.rule = rule
        self.generations = generations
        self.mappings = mappings
        self.width = width
        self.layers = layers
        self.ridge = ridge
        self.encoder = encoder
        self.seed = seed
        self.injection = injection
        self.recurrent = recurrent
        self.memory_rule = memory_rule
        self.memory_generations = memory_generations

    def fit(
        self, x: Any, y: Any = None, warmup: int = 0, *, per_sequence: bool | None = None
    ) -> Self:
        """Train the readout. Each sequence starts from an empty ring.

        Parameters
        ----------
        x : array of shape (time,), (time, channels) or (sequences, time, channels), or a list
            A list holds sequences, whose lengths may differ.
        y : array or list, optional
            A target for each step, shaped like `x` but with outputs for channels, or with no such
            axis. Or one for each sequence, of shape (sequences,) or (sequences, outputs).
            NaN marks a missing one. Text, and one whole number for each sequence, are classes.
            Without `y`, only `transform` is made ready.
        warmup : int
            The steps at the start of each sequence that are not learnt from.
        per_sequence : bool, optional
            Settles a `y` of shape (sequences, time), which by default has a target for each step.

        Returns
        -------
        ReCA
            This model.
        """
        fit_together([self], x, y, warmup=warmup, per_sequence=per_sequence)
        return self

    def predict(self, x: Any, *, after: Any = None) -> Any:
        """Return real values, or classes, shaped like the targets.

        Parameters
        ----------
        x : array or list
            Sequences, as for `fit`.
        after : array of shape (time,) or (time, channels), optional
            A sequence that the one sequence `x` continues, so that it has no cold start.
        """
        if after is not None:
            return self.stream(after).feed(x)
        (predictions,) = predict_together([self], x)
        return predictions

    def decision_function(self, x: Any) -> Any:
        """Return each class's score (of two, the second less the first), or the predictions.

        Parameters
        ----------
        x : array or list
            Sequences, as for `fit`.

        Returns
        -------
        array or list
            Shaped like the targets, with a last axis of classes unless there are two.
        """
        target_form = self._require_targets()
        sequences = sequences_of(x)
        (scores,) = scores_of([self._fitted], sequences)
        return target_form.decisions(sequences, scores)

    def transform(self, x: Any) -> Any:
        """Return the last layer's states, `(..., time, generations * mappings * width)`.

        For inputs of 0 and 1, a model with a seed need not have been fitted.

        Parameters
        ----------
        x : array or list
            Sequences, as for `fit`. A list gives a list.
        """
        sequences = sequences_of(x)
        if not hasattr(self, "_fitted") and self.seed is not None and sequences.is_binary:
            return type(self)(**self.get_params()).fit(x).transform(x)
        fitted = self._require_fitted()
        ring = fitted.layers[-1].ring
        backend = sequences.backend
        steps = len(sequences.values)
        require_memory(
            backend,
            3 * steps * ring.generations * ring.cells,  # in chunks, joined, and in order
            f"The states of {steps:,} steps",
            "Transform fewer at once.",
        )
        with backend.active():
            chunks = list(states_of([ring], last_layer_inputs([fitted], sequences)))
            states = [chunk.states for chunk in chunks]
            steps_of_chunks = [chunk.steps for chunk in chunks]
            return sequences.split(in_step_order(sequences, states, steps_of_chunks))

    def fit_transform(self, x: Any, y: Any = None, **options: Any) -> Any:
        """`fit`, then `transform`.

        Parameters
        ----------
        x, y, **options
            As for `fit`.
        """
        return self.fit(x, y, **options).transform(x)

    def score(self, x: Any, y: Any, *, warmup: int = 0) -> float:
        """The share of right classes, or else the outputs' mean R².

        Parameters
        ----------
        x, y : arrays or lists
            Sequences and their targets, as for `fit`. NaN targets are left out.
        warmup : int
            The steps at the start of each sequence that are left out.
        """
        fitted_form = self._require_targets()
        sequences = sequences_of(x)
        (scores,) = map(to_numpy, scores_of([self._fitted], sequences))
        targets, given_form = targets_of(
            y,
            sequences,
            warmup=warmup,
            per_sequence=fitted_form.per_sequence,
            are_labels=fitted_form.classes is not None,
        )
        if fitted_form.classes is None or given_form.classes is None:
            return _mean_r_squared(scores, targets)
        # Labels are compared, not columns, since `y` may have other classes than the fit had.
        is_known = ~np.isnan(targets[:, 0])
        predicted = fitted_form.classes[scores[is_known].argmax(axis=1)]
        actual = given_form.classes[targets[is_known].argmax(axis=1)]
        return float(np.mean(predicted == actual))

    def stream(self, history: Any = None) -> Stream:
        """Start one sequence that keeps its state between calls, perhaps after some history.

        Parameters
        ----------
        history : array of shape (time,) or (time, channels), optional
            The first steps of the sequence.

        Returns
        -------
        Stream
            With the methods `feed(x)`, `step(x)` and `forecast(steps)`.
        """
        stream = Stream(self._require_fitted(), self._require_targets())
        if history is not None:
            stream.feed(history)
        return stream

    def forecast(self, history: Any, steps: int) -> Any:
        """Continue a series by feeding predictions back, for a model of its own next input.

        Parameters
        ----------
        history : array of shape (time,) or (time, channels)
            The series so far.
        steps : int
            How far to continue it.

        Returns
        -------
        array of shape (steps,) or (steps, channels), as the targets were
        """
        return self.stream(history).forecast(steps)

    def save(self, path: PathLike) -> None:
        """Write the fitted model, with its mappings and encoder, whole or not at all.

        Parameters
        ----------
        path : str or path
            The file, which is a `.npz` archive whatever its name.
        """
        storing.save(path, self.get_params(), self._require_fitted(), self.notes)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a saved model. This runs no code from the file.

        Parameters
        ----------
        path : str or path
            A file that `save` wrote.
        """
        parameters, fitted, notes = storing.load(path)
        model = cls(**parameters)
        model._set_fitted(fitted)
        model.notes = notes
        return model

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments of the constructor.

        Parameters
        ----------
        deep : bool
            scikit-learn passes this. It has no effect, as no argument is an estimator.
        """
        return {name: getattr(self, name) for name in inspect.signature(ReCA).parameters}

    def set_params(self, **parameters: Any) -> Self:
        """Change arguments of the constructor, for the next `fit`.

        Parameters
        ----------
        **parameters
            New values, by the names that `ReCA` takes.
        """
        known = self.get_params()
        unknown = set(parameters) - set(known)
        if unknown:
            raise ValueError(f"ReCA has no parameter {min(unknown)!r}; it has {', '.join(known)}.")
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
        signature = inspect.signature(ReCA)
        changed = (
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(signature.parameters[name].default)
        )
        return f"ReCA({', '.join(changed)})"

    def _set_fitted(self, fitted: FittedModel) -> None:
        """Replace all that an earlier fit left, the attributes that end in `_` included."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._fitted = fitted
        self.notes: dict[str, Any] = {}
        self.n_features_in_ = fitted.layers[0].ring.channels
        weights = fitted.layers[-1].weights
        if weights is not None:
            self.coef_ = weights[:-1].T
            self.intercept_ = weights[-1]
            self.ridge_ = fitted.ridge
            self.ridge_errors_ = fitted.ridge_errors
        if fitted.target_form and fitted.target_form.classes is not None:
            self.classes_ = fitted.target_form.classes

    def _require_fitted(self) -> FittedModel:
        if not hasattr(self, "_fitted"):
            raise ValueError("This ReCA is not fitted yet; call fit(x, y) first.")
        return self._fitted

    def _require_targets(self) -> TargetForm:
        target_form = self._require_fitted().target_form
        if not target_form:
            raise ValueError("This ReCA was fitted without targets; call fit(x, y) first.")
        return target_form


def fit_together(
    models: Sequence[ReCA], x: Any, y: Any, *, warmup: int = 0, per_sequence: bool | None = None
) -> None:
    """`ReCA.fit` for models with one number of layers, whose rings then run as one batch."""
    sequences = sequences_of(x)
    depth = check_int("layers", models[0].layers, 1)
    rngs = [np.random.default_rng(resolve_seed(model.seed)) for model in models]
    if y is None:
        if depth > 1:
            raise ValueError("A model with several layers needs targets: fit(x, y).")
        for model, rng in zip(models, rngs, strict=True):
            layer = new_layer(model, sequences, rng, is_first=True)
            model._set_fitted(FittedModel(layers=(layer,)))
        return

    targets, target_form = targets_of(y, sequences, warmup=warmup, per_sequence=per_sequence)
    untrained = FittedModel(layers=(), target_form=target_form, passes_bits=is_binary(targets))
    fitted = [untrained] * len(models)
    inputs = [sequences] * len(models)
    with sequences.backend.active():
        for level in range(depth):
            if level > 0:
                last_layers = [each.layers[-1] for each in fitted]
                inputs = next_inputs(last_layers, inputs, as_bits=untrained.passes_bits)
            layers = [
                new_layer(model, own_input, rng, is_first=level == 0)
                for model, own_input, rng in zip(models, inputs, rngs, strict=True)
            ]
            ridges = list(map(ridges_of, models, inputs))
            readouts = train_readouts([layer.ring for layer in layers], inputs, targets, ridges)
            fitted = list(map(FittedModel.with_layer, fitted, layers, readouts))
    for model, result in zip(models, fitted, strict=True):
        model._set_fitted(result)


def predict_together(models: Sequence[ReCA], x: Any) -> Iterator[Any]:
    """`ReCA.predict` for each of the models of one `fit_together`, again as one batch."""
    target_form = models[0]._require_targets()
    sequences = sequences_of(x)
    for scores in scores_of([model._fitted for model in models], sequences):
        yield target_form.predictions(sequences, scores)


def _mean_r_squared(scores: np.ndarray, targets: np.ndarray) -> float:
    """The mean over outputs of R², for two tables `[step, output]`. NaN targets are left out."""
    if scores.shape != targets.shape:
        raise ValueError(
            f"y has {targets.shape[1]} output(s), but the model has {scores.shape[1]}."
        )
    errors = np.nanmean(np.square(scores - targets), axis=0)
    variances = np.nanvar(targets, axis=0)
    # As in scikit-learn, a constant target scores 1 if it is met exactly, and otherwise 0.
    unexplained = (errors > 0).astype(float)
    np.divide(errors, variances, out=unexplained, where=variances > 0)
    return float(np.mean(1 - unexplained))
