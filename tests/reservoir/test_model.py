import pickle
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cagpu as ca
from bench.reservoir import input_cells, plain_states
from cagpu_backends.dispatch import backend_named
from tests.grids import COMPILED, assert_same, in_forms, soup

FIXTURES = Path(__file__).parent.parent / "fixtures"
REAL = np.random.default_rng(0).normal(size=(3, 40, 2))
STEPS = REAL[0, :, 0]


def small(rule=90, **options):
    return ca.ReCA(rule, **{"generations": 2, "mappings": 3, "width": 7, "seed": 0, **options})


def close(actual, expected, tolerance=1e-7):
    np.testing.assert_allclose(
        ca.to_numpy(actual), ca.to_numpy(expected), atol=tolerance, strict=False
    )


def test_the_worked_example():
    models = (ca.ReCA(90, 2, 1, 8, seed=seed).fit([1]) for seed in range(99))
    model = next(each for each in models if input_cells(each)[0] == 3)
    assert ["".join(map(str, row)) for row in model.transform([1, 1])] == [
        "0010100001000100",
        "1000001001000100",
    ]


@pytest.mark.parametrize("sequences", [1, 33])
@in_forms(*COMPILED)
def test_states_match_plain_numpy(backend, form, sequences, monkeypatch):
    monkeypatch.setattr(type(backend_named(backend.name)), "chunk_cells", 512 * 4 * sequences)
    x = soup((sequences, 8, 3))
    model = small(110, width=15)
    states = model.fit_transform(backend.asarray(x))
    assert isinstance(states, backend.kind)
    assert_same(states, plain_states(x, 110, *input_cells(model), 45, 2))


@pytest.mark.parametrize(
    "options",
    [
        {"injection": "xor"},
        {"recurrent": False},
        {"memory_rule": 240, "memory_generations": 3},
        {"rule": [90, 30, 110]},
        {"rule": "code=1635,k=3", "injection": "xor"},
        {"rule": "code=20,k=2,r=2"},
    ],
    ids=str,
)
def test_variants_match_their_definitions(backend, options):
    x = soup((9, 2))
    model = small(**options)
    states = model.fit_transform(backend.asarray(x))
    cells, channels = input_cells(model)
    ring = np.zeros(21, np.uint8)
    expected = []
    rules = np.atleast_1d(model.rule).tolist()
    for bits in x[:, channels]:
        ring = ring * model.recurrent
        if model.injection == "xor":
            ring[cells] = (ring[cells] + bits) % ca.rule(rules[0]).states
        else:
            ring[cells] = bits
        for _ in range(2):
            segments_by_rule = [np.split(ca.evolve(ring, rule), len(rules)) for rule in rules]
            ring = np.concatenate([segments[i] for i, segments in enumerate(segments_by_rule)])
            expected.append(ring)
        ring = np.roll(ring, 3) if model.memory_rule else ring
    assert_same(states, np.reshape(expected, (9, -1)))


@pytest.mark.parametrize("encoder", ["lagged", "thermometer", ca.encoders.Lagged(3)], ids=str)
def test_real_inputs_are_cut_at_their_thresholds(backend, encoder):
    x = REAL.astype(np.float32)
    model = small(204, generations=1, width=16, encoder=encoder).fit(x)  # rule 204 changes nothing
    wiring = model._fitted.layers[0].ring.wiring
    times = np.arange(40)[:, None] - wiring.lags
    assert_same(
        model.transform(backend.asarray(x)),
        (x[:, times, wiring.channels] > wiring.thresholds) & (times >= 0),
    )


@pytest.mark.parametrize("generations", [1, 6], ids=["primal", "dual"])
@pytest.mark.parametrize("ridge", [0, 0.5])
def test_the_readout_matches_scikit_learn(backend, generations, ridge):
    x, y = soup((3, 40, 2)), 100 + REAL
    model = small(30, generations=generations, ridge=ridge).fit(backend.asarray(x), y, warmup=5)
    states = model.transform(x).astype(float)
    reference = Ridge(ridge) if ridge else LinearRegression()
    reference.fit(states[:, 5:].reshape(105, -1), y[:, 5:].reshape(105, 2))
    close(model.coef_, reference.coef_, 1e-6)
    predictions = model.predict(backend.asarray(x))
    assert isinstance(predictions, backend.kind)
    close(predictions, reference.predict(states.reshape(120, -1)).reshape(y.shape), 1e-4)


@pytest.mark.parametrize("generations", [1, 6], ids=["primal", "dual"])
def test_several_ridges_are_judged_on_the_last_fifth(generations):
    x, y = soup(100), REAL.ravel()[:100]
    model = small(30, generations=generations, ridge=[0.1, 3, 1000]).fit(x, y)
    states = model.transform(x).astype(float)
    errors = {
        r: np.square(Ridge(r).fit(states[:80], y[:80]).predict(states[80:]) - y[80:]).mean()
        for r in model.ridge
    }
    assert model.ridge_errors_ == pytest.approx(errors)
    close(model.predict(x), Ridge(min(errors, key=errors.get)).fit(states, y).predict(states))


