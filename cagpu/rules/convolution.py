"""The convolution form: sums over shifted arrays, then a look-up.

It is the definition against which the compiled forms are tested, and it serves tiny inputs.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from cagpu.rules.algebra import Fault, Integers, used_axes
from cagpu.rules.array_sums import sum_on_torus
from cagpu.rules.draws import Draw
from cagpu.rules.formula import Formula
from cagpu.rules.neighbourhoods import Neighbourhood, WideNeighbourhood
from cagpu.rules.update import Update
from cagpu_backends.ghosts import source_of
from cagpu_backends.operations import OPERATORS, Offset, Op
from cagpu_backends.protocol import Array, Backend


class StepError(ValueError):
    """A user's step function has gone wrong in some cell."""


@dataclass(slots=True, kw_only=True)
class Members:
    """What the grids of a batch are given beside their cells."""

    streams: np.ndarray
    """For each, the number of its random stream."""
    rule_indices: np.ndarray | None = None
    """For each, which of the tables that have an axis of rules it follows."""
    frozen: Array = None
    maps: Mapping[str, Array]
    """The uint32 codes of each map. These and `frozen` have the shape of the cells."""
    describe: Callable[[tuple[int, ...]], str] = str
    """Says where `(member, *indices)` lies, for a message."""


def convolve_step(
    backend: Backend,
    update: Update,
    cells: Array,
    boundary: Sequence[str],
    scalars: Array,
    step: int = 0,
    *,
    members: Members | None = None,
    draw: int | None = None,
) -> Array:
    """Take the `step`-th step after the scalars' generation, on `(members, *space)` bytes.

    A `draw` takes the place of every random word, to show what a random rule can do.
    """

    def with_ghosts(array: Array) -> Array:
        array = array.astype(np.uint32)
        for axis, (reach, kind) in enumerate(
            zip(update.reach, boundary, strict=True), -update.ndim
        ):
            array = padded(backend, array, axis, reach, kind)
        return array

    if members and members.maps:
        members = replace(members, maps={n: with_ghosts(map) for n, map in members.maps.items()})
    return step_within(backend, update, with_ghosts(cells), scalars, step, members, draw)


def step_within(
    backend: Backend,
    update: Update,
    cells: Array,
    scalars: Array,
    step: int = 0,
    members: Members | None = None,
    draw: int | None = None,
) -> Array:
    """As `convolve_step`, for uint32 cells and maps that have their ghosts. The result has none."""
    kind = _NestingArrays if isinstance(update.lookup, Formula) else _Arrays
    algebra = kind(backend, cells.shape, update.reach, scalars, step, members, draw)
    layers = [] if members is None or members.frozen is None else [algebra.layer(members.frozen)]
    new = algebra.real_cells(update(algebra, cells, *layers))
    for fault in algebra.faults:
        _require_no_fault(backend, algebra, fault)
    return new.astype(np.uint8)


