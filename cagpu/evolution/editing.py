"""Give a run other cells or other rules, and keep all else."""

import math
from collections.abc import Sequence
from dataclasses import replace

from cagpu.evolution.arguments import (
    Rules,
    checked_batch,
    checked_cells,
    checked_for_each,
    rules_of,
)
from cagpu.evolution.spec import RunSpec, State
from cagpu.rules.rule import Rule
from cagpu.windows import windows_for
from cagpu_backends.protocol import Array


def with_grid(spec: RunSpec, state: State, grid: Array) -> tuple[RunSpec, State]:
    """The run with a grid of any shape, which is on its backend, in place of its cells."""
    old_shape = spec.batch + state.cells.space
    if state.layers and grid.shape != old_shape:
        raise ValueError(f"grid has shape {grid.shape}, but the frozen cells are for {old_shape}.")
    spec = _refitted(spec, spec.rules, spec.listed, grid.shape)
    return spec, replace(state, cells=checked_cells(spec, grid))


def with_rules(spec: RunSpec, state: State, rule: Rules) -> tuple[RunSpec, State]:
    """The run under a rule or a list of rules, which must have every state that the cells hold."""
    (rules, listed), cells = rules_of(rule), state.cells
    if rules[0].ndim != spec.ndim:
        raise ValueError(f"{rules[0]} is {rules[0].ndim}-D, but this simulation is {spec.ndim}-D.")
    new = _refitted(spec, rules, listed, spec.batch + cells.space)
    owners = [rules[index] for index in new.members // new.members_per_rule]
    old_states = spec.for_members([each.states for each in spec.rules])
    if any(each.states < states for each, states in zip(owners, old_states, strict=True)):
        for window in windows_for(spec.backend, cells.shape):
            checked_for_each(spec.backend, owners[window[0]], cells.read(window))
    return new, state


def _refitted(old: RunSpec, rules: Sequence[Rule], listed: bool, shape: tuple[int, ...]) -> RunSpec:
    """The spec for rules on a grid of some shape. A list of rules runs along its first axis."""
    if listed and shape[: -old.ndim][:1] != (len(rules),):
        raise ValueError(
            f"With {len(rules)} rules the grid needs a first axis of that length, not shape "
            f"{shape}."
        )
    batch = checked_batch(rules, listed, shape, old.boundary, paired=listed)
    # Rules that shared their noise go on sharing it.
    streams = old.stream_count if listed and batch == old.batch else math.prod(batch)
    return replace(old, rules=rules, listed=listed, batch=batch, stream_count=streams)
