"""What a sweep is to do: its rows, in order, and the blocks of them that are jobs."""

import math
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from os import PathLike
from typing import Any, cast

import numpy as np

from cagpu.arrays import as_cells, as_shape, check_int, to_numpy
from cagpu.evolution.arguments import Boundary, checked_boundary, is_list_of_rules
from cagpu.measures.named import OF_GRIDS, Measure, checked_measures
from cagpu.patterns.pattern import Pattern
from cagpu.patterns.reading import read_pattern
from cagpu.rules import notations
from cagpu.rules.checks import probability
from cagpu.rules.resolve import rule
from cagpu.rules.rule import Rule
from cagpu.sweeps.families import Family
from cagpu.sweeps.identity import digest, of_measure, of_rule
from cagpu_backends.dispatch import backend_of
from cagpu_backends.memory import require_memory

OF_RUNS = ("activity", "damage", "period", "transient", "langtons_lambda")
MEASURE_NAMES = (*OF_GRIDS, *OF_RUNS)
KEYS = ("rule", "initial_density", "seed", "shape", "start", "generation", "row", "error")
# Cell updates in a block: about a second of a small circuit on a few cores.
_BLOCK_UPDATES = 1e11
_MOST_BLOCK_ROWS = 2048
_FEWEST_BLOCKS = 16
# An iterator may never end, and has to be listed to be counted.
_MOST_UNCOUNTED = 10_000_000


@dataclass(frozen=True)
class Soup:
    """A start for a sweep: a small soup, of the row's density and seed, on an empty grid."""

    shape: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", as_shape(self.shape))


Start = Soup | Pattern | None


@dataclass(frozen=True)
class Job:
    """Some rows with all that a worker needs, since it may share no disk."""

    rows: np.ndarray
    rules: list[Rule | str]
    densities: np.ndarray
    seeds: np.ndarray
    starts: list[Start]
    shape: tuple[int, ...]
    steps: int
    every: int | None
    boundary: tuple[str, ...]
    measures: dict[str, Measure]


class Plan:
    """The checked arguments. Rows run through shapes, then rules, starts, densities and seeds."""

    def __init__(
        self,
        rules: Any,
        shape: Any,
        steps: int,
        densities: Any,
        seeds: Any,
        measures: Any,
        boundary: Boundary,
        start: Any,
        every: int | None,
    ) -> None:
        several = isinstance(shape, list | tuple) and shape and np.iterable(shape[0])
        self.shapes = [as_shape(each) for each in (shape if several else [shape])]
        self.steps = check_int("steps", steps)
        self.every = None if every is None else check_int("every", every, 1)
        if self.every and self.every > self.steps > 0:
            raise ValueError(
                f"every is {every}, more than the {steps} steps, so only the first grids would be "
                "measured. Lower it, or leave it out to measure the last ones."
            )
        self.measures = checked_measures(measures, OF_RUNS)
        self.starts = _starts(start, self.shapes)
        densities, seeds = _listed("densities", densities), _listed("seeds", seeds)
        if not isinstance(rules, Mapping):
            rules = _listed("rules", rules) if is_list_of_rules(rules) else [rules]
        self.sizes = tuple(map(len, (self.shapes, rules, self.starts, densities, seeds)))
        self._require_table()
        self.densities = np.array([probability("a density", each) for each in densities])
        self.seeds = np.array([check_int("a seed", each, bits=63) for each in seeds], np.int64)
        self.columns = rules.columns if isinstance(rules, Family) else {}
        names = [*KEYS, *self.columns, *self.measures]
        if clash := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{min(clash)!r} is already the name of a column; choose another.")
        self.labels, self.rules, self._is_slow = checked_rules(rules, self.shapes)
        self.boundary = checked_boundary(boundary, rule(self.rules[0]).ndim)
        if "unbounded" in self.boundary:
            raise ValueError(
                "A sweep runs on finite grids. For an empty field, pass start=Soup((16, 16))."
            )

    def _require_table(self) -> None:
        """Refuse a table that is empty or too large, before any of its rows is looked at."""
        if not self.rows or not self.measures:
            raise ValueError("A sweep needs one rule, density, seed and measure at least.")
        lines = self.rows * len(self.generations)
        size = lines * (100 + 16 * len(self.measures))
        require_memory(backend_of(), size, f"A table of {lines:,} rows", "Split the sweep.")

    @property
    def rows(self) -> int:
        return math.prod(self.sizes)

    @property
    def generations(self) -> range:
        return (
            range(0, self.steps + 1, self.every)
            if self.every
            else range(self.steps, self.steps + 1)
        )

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What a table carries in its `attrs`, so that its rows can be run again.

        Under "rules", each label that is not its rule's notation has that notation, or None.
        """
        notations = (each if isinstance(each, str) else _portable(each) for each in self.rules)
        pairs = zip(self.labels.tolist(), notations, strict=True)
        return {
            "shape": list(self.shapes[0]),
            "steps": self.steps,
            "boundary": list(self.boundary),
            "rules": {label: notation for label, notation in pairs if notation != label},
        }

    def block_sizes(self) -> list[int]:
        """For each shape, the rows of a block. They depend on the sweep, not on the machine."""
        sizes = []
        for shape in self.shapes:
            updates = math.prod(shape) * (
                self.steps * (50 if self._is_slow else 1) + 100 * len(self.generations)
            )
            rows = int(
                min(_BLOCK_UPDATES / updates, _MOST_BLOCK_ROWS, max(64, self.rows / _FEWEST_BLOCKS))
            )
            sizes.append(rows // 32 * 32 or max(rows, 1))
        return sizes

    def blocks(self, sizes: Sequence[int]) -> list[range]:
        each = self.rows // len(self.shapes)
        return [
            range(i * each + first, i * each + min(first + size, each))
            for i, size in enumerate(sizes)
            for first in range(0, each, size)
        ]

    def job(self, rows: np.ndarray) -> Job:
        """The job for some rows of one shape."""
        shapes, rules, starts, densities, seeds = np.unravel_index(rows, self.sizes)
        patterns = list(self.starts.values())
        return Job(
            rows,
            [self.rules[i] for i in rules],
            self.densities[densities],
            self.seeds[seeds],
            [patterns[i] for i in starts],
            self.shapes[shapes[0]],
            self.steps,
            self.every,
            self.boundary,
            self.measures,
        )

    def keys(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The columns that say which run each line of some rows is."""
        shapes, rules, starts, densities, seeds = np.unravel_index(
            np.repeat(rows, len(self.generations)), self.sizes
        )
        keys = {
            "rule": self.labels[rules],
            **{name: values[rules] for name, values in self.columns.items()},
        }
        keys |= {"initial_density": self.densities[densities], "seed": self.seeds[seeds]}
        if len(self.shapes) > 1:
            keys["shape"] = np.array(["x".join(map(str, shape)) for shape in self.shapes], object)[
                shapes
            ]
        if None not in self.starts.values():
            keys["start"] = np.array(list(self.starts), object)[starts]
        return keys | ({"generation": np.tile(self.generations, len(rows))} if self.every else {})

    @cached_property
    def description(self) -> dict[str, Any]:
        """What tells this sweep from any other, as JSON values."""
        starts = [
            (name, each.cells.tolist() if isinstance(each, Pattern) else repr(each))
            for name, each in self.starts.items()
        ]
        return {
            "shapes": list(map(list, self.shapes)),
            "steps": self.steps,
            "every": self.every,
            "boundary": list(self.boundary),
            "rules": digest(
                [
                    self.labels.tolist(),
                    list(map(of_rule, self.rules)),
                    {k: v.tolist() for k, v in self.columns.items()},
                ]
            ),
            "densities": digest(self.densities.tolist()),
            "seeds": digest(self.seeds.tolist()),
            "start": digest(starts),
            "measures": [[name, of_measure(each)] for name, each in self.measures.items()],
        }


