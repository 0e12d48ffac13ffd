"""Classified maps: their codes, their boundary, and classes that were never seen."""

import numpy as np
import pytest

import cagpu as ca
from tests.grids import assert_same, naive_life, soup


def copying(codes, shape=(90, 90)):
    """Maps in which a few cells copy a neighbour."""
    chance = np.random.default_rng(0)
    maps = [chance.choice(codes, shape)]
    for _ in range(3):
        around = np.array([np.roll(maps[-1], n, axis) for n in (1, -1) for axis in (0, 1)])
        copied = np.take_along_axis(around, chance.integers(4, size=(1, *shape)), 0)[0]
        is_random = chance.random(shape) < 0.02
        new = np.where(chance.random(shape) < 0.1, copied, maps[-1])
        maps.append(np.where(is_random, chance.choice(codes, shape), new))
    return np.array(maps)


@pytest.mark.parametrize("codes", [(1, 2), (1, 2, 3), (1, 2, 3, 4, 5, 6), (0, 1, 2, 4, 5, 6)])
def test_no_class_is_forecast_that_was_never_seen(codes):
    found = ca.identify(maps := copying(codes), radius=1)
    assert set(np.unique(found.forecast(maps[-1], 5, seed=0))) == set(codes)
    assert set(np.unique(ca.evolve(maps[-1], found.stochastic_rule, 5, seed=0))) == set(codes)
    assert (0 in found.classes) == (0 in codes)


@pytest.mark.parametrize("new_class", [3, 9, 700])
def test_a_class_that_was_never_seen_is_left_alone(backend, new_class):
    found = ca.identify(maps := copying((0, 1, 2, 4, 5, 6)), radius=1)
    maps[-1, ::3, ::3] = new_class
    later = ca.to_numpy(found.forecast(backend.asarray(maps[-1]), 3, seed=0))
    assert_same(later == new_class, maps[-1] == new_class)
    assert (later != maps[-1]).any()


def test_a_forecast_keeps_the_boundary():
    frames = ca.history(soup((64, 64)), "life", 5)
    found = ca.identify(frames, boundary="periodic")
    assert_same(found.forecast(frames[-1], 3), naive_life(frames[-1], 3))


def test_maps_that_differ_by_a_column_are_not_taken_for_histories():
    with pytest.raises(ValueError, match="ndim=2 if they are frames"):
        ca.identify([soup((20, 20)), soup((20, 21))])
    with pytest.raises(ValueError, match="ragged"):
        ca.identify([soup((20, 20)), soup((20, 21))], ndim=2)


def test_a_dask_array_keeps_its_mask():
    da = pytest.importorskip("dask.array")
    frames = ca.history(soup((40, 40)), "B1357/S1357", 3)
    frames[:, :9] = 7
    masked = np.ma.masked_equal(frames, 7)
    lazy = da.from_array(masked, chunks=2)
    found = ca.identify(lazy)
    assert (found.notation, found.samples) == ("B1357/S1357", ca.identify(masked).samples)
    assert_same(found.forecast(lazy[0]).mask, masked[0].mask)
    for call in (
        lambda x: ca.evolve(x, "cyclic"),
        lambda x: ca.evolve(list(x), "cyclic"),
        ca.to_numpy,
    ):
        with pytest.raises(ValueError, match="masked cells"):
            call(lazy)
