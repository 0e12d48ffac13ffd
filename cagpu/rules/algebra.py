"""The operations that rules are written in.

A rule is defined once, over an `Algebra`. Whole arrays give the convolution form; integer wires
give a program over bytes; bit planes give a circuit.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cagpu.rules import draws, threefry
from cagpu.rules.draws import Draw, Edges, Word
from cagpu.rules.neighbourhoods import Neighbourhood
from cagpu_backends.convention import Scalar
from cagpu_backends.operations import Offset, Op

Number = Any
"""A whole number for every cell, in whichever form the algebra keeps it."""
DONT_CARE = -1
"""The entry of a table for a case that cannot occur. A look-up may give anything there."""


class NeedsIntegersError(Exception):
    """A rule cannot be a circuit of sensible size, and so must be lowered to bytes."""


class Fault(NamedTuple):
    """Something that may go wrong in a user's step, and is checked as it runs."""

    condition: Number
    """1 where it does."""
    line: str
    problem: str
    """What went wrong, with `{}` for any value."""
    advice: str
    value: Callable[[], Number] | None = None
    """Computes the value that is to blame, as a float32 or in two's complement."""


class Algebra(ABC):
    """Arithmetic on all cells at once.

    A table with one more axis than it has indices holds a table for each rule of a list.
    """

    ndim: int
    step: Word
    """The steps taken so far in this call, which began at `Scalar.GENERATION`."""
    faults: list[Fault]
    """An update adds to these. Whoever runs it has to look at them."""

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
    def less(self, a: Number, b: Number) -> Number:
        """1 where `a < b`, or else 0."""

    @abstractmethod
    def select(self, condition: Number, a: Number, b: Number) -> Number:
        """`a` where the condition is 1, `b` where it is 0."""

    @abstractmethod
    def exceeds(self, draw: Draw, thresholds: np.ndarray, *indices: Number) -> Number:
        """1 where a cell's random word is greater than `thresholds[indices]`, or else 0."""

    @abstractmethod
    def map(self, name: str, bits: int) -> Number:
        """A number of so many bits that a run is given for each cell."""

    @abstractmethod
    def spread(self, word: Word, highest: int) -> Number:
        """The number, up to `highest`, that a word holds for all the cells of an element alike."""

    @abstractmethod
    def position_bits(self, axis: int, count: int, edges: Edges | None = None) -> Number:
        """The lowest bits, five at most, of where a cell lies in the user's grid."""

    @abstractmethod
    def parity(self, axis: int) -> Number:
        """The lowest bit of a cell's position plus the generation."""

    @abstractmethod
    def scalar(self, number: int) -> Word:
        """One of the numbers in `Scalar`."""

    @abstractmethod
    def coordinate(self, axis: int) -> Word:
        """An element's index along a space axis."""

    @abstractmethod
    def stream(self) -> Word:
        """The number of a grid's random stream: its place in the user's batch."""

    def seed(self, word: int) -> Word:
        """The low (0) or the high (1) word of a grid's seed."""
        return self.scalar(Scalar.SEED + word)

    def constant(self, value: int) -> Number:
        """The same number for every cell."""
        return self.look_up(np.array(value))

    def generation_modulo(self, modulus: int) -> Number:
        """The remainder of the generation, for a modulus up to 2**16."""

        def remainder(word: Word) -> Word:
            return word - word // modulus * modulus

        low, high = draws.generation_words(self)
        total = remainder(high) * (2**32 % modulus) + remainder(low)
        return self.spread(remainder(total), modulus - 1)

    def centre(self, x: Number) -> Number:
        """`x` of the cell itself."""
        return self.at(x, (0,) * self.ndim)

    def convolve(self, x: Number, neighbourhood: Neighbourhood) -> Number:
        """The weighted sum of `x` over a neighbourhood."""
        return self.add([(weight, self.at(x, offset)) for offset, weight in neighbourhood])


class Integers(Algebra):
    """An algebra whose numbers are unsigned 32-bit integers with Python's operators."""

    @abstractmethod
    def compute(self, op: Op, *operands: Number, function: str | None = None) -> Number:
        """An operation of the program language on each cell's numbers, which may then be real."""

    def real(self, function: str, *operands: Number) -> Number:
        """One of the program language's `REAL_FUNCTIONS`."""
        return self.compute(Op.REAL, *operands, function=function)

    def scaled(self, word: Number, count: Number) -> Number:
        """A random word as a number below `count`."""
        return threefry.scaled(word, count)

    def given(self, number: int) -> Number:
        """The scalar that follows those of `Scalar` by so many places."""
        return self.scalar(Scalar.AXES + 2 * self.ndim + number)

    def look_up_words(self, table: np.ndarray, *indices: Number) -> Number:
        """As `look_up`, in a uint32 table whose entries may change from one run to the next."""
        return self.look_up(table, *indices)

    def spread(self, word: Word, highest: int) -> Number:
        return word

    def position(self, axis: int, edges: Edges | None = None) -> Number:
        """Where a cell lies in the user's grid."""
        return draws.position(self, axis, edges)

    def position_bits(self, axis: int, count: int, edges: Edges | None = None) -> Number:
        return self.position(axis, edges) & ((1 << count) - 1)

    def generation_word(self, word: int) -> Number:
        """The low (0) or the high (1) word of the generation."""
        return draws.generation_words(self)[word]

    def parity(self, axis: int) -> Number:
        return (self.position(axis) + self.generation_word(0)) & 1

    def draw(self, draw: Draw) -> Number:
        """A random word for each cell."""
        return draws.word_of(self, draw)

    def exceeds(self, draw: Draw, thresholds: np.ndarray, *indices: Number) -> Number:
        return self.exceeds_own(draw, self.look_up_words(thresholds, *indices))

    def exceeds_own(self, draw: Draw, threshold: Number) -> Number:
        """As `exceeds`, for a threshold that each cell has computed."""
        return self.less(threshold, self.draw(draw))


def used_axes(table: np.ndarray, indices: tuple[Number, ...]) -> tuple[np.ndarray, list[Number]]:
    """Drop the axes of length 1 from a table, with their indices."""
    if 1 not in table.shape:
        return table, list(indices)
    first_axis = table.ndim - len(indices)  # an axis of rules has no index, and stays
    unused = tuple(axis for axis in range(first_axis, table.ndim) if table.shape[axis] == 1)
    kept = [index for axis, index in enumerate(indices, first_axis) if axis not in unused]
    return table.squeeze(unused), kept
