"""Bit-sliced programs: a number is a few bit planes, a sum is adders, and a look-up is logic."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from cagpu.rules import draws
from cagpu.rules.algebra import DONT_CARE, NeedsIntegersError, used_axes
from cagpu.rules.draws import Draw, Edges
from cagpu.rules.lowering import polynomials
from cagpu.rules.lowering.adders import Bits, carry_save_sum
from cagpu.rules.lowering.synthesis import synthesise
from cagpu.rules.lowering.wires import Wires, classes_of, is_identity
from cagpu_backends.convention import Scalar
from cagpu_backends.layout import WORD, round_up
from cagpu_backends.operations import ONES, Offset
from cagpu_backends.tracing import Wire

# A circuit does 32 cells an operation, so it wins until compiling it takes too long.
MOST_OPERATIONS = 2000
MOST_INPUTS = 16
# Further down, the planes of the sums that are carried from row to row cost more than they save.
MOST_REACH = 12
MOST_REACH_IN_A_ROW = 24
# Up to here, logic does better on a carry-save sum than the adders that would finish it.
_MOST_CARRY_SAVE_INPUTS = 6
# Each bit of a table that is passed as data costs a load and two gates.
_MOST_BITS_AS_DATA = 600
# Each threshold of a draw costs a few operations for each of its bits that is looked at.
_MOST_THRESHOLDS = 24
# The lowest five bits of the places within a word.
_PLACE_BITS = (0xAAAAAAAA, 0xCCCCCCCC, 0xF0F0F0F0, 0xFF00FF00, 0xFFFF0000)


class Planes(Wires):
    """The algebra whose numbers are `Bits`. Each wire holds one bit of 32 cells.

    It raises `NeedsIntegersError` as soon as the circuit grows too large.
    """

    def planes_for(self, states: int) -> int:
        return (states - 1).bit_length()

    def from_planes(self, planes: list[Wire], states: int) -> Bits:
        return Bits.of(planes, maximum=states - 1)

    def to_planes(self, x: Bits, count: int) -> list[Wire]:
        columns = x.reduced(1).columns
        digits = [column[0] if column else self.tracer.constant(0) for column in columns]
        self._check_size()
        leading_zeros = [self.tracer.constant(0)] * (count - len(digits))
        return digits[:count] + leading_zeros

    def at(self, x: Bits, offset: Offset) -> Bits:
        self._check_size()
        # Finishing the sum first leaves the fewest wires to shift.
        columns = x.reduced(1).columns
        shifted = tuple(tuple(wire.at(offset) for wire in column) for column in columns)
        return Bits(shifted, x.maximum)

    def add(self, terms: Sequence[tuple[int, Bits]]) -> Bits:
        return carry_save_sum(terms)

    def add_rows(self, rows: dict[int, tuple[int, Bits]]) -> Bits:
        terms = []
        # Consecutive rows with the same term form a run, which is summed by doubling.
        for term, group in groupby(range(min(rows), max(rows) + 1), key=rows.get):
            if term is None:
                continue
            weight, x = term
            run = list(group)
            parts = self._terms_of_run(x, last_row=run[-1], length=len(run))
            terms += [(weight, part) for part in parts]
        return self.add(terms)

    def _terms_of_run(self, x: Bits, last_row: int, length: int) -> list[Bits]:
        """Terms that sum `x` over `length` rows up to `last_row`. Both halves share one sum."""
        first_row = last_row - length + 1
        if length <= 3:
            return [self.at(x, self.down(row)) for row in range(first_row, last_row + 1)]
        half_terms = self._terms_of_run(x, last_row=0, length=length // 2)
        half = self.centre(self.add([(1, term) for term in half_terms]))
        first = self.at(x, self.down(first_row))
        upper_half = self.at(half, self.down(last_row - length // 2))
        lower_half = self.at(half, self.down(last_row))
        return [first, upper_half, lower_half] if length % 2 else [upper_half, lower_half]

    def equal(self, a: Bits, b: Bits) -> Bits:
        count = max(a.maximum, b.maximum).bit_length()
        differs = self.tracer.constant(0)
        for bit_a, bit_b in zip(self.to_planes(a, count), self.to_planes(b, count), strict=True):
            differs |= bit_a ^ bit_b
        return Bits.of([~differs], maximum=1)

    def less(self, a: Bits, b: Bits) -> Bits:
        """The highest bit in which two numbers differ decides."""
        count = max(a.maximum, b.maximum).bit_length()
        is_less = self.tracer.constant(0)
        for bit_a, bit_b in zip(self.to_planes(a, count), self.to_planes(b, count), strict=True):
            is_less ^= (bit_a ^ bit_b) & (is_less ^ bit_b)
        return Bits.of([is_less], maximum=1)

    def select(self, condition: Bits, a: Bits, b: Bits) -> Bits:
        maximum = max(a.maximum, b.maximum)
        count = maximum.bit_length()
        (takes_a,) = self.to_planes(condition, 1)
        pairs = zip(self.to_planes(a, count), self.to_planes(b, count), strict=True)
        return Bits.of([bit_b ^ (takes_a & (bit_a ^ bit_b)) for bit_a, bit_b in pairs], maximum)

    def spread(self, word: Wire, highest: int) -> Bits:
        digits = [((word >> place) & 1) * ONES for place in range(highest.bit_length())]
        return Bits.of(digits, highest)

    def position_bits(self, axis: int, count: int, edges: Edges | None = None) -> Bits:
        self.tracer.fuses = False
        highest = (1 << count) - 1
        if self.packing != "rows" or axis < self.ndim - 1:
            return self.spread(draws.position(self, axis, edges), highest)
        if _has_seam_in_a_word(edges):
            raise NeedsIntegersError
        return Bits.of([self.tracer.constant(bits) for bits in _PLACE_BITS[:count]], highest)

    def exceeds(self, draw: Draw, thresholds: np.ndarray, *indices: Bits) -> Bits:
        classes, values = classes_of(thresholds, len(indices))
        possible = np.flatnonzero((values != ONES).any(axis=0))  # no word exceeds the others
        if not draw.by_planes or self.packing != "rows" or len(possible) > _MOST_THRESHOLDS:
            raise NeedsIntegersError
        if not len(possible):
            return self.constant(0)
        bit_of_class = np.zeros(values.shape[1], int)
        bit_of_class[possible] = 1 << np.arange(len(possible))
        masks = self.to_planes(
            self.look_up(np.array(bit_of_class[classes]), *indices), len(possible)
        )
        by_class = list(zip(masks, self.load_words(values[:, possible]), strict=True))
        first = draws.position(self, self.ndim - 1, draw.edges, unit=WORD)
        if _has_seam_in_a_word(draw.edges):
            return Bits.of([self._exceeding_round_the_seam(draw, first, by_class)], maximum=1)
        return Bits.of([draws.exceeding(self, draw, first, by_class)], maximum=1)

    def _exceeding_round_the_seam(
        self, draw: Draw, first: Wire, classes: list[tuple[Wire, Wire]]
    ) -> Wire:
        """Beyond a ragged torus, a word's cells come from up to three words of the grid.

        They are the one with its `first` cell, the next, and the first of the row. Elsewhere the
        last two have no cells to settle, and so cost little.
        """
        if draw.edges and draw.edges.width == "narrow":
            raise NeedsIntegersError
        ones = self.tracer.constant(ONES)
        skipped = first & (WORD - 1)
        to_seam = self.tracer.minimum(draws.length_of(self, self.ndim - 1) - first, WORD)
        before_seam = ones >> ((WORD - to_seam) & (WORD - 1))
        in_own_word = ones >> skipped
        parts = [
            (first, skipped, before_seam & in_own_word),
            (first + WORD, skipped, before_seam & ~in_own_word),
            (self.tracer.constant(0), 0 - to_seam, ~before_seam),
        ]
        exceeded = self.tracer.constant(0)
        for column, turn, cells in parts:
            turned = [(_rotated(mask & cells, turn), threshold) for mask, threshold in classes]
            exceeded |= _rotated(draws.exceeding(self, draw, column, turned), 0 - turn)
        return exceeded

    def parity(self, axis: int) -> Bits:
        origin = self.scalar(Scalar.AXES + 2 * axis)
        phase = origin + self.scalar(Scalar.GENERATION) + self.step
        if self.packing == "rows" and axis == self.ndim - 1:
            # A word starts at an even coordinate, and its cells alternate.
            plane = ((phase & 1) * ONES) ^ _PLACE_BITS[0]
        else:
            plane = ((phase + self.coordinate(axis)) & 1) * ONES
        return Bits.of([plane], maximum=1)

    def look_up(self, table: np.ndarray, *indices: Bits) -> Bits:
        is_per_rule = table.ndim > len(indices)
        table, used = used_axes(table, indices)
        if is_identity(table, used):
            return used[0]
        if is_per_rule:
            return self._look_up_as_data(table, used)
        return self._look_up_as_logic(table, used)

    def _look_up_as_logic(self, table: np.ndarray, indices: list[Bits]) -> Bits:
        """Look up in a table that all members share, by a circuit that is made for it."""
        if len(_wires_of(indices)) > _MOST_CARRY_SAVE_INPUTS:
            indices = [index.reduced(1) for index in indices]
        inputs = _wires_of(indices)
        if len(inputs) > MOST_INPUTS:
            raise NeedsIntegersError
        truth_table = _truth_table(table, indices)
        outputs = synthesise(self.tracer, inputs, truth_table)
        return Bits.of(outputs, maximum=int(truth_table.max()))

    def _look_up_as_data(self, tables: np.ndarray, indices: list[Bits]) -> Bits:
        """Look up in each member's own table of `(rules, *lengths)`, in algebraic normal form."""
        assert self.rule_indices is not None
        maximum = int(tables.max())
        if tables[0].size * maximum.bit_length() > _MOST_BITS_AS_DATA:
            raise NeedsIntegersError
        lengths = tables.shape[1:]
        by_rule = polynomials.coefficients_of(tables).reshape(len(tables), -1)
        by_member = by_rule[self.rule_indices]
        digits = [
            self.to_planes(index, self.planes_for(length))
            for index, length in zip(indices, lengths, strict=True)
        ]
        outputs = []
        for plane in range(maximum.bit_length()):
            coefficients = self._load_member_bits((by_member >> plane) & 1)
            outputs.append(polynomials.evaluate(coefficients, lengths, digits))
        return Bits.of(outputs, maximum)

    def _load_member_bits(self, bits: np.ndarray) -> list[Wire]:
        """Pass bits of shape `(members, n)` as data: `n` wires in which a cell has its member's."""
        members, count = bits.shape
        if self.packing == "rows":  # all cells of a word belong to one member
            words = bits.astype(np.uint32) * np.uint32(ONES)
        else:  # each belongs to another
            padded = np.zeros((count, round_up(members, WORD)), bool)
            padded[:, :members] = bits.T
            words = np.packbits(padded, axis=1, bitorder="little").view(np.uint32).T
        table = self.add_table(words)
        return [self.tracer.gather(table, self.group * count + i) for i in range(count)]

    def _check_size(self) -> None:
        if len(self.tracer.instructions) > MOST_OPERATIONS:
            raise NeedsIntegersError


