"""A pattern: cells, with what their file says about them."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from cagpu.arrays import as_cells, as_shape, check_int
from cagpu.rules import resolve
from cagpu.rules.rule import Rule
from cagpu.windows import corner_of, everything, live_window
from cagpu_backends.dispatch import backend_of
from cagpu_backends.memory import TooLargeError, require_memory

MOST_CELLS = 1 << 32


@dataclass(frozen=True)
class Topology:
    """A finite grid, as in Golly's `:T30,20`. Its middle is at (0, 0)."""

    boundary: str
    """"periodic" or "fixed"."""
    shape: tuple[int, int]
    """Rows and columns; 0 leaves an axis unbounded."""
    is_gollys: bool = field(default=False, compare=False, repr=False)
    """Whether Golly's notation gave it. Golly shows the cells of a B0 rule in a way of its own."""

    def __str__(self) -> str:
        return f"{'T' if self.boundary == 'periodic' else 'P'}{self.shape[1]},{self.shape[0]}"


def topology_of(boundary: tuple[str, ...], shape: tuple[int, ...]) -> Topology | None:
    """The topology of a run in one or two dimensions."""
    kinds = set(boundary) - {"unbounded"}
    if kinds not in (set(), {"periodic"}, {"fixed"}) or len(shape) != len(boundary):
        raise ValueError(
            f"A pattern cannot express shape {shape} with boundary {boundary}. Write the grid "
            "alone, as .npy or .png."
        )
    *_, rows, columns = (
        0,
        *(n * (kind != "unbounded") for n, kind in zip(shape, boundary, strict=True)),
    )
    return Topology(kinds.pop(), (rows, columns)) if kinds else None


