import numpy as np
import pytest

import cagpu as ca
from cagpu.evolution import pacing
from cagpu_backends.dispatch import backend_named
from tests.grids import COMPILED, assert_same, grid, in_forms, naive_life, soup


def test_glider_crosses_the_corner_of_a_torus(backend, form):
    before = grid(""".....
                     .....
                     ...#.
                     ....#
                     ..###""")
    assert_same(ca.evolve(backend.asarray(before), "life", 4), np.roll(before, (1, 1), (0, 1)))


def test_rule_30_has_its_known_centre_column(backend, form):
    frames = ca.history(backend.asarray(np.arange(41) == 20), 30, 15)
    assert "".join(map(str, ca.to_numpy(frames)[:, 20])) == "1101110011000101"


def test_b0_gives_true_states():
    assert_same(ca.history(np.zeros((1, 1)), "B0/S", 3).ravel(), [0, 1, 0, 1])


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.int32, np.float16, np.float32])
def test_any_type_of_whole_numbers_is_a_grid(backend, dtype):
    cells = soup((40, 6)).T
    given = backend.asarray(cells.astype(dtype))
    assert_same(ca.evolve(given, "life", 9), naive_life(cells, 9))
    assert_same(given, cells)


def test_a_result_never_shares_memory_with_its_input(form):
    cells = soup((4, 4))
    assert not np.shares_memory(ca.evolve(cells, "life", 0), cells)


def test_rules_of_a_list_run_as_they_do_alone(backend, form):
    rules = ["B3/S23", "/2/3", "B36/S23", "life,noise=0.2", "B2/S3V", "12/34/3", "B3/S2,noise=0.4"]
    cells = soup((2, 6, 35))
    expected = np.stack([ca.history(cells, rule, 10, every=5, seed=2) for rule in rules], axis=1)
    assert_same(ca.history(backend.asarray(cells), rules, 10, every=5, seed=2), expected)
    assert_same(ca.evolve(backend.asarray(cells), rules, 10, seed=2), expected[-1])


@in_forms(*COMPILED)
def test_all_elementary_rules_in_one_call(backend, form):
    cells = soup(37)
    labels = 4 * np.roll(cells, 1) + 2 * cells + np.roll(cells, -1)
    assert_same(
        ca.evolve(backend.asarray(cells), range(256)), np.arange(256)[:, None] >> labels & 1
    )


def test_paired_rules_take_their_own_states(backend):
    rules, cells = ["life", "/2/3", "highlife"], np.stack([soup((6, 7), k) for k in (2, 3, 2)])
    expected = [ca.evolve(each, rule, 3) for each, rule in zip(cells, rules, strict=True)]
    assert_same(ca.evolve(backend.asarray(cells), rules, 3, paired=True), expected)
    with pytest.raises(ValueError, match="state 2 for B3/S23"):
        ca.evolve(backend.asarray(cells[[1, 1, 2]]), rules, paired=True)


def test_frozen_cells_keep_their_state_and_are_seen(backend, form):
    cells, walls = soup((3, 8, 37)), soup((8, 37), 4, seed=1) == 0
    result = ca.evolve(backend.asarray(cells), "life", 9, frozen=walls)
    for _ in range(9):
        cells = np.where(walls, cells, naive_life(cells))
    assert_same(result, cells)


@pytest.mark.parametrize("shape", [(70, 9, 11), (3, 40, 50), (2, 2, 1500)])
def test_small_pieces_and_stretches_change_nothing(backend, shape, monkeypatch):
    cells = soup(shape)
    monkeypatch.setattr(
        type(backend_named(backend.name)), "chunk_cells", 3200 if shape[0] > 32 else 1000
    )
    monkeypatch.setattr(pacing, "STRETCH", 0)
    frames = ca.history(backend.asarray(cells), "life", 14, every=3)
    assert_same(frames, [naive_life(cells, steps) for steps in range(0, 15, 3)])
    sim = ca.Simulation.random(shape, "life", seed=3, backend=backend.name)
    monkeypatch.undo()
    assert_same(sim.grid, ca.random_grid(shape, seed=3))


def test_a_long_run_shows_a_bar_on_standard_error(monkeypatch, capsys):
    monkeypatch.setattr(pacing, "BAR_AFTER", 0)
    monkeypatch.setattr(pacing, "STRETCH", 0.001)
    ca.evolve(soup((8, 8)), "life", 300_000, progress=False)
    assert capsys.readouterr() == ("", "")
    ca.evolve(soup((8, 8)), "life", 300_000)
    assert "/300000" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[0, 255]], r"state 255, but B3/S23 has states 0 to 1.*grid > 0"),
        ([[0, 256]], "state 256"),
        ([[0, -1]], "state -1"),
        ([[0, 0.5]], "holds 0.5"),
        ([[0, np.nan]], "holds nan"),
        ([[0, np.inf]], "state inf"),
        ([0, 1], "needs 2 axes"),
        (np.zeros((0, 3)), "no cells"),
    ],
)
def test_bad_cells_are_named(backend, cells, message):
    with pytest.raises(ValueError, match=message):
        ca.evolve(backend.asarray(cells), "life")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": [[0, 1], [0]]}, "ragged"),
        ({"grid": [["a"]]}, "must hold whole or real numbers"),
        ({"grid": np.ma.masked_equal([[0, 1]], 1)}, "masked"),
        ({"steps": -1}, "steps is -1"),
        ({"steps": 1.5}, "steps is 1.5"),
        ({"seed": -1}, "seed is -1"),
        ({"boundary": "wrap"}, "'wrap'; give 'periodic'"),
        ({"boundary": ["fixed"]}, "each of the 2 space axes"),
        ({"boundary": "unbounded"}, "needs a Simulation"),
        ({"rule": []}, "one rule or more"),
        ({"rule": ["life", 30]}, "one dimension"),
        ({"rule": None}, "None is not a rule"),
        ({"rule": "critters"}, "even sides"),
        ({"paired": True}, "a rule for each grid"),
        ({"frozen": np.ones((2, 2))}, "does not broadcast"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ca.evolve(**{"grid": soup((3, 3)), "rule": "life", **change})


def test_a_history_too_large_is_refused_with_a_way_out(backend):
    with pytest.raises(MemoryError, match=r"TiB.*every="):
        ca.history(backend.asarray(soup((100, 100))), "life", 10**10)
