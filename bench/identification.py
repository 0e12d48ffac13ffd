"""Identification: how often each method is right, and how long it takes."""

import time

import numpy as np

import cagpu as ca
from bench import baselines, scenarios
from bench.timing import check, duration, heading, row, seconds

SEEDS = 10
RULE_126 = [0, 1, 1, 1, 1, 1, 1, 0]
# The paper's timing experiments, as (shift, candidates, samples).
EXPERIMENTS = [
    *((0, candidates, 10_000) for candidates in (3, 7, 11, 13)),
    *((0, 11, samples) for samples in (1000, 4000, 7000)),
    *((shift, 2 * shift + 3, 10_000) for shift in (1, 3, 5, 7, 9)),
]
# FCA-OLS has a regressor for every pattern, and takes too long beyond this.
MOST_FCA_OLS_CANDIDATES = 13


def _on(backend, frames):
    """A history, or each of a list of them, on a backend."""
    if isinstance(frames, list):
        return [ca.asarray(each, backend) for each in frames]
    return ca.asarray(frames, backend)


def identify_accuracy(backend):
    heading(
        f"Runs of {SEEDS} with the right cells and rule",
        "scenario",
        "default",
        "published",
        "default's time",
    )
    default_total = published_total = 0
    for name, make_problem in scenarios.SCENARIOS.items():
        default_right = published_right = 0
        was_refused = False
        times = []
        for problem in map(make_problem, range(SEEDS)):
            frames = _on(backend, problem.frames)
            start = time.perf_counter()
            found = ca.identify(frames, **problem.options)
            times.append(time.perf_counter() - start)
            default_right += problem.is_solved_by(found)
            try:
                found = ca.identify(frames, method="incremental", **problem.options)
                published_right += problem.is_solved_by(found)
            except ValueError:
                was_refused = True
        default_total += default_right
        published_total += published_right
        published = "too many cells" if was_refused else published_right
        row(name, default_right, published, duration(np.median(times)))
    runs = SEEDS * len(scenarios.SCENARIOS)
    shares = [f"{total / runs:.1%}" for total in (default_total, published_total)]
    row(f"all {len(scenarios.SCENARIOS)}", *shares, "")


def identify_speed(backend):
    heading(
        "The paper's 3-D example: 19 candidates, 1,846,080 samples",
        "method",
        "time",
        "beside NumPy",
    )
    problem = scenarios.example_3(0)
    frames = problem.frames
    mask = problem.options["mask"]
    candidates = problem.options["candidates"]
    cells, table = baselines.bincount_method(frames, candidates, mask)
    plain = seconds(lambda: baselines.bincount_method(frames, candidates, mask), 1)
    row("plain NumPy with bincount", duration(plain), "")
    frames = ca.asarray(frames, backend)
    mask = ca.asarray(mask, backend)
    for method in ("incremental", "auto"):
        found = ca.identify(frames, candidates=candidates, mask=mask, method=method)
        check(found.offsets, [candidates[cell] for cell in cells])
        check(found.table, table)
        taken = seconds(
            lambda: ca.identify(frames, candidates=candidates, mask=mask, method=method), 1
        )
        row(method, duration(taken), f"{plain / taken:.2f}x as fast")


def identify_paper(backend):
    heading(
        "The paper's timing experiments, on rule 126", "shift", "candidates", "samples", "FCA-OLS",
        "Adamatzky", "Algorithm 1", "cagpu, with checks and pruning",
    )  # fmt: skip
    for shift, size, samples in EXPERIMENTS:
        rule = ca.Rule.from_table([shift - 1, shift, shift + 1], RULE_126)
        frames = scenarios.run(rule, samples, 1, seed=0)
        candidates = sorted(range(-(size // 2), size // 2 + 1), key=abs)
        gathered = baselines.gathered(frames, candidates)
        is_small = size <= MOST_FCA_OLS_CANDIDATES
        row(
            shift,
            size,
            samples,
            _time_baseline(baselines.fca_ols, *gathered) if is_small else "",
            _time_baseline(baselines.adamatzky, *gathered),
            _time_baseline(baselines.sun_rosin_martin, *gathered),
            _time_incremental(ca.asarray(frames, backend), candidates),
        )


def _time_baseline(method, inputs, targets):
    """Check that a method replays `targets` from `inputs[cell, sample]`, and time it."""
    cells, table = method(inputs, targets)
    patterns = 2 ** np.arange(len(cells)) @ inputs[cells]
    check(table[patterns], targets)
    return duration(seconds(lambda: method(inputs, targets), 0.05))


def _time_incremental(frames, candidates):
    options = {"candidates": candidates, "boundary": "periodic", "method": "incremental"}
    check(ca.identify(frames, **options).error_rate, 0)
    return duration(seconds(lambda: ca.identify(frames, **options), 0.05))
