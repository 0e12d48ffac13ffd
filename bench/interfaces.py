"""Every public call, at a tiny, a usual and a ten-times size, beside the obvious NumPy code."""

import io
import itertools
import subprocess
import sys
import tempfile
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import cagpu as ca
from bench.symmetry import plain_map, plain_search
from bench.timing import duration, finished, heading, row, seconds

SIDES = (23, 517, 1635)
RULE = "B368/S245"


def plain_step(grid):
    rows = grid + np.roll(grid, 1, 0) + np.roll(grid, -1, 0)
    return _OUTCOMES[9 * grid + rows + np.roll(rows, 1, 1) + np.roll(rows, -1, 1) - grid]


_OUTCOMES = np.isin(np.arange(18), [3, 6, 8, 9 + 2, 9 + 4, 9 + 5]).view(np.uint8)


def plain_run(grid, steps):
    return itertools.accumulate(range(steps), lambda last, _: plain_step(last), initial=grid)


def plain_entropy(*planes):
    codes = planes[0]
    for plane in planes[1:]:
        codes = codes * 2 + plane
    shares = np.bincount(codes.ravel()) / codes.size
    return -(shares * np.log2(shares, where=shares > 0, out=shares * 0)).sum()


def drawn(draw):
    figure = Figure()
    draw(figure.subplots())
    figure.savefig(io.BytesIO(), format="raw")


