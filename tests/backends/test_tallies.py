"""Tallies of packed cells, against NumPy on the unpacked frames."""

import math

import numpy as np
import pytest

import cagpu as ca
from cagpu.evolution import forms
from cagpu_backends.cpu import stencil as cpu_stencil
from cagpu_backends.tallies import PLANE_SALT, Tally
from tests.grids import GLIDER, assert_same, soup


@pytest.fixture(params=["rows", "batch", "bytes"])
def packing(request, monkeypatch):
    monkeypatch.setattr(forms, "forced", request.param)
    return request.param


def drift(offset, states=2):
    """The rule that moves everything along, so that frames recur on a torus."""
    return ca.Rule.from_table([offset], np.arange(states), states)


def watched(simulation, counts, every=1, tallies=tuple(Tally)):
    """`[frame, member, Tally]` for the present frame, and those of a call for each count."""
    sampler = simulation._universe.watch(*tallies)
    return np.concatenate([sampler(count, every) for count in (0, *counts)])


def assert_fingerprints_tell_apart(fingerprints, grids):
    """Two fingerprints are equal exactly when their rows of `grids` are."""
    keys = [grid.tobytes() for grid in grids]
    pairs = set(zip(fingerprints.tolist(), keys, strict=True))
    assert len(pairs) == len(set(keys)), "equal grids have different fingerprints"
    assert len(pairs) == len(set(fingerprints.tolist())), "different grids share a fingerprint"


def assert_tallies_describe(tallies, frames):
    frames = ca.to_numpy(frames).reshape(*tallies.shape[:2], -1)
    assert tallies.dtype == np.uint64
    assert_same(tallies[..., Tally.LIVE], np.count_nonzero(frames, axis=-1))
    assert_same(tallies[1:, :, Tally.CHANGED], (frames[1:] != frames[:-1]).sum(axis=-1))
    assert_fingerprints_tell_apart(tallies[..., Tally.FINGERPRINT].ravel(), np.concatenate(frames))


def check(backend, cells, rule, *, counts=(5, 3), every=1, **options):
    simulation = ca.Simulation(backend.asarray(cells), rule, **options)
    frames = ca.history(cells, rule, sum(counts) * every, every=every, **options)
    assert_tallies_describe(watched(simulation, counts, every), frames)
    assert_same(simulation.grid, frames[-1])


@pytest.mark.parametrize(
    ("shape", "offset", "states"),
    [
        ((35, 6), (1,), 2),
        ((3, 700), (-2,), 3),
        ((33, 4, 70), (1, 0), 5),
        ((3, 2, 33), (1, 1, 0), 3),
    ],
)
def test_tallies_of_frames_that_recur(backend, packing, shape, offset, states):
    check(backend, soup(shape, states), drift(offset, states))


def test_tallies_of_every_few_steps_within_walls(backend, packing):
    check(backend, soup((2, 9, 37), 3), "brian's brain", every=11, boundary=("fixed", "periodic"))


def test_a_frozen_layer_is_not_counted(backend, packing):
    frozen = soup((7, 40), 4, seed=1) == 0
    check(backend, soup((3, 7, 40)), "life", frozen=frozen, boundary="reflect")


@pytest.mark.parametrize("space", [(530,), (40, 19), (7, 9, 6)])
def test_a_lone_cell_has_another_fingerprint_in_each_place(backend, packing, space):
    size = math.prod(space)
    cells = np.eye(size, dtype=np.uint8).reshape(size, *space)
    simulation = ca.Simulation(backend.asarray(cells), drift((1,) * len(space)))
    (tallies,) = watched(simulation, counts=())
    assert (tallies[:, Tally.LIVE] == 1).all()
    assert len(set(tallies[:, Tally.FINGERPRINT].tolist())) == size


def test_no_word_of_one_plane_stands_for_a_word_of_another():
    """Were a plane's salt XORed in, a word and its XOR with the salt would always collide."""
    word = 0x12345678
    bits = np.array([[word], [word ^ PLANE_SALT]]) >> np.arange(32) & 1
    simulation = ca.Simulation(bits * [[1], [2]], drift((1,), states=4))
    first, second = watched(simulation, counts=())[0, :, Tally.FINGERPRINT]
    assert first != second


