"""`sweep`: hand out the rows that are missing, and gather the results in a table."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cagpu.arrays import check_int
from cagpu.evolution.arguments import Boundary
from cagpu.evolution.inputs import Inputs
from cagpu.evolution.pacing import progress_bar
from cagpu.files import PathLike
from cagpu.sweeps.executors import outcomes
from cagpu.sweeps.jobs import Outcome
from cagpu.sweeps.plan import Plan
from cagpu.sweeps.queueing import JobQueue
from cagpu.sweeps.rechecking import Recheck, Runner


def sweep(
    rules: Any,
    shape: Any,
    steps: int,
    *,
    densities: Any = (0.5,),
    seeds: Any = (0,),
    measures: Any = ("density",),
    boundary: Boundary = "periodic",
    start: Any = None,
    inputs: Inputs = None,
    every: int | None = None,
    out: PathLike | None = None,
    executor: Any = None,
    backend: str = "auto",
    batch: int | None = None,
    progress: bool = True,
) -> Any:
    """Run every rule with every density and seed, and measure the results.

    A row is ``evolve(random_grid(shape, density=initial_density, states=rule.states, seed=seed),
    rule, steps, seed=seed)``, however the rows are batched and wherever they run.

    Parameters
    ----------
    rules : a list of rules, a mapping from label to rule, or one of `cagpu.families`
    shape : a shape, or a list of shapes
    steps : int
    densities : list of float
        The shares of cells that start alive.
    seeds : list of int
        Each drives a soup and the noise of a random rule.
    measures : names, functions of a grid, or a mapping from column to either
        The names are those that `Simulation.record` takes, and "damage", "period", "transient"
        and "langtons_lambda".
    boundary
        As in `evolve`.
    start : a pattern, array, file or `Soup`, or a list or mapping of such, optional
        Each is put in the middle of an empty grid, in place of the soup.
    inputs : mapping, optional
        For rules from `Rule.from_step`. A list is an axis of the sweep, and gets a column. A number
        or an array, such as a map, is the same in every row.
    every : int, optional
        Measure at generation 0 and each multiple of this up to `steps`, in a line each.
    out : folder, optional
        Results are stored there as they come. Calling again finishes what is missing, once your
        own measures have given the stored values again.
    executor : Dask Client or concurrent.futures executor, optional
        By default this machine's cores or GPUs.
    backend : {"auto", "numpy", "cupy", "jax"}
    batch : int, optional
        The rows of a job, and of a stored block. By default jobs grow until each takes about a
        second on the device that runs it.
    progress : bool
        Show a bar on standard error once the sweep has taken two seconds.

    Returns
    -------
    pandas.DataFrame
        With `rule`, `initial_density`, `seed` and the measures. Rows that failed have NaN and a
        text in the column `error`, and are reported in a warning.
    """
    plan = Plan(
        rules,
        shape,
        steps,
        densities=densities,
        seeds=seeds,
        measures=measures,
        boundary=boundary,
        start=start,
        every=every,
        inputs=inputs,
    )
    if batch is None:
        sizes = plan.block_sizes()
    else:
        sizes = [check_int("batch", batch, 1)] * len(plan.shapes)
    results = _Results(plan, sizes, None if out is None else Path(out))
    run = partial(outcomes, executor=executor, backend=backend)
    results.read_stored(run)
    jobs = JobQueue(plan, results.missing_rows(), joins=batch is None)
    done = int(results.done.sum())
    bar = progress_bar(total=plan.rows, initial=done, unit="run", disable=not progress)
    with bar, closing(run(jobs)) as finished:
        for outcome in finished:
            results.add(outcome)
            bar.update(len(outcome.rows) + len(outcome.errors))
    results.close()
    return _table(plan, results.values, results.errors)


class _Results:
    """The values `[row, generation, measure]` so far, with the folder that keeps them, if any."""

    def __init__(self, plan: Plan, sizes: list[int], folder: Path | None) -> None:
        self._plan, self._store = plan, None
        if folder is not None:
            from cagpu.sweeps.store import Store

            self._store, self._recheck = Store(folder, plan, sizes), Recheck(plan, folder)
        self._blocks = plan.blocks(self._store.sizes if self._store else sizes)
        self._block_starts = np.array([block.start for block in self._blocks])
        self.values = np.full((plan.rows, len(plan.generations), len(plan.measures)), np.nan)
        self.done = np.zeros(plan.rows, bool)
        self.errors: dict[int, str] = {}

    def read_stored(self, run: Runner) -> None:
        """Take over the rows in the folder, if the measures still give their values."""
        if not self._store:
            return
        for rows, values in filter(None, map(self._store.read, range(len(self._blocks)))):
            self.values[rows], self.done[rows] = values, True
        is_unedited = self._store.outline == self._recheck.outline
        self._recheck.rerun(self.values, self.done, run, all_rows=not is_unedited)
        if not is_unedited:
            self._store.outline = self._recheck.outline

    def missing_rows(self) -> Iterator[np.ndarray]:
        """For each block, the rows that are not done."""
        for block in self._blocks:
            yield block.start + np.flatnonzero(~self.done[block.start : block.stop])

    def add(self, outcome: Outcome) -> None:
        """Take over the results of a job, and store each block that it has added to."""
        self.errors |= outcome.errors
        if not len(outcome.rows):
            return
        self.values[outcome.rows] = outcome.values
        self.done[outcome.rows] = True
        block_of_row = np.searchsorted(self._block_starts, outcome.rows, side="right") - 1
        for number in np.unique(block_of_row).tolist():
            self._store_block(number)

    def _store_block(self, number: int) -> None:
        if not self._store:
            return
        stored = self._store.read(number)  # another process may share the folder
        if stored:
            rows, values = stored
            both = self.done[rows]
            self._recheck.require_alike(values[both], self.values[rows[both]])
        block = self._blocks[number]
        rows = block.start + np.flatnonzero(self.done[block.start : block.stop])
        self._store.write(number, rows, self.values[rows])

    def close(self) -> None:
        if self._store and not self.done.any():
            self._store.release()


def _table(plan: Plan, values: np.ndarray, errors: dict[int, str]) -> Any:
    import pandas as pd

    measures = dict(zip(plan.measures, values.reshape(-1, len(plan.measures)).T, strict=True))
    table = pd.DataFrame(plan.keys(np.arange(plan.rows)) | measures)
    table.attrs = plan.settings
    if errors:
        first = min(errors)
        which = ", ".join(
            f"{name}={column[0]}"
            for name, column in plan.keys(np.array([first])).items()
            if name != "generation"
        )
        message = (
            f"{len(errors):,} of {plan.rows:,} runs failed, the first with {which}: {errors[first]}"
        )
        if len(errors) == plan.rows:
            raise ValueError(message)
        table["error"] = [errors.get(row) for row in range(plan.rows) for _ in plan.generations]
        warnings.warn(f"{message} (see the column 'error')", RuntimeWarning, stacklevel=3)
    return table
