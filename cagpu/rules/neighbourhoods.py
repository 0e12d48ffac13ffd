"""The usual neighbourhoods."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from cagpu_backends.operations import Offset

Neighbourhood = tuple[tuple[Offset, int], ...]
"""Offsets with their weights, in reading order."""

SHAPES = ("moore", "vonneumann", "circular")
MOST_AXES = 8
MOST_RADIUS = 500
MOST_NEIGHBOURS = (2 * MOST_RADIUS + 1) ** 2


def neighbourhood_of(weights: np.ndarray) -> Neighbourhood:
    """The non-zero entries of an array with odd sides, as offsets from its middle."""
    offsets = np.argwhere(weights) - np.array(weights.shape) // 2
    return tuple(zip(map(tuple, offsets.tolist()), weights[weights != 0].tolist(), strict=True))


def counting(offsets: Iterable[Offset]) -> Neighbourhood:
    """The neighbourhood that counts each offset once."""
    return tuple((offset, 1) for offset in sorted(offsets))


def digits(offsets: Iterable[Offset], base: int) -> Neighbourhood:
    """The neighbourhood whose sum is a pattern's label: the first offset is the lowest digit."""
    return tuple(sorted((offset, base**place) for place, offset in enumerate(offsets)))


def radius_of(neighbourhood: Neighbourhood) -> int:
    """The greatest distance along any axis."""
    return max((max(map(abs, offset)) for offset, _ in neighbourhood), default=0)


@lru_cache(maxsize=32)
def neighbours(shape: str, radius: int, ndim: int) -> Neighbourhood:
    """The cells of one of the `SHAPES` around a centre, without the centre."""
    if shape not in SHAPES:
        raise ValueError(f"the neighbourhood {shape!r} is not one of {', '.join(SHAPES)}")
    if not 1 <= ndim <= MOST_AXES:
        raise ValueError(f"a rule has 1 to {MOST_AXES} dimensions, not {ndim}")
    if not 1 <= radius <= MOST_RADIUS or (2 * radius + 1) ** ndim > MOST_NEIGHBOURS:
        raise ValueError(
            f"radius {radius} is out of range: it runs from 1 to {MOST_RADIUS}, with "
            f"{MOST_NEIGHBOURS:,} cells at most"
        )
    distances = np.abs(np.indices((2 * radius + 1,) * ndim) - radius)
    if shape == "circular":
        inside = (distances**2).sum(axis=0) <= radius * (radius + 1)  # distance < radius + 1/2
    else:
        inside = (distances.max(axis=0) if shape == "moore" else distances.sum(axis=0)) <= radius
    inside[(radius,) * ndim] = False
    return neighbourhood_of(inside.astype(int))


def shape_of(neighbourhood: Neighbourhood, ndim: int) -> tuple[str, int] | None:
    """The name and radius of a neighbourhood that `neighbours` makes."""
    radius = radius_of(neighbourhood)
    if not radius or (2 * radius + 1) ** ndim > MOST_NEIGHBOURS:
        return None
    return next(((s, radius) for s in SHAPES if neighbours(s, radius, ndim) == neighbourhood), None)


MOORE = neighbours("moore", 1, 2)
VON_NEUMANN = neighbours("vonneumann", 1, 2)
HEXAGONAL = tuple(term for term in MOORE if term[0] not in ((-1, 1), (1, -1)))
