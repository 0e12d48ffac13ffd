"""Tallies on the CPU. The step loop calls a watcher on each band of rows while that is in cache."""

from collections.abc import Callable
from enum import IntEnum
from functools import lru_cache

import numpy as np

from cagpu_backends import tallies
from cagpu_backends.cpu.ir import Function, Value, Variable, vector
from cagpu_backends.cpu.jit import Library
from cagpu_backends.cpu.job import Slot, read
from cagpu_backends.layout import WORD, Packing, round_up
from cagpu_backends.padding import Padding
from cagpu_backends.tallies import SUMS, Tally, Watch


class _Given(IntEnum):
    """Places in the block of numbers that a job's `Slot.WATCHED` points to."""

    RESULTS = 0  # `[frame, member, SUMS]`
    BACKGROUNDS = 1  # a byte for each frame
    BEFORE = 2  # the relative cells of the last frame, laid out as a stencil's buffer is
    COLUMNS = 3  # for each element of a row: its valid bits, then each of its two keys
    COLUMN_COUNT = 4
    COLUMN_PITCH = 5  # 0, but for one dimension, where each row is the next few columns
    ROW_KEYS = 6  # two for each row
    SIZE = 7


class CpuWatch:
    """The machine code and the tables for one `Watch` of one stencil."""

    def __init__(self, watch: Watch, padding: Padding, lanes: int) -> None:
        layout = padding.layout
        self._library = _compile(watch.tallies, watch.planes, layout.packing, lanes)
        self._members = layout.members
        self._padded_members = round_up(layout.members, layout.cells_per_element[0])
        self._columns, self._row_keys = tallies.row_tables(padding, watch, spare=lanes)
        self._before = np.zeros(padding.size * (Tally.CHANGED in watch.tallies), layout.dtype)
        self._given = given = np.zeros(_Given.SIZE, np.int64)
        given[_Given.BEFORE] = self._before.ctypes.data + padding.origin * layout.dtype.itemsize
        given[_Given.COLUMNS] = self._columns.ctypes.data
        given[_Given.COLUMN_COUNT] = self._columns.shape[1]
        given[_Given.COLUMN_PITCH] = padding.pitch if len(layout.shape) == 1 else 0
        given[_Given.ROW_KEYS] = self._row_keys.ctypes.data

    def take(
        self, job: np.ndarray, backgrounds: np.ndarray, run: Callable[[], None] | None
    ) -> np.ndarray:
        """Put the watcher in a job, and `run` that; without `run`, look at the present cells."""
        sums = np.zeros((len(backgrounds), self._padded_members, SUMS), np.uint64)
        self._given[_Given.RESULTS] = sums.ctypes.data
        self._given[_Given.BACKGROUNDS] = backgrounds.ctypes.data
        job[Slot.WATCHER] = self._library.addresses["watch_rows"]
        job[Slot.WATCHED] = self._given.ctypes.data
        if run:
            run()
        else:
            self._library.call("watch_all", job.ctypes.data)
        return tallies.from_sums(sums)[:, : self._members]


@lru_cache(maxsize=64)
def _compile(wanted: frozenset[Tally], planes: int, packing: Packing, lanes: int) -> Library:
    emitter = _Emitter(wanted, planes, packing, lanes)
    if packing == "batch":
        emitter.across_batch()
    else:
        emitter.one_grid()
    watch_all = Function("watch_all", job="ptr")
    (job,) = watch_all.parameters
    rows, band = read(job, Slot.ROWS), read(job, Slot.BAND)
    with watch_all.loop(0, read(job, Slot.GROUPS)) as group, watch_all.loop(0, rows, band) as top:
        cells = read(job, Slot.EVEN, "ptr") + group * read(job, Slot.STRIDES + 1)
        watch_all.call(emitter.f, job, cells, top, (rows - top).min(band), group, 0)
    return Library(emitter.f, watch_all)


