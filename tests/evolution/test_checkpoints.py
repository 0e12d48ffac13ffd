import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import cagpu as ca
from cagpu.evolution import checkpoints
from tests.grids import GLIDER, assert_same, drawn_words, soup
from tests.processes import environment, python

FIXTURE = Path(__file__).parent.parent / "fixtures/simulation-1.npz"
RUNS = {
    "noise": lambda on: ca.Simulation(
        on(soup((3, 9, 70), 3)), "/2/3,noise=0.1", ("fixed", "periodic")
    ),
    "blocks, frozen": lambda on: ca.Simulation(
        on(soup((10, 40))), "critters", frozen=soup((10, 40), 5, 1) == 0
    ),
    "a list": lambda on: ca.Simulation(
        on(soup((2, 90))), [ca.Rule.from_table([0, 9], [0, 1, 1, 0]), "W30,async=0.5"]
    ),
    "unbounded B0": lambda on: ca.Simulation(
        on(GLIDER), "B013568/S01", "unbounded", origin=(5, -3)
    ),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_on_another_backend(backend, name, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_CHUNK", 64)
    sim = RUNS[name](np.asarray).advance(7)
    sim.notes["owner"] = "a test"
    sim.save(tmp_path / "run")
    loaded = ca.Simulation.load(tmp_path / "run", backend.name)
    monkeypatch.undo()
    loaded.advance(3).save(tmp_path / "run")
    loaded = ca.Simulation.load(tmp_path / "run").advance(2)
    assert_same(loaded.grid, sim.advance(5).grid)
    assert (loaded.generation, loaded.seed, loaded.origin, loaded.rule, loaded.notes) == (
        12,
        sim.seed,
        sim.origin,
        sim.rule,
        sim.notes,
    )


def test_format_1_goes_on_drawing_by_cell_also_when_saved_again(tmp_path):
    cells = ca.random_grid((6, 40), seed=5)
    for generation in range(7):
        flips = drawn_words(5, generation, 3, *np.indices((6, 40)), by_planes=False) < 0.1 * 2**32
        cells = np.where(np.arange(40) < 3, cells, cells ^ np.roll(cells, -2, 1) ^ flips)
    ca.Simulation.load(FIXTURE).advance(2).save(tmp_path / "run")
    assert_same(ca.Simulation.load(tmp_path / "run").advance(2).grid, cells)


def test_a_damaged_file_is_refused_or_is_unchanged_in_effect(tmp_path):
    sound, expected, refused = FIXTURE.read_bytes(), ca.Simulation.load(FIXTURE).advance(2).grid, 0
    for at in range(0, len(sound), 7):
        for data in (sound[:at], sound[:at] + bytes([sound[at] ^ 16]) + sound[at + 1 :]):
            (tmp_path / "run").write_bytes(data)
            try:
                assert_same(ca.Simulation.load(tmp_path / "run").advance(2).grid, expected)
            except ValueError:
                refused += 1
    assert refused > 1.5 * len(sound) / 7


def test_windows_and_thumbnails(backend):
    sim = ca.Simulation(backend.asarray(soup((3, 4, 9, 100))), "life").advance(1)
    for window in (np.s_[1:, 1:3, -4:, 33:70], np.s_[:1]):
        assert_same(sim.window(window), ca.to_numpy(sim.grid)[window])
    halves = ca.Simulation(backend.asarray(np.tile([[1, 1, 0, 0, 1, 0]], (4, 1))), "life")
    assert_same(halves.thumbnail(3)[..., 0], [[255, 0, 127]] * 2)


@pytest.mark.skipif(sys.platform == "win32", reason="signals")
def test_the_command_survives_being_killed_even_while_it_saves(tmp_path):
    path = tmp_path / "run.npz"
    command = [
        "-m",
        "cagpu",
        "run",
        "--random",
        "256x256",
        "--seed",
        "1",
        "--rule",
        "B1357/S1357",
        "--checkpoint",
        str(path),
    ]
    generations = []
    for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):
        before = path.exists() and path.stat().st_mtime_ns
        endless = [sys.executable, *command, "--steps", str(10**12), "--checkpoint-every", "0"]
        with subprocess.Popen(endless, env=environment()) as process:
            while process.poll() is None and (path.exists() and path.stat().st_mtime_ns) == before:
                time.sleep(0.001)
            # A new draft shows that it is saving.
            drafts, deadline = set(tmp_path.glob(".*")), time.monotonic() + 2
            while (
                number == signal.SIGKILL
                and set(tmp_path.glob(".*")) <= drafts
                and time.monotonic() < deadline
            ):
                pass
            process.send_signal(number)
        generations.append(ca.Simulation.load(path).generation)
        assert process.returncode == (143 if number == signal.SIGTERM else -9)
    assert 0 < generations[0] < generations[1] < generations[2]
    steps = generations[-1] + 5
    assert json.loads(python(*command, "--steps", steps, "--json").stdout)["generation"] == steps
    assert "another start" in python(*command, "--steps", steps, "--density", "0.1").stderr
