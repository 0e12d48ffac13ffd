"""Programs over bytes: a cell is an integer, and a look-up is a gather."""

import math
from collections.abc import Sequence

import numpy as np

from cagpu.rules import draws
from cagpu.rules.algebra import Integers, used_axes
from cagpu.rules.draws import Draw
from cagpu.rules.lowering.wires import Wires, classes_of, is_identity
from cagpu.rules.neighbourhoods import Neighbourhood, reach_of, weights_of
from cagpu.rules.update import compact
from cagpu_backends.layout import WORD, ceil_div
from cagpu_backends.operations import ONES, Offset, Op
from cagpu_backends.program import needed_for
from cagpu_backends.tracing import Wire
from cagpu_backends.wide import WideSum

# A table that fits so many words is shifted out of constants, which is faster than a gather.
_MOST_CONSTANTS = 6
# Choosing among so many entries, or runs of equal entries, is faster too.
_MOST_CHOICES = 8
# Beyond so many rows or cells, a sum is faster from a table of running sums, and needs no register
# for each row.
_MOST_CARRIED_REACH = 4
_MOST_ADDED_IN_A_ROW = 32
# A wide sum's array of weights may have so many entries.
_MOST_WEIGHTS = 1 << 21
# What a summand cannot do, since it is computed apart from the step.
_PLACED = (Op.SHIFT, Op.SUM, Op.COORDINATE, Op.STEP)


