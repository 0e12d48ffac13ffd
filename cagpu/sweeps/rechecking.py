"""Know a user's measure by what it does: run some stored rows again, and compare.

No look at a function's code can tell whether a file that it loads has changed. Its results can.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from cagpu.measures.named import Measure, version_of
from cagpu.sweeps.jobs import Outcome
from cagpu.sweeps.plan import Job, Plan

# More rows notice a rarer change, and make each resume slower. Long runs get the fewest.
_MOST_ROWS, _FEWEST_ROWS = 16, 2
# Enough for float32 sums in another order, as on another device.
_ROUNDING = 1e-5
Runner = Callable[[Iterator[tuple[int, Job]]], Iterator[tuple[int, Outcome]]]


class Recheck:
    """Compares stored values with new ones, for the functions that have no version."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self._plan, self._folder = plan, folder
        self._measures: dict[str, Measure] = {
            name: measure
            for name, measure in plan.measures.items()
            if callable(measure) and version_of(measure) is None
        }
        self._columns = [list(plan.measures).index(name) for name in self._measures]

    def rerun(self, values: np.ndarray, done: np.ndarray, run: Runner) -> None:
        """Run a sample of the rows that are `done`, and refuse if their `values` are not met."""
        if not self._measures or not done.any():
            return
        rows = self._sample(values, np.flatnonzero(done))
        shapes = rows // (self._plan.rows // len(self._plan.shapes))
        jobs = (
            (shape, replace(self._plan.job(rows[shapes == shape]), measures=self._measures))
            for shape in np.unique(shapes).tolist()
        )
        for _, outcome in run(jobs):
            if outcome.errors:
                raise ValueError(
                    f"{self._folder} holds results of {', '.join(map(repr, self._measures))}, but "
                    f"a stored run now fails with {min(outcome.errors.values())}"
                )
            self._compare(values[outcome.rows][..., self._columns], np.array(outcome.values))

    def require_alike(self, stored: np.ndarray, new: np.ndarray) -> None:
        """Compare `[row, generation, measure]` of the same rows, with all the plan's measures."""
        self._compare(stored[..., self._columns], new[..., self._columns])

    def _sample(self, values: np.ndarray, done: np.ndarray) -> np.ndarray:
        """Rows that span each measure's values, since many runs die and then all look alike."""
        count = int(np.clip(min(self._plan.block_sizes()), _FEWEST_ROWS, _MOST_ROWS))
        rows = set(_spread(done, count // 2))
        for column in self._columns:
            totals = np.nan_to_num(values[done, :, column], posinf=0, neginf=0).sum(axis=1)
            _, firsts = np.unique(totals, return_index=True)
            rows.update(_spread(done[firsts], max(count // 2, 2)))
        return np.array(sorted(rows))

    def _compare(self, stored: np.ndarray, new: np.ndarray) -> None:
        for column, name in enumerate(self._measures):
            old, now = stored[..., column].ravel(), new[..., column].ravel()
            # A value near 0 may be a difference of larger ones, and has their rounding.
            typical = np.median(abs(old[np.isfinite(old)])) if np.isfinite(old).any() else 0
            agrees = np.isclose(now, old, _ROUNDING, _ROUNDING * typical, equal_nan=True)
            if (old == old.round()).all() and (now == now.round()).all():
                agrees = now == old  # counts have no rounding
            if not agrees.all():
                raise ValueError(
                    f"{self._folder} holds a different sweep: the measure {name!r} gave "
                    f"{old[~agrees][0]:.9g} there, and gives {now[~agrees][0]:.9g} for the same "
                    "run now. If you changed it, choose another folder. If it is random, vouch for "
                    "it with cagpu.measures.versioned(function, 0)."
                )


def _spread(items: np.ndarray, count: int) -> list[int]:
    return items[np.linspace(0, len(items) - 1, count).round().astype(int)].tolist()
