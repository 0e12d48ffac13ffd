"""Hand jobs to this machine's devices, or to an executor, a bounded number at a time."""

import os
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import islice
from queue import SimpleQueue
from typing import Any

from cagpu.sweeps.jobs import Outcome, run_job
from cagpu.sweeps.plan import Job
from cagpu_backends.dispatch import backend_named
from cagpu_backends.protocol import Backend


def outcomes(
    jobs: Iterator[tuple[int, Job]], executor: Any, backend: str
) -> Generator[tuple[int, Outcome], None, None]:
    """Yield the number and the outcome of each job, as they finish."""
    if executor is None:
        devices = backend_named(backend).peers()
        if len(devices) == 1:
            yield from ((number, run_job(job, devices[0])) for number, job in jobs)
            return
        free: SimpleQueue[Backend] = SimpleQueue()
        for device in devices:
            free.put(device)
        with ThreadPoolExecutor(len(devices)) as pool:
            yield from _submitted(
                jobs, lambda job: pool.submit(_on_a_free_device, free, job), lambda: len(devices)
            )
    elif hasattr(executor, "get_executor"):  # a Dask Client, whose cluster may grow and shrink
        submit = partial(executor.get_executor(pure=False).submit, run_job, backend=backend)
        yield from _submitted(jobs, submit, lambda: sum(executor.nthreads().values()))
    elif hasattr(executor, "submit"):
        workers = getattr(executor, "_max_workers", None) or os.cpu_count() or 1
        yield from _submitted(
            jobs, partial(executor.submit, run_job, backend=backend), lambda: workers
        )
    else:
        raise TypeError(
            f"executor is {executor!r}; give a Dask Client, a concurrent.futures executor, or None."
        )


def _on_a_free_device(free: "SimpleQueue[Backend]", job: Job) -> Outcome:
    device = free.get()
    try:
        return run_job(job, device)
    finally:
        free.put(device)


def _submitted(
    jobs: Iterator[tuple[int, Job]], submit: Any, count_workers: Callable[[], int]
) -> Iterator[tuple[int, Outcome]]:
    flying: dict[Future[Outcome], tuple[int, Job]] = {}
    try:
        while True:
            # Two for each worker, so that none waits for the next.
            room = 2 * max(count_workers(), 1) - len(flying)
            for number, job in islice(jobs, max(room, 0)):
                flying[submit(job)] = number, job
            if not flying:
                return
            for future in wait(flying, timeout=5, return_when=FIRST_COMPLETED).done:
                number, job = flying.pop(future)
                yield number, _outcome_of(future, job)
    finally:
        for future in flying:
            future.cancel()


def _outcome_of(future: "Future[Outcome]", job: Job) -> Outcome:
    """A job that could not be sent or run at all has failed in every row."""
    error = future.exception()
    if error is None:
        return future.result()
    if isinstance(error, BrokenExecutor):
        raise error
    return Outcome(errors=dict.fromkeys(job.rows.tolist(), f"{type(error).__name__}: {error}"))