def test_lists_of_unequal_sequences_and_missing_targets():
    x = [soup((n, 2), seed=n) for n in (50, 3, 31, 30)]
    y = [np.random.default_rng(n).normal(size=(n, 2)) for n in map(len, x)]
    y[0][10:20, 1] = np.nan
    model = small(30).fit(x, y)
    states = np.concatenate([model.transform(each) for each in x]).astype(float)
    targets = np.concatenate(y)
    assert [each.shape for each in model.predict(x)] == [each.shape for each in y]
    for column, known in enumerate(~np.isnan(targets.T)):
        expected = Ridge(0.01).fit(states[known], targets[known, column]).predict(states)
        close(np.concatenate(model.predict(x))[:, column], expected)


def test_one_label_for_each_sequence():
    x = soup((60, 6, 1))
    names = np.array(["off", "on"])[x[:, -3, 0]]
    assert small(240).fit(x, names).predict(x).tolist() == names.tolist()
    assert small(240).fit(list(x), x[:, -3, 0]).score(x, x[:, -3, 0]) == 1
    close(
        small(240).fit(x, 1.0 * x[:, :, 0], per_sequence=True).predict(x)[:, -2:],
        x[:, -2:, 0],
        0.05,
    )


def test_a_second_layer_takes_the_cut_predictions_of_the_first():
    x, y = ca.tasks.five_bit(5)
    deep = small(layers=2).fit(x, y)
    first = small().fit(x, y).predict(x) > 0.5
    assert_same(deep.transform(x), plain_states(first, 90, *input_cells(deep, layer=1), 21, 2))


@pytest.mark.parametrize("x", [soup((40, 2)), REAL[0]], ids=["bits", "real"])
def test_pieces_equal_the_whole(x):
    model = small(layers=2).fit(x, REAL[1])
    whole = model.predict(x)
    stream = model.stream(x[:5])
    close([stream.step(each) for each in x[5:9]], whole[5:9])
    close(stream.feed(x[9:]), whole[9:])
    close(model.predict(x[25:], after=x[:25]), whole[25:])


def test_a_forecast_continues_a_wave():
    wave = np.sin(np.arange(1100) * 0.3)
    model = ca.ReCA(90, 1, 16, seed=0).fit(wave[:999], wave[1:1000], warmup=20)
    close(model.forecast(wave[:1000], 40), wave[1000:1040], 0.1)


def test_scikit_learn_conventions():
    x, y = ca.tasks.temporal_density(300, window=1, delay=2, seed=0)
    assert (
        repr(clone(small(30, ridge=[1, 2])))
        == "ReCA(generations=2, mappings=3, ridge=[1, 2], rule=30, seed=0, width=7)"
    )
    search = GridSearchCV(small(), {"rule": [0, 240]}, cv=TimeSeriesSplit(2)).fit(x, y)
    assert search.best_params_ == {"rule": 240}
    assert make_pipeline(StandardScaler(), small(204, width=30)).fit(x, y).score(x, y) > 0.9
    assert make_pipeline(small(240), Ridge(0.01)).fit(x, y).score(x, y) > 0.9
    close(pickle.loads(pickle.dumps(search)).predict(x), search.predict(x))


@pytest.mark.parametrize(
    "options",
    [
        {"seed": None, "layers": 2},
        {
            "rule": [ca.Rule.from_table([0, 9], [0, 1, 1, 0]), 30],
            "memory_rule": "W240",
            "encoder": ca.encoders.Thermometer(2),
            "ridge": [1, 2],
        },
    ],
)
def test_a_loaded_model_predicts_and_refits_the_same(tmp_path, options):
    model = small(**options).fit(REAL, ["a", "b", "$"])
    model.save(tmp_path / "model")
    loaded = ca.ReCA.load(tmp_path / "model")
    assert_same(loaded.decision_function(REAL), model.decision_function(REAL))
    assert_same(
        loaded.set_params(seed=1).fit(REAL, REAL).predict(REAL),
        model.set_params(seed=1).fit(REAL, REAL).predict(REAL),
    )


def test_format_1_still_opens():
    """The fixture is a shift register that was fitted to give the input of two steps before."""
    x = soup(50)
    close(ca.ReCA.load(FIXTURES / "reservoir-1.npz").predict(x)[2:], x[:-2], 0.05)


def test_damaged_and_foreign_files_are_refused(tmp_path):
    data = (FIXTURES / "reservoir-1.npz").read_bytes()
    path = tmp_path / "model"
    for damaged in (
        data[:-30],
        data[:900] + bytes([data[900] ^ 1]) + data[901:],
        b"",
        pickle.dumps(small()),
    ):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="no cagpu reservoir, or is damaged"):
            ca.ReCA.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.json", '{"format": "cagpu reservoir", "version": 99}')
    with pytest.raises(ValueError, match="upgrade"):
        ca.ReCA.load(path)


