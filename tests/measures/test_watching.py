"""`record`, `advance_until` and `period` against loops over unpacked frames."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cagpu as ca
from cagpu.evolution.dense import Dense
from cagpu.measures import waiting
from tests.grids import GLIDER, assert_same, naive_life, soup


@pytest.mark.parametrize("measures", [["population", "activity"], ["population", "entropy"]])
@given(st.sets(st.integers(3, 40), min_size=1).map(sorted))
@settings(max_examples=20)
def test_a_list_of_generations(measures, generations):
    cells = soup((2, 9, 35))
    sim = ca.Simulation(cells, "life", generation=3)
    values = sim.record(measures, generations)
    frames = np.array([naive_life(cells, each - 3) for each in generations])
    assert (values["generation"].tolist(), sim.generation) == (generations, generations[-1])
    assert_same(values["population"], frames.sum(axis=(2, 3)))
    if "activity" in measures:
        changes = (frames[1:] != frames[:-1]).mean(axis=(2, 3))
        assert_same(values["activity"], [[np.nan] * 2, *changes])


@pytest.mark.parametrize("generations", [[], [4], [6, 6], [9, 7], [5.5], "10"])
def test_generations_must_rise_from_the_present_one(generations):
    sim = ca.Simulation(GLIDER, "life", generation=5)
    with pytest.raises((ValueError, TypeError), match=r"generation|steps"):
        sim.record("population", generations)
    assert sim.generation == 5


def test_a_measure_may_not_replace_the_cells():
    sim = ca.Simulation(GLIDER, "life")
    with pytest.raises(RuntimeError, match="assigned"):
        sim.record(lambda cells: setattr(sim, "grid", cells) or 0, 3)
    with pytest.raises(RuntimeError, match="advanced"):
        sim.record(lambda cells: sim.advance().generation, 3)
    assert sim.advance().generation == 1


@pytest.mark.parametrize(("rule", "condition"), [("life", "still"), ("B03/S23", "extinct")])
def test_an_interrupted_wait_keeps_its_steps(monkeypatch, rule, condition):
    monkeypatch.setattr(waiting, "_LEAST_WORK_TO_SAVE", 0)
    cells = soup((8, 8, 8))
    cells[:5], cells[5] = 0, np.pad(GLIDER, (0, 5))
    add = waiting.CONDITIONS[condition].add

    def add_or_stop(self, values, members, last, is_end):
        if last > 100:
            raise KeyboardInterrupt
        add(self, values, members, last, is_end)

    monkeypatch.setattr(waiting.CONDITIONS[condition], "add", add_or_stop)
    sim = ca.Simulation(cells, rule, frozen=np.eye(8) * (np.arange(8) == 6)[:, None, None])
    frozen = sim.frozen
    with pytest.raises(KeyboardInterrupt):
        sim.advance_until(condition)
    assert sim.generation > 100
    assert_same(sim.advance(3).grid, ca.evolve(cells, rule, sim.generation, frozen=frozen))


def test_a_list_of_rules_can_be_assigned_if_each_has_its_own_cells_states():
    sim = ca.Simulation(soup((6, 6)), ["life", "B2/S/C3"]).advance(1)
    sim.rule = ["highlife", "B3/S/C3"]
    with pytest.raises(ValueError, match="state 2"):
        sim.rule = ["B3/S/C3", "highlife"]


def first_time(frames, condition):
    """The definition, for a list of comparable frames. An empty one is None."""
    for time, frame in enumerate(frames):
        earlier = {"extinct": [None], "still": frames[:time][-1:], "cycling": frames[:time]}
        if frame in earlier[condition]:
            return time
    return np.nan


@pytest.mark.parametrize("condition", ["extinct", "still", "cycling"])
@pytest.mark.parametrize("rules", ["life", ["life", "B3/S12", "B2/S/C3", "B01/S3"]])
def test_members_that_are_set_aside_end_as_if_they_had_run(backend, condition, rules, monkeypatch):
    monkeypatch.setattr(waiting, "_LEAST_WORK_TO_SAVE", 0)
    cells = soup((12, 5, 6))
    sim = ca.Simulation(backend.asarray(cells), rules)
    if rules == "life":  # otherwise JAX keeps its members together
        monkeypatch.setattr(type(sim._universe.spec.backend), "set_up_seconds", 0)
    times = sim.advance_until(condition, 70)
    history = ca.history(cells, rules, 70)
    runs = history.reshape(71, -1, 30).transpose(1, 0, 2)
    expected = [
        first_time([each.tobytes() if each.any() else None for each in run], condition)
        for run in runs
    ]
    assert_same(times.ravel(), expected)
    assert sim.generation == np.nan_to_num(expected, nan=70).max()
    assert_same(sim.grid, history[sim.generation])


def live_cells(sim):
    places = np.argwhere(sim.grid)
    places[:, -2:] += sim.origin
    return places.tolist() or None


@pytest.mark.parametrize("condition", ["extinct", "still", "cycling"])
@pytest.mark.parametrize("rule", ["life", "B0123478/S01234678", "B03/S23"])
def test_waiting_on_the_plane(condition, rule, monkeypatch):
    monkeypatch.setattr(waiting, "_LEAST_WORK_TO_SAVE", 0)
    cells, expected = soup((10, 3, 4), seed=2), []
    for member in cells:
        alone = ca.Simulation(member, rule, "unbounded", origin=(5, -40))
        expected.append(alone.advance_until(condition, 200))
    sim = ca.Simulation(cells, rule, "unbounded", origin=(5, -40))
    assert_same(sim.advance_until(condition, 200), expected)
    plain = ca.Simulation(cells, rule, "unbounded", origin=(5, -40)).advance(sim.generation)
    assert live_cells(sim) == live_cells(plain)


@pytest.mark.parametrize("condition", ["extinct", "still", "cycling"])
def test_times_on_the_plane_match_a_python_loop(condition):
    for cells in soup((8, 3, 4), seed=2):
        stepped = ca.Simulation(cells, "life", "unbounded")
        frames = [live_cells(stepped.advance(min(time, 1))) for time in range(151)]
        time = ca.Simulation(cells, "life", "unbounded").advance_until(condition, 150)
        assert_same(time, first_time(frames, condition))


def test_settled_members_take_no_more_steps(monkeypatch):
    cells = np.zeros((512, 64, 64), np.uint8)
    cells[7, :3, :3] = GLIDER
    watched, watch = [], Dense.watch
    monkeypatch.setattr(Dense, "watch", lambda self, *t: watched.append(self) or watch(self, *t))
    times = ca.Simulation(cells, "life").advance_until("extinct", 5000)
    assert np.flatnonzero(np.isnan(times)).tolist() == [7]
    assert [each.shape[0] for each in watched] == [512, 1]
    assert watched[0].generation < 100


def test_a_long_period_is_sought_on_the_plane_in_a_small_box():
    found = ca.measures.period([[1, 1, 1]], "life", longest=100_000, boundary="unbounded")
    assert found == ca.measures.Cycle(2, (0, 0), 0)
