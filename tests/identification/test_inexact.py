"""Why a fit is inexact: errors by frame, breaks, blocks, and how much was seen."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cagpu as ca
from bench.scenarios import MOORE, run
from cagpu.identification import recordings
from tests.grids import assert_same, naive_life, neighbour, soup


def by_blocks(cells, table, states, steps, corner=(0, 0)):
    """A Margolus run on a torus. Its first blocks start at a corner."""
    frames = [cells]
    for step in range(steps):
        shift = np.add(corner, step) % 2
        moved = np.roll(frames[-1], -shift, (0, 1)).astype(int)
        places = [np.s_[row::2, column::2] for row in (0, 1) for column in (0, 1)]
        new = table[sum(moved[place] * states**digit for digit, place in enumerate(places))]
        for digit, place in enumerate(places):
            moved[place] = new // states**digit % states
        frames.append(np.roll(moved, shift, (0, 1)))
    return np.array(frames, np.uint8)


@pytest.mark.parametrize("method", ["auto", "incremental", "known"])
def test_errors_by_frame_match_a_naive_count(backend, method, monkeypatch):
    monkeypatch.setattr(recordings, "HOST_CHUNK_CELLS", 20_000)
    frames = run("life", (3, 41, 50), 7, seed=0, noise=0.03)
    found = ca.identify(
        backend.asarray(frames), ndim=2, radius=1, boundary="periodic", method=method
    )
    predicted = ca.evolve(frames[:-1], found.rule)
    assert found.errors_by_frame == pytest.approx((predicted != frames[1:]).mean(axis=(1, 2, 3)))
    assert found.error_rate == pytest.approx(found.errors_by_frame.mean())
    assert found.left_out == ()


@pytest.mark.parametrize("radius", [2, 12])  # with all patterns counted, and without
def test_held_out_samples_fare_as_the_noise_says(radius):
    frames = run(90, 3000, 40, seed=0, noise=0.1)
    held_out = ca.identify(frames, radius=radius).held_out
    assert held_out.samples == pytest.approx(16_384, abs=100)
    assert (held_out.error_rate, held_out.brier) == pytest.approx((0.1, 0.18), abs=0.01)
    assert held_out.change_rate == pytest.approx(np.mean(frames[1:] != frames[:-1]), abs=0.015)


def test_a_pickled_result_has_its_errors_and_not_its_frames():
    frames = run(30, 20_000, 50, seed=0, noise=0.1)
    found = ca.identify(frames, radius=1, method="known")
    stored = pickle.dumps(found)
    assert len(stored) < frames.size / 20
    assert pickle.loads(stored).errors_by_frame == pytest.approx([0.1] * 50, abs=0.015)


@settings(max_examples=12)
@given(st.sampled_from(["life", "B1357/S02468", "/2/3", 110]), st.integers(4, 9), st.integers(1, 6))
def test_a_restart_is_left_out(rule, length, more):
    rule = ca.rule(rule)
    once = run(rule, (48, 48) if rule.ndim == 2 else 300, length - 1, seed=length)
    found = ca.identify(np.concatenate([once, once[: min(more, length)]]))
    assert (found.left_out, found.error_rate, found.misread_rate) == ((length - 1,), 0, None)
    assert np.flatnonzero(found.errors_by_frame).tolist() == [length - 1]
    assert set(found.offsets) == set(rule.offsets)
    assert f"the step into frame {length}" in str(found)


def test_a_stray_frame_and_a_pause_in_a_noisy_run(backend):
    frames = run("life", (64, 64), 14, seed=0, noise=0.02)
    frames[4] = soup((64, 64), seed=9)
    found = ca.identify(backend.asarray(np.insert(frames, 10, frames[9], axis=0)), radius=1)
    assert (found.left_out, found.misread_rate) == ((3, 4, 9), None)
    assert found.error_rate == pytest.approx(0.02, abs=0.003)


def test_a_restart_spoils_two_steps_of_a_second_order_rule():
    frames = list(soup((2, 200)))
    for _ in range(18):
        frames.append(np.roll(frames[-1], 1) ^ np.roll(frames[-1], -1) ^ frames[-2])
    found = ca.identify(frames + frames[:7], lags=2)
    assert (found.notation, found.left_out) == ("W90,order=2", (18, 19))


@pytest.mark.parametrize("corner", [(0, 0), (0, 1), (1, 1)])
@pytest.mark.parametrize("states", [2, 3])
def test_block_rules_are_found_and_run(backend, states, corner):
    table = np.random.default_rng(1).permutation(states**4)
    frames = by_blocks(soup((40, 44), states), table, states, 5, corner)
    found = ca.identify(backend.asarray(frames), boundary="periodic")
    assert (found.blocks.tolist(), found.error_rate) == (table.tolist(), 0)
    assert_same(ca.evolve(backend.asarray(frames[0]), found.rule, 5), frames[5])
    assert_same(found.forecast(backend.asarray(frames[1]), 3, generation=1), frames[4])
    assert_same(ca.to_numpy(found.odds(frames[1], generation=1)).argmax(axis=0), frames[2])
    with pytest.raises(ValueError, match="generation=5"):
        found.forecast(frames[-1])


def test_a_noisy_block_rule_and_one_that_restarts_out_of_step():
    frames = run("critters", (48, 48), 8, seed=0)
    assert ca.identify(np.concatenate([frames, frames])).rule == ca.rule("critters")
    found = ca.identify(run("critters", (48, 48), 12, seed=0, noise=0.1))
    assert found.rule == ca.rule("critters")
    later = ca.evolve(frames[0], found.stochastic_rule, seed=0)
    assert np.mean(later != frames[1]) == pytest.approx(0.1, abs=0.025)


def test_the_summary_says_how_many_patterns_were_seen():
    frames = ca.history(np.arange(41) == 20, 90, 15)
    windows = np.lib.stride_tricks.sliding_window_view(frames[:-1], 5, axis=1)
    seen = len(np.unique(windows.reshape(-1, 5), axis=0))
    found = ca.identify(frames)
    assert found.seen_patterns == seen < 32
    assert f"Seen: {seen} of the candidates' 32 patterns; rules that differ" in str(found)
    assert "Seen: all 32" in str(ca.identify(run(90, 200, 9, seed=0)))


def test_a_rule_on_sums_without_a_notation_is_spelled_out():
    cells = soup((90, 90), 3)
    ones = sum(neighbour(cells, offset) == 1 for offset in MOORE if any(offset))
    summary = str(ca.identify(np.array([cells, np.where(ones >= 3, (cells + 2) % 3, cells)])))
    assert "By the number of neighbours in class 1:\n  0 becomes 0 at 0-2; 2 at 3-" in summary


def test_a_sparse_run_agrees_only_with_the_rule_that_made_it():
    frames = [ca.read_pattern("r-pentomino").place((40, 40))]
    for _ in range(12):
        frames.append(naive_life(frames[-1]))
    assert ca.identify(np.array(frames)).agrees_with == "Life"
    assert ca.identify(ca.history(frames[0], "B3/S234", 12)).agrees_with is None


def test_a_large_sum_on_more_samples_than_the_search_starts_from():
    frames = run("R3,C0,M1,S20..27,B22..26,NM", (9, 128, 128), 1, seed=0, noise=0.05)
    found = ca.identify(frames, ndim=2, radius=4, boundary="periodic")
    assert len(found.offsets) == 49
    assert found.error_rate == pytest.approx(np.mean(ca.evolve(frames[0], found.rule) != frames[1]))


def test_a_table_too_large_for_the_cache_is_counted_exactly():
    frames = soup((3, 5003))
    offsets = range(-9, 9)
    labels = sum(neighbour(frames[:-1], (n,)) << place for place, n in enumerate(offsets))
    found = ca.identify(frames, candidates=list(offsets), boundary="periodic", method="known")
    with np.errstate(invalid="ignore"):
        ones = np.bincount(labels.ravel(), frames[1:].ravel(), 1 << 18)
        expected = ones / np.bincount(labels.ravel(), minlength=1 << 18)
    np.testing.assert_allclose(found.probabilities[:, 1], expected)