def test_memory_does_not_grow_with_the_states(monkeypatch):
    monkeypatch.setattr(type(backend_named()), "chunk_cells", 1 << 20)
    x = soup(100_000)
    model = ca.ReCA(30, 4, 4, seed=0)
    model.fit(x[:999], x[:999])
    tracemalloc.start()
    model.fit(x, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * 640 / 3


def test_the_lagged_encoder_learns_a_real_series():
    x, y = ca.tasks.narma10(4000, seed=0)
    model = ca.ReCA(90, 2, 32, encoder="lagged", seed=0).fit(x[:3000], y[:3000], warmup=100)
    assert ca.tasks.nrmse(model.predict(x)[3000:], y[3000:]) < 0.4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: small().predict([0, 1]), "not fitted"),
        (lambda: small().fit(REAL, REAL).predict(REAL[..., :1]), "1 channel.*fitted on 2"),
        (lambda: small().fit([0, np.nan], [0, 1]), "NaN or infinity at step 1"),
        (lambda: small().fit(soup((5, 8)), soup(5)), "8 cells, but width is 7"),
        (lambda: small(encoder="lagged").fit(REAL.reshape(4, 60), soup(4)), "60 channels"),
        (lambda: small().fit([0, 1], [0, 1]).predict([0.5]), "encoder is binary"),
        (lambda: small().fit(REAL, REAL[:2]), "a target for each step"),
        (lambda: small().fit(REAL, REAL, warmup=40), "no target left"),
        (lambda: small().fit(REAL, [None] * 3), "no target left"),
        (lambda: small().fit(list(REAL), [], per_sequence=False), "a target for each step"),
        (lambda: small().fit(REAL, [0, 1, 1]).score(REAL, [[0], [1], [1]]), "fitted on labels"),
        (lambda: small("life").fit(REAL), "1-D rules"),
        (lambda: small(ridge=-1).fit(REAL, REAL), "ridge is -1"),
        (lambda: small(encoder="gray").fit(REAL), "'gray'"),
        (lambda: small(generations=0).fit(REAL), "generations is 0"),
        (lambda: small().fit(REAL[0], REAL[0, :, 0]).forecast(REAL[0], 3), "its own next input"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_labels_for_each_step_that_are_partly_missing():
    x = soup(200)
    names = np.array(["off", "on"], object)[x]
    model = small(204).fit(x, np.where(np.arange(200) % 7, names, np.nan))
    assert (model.classes_.tolist(), model.predict(x).tolist()) == (["off", "on"], names.tolist())


@pytest.mark.parametrize("kinds", [(int, float), (float, int)])
def test_a_score_reads_targets_as_the_fit_did(kinds):
    x = soup((40, 4, 1))
    fitted, scored = (3 + 4 * x[:, -1, 0].astype(kind) for kind in kinds)
    assert small(204).fit(x, fitted).score(x, scored) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("steps", [20, 200])
def test_a_ridge_that_is_lost_in_rounding_gives_the_least_squares_fit(backend, steps):
    x, y = soup((steps, 1)), soup((steps, 1), seed=1)
    model = ca.ReCA(204, 4, 2, 8, ridge=1e-300, seed=0).fit(backend.asarray(x), y)
    expected = LinearRegression().fit(x, y).predict(x)  # the rule keeps the input, and no more
    np.testing.assert_allclose(ca.to_numpy(model.predict(backend.asarray(x))), expected, atol=1e-6)


@pytest.mark.parametrize("generations", [2, 16])
def test_every_backend_judges_ridges_alike(backend, generations):
    x, y = ca.tasks.narma10(150, seed=0)
    x = x.astype(np.float32)
    expected = ca.ReCA(90, generations, 1, 16, encoder="lagged", seed=0).fit(x, y)
    actual = clone(expected).fit(backend.asarray(x), y)
    assert actual.ridge_errors_ == pytest.approx(expected.ridge_errors_)
    np.testing.assert_allclose(actual.coef_, expected.coef_, atol=1e-9)


@pytest.mark.parametrize(
    ("estimator", "x", "y"),
    [
        (lambda rule: ca.ReCA(rule, 2, 1, seed=0), STEPS > 0, STEPS),
        (lambda rule: ca.ReCA([rule, 90], 2, 1, memory_rule=rule, seed=0), STEPS, STEPS),
        (lambda rule: ca.ReCA(rule, 2, 1, seed=0), STEPS, STEPS),
        (lambda rule: ca.ReCAClassifier(rule, 2, 40, seed=0), STEPS.reshape(4, 10), [0, 1, 0, 1]),
    ],
    ids=["binary", "lagged", "margins", "pooled"],
)
def test_a_step_function_runs_as_its_table(tmp_path, estimator, x, y):
    step = ca.Rule.from_step(lambda c: np.roll(c, 1) ^ (c | np.roll(c, -1)), ndim=1)
    model = estimator(step).fit(x, y)
    model.save(tmp_path / "model")
    expected = estimator(30).fit(x, y).transform(x)
    assert_same(model.transform(x), expected)
    assert_same(type(model).load(tmp_path / "model").fit(x, y).transform(x), expected)


def test_a_step_function_without_a_table_is_refused():
    step = ca.Rule.from_step(lambda cells, wall: cells & wall, ndim=1)
    with pytest.raises(ValueError, match=r"needs the table of its rule.*wall has no default"):
        ca.ReCA(step).fit(STEPS, STEPS)
