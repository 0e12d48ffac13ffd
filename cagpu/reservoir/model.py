"""`ReCA`, a reservoir computer with scikit-learn's conventions."""

import warnings
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin, clone
from sklearn.utils import ClassifierTags, Tags

from cagpu.arrays import to_numpy
from cagpu.reservoir.estimator import Estimator, require_same_columns
from cagpu.reservoir.parameters import ReCAParameters
from cagpu.reservoir.recipes import fit_all
from cagpu.reservoir.sequences import Sequences, sequences_of
from cagpu.reservoir.stream import Stream
from cagpu.reservoir.targets import mean_r_squared, targets_of


class ReCA(ReCAParameters, RegressorMixin, Estimator):
    """A reservoir computer whose reservoir is a ring of cells under a one-dimensional rule.

    At each step the input is written into the ring, the rule runs `generations` times, and a
    linear readout sees all those generations. The ring runs on the backend of the input. Results
    come back as the input's kind of array, so a PyTorch tensor gives a tensor, without a gradient.

    The encoder selects one of three recipes, and None for the rule or a size is the recipe's own:

    - Inputs of 0 and 1 get the published model: rule 90, 8 generations and 8 mappings.
    - Real series get "margins": rule 110, 1 generation and up to 40 mappings, beside a linear
      model of the latest inputs.
    - Real sequences with one target each get "pooled", as in `ReCAClassifier`: rule 110,
      2 generations and 52 mappings.

    Parameters
    ----------
    rule : a rule, a list with one for each equal segment of the ring, or None
        Any one-dimensional rule without chance.
    generations : int or None
        How often the rule runs after each input.
    mappings : int or None
        How many times the input is written into the ring, each time in another random way.
    width : int or None
        The cells of each mapping, which None makes 40. The ring has ``mappings * width``.
    layers : int
        Each further layer takes the predictions of the one before, and is trained in turn.
    ridge : float, list of float, or None
        The penalty on the squared weights of the ring, which may be 0. A list is chosen from on
        held-out data. None is 0.01 for binary inputs, and is chosen on held-out data for others.
    encoder : {"binary", "margins", "pooled", "lagged", "thermometer"}, an encoder, or None
        The encoders are in `cagpu.encoders`. None goes by the data, as above. But real data gets
        "lagged" if an option needs the published ring: several `layers`, an `injection` by XOR, a
        `memory_rule`, a list of rules, or a rule with over two states or seven neighbours.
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
    lag_coef_ : array of shape (outputs, lags, channels)
        With margins, the weights that it gives the latest inputs, from the present one back.
    ridge_ : float
        The ridge that it was solved with. It is infinite if a ring of margins did not help.
    ridge_errors_ : dict
        The held-out mean squared error of each ridge that was tried.
    classes_ : array of shape (outputs,)
        If the targets were labels.
    n_features_in_ : int
        The channels of the input.
    feature_names_in_ : array of str
        If those were columns with names.
    """

    stored_as = "ReCA"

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
        require_same_columns(x)
        sequences = sequences_of(x)
        targets, form = None, None
        if y is not None:
            targets, form = targets_of(y, sequences, warmup=warmup, per_sequence=per_sequence)
        (fitted,) = fit_all([self], sequences, targets, form)
        self._set_fitted(fitted, x, sequences.channels)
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
        return self._predict(x) if after is None else self.stream(after).feed(x)

    def transform(self, x: Any) -> Any:
        """Return the last layer's states, `(..., time, generations * mappings * width)`.

        With margins they are float32. A pooled model gives what `ReCAClassifier.transform` does.
        For inputs of 0 and 1, a model with a seed need not have been fitted.

        Parameters
        ----------
        x : array or list
            Sequences, as for `fit`. A list gives a list.
        """
        if not hasattr(self, "_fitted") and self.seed is not None and sequences_of(x).is_binary:
            return clone(self).fit(x)._transform(x)
        return self._transform(x)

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
        sequences = self._checked(x)
        targets, given_form = targets_of(
            y,
            sequences,
            warmup=warmup,
            per_sequence=fitted_form.per_sequence,
            are_labels=fitted_form.classes is not None,
        )
        if given_form.classes is None:
            return mean_r_squared(to_numpy(self._scores(sequences)), targets)
        # Labels are compared, not columns, since `y` may have other classes than the fit had.
        is_known = ~np.isnan(targets[:, 0])
        actual = given_form.classes[targets[is_known].argmax(axis=1)]
        if np.isin(actual, self.classes_).mean() < 0.5:
            warnings.warn(
                "Most of y has classes that the fit did not see. If this is cross-validation, use "
                "ReCAClassifier, whose folds are stratified, or pass cv=StratifiedKFold().",
                stacklevel=2,
            )
        return float(np.mean(self._predicted_classes(sequences)[is_known] == actual))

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
        # The copy checks pieces against this fit, even after another.
        stream = Stream(self._require_fitted(), self._require_targets(), copy(self)._checked)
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        tags.target_tags.multi_output = True
        if hasattr(self, "classes_"):
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags()
            tags.regressor_tags = None
        return tags

    def _read(self, x: Any) -> Sequences:
        return sequences_of(x)
