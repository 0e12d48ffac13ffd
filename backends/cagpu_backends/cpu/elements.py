"""The map and histogram drivers on the CPU, which compute each coordinate of a flat array."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from cagpu_backends.convention import INPUTS
from cagpu_backends.cpu import tickets
from cagpu_backends.cpu.ir import Function, Value, Variable, vector
from cagpu_backends.cpu.jit import ELEMENT_LANES, Library
from cagpu_backends.cpu.job import Slot, read
from cagpu_backends.cpu.threads import thread_count
from cagpu_backends.cpu.vectors import Vectors
from cagpu_backends.operations import Op
from cagpu_backends.program import Program

# The coordinates that a thread takes at a time.
TASK_SIZE = 1 << 11
# Operations that repay waking a thread.
WORK_PER_THREAD = 3_000_000
# Adding 1 to a bin takes as long as so many operations on vectors.
_COST_OF_COUNTING = 20
# More bins than this overflow a core's own cache, and are fetched a vector ahead.
_MOST_CACHED_BINS = 1 << 17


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
    work = program.cost * len(values) * rounds
    threads = _threads_for(work) if len(values) > TASK_SIZE else 1
    _run(program, len(values), [results, *tables], scalars, threads, results, where=None)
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
    threads = _threads_for((program.cost + _COST_OF_COUNTING) * count)
    threads = min(threads, max(1, count // (2 * bins)))  # or adding up the tables costs more
    counts = np.zeros((threads, bins + ELEMENT_LANES), np.uint32)
    _run(program, count, tables, scalars, threads, counts, where)
    for other in counts[1:]:
        counts[0] += other
    return counts[0, :bins]


def _threads_for(work: int) -> int:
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
    """Fill a map's `results[round + 1]` or, with `where`, a histogram's `results[thread]`."""
    counting = where is not None
    prefetching = counting and results.shape[1] > _MOST_CACHED_BINS + ELEMENT_LANES
    lanes = ELEMENT_LANES if count >= ELEMENT_LANES else 1
    library = _compile(program, lanes, counting, prefetching)
    addresses = np.array([table.ctypes.data for table in tables], np.int64)
    job = np.zeros(Slot.SIZE, np.int64)
    job[Slot.STEPS] = 1 if counting else len(results) - 1
    job[Slot.SCALARS] = scalars.ctypes.data
    job[Slot.TABLES] = addresses.ctypes.data
    where_address = 0 if where is None else where.ctypes.data
    arguments = count, results.ctypes.data, results.shape[1], where_address
    tickets.run(library, "elements", job, threads, *arguments)


@lru_cache(maxsize=256)
def _compile(program: Program, lanes: int, counting: bool, prefetching: bool) -> Library:
    """Compile `elements`, for `results` with rows of `width` words. Each round is a phase."""
    f = Function(
        "elements", job="ptr", leads="i64", count="i64", results="ptr", width="i64", where="ptr"
    )
    job, leads, count, results, width, where = f.parameters
    varying = [each for each in range(len(program.instructions)) if each not in program.uniform]
    (output,) = program.outputs

    thread = (job + 8 * Slot.THREADS).atomic_add(1)
    own_bins = results + thread * width * 4
    rounds = read(job, Slot.STEPS)
    task_count = (count + (TASK_SIZE - 1)) // TASK_SIZE
    with tickets.tasks(job, leads, rounds, task_count) as (step, task):
        emitter = _Emitter(job, program.instructions, lanes)
        if INPUTS.number in emitter.tables:
            emitter.tables[INPUTS.number] += step * width * 4
        emitter.emit_uniform(program.uniform, {Op.STEP: step})
        spare_bins = emitter.counting_from(width - lanes)
        uncounted = Variable(spare_bins)
        with f.loop(task * TASK_SIZE, (task * TASK_SIZE + TASK_SIZE).min(count), lanes) as start:
            # The last vector ends at the last coordinate, and so may repeat some.
            emitter.first = first = start.min(count - lanes)
            if counting:
                wanted = (where + first).load(vector(lanes, "i8")).differs(0)
                with f.when(wanted.bitcast(f"i{lanes}").differs(0)):
                    emitter.emit(varying)
                    wanted &= emitter.counting_from(first) >= emitter.spread(start)  # no repeats
                    labels = wanted.select(emitter.values[output], spare_bins)
                    if prefetching:
                        labels = _exchanged(own_bins, labels, uncounted, lanes)
                    _count(own_bins, labels, lanes)
            else:
                emitter.emit(varying)
                address = results + (width * (step + 1) + first) * 4
                address.store(emitter.values[output])
        if prefetching:
            _count(own_bins, uncounted.get(), lanes)
    return Library(f)


def _exchanged(counts: Value, labels: Value, uncounted: Variable, lanes: int) -> Value:
    """Fetch the bins of some labels and set those aside. Return the ones that were there."""
    for lane in range(lanes):
        (counts + labels.lane(lane).resize(64) * 4).prefetch()
    earlier = uncounted.get()
    uncounted.set(labels)
    return earlier


def _count(counts: Value, labels: Value, lanes: int) -> None:
    """Add 1 to each label's bin."""
    for lane in range(lanes):
        address = counts + labels.lane(lane).resize(64) * 4
        address.store(address.load("i32") + 1)


class _Emitter(Vectors):
    """Emits a vector of consecutive coordinates."""

    first: Value
    """The coordinate in lane 0."""

    def emit_placed(self, position: int) -> Value:
        op, operands, detail = self.instructions[position]
        if op is Op.COORDINATE:
            return self.counting_from(self.first)
        table, itemsize = detail  # of a READ
        table_start = self.tables[table]
        shift = self.scalars[operands[0]].resize(64)
        return self.load(table_start + shift * itemsize + self.first * itemsize, itemsize)
