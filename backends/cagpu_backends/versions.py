"""The oldest version of each device library that its backend can use."""

import importlib
import re

OLDEST = {"llvmlite": "0.44", "cupy": "14", "jax": "0.7.2"}


class UnusableBackendError(ValueError, RuntimeError):
    """A backend that was asked for cannot run on this machine."""


def is_at_least(library: str, version: str) -> bool:
    """Whether a library, which this imports, is of `version` or later, or states no version."""
    own_release = _release(getattr(importlib.import_module(library), "__version__", ""))
    return not own_release or own_release >= _release(version)


def require_recent(library: str) -> None:
    """Raise if a library is too old for its backend."""
    oldest = OLDEST[library]
    if not is_at_least(library, oldest):
        installed = importlib.import_module(library).__version__
        raise UnusableBackendError(
            f"{library} {installed} is too old: cagpu needs {library} {oldest} or later."
        )


def _release(version: str) -> list[int]:
    """The numbers with which a version begins: [0, 45, 0] for "0.45.0rc1", none for "unknown"."""
    dotted = re.match(r"\d+(\.\d+)+|\d+$", version)
    return [int(number) for number in dotted[0].split(".")] if dotted else []
