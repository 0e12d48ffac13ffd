"""Inputs in each way of running a rule."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cagpu as ca
from cagpu.cli import main
from tests.grids import assert_same, in_forms, neighbour, soup

CELLS = soup((6, 40), 3)
BETA = np.random.default_rng(1).random(CELLS.shape)


def above(x, level, shift=0):
    return ca.neighbour_sum(x) + shift > level


ABOVE = ca.Rule.from_step(above)


@in_forms("rows", "batch", "bytes")
def test_numbers_maps_and_scans_broadcast(backend, form):
    cells = soup((2, 3, 5, 37))
    for level in (
        3,
        3.5,
        np.int8(4),
        soup((5, 37), 8),
        soup((1, 37), 8),
        soup((3, 1, 1), 8),
        soup((2, 1, 5, 37), 8),
    ):
        new = ca.evolve(backend.asarray(cells), ABOVE, inputs={"level": level})
        assert_same(new, above(cells, level))
    on_device = backend.asarray(level)
    assert_same(ca.evolve(backend.asarray(cells), ABOVE, inputs={"level": on_device}), new)


def test_a_scan_and_a_list_of_rules_equal_single_runs(backend):
    cells, temperatures = soup((8, 40)), [1.0, 2.5, 9.0]
    rules = [f"ising,T={each}" for each in temperatures]
    singles = [ca.evolve(cells, "ising", 9, inputs={"T": each}, seed=1) for each in temperatures]
    assert_same(ca.evolve(backend.asarray(cells), rules, 9, seed=1), singles)
    scan = {"T": np.reshape(temperatures, (3, 1, 1))}
    assert_same(ca.evolve(backend.asarray(cells), ["ising"] * 3, 9, inputs=scan, seed=1), singles)


def test_tables_and_weights_keep_their_shapes(backend):
    def step(x, weights, table):
        return table[ca.neighbour_sum(x, weights * 2) // 2 % 5]

    inputs = {"weights": np.array([[1, 0, -2, 0, 7]]), "table": [2, 0, 1, 1, 0]}
    total = neighbour(CELLS, (0, -2)) - 2 * neighbour(CELLS, (0, 0)) + 7 * neighbour(CELLS, (0, 2))
    new = ca.evolve(backend.asarray(CELLS), ca.Rule.from_step(step, states=3), inputs=inputs)
    assert_same(new, np.array(inputs["table"])[total % 5])


def test_the_plane_makes_room_for_weights_that_a_run_is_given():
    rule = ca.Rule.from_step(lambda x, weights: ca.neighbour_sum(x, weights), ndim=1)
    sim = ca.Simulation([1], rule, "unbounded", inputs={"weights": np.arange(81) == 0})
    assert sim.advance(100).origin == (4000,)


@pytest.mark.parametrize(
    ("rule", "inputs", "message"),
    [
        (ABOVE, None, r"level has no default.*inputs=\{'level'"),
        (ABOVE, {"levl": 1}, "'levl'.*level, shift"),
        (ABOVE, {"level": np.ones(40)}, r"level has shape \(40,\).*\(6, 40\)"),
        (ABOVE, {"level": np.ones((2, 6, 40))}, "must broadcast"),
        (ABOVE, {"level": "high"}, "give a number or an array"),
        (ABOVE, {"level": np.full((6, 40), 2**40)}, "does not fit 32 bits"),
        (ABOVE, [1], "give a mapping"),
        ("sir", {"beta": 7}, "beta holds 7; give 0 to 1"),
        ("ising", {"T": np.full((6, 40), np.nan)}, "T holds nan"),
        ("life", {"level": 1}, "takes no inputs"),
        ("nasch", {"vmax": 1}, "fixed when the step was traced.*partial"),
        ("ising", {"generation": 1}, "generation="),
    ],
)
def test_bad_inputs_are_refused(rule, inputs, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ca.evolve(CELLS > 0, rule, inputs=inputs)


def test_the_plane_refuses_maps_and_what_may_fill_it():
    with pytest.raises(ValueError, match="needs a finite grid"):
        ca.Simulation(CELLS, "sir", "unbounded", inputs={"beta": BETA})
    with pytest.raises(ValueError, match="may bring life to empty space"):
        ca.Simulation([[1]], "ising", "unbounded")


def test_a_step_that_reads_the_time_and_the_place_runs_on_the_plane(backend):
    def step(x, generation, position):
        return np.where(generation < 300, np.roll(x, 1), x) * (position[0] < 250)

    rule, cells = ca.Rule.from_step(step, ndim=1), backend.asarray(np.arange(200) % 199 == 0)
    sim = ca.Simulation(cells, rule, "unbounded", origin=(-120,)).advance(400)
    assert (sim.origin, sim.population()) == ((180,), 1)


def test_a_simulation_copies_its_inputs_and_takes_new_ones(backend):
    beta = BETA.copy()
    sim = ca.Simulation(backend.asarray(CELLS), "sir", seed=1, inputs={"beta": beta})
    beta[:] = 0
    sim.inputs["gamma"] = 0.5
    half = ca.evolve(CELLS, "sir", 2, seed=1, inputs={"beta": BETA, "gamma": 0.5})
    assert_same(sim.advance(2).grid, half)
    with pytest.raises(ValueError, match="read-only"):
        sim.inputs["beta"][0] = 0
    with pytest.raises(ValueError, match="has shape"):
        sim.inputs = {"beta": np.ones(3)}
    assert sim.inputs["gamma"] == 0.5
    sim.inputs = {"beta": 0.9}
    expected = ca.evolve(half, "sir,beta=0.9", 2, seed=1, generation=2)
    assert_same(sim.advance(2).grid, expected)


def test_checkpoints_and_copies_keep_rule_and_inputs(backend, tmp_path):
    def step(x, rng, beta, scale, table=np.array([1, 2, 0])):  # noqa: B008
        return np.where(rng.random(x.shape) < beta * scale, table[x], x)

    rule, inputs = ca.Rule.from_step(step, states=3), {"beta": BETA, "scale": np.float32(0.7)}
    sim = ca.Simulation(backend.asarray(CELLS), rule, seed=1, inputs=inputs).advance(2)
    sim.save(tmp_path / "run")
    loaded = ca.Simulation.load(tmp_path / "run", backend.name)
    assert loaded.rule == rule
    for each in (loaded, copy.deepcopy(sim), pickle.loads(pickle.dumps(sim))):
        assert_same(each.advance(3).grid, ca.evolve(CELLS, rule, 5, seed=1, inputs=inputs))


def test_a_file_cannot_name_another_function_of_numpy(tmp_path, monkeypatch):
    sim = ca.Simulation([0, 1], ca.Rule.from_step(lambda x: np.sign(x), ndim=1))
    graph = sim.rule.update.graph
    nodes = [node._replace(detail="load") if node.op == "ufunc" else node for node in graph.nodes]
    monkeypatch.setattr(graph, "nodes", tuple(nodes))
    sim.save(tmp_path / "run")
    with pytest.raises(ValueError, match="unknown operation"):
        ca.Simulation.load(tmp_path / "run")


def test_inputs_may_be_traced():
    jax = pytest.importorskip("jax")

    def run(beta, gamma):
        return ca.evolve(
            CELLS, "sir", 3, boundary="fixed", seed=1, inputs={"beta": beta, "gamma": gamma}
        )

    assert_same(jax.jit(run)(BETA, 0.25), run(BETA, 0.25))
    gammas = np.array([0.125, 0.5])
    assert_same(jax.vmap(lambda gamma: run(0.3, gamma))(gammas), [run(0.3, g) for g in gammas])
    levels = soup((6, 40), 8).astype(np.int32)
    count = jax.jit(lambda n, m: ca.evolve(CELLS > 0, ABOVE, inputs={"level": n, "shift": m}))
    assert_same(count(levels, -2), above(CELLS > 0, levels, -2))


def test_members_that_are_set_aside_keep_their_inputs(monkeypatch):
    monkeypatch.setattr("cagpu.measures.waiting._LEAST_WORK_TO_SAVE", 0)
    rule = ca.Rule.from_step(lambda x, loss, floor: np.maximum(x - loss, floor), states=200, ndim=1)
    inputs = {"loss": np.array([[50], [40], [1], [30]]), "floor": soup((4, 9), 3)}
    sim = ca.Simulation(np.full((4, 9), 199), rule, inputs=inputs)
    assert_same(sim.advance_until("still", 500), [5, 6, 200, 8])
    assert_same(sim.grid, inputs["floor"])


def test_a_rule_that_reads_its_place_has_no_ships_and_one_that_reads_the_time_no_cycles():
    def until_a_wall(x, wall):
        return np.roll(x, 1) & ~wall

    rule, cells = ca.Rule.from_step(until_a_wall, ndim=1), np.arange(20) == 0
    options = {"steps": 1, "longest": 30}
    assert ca.measures.period(cells, rule, inputs={"wall": False}, **options).period == 1
    assert np.isnan(
        ca.measures.period(cells, rule, inputs={"wall": np.arange(20) == 15}, **options).period
    )
    later = ca.Rule.from_step(lambda x, generation: x | (generation > 50), ndim=1)
    with pytest.raises(ValueError, match="generation"):
        ca.measures.period(cells, later)
    with pytest.raises(ValueError, match="generation"):
        ca.Simulation(cells, later).advance_until("still")


SWEEP = {"rules": ["sir", "life"], "shape": CELLS.shape, "steps": 4, "seeds": (1, 2)}


@pytest.mark.parametrize("betas", [[0.05, 0.2], [BETA, BETA / 9]], ids=["numbers", "maps"])
def test_each_row_of_a_sweep_is_its_single_run(backend, betas):
    measures = {"infected": lambda grid: (grid == 1).sum()}
    inputs = {"beta": betas, "gamma": [0, 0.25, 0.5]}
    table = ca.sweep(**SWEEP, inputs=inputs, measures=measures, backend=backend.name)
    assert len(table) == 2 * 2 * 3 * 2
    for row in table[table.rule != "B3/S23"].itertuples():
        own = {"beta": betas[row.beta] if betas[0] is BETA else row.beta, "gamma": row.gamma}
        cells = ca.random_grid(CELLS.shape, states=3, seed=row.seed)
        assert row.infected == (ca.evolve(cells, "sir", 4, seed=row.seed, inputs=own) == 1).sum()


def test_a_sweep_runs_through_weights_of_any_sizes():
    rule = ca.Rule.from_step(lambda x, k, n: ca.neighbour_sum(x, k) >= n, ndim=1)
    kernels = [[1, 1, 1], [1, 0, 1], [1, 1, 0, 1, 1]]
    table = ca.sweep(rule, 300, 1, inputs={"n": [1, 2], "k": kernels}, measures="population")
    cells = ca.random_grid(300, seed=0)
    expected = [(ca.neighbour_sum(cells, k) >= n).sum() for n in (1, 2) for k in kernels]
    assert table.population.tolist() == expected


def test_a_pattern_has_the_numbers_that_its_run_was_given():
    sim = ca.Simulation(CELLS > 0, "ising,noise=0.1", inputs={"T": 1})
    assert sim.to_pattern().rule == ca.rule("ising,T=1,noise=0.1")


def test_a_folder_knows_its_inputs_and_a_gallery_repeats_them(tmp_path):
    inputs = {"beta": BETA / 9, "gamma": [0.1, 0.9]}
    table = ca.sweep(**SWEEP, inputs=inputs, out=tmp_path)
    assert_frame_equal(ca.sweep(**SWEEP, inputs=inputs, out=tmp_path), table)
    for other in ({**inputs, "beta": BETA / 8}, {**inputs, "gamma": [0.1, 0.8]}, None):
        with pytest.raises(ValueError, match="other inputs"):
            ca.sweep(**SWEEP, inputs=other, out=tmp_path)
    stored = pd.read_parquet(tmp_path)
    with pytest.raises(ValueError, match="pass the same inputs="):
        ca.sweep_gallery(stored, "density")
    picture = ca.sweep_gallery(stored, "density", count=1, inputs=inputs).images[0].get_array()
    assert picture.any(axis=-1).mean() == table.density.max()


def test_a_sweep_refuses_bad_inputs_at_once():
    with pytest.raises(ValueError, match="For an axis of the sweep, give a list"):
        ca.sweep("ising", (8, 8), 1, inputs={"T": np.linspace(1, 3, 5)})
    with pytest.raises(ValueError, match="level has no default"):
        ca.sweep(ABOVE, (8, 8), 1)


def test_the_command_line_takes_numbers_and_maps(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savetxt("beta.csv", BETA, delimiter=",")
    start = ["run", "--random", "6x40", "--rule", "sir", "--seed", "1", "--steps", "3"]
    given = ["--input", "beta=beta.csv", "--input", "gamma=0.5", "--checkpoint", "run.npz"]
    assert main([*start, *given, "--out", "last.npy"]) == 0
    cells = ca.random_grid(CELLS.shape, states=3, seed=1)
    expected = ca.evolve(cells, "sir,gamma=0.5", 3, seed=1, inputs={"beta": BETA})
    assert_same(np.load("last.npy"), expected)
    assert main([*start, *given[2:]]) == 2
    assert "its --input was" in capsys.readouterr().err

    text = 'rules = "sir"\nshape = "6x40"\nsteps = 3\ninputs = { beta = "beta.csv", gamma = [0.5] }'
    (tmp_path / "maps.toml").write_text(text + "\nseeds = [1]")
    assert main(["sweep", "maps.toml"]) == 0
    assert pd.read_parquet("maps").density.item() == (expected > 0).mean()
