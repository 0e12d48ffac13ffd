"""Models against what is published about them, and against plain loops."""

import numpy as np
import pytest
from scipy import ndimage, stats

import cagpu as ca
from bench.models import game, life
from cagpu.rules import models
from tests import golly
from tests.grids import PAD_MODES, assert_same, naive_life, soup
from tests.steps.calling import called


def test_the_magnet_has_onsagers_magnetisation():
    sim = ca.Simulation(np.ones((256, 256)), "ising,T=2", seed=1).advance(1000)
    magnetisation = 2 * sim.record("density", 4000, every=10)["density"].mean() - 1
    assert magnetisation == pytest.approx((1 - np.sinh(1) ** -4) ** (1 / 8), abs=0.002)


def test_traffic_keeps_its_cars_and_has_the_known_flow():
    road = (np.random.default_rng(0).permutation(20_000) < 3000).astype(np.uint8)
    frames = ca.history(ca.evolve(road, "nasch", 3000, seed=1), "nasch", 2000, every=10, seed=2)
    assert set(np.count_nonzero(frames, axis=1)) == {3000}
    assert (frames - (frames > 0)).mean() == pytest.approx(0.501, abs=0.005)


def test_traffic_without_dawdling_goes_car_by_car(backend):
    road = soup(300, 7) * (soup(300, 4, seed=1) == 0)
    places = np.flatnonzero(road)
    speeds = np.minimum(np.minimum(road[places], 5), (np.roll(places, -1) - places - 1) % 300)
    expected = np.zeros(300, int)
    expected[(places + speeds) % 300] = speeds + 1
    assert_same(ca.evolve(backend.asarray(road), "nasch,p=0"), expected)


def test_nowak_and_mays_game_keeps_its_share_of_cooperators():
    sim = ca.Simulation.random((400, 400), ca.Rule.from_step(game), 0.9, seed=1).advance(300)
    assert sim.record("density", 200)["density"].mean() == pytest.approx(0.318, abs=0.01)


@pytest.mark.parametrize(
    "beta", [0.2, np.linspace(0, 0.4, 32 * 64).reshape(32, 64)], ids=["number", "map"]
)
def test_an_epidemic_is_its_function(backend, beta):
    cells, inputs = soup((32, 64), 3), {"beta": beta}
    expected = called(
        models.sir, cells, "fixed", inputs=inputs, seed=3, by_planes=not np.ndim(beta)
    )
    new = ca.evolve(backend.asarray(cells), "sir", boundary="fixed", inputs=inputs, seed=3)
    assert_same(new, expected)


def test_a_sandpile_settles_as_when_cells_topple_one_by_one(backend):
    pile = np.zeros((17, 17), int)
    pile[8, 8], pile[3, 2] = 255, 200
    settled = ca.evolve(backend.asarray(pile[1:-1, 1:-1]), "sandpile", 400, boundary="fixed")
    while len(high := np.argwhere(pile[1:-1, 1:-1] >= 4) + 1):
        row, column = high[0]
        pile[row, column] -= 4
        pile[[row - 1, row + 1, row, row], [column, column, column - 1, column + 1]] += 1
    assert_same(settled, pile[1:-1, 1:-1])


def test_the_ant_builds_its_highway():
    place, heading, black = 0j, 1j, set()
    for _ in range(11_000):
        heading *= 1j if place in black else -1j
        black ^= {place}
        place += heading
    sim = ca.Simulation([[2]], "Langton's ant", "unbounded").advance(11_000)
    rows, columns = (np.argwhere((sim.grid == 1) | (sim.grid >= 6)) + sim.origin).T
    assert set(columns - 1j * rows) == black
    ant = np.argwhere(sim.grid >= 2) + sim.origin
    assert_same(abs(np.argwhere(sim.advance(104).grid >= 2) + sim.origin - ant), [[2, 2]])


