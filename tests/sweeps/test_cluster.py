"""Sweeps on Dask clusters, which each test starts on loopback."""

import json
import sys
import time
from contextlib import contextmanager
from types import ModuleType

import numpy as np
import pandas as pd
import psutil
import pytest
from pandas.testing import assert_frame_equal

import cagpu as ca
from cagpu.cli import main
from cagpu.sweeps import cluster as cluster_module
from cagpu.sweeps.store import Store
from cagpu_backends.cpu.threads import thread_count
from cagpu_backends.dispatch import backend_named
from tests.processes import environment

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore")

RUNS = {"rules": "life", "shape": (8, 8), "steps": 2, "backend": "numpy"}


@contextmanager
def local_client(**options):
    defaults = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "protocol": "tcp"}
    hidden = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**defaults | hidden | options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def slow(grid):
    time.sleep(0.05)
    return grid.sum()


def test_a_job_keeps_to_one_thread_and_to_its_workers_memory(monkeypatch):
    monkeypatch.delenv("CAGPU_THREADS", raising=False)
    limit = psutil.Process().memory_info().rss * 2
    measures = {
        "threads": lambda grid: thread_count(),
        "free": lambda grid: backend_named("numpy").free_memory(),
    }
    with local_client(memory_limit=limit) as client:
        table = ca.sweep(**RUNS, measures=measures, executor=client)
    assert table.threads[0] == 1
    assert table.free[0] < 0.6 * limit


def test_a_small_worker_runs_large_grids_and_survives_a_missing_module(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", environment()["PYTHONPATH"])
    large = RUNS | {"shape": (4096, 4096), "seeds": range(40)}
    with local_client(processes=True, memory_limit="700MB") as client:
        workers = client.nthreads()
        table = ca.sweep(**large, executor=client)
        assert table.density.between(0.24, 0.27).all()

        module = ModuleType("only_on_the_driver")
        exec("def total(grid): return grid.sum()", vars(module))
        monkeypatch.setitem(sys.modules, module.__name__, module)
        with pytest.raises(ValueError, match="No module named 'only_on_the_driver'"):
            ca.sweep(**RUNS, measures=module.total, executor=client)
        assert client.nthreads() == workers


def test_an_adaptive_cluster_grows():
    def worker_number(grid):
        time.sleep(0.04)
        return int(distributed.get_worker().name)

    with local_client(n_workers=0) as client:
        client.cluster.adapt(maximum=3, interval="50ms", target_duration="1s")
        table = ca.sweep(**RUNS, seeds=range(80), batch=1, measures=worker_number, executor=client)
    assert table.worker_number.nunique() > 1


def after_first_block(monkeypatch, act):
    write, acts = Store.write, [act]

    def write_and_act(*arguments):
        write(*arguments)
        while acts:
            acts.pop()()

    monkeypatch.setattr(Store, "write", write_and_act)


def test_lost_workers_are_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_module, "_WARN_AFTER", 0)
    monkeypatch.setattr(cluster_module, "_GIVE_UP_AFTER", 0.5)
    options = RUNS | {"seeds": range(200), "batch": 1, "measures": slow, "out": tmp_path}
    with local_client() as client:
        after_first_block(monkeypatch, lambda: client.cluster.scale(0))
        with (
            pytest.warns(RuntimeWarning, match="lost all its workers, and the sweep is waiting"),
            pytest.raises(ConnectionError, match="lost all its workers, and none came"),
        ):
            ca.sweep(**options, executor=client)
    assert 0 < len(pd.read_parquet(tmp_path)) < 200


def test_a_lost_scheduler_is_reported(tmp_path, monkeypatch):
    options = RUNS | {"seeds": range(8), "batch": 1, "measures": slow, "out": tmp_path}
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "1s"})
    with impatient, local_client() as client:
        cluster = client.cluster
        after_first_block(monkeypatch, lambda: cluster.sync(cluster.scheduler.close))
        with pytest.raises(ConnectionError, match="lost its Dask scheduler"):
            ca.sweep(**options, executor=client)
    assert 0 < len(pd.read_parquet(tmp_path)) < 8
    assert_frame_equal(ca.sweep(**options), ca.sweep(**options | {"out": None}))


def test_a_large_start_is_sent_once():
    start = np.asarray(ca.random_grid((512, 512), seed=1, backend="numpy"))
    options = RUNS | {"shape": start.shape, "start": start, "seeds": range(6), "batch": 1}
    sent = []
    with local_client() as client:
        submit = client.submit

        def counting_submit(function, *arguments, **keywords):
            sent.extend(len(each) for each in arguments if isinstance(each, bytes))
            return submit(function, *arguments, **keywords)

        client.submit = counting_submit
        assert_frame_equal(ca.sweep(**options, executor=client), ca.sweep(**options))
    assert start.size < sum(sent) < 1.1 * start.size


def test_the_command_names_the_backend_that_ran(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CAGPU_BACKEND", "numpy")
    file = tmp_path / "s.toml"
    file.write_text('rules = ["life"]\nshape = [8, 8]\nsteps = 1')
    with local_client() as client:
        for where in (["--scheduler", client.scheduler.address], []):
            assert main(["sweep", str(file), "--json", *where]) == 0
            assert json.loads(capsys.readouterr().out)["backend"] == "numpy"
