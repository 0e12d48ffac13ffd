"""Tiles, threads, forks and interrupts."""

import importlib.util
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cagpu as ca
from cagpu.evolution import forms
from cagpu_backends.cpu import jit, packing, stencil
from tests.evolution.test_forms import boundaries, convolved
from tests.grids import assert_same, naive_life, soup
from tests.processes import python

TILED = {
    "life": (150, 70), "W110": (9001,), "code=20,k=2,r=2": (8192,), "3D4,5/5": (70, 5, 40),
    "R2,C3,M1,S3..9,B4..7,NN": (170, 33), "life,noise=0.1": (2, 90, 50), "critters": (120, 66),
}  # fmt: skip


@settings(max_examples=120)
@given(
    st.sampled_from(list(TILED)),
    st.integers(1, 5),
    st.sampled_from([8, 16]),
    st.integers(1, 9),
    st.data(),
)
def test_tiles_threads_and_vectors_change_nothing(spec, threads, lanes, every, data):
    rule = ca.rule(spec)
    cells = soup(TILED[spec], rule.states)
    options = {"boundary": data.draw(boundaries(rule.ndim)), "seed": 1, "every": every}
    form = data.draw(st.sampled_from(["rows", "rows", "batch", "bytes"]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAGPU_THREADS", str(threads))
        patch.setattr(forms, "forced", form)
        patch.setattr(jit, "vector_lanes", lambda: lanes)
        for name in ("TILE_BYTES", "WORK_PER_THREAD", "WORK_PER_TASK"):
            patch.setattr(stencil, name, 1)
        patch.setattr(stencil, "TILE_ROWS", data.draw(st.integers(2, 40)))
        frames = ca.history(cells, rule, 25, **options)
    assert_same(frames, convolved(ca.history, cells, rule, 25, **options))


@pytest.mark.parametrize("shape", [(1100, 4001), (70, 250, 251), (1, 5_000_001)])
def test_packing_by_several_threads(shape):
    cells = soup(shape, 4)
    assert cells.size > 2 * 32 * packing.TASK_WORDS
    assert_same(ca.evolve(cells, "345/2/4", 0), cells)


def test_calls_from_several_threads():
    cells = soup((600, 700))
    shared = ca.Simulation(cells, "life")

    def work(steps):
        shared.advance(steps)
        return ca.evolve(cells, f"B3{steps % 4 + 5}/S23", 0), ca.evolve(cells, "life", steps)

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(work, range(100, 112)))
    expected = naive_life(cells, 99)
    for same, result in results:
        assert_same(same, cells)
        expected = naive_life(expected)
        assert_same(result, expected)
    assert_same(shared.grid, ca.evolve(cells, "life", sum(range(100, 112))))


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_can_compile_and_run():
    script = """
import multiprocessing, cagpu as ca
def run(rule): return ca.Simulation.random((1024, 1024), rule, seed=1).advance(300).population()
first = run("life")
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(run, ["life", "highlife"]) == [first, run("highlife")]
"""
    assert python("-c", script).returncode == 0


@pytest.mark.skipif(sys.platform == "win32", reason="timers")
def test_interrupts_stop_a_run_and_leave_it_consistent():
    script = """
import signal, cagpu as ca
signal.signal(signal.SIGALRM, signal.default_int_handler)
rules, cells = ["B1357/S1357", "B13/S13V"], ca.random_grid((250, 1000), seed=1)
sim = ca.Simulation(cells, rules).advance(1)
for delay in (0.0002, 0.001, 0.003, 0.01, 0.03):
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        sim.advance(10**15)
    except KeyboardInterrupt:
        assert (sim.grid == ca.evolve(cells, rules, sim.generation)).all()
print(sim.generation)
"""
    assert int(python("-c", script).stdout) > 1


@pytest.mark.skipif(not importlib.util.find_spec("numba"), reason="numba is not installed")
@pytest.mark.parametrize("turns", ["numba cagpu numba cagpu", "cagpu numba cagpu"])
def test_numba_shares_llvm_with_our_kernels(turns):
    script = """
import sys, cagpu as ca
from tests.grids import assert_same, naive_life, soup
cells = soup((200, 200))
for number, turn in enumerate(sys.argv[1:]):
    if turn == "numba":
        import numba
        assert numba.njit(lambda cells: cells.sum())(cells) == cells.sum()
    else:
        rule = "B3/S23" if number > 1 else "B36/S23"  # a new kernel
        result = ca.evolve(cells, rule, 20)
assert_same(result, naive_life(cells, 20))
"""
    assert python("-c", script, *turns.split()).returncode == 0


def test_a_bad_thread_count_is_named(monkeypatch):
    monkeypatch.setenv("CAGPU_THREADS", "many")
    with pytest.raises(ValueError, match="CAGPU_THREADS is 'many'"):
        ca.evolve(soup((1024, 1024)), "life", 500)
