"""A resumed sweep never returns the numbers of another measure or another rule."""

import itertools
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cagpu as ca
from tests.stored import recipes
from tests.stored.test_released import FIXTURES

RUNS = {"rules": ["life", "seeds"], "shape": (8, 8), "steps": 5, "seeds": range(40)}


def test_a_changed_constant_method_or_file_is_noticed(tmp_path):
    class Config:
        rows = 2

    class Corner:
        def __call__(self, grid):
            return grid[:2, :2].sum()

    np.save(weights := tmp_path / "weights.npy", np.eye(8))
    cases = {
        "top": (lambda grid: grid[: Config.rows].sum(), lambda: setattr(Config, "rows", 3)),
        "corner": (Corner(), lambda: setattr(Corner, "__call__", lambda _, grid: grid.sum())),
        "weighed": (
            lambda grid: (grid * np.load(weights)).sum(),
            lambda: np.save(weights, 1.001 * np.eye(8)),
        ),
    }
    for name, (measure, change) in cases.items():
        options = RUNS | {"measures": {"n": "population", name: measure}, "out": tmp_path / name}
        assert_frame_equal(ca.sweep(**options), ca.sweep(**options))
        change()
        with pytest.raises(ValueError, match=f"the measure '{name}' gave"):
            ca.sweep(**options)


def test_a_change_shows_even_if_nearly_all_runs_die(tmp_path):
    options = {"rules": ["B/S"] * 301 + ["life"] + ["B/S"] * 99, "shape": (8, 8), "steps": 1}
    ca.sweep(**options, measures={"m": lambda grid: grid.sum()}, out=tmp_path)
    with pytest.raises(ValueError, match="'m' gave"):
        ca.sweep(**options, measures={"m": lambda grid: 2 * grid.sum()}, out=tmp_path)


def test_other_code_with_the_same_results_is_checked_in_full_only_once(tmp_path):
    table = ca.sweep(**RUNS, measures={"m": lambda grid: grid.sum() / 7}, out=tmp_path)
    calls = []

    def in_single_precision(grid):
        calls.append(grid)
        return np.float32(1 / 7) * np.count_nonzero(grid)

    for counts in ([80], range(1, 17)):
        calls.clear()
        again = ca.sweep(**RUNS, measures={"m": in_single_precision}, out=tmp_path)
        assert_frame_equal(again, table)
        assert len(calls) in counts


class Above:
    def __init__(self, threshold):
        self.threshold = threshold

    def __call__(self, grid):
        return above(grid, self.threshold)


def above(grid, threshold):
    return grid.sum() > threshold


@pytest.mark.parametrize(
    "measure_for",
    [
        Above,
        lambda n: partial(above, threshold=n),
        lambda n: lambda grid: above(grid, n),
        lambda n: partial(lambda grid, limits: above(grid, *limits["of"]), limits={"of": [n]}),
        lambda n: partial(lambda counts, grid: grid.sum() in counts, set(range(n + 1))),
        lambda n: partial(lambda table, grid: table[grid.sum()], np.arange(65) > n),
        lambda n: type("Model", (), {"__call__": lambda _, grid: above(grid, n)})(),
    ],
)
def test_an_edit_that_changes_a_single_row_is_noticed(tmp_path, measure_for):
    runs = RUNS | {"seeds": range(200)}
    counts = ca.sweep(**runs, measures="population").population.value_counts()
    for rare in counts.index[counts == 1].astype(int)[:3].tolist():
        ca.sweep(**runs, measures={"m": measure_for(rare)}, out=tmp_path / str(rare))
        with pytest.raises(ValueError, match="'m' gave"):
            ca.sweep(**runs, measures={"m": measure_for(rare - 1)}, out=tmp_path / str(rare))
    assert any(tmp_path.iterdir())


def test_a_change_is_noticed_beside_a_large_constant(tmp_path):
    ca.sweep(**RUNS, measures={"m": lambda grid: 1e6 + grid.mean()}, out=tmp_path)
    with pytest.raises(ValueError, match="'m' gave"):
        ca.sweep(**RUNS, measures={"m": lambda grid: 1e6 + grid.std()}, out=tmp_path)


