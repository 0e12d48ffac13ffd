"""The forms that a node's value can have. `convert.py` turns one into another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cagpu.rules.draws import Draw
from cagpu.rules.formula import Term
from cagpu_backends.operations import Offset

INT64 = np.dtype(np.int64)
LEAST, MOST = -(2**31), 2**31 - 1
"""The whole numbers that a kernel can hold."""


@dataclass(frozen=True, eq=False)
class Few:
    """`table[variant, *indices]`: a function of a few small numbers, as NumPy has computed it.

    The first axis of the table has length 1 if all variants agree. A number has no indices.
    """

    indices: tuple[Term, ...]
    table: np.ndarray
    is_weak: bool = False
    """Whether it is one of Python's numbers, which take the type of the arrays that they meet."""

    @property
    def dtype(self) -> np.dtype:
        return self.table.dtype

    @property
    def size(self) -> int:
        return self.table[0].size

    @cached_property
    def low(self) -> int:
        return int(self.table.min())

    @cached_property
    def high(self) -> int:
        return int(self.table.max())

    @property
    def is_constant(self) -> bool:
        """Whether it is one number, in all cells and all variants."""
        return self.table.size == 1


@dataclass(frozen=True, eq=False)
class Sum:
    """Whole parts that are still to be added, so that shifts of one part can become one sum."""

    parts: tuple[Few, ...]
    dtype: np.dtype
    low: int
    high: int

    @classmethod
    def of(cls, parts: Sequence[Few], dtype: np.dtype) -> "Sum":
        low, high = sum(part.low for part in parts), sum(part.high for part in parts)
        return cls(tuple(parts), dtype, low, high)


@dataclass(frozen=True, eq=False)
class Wide:
    """A term of 32 bits: a float32, or a whole number from `low` to `high` in two's complement."""

    term: Term
    dtype: np.dtype
    """The type that NumPy would give it."""
    low: int = LEAST
    high: int = MOST


@dataclass(frozen=True, eq=False)
class Uniform:
    """The draw of the cell that lies `offset` away, as a number from 0 to below 1."""

    draw: Draw
    offset: Offset
    dtype = np.dtype(np.float64)


Value = Few | Sum | Wide | Uniform


def number(value: bool | int | float) -> Few:
    """One of Python's numbers."""
    return Few((), np.array([value]), is_weak=not isinstance(value, bool))


def truth(bit: Term) -> Few:
    """The bool that a term of 0 and 1 stands for."""
    return Few((bit,), np.array([[False, True]]))


def few(indices: Sequence[Term], table: np.ndarray, is_weak: bool = False) -> Few:
    """A `Few` without the indices, and without the variants, that make no difference."""
    kept = list(indices)
    for axis in reversed(range(table.ndim)):
        first = table.take([0], axis)
        if ((table == first) | ((table != table) & (first != first))).all():
            table = first
            if axis:  # that of the variants stays, with length 1
                table = table.squeeze(axis)
                del kept[axis - 1]
    return Few(tuple(kept), table, is_weak)


def lengths_of(values: Sequence[Few]) -> dict[Term, int]:
    """All the indices of some values, in one order, with how many numbers each takes."""
    lengths = {
        index: length
        for value in values
        for index, length in zip(value.indices, value.table.shape[1:], strict=True)
    }
    return dict(sorted(lengths.items(), key=lambda item: item[0].serial))


def joint_size(values: Sequence[Few]) -> int:
    """The entries of a table over all the indices of some values."""
    return math.prod(lengths_of(values).values())


def aligned(values: Sequence[Few]) -> tuple[tuple[Term, ...], list[np.ndarray]]:
    """All the indices of some values, and each one's table broadcast over those."""
    indices = tuple(lengths_of(values))
    tables = []
    for value in values:
        places = [indices.index(index) for index in value.indices]
        missing = [1 + n for n in range(len(indices)) if n not in places]
        in_order = value.table.transpose(0, *(1 + np.argsort(places)))
        tables.append(np.expand_dims(in_order, missing))
    return indices, list(np.broadcast_arrays(*tables))


def limits_of(dtype: np.dtype) -> tuple[int, int]:
    """The whole numbers that both a type and a kernel can hold."""
    if dtype.kind == "b":
        return 0, 1
    return max(int(np.iinfo(dtype).min), LEAST), min(int(np.iinfo(dtype).max), MOST)
