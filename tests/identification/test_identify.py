import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cagpu as ca
from bench import baselines, scenarios
from bench.scenarios import CODES, MOORE, SCENARIOS, run
from cagpu.identification import incremental, recordings, samples
from cagpu.identification.classes import Classes
from tests.grids import assert_same, neighbour, soup

UNSOLVED = ("XOR of 6 among 121, 10% noise", "land use: plurality, 30% noise")


def as_hex(table):
    return sum(int(bit) << j for j, bit in enumerate(table))


@pytest.mark.parametrize("method", ["auto", "incremental"])
@pytest.mark.parametrize(
    ("example", "size", "table"),
    [
        (scenarios.example_1, 39_800, 0x7E),
        (scenarios.example_2, 16_214, 0x7DD4D443),
        (scenarios.example_3, 1_846_080, 0xAAAAAAAAAAAAAAABAAAAAAABAAABABBE),
    ],
)
def test_the_papers_examples(example, size, table, method):
    problem = example(0)
    found = ca.identify(problem.frames, method=method, **problem.options)
    assert problem.is_solved_by(found)
    assert (found.samples, as_hex(found.table)) == (size, table)
    assert method == "auto" or min(found.bic, key=found.bic.get) == len(found.offsets)


def test_the_papers_second_table_and_its_criterion():
    frames = run(scenarios.SHIFTED_126, 200, 199, seed=0)
    options = {"candidates": [0, -1, 1, -2, 2], "boundary": "periodic"}
    assert as_hex(ca.identify(frames, method="known", **options).table) == 0x5F5FFAFA
    found = ca.identify(frames, method="incremental", **options)
    assert (found.offsets, found.bic, found.error_rate) == (((0,), (1,), (2,)), {}, 0)
    assert incremental.bic(17_910, 3, 39_800) == pytest.approx(-31_695.873, abs=0.001)


def test_a_loose_tolerance_stops_early():
    problem = scenarios.example_1(0)
    found = ca.identify(problem.frames, method="incremental", tolerance=0.5, **problem.options)
    assert len(found.offsets) <= 1


@pytest.mark.parametrize(
    "name", [name for name in SCENARIOS if name not in UNSOLVED and "paper" not in name]
)
def test_the_default_solves(name):
    problem = SCENARIOS[name](1)
    found = ca.identify(problem.frames, **problem.options)
    assert problem.is_solved_by(found), found
    assert (found.misread_rate is not None) == ("misread" in name)


@pytest.mark.parametrize("method", ["auto", "incremental"])
def test_all_elementary_rules_come_back(method):
    histories = ca.history(soup((4, 50)), range(256), 3)
    found = [
        ca.identify(histories[:, n], ndim=1, method=method, radius=2).notation for n in range(256)
    ]
    assert found == [f"W{n}" for n in range(256)]


@settings(max_examples=25)
@given(st.text("012345678"), st.text("012345678"))
def test_life_like_rules_come_back(births, survivals):
    rule = ca.rule(f"B{births}/S{survivals}")
    soups = np.random.default_rng(0).random((5, 30, 30)) < np.linspace(0.1, 0.9, 5)[:, None, None]
    assert ca.identify(ca.history(soups, rule, 2), ndim=2).notation == str(rule)


