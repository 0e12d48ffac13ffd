"""Drivers, odds, ranked allocation and the figure of merit."""

import math
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import uniform_filter

import cagpu as ca
from bench.scenarios import run
from tests.grids import assert_same, soup

FOREST, TOWN, WATER = 11, 21, 95
SHAPE = (120, 130)
_rng = np.random.default_rng(0)
INPUTS = {"slope": _rng.random(SHAPE), "noise": _rng.normal(size=SHAPE)}


def chance_of_town(now):
    """Forest is built on where it is flat, and where there is town within three cells."""
    near = uniform_filter((now == TOWN) * 1.0, 7, mode="nearest")
    return (now == FOREST) / (1 + np.exp(2.5 + 4 * INPUTS["slope"] - 4 * near))


@cache
def maps():
    rng = np.random.default_rng(1)
    first = rng.choice([FOREST, FOREST, TOWN, WATER], (24, 26)).repeat(5, 0).repeat(5, 1)
    frames = [first]
    for _ in range(3):
        frames.append(np.where(rng.random(SHAPE) < chance_of_town(frames[-1]), TOWN, frames[-1]))
    frames = np.array(frames)
    frames[:, :10, :10] = -1
    return frames


@cache
def fitted():
    return ca.identify(maps(), nodata=-1, inputs=INPUTS)


def test_a_driver_that_does_not_matter_is_dropped():
    assert fitted().inputs == ("slope",)
    assert "Inputs: slope; dropped: noise" in str(fitted())
    assert fitted().held_out.brier < 1.9 * fitted().held_out.change_rate


def test_the_odds_are_those_that_made_the_maps():
    now = maps()[-1]
    odds = fitted().odds(now, inputs={"slope": INPUTS["slope"]})
    assert (odds.shape, odds.dtype) == ((3, *SHAPE), np.float32)
    assert_same(np.isnan(odds).any(axis=0), now == -1)
    assert odds.sum(axis=0)[now > 0] == pytest.approx(1, abs=1e-5)
    assert (odds[2] == 1)[now == WATER].all()
    truth = chance_of_town(now)[now == FOREST]
    assert np.abs(odds[1][now == FOREST] - truth).mean() < 0.2 * truth.mean()


def test_every_backend_gives_the_same_fit_and_forecasts(backend):
    inputs = {name: backend.asarray(values) for name, values in INPUTS.items()}
    found = ca.identify(backend.asarray(maps()), nodata=-1, inputs=inputs)
    assert str(found) == str(fitted())
    now = backend.asarray(maps()[-1])
    odds = found.odds(now, inputs=inputs)
    assert isinstance(odds, backend.kind)
    np.testing.assert_allclose(ca.to_numpy(odds), fitted().odds(maps()[-1], inputs=INPUTS), 1e-5)
    for allocation in ("ranked", "drawn"):
        later = found.forecast(now, inputs=inputs, allocation=allocation, seed=1)
        expected = fitted().forecast(maps()[-1], inputs=INPUTS, allocation=allocation, seed=1)
        assert isinstance(later, backend.kind)
        assert np.mean(ca.to_numpy(later) != expected) < 0.001  # reals may round otherwise


def test_the_rules_run_in_evolve_with_the_inputs(backend):
    now = np.where(maps()[-1] < 0, WATER, maps()[-1])
    odds = fitted().odds(now, inputs=INPUTS)
    options = {"inputs": {"slope": backend.asarray(INPUTS["slope"])}, "boundary": "edge"}
    likeliest = ca.evolve(backend.asarray(now), fitted().rule, **options)
    assert_same(likeliest, np.array(fitted().classes)[odds.argmax(axis=0)])
    assert_same(ca.evolve(now, fitted().rule, inputs=INPUTS, boundary="edge"), likeliest)
    batch = backend.asarray(np.broadcast_to(now, (100, *SHAPE)))
    drawn = ca.to_numpy(ca.evolve(batch, fitted().stochastic_rule, seed=0, **options))
    spread = np.sqrt(odds[1] * (1 - odds[1]) / 100)
    assert (np.abs((drawn == TOWN).mean(axis=0) - odds[1]) <= 5 * spread + 0.02).all()


def test_a_driver_that_changes_what_the_cells_do():
    rng = np.random.default_rng(0)
    is_wet = rng.random(4000) < 0.5
    frames = [soup(4000)]
    for _ in range(12):
        frames.append(np.where(is_wet, np.roll(frames[-1], 1), 1 - frames[-1]))
    found = ca.identify(np.array(frames), inputs={"x": is_wet}, boundary="periodic")
    assert (found.inputs, found.error_rate) == (("x",), 0)
    assert_same(ca.evolve(frames[0], found.rule, 12, inputs={"x": is_wet}), frames[12])


def test_a_driver_that_changes_with_time():
    rng = np.random.default_rng(0)
    rain = rng.random((9, 60, 60))
    frames = np.roll(rng.random(rain.shape) < rain, 1, axis=0)
    found = ca.identify(frames, inputs={"rain": rain})
    odds = found.odds(frames[0], inputs={"rain": rain[0]})
    assert np.abs(odds[1] - rain[0]).mean() < 0.04


