"""The recipe for real series: margins, the linear model, and the choice between them."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, Ridge

import cagpu as ca
from cagpu.reservoir.logic import Logic
from tests.grids import assert_same
from tests.reservoir.test_model import close

NOISE = np.random.default_rng(0).normal(size=1200)


def logistic_map(steps):
    return np.array(
        list(itertools.accumulate(range(steps), lambda x, _: 3.9 * x * (1 - x), initial=0.3))
    )


def windows(x, count):
    """`[step, lag, channel]`, in which the first value is taken to have lasted."""
    return x[np.maximum(np.arange(len(x))[:, None] - np.arange(count), 0)]


def error_on_last_quarter(series):
    """The model of the next value, and its root mean squared error on what it has not seen."""
    split = 3 * len(series) // 4
    model = ca.ReCA(seed=0).fit(series[: split - 1], series[1:split])
    return model, np.sqrt(np.square(model.predict(series[:-1]) - series[1:])[split:].mean())


@settings(max_examples=60)
@given(rule=st.integers(1, 254), seed=st.integers(0, 99))
def test_a_margin_is_the_distance_to_the_nearest_pattern_with_the_other_result(rule, seed):
    ring = np.random.default_rng(seed).normal(size=(7, 1))
    margins = Logic.of(ca.rule(rule).update).on_margins(np, ring)[:, 0]
    for cell, margin in enumerate(margins):
        seen = ring.take([cell - 1, cell, cell + 1], mode="wrap")
        bit = rule >> int((seen > 0) @ [4, 2, 1]) & 1
        distances = [
            np.abs(seen)[(seen > 0) != pattern].max()
            for number, pattern in enumerate(itertools.product((False, True), repeat=3))
            if rule >> number & 1 != bit
        ]
        assert margin == (min(distances) if bit else -min(distances))


def test_features_are_rule_110_on_margins(backend):
    x = NOISE[:240].reshape(120, 2).astype(np.float32)
    model = ca.ReCA(mappings=1, seed=0).fit(x)
    ring = model._fitted.ring
    latest = windows((x - x.mean(axis=0)) / x.std(axis=0), ring.reach).reshape(120, -1)
    places = np.column_stack([np.zeros(120), latest])
    values = places[:, ring.taps[0]] - places[:, ring.taps[1]]
    centre = (values - ring.thresholds) / values.std(axis=0)
    left, right = np.roll(centre, 1, 1), np.roll(centre, -1, 1)
    expected = np.minimum(np.maximum(centre, right), -np.min([left, centre, right], axis=0))
    features = model.transform(backend.asarray(x))
    assert isinstance(features, backend.kind)
    close(features, expected.clip(0), 1e-5)


def test_the_attributes_give_the_predictions(backend):
    series = logistic_map(300).astype(np.float32)
    x = np.column_stack([series[:-1], 50 + NOISE[:300]]).astype(np.float32)
    model = ca.ReCA(mappings=2, ridge=1, seed=0).fit(backend.asarray(x), series[1:])
    assert model.coef_.any()
    of_lags = np.einsum("tlc,lc->t", windows(x, 16), model.lag_coef_[0])
    expected = model.transform(x) @ model.coef_[0] + of_lags + model.intercept_
    predictions = model.predict(backend.asarray(x))
    assert isinstance(predictions, backend.kind)
    close(predictions, expected, 1e-5)


def test_the_ring_learns_what_the_lags_leave_by_ridge_regression():
    series = logistic_map(200)[:, None]
    x, y = series[:-1], series[1:, 0]
    model = ca.ReCA(mappings=1, ridge=0.5, seed=0).fit(x, y, warmup=20)
    residuals = y - windows(x, 16)[..., 0] @ model.lag_coef_[0, :, 0]
    reference = Ridge(0.5).fit(model.transform(x).astype(float)[20:], residuals[20:])
    close(model.coef_[0], reference.coef_)


def test_a_linear_law_is_found_without_the_ring():
    x = NOISE.reshape(600, 2)
    latest = windows(x, 16)
    y = 3 + 2 * latest[:, 0, 0] - latest[:, 5, 1] + 0.01 * np.roll(NOISE, 300)[:600]
    model = ca.ReCA(mappings=4, seed=0).fit(x, y, warmup=15)
    reference = LinearRegression().fit(latest[15:].reshape(585, -1), y[15:])
    assert (model.ridge_, model.coef_.any()) == (np.inf, False)
    close(model.lag_coef_.ravel(), reference.coef_, 1e-4)


def test_each_output_takes_the_ring_only_if_it_helps():
    series = logistic_map(400)
    y = np.column_stack([series[1:], NOISE[:400]])
    model = ca.ReCA(mappings=2, seed=0).fit(series[:-1], y)
    assert model.coef_.any(axis=1).tolist() == [True, False]


@pytest.mark.parametrize("seed", range(5))
def test_a_random_walk_is_predicted_as_well_as_by_no_change(seed):
    steps = np.random.default_rng(seed).normal(size=400)
    _, error = error_on_last_quarter(steps.cumsum())
    assert error < 1.05 * np.sqrt(np.square(steps[301:]).mean())


def test_a_level_that_moves_after_training_is_followed():
    """The best that can be done with a known level is an error of 1, and the mean's is over 4."""
    level = np.cumsum(0.1 * NOISE[400:600]) + 4 * (np.arange(200) > 150)
    assert error_on_last_quarter(level + NOISE[:200])[1] < 2


