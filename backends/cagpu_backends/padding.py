"""Where elements lie in a flat buffer that has ghost cells around every grid."""

import math
from typing import Any, NamedTuple

import numpy as np

from cagpu_backends.ghosts import Move, ghost_moves
from cagpu_backends.layout import Layout, ceil_div, round_up
from cagpu_backends.operations import Offset, moved


class Fill(NamedTuple):
    """The ghosts of one axis. Its moves copy `size` elements, with index 0 at `start` in a row."""

    moves: tuple[Move, ...]
    start: int
    size: int
    repeats: int
    """How often the axis recurs within a row, `stride` elements apart."""
    stride: int


class Padding:
    """The geometry of a buffer, in elements.

    A *row* is one index of the first space axis with everything behind it, flat. A kernel
    computes `span` consecutive elements of each row, rounded up to whole vectors of `lanes`;
    what it writes to ghosts on the way is mended by the `fills`. In one dimension, a row is
    one vector.
    """

    def __init__(self, layout: Layout, reach: Offset, lanes: int) -> None:
        self.layout = layout
        planes, groups, *space = layout.elements
        units = layout.cells_per_element[1:]
        ghosts = list(map(ceil_div, reach, units))
        # Ghosts on the right begin in the spare bits of the last word.
        ends = map(ceil_div, moved(layout.shape, reach), units)
        extents = [g + end for g, end in zip(ghosts, ends, strict=True)]
        inner = [math.prod(extents[axis + 1 :]) for axis in range(1, len(space))]
        indent = sum(g * stride for g, stride in zip(ghosts[1:], inner, strict=True))
        if inner:
            self.rows = space[0]
            self.span = 1 + sum((n - 1) * s for n, s in zip(space[1:], inner, strict=True))
            self.pitch = round_up(
                indent + max(self.span + indent, round_up(self.span, lanes)), lanes
            )
            if self.pitch * layout.dtype.itemsize % 512 == 0:
                self.pitch += lanes  # or all rows of a column compete for a few cache sets
            self.ghost_rows = ghosts[0]
        else:
            self.rows, self.span, self.pitch = ceil_div(space[0], lanes), lanes, lanes
            self.ghost_rows = ceil_div(ghosts[0], lanes)
        group = (self.rows + 2 * self.ghost_rows) * self.pitch
        self.strides = (groups * group, group, self.pitch if inner else 1, *inner)
        # Kernels read, and ignore, up to three reaches before a grid and a warp's words after it.
        self.origin = 3 * self.ghost_rows * self.pitch + round_up(2 * indent, lanes)
        self.size = round_up(self.origin + planes * groups * group + indent + 256, 64)
        # Last axis first, so that the others copy its ghosts into the corners.
        self.fills = [
            Fill(
                ghost_moves(layout.shape[axis], reach[axis], layout.boundary[axis], units[axis]),
                start=(ghosts[axis] * self.strides[2 + axis] if axis else 0) - indent,
                size=self.strides[2 + axis],
                repeats=math.prod(extents[1:axis]),
                stride=self.strides[1 + axis],
            )
            for axis in reversed(range(len(space)))
        ]

    def interior(self, xp: Any, buffers: Any) -> Any:
        """View the real elements of `(n, size)` buffers as `(planes, n, groups, *space)`."""
        planes, *rest = self.layout.elements
        shape, itemsize = (planes, len(buffers), *rest), self.layout.dtype.itemsize
        strides = tuple(n * itemsize for n in (self.strides[0], self.size, *self.strides[1:]))
        if xp is np:  # the same view, several times sooner
            return np.ndarray(
                shape, buffers.dtype, buffers, self.origin * buffers.itemsize, strides
            )
        return xp.lib.stride_tricks.as_strided(buffers[:, self.origin :], shape, strides)
