"""What a sweep is to do: its rows, in order, and the blocks in which they are stored."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from cagpu.arrays import as_shape, check_int
from cagpu.evolution.arguments import Boundary, checked_boundary, is_list_of_rules
from cagpu.evolution.inputs import Inputs
from cagpu.measures.named import OF_GRIDS, Measure, checked_measures
from cagpu.patterns.pattern import Pattern
from cagpu.rules.checks import probability
from cagpu.rules.lists import by_structure
from cagpu.rules.resolve import rule
from cagpu.rules.rule import Rule
from cagpu.sweeps.checks import Start, checked_rules, checked_starts, countable
from cagpu.sweeps.families import Family
from cagpu.sweeps.identity import digest, of_measure, of_rule
from cagpu.sweeps.inputs import SweepInputs
from cagpu_backends.dispatch import backend_of
from cagpu_backends.memory import require_memory

OF_RUNS = ("activity", "damage", "period", "transient", "langtons_lambda")
MEASURE_NAMES = (*OF_GRIDS, *OF_RUNS)
KEYS = ("rule", "initial_density", "seed", "shape", "start", "generation", "row", "error")
# Cell updates in a block: about a second of a small circuit on a few cores.
_BLOCK_UPDATES = 1e11
_MOST_BLOCK_ROWS = 2048
_FEWEST_BLOCKS = 16


@dataclass(frozen=True, kw_only=True)
class Job:
    """Some rows with all that a worker needs, since it may share no disk."""

    rows: np.ndarray
    rules: list[Rule | str]
    densities: np.ndarray
    seeds: np.ndarray
    starts: list[Start]
    """Each start that some row has, once."""
    start_indices: np.ndarray
    inputs: SweepInputs
    input_indices: np.ndarray
    """The combination of each row."""
    draws_by_cell: bool
    shape: tuple[int, ...]
    steps: int
    every: int | None
    boundary: tuple[str, ...]
    measures: dict[str, Measure]


class Plan:
    """The checked arguments. Rows run through shapes, rules, inputs, starts, densities and seeds.

    Attributes
    ----------
    draws_by_cell : bool
        See `RunSpec`. A folder that was begun in that way sets it.
    """

    def __init__(
        self,
        rules: Any,
        shape: Any,
        steps: int,
        *,
        densities: Any,
        seeds: Any,
        measures: Any,
        boundary: Boundary,
        start: Any,
        every: int | None,
        inputs: Inputs = None,
    ) -> None:
        is_list = isinstance(shape, list | tuple) and shape and np.iterable(shape[0])
        self.shapes = list(map(as_shape, shape)) if is_list else [as_shape(shape)]
        self.steps = check_int("steps", steps)
        self.every = None if every is None else check_int("every", every, 1)
        if self.every and self.every > self.steps > 0:
            raise ValueError(
                f"every is {every}, more than the {steps} steps, so only the first grids would be "
                "measured. Lower it, or leave it out to measure the last ones."
            )
        self.measures = checked_measures(measures, OF_RUNS)
        self.starts = checked_starts(start, self.shapes)
        densities, seeds = countable("densities", densities), countable("seeds", seeds)
        if not isinstance(rules, Mapping):
            rules = countable("rules", rules) if is_list_of_rules(rules) else [rules]
        self.sizes = [len(self.shapes), len(rules), 1, len(self.starts), len(densities), len(seeds)]
        self._require_table()
        self.densities = np.array([probability("a density", each) for each in densities])
        self.seeds = np.array([check_int("a seed", each, bits=63) for each in seeds], np.int64)
        self.columns = rules.columns if isinstance(rules, Family) else {}
        self.labels, self.rules, self._is_slow = checked_rules(rules, self.shapes)
        self.boundary = checked_boundary(boundary, rule(self.rules[0]).ndim)
        if "unbounded" in self.boundary:
            raise ValueError(
                "A sweep runs on finite grids. For an empty field, pass start=Soup((16, 16))."
            )
        self._take_inputs(inputs)
        names = [*KEYS, *self.columns, *self.inputs.axes, *self.measures]
        if clash := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{min(clash)!r} is already the name of a column; choose another.")
        self.draws_by_cell = False

    def _take_inputs(self, inputs: Inputs) -> None:
        steps = [each for each in self.rules if isinstance(each, Rule) and each.update.graph]
        self.inputs = SweepInputs.checked(inputs, steps)
        self.sizes[2] = len(self.inputs)
        self._require_table()
        if inputs and "langtons_lambda" in self.measures.values():
            raise ValueError("langtons_lambda is a measure of a rule alone, and takes no inputs.")
        for alike, shape in product(by_structure(steps), self.shapes):
            self.inputs.require_fit(steps[alike.places[0]], shape, self.boundary)

    def _require_table(self) -> None:
        """Refuse a table that is empty or too large, before any of its rows is looked at."""
        if not self.rows or not self.measures:
            raise ValueError("A sweep needs one rule, density, seed and measure at least.")
        lines = self.rows * len(self.generations)
        size = lines * (100 + 16 * len(self.measures))
        require_memory(backend_of(), size, f"A table of {lines:,} rows", "Split the sweep.")

    @property
    def rows(self) -> int:
        """The number of runs."""
        return math.prod(self.sizes)

    @property
    def generations(self) -> range:
        """Those in which each run is measured. The table has a line for each."""
        first = 0 if self.every else self.steps
        return range(first, self.steps + 1, self.every or 1)

    @property
    def settings(self) -> dict[str, Any]:
        """What a table carries in its `attrs`, so that its rows can be run again.

        Under "rules", each label that is not its rule's notation has that notation, or None.
        """
        inputs = self.inputs.recorded
        return self._settings | self._draws | ({"inputs": inputs} if inputs else {})

    @property
    def _draws(self) -> dict[str, str]:
        """Said only where it matters, since format 1 says nothing and draws by cell."""
        return {"draws": "by planes"} if self._can_use_planes and not self.draws_by_cell else {}

    @cached_property
    def _can_use_planes(self) -> bool:
        return any(isinstance(r, Rule) and r.update.with_best_draws.by_planes for r in self.rules)

    @cached_property
    def _settings(self) -> dict[str, Any]:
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
        # A step of a slow rule, and a measurement, each count as many steps of a small circuit.
        steps = self.steps * (50 if self._is_slow else 1) + 100 * len(self.generations)
        most = min(_MOST_BLOCK_ROWS, max(64, self.rows / _FEWEST_BLOCKS))
        sizes = []
        for shape in self.shapes:
            rows = int(min(_BLOCK_UPDATES / (math.prod(shape) * steps), most))
            in_whole_words = rows // 32 * 32
            sizes.append(in_whole_words or max(rows, 1))
        return sizes

    def blocks(self, sizes: Sequence[int]) -> list[range]:
        """The rows of each block, given a block's size for each shape."""
        rows_per_shape, blocks = self.rows // len(self.shapes), []
        for number, size in enumerate(sizes):
            rows = range(number * rows_per_shape, (number + 1) * rows_per_shape)
            blocks += [rows[first : first + size] for first in range(0, rows_per_shape, size)]
        return blocks

    def shape_index(self, row: int) -> int:
        """Which of the shapes a row has."""
        return int(row) // (self.rows // len(self.shapes))

    def job(self, rows: np.ndarray) -> Job:
        """The job for some rows of one shape."""
        shapes, rules, inputs, starts, densities, seeds = np.unravel_index(rows, self.sizes)
        all_starts = list(self.starts.values())
        used_starts, start_indices = np.unique(starts, return_inverse=True)
        return Job(
            rows=rows,
            rules=[self.rules[i] for i in rules.tolist()],
            densities=self.densities[densities],
            seeds=self.seeds[seeds],
            starts=[all_starts[i] for i in used_starts],
            start_indices=start_indices,
            inputs=self.inputs,
            input_indices=inputs,
            draws_by_cell=self.draws_by_cell,
            shape=self.shapes[shapes[0]],
            steps=self.steps,
            every=self.every,
            boundary=self.boundary,
            measures=self.measures,
        )

    def keys(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The columns that say which run each line of some rows is."""
        lines = np.repeat(rows, len(self.generations))
        shapes, rules, inputs, starts, densities, seeds = np.unravel_index(lines, self.sizes)
        keys = {"rule": self.labels[rules]}
        keys |= {name: values[rules] for name, values in self.columns.items()}
        keys |= self.inputs.columns(inputs)
        keys |= {"initial_density": self.densities[densities], "seed": self.seeds[seeds]}
        if len(self.shapes) > 1:
            texts = ["x".join(map(str, shape)) for shape in self.shapes]
            keys["shape"] = np.array(texts, object)[shapes]
        if None not in self.starts.values():
            keys["start"] = np.array(list(self.starts), object)[starts]
        if self.every:
            keys["generation"] = np.tile(self.generations, len(rows))
        return keys

    @property
    def description(self) -> dict[str, Any]:
        """What tells this sweep from any other, as JSON values."""
        return self._description | self._draws

    @cached_property
    def _description(self) -> dict[str, Any]:
        starts = [
            (name, each.cells.tolist() if isinstance(each, Pattern) else repr(each))
            for name, each in self.starts.items()
        ]
        columns = {name: values.tolist() for name, values in self.columns.items()}
        return {
            "shapes": list(map(list, self.shapes)),
            "steps": self.steps,
            "every": self.every,
            "boundary": list(self.boundary),
            "rules": digest([self.labels.tolist(), list(map(of_rule, self.rules)), columns]),
            "densities": digest(self.densities.tolist()),
            "seeds": digest(self.seeds.tolist()),
            "start": digest(starts),
            "measures": [[name, of_measure(each)] for name, each in self.measures.items()],
            **({"inputs": self.inputs.description} if self.inputs.recorded else {}),
        }


def _portable(found: Rule) -> str | None:
    """The notation of a rule, if reading it gives that rule again."""
    try:
        return found.notation if found.notation and rule(found.notation) == found else None
    except ValueError:
        return None
