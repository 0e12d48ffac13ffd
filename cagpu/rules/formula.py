"""A step function once a run's inputs are known: a list of calls to make on an algebra."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cagpu.rules.algebra import Algebra, Fault, Integers, NeedsIntegersError, Number
from cagpu.rules.draws import Draw, Edges
from cagpu_backends.operations import Offset

CELLS = "cells"
"""The method of the term that stands for the cells' states."""
EDGES = object()
"""An argument that stands for the formula's `Edges`."""


@dataclass(frozen=True, eq=False)
class Term:
    """A number for each cell: what the algebra's `method` gives for some `arguments`."""

    method: str
    arguments: tuple[Any, ...]
    """Terms among them, also within a list of `(weight, term)`, stand for their numbers."""
    serial: int
    """It rises in the order in which terms are made, so that operands come first."""
    low: Offset
    high: Offset
    """The least and the greatest offset that is read for it."""
    is_placed: bool
    """Whether it depends on a position or a draw."""

    @property
    def operands(self) -> Iterator["Term"]:
        return terms_among(self.arguments)


class Check(NamedTuple):
    """A `Fault` whose condition and value are terms."""

    condition: Term
    line: str
    problem: str
    advice: str
    value: Term | None = None


class Formula:
    """The look-up into which a `Graph` is bound. It is equal only to itself.

    Its tables may have a first axis for the *variants*: the runs of a batch whose inputs differ.
    """

    def __init__(self, result: Term, checks: Sequence[Check], edges: Edges | None) -> None:
        self.result, self.checks, self.edges = result, checks, edges
        self.terms = in_order([result, *(check.condition for check in checks)])
        self.is_random = any(
            isinstance(each, Draw) for term in self.terms for each in term.arguments
        )
        self.reach = reach_of_terms(self.terms)
        self._needs_integers = not all(
            term.method == CELLS or hasattr(Algebra, term.method) for term in self.terms
        )

    @property
    def offsets(self) -> list[Offset]:
        """The corners of all that it reads."""
        return [self.reach, tuple(-distance for distance in self.reach)]

    @property
    def maps(self) -> list[str]:
        """The names of the maps that it reads."""
        return [term.arguments[0] for term in self.terms if term.method == "map"]

    def __call__(self, algebra: Algebra, cells: Number) -> Number:
        if self._needs_integers and not isinstance(algebra, Integers):
            raise NeedsIntegersError
        numbers: dict[Term, Number] = {}

        def argument_for(each: Any) -> Any:
            if isinstance(each, list):
                return [(weight, numbers[term]) for weight, term in each]
            if isinstance(each, Draw):
                return each._replace(edges=self.edges)
            if each is EDGES:
                return self.edges
            return numbers[each] if isinstance(each, Term) else each

        def evaluate(terms: Sequence[Term]) -> Number:
            for term in terms:
                if term.method == CELLS:
                    numbers[term] = cells
                elif term not in numbers:
                    numbers[term] = getattr(algebra, term.method)(
                        *map(argument_for, term.arguments)
                    )
            return numbers[terms[-1]]

        evaluate(self.terms)
        for condition, line, problem, advice, value in self.checks:
            blamed = None if value is None else lambda value=value: evaluate(in_order([value]))
            algebra.faults.append(Fault(numbers[condition], line, problem, advice, blamed))
        return numbers[self.result]


def terms_among(arguments: Iterable[Any]) -> Iterator[Term]:
    for each in arguments:
        if isinstance(each, Term):
            yield each
        elif isinstance(each, list):
            yield from (term for _, term in each)


def in_order(terms: Iterable[Term]) -> list[Term]:
    """Some terms and all that they depend on, with operands first."""
    waiting, found = list(terms), set()
    while waiting:
        term = waiting.pop()
        if term not in found:
            found.add(term)
            waiting += term.operands
    return sorted(found, key=lambda term: term.serial)


def reach_of_terms(terms: Sequence[Term]) -> Offset:
    """How far away the farthest cell lies that any of some terms reads, along each axis."""
    corners = [corner for term in terms for corner in (term.low, term.high)]
    return tuple(max(map(abs, axis)) for axis in zip(*corners, strict=True))
