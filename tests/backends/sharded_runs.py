"""Sharded runs against one device. It needs a process of its own: `python -m` this module.

With the arguments ADDRESS and NUMBER, it is one of two processes.
"""

import sys
import tempfile

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import cagpu as ca
from cagpu.pixels.views import view_of
from cagpu_backends.xla import loops, sharded
from cagpu_backends.xla.backend import ShardedBackend
from tests.backends.test_tallies import assert_tallies_describe, drift, watched
from tests.grids import assert_same, soup

CASES = [
    ("life,noise=0.1", (128, 40), "periodic"),
    ("critters", (68, 34), "fixed"),
    ("R2,C3,M1,S3..9,B4..7,NN", (2, 136, 33), ("reflect", "fixed")),
    ("3D4,5/5,noise=0.1", (8, 5, 40), "edge"),
]


def check_arrays(rows, cases):
    for rule, shape, boundary in cases:
        host = soup(shape, ca.rule(rule).states)
        batch_axes = [None] * (len(shape) - ca.rule(rule).ndim)
        split = NamedSharding(rows.mesh, PartitionSpec(*batch_axes, "rows"))
        cells = jax.make_array_from_callback(shape, split, host.__getitem__)
        result = ca.evolve(cells, rule, 11, boundary=boundary, seed=3)
        assert result.sharding.is_equivalent_to(split, len(shape))
        assert_same(result, ca.evolve(host, rule, 11, boundary=boundary, seed=3))


def wandering(x, rng, position, pull):
    """It reads the draws, the positions and the map of cells on other devices."""
    leaves = (rng.random(x.shape) < pull) & (position[0] % 4 != 1)
    return np.where(np.roll(leaves, 2, 0), np.roll(x, 2, 0), x + np.roll(leaves, -1, 0)) % 3


def check_steps(rows):
    host, rule = soup((136, 40), 3), ca.Rule.from_step(wandering, states=3)
    cells = jax.make_array_from_callback(host.shape, rows, host.__getitem__)
    for pull, boundary in ((0.4, "periodic"), (soup(host.shape, 9) / 9, "fixed")):
        options = {"boundary": boundary, "seed": 3, "inputs": {"pull": pull}}
        assert_same(ca.evolve(cells, rule, 7, **options), ca.evolve(host, rule, 7, **options))
    wide = "R13,C3,M1,S100..300,B200..260,NC"
    assert_same(ca.evolve(cells, wide, 3), ca.evolve(host, wide, 3))
    with pytest.raises(ValueError, match="gives 3 in cell"):
        ca.evolve(cells, ca.Rule.from_step(lambda x: x + 1, states=3), 5)


def check_jit(rows):
    host = soup((256, 40))
    cells = jax.make_array_from_callback(host.shape, rows, host.__getitem__)
    run = jax.jit(lambda grid: ca.history(grid, "life,noise=0.1", 20, every=10, seed=3))
    text = run.lower(cells).compile().as_text()
    assert "collective-permute" in text
    assert "all-gather" not in text
    assert run(cells).sharding.shard_shape((3, 256, 40)) == (3, 64, 40)
    assert_same(run(cells), ca.history(host, "life,noise=0.1", 20, every=10, seed=3))


def check_simulation(rows, rule):
    sim = ca.Simulation.random((128, 70), rule, seed=1, sharding=rows)
    twin = ca.Simulation.random((128, 70), rule, seed=1, backend="numpy")
    with tempfile.TemporaryDirectory() as folder:
        sim.advance(9).save(f"{folder}/run")
        sim = ca.Simulation.load(f"{folder}/run", sharding=rows).advance(4)
    assert sim.grid.sharding.is_equivalent_to(rows, 2)
    assert sim.population() == twin.advance(13).population()
    assert_same(sim.grid, twin.grid)
    assert_same(sim.window(np.s_[29:36, 3:50]), twin.grid[29:36, 3:50])
    assert_same(sim.thumbnail(32), twin.thumbnail(32))
    assert_same(view_of(sim.grid, np.s_[:9]).cells(), twin.grid[:9])


def check_tallies(rows):
    host, rule = np.tile(soup((4, 70), 3), (8, 1)), drift((1, 0), states=3)
    cells = jax.make_array_from_callback(host.shape, rows, host.__getitem__)
    tallies = watched(ca.Simulation(cells, rule), counts=[3, 3], every=2)
    assert_tallies_describe(tallies, [np.roll(host, -2 * frame, 0) for frame in range(7)])


def check_accelerator_loops():
    """Passes of 3 steps, which divide no block."""
    loops.has_accelerator = lambda: True
    sharded.compile_loop.cache_clear()
    rows = rows_of_mesh(AxisType.Auto)
    host = soup((96, 40))
    cells = jax.make_array_from_callback(host.shape, rows, host.__getitem__)

    def run(grid):
        return ca.evolve(grid, "life,noise=0.1", 83, seed=3)

    assert_same(run(cells), run(host))
    jaxpr = str(jax.make_jaxpr(run)(cells))
    assert "ppermute" in jaxpr
    assert "while[" not in jaxpr
    check_tallies(rows)


def rows_of_mesh(axis_type):
    mesh = jax.make_mesh((4,), ("rows",), (axis_type,))
    return NamedSharding(mesh, PartitionSpec("rows"))


def check_all(axis_type, cases):
    rows = rows_of_mesh(axis_type)
    check_arrays(rows, cases)
    check_jit(rows)
    check_steps(rows)
    check_tallies(rows)
    check_simulation(rows, "life")
    check_simulation(rows, "life,noise=0.1")


if __name__ == "__main__":
    ShardedBackend.chunk_cells = 128 * 64
    if sys.argv[1:]:
        address, number = sys.argv[1:]
        jax.distributed.initialize(address, 2, int(number), coordinator_bind_address=address)
        check_all(AxisType.Auto, CASES[:1])
    else:
        check_all(AxisType.Auto, CASES)
        check_all(AxisType.Explicit, CASES[:1])
        check_accelerator_loops()
