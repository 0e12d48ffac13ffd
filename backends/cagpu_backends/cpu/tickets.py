"""Share numbered tasks between native threads, with no barrier that a late thread could block.

A job is a series of *phases*, each of equally many tasks that can run at once. As in a ticket lock,
each thread draws the next number; it waits only until all earlier phases are done.

The calling thread *leads*, and finishes the job alone if no helper comes. A helper does nothing
until the caller is in native code, and the caller returns only when all tasks are done, so a job is
never half done when Python raises `KeyboardInterrupt`.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from cagpu_backends.cpu.ir import Function, Value, Variable
from cagpu_backends.cpu.jit import Library
from cagpu_backends.cpu.job import Slot
from cagpu_backends.cpu.threads import enlist

_YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"
# Polls before a waiting thread gives up its core. More is quicker on an idle machine, and
# slower on a busy one.
_SPINS = 2000


@contextmanager
def tasks(
    job: Value, leads: Value, phases: Value, per_phase: Value
) -> Iterator[tuple[Value, Value]]:
    """Emit a loop over the (phase, task) pairs that fall to one thread."""
    f = job.function
    total = phases * per_phase
    started, taken, done = (job + 8 * slot for slot in (Slot.STARTED, Slot.TAKEN, Slot.DONE))
    with f.when(leads.differs(0)):
        started.atomic_add(1)
    # A helper gives up in the end, since an interrupt may have kept the leader away.
    _wait(f, lambda polls: started.atomic_load().equals(0) & (polls < 2 * _SPINS))
    with f.when(started.atomic_load().differs(0)):
        ticket = Variable(taken.atomic_add(1))
        with f.repeat_while(lambda: ticket.get() < total):
            phase = ticket.get() // per_phase
            _wait(f, lambda _: done.atomic_load() < phase * per_phase)
            yield phase, ticket.get() % per_phase
            done.atomic_add(1)
            ticket.set(taken.atomic_add(1))
    _wait(f, lambda _: leads.differs(0) & (done.atomic_load() < total))


def _wait(f: Function, waiting: Callable[[Value], Value]) -> None:
    """Emit a spin loop that lasts while `waiting(polls so far)` holds."""
    polls = Variable(f.constant(0))
    with f.repeat_while(lambda: waiting(polls.get())):
        polls.set(polls.get() + 1)
        with f.when(polls.get() > _SPINS):
            f.call_external(_YIELD, "i32")


def run(library: Library, name: str, job: np.ndarray, threads: int, *arguments: int) -> None:
    """Call `name(job, leads, *arguments)` on this thread and on up to `threads - 1` helpers."""
    if threads > 1:
        # The closure keeps the job's counters alive for a helper that comes after the end.
        enlist(threads - 1, lambda: library.call(name, job.ctypes.data, 0, *arguments))
    library.call(name, job.ctypes.data, 1, *arguments)
