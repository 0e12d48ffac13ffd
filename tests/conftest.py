"""Every test that takes `backend` runs on each backend; `--backend` chooses among them."""

import importlib.util
import os
import shutil
import sys
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

import cagpu as ca
from cagpu.evolution import forms, plain
from cagpu.evolution.engine import Engine
from cagpu_backends.dispatch import why_unusable
from tests import golly

os.environ["CAGPU_BACKEND"] = "numpy"
os.environ["MPLBACKEND"] = "agg"
os.environ.pop("GOLLY_RULES", None)
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # CuPy and other workers need room
settings.register_profile(
    "quick", deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        action="append",
        choices=["numpy", "jax", "cupy", "cupy-on-host"],
        help="May be repeated. The default is numpy, jax, and cupy on a GPU or else on the host.",
    )


def pytest_configure(config):
    names = config.getoption("backend")
    if not names:
        has_gpu = importlib.util.find_spec("cupy") and not why_unusable("cupy")
        can_pretend = (
            sys.platform == "linux" and shutil.which("g++") and not importlib.util.find_spec("cupy")
        )
        names = [
            "numpy",
            "jax",
            *(["cupy"] if has_gpu else ["cupy-on-host"] if can_pretend else []),
        ]
    if "cupy-on-host" in names:
        sys.modules["cupy"] = importlib.import_module("tests.host_cuda.cupy")
        sys.modules.update(sys.modules["cupy"].MODULES)
    config.backends = names


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        metafunc.parametrize("backend", metafunc.config.backends, indirect=True)
    if "cuda" in metafunc.fixturenames:
        names = [name for name in metafunc.config.backends if name.startswith("cupy")]
        metafunc.parametrize("cuda", names, indirect=True)


@pytest.fixture
def backend(request):
    """A backend that cannot run fails here; it is never skipped."""
    return _backend_called(request.param)


@pytest.fixture
def cuda(request):
    """As `backend`, for a test of CuPy's alone."""
    return _backend_called(request.param)


def _backend_called(name):
    name = name.removesuffix("-on-host")
    kind = type(ca.asarray([0], name))
    return SimpleNamespace(name=name, kind=kind, asarray=lambda x: ca.asarray(x, name))


@pytest.fixture(params=["convolution", "rows", "batch", "bytes"])
def form(request, monkeypatch):
    """Force a form, and fail the test unless something then ran in it."""
    ran = set()
    make_engine, generations = Engine.__init__, plain.generations

    def noting_engine(self, *arguments, **options):
        make_engine(self, *arguments, **options)
        ran.add(self.layout.packing)

    def noting_plain(*arguments):
        ran.add("convolution")
        return generations(*arguments)

    monkeypatch.setattr(forms, "forced", request.param)
    monkeypatch.setattr(Engine, "__init__", noting_engine)
    monkeypatch.setattr(plain, "generations", noting_plain)
    yield request.param
    assert request.param in ran, f"It ran only as {ran}. Name the test's forms with `in_forms`."


@pytest.fixture(autouse=True)
def no_figures_left():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def cases(request):
    """The folder of outside cases, which is not part of the project."""
    if not os.environ.get("CAGPU_CASES"):
        pytest.skip("CAGPU_CASES is not set")
    return request.config.invocation_params.dir / os.environ["CAGPU_CASES"]


@pytest.fixture
def golly_rules(monkeypatch):
    if not golly.INSTALLED:
        pytest.skip("Golly is not installed")
    monkeypatch.setenv("GOLLY_RULES", str(golly.HOME / "Rules"))
