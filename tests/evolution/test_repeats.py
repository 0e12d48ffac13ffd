"""A small call of `evolve` takes a shortcut once it has recurred, with the same results."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cagpu as ca
from cagpu.evolution import repeats
from tests.grids import assert_same, naive_life, soup


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    monkeypatch.setattr(repeats, "CALLS_BEFORE_COMPILING", 1)


def test_a_few_tiny_calls_compile_nothing(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(repeats, "Dense", None)
    cells = expected = soup((5, 7))
    for _ in range(20):
        cells, expected = ca.evolve(cells, "life"), naive_life(expected)
    assert_same(cells, expected)


@pytest.mark.parametrize("spec", ["life", "wireworld", "critters", "life,noise=0.2", "W30,order=2"])
@pytest.mark.parametrize("shape", [(6, 34), (40, 4, 6)])
@pytest.mark.parametrize(("steps", "boundary"), [(1, "periodic"), (2, "fixed"), (3, "reflect")])
def test_each_call_has_its_own_cells_seed_and_generation(spec, shape, steps, boundary):
    rule, results = ca.rule(spec), []
    for call in range(4):
        cells = soup(shape, rule.states, seed=call)[..., ::-1]
        options = {"boundary": boundary, "seed": call % 3, "generation": call % 3}
        expected = ca.Simulation(cells, rule, **options).advance(steps).grid
        results.append((ca.evolve(cells, rule, steps, **options), expected))
    assert callable(repeats._recent[rule.update, shape, boundary, steps])
    for result, expected in results:
        assert_same(result, expected)


@pytest.mark.parametrize(
    "change",
    [{"grid": np.eye(8) * 2}, {"grid": np.eye(8) / 2}, {"seed": -1}, {"generation": -1}],
)
def test_a_repeated_call_is_checked_too(change):
    for _ in range(3):
        ca.evolve(np.eye(8), "life")
    with pytest.raises(ValueError, match=next(iter(change))):
        ca.evolve(**{"grid": np.eye(8), "rule": "life"} | change)


def test_a_refused_call_is_refused_each_time():
    for _ in range(3):
        with pytest.raises(ValueError, match="needs a Simulation"):
            ca.evolve(np.eye(8), "life", boundary="unbounded")


def test_threads_share_no_buffer():
    grids = soup((400, 32, 32))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda cells: ca.evolve(cells, "life", 20), grids))
    assert_same(results, naive_life(grids, 20))
