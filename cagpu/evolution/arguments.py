"""The one way into a run: check a user's arguments, and make a `RunSpec` and a `State`."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from cagpu.arrays import as_cells, check_int, moved_to
from cagpu.evolution.cells import ArrayCells, Cells
from cagpu.evolution.inputs import Inputs, checked_inputs
from cagpu.evolution.spec import FROZEN, MEMORY_LIMIT, RunSpec, State
from cagpu.rules import resolve
from cagpu.rules.lists import RuleList, examples_of
from cagpu.rules.resolve import RuleLike
from cagpu.rules.rule import Rule
from cagpu.seeds import Seed, check_counter, resolve_seed
from cagpu_backends.dispatch import backend_of, is_traced
from cagpu_backends.ghosts import BOUNDARIES
from cagpu_backends.protocol import Array, Backend
from cagpu_backends.tensors import tensor_device

Rules = RuleLike | Iterable[RuleLike]
Boundary = str | Sequence[str]
MOST_LENGTH = (1 << 31) - (1 << 12)
GENERATION_BITS = 56
_NOT_LISTS = (str, Rule, int, bytes, os.PathLike, Mapping, Set)
_KINDS = (*BOUNDARIES, "unbounded")


def prepare(
    grid: Any,
    rule: Rules,
    *,
    boundary: Boundary = "periodic",
    seed: Seed = None,
    generation: Any = 0,
    paired: bool = False,
    frozen: Any = None,
    inputs: Inputs = None,
    origin: Any = None,
    memory_limit: int = MEMORY_LIMIT,
    shape: tuple[int, ...] | None = None,
) -> tuple[RunSpec, State]:
    """Check the arguments of `evolve` or `Simulation`, which describe them.

    `grid` may also be `Cells` that are known to hold states. `shape` is then what users see.
    `rule` may also be a `RuleList` whose rules are known to have one dimension.
    """
    rules, listed = (rule, True) if isinstance(rule, RuleList) else rules_of(rule)
    ndim, device = rules[0].ndim, tensor_device(grid)
    inputs = checked_inputs(rules, inputs)
    if isinstance(grid, Cells):
        backend, shape = grid.backend, shape or grid.shape
    else:
        backend = backend_of(grid, *filter(is_traced, (seed, generation, frozen, *inputs.values())))
        grid = moved_to(backend, grid, "grid")
        backend, shape = backend.for_grid(grid, ndim), grid.shape
    kinds = checked_boundary(boundary, ndim)
    batch = checked_batch(rules, listed, shape, kinds, paired)
    is_random = any(each.is_random for each in examples_of(rules))
    spec = RunSpec(
        backend=backend,
        rules=rules,
        listed=listed,
        batch=batch,
        boundary=kinds,
        seed=resolve_seed(seed, backend, used=is_random),
        stream_count=math.prod(shape[:-ndim]),
        memory_limit=check_int("memory_limit", memory_limit, 1),
        inputs=inputs,
        tensor_device=device,
    )
    cells = grid if isinstance(grid, Cells) else checked_cells(spec, grid)
    state = State(
        cells=_for_every_rule(spec, cells),
        layers=frozen_layers(spec, frozen, shape),
        generation=check_counter("generation", generation, GENERATION_BITS),
        origin=(0,) * ndim if origin is None else _checked_origin(origin, ndim),
    )
    return spec, state


def is_list_of_rules(spec: Any) -> bool:
    return not isinstance(spec, _NOT_LISTS) and isinstance(spec, Iterable)


def rules_of(spec: Any) -> tuple[tuple[Rule, ...], bool]:
    """Resolve a rule or a list of rules, and say whether it was a list."""
    spec = spec.tolist() if hasattr(spec, "tolist") else spec
    if not is_list_of_rules(spec):
        return (resolve.rule(spec),), False
    rules = tuple(map(resolve.rule, spec))
    if len(dimensions := sorted({each.ndim for each in rules})) != 1:
        raise ValueError(
            f"A list needs one rule or more, all of one dimension; it has dimensions {dimensions}."
        )
    return rules, True


def checked_boundary(boundary: Boundary, ndim: int) -> tuple[str, ...]:
    """The kind of boundary along each space axis."""
    if isinstance(boundary, str) and boundary in _KINDS:
        return (boundary,) * ndim
    kinds = tuple(boundary) if isinstance(boundary, list | tuple) else ()
    if len(kinds) != ndim or not all(kind in _KINDS for kind in kinds):
        raise ValueError(
            f"boundary is {boundary!r}; give 'periodic', 'fixed', 'reflect', 'edge' or, in a "
            f"Simulation, 'unbounded', or one of these for each of the {ndim} space axes."
        )
    return kinds


def require_axes(shape: tuple[int, ...], rule: Rule) -> None:
    """Refuse a shape that has too few axes for a rule."""
    if len(shape) < rule.ndim:
        raise ValueError(f"grid has shape {shape}, but {rule} needs {rule.ndim} axes.")


def checked_batch(
    rules: Sequence[Rule],
    listed: bool,
    shape: tuple[int, ...],
    boundary: tuple[str, ...],
    paired: bool,
) -> tuple[int, ...]:
    """Fit rules to a grid's shape, and return the axes of the result that lie before space."""
    require_axes(shape, rules[0])
    batch, space = shape[: -len(boundary)], shape[-len(boundary) :]
    if paired and not (listed and batch[:1] == (len(rules),)):
        raise ValueError(
            "paired=True needs a list with a rule for each grid along the first axis, but there "
            f"are {len(rules)} rule(s) and the grid has shape {shape}."
        )
    if max(space) > MOST_LENGTH or math.prod(shape[:-1]) > 1 << 32:
        raise ValueError(
            f"The shape {shape} is past the limit of {MOST_LENGTH:,} cells an axis and 2**32 rows."
        )
    for each in examples_of(rules):
        sides = zip(boundary, space, strict=True)
        if each.has_blocks and any(kind == "periodic" and side % 2 for kind, side in sides):
            raise ValueError(
                f"The 2x2 blocks of {each} cannot tile a torus of shape {space}; use even sides."
            )
    return (len(rules), *batch) if listed and not paired else batch


