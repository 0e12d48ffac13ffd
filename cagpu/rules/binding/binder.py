"""Walk a graph, and give each node a value, with what may have gone wrong in it."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cagpu.rules.binding import chance, faults, leaves, moving
from cagpu.rules.binding.elementwise import as_bool, cast, ufunc, where
from cagpu.rules.binding.faults import Faults
from cagpu.rules.binding.givens import Given, Known, Map, Setting, map_name
from cagpu.rules.binding.tables import ONLY_NUMBERS, table_at, weights_at
from cagpu.rules.binding.terms import Terms, UnsupportedError
from cagpu.rules.binding.values import INT64, Few, Uniform, Value, Wide, few, number
from cagpu.rules.formula import CELLS
from cagpu.rules.graph import Graph, Node
from cagpu.rules.tracing.recording import TraceError
from cagpu_backends.program import needed_for

# So many additions deep, a remainder is looked for in the parts of a sum.
_MOST_DEPTH = 8
# Between Python's bools these give a whole number, and between NumPy's a bool or an error.
_COUNT_BOOLS = ("add", "subtract", "multiply", "negative", "positive", "invert")


class Result(NamedTuple):
    value: Value
    faults: Faults


class Binder:
    """Binds one graph, for cells that hold one of the first so many `states`."""

    def __init__(self, graph: Graph, setting: Setting, states: int) -> None:
        self.terms = Terms(graph.ndim)
        self._graph, self._setting, self._givens = graph, setting, dict(setting.givens)
        self._cells = few([self.terms.make(CELLS)], np.arange(states, dtype=np.int32)[None])
        self._draw = partial(chance.draw_numbered, by_planes=chance.draws_by_planes(graph, setting))
        self._has_counters = graph.uses("position", "generation")
        self._pythons = _python_numbers(graph, self._givens)
        self._results: dict[int, Result] = {}

    def result(self) -> Result:
        """That of the last node."""
        for position in self._graph.for_cells:
            line = self._graph.lines[position]
            try:
                value, inherited = self._result_at(position)
            except UnsupportedError as error:
                raise TraceError(str(error), line) from None
            self._results[position] = Result(
                value, faults.with_flagged(self.terms, inherited, line)
            )
        return self._results[position]

    def _result_at(self, position: int) -> Result:
        """A node's value, and the faults that it inherits."""
        terms, node = self.terms, self._graph.nodes[position]
        if not node.operands:
            return Result(self._leaf(node.op, node.detail), {})
        if node.op in ("index", "reduce", "stack"):
            return self._from_table(position)
        first = self._results[node.operands[0]]
        if node.op == "number_only":
            self._require_no_map(position)
            return first
        if node.op == "roll":
            shift = partial(moving.rolled, terms, offset=node.detail)
            return Result(shift(first.value), faults.changed(terms, first.faults, shift))
        if node.op == "neighbour_sum":
            weights = weights_at(self._graph, node, self._givens)
            around = partial(moving.neighbour_sum, terms, weights=(weights != 0).astype(np.int32))
            total = moving.neighbour_sum(terms, first.value, weights)
            return Result(total, faults.changed(terms, first.faults, around))
        operands = [self._results[each] for each in node.operands]
        if node.op == "ufunc":
            if position in self._pythons and node.detail in _COUNT_BOOLS:
                operands = [Result(_counted(terms, value), own) for value, own in operands]
            return self._remainder(node) or self._ufunc(node.detail, operands)
        if node.op == "where":
            return self._where(*operands)
        if node.op == "integers":
            low, high = (each.value for each in operands)
            return self._of_all(
                chance.integers(terms, self._draw(node.detail), low, high), operands
            )
        dtype = _type_of_cast(node, [each.value.dtype for each in operands])
        return Result(cast(terms, first.value, dtype), first.faults)

    def _leaf(self, op: str, detail: Any) -> Value:
        terms = self.terms
        match op:
            case "cell":
                return self._cells
            case "number":
                return leaves.of_number(*detail)
            case "array" | "input":
                name = map_name(detail) if op == "array" else detail
                return leaves.of_input(terms, name, self._givens[name])
            case "length":
                return leaves.length(detail, self._setting)
            case "position":
                return leaves.position(terms, detail, self._setting)
            case "generation":
                return leaves.generation(terms)
            case "random":
                return Uniform(self._draw(detail), terms.here)
            case "normal":
                return chance.normal(terms, self._draw(detail), self._draw(detail + 1))
        raise UnsupportedError(f"{op!r} is no operation.")

    def _require_no_map(self, position: int) -> None:
        for source in needed_for(self._graph.nodes, [position]):
            op, _, detail = self._graph.nodes[source]
            if op == "array" or (op == "input" and isinstance(self._givens.get(detail), Map)):
                raise UnsupportedError(f"This changes an array in place. {ONLY_NUMBERS}")

    def _of_all(self, value: Value, operands: list[Result]) -> Result:
        return Result(value, faults.joined(self.terms, [each.faults for each in operands]))

    def _ufunc(self, name: str, operands: list[Result]) -> Result:
        value = ufunc(self.terms, name, *(each.value for each in operands))
        if value.dtype.kind == "b" and name.endswith(("_and", "_or")):
            return Result(value, faults.of_and_or(self.terms, name.endswith("_and"), [*operands]))
        return self._of_all(value, operands)

    def _where(self, condition: Result, yes: Result, no: Result) -> Result:
        terms = self.terms
        is_yes = as_bool(terms, condition.value)
        chosen = faults.of_choice(terms, is_yes, yes.faults, no.faults)
        value = where(terms, is_yes, yes.value, no.value)
        return Result(value, faults.joined(terms, [condition.faults, chosen]))

    def _from_table(self, position: int) -> Result:
        op, (table, *indices), _ = self._graph.nodes[position]
        if op == "stack":
            raise UnsupportedError("An array of inputs can serve only as a table or as weights.")
        if op == "reduce":
            return Result(few([], table_at(self._graph, position, self._givens)), {})
        entries = table_at(self._graph, table, self._givens)
        operands = [self._results[each] for each in indices]
        value = moving.indexed(self.terms, entries, [each.value for each in operands])
        return self._of_all(value, operands)

    def _remainder(self, node: Node) -> Result | None:
        """`(position[0] + generation) % 2` and the like, from the remainders of their parts."""
        if node.detail not in ("remainder", "bitwise_and") or not self._has_counters:
            return None
        (dividend, _), (divisor, divisors_faults) = (self._results[each] for each in node.operands)
        is_whole = dividend.dtype == INT64 and divisor.dtype.kind == "i"
        if not is_whole or not isinstance(divisor, Few) or not divisor.is_constant:
            return None
        is_mask = node.detail == "bitwise_and"
        modulus = divisor.low + is_mask
        if modulus < 2 or (is_mask and modulus.bit_count() > 1):
            return None
        remainder = self._modulo(node.operands[0], modulus, _MOST_DEPTH)
        return None if remainder is None else Result(remainder, divisors_faults)

    def _modulo(self, position: int, modulus: int, depth: int) -> Value | None:
        terms, (op, operands, detail) = self.terms, self._graph.nodes[position]
        value, own_faults = self._results[position]
        if op in ("position", "generation"):
            return leaves.remainder_of(terms, op, detail, modulus)
        keeps_remainders = op == "ufunc" and detail in ("add", "subtract", "multiply")
        if keeps_remainders and depth and value.dtype == INT64:
            a, b = (self._modulo(each, modulus, depth - 1) for each in operands)
            if a is None or b is None:
                return None
            value = ufunc(terms, detail, a, b)
        elif own_faults or isinstance(value, Wide):
            return None
        return ufunc(terms, "remainder", cast(terms, value, INT64), number(modulus))


