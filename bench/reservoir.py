"""Reservoir computing: the published table, held-out accuracy, speed and memory."""

import importlib.util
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
    for name, (x, y), model in (
        ("real, (2, 32)", ca.tasks.narma10(10**6, seed=0), ca.ReCA(90, 2, 32, seed=0)),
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


def held_out(make, name, seed):
    """The accuracy on digits, or the NRMSE on a series, of a model with `fit` and `predict`."""
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        order = np.random.default_rng(seed).permutation(len(digits.target))
        x, labels = digits.images[order], digits.target[order]
        y = np.eye(10)[labels][:, None].repeat(8, axis=1)
        scores = make(seed).fit(x[:1200], y[:1200], warmup=7).predict(x[1200:])
        return np.mean(np.array(scores)[:, -1].argmax(axis=1) == labels[1200:])
    x, y = getattr(ca.tasks, name)(8000, seed=seed)
    model = make(seed).fit(x[:6000], y[:6000], warmup=100)
    return ca.tasks.nrmse(model.predict(x)[6000:], y[6000:])


class EchoState:
    """reservoirpy's network of 500 units, on inputs scaled to unit variance. It is not tuned."""

    def __init__(self, seed):
        from reservoirpy.nodes import Reservoir

        self.reservoir = Reservoir(
            500,
            sr=0.9,
            lr=0.9,
            input_scaling=0.15,
            bias=np.random.default_rng(seed).uniform(-0.3, 0.3, 500),
            input_connectivity=1,
            seed=seed,
        )

    def states(self, x):
        sequences = ((x - self.middle) / self.spread).reshape(-1, *x.shape[-2:])
        return np.array(self.reservoir.run(sequences)).reshape(*x.shape[:-1], -1)

    def fit(self, x, y, warmup):
        self.middle, self.spread = x.mean(), x.std()
        states = self.states(x)[..., warmup:, :].reshape(-1, 500)
        targets = y[..., warmup:, :].reshape(len(states), -1)
        is_one_series = x.ndim == 2
        self.weights, self.intercepts = plain_ridge(states, targets, 1e-6 if is_one_series else 0.1)
        self.reservoir.reset()
        return self

    def predict(self, x):
        return self.states(x) @ self.weights + self.intercepts


def reservoir_accuracy(backend):
    heading(
        "Held-out data, the mean of five seeds",
        "model",
        "digits, right",
        "Mackey-Glass, NRMSE",
        "NARMA-10, NRMSE",
    )
    models = {
        "rule 90, I = 2, R = 32": lambda seed: ca.ReCA(90, 2, 32, seed=seed),
        "rule 90, I = 8, R = 8 (the defaults)": lambda seed: ca.ReCA(seed=seed),
        "the encoder alone (rule 204, I = 1, R = 32)": lambda seed: ca.ReCA(204, 1, 32, seed=seed),
    }
    if importlib.util.find_spec("reservoirpy"):
        models["echo state network, 500 units"] = EchoState
    for title, make in models.items():
        digits, *series = (
            np.mean([held_out(make, name, seed) for seed in range(5)])
            for name in ("digits", "mackey_glass", "narma10")
        )
        row(title, f"{digits:.1%}", *(f"{error:.3f}" for error in series))
