"""Whatever runs several jobs at once: this machine's GPUs, or a user's pool."""

import multiprocessing
import os
from abc import ABC, abstractmethod
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from queue import SimpleQueue

from cagpu.sweeps.jobs import Outcome, run_job, start_backend
from cagpu.sweeps.plan import Job
from cagpu_backends.dispatch import UnusableBackendError
from cagpu_backends.protocol import Backend


class Workers(ABC):
    """Some workers, each of which runs one job at a time."""

    @abstractmethod
    def count(self) -> int:
        """How many there are at present."""

    @abstractmethod
    def submit(self, job: Job) -> Future[Outcome]:
        """Send a job to the first that is free."""

    def most_in_flight(self, count: int) -> int:
        """How many unfinished jobs to keep with `count` workers: enough that none has to wait."""
        return 2 * count

    def outcome_of(self, future: Future[Outcome], job: Job) -> Outcome:
        """That of a job that has ended. If it could not be sent or run, each row has failed.

        What would befall every job is raised instead.
        """
        error = future.exception()
        if error is None:
            return future.result()
        if isinstance(error, BrokenExecutor | UnusableBackendError):
            raise error
        return Outcome.of_failure(job, error)


class Devices(Workers):
    """The devices of this machine, which as many `threads` drive."""

    def __init__(self, threads: Executor, devices: list[Backend]) -> None:
        self._threads = threads
        self._count = len(devices)
        self._free: SimpleQueue[Backend] = SimpleQueue()
        for device in devices:
            self._free.put(device)

    def count(self) -> int:
        return self._count

    def submit(self, job: Job) -> Future[Outcome]:
        return self._threads.submit(self._run_on_a_free_device, job)

    def _run_on_a_free_device(self, job: Job) -> Outcome:
        device = self._free.get()
        try:
            return run_job(job, device)
        finally:
            self._free.put(device)


class Pool(Workers):
    """The threads or processes of a `concurrent.futures` executor."""

    def __init__(self, executor: Executor, backend: str) -> None:
        self._executor = executor
        self._backend = backend

    def count(self) -> int:
        return getattr(self._executor, "_max_workers", None) or os.cpu_count() or 1

    def submit(self, job: Job) -> Future[Outcome]:
        return self._executor.submit(_run_in_pool, job, self._backend, self.count())

    def outcome_of(self, future: Future[Outcome], job: Job) -> Outcome:
        error = future.exception()
        if isinstance(error, UnusableBackendError) and self._forks():
            raise UnusableBackendError(
                f"{error} This pool forks its processes, and those cannot use a GPU once their "
                "parent has. Leave out executor=, which uses every GPU, or make the pool with "
                "mp_context=multiprocessing.get_context('spawn')."
            ) from None
        return super().outcome_of(future, job)

    def _forks(self) -> bool:
        if not isinstance(self._executor, ProcessPoolExecutor):
            return False
        context = getattr(self._executor, "_mp_context", None) or multiprocessing
        return context.get_start_method() == "fork"


def _run_in_pool(job: Job, backend: str, workers: int) -> Outcome:
    return run_job(job, start_backend(backend), jobs_at_once=workers)
