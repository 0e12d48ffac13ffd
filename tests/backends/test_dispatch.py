"""Finding the backend for an array or a name."""

import re
import sys
from types import SimpleNamespace

import pytest

import cagpu as ca
from cagpu_backends.versions import OLDEST, is_at_least
from tests.grids import assert_same, soup
from tests.processes import ROOT, environment, python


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
    assert re.search("pip install .*cupy-cuda1[23]x", errors.splitlines()[-1])


def install_wheels(folder, *wheels):
    for wheel in wheels:
        record = folder / f"{wheel.replace('-', '_')}-13.6.0.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Name: {wheel}\nVersion: 13.6.0\n")


@pytest.mark.parametrize(
    ("wheels", "remedy"),
    [
        (["cupy-cuda12x"], "`pip install -U 'cupy-cuda12x[ctk]'`."),
        (["cupy-cuda12x", "cupy-cuda13x"], "`pip uninstall cupy-cuda12x cupy-cuda13x`"),
    ],
)
def test_the_remedy_never_adds_a_second_cupy(tmp_path, wheels, remedy):
    (tmp_path / "cupy.py").write_text("__version__ = '13.6.0'")
    install_wheels(tmp_path, *wheels)
    script = f"""
import sys, cagpu as ca
sys.path[:] = [{str(tmp_path)!r}, *(path for path in sys.path if "-packages" not in path)]
ca.asarray([0], "cupy")
"""
    assert remedy in python("-c", script).stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("library", "version", "needed", "name", "other"),
    [
        ("jax", "0.4.38", "0.7.2", "jax", "numpy"),
        ("cupy", "13.6.0", "14", "cupy", "numpy"),
        ("llvmlite", "0.43.0", "0.44", "numpy", "jax"),
    ],
)
def test_a_library_that_is_too_old_says_so_and_breaks_no_other_backend(
    tmp_path, library, version, needed, name, other
):
    (tmp_path / library).mkdir()
    (tmp_path / library / "__init__.py").write_text(f"__version__ = {version!r}")
    (tmp_path / library / "binding.py").touch()
    script = f"""
import {library}, cagpu as ca
for backend in {other!r}, {name!r}:
    ca.evolve(ca.random_grid((256, 256), backend=backend), "life,noise=0.1", 20)
    print(backend)
"""
    result = python("-c", script, env=environment(tmp_path, CAGPU_BACKEND=other))
    assert result.stdout.split() == [other]
    message = f"{library} {version} is too old: cagpu needs {library} {needed} or later."
    assert message in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("version", "is_recent"),
    [("0.7.1", False), ("0.7.2", True), ("0.10.0", True), ("0.8.0rc1", True), ("0+unknown", True)],
)
def test_versions_compare_as_numbers(monkeypatch, version, is_recent):
    monkeypatch.setitem(sys.modules, "library", SimpleNamespace(__version__=version))
    assert is_at_least("library", "0.7.2") == is_recent


def test_pip_asks_for_the_versions_that_the_backends_need():
    project = (ROOT / "pyproject.toml").read_text()
    asked = re.findall(r'"(llvmlite|cupy|jax)[^">]*>=([\d.]+)"', project)
    assert set(asked) == set(OLDEST.items())
