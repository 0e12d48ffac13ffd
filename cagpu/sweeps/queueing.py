"""Join blocks into jobs that take about a second, on whatever device runs them."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from cagpu.measures.named import Measure
from cagpu.sweeps.jobs import Outcome
from cagpu.sweeps.plan import Job, Plan

# Longer jobs spend less on setting up, and lose more to a kill.
_JOB_SECONDS = 1.0
# How many times as large as a timed job the next may be. Later rows may be slower.
_MOST_GROWTH = 32


class JobQueue:
    """The rows that wait to be run. The first job of each shape is a single block.

    Parameters
    ----------
    blocks : arrays of rows
        Each is what is to be run of one block. No job splits it.
    joins : bool
        Whether a job may have several blocks.
    measures : optional
        Those to take in place of the plan's.
    """

    def __init__(
        self,
        plan: Plan,
        blocks: Iterable[np.ndarray],
        *,
        joins: bool,
        measures: dict[str, Measure] | None = None,
    ) -> None:
        self._plan = plan
        self._joins = joins
        self._measures = measures or plan.measures
        self._blocks = deque(rows for rows in blocks if len(rows))
        self._waiting_rows = sum(map(len, self._blocks))
        self._job_rows = [0.0] * len(plan.shapes)

    def __bool__(self) -> bool:
        return bool(self._blocks)

    def take(self, workers: int = 1) -> Job:
        """The next job. For several `workers` the last ones shrink, so that all end together."""
        count = self._blocks_to_join(workers) if self._joins else 1
        rows = np.concatenate([self._blocks.popleft() for _ in range(count)])
        self._waiting_rows -= len(rows)
        return replace(self._plan.job(rows), measures=self._measures)

    def learn_from(self, outcome: Outcome) -> None:
        """Size later jobs by the time that one took, and by what its device holds."""
        rows = len(outcome.rows)
        if not rows:
            return
        growth = _JOB_SECONDS / max(outcome.seconds, _JOB_SECONDS / _MOST_GROWTH)
        shape_index = self._plan.shape_index(outcome.rows[0])
        self._job_rows[shape_index] = min(growth * rows, outcome.capacity)

    def _blocks_to_join(self, workers: int) -> int:
        shape_index = self._plan.shape_index(self._blocks[0][0])
        room = self._job_rows[shape_index]
        if workers > 1:
            room = min(room, self._waiting_rows / (2 * workers))
        for count, rows in enumerate(self._blocks):
            room -= len(rows)
            if self._plan.shape_index(rows[0]) != shape_index:
                return count
            if room < 0:
                # A power of two, since JAX compiles for each size of batch.
                return 1 << (max(count, 1).bit_length() - 1)
        return len(self._blocks)
