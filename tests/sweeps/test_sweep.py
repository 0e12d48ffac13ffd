import importlib
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cagpu as ca
from cagpu.sweeps import jobs
from cagpu_backends.dispatch import backend_named
from tests.grids import GLIDER
from tests.processes import environment

RULES = ["life", "B36/S23", "/2/3", "life,noise=0.05", "critters", "forest-fire,growth=0.2"]
SMALL = {
    "rules": ca.families.life_like()[1000:1040],
    "shape": (8, 8),
    "steps": 5,
    "seeds": (1, 2),
    "batch": 16,
}
FIXTURE = Path(__file__).parent.parent / "fixtures/sweep-1"


def signature(grid):
    return int((ca.to_numpy(grid).ravel() * np.arange(1, grid.size + 1) ** 2).sum())


def stored(folder):
    return pd.read_parquet(folder).sort_values("row", ignore_index=True).drop(columns="row")


@pytest.fixture
def rows_run(monkeypatch):
    rows, run = [], jobs._values_of
    monkeypatch.setattr(
        jobs, "_values_of", lambda backend, job: rows.extend(job.rows) or run(backend, job)
    )
    return rows


@pytest.mark.parametrize("batch", [None, 5])
def test_every_row_is_the_run_that_it_names(backend, batch):
    options = {
        "densities": (0, 0.4),
        "seeds": (3, 2**40),
        "boundary": ("fixed", "periodic"),
        "batch": batch,
    }
    table = ca.sweep(
        RULES,
        (6, 36),
        7,
        measures=["density", signature, "entropy"],
        backend=backend.name,
        **options,
    )
    assert list(table.columns) == [
        "rule",
        "initial_density",
        "seed",
        "density",
        "signature",
        "entropy",
    ]
    assert len(table.drop_duplicates(["rule", "initial_density", "seed"])) == 24
    for row in table.itertuples():
        first = ca.random_grid(
            (6, 36), density=row.initial_density, states=ca.rule(row.rule).states, seed=row.seed
        )
        last = ca.evolve(first, row.rule, 7, seed=row.seed, boundary=options["boundary"])
        assert (row.signature, row.density, row.entropy) == (
            signature(last),
            np.mean(last != 0),
            ca.measures.entropy(last),
        )


def test_shapes_starts_and_times():
    starts = {"ship": GLIDER, "soup": ca.Soup((4, 5)), "acorn": "acorn"}
    table = ca.sweep(
        {"mine": "life"},
        [(9, 9), (12, 10)],
        6,
        start=starts,
        every=3,
        measures=[signature, "activity", "damage"],
    )
    assert len(table) == 18
    for row in table.itertuples():
        cells = {
            "ship": GLIDER,
            "soup": ca.random_grid((4, 5), seed=0),
            "acorn": ca.read_pattern("acorn").cells,
        }[row.start]
        frames = ca.history(
            ca.Pattern(cells).place(tuple(map(int, row.shape.split("x")))), "life", row.generation
        )
        assert (row.rule, row.signature) == ("mine", signature(frames[-1]))
        assert row.damage == ca.measures.damage(frames[0], "life", row.generation)
        assert (
            row.activity == np.mean(frames[-1] != frames[-2])
            if row.generation
            else np.isnan(row.activity)
        )


def test_measures_of_whole_runs():
    table = ca.sweep(
        ["life", "B/S"],
        (8, 8),
        10,
        start="glider",
        measures=["period", "transient", "langtons_lambda"],
    )
    assert table.iloc[:, -3:].to_numpy().tolist() == [[4, 0, 140 / 512], [1, 1, 0]]


def test_families_and_a_phase_diagram():
    assert len(set(ca.families.life_like())) == 2**18
    assert len(ca.families.elementary()) == 88
    assert not any(text.startswith("B0") for text in ca.families.life_like(b0=False))
    assert {ca.rule(text).states for text in ca.families.totalistic(9, 4)} == {4}
    family = ca.families.parameters(
        "domany-kinzel,p1={p1},p2={p2}", p1=np.array([0.5, 0.9]), p2=[0.2, 0.8]
    )
    table = ca.sweep(family, 500, 500)
    assert table[table.density > 0][["p1", "p2"]].to_numpy().tolist() == [[0.9, 0.2], [0.9, 0.8]]


