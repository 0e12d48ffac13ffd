"""Scores: 1 for exact symmetry, and 0 for what chance gives."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from cagpu.arrays import as_cells, check_int
from cagpu.counting import tally_states
from cagpu.symmetry import matches
from cagpu.symmetry.maps import Map, maps_of, turns
from cagpu_backends.dispatch import backend_of
from cagpu_backends.memory import require_memory
from cagpu_backends.protocol import Array

Span = tuple[Array, Array]
"""The first index along an axis, and the one after the last."""


class Scorer:
    """Scores the centres of some grids under one symmetry. Use it inside `backend.precise()`."""

    def __init__(
        self, grid: Any, symmetry: str, radius: int | None = None, boundary: str = "periodic"
    ) -> None:
        self.backend = backend = backend_of(grid)
        self.symmetry = symmetry
        self.maps = maps_of(symmetry)
        self.periodic = boundary == "periodic"
        self.radius = None if radius is None else check_int("radius", radius, 1)
        if boundary not in ("periodic", "open"):
            raise ValueError(
                f"boundary is {boundary!r}; choose 'periodic', or 'open' for a picture."
            )
        cells = as_cells(backend, grid)
        if cells.ndim < 2:
            raise ValueError(f"grid has shape {cells.shape}; symmetry needs rows and columns.")
        self.batch, self.shape = cells.shape[:-2], cells.shape[-2:]
        too_wide = self.radius is None or 2 * self.radius >= min(self.shape)
        if self.periodic and turns(symmetry) and self.shape[0] != self.shape[1] and too_wide:
            raise ValueError(
                f"{symmetry!r} takes rows to columns, so it does not fit a torus of shape "
                f"{self.shape}. Use a square one, or find_symmetry with boundary='open' or a "
                "smaller radius."
            )
        size = cells.size * (24 if self.is_whole_torus else 400)
        require_memory(
            backend, size, f"The symmetry of shape {cells.shape}", "Crop it, or pass fewer grids."
        )
        self.grids = cells.reshape(-1, *self.shape)
        self.tally = tally_states(backend, self.grids)
        self._matches: dict[Map, Array] = {}

    @property
    def is_whole_torus(self) -> bool:
        return self.periodic and self.radius is None

    @cached_property
    def chance(self) -> np.ndarray:
        """For each whole grid, how often two cells drawn at random are equal."""
        return np.square(self.tally / math.prod(self.shape)).sum(axis=1)

    def only(self, member: int) -> "Scorer":
        """The scorer of one grid, with what has been counted so far."""
        if len(self.grids) == 1:
            return self
        for turn in self.maps:
            self.matches(turn, *np.zeros((2, 1, 1), int))
        one, own = Scorer.__new__(Scorer), slice(member, member + 1)
        vars(one).update(
            {key: value for key, value in vars(self).items() if key not in ("chance", "_wide")}
        )
        one.grids, one.tally = self.grids[own], self.tally[own]
        one._matches = {turn: counts[own] for turn, counts in self._matches.items()}
        return one

    def scores(self, rows: np.ndarray, columns: np.ndarray) -> tuple[Array, Array]:
        """The scores of doubled centres, which broadcast to a matrix, and the evidence for each.

        The evidence is the number of compared cells that move, times the chance that one differs.
        """
        xp, parts = self.backend.xp, []
        for turn in self.maps:
            compared, moving, chance = self._comparison(turn, rows, columns)
            possible = (chance < 1) & (compared > 0)
            if turns(self.symmetry):
                possible = possible & self.backend.asarray((rows + columns) % 2 == 0)
            score = (
                self.matches(turn, rows, columns) / xp.maximum(compared, 1) - chance
            ) / xp.where(possible, 1 - chance, np.nan)
            parts.append((score, moving * (1 - chance)))
        scores, evidence = (sum(each[1:], each[0]) for each in zip(*parts, strict=True))
        return (
            (scores, evidence) if len(parts) == 1 else (scores / len(parts), evidence / len(parts))
        )

    def ranks(self, rows: np.ndarray, columns: np.ndarray) -> Array:
        """Numbers that put centres in order, with -inf or NaN for those that have no score."""
        if self.is_whole_torus:
            first, *others = (self.matches(turn, rows, columns) for turn in self.maps)
            return sum(others, first)
        scores, evidence = self.scores(rows, columns)
        return scores * self.backend.xp.sqrt(self.backend.xp.maximum(evidence, 0))

    def matches(self, turn: Map, rows: np.ndarray, columns: np.ndarray) -> Array:
        """How many compared cells equal their image."""
        if turn not in self._matches:
            self._matches[turn] = self._count(turn)
        counts = self._matches[turn]
        if not self.radius:
            rows, columns = turn.shift(rows, columns)
        return _picked(self.backend, counts, rows % counts.shape[1], columns % counts.shape[2])

    def _count(self, turn: Map) -> Array:
        if self.radius:
            return matches.in_windows(self.backend, self._wide, self._margin, turn, self._reach)
        from scipy.fft import next_fast_len

        other = self.shape[::-1] if turn.swaps else self.shape
        height, width = (
            n if self.periodic else next_fast_len(n + m, True)
            for n, m in zip(self.shape, other, strict=True)
        )
        return matches.by_shift(self.backend, self.grids, self.tally, turn, (height, width))

    @cached_property
    def _reach(self) -> list[list[range]]:
        """For each axis and parity of the centre, a window's doubled offsets: each cell once."""
        radius = 2 * min(self.radius or max(self.shape), max(self.shape))
        ends = [
            (min(radius, n), min(radius, n - 1)) if self.periodic else (radius, radius)
            for n in self.shape
        ]
        return [
            [range(-low + (low + odd) % 2, high + 1, 2) for odd in (0, 1)] for low, high in ends
        ]

    @cached_property
    def _margin(self) -> int:
        return (
            max(-span.start for spans in self._reach for span in spans) // 2 + 1
            if self.radius
            else 0
        )

    @cached_property
    def _wide(self) -> Array:
        return matches.widened(self.backend, self.grids, self._margin, self.periodic)

    def _comparison(
        self, turn: Map, rows: np.ndarray, columns: np.ndarray
    ) -> tuple[Array, Array, Array]:
        """How many cells are compared, how many of them move, and the chance of a match."""
        backend, xp = self.backend, self.backend.xp
        if self.is_whole_torus:
            return (
                (cells := backend.asarray(np.array(math.prod(self.shape)))),
                cells,
                backend.asarray(self.chance[:, None, None]),
            )
        rows, columns = backend.asarray(rows), backend.asarray(columns)
        own, images = self._boxes(turn, rows, columns)
        (top, bottom), (left, right) = own
        compared = (bottom - top) * (right - left)
        pairs, left_over = 0, [compared, compared]
        for table in self._summed_areas():
            counts = [_in_box(backend, table, own, self._margin)]
            counts.append(
                _in_box(backend, table, images, self._margin)
                if turn.swaps and not self.periodic
                else counts[0]
            )
            pairs = pairs + counts[0] * counts[1]
            left_over = [a - b for a, b in zip(left_over, counts, strict=True)]
        chance = (pairs + left_over[0] * left_over[1]) / xp.maximum(compared, 1) ** 2
        on_row, on_column = 1 - rows % 2, 1 - columns % 2
        if turn.swaps:
            staying = (
                xp.minimum(bottom - top, right - left) if turn.signs[0] == turn.signs[1] else on_row
            )
        else:
            staying = (on_row if turn.signs[0] < 0 else bottom - top) * (
                on_column if turn.signs[1] < 0 else right - left
            )
        return compared, compared - staying, chance

    def _boxes(self, turn: Map, rows: Array, columns: Array) -> tuple[list[Span], list[Span]]:
        """The box of the cells that are compared, and that of their images."""
        xp, shifts = self.backend.xp, turn.shift(rows, columns)
        own, images = [], []
        for axis, centre in enumerate((rows, columns)):
            spans, image_axis = self._reach[axis], axis ^ turn.swaps
            first, last = (
                self.backend.asarray(
                    np.array([span[end] if span else -end for span in spans])
                ).take(centre % 2)
                for end in (0, -1)
            )
            start, stop = (centre + first) // 2, (centre + last) // 2 + 1
            sign, shift, length = turn.signs[image_axis], shifts[image_axis], self.shape[image_axis]
            if not self.periodic:
                low = -shift if sign > 0 else shift - length + 1
                start = xp.maximum(start if self.radius else 0, low)
                stop = xp.minimum(stop if self.radius else self.shape[axis], low + length)
                start = start.clip(0, self.shape[axis])
                stop = xp.maximum(stop.clip(0, self.shape[axis]), start)
            own.append((start, stop))
            images.append(
                (start + shift, stop + shift) if sign > 0 else (shift - stop + 1, shift - start + 1)
            )
        return own, images[::-1] if turn.swaps else images

    def _summed_areas(self) -> Iterator[Array]:
        """For each state but one, its cells above and to the left of every corner."""
        for state in np.flatnonzero(self.tally.any(axis=0)).tolist()[1:]:
            sums = (self._wide == state).cumsum(axis=2, dtype=np.int64).cumsum(axis=1)
            yield self.backend.xp.pad(sums, [(0, 0), (1, 0), (1, 0)])


def _picked(backend: Any, table: Array, rows: Array, columns: Array) -> Array:
    """`table[:, rows, columns]`, an axis at a time where the indices allow it."""
    if rows.shape[1] > 1 or columns.shape[0] > 1:
        return table.reshape(len(table), -1).take(
            backend.asarray(rows * table.shape[2] + columns), axis=1
        )
    for axis, indices in ((1, rows[:, 0]), (2, columns[0])):
        if not (
            isinstance(indices, np.ndarray)
            and np.array_equal(indices, np.arange(table.shape[axis]))
        ):
            table = table.take(backend.asarray(indices), axis=axis)
    return table


def _in_box(backend: Any, table: Array, box: list[Span], margin: int) -> Array:
    (top, bottom), (left, right) = (
        [(end + margin).clip(0, table.shape[axis] - 1) for end in span]
        for axis, span in enumerate(box, 1)
    )
    return (
        _picked(backend, table, bottom, right)
        - _picked(backend, table, top, right)
        - _picked(backend, table, bottom, left)
        + _picked(backend, table, top, left)
    )
