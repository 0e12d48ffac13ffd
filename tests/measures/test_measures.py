from collections import Counter
from math import log2

import numpy as np
import pytest

import cagpu as ca
from cagpu.evolution import pacing
from tests.grids import GLIDER, assert_same, grid, naive_life, soup

m = ca.measures
STRIPES = grid("0101 0101")


def test_values_worked_out_by_hand(backend):
    stripes, many = backend.asarray(STRIPES), backend.asarray(np.arange(16).reshape(4, 4))
    assert (m.density(stripes), m.population(many), m.activity(stripes, 1 - STRIPES)) == (
        0.5,
        15,
        1,
    )
    assert (
        m.entropy(stripes),
        m.entropy(many),
        m.block_entropy(stripes),
        m.block_entropy(many, 3),
    ) == (1, 4, 1, 4)
    assert (m.mean_information_gain(stripes), m.mutual_information(many)) == (0, 4)
    row = backend.asarray([0, 0, 1, 1])  # all four pairs occur once
    assert (
        m.mean_information_gain(row, 1),
        m.mutual_information(row),
        m.mutual_information(row, offset=2),
    ) == (1, 0, 1)
    assert m.mutual_information(row, [5, 5, 11, 11]) == 1
    assert_same(
        m.bounding_box(backend.asarray([np.pad(GLIDER, [(1, 2), (3, 0)]), np.zeros((6, 6))])),
        [[[1, 4], [3, 6]], [[0, 0], [0, 0]]],
    )


@pytest.mark.parametrize(("states", "size"), [(2, 3), (12, 2), (12, 3), (256, 2)])
def test_block_entropy_of_a_batch_matches_counting(backend, states, size):
    cells = soup((3, 9, 10), states) * (soup((3, 9, 10), 3, 1) == 0)
    for member, value in zip(
        cells, m.block_entropy(backend.asarray(cells), size).tolist(), strict=True
    ):
        blocks = Counter(
            np.roll(member, (-i, -j), (0, 1))[:size, :size].tobytes()
            for i in range(9)
            for j in range(10)
        )
        assert value == pytest.approx(sum(n / 90 * log2(90 / n) for n in blocks.values()))


def test_noise_does_not_compress_and_order_does():
    assert m.compressed_size(soup((64, 64))) in range(512, 530)
    assert m.compressed_size(np.tile(STRIPES, (32, 16))) < 20


def test_a_few_cells_do_not_top_a_ranking_by_symmetry(backend):
    noise, block = soup((64, 64)), np.pad(np.ones((2, 2), np.uint8), (0, 62))
    mirrored = np.vstack([noise[:32], noise[31::-1, ::-1]])
    values = ca.to_numpy(m.symmetry(backend.asarray([0 * noise, block, noise, mirrored])))
    assert values[0] == 0 < values[1] < values[2] < 0.1
    assert values[3] == pytest.approx(0.5**0.5, abs=0.01)


@pytest.mark.parametrize(
    ("rule", "share"),
    [
        (110, 5 / 8),
        ("life", 140 / 512),
        ("B2-a/S", 20 / 512),
        ("wireworld", 3 / 4),
        ("cyclic,states=3", 2 / 3),
        ("hpp", 0.5),
        ("majority,r=30", 0.5),
    ],
)
def test_langtons_lambda(rule, share):
    assert m.langtons_lambda(rule) == pytest.approx(share)


def test_langtons_lambda_of_a_tree(golly_rules):
    cells = soup((500, 500), 10)
    assert m.langtons_lambda("Tempesti") == pytest.approx(
        m.density(ca.evolve(cells, "Tempesti")), abs=0.003
    )


def test_damage_spreads_as_rule_90_does_whatever_the_noise():
    assert_same(m.damage(soup(64), [90, "W90,noise=0.3", 0], 7), [8 / 64, 8 / 64, 0])


def test_periods_with_displacement_and_transient(backend):
    names = ("glider", "blinker", "lwss", "diehard", "r-pentomino")
    cells = backend.asarray([ca.read_pattern(name).place((64, 80)) for name in names])
    found = m.period(cells, "life", 140, longest=5)
    assert_same(found.period, [4, 2, 4, 1, np.nan])
    assert_same(found.displacement, [[1, 1], [0, 0], [0, -2], [0, 0], [np.nan] * 2])
    assert_same(found.transient, [0, 0, 0, 130, np.nan])


def test_periods_on_other_boundaries_and_for_lists():
    assert (
        m.period(ca.read_pattern("diehard").cells, "life", 200, boundary="unbounded").transient
        == 130
    )
    assert m.period(np.pad(GLIDER, (0, 3)), "life", boundary="fixed").period == 1
    found = m.period(soup(31), [240, 51, 0], 3)
    assert (found.period.tolist(), found.displacement.tolist(), found.transient.tolist()) == (
        [1, 2, 1],
        [[1], [0], [0]],
        [0, 0, 1],
    )
    assert m.period(np.pad([[1]], (0, 7)), "hpp") == m.Cycle(2, (2, 2), 0)


def test_a_simulation_records_measures(backend):
    cells = soup((3, 12, 12))
    sim = ca.Simulation(backend.asarray(cells), "life")
    values = sim.record(
        {"density": "density", "change": "activity", "corner": lambda g: g[0, 0]}, 61, every=2
    )
    frames = np.array([naive_life(cells, steps) for steps in range(0, 61, 2)])
    assert (values["generation"].tolist(), sim.generation) == (list(range(0, 61, 2)), 61)
    np.testing.assert_allclose(values["density"], frames.mean(axis=(2, 3)), rtol=1e-6)
    np.testing.assert_allclose(
        values["change"][1:], (frames[1:] != frames[:-1]).mean(axis=(2, 3)), rtol=1e-6
    )
    assert_same(values["corner"], frames[:, :, 0, 0])