def calls(host, backend, folder):
    """Names, each with a call and perhaps its plain twin."""
    grid, shape, measures = ca.asarray(host, backend), host.shape, ca.measures
    other, sim = ca.evolve(grid, RULE), ca.Simulation(grid, RULE)
    after, frames, chance = plain_step(host), ca.history(grid, RULE, 8), np.random.default_rng(0)
    series = ca.asarray(chance.random(host.size // 50 + 20), backend)
    model = ca.ReCA(90, 2, 8, encoder="lagged", seed=0)

    def pairs():
        return [plain_entropy(host, np.roll(host, 1, axis)) for axis in (0, 1)], plain_entropy(host)

    def blocks():
        return plain_entropy(*(np.roll(host, shift, (0, 1)) for shift in np.ndindex(2, 2)))

    yield (
        "random_grid",
        lambda: ca.random_grid(shape, density=0.3, seed=1, backend=backend),
        lambda: (chance.random(shape) < 0.3).view(np.uint8),
    )
    yield "evolve, 1 step", lambda: ca.evolve(grid, RULE), lambda: plain_step(host)
    yield "evolve, 50 steps", lambda: ca.evolve(grid, RULE, 50), lambda: [*plain_run(host, 50)]
    yield (
        "history, 20",
        lambda: ca.history(grid, RULE, 20),
        lambda: np.array([*plain_run(host, 20)]),
    )
    yield "Simulation", lambda: ca.Simulation(grid, RULE), None
    yield "sim.advance(1).grid", lambda: sim.advance().grid, lambda: plain_step(host)
    yield "sim.population", sim.population, host.sum
    yield (
        "sim.record, 20",
        lambda: sim.record("density", 20),
        lambda: [each.mean() for each in plain_run(host, 20)],
    )
    yield (
        "sim.advance_until, 50",
        lambda: ca.Simulation(grid, RULE).advance_until("cycling", 50),
        lambda: {hash(each.tobytes()) for each in plain_run(host, 50)},
    )
    yield "sim.save", lambda: sim.save(folder / "a.npz"), None
    yield "Simulation.load", lambda: ca.Simulation.load(folder / "a.npz", backend), None
    yield "sim.thumbnail", sim.thumbnail, None
    for kind in ("rle", "cells", "csv", "png"):
        yield (
            f"write_pattern, .{kind}",
            lambda: ca.write_pattern(folder / f"a.{kind}", grid),
            {"csv": lambda: np.savetxt(folder / "b.csv", host, "%d", ",")}.get(kind),
        )
        yield (
            f"read_pattern, .{kind}",
            lambda: ca.read_pattern(folder / f"a.{kind}"),
            {"csv": lambda: np.loadtxt(folder / "a.csv", np.uint8, delimiter=",")}.get(kind),
        )
    yield "density", lambda: measures.density(grid), lambda: (host != 0).mean()
    yield "activity", lambda: measures.activity(grid, other), lambda: (host != after).mean()
    yield "entropy", lambda: measures.entropy(grid), lambda: plain_entropy(host)
    yield "block_entropy", lambda: measures.block_entropy(grid), blocks
    yield "mean_information_gain", lambda: measures.mean_information_gain(grid), pairs
    yield "mutual_information", lambda: measures.mutual_information(grid), pairs
    yield "compressed_size", lambda: measures.compressed_size(grid), lambda: zlib.compress(host)
    yield "bounding_box", lambda: measures.bounding_box(grid), lambda: np.ptp(host.nonzero(), 1)
    yield "damage, 20", lambda: measures.damage(grid, RULE, 20), lambda: [*plain_run(host, 40)]
    yield "period, 50", lambda: measures.period(grid, RULE, 50, longest=10), None
    yield "measures.symmetry", lambda: measures.symmetry(grid), lambda: plain_map(host).max()
    yield "find_symmetry", lambda: ca.find_symmetry(grid), lambda: plain_map(host).argmax()
    yield "find_symmetry, radius 3", lambda: ca.find_symmetry(grid, radius=3), None
    yield ("symmetry_map", lambda: ca.symmetry_map(grid), lambda: np.tile(plain_map(host), (2, 2)))
    yield "symmetry_group", lambda: ca.symmetry_group(grid), None
    yield (
        "diffusion_search",
        lambda: ca.diffusion_search(grid, seed=0),
        lambda: plain_search(host, 100, 0),
    )
    yield "identify, 8 steps", lambda: ca.identify(frames), None
    yield "ReCA.fit, a step for 50 cells", lambda: model.fit(series[:-1], series[1:]), None
    yield "ReCA.predict", lambda: model.predict(series), None
    yield (
        "sweep, 16 seeds, 10 steps",
        lambda: ca.sweep(RULE, shape, 10, seeds=range(16), backend=backend, progress=False),
        lambda: [*plain_run(host, 160)][-1].mean(),
    )
    yield (
        "plot.grid",
        lambda: drawn(lambda ax: ca.plot.grid(grid, ax=ax)),
        lambda: drawn(lambda ax: ax.imshow(host)),
    )
    yield (
        "plot.export, .png",
        lambda: ca.plot.export(folder / "c.png", grid),
        lambda: Image.fromarray(host * 255).save(folder / "d.png"),
    )
    yield "plot.animation, 9 frames", lambda: ca.plot.animation(frames, scale=1).gif, None


def peak(call):
    tracemalloc.start()
    finished(call())
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{most / 2**20:.1f} MiB"


def interfaces(backend):
    tiny, usual, large = (f"{side}²" for side in SIDES)
    heading("Public calls", "Call", tiny, usual, f"NumPy, {usual}", large, f"Host memory, {large}")
    with tempfile.TemporaryDirectory() as folder:
        sizes = []
        for side in SIDES:
            (own := Path(folder, str(side))).mkdir()
            host = ca.random_grid((side, side), density=0.4, seed=side, backend="numpy")
            sizes.append(calls(host, backend, own))
        for (name, first, _), (_, second, plain), (_, third, _) in zip(*sizes, strict=True):
            times = [
                duration(seconds(f, 0.03, 2)) if f else "" for f in (first, second, plain, third)
            ]
            row(name, *times, peak(third))


def commands(backend):
    heading("Commands, each in a new process", "Command", *(f"{side}²" for side in SIDES))
    lines = [
        "run --random {n}x{n} --seed 1 --steps 1000 --out {n}.rle",
        "run --random {n}x{n} --seed 1 --steps 8 --scale 1 --out {n}.gif",
        "identify {n}.gif",
        "symmetry {n}.rle",
        "sweep {n}.toml --out {n}-{round}",
        "reservoir {n}.csv {n}.csv --size 2x8",
    ]
    with tempfile.TemporaryDirectory() as folder:
        for side in SIDES:
            text = (
                f'rules = "{RULE}"\nshape = [{side}, {side}]\nsteps = 100\nseeds = {{count = 16}}'
            )
            Path(folder, f"{side}.toml").write_text(text)
            np.savetxt(Path(folder, f"{side}.csv"), np.sin(np.arange(side * side // 50 + 20)))
        rounds = itertools.count()

        def run(line, side):
            words = line.format(n=side, round=next(rounds)).split()
            command = [sys.executable, "-m", "cagpu", *words, "--backend", backend]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)

        for line in lines:
            name = line.format(n="N", round="out")
            row(f"`{name}`", *(duration(seconds(lambda: run(line, n), 0, 1)) for n in SIDES))
