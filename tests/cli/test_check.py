import json
from dataclasses import replace

import numpy as np

from cagpu.cli import checking, main


def test_every_kind_of_kernel_agrees_with_the_cpu(backend, cagpu, monkeypatch):
    small = [
        replace(job, shape=(*job.shape[:-1], min(job.shape[-1], 40)), steps=min(job.steps, 8))
        for job in checking.JOBS
    ]
    monkeypatch.setattr(checking, "JOBS", small)
    monkeypatch.setattr(checking, "_TIMED_SECONDS", 1e-9)
    facts = cagpu(f"info --check --backend {backend.name}")
    assert (facts["backend"], facts["failed"], len(facts["jobs"])) == (backend.name, 0, len(small))
    assert all(job["cells_a_second"] > 0 for job in facts["jobs"])


def test_a_wrong_result_and_an_error_are_reported(monkeypatch, capsys):
    calls = iter(range(9))
    wrong = checking.Job("wrong", (4,), 1, lambda cells, _: cells + next(calls))
    answers = iter([np.zeros(1)])
    broken = checking.Job("broken", (4,), 1, lambda *_: next(answers))
    monkeypatch.setattr(checking, "JOBS", [wrong, broken, replace(checking.JOBS[0], steps=2)])
    monkeypatch.setattr(checking, "_TIMED_SECONDS", 1e-9)
    assert main(["info", "--check", "--json"]) == 1
    faults = [job["fault"] for job in json.loads(capsys.readouterr().out)["jobs"]]
    assert faults == ["the result differs from the CPU's", "StopIteration: ", None]
