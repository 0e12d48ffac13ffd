"""How rows become jobs, and what those cost."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import cagpu as ca
from cagpu.rules import notations
from cagpu.sweeps import jobs
from cagpu_backends.dispatch import backend_named

# In blocks of 64 rows.
RUNS = {"rules": ca.families.life_like()[::257][:1000], "shape": (8, 8), "steps": 3}


@pytest.fixture
def job_sizes(monkeypatch):
    """A function that sweeps on a device which takes so many seconds for a row."""
    sizes, clock, measured = [], SimpleNamespace(now=0), jobs._values_of
    monkeypatch.setattr(jobs, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    def sweep(seconds_a_row, **options):
        def timed(backend, job):
            sizes.append(len(job.rows))
            clock.now += seconds_a_row * len(job.rows)
            return measured(backend, job)

        sizes.clear()
        monkeypatch.setattr(jobs, "_values_of", timed)
        ca.sweep(**RUNS | options, backend="numpy")
        return sizes

    return sweep


def test_jobs_follow_the_clock_and_blocks_do_not(job_sizes, tmp_path):
    assert job_sizes(1e-6, out=tmp_path / "fast") == [64, 936]
    assert job_sizes(1 / 300) == [64, 256, 256, 256, 168]
    assert job_sizes(1, out=tmp_path / "slow") == [64] * 15 + [40]
    fast, slow = (
        {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}
        for name in ("fast", "slow")
    )
    assert fast == slow


def test_jobs_keep_to_one_shape_to_the_device_and_to_a_given_batch(job_sizes, monkeypatch):
    assert job_sizes(1e-6, shape=[(8, 8), (4, 4)]) == [96, 904, 96, 904]
    assert job_sizes(1e-6, batch=400) == [400, 400, 200]
    monkeypatch.setattr(backend_named("numpy"), "chunk_cells", 128 * 64)
    assert job_sizes(1e-6) == [64, 512, 424]


@pytest.mark.parametrize("rules", [RUNS["rules"], ca.families.totalistic(200)])
def test_the_rules_of_a_family_are_not_parsed_one_by_one(monkeypatch, rules):
    parsed, parse = [], notations.parse
    monkeypatch.setattr(notations, "parse", lambda text: parsed.append(text) or parse(text))
    table = ca.sweep(**RUNS | {"rules": rules}, measures="population")
    assert len(parsed) <= 16
    for row in table[::67].itertuples():
        soup = ca.random_grid((8, 8), states=ca.rule(row.rule).states, seed=0)
        assert row.population == np.count_nonzero(ca.evolve(soup, row.rule, 3))


def test_a_worker_that_cannot_start_ends_the_sweep_at_once():
    with ThreadPoolExecutor(1) as pool, pytest.raises(ValueError, match=r"^A worker cannot.*'gpu'"):
        ca.sweep(**RUNS, executor=pool, backend="gpu")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forking_pool_is_told_how_to_reach_the_gpu(monkeypatch):
    parent = os.getpid()

    def free_memory(self):
        if os.getpid() != parent:
            raise RuntimeError("cudaErrorInitializationError: initialization error")
        return 1 << 30

    monkeypatch.setattr(type(backend_named("numpy")), "free_memory", free_memory)
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    with pool, pytest.raises(ValueError, match=r"^A worker.*initialization error.*'spawn'"):
        ca.sweep(**RUNS, executor=pool, backend="numpy")


def test_several_workers_give_the_table_of_one():
    options = RUNS | {"shape": [(8, 8), (9, 9)], "start": ["glider", ca.Soup((3, 3))]}
    with ThreadPoolExecutor(3) as pool:
        assert_frame_equal(ca.sweep(**options, executor=pool), ca.sweep(**options))
