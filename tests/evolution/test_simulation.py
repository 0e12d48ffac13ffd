import copy
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cagpu as ca
from tests.grids import COMPILED, GLIDER, assert_same, in_forms, naive_life, soup


@pytest.mark.parametrize("spec", ["345/2/4", ["/2/3", "345/2/4", "12/34/3"]], ids=["one", "list"])
@in_forms(*COMPILED)
def test_population_counts_each_member(backend, form, spec):
    sim = ca.Simulation(backend.asarray(soup((2, 3, 7, 45), 3)), spec).advance(3)
    assert isinstance(sim.population(), backend.kind)
    assert_same(sim.population(), np.count_nonzero(ca.to_numpy(sim.grid), axis=(-2, -1)))


def test_grid_and_rule_can_be_assigned(backend):
    sim = ca.Simulation(backend.asarray(soup((8, 8))), "life", seed=1).advance(5)
    sim.grid = soup((9, 40))
    sim.rule = "345/2/4,noise=0.1"
    expected = ca.evolve(soup((9, 40)), sim.rule, 2, seed=1, generation=5)
    assert_same(sim.advance(2).grid, expected)
    with pytest.raises(ValueError, match="state 3"):
        sim.rule = "life"
    with pytest.raises(ValueError, match="state 9"):
        sim.grid = [[9]]
    assert (sim.generation, sim.rule.states) == (7, 4)
    assert_same(sim.grid, expected)


@in_forms(*COMPILED)
def test_the_state_is_shared_with_no_array_and_no_copy(form):
    cells = soup((8, 8))
    sim = ca.Simulation(cells, "life")
    twin = copy.deepcopy(sim)
    cells[:], sim.grid[:] = 0, 0
    assert_same(sim.advance(2).grid, naive_life(soup((8, 8)), 2))
    assert_same(twin.advance(1).grid, naive_life(soup((8, 8))))


@pytest.mark.parametrize(
    ("name", "generation", "population"),
    [
        ("r-pentomino", 1103, 116),
        ("acorn", 5206, 633),
        ("diehard", 129, 2),
        ("diehard", 130, 0),
        ("gosper-gun", 900, 186),
    ],
)
def test_known_populations(name, generation, population):
    assert (
        ca.Simulation.from_pattern(ca.read_pattern(name)).advance(generation).population()
        == population
    )


def test_an_unbounded_glider_keeps_its_shape_and_place(backend):
    sim = ca.Simulation(backend.asarray(GLIDER), "life", "unbounded", origin=(-5, 7)).advance(600)
    assert_same(sim.grid, GLIDER)
    assert sim.origin == (145, 157)