class Bytes(Wires, Integers):
    """The algebra whose numbers are single wires. Each holds a whole number for one cell."""

    def __init__(self, ndim: int, rule_indices: np.ndarray | None) -> None:
        super().__init__(ndim, rule_indices, "bytes")
        self._highest: dict[int, int] = {}
        """By a wire's position, the most that it holds, where that is known."""

    def planes_for(self, states: int) -> int:
        return ceil_div((states - 1).bit_length(), 8)

    def from_planes(self, planes: list[Wire], states: int) -> Wire:
        number = self.tracer.constant(0)
        for place, plane in enumerate(planes):
            number |= plane << 8 * place
        return self._bounded(number, states - 1)

    def to_planes(self, x: Wire, count: int) -> list[Wire]:
        return [x]

    def compute(self, op: Op, *operands: Wire, function: str | None = None) -> Wire:
        return self.tracer.emit(op, *operands, detail=function)

    def exceeds_own(self, draw: Draw, threshold: Wire) -> Wire:
        if not draw.by_planes:
            return super().exceeds_own(draw, threshold)
        column = self.position(self.ndim - 1, draw.edges)
        own_bit = self.tracer.constant(1) << (column & (WORD - 1))
        return draws.exceeding(self, draw, column, [(own_bit, threshold)]) > 0

    def convolve(self, x: Wire, neighbourhood: Neighbourhood) -> Wire:
        reach = reach_of(neighbourhood, self.ndim)
        is_tall = self.ndim > 1 and reach[0] > _MOST_CARRIED_REACH
        rows = 2 * reach[0] + 1 if self.ndim > 1 else 1
        is_wide = is_tall or len(neighbourhood) > _MOST_ADDED_IN_A_ROW * rows
        if not is_wide or math.prod(2 * n + 1 for n in reach) > _MOST_WEIGHTS or self._is_placed(x):
            return super().convolve(x, neighbourhood)
        weights = weights_of(neighbourhood, self.ndim)
        highest = int(weights.sum(dtype=int)) * self._highest.get(x.position, ONES)
        wide = WideSum(
            summand=self.tracer.finish([x], planes=len(self._planes)),
            shape=weights.shape,
            weight_bytes=weights.tobytes(),
            itemsize=2 if highest < 1 << 16 else 4,
        )
        return self.tracer.wide_sum(wide)

    def _is_placed(self, x: Wire) -> bool:
        instructions = self.tracer.instructions
        return any(instructions[n].op in _PLACED for n in needed_for(instructions, [x.position]))

    def _bounded(self, x: Wire, highest: int) -> Wire:
        self._highest[x.position] = highest
        return x

    def at(self, x: Wire, offset: Offset) -> Wire:
        return x.at(offset)

    def add(self, terms: Sequence[tuple[int, Wire]]) -> Wire:
        return sum((x * weight for weight, x in terms), self.tracer.constant(0))

    def add_rows(self, rows: dict[int, tuple[int, Wire]]) -> Wire:
        # Passing a partial sum down the rows carries one value a row, whatever the rows' shapes.
        total = self.tracer.constant(0)
        previous_row = min(rows)
        for row, (weight, x) in rows.items():
            total = total.at(self.down(previous_row - row)) + x * weight
            previous_row = row
        return total.at(self.down(previous_row))

    def equal(self, a: Wire, b: Wire) -> Wire:
        return a == b

    def less(self, a: Wire, b: Wire) -> Wire:
        return a < b

    def select(self, condition: Wire, a: Wire, b: Wire) -> Wire:
        return self.tracer.select(condition, a, b)

    def look_up_words(self, table: np.ndarray, *indices: Wire) -> Wire:
        classes, values = classes_of(table, len(indices))
        if values.shape[1] > _MOST_CHOICES:
            return self._gather(table, list(indices))
        own_class = self.look_up(classes, *indices)
        word, *others = self.load_words(values)
        for number, other in enumerate(others, 1):
            word = self.select(own_class == number, other, word)
        return word

    def look_up(self, table: np.ndarray, *indices: Wire) -> Wire:
        table, used = used_axes(table, indices)
        if is_identity(table, used):
            return used[0]
        table = compact(table)
        entry = None
        if table.ndim == len(used):  # or else each rule has its own
            entry = self._look_up_in_constants(table.ravel(), self._flat_index(table.shape, used))
        return self._bounded(
            self._gather(table, used) if entry is None else entry, int(table.max())
        )

    def _flat_index(self, lengths: tuple[int, ...], indices: list[Wire]) -> Wire:
        flat_index = self.tracer.constant(0)
        for length, index in zip(lengths, indices, strict=True):
            flat_index = flat_index * length + index
        return flat_index

    def _gather(self, table: np.ndarray, indices: list[Wire]) -> Wire:
        lengths = table.shape[table.ndim - len(indices) :]
        flat_index, size = self._flat_index(lengths, indices), math.prod(lengths)
        if indices:  # kernels also compute ghost cells, whose indices may be anything
            flat_index = self.tracer.minimum(flat_index, size - 1)
        if table.ndim > len(indices):
            flat_index = flat_index + self.rule_index * size
        return self.tracer.gather(self.add_table(table), flat_index)

    def _look_up_in_constants(self, table: np.ndarray, index: Wire) -> Wire | None:
        """`table[index]` of a flat table without reading memory, or None if it is too large."""
        constant = self.tracer.constant
        highest = int(table.max())
        if len(table) == 1 or highest == 0:
            return constant(highest)
        if np.count_nonzero(table) == 1:
            return self.equal(index, constant(int(table.argmax()))) * highest
        place = int(table.argmax()).bit_length() - 1
        if place >= 0 and np.array_equal(table, np.arange(len(table)) >> place & 1):
            return (index & 1 << place) > 0
        # A power of two, so that no entry straddles two words.
        entry_bits = 1 << (highest.bit_length() - 1).bit_length()
        table_bits = len(table) * entry_bits
        if table_bits > _MOST_CONSTANTS * WORD:
            return self._look_up_in_runs(table, index)
        packed = sum(entry << (entry_bits * i) for i, entry in enumerate(table.tolist()))
        word = constant(packed & ONES)
        first_bit = index * entry_bits
        for start in range(WORD, table_bits, WORD):
            word = self.select(first_bit < start, word, constant((packed >> start) & ONES))
        entry_mask = (1 << entry_bits) - 1
        return (word >> (first_bit & (WORD - 1))) & entry_mask

    def _look_up_in_runs(self, table: np.ndarray, index: Wire) -> Wire | None:
        """`table[index]` by a comparison for each change of the entries, if there are few."""
        starts = np.flatnonzero(table[1:] != table[:-1]) + 1
        if len(starts) >= _MOST_CHOICES:
            return None
        entry = self.tracer.constant(int(table[0]))
        for start in starts.tolist():
            entry = self.tracer.select(index < start, entry, int(table[start]))
        return entry