def test_a_second_call_finishes_only_what_is_missing_or_damaged(tmp_path, rows_run):
    table = ca.sweep(**SMALL, out=tmp_path)
    assert_frame_equal(stored(tmp_path), table)
    parts = sorted(tmp_path.glob("*.parquet"))
    parts[0].unlink()
    parts[1].write_bytes(parts[1].read_bytes()[:-9])
    shutil.copy(parts[4], parts[3])
    rows_run.clear()
    assert_frame_equal(ca.sweep(**SMALL | {"batch": 7}, out=tmp_path), table)
    assert rows_run == [*range(32), *range(48, 64)]
    assert_frame_equal(stored(tmp_path), table)


def test_no_changed_byte_changes_the_table(tmp_path):
    options = SMALL | {"rules": ["life", "seeds"], "out": tmp_path}
    table, part = ca.sweep(**options), tmp_path / "part-000000.parquet"
    sound = part.read_bytes()
    for at in range(0, len(sound), 29):
        part.write_bytes(sound[:at] + bytes([sound[at] ^ 4]) + sound[at + 1 :])
        assert_frame_equal(ca.sweep(**options), table)
    next(tmp_path.glob("_manifest*")).write_text("{")
    assert_frame_equal(ca.sweep(**options), table)


@pytest.mark.parametrize(
    "change",
    [
        {"steps": 6},
        {"seeds": (1, 3)},
        {"rules": ["life"]},
        {"measures": {"density": np.mean}},
        {"start": "glider"},
    ],
)
def test_a_folder_of_another_sweep_is_refused(tmp_path, change):
    ca.sweep(**SMALL, out=tmp_path)
    with pytest.raises(ValueError, match=f"different sweep, with other {next(iter(change))}"):
        ca.sweep(**SMALL | change, out=tmp_path)


def test_a_sweep_that_wholly_failed_leaves_its_folder_free(tmp_path):
    with pytest.raises(ValueError, match="1 of 1 runs failed"):
        ca.sweep("life", (8, 8), 5, measures=lambda grid: grid.summ(), out=tmp_path)
    assert len(ca.sweep("life", (8, 8), 5, measures=np.sum, out=tmp_path)) == 1


def test_a_measure_cannot_change_what_the_next_one_sees():
    measures = {"clears": lambda grid: grid.fill(0) or 0, "sum": np.sum, "n": "population"}
    table = ca.sweep("life", (16, 16), 5, measures=measures)
    assert table["sum"][0] == table["n"][0] > 0


def test_the_gallery_of_a_stored_table_shows_its_runs(tmp_path):
    rules = [ca.Rule.from_function(lambda cells: sum(cells) % 2, [(0, 1), (1, 0), (2, 2)])]
    ca.sweep(rules, (16, 16), 5, boundary="fixed", out=tmp_path)
    ax = ca.sweep_gallery(pd.read_parquet(tmp_path), "density", rules=rules)
    expected = ca.evolve(ca.random_grid((16, 16), seed=0), rules[0], 5, boundary="fixed")
    assert (ax.images[0].get_array()[..., 0] == 255 * expected).all()


def test_format_1_still_opens(tmp_path, rows_run):
    shutil.copytree(FIXTURE, tmp_path / "out")
    options = {"rules": ["life", "life,noise=0.1"], "shape": (8, 8), "steps": 5}
    table = ca.sweep(**options, out=tmp_path / "out")
    assert not rows_run
    assert_frame_equal(table[:1], ca.sweep(**options)[:1])  # the other row drew its noise by cell


def test_a_failing_row_is_reported_and_the_others_are_kept(tmp_path, rows_run):
    def share(grid):
        return 1 / int(grid.sum())

    options = {
        "rules": ["life", "B/S", "maze"],
        "shape": (16, 16),
        "steps": 2,
        "measures": share,
        "out": tmp_path,
    }
    for _ in range(2):
        rows_run.clear()
        with pytest.warns(
            RuntimeWarning,
            match="1 of 3 runs failed.*rule=B/S, initial_density=0.5, seed=0: ZeroDivisionError",
        ):
            table = ca.sweep(**options)
        assert table.error.notna().tolist() == table.share.isna().tolist() == [False, True, False]
    assert (rows_run, len(stored(tmp_path))) == ([0, 2, 1], 2)  # two to test the measure


