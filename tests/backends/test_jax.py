"""The JAX backend inside transformations, and on several devices."""

import socket
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import pytest

import cagpu as ca
from cagpu_backends.dispatch import backend_named
from tests.grids import assert_same, naive_life, soup
from tests.processes import environment, python

NOISY = "life,noise=0.1"


def test_evolve_and_history_inside_jit_and_vmap():
    cells = soup((3, 9, 40))
    frames = jax.jit(jax.vmap(lambda g: ca.history(g, "life", 4, every=2), out_axes=1))(cells)
    assert_same(frames, [naive_life(cells, steps) for steps in (0, 2, 4)])
    assert_same(jax.vmap(lambda g: ca.evolve(g, "life", 4))(jnp.asarray(cells)), frames[-1])


@pytest.mark.parametrize("rule", [NOISY, "critters"])
def test_seed_and_generation_may_be_traced(rule):
    cells = soup((8, 40))

    def step(grid, generation):
        traced_seed = jnp.int32(7) + 0 * generation
        return ca.evolve(grid, rule, seed=traced_seed, generation=generation), None

    result, _ = jax.lax.scan(step, jnp.asarray(cells), jnp.arange(5))
    assert_same(result, ca.evolve(cells, rule, 5, seed=7))


def test_vmap_over_seeds_with_a_grid_that_is_closed_over():
    cells = soup((8, 8))
    results = jax.jit(jax.vmap(lambda seed: ca.evolve(cells, NOISY, 3, seed=seed)))(jnp.arange(3))
    assert_same(results, [ca.evolve(cells, NOISY, 3, seed=seed) for seed in range(3)])
    soups = jax.vmap(lambda seed: ca.random_grid((8, 8), seed=seed))(jnp.arange(3))
    assert_same(soups, [ca.random_grid((8, 8), seed=seed) for seed in range(3)])


def test_a_simulation_inside_jit():
    cells = soup((9, 40))
    population = jax.jit(lambda g: ca.Simulation(g, "life").advance(3).population())(cells)
    assert population == naive_life(cells, 3).sum()


def test_inside_jit_a_fresh_seed_and_a_bad_constant_grid_are_refused():
    cells = jnp.full((4, 4), 2)
    with pytest.raises(ValueError, match="frozen into every call"):
        jax.jit(lambda g: ca.evolve(g, NOISY))(cells)
    with pytest.raises(ValueError, match="frozen into every call"):
        jax.jit(lambda: ca.random_grid(4, backend="numpy"))()
    with pytest.raises(ValueError, match="32 bits"):
        ca.asarray([2**32], "jax")
    with pytest.raises(ValueError, match="state 2"):
        jax.jit(lambda: ca.evolve(cells, "life"))()


def test_x64_changes_nothing():
    cells = soup((8, 40))
    with backend_named("jax").precise():
        result = jax.jit(lambda g, seed: ca.history(g, NOISY, 3, seed=seed))(cells, 1 << 40)
    assert_same(result, ca.history(cells, NOISY, 3, seed=1 << 40))


def test_results_stay_on_the_device_of_the_input():
    script = """
import jax, cagpu as ca
device = jax.devices()[1]
cells = jax.device_put(ca.random_grid((8, 8), seed=0), device)
for result in ca.evolve(cells, "life,noise=0.1"), ca.history(cells, ["life", "/2/3"], 2):
    assert result.devices() == {device}
"""
    settings = environment(JAX_NUM_CPU_DEVICES="2", JAX_PLATFORMS="cpu")
    assert python("-c", script, env=settings).returncode == 0


def test_a_sharded_run_equals_one_device():
    settings = environment(JAX_NUM_CPU_DEVICES="4", JAX_PLATFORMS="cpu")
    assert python("-m", "tests.backends.sharded_runs", env=settings).returncode == 0


def test_a_sharded_run_across_two_processes():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = environment(JAX_NUM_CPU_DEVICES="2", JAX_PLATFORMS="cpu", GLOO_SOCKET_IFNAME="lo")

    def run_process(number):
        return python("-m", "tests.backends.sharded_runs", address, number, env=settings)

    with ThreadPoolExecutor() as pool:
        results = pool.map(run_process, (0, 1))
    assert [each.returncode for each in results] == [0, 0]


def test_real_numbers_are_refused_under_jit_and_grad():
    cells = jnp.full((8, 8), 0.7)
    for transform in (jax.jit, jax.grad):
        with pytest.raises(TypeError, match="have no gradient"):
            transform(lambda x: ca.evolve(x, "life").astype(float).sum())(cells)


@pytest.mark.parametrize("state", [2, 256, -1])
@pytest.mark.parametrize(
    "call",
    [
        jax.jit(lambda x: ca.evolve(x, "life")),
        jax.jit(jax.vmap(lambda x: ca.evolve(x, "life"))),
        jax.jit(lambda x: ca.evolve(x, ["/2/3", "life"], paired=True)),
    ],
)
def test_a_traced_state_out_of_range_is_an_error_when_the_code_runs(call, state):
    cells = jnp.zeros((2, 8, 8), int)
    assert not call(cells).any()
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match="is no state"):
        call(cells.at[1, 3, 3].set(state)).block_until_ready()
