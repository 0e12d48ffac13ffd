"""`cagpu info --check`: run each kind of kernel on a backend, against the CPU, and time it."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import cagpu
from cagpu_backends.protocol import Array

# A job is timed again while all its runs have taken less than this.
_TIMED_SECONDS = 0.2


@dataclass(frozen=True)
class Job:
    """A function of a soup with some shape. Its rate counts each cell `steps` times."""

    title: str
    shape: tuple[int, ...]
    steps: int
    work: Callable[[Array, int], Any]


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """How a job went. One that raised an error has neither time nor rate."""

    job: str
    fault: str | None
    seconds: float | None = None
    cells_a_second: float | None = None


def _evolving(rule: Any, **options: Any) -> Callable[[Array, int], Any]:
    return lambda cells, steps: cagpu.evolve(cells, rule, steps, seed=1, progress=False, **options)


def _history(rule: Any) -> Callable[[Array, int], Any]:
    return lambda cells, steps: cagpu.history(cells, rule, steps, progress=False)


def _epidemic(cells: Array, steps: int) -> Any:
    """Its chances are eighths, whose powers every device rounds alike."""
    beta = np.indices(cells.shape)[1] % 2 / 8
    return cagpu.evolve(cells, "sir", steps, seed=1, inputs={"beta": beta}, progress=False)


def _tallies(cells: Array, steps: int) -> Any:
    values = cagpu.Simulation(cells, "life").record(["population", "activity"], steps)
    return np.array([values["population"], values["activity"]])


def _cycles(cells: Array, steps: int) -> Any:
    return cagpu.Simulation(cells, "life").advance_until("cycling", steps)


def _identified(cells: Array, steps: int) -> Any:
    found = cagpu.identify(cagpu.history(cells, "B36/S23", steps))
    return cagpu.evolve(cagpu.to_numpy(cells), found.rule)


def _predicted(cells: Array, _: int) -> Any:
    delayed = np.roll(cagpu.to_numpy(cells), 1, axis=1)
    return cagpu.ReCA(90, 2, 4, seed=0).fit(cells, delayed).predict(cells)


def _classified(cells: Array, _: int) -> Any:
    labels = np.arange(len(cells)) % 5
    return cagpu.ReCAClassifier(cells=256, seed=0).fit(cagpu.to_numpy(cells), labels).predict(cells)


def _symmetries(cells: Array, _: int) -> Any:
    return [(*each.position, each.score) for each in cagpu.find_symmetry(cells, top=3)]


def _swarm(cells: Array, steps: int) -> Any:
    return cagpu.diffusion_search(cells, iterations=steps, seed=1).positions


JOBS = (
    Job("Life, a small grid", (250, 250), 1000, _evolving("life")),
    Job("Life, a large grid", (1536, 1536), 520, _evolving("life")),
    Job("Brian's Brain, an odd width", (1001, 1001), 521, _evolving("/2/3")),
    Job("a batch in much shared memory", (132, 448, 448), 4, _evolving("life")),
    Job("a batch, with walls", (4800, 12, 12), 100, _evolving("life", boundary="fixed")),
    Job("a list of 256 rules", (256, 500), 500, _evolving(range(256), paired=True)),
    Job("noise", (500, 500), 20, _evolving("life,noise=0.01", boundary="reflect")),
    Job("an epidemic over a map", (500, 500), 10, _epidemic),
    Job("running sums", (500, 500), 5, _evolving("R20,C0,M1,S500..900,B500..700,NM")),
    Job("three dimensions", (64, 64, 64), 10, _evolving("3D4,5/5")),
    Job("history of a row", (1000,), 2000, _history(110)),
    Job("history of a large grid", (1500, 1500), 20, _history("life")),
    Job("tallies of a large grid", (1500, 1500), 20, _tallies),
    Job("cycles in a batch", (100, 12, 12), 300, _cycles),
    Job("identification", (64, 64), 8, _identified),
    Job("reservoir", (8, 50, 2), 1, _predicted),
    Job("classifier of sequences", (20, 100), 1, _classified),
    Job("exact symmetry", (128, 128), 1, _symmetries),
    Job("diffusion search", (63, 63), 50, _swarm),
)


def check(backend: str) -> Iterator[Verdict]:
    """Run all the jobs on a backend. A fault in one does not stop the others."""
    for job in JOBS:
        soup = cagpu.random_grid(job.shape, seed=1, backend="numpy")
        expected = job.work(soup, job.steps)
        try:
            results, seconds = _timed(partial(job.work, cagpu.asarray(soup, backend), job.steps))
        except Exception as error:  # a broken driver or compiler can raise anything
            yield Verdict(job=job.title, fault=f"{type(error).__name__}: {error}")
            continue
        agrees = all(_agree(result, expected) for result in results)
        yield Verdict(
            job=job.title,
            fault=None if agrees else "the result differs from the CPU's",
            seconds=seconds,
            cells_a_second=soup.size * job.steps / seconds,
        )


def _timed(work: Callable[[], Any]) -> tuple[list[np.ndarray], float]:
    """The first and the last result, and the shortest time after the first run, which compiles."""
    result, times = cagpu.to_numpy(work()), list[float]()
    while sum(times) < _TIMED_SECONDS:
        began = time.perf_counter()
        again = work()
        cagpu.to_numpy(again.ravel()[-1:] if hasattr(again, "ravel") else again)  # waits for it
        times.append(time.perf_counter() - began)
    return [result, cagpu.to_numpy(again)], min(times)


def _agree(result: np.ndarray, expected: Any) -> bool:
    if result.shape != np.shape(expected):
        return False
    if result.dtype.kind != "f":
        return np.array_equal(result, expected)
    return np.allclose(result, expected, rtol=1e-5, atol=1e-6, equal_nan=True)