def test_drivers_leave_a_plain_rule_as_it_is():
    for noise in (0, 0.1):
        found = ca.identify(run("life", SHAPE, 4, seed=0, noise=noise), inputs=INPUTS)
        assert (found.inputs, len(found.offsets)) == ((), 9)


def test_a_driver_may_be_an_array_or_a_table_in_a_file(tmp_path):
    slope = np.where(maps()[-1] == WATER, np.nan, INPUTS["slope"])
    np.save(tmp_path / "slope.npy", slope)
    np.savetxt(tmp_path / "slope.csv", slope, delimiter=",")
    for name in ("slope.npy", "slope.csv"):
        odds = fitted().odds(maps()[-1], inputs={"slope": tmp_path / name})
        assert_same(odds, fitted().odds(maps()[-1], inputs=INPUTS))


def test_a_cell_without_a_driver_stays():
    slope = np.ma.masked_array(INPUTS["slope"], np.indices(SHAPE)[0] < 60)
    for allocation in ("drawn", "ranked"):
        later = fitted().forecast(maps()[-1], inputs={"slope": slope}, allocation=allocation)
        changed_rows = np.flatnonzero((later != maps()[-1]).any(axis=1))
        assert changed_rows.min() >= 60


def test_ranking_gives_the_markov_quantity_to_the_likeliest_cells():
    old, now = maps()[:-1], maps()[-1]
    rate = np.mean(maps()[1:][old == FOREST] == TOWN)
    later = fitted().forecast(now, inputs=INPUTS, allocation="ranked")
    is_built = later != now
    assert is_built.sum() == round(rate * np.sum(now == FOREST))
    odds = fitted().odds(now, inputs=INPUTS)[1]
    assert odds[is_built].min() >= odds[(now == FOREST) & ~is_built].max()


@settings(max_examples=15)
@given(st.integers(0, 2000), st.integers(1, 3), st.sampled_from(["all", "flows", "totals", "list"]))
def test_any_quantity_is_met(built, steps, kind):
    now = maps()[-1]
    forest, town, water = (np.sum(now == code) for code in (FOREST, TOWN, WATER))
    quantity = {
        "all": built,
        "flows": {(FOREST, TOWN): built},
        "totals": {TOWN: town + built, WATER: water},
        "list": [forest - built, town + built, water],
    }[kind]
    later = fitted().forecast(now, steps, inputs=INPUTS, allocation="ranked", quantity=quantity)
    assert (np.sum(later == TOWN), np.sum(later != now)) == (town + built, built)


def test_ties_are_settled_at_random_and_each_member_gets_its_quantity(backend):
    found = ca.identify(np.random.default_rng(0).random((9, 40, 40)) < 0.3)
    empty = backend.asarray(np.zeros((2, 50, 50), np.uint8))
    later = ca.to_numpy(found.forecast(empty, allocation="ranked", quantity=500))
    assert later.sum(axis=(1, 2)).tolist() == [500, 500]
    assert later[:, :25].sum() == pytest.approx(500, abs=60)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {}}, "reads the driver 'slope'"),
        ({"inputs": {"slop": INPUTS["slope"]}}, "'slop'"),
        ({"inputs": {"slope": np.ones(130)}}, r"shape \(130,\)"),
        ({"allocation": "best"}, "'best'"),
        ({"quantity": 5}, "goes with allocation='ranked'"),
        ({"allocation": "ranked", "quantity": 0.1}, "0.1"),
        ({"allocation": "ranked", "quantity": {7: 10}}, "class 7"),
        ({"allocation": "ranked", "quantity": 10**6}, "which has"),
        ({"allocation": "ranked", "quantity": [1, 2, 3]}, "add up to 6"),
    ],
)
def test_a_bad_forecast_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fitted().forecast(maps()[-1], **{"inputs": INPUTS, **options})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {"road distance": INPUTS["slope"]}}, "'road distance'"),
        ({"inputs": {"rng": INPUTS["slope"]}}, "'rng'"),
        ({"inputs": {"slope": INPUTS["slope"].T}}, r"shape \(130, 120\)"),
        ({"inputs": {"slope": np.full(SHAPE, np.nan)}}, "No cell has a value"),
        ({"inputs": INPUTS, "lags": 2}, "one lag"),
    ],
)
def test_bad_inputs_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ca.identify(maps(), nodata=-1, **options)


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=30))
@settings(max_examples=40)
def test_the_figure_of_merit_follows_its_definition(cells):
    present = [cell for cell in cells if 0 not in cell]
    hits = sum(old != real == predicted for old, real, predicted in present)
    involved = sum(len(set(cell)) > 1 for cell in present)
    merit = ca.measures.figure_of_merit(*np.transpose(cells), nodata=0)
    assert merit == pytest.approx(hits / involved if involved else math.nan, nan_ok=True)


def test_the_figure_of_merit_of_a_batch_with_missing_cells(backend):
    before = backend.asarray(np.array([[1, 1, 1, np.nan]]))
    forecasts = backend.asarray(np.array([[[2, 1, 1, 2]], [[2, 3, 2, 1]]]))
    merits = ca.measures.figure_of_merit(before, backend.asarray([[2, 2, 1, 2]]), forecasts)
    assert ca.to_numpy(merits) == pytest.approx([1 / 2, 1 / 3])
    with pytest.raises(ValueError, match="same last 2 axes"):
        ca.measures.figure_of_merit(before, before, before.T)
