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
DONT_CARE = -1
"""The entry of a table for a case that cannot occur. A look-up may give anything there."""


class NeedsIntegersError(Exception):
    """A rule cannot be a circuit of sensible size, and so must be lowered to bytes."""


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
        """`table[indices]`. An axis of length 1 ignores its index. See also `DONT_CARE`."""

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
    """The steps taken so far in this call, which began at `Scalar.GENERATION`."""

    @abstractmethod
    def scalar(self, number: int) -> Number:
        """One of the numbers in `Scalar`."""

    @abstractmethod
    def coordinate(self, axis: int) -> Number:
        """A cell's index along a space axis."""

    @abstractmethod
    def stream(self) -> Number:
        """The number of a grid's random stream: its place in the user's batch."""

    @abstractmethod
    def less(self, a: Number, b: Number) -> Number:
        """1 where `a < b`, or else 0."""

    def seed(self, word: int) -> Number:
        """The low (0) or the high (1) word of a grid's seed."""
        return self.scalar(Scalar.SEED + word)

    def position(self, axis: int) -> Number:
        """A cell's coordinate plus that of the first cell: where it lies in the user's grid."""
        return self.coordinate(axis) + self.scalar(Scalar.AXES + 2 * axis)

    def parity(self, axis: int) -> Number:
        position = self.position(axis)
        generation = self.scalar(Scalar.GENERATION) + self.step
        return (position + generation) & 1

    def draw(self, purpose: int) -> tuple[Number, Number]:
        """Two random words that depend on seed, purpose, generation and the cell's place alone."""
        generation_low = self.scalar(Scalar.GENERATION) + self.step
        # The low word has wrapped round if it came out below what was added to it.
        generation_high = self.scalar(Scalar.GENERATION + 1) + self.less(generation_low, self.step)
        seed = (self.seed(0), self.seed(1))
        key = threefry(seed, counter=(generation_low, (generation_high << 8) | purpose))
        # Rows count on through all axes but the last, and through the batch.
        row = self.stream()
        for axis in range(self.ndim - 1):
            length = self.scalar(Scalar.AXES + 2 * axis + 1)
            row = row * length + self.position(axis)
        column = self.position(self.ndim - 1)
        return threefry(key, counter=(column, row))


def used_axes(table: np.ndarray, indices: tuple[Number, ...]) -> tuple[np.ndarray, list[Number]]:
    """Drop the axes of length 1 from a table, with their indices."""
    if 1 not in table.shape:
        return table, list(indices)
    first_axis = table.ndim - len(indices)  # an axis of rules has no index, and stays
    unused = tuple(axis for axis in range(first_axis, table.ndim) if table.shape[axis] == 1)
    kept = [index for axis, index in enumerate(indices, first_axis) if axis not in unused]
    return table.squeeze(unused), kept
