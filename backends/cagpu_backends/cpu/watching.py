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
from cagpu_backends.tallies import HALVES, SUMS, Tally, Watch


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
        self._before = np.zeros(padding.size if Tally.CHANGED in watch.tallies else 0, layout.dtype)
        self._given = given = np.zeros(_Given.SIZE, np.int64)
        given[_Given.BEFORE] = self._before.ctypes.data + padding.origin * layout.dtype.itemsize
        given[_Given.COLUMNS] = self._columns.ctypes.data
        given[_Given.COLUMN_COUNT] = self._columns.shape[1]
        given[_Given.COLUMN_PITCH] = padding.pitch if len(layout.shape) == 1 else 0
        given[_Given.ROW_KEYS] = self._row_keys.ctypes.data

    def take(
        self, job: np.ndarray, backgrounds: np.ndarray, run: Callable[[], None] | None
    ) -> np.ndarray:
        """Put the watcher in a job, and `run` that; without `run`, look at the present cells.

        Return what a `Watcher` does.
        """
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
        emitter.emit_for_batch()
    else:
        emitter.emit_for_one_grid()
    return Library(emitter.f, _watch_all(emitter.f))


def _watch_all(watch_rows: Function) -> Function:
    """Write `watch_all`, which takes the present cells as frame 0."""
    f = Function("watch_all", job="ptr")
    (job,) = f.parameters
    rows = read(job, Slot.ROWS)
    band = read(job, Slot.BAND)
    with f.loop(0, read(job, Slot.GROUPS)) as group, f.loop(0, rows, band) as top:
        cells = read(job, Slot.EVEN, "ptr") + group * read(job, Slot.STRIDES + 1)
        f.call(watch_rows, job, cells, top, (rows - top).min(band), group, 0)
    return f


