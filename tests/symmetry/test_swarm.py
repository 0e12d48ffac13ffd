import numpy as np
import pytest

import cagpu as ca
from bench.symmetry import CASES, is_found, planted
from cagpu.rules.threefry import scaled
from tests.grids import GLIDER, assert_same, soup
from tests.symmetry.test_exact import KINDS


def test_scaling_by_any_count_is_exact():
    words, counts = np.random.default_rng(0).integers(0, 2**32, (2, 999), np.uint64)
    assert_same(scaled(words.astype(np.uint32), counts.astype(np.uint32)), words * counts >> 32)


@pytest.mark.parametrize("recruitment", ["passive", "context_free", "context_sensitive"])
def test_the_published_search_settles_where_theory_says(recruitment):
    cells, _ = planted(63, 63, 5, 0.065, 0, seed=0)
    # The chance of passing a test is `a` at the best centre, and `b` at any other.
    b = np.square(np.bincount(cells.ravel()) / cells.size).sum()
    a = b + (1 - b) * ca.find_symmetry(cells)[0].score
    share = {
        "passive": (a * (2 - b) - 1) / (a - b),
        "context_free": (2 * a * (1 - b) - 1) / (2 * (a - b)),
        "context_sensitive": (a * (2 - b) - 1) / (2 * a - b),
    }[recruitment]
    run = ca.diffusion_search(
        cells, agents=5000, iterations=300, recruitment=recruitment, sampling="uniform", seed=0
    )
    assert run.activity[100:].mean() == pytest.approx(share + b * (1 - share / a), abs=0.005)
    assert run.centres[0].agents / 5000 == pytest.approx(share, abs=0.04)


@pytest.mark.parametrize("seedling", [[[1]], GLIDER], ids=["cell", "glider"])
def test_passive_agents_gather_and_context_sensitive_ones_keep_partial_centres(seedling):
    grown = ca.evolve(np.pad(seedling, [(0, 65 - len(seedling))] * 2), "B1357/S1357", 7)
    cells = np.roll(grown, (16, 16), (0, 1)) | np.roll(grown[::-1, ::-1], (49, 17), (0, 1))
    passive, sensitive = (
        ca.diffusion_search(cells, iterations=300, recruitment=r, seed=1)
        for r in ("passive", "context_sensitive")
    )
    assert [(each.score, each.agents) for each in passive.centres] == [(1, 1057)]
    assert sensitive.centres[0].position == passive.centres[0].position
    assert sum(0.2 < each.score < 1 for each in sensitive.centres) >= 2


@pytest.mark.parametrize(
    "name", [name for name in CASES if "noise" not in name and "redrawn" not in name]
)
def test_the_default_finds_planted_centres(name):
    trials = [planted(*CASES[name], seed) for seed in range(10)]
    runs = ca.diffusion_search(np.array([cells for cells, _ in trials]), seed=0).centres
    pairs = zip(runs, trials, strict=True)
    assert sum(is_found(run, centre, len(cells)) for run, (cells, centre) in pairs) >= 9


@pytest.mark.parametrize("sampling", ["informed", "uniform"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_found_and_every_backend_has_the_same_agents(backend, kind, sampling):
    corner = soup((8, 8), 4)
    corner = np.maximum(corner, corner.T)
    top = np.hstack([corner, corner[:, -2::-1]])
    cells = np.roll(np.pad(np.vstack([top, top[-2::-1]]), (0, 2)), (4, 11), (0, 1))
    options = {"sampling": sampling, "seed": 3, "recruitment": "context_sensitive", "agents": 300}
    run = ca.diffusion_search(backend.asarray(cells), kind, **options)
    expected = ca.diffusion_search(cells, kind, **options)
    assert run.centres[0].position == ca.find_symmetry(cells, kind)[0].position
    assert run.centres[0].score == 1
    assert_same(run.positions, expected.positions)
    assert_same(run.active, expected.active)


def test_a_swarm_goes_on_where_it_was_and_follows_a_ship():
    cells = planted(31, 31, 2, 0.1, 0, 0)[0]
    swarm = ca.Swarm(seed=2)
    swarm.search(cells, 7)
    assert_same(
        swarm.search(cells, 5).positions,
        ca.diffusion_search(cells, iterations=12, seed=2).positions,
    )
    sim = ca.Simulation(np.pad([[1, 1], [2, 2]], [(20, 10), (5, 25)]), "brian's brain")
    runs = ca.Swarm("vertical", seed=0).follow(sim, steps=6, every=2)
    assert [run.centres[0].position for run in runs] == [(20.5 - t, 5.5) for t in (0, 2, 4, 6)]


def test_a_uniform_grid_has_no_centre():
    run = ca.diffusion_search(np.zeros((5, 5)), seed=0)
    assert (run.centres, len(run.active)) == ([], 7)
    assert "no centre" in repr(run)
