"""The workers of a Dask cluster, which may grow, shrink or vanish during a sweep."""

import copy
import math
import pickle
import time
import warnings
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from cagpu.patterns.pattern import Pattern
from cagpu.sweeps.checks import Start
from cagpu.sweeps.jobs import Outcome, run_job, start_backend
from cagpu.sweeps.plan import Job
from cagpu.sweeps.workers import Workers
from cagpu_backends.limits import Allowance, within

# An adaptive cluster asks for the workers that would end the jobs in flight within five seconds.
# With this much work in flight for each worker, it asks for four times as many.
_BACKLOG_SECONDS = 20
_MOST_BACKLOG_JOBS = 1000
# A start with more cells is sent once, and not with each job.
_MOST_CELLS_IN_A_JOB = 1 << 14
# Seconds without a worker until a warning, and until a sweep that had some gives up.
_WARN_AFTER = 10.0
_GIVE_UP_AFTER = 60.0
_HOW_TO_GO_ON = "With out=, the rows that are done are stored, and the same call finishes the rest."


class Cluster(Workers):
    """The workers behind a Dask `Client`. Each thread of a Dask worker counts as one."""

    def __init__(self, client: Any, backend: str) -> None:
        self._client = client
        self._executor = client.get_executor(pure=False)
        self._backend = backend
        self._sent_starts: dict[Pattern, Any] = {}
        self._job_seconds = math.inf
        self._had_workers = False
        self._has_warned = False
        self._empty_since: float | None = None

    def count(self) -> int:
        """How many there are. Warns if there have long been none, and raises if they are lost."""
        if self._client.status != "running":
            raise _lost_scheduler()
        try:
            threads = sum(self._client.nthreads().values())
        except (OSError, RuntimeError) as error:
            raise _lost_scheduler() from error
        if threads:
            self._had_workers = True
            self._has_warned = False
            self._empty_since = None
        else:
            self._report_absence()
        return threads

    def most_in_flight(self, count: int) -> int:
        backlog = count * _BACKLOG_SECONDS / max(self._job_seconds, 1e-3)
        return max(super().most_in_flight(count), int(min(backlog, _MOST_BACKLOG_JOBS)))

    def submit(self, job: Job) -> Future[Outcome]:
        from distributed.protocol.pickle import dumps

        # A task that Dask cannot unpickle, such as one with a measure from a module that a worker
        # lacks, ends that worker. Unpickled by the task itself, it only fails.
        pickled = dumps(replace(job, starts=[]))
        try:
            starts = list(map(self._to_send, job.starts))
            return self._executor.submit(_run_on_worker, pickled, self._backend, *starts)
        except Exception:
            self.count()  # which raises, if the scheduler is to blame
            raise

    def outcome_of(self, future: Future[Outcome], job: Job) -> Outcome:
        if future.cancelled():
            raise _lost_scheduler()
        outcome = super().outcome_of(future, job)
        if len(outcome.rows):
            self._job_seconds = outcome.seconds
        return outcome

    def _to_send(self, start: Start) -> Any:
        """A pickled start or, if it is large, a Dask future for that."""
        if not isinstance(start, Pattern) or start.cells.size <= _MOST_CELLS_IN_A_JOB:
            return pickle.dumps(start)
        if start not in self._sent_starts:
            # Unlike scattered data, the result of a task outlives the workers that hold it.
            self._sent_starts[start] = self._client.submit(
                copy.copy, pickle.dumps(start), pure=False
            )
        return self._sent_starts[start]

    def _report_absence(self) -> None:
        now = time.monotonic()
        if self._empty_since is None:
            self._empty_since = now
        seconds = now - self._empty_since
        if self._had_workers and seconds >= _patience():
            raise ConnectionError(
                f"The Dask cluster has lost all its workers, and none came for {seconds:.0f} s. "
                f"Their logs say why. {_HOW_TO_GO_ON}"
            )
        if seconds >= _WARN_AFTER and not self._has_warned:
            self._has_warned = True
            state = "has lost all its workers" if self._had_workers else "has no workers yet"
            message = f"The Dask cluster {state}, and the sweep is waiting for one."
            warnings.warn(message, RuntimeWarning, stacklevel=6)


def backends_on(client: Any, backend: str) -> list[str]:
    """The names of the backends that a cluster's present workers take for `backend`."""
    names = client.run(_backend_name, backend, on_error="ignore")
    return sorted(set(names.values()))


def _backend_name(backend: str) -> str:
    return start_backend(backend).name


def _patience() -> float:
    """The seconds to wait for lost workers: Dask's own setting, if a user has made it."""
    import dask.config
    from dask.utils import parse_timedelta

    setting = dask.config.get("distributed.scheduler.no-workers-timeout", None)
    return _GIVE_UP_AFTER if setting is None else parse_timedelta(setting)


def _lost_scheduler() -> ConnectionError:
    return ConnectionError(
        f"The sweep has lost its Dask scheduler, or that has cancelled its jobs. {_HOW_TO_GO_ON}"
    )


def _run_on_worker(pickled_job: bytes, backend: str, *pickled_starts: bytes) -> Outcome:
    """Run a job on one thread, within the memory that the worker's threads share."""
    from distributed import get_worker

    worker = get_worker()
    job = replace(pickle.loads(pickled_job), starts=list(map(pickle.loads, pickled_starts)))
    with within(Allowance(threads=1, memory=worker.memory_manager.memory_limit)):
        return run_job(job, start_backend(backend), jobs_at_once=worker.state.nthreads)