@pytest.mark.parametrize("boundary", [None, "periodic", "fixed", "reflect", ("edge", None)])
def test_counts_match_a_naive_tally(backend, boundary, monkeypatch):
    monkeypatch.setattr(recordings, "HOST_CHUNK_CELLS", 200)
    frames = soup((6, 2, 7, 9), 3)
    mask = soup(frames.shape, 4, 1) > 0
    offsets = [(0, 1), (-2, 0)]
    frames[2, 0, 3, 4] = 9
    kinds = boundary if isinstance(boundary, tuple) else (boundary,) * 2
    inside = [kind or "fixed" for kind in kinds]
    around = [neighbour(frames[:-1], offset, inside) for offset in offsets]
    valid = mask[1:] & (np.max([*around, frames[1:], frames[:-1]], axis=0) < 9)
    valid[..., :2, :] &= bool(kinds[0])
    valid[..., -1] &= bool(kinds[1])
    counts = np.zeros((9, 3))
    np.add.at(counts, ((around[0] + 3 * around[1])[valid], frames[1:][valid]), 1)
    found = ca.identify(
        backend.asarray(frames),
        candidates=offsets,
        mask=backend.asarray(mask),
        boundary=boundary,
        nodata=9,
        method="known",
    )
    assert found.samples == valid.sum()
    np.testing.assert_allclose(found.probabilities, counts / counts.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("name", ["Life, 2% misread", "land use: rare copying"])
def test_every_backend_gives_the_same_answer(backend, name):
    problem = SCENARIOS[name](0)
    frames = problem.frames[:, :170, :170]
    options = {**problem.options, "radius": 1}
    found = ca.identify(backend.asarray(frames), **options)
    expected = ca.identify(frames, **options)
    assert str(found) == str(expected)
    assert_same(
        found.forecast(backend.asarray(frames[0]), seed=1), expected.forecast(frames[0], seed=1)
    )


def test_what_was_never_seen_is_open_and_keeps_its_state():
    frames = ca.history([[0, 0, 0, 1, 0, 0, 0]], 90, 1)
    found = ca.identify(frames, candidates=[-1, 0, 1], method="known", boundary="periodic")
    assert found.table.tolist() == [0, 1, 0, -1, 1, -1, -1, -1]
    assert np.isnan(found.probabilities[3]).all()
    assert found.notation is None
    assert "4 open" in str(found)
    assert_same(ca.evolve([1, 1, 1], found.rule), [1, 1, 1])


@pytest.mark.parametrize(
    "name",
    ["Star Wars, exact", "thin data: Life, 512 samples", "Larger than Life, 49 cells, exact"],
)
def test_exact_data_is_replayed(name):
    problem = SCENARIOS[name](0)
    found = ca.identify(problem.frames, **{**problem.options, "boundary": "periodic"})
    assert_same(ca.evolve(problem.frames[:-1], found.rule), problem.frames[1:])


def test_probabilities_are_recovered_and_run():
    found = ca.identify(run("domany-kinzel,p1=0.8,p2=0.6", 2000, 60, seed=0))
    assert found.probabilities[:, 1] == pytest.approx([0, 0.8, 0.8, 0.6], abs=0.01)
    later = ca.evolve(np.ones(20_000), found.stochastic_rule, seed=0)
    assert later.mean() == pytest.approx(0.6, abs=0.02)


def test_pure_noise_has_no_cells_and_one_row_of_probabilities():
    found = ca.identify(np.random.default_rng(0).random((20, 40, 40)) < 0.3)
    assert (found.offsets, found.notation) == ((), None)
    assert found.probabilities.tolist() == [pytest.approx([0.7, 0.3], abs=0.01)]
    later = ca.evolve(np.zeros((99, 99)), found.stochastic_rule, seed=0)
    assert later.mean() == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize("seed", [0, 8, 10])
def test_the_misread_share_is_estimated(seed):
    problem = SCENARIOS["Life, 10% misread"](seed)
    found = ca.identify(problem.frames, **problem.options)
    assert (found.notation, found.misread_rate) == ("B3/S23", pytest.approx(0.1, abs=0.01))


def test_lags_put_the_newest_frame_in_the_lowest_digit():
    frames = list(soup((3, 80)))
    for _ in range(20):
        frames.append(frames[-1] ^ np.roll(frames[-3], 1))
    found = ca.identify(frames, lags=3, radius=1)
    assert (found.offsets, found.rule.states) == (((0, 0), (2, -1)), 8)
    states = [frames[t] + 2 * frames[t - 1] + 4 * frames[t - 2] for t in (2, 22)]
    assert_same(ca.evolve(states[0], found.rule, 20), states[1])


@pytest.mark.parametrize("step", [scenarios.sprawl, scenarios.voting])
def test_forecasts_of_coded_maps_change_as_much_as_the_maps_did(step):
    frames = scenarios.land_use(step)(0).frames
    found = ca.identify(frames, nodata=0, radius=1)
    assert found.classes == tuple(CODES)
    assert found.held_out.brier < 2 * found.held_out.change_rate
    assert "nothing changes" in str(found)
    assert_same(ca.evolve(frames[3], found.rule), frames[3])
    for new in (
        ca.evolve(frames[3], found.stochastic_rule, seed=0),
        found.forecast(frames[3], seed=0),
    ):
        assert set(np.unique(new)) == {0, *CODES}
        assert_same(new == 0, frames[3] == 0)
        assert np.mean(new != frames[3]) == pytest.approx(np.mean(frames[4] != frames[3]), rel=0.2)


def test_a_rule_on_the_count_of_each_class_with_large_codes_and_a_masked_array():
    def plurality(cells):
        around = np.array([neighbour(cells, offset) for offset in MOORE])
        votes = [np.sum(around == state, axis=0) for state in range(4)]
        return np.argmax(votes, axis=0)

    codes = np.array([111, 211, 312, 523], np.int16)
    first = soup((200, 200), 4)
    frames = np.ma.masked_array(codes[np.array([first, plurality(first)])])
    frames[:, :9, :9] = np.ma.masked
    found = ca.identify(frames, radius=1)
    assert (len(found.offsets), found.error_rate) == (9, 0)
    fresh = soup((30, 30), 4, seed=1)
    forecast = found.forecast(codes[fresh], boundary="periodic")
    assert np.mean(forecast != codes[plurality(fresh)]) < 0.01
    assert_same(found.forecast(frames[0]).mask, frames[0].mask)


def test_memory_does_not_grow_with_a_memory_mapped_history(tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "HOST_CHUNK_CELLS", 1 << 18)
    monkeypatch.setattr(samples, "_MOST_CACHED_BYTES", 1 << 20)
    peaks = []
    for steps in (200, 200, 1600):  # the first compiles
        np.save(tmp_path / "frames.npy", run(30, 10_000, steps, seed=0, noise=0.1))
        tracemalloc.start()
        mapped = np.load(tmp_path / "frames.npy", mmap_mode="r")
        assert ca.identify(mapped, radius=2).notation == "W30"
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        (soup((1, 9, 9)), {}, "2 frames at least"),
        (soup(9), {}, "cannot be"),
        ([[0, 1], [0, 1, 1]], {}, "ragged"),
        ([soup((4, 4)), soup((4, 5))], {"ndim": 2}, "ragged"),
        ([soup((4, 4))] * 3, {}, "Pass ndim=2 if they are frames"),
        (soup((3, 9)) / 2, {}, "whole numbers"),
        (soup((3, 9)) * -9999.0, {}, "nodata="),
        (soup((3, 9), 3), {"states": 2}, "state 2"),
        (soup((3, 9, 9)), {"radius": 3, "method": "incremental"}, "22 candidates"),
        (soup((3, 9, 9)), {"radius": 99}, "1,000 candidates"),
        (soup((3, 9)), {"radius": 5}, "No cell is a target"),
        (soup((3, 9)), {"mask": soup((2, 9))}, "mask has shape"),
        (soup((3, 9)), {"mask": []}, "mask has shape"),
        (soup((3, 9)), {"candidates": [(2, 0)], "lags": 2}, "how far back"),
        (soup((3, 9)), {"method": "best"}, "'best'"),
        (soup((3, 9)), {"boundary": "wrap"}, "'wrap'"),
    ],
)
def test_bad_input_is_named(frames, options, message):
    with pytest.raises(ValueError, match=message):
        ca.identify(frames, **options)


