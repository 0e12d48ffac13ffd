import numpy as np
import pytest
from scipy import stats

import cagpu as ca
from cagpu.rules.threefry import below, threefry
from tests.grids import assert_same, drawn_words, in_forms, soup

NOISY = ca.rule("life").with_noise(0.1)
IDENTITY = ca.rule("B/S012345678")


def words(*values):
    return tuple(np.array([value], np.uint32) for value in values)


@pytest.mark.parametrize(
    ("rounds", "key", "counter", "expected"),
    [  # Random123's known answers
        (13, (0, 0), (0, 0), (0x9D1C5EC6, 0x8BD50731)),
        (13, (0xFFFFFFFF,) * 2, (0xFFFFFFFF,) * 2, (0xFD36D048, 0x2D17272C)),
        (13, (0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xBA3E4725, 0xF27D669E)),
        (20, (0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_threefry_gives_its_known_answers(rounds, key, counter, expected):
    assert threefry(words(*key), words(*counter), rounds) == words(*expected)


def test_scaling_a_word_is_exact():
    draws = np.random.default_rng(0).integers(0, 2**32, 1000)
    assert_same(below(draws.astype(np.uint32), 255), draws * 255 >> 32)


@in_forms("convolution", "rows", "bytes")
def test_one_seed_gives_the_same_bits_everywhere(backend, form):
    seed, generation, shape = 0x1234_5678_9ABC, (5 << 32) + 7, (3, 4, 37)
    drawn = drawn_words(seed, generation, 3, *np.indices((12, 37)), by_planes=True)
    empty = backend.asarray(np.zeros(shape))
    new = ca.evolve(empty, IDENTITY.with_noise(0.3), seed=seed, generation=generation)
    assert_same(new, (drawn < 0.3 * 2**32).reshape(shape))


@in_forms("convolution", "bytes")
def test_a_rule_of_many_states_draws_by_cell(backend, form):
    drawn = drawn_words(5, 0, 3, 0, np.arange(70), by_planes=False)
    stays = ca.Rule.from_table([0], range(9), states=9)
    new = ca.evolve(backend.asarray(np.zeros(70)), stays.with_noise(0.25), seed=5)
    assert_same(new != 0, drawn < 2**30)


def test_a_draw_by_planes_looks_at_as_many_bits_as_it_takes(backend):
    """A probability that agrees with a cell's word in all bits but the last."""
    word = int(drawn_words(1, 0, 3, 0, 40, by_planes=True)[0])
    for words_below, is_flipped in ((word, 0), (word + 1, 1)):
        rule = ca.rule(204).with_noise(words_below / 2**32)
        assert ca.evolve(backend.asarray(np.zeros(300)), rule, seed=1)[40] == is_flipped


@in_forms("rows", "bytes")
@pytest.mark.parametrize(
    "rule",
    [
        "forest-fire,growth=0.3,lightning=0.1",
        "brian's brain,noise=0.2,async=0.7",
        "critters,noise=0.1",
    ],
)
def test_chance_on_planes_is_as_on_arrays(backend, form, rule, monkeypatch):
    cells = soup((2, 6, 70), ca.rule(rule).states)
    compiled = ca.evolve(backend.asarray(cells), rule, 5, seed=3)
    monkeypatch.setattr("cagpu.evolution.forms.forced", "convolution")
    assert_same(compiled, ca.evolve(cells, rule, 5, seed=3))


@pytest.mark.parametrize("shape", [(5,), (3000,), (2, 30, 50)])
def test_soups_are_the_same_everywhere(backend, shape):
    made = ca.random_grid(shape, states=5, seed=9, backend=backend.name)
    assert isinstance(made, backend.kind)
    assert_same(made, ca.random_grid(shape, states=5, seed=9))


@pytest.mark.parametrize("generation", [0, 2**32 - 10])
@pytest.mark.parametrize("rule", [NOISY, "life,async=0.5", "critters", "life,order=2"], ids=str)
def test_20_steps_then_17_equal_37(backend, rule, generation):
    cells = backend.asarray(soup((12, 40)))
    whole = ca.evolve(cells, rule, 37, seed=4, generation=generation)
    half = ca.evolve(cells, rule, 20, seed=4, generation=generation)
    assert_same(ca.evolve(half, rule, 17, seed=4, generation=generation + 20), whole)
    assert_same(
        ca.Simulation(cells, rule, seed=4, generation=generation).advance(17).advance(20).grid,
        whole,
    )


def test_noise_is_independent_of_the_soup_and_between_members():
    cells = ca.random_grid((2, 300, 300), seed=1)
    flips = cells ^ ca.evolve(cells, IDENTITY.with_noise(0.5), seed=1)
    correlations = np.corrcoef(np.concatenate([cells, flips]).reshape(4, -1)) - np.eye(4)
    assert np.abs(correlations).max() < 4 / 300


def test_noise_and_soups_have_their_distributions():
    stays = ca.Rule.from_table([0], range(4), states=4)
    noisy = ca.evolve(np.full(200_000, 2), stays.with_noise(0.3), seed=0)
    assert stats.chisquare(np.bincount(noisy), np.array([1, 1, 7, 1]) * 20_000).pvalue > 0.001
    cells = ca.random_grid(200_000, density=0.3, states=4, seed=0)
    assert stats.chisquare(np.bincount(cells), np.array([7, 1, 1, 1]) * 20_000).pvalue > 0.001


@in_forms("convolution", "rows", "bytes")
def test_probabilities_are_followed_and_0_and_1_are_exact(form):
    p = np.array([[0, 0.25, 0.75], [1, 0, 0], [0.5, 0, 0.5]])
    cells = soup(90_000, 3)
    new = ca.evolve(cells, ca.Rule.from_probabilities([1], p), seed=0)
    shares = np.array([np.bincount(new[np.roll(cells, -1) == s], minlength=3) for s in range(3)])
    assert_same(shares == 0, p == 0)
    np.testing.assert_allclose(shares / shares.sum(axis=1, keepdims=True), p, atol=0.01)
    assert ca.random_grid(999, density=1).all()
    assert not ca.random_grid(999, density=0).any()


def test_asynchronous_cells_either_update_or_stay():
    cells = soup(100_000)
    new = ca.evolve(cells, ca.rule(51).asynchronous(0.3), seed=0)  # rule 51 inverts
    assert np.mean(new != cells) == pytest.approx(0.3, abs=0.006)


def test_fresh_seeds_differ_and_can_be_replayed():
    chance = np.random.default_rng(0)
    assert (ca.random_grid(99, seed=chance) != ca.random_grid(99, seed=chance)).any()
    sim = ca.Simulation.random((9, 9), NOISY).advance(3)
    assert sim.seed != ca.Simulation.random((9, 9), NOISY).seed
    assert_same(sim.grid, ca.evolve(ca.random_grid((9, 9), seed=sim.seed), NOISY, 3, seed=sim.seed))
