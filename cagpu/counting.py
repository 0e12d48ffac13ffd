"""Histograms on any backend: of an array's values, and of labels made from neighbouring cells.

A label is a number that sums up the cells around a sample, such as their pattern or their sum.
It is worked out and counted in one pass, so no array of labels is ever stored.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from cagpu_backends.dispatch import backend_of
from cagpu_backends.layout import round_up
from cagpu_backends.operations import Table
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array, Backend
from cagpu_backends.tracing import Tracer, Wire

Term = tuple[int, int]
"""A cell, and its weight. A cell is an index: of a row on the host, or of a shift on a backend."""
MOST_ROWS = 1 << 14
"""With more, the quotient in `count_errors` would not fit 32 bits."""
_FRACTION_BITS = 16
_NO_CHANGE = 256
# Neighbours count in different copies of a bin, so that none waits for the one before.
_COPIES = 4
_BYTE_VALUES = 256
# Up to this size, a device counts all values of a byte sooner than it tells the host the highest.
_MOST_CELLS_COUNTED_BLINDLY = 1 << 18


@dataclass(frozen=True, eq=False)
class Label:
    """How to work out a number below `bins` for each sample, as the sum of up to three parts."""

    bins: int
    states: Sequence[Term] = ()
    """Each adds its weight times the cell's state."""
    matches: Sequence[Term] = ()
    """Each adds its weight where the cell's state is `wanted`."""
    wanted: int = 0
    path: Sequence[int] = ()
    """Cells whose states lead through `steps`, from node 0. The last node's number is added."""
    steps: np.ndarray | None = None
    """The transitions of a finite-state machine: the next node, by `[node, state]`."""

    @property
    def cells(self) -> list[int]:
        """The cells that it reads, each once and in order."""
        return sorted({*self.path, *(cell for cell, _ in (*self.states, *self.matches))})

    def of(self, cells: Any, backend: Backend | None = None) -> Array:
        """The label of each sample in `cells[cell][sample]`.

        The cells must include -1. They lie on the host, unless a backend is given.
        """
        backend = backend or backend_of()
        labels = backend.xp.zeros(cells[-1].shape, np.int32)
        if self.steps is not None:
            steps = backend.asarray(self.steps.ravel().astype(np.int32))
            for cell in self.path:
                labels = steps.take(labels * self.steps.shape[1] + cells[cell])
        for cell, weight in self.states:
            labels += cells[cell] * np.int32(weight)
        for cell, weight in self.matches:
            labels += (cells[cell] == self.wanted) * np.int32(weight)
        return labels


@dataclass(frozen=True, kw_only=True)
class Rows:
    """How a flat array of samples divides into rows, such as frames."""

    length: int
    first: int
    """How far into the rows the first sample lies."""
    count: int
    """The number of rows, `MOST_ROWS` at most."""


def count_labels(
    backend: Backend, label: Label, cells: Array, shifts: Sequence[int], where: Array
) -> np.ndarray:
    """Count how many samples have each label, as a host array of shape `(label.bins,)`.

    `cells` and `where` are flat. There is a sample at each `i` that is set in `where`, and its
    cell `c` is `cells[i + shifts[c]]`.
    """
    form, tables, scalars = _arguments(backend, label, cells, shifts)
    counts = backend.histogram(
        _label_program(form), len(where), tables, backend.scalars(scalars), label.bins, where
    )
    return backend.to_numpy(counts)


def count_errors(
    backend: Backend,
    label: Label,
    predictions: np.ndarray,
    cells: Array,
    shifts: Sequence[int],
    where: Array,
    rows: Rows,
) -> np.ndarray:
    """Count the samples of each row, as `[row, whether it changed, whether it was mispredicted]`.

    The samples are those of `count_labels`. Their last two cells are an old state and a new one.
    `predictions[label]` is the new state that is expected, or negative for the old one.
    """
    form, tables, scalars = _arguments(backend, label, cells, shifts)
    tables.append(backend.asarray(np.where(predictions < 0, _NO_CHANGE, predictions).astype("u4")))
    low_bits = rows.length.bit_length() - 1
    reciprocal = (1 << (low_bits + _FRACTION_BITS)) // rows.length
    scalars += [*shifts[-2:], rows.first, rows.length, low_bits, reciprocal]
    bins = rows.count * 4 * _COPIES
    counts = backend.histogram(
        _error_program(form), len(where), tables, backend.scalars(scalars), bins, where
    )
    return backend.to_numpy(counts).reshape(rows.count, 2, 2, _COPIES).sum(axis=-1, dtype=np.int64)


def count_values(backend: Backend, values: Array, bins: int, skipped: Array = None) -> np.ndarray:
    """Count each whole number below `bins` in an array, except where `skipped` is set."""
    flat = values.astype(np.min_scalar_type(bins - 1), copy=False).ravel()
    where = backend.xp.full(len(flat), 1, np.uint8) if skipped is None else (~skipped).ravel()
    own_value = Label(bins, states=[(0, 1)])
    return count_labels(backend, own_value, flat, shifts=[0], where=where)


