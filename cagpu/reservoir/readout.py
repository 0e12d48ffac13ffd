"""Ridge regression with an unpenalised intercept.

Sums over samples of bits are exact counts on the device. The solve is in float64, there too if the
backend can. Weights are `[feature, output]`, with the intercepts as a last row.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from cagpu.arrays import moved_to, to_numpy
from cagpu_backends.dispatch import backend_of
from cagpu_backends.memory import require_memory
from cagpu_backends.protocol import Array, Backend

# Bits of the fixed-point form in which real targets join the Gram matrix.
_TARGET_BITS = 48
# Bits that become floats at a time on the CPU, to stay in cache.
_CPU_BLOCK = 1 << 16


def solver_for(backend: Backend) -> Backend:
    """The backend that holds a regression's matrices and solves it: the same one, or the host."""
    return backend if backend.solves_on_device else backend_of()


def apply_weights(backend: Backend, features: Array, weights: Array) -> Array:
    """The predictions `[sample, output]` for `features[sample, feature]`, in float64."""
    block = _CPU_BLOCK if backend.xp is np else backend.chunk_cells // 8
    rows = max(1, block // features.shape[1])
    with backend.precise():
        weights = backend.asarray(weights)
        parts = [
            features[start : start + rows].astype(np.float64) @ weights[:-1]
            for start in range(0, len(features), rows)
        ]
        return backend.xp.concatenate(parts) + weights[-1]


class Primal:
    """Samples kept as the sums of the normal equations, whose size does not grow with them.

    With `X` for the features and a last column of ones, and `Y` for the targets:

    Attributes
    ----------
    gram : int array of shape (features + 1, features + 1)
        `X.T @ X`, of which only the lower triangle is valid.
    cross : array of shape (features + 1, outputs)
        `X.T @ Y`.
    squares : array of shape (outputs,)
        The sums of the squares of `Y`, on the host.
    """

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.solver = solver_for(backend)
        self.samples = 0
        self.gram: Array = None
        self.cross: Array = 0
        self.squares: Array = 0

    def add(self, features: Array, targets: np.ndarray) -> None:
        """Take in `features[sample, feature]` and `targets[sample, output]`."""
        backend = self.backend
        # With the targets written in bits, one Gram matrix holds `X.T @ Y` as well.
        target_bits, place_values = _fixed_point(targets)
        ones = np.ones(len(targets), np.uint8)
        more_columns = backend.asarray(np.column_stack([ones, target_bits]))
        columns = backend.xp.concatenate([features, more_columns], axis=1)
        products = moved_to(self.solver, backend.gram(columns))
        size = features.shape[1] + 1
        self._accumulate(
            samples=len(targets),
            gram=products[:size, :size],
            cross=products[size:, :size].T @ self.solver.asarray(place_values),
            squares=np.square(targets).sum(axis=0),
        )

    def merge(self, other: "Primal") -> None:
        """Take in the samples of another."""
        self._accumulate(other.samples, other.gram, other.cross, other.squares)

    def _accumulate(self, samples: int, gram: Array, cross: Array, squares: np.ndarray) -> None:
        self.samples += samples
        self.cross = self.cross + cross
        self.squares = self.squares + squares
        if self.gram is None:
            self.gram = gram
            return
        if self.samples >= 1 << 31 and self.gram.dtype == np.int32:
            self.gram = self.gram.astype(np.int64)
        self.gram += gram

    def solve(self, ridge: float) -> Array:
        """The best weights. Centring features and targets keeps the intercept out of the ridge."""
        xp = self.solver.xp
        feature_sums = self.gram[-1, :-1].astype(float)
        target_means = self.cross[-1] / self.samples

        def centred_gram() -> Array:
            lower = self.gram[:-1, :-1].astype(float)
            return _add_outer_square(self.solver, lower, feature_sums, -1 / self.samples)

        centred_cross = self.cross[:-1] - xp.outer(feature_sums, target_means)
        weights = solve_ridge(self.solver, centred_gram, centred_cross, ridge)
        intercepts = target_means - feature_sums @ weights / self.samples
        return xp.vstack([weights, intercepts])

    def squared_errors(self, weights: Array) -> np.ndarray:
        """For each output, the sum of the squares of `X @ weights - Y`, multiplied out."""
        beyond_squares = weights * (self._gram_times(weights) - 2 * self.cross)
        return self.squares + to_numpy(beyond_squares.sum(axis=0))

    def _gram_times(self, weights: Array) -> Array:
        lower = self.solver.xp.tril(self.gram).astype(float)
        return lower @ weights + lower.T @ weights - lower.diagonal()[:, None] * weights


class RealPrimal(Primal):
    """As `Primal`, for features that are real numbers. Their sums are in float64."""

    def add(self, features: Array, targets: np.ndarray) -> None:
        """Take in `features[sample, feature]` and `targets[sample, output]`."""
        backend = self.backend
        with backend.precise():
            more_columns = backend.asarray(np.vstack([np.ones(len(targets)), targets.T]))
            columns = backend.xp.concatenate([features.T, more_columns])
            products = moved_to(self.solver, columns @ columns.T)
        size = features.shape[1] + 1
        self._accumulate(
            samples=len(targets),
            gram=products[:size, :size],
            cross=products[:size, size:].copy(),
            squares=np.square(targets).sum(axis=0),
        )

    def _gram_times(self, weights: Array) -> Array:
        return self.gram @ weights  # both triangles are valid


class Dual:
    """Samples kept as they are, for the dual form: smaller where they are fewer than features."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.solver = solver_for(backend)
        self.samples = 0
        self.bits: list[Array] = []
        self.targets: list[np.ndarray] = []

    def add(self, bits: Array, targets: np.ndarray) -> None:
        """Take in `bits[sample, feature]` and `targets[sample, output]`."""
        self.samples += len(targets)
        self.bits.append(bits)
        self.targets.append(targets)

    def merge(self, other: "Dual") -> None:
        """Take in the samples of another."""
        for bits, targets in zip(other.bits, other.targets, strict=True):
            self.add(bits, targets)

    def solve(self, ridge: float) -> Array:
        """The best weights: a sum of the samples, each times its dual coefficient."""
        solver = self.solver
        xp = solver.xp
        by_feature = self.backend.xp.concatenate(self.bits).T
        targets = solver.asarray(np.concatenate(self.targets))
        target_means = targets.mean(axis=0)

        # The inner products of the samples, as they would be if the features were centred.
        products = xp.tril(moved_to(solver, self.backend.gram(by_feature))).astype(float)
        products += xp.tril(products, -1).T
        products -= products.mean(axis=0)
        products -= products.mean(axis=1, keepdims=True)
        duals = solve_ridge(solver, products.copy, targets - target_means, ridge)

        # One more column of coefficients gives the features' means in the same pass.
        averaging = xp.full(self.samples, 1 / self.samples)
        coefficients = xp.column_stack([duals - duals.mean(axis=0), averaging])
        no_intercepts = xp.zeros(coefficients.shape[1])
        sums = self._apply(by_feature, xp.vstack([coefficients, no_intercepts]))
        weights, feature_means = sums[:, :-1], sums[:, -1]
        return xp.vstack([weights, target_means - feature_means @ weights])

    def squared_errors(self, weights: Array) -> np.ndarray:
        """For each output, the sum of the squares of the predictions' errors."""
        errors = [
            to_numpy(self._apply(bits, weights)) - targets
            for bits, targets in zip(self.bits, self.targets, strict=True)
        ]
        return np.square(np.concatenate(errors)).sum(axis=0)

    def _apply(self, bits: Array, weights: Array) -> Array:
        """`apply_weights`, with the result on the solver."""
        return moved_to(self.solver, apply_weights(self.backend, bits, weights))


Samples = TypeVar("Samples", Primal, Dual)


@dataclass(frozen=True)
class Ridges:
    """The ridge penalties to choose from, which are tried from the largest down."""

    candidates: Sequence[float]
    stop_early: bool = False
    """Whether to stop once two in a row are worse than the best."""

    @property
    def median(self) -> float:
        """The one to take if there is nothing to judge by."""
        return sorted(self.candidates)[len(self.candidates) // 2]


@dataclass(frozen=True)
class Readout:
    """A solved regression."""

    weights: np.ndarray
    ridge: float
    errors: dict[float, float]
    """The mean squared error on the held-out samples, for each ridge that was tried."""


def solve_readout(training: Samples, held_out: Samples, ridges: Ridges) -> Readout:
    """Choose a ridge on the held-out samples, then solve for all. With none, take the median."""
    if not held_out.samples:
        return Readout(to_numpy(training.solve(ridges.median)), ridges.median, errors={})

    trials = try_ridges(training, held_out, ridges)
    errors = {ridge: float(trial.errors.sum()) for ridge, trial in trials.items()}
    best = min(errors, key=errors.__getitem__)
    training.merge(held_out)
    return Readout(to_numpy(training.solve(best)), best, errors)


class Trial(NamedTuple):
    """Weights for the training samples, and each output's mean squared error on the held-out."""

    weights: Array
    errors: np.ndarray


def try_ridge(training: Samples, held_out: Samples, ridge: float) -> Trial:
    """Solve with one ridge, and judge it on the held-out samples."""
    weights = training.solve(ridge)
    return Trial(weights, held_out.squared_errors(weights) / held_out.samples)


def try_ridges(training: Samples, held_out: Samples, ridges: Ridges) -> dict[float, Trial]:
    """As `try_ridge`, for one after another."""
    trials = {}
    totals = []
    for ridge in sorted(ridges.candidates, reverse=True):
        trials[ridge] = try_ridge(training, held_out, ridge)
        totals.append(trials[ridge].errors.sum())
        if ridges.stop_early and min(totals[-2:]) > min(totals):
            break
    return trials


def require_room(backend: Backend, size: int) -> None:
    """Refuse a regression whose matrices, of `size` rows and columns, would not fit the memory."""
    what = f"A readout of size {size:,}"
    remedy = "Use fewer generations or cells."
    matrix_bytes = 8 * size**2
    # The host must have room even beside a device, since it takes over a singular matrix.
    require_memory(backend_of(), 3 * matrix_bytes, what, remedy)
    if backend.solves_on_device:
        require_memory(backend, 4 * matrix_bytes, what, remedy)


def _add_outer_square(solver: Backend, lower: Array, vector: Array, factor: float) -> Array:
    """Add `factor * outer(vector, vector)` to the lower triangle of a matrix, in place."""
    if solver.is_host:  # BLAS needs no second matrix
        from scipy.linalg import blas

        return blas.dsyr(factor, vector, a=lower.T, overwrite_a=True).T
    lower += solver.xp.outer(factor * vector, vector)
    return lower


def solve_ridge(
    solver: Backend, new_matrix: Callable[[], Array], right: Array, ridge: float
) -> Array:
    """Solve `(matrix + ridge * I) @ w = right` for a symmetric matrix, from its lower triangle.

    Each attempt overwrites the matrix, so `new_matrix` makes it afresh. Cholesky's method is tried
    first. Without a ridge, or with one that is lost in rounding, the host's pseudo-inverse is used.
    """
    weights = solver.solve_positive(new_matrix(), right, shift=ridge) if ridge else None
    if weights is not None:
        return weights
    return solver.asarray(_solve_singular(to_numpy(new_matrix()), to_numpy(right), ridge))


def _solve_singular(matrix: np.ndarray, right: np.ndarray, ridge: float) -> np.ndarray:
    """As `solve_ridge`, leaving out the eigenvalues that are only rounding."""
    from scipy import linalg

    values, vectors = linalg.eigh(
        matrix.T, lower=False, overwrite_a=True, check_finite=False, driver="evd"
    )
    rounding = max(values[-1], 1) * len(values) * np.finfo(float).eps
    is_kept = values > rounding
    basis = vectors[:, is_kept]
    return basis @ (basis.T @ right / (values[is_kept, None] + ridge))


def _fixed_point(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bits `[sample, digit]` and place values `[digit, output]` whose product is the targets.

    Targets of 0 and 1 are their own bits. Others are written in two's complement.
    """
    identity = np.eye(targets.shape[1])
    if ((targets == 0) | (targets == 1)).all():
        return targets.astype(np.uint8), identity

    _, exponents = np.frexp(np.abs(targets).max(axis=0))
    # One bit is left for the sign, and one for rounding up.
    units = np.ldexp(1.0, exponents + 2 - _TARGET_BITS)
    integers = np.rint(targets / units).astype("<i8", order="C")
    as_bytes = integers[..., None].view(np.uint8)
    bits = np.unpackbits(as_bytes, axis=-1, count=_TARGET_BITS, bitorder="little")
    powers = 2.0 ** np.arange(_TARGET_BITS)
    powers[-1] = -powers[-1]
    return bits.reshape(len(targets), -1), np.kron(identity * units, powers[:, None])
