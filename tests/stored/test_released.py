"""What a released version stored opens whole, and goes on as it would have there."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cagpu as ca
from tests.grids import assert_same
from tests.stored import recipes

FIXTURES = Path(__file__).parent.parent / "fixtures"
VERSIONS = [1, 2]
IDENTIFIED = ("labels", "census", "rates")
RUNS = sorted(FIXTURES.glob("rules-*/*.npz"))


def stored_rules(version, folder):
    """Rules as a user makes them again today. Those that `identify` found come from their files."""
    runs = FIXTURES / f"rules-{version}"
    found = {name: ca.Simulation.load(runs / f"{name}.npz").rule for name in IDENTIFIED}
    return recipes.made_rules(folder) | found


def test_the_first_fixtures_hold_all_twelve_classes():
    classes = set()

    def note(entry):
        classes.add(entry.get("class"))

    for path in FIXTURES.glob("rules-1/*.npz"):
        with zipfile.ZipFile(path) as archive:
            json.loads(archive.read("header.json"), object_hook=note)
    assert len(classes - {None}) == 12


@pytest.mark.parametrize("path", RUNS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_run_of_each_class_of_rule_goes_on(backend, path):
    sim = ca.Simulation.load(path, backend.name)
    assert (sim.generation, str(sim.rule)) == (recipes.SAVED_AT, sim.notes["rule"])
    assert list(map(list, sim.rule.offsets)) == sim.notes["offsets"]
    assert_same(sim.advance(recipes.CHECKED_AT - recipes.SAVED_AT).grid, sim.notes["later"])


@pytest.mark.parametrize("version", VERSIONS)
def test_stored_rules_equal_those_made_today(version, tmp_path):
    for name, rule in recipes.made_rules(tmp_path).items():
        stored = ca.Simulation.load(FIXTURES / f"rules-{version}/{name}.npz").rule
        assert (stored, stored.colours) == (rule, rule.colours)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("kind", ["rules", "measure"])
def test_a_finished_sweep_is_returned_and_left_as_it_is(version, kind, tmp_path):
    out = shutil.copytree(FIXTURES / f"sweep-{kind}-{version}", tmp_path / "out")
    stamps = {path: path.stat().st_mtime_ns for path in out.iterdir()}
    if kind == "rules":
        options = {"rules": list(stored_rules(version, tmp_path).values())}
    else:
        options = {"rules": {"mine": "life"}, "measures": ["density", recipes.top_row]}
    table = ca.sweep(**options, **recipes.SWEEP, out=out)
    assert_frame_equal(table, pd.read_parquet(out).drop(columns="row"))
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}


@pytest.mark.parametrize("version", VERSIONS)
def test_an_unfinished_sweep_goes_on_with_the_same_bits(version, tmp_path):
    fixture = FIXTURES / f"sweep-rules-{version}"
    out = shutil.copytree(fixture, tmp_path / "out", ignore=shutil.ignore_patterns("part-*"))
    rules = list(stored_rules(version, tmp_path).values())
    table = ca.sweep(rules, **recipes.SWEEP, out=out)
    assert_frame_equal(table, pd.read_parquet(fixture).drop(columns="row"))
    fresh = ca.sweep(rules, **recipes.SWEEP)
    is_random = np.repeat([rule.is_random for rule in rules], len(recipes.SWEEP["seeds"]))
    assert_frame_equal(table[~is_random], fresh[~is_random])
    assert not table.equals(fresh)


def test_a_sweep_of_inputs_goes_on_with_the_same_bits(tmp_path):
    fixture = FIXTURES / "sweep-inputs-2"
    out = shutil.copytree(fixture, tmp_path / "out", ignore=shutil.ignore_patterns("part-*"))
    table = ca.sweep(**recipes.SWEEP_OF_INPUTS, **recipes.SWEEP, out=out)
    assert_frame_equal(table, pd.read_parquet(fixture).drop(columns="row"))


@pytest.mark.parametrize("version", VERSIONS)
def test_a_reservoir_predicts_as_it_did(version):
    model = ca.ReCA.load(FIXTURES / f"reservoir-rules-{version}.npz")
    expected = np.load(FIXTURES / f"reservoir-rules-{version}.npy")
    np.testing.assert_allclose(model.predict(recipes.reservoir_data()[0]), expected, atol=1e-9)


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_reservoirs_for_real_data_predict_as_they_did(version):
    x, y = recipes.reservoir_data()
    margins = ca.ReCA.load(FIXTURES / f"reservoir-margins-{version}.npz")
    pooled = ca.ReCAClassifier.load(FIXTURES / f"reservoir-pooled-{version}.npz")
    scores = {"margins": margins.predict(x), "pooled": pooled.decision_function([x, y[:20]])}
    for recipe, actual in scores.items():
        expected = np.load(FIXTURES / f"reservoir-{recipe}-{version}.npy")
        np.testing.assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_picture_reads_back(version):
    cells = ca.read_pattern(FIXTURES / f"picture-{version}.png").cells
    assert_same(cells, ca.random_grid(recipes.SWEEP["shape"], states=3, seed=5))


def test_a_saved_rule_reads_back(tmp_path):
    expected = ca.Simulation.load(FIXTURES / "rules-2/labels.npz").rule
    assert ca.rule(FIXTURES / "rule-2.npz") == expected
    for rule in stored_rules(2, tmp_path).values():
        ca.write_rule(tmp_path / "rule.npz", rule)
        assert ca.rule(str(tmp_path / "rule.npz")) == rule
    with pytest.raises(ValueError, match="not a cagpu rule"):
        ca.rule(FIXTURES / "simulation-1.npz")
