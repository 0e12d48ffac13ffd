"""Where elements lie in a flat buffer that has ghost cells around every grid.

Each plane of each group is a block of rows. In two dimensions, with # for a real element::

    . . . . . . . .     a ghost row
    . # # # # # . .     the first # of the buffer is at `origin`
    . # # # # # . .
    . . . . . . . .
      |--span-|
    |-| the indent
    |----pitch----|

In more dimensions a row holds all the further axes, flat, with ghosts between their lines. In one
dimension the only axis is cut into rows of one vector each.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cagpu_backends.ghosts import Move, ghost_moves
from cagpu_backends.layout import Layout, ceil_div, round_up
from cagpu_backends.operations import Offset

# Kernels read, and ignore, so many reaches before the first grid, and elements after the last.
# Three reaches are the ghost rows, and the two over which a walk warms up before the first output.
_REACHES_BEFORE = 3
_ELEMENTS_AFTER = 224
MOST_STRAY_WORDS = 32
"""The most `words_beyond_reach` that a program may have."""
# Buffers that lie one after another are all aligned if their size is a multiple of this.
_ALIGNMENT = 64
# Rows that lie a multiple of so many bytes apart compete for a few sets of the cache.
_CONFLICTING_BYTES = 512


class Fill(NamedTuple):
    """How to fill the ghosts of one axis. Distances are in elements."""

    moves: tuple[Move, ...]
    start: int
    """Where index 0 of the axis begins, counted from the first real element of a row."""
    size: int
    """The elements that lie at one index of the axis, which a move copies together."""
    repeats: int
    """How often the axis recurs within a row."""
    stride: int
    """How far apart it recurs."""


class Padding:
    """The geometry of a buffer for a program of some `reach`, in elements.

    A kernel computes whole vectors of `lanes` elements. What it so writes to ghosts is mended by
    the `fills`.

    Attributes
    ----------
    rows, ghost_rows : int
        The rows of a grid that hold real elements, and the rows of ghosts at each end.
    span : int
        The length of a row from its first real element to its last.
    indent : int
        The ghosts that lie before a row's first real element.
    pitch : int
        The distance from one row to the next.
    strides : tuple of int
        The distance between neighbours along each axis of `(planes, groups, *space)`.
    origin, size : int
        The index of the first real element, and the length of the buffer.
    fills : list of Fill
        One for each axis. The last axis is first, so that the others copy its ghosts to corners.
    """

    def __init__(self, layout: Layout, reach: Offset, lanes: int) -> None:
        self.layout = layout
        planes, groups, *space = layout.elements
        self._ghosts, self._extents = ghosts, extents = _padded_axes(layout, reach)

        # The strides of the axes within a row.
        row_strides = [math.prod(extents[axis + 1 :]) for axis in range(1, len(space))]
        self.indent = indent = _flat_index(ghosts[1:], row_strides)
        if len(space) == 1:
            self.rows = ceil_div(space[0], lanes)
            self.ghost_rows = ceil_div(ghosts[0], lanes)
            self.span = self.pitch = lanes
            space_strides = [1]
        else:
            self.rows = space[0]
            self.ghost_rows = ghosts[0]
            self.span = _flat_index([length - 1 for length in space[1:]], row_strides) + 1
            self.pitch = _pitch(self.span, indent, lanes, layout.dtype.itemsize)
            space_strides = [self.pitch, *row_strides]

        group_stride = (self.rows + 2 * self.ghost_rows) * self.pitch
        plane_stride = groups * group_stride
        self.strides = (plane_stride, group_stride, *space_strides)

        # As it warms up, a walk may also read two indents to the left.
        rows_before = _REACHES_BEFORE * self.ghost_rows
        self.origin = rows_before * self.pitch + round_up(2 * indent + MOST_STRAY_WORDS, lanes)
        end = self.origin + planes * plane_stride + indent
        self.size = round_up(end + _ELEMENTS_AFTER, _ALIGNMENT)

        self.fills = [self._fill(axis, reach[axis]) for axis in reversed(range(len(space)))]

    def _fill(self, axis: int, reach: int) -> Fill:
        """How to fill `reach` ghost cells at both ends of a space axis."""
        layout = self.layout
        _, *units = layout.cells_per_element
        _, group_stride, *space_strides = self.strides
        outer_strides = [group_stride, *space_strides]  # for each axis, that of the one before
        # A move copies the ghosts of other axes too. So go back to the row's first ghost, and
        # then on to the first real index along this axis alone.
        leading_ghosts = self._ghosts[axis] * space_strides[axis] if axis > 0 else 0
        return Fill(
            ghost_moves(layout.shape[axis], reach, layout.boundary[axis], units[axis]),
            start=leading_ghosts - self.indent,
            size=space_strides[axis],
            repeats=math.prod(self._extents[1:axis]),
            stride=outer_strides[axis],
        )

    def interior(self, xp: Any, buffers: Any) -> Any:
        """View the real elements of `(n, size)` buffers as `(planes, n, groups, *space)`."""
        planes, *rest = self.layout.elements
        shape = (planes, len(buffers), *rest)
        itemsize = self.layout.dtype.itemsize
        strides = tuple(n * itemsize for n in (self.strides[0], self.size, *self.strides[1:]))
        if xp is np:  # the same view, several times sooner
            return np.ndarray(shape, buffers.dtype, buffers, self.origin * itemsize, strides)
        return xp.lib.stride_tricks.as_strided(buffers[:, self.origin :], shape, strides)


def rows_and_span(padding: Padding) -> tuple[int, int]:
    """The rows of a grid and the elements of each, with one dimension counted as a single row."""
    if len(padding.layout.shape) == 1:
        return 1, padding.rows * padding.pitch
    return padding.rows, padding.span


def _padded_axes(layout: Layout, reach: Offset) -> tuple[list[int], list[int]]:
    """For each space axis: the ghost elements before the grid, and the length with all ghosts."""
    ghosts, extents = [], []
    for axis, length in enumerate(layout.shape):
        per_element = layout.cells_per_element[axis + 1]
        before = ceil_div(reach[axis], per_element)
        ghosts.append(before)
        # The ghost cells after the grid begin in the spare bits of its last word.
        extents.append(before + ceil_div(length + reach[axis], per_element))
    return ghosts, extents


def _flat_index(indices: list[int], strides: list[int]) -> int:
    return sum(index * stride for index, stride in zip(indices, strides, strict=True))


def _pitch(span: int, indent: int, lanes: int, itemsize: int) -> int:
    """The whole vectors that hold a row, its ghosts, and all that its last vector overwrites."""
    from_first_real = max(span + indent, round_up(span, lanes))
    pitch = round_up(indent + from_first_real, lanes)
    return pitch + lanes if pitch * itemsize % _CONFLICTING_BYTES == 0 else pitch