def test_recording_on_the_plane():
    sim = ca.Simulation.from_pattern(ca.read_pattern("gosper-gun"))
    assert sim.record("population", 300, every=30)["population"].tolist() == list(range(36, 87, 5))


@pytest.mark.parametrize("condition", ["extinct", "still", "cycling"])
def test_times_of_each_member_match_a_python_loop(backend, condition):
    cells, times = soup((40, 6, 7)), []
    for member in cells:
        frames = [each.tobytes() for each in ca.history(member, "life", 90)]
        earlier = {
            "extinct": [[bytes(42)]] * 91,
            "still": [[], *zip(frames)],
            "cycling": [frames[:t] for t in range(91)],
        }
        times.append(next((t for t in range(91) if frames[t] in earlier[condition][t]), np.nan))
    assert_same(ca.Simulation(backend.asarray(cells), "life").advance_until(condition, 90), times)


def test_a_simulation_stops_where_its_condition_is_met():
    sim = ca.Simulation.from_pattern(ca.read_pattern("diehard"))
    assert (sim.advance_until("extinct"), sim.generation, sim.population()) == (130, 130, 0)
    sim = ca.Simulation([[1, 1, 1], [0, 1, 0]], "life", "unbounded", origin=(-7, 30))
    assert (sim.advance_until("cycling"), sim.generation, sim.shape) == (11, 11, (7, 7))
    assert np.isnan(ca.Simulation(GLIDER, "life", "unbounded").advance_until("cycling", 700))


@pytest.mark.parametrize("column", [3, 30])
def test_a_moving_ship_is_neither_still_nor_back_early(column):
    ship = np.pad([[1, 1], [2, 2]], [(5, 57), (column, 62 - column)])
    assert np.isnan(ca.Simulation(ship, "brian's brain").advance_until("still", 200))
    assert ca.Simulation(ship, "brian's brain").advance_until("cycling", 200) == 64


@pytest.mark.parametrize("condition", ["still", "cycling"])
def test_a_rules_time_does_not_depend_on_its_list(condition):
    cells = np.pad(grid("## #."), 3)
    assert ca.Simulation(cells, ["life", "critters"]).advance_until(condition, 9)[0] == 2


def test_a_rules_period_does_not_depend_on_its_list():
    cells = np.pad(grid("###. #..."), 3)  # a beehive from generation 3
    for rules in (["life"], ["life", "critters"]):
        found = [m.period(cells, rules, steps).period[0] for steps in (1, 2, 3)]
        assert_same(found, [np.nan, np.nan, 1])
        table = ca.sweep(rules, (8, 10), 1, start=np.ones((1, 4)), measures="period")
        assert np.isnan(table.period[0])


def test_on_the_plane_a_grid_is_measured_in_its_own_box():
    cells = np.array([np.pad(GLIDER, (0, 5)), np.pad(np.ones((2, 2)), 3)])
    values = ca.Simulation(cells, "life", "unbounded").record("density", 8, every=4)
    assert_same(values["density"], [[5 / 9, 1]] * 3)


def test_the_period_of_a_pattern_is_on_its_own_topology():
    glider = ca.read_pattern("glider")
    assert m.period(glider, "life") == m.period(glider) == m.Cycle(4, (1, 1), 0)
    assert m.period(ca.read_pattern("glider", rule="life:P8,8")).period == 1
    with pytest.raises(TypeError, match="from_pattern") as error:
        m.damage(glider, "life")
    assert ".cells" not in str(error.value)


@pytest.mark.parametrize("steps", range(4))
def test_the_period_of_a_pattern_keeps_the_phase_of_its_blocks(steps):
    sim = ca.Simulation([[1]], "hpp", "unbounded", origin=(1, 0)).advance(steps)
    assert m.period(sim.to_pattern(), steps=5) == m.Cycle(2, (-2, 2), 0)


def test_a_measure_sees_the_simulation_at_its_own_frame():
    sim = ca.Simulation(soup((8, 8)), "life")
    values = sim.record({"now": lambda _: sim.generation}, 20, every=2)
    assert values["now"].tolist() == list(range(0, 21, 2))
    with pytest.raises(ValueError, match="'generation' is already"):
        sim.record({"generation": np.sum}, 2)


def test_watching_can_be_quiet(monkeypatch, capsys):
    monkeypatch.setattr(pacing, "BAR_AFTER", 0)
    monkeypatch.setattr(pacing, "STRETCH", 0)
    sim = ca.Simulation(soup((8, 8)), "life")
    for progress in (False, True):
        sim.record("density", 3, progress=progress)
        assert bool(capsys.readouterr().err) == progress
        sim.advance_until("extinct", 3, progress=progress)
        assert bool(capsys.readouterr().err) == progress


@pytest.mark.parametrize("side", [64, 65])
def test_grids_are_counted_alike_on_both_sides_of_the_size_for_a_kernel(backend, side):
    cells = soup((side, side), 3)
    shares = np.unique(cells, return_counts=True)[1] / cells.size
    assert ca.measures.population(backend.asarray(cells)) == np.count_nonzero(cells)
    entropy = ca.measures.entropy(backend.asarray(cells))
    assert entropy == pytest.approx(-(shares * np.log2(shares)).sum())
