"""Run the rows of a job, wherever it was sent."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from cagpu.evolution import pacing
from cagpu.evolution.arguments import prepare, rules_of
from cagpu.evolution.cells import ArrayCells, Cells
from cagpu.evolution.choosing import universe_for
from cagpu.evolution.soups import soups
from cagpu.evolution.spec import RunSpec, State
from cagpu.evolution.universe import Universe
from cagpu.measures import Cycle, activity, langtons_lambda
from cagpu.measures.cycles import cycles_of
from cagpu.measures.named import Measure, measured
from cagpu.measures.perturbing import damaged
from cagpu.measures.watching import TALLIED, from_tallies
from cagpu.patterns.pattern import Pattern
from cagpu.rules.rule import Rule
from cagpu.sweeps.checks import Soup
from cagpu.sweeps.plan import Job
from cagpu_backends.dispatch import backend_named
from cagpu_backends.protocol import Array, Backend

# Bytes a cell that a batch may take at its peak, with its soups and its measures.
_BYTES_A_CELL = 16


@dataclass
class Outcome:
    """`values[row, generation, measure]` of the rows that ran, and why the others did not."""

    rows: list[int] = field(default_factory=list)
    values: list[np.ndarray] = field(default_factory=list)
    errors: dict[int, str] = field(default_factory=dict)


def run_job(job: Job, backend: str | Backend) -> Outcome:
    """Run rows in batches that fit. One that fails is halved, until single rows are to blame."""
    device = backend_named(backend) if isinstance(backend, str) else backend
    outcome, waiting = Outcome(), [range(len(job.rows))]
    with device.active():
        most_rows = max(1, device.free_memory() // (_BYTES_A_CELL * math.prod(job.shape)))
        while waiting:
            part = waiting.pop()
            half = len(part) // 2
            if len(part) > most_rows:
                waiting += [part[half:], part[:half]]
                continue
            try:
                outcome.values.extend(_measured(device, part_of(job, part)))
                outcome.rows.extend(job.rows[part].tolist())
            except Exception as error:  # a user's measure may raise anything
                if device.is_out_of_memory(error):
                    most_rows = max(1, half)
                if half:
                    waiting += [part[half:], part[:half]]
                else:
                    outcome.errors[int(job.rows[part[0]])] = f"{type(error).__name__}: {error}"
    return outcome


def part_of(job: Job, part: range) -> Job:
    own = slice(part.start, part.stop)
    return replace(
        job,
        rows=job.rows[own],
        rules=job.rules[own],
        densities=job.densities[own],
        seeds=job.seeds[own],
        starts=job.starts[own],
    )


def prepare_job(backend: Backend, job: Job) -> tuple[RunSpec, State]:
    """The run of a job's rows as one batch, in which each goes as it would alone."""
    rules, _ = rules_of(job.rules)
    spec, state = prepare(
        _first_cells(backend, job, rules), rules, boundary=job.boundary, seed=0, paired=True
    )
    return replace(spec, stream_count=1, member_seeds=job.seeds), state


def _first_cells(backend: Backend, job: Job, rules: tuple[Rule, ...]) -> Cells:
    """The grid from which each row starts. Rows that start alike share one."""
    by_start: dict[tuple[Any, int], list[int]] = defaultdict(list)
    for member, (start, rule) in enumerate(zip(job.starts, rules, strict=True)):
        by_start[start, rule.states].append(member)
    grids: list[Array] = []
    grid_of_member = np.zeros(len(job.rows), int)
    for (start, states), members in by_start.items():
        grid_of_member[members] = sum(map(len, grids))
        if isinstance(start, Pattern):  # it is the same for every density and seed
            cells = start.with_rule(rules[members[0]]).place(job.shape)
            grids.append(backend.asarray(cells[None]))
            continue
        draws = np.rec.fromarrays([job.densities[members], job.seeds[members]])
        distinct, places = np.unique(draws, return_inverse=True)
        grid_of_member[members] += places
        shape = start.shape if isinstance(start, Soup) else job.shape
        drawn = soups(backend, shape, states, densities=distinct["f0"], seeds=distinct["f1"])
        margins = [((n - m) // 2, (n - m + 1) // 2) for n, m in zip(job.shape, shape, strict=True)]
        grids.append(drawn if shape == job.shape else backend.xp.pad(drawn, [(0, 0), *margins]))
    return ArrayCells(backend, backend.xp.concatenate(grids)).select(grid_of_member)


def _measured(backend: Backend, job: Job) -> np.ndarray:
    """`[row, generation, measure]`."""
    run, lines = _JobRun(backend, job), []
    for generation in range(0, job.steps + 1, job.every) if job.every else [job.steps]:
        run.advance_to(generation)
        with backend.precise():
            lines.append([backend.to_numpy(run.measure(each)) for each in job.measures.values()])
    return np.array(lines, float).transpose(2, 0, 1)


class _JobRun:
    """The rows of a job as they advance, with damaged twins if those are measured."""

    def __init__(self, backend: Backend, job: Job) -> None:
        self._job, self._names = job, {m for m in job.measures.values() if isinstance(m, str)}
        self._spec, self._first = prepare_job(backend, job)
        self._universe = universe_for(self._spec, self._first)
        self._twins: Universe | None = None
        if "damage" in self._names:
            cells = ArrayCells(backend, damaged(backend, self._first.cells.read_all()))
            self._twins = universe_for(self._spec, replace(self._first, cells=cells))
        tallies = [tally for name, tally in TALLIED.items() if name in self._names]
        self._sample = self._universe.watch(*tallies) if tallies else None

    def advance_to(self, generation: int) -> None:
        universe = self._universe
        if self._sample and generation and "activity" in self._names:  # that of the last step
            pacing.advance(universe, generation - 1 - universe.generation)
            self._sample(0, 1)
        for each in filter(None, (universe, self._twins)):
            pacing.advance(each, generation - each.generation)
        if self._sample:
            (self._tallies,) = self._sample(0, 1)
        self._cells = cache(lambda: universe.state().cells.read_all())

    def measure(self, measure: Measure) -> Array:
        """A number for each row, in the present generation."""
        job = self._job
        match measure:
            case "activity" if self._universe.generation == 0:
                return np.full(len(job.rows), np.nan)
            case str() if measure in TALLIED:
                return from_tallies(measure, self._tallies, math.prod(job.shape))
            case "damage" if self._twins:
                twins = self._twins.state().cells.read_all()
                return activity(twins, self._cells(), ndim=len(job.shape))
            case "period":
                return self._cycle.period
            case "transient":
                return self._cycle.transient
            case "langtons_lambda":
                return np.array(list(map(langtons_lambda, self._spec.rules)))
        return measured(measure, self._cells())

    @cached_property
    def _cycle(self) -> Cycle:
        with_transients = "transient" in self._names
        return cycles_of(self._spec, self._first, self._job.steps, with_transients=with_transients)
