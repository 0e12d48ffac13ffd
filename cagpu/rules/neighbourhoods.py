"""Neighbourhoods: the cells that a rule reads, each with its weight in a sum."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from cagpu_backends.operations import Offset, moved

Neighbourhood = Sequence[tuple[Offset, int]]
"""Offsets with their weights, in reading order: a tuple, or a `WideNeighbourhood`."""

NAMES = ("moore", "vonneumann", "circular")
MOST_AXES = 8
MOST_RADIUS = 500
MOST_NEIGHBOURS = (2 * MOST_RADIUS + 1) ** 2
_MOST_LISTED = 2000


class WideNeighbourhood(Sequence[tuple[Offset, int]]):
    """One that is kept as its array of weights, since a million offsets take seconds to list."""

    def __init__(self, weights: np.ndarray) -> None:
        self.weights, self._count = weights, int(np.count_nonzero(weights))

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[tuple[Offset, int]]:
        return _listed(self.weights)

    def __getitem__(self, index: Any) -> Any:
        place = np.unravel_index(np.flatnonzero(self.weights)[index], self.weights.shape)
        offset = np.subtract(place, reach_of(self, len(place)))
        return tuple(offset.tolist()), int(self.weights[place])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, WideNeighbourhood) and np.array_equal(self.weights, other.weights)

    def __hash__(self) -> int:
        return hash((self.weights.shape, self._count))


def neighbourhood_of(weights: np.ndarray) -> Neighbourhood:
    """The non-zero entries of an array with odd sides, as offsets from its middle."""
    if np.count_nonzero(weights) <= _MOST_LISTED:
        return tuple(_listed(weights))
    within_reach = []
    for axis, length in enumerate(weights.shape):
        used = np.flatnonzero(np.moveaxis(weights, axis, 0).reshape(length, -1).any(axis=1))
        unused = min(used[0], length - 1 - used[-1])
        within_reach.append(slice(unused, length - unused))
    return WideNeighbourhood(weights[tuple(within_reach)].astype(np.int32))


def _listed(weights: np.ndarray) -> Iterator[tuple[Offset, int]]:
    places = np.nonzero(weights)
    distances = [indices - n // 2 for indices, n in zip(places, weights.shape, strict=True)]
    offsets = zip(*(each.tolist() for each in distances), strict=True)
    return zip(offsets, weights[places].tolist(), strict=True)


def canonical(value: Any) -> Any:
    """A long tuple of offsets and weights as a `WideNeighbourhood`. Anything else stays."""
    if not isinstance(value, tuple) or len(value) <= _MOST_LISTED:
        return value
    ndim = len(value[0][0])
    is_dense = math.prod(2 * n + 1 for n in reach_of(value, ndim)) <= 2 * MOST_NEIGHBOURS
    return neighbourhood_of(weights_of(value, ndim)) if is_dense else value


def weights_of(neighbourhood: Neighbourhood, ndim: int) -> np.ndarray:
    """Undo `neighbourhood_of`, in int32. The array is as small as can be, and is not a copy."""
    if isinstance(neighbourhood, WideNeighbourhood):
        return neighbourhood.weights
    reach = reach_of(neighbourhood, ndim)
    weights = np.zeros([2 * distance + 1 for distance in reach], np.int32)
    for offset, weight in neighbourhood:
        weights[moved(offset, reach)] = weight
    return weights


def reach_of(neighbourhood: Neighbourhood, ndim: int) -> Offset:
    """The greatest distance from the centre along each axis."""
    if isinstance(neighbourhood, WideNeighbourhood):
        return tuple(length // 2 for length in neighbourhood.weights.shape)
    offsets = [offset for offset, _ in neighbourhood]
    return tuple(max(map(abs, axis)) for axis in zip((0,) * ndim, *offsets, strict=True))


def with_centre(neighbourhood: Neighbourhood, centre: Offset, weight: int) -> Neighbourhood:
    """A neighbourhood with another weight for its centre, which may be 0."""
    if isinstance(neighbourhood, WideNeighbourhood):
        weights = neighbourhood.weights.copy()
        weights[reach_of(neighbourhood, len(centre))] = weight
        return neighbourhood_of(weights)
    others = [each for each in neighbourhood if each[0] != centre]
    return tuple(sorted([*others, (centre, weight)]) if weight else others)


def as_arrays(neighbourhood: Neighbourhood, ndim: int) -> tuple[np.ndarray, np.ndarray]:
    """The offsets as `(cells, ndim)`, and their weights."""
    if isinstance(neighbourhood, WideNeighbourhood):
        weights = neighbourhood.weights
        return np.argwhere(weights) - reach_of(neighbourhood, ndim), weights[weights != 0]
    offsets = np.array([offset for offset, _ in neighbourhood], int).reshape(-1, ndim)
    return offsets, np.array([weight for _, weight in neighbourhood], int)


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
    distances = [abs(each - radius) for each in np.indices((2 * radius + 1,) * ndim, sparse=True)]
    if name == "moore":
        inside = np.ones((2 * radius + 1,) * ndim, bool)
    elif name == "vonneumann":
        inside = np.asarray(sum(distances) <= radius)
    else:  # nearer than radius + 1/2
        inside = np.asarray(sum(each**2 for each in distances) <= radius * (radius + 1))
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
