"""The programs of a pooled ring, for the row driver: encode, step and count.

A row of their matrices is a cell. A word holds that cell at 32 steps of one sequence, which are
spread evenly over a slice of time. With `W` words for each of `S` sequences, the word in column
`w * S + s` has step `j * W + w` of sequence `s` in its `j`-th bit from the top. So neighbouring
columns read neighbouring entries of an array `[time, sequence]`, and the encoder compares vectors.

Scalar 0 of each program is `W * S`, the number of words of a cell.
"""

from functools import cache, lru_cache

from cagpu.reservoir.logic import Logic
from cagpu_backends.layout import WORD
from cagpu_backends.operations import Table
from cagpu_backends.program import Program
from cagpu_backends.tracing import Tracer, Wire

COUNT_BITS = 16
"""The counts of both halves of a sequence share a word, with so many bits each."""


@cache
def encoding() -> Program:
    """Whether the difference of two signed numbers exceeds the cell's threshold, as one bit.

    Table 0 has the numbers. Table 1 has three words for each cell: where its two numbers are at
    step 0, and its threshold. Scalar 1 is added to both places, to begin at a later step.
    """
    tracer = Tracer(ndim=1)
    numbers, wiring = Table(0, 4), Table(1, 4)
    first, second, threshold = (tracer.gather(wiring, 3 * tracer.step() + i) for i in range(3))
    start = tracer.scalar(1)
    difference = tracer.read(numbers, first + start) - tracer.read(numbers, second + start)
    sign_bit = (threshold - difference) >> (WORD - 1)
    return tracer.finish([sign_bit])


@lru_cache(maxsize=64)
def stepping(logic: Logic) -> Program:
    """One generation. Table 0 has the words, and table 1 the rows of each cell's neighbours."""
    tracer = Tracer(ndim=1)
    return tracer.finish([_next_word(tracer, logic)])


@cache
def counting() -> Program:
    """The ones of a word of table 0 that lie within its sequence.

    Table 1 has a row of masks for each half of the sequences.
    """
    tracer = Tracer(ndim=1)
    word = tracer.read(Table(0, 4), tracer.step() * tracer.scalar(0))
    first, second = _halves(tracer, Table(1, 4))
    return tracer.finish([_population_count(word & (first | second))])


@lru_cache(maxsize=64)
def stepping_and_counting(logic: Logic) -> Program:
    """The ones of the last generation, which is never stored, in each half of a sequence.

    Tables 0 and 1 are as for `stepping`, and table 2 has the masks. The count of the first half is
    in the low bits.
    """
    tracer = Tracer(ndim=1)
    word = _next_word(tracer, logic)
    first, second = (_population_count(word & mask) for mask in _halves(tracer, Table(2, 4)))
    return tracer.finish([first | (second << COUNT_BITS)])


def _next_word(tracer: Tracer, logic: Logic) -> Wire:
    words, neighbours = Table(0, 4), Table(1, 4)
    count = len(logic.offsets)
    rows = [tracer.gather(neighbours, count * tracer.step() + i) for i in range(count)]
    cells = [tracer.read(words, row * tracer.scalar(0)) for row in rows]
    return logic.on_words(tracer, cells)


def _halves(tracer: Tracer, masks: Table) -> tuple[Wire, Wire]:
    """The bits of a word that are in the first half of its sequence, and those in the second."""
    return tracer.read(masks), tracer.read(masks, tracer.scalar(0))


def _population_count(word: Wire) -> Wire:
    """The set bits, added up in fields of 2, 4 and 8 bits, and then by a product."""
    twos = word - ((word >> 1) & 0x55555555)
    fours = (twos & 0x33333333) + ((twos >> 2) & 0x33333333)
    eights = (fours + (fours >> 4)) & 0x0F0F0F0F
    return (eights * 0x01010101) >> 24
