"""The Gram matrix of bit columns, by AND and population count."""

from functools import cache

import numpy as np

from cagpu_backends.cpu import tickets
from cagpu_backends.cpu.ir import Function, Value, Variable, vector
from cagpu_backends.cpu.jit import Library, vector_lanes
from cagpu_backends.cpu.job import Slot
from cagpu_backends.cpu.threads import thread_count
from cagpu_backends.layout import round_up

# Rows of the result that share each load.
_TILE_ROWS = 4
# A word adds up to 8 to the count in each of its bytes, so more words could overflow one.
_WORDS_PER_BYTE_COUNT = 31
# Pairs of words that repay waking a thread.
_WORK_PER_THREAD = 2_000_000


def gram(words: np.ndarray) -> np.ndarray:
    """For `(rows, size)` words, the bits that each two columns share, on and below the diagonal."""
    rows, size = words.shape
    lanes = vector_lanes()
    padded_size = round_up(size, lanes)
    padded = np.pad(words, ((0, 0), (0, padded_size - size)))
    # `[strip, row, lane]`, so that the inner loop reads memory in order.
    strips = padded.reshape(rows, -1, lanes).swapaxes(0, 1).copy()
    products = np.empty((padded_size, padded_size), np.int32)
    threads = max(1, min(rows * size * size // _WORK_PER_THREAD, thread_count()))
    arguments = strips.ctypes.data, products.ctypes.data, rows, padded_size
    tickets.run(_compile(lanes), "gram", np.zeros(Slot.SIZE, np.int64), threads, *arguments)
    return products[:size, :size]


@cache
def _compile(lanes: int) -> Library:
    """Compile `gram`, in which a task multiplies one strip with itself and those before it."""
    f = Function(
        "gram", job="ptr", leads="i64", strips="ptr", products="ptr", rows="i64", size="i64"
    )
    job, leads, strips, products, rows, size = f.parameters
    with tickets.tasks(job, leads, f.constant(1), size // lanes) as (_, task):
        own = size // lanes - 1 - task  # the longest first
        with f.loop(0, own + 1) as other, f.loop(0, lanes, _TILE_ROWS) as lane:
            left = strips + (own * rows * lanes + lane) * 4
            right = strips + other * rows * lanes * 4
            for tile_row, counts in enumerate(_count_tile(left, right, rows, lanes)):
                row = own * lanes + lane + tile_row
                address = products + (row * size + other * lanes) * 4
                address.store(counts)
    return Library(f)


def _count_tile(left: Value, right: Value, rows: Value, lanes: int) -> list[Value]:
    """For each of a few columns from `left`, the bits that it shares with each of a strip's.

    It counts in bytes, which every vector unit does well, and widens the counts now and then.
    """
    f = left.function
    words = vector(lanes, "i32")
    octets = vector(4 * lanes, "i8")
    row_bytes = 4 * lanes
    totals = [Variable(f.constant(0, words)) for _ in range(_TILE_ROWS)]
    with f.loop(0, rows, _WORDS_PER_BYTE_COUNT) as first:
        counts = [Variable(f.constant(0, octets)) for _ in range(_TILE_ROWS)]
        start = first * row_bytes
        stop = (first + _WORDS_PER_BYTE_COUNT).min(rows) * row_bytes
        with f.loop(start, stop, row_bytes) as at:
            columns = (right + at).load(words)
            for tile_row, count in enumerate(counts):
                shared = (left + at + 4 * tile_row).load("i32").splat(lanes) & columns
                count.set(count.get() + shared.bitcast(octets).intrinsic("ctpop"))
        for total, count in zip(totals, counts, strict=True):
            fours = count.get().bitcast(words)
            pairs = (fours & 0x00FF00FF) + ((fours >> 8) & 0x00FF00FF)
            total.set(total.get() + (pairs & 0xFFFF) + (pairs >> 16))
    return [total.get() for total in totals]