class _Emitter:
    """Writes `watch_rows`, which adds some rows of one group of grids to a frame's sums.

    Each vector of elements is first reduced to a few *words*: one with a bit for each live cell,
    one for the changed cells, and the planes to hash, as far as each is wanted. Those then give a
    *term* for each sum.
    """

    def __init__(self, wanted: frozenset[Tally], planes: int, packing: Packing, lanes: int) -> None:
        self.wanted = wanted
        self.planes = planes
        self.lanes = lanes
        self.is_bytes = packing == "bytes"
        self.itemsize = 1 if self.is_bytes else 4
        self.vector_type = vector(lanes, "i32")

        self.is_hashing = Tally.FINGERPRINT in wanted
        self.counts = sorted(map(int, wanted - {Tally.FINGERPRINT}))
        """Which of the `SUMS` count cells."""
        halves = [Tally.FINGERPRINT + half for half in HALVES] if self.is_hashing else []
        self.sums = self.counts + halves

        self.f = Function(
            "watch_rows", job="ptr", cells="ptr", top="i64", rows="i64", group="i64", frame="i64"
        )
        job, self.cells, self.top, self.rows, group, frame = self.f.parameters
        given = read(job, Slot.WATCHED, "ptr")
        self.pitch = read(job, Slot.PITCH)
        self.span = read(job, Slot.SPAN)
        self.plane_stride = read(job, Slot.STRIDES)
        self.before = read(given, _Given.BEFORE, "ptr") + group * read(job, Slot.STRIDES + 1)
        self.columns = read(given, _Given.COLUMNS, "ptr")
        self.column_count = read(given, _Given.COLUMN_COUNT)
        self.column_pitch = read(given, _Given.COLUMN_PITCH)
        self.row_keys = read(given, _Given.ROW_KEYS, "ptr")
        background = (read(given, _Given.BACKGROUNDS, "ptr") + frame).load("i8")
        self.background = background.resize(32).splat(lanes)
        members_in_group = WORD if packing == "batch" else 1
        first_member = (frame * read(job, Slot.GROUPS) + group) * members_in_group
        self.results = read(given, _Given.RESULTS, "ptr") + first_member * (8 * SUMS)

    def emit_for_one_grid(self) -> None:
        """Emit the loops for elements that all belong to the same grid."""
        f = self.f
        totals = [Variable(f.constant(0, self.vector_type)) for _ in self.sums]
        with f.loop(self.top, self.top + self.rows) as row, f.loop(0, self.span, self.lanes) as x:
            terms = self.terms(self.words(row, x), row, x)
            for total, term in zip(totals, terms, strict=True):
                total.set(total.get() + term)
        self.add_to_results(self.results, [total.get() for total in totals])

    def emit_for_batch(self) -> None:
        """Emit the loops for elements in which each bit belongs to another grid.

        The words of 32 vectors are collected in a *block*. Transposed, that has a vector for each
        grid, which is added to that grid's vector in a block of totals.
        """
        f = self.f
        vector_bytes = 4 * self.lanes
        block_bytes = WORD * vector_bytes
        block_type = f"[{WORD} x {self.vector_type}]"
        zero = f.constant(0, self.vector_type)
        vectors_in_row = (self.span + (self.lanes - 1)) // self.lanes
        vector_count = self.rows * vectors_in_row
        word_count = len(self.counts) + (self.planes if self.is_hashing else 0)

        blocks = [f.allocate(block_type) for _ in range(word_count)]
        totals = [f.allocate(block_type) for _ in self.sums]
        with f.loop(0, block_bytes, vector_bytes) as at:
            for total in totals:
                (total + at).store(zero)

        row = Variable(self.top)
        x = Variable(f.constant(0))
        with f.loop(0, vector_count, WORD) as first:
            place = row.get(), x.get()  # its keys stand for the whole block
            self.collect(blocks, (vector_count - first).min(WORD), row, x)
            for block in blocks:
                _transpose_bits(block, self.vector_type, vector_bytes)
            with f.loop(0, block_bytes, vector_bytes) as at:
                words = [(block + at).load(self.vector_type) for block in blocks]
                for total, term in zip(totals, self.terms(words, *place), strict=True):
                    (total + at).store((total + at).load(self.vector_type) + term)

        with f.loop(0, WORD) as member:
            sums = [(total + member * vector_bytes).load(self.vector_type) for total in totals]
            self.add_to_results(self.results + member * (8 * SUMS), sums)

    def collect(self, blocks: list[Value], count: Value, row: Variable, x: Variable) -> None:
        """Fill the blocks with the words of `count` vectors, then zeros; move `row` and `x` on."""
        f = self.f
        vector_bytes = 4 * self.lanes
        filled_bytes = count * vector_bytes
        with f.loop(0, filled_bytes, vector_bytes) as at:
            for block, word in zip(blocks, self.words(row.get(), x.get()), strict=True):
                (block + at).store(word)
            row_goes_on = x.get() + self.lanes < self.span
            row.set(row_goes_on.select(row.get(), row.get() + 1))
            x.set(row_goes_on.select(x.get() + self.lanes, 0))
        with f.loop(filled_bytes, WORD * vector_bytes, vector_bytes) as at:
            for block in blocks:
                (block + at).store(f.constant(0, self.vector_type))

    def words(self, row: Value, x: Value) -> list[Value]:
        """The words of the vector at element `x` of a row. For CHANGED, this keeps its cells."""
        stored_type = vector(self.lanes, f"i{8 * self.itemsize}")
        start = row * self.pitch + x * self.itemsize
        places = [start + self.plane_stride * plane for plane in range(self.planes)]
        planes = [(self.cells + place).load(stored_type).resize(32) for place in places]
        valid = self.column_entry(0, row, x)
        relative = tallies.relative_words(planes, self.background, valid, self.is_bytes)
        words = []
        if Tally.LIVE in self.wanted:
            words.append(tallies.nonzero_cells(relative, self.is_bytes))
        if Tally.CHANGED in self.wanted:
            changes = []
            for place, word in zip(places, relative, strict=True):
                changes.append((self.before + place).load(stored_type).resize(32) ^ word)
                (self.before + place).store(word.resize(8 * self.itemsize))
            words.append(tallies.nonzero_cells(changes, self.is_bytes))
        if self.is_hashing:
            words += relative
        return words

    def terms(self, words: list[Value], row: Value, x: Value) -> list[Value]:
        """What some `words` add to each of the sums."""
        counted, hashed = words[: len(self.counts)], words[len(self.counts) :]
        terms = [word if self.is_bytes else word.intrinsic("ctpop") for word in counted]
        if self.is_hashing:
            for half in HALVES:
                row_key = (self.row_keys + (row * 2 + half) * 4).load("i32").splat(self.lanes)
                key = row_key ^ self.column_entry(1 + half, row, x)
                terms.append(tallies.hash_term(hashed, key))
        return terms

    def column_entry(self, line: int, row: Value, x: Value) -> Value:
        """A vector from one line of the first of `tallies.row_tables`."""
        index = self.column_count * line + row * self.column_pitch + x
        return (self.columns + index * 4).load(self.vector_type)

    def add_to_results(self, results: Value, totals: list[Value]) -> None:
        """Add up each total's lanes. This is atomic, as other threads add to the same frame."""
        for number, total in zip(self.sums, totals, strict=True):
            (results + 8 * number).atomic_add(total.resize(64).sum_of_lanes())


def _transpose_bits(block: Value, vector_type: str, vector_bytes: int) -> None:
    """In each lane, swap bit `j` of vector `i` with bit `i` of vector `j`.

    This is the usual transposition by halves: swap the off-diagonal squares of side 16, then 8...
    """
    f = block.function
    for side in (16, 8, 4, 2, 1):
        mask = sum(1 << bit for bit in range(WORD) if not bit & side)
        with f.loop(0, WORD // 2) as pair:
            # The number of the pair, with a 0 put in at the bit `side`.
            low = block + (pair + (pair & -side)) * vector_bytes
            high = low + side * vector_bytes
            a, b = low.load(vector_type), high.load(vector_type)
            differing = ((a >> side) ^ b) & mask
            low.store(a ^ (differing << side))
            high.store(b ^ differing)
