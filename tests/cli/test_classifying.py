from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cagpu as ca
from tests.reservoir.test_classifier import bumps

X, Y = bumps(30, seed=0, length=50)
X = X.round(3)
NAMES = np.array(["narrow", "wide"])[Y]
TABLE = pd.DataFrame(X).add_prefix("t")
FIT = "--classify --size 2x2 --model m.npz"


def expected_model(x=X, y=NAMES):
    return ca.ReCAClassifier(cells=80, seed=0).fit(x, y)


def assert_fitted_on(x, y):
    saved = ca.ReCAClassifier.load("m.npz")
    expected = expected_model(x, y)
    assert saved.classes_.tolist() == expected.classes_.tolist()
    np.testing.assert_allclose(saved.coef_, expected.coef_)


def test_fit_then_score_and_predict(cagpu):
    TABLE.assign(shape=NAMES)[:21].to_csv("train.csv", index=False)
    TABLE.assign(shape=NAMES)[21:].iloc[:, ::-1].to_csv("reversed.csv", index=False)
    TABLE[21:].to_csv("new.csv", index=False)
    model = expected_model(X[:21], NAMES[:21])

    facts = cagpu(f"reservoir train.csv {FIT}")
    assert facts["held_out_score"] == model.held_out_score_
    assert (facts["targets"], facts["baseline_score"]) == ("shape", pytest.approx(11 / 21))
    facts = cagpu("reservoir reversed.csv --model m.npz --score")
    assert facts["score"] == model.score(X[21:], NAMES[21:])
    assert facts["baseline_score"] == pytest.approx(5 / 9)
    for name in ("new.csv", "reversed.csv"):
        cagpu(f"reservoir {name} --model m.npz --out p.csv")
        assert Path("p.csv").read_text().split() == model.predict(X[21:]).tolist()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"index": False, "header": False},
        {"index": False, "sep": ";", "decimal": ",", "encoding": "utf-8-sig"},
        {"index": False, "sep": "\t", "lineterminator": "\r\n"},
        {"index_label": "id", "quoting": 1},
    ],
    ids=str,
)
def test_tables_as_they_are_saved(cagpu, options):
    TABLE.assign(label=NAMES).to_csv("x.csv", **options)
    cagpu(f"reservoir x.csv {FIT}")
    assert_fitted_on(X, NAMES)


def test_the_numbered_columns_of_pandas(cagpu):
    pd.DataFrame(X).assign(label=Y).to_csv("x.csv")
    cagpu(f"reservoir x.csv {FIT}")
    assert_fitted_on(X, Y)


@pytest.mark.parametrize("padding", ["", "\tNaN"], ids=["short rows", "NaN"])
def test_the_layout_of_the_ucr_archive(cagpu, refusal, padding):
    x = [row[: 50 - number] for number, row in enumerate(X)]
    lines = (
        "\t".join(map(str, [label, *row])) + padding * (50 - len(row))
        for label, row in zip(Y + 1, x, strict=True)
    )
    Path("x.tsv").write_text("\n".join(lines))
    assert "--targets 1" in refusal(f"reservoir x.tsv {FIT}")
    cagpu(f"reservoir x.tsv {FIT} --targets 1")
    assert_fitted_on(x, Y + 1)
    assert "--columns 2:" in refusal("reservoir x.tsv --model m.npz --out p.npy")
    cagpu("reservoir x.tsv --model m.npz --out p.npy --columns 2:")
    assert np.load("p.npy").tolist() == expected_model(x, Y + 1).predict(x).tolist()


def test_an_array_with_classes_in_a_second_file(cagpu):
    np.save("x.npy", x := X.reshape(30, 25, 2))
    Path("y.csv").write_text("\n".join(["shape", *NAMES]))
    cagpu(f"reservoir x.npy y.csv {FIT}")
    assert_fitted_on(x, NAMES)


def test_a_class_that_a_spreadsheet_would_run_is_written_as_text(cagpu):
    TABLE.assign(label=np.array(["=1+1", "-ve"])[Y]).to_csv("x.csv", index=False)
    cagpu(f"reservoir x.csv {FIT} --out p.csv")
    assert set(Path("p.csv").read_text().split()) == {"'=1+1", "-ve"}


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("a,b,label\n1,2,x\n,3,y\n", "", "line 3"),
        ("a,b,label\n1,2,x\n2,3,\n", "", "no class here"),
        ("a,b,label\n1,2,0.5\n2,3,1\n", "", "text or a whole number"),
        ("a,b,label\n1,2,x\n2,oops,y\n", "", "line 3"),
        ("a,b,label\n", "", "no rows"),
        ("a,b,label\n1,2,x\n", "--columns b:a", "'b' comes after column 'a'"),
        ("a,b,label\n1,2,x\n", "--targets kind", "no column 'kind'"),
        ("a,b,label\n1,2,x\n", "--targets a,b", "one column"),
        ("a,b,label\n1,2,x\n", "--horizon 1", "--horizon does not go with"),
        ("a,b,label\n1,2,x\n", "--width 9", "goes with a --size"),
    ],
)
def test_bad_tables_and_options_name_their_cause(refusal, text, options, cause):
    Path("x.csv").write_text(text)
    assert cause in refusal(f"reservoir x.csv --classify {options}")


def test_identifiers_are_no_steps(cagpu):
    identifiers = {"subject_id": 100 * Y, "Unnamed: 0": range(30), "ID": Y, "PatientId": Y}
    TABLE.assign(file=[f"{n}.wav" for n in range(30)], kind=NAMES, **identifiers).to_csv("x.csv")
    cagpu(f"reservoir x.csv {FIT}")
    assert_fitted_on(X, NAMES)


def test_dates_are_no_classes(refusal):
    TABLE.assign(day=pd.date_range("2020", periods=30), kind=Y).to_csv("x.csv", index=False)
    assert "which column holds the classes" in refusal(f"reservoir x.csv {FIT}")


def test_a_title_is_passed_over(cagpu):
    Path("x.csv").write_text("Sensor export,,\n\n" + TABLE.assign(label=NAMES).to_csv(index=False))
    cagpu(f"reservoir x.csv {FIT}")
    assert_fitted_on(X, NAMES)


def test_times_above_the_steps_do_not_pass_for_a_sequence(cagpu, refusal):
    pd.DataFrame(X, columns=np.arange(50) / 4).to_csv("x.csv", index=False)
    pd.Series(Y).to_csv("y.csv", index=False)
    assert "--header" in refusal(f"reservoir x.csv y.csv {FIT}")
    cagpu(f"reservoir x.csv y.csv {FIT} --header")
    assert_fitted_on(X, Y)


@pytest.mark.parametrize("files", ["named.csv", "x.npy y.npy", "bare.csv y.npy"])
def test_a_column_too_many_does_not_pass_for_a_step(cagpu, refusal, files):
    TABLE.assign(label=Y).to_csv("named.csv")
    np.save("x.npy", X)
    np.save("y.npy", Y)
    np.savetxt("bare.csv", X, delimiter=",")
    np.savetxt("wide.csv", np.column_stack([Y, X]), delimiter=",")
    cagpu(f"reservoir {files} {FIT}")
    TABLE.assign(kind=Y).to_csv("extra.csv", index=False)
    for name in ("wide.csv", "extra.csv"):
        assert "fitted on 50 steps" in refusal(f"reservoir {name} --model m.npz --out p.npy")
    for options in ("wide.csv --columns 2:", "bare.csv"):
        cagpu(f"reservoir {options} --model m.npz --out p.npy")
        assert np.load("p.npy").tolist() == expected_model(X, Y).predict(X).tolist()
