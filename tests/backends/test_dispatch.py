"""Finding the backend for an array or a name."""

import pytest

import cagpu as ca
from tests.grids import assert_same, soup
from tests.processes import environment, python


def test_arrays_move_between_backends(backend):
    cells = soup((3, 4))
    assert isinstance(backend.asarray(cells.tolist()), backend.kind)
    assert_same(backend.asarray(ca.asarray(cells, "jax")), cells)


def test_auto_reads_the_environment(backend, monkeypatch):
    monkeypatch.setenv("CAGPU_BACKEND", backend.name.upper())
    assert isinstance(ca.random_grid(4), backend.kind)
    monkeypatch.setenv("CAGPU_BACKEND", "torch")
    with pytest.raises(ValueError, match="CAGPU_BACKEND is 'torch'"):
        ca.random_grid(4)


def test_importing_loads_no_heavy_library():
    heavy = {"jax", "cupy", "llvmlite", "scipy", "PIL", "matplotlib", "pandas", "typer", "tqdm"}
    loaded = python("-c", "import sys, cagpu; print(*sys.modules)").stdout.split()
    assert "cagpu" in loaded
    assert not heavy.intersection(loaded)


def test_a_broken_gpu_library_is_reported_once_or_refused_by_name(tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError('libcuda.so.1 is missing')")
    script = "from cagpu import random_grid as g; g(4); g(4); g(4, backend='cupy')"
    settings = environment(tmp_path, CAGPU_BACKEND="")
    errors = python("-W", "always", "-c", script, env=settings).stderr
    assert errors.count("cupy is installed but is not used: ImportError: libcuda.so.1") == 1
    assert "pip install cupy-cuda13x" in errors.splitlines()[-1]
