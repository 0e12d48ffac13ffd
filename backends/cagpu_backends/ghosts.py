"""Boundaries as data: which real cell each ghost cell copies.

Ghost cells lie just outside the grid. They are filled before each step, so that a kernel can read
past the edge, and need not know the boundary.
"""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from cagpu_backends.layout import round_up
from cagpu_backends.operations import ONES

BOUNDARIES = ("periodic", "fixed", "reflect", "edge")


class Move(NamedTuple):
    """`a[target] = a[target] & keep | rotate_left(a[source], turn) & take`, along one axis.

    Indices count elements from the grid's first. Only real cells are taken, so moves commute.
    """

    target: int
    source: int
    turn: int
    keep: int
    take: int


def source_of(index: int, length: int, boundary: str) -> int | None:
    """The cell that stands at `index` of an axis; None where it is always 0."""
    if boundary == "periodic":
        return index % length
    if boundary == "edge":
        return min(max(index, 0), length - 1)
    if boundary == "reflect":
        period = max(2 * length - 2, 1)
        return min(index % period, -index % period)
    return index if 0 <= index < length else None


@lru_cache(maxsize=1024)
def ghost_moves(length: int, reach: int, boundary: str, per_element: int) -> tuple[Move, ...]:
    """The moves that fill `reach` ghost cells at both ends of an axis of `length` cells.

    An element holds `per_element` cells of the axis, which is 1 or 32.
    """
    if boundary in ("periodic", "fixed") and length % per_element == 0:
        reach = round_up(reach, per_element)  # whole words move faster than single bits

    # Ghosts of one element that take the same turn of the same element share a move.
    masks: dict[tuple[int, int | None, int], int] = defaultdict(int)
    for ghost in (*range(-reach, 0), *range(length, length + reach)):
        target, bit = divmod(ghost, per_element)
        mask = 1 << bit if per_element > 1 else ONES
        cell = source_of(ghost, length, boundary)
        if cell is None:
            masks[target, None, 0] |= mask
        else:
            masks[target, cell // per_element, (ghost - cell) % per_element] |= mask
    return tuple(
        Move(target, source or 0, turn, keep=ONES ^ mask, take=0 if source is None else mask)
        for (target, source, turn), mask in masks.items()
    )