def test_a_forecast_follows_a_trend_with_seasons():
    times = np.arange(400)
    truth = 300 + 0.1 * times + 2 * np.sin(times * np.pi / 6)
    series = truth + 0.02 * NOISE[:400]
    model = ca.ReCA(seed=0).fit(series[:299], series[1:300])
    close(model.forecast(series[:300], 100), truth[300:], 0.5)


def test_a_forecast_of_a_smooth_chaotic_series_holds():
    x, y = ca.tasks.mackey_glass(1700, horizon=1, seed=0)
    model = ca.ReCA(mappings=16, seed=0).fit(x[:1500], y[:1500])
    assert ca.tasks.nrmse(model.forecast(x[:1500], 200), x[1500:]) < 0.3


@pytest.mark.parametrize(("name", "worst"), [("mackey_glass", 0.05), ("narma10", 0.22)])
def test_error_on_held_out_series(name, worst):
    x, y = getattr(ca.tasks, name)(4000, seed=0)
    model = ca.ReCA(seed=0).fit(x[:3000], y[:3000])
    assert ca.tasks.nrmse(model.predict(x[3000:], after=x[:3000]), y[3000:]) <= worst


def test_pieces_equal_the_whole(backend):
    series = logistic_map(300).astype(np.float32)
    model = ca.ReCA(mappings=2, seed=0).fit(series[:-1], series[1:])
    whole = model.predict(series)
    stream = model.stream(backend.asarray(series[:3]))
    close(
        [ca.to_numpy(stream.step(backend.asarray(each))) for each in series[3:5]], whole[3:5], 1e-5
    )
    close(stream.feed(backend.asarray(series[5:])), whole[5:], 1e-5)
    ahead = ca.to_numpy(stream.forecast(3))
    close(ahead, model.predict(np.concatenate([series, ahead[:-1]]))[-3:], 1e-5)


def test_a_cold_start_is_no_worse_than_no_change():
    """Each fold of a cross-validation starts cold, and these lags have huge weights."""
    series = ca.tasks.mackey_glass(500, seed=0)[0][:, 0]
    model = ca.ReCA(mappings=1, seed=0).fit(series[:399], series[1:400])
    assert model.ridge_ == np.inf
    pieces = series[400:].reshape(5, 20, 1)
    predictions = model.predict(pieces[:, :-1])
    misses = np.square(predictions - pieces[:, 1:, 0]).mean(axis=0)
    changes = np.square(np.diff(pieces[..., 0])).mean(axis=0)
    assert misses[0] < 1.1 * changes[0]
    assert (misses[1:] < 0.2 * changes[1:]).all()
    stream = model.stream()
    close([stream.step(each) for each in pieces[0, :-1]], predictions[0])


def test_outputs_with_different_gaps_keep_their_order_at_cold_steps():
    x = NOISE[:200]
    y = np.column_stack([x, -x, 2 * x])
    y[50, 1] = np.nan
    close(ca.ReCA(mappings=1, seed=0).fit(x, y).predict(x[:20]), y[:20], 1e-4)


def test_sequences_do_not_see_each_other():
    x = [logistic_map(n)[:-1] + 0.01 * NOISE[:n] for n in (90, 2, 60)]
    model = ca.ReCA(mappings=1, ridge=1, seed=0).fit(x, [np.square(each) for each in x])
    for together, alone in zip(model.predict(x), map(model.predict, x), strict=True):
        close(together, alone)


@pytest.mark.parametrize(
    "y", [logistic_map(200)[1:], NOISE[:200], None], ids=["ring", "lags", "none"]
)
def test_a_loaded_model_is_the_same(tmp_path, y):
    x = logistic_map(199)
    model = ca.ReCA(30, 2, 1, encoder=ca.encoders.Margins(lags=3, reach=5)).fit(x, y)
    model.save(tmp_path / "model")
    loaded = ca.ReCA.load(tmp_path / "model")
    assert_same(loaded.transform(x), model.transform(x))
    assert loaded.encoder == model.encoder
    if y is not None:
        assert_same(loaded.predict(x), model.predict(x))
        assert (loaded.ridge_, loaded.ridge_errors_) == (model.ridge_, model.ridge_errors_)


@pytest.mark.parametrize(
    "options",
    [{"layers": 2}, {"injection": "xor"}, {"memory_rule": 240}, {"rule": [90, 30]}],
    ids=str,
)
def test_options_of_the_published_ring_keep_that_ring(options):
    x, y = NOISE[:50], NOISE[50:100]
    options |= {"generations": 1, "mappings": 1, "seed": 0}
    expected = ca.ReCA(encoder="lagged", **options).fit(x, y).predict(x)
    assert_same(ca.ReCA(**options).fit(x, y).predict(x), expected)
    with pytest.raises(ValueError, match="does not go with encoder='margins'"):
        ca.ReCA(encoder="margins", **options).fit(x, y)


def test_a_counter_beside_a_series_is_continued_exactly():
    table = np.column_stack([1700 + np.arange(309), NOISE[:309]])
    model = ca.ReCA(seed=0).fit(table[:-1], table[1:])
    close(model.forecast(table, 3)[:, 0], [2009, 2010, 2011], 1e-3)
    assert model.ridge_ == np.inf


@pytest.mark.parametrize("steps", [2, 3, 9])
def test_a_very_short_or_constant_series_is_continued(steps):
    series = np.full(steps, 2.5)
    close(ca.ReCA(seed=0).fit(series[:-1], series[1:]).forecast(series, 3), [2.5] * 3)
