"""Walk a graph, and give each node a value. What can go wrong in it travels with that value.

A fault counts only if it reaches a cell's next state. So `np.where(n > 0, a // n, 0)` has none.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import numpy as np

from cagpu.rules.binding import chance, convert, leaves, moving
from cagpu.rules.binding.elementwise import as_bool, cast, ufunc, where
from cagpu.rules.binding.givens import Map, Setting, map_name
from cagpu.rules.binding.tables import table_at
from cagpu.rules.binding.terms import Problem, Terms, UnsupportedError
from cagpu.rules.binding.values import Few, Uniform, Value, Wide, few, number
from cagpu.rules.draws import Edges
from cagpu.rules.formula import CELLS, Check, Formula, Term, in_order, reach_of_terms
from cagpu.rules.graph import Graph, Node
from cagpu.rules.neighbour_sum import checked_weights
from cagpu.rules.neighbourhoods import MOST_RADIUS, named_weights
from cagpu.rules.tracing.recording import TraceError
from cagpu.rules.update import MOST_REACH_BY_PLANES
from cagpu_backends.layout import WORD, ceil_div

# A step draws by planes within this limit. It decides the bits that a seed gives.
_MOST_STATES_BY_PLANES = 16
# The rows that are numbered beyond an edge, so that no two cells share a draw. Likewise.
_MARGIN = 1024
_Faults = dict[tuple[str, Problem], Few]
"""For a line and a problem, the cells in which a value suffers from it."""


@lru_cache(maxsize=64)
def bind(graph: Graph, setting: Setting, lines: tuple[str, ...]) -> Formula:
    """The formula of a graph. Its `lines` are named too, since equal graphs may differ in them."""
    cells = np.arange(graph.states, dtype=np.int32)[None]
    with np.errstate(all="ignore"):  # tables hold cases that may never occur
        return _Binder(graph, setting, cells).formula()


@lru_cache(maxsize=64)
def stays_empty(graph: Graph, setting: Setting) -> bool:
    """Whether it is proved that an empty grid stays empty, anywhere and whatever is drawn."""
    with np.errstate(all="ignore"):
        binder = _Binder(graph, setting, cells=np.zeros((1, 1), np.int32))
        result, faults = binder.result()
    return isinstance(result, Few) and not result.table.any() and not faults


def draws_by_planes(graph: Graph, setting: Setting) -> bool:
    has_real_map = any(
        isinstance(each, Map) and each.dtype.kind == "f" for _, each in setting.givens
    )
    is_small = graph.states <= _MOST_STATES_BY_PLANES and max(graph.reach) <= MOST_REACH_BY_PLANES
    return is_small and graph.suits_planes and not has_real_map


class _Binder:
    """Binds one graph, for cells that can hold the states in `cells[0]`."""

    def __init__(self, graph: Graph, setting: Setting, cells: np.ndarray) -> None:
        self.graph, self.setting, self.givens = graph, setting, dict(setting.givens)
        self.terms = Terms(graph.ndim)
        self.cells = few([self.terms.make(CELLS)], cells)
        self.by_planes = draws_by_planes(graph, setting)
        self.values: dict[int, Value] = {}
        self.faults: dict[int, _Faults] = {}

    def result(self) -> tuple[Value, _Faults]:
        """The value of the last node, and its faults."""
        graph = self.graph
        for position in graph.for_cells:
            with self._blaming(graph.lines[position]):
                self.values[position], faults = self._bound(graph.nodes[position])
                self.faults[position] = self._with_flagged(faults, graph.lines[position])
        return self.values[position], self.faults[position]

    def formula(self) -> Formula:
        terms, line = self.terms, self.graph.lines[-1]
        result, faults = self.result()
        state, is_no_state = self._as_state(convert.settled(terms, result))
        checks = [
            Check(convert.bit_of(terms, cells), own_line, *problem)
            for (own_line, problem), cells in faults.items()
        ]
        if is_no_state.table.any():
            is_whole = result.dtype.kind != "f"
            blamed = convert.whole(terms, result).term if is_whole else convert.real(terms, result)
            advice = (
                f"States are the whole numbers from 0 to {self.graph.states - 1}. Raise states= in "
                "Rule.from_step, or bound the result with np.clip or %."
            )
            condition = convert.bit_of(terms, is_no_state)
            checks.append(Check(condition, line, "the step gives {}", advice, blamed))
        needed = in_order([state, *(check.condition for check in checks)])
        reach = reach_of_terms(needed)
        if max(reach) > MOST_RADIUS:
            raise TraceError(f"The step reads {max(reach)} cells away, past {MOST_RADIUS}.", line)
        return Formula(state, checks, self._edges(needed))

    def _as_state(self, value: Few | Wide) -> tuple[Term, Few]:
        """The next state, and where the result is none."""
        terms, states = self.terms, self.graph.states
        if isinstance(value, Few):
            table = value.table.astype(np.float64)
            is_state = (table >= 0) & (table < states) & (table == np.rint(table))
            is_count = len(value.indices) == 1 and (table == np.arange(value.size)).all()
            entries = np.where(is_state, table, 0)
            state = value.indices[0] if is_count else terms.look_up(entries, *value.indices)
            return state, few(value.indices, ~is_state)
        clipped = ufunc(
            terms, "fmin" if value.dtype.kind == "f" else "minimum", value, number(states - 1)
        )
        clipped = ufunc(terms, "maximum", clipped, number(0))
        whole = cast(terms, clipped, leaves.INT64)
        terms.flagged.clear()  # it fits
        is_proved = value.dtype.kind != "f" and value.low >= 0 and value.high < states
        if is_proved:
            return value.term, as_bool(terms, number(False))
        is_no_state = as_bool(
            terms, ufunc(terms, "not_equal", cast(terms, whole, value.dtype), value)
        )
        terms.flagged.clear()
        return convert.whole(terms, whole).term, is_no_state

    def _edges(self, needed: list[Term]) -> Edges | None:
        """How to place cells beyond the grid, if any of their positions or draws are read."""
        is_read = any(each.is_placed and each.method in ("at", "convolve") for each in needed)
        if not is_read and not self.graph.shifts_draws:
            return None
        (_, space, wraps), reach = self.setting, reach_of_terms(needed)
        axes = list(zip(space, wraps, reach, strict=True))
        has_margins = self.graph.shifts_draws
        return Edges(
            laps=tuple(
                max(ceil_div(far + WORD, length), 1) if wrap else 0 for length, wrap, far in axes
            ),
            margins=tuple(
                _MARGIN if has_margins and length and not wrap else 0 for length, wrap, _ in axes
            ),
            width="whole words"
            if space[-1] % WORD == 0
            else "ragged"
            if space[-1] > WORD
            else "narrow",
        )

    @contextmanager
    def _blaming(self, line: str) -> Iterator[None]:
        try:
            yield
        except UnsupportedError as error:
            raise TraceError(str(error), line) from None

    def _bound(self, node: Node) -> tuple[Value, _Faults]:
        """A node's value, and the faults that it inherits."""
        terms, (op, operands, detail) = self.terms, node
        if not operands:
            return self._leaf(op, detail), {}
        if op in ("index", "reduce", "stack"):
            return self._from_table(node)
        first, faults = self.values[operands[0]], self.faults[operands[0]]
        if op == "ufunc":
            return self._remainder(node) or self._ufunc(node)
        if op == "where":
            return self._where(*operands)
        if op == "integers":
            draw = chance.draw_numbered(detail, self.by_planes)
            high = self.values[operands[1]]
            if "f" in (first.dtype.kind, high.dtype.kind):
                raise UnsupportedError("rng.integers takes whole bounds. Use astype(int).")
            return chance.integers(terms, draw, first, high), self._joined(operands)
        if op == "roll":
            shift = partial(moving.rolled, terms, offset=detail)
            return shift(first), self._changed(faults, shift)
        if op == "neighbour_sum":
            weights = self._weights_of(node)
            is_read = (weights != 0).astype(np.int32)
            around = partial(moving.neighbour_sum, terms, weights=is_read)
            return moving.neighbour_sum(terms, first, weights), self._changed(faults, around)
        return cast(terms, first, self._type_of_cast(node)), faults

    def _leaf(self, op: str, detail: Any) -> Value:
        terms = self.terms
        match op, detail:
            case "cell", _:
                return self.cells
            case "number", (value, None):
                return _python_number(value)
            case "number", (value, str(dtype)):
                return Few((), np.array([value], dtype))
            case "array", int(index):
                return leaves.of_input(terms, map_name(index), self.givens[map_name(index)])
            case "input", str(name):
                return leaves.of_input(terms, name, self.givens[name])
            case "length", int(axis):
                if not self.setting.space[axis]:
                    raise UnsupportedError("An unbounded axis has no length. Use a finite grid.")
                return number(self.setting.space[axis])
            case "position", int(axis):
                return leaves.position(terms, axis, self.setting)
            case "generation", _:
                return leaves.generation(terms)
            case "random", int(draw):
                return Uniform(chance.draw_numbered(draw, self.by_planes), terms.here)
            case "normal", int(draw):
                return chance.normal(
                    terms, *(chance.draw_numbered(draw + n, False) for n in (0, 1))
                )
        raise UnsupportedError(f"{op!r} is no operation.")

    def _type_of_cast(self, node: Node) -> np.dtype:
        own, *others = (self.values[each].dtype for each in node.operands)
        if node.op == "cast":
            return np.dtype(node.detail)
        if node.op == "mask" and own.kind != "b":
            raise UnsupportedError(f"The mask is {own}, not bool. Compare it, as in new[x == 1].")
        if node.op == "cast_like" and not np.can_cast(own, others[0], node.detail):
            raise UnsupportedError(
                f"NumPy cannot put {own} into {others[0]} in place. Write a = a + b, not a += b."
            )
        return others[0] if others else own

    def _ufunc(self, node: Node) -> tuple[Value, _Faults]:
        terms, values = self.terms, [self.values[each] for each in node.operands]
        result = ufunc(terms, node.detail, *values)
        if result.dtype.kind != "b" or not node.detail.endswith(("_and", "_or")):
            return result, self._joined(node.operands)
        # One sound operand can decide an AND or an OR alone.
        faults: _Faults = {}
        for own, other in (node.operands, node.operands[::-1]):
            if self.faults[own]:
                is_open = as_bool(terms, self.values[other])
                is_open = is_open if node.detail.endswith("_and") else _negated(is_open)
                for cells in self.faults[other].values():
                    is_open = self._logical("or", is_open, cells)
                faults = self._merged(faults, self._within(self.faults[own], is_open))
        return result, faults

    def _where(self, condition: int, yes: int, no: int) -> tuple[Value, _Faults]:
        is_yes = as_bool(self.terms, self.values[condition])
        faults = self._merged(self.faults[condition], self._within(self.faults[yes], is_yes))
        faults = self._merged(faults, self._within(self.faults[no], _negated(is_yes)))
        return where(self.terms, is_yes, self.values[yes], self.values[no]), faults

    def _from_table(self, node: Node) -> tuple[Value, _Faults]:
        position = self.graph.nodes.index(node)
        if node.op == "stack":
            raise UnsupportedError("An array of inputs can serve only as a table or as weights.")
        if node.op == "reduce":
            return few([], table_at(self.graph, position, self.givens)), {}
        table, *indices = node.operands
        entries = table_at(self.graph, table, self.givens)
        value = moving.indexed(self.terms, entries, [self.values[each] for each in indices])
        return value, self._joined(indices)

    def _weights_of(self, node: Node) -> np.ndarray:
        if node.detail:
            weights = named_weights(*node.detail)
        else:
            variants = table_at(self.graph, node.operands[1], self.givens)
            if (variants != variants[0]).any():
                raise UnsupportedError("All the grids of a batch need the same weights.")
            try:
                weights = checked_weights(variants[0])
            except ValueError as error:
                raise UnsupportedError(str(error)) from None
        if weights.ndim > self.graph.ndim:
            raise UnsupportedError(f"The weights have shape {weights.shape}, with too many axes.")
        return weights.reshape((1,) * (self.graph.ndim - weights.ndim) + weights.shape)

    def _remainder(self, node: Node) -> tuple[Value, _Faults] | None:
        """`(position[0] + generation) % 2` and the like, from the remainders of their parts."""
        if node.detail not in ("remainder", "bitwise_and") or not self.graph.uses(
            "position", "generation"
        ):
            return None
        dividend, divisor = (self.values[each] for each in node.operands)
        is_whole = dividend.dtype.kind == "i" and divisor.dtype.kind in "iu"
        if not is_whole or not isinstance(divisor, Few) or not divisor.is_constant:
            return None
        modulus = divisor.low + (node.detail == "bitwise_and")
        is_mask = modulus & (modulus - 1) == 0
        if modulus < 2 or not (is_mask or node.detail == "remainder"):
            return None
        remainder = self._modulo(node.operands[0], modulus, depth=8)
        if remainder is None:
            return None
        return cast(self.terms, remainder, dividend.dtype), self.faults[node.operands[1]]

    def _modulo(self, position: int, modulus: int, depth: int) -> Value | None:
        terms, (op, operands, detail) = self.terms, self.graph.nodes[position]
        value = self.values[position]
        if op in ("position", "generation"):
            return leaves.remainder_of(terms, op, detail, modulus)
        if (
            op == "ufunc"
            and detail in ("add", "subtract", "multiply")
            and depth
            and value.dtype == leaves.INT64
        ):
            a, b = (self._modulo(each, modulus, depth - 1) for each in operands)
            return (
                a and b and ufunc(terms, "remainder", ufunc(terms, detail, a, b), number(modulus))
            )
        if self.faults[position] or isinstance(value, Wide) or value.dtype.kind == "f":
            return None
        return ufunc(terms, "remainder", cast(terms, value, leaves.INT64), number(modulus))

    def _with_flagged(self, faults: _Faults, line: str) -> _Faults:
        flagged, self.terms.flagged = self.terms.flagged, []
        for problem, cells in flagged:
            faults = self._merged(faults, {(line, problem): cells})
        return {key: cells for key, cells in faults.items() if cells.table.any()}

    def _joined(self, positions: tuple[int, ...] | list[int]) -> _Faults:
        faults: _Faults = {}
        for position in positions:
            faults = self._merged(faults, self.faults[position])
        return faults

    def _merged(self, faults: _Faults, others: _Faults) -> _Faults:
        both = {
            key: self._logical("or", faults[key], others[key]) for key in faults if key in others
        }
        return faults | others | both

    def _within(self, faults: _Faults, cells: Few) -> _Faults:
        return self._changed(faults, partial(self._logical, "and", cells))

    def _changed(self, faults: _Faults, change: Callable[[Few], Value]) -> _Faults:
        return {key: as_bool(self.terms, change(cells)) for key, cells in faults.items()}

    def _logical(self, name: str, a: Few, b: Few) -> Few:
        return as_bool(self.terms, ufunc(self.terms, f"logical_{name}", a, b))


def _negated(value: Few) -> Few:
    return Few(value.indices, ~value.table)


def _python_number(value: int | float) -> Few:
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise UnsupportedError(f"{value} does not fit 64 bits. Write it as a real.")
    return number(value)
