"""What `ReCA` and `ReCAClassifier` share: scikit-learn's conventions around a fitted model."""

from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from cagpu.arrays import to_numpy
from cagpu.files import PathLike
from cagpu.reservoir import storing
from cagpu.reservoir.fitted import Fitted
from cagpu.reservoir.parameters import require_bits
from cagpu.reservoir.sequences import Sequences, is_list_of_sequences
from cagpu.reservoir.targets import TargetForm
from cagpu.seeds import Seed


def _may_have_classes(estimator: "Estimator") -> bool:
    if hasattr(estimator, "coef_") and not hasattr(estimator, "classes_"):
        raise AttributeError("It was fitted on numbers, which `predict` gives.")
    return True


class Estimator(TransformerMixin, BaseEstimator, ABC):
    """A reservoir whose `fit` leaves a `Fitted`."""

    stored_as: ClassVar[str]
    """The public class, as a file names it."""
    seed: Seed

    # scikit-learn takes every argument for metadata unless it is called X.
    __metadata_request__fit: ClassVar = {"x": UNUSED}
    __metadata_request__predict: ClassVar = {"x": UNUSED}
    __metadata_request__decision_function: ClassVar = {"x": UNUSED}
    __metadata_request__transform: ClassVar = {"x": UNUSED}
    __metadata_request__score: ClassVar = {"x": UNUSED}

    @available_if(_may_have_classes)
    def decision_function(self, x: Any) -> Any:
        """Return each class's score or, of two classes, the second's less the first's.

        Parameters
        ----------
        x : array or list
            Sequences, as for `fit`.

        Returns
        -------
        array or list
            Shaped like the labels, with a last axis of classes unless there are two.
        """
        target_form = self._require_targets()
        sequences = self._checked(x)
        return target_form.decisions(sequences, self._scores(sequences))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns that `transform` gives, as `set_output` needs.

        Parameters
        ----------
        input_features : list of str, optional
            scikit-learn passes this. The names do not depend on it.
        """
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{i}" for i in range(self._require_fitted().width)], object)

    @property
    def notes(self) -> dict[str, Any]:
        """Empty after each fit, and yours to fill with JSON values, which `save` keeps."""
        self._require_fitted()
        return self._notes

    @notes.setter
    def notes(self, notes: dict[str, Any]) -> None:
        self._notes = notes

    def save(self, path: PathLike) -> None:
        """Write the fitted model, with all that its seed drew, whole or not at all.

        Parameters
        ----------
        path : str or path
            The file, which is a `.npz` archive whatever its name.
        """
        names = getattr(self, "feature_names_in_", None)
        stored = storing.Stored(
            estimator=self.stored_as,
            parameters=self.get_params(deep=False),
            model=self._require_fitted(),
            column_count=self.n_features_in_,
            column_names=None if names is None else names.tolist(),
            notes=self.notes,
        )
        storing.save(path, stored)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a saved model. This runs no code from the file.

        Parameters
        ----------
        path : str or path
            A file that `save` wrote.
        """
        stored = storing.load(path)
        if stored.estimator != cls.stored_as:
            raise ValueError(
                f"{path}: it holds a {stored.estimator}, so read it with {stored.estimator}.load."
            )
        return cls._restored(stored)

    @classmethod
    def _restored(cls, stored: storing.Stored) -> Self:
        estimator = cls(**stored.parameters)
        estimator._set_fitted(stored.model, x=None, column_count=stored.column_count)
        if stored.column_names:
            estimator.feature_names_in_ = np.array(stored.column_names, object)
        estimator.notes = stored.notes
        return estimator

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = []
        # Without a whole number for a seed, each fit draws another ring.
        tags.non_deterministic = not isinstance(self.seed, Integral)
        return tags

    @abstractmethod
    def _read(self, x: Any) -> Sequences:
        """Lay a user's `x` end to end, as this estimator understands its axes."""

    def _set_fitted(self, fitted: Fitted, x: Any, column_count: int) -> None:
        """Replace all that an earlier fit left. `x` gives the names of any columns."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._fitted = fitted
        self._notes = {}
        for frame in _frames_in(x)[:1]:
            validate_data(self, frame, skip_check_array=True)
        self.n_features_in_ = column_count
        if fitted.target_form:
            for name, value in fitted.attributes().items():
                setattr(self, name, value)
            if fitted.target_form.classes is not None:
                self.classes_ = fitted.target_form.classes

    def _checked(self, x: Any) -> Sequences:
        """Read `x`, and refuse it unless it is like the training data."""
        fitted = self._require_fitted()
        if hasattr(self, "feature_names_in_"):
            for frame in _frames_in(x):
                validate_data(self, frame, reset=False, skip_check_array=True)
        sequences = self._read(x)
        if sequences.channels != fitted.channels:
            raise ValueError(
                f"X has {sequences.channels} features, but {type(self).__name__} is expecting "
                f"{fitted.channels} features as input: x has {sequences.channels} channel(s), but "
                f"the model was fitted on {fitted.channels}. Reshape your data so that the "
                "channels are its last axis."
            )
        if fitted.takes_bits:
            require_bits(sequences)
        return sequences

    def _scores(self, sequences: Sequences) -> Any:
        with sequences.backend.active():
            return self._fitted.scores(sequences)

    def _predict(self, x: Any) -> Any:
        target_form = self._require_targets()
        sequences = self._checked(x)
        return target_form.predictions(sequences, self._scores(sequences))

    def _transform(self, x: Any) -> Any:
        sequences = self._checked(x)
        with sequences.backend.active():
            return self._fitted.transform(sequences)

    def _predicted_classes(self, sequences: Sequences) -> np.ndarray:
        """The class of each step or sequence, on the host."""
        return self.classes_[to_numpy(self._scores(sequences)).argmax(axis=1)]

    def _require_fitted(self) -> Fitted:
        if not hasattr(self, "_fitted"):
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet; call fit(x, y) first."
            )
        return self._fitted

    def _require_targets(self) -> TargetForm:
        target_form = self._require_fitted().target_form
        if not target_form:
            raise NotFittedError(
                f"This {type(self).__name__} was fitted without targets; call fit(x, y) first."
            )
        return target_form


def _frames_in(x: Any) -> list[Any]:
    """The DataFrames among a user's inputs."""
    parts = x if is_list_of_sequences(x) else [x]
    return [part for part in parts if hasattr(part, "columns")]


def require_same_columns(x: Any) -> None:
    """Refuse a list of DataFrames whose columns differ, even if only in their order."""
    names = [list(frame.columns) for frame in _frames_in(x)]
    for own in names[1:]:
        if own != names[0]:
            raise ValueError(
                f"The tables of x have the columns {names[0]} and {own}; give them all the same, "
                "in one order."
            )