def _require_no_fault(backend: Backend, algebra: "_Arrays", fault: Fault) -> None:
    is_wrong = backend.to_numpy(algebra.real_cells(fault.condition))
    if not is_wrong.any():
        return
    place = tuple(np.argwhere(is_wrong)[0].tolist())
    problem = fault.problem
    if fault.value:
        value = backend.to_numpy(algebra.real_cells(fault.value())[place])
        problem = problem.format(value[()] if value.dtype.kind == "f" else value.view(np.int32))
    where = f" {algebra.members.describe(place)}" if algebra.members else ""
    raise StepError(f"{fault.line}: {problem}{where}. {fault.advice}")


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

    def __init__(
        self,
        backend: Backend,
        padded_shape: Offset,
        reach: Offset,
        scalars: Array,
        step: int,
        members: Members | None,
        fixed_draw: int | None,
    ) -> None:
        self.xp, self.reach, self.scalars = backend.xp, reach, scalars
        self.ndim, self.step = len(reach), np.uint32(step)
        self.members, self.fixed_draw = members, fixed_draw
        self.padded_shape = padded_shape
        lengths = zip(padded_shape, (0, *reach), strict=True)
        self.shape = tuple([length - 2 * margin for length, margin in lengths])
        self.faults = []

    def real_cells(self, x: Array) -> Array:
        """A number that an update has made, as `(members, *space)`."""
        return x if x.shape == self.shape else self.xp.broadcast_to(x, self.shape)

    def layer(self, cells: Array) -> Array:
        """The reverse."""
        return cells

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
        if self.members and table.ndim > len(indices):
            indices = (self._for_members(self.members.rule_indices), *indices)
        table, used = used_axes(table, indices)
        flat = used[0] if used else self.xp.zeros(1, np.uint32)
        for length, index in zip(table.shape[1:], used[1:], strict=True):
            flat = flat * length + index
        return self._take(table.ravel(), flat).astype(np.uint32)

    def _take(self, entries: np.ndarray, indices: Array) -> Array:
        return self.xp.asarray(entries).take(indices)

    def compute(self, op: Op, *operands: Array, function: str | None = None) -> Array:
        first = operands[0]
        with np.errstate(all="ignore"):  # a step finds its own faults, in real cells alone
            match op:
                case Op.REAL:
                    result = getattr(self.xp, str(function))(*operands)
                    return result.astype(np.uint32) if result.dtype == bool else result
                case Op.TO_REAL:
                    return first.view(np.int32).astype(np.float32)
                case Op.TO_WHOLE:
                    return first.astype(np.int32).view(np.uint32)
                case Op.AS_REAL | Op.AS_BITS:
                    return first.view(np.float32 if op is Op.AS_REAL else np.uint32)
                case Op.MIN:
                    return self.xp.minimum(*operands)
                case Op.DIV:
                    return first // operands[1]
            return OPERATORS[op](*operands)

    def map(self, name: str, bits: int) -> Array:
        assert self.members
        return self.members.maps[name]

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

    def draw(self, draw: Draw) -> Array:
        if self.fixed_draw is None:
            return super().draw(draw)
        return self.xp.full(1, self.fixed_draw, np.uint32)

    def stream(self) -> Array:
        return self._for_members(self.members.streams if self.members else np.arange(self.shape[0]))

    def _for_members(self, numbers: Any) -> Array:
        return self.xp.asarray(numbers.astype(np.uint32)).reshape(-1, *[1] * self.ndim)


class _NestingArrays(_Arrays):
    """For a step that shifts what it has computed. All numbers are padded until the end.

    A shift is a roll, so what lies far out in the ghosts may be anything.
    """

    def real_cells(self, x: Array) -> Array:
        return self.xp.broadcast_to(x, self.padded_shape)[_window((0,) * self.ndim, self.reach)]

    def layer(self, cells: Array) -> Array:
        return self.xp.pad(cells, [(margin, margin) for margin in (0, *self.reach)])

    def at(self, x: Array, offset: Offset) -> Array:
        if not any(offset):
            return x
        whole = self.xp.broadcast_to(x, self.padded_shape)
        return self.xp.roll(whole, tuple(-n for n in offset), tuple(range(1, self.ndim + 1)))

    def add(self, terms: Sequence[tuple[int, Array]]) -> Array:
        return super().add(terms) if terms else self.constant(0)

    def convolve(self, x: Array, neighbourhood: Neighbourhood) -> Array:
        if isinstance(neighbourhood, WideNeighbourhood):
            whole = self.xp.broadcast_to(x, self.padded_shape)
            return sum_on_torus(self.xp, whole, neighbourhood.weights).astype(np.uint32)
        rolled = (self.at(x, offset) * weight for offset, weight in neighbourhood)
        return sum(rolled, self.constant(0))

    def coordinate(self, axis: int) -> Array:
        indices = self.xp.arange(self.padded_shape[axis + 1], dtype=np.uint32) - self.reach[axis]
        return indices.reshape(-1, *[1] * (self.ndim - axis - 1))

    def _take(self, entries: np.ndarray, indices: Array) -> Array:
        return super()._take(entries, self.xp.minimum(indices, len(entries) - 1))
