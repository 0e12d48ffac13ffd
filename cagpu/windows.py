"""Windows: boxes within an array, given as a slice for each axis with a start and a stop."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

import numpy as np

from cagpu_backends.layout import WORD, ceil_div
from cagpu_backends.protocol import Array, Backend, Window


def everything(shape: Sequence[int]) -> Window:
    """The window on a whole array."""
    return tuple([slice(0, length) for length in shape])


def shape_of(window: Window) -> tuple[int, ...]:
    """The lengths of a window."""
    return tuple([part.stop - part.start for part in window])


def corner_of(window: Window) -> tuple[int, ...]:
    """The indices of a window's first cell."""
    return tuple([part.start for part in window])


def shifted(window: Window, by: Sequence[int]) -> Window:
    """A window that is moved by a number of cells along each axis."""
    return tuple(slice(part.start + n, part.stop + n) for part, n in zip(window, by, strict=True))


def seen_from(window: Window, outer: Window) -> Window:
    """A window in the indices of an array that begins where `outer` does."""
    return shifted(window, [-part.start for part in outer])


def overlap(a: Window, b: Window) -> Window | None:
    """The cells that two windows share, if any."""
    pairs = zip(a, b, strict=True)
    shared = tuple(slice(max(x.start, y.start), min(x.stop, y.stop)) for x, y in pairs)
    return shared if all(part.start < part.stop for part in shared) else None


def hull(windows: Iterable[Window | None]) -> Window | None:
    """The least window that holds some others. None stands for an empty one."""
    axes = zip(*filter(None, windows), strict=True)
    ends = [(min(each.start for each in parts), max(each.stop for each in parts)) for parts in axes]
    return tuple(slice(start, stop) for start, stop in ends) or None


def live_spans(backend: Backend, grids: Array) -> np.ndarray:
    """`[grid, axis, (start, stop)]` of the cells that are not 0; (0, 0) for a grid without any."""
    spans = []
    for axis in range(1, grids.ndim):
        others = tuple(each for each in range(1, grids.ndim) if each != axis)
        used = backend.to_numpy(grids.max(axis=others) if others else grids) != 0
        stops = (used.shape[1] - used[:, ::-1].argmax(axis=1)) * used.any(axis=1)
        spans.append([used.argmax(axis=1), stops])
    return np.transpose(spans, (2, 0, 1))


def live_window(backend: Backend, array: Array) -> Window | None:
    """The least window that holds an array's entries that are not 0, if it has any."""
    spans = live_spans(backend, array[None])[0].tolist()
    return tuple(slice(start, stop) for start, stop in spans) if spans[0][1] else None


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
    """Cut `(members, *space)` cells into pieces that a backend can unpack one at a time."""
    if not backend.splits_rows:
        return pieces(shape, backend.chunk_cells, packed_axis)
    columns = pieces(shape[-1:], max(WORD, backend.chunk_cells // math.prod(shape[:-1])))
    return ((*everything(shape[:-1]), *part) for part in columns)


def in_elements(window: Window, units: Sequence[int]) -> Window:
    """The elements that cover a window, when each holds `units` cells along the axes."""
    pairs = zip(window, units, strict=True)
    return tuple(slice(part.start // unit, ceil_div(part.stop, unit)) for part, unit in pairs)
