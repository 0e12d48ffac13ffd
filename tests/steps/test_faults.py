"""Nothing wraps: what goes wrong in a run is found, and the run stays whole."""

import numpy as np
import pytest

import cagpu as ca
from tests.grids import assert_same, in_forms, soup

COUNTING = ca.Rule.from_step(lambda x: x + (x > 0), states=50)


def one_seed(shape, place):
    cells = np.zeros(shape, np.uint8)
    cells[place] = 1
    return cells


def has_checks(rule, **options):
    return ca.Simulation(np.zeros((4,) * rule.ndim), rule, **options)._universe.engine.has_faults


def test_the_error_names_line_value_cell_and_generation(backend, form):
    cells = backend.asarray(one_seed((3, 5, 45), (2, 4, 44)))
    line = r"test_faults.py, line \d+, `COUNTING"
    message = rf"{line}.*gives 50 in cell \[4, 44\] of grid \[2\] at generation 58"
    with pytest.raises(ValueError, match=message):
        ca.evolve(cells, COUNTING, 300, generation=10)


@pytest.mark.parametrize("boundary", ["periodic", "unbounded"])
@pytest.mark.parametrize(
    "run",
    [
        lambda sim: sim.advance(100),
        lambda sim: sim.record("population", 100),
        lambda sim: sim.record("entropy", 100),
        lambda sim: sim.advance_until("extinct", 100),
    ],
)
def test_a_simulation_stands_before_the_step_that_went_wrong(backend, boundary, run):
    sim = ca.Simulation(backend.asarray(one_seed((1, 3, 3), (0, 1, 2))), COUNTING, boundary)
    with pytest.raises(ValueError, match=r"cell \[1, 2\] .* generation 48"):
        run(sim)
    assert (sim.generation, ca.to_numpy(sim.grid).max()) == (48, 49)
    sim.grid = sim.grid > 0
    assert ca.to_numpy(sim.advance(3).grid).max() == 4


def test_a_fault_is_found_in_a_wide_sum():
    rule = ca.Rule.from_step(lambda x: ca.neighbour_sum(x, radius=200))
    with pytest.raises(ValueError, match=f"gives {401**2 - 1} "):
        ca.evolve(np.ones((3, 3)), rule)


def test_all_rules_of_a_list_go_back_together():
    cells = soup((8, 8))
    sim = ca.Simulation(cells, ["life,noise=0.1", COUNTING], seed=1)
    with pytest.raises(ValueError, match=r"grid \[1\]"):
        sim.advance(77)
    assert_same(sim.grid, [ca.evolve(cells, "life,noise=0.1", 48, seed=1), cells * 49])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda x: x - 1, "gives -1"),
        (lambda x: x / 2, "gives 0.5"),
        (lambda x: x / x, "gives nan"),
        (lambda x, wide: x * wide, "gives 100000"),
        (lambda x, real: x * real, "gives 0.25"),
        (lambda x: 1 // x, "divided by 0"),
        (lambda x, wide: wide % (x * wide) % 2, "divided by 0"),
        (lambda x: (x.astype(np.uint8) - 1) % 2, "does not fit uint8"),
        (lambda x: (x + 255).astype(np.uint8) % 2, "does not fit uint8"),
        (lambda x: (x + 2) ** 20 % 2, "does not fit int32"),
        (lambda x: (x << 31) % 2, "does not fit int32"),
        (lambda x, wide: wide * wide * x % 2, "does not fit 32 bits"),
        (lambda x, wide: wide.astype(np.int16) % 2, "does not fit int16"),
        (lambda x, real: (real / x).astype(int) % 2, "NaN, or does not fit"),
        (lambda x: np.array([0, 1])[x + 1], "outside a table of 2"),
        (lambda x: 2 ** (x - 1), "negative power"),
        (lambda x: np.roll(1 // x, 1) * x, "divided by 0"),
        (lambda x, rng: rng.integers(x, size=x.shape), "not above its low"),
    ],
)
@in_forms("convolution", "bytes")
def test_each_kind_of_fault_is_found(form, step, message):
    rule = ca.Rule.from_step(step, ndim=1)
    maps = {"wide": np.array([100_000, 100_000]), "real": np.array([0.25, 0.25])}
    with pytest.raises(ValueError, match=message):
        ca.evolve([0, 1], rule, inputs={name: maps[name] for name in rule.inputs})


@pytest.mark.parametrize(
    "step",
    [
        lambda x: np.where(x > 0, 1 // x, 0),
        lambda x: (x > 0) & (1 // x == 1),
        lambda x: ~((x == 0) | (1 // x == 0)),
    ],
)
def test_a_guarded_fault_is_none(step):
    rule = ca.Rule.from_step(step, ndim=1)
    assert_same(ca.evolve([0, 1], rule), [0, 1])
    assert not has_checks(rule)


def test_cells_outside_the_grid_and_frozen_ones_cannot_go_wrong(backend, form):
    rule = ca.Rule.from_step(lambda x: 1 // x)
    cells = backend.asarray(np.ones((3, 5, 45)))
    assert_same(ca.evolve(cells, rule, 9, boundary="fixed"), cells)
    cells = backend.asarray(soup((3, 5, 45)))
    assert_same(ca.evolve(cells, rule, 9, frozen=cells == 0), cells)


@pytest.mark.parametrize(
    "name", ["ising", "sir", "nasch", "sandpile", "langton's ant", "toom", "gkl"]
)
def test_the_built_in_models_are_proved_sound(name):
    assert not has_checks(ca.rule(name))


def test_the_generation_may_pass_32_bits_in_a_remainder_alone():
    options = {"generation": 2**40 + 1}
    by_thirds = ca.Rule.from_step(lambda x, generation: (generation + 1) % 3, states=3, ndim=1)
    assert ca.evolve([0], by_thirds, **options) == (2**40 + 2) % 3
    with pytest.raises(ValueError, match="generation does not fit"):
        ca.evolve([0], ca.Rule.from_step(lambda x, generation: generation > 9, ndim=1), **options)


@pytest.mark.parametrize("run", [ca.evolve, ca.history])
def test_under_jit_the_error_comes_when_the_code_runs(run):
    jax = pytest.importorskip("jax")
    compiled = jax.jit(lambda cells: run(cells, COUNTING, 45))
    scaling = ca.Rule.from_step(lambda x, a: x * a, states=4, ndim=1)
    assert jax.vmap(lambda a: run([1], scaling, 1, inputs={"a": a}))(np.arange(4)).max() == 3
    assert compiled(one_seed((4, 4), (1, 1))).max() == 46
    with pytest.raises(Exception, match=r"test_faults.py, line \d+"):
        jax.block_until_ready(compiled(9 * one_seed((4, 4), (1, 1))))
