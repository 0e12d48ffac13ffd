"""The tables of a program's wide sums on the CPU. Each thread makes its own, for a chunk of rows.

A table has the geometry of a stencil's plane, so one index serves both.
"""

import numpy as np

from cagpu_backends.cpu.ir import Function, Value, Variable, vector
from cagpu_backends.cpu.job import Slot, read
from cagpu_backends.cpu.vectors import Vectors
from cagpu_backends.layout import round_up
from cagpu_backends.operations import Op
from cagpu_backends.padding import Padding
from cagpu_backends.program import Program
from cagpu_backends.wide import WideSum

# The rows of a chunk for each ghost row, and at least. Taller chunks sum fewer rows twice, but
# their tables leave the cache.
CHUNK_REACHES = 8
FEWEST_CHUNK_BYTES = 64 << 10
# So many taps are written out. More are a loop.
_MOST_UNROLLED = 8


class Tables:
    """The memory in which the threads of one stencil keep their tables, and the taps."""

    def __init__(self, program: Program, padding: Padding) -> None:
        self._count = len(program.sums)
        self._taps = [each.taps.flattened(padding.strides[2:]) for each in program.sums]
        self._addresses = np.array([taps.ctypes.data for taps in self._taps], np.int64)
        chunk = max(CHUNK_REACHES * padding.ghost_rows, FEWEST_CHUNK_BYTES // padding.pitch)
        self._chunk = min(chunk, padding.rows)
        itemsize = max(each.itemsize for each in program.sums)
        self._origin = padding.origin * itemsize
        after_origin = (self._chunk + padding.ghost_rows + 2) * padding.pitch * itemsize
        self._table_bytes = round_up(self._origin + after_origin, 64)
        self._indent = padding.indent
        self._memory = np.empty((0, 0), np.uint8)

    def lend_to(self, job: np.ndarray, threads: int) -> None:
        """Put the tables for so many threads in a job."""
        if len(self._memory) < threads:
            self._memory = np.zeros((threads, self._count * self._table_bytes), np.uint8)
        job[Slot.CHUNK] = self._chunk
        job[Slot.INDENT] = self._indent
        job[Slot.TAPS] = self._addresses.ctypes.data
        job[Slot.SUMS] = self._memory.ctypes.data + self._origin
        job[Slot.SUM_STRIDE] = self._table_bytes
        job[Slot.THREAD_STRIDE] = self._memory.strides[0]


def emit_summer(program: Program, lanes: int) -> Function:
    """Write `sum_rows`, which makes all tables for `rows` rows from `source`, and their ghosts."""
    f = Function("sum_rows", job="ptr", source="ptr", tables="ptr", rows="i64", group="i64")
    job, source, tables, rows, group = f.parameters
    pitch, ghost_rows = read(job, Slot.PITCH), read(job, Slot.SLOPE)
    indent = (read(job, Slot.INDENT) + (lanes - 1)) // lanes * lanes
    start = f.constant(0) - ghost_rows * pitch - indent
    stop = (rows + ghost_rows) * pitch
    for number, wide in enumerate(program.sums):
        table = tables + read(job, Slot.SUM_STRIDE) * number
        kind = vector(lanes, f"i{8 * wide.itemsize}")
        summand = _Summand(job, wide.summand, lanes, group)
        # What the sums begin with does not matter, so they run on from row to row.
        total = Variable(f.constant(0, kind))
        with f.loop(start, stop, lanes) as at:
            entries = summand.at(source + at).resize(8 * wide.itemsize)
            if wide.taps.runs_across:
                own = _running_sums(entries)
                entries = own + total.get()
                total.set(total.get() + own.shuffled(own, [lanes - 1] * lanes))
            if wide.taps.runs_down:
                entries += (table + (at - pitch) * wide.itemsize).load(kind)
            (table + at * wide.itemsize).store(entries)
    return f


def emit_taps(wide: WideSum, entry: Value, taps: Value, lanes: int) -> Value:
    """A vector of wide sums. `entry` points to the first one's place in the table."""
    f, bits = entry.function, 8 * wide.itemsize
    kind = vector(lanes, f"i{bits}")

    def tapped(number: Value | int) -> Value:
        return (entry + (taps + number * 16).load() * wide.itemsize).load(kind)

    total = Variable(f.constant(0, kind))
    if len(wide.taps.weights) <= _MOST_UNROLLED:
        for number, weight in enumerate(wide.taps.weights.tolist()):
            total.set(total.get() + tapped(number) * (weight % (1 << bits)))
    else:
        with f.loop(0, len(wide.taps.weights)) as tap:
            weights = (taps + tap * 16 + 8).load(f"i{bits}").splat(lanes)
            total.set(total.get() + tapped(tap) * weights)
    return total.get().resize(32)


def _running_sums(entries: Value) -> Value:
    """Each lane plus all those before it, by doubling."""
    lanes = entries.lanes
    for power in range((lanes - 1).bit_length()):
        earlier = range(lanes - (1 << power), 2 * lanes - (1 << power))
        entries += entries.like(0).shuffled(entries, list(earlier))
    return entries


class _Summand(Vectors):
    """Emits the summands of a vector of cells."""

    _address: Value

    def __init__(self, job: Value, summand: Program, lanes: int, group: Value) -> None:
        super().__init__(job, summand.instructions, lanes)
        self._summand = summand
        self._plane_stride = read(job, Slot.STRIDES)
        self.emit_uniform(summand.uniform, {Op.GROUP: group})

    def at(self, address: Value) -> Value:
        self._address = address
        self.emit(sorted(set(range(len(self.instructions))) - self._summand.uniform))
        return self.values[self._summand.outputs[0]]

    def emit_placed(self, position: int) -> Value:
        plane = self.instructions[position].detail
        return self.load(self._address + self._plane_stride * plane, itemsize=1)
