"""The map and histogram drivers on the CPU."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from cagpu_backends.convention import INPUTS
from cagpu_backends.cpu import tickets
from cagpu_backends.cpu.ir import Function, Value, vector
from cagpu_backends.cpu.jit import ELEMENT_LANES, Library
from cagpu_backends.cpu.job import Slot, read
from cagpu_backends.cpu.threads import thread_count
from cagpu_backends.cpu.vectors import Vectors
from cagpu_backends.operations import Op
from cagpu_backends.program import Program

# Coordinates in a task, and operations that repay waking a thread.
TASK = 1 << 11
WORK_PER_THREAD = 3_000_000


def run_map(
    program: Program,
    values: np.ndarray,
    rounds: int,
    tables: Sequence[np.ndarray],
    scalars: np.ndarray,
) -> np.ndarray:
    """See `Backend.map`."""
    results = np.empty((rounds + 1, len(values)), np.uint32)
    results[0] = values
    threads = _threads(program.cost * len(values) * rounds) if len(values) > TASK else 1
    _run(program, len(values), [results, *tables], scalars, threads, results, None)
    return results[1:]


def run_histogram(
    program: Program,
    count: int,
    tables: Sequence[np.ndarray],
    scalars: np.ndarray,
    bins: int,
    where: np.ndarray,
) -> np.ndarray:
    """See `Backend.histogram`. Each thread has a table of its own, with spare bins for the rest."""
    threads = min(_threads((program.cost + 20) * count), max(1, count // (2 * bins)))
    counts = np.zeros((threads, bins + ELEMENT_LANES), np.uint32)
    _run(program, count, tables, scalars, threads, counts, where)
    for other in counts[1:]:
        counts[0] += other
    return counts[0, :bins]


def _threads(work: int) -> int:
    return min(work // WORK_PER_THREAD, thread_count()) if work >= 2 * WORK_PER_THREAD else 1


def _run(
    program: Program,
    count: int,
    tables: Sequence[np.ndarray],
    scalars: np.ndarray,
    threads: int,
    results: np.ndarray,
    where: np.ndarray | None,
) -> None:
    library = _compile(program, ELEMENT_LANES if count >= ELEMENT_LANES else 1, where is not None)
    job = np.zeros(Slot.SIZE, np.int64)
    addresses = np.array([t.ctypes.data for t in tables], np.int64)
    job[Slot.STEPS] = len(results) - 1 if where is None else 1
    job[Slot.SCALARS], job[Slot.TABLES] = scalars.ctypes.data, addresses.ctypes.data
    arguments = (
        count,
        results.ctypes.data,
        results.shape[1],
        0 if where is None else where.ctypes.data,
    )
    tickets.run(library, "elements", job, threads, *arguments)


@lru_cache(maxsize=256)
def _compile(program: Program, lanes: int, counting: bool) -> Library:
    f = Function(
        "elements", job="ptr", leads="i64", count="i64", results="ptr", width="i64", where="ptr"
    )
    job, leads, count, results, width, where = f.parameters
    own = results + (job + 8 * Slot.THREADS).atomic_add(1) * width * 4
    with tickets.tasks(job, leads, read(job, Slot.STEPS), (count + (TASK - 1)) // TASK) as (
        step,
        task,
    ):
        emitter = _Emitter(job, program.instructions, lanes)
        emitter.tables[INPUTS.number] = emitter.tables[INPUTS.number] + step * width * 4
        emitter.emit_uniform(program.uniform, {Op.STEP: step})
        varying = [i for i in range(len(program.instructions)) if i not in program.uniform]
        with f.loop(task * TASK, (task * TASK + TASK).min(count), lanes) as start:
            # The last vector ends at the last coordinate, and so may repeat some.
            emitter.first = first = start.min(count - lanes)
            if not counting:
                emitter.emit(varying)
                (results + (width * (step + 1) + first) * 4).store(
                    emitter.values[program.outputs[0]]
                )
            else:
                wanted = (where + first).load(vector(lanes, "i8")).differs(0)
                with f.when(wanted.bitcast(f"i{lanes}").differs(0)):
                    emitter.emit(varying)
                    wanted &= emitter.counting_from(first) >= emitter.spread(start)
                    spare = emitter.counting_from(width - lanes)
                    _count(own, wanted.select(emitter.values[program.outputs[0]], spare), lanes)
    return Library(f)


def _count(counts: Value, labels: Value, lanes: int) -> None:
    """Add 1 to each label's bin."""
    for lane in range(lanes):
        address = counts + labels.lane(lane).resize(64) * 4
        address.store(address.load("i32") + 1)


class _Emitter(Vectors):
    first: Value

    def placed(self, position: int) -> Value:
        op, operands, detail = self.instructions[position]
        if op is Op.COORDINATE:
            return self.counting_from(self.first)
        table, itemsize = detail
        start = self.tables[table] + self.scalars[operands[0]].resize(64) * itemsize
        return self.load(start + self.first * itemsize, itemsize)
