"""The updates that a run takes: with its kind of draws, and with its inputs bound to any graph."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cagpu.arrays import moved_to, to_numpy
from cagpu.evolution.cells import Cells
from cagpu.evolution.spec import RunSpec
from cagpu.rules.binding.givens import Given, Known, Map, Setting, Unknown, map_name, table_name
from cagpu.rules.binding.values import LEAST, MOST, limits_of
from cagpu.rules.graph import Graph
from cagpu.rules.lists import Alike, by_structure
from cagpu.rules.update import Update
from cagpu.windows import shape_of
from cagpu_backends.dispatch import backend_of, is_traced
from cagpu_backends.protocol import Array, Backend, Window


class Bound(NamedTuple):
    """The rules of a run that have one structure, and so share a program."""

    members: np.ndarray
    """The places in the flat batch of all that follow them, whether or not they run."""
    updates: Sequence[Update]
    update_indices: np.ndarray
    """For each of the members, the index of its update."""
    maps: dict[str, Cells]
    """For the whole batch, the 32-bit codes of each map that is read."""
    graph: Graph | None = None
    setting: Setting | None = None


def bound_rules(spec: RunSpec, space: tuple[int, ...]) -> list[Bound]:
    """The rules of a run on grids of some shape. Along an unbounded axis, any length will do."""
    return [_bound(spec, alike, space) for alike in by_structure(spec.rules)]


def given_scalars(spec: RunSpec) -> list[Any]:
    """The bits of each input that is a traced number. See `Unknown`."""
    numbers = [spec.inputs[name] for name in _traced_numbers(spec)]
    as_32_bits = [each.astype("f" if each.dtype.kind == "f" else "i") for each in numbers]
    return [each.view(np.uint32) for each in as_32_bits]


def _traced_numbers(spec: RunSpec) -> list[str]:
    return [name for name, value in spec.inputs.items() if is_traced(value) and not value.ndim]


def _bound(spec: RunSpec, alike: Alike, space: tuple[int, ...]) -> Bound:
    per_rule, updates = spec.members_per_rule, alike.updates
    members = (alike.places[:, None] * per_rule + np.arange(per_rule)).ravel()
    indices = alike.update_indices.repeat(per_rule)
    if updates[0].graph:
        return _Binding(spec, space, Bound(members, updates, indices, {})).bound()
    if updates[0].is_random and not spec.draws_by_cell:
        updates = [update.with_best_draws for update in updates]
    return Bound(members, updates, indices, {})


class _Binding:
    """Sorts the inputs of one structure of graph into numbers, tables and maps."""

    def __init__(self, spec: RunSpec, space: tuple[int, ...], unbound: Bound) -> None:
        self._spec, self._space, self._unbound = spec, space, unbound
        self._graphs = [update.graph for update in unbound.updates if update.graph]
        self._givens: dict[str, Given] = {}
        self._maps: dict[str, Cells] = {}
        self._numbers: dict[str, tuple[np.ndarray, bool]] = {}
        """For each member its number, and whether those are Python's own."""

    def bound(self) -> Bound:
        from cagpu.rules.binding import chance, formulas

        spec, graph, unbound = self._spec, self._graphs[0], self._unbound
        for position in graph.needed:
            op, _, detail = graph.nodes[position]
            if op == "input":
                self._add_input(detail, position)
            elif op == "array" and position in graph.for_cells:
                what = f"The array at {graph.lines[position]}"
                self._add_map(map_name(detail), graph.arrays[detail], what)
        firsts, variants = self._variants()
        for name, (numbers, is_weak) in self._numbers.items():
            self._givens[name] = Known.of(numbers[firsts], is_weak)
        lengths = zip(self._space, spec.boundary, strict=True)
        setting = Setting(
            givens=tuple(self._givens.items()),
            space=tuple(0 if kind == "unbounded" else length for length, kind in lengths),
            wraps=tuple(kind == "periodic" for kind in spec.boundary),
        )
        formula = formulas.bind(graph, setting)
        by_planes = chance.draws_by_planes(graph, setting)
        updates = [replace(each, lookup=formula, by_planes=by_planes) for each in unbound.updates]
        return Bound(
            members=unbound.members,
            updates=[updates[index] for index in unbound.update_indices[firsts].tolist()],
            update_indices=variants,
            maps={name: self._maps[name] for name in formula.maps},
            graph=graph,
            setting=setting,
        )

    def _variants(self) -> tuple[np.ndarray, np.ndarray]:
        """The first member with each distinct rule and numbers, and which of those each one has."""
        columns = [self._unbound.update_indices, *(each for each, _ in self._numbers.values())]
        firsts, variants = np.zeros(1, int), np.zeros(len(columns[0]), int)
        for column in columns:
            if (column != column[0]).any():
                _, ranks = np.unique(column, return_inverse=True)
                pairs = variants * len(column) + ranks
                _, firsts, variants = np.unique(pairs, return_index=True, return_inverse=True)
        return firsts, variants

    def _add_input(self, name: str, position: int) -> None:
        spec, graph = self._spec, self._graphs[0]
        if name in spec.member_inputs:  # an axis of a sweep
            self._add_numbers(name, spec.member_inputs[name][self._unbound.members], is_weak=True)
            return
        by_rule = [spec.inputs.get(name, dict(each.defaults).get(name)) for each in self._graphs]
        value: Any = by_rule[0]
        if value is None:
            raise ValueError(
                f"The step's parameter {name} has no default and no value. Pass "
                f"inputs={{{name!r}: ...}}, with a number or an array."
            )
        if isinstance(value, bool | int | float):
            self._add_numbers(name, np.array(by_rule)[self._unbound.update_indices], is_weak=True)
        elif name in _traced_numbers(spec):
            self._givens[name] = Unknown(value.dtype, _traced_numbers(spec).index(name))
        elif _has_one_for_each_grid(spec, value) and not is_traced(value):
            _require_fit(spec, self._space, value.shape, f"The input {name}")
            by_member = to_numpy(value).ravel()[_grid_of_each_member(spec, value.shape)]
            self._add_numbers(name, by_member[self._unbound.members], is_weak=False)
        else:
            _require_in_range(graph, name, value)
            if position in graph.for_tables:
                self._add_table(name, value, is_map_too=position in graph.for_cells)
            if position in graph.for_cells:
                self._add_map(name, value, f"The input {name}")

    def _add_numbers(self, name: str, by_member: np.ndarray, *, is_weak: bool) -> None:
        _require_in_range(self._graphs[0], name, by_member)
        self._numbers[name] = by_member, is_weak

    def _add_table(self, name: str, array: Array, *, is_map_too: bool) -> None:
        if is_traced(array):
            raise TypeError(f"{name} makes a table or weights, so it cannot be an argument of jit.")
        if is_map_too and array.ndim > self._spec.ndim:
            raise ValueError(f"The step takes {name} whole, so it cannot be a batch of maps.")
        self._givens[table_name(name)] = Known.of(to_numpy(array)[None])

    def _add_map(self, name: str, array: Array, what: str) -> None:
        spec = self._spec
        _require_fit(spec, self._space, array.shape, what)
        if spec.unbounded_axes:
            raise ValueError(f"{what} is a map, which needs a finite grid.")
        self._givens[name] = described = _described(array, what)
        grids = array.reshape(-1, *array.shape[-spec.ndim :])
        cells = _MapCells(spec.backend, (len(grids), *self._space), grids, described.bits)
        self._maps[name] = cells.select(_grid_of_each_member(spec, array.shape))