@pytest.mark.parametrize("number", [30, 110, 126])
def test_the_baselines_are_right(number):
    x, y = baselines.gathered(run(number, 2000, 1, seed=0), [1, 0, -1, 2, -2])
    for method in (baselines.adamatzky, baselines.sun_rosin_martin, baselines.fca_ols):
        cells, table = method(x, y)
        assert (cells, as_hex(table)) == ([0, 1, 2], number)


@pytest.mark.parametrize("states", [5, 8, 12])
def test_pure_noise_of_many_classes_has_no_cells(states):
    assert ca.identify(soup((10, 100, 100), states), radius=1).offsets == ()


def test_an_empty_history_settles_no_rule():
    assert ca.identify(np.zeros((5, 20, 20))).notation is None


def test_masks_in_a_list_of_frames_are_honoured():
    frames = [*run("life", (30, 30), 5, seed=0)]
    frames[2] = np.ma.masked_array(frames[2] ^ np.eye(30, dtype=np.uint8), np.eye(30))
    assert ca.identify(frames, ndim=2, radius=1).error_rate == 0


def test_land_beside_nodata_develops_too():
    frames = run("B12345678/S012345678,async=0.1", (60, 60), 5, seed=0, density=0.1).astype(int)
    frames[:, :, 30] = -1
    found = ca.identify(frames, nodata=-1, radius=1)
    assert found.forecast(frames[-1], 60, seed=0)[:, 29].mean() > 0.9


@pytest.mark.parametrize("most", [1, 30, 10_000])
def test_a_subsample_is_the_same_whether_it_or_its_frames_are_copied(backend, most):
    def subsample(frames):
        device, observed, _ = recordings.recordings_of(frames, mask=None, ndim=1)
        classes = Classes(codes=(0, 1, 2), nodata=None, has_missing=False)
        recorded = samples.RecordedSamples(device, observed, classes, [(0, -1), (0, 2)], (None,))
        return recorded.subsample(most).cells

    frames = soup((20, 41), 3)
    assert_same(subsample(backend.asarray(frames)), subsample(frames))
