"""What a program is given with each call: numbered scalars, and numbered tables.

The code that traces a program and the code that calls it agree on those numbers here.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from cagpu_backends.operations import ONES, Table


class Scalar(IntEnum):
    """The scalars of a program that advances grids. Other programs number their own."""

    SEED = 0  # the low word, then the high one
    GENERATION = 2  # likewise; that of the cells when the call begins
    AXES = 4  # for each axis, the coordinate of the first cell and then the length


INPUTS = Table(0, 4)
"""The one table that changes: the words that a stencil is given with a call, or the values of a
map's last round."""
MEMBERS = Table(1, 4)
"""For each grid of a stencil, the words of a `Member`."""
FIRST_OWN_TABLE = 2
"""The number of the first table that a stencil's program brings along itself."""


class Member(IntEnum):
    """The words that tell one grid of a batch from the others, in the table `MEMBERS`."""

    STREAM = 0  # which of the seed's random streams it draws from
    SEED = 2  # two words that are XORed into the scalars' seed
    SIZE = 4


def member_table(streams: np.ndarray, seeds: np.ndarray | None) -> np.ndarray:
    """The flat words of `MEMBERS`, from each member's 64-bit stream and seed."""
    table = np.zeros((len(streams), 2), "<u8")
    table[:, 0] = streams
    table[:, 1] = 0 if seeds is None else seeds
    return table.view("<u4").ravel()


def stencil_scalars(
    *, seed: Any, generation: Any, origin: Sequence[int], lengths: Sequence[int]
) -> list[Any]:
    """The numbers of `Scalar`, in order. The seed and the generation may be traced."""
    scalars = [*_words(seed), *_words(generation)]
    for first, length in zip(origin, lengths, strict=True):
        scalars += first & ONES, length & ONES
    return scalars


def _words(number: Any) -> tuple[Any, Any]:
    """The low and the high 32 bits of a Python number, or of an array with one."""
    if isinstance(number, int):
        return number & ONES, (number >> 32) & ONES
    high = (number >> 32).astype(np.uint32) if number.dtype.itemsize == 8 else 0
    return number.astype(np.uint32), high
