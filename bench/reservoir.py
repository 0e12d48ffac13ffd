"""Reservoir computing: the published table, speed and memory."""

import time
import tracemalloc

import numpy as np

import cagpu as ca
from bench.timing import check, duration, heading, row, seconds

RULES = (90, 150, 60, 102, 105, 153, 165, 195)
# Percentages for one layer and for two, counted from Nichele and Molund's logs.
PUBLISHED = {
    (4, 4): "26/34 7/10 28/34 28/35 8/12 29/35 15/22 27/34",
    (4, 8): "66/74 34/40 71/74 70/72 32/37 71/74 56/64 67/72",
    (8, 8): "100/100 89/90 99/99 96/96 90/91 97/97 94/95 97/98",
}


def plain_states(x, rule, cells, channels, size, generations):
    """The published model in plain NumPy. `cells[i]` takes input `channels[i]`."""
    ring = np.zeros((len(x), size), np.uint8)
    states = np.empty((*x.shape[:2], generations, size), np.uint8)
    for t in range(x.shape[1]):
        ring[:, cells] = x[:, t, channels]
        for generation in range(generations):
            patterns = 4 * np.roll(ring, 1, 1) + 2 * ring + np.roll(ring, -1, 1)
            ring = (np.uint8(rule) >> patterns) & 1
            states[:, t, generation] = ring
    return states.reshape(*x.shape[:2], -1)


def plain_ridge(features, y, ridge):
    """The weights and intercepts."""
    features = features.astype(float)
    middle = features.mean(axis=0)
    features -= middle
    weights = np.linalg.solve(features.T @ features + ridge * np.eye(len(middle)), features.T @ y)
    return weights, y.mean(axis=0) - middle @ weights


def input_cells(model, layer=0):
    """The cells of a fitted model's ring that take input, and the channel that each takes."""
    wiring = model._fitted.layers[layer].ring.wiring
    cells = np.flatnonzero(np.isfinite(wiring.thresholds))
    return cells, wiring.channels[cells]


def reservoir_table(backend):
    heading("Runs of 100 that solve the 5-bit task, with one layer / two", "(I, R)", "", *RULES, 30)
    for size, published in PUBLISHED.items():
        one, two = (
            ca.tasks.success_rates(
                (*RULES, 30), [size], layers=n, backend=backend, progress=False
            ).solved
            for n in (1, 2)
        )
        row(size, "cagpu", *(f"{a}/{b}" for a, b in zip(one, two, strict=True)))
        row("", "published", *published.split(), "")


def reservoir_speed(backend):
    heading("The 5-bit task", "work", "cagpu", "NumPy with BLAS", "ratio")
    x, y = ca.tasks.five_bit()
    placed = ca.asarray(x, backend)
    for size in (4, 8):
        model = ca.ReCA(90, size, size, seed=0).fit(placed, y)

        def plain():
            states = plain_states(x, 90, *input_cells(model), 40 * size, size).reshape(32 * 211, -1)
            weights, intercepts = plain_ridge(states, y.reshape(-1, 3).astype(float), 0.01)
            return (states @ weights + intercepts).reshape(y.shape)

        np.testing.assert_allclose(ca.to_numpy(model.predict(placed)), plain(), atol=1e-4)
        own = seconds(lambda: model.fit(placed, y).predict(placed), 2)
        other = seconds(plain, 2)
        row(
            f"one fit and prediction at ({size}, {size})",
            duration(own),
            duration(other),
            f"{other / own:.1f}",
        )
        start = time.perf_counter()
        table = ca.tasks.success_rates(90, [(size, size)], backend=backend, progress=False)
        row(
            f"100 trials as one call, {table.solved[0]} solved",
            duration(time.perf_counter() - start),
            "",
            "",
        )
    heading("A million steps", "input", "fit", "peak memory beyond the input")
    narma = ca.tasks.narma10(10**6, seed=0)
    for name, (x, y), model in (
        ("real, lagged, (2, 32)", narma, ca.ReCA(90, 2, 32, encoder="lagged", seed=0)),
        ("bits, (8, 8)", ca.tasks.temporal_density(10**6, 1, 3, seed=0), ca.ReCA(240, seed=0)),
    ):
        tracemalloc.start()
        start = time.perf_counter()
        model.fit(ca.asarray(x, backend), y)
        taken = time.perf_counter() - start
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        check(model.score(x[:5000], y[:5000]) > 0.8, True)
        row(name, duration(taken), f"{peak / 2**20:.0f} MiB")