def test_a_measure_that_now_fails_is_refused(tmp_path):
    ca.sweep(**RUNS, measures={"m": np.sum}, out=tmp_path)
    with pytest.raises(ValueError, match=r"'m'.*now fails with AttributeError"):
        ca.sweep(**RUNS, measures={"m": lambda grid: grid.summ()}, out=tmp_path)


def test_a_random_measure_resumes_under_a_version(tmp_path):
    chance = np.random.default_rng(0)

    def noisy(grids):
        return chance.random(len(grids))

    def run(measure):
        return ca.sweep(**RUNS, measures=measure, out=tmp_path)

    table = run(ca.measures.batched(noisy))
    with pytest.raises(ValueError, match=r"'noisy' gave.*versioned"):
        run(ca.measures.batched(noisy))
    assert_frame_equal(run(ca.measures.versioned(ca.measures.batched(noisy), 0)), table)
    with pytest.raises(ValueError, match=r"other measures \(not this 'noisy'\)"):
        run(ca.measures.batched(ca.measures.versioned(noisy, 1)))


def test_two_sweeps_that_begin_at_once_with_different_measures(tmp_path):
    def interrupted_by_the_other(grid):
        if not list(tmp_path.glob("*.parquet")):
            ca.sweep(**RUNS, measures={"m": np.sum}, out=tmp_path)
        return -1

    with pytest.raises(ValueError, match="'m' gave"):
        ca.sweep(**RUNS, measures={"m": interrupted_by_the_other}, out=tmp_path)
    assert pd.read_parquet(tmp_path).m.min() >= 0


def test_a_folder_of_format_1_is_refused_for_a_changed_measure(tmp_path):
    out = shutil.copytree(FIXTURES / "sweep-measure-1", tmp_path / "out")
    measures = {"density": "density", "top_row": lambda grid: grid[-1].sum() + 0.5}
    with pytest.raises(ValueError, match="'top_row' gave"):
        ca.sweep({"mine": "life"}, **recipes.SWEEP, measures=measures, out=out)


@pytest.mark.parametrize("spec", ["highlife", "life,noise=0.2", "B36/S23History"])
def test_the_gallery_draws_the_rule_that_ran_whatever_its_label(tmp_path, spec):
    table = ca.sweep({"life": spec}, (16, 16), 5, out=tmp_path)
    first = ca.random_grid((16, 16), states=ca.rule(spec).states, seed=0)
    expected = ca.plot.palette()[ca.evolve(first, spec, 5, seed=0)]
    for each in (table, pd.read_parquet(tmp_path)):
        assert (ca.sweep_gallery(each, "density").images[0].get_array() == expected).all()


def test_the_gallery_asks_for_a_rule_that_the_table_does_not_record():
    rules = {"B3/S23": ca.Rule.from_table([(0, 2)], [0, 1])}
    table = ca.sweep(rules, (8, 8), 1)
    with pytest.raises(ValueError, match="pass the sweep's rules="):
        ca.sweep_gallery(table, "density")
    drawn = ca.sweep_gallery(table, "density", rules=rules).images[0].get_array()
    assert (drawn[..., 0] == 255 * np.roll(ca.random_grid((8, 8), seed=0), -2, 1)).all()
    with pytest.raises(ValueError, match="which rule 'mine' is"):
        ca.sweep_gallery(pd.read_parquet(FIXTURES / "sweep-measure-1"), "density")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seeds": range(10**13)}, "A table of 20,000,000,000,000 rows"),
        ({"densities": range(10**13)}, "A table of"),
        ({"rules": ca.families.totalistic(10**13)}, "A table of"),
        ({"seeds": itertools.count()}, "seeds has more than"),
        ({"every": 6}, "more than the 5 steps"),
    ],
)
def test_what_cannot_be_meant_is_refused_at_once(change, message):
    with pytest.raises(ValueError, match=message):
        ca.sweep(**RUNS | change)
