"""Find the backend for an array or a name, importing no library that is not needed."""

import importlib
import importlib.util
import os
import pkgutil
import sys
import warnings
from functools import cache
from typing import Any

import numpy as np

from cagpu_backends.protocol import Backend
from cagpu_backends.tensors import tensor_device
from cagpu_backends.versions import OLDEST, UnusableBackendError, is_at_least, require_recent

_FOLDERS = {"numpy": "cpu", "cupy": "cuda", "jax": "xla"}
NAMES = tuple(_FOLDERS)
# Each of these installs the package `cupy`, over the files of any other.
_CUPY_WHEELS = ("cupy-cuda12x", "cupy-cuda13x")


@cache
def _module(name: str) -> Any:
    if name in OLDEST:
        require_recent(name)
    return importlib.import_module(f"cagpu_backends.{_FOLDERS[name]}.backend")


def backend_of(*arrays: Any) -> Backend:
    """The backend of the first array that is not NumPy's. Lists and numbers count as NumPy.

    A PyTorch tensor counts as CuPy if it lies on CUDA, and otherwise as NumPy.
    """
    for array in arrays:
        if isinstance(array, (np.ndarray, int)):
            continue
        for name, kind in (("cupy", "ndarray"), ("jax", "Array")):
            if isinstance(array, getattr(sys.modules.get(name), kind, ())):
                return _module(name).backend_for(array)
        if (device := tensor_device(array)) is not None and device.type == "cuda":
            backend_named("cupy")  # says what to install, if it cannot run
            return _module("cupy").backend_on(device.index)
    return _module("numpy").backend_for(None)


def is_traced(x: Any) -> bool:
    """Whether `x` stands for a value that a compiler will supply."""
    return x is not None and not isinstance(x, int) and backend_of(x).is_traced(x)


def is_transforming() -> bool:
    """Whether jit, vmap or the like is running the calling code once, in place of many times."""
    if sys.modules.get("jax") is None or not is_at_least("jax", OLDEST["jax"]):
        return False
    return _module("jax").is_transforming()


def backend_named(name: str = "auto") -> Backend:
    """The backend called `name`, on its current device."""
    origin = "backend"
    if name == "auto":
        origin, name = "CAGPU_BACKEND", os.environ.get("CAGPU_BACKEND", "").strip() or "auto"
    if not isinstance(name, str) or name.lower() not in ("auto", *NAMES):
        raise ValueError(f"{origin} is {name!r}; choose 'auto', 'numpy', 'cupy' or 'jax'.")
    name = _fastest() if name.lower() == "auto" else name.lower()
    if name != "numpy" and (reason := why_unusable(name)):
        raise UnusableBackendError(f"The {name} backend cannot run: {reason}. {_remedy(name)}")
    return _module(name).backend_for(None)


def _remedy(name: str) -> str:
    """What to install for the cupy or the jax backend. It never adds a second CuPy."""
    from importlib.metadata import distributions

    if name == "jax":
        return "It needs `pip install -U jax`, or `pip install -U 'jax[cuda13]'` for a GPU."
    wheels = [wheel for wheel in _CUPY_WHEELS if any(distributions(name=wheel))]
    if len(wheels) > 1:
        return (
            f"Two CuPys overwrite each other: `pip uninstall {' '.join(wheels)}`, "
            "then install the one for your CUDA."
        )
    if wheels:
        return f"It needs an NVIDIA GPU and `pip install -U '{wheels[0]}[ctk]'`."
    return "It needs an NVIDIA GPU and `pip install cupy-cuda13x[ctk]` (or cupy-cuda12x[ctk])."


def why_unusable(name: str) -> str | None:
    """What stops a backend from running, if anything."""
    return _why_broken(name) if _is_installed(name) else f"{name} is not installed"


def _is_installed(name: str) -> bool:
    return sys.modules.get(name) is not None or importlib.util.find_spec(name) is not None


@cache
def _why_broken(name: str) -> str | None:
    try:
        _module(name).backend_for(None).devices()
    except UnusableBackendError as error:
        return str(error).rstrip(".")
    except Exception as error:  # a broken driver or wheel can raise anything
        return f"{type(error).__name__}: {' '.join(str(error).split())}".rstrip(".")
    return None


def _has_jax_plugin() -> bool:
    """Look for an accelerator plugin, since starting JAX to ask it takes seconds."""
    plugins = importlib.util.find_spec("jax_plugins")
    found = plugins and any(pkgutil.iter_modules(plugins.submodule_search_locations))
    return bool(found) or _is_installed("libtpu")


@cache
def _fastest() -> str:
    for name in ("cupy", "jax"):
        if not _is_installed(name) or (name == "jax" and not _has_jax_plugin()):
            continue
        reason = why_unusable(name)
        if not reason and name == "jax" and not _module(name).has_accelerator():
            reason = "its plugin found no accelerator"
        if not reason:
            return name
        warnings.warn(
            f"{name} is installed but is not used: {reason}. "
            "Set CAGPU_BACKEND=numpy to run on the CPU without this message.",
            RuntimeWarning,
            stacklevel=4,
        )
    return "numpy"