@dataclass(frozen=True, eq=False)
class Pattern:
    """The contents of a pattern file.

    Attributes
    ----------
    cells : uint8 array of shape (rows, columns)
        Only a .npy file can have more axes.
    rule : Rule or None
        It may be given as anything that `cagpu.rule` takes.
    origin : (row, column) or None
        The coordinates of ``cells[0, 0]``, if the file gives them.
    generation : int
    topology : Topology or None
        None is the unbounded plane.
    legend : dict
        If the cells come from a picture, the colour that was read as each state.
    """

    cells: np.ndarray
    rule: Rule | None = None
    origin: tuple[int, int] | None = None
    generation: int = 0
    topology: Topology | None = None
    legend: dict[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        rule = None if self.rule is None else resolve.rule(self.rule)
        cells = as_cells(backend_of(), self.cells, name="cells")
        if rule and (highest := int(cells.max())) >= rule.states:
            raise ValueError(
                f"the pattern holds state {highest}, but {rule} has states 0 to {rule.states - 1}"
            )
        if not isinstance(self.topology, Topology | None):
            raise TypeError(
                f"topology is {self.topology!r}; give None, or that of another Pattern. For a "
                "finite grid, pass the cells and a boundary to Simulation."
            )
        checked: dict[str, Any] = {"cells": np.atleast_2d(cells), "rule": rule}
        checked["generation"] = check_int("generation", self.generation)
        if self.origin is not None:
            if np.shape(self.origin) != (2,):
                raise ValueError(f"origin is {self.origin!r}; give (row, column), or None.")
            checked["origin"] = tuple(check_int("origin", n, -1 << 999, 999) for n in self.origin)
        vars(self).update(checked)

    @classmethod
    def of_run(
        cls,
        grid: np.ndarray,
        rule: Rule,
        boundary: tuple[str, ...],
        origin: tuple[int, ...],
        generation: int,
    ) -> Self:
        """The pattern that resumes a run in one or two dimensions."""
        topology = topology_of(boundary, grid.shape)
        lengths, origin = topology.shape if topology else (0, 0), (0, *origin)[-2:]
        top, left = (-(n // 2) if n else start for n, start in zip(lengths, origin, strict=True))
        return cls(np.atleast_2d(grid), rule, (top, left), generation, topology)

    def place(self, shape: Any) -> np.ndarray:
        """Return an empty grid of `shape` with the cells in its middle."""
        shape = as_shape(shape)
        cells = self.cells[0] if len(shape) == 1 and self.cells.shape[:-1] == (1,) else self.cells
        if len(shape) == cells.ndim and any(np.greater(cells.shape, shape)):
            cells = cropped(cells)[0]
        if len(shape) != cells.ndim or any(np.greater(cells.shape, shape)):
            raise ValueError(
                f"The pattern has shape {cells.shape}, which does not fit in shape {shape}."
            )
        grid = empty_cells(shape)
        grid[
            tuple(
                slice((n - m) // 2, (n - m) // 2 + m)
                for n, m in zip(shape, cells.shape, strict=True)
            )
        ] = cells
        return grid

    def require_runnable(self) -> None:
        """Refuse to run a pattern that would not behave as it does in Golly."""
        topology = self.topology
        if (
            self.rule
            and self.rule.has_b0
            and topology
            and topology.is_gollys
            and all(topology.shape)
        ):
            raise ValueError(
                f"The B0 rule {self.rule} on the finite grid :{topology} is not supported: Golly "
                "shows such cells inverted in some generations. If they are true states, give the "
                f"boundary yourself: boundary='{topology.boundary}'."
            )

    def on_its_topology(self) -> tuple[np.ndarray, tuple[str, ...], tuple[int, ...]]:
        """The grid, boundary and origin of a run."""
        ndim = self.rule.ndim if self.rule else 2
        is_whole = self.topology == Topology("periodic", self.cells.shape[-2:]) and not self.origin
        if self.cells.ndim != 2 or ndim > 2 or (ndim == 1 and is_whole and len(self.cells) > 1):
            return self.cells, ("periodic",) * ndim, (0,) * ndim
        grid, boundary, origin = self._in_the_plane()
        if ndim == 1 and len(grid) > 1:
            raise ValueError(
                f"{self.rule} is one-dimensional, but the pattern has {len(grid)} rows."
            )
        return (grid, boundary, origin) if ndim == 2 else (grid[0], boundary[1:], origin[1:])

    def _in_the_plane(self) -> tuple[np.ndarray, tuple[str, ...], tuple[int, ...]]:
        if not self.topology:
            return self.cells, ("unbounded", "unbounded"), self.origin or (0, 0)
        lengths, (cells, skipped) = np.array(self.topology.shape), cropped(self.cells)
        start = np.add(self.origin or -(np.array(self.cells.shape) // 2), skipped)
        shape = np.where(lengths, lengths, cells.shape)
        origin = np.where(lengths, -(lengths // 2), start)
        grid, (top, left) = empty_cells(tuple(shape.tolist())), start - origin
        if cells.any():
            if min(top, left) < 0 or any(start - origin + cells.shape > shape):
                raise ValueError(f"The pattern has live cells outside its grid :{self.topology}.")
            grid[top : top + len(cells), left : left + cells.shape[1]] = cells
        boundary = tuple(self.topology.boundary if length else "unbounded" for length in lengths)
        return grid, boundary, tuple(origin.tolist())

    def with_rule(self, rule: Rule | None) -> Self:
        """The same pattern under another rule, which must have all its states."""
        return replace(self, rule=rule)

    def _repr_html_(self) -> str:
        from cagpu.pixels.html import captioned

        return captioned(self)

    def __repr__(self) -> str:
        rule = f" under {self.rule}" if self.rule else ""
        topology = f" on {self.topology}" if self.topology else ""
        population = np.count_nonzero(self.cells)
        legend = f"; {spelled_legend(self.legend)}" if self.legend else ""
        facts = f"population {population}{rule}{topology}{legend}"
        return f"<Pattern of shape {self.cells.shape}, {facts}>"


def spelled_legend(legend: dict[int, str]) -> str:
    """Say which colour is which state, for the first dozen."""
    parts = [f"{colour} is {state}" for state, colour in legend.items()]
    return ", ".join(parts[:12]) + (f" and {len(parts) - 12} more" if len(parts) > 12 else "")


def cropped(cells: np.ndarray) -> tuple[np.ndarray, tuple[int, ...]]:
    """Cut away empty margins, leaving one cell at least; also say how much went from the start."""
    window = live_window(backend_of(), cells) or everything((1,) * cells.ndim)
    return cells[window], corner_of(window)


def require_cells(shape: tuple[int, ...]) -> None:
    """Refuse a pattern that is too large to hold."""
    size, what = int(np.prod(shape, dtype=object)), f"A pattern of shape {shape}"
    remedy = "cagpu stores every cell; Golly's HashLife suits huge sparse patterns."
    if size > MOST_CELLS:
        raise TooLargeError(f"{what} is too large: the limit is 2**32 cells. {remedy}")
    require_memory(backend_of(), size, what, remedy)


def empty_cells(shape: tuple[int, ...]) -> np.ndarray:
    """Allocate a pattern's cells, unless they are too many."""
    require_cells(shape)
    return np.zeros(shape, np.uint8)


def from_points(
    rows: np.ndarray, columns: np.ndarray, states: Any = 1
) -> tuple[np.ndarray, tuple[int, int]]:
    """The least box of cells that holds some points, and its origin."""
    if not len(rows):
        return empty_cells((1, 1)), (0, 0)
    top, left = int(rows.min()), int(columns.min())
    cells = empty_cells((int(rows.max()) - top + 1, int(columns.max()) - left + 1))
    cells[rows - top, columns - left] = states
    return cells, (top, left)
