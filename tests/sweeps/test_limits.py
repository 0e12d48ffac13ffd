"""Limits of control groups, on folders that stand in for the kernel's."""

import psutil
import pytest

from cagpu_backends import limits
from cagpu_backends.cpu import threads
from cagpu_backends.memory import free_host_memory

MIB = 1 << 20
NO_LIMIT = "9223372036854771712"
SYSTEMS = {
    "nested version 2, as under Slurm": (
        "0::/slurm/job/step",
        {
            "slurm/memory.max": "max",
            "slurm/cpu.max": "800000 100000",
            "slurm/job/memory.max": 100 * MIB,
            "slurm/job/memory.stat": f"anon {30 * MIB}\nfile {60 * MIB}",
            "slurm/job/cpu.max": "250000 100000",
            "slurm/job/step/memory.max": 200 * MIB,
            "slurm/job/step/cpu.max": "max 100000",
        },
        (3, 70 * MIB),
    ),
    "a container with version 2": ("0::/", {"memory.max": 50 * MIB}, (None, 40 * MIB)),
    "nested version 1": (
        "5:cpuset:/other\n4:memory:/job\n2:cpu,cpuacct:/job\n0::/",
        {
            "memory/memory.limit_in_bytes": NO_LIMIT,
            "memory/job/memory.limit_in_bytes": 100 * MIB,
            "memory/job/memory.stat": f"rss 0\ntotal_rss {20 * MIB}",
            "memory/other/memory.limit_in_bytes": MIB,
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100000,
            "cpu/job/cpu.cfs_quota_us": 50000,
            "cpu/job/cpu.cfs_period_us": 100000,
        },
        (1, 80 * MIB),
    ),
    "a container whose own group is the root": (
        "4:memory:/docker/abc",
        {"memory/memory.limit_in_bytes": 64 * MIB},
        (None, 54 * MIB),
    ),
    "no control groups": ("", {}, (None, None)),
}


@pytest.fixture
def pose_as(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(limits, "_MOUNTS", tmp_path)

    def write(membership, files):
        for name, text in {"cgroup": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n" if text else "")

    return write


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_tightest_limits_are_found(pose_as, system):
    membership, files, expected = SYSTEMS[system]
    pose_as(membership, files)
    assert (limits.cgroup_cores(), limits.cgroup_free_memory(resident=10 * MIB)) == expected


def test_limits_bound_the_threads_and_the_free_memory(pose_as):
    limit = psutil.Process().memory_info().rss + 100 * MIB
    pose_as("0::/", {"memory.max": limit, "cpu.max": "100000 100000"})
    assert threads._cores.__wrapped__() == 1
    assert 90 * MIB < free_host_memory() < 110 * MIB
    with limits.within(limits.Allowance(memory=limit - 50 * MIB)):
        assert 40 * MIB < free_host_memory() < 60 * MIB


def test_a_users_thread_count_overrules_an_allowance(monkeypatch):
    monkeypatch.delenv("CAGPU_THREADS", raising=False)
    with limits.within(limits.Allowance(threads=1)):
        assert threads.thread_count() == 1
        monkeypatch.setenv("CAGPU_THREADS", "3")
        assert threads.thread_count() == 3
