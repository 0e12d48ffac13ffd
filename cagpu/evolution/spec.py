"""A run as two values: a `RunSpec` that never changes, and a `State` that each step replaces."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from cagpu.evolution.cells import Cells
from cagpu.rules.lists import examples_of
from cagpu.rules.rule import Rule
from cagpu.windows import corner_of
from cagpu_backends.operations import moved
from cagpu_backends.protocol import Backend, Window

MEMORY_LIMIT = 2 << 30
"""The default limit, in bytes, on the packed box around an unbounded pattern."""
FROZEN = "frozen"
"""The layer that is 1 for the cells that keep their state."""


@dataclass(kw_only=True, slots=True)
class RunSpec:
    """What a run does, apart from its cells. Treat it as immutable: `replace` makes a changed one.

    A run advances a flat list of grids, its *members*, which users see in the shape `batch`.
    """

    backend: Backend
    rules: Sequence[Rule]
    listed: bool
    """Whether the user gave a list of rules. The first axis of `batch` then runs over them."""
    batch: tuple[int, ...]
    boundary: tuple[str, ...]
    """Its kind along each space axis."""
    seed: Any
    """A whole number, which may be traced."""
    stream_count: int
    """The number of independent random streams. All rules of a list use the same ones."""
    memory_limit: int = MEMORY_LIMIT
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """The numbers and arrays for the parameters of rules from `Rule.from_step`."""
    draws_by_cell: bool = False
    """Whether built-in rules never draw by planes, as in files of format 1. See `rules/draws`."""
    member_inputs: Mapping[str, np.ndarray] = field(default_factory=dict)
    """In a sweep, the inputs that have a number for each member."""
    member_seeds: np.ndarray | None = None
    """In a sweep, a seed for each member. It is XORed into `seed`."""
    selected: np.ndarray | None = None
    """The members that run, if not all of `batch` do."""
    tensor_device: Any = None
    """If the grid was a PyTorch tensor, the device on which results become tensors too."""

    @property
    def ndim(self) -> int:
        return len(self.boundary)

    @property
    def members(self) -> np.ndarray:
        """The places in the flat `batch` of the members that run."""
        return np.arange(math.prod(self.batch)) if self.selected is None else self.selected

    @property
    def members_per_rule(self) -> int:
        return math.prod(self.batch) // len(self.rules)

    @property
    def unbounded_axes(self) -> list[int]:
        return [axis for axis, kind in enumerate(self.boundary) if kind == "unbounded"]

    def reads(self, op: str) -> bool:
        """Whether a user's step depends on the "position" or on the "generation"."""
        graphs = (rule.update.graph for rule in examples_of(self.rules))
        return any(graph.uses(op) for graph in graphs if graph)

    def for_members(self, values: list[Any]) -> np.ndarray:
        """Turn a value for each rule into one for each member that runs."""
        return np.array(values)[self.members // self.members_per_rule]

    def describe(self, member: int, cell: Sequence[int], generation: int) -> str:
        """Say for a message where a cell is, given its member's place in the flat batch."""
        grid = [int(index) for index in np.unravel_index(member, self.batch)]
        return (
            f"in cell {list(cell)}{f' of grid {grid}' if grid else ''} at generation {generation}"
        )

    def select(self, indices: np.ndarray) -> Self:
        """The same run for some of its members. Each keeps its rule and its random numbers."""
        return replace(self, selected=self.members[indices])


@dataclass(kw_only=True, slots=True)
class State:
    """The cells of a run in one generation. Treat it as immutable."""

    cells: Cells
    """On the unbounded plane they are relative to the background: its state and 0 are swapped."""
    layers: Mapping[str, Cells]
    """Further values for each cell that steps read but never change, such as `FROZEN`."""
    generation: Any
    """A whole number, which may be traced."""
    origin: tuple[int, ...]
    """The coordinates of the first cell."""

    def select(self, indices: np.ndarray) -> Self:
        """The state of some of the members."""
        layers = {name: layer.select(indices) for name, layer in self.layers.items()}
        return replace(self, cells=self.cells.select(indices), layers=layers)

    def framed(self, window: Window) -> Self:
        """The state within a window on its space, which may reach outside it."""
        origin = moved(self.origin, corner_of(window))
        return replace(self, cells=self.cells.framed(window), origin=origin)
