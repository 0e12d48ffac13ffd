import itertools

import numpy as np
import pytest

import cagpu as ca
from tests.reservoir.test_model import REAL, small

torch = pytest.importorskip("torch")


def tensor(array):
    return torch.tensor(array, requires_grad=True)


def assert_tensor_equals(result, expected):
    assert isinstance(result, torch.Tensor)
    assert not result.requires_grad
    np.testing.assert_array_equal(result.numpy(), expected, strict=True)


@pytest.mark.parametrize("layers", [1, 2], ids=["margins or pooled", "lagged"])
@pytest.mark.parametrize(
    "y",
    [REAL, REAL[..., 0], REAL[:, 0], np.array([3, 7, 3]), np.array([True, False, True])],
    ids=["steps", "flat", "sequences", "labels", "flags"],
)
def test_tensors_give_tensors(layers, y):
    from_arrays = small(layers=layers).fit(REAL, y)
    are_numbers = y.dtype.kind == "f"
    from_tensors = small(layers=layers).fit(
        tensor(REAL), torch.tensor(y, requires_grad=are_numbers)
    )
    methods = ["predict", "transform"] + ([] if are_numbers else ["decision_function"])
    for method, x in itertools.product(methods, (REAL, REAL[0])):
        actual, expected = getattr(from_tensors, method), getattr(from_arrays, method)
        assert_tensor_equals(actual(tensor(x)), expected(x))
        assert isinstance(actual(x), np.ndarray)


def test_a_list_of_tensors_gives_a_list_of_tensors():
    arrays = [REAL[0], REAL[1, :7]]
    tensors = [tensor(array) for array in arrays]
    expected = small().fit(arrays, arrays)
    model = small().fit(tensors, tensors)
    for result, array in zip(model.predict(tensors), expected.predict(arrays), strict=True):
        assert_tensor_equals(result, array)
    assert model.score(tensors, tensors) == expected.score(arrays, arrays)
    error = ca.tasks.nrmse(model.predict(tensors), tensors)
    assert error == ca.tasks.nrmse(expected.predict(arrays), arrays)


def test_text_labels_and_fitted_attributes_stay_with_numpy():
    model = small(ridge=0.01).fit(tensor(REAL), ["a", "b", "a"])
    assert model.predict(tensor(REAL)).tolist() == ["a", "b", "a"]
    assert isinstance(model.coef_, np.ndarray)


@pytest.mark.parametrize("x", [REAL[0], REAL[0, :, 0]], ids=["channels", "flat"])
def test_streams_and_forecasts_give_tensors(x):
    model = small().fit(x[:-1], x[1:])
    assert_tensor_equals(model.forecast(tensor(x), 4), model.forecast(x, 4))
    assert_tensor_equals(
        model.predict(tensor(x[9:]), after=tensor(x[:9])), model.predict(x[9:], after=x[:9])
    )
    stream, expected = model.stream(tensor(x[:5])), model.stream(x[:5])
    assert_tensor_equals(stream.step(tensor(x[5])), expected.step(x[5]))
    assert_tensor_equals(stream.feed(tensor(x[6:])), expected.feed(x[6:]))
    assert_tensor_equals(stream.forecast(3), expected.forecast(3))
