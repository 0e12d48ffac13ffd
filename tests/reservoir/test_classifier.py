import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.linear_model import Ridge, RidgeCV

import cagpu as ca
from cagpu.reservoir import pooled_model
from cagpu_backends.dispatch import backend_named
from tests.grids import assert_same
from tests.reservoir.test_model import close


def small(rule=110, generations=2, cells=24, **options):
    return ca.ReCAClassifier(rule, generations, cells, **{"seed": 0, **options})


def walks(lengths, channels=1, seed=0):
    rng = np.random.default_rng(seed)
    steps = (rng.normal(size=(length, channels)) for length in lengths)
    return [each.cumsum(axis=0).astype(np.float32) for each in steps]


def bumps(count, seed, length=120):
    """Noise with one bump early on, which is narrow in one class and wide in the other."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    distances = np.arange(length) - rng.uniform(10, 40, (count, 1))
    widths = np.where(labels, 6, 2)[:, None]
    return np.exp(-np.square(distances / widths)) + rng.normal(0, 0.1, (count, length)), labels


def plain_inputs(taps, sequence):
    """The bits `[time, cell]` that the encoder writes, by the definitions in `Taps`."""
    pad = 8 * taps.padding
    whole = np.rint((sequence - taps.middles) / taps.units).astype(int)
    means = np.pad(whole, ((pad, pad), (0, 0)), "edge").T
    bands = [np.zeros(means.shape[1], int)]
    for level in range(taps.levels):
        earlier = np.roll(means, 2**level // 2, axis=1)
        later = np.roll(earlier, -(2**level), axis=1)
        bands += [*means, *(later - earlier)]
        means = (earlier + later) // 2
    times = pad + np.arange(len(sequence))[:, None, None]
    values = np.array(bands)[taps.bands, times + taps.offsets]
    return values[:, 0] - values[:, 1] > taps.thresholds


def plain_features(model, sequence):
    """What `transform` gives for one sequence, under an elementary rule."""
    fitted = model._fitted
    ring = plain_inputs(fitted.ring.taps, sequence).astype(int)
    counts = []
    for _ in range(model.generations):
        ring = (model.rule >> (4 * np.roll(ring, 1, 1) + 2 * ring + np.roll(ring, -1, 1))) & 1
        counts.append(ring.sum(axis=0))
    counts[-1:] = [half.sum(axis=0) for half in np.array_split(ring, 2)]
    features = np.sqrt(np.concatenate(counts) / len(sequence))
    return ((features - fitted.means) * fitted.scales).clip(-2, 2)


@pytest.mark.parametrize(("rule", "generations"), [(110, 2), (30, 1), (45, 3)])
def test_features_match_plain_numpy(backend, rule, generations):
    x = walks([70, 1, 64, 33], channels=2)
    placed = [backend.asarray(each) for each in x]
    model = small(rule, generations).fit(placed, [0, 1, 0, 1])
    features = model.transform(placed)
    assert isinstance(features, backend.kind)
    close(features, [plain_features(model, each) for each in x], 1e-3)


@settings(max_examples=25)
@given(
    lengths=st.lists(st.integers(1, 150), min_size=2, max_size=20),
    channels=st.integers(1, 3),
    cells=st.integers(3, 40),
    rule=st.sampled_from([0, 90, 110, 204]),
    chunk_cells=st.sampled_from([1 << 8, 1 << 14, 1 << 25]),
)
def test_features_do_not_depend_on_batches_or_slices(lengths, channels, cells, rule, chunk_cells):
    x = walks(lengths, channels)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(backend_named()), "chunk_cells", chunk_cells)
        model = small(rule, cells=cells).fit(x, np.arange(len(x)) % 2)
        features = model.transform(x)
    close(features, [plain_features(model, each) for each in x], 1e-3)


def test_counts_of_a_long_sequence_do_not_overflow():
    x = walks([140_000, 50])
    model = small(255, cells=4).fit(x, [0, 1])
    close(model._fitted.means, np.sqrt([1] * 4 + [0.5] * 8), 1e-6)


def test_the_readout_matches_scikit_learn(backend):
    x, y = np.float32(walks([20] * 30)), np.arange(30) % 3
    ridges = [0.1, 30, 1000]
    model = small(ridge=ridges).fit(backend.asarray(x), y)
    features = model.transform(x).astype(float)
    reference = RidgeCV(ridges, store_cv_results=True).fit(features, np.eye(3)[y])
    errors = reference.cv_results_.sum(axis=1).mean(axis=0)
    assert [model.ridge_errors_[each] for each in ridges] == pytest.approx(errors, rel=1e-3)
    assert model.ridge_ == reference.alpha_
    close(model.decision_function(backend.asarray(x)), reference.predict(features), 1e-4)
    assert isinstance(model.predict(backend.asarray(x)), backend.kind)


def test_the_held_out_score_is_that_of_leaving_out_each_sequence():
    x, y = bumps(24, seed=0, length=30)
    model = small(cells=4, ridge=5).fit(x, y)
    features = model.transform(x).astype(float)
    others = ~np.eye(24, dtype=bool)
    answers = [Ridge(5).fit(features[rest], y[rest]).predict(features[~rest]) for rest in others]
    expected = np.mean((np.ravel(answers) > 0.5) == y)
    assert expected < model.score(x, y)
    assert model.held_out_score_ == pytest.approx(expected)


def test_many_sequences_are_learnt_a_chunk_at_a_time(backend, monkeypatch):
    monkeypatch.setattr(pooled_model, "_CHUNK_SEQUENCES", 16)
    x, y = np.float32(walks([20] * 48)), np.arange(48) % 3
    model = small(cells=5, ridge=2).fit(backend.asarray(x), y)
    reference = Ridge(2).fit(model.transform(x).astype(float), np.eye(3)[y])
    close(model.coef_, reference.coef_, 1e-5)


@pytest.mark.parametrize("estimator", [ca.ReCAClassifier, ca.ReCA])
def test_the_start_of_a_sequence_counts(estimator):
    (x, y), (test_x, test_y) = bumps(40, seed=0), bumps(100, seed=1)
    assert estimator(seed=0).fit(x[..., None], y).score(test_x[..., None], test_y) >= 0.97


def test_a_number_for_each_sequence_may_be_missing():
    x = np.array(walks([30] * 40))
    y = np.column_stack([x[:, 0, 0], x[:, -1, 0]]).astype(float)
    y[::3, 1] = np.nan
    model = ca.ReCA(mappings=1, ridge=3, seed=0).fit(x, y)
    features = model.transform(x).astype(float)
    for column, known in enumerate(~np.isnan(y.T)):
        expected = Ridge(3).fit(features[known], y[known, column]).predict(features)
        close(model.predict(x)[:, column], expected, 1e-3)
    close(model.stream(x[0, :9]).feed(x[0, 9:]), model.predict(x)[0])


def test_accuracy_on_held_out_digits():
    digits = load_digits()
    train, test = np.split(np.random.default_rng(0).permutation(len(digits.target)), [1200])
    model = ca.ReCAClassifier(seed=0).fit(digits.images[train], digits.target[train])
    assert model.score(digits.images[test], digits.target[test]) >= 0.97


def test_a_padded_table_equals_a_list():
    x = walks([9, 40, 25, 40])
    table = [np.pad(each[:, 0], (0, 40 - len(each)), constant_values=np.nan) for each in x]
    labels = ["a", "b", "b", "a"]
    from_list, from_table = small().fit(x, labels), small().fit(np.array(table), labels)
    assert_same(from_table.decision_function(np.array(table)), from_list.decision_function(x))


@pytest.mark.parametrize(("scale", "offset"), [(2.0**-900, 0), (2.0**900, 0), (1, 2.0**20)])
def test_units_do_not_matter(scale, offset):
    x, y = bumps(10, seed=0)
    moved = x * scale + offset
    close(small().fit(moved, y).transform(moved), small().fit(x, y).transform(x), 1e-5)


def test_a_loaded_model_predicts_the_same(tmp_path):
    x, y = bumps(10, seed=0)
    model = small("code=20,k=2,r=2", seed=None).fit(x, np.array(["low", "high"])[y])
    model.save(tmp_path / "model")
    loaded = ca.ReCAClassifier.load(tmp_path / "model")
    assert_same(loaded.decision_function(x), model.decision_function(x))
    assert_same(loaded.predict(x), model.predict(x))
    assert loaded.ridge_errors_ == model.ridge_errors_
    with pytest.raises(ValueError, match=r"read it with ReCAClassifier\.load"):
        ca.ReCA.load(tmp_path / "model")


def test_a_file_with_impossible_wiring_is_refused(tmp_path):
    model = small().fit(*bumps(4, seed=0))
    model._fitted.ring.taps.bands[0, 0] = -1
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="damaged"):
        ca.ReCAClassifier.load(tmp_path / "model")


X, Y = bumps(4, seed=0, length=12)


def test_channels_before_time_are_pointed_out():
    with pytest.warns(UserWarning, match="12 channels but only 1 step.*swapaxes"):
        small().fit(X[:, None], Y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: small().fit(X[0], Y), r"pass `\[x\]`"),
        (lambda: small().fit(X, Y[:3]), "4 sequence.*3 label"),
        (lambda: small().fit(X, Y + 0.5), "continuous"),
        (lambda: small().fit(X, ["a", None, "b", "a"]), "missing for sequence 1"),
        (lambda: small().fit(X, ["a", np.nan, "b", "a"]), "missing for sequence 1"),
        (lambda: ca.ReCA().fit(X, Y, per_sequence=True), r"x\[\.\.\., None\]"),
        (lambda: small().fit(np.where(np.arange(12) == 5, np.nan, X), Y), "step 5 of sequence 0"),
        (lambda: small().fit([X[0], X[:2].T], [0, 1]), r"\[1, 2\] channels"),
        (lambda: small().fit([X[0], X[0, :0]], [0, 1]), "none of them empty"),
        (lambda: small().fit(X, Y).predict(X[:, 1:]), "11 features.*pass them as a list"),
        (lambda: small().fit(X, Y).score(X, ["0"] * 4), "text for both"),
        (lambda: small(cells=1).fit(X.reshape(4, 6, 2), Y), "2 channels, but the ring has 1"),
        (lambda: small("life").fit(X, Y), "rule is 'life'"),
        (lambda: small("code=1635,k=3").fit(X, Y), "two states"),
        (lambda: small(cells=0).fit(X, Y), "cells is 0"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
