"""The operations that rules are written in.

A rule is defined once, over an `Algebra`. Whole arrays give the convolution form; integer wires
give a program over bytes; bit planes give a circuit.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from cagpu.rules.neighbourhoods import Neighbourhood
from cagpu.rules.threefry import threefry
from cagpu_backends.convention import Scalar
from cagpu_backends.operations import Offset

Number = Any
"""A whole number for every cell, in whichever form the algebra keeps it."""


class NeedsIntegersError(Exception):
    """A rule cannot be a circuit of sensible size."""


class Algebra(ABC):
    """Arithmetic on all cells at once.

    A table with one more axis than it has indices holds a table for each rule of a list.
    """

    ndim: int

    @abstractmethod
    def at(self, x: Number, offset: Offset) -> Number:
        """`x` of the cell that lies `offset` away."""

    @abstractmethod
    def add(self, terms: Sequence[tuple[int, Number]]) -> Number:
        """The sum of `weight * x` over the terms."""

    @abstractmethod
    def look_up(self, table: np.ndarray, *indices: Number) -> Number:
        """`table[indices]`. An axis of length 1 ignores its index; -1 marks what cannot occur."""

    @abstractmethod
    def equal(self, a: Number, b: Number) -> Number:
        """1 where `a == b`, or else 0."""

    @abstractmethod
    def select(self, condition: Number, a: Number, b: Number) -> Number:
        """`a` where the condition is 1, `b` where it is 0."""

    @abstractmethod
    def parity(self, axis: int) -> Number:
        """The lowest bit of a cell's coordinate plus the generation."""

    def centre(self, x: Number) -> Number:
        """`x` of the cell itself."""
        return self.at(x, (0,) * self.ndim)

    def convolve(self, x: Number, neighbourhood: Neighbourhood) -> Number:
        """The weighted sum of `x` over a neighbourhood."""
        return self.add([(weight, self.at(x, offset)) for offset, weight in neighbourhood])


class Integers(Algebra):
    """An algebra whose numbers are unsigned 32-bit integers with Python's operators."""

    step: Number
    """The steps taken since the generation in the scalars."""

    @abstractmethod
    def scalar(self, number: int) -> Number:
        """One of the numbers in `Scalar`."""

    @abstractmethod
    def coordinate(self, axis: int) -> Number:
        """A cell's index along a space axis."""

    @abstractmethod
    def stream(self) -> Number:
        """A grid's place in the user's batch."""

    @abstractmethod
    def less(self, a: Number, b: Number) -> Number:
        """1 where `a < b`, or else 0."""

    def seed(self, word: int) -> Number:
        """The low or the high word of a grid's seed."""
        return self.scalar(Scalar.SEED + word)

    def position(self, axis: int) -> Number:
        """A cell's coordinate in the user's grid."""
        return self.coordinate(axis) + self.scalar(Scalar.AXES + 2 * axis)

    def parity(self, axis: int) -> Number:
        return self.position(axis) + (self.scalar(Scalar.GENERATION) + self.step) & 1

    def draw(self, purpose: int) -> tuple[Number, Number]:
        """Two random words that depend on seed, purpose, generation and the cell's place alone."""
        low = self.scalar(Scalar.GENERATION) + self.step
        high = self.scalar(Scalar.GENERATION + 1) + self.less(low, self.step)
        key = threefry((self.seed(0), self.seed(1)), (low, high << 8 | purpose))
        row = self.stream()
        for axis in range(self.ndim - 1):
            row = row * self.scalar(Scalar.AXES + 2 * axis + 1) + self.position(axis)
        return threefry(key, (self.position(self.ndim - 1), row))


def used_axes(table: np.ndarray, indices: tuple[Number, ...]) -> tuple[np.ndarray, list[Number]]:
    """Drop the axes of length 1 from a table, with their indices."""
    if 1 not in table.shape:
        return table, list(indices)
    first = table.ndim - len(indices)
    unused = tuple(axis for axis in range(first, table.ndim) if table.shape[axis] == 1)
    kept = [index for axis, index in enumerate(indices, first) if axis not in unused]
    return table.squeeze(unused), kept
