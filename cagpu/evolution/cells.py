"""`Cells`: a batch of grids that is read a window at a time, so it need never be unpacked whole."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from cagpu.windows import (
    corner_of,
    everything,
    hull,
    live_window,
    overlap,
    seen_from,
    shape_of,
    shifted,
    windows_for,
)
from cagpu_backends.protocol import Array, Backend, Window


class Cells(ABC):
    """States of shape `(members, *space)`, in any form: an array, bit planes, a soup, a file."""

    dtype: np.dtype = np.dtype(np.uint8)

    def __init__(self, backend: Backend, shape: tuple[int, ...]) -> None:
        self.backend, self.shape = backend, shape

    @abstractmethod
    def read(self, window: Window) -> Array:
        """The states in a window, on the backend. The caller must not change the array."""

    @property
    def space(self) -> tuple[int, ...]:
        return self.shape[1:]

    def read_all(self) -> Array:
        return self.read(everything(self.shape))

    def bounding_box(self) -> Window | None:
        """The least window on space that holds the live cells of all members, if there are any."""
        boxes = (
            shifted(box, corner_of(piece))[1:]
            for piece in windows_for(self.backend, self.shape)
            if (box := self._live_within(piece))
        )
        return hull(boxes)

    def _live_within(self, piece: Window) -> Window | None:
        return live_window(self.backend, self.read(piece))

    def select(self, members: np.ndarray) -> "Cells":
        """The cells whose member `i` is `members[i]` of these."""
        is_all = len(members) == self.shape[0] and (members == np.arange(len(members))).all()
        return self if is_all else _Selected(self, members)

    def framed(self, window: Window) -> "Cells":
        """The cells in a window on space, which may reach outside them. There they are 0."""
        return self if window == everything(self.space) else _Framed(self, window)


class ArrayCells(Cells):
    """Cells that are an array of bytes."""

    def __init__(self, backend: Backend, array: Array) -> None:
        self.backend, self.shape, self.array = backend, array.shape, array

    def read(self, window: Window) -> Array:
        return self.array[window]

    def read_all(self) -> Array:
        return self.array


class Joined(Cells):
    """Members that lie in several parts. Each comes with the numbers of its members, rising."""

    def __init__(self, parts: Sequence[tuple[Cells, np.ndarray]]) -> None:
        first, count = parts[0][0], sum(len(members) for _, members in parts)
        super().__init__(first.backend, (count, *first.space))
        self._parts = parts

    def read(self, window: Window) -> Array:
        wanted, *space = window
        arrays, numbers = [], []
        for cells, members in self._parts:
            own = slice(*np.searchsorted(members, (wanted.start, wanted.stop)).tolist())
            if own.start < own.stop:
                arrays.append(cells.read((own, *space)))
                numbers.append(members[own])
        return interleaved(self.backend.xp, arrays, numbers, axis=0)

    def bounding_box(self) -> Window | None:
        return hull(cells.bounding_box() for cells, _ in self._parts)


def interleaved(xp: Array, arrays: list[Array], members: list[np.ndarray], axis: int) -> Array:
    """Join arrays along their axis of members, into the order of those members' numbers."""
    if len(arrays) == 1:
        return arrays[0]
    order = np.argsort(np.concatenate(members))
    return xp.concatenate(arrays, axis).take(xp.asarray(order), axis=axis)


class _Selected(Cells):
    def __init__(self, cells: Cells, members: np.ndarray) -> None:
        super().__init__(cells.backend, (len(members), *cells.space))
        self._cells, self._members = cells, members

    def read(self, window: Window) -> Array:
        wanted = self._members[window[0]]
        first, last = int(wanted.min()), int(wanted.max())
        spanned = self._cells.read((slice(first, last + 1), *window[1:]))
        return spanned.take(self.backend.xp.asarray(wanted - first), axis=0)


class _Framed(Cells):
    def __init__(self, cells: Cells, frame: Window) -> None:
        super().__init__(cells.backend, (cells.shape[0], *shape_of(frame)))
        self._cells, self._corner = cells, (0, *corner_of(frame))

    def read(self, window: Window) -> Array:
        wanted = shifted(window, self._corner)
        inside = overlap(wanted, everything(self._cells.shape))
        if inside == wanted:
            return self._cells.read(wanted)
        empty = self.backend.xp.zeros(shape_of(window), self.dtype)
        if not inside:
            return empty
        return self.backend.assign(empty, seen_from(inside, wanted), self._cells.read(inside))