def _has_seam_in_a_word(edges: Edges | None) -> bool:
    return edges is not None and edges.laps[-1] > 0 and edges.width != "whole words"


def _rotated(word: Wire, turn: Wire) -> Wire:
    """A word rotated to the left."""
    return (word << (turn & (WORD - 1))) | (word >> ((0 - turn) & (WORD - 1)))


def _wires_of(numbers: list[Bits]) -> list[Wire]:
    return [wire for number in numbers for column in number.columns for wire in column]


def _truth_table(table: np.ndarray, indices: list[Bits]) -> np.ndarray:
    """`table[indices]` for each case of the indices' wires, of which wire `i` is bit `i`.

    A case that would put an index outside the table cannot occur, and so is a don't-care.
    """
    axes_and_places = [
        (axis, place)
        for axis, index in enumerate(indices)
        for place, column in enumerate(index.columns)
        for _ in column
    ]
    cases = np.arange(1 << len(axes_and_places))
    index_values = np.zeros((len(indices), len(cases)), int)
    for bit, (axis, place) in enumerate(axes_and_places):
        index_values[axis] += ((cases >> bit) & 1) << place
    can_occur = np.all(table.shape > index_values.T, axis=1)
    truth_table = np.full(len(cases), DONT_CARE)
    truth_table[can_occur] = table[tuple(index_values[:, can_occur])]
    return truth_table
