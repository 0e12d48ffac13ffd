"""The recipe for whole sequences: a pooled ring, standard scores, and ridge regression."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cagpu.arrays import moved_to, to_numpy
from cagpu.reservoir.fitted import Advance, Fitted, attributes_of, require_room_for_states
from cagpu.reservoir.leave_one_out import Choice, centred, choose_ridge
from cagpu.reservoir.passes import chunks_of, select_rows
from cagpu.reservoir.pooling import PooledRing
from cagpu.reservoir.readout import (
    Readout,
    RealPrimal,
    Ridges,
    require_room,
    solve_ridge,
    solver_for,
)
from cagpu.reservoir.sequences import Sequences, one_sequence
from cagpu.reservoir.targets import TargetForm
from cagpu.reservoir.training import group_outputs, join_readouts
from cagpu_backends.protocol import Array, Backend

# Standard scores are clipped here, so that a cell that is seldom 1 cannot outweigh the others.
_MOST_DEVIATIONS = 2
# Added to each standard deviation, which may be 0. Features lie between 0 and 1.
_LEAST_DEVIATION = 1e-3
# The sequences whose features are in memory at once, if there are more sequences than features.
_CHUNK_SEQUENCES = 2048


@dataclass(frozen=True, eq=False)
class PooledModel(Fitted):
    """A pooled ring, with the scaling of its features and their readout.

    Attributes
    ----------
    means, scales : float32 arrays of shape (features,)
        The readout sees `(feature - mean) * scale`, clipped.
    accuracy : float, optional
        For classes, the share of the training sequences that were right when they were left out.
    """

    ring: PooledRing
    means: np.ndarray
    scales: np.ndarray
    target_form: TargetForm | None = None
    readout: Readout | None = None
    accuracy: float | None = None

    @classmethod
    def fit(
        cls,
        ring: PooledRing,
        x: Sequences,
        targets: np.ndarray | None,
        target_form: TargetForm | None,
        ridges: Ridges | None,
        rng: np.random.Generator,
    ) -> Self:
        """Scale the features on `x`, and learn any `targets[sequence, output]` that are not NaN.

        Without `ridges`, they are chosen to suit the features.
        """
        backend, count = x.backend, len(x.lengths)
        in_memory = count if count <= ring.features else min(count, _CHUNK_SEQUENCES)
        require_room_for_states(backend, in_memory, 4 * ring.features)
        require_room(backend, min(count, ring.features))
        sample, features = _joined(backend, ring.features_of(x, rng.permutation(count)[:in_memory]))
        means, scales = _scaling_for(features)
        model = cls(ring, means, scales)
        if targets is None or target_form is None:
            return model

        features = model._standardised(backend, features)
        groups = group_outputs(targets)
        trained = [model._train(x, targets[:, each], sample, features, ridges) for each in groups]
        readouts, choices = zip(*trained, strict=True)
        accuracy = None if target_form.classes is None else choices[0].accuracy
        readout = join_readouts(readouts, groups)
        return replace(model, target_form=target_form, readout=readout, accuracy=accuracy)

    def _train(
        self,
        x: Sequences,
        targets: np.ndarray,
        sample: np.ndarray,
        features: Array,
        ridges: Ridges | None,
    ) -> tuple[Readout, Choice]:
        """Learn outputs that are known for the same sequences. The `sample` has its `features`."""
        backend = x.backend
        is_known = ~np.isnan(targets[:, 0])
        known = np.flatnonzero(is_known)
        if len(sample) == len(targets):
            features = select_rows(backend, features, is_known[sample])
            sample = sample[is_known[sample]]
        elif not is_known.all():
            sample, features = _joined(backend, self._features_of(x, known[:_CHUNK_SEQUENCES]))

        products = to_numpy(features @ features.T).astype(float)
        choice = choose_ridge(products, targets[sample], ridges)
        if len(sample) == len(known):
            weights = _solve_dual(backend, features, products, targets[sample], choice.solvable)
        else:
            weights = self._solve_primal(x, known, targets, choice.solvable)
        return Readout(weights, choice.ridge, choice.errors), choice

    def _solve_primal(
        self, x: Sequences, known: np.ndarray, targets: np.ndarray, ridge: float
    ) -> np.ndarray:
        """The weights for the `known` sequences, in memory that does not grow with them."""
        sums = RealPrimal(x.backend)
        for chunk in chunks_of(known, _CHUNK_SEQUENCES):
            order, features = _joined(x.backend, self._features_of(x, chunk))
            sums.add(features, targets[order])
        return to_numpy(sums.solve(ridge))

    @property
    def channels(self) -> int:
        return len(self.ring.taps.middles)

    @property
    def width(self) -> int:
        return self.ring.features

    def transform(self, x: Sequences) -> Any:
        require_room_for_states(x.backend, len(x.lengths), 4 * self.width)
        features = _in_order(x.backend, self._features_of(x, np.arange(len(x.lengths))))
        return x.hand_back(features[0] if x.form == "single" else features)

    def scores(self, x: Sequences) -> Array:
        assert self.readout
        backend = x.backend
        batches = self._features_of(x, np.arange(len(x.lengths)))
        with backend.precise():
            weights, intercepts = map(backend.asarray, np.split(self.readout.weights, [-1]))
            sums = ((batch, features.astype(float) @ weights) for batch, features in batches)
            return _in_order(backend, sums) + intercepts

    def start(self, backend: Backend) -> Advance:
        pieces = []

        def advance(values: np.ndarray) -> np.ndarray:
            # The middle of the sequence moves, so all of it is counted again.
            pieces.append(np.array(values))
            return to_numpy(self.scores(one_sequence(np.concatenate(pieces), backend)))

        return advance

    def attributes(self) -> dict[str, Any]:
        assert self.readout
        of_classes = {} if self.accuracy is None else {"held_out_score_": self.accuracy}
        return attributes_of(self.readout) | of_classes

    def _features_of(self, x: Sequences, chosen: np.ndarray) -> Iterator[tuple[np.ndarray, Array]]:
        """As `PooledRing.features_of`, but as the readout sees them."""
        for batch, features in self.ring.features_of(x, chosen):
            yield batch, self._standardised(x.backend, features)

    def _standardised(self, backend: Backend, features: Array) -> Array:
        """Clipped standard scores. The argument may not be used again."""
        features -= backend.asarray(self.means)
        features *= backend.asarray(self.scales)
        return features.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)


def _joined(
    backend: Backend, batches: Iterator[tuple[np.ndarray, Array]]
) -> tuple[np.ndarray, Array]:
    """The sequences of some batches, and their rows, in one order."""
    sequences, rows = zip(*batches, strict=True)
    return np.concatenate(sequences), backend.xp.concatenate(rows)


def _in_order(backend: Backend, batches: Iterator[tuple[np.ndarray, Array]]) -> Array:
    """The rows of batches that hold all sequences, in the order of those sequences."""
    sequences, rows = _joined(backend, batches)
    return rows.take(backend.asarray(np.argsort(sequences)), axis=0)


def _scaling_for(features: Array) -> tuple[np.ndarray, np.ndarray]:
    """The means of `features[sequence, feature]`, and the factors that give them unit variance."""
    means = features.mean(axis=0)
    variances = to_numpy(((features - means) ** 2).mean(axis=0))
    return to_numpy(means), 1 / (np.sqrt(variances) + _LEAST_DEVIATION)


def _solve_dual(
    backend: Backend, features: Array, products: np.ndarray, targets: np.ndarray, ridge: float
) -> np.ndarray:
    """The weights as a sum of the sequences' features, whose inner `products` are given."""
    solver = solver_for(backend)
    target_means = targets.mean(axis=0)
    matrix = solver.asarray(centred(products))
    duals = to_numpy(
        solve_ridge(solver, matrix.copy, solver.asarray(targets - target_means), ridge)
    )
    duals -= duals.mean(axis=0)

    # One more column of coefficients gives the features' means in the same pass.
    coefficients = np.column_stack([duals, np.full(len(duals), 1 / len(duals))])
    sums = to_numpy(features.T @ moved_to(backend, coefficients.astype(np.float32))).astype(float)
    weights, feature_means = sums[:, :-1], sums[:, -1]
    return np.vstack([weights, target_means - feature_means @ weights])
