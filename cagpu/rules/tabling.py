"""A rule's table: take one step on every pattern of its neighbourhood."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cagpu.rules.binding.formulas import bind
from cagpu.rules.binding.givens import Known, Setting, table_name
from cagpu.rules.convolution import step_within
from cagpu.rules.graph import Graph
from cagpu.rules.update import Update
from cagpu_backends.convention import stencil_scalars
from cagpu_backends.dispatch import backend_of
from cagpu_backends.operations import Offset, moved

MOST_PATTERNS = 1 << 24
# Cells in the patterns that are stepped at one time.
_CHUNK = 1 << 20


def table_of(update: Update, offsets: Sequence[Offset]) -> np.ndarray:
    """`table[sum(x[l] * states**l)]`, with `x[l]` at `offsets[l]`. See `Rule.table`."""
    states = update.states
    if update.is_random or update.has_blocks:
        raise ValueError("it is random." if update.is_random else "its blocks alternate.")
    if len(offsets) > 24 or states ** len(offsets) > MOST_PATTERNS:
        raise ValueError(f"its patterns are more than {MOST_PATTERNS:,}.")
    if update.graph:
        update = replace(update, lookup=bind(update.graph, _defaults(update.graph)))
    backend, reach = backend_of(), update.reach
    scalars = stencil_scalars(seed=0, generation=0, origin=reach, lengths=reach)
    box = [2 * distance + 1 for distance in reach]
    table = np.empty(states ** len(offsets), np.uint8)
    at_once = max(1, _CHUNK // int(np.prod(box)))
    for start in range(0, len(table), at_once):
        labels = np.arange(start, min(start + at_once, len(table)))
        cells = np.zeros((len(labels), *box), np.uint32)
        for place, offset in enumerate(offsets):
            if all(abs(n) <= distance for n, distance in zip(offset, reach, strict=True)):
                cells.T[moved(offset, reach)[::-1]] = labels // states**place % states
        table[labels] = step_within(backend, update, cells, backend.scalars(scalars)).ravel()
    return table


def _defaults(graph: Graph) -> Setting:
    defaults = dict(graph.defaults)
    for position in graph.needed:
        op, _, detail = graph.nodes[position]
        if op == "input" and detail not in defaults:
            raise ValueError(f"its input {detail} has no default.")
        is_array = op == "array" or (op == "input" and np.ndim(defaults[detail]))
        if op in ("position", "generation", "length") or (is_array and position in graph.for_cells):
            raise ValueError("it differs from cell to cell, or from step to step.")
    givens = [
        (
            table_name(name) if np.ndim(value) else name,
            Known.of(np.array([value]), is_weak=not np.ndim(value)),
        )
        for name, value in defaults.items()
    ]
    return Setting(tuple(givens), space=(0,) * graph.ndim, wraps=(False,) * graph.ndim)
