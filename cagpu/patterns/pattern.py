"""A pattern: cells, with what their file says about them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from cagpu.arrays import as_cells, as_shape, check_int
from cagpu.rules import resolve
from cagpu.rules.rule import Rule
from cagpu.windows import corner_of, everything, live_window, shifted
from cagpu_backends.dispatch import backend_of
from cagpu_backends.memory import TooLargeError, require_memory

MOST_CELLS = 1 << 32
_ORIGIN_BITS = 999  # as far out as a macrocell file can put its cells
_LEGEND_LENGTH = 12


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
        rows, columns = self.shape
        return f"{'T' if self.boundary == 'periodic' else 'P'}{columns},{rows}"


def topology_of(boundary: tuple[str, ...], shape: tuple[int, ...]) -> Topology | None:
    """The topology of a run in one or two dimensions."""
    kinds = set(boundary) - {"unbounded"}
    if kinds not in (set(), {"periodic"}, {"fixed"}) or len(shape) != len(boundary):
        raise ValueError(
            f"A pattern cannot express shape {shape} with boundary {boundary}. Write the grid "
            "alone, as .npy or .png."
        )
    if not kinds:
        return None
    lengths = [0 if kind == "unbounded" else n for n, kind in zip(shape, boundary, strict=True)]
    return Topology(kinds.pop(), _in_two_dimensions(lengths))


def _in_two_dimensions(numbers: Sequence[int]) -> tuple[int, int]:
    """A one-dimensional run lies in row 0 of a plane, whose height is unbounded and so 0 too."""
    return (0, numbers[0]) if len(numbers) == 1 else (numbers[-2], numbers[-1])


@dataclass(frozen=True, eq=False)
class Pattern:
    """Cells, with the rule, place and time that a pattern file gives them.

    Attributes
    ----------
    cells : uint8 array of shape (rows, columns)
        Only a .npy file can have more axes.
    rule : Rule or None
        It may be given as anything that `cagpu.rule` takes.
    origin : (row, column) or None
        The coordinates of ``cells[0, 0]``, if the file gives them.
    generation : int
        The steps that the cells have run so far.
    topology : Topology or None
        The finite grid on which they lie. None is the unbounded plane.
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
        highest = int(cells.max()) if rule else 0
        if rule and highest >= rule.states:
            raise ValueError(
                f"the pattern holds state {highest}, but {rule} has states 0 to {rule.states - 1}"
            )
        if not isinstance(self.topology, Topology | None):
            raise TypeError(
                f"topology is {self.topology!r}; give None, or that of another Pattern. For a "
                "finite grid, pass the cells and a boundary to Simulation."
            )
        vars(self).update(  # the class is frozen
            cells=np.atleast_2d(cells),
            rule=rule,
            generation=check_int("generation", self.generation),
            origin=None if self.origin is None else _checked_origin(self.origin),
        )

    @classmethod
    def of_run(
        cls,
        grid: np.ndarray,
        rule: Rule,
        boundary: tuple[str, ...],
        origin: tuple[int, ...],
        generation: int,
    ) -> Self:
        """The pattern that resumes a run in one or two dimensions.

        Parameters
        ----------
        grid : uint8 array of shape (rows, columns) or (columns,)
        rule : Rule
        boundary : tuple of str
            The kind of boundary along each axis.
        origin : tuple of int
            The coordinates of the grid's first cell. They count only along unbounded axes.
        generation : int
        """
        topology = topology_of(boundary, grid.shape)
        rows, columns = topology.shape if topology else (0, 0)
        top, left = _in_two_dimensions(origin)
        corner = (-(rows // 2) if rows else top, -(columns // 2) if columns else left)
        return cls(np.atleast_2d(grid), rule, corner, generation, topology)

    def place(self, shape: Any) -> np.ndarray:
        """Put the cells in the middle of an empty grid.

        Parameters
        ----------
        shape : int or tuple of int
            That of the grid: (rows, columns), or just a length for a pattern of one row. Empty
            margins of the pattern need not fit.

        Returns
        -------
        uint8 array of that shape
        """
        shape = as_shape(shape)
        cells = self.cells
        if len(shape) == 1 and cells.shape[:-1] == (1,):
            cells = cells[0]
        if len(shape) == cells.ndim and any(np.greater(cells.shape, shape)):
            cells, _ = cropped(cells)
        if len(shape) != cells.ndim or any(np.greater(cells.shape, shape)):
            raise ValueError(
                f"The pattern has shape {cells.shape}, which does not fit in shape {shape}."
            )
        corner = [(outer - inner) // 2 for outer, inner in zip(shape, cells.shape, strict=True)]
        grid = empty_cells(shape)
        grid[shifted(everything(cells.shape), tuple(corner))] = cells
        return grid

    def require_runnable(self) -> None:
        """Refuse to run a pattern that would not behave as it does in Golly."""
        topology = self.topology
        if not (self.rule and topology):
            return
        if self.rule.has_b0 and topology.is_gollys and all(topology.shape):
            raise ValueError(
                f"The B0 rule {self.rule} on the finite grid :{topology} is not supported: Golly "
                "shows such cells inverted in some generations. If they are true states, give the "
                f"boundary yourself: boundary='{topology.boundary}'."
            )

    def on_its_topology(self) -> tuple[np.ndarray, tuple[str, ...], tuple[int, ...]]:
        """Lay the cells on the grid that a run of the pattern starts from.

        Returns
        -------
        grid : uint8 array
            Of shape (rows, columns), or (columns,) under a one-dimensional rule. An array with
            more axes than the rule has is a batch, and stays as it is.
        boundary : tuple of str
            The kind of boundary along each axis.
        origin : tuple of int
            The coordinates of the grid's first cell.
        """
        ndim = self.rule.ndim if self.rule else 2
        is_array = self.topology == Topology("periodic", self.cells.shape[-2:]) and not self.origin
        is_batch_of_rows = ndim == 1 and is_array and len(self.cells) > 1
        if self.cells.ndim != 2 or ndim > 2 or is_batch_of_rows:
            return self.cells, ("periodic",) * ndim, (0,) * ndim
        grid, boundary, origin = self._in_the_plane()
        if ndim == 2:
            return grid, boundary, origin
        if len(grid) > 1:
            raise ValueError(
                f"{self.rule} is one-dimensional, but the pattern has {len(grid)} rows."
            )
        return grid[0], boundary[1:], origin[1:]

    def _in_the_plane(self) -> tuple[np.ndarray, tuple[str, ...], tuple[int, ...]]:
        """As `on_its_topology`, in two dimensions. Without an origin, the cells are centred."""
        if not self.topology:
            return self.cells, ("unbounded", "unbounded"), self.origin or (0, 0)
        lengths = np.array(self.topology.shape)
        live, margins = cropped(self.cells)
        live_corner = np.add(self.origin or -(np.array(self.cells.shape) // 2), margins)
        # Along an unbounded axis, the grid just holds the live cells.
        shape = np.where(lengths, lengths, live.shape)
        origin = np.where(lengths, -(lengths // 2), live_corner)
        grid = empty_cells(tuple(shape.tolist()))
        offset = live_corner - origin
        if live.any():
            if any(offset < 0) or any(offset + live.shape > shape):
                raise ValueError(f"The pattern has live cells outside its grid :{self.topology}.")
            grid[shifted(everything(live.shape), tuple(offset))] = live
        boundary = tuple(self.topology.boundary if length else "unbounded" for length in lengths)
        return grid, boundary, tuple(origin.tolist())

    def with_rule(self, rule: Rule | None) -> Self:
        """The same pattern under another rule.

        Parameters
        ----------
        rule : Rule or None
            It must have all the states that the cells hold.
        """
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


def _checked_origin(origin: Any) -> tuple[int, ...]:
    if np.shape(origin) != (2,):
        raise ValueError(f"origin is {origin!r}; give (row, column), or None.")
    return tuple(check_int("origin", n, -1 << _ORIGIN_BITS, _ORIGIN_BITS) for n in origin)


def spelled_legend(legend: dict[int, str]) -> str:
    """Say which colour is which state, for the first dozen."""
    parts = [f"{colour} is {state}" for state, colour in legend.items()]
    shown = ", ".join(parts[:_LEGEND_LENGTH])
    left_out = len(parts) - _LEGEND_LENGTH
    return f"{shown} and {left_out} more" if left_out > 0 else shown


def cropped(cells: np.ndarray) -> tuple[np.ndarray, tuple[int, ...]]:
    """The cells without their empty margins, one at least, and the index at which they begin."""
    window = live_window(backend_of(), cells) or everything((1,) * cells.ndim)
    return cells[window], corner_of(window)


def require_cells(shape: tuple[int, ...]) -> None:
    """Refuse a pattern that is too large to hold."""
    size = math.prod(map(int, shape))
    what = f"A pattern of shape {shape}"
    remedy = "cagpu stores every cell; Golly's HashLife suits huge sparse patterns."
    if size > MOST_CELLS:
        raise TooLargeError(f"{what} is too large: the limit is 2**32 cells. {remedy}")
    require_memory(backend_of(), size, what, remedy)


def empty_cells(shape: tuple[int, ...]) -> np.ndarray:
    """Allocate a pattern's cells, unless they are too many."""
    require_cells(shape)
    return np.zeros(shape, np.uint8)


def from_points(points: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """The least box that holds live cells at `[cell, (row, column)]`, and its origin."""
    if not len(points):
        return empty_cells((1, 1)), (0, 0)
    top, left = points.min(axis=0).tolist()
    bottom, right = points.max(axis=0).tolist()
    cells = empty_cells((bottom - top + 1, right - left + 1))
    cells[points[:, 0] - top, points[:, 1] - left] = 1
    return cells, (top, left)
