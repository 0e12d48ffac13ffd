"""The threads that help the calling one."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from cagpu_backends.limits import allowance, cgroup_cores


@cache
def _cores() -> int:
    """The cores that this process may run on, or fewer if a CPU quota could not keep them busy."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return min(cores, cgroup_cores() or cores)


def thread_count() -> int:
    """The threads that one call may use: CAGPU_THREADS, a worker's allowance, or all cores."""
    setting = os.environ.get("CAGPU_THREADS", "").strip()
    if not setting:
        return allowance().threads or _cores()
    if not setting.isdecimal() or int(setting) < 1:
        raise ValueError(f"CAGPU_THREADS is {setting!r}; set it to a whole number from 1 up.")
    return int(setting)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(_cores(), thread_count()), thread_name_prefix="cagpu")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork


def enlist(helpers: int, work: Callable[[], None]) -> None:
    """Offer `work` to helper threads, which may come late or never."""
    try:
        for _ in range(helpers):
            _pool().submit(work)
    except RuntimeError:  # Python starts no thread while it exits; the caller works alone
        return
