"""Programs over bytes: a cell is an integer, and a look-up is a gather."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cagpu.rules.algebra import Integers, used_axes
from cagpu.rules.lowering.wires import Wires, is_identity
from cagpu.rules.update import compact
from cagpu_backends.convention import MEMBERS, Member
from cagpu_backends.layout import WORD
from cagpu_backends.operations import ONES, Offset
from cagpu_backends.tracing import Wire

# A table that fits so many words is shifted out of constants, which is faster than a gather.
_MOST_CONSTANTS = 6


class Bytes(Wires, Integers):
    """The algebra whose numbers are single wires. Each holds a whole number for one cell."""

    def planes_for(self, states: int) -> int:
        return 1

    def from_planes(self, planes: list[Wire], states: int) -> Wire:
        return planes[0]

    def to_planes(self, x: Wire, count: int) -> list[Wire]:
        return [x]

    def stream(self) -> Wire:
        return self._member_word(Member.STREAM)

    def seed(self, word: int) -> Wire:
        return super().seed(word) ^ self._member_word(Member.SEED + word)

    def _member_word(self, word: int) -> Wire:
        """One of the words in `Member`, for the grid that a cell belongs to."""
        return self.tracer.gather(MEMBERS, self.group * Member.SIZE + word)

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

    def look_up(self, table: np.ndarray, *indices: Wire) -> Wire:
        is_per_rule = table.ndim > len(indices)
        table, used = used_axes(table, indices)
        if is_identity(table, used):
            return used[0]
        table = compact(table)
        lengths = table.shape[1:] if is_per_rule else table.shape
        flat_index = self.tracer.constant(0)
        for length, index in zip(lengths, used, strict=True):
            flat_index = flat_index * length + index
        if not is_per_rule:
            entry = self._look_up_in_constants(table.ravel(), flat_index)
            if entry is not None:
                return entry
        size = math.prod(lengths)
        if used:  # kernels also compute ghost cells, whose indices may be anything
            flat_index = self.tracer.minimum(flat_index, size - 1)
        if is_per_rule:
            flat_index = flat_index + self._rule_index * size
        return self.tracer.gather(self.add_table(table), flat_index)

    @cached_property
    def _rule_index(self) -> Wire:
        """Which rule of the list a cell follows."""
        assert self.rule_indices is not None
        return self.tracer.gather(self.add_table(self.rule_indices.astype(np.uint32)), self.group)

    def _look_up_in_constants(self, table: np.ndarray, index: Wire) -> Wire | None:
        """`table[index]` of a flat table without reading memory, or None if it is too large."""
        constant = self.tracer.constant
        highest = int(table.max())
        if len(table) == 1 or highest == 0:
            return constant(highest)
        if np.count_nonzero(table) == 1:
            return self.equal(index, constant(int(table.argmax()))) * highest
        # A power of two, so that no entry straddles two words.
        entry_bits = 1 << (highest.bit_length() - 1).bit_length()
        table_bits = len(table) * entry_bits
        if table_bits > _MOST_CONSTANTS * WORD:
            return None
        packed = sum(entry << (entry_bits * i) for i, entry in enumerate(table.tolist()))
        word = constant(packed & ONES)
        first_bit = index * entry_bits
        for start in range(WORD, table_bits, WORD):
            word = self.select(first_bit < start, word, constant((packed >> start) & ONES))
        entry_mask = (1 << entry_bits) - 1
        return (word >> (first_bit & (WORD - 1))) & entry_mask
