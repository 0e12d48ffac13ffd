import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import cagpu as ca
from tests.reservoir.test_classifier import bumps

# These take the rows of a table for independent samples. To `ReCA` they are the steps of a series.
NOT_FOR_SERIES = {
    "check_methods_sample_order_invariance": "A prediction depends on the steps before it.",
    "check_methods_subset_invariance": "A step that is taken alone has lost its past.",
    "check_fit1d": "An array of one axis is a series with one channel, and no error.",
}
X, Y = bumps(30, seed=0, length=60)
TABLE = pd.DataFrame({"wind": X[0], "rain": X[1]})


@pytest.mark.parametrize(
    ("model", "exempt"),
    [(ca.ReCA(seed=0), NOT_FOR_SERIES), (ca.ReCAClassifier(seed=0), {})],
    ids=["ReCA", "ReCAClassifier"],
)
def test_scikit_learns_own_checks(model, exempt):
    results = check_estimator(model, expected_failed_checks=exempt, on_skip=None)
    failed = {each["check_name"] for each in results if each["status"] == "xfail"}
    assert failed == set(exempt)


def test_folds_of_sorted_classes_are_stratified():
    order = np.argsort(Y)
    model = ca.ReCAClassifier(cells=256, seed=0)
    assert cross_val_score(model, X[order], Y[order], cv=2).min() > 0.9
    with pytest.warns(UserWarning, match="use ReCAClassifier"):
        cross_val_score(ca.ReCA(mappings=1, seed=0), X[order, :, None], Y[order], cv=2)


def test_swapped_columns_are_refused(tmp_path):
    ca.ReCA(seed=0).fit(TABLE, X[2]).save(tmp_path / "model")
    model = ca.ReCA.load(tmp_path / "model")
    swapped = TABLE[["rain", "wind"]]
    for call in (
        lambda: model.predict(swapped),
        lambda: model.predict([TABLE, swapped]),
        lambda: model.stream(TABLE).step(swapped.iloc[0]),
        lambda: ca.ReCAClassifier().fit([TABLE, swapped], [0, 1]),
    ):
        with pytest.raises(ValueError, match="order"):
            call()


def test_a_column_of_dates_is_no_channel():
    with pytest.raises(TypeError, match="dates in its column 'day'"):
        ca.ReCA().fit(TABLE.assign(day=pd.date_range("2020", periods=60)), X[2])


def test_a_column_of_text_is_named():
    with pytest.raises(TypeError, match="text or other objects in its column 'day'"):
        ca.ReCA().fit(TABLE.assign(day="2020-01-01"), X[2])


@pytest.mark.parametrize("dtype", ["Int64", "category", "string", "boolean"])
@pytest.mark.parametrize("model", [ca.ReCA(seed=0), ca.ReCAClassifier(seed=0)], ids=repr)
def test_labels_of_pandas_own_types_are_classes(model, dtype):
    labels = pd.Series(Y).astype(dtype)
    assert model.fit(X[..., None], labels).predict(X[..., None]).tolist() == labels.tolist()
    assert is_classifier(model)


def test_features_as_a_table():
    model = ca.ReCA(mappings=1, width=3, seed=0)
    expected = model.fit_transform(TABLE)
    table = model.set_output(transform="pandas").fit_transform(TABLE.set_index(np.arange(5, 65)))
    assert (table.columns.tolist(), table.index[0]) == (["reca0", "reca1", "reca2"], 5)
    np.testing.assert_array_equal(table, expected)


@pytest.mark.parametrize("model", [ca.ReCA(), ca.ReCAClassifier()], ids=repr)
def test_an_unfitted_model_says_so(model, tmp_path):
    for call in (model.predict, model.transform, lambda _: model.save(tmp_path / "model")):
        with pytest.raises(NotFittedError):
            call(X)
