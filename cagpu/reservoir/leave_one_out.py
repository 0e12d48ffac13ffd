"""Choose a ridge by leaving out each sample in turn, which one eigendecomposition does exactly."""

from dataclasses import dataclass

import numpy as np

from cagpu.reservoir.readout import Ridges

# The default ridges, and the least that float32 products can bear, over the mean squared length of
# a sample's centred features.
_RELATIVE_RIDGES = np.logspace(-3, 1, 9)
_LEAST_RELATIVE_RIDGE = 1e-5
# The time goes with the cube of the samples, and the best ridge hardly depends on their number.
_MOST_SAMPLES = 400


@dataclass(frozen=True)
class Choice:
    """A ridge, with what leaving out samples showed."""

    ridge: float
    solvable: float
    """The ridge, or the least that rounding allows if that is more."""
    errors: dict[float, float]
    """The mean squared error of each ridge that was tried."""
    accuracy: float | None
    """With the chosen ridge, how often the largest score was that of the largest target."""


def choose_ridge(products: np.ndarray, targets: np.ndarray, ridges: Ridges | None) -> Choice:
    """The best ridge for samples with the inner `products`, and `targets[sample, output]`.

    Of many samples, some that are spread evenly are used. The intercept has no penalty.
    """
    from scipy import linalg

    count = min(len(targets), _MOST_SAMPLES)
    chosen = np.arange(count) * len(targets) // count
    targets = targets[chosen]
    matrix = centred(products[np.ix_(chosen, chosen)])
    unit = max(matrix.trace() / count, 1)
    least = _LEAST_RELATIVE_RIDGE * unit
    ridges = ridges or Ridges((unit * _RELATIVE_RIDGES).tolist())
    if count == 1:
        return Choice(ridges.median, max(ridges.median, least), errors={}, accuracy=None)

    # This lifts the constant vector above all others, so that it can be left to the intercept.
    values, vectors = linalg.eigh(matrix + 2 * unit, driver="evd", check_finite=False)
    values, vectors = values[:-1].clip(0), vectors[:, :-1]
    projections = vectors.T @ targets
    squares = np.square(vectors)

    def misses(ridge: float) -> np.ndarray:
        """Each sample's target less its prediction by a fit to all the others."""
        inverses = 1 / (values + max(ridge, least))
        return vectors @ (inverses[:, None] * projections) / (squares @ inverses)[:, None]

    errors = {
        ridge: float(np.square(misses(ridge)).sum() / count)
        for ridge in sorted(ridges.candidates, reverse=True)
    }
    best = min(errors, key=errors.__getitem__)
    is_right = (targets - misses(best)).argmax(axis=1) == targets.argmax(axis=1)
    return Choice(best, max(best, least), errors, accuracy=float(is_right.mean()))


def centred(products: np.ndarray) -> np.ndarray:
    """The inner products of samples, as they would be if the features were centred."""
    products = products - products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    return products