@pytest.mark.skipif(not golly.INSTALLED, reason="Golly is not installed")
def test_the_ant_is_gollys_also_where_ants_meet():
    theirs = ca.rule(golly.HOME / "Rules" / "Langtons-Ant.rule")
    cells = soup((200, 200), 10)
    assert_same(ca.evolve(cells, "langton's ant", 3), ca.evolve(cells, theirs, 3))


@pytest.mark.parametrize(
    ("critical", "p2"), [(0.7055, lambda p: p), (0.6447, lambda p: p * (2 - p))]
)
def test_percolation_from_one_seed_has_its_threshold(critical, p2):
    """At the threshold, the share that survives falls as the steps to the power -0.159."""
    exponents = []
    for p in (critical - 0.015, critical, critical + 0.015):
        rule = f"domany-kinzel,p1={p},p2={p2(p)}"
        sim = ca.Simulation(np.ones((3000, 1)), rule, "unbounded", seed=1)
        early, late = (sim.record("population", [50, 500])["population"] > 0).mean(axis=1)
        exponents.append(np.log10(early / late))
    assert exponents[0] > 0.25 > exponents[1] > 0.1 > exponents[2]
    assert exponents[1] == pytest.approx(0.159, abs=0.025)


def test_toom_erodes_an_island_and_gkl_finds_the_majority():
    assert not ca.evolve(np.pad(np.ones((9, 9)), 5), "toom", 17).any()
    rows = ca.random_grid((300, 149), seed=1)
    is_right = (ca.evolve(rows, "gkl", 300) == (rows.sum(axis=1) > 74)[:, None]).all(axis=1)
    assert is_right.mean() == pytest.approx(0.816, abs=0.06)


def test_life_by_rolls_is_life_with_all_that_a_rule_can_do(backend, form):
    rule, cells = ca.Rule.from_step(life), soup((3, 12, 70))
    assert_same(ca.evolve(backend.asarray(cells), rule, 9), naive_life(cells, 9))
    for change in (ca.Rule.second_order, lambda each: each.with_noise(0.1)):
        own, built_in = (ca.evolve(cells, change(r), 5, seed=1) for r in (rule, ca.rule("life")))
        assert_same(own, built_in)


@pytest.mark.parametrize("name", ["life", "toom", "gkl", "W110", "wireworld", "langton's ant"])
def test_a_table_makes_the_rule_again(name):
    rule = ca.rule(name)
    cells = soup((9, 40), rule.states)
    again = ca.Rule.from_table(rule.offsets, rule.table, rule.states)
    assert_same(ca.evolve(cells, again, 3), ca.evolve(cells, rule, 3))
    assert ca.rule(str(rule)) == rule


def test_a_table_leads_to_a_notation_and_a_lambda():
    rule = ca.Rule.from_step(life)
    assert str(ca.Rule.from_table(rule.offsets, rule.table)) == "B3/S23"
    assert ca.measures.langtons_lambda(rule) == 140 / 512


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ("sir", "random"),
        ("sandpile", "patterns are more"),
        ("critters", "blocks"),
        (ca.Rule.from_step(lambda x, a: x * a), "input a has no default"),
        (ca.Rule.from_step(lambda x, position: position[0] % 2), "from cell to cell"),
    ],
    ids=str,
)
def test_some_rules_have_no_table(rule, reason):
    with pytest.raises(ValueError, match=reason):
        _ = ca.rule(rule).table


def test_whole_and_normal_draws_have_their_distributions(backend):
    def draws(step, states):
        rule = ca.Rule.from_step(step, states=states, ndim=1)
        return np.bincount(ca.to_numpy(ca.evolve(backend.asarray(np.zeros(60_000)), rule, seed=1)))

    for count in (3, 100):
        counts = draws(lambda x, rng, n=count: rng.integers(n, size=x.shape), count)
        assert len(counts) == count
        assert stats.chisquare(counts).pvalue > 0.001
    counts = draws(lambda x, rng: np.clip(rng.normal(4, 1.5, x.shape), 0, 8).astype(int), 9)
    shares = np.diff([0, *stats.norm(4, 1.5).cdf(np.arange(1, 9)), 1])
    assert stats.chisquare(counts, shares * 60_000).pvalue > 0.001


