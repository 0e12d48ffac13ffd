"""Programs over bytes: a cell is an integer, and a look-up is a gather."""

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
    """Numbers are wires."""

    def planes_for(self, states: int) -> int:
        return 1

    def from_planes(self, planes: list[Wire], states: int) -> Wire:
        return planes[0]

    def to_planes(self, x: Wire, count: int) -> list[Wire]:
        return [x]

    def stream(self) -> Wire:
        return self._of_member(Member.STREAM)

    def seed(self, word: int) -> Wire:
        return super().seed(word) ^ self._of_member(Member.SEED + word)

    def _of_member(self, word: int) -> Wire:
        return self.tracer.gather(MEMBERS, self.group * Member.SIZE + word)

    def at(self, x: Wire, offset: Offset) -> Wire:
        return x.at(offset)

    def add(self, terms: Sequence[tuple[int, Wire]]) -> Wire:
        return sum((x * weight for weight, x in terms), self.tracer.constant(0))

    def add_rows(self, rows: dict[int, tuple[int, Wire]]) -> Wire:
        # Passing a partial sum down the rows carries one value a row, whatever the rows' shapes.
        total, last = self.tracer.constant(0), min(rows)
        for row, (weight, x) in rows.items():
            total, last = total.at(self.down(last - row)) + x * weight, row
        return total.at(self.down(last))

    def equal(self, a: Wire, b: Wire) -> Wire:
        return a == b

    def less(self, a: Wire, b: Wire) -> Wire:
        return a < b

    def select(self, condition: Wire, a: Wire, b: Wire) -> Wire:
        return self.tracer.select(condition, a, b)

    def look_up(self, table: np.ndarray, *indices: Wire) -> Wire:
        per_rule = table.ndim > len(indices)
        table, used = used_axes(table, indices)
        if is_identity(table, used):
            return used[0]
        table, shape = compact(table), table.shape[per_rule:]
        index = self.tracer.constant(0)
        for length, wire in zip(shape, used, strict=True):
            index = index * length + wire
        if not per_rule and (result := self._from_constants(table.ravel(), index)) is not None:
            return result
        # Kernels also compute ghosts, from whatever lies there.
        size = int(np.prod(shape))
        index = self.tracer.minimum(index, size - 1) if used else index
        index = index + self._rule * size if per_rule else index
        return self.tracer.gather(self.table(table), index)

    @cached_property
    def _rule(self) -> Wire:
        assert self.rules is not None
        return self.tracer.gather(self.table(self.rules.astype(np.uint32)), self.group)

    def _from_constants(self, table: np.ndarray, index: Wire) -> Wire | None:
        if len(table) == 1 or not table.any():
            return self.tracer.constant(int(table[0]))
        if np.count_nonzero(table) == 1:
            return self.equal(index, self.tracer.constant(int(table.argmax()))) * int(table.max())
        bits = 1 << (int(table.max()).bit_length() - 1).bit_length()
        if len(table) * bits > _MOST_CONSTANTS * WORD:
            return None
        packed = sum(entry << bits * place for place, entry in enumerate(table.tolist()))
        word, place = self.tracer.constant(packed & ONES), index * bits
        for start in range(WORD, len(table) * bits, WORD):
            word = self.select(place < start, word, self.tracer.constant(packed >> start & ONES))
        return word >> (place & WORD - 1) & (1 << bits) - 1