def _require_in_range(graph: Graph, name: str, values: Array) -> None:
    for own_name, least, most in graph.ranges:
        if own_name == name and not is_traced(values):
            with backend_of(values).concrete():
                ends = [values.min().item(), values.max().item()]
            for end in ends:
                if not least <= end <= most:
                    raise ValueError(f"The input {name} holds {end}; give {least:g} to {most:g}.")


def _has_one_for_each_grid(spec: RunSpec, array: Array) -> bool:
    """Whether an array is a number, or has the shape `(n, 1, 1)` with which a batch is scanned."""
    is_scan = array.ndim > spec.ndim and math.prod(array.shape[-spec.ndim :]) == 1
    return is_scan or not array.ndim


def _require_fit(spec: RunSpec, space: tuple[int, ...], shape: tuple[int, ...], what: str) -> None:
    whole = spec.batch + space
    fits = all(n in (1, length) for n, length in zip(shape[::-1], whole[::-1], strict=False))
    if shape and (not fits or not spec.ndim <= len(shape) <= len(whole)):
        scan = (
            f", or ({spec.batch[-1]}{', 1' * spec.ndim}) for a number a grid" if spec.batch else ""
        )
        raise ValueError(
            f"{what} has shape {shape}. It needs all {spec.ndim} space axes, and must broadcast to "
            f"{whole}: give {space} for a map{scan}."
        )


def _grid_of_each_member(spec: RunSpec, shape: tuple[int, ...]) -> np.ndarray:
    """Which of the grids in an array of some shape falls to each place in the batch."""
    own_batch = shape[: -spec.ndim]
    return np.broadcast_to(np.arange(math.prod(own_batch)).reshape(own_batch), spec.batch).ravel()


def _described(array: Array, what: str) -> Map:
    dtype = np.dtype(np.float32) if array.dtype.name == "bfloat16" else array.dtype
    if dtype.kind not in "iu":
        return Map(dtype)
    if is_traced(array):
        return Map(dtype, *limits_of(dtype))
    with backend_of(array).concrete():
        low, high = array.min().item(), array.max().item()
    if low < LEAST or high > MOST:
        wrong = low if low < LEAST else high
        raise ValueError(f"{what} holds {wrong}, which does not fit 32 bits. Make it real.")
    return Map(dtype, min(low, 0), max(high, 0))


class _MapCells(Cells):
    """The bits of a map, as float32 or in two's complement. An axis of length 1 is repeated."""

    dtype = np.dtype(np.uint32)

    def __init__(self, backend: Backend, shape: tuple[int, ...], grids: Array, bits: int) -> None:
        super().__init__(backend, shape)
        self._grids, self._mask = grids, np.uint32((1 << bits) - 1)

    def read(self, window: Window) -> Array:
        own = [
            part if n > 1 else slice(0, 1)
            for part, n in zip(window, self._grids.shape, strict=True)
        ]
        values = moved_to(self.backend, self._grids[tuple(own)])
        with np.errstate(over="ignore"):
            words = values.astype(
                np.int32 if values.dtype.kind in "biu" else np.float32, copy=False
            )
        return self.backend.xp.broadcast_to(words.view(np.uint32) & self._mask, shape_of(window))
