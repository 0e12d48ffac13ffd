"""Which cells are compared with their images, where that is not a whole torus.

They always form a box: the window about the centre if there is a radius, and in a picture only the
part of it whose image is inside too. The boxes of all centres are worked out at once, as arrays.
"""

from typing import NamedTuple

import numpy as np

from cagpu.symmetry.maps import Map
from cagpu_backends.protocol import Array, Backend

WindowOffsets = list[list[range]]
"""`[axis][parity of a doubled centre]`: the doubled offsets from it of the cells in its window."""


class Span(NamedTuple):
    """The indices from `start` up to but not including `stop`, for each centre."""

    start: Array
    stop: Array

    @property
    def length(self) -> Array:
        return self.stop - self.start

    def image(self, sign: int, shift: Array) -> "Span":
        """Where `index -> sign * index + shift` takes these."""
        if sign > 0:
            return Span(self.start + shift, self.stop + shift)
        return Span(shift - self.stop + 1, shift - self.start + 1)

    def preimage(self, sign: int, shift: Array) -> "Span":
        """The indices that `index -> sign * index + shift` takes to these."""
        return self.image(sign, -sign * shift)


class Box(NamedTuple):
    """A rectangle of cells for each centre. On a torus it may reach past the edges."""

    rows: Span
    columns: Span

    @property
    def area(self) -> Array:
        return self.rows.length * self.columns.length


def window_offsets(shape: tuple[int, int], radius: int, periodic: bool) -> WindowOffsets:
    """The offsets of the cells within `radius` of a centre. On a torus each cell comes once."""
    reach = 2 * min(radius, max(shape))
    offsets = []
    for length in shape:
        before = min(reach, length) if periodic else reach
        after = min(reach, length - 1) if periodic else reach
        # A cell's doubled index is even, so its offset has the parity of the centre.
        firsts = [-before + (before + parity) % 2 for parity in (0, 1)]
        offsets.append([range(first, after + 1, 2) for first in firsts])
    return offsets


def margin_for(offsets: WindowOffsets) -> int:
    """Enough cells on each side of a grid to hold every window."""
    farthest = max(-each.start for by_parity in offsets for each in by_parity)
    return farthest // 2 + 1


def compared_boxes(
    backend: Backend,
    map_: Map,
    centres: tuple[Array, Array],
    *,
    shape: tuple[int, int],
    offsets: WindowOffsets | None,
    periodic: bool,
) -> tuple[Box, Box]:
    """The box of the cells that are compared about each doubled centre, and that of their images.

    A map acts on each axis alone: it multiplies an index by a sign, adds a shift, and puts the
    result on the same axis or, if it swaps them, on the other. So each axis is taken in turn.
    """
    shifts = map_.shift(*centres)
    compared: dict[int, Span] = {}
    images: dict[int, Span] = {}
    for axis in (0, 1):
        image_axis = 1 - axis if map_.swaps else axis
        sign, shift = map_.signs[image_axis], shifts[image_axis]
        if offsets:
            span = _window_span(backend, centres[axis], offsets[axis])
        else:
            span = Span(0, shape[axis])
        if not periodic:
            has_image = Span(0, shape[image_axis]).preimage(sign, shift)
            span = _overlap(backend, span, has_image, shape[axis])
        compared[axis] = span
        images[image_axis] = span.image(sign, shift)
    return Box(compared[0], compared[1]), Box(images[0], images[1])


def _window_span(backend: Backend, centres: Array, by_parity: list[range]) -> Span:
    """The cells of the windows about some doubled centres, along one axis."""
    parities = centres % 2
    first = backend.asarray(np.array([each[0] for each in by_parity])).take(parities)
    last = backend.asarray(np.array([each[-1] for each in by_parity])).take(parities)
    return Span((centres + first) // 2, (centres + last) // 2 + 1)


def _overlap(backend: Backend, one: Span, other: Span, length: int) -> Span:
    """What two spans share within an axis of some length, which may be nothing."""
    xp = backend.xp
    start = xp.maximum(one.start, other.start).clip(0, length)
    stop = xp.minimum(one.stop, other.stop).clip(0, length)
    return Span(start, xp.maximum(stop, start))


def fixed_cells(backend: Backend, map_: Map, centres: tuple[Array, Array], box: Box) -> Array:
    """How many cells of the box about each doubled centre are their own image."""
    is_on_row, is_on_column = (1 - centre % 2 for centre in centres)
    row_sign, column_sign = map_.signs
    if map_.swaps and row_sign == column_sign:  # a diagonal mirror keeps its line
        return backend.xp.minimum(box.rows.length, box.columns.length)
    if map_.swaps:  # a quarter turn keeps its centre, if that is a cell
        return is_on_row
    rows = is_on_row if row_sign < 0 else box.rows.length
    columns = is_on_column if column_sign < 0 else box.columns.length
    return rows * columns


def summed_areas(backend: Backend, flags: Array) -> Array:
    """The summed-area table of `flags[grid, row, column]`: the sum before each corner of a cell."""
    sums = flags.cumsum(axis=2, dtype=np.int64).cumsum(axis=1)
    return backend.xp.pad(sums, [(0, 0), (1, 0), (1, 0)])


def sum_in_box(backend: Backend, table: Array, box: Box, margin: int) -> Array:
    """`[grid, *centres]`: the sum over each box, from the `summed_areas` of grids with a margin."""
    _, height, width = table.shape
    top, bottom = ((end + margin).clip(0, height - 1) for end in box.rows)
    left, right = ((end + margin).clip(0, width - 1) for end in box.columns)
    return (
        entries_at(backend, table, bottom, right)
        - entries_at(backend, table, top, right)
        - entries_at(backend, table, bottom, left)
        + entries_at(backend, table, top, left)
    )


def entries_at(backend: Backend, table: Array, rows: Array, columns: Array) -> Array:
    """`table[:, rows, columns]`, an axis at a time where the indices allow it, which is faster."""
    are_separable = rows.shape[1] == 1 and columns.shape[0] == 1
    if not are_separable:
        flat_indices = backend.asarray(rows * table.shape[2] + columns)
        return table.reshape(len(table), -1).take(flat_indices, axis=1)
    for axis, indices in ((1, rows[:, 0]), (2, columns[0])):
        is_on_host = isinstance(indices, np.ndarray)
        is_whole_axis = is_on_host and np.array_equal(indices, np.arange(table.shape[axis]))
        if not is_whole_axis:
            table = table.take(backend.asarray(indices), axis=axis)
    return table
