"""The resident kernel, strips and graphs, on both sides of each limit at which they take turns."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cagpu as ca
from cagpu.evolution import forms
from cagpu_backends.cuda import stencil, strips
from cagpu_backends.dispatch import backend_named
from tests.grids import PAD_MODES, assert_same, naive_life, soup


@pytest.fixture
def gpu(cuda, monkeypatch):
    monkeypatch.setattr(strips, "FEWEST_REPEATS", 16)
    return backend_named(cuda.name)


@pytest.fixture
def launched(gpu, monkeypatch):
    """The name of each kernel that is launched, and "capture" for each graph."""
    names = []

    def noting(method, name_of):
        original = getattr(gpu, method)
        monkeypatch.setitem(vars(gpu), method, lambda *a: names.append(name_of(a)) or original(*a))

    noting("launch", lambda arguments: arguments[1])
    noting("launch_blocks", lambda arguments: arguments[1])
    noting("capture", lambda _: "capture")
    return names


@pytest.mark.parametrize("kernel", ["advance_resident", "advance_rows"])
@pytest.mark.parametrize(
    ("spec", "packing"),
    [
        ("life", "rows"),
        ("life", "batch"),
        ("critters", "rows"),
        ("B2/S/C3,noise=0.1", "bytes"),
        ("W30,order=2", "rows"),
        ("W110,async=0.5", "bytes"),
        ("3D4,5/5", "rows"),
    ],
)
def test_each_kernel_gives_the_frames_and_tallies_of_the_cpu(
    cuda, launched, monkeypatch, kernel, spec, packing
):
    rule = ca.rule(spec)
    monkeypatch.setattr(forms, "forced", packing)
    monkeypatch.setattr(stencil, "is_resident", lambda *_: kernel == "advance_resident")
    kinds = st.sampled_from(["periodic", "periodic", *PAD_MODES])

    @settings(max_examples=6)
    @given(
        batch=st.sampled_from([1, 3, 33]),
        rows=st.tuples(*[st.sampled_from([2, 6, 22 // rule.ndim // 2 * 2])] * (rule.ndim - 1)),
        width=st.sampled_from([2, 30, 32, 34, 64]),
        boundary=st.tuples(*[kinds] * rule.ndim),
        # Frames and their steps, on both sides of a fused launch and of a graph.
        run=st.sampled_from([(15, 1), (19, 1), (17, 3), (2, 7), (17, 9), (1, 137)]),
    )
    def check(batch, rows, width, boundary, run):
        cells, (frames, every) = soup((batch, *rows, width), rule.states), run
        options = {"boundary": boundary, "seed": 3, "generation": 5}
        expected = ca.history(cells, rule, frames * every, every=every, **options)
        on_gpu = cuda.asarray(cells)
        assert_same(ca.history(on_gpu, rule, frames * every, every=every, **options), expected)
        sim = ca.Simulation(on_gpu, rule, **options)
        values = sim.record(["population", "activity"], frames * every, every=every)
        flat = expected.reshape(frames + 1, batch, -1)
        assert_same(values["population"], np.count_nonzero(flat, axis=-1))
        assert_same(values["activity"][1:], (flat[1:] != flat[:-1]).mean(axis=-1))
        assert_same(sim.grid, expected[-1])

    check()
    assert kernel in launched


def test_grids_on_both_sides_of_what_shared_memory_holds(cuda, gpu, launched, monkeypatch):
    monkeypatch.setattr(stencil, "LAUNCH_WORK", 1 << 40)
    # A row of 30 words has two ghosts, and lies in two buffers.
    fitting = gpu.shared_bytes // (2 * 4 * 32)
    kernels = []
    for rows in range(fitting - 16, fitting - 9):
        cells = soup((rows, 30 * 32))
        assert_same(ca.evolve(cuda.asarray(cells), "life", 3), naive_life(cells, 3))
        kernels += {name for name in launched if name.startswith("advance")}
        launched.clear()
    assert (kernels[0], kernels[-1]) == ("advance_resident", "advance_rows")


@pytest.mark.parametrize("words", [511, 512, 513, 1100])
def test_rows_on_both_sides_of_the_threads_of_a_block(cuda, launched, words):
    row = soup(32 * words - 5)
    assert_same(ca.history(cuda.asarray(row), 30, 4), ca.history(row, 30, 4))
    assert launched.count("advance_resident") == 1


def test_the_two_kernels_take_turns_on_one_grid(cuda, launched, monkeypatch):
    monkeypatch.setattr(stencil, "LAUNCH_WORK", 10_000)
    cells = soup((40, 64))
    sim = ca.Simulation(cuda.asarray(cells), "life")
    for steps in (9, 1, 16, 1, 1, 8):
        cells = naive_life(cells, steps)
        assert_same(sim.advance(steps).grid, cells)
    assert {"advance_rows", "advance_resident"} <= set(launched)


@pytest.mark.parametrize("boundary", ["periodic", "fixed"])
def test_strips_write_their_own_ghosts_and_are_replayed(cuda, launched, monkeypatch, boundary):
    monkeypatch.setattr(stencil, "is_resident", lambda *_: False)
    cells, steps = soup((70, 1024)), 8 * 4 * strips.FEWEST_REPEATS
    result = ca.evolve(cuda.asarray(cells), "life", steps, boundary=boundary)
    assert_same(result, ca.evolve(cells, "life", steps, boundary=boundary))
    assert (launched.count("fill"), launched.count("capture")) == (2, 1)
    assert launched.count("advance_rows") < steps // 8 // 2


def test_an_interrupt_between_replays_leaves_cells_and_generation_together(cuda, gpu, monkeypatch):
    monkeypatch.setattr(stencil, "is_resident", lambda *_: False)
    capture = gpu.capture

    def interrupted(launches):
        replay = capture(launches)

        def replay_and_stop():
            replay()
            raise KeyboardInterrupt

        return replay_and_stop

    monkeypatch.setitem(vars(gpu), "capture", interrupted)
    cells = soup((12, 64))
    sim = ca.Simulation(cuda.asarray(cells), "life")
    with pytest.raises(KeyboardInterrupt):
        sim.advance(200)
    assert 8 < sim.generation < 200
    assert_same(sim.grid, naive_life(cells, sim.generation))


def test_a_replay_that_fails_takes_no_step(cuda, gpu, monkeypatch):
    def fail():
        raise MemoryError

    monkeypatch.setattr(stencil, "is_resident", lambda *_: False)
    cells = soup((12, 64))
    sim = ca.Simulation(cuda.asarray(cells), "life")
    capture = type(gpu).capture
    monkeypatch.setitem(vars(gpu), "capture", lambda launches: capture(gpu, launches) and fail)
    with pytest.raises(MemoryError):
        sim.advance(200)
    assert_same(sim.grid, naive_life(cells, sim.generation))


def test_a_spoilt_capture_gives_way_to_plain_launches(cuda, gpu, monkeypatch):
    def spoil(launches):
        type(gpu).capture(gpu, launches)
        raise RuntimeError("cudaErrorStreamCaptureInvalidated")

    monkeypatch.setattr(stencil, "is_resident", lambda *_: False)
    monkeypatch.setitem(vars(gpu), "capture", spoil)
    cells, options = soup((12, 64)), {"rule": "life,noise=0.1", "steps": 40, "seed": 1}
    assert_same(ca.history(cuda.asarray(cells), **options), ca.history(cells, **options))


def test_a_simulation_waits_for_the_stream_that_used_it_last(cuda):
    sim, waits = ca.Simulation(cuda.asarray(soup((8, 8))), "life"), []
    other = SimpleNamespace(ptr=-1, synchronize=lambda: waits.append(1))
    for count, use in enumerate([sim.advance, sim.population, lambda: sim.grid], 1):
        sim._universe.engine.stencil._buffers._stream = other
        use()
        use()
        assert len(waits) == count


def test_memory_is_budgeted_as_it_is_allocated(cuda):
    engine = ca.Simulation(cuda.asarray(soup((64, 16, 16))), "life")._universe.engine
    assert engine.size == 2 * engine.stencil._buffers.padding.size * 4
