"""Native conversions between bytes and bit planes, and population counts.

Cells are seen as `(outer, length, inner)` and words as `(planes, outer, length / 32, inner)`.
Where `inner` is 1 a vector of cells makes one word; otherwise 32 vectors make a vector of words.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import numpy as np

from cagpu_backends.cpu import tickets
from cagpu_backends.cpu.ir import Function, Value, Variable, vector
from cagpu_backends.cpu.jit import Library
from cagpu_backends.cpu.job import Slot
from cagpu_backends.cpu.threads import thread_count
from cagpu_backends.layout import WORD, Layout

# Words in a task. With 2 MiB of cells, two threads seldom wait for the same fresh huge page.
TASK_WORDS = 1 << 16
_CELLS = vector(WORD, "i8")


def convert(cells: np.ndarray, words: np.ndarray, axis: int, *, packing: bool) -> None:
    """Fill `words` from `cells` if `packing`, or the reverse. Both are contiguous."""
    inner = math.prod(cells.shape[axis + 1 :])
    total = words.size // len(words)
    threads = min(total // TASK_WORDS, thread_count()) if total >= 2 * TASK_WORDS else 1
    library = _converter(len(words), packing, inner == 1)
    arguments = cells.ctypes.data, words.ctypes.data, total, cells.shape[axis], inner
    tickets.run(library, "convert", np.zeros(Slot.SIZE, np.int64), threads, *arguments)


class Converter:
    """Packs and unpacks small grids of one layout again and again, with one set-up."""

    def __init__(self, layout: Layout) -> None:
        self._shape, self._axis = (layout.members, *layout.shape), layout.packed_axis
        if self._axis is None:
            return
        self._words = np.empty(layout.elements, np.uint32)
        self._job = np.zeros(Slot.SIZE, np.int64)
        inner = math.prod(self._shape[self._axis + 1 :])
        self._packer = _converter(layout.planes, True, inner == 1)
        self._unpacker = _converter(layout.planes, False, inner == 1)
        self._job_address = self._job.ctypes.data
        sizes = self._words[0].size, self._shape[self._axis], inner
        self._arguments = self._words.ctypes.data, *sizes

    def pack(self, cells: np.ndarray) -> np.ndarray:
        """The elements for `(members, *space)` cells, which are valid until the next call."""
        if self._axis is None:
            return cells
        self._convert(self._packer, np.ascontiguousarray(cells))
        return self._words

    def unpack(self, elements: np.ndarray) -> np.ndarray:
        if self._axis is None:
            return elements[0].copy()
        self._words[...] = elements
        self._convert(self._unpacker, cells := np.empty(self._shape, np.uint8))
        return cells

    def _convert(self, library: Library, cells: np.ndarray) -> None:
        self._job.fill(0)
        library.call("convert", self._job_address, 1, cells.ctypes.data, *self._arguments)


@lru_cache(maxsize=32)
def _converter(planes: int, packing: bool, along_rows: bool) -> Library:
    f = Function(
        "convert", job="ptr", leads="i64", cells="ptr", words="ptr", total="i64", length="i64",
        inner="i64",
    )  # fmt: skip
    job, leads, cells, words, total, length, inner = f.parameters
    per_line = (length + (WORD - 1)) // WORD
    with _runs(job, leads, total, per_line if along_rows else inner) as (line, start, stop):
        if along_rows:
            starts = [words + (total * p + line * per_line) * 4 for p in range(planes)]
            _along_row(cells + line * length, starts, start, stop, length, packing)
        else:
            starts = [words + (total * p + line * inner) * 4 for p in range(planes)]
            first = line % per_line * WORD
            members = cells + (line // per_line * length + first) * inner
            _across(members, starts, start, stop, (length - first).min(WORD), inner, packing)
    return Library(f)


@contextmanager
def _runs(job: Value, leads: Value, total: Value, width: Value) -> Iterator[tuple[Value, ...]]:
    """Share out `total` words in lines of `width`; loop over (line, start, stop) of a thread."""
    f = job.function
    with tickets.tasks(job, leads, f.constant(1), (total + (TASK_WORDS - 1)) // TASK_WORDS) as task:
        first = task[1] * TASK_WORDS
        last = (first + TASK_WORDS).min(total)
        with f.loop(first // width, (last + width - 1) // width) as line:
            start = first - line * width
            yield line, (start > 0).select(start, 0), (last - line * width).min(width)


def _along_row(
    cells: Value, planes: list[Value], start: Value, stop: Value, length: Value, packing: bool
) -> None:
    f = cells.function

    def one_word(at: Value, word: Value) -> None:
        if packing:
            states = at.load(_CELLS)
            for bit, plane in enumerate(planes):
                (plane + word * 4).store(((states << 7 - bit) < 0).bitcast("i32"))
        else:
            states = f.constant(0, _CELLS)
            for bit, plane in enumerate(planes):
                is_set = (plane + word * 4).load("i32").bitcast(vector(WORD, "i1"))
                states |= is_set.select(f.constant(1 << bit, _CELLS), 0)
            at.store(states)

    whole = (length // WORD).min(stop)
    with f.loop(start, whole) as word:
        one_word(cells + word * WORD, word)
    with f.when(whole < stop):  # the row ends inside this word
        spare, tail, size = f.allocate(_CELLS), cells + whole * WORD, length - whole * WORD
        if packing:
            spare.store(f.constant(0, _CELLS))
            f.call_external("memcpy", "ptr", spare, tail, size)
        one_word(spare, whole)
        if not packing:
            f.call_external("memcpy", "ptr", tail, spare, size)


def _across(
    cells: Value, planes: list[Value], start: Value, stop: Value, members: Value, stride: Value,
    packing: bool,
) -> None:  # fmt: skip
    f = cells.function

    def some_words(at: Value, lanes: int) -> None:
        kind = vector(lanes, "i32")
        words = [
            Variable(f.constant(0, kind) if packing else (p + at * 4).load(kind)) for p in planes
        ]
        with f.loop(0, members) as member:
            address, place = cells + member * stride + at, member.resize(32).splat(lanes)
            if packing:
                states = address.load(vector(lanes, "i8")).resize(32)
                for bit, word in enumerate(words):
                    word.set(word.get() | (states >> bit & 1) << place)
            else:
                bits = [(word.get() >> place & 1) << bit for bit, word in enumerate(words)]
                address.store(sum(bits[1:], bits[0]).resize(8))
        for plane, word in zip(planes, words, strict=True) if packing else ():
            (plane + at * 4).store(word.get())

    whole = stop - (stop - start) % WORD
    with f.loop(start, whole, WORD) as at:
        some_words(at, WORD)
    with f.loop(whole, stop) as at:
        some_words(at, 1)


def count_bits(words: np.ndarray) -> np.ndarray:
    """Count the set bits in each row of a contiguous matrix of words."""
    counts = np.empty(len(words), np.int64)
    _counter().call("count", words.ctypes.data, counts.ctypes.data, *words.shape)
    return counts


@lru_cache(maxsize=1)
def _counter() -> Library:
    f = Function("count", words="ptr", counts="ptr", rows="i64", width="i64")
    words, counts, rows, width = f.parameters
    with f.loop(0, rows) as row:
        start, count, whole = words + row * width * 4, Variable(f.constant(0)), width - width % 8
        for first, last, size in ((0, whole, 8), (whole, width, 1)):
            with f.loop(first, last, size) as at:
                bits = (start + at * 4).load(f"i{WORD * size}")
                count.set(count.get() + bits.intrinsic("ctpop").resize(64))
        (counts + row * 8).store(count.get())
    return Library(f)
