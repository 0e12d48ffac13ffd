"""Hand jobs to this machine's devices, or to an executor, a bounded number at a time."""

from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from cagpu.sweeps.cluster import Cluster
from cagpu.sweeps.jobs import Outcome, run_job
from cagpu.sweeps.plan import Job
from cagpu.sweeps.queueing import JobQueue
from cagpu.sweeps.workers import Devices, Pool, Workers
from cagpu_backends.dispatch import backend_named

# Seconds between looks at the workers while no job ends.
_POLL_SECONDS = 1.0


def outcomes(jobs: JobQueue, executor: Any, backend: str) -> Generator[Outcome, None, None]:
    """Run all jobs, and yield the outcome of each as it finishes."""
    if executor is None:
        yield from _on_this_machine(jobs, backend)
    elif hasattr(executor, "get_executor"):  # a Dask Client
        yield from _on_workers(jobs, Cluster(executor, backend))
    elif hasattr(executor, "submit"):
        yield from _on_workers(jobs, Pool(executor, backend))
    else:
        raise TypeError(
            f"executor is {executor!r}; give a Dask Client, a concurrent.futures executor, or None."
        )


def _on_this_machine(jobs: JobQueue, backend: str) -> Iterator[Outcome]:
    devices = backend_named(backend).peers()
    if len(devices) > 1:
        with ThreadPoolExecutor(len(devices)) as threads:
            yield from _on_workers(jobs, Devices(threads, devices))
        return
    while jobs:
        outcome = run_job(jobs.take(), devices[0])
        jobs.learn_from(outcome)
        yield outcome


def _on_workers(jobs: JobQueue, workers: Workers) -> Iterator[Outcome]:
    in_flight: dict[Future[Outcome], Job] = {}
    try:
        while jobs or in_flight:
            count = max(workers.count(), 1)
            while jobs and len(in_flight) < workers.most_in_flight(count):
                job = jobs.take(count)
                in_flight[workers.submit(job)] = job
            ended, _ = wait(in_flight, _POLL_SECONDS, return_when=FIRST_COMPLETED)
            # Results come first, so that they are stored even if a failure ends the sweep.
            for future in sorted(ended, key=_has_failed):
                outcome = workers.outcome_of(future, in_flight.pop(future))
                jobs.learn_from(outcome)
                yield outcome
    finally:
        for future in in_flight:
            future.cancel()


def _has_failed(future: Future[Outcome]) -> bool:
    return future.cancelled() or future.exception() is not None
