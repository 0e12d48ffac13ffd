"""Neighbourhoods: the cells that a rule reads, each with its weight in a sum."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from cagpu_backends.operations import Offset

Neighbourhood = tuple[tuple[Offset, int], ...]
"""Offsets with their weights, in reading order."""

NAMES = ("moore", "vonneumann", "circular")
MOST_AXES = 8
MOST_RADIUS = 500
MOST_NEIGHBOURS = (2 * MOST_RADIUS + 1) ** 2


def neighbourhood_of(weights: np.ndarray) -> Neighbourhood:
    """The non-zero entries of an array with odd sides, as offsets from its middle."""
    offsets = np.argwhere(weights) - np.array(weights.shape) // 2
    non_zero = weights[weights != 0]
    return tuple(zip(map(tuple, offsets.tolist()), non_zero.tolist(), strict=True))


def counting(offsets: Iterable[Offset]) -> Neighbourhood:
    """The neighbourhood that counts each offset once."""
    return tuple((offset, 1) for offset in sorted(offsets))


def digits(offsets: Iterable[Offset], base: int) -> Neighbourhood:
    """The neighbourhood whose sum reads the cells as one number, the first offset lowest.

    That number is called the label of the pattern.
    """
    return tuple(sorted((offset, base**place) for place, offset in enumerate(offsets)))


def radius_of(neighbourhood: Neighbourhood) -> int:
    """The greatest distance from the centre along any axis."""
    return max((max(map(abs, offset)) for offset, _ in neighbourhood), default=0)


@lru_cache(maxsize=32)
def neighbours(name: str, radius: int, ndim: int) -> Neighbourhood:
    """The neighbourhood with one of the `NAMES`, without its centre and with weights of 1."""
    if name not in NAMES:
        raise ValueError(f"the neighbourhood {name!r} is not one of {', '.join(NAMES)}")
    if not 1 <= ndim <= MOST_AXES:
        raise ValueError(f"a rule has 1 to {MOST_AXES} dimensions, not {ndim}")
    if not 1 <= radius <= MOST_RADIUS or (2 * radius + 1) ** ndim > MOST_NEIGHBOURS:
        raise ValueError(
            f"radius {radius} is out of range: it runs from 1 to {MOST_RADIUS}, with "
            f"{MOST_NEIGHBOURS:,} cells at most"
        )
    distances = np.abs(np.indices((2 * radius + 1,) * ndim) - radius)
    if name == "moore":
        inside = distances.max(axis=0) <= radius
    elif name == "vonneumann":
        inside = distances.sum(axis=0) <= radius
    else:
        inside = (distances**2).sum(axis=0) <= radius * (radius + 1)  # distance < radius + 1/2
    inside[(radius,) * ndim] = False
    return neighbourhood_of(inside.astype(int))


def name_and_radius(neighbourhood: Neighbourhood, ndim: int) -> tuple[str, int] | None:
    """The name and radius from which `neighbours` makes this neighbourhood, if there are any."""
    radius = radius_of(neighbourhood)
    if not radius or (2 * radius + 1) ** ndim > MOST_NEIGHBOURS:
        return None
    for name in NAMES:
        if neighbours(name, radius, ndim) == neighbourhood:
            return name, radius
    return None


MOORE = neighbours("moore", 1, 2)
VON_NEUMANN = neighbours("vonneumann", 1, 2)
HEXAGONAL = counting(offset for offset, _ in MOORE if offset not in ((-1, 1), (1, -1)))
"""A hexagonal grid is a square one without the north-east and south-west neighbours."""
MOORE_LABEL = digits([offset for offset, _ in MOORE], base=2)
"""The eight neighbours as the bits of a label from 0 to 255, in reading order from the lowest."""
