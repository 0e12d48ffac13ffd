"""Run the rows of a job, wherever it was sent."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np

from cagpu.evolution import pacing
from cagpu.evolution.arguments import prepare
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
from cagpu.rules.lists import RuleList
from cagpu.rules.update import MOST_STATES
from cagpu.sweeps.checks import Soup
from cagpu.sweeps.plan import Job
from cagpu_backends.dispatch import UnusableBackendError, backend_named
from cagpu_backends.memory import memory_around
from cagpu_backends.protocol import Array, Backend

# Bytes a cell that a batch may take at its peak, with its soups and its measures.
_BYTES_A_CELL = 16
# A job of so many of a backend's `chunk_cells` repays its setting up. More would only take memory.
_MOST_CHUNKS = 4


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What became of the rows of a job."""

    rows: np.ndarray
    """Those that ran, in rising order."""
    values: np.ndarray
    """Their `[row, generation, measure]`."""
    errors: dict[int, str]
    """Why each of the others did not."""
    seconds: float = 0
    capacity: int = 0
    """The most rows of this shape that are worth giving the device at once."""

    @classmethod
    def of_failure(cls, job: Job, error: BaseException) -> Self:
        """The outcome of a job that did not run at all."""
        errors = dict.fromkeys(job.rows.tolist(), _describe(error))
        return cls(rows=job.rows[:0], values=np.empty(0), errors=errors)


def start_backend(name: str) -> Backend:
    """A worker's backend. Raises `UnusableBackendError`, whatever stops it from working there."""
    try:
        device = backend_named(name)
        with device.active():
            device.free_memory()  # a forked process learns only here that it has no GPU
    except UnusableBackendError:
        raise
    except Exception as error:  # a driver may raise anything
        cause = _describe(error).rstrip(".")
        raise UnusableBackendError(f"A worker cannot start its backend: {cause}.") from error
    return device


def run_job(job: Job, device: Backend, *, jobs_at_once: int = 1) -> Outcome:
    """Run rows in batches that fit. One that fails is halved, until single rows are to blame.

    The device's free memory is shared evenly among `jobs_at_once` jobs.
    """
    began = time.perf_counter()
    cells = math.prod(job.shape)
    has_run = np.zeros(len(job.rows), bool)
    values = []
    errors = {}
    waiting = job.inputs.with_the_same_arrays(job.input_indices)[::-1]
    with device.active():
        row_bytes = jobs_at_once * _BYTES_A_CELL * cells
        most_rows = max(1, memory_around(device, len(job.rows) * row_bytes) // row_bytes)
        while waiting:
            part = waiting.pop()
            half = len(part) // 2
            if len(part) > most_rows:
                waiting += [part[half:], part[:half]]
                continue
            try:
                values.append(_values_of(device, part_of(job, part)))
                has_run[part.start : part.stop] = True
            except Exception as error:  # a user's measure may raise anything
                if device.is_out_of_memory(error):
                    most_rows = max(1, half)
                if half:
                    waiting += [part[half:], part[:half]]
                else:
                    errors[int(job.rows[part[0]])] = _describe(error)
    return Outcome(
        rows=job.rows[has_run],
        values=np.concatenate(values) if values else np.empty(0),
        errors=errors,
        seconds=time.perf_counter() - began,
        capacity=min(most_rows, _MOST_CHUNKS * device.chunk_cells // cells),
    )


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def part_of(job: Job, part: range) -> Job:
    own = slice(part.start, part.stop)
    return replace(
        job,
        rows=job.rows[own],
        rules=job.rules[own],
        densities=job.densities[own],
        seeds=job.seeds[own],
        start_indices=job.start_indices[own],
        input_indices=job.input_indices[own],
    )


def prepare_job(backend: Backend, job: Job) -> tuple[RunSpec, State]:
    """The run of a job's rows as one batch, in which each goes as it would alone."""
    rules = RuleList(job.rules)
    spec, state = prepare(
        _first_cells(backend, job, rules), rules, boundary=job.boundary, seed=0, paired=True
    )
    spec = replace(spec, stream_count=1, member_seeds=job.seeds, draws_by_cell=job.draws_by_cell)
    return job.inputs.given_to(spec, job.input_indices), state


def _first_cells(backend: Backend, job: Job, rules: RuleList) -> Cells:
    """The grid from which each row starts. Rows that start alike share one."""
    states_of_member = np.zeros(len(job.rows), int)
    for alike in rules.by_structure:
        states_of_member[alike.places] = alike.updates[0].states
    kind_of_member = job.start_indices * (MOST_STATES + 1) + states_of_member
    grids: list[Array] = []
    grid_of_member = np.zeros(len(job.rows), int)
    for kind in np.unique(kind_of_member):
        members = np.flatnonzero(kind_of_member == kind)
        start = job.starts[job.start_indices[members[0]]]
        states = int(states_of_member[members[0]])
        grid_of_member[members] = sum(map(len, grids))
        if isinstance(start, Pattern):  # it is the same for every density and seed
            cells = start.with_rule(rules[members[0]]).place(job.shape)
            grids.append(backend.asarray(cells[None]))
            continue
        firsts, places = _distinct_pairs(job.densities[members], job.seeds[members])
        grid_of_member[members] += places
        shape = start.shape if isinstance(start, Soup) else job.shape
        drawing = members[firsts]
        drawn = soups(
            backend, shape, states, densities=job.densities[drawing], seeds=job.seeds[drawing]
        )
        margins = [((n - m) // 2, (n - m + 1) // 2) for n, m in zip(job.shape, shape, strict=True)]
        grids.append(drawn if shape == job.shape else backend.xp.pad(drawn, [(0, 0), *margins]))
    joined = grids[0] if len(grids) == 1 else backend.xp.concatenate(grids)
    return ArrayCells(backend, joined).select(grid_of_member)


def _distinct_pairs(densities: np.ndarray, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct pair first occurs, and which of those each pair is."""
    _, density_ranks = np.unique(densities, return_inverse=True)
    _, seed_ranks = np.unique(seeds, return_inverse=True)
    pairs = density_ranks * len(seeds) + seed_ranks
    _, firsts, places = np.unique(pairs, return_index=True, return_inverse=True)
    return firsts, places


def _values_of(backend: Backend, job: Job) -> np.ndarray:
    """`[row, generation, measure]`."""
    run, lines = _JobRun(backend, job), []
    for generation in range(0, job.steps + 1, job.every) if job.every else [job.steps]:
        run.advance_to(generation)
        with backend.precise():
            lines.append([backend.to_numpy(run.measure(each)) for each in job.measures.values()])
    return np.array(lines, float).transpose(2, 0, 1)


class _JobRun:
    """The rows of a job as they advance, with damaged twins if those are measured."""

    # In the present generation: `[row, Tally]`, and a function that unpacks the cells once.
    _tallies: np.ndarray
    _cells: Callable[[], Array]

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
