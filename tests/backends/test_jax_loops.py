"""The loops that JAX runs on an accelerator, here run on the CPU.

The host waits for an accelerator after each turn of a loop with traced bounds: a `while` in a
jaxpr, as opposed to a `scan`.
"""

from types import SimpleNamespace

import jax
import numpy as np
import pytest

import cagpu as ca
from cagpu.evolution import forms
from cagpu_backends.xla import loops, stencil
from tests.backends.test_tallies import assert_tallies_describe, watched
from tests.grids import assert_same, soup

NOISY = "life,noise=0.1"  # so that the number of each step matters
CELLS = soup((8, 40))


@pytest.fixture
def seen(monkeypatch):
    """Pose as an accelerator. Count the `turns` of traced loops, and the `loops` compiled."""
    counts = SimpleNamespace(turns=0, loops=0)
    fori_loop = jax.lax.fori_loop

    def count_turn():
        counts.turns += 1

    def counting_loop(start, stop, body, values, **options):
        def counting_body(number, values):
            jax.debug.callback(count_turn)
            return body(number, values)

        counts.loops += 1
        is_static = isinstance(start, int) and isinstance(stop, int)
        return fori_loop(start, stop, body if is_static else counting_body, values, **options)

    monkeypatch.setattr(jax.lax, "fori_loop", counting_loop)
    monkeypatch.setattr(loops, "has_accelerator", lambda: True)
    monkeypatch.setattr(forms, "forced", "rows")
    stencil.compile_loop.cache_clear()
    yield counts
    stencil.compile_loop.cache_clear()


def waits(seen):
    jax.effects_barrier()
    return seen.turns


def test_any_number_of_steps_is_one_compiled_loop_that_seldom_waits(seen):
    def check(steps):
        result = ca.evolve(ca.asarray(CELLS, "jax"), NOISY, steps, seed=1)
        assert_same(result, ca.evolve(CELLS, NOISY, steps, seed=1))

    check(1001)
    assert waits(seen) == 15 + 5 + 1  # blocks of 64, 8 and 1
    compiled = seen.loops
    for steps in (2, 7, 8, 9, 63, 64, 65, 127, 128):
        check(steps)
    assert seen.loops == compiled


def test_a_single_step_never_waits(seen):
    result = ca.evolve(ca.asarray(CELLS, "jax"), NOISY, 1, seed=1)
    assert_same(result, ca.evolve(CELLS, NOISY, 1, seed=1))
    assert seen.loops
    assert waits(seen) == 0


@pytest.mark.parametrize(("every", "waits_a_frame"), [(1, 0), (5, 0), (321, 5 + 1)])
def test_frames_and_tallies_wait_only_if_far_apart(seen, every, waits_a_frame):
    cells = ca.asarray(CELLS, "jax")
    expected = ca.history(CELLS, NOISY, 3 * every, every=every, seed=1)
    assert_same(ca.history(cells, NOISY, 3 * every, every=every, seed=1), expected)
    tallies = watched(ca.Simulation(cells, NOISY, seed=1), counts=[3], every=every)
    assert_tallies_describe(tallies, expected)
    assert seen.loops
    assert waits(seen) == 2 * 3 * waits_a_frame


def test_inside_jit_every_loop_has_a_static_length(seen):
    run = jax.jit(jax.vmap(lambda seed: ca.evolve(CELLS, NOISY, 77, seed=seed)))
    traced = run.trace(np.arange(2))
    assert "scan[" in str(traced.jaxpr)
    assert "while[" not in str(traced.jaxpr)
    assert_same(run(np.arange(2)), [ca.evolve(CELLS, NOISY, 77, seed=seed) for seed in range(2)])


def test_a_cpu_compiles_the_step_once(seen, monkeypatch):
    monkeypatch.setattr(loops, "has_accelerator", lambda: False)
    for steps in (1, 77):
        ca.evolve(ca.asarray(CELLS, "jax"), "B36/S235", steps)
    assert seen.loops == 1
