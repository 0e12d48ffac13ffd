"""Refuse work that cannot fit, before the system kills the process for it."""

from cagpu_backends.limits import allowance, cgroup_free_memory
from cagpu_backends.protocol import Backend

# Asking what is free takes as long as filling a few megabytes.
_ALWAYS_FITS = 64 << 20


class TooLargeError(MemoryError, ValueError):
    """The result would not fit in memory, or is past a stated limit."""


def in_units(size: float) -> str:
    """Spell a number of bytes."""
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} TiB"


def require_memory(backend: Backend, size: int, what: str, remedy: str) -> None:
    """Raise `TooLargeError` unless `size` bytes are free on the backend's device.

    The message begins with `what`, and ends with the sentence `remedy`.
    """
    if size <= _ALWAYS_FITS:
        return
    free = backend.free_memory()
    if size > free:
        raise TooLargeError(
            f"{what} needs {in_units(size)}, but {in_units(free)} of memory is free. {remedy}"
        )


def memory_around(backend: Backend, size: int) -> int:
    """Bytes that are free: all of them, unless `size` is too small a need to be worth asking."""
    return _ALWAYS_FITS if 8 * size < _ALWAYS_FITS else backend.free_memory()


def free_host_memory() -> int:
    """The bytes that this process can still take, within any limit of its container or worker."""
    import psutil

    resident = psutil.Process().memory_info().rss
    bounds = [psutil.virtual_memory().available, cgroup_free_memory(resident)]
    granted = allowance().memory
    if granted:
        bounds.append(granted - resident)
    return max(0, min(bound for bound in bounds if bound is not None))
