"""Windows on `(members, *space)` cells, so that a huge grid is never unpacked at once."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product

from cagpu_backends.layout import WORD, ceil_div
from cagpu_backends.protocol import Array, Backend, Window

Source = Callable[[Window], Array]
"""Gives the cells of a window, as bytes. Each slice has a start and a stop."""


def everything(shape: Sequence[int]) -> Window:
    """The window on a whole array."""
    return tuple(slice(0, length) for length in shape)


def shape_of(window: Window) -> tuple[int, ...]:
    """The lengths of a window."""
    return tuple(part.stop - part.start for part in window)


def pieces(shape: Sequence[int], most: int, packed_axis: int | None = None) -> Iterator[Window]:
    """Cut an array into consecutive windows of about `most` cells, which split no word."""
    if math.prod(shape) <= most:
        yield everything(shape)
        return
    axis = next(i for i in range(len(shape)) if math.prod(shape[i + 1 :]) <= most)
    length = most // math.prod(shape[axis + 1 :])
    if axis in (packed_axis, len(shape) - 1):
        length = max(length // WORD, 1) * WORD
    for outer in product(*map(range, shape[:axis])):
        for start in range(0, shape[axis], length):
            part = slice(start, min(start + length, shape[axis]))
            yield *(slice(i, i + 1) for i in outer), part, *everything(shape[axis + 1 :])


def windows_for(
    backend: Backend, shape: Sequence[int], packed_axis: int | None = None
) -> Iterator[Window]:
    """Cut `(members, *space)` cells into pieces that suit a backend."""
    if not backend.splits_rows:
        return pieces(shape, backend.chunk_cells, packed_axis)
    columns = pieces(shape[-1:], max(WORD, backend.chunk_cells // math.prod(shape[:-1])))
    return ((*everything(shape[:-1]), *part) for part in columns)


def in_elements(window: Window, units: Sequence[int]) -> Window:
    """The elements that cover a window, when each holds `units` cells along the axes."""
    return tuple(
        slice(w.start // n, ceil_div(w.stop, n)) for w, n in zip(window, units, strict=True)
    )
