"""The convolution form: sums over shifted arrays, then a look-up.

It is the definition against which the compiled forms are tested, and it serves tiny inputs.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from cagpu.rules.algebra import Integers, used_axes
from cagpu.rules.neighbourhoods import Neighbourhood
from cagpu.rules.update import Update
from cagpu_backends.ghosts import source_of
from cagpu_backends.operations import Offset
from cagpu_backends.protocol import Array, Backend


def convolve_step(
    backend: Backend,
    update: Update,
    cells: Array,
    boundary: Sequence[str],
    scalars: Array,
    step: int = 0,
    *,
    draw: int | None = None,
) -> Array:
    """Take the `step`-th step after the scalars' generation, on `(members, *space)` bytes.

    A `draw` takes the place of every random word, to show what a random rule can do.
    """
    xp, wide = backend.xp, cells.astype(np.uint32)
    for axis, (reach, kind) in enumerate(zip(update.reach, boundary, strict=True), -update.ndim):
        wide = padded(backend, wide, axis, reach, kind)
    algebra = _Arrays(backend, cells.shape, update.reach, scalars, step)
    algebra.fixed_draw = draw
    new = update(algebra, wide)
    return (new if new.shape == cells.shape else xp.broadcast_to(new, cells.shape)).astype(np.uint8)


def padded(backend: Backend, cells: Array, axis: int, reach: int, boundary: str) -> Array:
    """Add `reach` ghost cells at both ends of an axis, which is counted from the last as -1."""
    sources, real = _padding(cells.shape[axis], reach, boundary)
    cells = cells.take(backend.xp.asarray(sources), axis=axis)
    return (
        cells * backend.xp.asarray(real).reshape(-1, *[1] * (-1 - axis))
        if boundary == "fixed"
        else cells
    )


@lru_cache(maxsize=64)
def _padding(length: int, reach: int, boundary: str) -> tuple[np.ndarray, np.ndarray]:
    """The cell at each place of a padded axis, and whether there is one."""
    sources = [source_of(index, length, boundary) for index in range(-reach, length + reach)]
    return np.array([each or 0 for each in sources]), np.array(
        [each is not None for each in sources]
    )


@lru_cache(maxsize=1024)
def _window(offset: Offset, reach: Offset) -> tuple[slice, ...]:
    return slice(None), *(slice(r + n, n - r or None) for n, r in zip(offset, reach, strict=True))


@lru_cache(maxsize=16)
def _flat_shifts(
    neighbourhood: Neighbourhood, reach: Offset, shape: Offset
) -> tuple[int, list[tuple[Any, ...]]]:
    """The flat index of the first real cell, and the weight, start and stop of each term."""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    edge, *shifts = (np.array([reach, *(offset for offset, _ in neighbourhood)]) @ strides).tolist()
    return edge, [
        (w, edge + n, n - edge or None) for (_, w), n in zip(neighbourhood, shifts, strict=True)
    ]


class _Arrays(Integers):
    """Numbers are uint32 arrays. Those made from the cells alone are padded until `at`."""

    fixed_draw: int | None = None

    def __init__(
        self, backend: Backend, shape: Offset, reach: Offset, scalars: Array, step: int
    ) -> None:
        self.xp, self.shape, self.reach, self.scalars = backend.xp, shape, reach, scalars
        self.ndim, self.step = len(reach), np.uint32(step)

    def at(self, x: Array, offset: Offset) -> Array:
        return x[_window(offset, self.reach)]

    def add(self, terms: Sequence[tuple[int, Array]]) -> Array:
        parts = [x if weight == 1 else x * weight for weight, x in terms]
        return sum(parts[1:], parts[0]) if parts else self.xp.zeros(self.shape, np.uint32)

    def convolve(self, x: Array, neighbourhood: Neighbourhood) -> Array:
        """In a flat array an offset is one shift. Sums that run over a row's end are cropped."""
        if not neighbourhood:
            return self.add([])
        flat, (edge, shifts) = x.ravel(), _flat_shifts(neighbourhood, self.reach, x.shape[1:])
        total = self.add([(weight, flat[start:stop]) for weight, start, stop in shifts])
        return self.centre(self.xp.concatenate([flat[:edge], total, flat[:edge]]).reshape(x.shape))

    def look_up(self, table: np.ndarray, *indices: Array) -> Array:
        table, used = used_axes(table, indices)
        flat = used[0] if used else self.xp.zeros(1, np.uint32)
        for length, index in zip(table.shape[1:], used[1:], strict=True):
            flat = flat * length + index
        return self.xp.asarray(table.ravel()).take(flat).astype(np.uint32)

    def equal(self, a: Array, b: Array) -> Array:
        return (a == b).astype(np.uint32)

    def less(self, a: Array, b: Array) -> Array:
        return (a < b).astype(np.uint32)

    def select(self, condition: Array, a: Array, b: Array) -> Array:
        return self.xp.where(condition != 0, a, b)

    def scalar(self, number: int) -> Array:
        return self.xp.asarray(self.scalars[number : number + 1])

    def coordinate(self, axis: int) -> Array:
        indices = self.xp.arange(self.shape[axis + 1], dtype=np.uint32)
        return indices.reshape(-1, *[1] * (self.ndim - axis - 1))

    def draw(self, purpose: int) -> tuple[Array, Array]:
        if self.fixed_draw is None:
            return super().draw(purpose)
        return (self.xp.full(self.shape, self.fixed_draw, np.uint32),) * 2

    def stream(self) -> Array:
        return self.coordinate(-1)
