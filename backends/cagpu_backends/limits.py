"""What this process may use of its machine: by Linux's control groups, and by a worker's word.

Containers and batch systems such as Slurm set their limits through control groups (cgroups). The
groups are nested folders, and the limit of each one binds all processes below it.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

_MEMBERSHIP = Path("/proc/self/cgroup")
_MOUNTS = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Allowance:
    """What a worker of a cluster grants to a job. None is no limit."""

    threads: int | None = None
    """The threads that the job may use."""
    memory: int | None = None
    """The bytes that the whole process may hold."""


_allowance: ContextVar[Allowance | None] = ContextVar("allowance", default=None)


def allowance() -> Allowance:
    """The allowance under which the calling thread works."""
    return _allowance.get() or Allowance()


@contextmanager
def within(granted: Allowance) -> Iterator[None]:
    """A context in which the calling thread keeps to an allowance."""
    token = _allowance.set(granted)
    try:
        yield
    finally:
        _allowance.reset(token)


def cgroup_cores() -> int | None:
    """The cores' worth of time that the tightest CPU quota gives, rounded up, if there is one."""
    counts = []
    for folder in _groups("cpu"):
        version_1 = _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        match _words(folder / "cpu.max") or version_1:
            case [quota, period] if quota.isdecimal():  # or else it is "max" or -1
                counts.append(math.ceil(int(quota) / int(period)))
    return min(counts, default=None)


def cgroup_free_memory(resident: int) -> int | None:
    """The bytes left under the tightest memory limit, if there is one.

    This process holds `resident` bytes. Cached files count as free, since the system drops them.
    """
    free = []
    for folder in _groups("memory"):
        match _words(folder / "memory.max") or _words(folder / "memory.limit_in_bytes"):
            case [limit] if limit.isdecimal():
                words = _words(folder / "memory.stat")
                counters = dict(zip(words[::2], words[1::2], strict=False))
                held_by_group = int(counters.get("anon") or counters.get("total_rss") or 0)
                free.append(int(limit) - max(held_by_group, resident))
    return min(free, default=None)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of all above it, for "cpu" or "memory".

    Some may not exist: a container can have its own group mounted as the root.
    """
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        # Version 2 has one tree, and names no controller. Version 1 has a tree for each.
        if controllers and controller not in controllers.split(","):
            continue
        tree = _MOUNTS / controller if controllers else _MOUNTS
        own = PurePosixPath(group.lstrip("/"))
        yield from (tree / each for each in (own, *own.parents))


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