def checked_cells(spec: RunSpec, grid: Array) -> Cells:
    """Check that a grid holds only states of the rules that will run on it."""
    backend, rules = spec.backend, spec.rules
    if spec.listed and grid.shape[: -spec.ndim] == spec.batch:  # each rule has its own grids
        cells = checked_for_each(backend, rules, as_cells(backend, grid))
    else:
        owner = min(rules, key=lambda each: each.states) if spec.listed else rules[0]
        cells = as_cells(backend, grid, owner.states, owner)
    return ArrayCells(backend, cells.reshape(-1, *grid.shape[-spec.ndim :]))


def checked_for_each(backend: Backend, rules: Sequence[Rule], cells: Array) -> Array:
    """Check that `cells[i]` holds only states of `rules[i]`."""
    highest = cells.reshape(len(rules), -1).max(axis=1)
    if backend.is_traced(highest):
        is_wrong = (highest > np.array([each.states - 1 for each in rules])).any()
        message = "grid holds a value that is no state of its rule."
        return backend.failing_if(is_wrong, message, cells)
    for state, each in zip(highest.tolist(), rules, strict=True):
        if state >= each.states:
            raise ValueError(
                f"grid holds state {state} for {each}, which has states 0 to {each.states - 1}."
            )
    return cells


def frozen_layers(spec: RunSpec, frozen: Any, shape: tuple[int, ...]) -> dict[str, Cells]:
    """The layers for a user's mask, if there is one, which must broadcast to a grid's `shape`."""
    if frozen is None:
        return {}
    if spec.unbounded_axes:
        raise ValueError("frozen needs a finite grid, but a boundary is 'unbounded'.")
    backend = spec.backend
    with backend.active():
        mask = as_cells(backend, frozen, 2, "a mask", "frozen")
        try:
            mask = backend.xp.broadcast_to(mask, shape)
        except ValueError:
            raise ValueError(
                f"frozen has shape {mask.shape}, which does not broadcast to the grid's {shape}."
            ) from None
        mask = mask.reshape(-1, *shape[-spec.ndim :]).copy()
    return {FROZEN: _for_every_rule(spec, ArrayCells(backend, mask))}


def _for_every_rule(spec: RunSpec, cells: Cells) -> Cells:
    """Give all rules of a list the same grids, unless each has its own already."""
    grids = cells.shape[0]
    return cells if grids == math.prod(spec.batch) else cells.select(spec.members % grids)


def _checked_origin(origin: Any, ndim: int) -> tuple[int, ...]:
    checked = tuple(check_int("origin", n, -1 << 62) for n in np.atleast_1d(origin).tolist())
    if len(checked) != ndim:
        raise ValueError(
            f"origin is {checked}; give a coordinate for each of the {ndim} space axes."
        )
    return checked
