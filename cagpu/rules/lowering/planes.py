"""Circuits: a number is a few bit planes, a sum is a network of adders, a look-up is logic."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from cagpu.rules.algebra import NeedsIntegersError, used_axes
from cagpu.rules.lowering.synthesis import synthesise
from cagpu.rules.lowering.wires import Wires, is_identity
from cagpu_backends.convention import Scalar
from cagpu_backends.layout import WORD, round_up
from cagpu_backends.operations import ONES, Offset
from cagpu_backends.tracing import Wire

# A circuit does 32 cells an operation, so it wins until compiling it takes too long.
MOST_OPERATIONS = 2000
MOST_INPUTS = 16
# Further down, the planes of the sums that are carried from row to row cost more than they save.
MOST_REACH = 24
# Up to here, logic does better on a half-finished sum than the adders that would finish it.
_MOST_UNFINISHED_INPUTS = 6
_MOST_ENTRIES_AS_DATA = 600


@dataclass(frozen=True, eq=False)
class Bits:
    """A number no greater than `top`. Each wire in column `i` is worth `2**i`."""

    columns: tuple[tuple[Wire, ...], ...]
    top: int

    @classmethod
    def of(cls, wires: Sequence[Wire], top: int) -> "Bits":
        """The number with these binary digits, lowest first."""
        return cls(tuple(() if wire.constant == 0 else (wire,) for wire in wires), top)

    def reduced(self, height: int) -> "Bits":
        """Add up each column until it has `height` wires at most."""
        columns: list[tuple[Wire, ...]] = []
        carries: list[Wire] = []
        for place in range(self.top.bit_length()):
            wires = [*(self.columns[place] if place < len(self.columns) else ()), *carries]
            carries = []
            while len(wires) > height:
                total, carry = full_adder(*wires[:3]) if len(wires) > 2 else half_adder(*wires)
                wires = [*wires[3:], total]
                carries.append(carry)
            columns.append(tuple(wires))
        return Bits(tuple(columns), self.top)


def half_adder(a: Wire, b: Wire) -> tuple[Wire, Wire]:
    """The low and the high bit of `a + b`."""
    return a ^ b, a & b


def full_adder(a: Wire, b: Wire, c: Wire) -> tuple[Wire, Wire]:
    """The low and the high bit of `a + b + c`."""
    return a ^ b ^ c, a & b | (a ^ b) & c


class Planes(Wires):
    """Numbers are `Bits`."""

    def planes_for(self, states: int) -> int:
        return (states - 1).bit_length()

    def from_planes(self, planes: list[Wire], states: int) -> Bits:
        return Bits.of(planes, states - 1)

    def to_planes(self, x: Bits, count: int) -> list[Wire]:
        digits = [
            column[0] if column else self.tracer.constant(0) for column in x.reduced(1).columns
        ]
        self._check_size()
        return [*digits, *[self.tracer.constant(0)] * count][:count]

    def at(self, x: Bits, offset: Offset) -> Bits:
        self._check_size()
        columns = x.reduced(1).columns
        return Bits(tuple(tuple(wire.at(offset) for wire in column) for column in columns), x.top)

    def add(self, terms: Sequence[tuple[int, Bits]]) -> Bits:
        top = sum(weight * x.top for weight, x in terms)
        columns: list[list[Wire]] = [[] for _ in range(top.bit_length())]
        for weight, x in terms:
            for shift in (s for s in range(weight.bit_length()) if weight >> s & 1):
                for place, wires in enumerate(x.columns[: x.top.bit_length()], shift):
                    columns[place] += wires
        return Bits(tuple(map(tuple, columns)), top).reduced(2)

    def add_rows(self, rows: dict[int, tuple[int, Bits]]) -> Bits:
        terms = []
        numbered = enumerate(rows.items())
        for _, group in groupby(numbered, key=lambda item: (item[1][0] - item[0], item[1][1])):
            run = [row for _, (row, _) in group]
            weight, x = rows[run[0]]
            terms += [(weight, part) for part in self._run(x, run[-1], len(run))]
        return self.add(terms)

    def _run(self, x: Bits, last: int, length: int) -> list[Bits]:
        """Terms that sum `x` over `length` rows up to `last`. Both halves share one sum."""
        if length <= 3:
            return [self.at(x, self.down(row)) for row in range(last - length + 1, last + 1)]
        half = self.centre(self.add([(1, part) for part in self._run(x, 0, length // 2)]))
        odd = [self.at(x, self.down(last - length + 1))] * (length % 2)
        return [*odd, self.at(half, self.down(last - length // 2)), self.at(half, self.down(last))]

    def equal(self, a: Bits, b: Bits) -> Bits:
        count = max(a.top, b.top).bit_length()
        differs = self.tracer.constant(0)
        for one, other in zip(self.to_planes(a, count), self.to_planes(b, count), strict=True):
            differs |= one ^ other
        return Bits.of([~differs], 1)

    def select(self, condition: Bits, a: Bits, b: Bits) -> Bits:
        top = max(a.top, b.top)
        (chosen,) = self.to_planes(condition, 1)
        pairs = zip(*(self.to_planes(x, top.bit_length()) for x in (a, b)), strict=True)
        return Bits.of([no ^ chosen & (yes ^ no) for yes, no in pairs], top)

    def parity(self, axis: int) -> Bits:
        odd = self.scalar(Scalar.AXES + 2 * axis) + self.scalar(Scalar.GENERATION) + self.step
        if self.packing == "rows" and axis == self.ndim - 1:
            return Bits.of([(odd & 1) * ONES ^ 0xAAAAAAAA], 1)
        return Bits.of([(odd + self.coordinate(axis) & 1) * ONES], 1)

    def look_up(self, table: np.ndarray, *indices: Bits) -> Bits:
        per_rule = table.ndim > len(indices)
        table, used = used_axes(table, indices)
        if is_identity(table, used):
            return used[0]
        if per_rule:
            return self._look_up_data(table, used)
        if sum(len(column) for x in used for column in x.columns) > _MOST_UNFINISHED_INPUTS:
            used = [x.reduced(1) for x in used]
        inputs = [
            (axis, place, wire)
            for axis, x in enumerate(used)
            for place, column in enumerate(x.columns)
            for wire in column
        ]
        if len(inputs) > MOST_INPUTS:
            raise NeedsIntegersError
        cases = np.arange(1 << len(inputs))
        values = np.zeros((len(used), len(cases)), int)
        for bit, (axis, place, _) in enumerate(inputs):
            values[axis] += (cases >> bit & 1) << place
        occurs = np.all(table.shape > values.T, axis=1)
        truth = np.full(len(cases), -1)
        truth[occurs] = table[tuple(values[:, occurs])]
        outputs = synthesise(self.tracer, [wire for _, _, wire in inputs], truth)
        return Bits.of(outputs, int(truth.max()))

    def _look_up_data(self, tables: np.ndarray, indices: list[Bits]) -> Bits:
        """Look up in each member's own table, as an XOR of products whose coefficients are data."""
        assert self.rules is not None
        top, shape = int(tables.max()), tables.shape[1:]
        if tables[0].size * top.bit_length() > _MOST_ENTRIES_AS_DATA:
            raise NeedsIntegersError
        coefficients = np.maximum(tables, 0)
        for axis, length in enumerate(shape, 1):
            view = np.moveaxis(coefficients, axis, 0)
            for bit in (1 << place for place in range((length - 1).bit_length())):
                upper = np.flatnonzero(np.arange(length) & bit)
                view[upper] ^= view[upper ^ bit]
        digits = [
            self.to_planes(x, (n - 1).bit_length()) for x, n in zip(indices, shape, strict=True)
        ]
        outputs = []
        for plane in range(top.bit_length()):
            words = self._as_words(coefficients.reshape(len(tables), -1)[self.rules] >> plane & 1)
            detail, size = self.table(words), words.shape[1]
            terms = [self.tracer.gather(detail, self.group * size + i) for i in range(size)]
            for length, wires in zip(reversed(shape), reversed(digits), strict=True):
                terms = [
                    _polynomial(terms[i : i + length], wires) for i in range(0, len(terms), length)
                ]
            outputs += terms
        return Bits.of(outputs, top)

    def _as_words(self, bits: np.ndarray) -> np.ndarray:
        """Turn `(members, n)` bits into `(groups, n)` words that line up with the cells' words."""
        if self.packing == "rows":
            return bits.astype(np.uint32) * np.uint32(ONES)
        padded = np.zeros((bits.shape[1], round_up(len(bits), WORD)), bool)
        padded[:, : len(bits)] = bits.T
        return np.packbits(padded, axis=1, bitorder="little").view(np.uint32).T

    def _check_size(self) -> None:
        if len(self.tracer.instructions) > MOST_OPERATIONS:
            raise NeedsIntegersError


def _polynomial(coefficients: list[Wire], digits: list[Wire]) -> Wire:
    """XOR together each coefficient times the digits that are set in its index."""
    if len(coefficients) == 1:
        return coefficients[0]
    place = (len(coefficients) - 1).bit_length() - 1
    low, high = coefficients[: 1 << place], coefficients[1 << place :]
    return _polynomial(low, digits) ^ digits[place] & _polynomial(high, digits)
