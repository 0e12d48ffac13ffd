"""No function and no command loses a file."""

import copy
import os
import shutil
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import cagpu as ca
from cagpu import outputs
from cagpu.evolution import pacing
from tests.grids import GLIDER, assert_same, naive_life, soup
from tests.stored.test_released import FIXTURES

WRITERS = {
    "a.rle": lambda path: ca.write_pattern(path, GLIDER),
    "a.npy": lambda path: ca.write_pattern(path, GLIDER),
    "a.png": lambda path: ca.plot.export(path, GLIDER),
    "a.gif": lambda path: ca.plot.animation([GLIDER, GLIDER]).save(path),
    "figure.png": lambda path: ca.plot.save(path, lambda ax: ca.plot.grid(GLIDER, ax=ax)),
    "run.npz": lambda path: ca.Simulation.load(FIXTURES / "simulation-1.npz").save(path),
    "model.npz": lambda path: ca.ReCA.load(FIXTURES / "reservoir-1.npz").save(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_read_only_file_is_kept(tmp_path, name):
    (path := tmp_path / name).write_text("old")
    path.chmod(0o444)
    with pytest.raises(OSError, match="read-only"):
        WRITERS[name](path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(sys.platform == "win32", reason="FIFOs")
@pytest.mark.parametrize("name", WRITERS)
def test_a_pipe_is_written_to(tmp_path, name):
    WRITERS[name](tmp_path / name)
    os.mkfifo(pipe := tmp_path / f"pipe-{name}")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_bytes)
        WRITERS[name](pipe)
    assert len(received.result()) == (tmp_path / name).stat().st_size
    assert stat.S_ISFIFO(pipe.stat().st_mode)


def test_a_file_system_without_links(tmp_path, monkeypatch):
    def unsupported(*_):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr("os.link", unsupported)
    for cells in (GLIDER, GLIDER.T):
        ca.write_pattern(tmp_path / "a.rle", cells)
        assert_same(ca.read_pattern(tmp_path / "a.rle").cells, cells)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_checkpoint_replaces_only_an_earlier_state_of_its_own_run(tmp_path):
    first, second = tmp_path / "a.npz", tmp_path / "b.npz"
    sim = ca.Simulation(soup((8, 8)), "life").advance(2, checkpoint=first)
    behind = ca.Simulation.load(first)
    sim.advance(1, checkpoint=second)
    ca.Simulation.load(second).advance(2, checkpoint=first)
    (tmp_path / "notes.txt").write_text("mine")
    for other, path, cause in [
        (ca.Simulation(soup((8, 8)), "life"), first, "another run"),
        (copy.deepcopy(sim), second, "another run"),
        (behind, first, "later generation 5"),
        (sim, tmp_path / "notes.txt", "no checkpoint"),
    ]:
        before, generation = path.read_bytes(), other.generation
        with pytest.raises(ValueError, match=cause):
            other.advance(9, checkpoint=path)
        assert (path.read_bytes(), other.generation) == (before, generation)


def test_a_checkpoint_of_format_1_goes_on_in_its_file(tmp_path):
    path = shutil.copy(FIXTURES / "simulation-1.npz", tmp_path)
    for _ in range(2):
        ca.Simulation.load(path).advance(2, checkpoint=path)
    assert ca.Simulation.load(path).generation == 7


def test_of_two_runs_that_begin_on_one_new_checkpoint_the_first_to_save_keeps_it(
    tmp_path, monkeypatch
):
    path, sync = tmp_path / "run.npz", os.fsync

    def meanwhile(descriptor):
        monkeypatch.setattr("os.fsync", sync)
        ca.Simulation(GLIDER, "seeds").advance(1, checkpoint=path)

    monkeypatch.setattr("os.fsync", meanwhile)
    with pytest.raises(ValueError, match="another run"):
        ca.Simulation(GLIDER, "life").advance(3, checkpoint=path)
    assert (ca.Simulation.load(path).rule, list(tmp_path.iterdir())) == (ca.rule("seeds"), [path])


@pytest.fixture
def held(monkeypatch):
    """Make the next so many attempts to replace a file fail, as on Windows while it is open."""
    left, replace = [0], Path.replace

    def attempt(draft, target):
        left[0] -= 1
        if left[0] >= 0:
            raise PermissionError(13, "Access is denied")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", attempt)
    monkeypatch.setattr(outputs, "_PAUSES", (0, 0, 0))
    return lambda count: left.__setitem__(0, count)


def test_a_held_file_is_tried_again_and_its_draft_is_kept(tmp_path, held):
    path = tmp_path / "run.npz"
    sim = ca.Simulation(soup((8, 8)), "life").advance(1, checkpoint=path)
    held(3)
    sim.advance(1, checkpoint=path)
    assert (ca.Simulation.load(path).generation, list(tmp_path.iterdir())) == (2, [path])
    held(99)
    with pytest.raises(OSError, match="new contents are in") as error:
        sim.advance(1, checkpoint=path)
    assert_same(ca.Simulation.load(error.value.draft).grid, naive_life(soup((8, 8)), 3))


def test_a_run_goes_on_while_its_checkpoint_is_held(tmp_path, held, monkeypatch):
    monkeypatch.setattr(pacing, "STRETCH", 0)
    path = tmp_path / "run.npz"
    sim = ca.Simulation(soup((8, 8)), "life").advance(1, checkpoint=path)
    held(8)
    with pytest.warns(RuntimeWarning, match="The run goes on"):
        sim.advance(5, checkpoint=path, interval=0)
    assert (ca.Simulation.load(path).generation, list(tmp_path.iterdir())) == (6, [path])


def test_numbered_frames_are_never_mixed_with_those_of_another_run(tmp_path):
    ca.plot.export(tmp_path / "f{:02}.png", np.ones((31, 3, 3)))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name, frames in [("f{:02}.png", np.zeros((6, 3, 3))), ("f{}.png", np.zeros((31, 3, 3)))]:
        with pytest.raises(ValueError, match="of another run, such as f0"):
            ca.plot.export(tmp_path / name, frames)
    with pytest.raises(ValueError, match=r"holds 0\.5"):
        ca.plot.export(tmp_path / "f{:02}.png", [*np.zeros((30, 3, 3)), np.full((3, 3), 0.5)])
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    ca.plot.export(tmp_path / "f{:02}.png", np.zeros((31, 3, 3)))
    assert not ca.read_pattern(tmp_path / "f30.png").cells.any()
