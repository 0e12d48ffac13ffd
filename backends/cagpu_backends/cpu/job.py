"""The block of 64-bit numbers through which Python and the native threads share a job."""

from enum import IntEnum

from cagpu_backends.cpu.ir import Value

MOST_AXES = 8


class Slot(IntEnum):
    """Places in the block. Strides and sizes are in bytes."""

    # Addresses.
    KERNEL = 0  # the program's kernel
    EVEN = 1  # the first real element, after an even number of this job's steps
    ODD = 2
    FRAMES = 3
    SCALARS = 4
    TABLES = 5  # an address for each table
    CLOCK = 6  # the stencil's count of steps
    MOVES = 7  # `ROW_MOVES` moves within each row, then those for the ends, up to `ALL_MOVES`
    # Geometry.
    ROW_MOVES = 8
    ALL_MOVES = 9
    PLANES = 10
    GROUPS = 11
    ROWS = 12
    SPAN = 13  # in elements
    PITCH = 14
    FRAME_STRIDE = 15
    SPAN_BYTES = 16
    # The plan.
    STEPS = 17
    EVERY = 18
    DEPTH = 19
    TILES = 20
    SLOPE = 21
    BAND = 22
    # Of planes, groups, then each axis.
    STRIDES = 23
    # If not 0, the function to call on the rows of each frame, and the address of its arguments.
    WATCHER = 34
    WATCHED = 35
    # If not 0, the function that makes the tables of wide sums for each `CHUNK` rows.
    SUMMER = 36
    CHUNK = 37
    INDENT = 38
    TAPS = 39  # an address for each wide sum
    SUMS = 64  # where the first thread has the first real entry of its first table
    SUM_STRIDE = 65
    THREAD_STRIDE = 66
    # Counters, each on a cache line of its own.
    STARTED = 40
    THREADS = 41  # that have come
    TAKEN = 48
    DONE = 56
    SIZE = 72


def read(job: Value, slot: int, kind: str = "i64") -> Value:
    """Load a slot in native code."""
    return (job + 8 * slot).load(kind)
