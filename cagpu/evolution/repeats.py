"""Small calls of `evolve` that recur, as in a Python loop, reuse one engine and its buffers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cagpu.arrays import as_cells
from cagpu.evolution import forms
from cagpu.evolution.arguments import GENERATION_BITS, prepare
from cagpu.evolution.dense import Dense
from cagpu.rules import resolve
from cagpu.rules.rule import Rule
from cagpu.seeds import check_counter, resolve_seed
from cagpu_backends.convention import stencil_scalars
from cagpu_backends.dispatch import backend_of

# Cell updates up to which setting up an engine takes longer than running it.
_MOST_UPDATES = 1 << 22
_MOST_KEPT = 16
# A tiny job needs no compiling otherwise. So many calls of it cost a fair share of one compilation.
CALLS_BEFORE_COMPILING = 200
_Shortcut = Callable[[np.ndarray, int | None, int], np.ndarray | None]
"""A function of a grid, a seed and a generation that does one job, or else returns None."""
# For each recent job, its shortcut, or else how often it has been called.
_recent: dict[Any, _Shortcut | int] = {}


def evolve_again(
    grid: Any, rule: Any, steps: int, boundary: Any, seed: Any, generation: Any
) -> np.ndarray | None:
    """`evolve`'s result, if the job is small, simple and has recurred; or else None."""
    is_simple = (
        type(grid) is np.ndarray
        and isinstance(rule, (Rule, int))
        and type(boundary) is str
        and (seed is None or type(seed) is int)
        and type(generation) is int
    )
    if not is_simple or not 0 < grid.size * steps <= _MOST_UPDATES or forms.forced:
        return None
    rule = resolve.rule(rule)
    job = rule.update, grid.shape, boundary, steps
    if len(_recent) > _MOST_KEPT:
        _recent.clear()
    # A shortcut is taken out while in use, so that no two threads share its buffers.
    shortcut = _recent.pop(job, 0)
    if isinstance(shortcut, int):
        calls, is_tiny = shortcut, forms.is_tiny(backend_of(), rule.update, grid.size, steps)
        if calls < (CALLS_BEFORE_COMPILING if is_tiny else 1):
            _recent[job] = calls + 1
            return None
        shortcut = _new_shortcut(grid, rule, steps, boundary)
    cells = shortcut(grid, seed, generation)
    _recent[job] = shortcut
    return cells


def _new_shortcut(grid: np.ndarray, rule: Rule, steps: int, boundary: str) -> _Shortcut:
    spec, state = prepare(grid, rule, boundary=boundary, seed=0)
    engine = None if spec.unbounded_axes else Dense(spec, state).engine
    has_cells_alone = engine and engine.planes == engine.layout.planes
    advance = engine.stencil.shortcut(steps) if engine and has_cells_alone else None
    if advance is None:
        return lambda *_: None
    backend, flat = spec.backend, state.cells.shape
    reads_scalars = rule.is_random or rule.has_blocks or rule.update.graph

    def shortcut(grid: np.ndarray, seed: int | None, generation: int) -> np.ndarray:
        cells, scalars = as_cells(backend, grid, rule.states, rule), None
        if reads_scalars or seed or generation:
            scalars = stencil_scalars(
                seed=resolve_seed(seed, used=rule.is_random),
                generation=check_counter("generation", generation, GENERATION_BITS),
                origin=[0] * rule.ndim,
                lengths=flat[1:],
            )
        return advance(cells.reshape(flat), scalars).reshape(grid.shape)

    return shortcut
