"""`ReCAClassifier`, which gives each whole sequence a class."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from cagpu.arrays import check_int
from cagpu.reservoir import recipes
from cagpu.reservoir.estimator import Estimator, require_same_columns
from cagpu.reservoir.sequences import Sequences, is_list_of_sequences, whole_sequences_of
from cagpu.reservoir.targets import is_missing, on_host, targets_of
from cagpu.rules.resolve import RuleLike
from cagpu.seeds import Seed

# With more channels than this for each step, the axes are more likely swapped than meant.
_MOST_CHANNELS_PER_STEP = 4


class ReCAClassifier(ClassifierMixin, Estimator):
    """A scikit-learn classifier of whole sequences, of any lengths and channels.

    At each step every cell of a ring compares two values from around that step, at a time scale of
    its own. The rule then runs, and a ridge regression sees how often each cell was 1. The ring
    runs on the backend of the input, and numbers come back as the input's kind of array.

    Parameters
    ----------
    rule : a rule
        One-dimensional, with two states, without chance, and on at most 7 cells.
    generations : int
        How often the rule runs at each step.
    cells : int
        The size of the ring. The time of a fit or a prediction grows in proportion.
    ridge : float, list of float, or None
        The penalty on the squared weights. A list is chosen from by leaving out each sequence in
        turn, and None is a list that suits the features.
    seed : int, numpy.random.Generator or None
        Decides what each cell compares.

    Attributes
    ----------
    classes_ : array of shape (classes,)
    coef_, intercept_ : arrays of shape (classes, features) and (classes,)
        The readout of what `transform` gives.
    ridge_ : float
        The ridge that it was solved with.
    ridge_errors_ : dict
        The leave-one-out mean squared error of each ridge that was tried.
    held_out_score_ : float
        The leave-one-out accuracy with that ridge, among at most 400 training sequences.
    n_features_in_ : int
        The length of the last axis of the input.
    feature_names_in_ : array of str
        If the input had columns with names.
    """

    stored_as = "ReCAClassifier"

    def __init__(
        self,
        rule: RuleLike = recipes.POOLED_RULE,
        generations: int = recipes.POOLED_GENERATIONS,
        cells: int = recipes.POOLED_CELLS,
        *,
        ridge: float | list[float] | None = None,
        seed: Seed = None,
    ) -> None:
        self.rule = rule
        self.generations = generations
        self.cells = cells
        self.ridge = ridge
        self.seed = seed

    def fit(self, x: Any, y: Any) -> Self:
        """Draw the ring and train the readout.

        Parameters
        ----------
        x : array of shape (sequences, time) or (sequences, time, channels), or a list
            A list holds sequences of shape (time,) or (time, channels), whose lengths may differ.
            In an array, NaN may pad the ends of the shorter ones.
        y : array of shape (sequences,)
            The class of each, as text or a whole number.

        Returns
        -------
        ReCAClassifier
            This model.
        """
        generations = check_int("generations", self.generations, 1, bits=20)
        cells = check_int("cells", self.cells, 1, bits=24)
        require_same_columns(x)
        sequences = self._read(x)
        _warn_of_swapped_axes(sequences)
        labels = _labels_of(y, sequences)
        targets, form = targets_of(labels, sequences, warmup=0, per_sequence=True, are_labels=True)
        with sequences.backend.active():
            fitted = recipes.fit_pooled(
                sequences,
                targets,
                form,
                rule=self.rule,
                generations=generations,
                cells=cells,
                ridge=self.ridge,
                seed=self.seed,
            )
        column_count = sequences.channels
        if not is_list_of_sequences(x):
            column_count = (x if hasattr(x, "shape") else np.asarray(x)).shape[-1]
        self._set_fitted(fitted, x, column_count)
        return self

    def predict(self, x: Any) -> Any:
        """Return the class of each sequence.

        Parameters
        ----------
        x : array or list
            Sequences, as for `fit`. A table must be as wide as one that was fitted on, which
            catches a column too many. Pass sequences of other lengths as a list.
        """
        return self._predict(x)

    def transform(self, x: Any) -> Any:
        """Return what the readout sees, as float32 `(sequences, (generations + 1) * cells)`.

        Parameters
        ----------
        x : array or list
            Sequences, as for `predict`.
        """
        return self._transform(x)

    def score(self, x: Any, y: Any) -> float:
        """The share of the sequences that get the right class.

        Parameters
        ----------
        x, y : arrays or lists
            Sequences and their classes, as for `fit`.
        """
        sequences = self._checked(x)
        labels = _labels_of(y, sequences)
        if (labels.dtype.kind in "US") != (self.classes_.dtype.kind in "US"):
            raise ValueError(
                f"y has labels such as {labels[0].item()!r}, but the model was fitted on such as "
                f"{self.classes_[0].item()!r}. Give text for both, or numbers."
            )
        return float(np.mean(self._predicted_classes(sequences) == labels))

    def _read(self, x: Any) -> Sequences:
        return whole_sequences_of(x)

    def _checked(self, x: Any) -> Sequences:
        sequences = super()._checked(x)
        was_table = self.n_features_in_ != sequences.channels
        shape: tuple[int, ...] = getattr(x, "shape", ())
        if was_table and len(shape) == 2 and shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input, as its table had. If the rows are "
                "sequences of another length, pass them as a list: `list(x)`."
            )
        return sequences


def _warn_of_swapped_axes(x: Sequences) -> None:
    """Other libraries put the channels before the time, which would be fitted without an error."""
    longest = int(x.lengths.max())
    if x.channels > _MOST_CHANNELS_PER_STEP * longest:
        warnings.warn(
            f"x has {x.channels} channels but only {longest} step(s). If its last axis is time, as "
            "in aeon and sktime, pass `x.swapaxes(1, 2)`.",
            stacklevel=3,
        )


def _labels_of(y: Any, x: Sequences) -> np.ndarray:
    """Check that `y` has a class for each sequence of `x`."""
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    given = on_host(y)
    labels = column_or_1d(np.ma.getdata(given), warn=True)
    if len(labels) != len(x.lengths):
        raise ValueError(f"x has {len(x.lengths)} sequence(s), but y has {len(labels)} label(s).")
    missing = np.flatnonzero(is_missing(given))
    if len(missing):
        raise ValueError(f"y is NaN or missing for sequence {missing[0]}. Leave that sequence out.")
    if labels.dtype.kind == "f":
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
    return labels