class _Emitter:
    """Writes `watch_rows`, which adds some rows of one group of grids to a frame's sums."""

    def __init__(self, wanted: frozenset[Tally], planes: int, packing: Packing, lanes: int) -> None:
        self.wanted, self.planes, self.lanes = wanted, planes, lanes
        self.is_bytes = packing == "bytes"
        self.itemsize = 1 if self.is_bytes else 4
        self.kind = vector(lanes, "i32")
        self.f = Function(
            "watch_rows", job="ptr", cells="ptr", top="i64", rows="i64", group="i64", frame="i64"
        )
        job, self.cells, self.top, self.rows, group, frame = self.f.parameters
        given = read(job, Slot.WATCHED, "ptr")
        self.pitch, self.span = read(job, Slot.PITCH), read(job, Slot.SPAN)
        self.plane_stride = read(job, Slot.STRIDES)
        self.before = read(given, _Given.BEFORE, "ptr") + group * read(job, Slot.STRIDES + 1)
        self.columns = read(given, _Given.COLUMNS, "ptr")
        self.column_count = read(given, _Given.COLUMN_COUNT)
        self.column_pitch = read(given, _Given.COLUMN_PITCH)
        self.row_keys = read(given, _Given.ROW_KEYS, "ptr")
        background = (read(given, _Given.BACKGROUNDS, "ptr") + frame).load("i8")
        self.background = background.resize(32).splat(lanes)
        members = WORD if packing == "batch" else 1
        first_member = (frame * read(job, Slot.GROUPS) + group) * members
        self.results = read(given, _Given.RESULTS, "ptr") + first_member * (8 * SUMS)
        self.sums = [int(each) for each in sorted(wanted)] + [SUMS - 1] * (
            Tally.FINGERPRINT in wanted
        )
        """Which of the `SUMS` are taken."""

    def one_grid(self) -> None:
        """Every element belongs to the same grid."""
        f = self.f
        totals = [Variable(f.constant(0, self.kind)) for _ in self.sums]
        with f.loop(self.top, self.top + self.rows) as row, f.loop(0, self.span, self.lanes) as x:
            for total, term in zip(totals, self.terms(self.words(row, x), row, x), strict=True):
                total.set(total.get() + term)
        self.add_to_results(self.results, [total.get() for total in totals])

    def across_batch(self) -> None:
        """Each bit belongs to another grid. Transposing 32 vectors gives a vector to each grid."""
        f, size, zero = self.f, 4 * self.lanes, self.f.constant(0, self.kind)
        per_row = (self.span + (self.lanes - 1)) // self.lanes
        count = self.rows * per_row
        blocks = [f.allocate(f"[{WORD} x {self.kind}]") for _ in range(self.word_count)]
        totals = [f.allocate(f"[{WORD} x {self.kind}]") for _ in self.sums]
        with f.loop(0, WORD * size, size) as at:
            for total in totals:
                (total + at).store(zero)
        row, x = Variable(self.top), Variable(f.constant(0))
        with f.loop(0, count, WORD) as first:
            place = row.get(), x.get()  # its keys stand for the whole block
            filled = (count - first).min(WORD) * size
            with f.loop(0, filled, size) as at:
                for block, word in zip(blocks, self.words(row.get(), x.get()), strict=True):
                    (block + at).store(word)
                is_inside = x.get() + self.lanes < self.span
                row.set(is_inside.select(row.get(), row.get() + 1))
                x.set(is_inside.select(x.get() + self.lanes, 0))
            with f.loop(filled, WORD * size, size) as at:
                for block in blocks:
                    (block + at).store(zero)
            for block in blocks:
                _transpose_bits(block, self.kind, size)
            with f.loop(0, WORD * size, size) as at:
                words = [(block + at).load(self.kind) for block in blocks]
                for total, term in zip(totals, self.terms(words, *place), strict=True):
                    (total + at).store((total + at).load(self.kind) + term)
        with f.loop(0, WORD) as member:
            sums = [(total + member * size).load(self.kind) for total in totals]
            self.add_to_results(self.results + member * (8 * SUMS), sums)

    @property
    def word_count(self) -> int:
        """How many vectors `words` gives."""
        counts = len(self.wanted - {Tally.FINGERPRINT})
        return counts + self.planes * (Tally.FINGERPRINT in self.wanted)

    def words(self, row: Value, x: Value) -> list[Value]:
        """Those that are wanted of: the live cells, the changed cells, and the relative planes."""
        stored = vector(self.lanes, f"i{8 * self.itemsize}")
        start = row * self.pitch + x * self.itemsize
        places = [start + self.plane_stride * plane for plane in range(self.planes)]
        planes = [(self.cells + place).load(stored).resize(32) for place in places]
        valid = self.column_entry(0, row, x)
        relative = tallies.relative_words(planes, self.background, valid, self.is_bytes)
        words = []
        if Tally.LIVE in self.wanted:
            words.append(tallies.nonzero_cells(relative, self.is_bytes))
        if Tally.CHANGED in self.wanted:
            changes = []
            for place, word in zip(places, relative, strict=True):
                changes.append((self.before + place).load(stored).resize(32) ^ word)
                (self.before + place).store(word.resize(8 * self.itemsize))
            words.append(tallies.nonzero_cells(changes, self.is_bytes))
        return words + relative * (Tally.FINGERPRINT in self.wanted)

    def terms(self, words: list[Value], row: Value, x: Value) -> list[Value]:
        """What some `words` add to each of the sums."""
        counts = len(self.wanted - {Tally.FINGERPRINT})
        terms = [word if self.is_bytes else word.intrinsic("ctpop") for word in words[:counts]]
        for half in range(2 * (Tally.FINGERPRINT in self.wanted)):
            row_key = (self.row_keys + (row * 2 + half) * 4).load("i32").splat(self.lanes)
            key = row_key ^ self.column_entry(1 + half, row, x)
            terms.append(tallies.hash_term(words[counts:], key))
        return terms

    def column_entry(self, number: int, row: Value, x: Value) -> Value:
        index = self.column_count * number + row * self.column_pitch + x
        return (self.columns + index * 4).load(self.kind)

    def add_to_results(self, results: Value, totals: list[Value]) -> None:
        """Atomically, since other threads add other rows of the same frame."""
        for number, total in zip(self.sums, totals, strict=True):
            (results + 8 * number).atomic_add(total.resize(64).sum_of_lanes())


def _transpose_bits(block: Value, kind: str, size: int) -> None:
    """In each lane, swap bit `j` of vector `i` with bit `i` of vector `j`.

    This is the usual transposition by halves: swap the off-diagonal squares of side 16, then 8...
    """
    f = block.function
    for side in (16, 8, 4, 2, 1):
        mask = sum(1 << bit for bit in range(WORD) if not bit & side)
        with f.loop(0, WORD // 2) as pair:
            low = block + (pair + (pair & -side)) * size
            high = low + side * size
            a, b = low.load(kind), high.load(kind)
            differing = (a >> side ^ b) & mask
            low.store(a ^ differing << side)
            high.store(b ^ differing)
