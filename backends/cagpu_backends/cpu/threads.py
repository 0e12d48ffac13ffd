"""The threads that help the calling one."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache


@cache
def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count() -> int:
    """The threads that one call may use: CAGPU_THREADS, or else one for each core."""
    setting = os.environ.get("CAGPU_THREADS", "").strip()
    if not setting:
        return _cores()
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
