"""Random draws, which depend on the seed, the generation, a purpose and a cell's place alone.

A draw is a 32-bit word for each cell, and there are two ways to make it.

- *By cell*: one call of Threefry, on the cell's column and row, gives two words.
- *By planes*: a call gives one bit, and then the next, of 32 neighbouring cells' words. Comparing
  words with thresholds from the highest bit down settles half of the cells with each bit, so a few
  calls serve a whole vector of packed cells.

The functions here use Python's operators alone, so they run on arrays and on wires alike.
"""

from functools import cache
from typing import Any, Literal, NamedTuple, Protocol

from cagpu.rules.threefry import threefry
from cagpu_backends.convention import Scalar
from cagpu_backends.layout import WORD
from cagpu_backends.operations import ONES, Loop, Op
from cagpu_backends.tracing import Tracer, Wire

Word = Any
"""An unsigned 32-bit number for each element. A negative one is in two's complement."""
ROUNDS = WORD // 2
"""The calls that give all the bits of a draw by planes."""
# Those after which 256 cells are usually settled.
_USUAL_ROUNDS = 5


class Places(Protocol):
    """What an algebra knows about where and when its elements are."""

    ndim: int
    step: Word

    def scalar(self, number: int) -> Word: ...
    def coordinate(self, axis: int) -> Word: ...
    def stream(self) -> Word: ...
    def seed(self, word: int) -> Word: ...


class Edges(NamedTuple):
    """How to place cells beyond the grid, for a rule that reads their positions or their draws."""

    laps: tuple[int, ...]
    """For each axis of a torus, how many of its lengths outside they can lie; for others, 0."""
    margins: tuple[int, ...]
    """For each other axis, how many more places than cells it has, so that no two share a draw."""
    width: Literal["whole words", "ragged", "narrow"]
    """How the last axis falls into words. A narrow one is less than a word."""


class Draw(NamedTuple):
    """Which random word each cell is given."""

    purpose: int
    """A number below 256. Draws with different ones are independent."""
    by_planes: bool = False
    half: int = 0
    """Which of a call's two words it is, if by cell."""
    edges: Edges | None = None


def generation_words(places: Places) -> tuple[Word, Word]:
    """The low and the high word of the generation that a step reads."""
    low = places.scalar(Scalar.GENERATION) + places.step
    has_wrapped = low < places.step
    return low, places.scalar(Scalar.GENERATION + 1) + has_wrapped


def position(places: Places, axis: int, edges: Edges | None = None, unit: int = 1) -> Word:
    """Where in the user's grid an element's first cell lies, if it has `unit` cells."""
    unwrapped = places.coordinate(axis) * unit + places.scalar(Scalar.AXES + 2 * axis)
    laps = edges.laps[axis] if edges else 0
    if not laps:
        return unwrapped
    length = length_of(places, axis)
    if laps > 1:
        positive = unwrapped + length * laps
        return positive - positive // length * length
    is_before = unwrapped >> 31
    is_after = ((unwrapped - length) >> 31) ^ 1
    return unwrapped + length * (is_before - is_after)


def length_of(places: Places, axis: int) -> Word:
    """The cells along an axis."""
    return places.scalar(Scalar.AXES + 2 * axis + 1)


def word_of(places: Places, draw: Draw) -> Word:
    """The whole of a draw, for elements that are single cells."""
    key, row = _key(places, draw), _row(places, draw)
    column = position(places, places.ndim - 1, draw.edges)
    if not draw.by_planes:
        return threefry(key, counter=(column, row))[draw.half]
    word = column ^ column
    for number in range(ROUNDS):
        for plane in threefry(key, counter=(_first_counter(column) + number, row)):
            word = (word << 1) | ((plane >> (column & (WORD - 1))) & 1)
    return word


def exceeding(places: Places, draw: Draw, column: Wire, classes: list[tuple[Wire, Wire]]) -> Wire:
    """Compare a draw by planes with thresholds, for the 32 cells among which `column` lies.

    Each class is a mask of some of those cells, and their threshold. The result has ones for the
    cells of all classes whose word is greater than that.
    """
    tracer = column.tracer
    tracer.fuses = False
    unsettled = tracer.constant(0)
    for mask, _ in classes:
        unsettled |= mask
    constants = [*_key(places, draw), _first_counter(column), _row(places, draw)]
    constants += [wire for each in classes for wire in each]
    return tracer.emit(Op.REPEAT, 0, unsettled, *constants, detail=_comparison(len(classes)))


@cache
def _comparison(classes: int) -> Loop:
    """The loop of `exceeding`, whose round takes the next two bits."""
    tracer = Tracer(ndim=1)
    exceeded, unsettled = tracer.cell(0), tracer.cell(1)
    key_low, key_high, first_counter, row, *others = map(tracer.scalar, range(4 + 2 * classes))
    masks, thresholds = others[::2], others[1::2]
    planes = threefry((key_low, key_high), counter=(first_counter + tracer.step(), row))
    for half, plane in enumerate(planes):
        threshold_bits = tracer.constant(0)
        for mask, threshold in zip(masks, thresholds, strict=True):
            bit = ((threshold << (tracer.step() * 2)) << half) >> 31
            threshold_bits |= (0 - bit) & (mask if classes > 1 else ONES)
        differing = unsettled & (plane ^ threshold_bits)
        exceeded |= differing & plane
        unsettled ^= differing
    return Loop(tracer.finish([exceeded, unsettled]), ROUNDS, _USUAL_ROUNDS)


def _key(places: Places, draw: Draw) -> tuple[Word, Word]:
    low, high = generation_words(places)
    seed = (places.seed(0), places.seed(1))
    return threefry(seed, counter=(low, (high << 8) | draw.purpose))


def _row(places: Places, draw: Draw) -> Word:
    """Rows count on through all axes but the last, and through the batch."""
    row = places.stream()
    for axis in range(places.ndim - 1):
        margin = draw.edges.margins[axis] if draw.edges else 0
        row = row * (length_of(places, axis) + margin) + position(places, axis, draw.edges)
    return row


def _first_counter(column: Word) -> Word:
    return (column >> 5) * ROUNDS
