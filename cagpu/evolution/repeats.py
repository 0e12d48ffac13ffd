"""Small calls of `evolve` that recur, as in a Python loop, reuse one engine and its buffers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cagpu.evolution import forms
from cagpu.evolution.engine import Engine
from cagpu.evolution.spec import RunSpec, State
from cagpu_backends.convention import stencil_scalars
from cagpu_backends.protocol import Array

# Cell updates up to which setting up an engine takes longer than running it.
_MOST_UPDATES = 1 << 22
_MOST_KEPT = 16
_Shortcut = Callable[[Array, Array], Array]
# For each recent job: None after its first call, and then its shortcut, or False if it has none.
_recent: dict[Any, _Shortcut | bool | None] = {}


def evolve_again(spec: RunSpec, state: State, steps: int) -> Array | None:
    """The cells after some steps, if the job is small and has been seen before; or else None."""
    shape, rule = state.cells.shape, spec.rules[0]
    is_small = 0 < math.prod(shape) * steps <= _MOST_UPDATES
    if not (is_small and spec.backend.is_host) or spec.listed or state.layers or forms.forced:
        return None
    key = rule.update, shape, spec.boundary, steps
    # A shortcut is taken out while in use, so that no two threads share its buffers.
    shortcut = _recent.pop(key, True)
    if shortcut is None:
        shortcut = _new_shortcut(spec, shape, steps) or False
    cells = None
    if callable(shortcut):
        scalars = None
        if rule.is_random or rule.has_blocks:  # no other rule reads them
            scalars = stencil_scalars(
                seed=spec.seed, generation=state.generation, origin=state.origin, lengths=shape[1:]
            )
        cells = shortcut(state.cells.read_all(), scalars)
    if len(_recent) >= _MOST_KEPT:
        _recent.clear()
    _recent[key] = None if shortcut is True else shortcut
    return cells


def _new_shortcut(spec: RunSpec, shape: tuple[int, ...], steps: int) -> _Shortcut | None:
    members, space = shape[0], shape[1:]
    engine = Engine(
        spec.backend,
        [spec.rules[0].update],
        space=space,
        boundary=spec.boundary,
        packing=forms.packing_for(spec.backend, members, space),
        rule_indices=np.zeros(members, int),
        streams=np.arange(members),
    )
    return engine.stencil.shortcut(steps)