@pytest.mark.parametrize(
    "function", [np.exp, np.log, np.sqrt, np.sin, np.tanh, np.arctan, np.floor, np.sign, np.cbrt]
)
def test_real_functions_of_a_map_agree_within_rounding(backend, function):
    values = np.random.default_rng(0).uniform(0.01, 20, 200).astype(np.float32)

    def is_close(x, value, expected):
        return abs(function(value) - expected) <= 1e-6 * (abs(expected) + 0.1)

    inputs = {
        "value": values,
        "expected": function(values.astype(float)) + (np.arange(200) == 7) * 1e5,
    }
    new = ca.evolve(
        backend.asarray(np.zeros(200)), ca.Rule.from_step(is_close, ndim=1), inputs=inputs
    )
    assert_same(new, np.arange(200) != 7)


@pytest.mark.parametrize(
    ("name", "radius", "shape"),
    [("moore", 30, (2, 20, 90)), ("vonneumann", 14, (33, 70)), ("circular", 13, (9, 40))],
)
def test_sums_of_any_radius_are_scipys(backend, name, radius, shape):
    cells = soup(shape, 3)
    rows, columns = abs(np.indices((2 * radius + 1,) * 2) - radius)
    distances = {
        "moore": np.maximum(rows, columns),
        "vonneumann": rows + columns,
        "circular": np.hypot(rows, columns).round(),
    }
    kernel = ((distances[name] <= radius) & (distances[name] > 0)).astype(int)

    def sums(boundary):
        margins = [(0, 0)] * (cells.ndim - 2) + [(radius, radius)] * 2
        padded = np.pad(cells.astype(int), margins, PAD_MODES[boundary])
        return ndimage.correlate(padded, kernel, axes=(-2, -1))[..., radius:-radius, radius:-radius]

    assert_same(ca.neighbour_sum(backend.asarray(cells), name, radius), sums("periodic"))
    rule = ca.Rule.from_step(lambda x: ca.neighbour_sum(x, name, radius) % 251, states=251)
    for boundary in ("periodic", "fixed", "reflect"):
        assert_same(
            ca.evolve(backend.asarray(cells), rule, boundary=boundary), sums(boundary) % 251
        )


@pytest.mark.parametrize("shape", [(3000,), (900, 300), (30, 9, 40)])
def test_wide_sums_last_through_steps_tiles_and_dimensions(backend, shape):
    def step(x):
        return (
            (ca.neighbour_sum(x == 1, radius=(0, 40, 13, 5)[x.ndim], ndim=x.ndim) + x * 77)
            % 200
            % 3
        )

    cells = expected = soup(shape, 3)
    for _ in range(5):
        expected = step(expected.astype(np.int32))
    rule = ca.Rule.from_step(step, states=3, ndim=len(shape))
    assert_same(ca.evolve(backend.asarray(cells), rule, 5), expected)


def test_real_weights_on_plain_arrays_are_scipys(backend):
    chance = np.random.default_rng(0)
    cells, weights = chance.random((7, 9)), chance.normal(size=(3, 5)).round(1)
    total = ca.to_numpy(ca.neighbour_sum(backend.asarray(cells), weights))
    np.testing.assert_allclose(total, ndimage.correlate(cells, weights, mode="wrap"), atol=1e-5)


def test_a_wide_rule_is_equal_however_it_was_made(tmp_path):
    kernel = np.ones((61, 61), int)
    kernel[0, 1] = 2
    rule = ca.Rule.from_sums(kernel, [np.arange(kernel.sum() + 1) % 3 == 0] * 2)
    sim = ca.Simulation(soup((70, 70)), rule)
    sim.save(tmp_path / "run")
    loaded = ca.Simulation.load(tmp_path / "run")
    assert {loaded.rule} == {rule}
    total = ndimage.correlate(soup((70, 70)).astype(int), kernel, mode="wrap")
    assert_same(loaded.advance(1).grid, total % 3 == 0)
