"""Neighbourhoods: the cells that a rule reads, each with its weight in a sum."""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from cagpu_backends.operations import Offset, moved

Neighbourhood = tuple[tuple[Offset, int], ...]
"""Offsets with their weights, in reading order."""

NAMES = ("moore", "vonneumann", "circular")
MOST_AXES = 8
MOST_RADIUS = 500
MOST_NEIGHBOURS = (2 * MOST_RADIUS + 1) ** 2


class _FromArray(tuple):
    """A neighbourhood that keeps its array of weights, so that none need loop over a wide one."""

    weights: np.ndarray

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return neighbourhood_of, (self.weights,)

    @cached_property
    def _hash(self) -> int:
        return super().__hash__()


def neighbourhood_of(weights: np.ndarray) -> Neighbourhood:
    """The non-zero entries of an array with odd sides, as offsets from its middle."""
    places = np.nonzero(weights)
    middle = [length // 2 for length in weights.shape]
    distances = [indices - centre for indices, centre in zip(places, middle, strict=True)]
    offsets = zip(*(each.tolist() for each in distances), strict=True)
    found = _FromArray(zip(offsets, weights[places].tolist(), strict=True))
    reach = [abs(each).max(initial=0) for each in distances]
    within_reach = [slice(c - r, c + r + 1) for c, r in zip(middle, reach, strict=True)]
    found.weights = weights[tuple(within_reach)].astype(np.int32)
    return found


def weights_of(neighbourhood: Neighbourhood, ndim: int) -> np.ndarray:
    """Undo `neighbourhood_of`, in int32. The array is as small as can be, and is not a copy."""
    if isinstance(neighbourhood, _FromArray):
        return neighbourhood.weights
    reach = reach_of(neighbourhood, ndim)
    weights = np.zeros([2 * distance + 1 for distance in reach], np.int32)
    for offset, weight in neighbourhood:
        weights[moved(offset, reach)] = weight
    return weights


def reach_of(neighbourhood: Neighbourhood, ndim: int) -> Offset:
    """The greatest distance from the centre along each axis."""
    if isinstance(neighbourhood, _FromArray):
        return tuple(length // 2 for length in neighbourhood.weights.shape)
    offsets = [offset for offset, _ in neighbourhood]
    return tuple(max(map(abs, axis)) for axis in zip((0,) * ndim, *offsets, strict=True))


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
    if not neighbourhood:
        return 0
    first_offset, _ = neighbourhood[0]
    return max(reach_of(neighbourhood, len(first_offset)))


@lru_cache(maxsize=32)
def neighbours(name: str, radius: int, ndim: int) -> Neighbourhood:
    """The neighbourhood with one of the `NAMES`, without its centre and with weights of 1."""
    return neighbourhood_of(named_weights(name, radius, ndim))


def named_weights(name: str, radius: int, ndim: int) -> np.ndarray:
    """The same as an array of 0 and 1, with `2 * radius + 1` entries along each axis."""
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
    return inside.astype(np.int32)


def name_and_radius(neighbourhood: Neighbourhood, ndim: int) -> tuple[str, int] | None:
    """The name and radius from which `neighbours` makes this neighbourhood, if there are any."""
    radius = radius_of(neighbourhood)
    if not radius or (2 * radius + 1) ** ndim > MOST_NEIGHBOURS:
        return None
    weights = weights_of(neighbourhood, ndim)
    for name in NAMES:
        if np.array_equal(named_weights(name, radius, ndim), weights):
            return name, radius
    return None


MOORE = neighbours("moore", 1, 2)
VON_NEUMANN = neighbours("vonneumann", 1, 2)
HEXAGONAL = counting(offset for offset, _ in MOORE if offset not in ((-1, 1), (1, -1)))
"""A hexagonal grid is a square one without the north-east and south-west neighbours."""
MOORE_LABEL = digits([offset for offset, _ in MOORE], base=2)
"""The eight neighbours as the bits of a label from 0 to 255, in reading order from the lowest."""
