"""Numbers as bit planes, and the carry-save adders that sum them.

A sum is first only a heap of wires, sorted into columns by their place value. A full adder then
turns three wires of a column into one there and a carry in the next, as in a Wallace tree.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from cagpu_backends.tracing import Wire


@dataclass(frozen=True, eq=False)
class Bits:
    """A number from 0 to `maximum`. Each wire in `columns[i]` adds `2**i` where it is set."""

    columns: tuple[tuple[Wire, ...], ...]
    maximum: int

    @classmethod
    def of(cls, digits: Sequence[Wire], maximum: int) -> Bits:
        """The number with these binary digits, lowest first."""
        return cls(tuple(() if digit.constant == 0 else (digit,) for digit in digits), maximum)

    def reduced(self, height: int) -> Bits:
        """The same number with at most `height` wires a column: 1 is binary, 2 is carry-save."""
        columns: list[tuple[Wire, ...]] = []
        carries: list[Wire] = []
        for place in range(self.maximum.bit_length()):
            own = self.columns[place] if place < len(self.columns) else ()
            wires = [*own, *carries]
            carries = []
            while len(wires) > height:
                total, carry = full_adder(*wires[:3]) if len(wires) > 2 else half_adder(*wires)
                wires = [*wires[3:], total]
                carries.append(carry)
            columns.append(tuple(wires))
        return Bits(tuple(columns), self.maximum)


def carry_save_sum(terms: Sequence[tuple[int, Bits]]) -> Bits:
    """The sum of `weight * x`, left with up to two wires a column so that no carry ripples."""
    maximum = sum(weight * x.maximum for weight, x in terms)
    columns: list[list[Wire]] = [[] for _ in range(maximum.bit_length())]
    for weight, x in terms:
        # Long multiplication: a shifted copy of x for each bit of the weight.
        shifts = [shift for shift in range(weight.bit_length()) if weight >> shift & 1]
        for shift in shifts:
            for place, wires in enumerate(x.columns[: x.maximum.bit_length()]):
                columns[place + shift] += wires
    return Bits(tuple(map(tuple, columns)), maximum).reduced(2)


def half_adder(a: Wire, b: Wire) -> tuple[Wire, Wire]:
    """The low and the high bit of `a + b`."""
    return a ^ b, a & b


def full_adder(a: Wire, b: Wire, c: Wire) -> tuple[Wire, Wire]:
    """The low and the high bit of `a + b + c`."""
    return a ^ b ^ c, (a & b) | ((a ^ b) & c)
