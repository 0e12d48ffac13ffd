"""The nodes of a graph that is being traced, each with the user's line that made it."""

import inspect
import linecache
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from cagpu.rules.graph import DRAWS, Node

# Far more than a model has. Compiling so many takes minutes.
MOST_NODES = 20_000
GRID = ""
"""Among a node's sources: it differs from cell to cell whatever the inputs are."""
_LIBRARIES = (
    *("cagpu", "cagpu_backends", "cupy", "jax", "numba", "numpy", "pandas", "scipy"),
    *("skimage", "sklearn", "torch"),
)
_GIVE_BOOLS = (
    *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"),
    *("logical_and", "logical_or", "logical_xor", "logical_not", "isnan", "isinf", "isfinite"),
)
_KEEP_BOOLS = ("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "add", "multiply")


class TraceError(TypeError, ValueError):
    """A step function does something that cannot be compiled. The message names its line."""

    def __init__(self, problem: str, line: str | None = None) -> None:
        self.line = line or users_line()
        self.problem = problem
        super().__init__(f"{self.line}: {problem}")

    def __reduce__(self) -> tuple[Any, ...]:
        return TraceError, (self.problem, self.line)


class Nodes:
    """What has been recorded so far. An operation that was recorded before is reused.

    Attributes
    ----------
    sources : list of sets
        For each node, the names of the inputs that it depends on, with `GRID` if that applies.
    is_bool : list of bool
        For each node, whether it is bool whatever the inputs are.
    """

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.lines: list[str] = []
        self.arrays: list[np.ndarray] = []
        self.sources: list[frozenset[str]] = []
        self.is_bool: list[bool] = []
        self._positions: dict[str, int] = {}

    def record(self, node: Node) -> int:
        """The position of a node."""
        key = repr(tuple(node))
        # Each use of an array has its own node, as one may be a table and another a map.
        if key in self._positions and node.op != "array":
            return self._positions[key]
        if len(self.nodes) == MOST_NODES:
            raise TraceError(
                f"The step takes more than {MOST_NODES:,} operations. Add up a wide neighbourhood "
                "with ca.neighbour_sum, not in a loop."
            )
        self._positions[key] = len(self.nodes)
        self.sources.append(self._sources_of(node))
        self.is_bool.append(self._is_bool(node))
        self.lines.append(users_line())
        self.nodes.append(node)
        return len(self.nodes) - 1

    def constant(self, value: Any) -> int:
        """The position of a number, or of a copy of an array."""
        if type(value) in (bool, int, float):
            return self.record(Node("number", detail=(value, None)))
        array = np.array(value)
        if array.dtype.kind not in "biuf":
            raise TraceError(f"{value!r:.60} is neither a number nor an array of numbers.")
        if not array.ndim:
            return self.record(Node("number", detail=(array.item(), array.dtype.name)))
        for index, known in enumerate(self.arrays):
            if known.dtype == array.dtype and np.array_equal(known, array):
                return self.record(Node("array", detail=index))
        self.arrays.append(array)
        return self.record(Node("array", detail=len(self.arrays) - 1))

    def _sources_of(self, node: Node) -> frozenset[str]:
        if node.op == "input":
            return frozenset([node.detail])
        if node.op in ("cell", "filled", "position", *DRAWS):
            return frozenset([GRID])
        if node.op in ("generation", "length"):
            return frozenset([f"the {node.op}"])
        return frozenset().union(*(self.sources[each] for each in node.operands))

    def _is_bool(self, node: Node) -> bool:
        op, operands, detail = node
        are_bool = [self.is_bool[each] for each in operands]
        if op == "ufunc":
            return detail in _GIVE_BOOLS or (detail in _KEEP_BOOLS and all(are_bool))
        if op in ("roll", "filled", "cast_like"):
            return are_bool[-1]
        return (op == "where" and all(are_bool[1:])) or (op == "cast" and detail == "bool")


def is_users(module: str) -> bool:
    """Whether a module is none of Python's own, and of no library that computes on arrays."""
    package = module.partition(".")[0]
    return package == "__main__" or not (
        package in _LIBRARIES or package in sys.stdlib_module_names
    )


def users_line() -> str:
    """Where the innermost call in the user's own code stands, and what it says."""
    return first_users_line(traceback.walk_stack(inspect.currentframe()))


def first_users_line(frames: Iterable[tuple[FrameType, int]]) -> str:
    for frame, number in frames:
        module = frame.f_globals.get("__name__", "")
        if is_users(module) or module == "cagpu.rules.models":
            return line_of(frame.f_code.co_filename, number)
    return "In the step"


def line_of(filename: str, number: int) -> str:
    text = linecache.getline(filename, number).strip()
    return f"{Path(filename).name}, line {number}" + (f", `{text}`" if text else "")