def test_batches_are_halved_when_memory_runs_out(monkeypatch):
    table, run = ca.sweep(**SMALL), jobs._values_of

    def cramped(backend, job):
        if len(job.rows) > 3:
            raise MemoryError
        return run(backend, job)

    monkeypatch.setattr(jobs, "_values_of", cramped)
    assert_frame_equal(ca.sweep(**SMALL), table)


def test_a_full_disk_loses_nothing(tmp_path, monkeypatch):
    def fill_up(_):
        if len(list(tmp_path.glob("*.parquet"))) == 2:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", fill_up)
        with pytest.raises(OSError, match="No space"):
            ca.sweep(**SMALL, out=tmp_path)
    assert len(stored(tmp_path)) == 32
    assert_frame_equal(ca.sweep(**SMALL, out=tmp_path), ca.sweep(**SMALL))


def test_executors_and_several_devices(monkeypatch):
    table = ca.sweep(**SMALL)
    with ThreadPoolExecutor(3) as pool:
        assert_frame_equal(ca.sweep(**SMALL, executor=pool), table)
    monkeypatch.setattr(type(backend_named()), "peers", lambda self: [self] * 3)
    assert_frame_equal(ca.sweep(**SMALL), table)


def test_two_drivers_that_are_killed_at_random_moments(tmp_path):
    options = {
        "rules": SMALL["rules"],
        "shape": (64, 64),
        "steps": 300,
        "seeds": list(range(16)),
        "batch": 4,
    }
    script = f"import cagpu; cagpu.sweep(**{options}, out={str(tmp_path)!r})"
    for parts in (3, 40):
        drivers = [
            subprocess.Popen([sys.executable, "-c", script], env=environment()) for _ in range(2)
        ]
        while len(list(tmp_path.glob("*.parquet"))) < parts and any(
            each.poll() is None for each in drivers
        ):
            time.sleep(0.001)
        for driver in drivers:
            driver.kill()
            assert driver.wait() in (0, -signal.SIGKILL)
    table = ca.sweep(**options, out=tmp_path)
    assert_frame_equal(table, ca.sweep(**options | {"batch": None}))
    assert_frame_equal(stored(tmp_path), table)


@pytest.mark.filterwarnings("ignore")
def test_a_dask_worker_that_is_killed(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setenv("PYTHONPATH", environment()["PYTHONPATH"])

    def fatal(grid, mark=str(tmp_path / "killed")):
        if grid.sum() > 10 and not Path(mark).exists():
            Path(mark).touch()
            signal.raise_signal(signal.SIGKILL)
        return grid.sum()

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        table = ca.sweep(**SMALL, measures=fatal, executor=client, out=tmp_path / "out")
        assert (tmp_path / "killed").exists()
        (tmp_path / "s.toml").write_text('rules = ["life"]\nshape = [8, 8]\nsteps = 1')
        main = importlib.import_module("cagpu.cli").main
        assert (
            main(["sweep", str(tmp_path / "s.toml"), "--scheduler", cluster.scheduler_address]) == 0
        )
    assert_frame_equal(table, ca.sweep(**SMALL, measures=fatal))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rules": ["life", "B9"]}, "B9"),
        ({"rules": [30]}, "1-D"),
        ({"rules": []}, "one rule"),
        ({"seeds": [None]}, "a seed is None"),
        ({"densities": [2]}, "a density is 2"),
        ({"measures": ["beauty"]}, "no measure"),
        ({"measures": {"seed": "density"}}, "already the name"),
        ({"measures": lambda grid: grid}, "one number for each grid"),
        ({"start": "gosper-gun"}, "does not fit"),
        ({"boundary": "unbounded"}, "finite"),
        ({"executor": "dask"}, "Dask Client"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ca.sweep(**SMALL | change)