@pytest.mark.parametrize("tally", list(Tally))
def test_a_tally_is_the_same_alone_and_the_others_are_zero(backend, packing, tally):
    cells = backend.asarray(soup((3, 7, 40)))
    together = watched(ca.Simulation(cells, "life"), counts=[3])
    alone = watched(ca.Simulation(cells, "life"), counts=[3], tallies=[tally])
    assert_same(alone[1:], together[1:] * (np.arange(len(Tally)) == tally))


def test_a_list_of_rules_keeps_its_order(backend):
    rules, cells = ["life", "brian's brain", "highlife"], soup((2, 7, 40))
    tallies = watched(ca.Simulation(backend.asarray(cells), rules), counts=[4])
    frames = ca.history(cells, rules, 4).reshape(5, 6, -1)
    assert_same(tallies[..., Tally.LIVE], np.count_nonzero(frames, axis=-1))
    assert_same(tallies[1:, :, Tally.CHANGED], (frames[1:] != frames[:-1]).sum(axis=-1))


@pytest.mark.parametrize("form_of_cells", ["rows", "bytes"])
def test_cells_are_counted_against_a_background_that_flashes(backend, form_of_cells, monkeypatch):
    monkeypatch.setattr(forms, "forced", form_of_cells)
    rule = ca.Rule.from_table([(0, 1)], [1, 0], 2)  # drift, and swap the two states
    simulation = ca.Simulation(backend.asarray(GLIDER), rule, "unbounded")
    tallies = watched(simulation, counts=[3])[:, 0]
    assert tallies[:, Tally.LIVE].tolist() == [5] * 4
    # Each of the glider's three rows gains a cell at one end, and loses one at the other.
    assert tallies[1:, Tally.CHANGED].tolist() == [6] * 3


def test_a_pattern_on_the_plane_has_one_fingerprint_in_boxes_of_any_size(backend):
    def fingerprint(margin, corner):
        cells = backend.asarray(np.pad(GLIDER, margin))
        origin = (corner[0] - margin, corner[1] - margin)
        simulation = ca.Simulation(cells, "life", "unbounded", origin=origin)
        return watched(simulation, counts=())[0, 0, Tally.FINGERPRINT]

    assert fingerprint(0, (-1, 30)) == fingerprint(300, (-1, 30))
    assert fingerprint(0, (-1, 30)) != fingerprint(0, (-1, 62))


@pytest.mark.parametrize("every", [1, 3])
@pytest.mark.parametrize(
    ("shape", "offset"), [((2, 9000), (2,)), ((150, 70), (1, -1)), ((2, 60, 3, 40), (1, 1, 1))]
)
def test_cpu_tiles_and_threads_change_no_tally(packing, shape, offset, every, monkeypatch):
    cells, rule = soup(shape, 3), drift(offset, 3)
    untiled = watched(ca.Simulation(cells, rule), [9, 4], every)
    monkeypatch.setenv("CAGPU_THREADS", "3")
    for name in ("TILE_BYTES", "WORK_PER_THREAD", "WORK_PER_TASK"):
        monkeypatch.setattr(cpu_stencil, name, 1)
    monkeypatch.setattr(cpu_stencil, "TILE_ROWS", 12)
    tiled = watched(ca.Simulation(cells, rule), [9, 4], every)
    assert_same(tiled[1:], untiled[1:])
    assert_tallies_describe(tiled, ca.history(cells, rule, 13 * every, every=every))


def test_a_grid_that_is_tiled_by_itself():
    cells = np.tile(soup((8, 4100)), (300, 1))  # moved by 8 rows, it is the same again
    rule = drift((1, 0))
    tallies = watched(ca.Simulation(cells, rule), counts=[5], every=4)
    assert_tallies_describe(tallies, [np.roll(cells, -4 * frame, 0) for frame in range(6)])
