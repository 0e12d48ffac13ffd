"""Check the rules, batch and boundary of a run against each other."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from cagpu.rules.resolve import RuleLike, rule
from cagpu.rules.rule import Rule
from cagpu_backends.ghosts import BOUNDARIES

Rules = RuleLike | Iterable[RuleLike]
Boundary = str | Sequence[str]
MOST_LENGTH = (1 << 31) - (1 << 12)
GENERATION_BITS = 56
_NOT_LISTS = (str, Rule, int, bytes, os.PathLike, Mapping, Set)
_KINDS = (*BOUNDARIES, "unbounded")


@dataclass(frozen=True)
class Setting:
    """What a run does, apart from the cells that it starts from."""

    rules: tuple[Rule, ...]
    listed: bool
    """Whether the first axis of `batch` runs over the rules."""
    batch: tuple[int, ...]
    streams: int
    """Grids that differ in their random numbers; along the axis of a list of rules they recur."""
    boundary: tuple[str, ...]

    @property
    def members(self) -> int:
        return math.prod(self.batch)

    @property
    def fewest_states(self) -> Rule:
        return min(self.rules, key=lambda each: each.states) if self.listed else self.rules[0]


def is_list_of_rules(spec: Any) -> bool:
    return not isinstance(spec, _NOT_LISTS) and isinstance(spec, Iterable)


def rules_of(spec: Any) -> tuple[tuple[Rule, ...], bool]:
    """Resolve a rule or a list of rules, and say whether it was a list."""
    spec = spec.tolist() if hasattr(spec, "tolist") else spec
    if not is_list_of_rules(spec):
        return (rule(spec),), False
    rules = tuple(map(rule, spec))
    if len({each.ndim for each in rules}) != 1:
        dimensions = sorted({each.ndim for each in rules})
        raise ValueError(
            f"A list needs one rule or more, all of one dimension; it has dimensions {dimensions}."
        )
    return rules, True


def setting_for(spec: Rules, shape: tuple[int, ...], boundary: Boundary, paired: bool) -> Setting:
    """Fit rules and a boundary to a grid's shape."""
    rules, listed = rules_of(spec)
    ndim = rules[0].ndim
    if len(shape) < ndim:
        raise ValueError(f"grid has shape {shape}, but {rules[0]} needs {ndim} axes.")
    batch, space = shape[:-ndim], shape[-ndim:]
    if paired and not (listed and batch[:1] == (len(rules),)):
        raise ValueError(
            "paired=True needs a list with a rule for each grid along the first axis, but there "
            f"are {len(rules)} rule(s) and the grid has shape {shape}."
        )
    if max(space) > MOST_LENGTH or math.prod(shape[:-1]) > 1 << 32:
        raise ValueError(
            f"The shape {shape} is past the limit of {MOST_LENGTH:,} cells an axis and 2**32 rows."
        )
    kinds = _boundary(boundary, ndim)
    for each in rules:
        if each.has_blocks and any(
            kind == "periodic" and length % 2 for kind, length in zip(kinds, space, strict=True)
        ):
            raise ValueError(
                f"The 2x2 blocks of {each} cannot tile a torus of shape {space}; use even sides."
            )
    crossed = (len(rules),) * (listed and not paired)
    return Setting(rules, listed, (*crossed, *batch), math.prod(batch), kinds)


def _boundary(boundary: Boundary, ndim: int) -> tuple[str, ...]:
    if isinstance(boundary, str) and boundary in _KINDS:
        return (boundary,) * ndim
    kinds = tuple(boundary) if isinstance(boundary, list | tuple) else ()
    if len(kinds) != ndim or not all(kind in _KINDS for kind in kinds):
        raise ValueError(
            f"boundary is {boundary!r}; give 'periodic', 'fixed', 'reflect', 'edge' or, in a "
            f"Simulation, 'unbounded', or one of these for each of the {ndim} space axes."
        )
    return kinds


def refitted(old: Setting, spec: Rules, shape: tuple[int, ...]) -> Setting:
    """The setting for other rules or cells. A list of rules runs along the first axis."""
    rules, listed = rules_of(spec)
    if rules[0].ndim != len(old.boundary):
        raise ValueError(
            f"{rules[0]} is {rules[0].ndim}-D, but this simulation is {len(old.boundary)}-D."
        )
    if listed and shape[: -len(old.boundary)][:1] != (len(rules),):
        raise ValueError(
            f"With {len(rules)} rules the grid needs a first axis of that length, not shape "
            f"{shape}."
        )
    setting = setting_for(rules if listed else rules[0], shape, old.boundary, paired=listed)
    return (
        replace(setting, streams=old.streams) if listed and setting.batch == old.batch else setting
    )
