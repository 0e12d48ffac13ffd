"""How a batch of grids is stored as an array of elements."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

WORD = 32
"""The bits of a word."""
Packing = Literal["bytes", "rows", "batch"]


def ceil_div(a: int, b: int) -> int:
    """Divide, rounding up."""
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    """The least multiple that is at least `a`."""
    return ceil_div(a, multiple) * multiple


def packed_shape(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    """The shape of the words that hold one bit of some cells, 32 along `axis` in each."""
    return (*shape[:axis], ceil_div(shape[axis], WORD), *shape[axis + 1 :])


@dataclass(frozen=True)
class Layout:
    """`members` grids of one `shape`, stored as `(planes, groups, *space)` elements.

    With "bytes" an element is one cell. Otherwise it is a word that holds one bit of 32 cells,
    the first in the lowest bit: neighbours along the last axis with "rows", or the same cell of
    32 members with "batch". Bits past the last cell or member hold anything.

    A *plane* holds one bit of every cell's state, or the whole byte, or a layer such as the frozen
    cells. A *group* is the members that share elements: 32 with "batch", and otherwise one.
    """

    members: int
    shape: tuple[int, ...]
    boundary: tuple[str, ...]
    planes: int
    packing: Packing

    @cached_property
    def packed_axis(self) -> int | None:
        """Which axis of `(members, *shape)` runs along the bits of a word."""
        return {"bytes": None, "rows": len(self.shape), "batch": 0}[self.packing]

    @cached_property
    def cells_per_element(self) -> tuple[int, ...]:
        """The extent of an element along each axis of `(members, *shape)`."""
        return tuple(WORD if axis == self.packed_axis else 1 for axis in range(len(self.shape) + 1))

    @cached_property
    def elements(self) -> tuple[int, ...]:
        """The shape of the stored array."""
        extents = (self.members, *self.shape)
        return (self.planes, *map(ceil_div, extents, self.cells_per_element))

    @cached_property
    def dtype(self) -> np.dtype:
        """The type of an element."""
        return np.dtype(np.uint8 if self.packing == "bytes" else np.uint32)
