"""The cells that `identify` considers, each as `(lag, *offset)`.

Lag 0 is the frame just before the target.
"""

from collections.abc import Sequence
from itertools import pairwise, product
from typing import Any

from cagpu.rules.checks import checked_offsets
from cagpu.rules.neighbourhoods import MOST_AXES
from cagpu_backends.operations import Offset

MOST_CANDIDATES = 1000
# The radii to try in turn, by dimension.
_DEFAULT_RADII = {1: (2, 4, 8), 2: (1, 2, 3), 3: (1, 2)}


def check_candidates(candidates: Sequence[Any], lags: int, ndim: int | None) -> list[Offset]:
    """Check a user's candidates, which start with their lag only if there are several lags."""
    given = checked_offsets(candidates, "candidates")
    if len(given) > MOST_CANDIDATES:
        raise ValueError(
            f"There are {len(given):,} candidates, and the limit is {MOST_CANDIDATES:,}."
        )
    with_lags = [offset if lags > 1 else (0, *offset) for offset in given]
    space_axes = len(with_lags[0]) - 1
    has_right_axes = space_axes == ndim if ndim else space_axes >= 1
    if not has_right_axes or not all(0 <= lag < lags for lag, *_ in with_lags):
        lag_part = f"how far back it lies, from 0 to {lags - 1}, then " if lags > 1 else ""
        raise ValueError(
            f"Each candidate must be {lag_part}a number for each space axis, unlike {given[-1]}."
        )
    return with_lags


def box(radius: int, ndim: int, lags: int) -> list[Offset]:
    """The cells within a radius along every axis, nearest first."""
    if ndim > MOST_AXES or lags * (2 * radius + 1) ** ndim > MOST_CANDIDATES:
        raise ValueError(
            f"Radius {radius} in {ndim} dimensions with {lags} lag(s) makes more than "
            f"{MOST_CANDIDATES:,} candidates. Use a smaller radius, list candidates, or pass ndim "
            "if some axes are a batch."
        )
    side = range(-radius, radius + 1)
    cells = product(range(lags), *[side] * ndim)
    return sorted(cells, key=lambda cell: (sum(n * n for n in cell), cell))


def widening_boxes(ndim: int, lags: int) -> list[list[Offset]]:
    """The sets of candidates to try in turn, if the user gives none.

    Each begins with the cells of the one before, so that a model's cells keep their numbers.
    """
    boxes = [box(radius, ndim, lags) for radius in _DEFAULT_RADII.get(ndim, (1,))]
    for inner, outer in pairwise(boxes):
        outer.sort(key=lambda cell: cell not in inner)
    return boxes


def nearest_cells(ndim: int, lags: int, most: int) -> list[Offset]:
    """The candidates of the methods that count every pattern, if the user gives none."""
    if ndim not in _DEFAULT_RADII:
        return box(1, ndim, lags)
    # These fill a disc in two dimensions, and a ball in three.
    round_number = 21 if ndim == 2 else 19
    return box(_DEFAULT_RADII[ndim][-1], ndim, lags)[: min(most, round_number)]
