"""A user's step function as data: the NumPy operations that it does, in order.

`tracing` makes a graph from a function, and `binding` turns a graph and a run's inputs into a
`Formula`. A graph has no types, since those follow from the inputs. The words in a node are stored
in files, so none may change.

    op             operands              detail
    cell
    filled         a value, as a grid
    number                               its value, and its type unless it is Python's own
    array                                its index among the graph's arrays
    input                                its name
    length                               an axis
    position                             an axis
    generation
    random                               the number of its draw
    normal                               that of the first of its two draws
    integers       low, high             the number of its draw
    ufunc          its arguments         its name in NumPy
    where          condition, yes, no
    mask           a value, which must be bool
    number_only    a value, which must be no array
    cast           a value               a type
    cast_like      a value, a model      "unsafe" or "same_kind", as in NumPy
    roll           a value               the offset of the cell that is read
    neighbour_sum  a value, any weights  without weights: a name, a radius and the axes
    index          a table, its indices
    stack          the entries of a table
    reduce         a table               the name of a NumPy function, such as "sum"
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from cagpu.rules.algebra import Algebra, Number
from cagpu.rules.neighbourhoods import named_weights, neighbourhood_of
from cagpu_backends.operations import Offset, moved
from cagpu_backends.program import needed_for

ATTRIBUTES = ("ndim", "states", "nodes", "arrays", "defaults", "fixed", "ranges", "lines")
"""Those that make a `Graph`. They are also the words under which it is stored."""
FILLED_IN = ("rng", "generation", "position")
"""The parameters of a step that are no inputs."""
DRAWS = ("random", "normal", "integers")
ORDERINGS = ("less", "less_equal", "greater", "greater_equal")
REDUCTIONS = ("sum", "mean", "max", "min", "size")
_ELEMENTWISE = ("ufunc", "where", "filled", "mask", "number_only", "cast", "cast_like")
# `rng.integers` draws by planes among so many numbers. This decides the bits that a seed gives.
_MOST_INTEGERS_BY_PLANES = 8


class Node(NamedTuple):
    """One operation. Its operands are the positions of earlier nodes."""

    op: str
    operands: tuple[int, ...] = ()
    detail: Any = None


class Graph:
    """The look-up of a rule that was written in NumPy. Its last node is the next state.

    Attributes
    ----------
    arrays : tuple of arrays
        Copies of those that the function captured.
    defaults : tuple of (name, number or array)
        The inputs that a run need not be given.
    fixed : tuple of (name, reason)
        The parameters whose defaults were traced into the graph, and so are no inputs.
    ranges : tuple of (name, least, most)
        The values that some inputs may have.
    lines : tuple of str
        For each node, the user's line that made it. They serve messages, and are never compared.
    """

    def __init__(
        self,
        *,
        ndim: int,
        states: int,
        nodes: tuple[tuple[Any, ...], ...],
        arrays: tuple[np.ndarray, ...],
        defaults: tuple[tuple[str, Any], ...],
        fixed: tuple[tuple[str, str], ...],
        ranges: tuple[tuple[str, float, float], ...],
        lines: tuple[str, ...],
    ) -> None:
        self.ndim, self.states = ndim, states
        self.nodes = tuple(Node(*node) for node in nodes)
        self.arrays, self.defaults, self.fixed, self.lines = arrays, defaults, fixed, lines
        self.ranges = ranges
        for position, node in enumerate(self.nodes):
            _require_sound(node, position)

    def __call__(self, algebra: Algebra, cells: Number) -> Number:
        raise ValueError(
            "A rule from `Rule.from_step` runs in evolve, history, Simulation and sweep, not here. "
            "If it is small, `Rule.from_table(rule.offsets, rule.table, rule.states)` does."
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._contents == other._contents

    def __hash__(self) -> int:
        return hash(self._contents)

    def replace(self, **changes: Any) -> "Graph":
        """A copy with some other attributes."""
        return Graph(**{name: getattr(self, name) for name in ATTRIBUTES} | changes)

    @cached_property
    def structure(self) -> Any:
        """All but the defaults that are numbers. Graphs that share it can share a program."""
        defaults = [
            (name, _of_array(value) if isinstance(value, np.ndarray) else type(value))
            for name, value in self.defaults
        ]
        # Text tells 1 from 1.0 and from True, and has NaN equal itself.
        nodes = repr([tuple(node) for node in self.nodes])
        return self.ndim, self.states, nodes, *map(_of_array, self.arrays), *defaults

    @cached_property
    def _contents(self) -> Any:
        numbers = [value for _, value in self.defaults if not isinstance(value, np.ndarray)]
        return self.structure, repr(numbers)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The names of the parameters that a run may be given, whether or not they are used."""
        return tuple(node.detail for node in self.nodes if node.op == "input")

    @cached_property
    def is_random(self) -> bool:
        return self.uses(*DRAWS)

    def uses(self, *ops: str) -> bool:
        """Whether the result depends on a node of one of these kinds."""
        return any(self.nodes[position].op in ops for position in self.needed)

    @cached_property
    def needed(self) -> list[int]:
        """The positions of the nodes that the result depends on, in order."""
        return needed_for(self.nodes, [len(self.nodes) - 1])

    @cached_property
    def for_cells(self) -> list[int]:
        """The positions of the nodes that have a value for each cell, in order."""
        needed = {len(self.nodes) - 1}
        for position in reversed(range(len(self.nodes))):
            if position in needed:
                needed.update(_operands_by_use(self.nodes[position])[0])
        return sorted(needed)

    @cached_property
    def for_tables(self) -> frozenset[int]:
        """The nodes that keep their own shape, as tables and weights do, and all that make them."""
        found: set[int] = set()
        for position in reversed(self.needed):
            node = self.nodes[position]
            found.update(node.operands if position in found else _operands_by_use(node)[1])
        return frozenset(found)

    @cached_property
    def reach(self) -> Offset:
        """How far away cells are read. Weights that a run is given may reach further."""
        corners = [corner for box in self._boxes() for corner in box]
        return tuple(max(map(abs, axis)) for axis in zip(*corners, strict=True))

    @cached_property
    def offsets(self) -> list[Offset]:
        """The cells that are read; or, if finding those would take long, all within reach."""
        here = (0,) * self.ndim
        read_at: dict[int, set[Offset]] = {len(self.nodes) - 1: {here}}
        for position in reversed(self.needed):
            node, places = self.nodes[position], read_at[position]
            steps = self._steps_of(node)
            if len(places) * len(steps) > 1 << 20:
                return list(product(*(range(-n, n + 1) for n in self.reach)))
            for operand in node.operands:
                read_at.setdefault(operand, set())
            for operand in node.operands[: None if node.op != "neighbour_sum" else 1]:
                read_at[operand] |= {moved(place, step) for place in places for step in steps}
        return sorted(read_at.get(0, ()))

    def _steps_of(self, node: Node) -> list[Offset]:
        """Where a node reads its operands."""
        if node.op == "neighbour_sum":
            return [offset for offset, _ in neighbourhood_of(self._weights_of(node) != 0)]
        return [node.detail if node.op == "roll" else (0,) * self.ndim]

    def _weights_of(self, node: Node) -> np.ndarray:
        """Those of a sum, or else one cell if they depend on an input without a default."""
        if node.detail:
            weights = named_weights(*node.detail)
        else:
            weights = self._arrays_under(node.operands[1], dict(self.defaults))
        return weights.reshape((1,) * (self.ndim - weights.ndim) + weights.shape)

    def _arrays_under(self, position: int, defaults: Mapping[str, Any]) -> np.ndarray:
        """An array that is not 0 wherever a table may not be."""
        op, operands, detail = self.nodes[position]
        if op == "array":
            return self.arrays[detail]
        if op == "input":
            return np.ones(np.shape(defaults.get(detail, 0)))
        parts = [self._arrays_under(each, defaults) for each in operands if op in _ELEMENTWISE]
        return np.ones(np.broadcast_shapes(*(part.shape for part in parts)))

    def _boxes(self) -> list[list[Offset]]:
        """For each node, the lowest and the highest offset at which its value is needed."""
        boxes = {len(self.nodes) - 1: [(0,) * self.ndim] * 2}
        for position in reversed(self.needed):
            node, (low, high) = self.nodes[position], boxes[position]
            if node.op == "roll":
                low, high = moved(low, node.detail), moved(high, node.detail)
            elif node.op == "neighbour_sum":
                half = tuple(length // 2 for length in self._weights_of(node).shape)
                low, high = moved(low, tuple(-n for n in half)), moved(high, half)
            for operand in node.operands:
                old_low, old_high = boxes.get(operand, (low, high))
                boxes[operand] = [tuple(map(min, low, old_low)), tuple(map(max, high, old_high))]
        return list(boxes.values())

    @cached_property
    def shifts_draws(self) -> bool:
        """Whether a cell's next state depends on a draw of another cell."""
        drawn: set[int] = set()
        for position in self.needed:
            op, operands, _ = self.nodes[position]
            if op in DRAWS or drawn.intersection(operands):
                if op in ("roll", "neighbour_sum"):
                    return True
                drawn.add(position)
        return False

    @cached_property
    def suits_planes(self) -> bool:
        """Whether draws are only compared, and positions and the generation only give remainders.

        This decides the bits that a seed gives, and so may never change.
        """
        return self._only_compares_draws() and self._only_divides_counters()

    def _only_compares_draws(self) -> bool:
        draws: set[int] = set()
        for position, node, name in self._named_nodes():
            drawn_operands = sum(each in draws for each in node.operands)
            if name == "random" or (drawn_operands and name == "roll"):
                draws.add(position)
            has_many_outcomes = name == "integers" and not self._has_few_outcomes(node)
            is_compared = drawn_operands == 1 and name in ORDERINGS
            is_computed_with = drawn_operands and not is_compared and position not in draws
            if is_computed_with or has_many_outcomes or name == "normal":
                return False
        return True

    def _only_divides_counters(self) -> bool:
        counters: set[int] = set()
        for position, node, name in self._named_nodes():
            takes_a_counter = bool(counters.intersection(node.operands))
            is_arithmetic = name in ("add", "subtract", "multiply")
            is_remainder = name in ("remainder", "bitwise_and") and node.operands[1] not in counters
            if name in ("position", "generation") or (takes_a_counter and is_arithmetic):
                counters.add(position)
            elif takes_a_counter and not is_remainder:
                return False
        return True

    def _named_nodes(self) -> Iterator[tuple[int, Node, str]]:
        """Each needed node, with its position and with its op or the name of its ufunc."""
        for position in self.needed:
            node = self.nodes[position]
            yield position, node, node.detail if node.op == "ufunc" else node.op

    def _has_few_outcomes(self, node: Node) -> bool:
        low, high = (self.nodes[each] for each in node.operands)
        is_fixed = low.op == high.op == "number"
        return is_fixed and high.detail[0] - low.detail[0] <= _MOST_INTEGERS_BY_PLANES


def _require_sound(node: Node, position: int) -> None:
    """A graph may come from a file, which must not name just any function of NumPy's."""
    op, operands, detail = node
    is_sound = all(0 <= operand < position for operand in operands)
    if op == "ufunc":
        is_sound &= isinstance(vars(np).get(detail), np.ufunc)
    elif op == "reduce":
        is_sound &= detail in REDUCTIONS
    elif op in ("cast", "number"):
        is_sound &= np.dtype(detail if op == "cast" else detail[1]).kind in "biuf"
    if not is_sound:
        raise ValueError(f"a step has the unknown operation {tuple(node)!r:.80}")


def _operands_by_use(node: Node) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Those operands that are read cell by cell, and those that are taken whole."""
    first, others = node.operands[:1], node.operands[1:]
    if node.op in ("stack", "reduce"):
        return (), node.operands
    if node.op == "index":
        return others, first
    return (first, others) if node.op == "neighbour_sum" else (node.operands, ())


def _of_array(array: np.ndarray) -> tuple[Any, ...]:
    return array.dtype.str, array.shape, array.tobytes()
