"""Ridge regression on bits, with an unpenalised intercept.

Sums over samples are exact counts on the device. The solve is in float64 on the host, so every
backend gets the same weights.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from cagpu_backends.protocol import Array, Backend

# Bits of the fixed-point form in which real targets join the Gram matrix.
_TARGET_BITS = 48
# Bits that become floats at a time on the CPU, to stay in cache.
_BLOCK = 1 << 16


def weighted(backend: Backend, bits: Array, weights: np.ndarray) -> np.ndarray:
    """The predictions for `[sample, feature]`. The last row of weights is the intercept."""
    xp = backend.xp
    rows = max(1, (_BLOCK if backend.xp is np else backend.chunk_cells // 8) // bits.shape[1])
    with backend.precise():
        matrix = backend.asarray(weights[:-1])
        parts = [
            bits[start : start + rows].astype(np.float64) @ matrix
            for start in range(0, len(bits), rows)
        ]
        return backend.to_numpy(xp.concatenate(parts)) + weights[-1]


class Moments:
    """The sums of products of features, a constant 1 and targets, over any number of samples."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.samples = backend, 0
        self.gram: Array = None
        """On and below its diagonal."""
        self.cross: Array = 0
        self.squares = 0.0

    def add(self, bits: Array, targets: np.ndarray) -> None:
        backend, size = self.backend, bits.shape[1] + 1
        digits, worths = _fixed_point(targets)
        extra = backend.asarray(np.column_stack([np.ones(len(targets), np.uint8), digits]))
        products = backend.to_numpy(backend.gram(backend.xp.concatenate([bits, extra], axis=1)))
        self._include(
            len(targets),
            products[:size, :size],
            products[size:, :size].T @ worths,
            np.square(targets).sum(),
        )

    def merge(self, other: "Moments") -> None:
        self._include(other.samples, other.gram, other.cross, other.squares)

    def _include(self, samples: int, gram: np.ndarray, cross: np.ndarray, squares: float) -> None:
        self.samples = self.samples + samples
        self.cross = self.cross + cross
        self.squares = self.squares + squares
        if self.gram is None:
            self.gram = gram
        else:
            self.gram = self.gram.astype(
                np.int32 if self.samples < 1 << 31 else np.int64, copy=False
            )
            self.gram += gram

    def solve(self, ridge: float) -> np.ndarray:
        from scipy.linalg import blas

        sums, mean = self.gram[-1, :-1].astype(float), self.cross[-1] / self.samples

        def centred() -> np.ndarray:
            return blas.dsyr(
                -1 / self.samples, sums, a=self.gram[:-1, :-1].astype(float).T, overwrite_a=True
            )

        weights = _solved(centred, self.cross[:-1] - np.outer(sums, mean), ridge)
        return np.vstack([weights, mean - sums @ weights / self.samples])

    def squared_error(self, weights: np.ndarray) -> float:
        lower = np.tril(self.gram)
        fitted = 2 * np.vdot(weights, lower @ weights) - np.vdot(
            weights, lower.diagonal()[:, None] * weights
        )
        return float(self.squares - 2 * np.vdot(weights, self.cross) + fitted)


class Examples:
    """The samples themselves, for the dual form: smaller where they are fewer than the features."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.samples = backend, 0
        self.bits: list[Array] = []
        self.targets: list[np.ndarray] = []

    def add(self, bits: Array, targets: np.ndarray) -> None:
        self.samples += len(targets)
        self.bits.append(bits)
        self.targets.append(targets)

    def merge(self, other: "Examples") -> None:
        for bits, targets in zip(other.bits, other.targets, strict=True):
            self.add(bits, targets)

    def solve(self, ridge: float) -> np.ndarray:
        backend, targets = self.backend, np.concatenate(self.targets)
        columns, mean = backend.xp.concatenate(self.bits).T, targets.mean(axis=0)
        kernel = np.tril(backend.to_numpy(backend.gram(columns))).astype(float)
        kernel += np.tril(kernel, -1).T
        kernel -= kernel.mean(axis=0)
        kernel -= kernel.mean(axis=1, keepdims=True)
        duals = _solved(kernel.T.copy, targets - mean, ridge)
        # One more column gives the features' means.
        both = np.column_stack(
            [duals - duals.mean(axis=0), np.full(self.samples, 1 / self.samples)]
        )
        sums = weighted(backend, columns, np.vstack([both, np.zeros(both.shape[1])]))
        return np.vstack([sums[:, :-1], mean - sums[:, -1] @ sums[:, :-1]])

    def squared_error(self, weights: np.ndarray) -> float:
        pairs = zip(self.bits, self.targets, strict=True)
        return sum(
            float(np.square(weighted(self.backend, bits, weights) - y).sum()) for bits, y in pairs
        )


@dataclass(frozen=True)
class Solution:
    weights: np.ndarray
    ridge: float
    errors: dict[float, float]
    """The mean squared error on the held-out samples, for each ridge that was tried."""


def best_fit(
    training: Any, held_out: Any, ridges: Sequence[float], *, stop_early: bool
) -> Solution:
    """Choose a ridge on held-out samples, then fit on all. Both are `Moments`, or `Examples`."""
    errors: dict[float, float] = {}
    if held_out.samples:
        for ridge in sorted(ridges, reverse=True):
            errors[ridge] = held_out.squared_error(training.solve(ridge)) / held_out.samples
            if stop_early and min(errors.values()) not in list(errors.values())[-2:]:
                break
        training.merge(held_out)
    ridge = min(errors, key=errors.__getitem__) if errors else sorted(ridges)[len(ridges) // 2]
    return Solution(training.solve(ridge), ridge, errors)


def _solved(matrix: Callable[[], np.ndarray], right: np.ndarray, ridge: float) -> np.ndarray:
    """Solve `(matrix + ridge) w = right` from the upper triangle, which is overwritten."""
    from scipy import linalg

    if ridge:
        square = matrix()
        square[np.diag_indices_from(square)] += ridge
        with suppress(linalg.LinAlgError):  # a ridge that is lost in rounding
            return linalg.cho_solve(
                linalg.cho_factor(square, overwrite_a=True, check_finite=False),
                right,
                check_finite=False,
            )
    values, vectors = linalg.eigh(
        matrix(), lower=False, overwrite_a=True, check_finite=False, driver="evd"
    )
    kept = values > max(values[-1], 1) * len(values) * np.finfo(float).eps
    return vectors[:, kept] @ (vectors[:, kept].T @ right / (values[kept, None] + ridge))


def _fixed_point(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bits `[sample, digit]` and worths `[digit, output]` whose product is the targets."""
    outputs = np.eye(targets.shape[1])
    if ((targets == 0) | (targets == 1)).all():
        return targets.astype(np.uint8), outputs
    units = np.ldexp(1.0, np.frexp(np.abs(targets).max(axis=0))[1] + 2 - _TARGET_BITS)
    numbers = np.rint(targets / units).astype("<i8", order="C")[..., None].view(np.uint8)
    digits = np.unpackbits(numbers, axis=-1, count=_TARGET_BITS, bitorder="little")
    places = np.append(2.0 ** np.arange(_TARGET_BITS - 1), [-(2.0 ** (_TARGET_BITS - 1))])
    return digits.reshape(len(targets), -1), np.kron(outputs * units, places[:, None])