def _python_numbers(graph: Graph, givens: dict[str, Given]) -> set[int]:
    """The nodes that would be Python's own numbers, and no NumPy's, if the function were called."""
    found: set[int] = set()
    for position in graph.for_cells:
        op, operands, detail = graph.nodes[position]
        given = givens[detail] if op == "input" else None
        is_leaf = op in ("generation", "length") or (op == "number" and not detail[1])
        is_input = isinstance(given, Known) and given.is_weak
        if is_leaf or is_input or (op in ("ufunc", "number_only") and found.issuperset(operands)):
            found.add(position)
    return found


def _counted(terms: Terms, value: Value) -> Value:
    """A Python bool as the 0 or 1 that it is in arithmetic."""
    if value.dtype.kind != "b":
        return value
    counted = cast(terms, value, INT64)
    return replace(counted, is_weak=True) if isinstance(counted, Few) else counted


def _type_of_cast(node: Node, types: list[np.dtype]) -> np.dtype:
    """That of a "cast", a "cast_like", a "mask" or a "filled" node, from those of its operands."""
    own = types[0]
    if node.op == "mask" and own.kind != "b":
        raise UnsupportedError(f"The mask is {own}, not bool. Compare it, as in new[x == 1].")
    if node.op == "cast_like" and not np.can_cast(own, types[1], node.detail):
        raise UnsupportedError(
            f"NumPy cannot put {own} into {types[1]} in place. Write a = a + b, not a += b."
        )
    return np.dtype(node.detail) if node.op == "cast" else types[-1]
