"""Count labels that are sums over shifted cells of a flat array, on any backend."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np

from cagpu_backends.layout import round_up
from cagpu_backends.operations import Table
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array, Backend
from cagpu_backends.tracing import Tracer, Wire

Term = tuple[int, int]
"""A cell, and its weight. A cell is a number that the caller turns into a shift."""


@dataclass(frozen=True, eq=False)
class Label:
    """A number below `bins` for each sample, as the sum of up to three parts."""

    bins: int
    states: Sequence[Term] = ()
    """Each adds its weight times the cell's state."""
    matches: Sequence[Term] = ()
    """Each adds its weight where the cell's state is `wanted`."""
    wanted: int = 0
    path: Sequence[int] = ()
    """Adds the node that these cells lead to, from node 0 by `steps[node, state]`."""
    steps: np.ndarray | None = None

    def of(self, cells: np.ndarray) -> np.ndarray:
        """The labels of `cells[cell, sample]`, on the host."""
        labels = np.zeros(cells.shape[1], np.intp)
        for cell in self.path:
            assert self.steps is not None
            labels = self.steps[labels, cells[cell]].astype(np.intp)
        for cell, weight in self.states:
            labels += cells[cell] * np.intp(weight)
        for cell, weight in self.matches:
            labels += (cells[cell] == self.wanted) * weight
        return labels


def count_labels(
    backend: Backend, label: Label, cells: Array, shifts: Sequence[int], where: Array
) -> np.ndarray:
    """Count the labels of the samples `i` in `where`. Cell `c` is `cells[i + shifts[c]]`."""
    # Terms of weight 0 fill up each part, so that few programs serve all labels.
    sizes = [
        round_up(len(part), 4 if len(part) < 24 else 16) for part in (label.states, label.matches)
    ]
    scalars = [label.wanted, 0 if label.steps is None else label.steps.shape[1]]
    for part, size in zip((label.states, label.matches), sizes, strict=True):
        scalars += [n for cell, weight in part for n in (shifts[cell], weight)] + [0, 0] * (
            size - len(part)
        )
    scalars += [shifts[cell] for cell in label.path]
    program = _program(*sizes, len(label.path), cells.dtype.itemsize)
    tables = [cells] if label.steps is None else [cells, backend.asarray(label.steps.ravel())]
    counts = backend.histogram(
        program, len(where), tables, backend.scalars(scalars), label.bins, where
    )
    return backend.to_numpy(counts)


def count_values(backend: Backend, values: Array, bins: int, skipped: Array = None) -> np.ndarray:
    """Count the whole numbers below `bins` in an array, but for those that are `skipped`."""
    flat = values.astype(np.min_scalar_type(bins - 1), copy=False).ravel()
    where = backend.xp.full(len(flat), 1, np.uint8) if skipped is None else (~skipped).ravel()
    return count_labels(backend, Label(bins, [(0, 1)]), flat, [0], where)


def tally(backend: Backend, labels: Array, bins: int) -> np.ndarray:
    """Count the labels below `bins` in each of `labels[member, ...]`, as `[member, label]`."""
    labels = labels.reshape(len(labels), -1)
    if bins <= 2:
        ones = backend.to_numpy(
            backend.count_bits(backend.pack(labels.astype(np.uint8, copy=False), 1, 1)[0])
        ).astype(np.int64)
        return np.column_stack([labels.shape[1] - ones, ones])
    counts, most = np.zeros((len(labels), bins), np.int64), backend.chunk_cells // 8
    members = max(1, most // max(labels.shape[1], bins))
    for first, start in product(range(0, len(labels), members), range(0, labels.shape[1], most)):
        part = labels[first : first + members, start : start + most]
        if len(part) > 1:
            part = part + backend.asarray(np.arange(len(part), dtype=np.uint32)[:, None] * bins)
        counts[first : first + members] += count_values(backend, part, len(part) * bins).reshape(
            -1, bins
        )
    return counts


def tally_states(backend: Backend, grids: Array) -> np.ndarray:
    """Count the states in each of some grids of bytes."""
    return tally(backend, grids, int(grids.max()) + 1)


@lru_cache(maxsize=256)
def _program(states: int, matches: int, path: int, itemsize: int) -> Program:
    tracer = Tracer(1)
    wanted, base, *rest = map(tracer.scalar, range(2 + 2 * (states + matches) + path))
    scalars = iter(rest)

    def next_cell() -> Wire:
        return tracer.read(Table(0, itemsize), next(scalars))

    terms = [next_cell() * next(scalars) for _ in range(states)]
    terms += [tracer.select(next_cell() == wanted, next(scalars), 0) for _ in range(matches)]
    node = tracer.constant(0)
    for _ in range(path):
        node = tracer.gather(Table(1, 4), node * base + next_cell())
    return tracer.finish([sum(terms, node)])
