"""Make the terms of a formula. One that was made before is reused."""

from typing import Any, NamedTuple

import numpy as np

from cagpu.rules.draws import Draw
from cagpu.rules.formula import EDGES, Term, terms_among
from cagpu.rules.neighbourhoods import Neighbourhood, reach_of
from cagpu_backends.operations import ONES, Offset, Op, moved


class Problem(NamedTuple):
    """Something that can go wrong in a cell, and what to do about it."""

    text: str
    advice: str


class UnsupportedError(Exception):
    """An operation cannot be compiled for its operands. The binder adds the user's line."""


class Terms:
    """The terms of one formula, for a grid with `ndim` axes.

    Attributes
    ----------
    flagged : list of (Problem, value)
        Where the present operation goes wrong, as bools. The binder takes them after each one.
    """

    def __init__(self, ndim: int) -> None:
        self.here = (0,) * ndim
        self.flagged: list[tuple[Problem, Any]] = []
        self._known: dict[Any, Term] = {}

    def make(self, method: str, *arguments: Any) -> Term:
        """The term for a method of `Algebra` or of `Integers`."""
        key = (method, *map(_key_of, arguments))
        if key not in self._known:
            operands = list(terms_among(arguments))
            is_placed = any(each is EDGES or isinstance(each, Draw) for each in arguments)
            corners = [corner for each in operands for corner in (each.low, each.high)]
            if is_placed or not operands:
                corners.append(self.here)
            low, high = self._box(method, arguments, corners)
            is_placed |= any(each.is_placed for each in operands)
            self._known[key] = Term(method, arguments, len(self._known), low, high, is_placed)
        return self._known[key]

    def _box(self, method: str, arguments: Any, corners: list[Offset]) -> tuple[Offset, Offset]:
        """The least and the greatest offset that a term reads, given those of its operands."""
        axes = list(zip(*corners, strict=True))
        low, high = tuple(map(min, axes)), tuple(map(max, axes))
        if method == "at":
            return moved(low, arguments[1]), moved(high, arguments[1])
        if method == "convolve":
            reach = reach_of(arguments[1], len(low))
            return moved(low, tuple(-n for n in reach)), moved(high, reach)
        return low, high

    def at(self, term: Term, offset: Offset) -> Term:
        """A term as it is some cells away."""
        base, own_offset = unshifted(term)
        total = moved(own_offset, offset)
        return self.make("at", base, total) if any(total) else base

    def convolve(self, term: Term, neighbourhood: Neighbourhood) -> Term:
        if len(neighbourhood) > 1:
            return self.make("convolve", term, neighbourhood)
        return self.add([(weight, self.at(term, offset)) for offset, weight in neighbourhood])

    def add(self, addends: list[tuple[int, Term]]) -> Term:
        if not addends:
            return self.constant(0)
        is_single = len(addends) == 1 and addends[0][0] == 1
        return addends[0][1] if is_single else self.make("add", addends)

    def look_up(self, table: np.ndarray, *indices: Term) -> Term:
        """`table[variant, *indices]`, for entries from 0 up."""
        table = shared(table.astype(np.min_scalar_type(int(table.max()))))
        if table.ndim > len(indices):
            return self.make("look_up", table, *indices)
        if table.min() == table.max():
            return self.constant(int(table.max()))
        if len(indices) != 1:
            return self.make("look_up", table, *indices)
        if np.array_equal(table, np.arange(len(table))):
            return indices[0]
        # Looking up first lets all the shifts of one term share that.
        base, offset = unshifted(indices[0])
        return self.at(self.make("look_up", table, base), offset)

    def constant(self, value: int) -> Term:
        """A whole number, which is in two's complement if negative."""
        return self.make("constant", value & ONES)

    def compute(self, op: Op, *operands: Term | int) -> Term:
        return self.make("compute", op, *map(self._whole, operands))

    def less(self, a: Term | int, b: Term | int) -> Term:
        """Compare unsigned numbers."""
        return self.make("less", self._whole(a), self._whole(b))

    def equal(self, a: Term | int, b: Term | int) -> Term:
        return self.make("equal", self._whole(a), self._whole(b))

    def select(self, condition: Term, a: Term | int, b: Term | int) -> Term:
        return self.make("select", condition, self._whole(a), self._whole(b))

    def real(self, function: str, *operands: Term | float) -> Term:
        """One of the program language's `REAL_FUNCTIONS`."""
        return self.make("real", function, *map(self.real_number, operands))

    def real_number(self, value: Term | float) -> Term:
        if isinstance(value, Term):
            return value
        return self.compute(Op.AS_REAL, int(np.float32(value).view(np.uint32)))

    def _whole(self, value: Term | int) -> Term:
        return value if isinstance(value, Term) else self.constant(value)


def unshifted(term: Term) -> tuple[Term, Offset]:
    """The term that this one is a shift of, and that shift; which may be by nothing."""
    return term.arguments if term.method == "at" else (term, (0,) * len(term.low))


def shared(table: np.ndarray) -> np.ndarray:
    """A table without its axis of variants, if they all have the same entries."""
    return table[0, ...] if len(table) == 1 or (table == table[0]).all() else table


def _key_of(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return argument.shape, argument.dtype.str, argument.tobytes()
    return tuple(argument) if isinstance(argument, list) else argument
