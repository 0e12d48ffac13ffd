from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import cagpu as ca
from tests.grids import soup


def test_a_table_of_trials(cagpu):
    rows = cagpu("reservoir --rule 90 --rule 0 --size 4x4 --distractor 5 --trials 3")["results"]
    assert [(row["rule"], row["solved"]) for row in rows] == [("W90", 3), ("W0", 0)]


def test_fit_then_predict(cagpu, tmp_path):
    x = soup(200)
    (tmp_path / "x.csv").write_text("input\n" + "\n".join(map(str, x)))
    np.save("y.npy", y := np.roll(x, 2))
    cagpu("reservoir x.csv y.npy --rule 240 --size 1x2 --warmup 2 --model m.npz")
    cagpu("reservoir x.csv --model m.npz --out p.csv")
    np.testing.assert_allclose(
        np.loadtxt("p.csv"), ca.ReCA(240, 1, 2, seed=0).fit(x, y, 2).predict(x)
    )


def test_bad_input_is_one_line(refusal, tmp_path):
    (tmp_path / "x.csv").write_text("1\n0\n1\n")
    assert "targets" in refusal("reservoir x.csv")
    assert "no cagpu reservoir" in refusal("reservoir x.csv --model x.csv --out p.npy")
    assert "4x8" in refusal("reservoir --size 4")


@pytest.fixture
def weather(tmp_path):
    """Tables of 300 days to fit and 100 to test, in which rain follows temperature a day later."""
    temperature = np.sin(np.arange(400) * 0.3)
    table = pd.DataFrame(
        {
            "date": pd.date_range("2020-01-01", periods=400),
            "temp": temperature,
            "remarks": ["", "windy, cold"] * 200,
            "rain": np.roll(temperature, 1) ** 2,
        }
    )
    table[:300].to_csv(tmp_path / "train.csv", index=False)
    table[300:].to_csv(tmp_path / "test.csv", index=False)
    return table[:300], table[300:]


def test_columns_and_a_horizon_are_fitted_and_then_scored_without_a_refit(cagpu, refusal, weather):
    train, test = weather
    line = "reservoir train.csv --columns TEMP --targets 4 --horizon 2 --size 2x4 --warmup 20"
    facts = cagpu(f"{line} --model m.npz")
    assert (facts["columns"], facts["targets"], facts["steps"]) == (["temp"], ["rain"], 300)
    saved = Path("m.npz").read_bytes()
    model = ca.ReCA(None, 2, 4, seed=0).fit(train[["temp"]], train[["rain"]].shift(-2), 20)
    predictions = model.predict(test[["temp"]])
    expected = r2_score(test.rain[22:], predictions[20:-2])
    assert expected > 0.9
    assert cagpu("reservoir test.csv --model m.npz --score")["score"] == pytest.approx(expected)
    test.iloc[::-1, ::-1].to_csv("newest-first.csv", index=False)
    cagpu("reservoir newest-first.csv --model m.npz --out p.csv")
    np.testing.assert_allclose(np.loadtxt("p.csv")[::-1], predictions[:, 0], atol=1e-9)
    assert "--score" in refusal("reservoir test.csv test.csv --model m.npz")
    assert Path("m.npz").read_bytes() == saved
    cagpu("reservoir test.csv --horizon 1 --size 1x2 --model m.npz --refit")
    assert ca.ReCA.load("m.npz").notes["targets"] == ["temp", "rain"]


def test_targets_are_no_inputs_unless_they_lie_ahead(cagpu, weather):
    line = "reservoir train.csv --size 1x2 --targets rain"
    assert cagpu(line)["columns"] == ["temp"]
    assert cagpu(f"{line} --horizon 1")["columns"] == ["temp", "rain"]