def _listed(name: str, values: Any) -> Any:
    """Something with a length, which is not run through if it has one already."""
    if not np.iterable(values) or isinstance(values, str):
        return [values]
    try:
        len(cast(Sized, values))
    except (TypeError, OverflowError):
        values = list(islice(values, _MOST_UNCOUNTED + 1))
        if len(values) > _MOST_UNCOUNTED:
            raise ValueError(
                f"{name} has more than {_MOST_UNCOUNTED:,} items. Split the sweep."
            ) from None
    return values


def _portable(found: Rule) -> str | None:
    """The notation of a rule, if reading it gives that rule again."""
    try:
        return found.notation if found.notation and rule(found.notation) == found else None
    except ValueError:
        return None


def checked_rules(
    rules: Any, shapes: list[tuple[int, ...]]
) -> tuple[np.ndarray, list[Rule | str], bool]:
    """The labels, the rules (as text, where that says all), and whether any is slow to run."""
    named = isinstance(rules, Mapping)
    labels, kept, is_slow = [], [], False
    for number, spec in enumerate(
        rules.values() if named else rules if is_list_of_rules(rules) else [rules]
    ):
        found = rule(spec)
        for shape in shapes:
            if len(shape) != found.ndim:
                raise ValueError(f"{found} is {found.ndim}-D, but the shape is {shape}.")
        text = notations.spell(found.update)
        labels.append(text or found.notation or f"rule {number}")
        kept.append(text or found)
        is_slow |= found.is_random or (not text and len(found.offsets) > 3) or max(found.reach) > 3
    return np.array(list(map(str, rules)) if named else labels, object), kept, is_slow


def _starts(start: Any, shapes: list[tuple[int, ...]]) -> dict[str, Start]:
    if start is None:
        return {"": None}
    if isinstance(start, list | tuple) and start:
        is_row = not isinstance(start[0], str | PathLike | Pattern | Soup)
        is_one = is_row and np.ndim(start[0]) < len(shapes[0])
    else:
        is_one = not isinstance(start, list | tuple | Mapping)
    listed = [start] if is_one else start
    pairs = (
        listed.items()
        if isinstance(listed, Mapping)
        else [
            (each if isinstance(each, str | PathLike) else i, each) for i, each in enumerate(listed)
        ]
    )
    found: dict[str, Start] = {}
    for name, each in pairs:
        each = read_pattern(each) if isinstance(each, str | PathLike) else each
        if not isinstance(each, Soup):
            cells = (
                each.cells
                if isinstance(each, Pattern)
                else to_numpy(as_cells(backend_of(each), each, name="start"))
            )
            each = Pattern(cells)
        for shape in shapes:  # refuse what does not fit
            (Pattern(np.ones(each.shape, np.uint8)) if isinstance(each, Soup) else each).place(
                shape
            )
        found[str(name)] = each
    return found
