"""Step functions: compiled by `Rule.from_step`, called as they are, and rewritten for Numba."""

import importlib.util
import inspect
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import cagpu as ca
from bench.evolution import advancing
from bench.timing import check, duration, heading, rate, row, steps_per_second
from cagpu.rules import models as named

SQUARE, ROW = (2000, 3000), (6_000_000,)


def life(x):
    count = sum(np.roll(x, (i, j), axis=(0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
    return (count == 3) | ((x == 1) & (count == 2))


def game(x, b=1.85):
    """Nowak and May's: each cell copies its best neighbour. A cooperator is 1."""
    payoff = (ca.neighbour_sum(x) + x) * np.where(x == 1, 1, b)
    best, new = payoff, x
    for shift in [(i, j) for i in (1, 0, -1) for j in (1, 0, -1) if i or j]:
        theirs = np.roll(payoff, shift, axis=(0, 1))
        new = np.where(theirs > best, np.roll(x, shift, axis=(0, 1)), new)
        best = np.maximum(best, theirs)
    return new


def epidemic(x, rng, beta, gamma=0.2, loss=0.05):
    """SIR over a map. Immunity is lost, so that the epidemic lasts for as long as it is timed."""
    caught = rng.random(x.shape) < 1 - (1 - beta) ** ca.neighbour_sum(x == 1)
    moves_on = rng.random(x.shape) < np.where(x == 1, gamma, loss)
    return (x + np.where(x == 0, caught, moves_on)) % 3


def domany_kinzel(x, rng, p1=0.8, p2=0.9):
    parents = np.roll(x, 1) + np.roll(x, -1)
    return rng.random(x.shape) < np.array([0, p1, p2])[parents]


class Model(NamedTuple):
    name: str
    step: Callable
    loop: str
    """Its function in `numba_loops`, which takes the step's inputs and defaults in their order."""
    states: int
    shape: tuple
    density: float = 0.5


MODELS = [
    Model("Ising", named.ising, "ising", 2, SQUARE),
    Model("traffic", named.nasch, "nasch", 7, ROW, density=0.15),
    Model("Nowak and May's game", game, "game", 2, SQUARE, density=0.9),
    Model("epidemic over a map", epidemic, "epidemic", 3, SQUARE),
    Model("sandpile", named.sandpile, "sandpile", 256, SQUARE),
    Model("Langton's ant", named.langtons_ant, "ant", 10, SQUARE),
    Model("Domany-Kinzel", domany_kinzel, "domany_kinzel", 2, ROW),
]


def calling(step, cells, inputs):
    """A function that takes some steps by calling `step` on int32 arrays."""
    names, rng = inspect.signature(step).parameters, np.random.default_rng(1)
    position, x, generation = np.indices(cells.shape, sparse=True), cells.astype(np.int32), 0

    def advance(steps):
        nonlocal x, generation
        for _ in range(steps):
            given = {"rng": rng, "generation": generation, "position": position, **inputs}
            x = step(x, **{n: given[n] for n in names if n in given}).astype(np.int32, copy=False)
            generation += 1
        return x

    return advance


def looping(model, cells, inputs):
    """The same, by the model's Numba loop."""
    from bench import numba_loops

    parameters = inspect.signature(model.step).parameters.values()
    others = [
        inputs.get(p.name, p.default)
        for p in parameters
        if p.name in inputs or p.default is not p.empty
    ]
    x, new, generation = cells.copy(), cells.copy(), 0

    def advance(steps):
        nonlocal x, new, generation
        for _ in range(steps):
            getattr(numba_loops, model.loop)(x, new, generation, *others)
            x, new, generation = new, x, generation + 1
        return x

    return advance


def check_alike(actual, expected, rule):
    """Cell for cell or, since peers draw other numbers, by the share of each state."""
    if not rule.is_random:
        return check(actual, expected)
    shares = [
        np.bincount(ca.to_numpy(x).ravel(), minlength=rule.states) / x.size
        for x in (actual, expected)
    ]
    return np.testing.assert_allclose(*shares, atol=0.002)


def models(backend):
    heading(
        "Step functions, on six million cells",
        *("model", "first call", "cagpu", "Numba", "lead", "the function in NumPy", "lead"),
    )
    for model in MODELS:
        cells = ca.random_grid(
            model.shape, density=model.density, states=model.states, seed=1, backend="numpy"
        )
        beta = np.random.default_rng(0).uniform(0.05, 0.3, model.shape).astype(np.float32)
        inputs = {"beta": beta} if model.step is epidemic else {}
        began = time.perf_counter()
        rule = ca.Rule.from_step(model.step, states=model.states, ndim=cells.ndim)
        sim = ca.Simulation(ca.asarray(cells, backend), rule, seed=1, inputs=inputs)
        expected = ca.to_numpy(sim.advance(3).grid)
        first_call = time.perf_counter() - began
        own, columns = cells.size * steps_per_second(advancing(sim)), []
        has_numba = importlib.util.find_spec("numba")
        for peer in (
            has_numba and looping(model, cells, inputs),
            calling(model.step, cells, inputs),
        ):
            if peer:
                check_alike(peer(3), expected, rule)
            other = peer and cells.size * steps_per_second(peer)
            columns += [rate(other), f"{own / other:.1f}x" if other else ""]
        row(model.name, duration(first_call), rate(own), *columns)

    heading("Life written with np.roll", "shape", "from_step", "built in", "share")
    for shape in ((1024, 1024), (2000, 3001)):
        sims = [
            ca.Simulation.random(shape, rule, seed=1, backend=backend)
            for rule in (ca.Rule.from_step(life), "life")
        ]
        check(*(sim.advance(9).grid for sim in sims))
        own, built_in = (np.prod(shape) * steps_per_second(advancing(sim)) for sim in sims)
        row(" x ".join(map(str, shape)), rate(own), rate(built_in), f"{own / built_in:.0%}")