def test_a_horizon_on_arrays(cagpu):
    np.save("x.npy", x := soup((3, 40, 1)))
    cagpu("reservoir x.npy --horizon 1 --size 1x2 --out p.npy")
    y = np.concatenate([x[:, 1:], np.full((3, 1, 1), np.nan)], axis=1)
    np.testing.assert_allclose(np.load("p.npy"), ca.ReCA(90, 1, 2, seed=0).fit(x, y).predict(x))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--width 0", "width is 0"),
        ("train.csv --horizon 1 --columns wind", "no column 'wind'; it has date, temp"),
        ("train.csv --targets remarks", "line 3"),
        ("train.csv test.csv", "has 300 steps, but test.csv has 100"),
        ("train.csv --horizon 300", "more steps"),
        ("pandas.csv --horizon 1", "Pass --header or --no-header"),
        ("commas.csv --horizon 1", "Pass --decimal ',' for one"),
        ("gap.csv --horizon 1", "line 3 ('2,'): column b has no finite number"),
    ],
)
def test_bad_tables_and_options_name_their_cause(refusal, weather, line, cause):
    Path("pandas.csv").write_text("0,1\n0.5,0.2\n")
    Path("commas.csv").write_text("0,64\n0,27\n")
    Path("gap.csv").write_text("a,b\n1,1\n2,\n3,1\n")
    assert cause in refusal(f"reservoir {line}")


@pytest.mark.parametrize(
    "line",
    [
        "--header",
        "--warmup 3",
        "--out p.csv",
        "train.csv --horizon 1 --trials 5",
        "train.csv --model m.npz --score --ridge 5",
        "train.csv --model m.npz --score --width 40",
        "train.csv --model m.npz --score --refit",
        "train.csv --model m.npz --out p.csv --warmup 3",
    ],
)
def test_no_option_is_ignored(refusal, weather, line):
    last_option = [word for word in line.split() if word.startswith("--")][-1]
    assert f"{last_option} does not go with" in refusal(f"reservoir {line}")


def test_a_model_remembers_columns_that_have_only_numbers(cagpu, refusal, weather):
    train, _ = weather
    train[["rain", "temp"]].to_csv("bare.csv", header=False, index=False)
    fit = cagpu("reservoir bare.csv --columns 2 --targets 1 --size 2x4 --model m.npz")
    scored = cagpu("reservoir bare.csv --model m.npz --score")
    assert (fit["columns"], fit["targets"]) == (scored["columns"], scored["targets"]) == ([2], [1])
    assert scored["score"] == pytest.approx(fit["training_score"])
    cagpu("reservoir train.csv --columns rain,temp --horizon 1 --size 1x2 --model named.npz")
    assert "no column 'rain'" in refusal("reservoir bare.csv --model named.npz --score")
    cagpu("reservoir bare.csv bare.csv --horizon 1 --size 1x2 --model two.npz")
    assert "a file of their own" in refusal("reservoir bare.csv --model two.npz --score")


def test_two_files_are_paired_by_their_dates(cagpu, refusal, weather):
    train, _ = weather
    train[["date", "temp"]][::-1].to_csv("x.csv", index=False)
    targets = train[["date", "rain"]]
    targets.to_csv("y.csv", index=False, date_format="%d/%m/%Y")
    targets[["rain"]][::-1].to_csv("undated.csv", index=False)
    targets.assign(date=targets.date + pd.Timedelta(days=1)).to_csv("later.csv", index=False)
    model = ca.ReCA(None, 2, 4, seed=0).fit(train[["temp"]], train[["rain"]])
    expected = r2_score(train.rain, model.predict(train[["temp"]]))
    assert cagpu("reservoir x.csv y.csv --size 2x4")["training_score"] == pytest.approx(expected)
    assert "undated.csv has no dates" in refusal("reservoir x.csv undated.csv")
    assert "different dates, first at step 1" in refusal("reservoir x.csv later.csv")
    assert cagpu("reservoir x.csv undated.csv --size 1x2 --keep-order")["steps"] == 300


def test_each_score_has_a_baseline(cagpu, weather):
    train, test = weather
    facts = cagpu("reservoir train.csv --targets rain --horizon 3 --warmup 10 --model m.npz")
    assert facts["baseline"] == "no change"
    assert facts["baseline_score"] == pytest.approx(r2_score(train.rain[13:], train.rain[10:-3]))
    facts = cagpu("reservoir test.csv --model m.npz --score")
    assert facts["baseline_score"] == pytest.approx(r2_score(test.rain[13:], test.rain[10:-3]))
    facts = cagpu("reservoir train.csv --targets rain")
    assert (facts["baseline"], facts["baseline_score"]) == ("the mean", pytest.approx(0))