def tally(backend: Backend, labels: Array, bins: int) -> np.ndarray:
    """Count the labels below `bins` in each of `labels[member, ...]`, as `[member, label]`."""
    labels = labels.reshape(len(labels), -1)
    members, length = labels.shape
    if bins <= 2:
        packed = backend.pack(labels.astype(np.uint8, copy=False), 1, 1)[0]
        ones = backend.to_numpy(backend.count_bits(packed)).astype(np.int64)
        return np.column_stack([length - ones, ones])
    counts = np.zeros((members, bins), np.int64)
    labels_per_chunk = backend.chunk_cells // 8
    members_per_chunk = max(1, labels_per_chunk // max(length, bins))
    for first in range(0, members, members_per_chunk):
        group = slice(first, first + members_per_chunk)
        for start in range(0, length, labels_per_chunk):
            counts[group] += _tally_rows(
                backend, labels[group, start : start + labels_per_chunk], bins
            )
    return counts


def tally_states(backend: Backend, grids: Array) -> np.ndarray:
    """Count the states in each of the byte grids `grids[member, ...]`, as `[member, state]`."""
    counts_size = len(grids) * _BYTE_VALUES
    if backend.is_host or not counts_size <= grids.size <= _MOST_CELLS_COUNTED_BLINDLY:
        return tally(backend, grids, int(grids.max()) + 1)
    counts = tally(backend, grids, _BYTE_VALUES)
    highest = np.flatnonzero(counts.any(axis=0))[-1]
    return counts[:, : max(highest + 1, 2)]


def _tally_rows(backend: Backend, labels: Array, bins: int) -> np.ndarray:
    """Count `labels[row, i]` as `[row, label]`, in one histogram where each row has its bins."""
    rows = len(labels)
    if rows > 1:
        first_bins = np.arange(rows, dtype=np.uint32) * bins
        labels = labels + backend.asarray(first_bins[:, None])
    return count_values(backend, labels, rows * bins).reshape(rows, bins)


def _padded_terms(terms: Sequence[Term], shifts: Sequence[int]) -> list[tuple[int, int]]:
    """The shift and weight of each term, and more of weight 0, so that few programs serve all."""
    length = round_up(len(terms), 4 if len(terms) < 24 else 16)
    padding = [(0, 0)] * (length - len(terms))
    return [(shifts[cell], weight) for cell, weight in terms] + padding


class _Form(NamedTuple):
    """What a label's program depends on: the lengths of its parts, and the bytes of a cell."""

    states: int
    matches: int
    path: int
    itemsize: int


def _arguments(
    backend: Backend, label: Label, cells: Array, shifts: Sequence[int]
) -> tuple[_Form, list[Array], list[int]]:
    """The form of a label, and the tables and scalars with which `_trace_label` works it out."""
    states = _padded_terms(label.states, shifts)
    matches = _padded_terms(label.matches, shifts)
    tables = [cells]
    steps_per_node = 0
    if label.steps is not None:
        tables.append(backend.asarray(label.steps.ravel()))
        steps_per_node = label.steps.shape[1]
    scalars = [label.wanted, steps_per_node]
    for shift_and_weight in (*states, *matches):
        scalars += shift_and_weight
    scalars += [shifts[cell] for cell in label.path]
    form = _Form(len(states), len(matches), len(label.path), cells.dtype.itemsize)
    return form, tables, scalars


def _trace_label(form: _Form, tracer: Tracer, scalars: Iterator[Wire]) -> Wire:
    """Work out a label. It takes its scalars in the order in which `_arguments` lists them."""
    wanted = next(scalars)
    steps_per_node = next(scalars)

    def next_cell() -> Wire:
        return tracer.read(Table(0, form.itemsize), next(scalars))

    def next_weight() -> Wire:
        return next(scalars)

    terms = [next_cell() * next_weight() for _ in range(form.states)]
    terms += [tracer.select(next_cell() == wanted, next_weight(), 0) for _ in range(form.matches)]
    node = tracer.constant(0)
    for _ in range(form.path):
        node = tracer.gather(Table(1, 4), node * steps_per_node + next_cell())
    return sum(terms, node)


@lru_cache(maxsize=256)
def _label_program(form: _Form) -> Program:
    tracer = Tracer(1)
    scalars = map(tracer.scalar, itertools.count())
    return tracer.finish([_trace_label(form, tracer, scalars)])


@lru_cache(maxsize=64)
def _error_program(form: _Form) -> Program:
    """The program of `count_errors`."""
    tracer = Tracer(1)
    scalars = map(tracer.scalar, itertools.count())
    label = _trace_label(form, tracer, scalars)
    old = tracer.read(Table(0, form.itemsize), next(scalars))
    new = tracer.read(Table(0, form.itemsize), next(scalars))
    predicted = tracer.gather(Table(2 if form.path else 1, 4), label)
    predicted = tracer.select(predicted == _NO_CHANGE, old, predicted)

    # Divide by multiplying with the reciprocal. That falls short of the row by two at most.
    first, length, low_bits, reciprocal = itertools.islice(scalars, 4)
    place = tracer.coordinate(0) + first
    row = ((place >> low_bits) * reciprocal) >> _FRACTION_BITS
    rest = place - row * length
    row += (rest > length - 1) + (rest > 2 * length - 1)

    kind = row * 4 + (new != old) * 2 + (new != predicted)
    return tracer.finish([kind * _COPIES + (place & (_COPIES - 1))])
