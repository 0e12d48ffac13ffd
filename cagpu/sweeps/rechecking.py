"""Know a user's measure by what it does: run stored rows again, and compare.

No look at a function's code can tell whether a file that it loads has changed. Its results can.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from cagpu.measures.named import Measure, layers_of, version_of
from cagpu.sweeps.jobs import Outcome
from cagpu.sweeps.outlines import outline_of
from cagpu.sweeps.plan import Plan
from cagpu.sweeps.queueing import JobQueue

# More rows notice a rarer change, and make each resume slower. Long runs get the fewest.
_MOST_ROWS, _FEWEST_ROWS = 16, 2
# Enough for float32 sums in another order, as on another device.
_ROUNDING = 1e-5
# However large the values are, rounding is never this share of their range.
_SHARE_OF_RANGE = 1e-3
Runner = Callable[[JobQueue], Iterator[Outcome]]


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
        functions = [layers_of(each)[-1] for each in self._measures.values()]
        self.outline = outline_of(functions) if functions else None

    def rerun(self, values: np.ndarray, done: np.ndarray, run: Runner, *, all_rows: bool) -> None:
        """Run the rows that are `done`, or a sample, and refuse if their `values` are not met."""
        if not self._measures or not done.any():
            return
        rows = np.flatnonzero(done)
        sample = self._sample(values, rows)
        self._require_same(sample, values, run)  # first, since it shows most changes at once
        if all_rows:
            self._require_same(np.setdiff1d(rows, sample), values, run)

    def _require_same(self, rows: np.ndarray, values: np.ndarray, run: Runner) -> None:
        plan = self._plan
        starts = [block.start for block in plan.blocks(plan.block_sizes())]
        blocks = np.split(rows, np.searchsorted(rows, starts))
        for outcome in run(JobQueue(plan, blocks, joins=True, measures=self._measures)):
            if outcome.errors:
                raise ValueError(
                    f"{self._folder} holds results of {', '.join(map(repr, self._measures))}, but "
                    f"a stored run now fails with {min(outcome.errors.values())}"
                )
            self._compare(values[outcome.rows][..., self._columns], outcome.values)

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
            agrees = _is_within_rounding(old, now)
            if not agrees.all():
                raise ValueError(
                    f"{self._folder} holds a different sweep: the measure {name!r} gave "
                    f"{old[~agrees][0]:.9g} there, and gives {now[~agrees][0]:.9g} for the same "
                    "run now. If you changed it, choose another folder. If it is random, vouch for "
                    "it with cagpu.measures.versioned(function, 0)."
                )


def _spread(items: np.ndarray, count: int) -> list[int]:
    return items[np.linspace(0, len(items) - 1, count).round().astype(int)].tolist()


def _is_within_rounding(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    finite = old[np.isfinite(old)]
    are_counts = (old == old.round()).all() and (new == new.round()).all()
    if are_counts or not len(finite):
        return np.isclose(new, old, rtol=0, atol=0, equal_nan=True)
    # A value near 0 may be a difference of larger ones, and has their rounding.
    size = np.nan_to_num(abs(old), posinf=0) + np.median(abs(finite))
    allowed = np.minimum(_ROUNDING * size, _SHARE_OF_RANGE * np.ptp(finite) or np.inf)
    return np.isclose(new, old, rtol=0, atol=allowed, equal_nan=True)