@pytest.mark.parametrize(
    "spec",
    [
        "B2/S",
        "B013568/S01",
        "critters",
        "W30",
        "W129",
        "W1",
        "code=777,k=3,r=1",
        "3D4,5/1",
        "bosco",
    ],
)
def test_unbounded_equals_a_wide_torus_relative_to_its_background(spec):
    rule = ca.rule(spec)
    steps = {1: 301, 2: 75 if spec == "bosco" else 201, 3: 21}[rule.ndim]
    cells = soup((12,) * rule.ndim, rule.states)
    margin = 2 * (steps * max(map(max, rule.offsets)) // 2 + 2)
    sim = ca.Simulation(cells, rule, "unbounded").advance(steps // 2).advance(steps - steps // 2)
    wide = ca.evolve(np.pad(cells, margin), rule, steps)
    background = wide.flat[0]
    wide = np.where(wide == background, 0, np.where(wide == 0, background, wide))
    window = tuple(
        slice(margin + start, margin + start + n)
        for start, n in zip(sim.origin, sim.shape, strict=True)
    )
    assert_same(sim.grid, wide[window])
    assert sim.population() == np.count_nonzero(wide)


def test_one_axis_can_be_unbounded_in_a_batch():
    cells = soup((40, 6, 5))
    sim = ca.Simulation(cells, ["B2/S", "life"], ("fixed", "unbounded")).advance(150)
    wide = ca.evolve(
        np.pad(cells, [(0, 0), (0, 0), (160, 160)]), ["B2/S", "life"], 150, boundary="fixed"
    )
    assert_same(sim.grid, wide[..., 160 + sim.origin[1] :][..., : sim.shape[-1]])
    assert_same(sim.population(), wide.sum(axis=(-2, -1)))


def test_the_memory_limit_leaves_a_consistent_state():
    sim = ca.Simulation([[1, 1]], "B1/S1", "unbounded", memory_limit=90_000)
    with pytest.raises(MemoryError, match="memory_limit"):
        sim.advance(10_000)
    assert 50 < sim.generation < 10_000
    assert_same(
        sim.grid, ca.Simulation([[1, 1]], "B1/S1", "unbounded").advance(sim.generation).grid
    )


@pytest.mark.parametrize(
    ("rule", "boundary", "message"),
    [
        ("life,noise=0.1", "unbounded", "may bring life to empty space"),
        ("B0/S", ("fixed", "unbounded"), "changes empty space"),
        (["B0/S", "life"], "unbounded", "one by one"),
        ("MS,D1;0;0;0;0;0;0;0;0;0;0;0;0;0;0;0", "unbounded", "fills empty space"),
    ],
)
def test_what_the_plane_cannot_hold_is_refused(rule, boundary, message):
    with pytest.raises(ValueError, match=message):
        ca.Simulation(GLIDER, rule, boundary)


def test_a_soup_is_never_unpacked_whole(monkeypatch):
    monkeypatch.setattr("cagpu_backends.cpu.backend.NumpyBackend.chunk_cells", 1 << 20)
    ca.Simulation.random((64, 8192), "life").advance(1).population()  # compile first
    tracemalloc.start()
    ca.Simulation.random((8192, 8192), "life").advance(2).population()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak * 8 / 8192**2 < 3


@pytest.mark.parametrize("rule", ["life", "R30,C0,M1,S400..800,B400..500,NC"])
def test_the_memory_limit_counts_what_is_allocated(rule):
    ca.Simulation(GLIDER, rule, "unbounded")  # compile first
    cells = np.ones((900, 900), np.uint8)
    tracemalloc.start()
    sim = ca.Simulation(cells, rule, "unbounded")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    with pytest.raises(MemoryError, match="memory_limit"):
        ca.Simulation(cells, sim.rule, "unbounded", memory_limit=held // 2)


def test_members_get_their_own_noise_when_one_rule_replaces_a_list():
    sim = ca.Simulation(np.zeros((9, 9)), ["life", "highlife"])
    sim.rule = "life,noise=0.5"
    first, second = sim.advance().grid
    assert (first != second).any()


def test_a_child_is_refused_a_simulation_that_was_in_use(monkeypatch):
    sim = ca.Simulation(GLIDER, "life")
    with sim._working(), ThreadPoolExecutor() as pool:
        monkeypatch.setattr("os.getpid", lambda: -1)
        with pytest.raises(RuntimeError, match="fork"):
            pool.submit(sim.population).result()


def test_frozen_can_be_assigned_and_an_unknown_attribute_cannot(backend):
    cells, mask, rules = soup((8, 9)), soup((8, 9), seed=1) == 1, ["life", "seeds"]
    sim = ca.Simulation(backend.asarray(cells), rules)
    assert sim.frozen is None
    sim.frozen = mask
    assert_same(sim.frozen, [mask, mask])
    assert_same(sim.advance(1).grid[0], held := np.where(mask, cells, naive_life(cells)))
    sim.frozen = None
    assert_same(sim.advance(1).grid[0], naive_life(held))
    for thing, name in [(sim, "frozn"), (sim, "generation"), (ca.Swarm(), "recruitmnt")]:
        with pytest.raises(AttributeError, match=name):
            setattr(thing, name, 1)


@pytest.mark.parametrize("rule", ["domany-kinzel,p1=0.8", "life,async=0.9", "sir,beta=0.6"])
def test_a_random_run_on_the_plane_does_not_depend_on_its_boxes(backend, rule, tmp_path):
    cells = np.ones((3, *[4] * ca.rule(rule).ndim), np.uint8)
    whole = ca.Simulation(backend.asarray(cells), rule, "unbounded", seed=2).advance(230)
    cut = ca.Simulation(cells, rule, "unbounded", seed=2)
    for steps in (1, 30, 199):
        cut.advance(steps).save(tmp_path / "run")
        cut = ca.Simulation.load(tmp_path / "run")
    assert whole.origin == cut.origin
    assert_same(whole.grid, cut.grid)
    assert len(set(whole.population().tolist())) > 1


def test_a_random_row_on_the_plane_goes_as_in_a_wide_box():
    wide = np.zeros(1024, np.uint8)
    wide[510:514] = 1
    rule = "domany-kinzel,p1=0.8"
    sim = ca.Simulation(wide[510:514], rule, "unbounded", seed=1, origin=(510,)).advance(400)
    (first,) = sim.origin
    expected = ca.evolve(wide, rule, 400, seed=1)
    assert sim.population() == expected.sum() > 50
    assert_same(sim.grid, expected[first : first + sim.shape[0]])
