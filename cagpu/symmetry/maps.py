"""The maps of the grid, turns and reflections, that symmetries are made of.

Centres are held doubled, so that those between cells are whole numbers too. Many centres can give
one and the same map: all points of a mirror's line, and on a torus those half a grid apart.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Map:
    """A turn or a reflection, which takes a cell to `linear(cell) + shift(centre)`.

    Attributes
    ----------
    swaps : bool
        Whether it exchanges the row and the column of a cell's offset from the centre.
    signs : (int, int)
        What it then multiplies them by.
    """

    swaps: bool
    signs: tuple[int, int]

    def linear(self, row: Any, column: Any) -> tuple[Any, Any]:
        """The image of a cell about the centre (0, 0)."""
        first, second = (column, row) if self.swaps else (row, column)
        return self.signs[0] * first, self.signs[1] * second

    def shift(self, rows: Any, columns: Any) -> tuple[Any, Any]:
        """What a doubled centre adds to every image. Where that is a half, there is no map."""
        if not self.swaps:  # each part then keeps the shape of its own axis
            return rows * (self.signs[0] < 0), columns * (self.signs[1] < 0)
        image_rows, image_columns = self.linear(rows, columns)
        return (rows - image_rows) // 2, (columns - image_columns) // 2


MAPS = {
    "point": Map(swaps=False, signs=(-1, -1)),
    "quarter_turn": Map(swaps=True, signs=(1, -1)),
    "horizontal": Map(swaps=False, signs=(-1, 1)),
    "vertical": Map(swaps=False, signs=(1, -1)),
    "diagonal": Map(swaps=True, signs=(1, 1)),
    "antidiagonal": Map(swaps=True, signs=(-1, -1)),
}
MIRRORS = {"horizontal": (0, 1), "vertical": (1, 0), "diagonal": (1, 1), "antidiagonal": (1, -1)}
"""For each mirror, a step along its line in rows and columns."""


def map_names(symmetry: str) -> list[str]:
    """The name of the one map of a symmetry, or of the four of "four_axes"."""
    choices = (*MAPS, "four_axes")
    if symmetry not in choices:
        raise ValueError(f"symmetry is {symmetry!r}; choose one of {choices}.")
    return list(MIRRORS) if symmetry == "four_axes" else [symmetry]


def maps_of(symmetry: str) -> list[Map]:
    """The maps that `map_names` names."""
    return [MAPS[name] for name in map_names(symmetry)]


def swaps_axes(symmetry: str) -> bool:
    """Whether a symmetry takes rows to columns."""
    return any(map_.swaps for map_ in maps_of(symmetry))


def representatives(
    symmetry: str, shape: tuple[int, int], periodic: bool
) -> tuple[np.ndarray, np.ndarray]:
    """One doubled centre for each distinct map, as rows and columns that broadcast to a matrix."""
    if symmetry in ("diagonal", "antidiagonal"):
        return _diagonal_representatives(symmetry, shape, periodic)
    height, width = shape
    rows = np.arange(height if periodic else 2 * height - 1)[:, None]
    columns = np.arange(width if periodic else 2 * width - 1)[None, :]
    if periodic and swaps_axes(symmetry):
        # The row and the column must be both odd or both even.
        return rows, 2 * columns + rows % 2
    if symmetry == "vertical":
        return rows[:1], columns
    if symmetry == "horizontal":
        return rows, columns[:, :1]
    return rows, columns


def _diagonal_representatives(
    symmetry: str, shape: tuple[int, int], periodic: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Where each line meets the first column of a torus, or enters a picture from above."""
    height, width = shape
    if periodic:
        return 2 * np.arange(height)[:, None], np.zeros((1, 1), int)
    lines = 2 * np.arange(height + width - 1)[:, None]
    last_column = 2 * (width - 1)
    rows = np.maximum(lines - last_column, 0)
    if symmetry == "antidiagonal":
        return rows, np.minimum(lines, last_column)
    return rows, np.maximum(last_column - lines, 0)


def representative(
    symmetry: str, shape: tuple[int, int], rows: Any, columns: Any
) -> tuple[Any, Any]:
    """Which of the `representatives` on a torus gives the same map as each doubled centre."""
    height, width = shape
    if symmetry in ("diagonal", "antidiagonal"):
        slope = MIRRORS[symmetry][1]
        return (rows - slope * columns) % (2 * height), 0 * columns
    if swaps_axes(symmetry):
        # The map is the same half a grid down and across, but not half a grid along one axis.
        halves = rows // height
        return rows % height, (columns - halves * height) % (2 * width)
    if symmetry == "vertical":
        return 0 * rows, columns % width
    if symmetry == "horizontal":
        return rows % height, 0 * columns
    return rows % height, columns % width


def aliases(
    symmetry: str, shape: tuple[int, int], periodic: bool, centre: tuple[int, int]
) -> np.ndarray:
    """All doubled centres that give the same map as one, as `(n, 2)`."""
    centres = np.array([centre])
    doubled_shape = 2 * np.array(shape)
    if symmetry in MIRRORS:
        distances = np.arange(-doubled_shape.max(), doubled_shape.max())
        centres = centres + distances[:, None] * MIRRORS[symmetry]
    if not periodic:
        is_inside = ((centres >= 0) & (centres < doubled_shape - 1)).all(axis=1)
        return centres[is_inside]
    height, width = shape
    half_grids = [(0, 0), (height, width)]
    if not swaps_axes(symmetry):
        half_grids += [(height, 0), (0, width)]
    return np.concatenate([centres + jump for jump in half_grids]) % doubled_shape
