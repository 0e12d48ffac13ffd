"""Identification: how often each method is right, and how long it takes."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np

import cagpu as ca
from bench import baselines, drawing, scenarios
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
PICTURES = 60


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


def identify_radius(backend):
    radii = (4, 8, 15)
    titles = [f"radius {radius}, {(2 * radius + 1) ** 2} candidates" for radius in radii]
    heading("The default, on 21 frames of 128x128", "frames", *titles, "15 beside 4")
    histories = {
        "Life": (scenarios.run("life", (128, 128), 20, seed=0), 9),
        "Life, 10% noise": (scenarios.run("life", (128, 128), 20, seed=0, noise=0.1), 9),
        "pure noise": (np.random.default_rng(0).integers(2, size=(21, 128, 128)), 0),
    }
    for name, (frames, cells) in histories.items():
        frames = ca.asarray(frames, backend)
        times = []
        for radius in radii:
            options = {"radius": radius, "boundary": "periodic"}
            check(len(ca.identify(frames, **options).offsets), cells)
            times.append(seconds(lambda: ca.identify(frames, **options), 0, 2))
        row(name, *map(duration, times), f"{times[-1] / times[0]:.1f}x")


def identify_pictures(backend):
    heading(
        f"{PICTURES} diagrams in random styles",
        *("pixels a cell", "exact", "inexact", "refused", "a false rule", "slowest"),
    )
    rng = np.random.default_rng(0)
    for least, most in ((2.2, 3), (3, 5), (5, 15)):
        verdicts = []
        times = []
        for seed in range(PICTURES):
            number = int(rng.choice([30, 45, 54, 110, 150]))
            cells = scenarios.run(number, int(rng.integers(40, 120)), rng.integers(25, 80), seed)
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "run.png")
                drawing.draw(path, [cells], drawing.random_style(rng, rng.uniform(least, most)))
                start = time.perf_counter()
                verdicts.append(_verdict_on(path, f"W{number}"))
                times.append(time.perf_counter() - start)
        counts = map(verdicts.count, ("exact", "inexact", "refused", "false"))
        row(f"{least} to {most}", *counts, duration(max(times)))


def _verdict_on(path, notation):
    try:
        found = ca.identify(path)
    except ValueError:
        return "refused"
    if found.error_rate:
        return "inexact"
    return "exact" if notation in (found.notation, found.reversed_notation) else "false"


def identify_land(backend):
    """This needs `land/plum-island.npz` in the folder that CAGPU_CASES names."""
    heading("Plum Island: 1999 from 1991, fitted on 1985 to 1991", "forecast", "merit", "time")
    path = Path(os.environ.get("CAGPU_CASES", ""), "land", "plum-island.npz")
    if not path.exists():
        row(f"{path} is missing", "", "")
        return
    with np.load(path) as data:
        first, now, later = (data[f"lu_pie_{year}"] for year in (1985, 1991, 1999))
        drivers = {f"driver{n}": data[f"ef_00{n}"] for n in (1, 2, 3)}

    def by_cagpu(inputs):
        maps = ca.asarray(np.array([first, now]), backend)
        found = ca.identify(maps, nodata=np.nan, inputs=inputs)
        return ca.to_numpy(found.forecast(maps[1], inputs=inputs, allocation="ranked"))

    forecasts = {
        "no change": lambda: now,
        "Markov quantities, placed at random": lambda: baselines.at_random(first, now),
        "gradient boosting, ranked": lambda: baselines.by_boosting(first, now, drivers.values()),
        "cagpu without drivers, ranked": lambda: by_cagpu({}),
        "cagpu, ranked": lambda: by_cagpu(drivers),
    }
    for name, forecast in forecasts.items():
        start = time.perf_counter()
        predicted = forecast()
        taken = time.perf_counter() - start
        merit = np.mean(ca.measures.figure_of_merit(now, later, predicted))
        row(name, f"{merit:.2%}", duration(taken))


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
