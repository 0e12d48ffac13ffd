"""The row driver on the CPU, whose threads share out the rows of a matrix."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from cagpu_backends.cpu import tickets
from cagpu_backends.cpu.elements import _Emitter, _threads_for
from cagpu_backends.cpu.ir import Function, Variable, vector
from cagpu_backends.cpu.jit import ELEMENT_LANES, Library
from cagpu_backends.cpu.job import Slot
from cagpu_backends.operations import Op
from cagpu_backends.program import Program

# The rows that a thread takes at a time.
_TASK_ROWS = 64


def run_rows(
    program: Program,
    shape: tuple[int, int],
    tables: Sequence[np.ndarray],
    scalars: np.ndarray,
    terms: int,
    base: int,
) -> np.ndarray:
    """See `Backend.map_rows`."""
    results = np.empty(shape, np.uint32)
    library = _compile(program, base, ELEMENT_LANES if shape[1] >= ELEMENT_LANES else 1)
    addresses = np.array([table.ctypes.data for table in tables], np.int64)
    job = np.zeros(Slot.SIZE, np.int64)
    job[Slot.SCALARS] = scalars.ctypes.data
    job[Slot.TABLES] = addresses.ctypes.data
    threads = _threads_for(program.cost * results.size * terms)
    tickets.run(library, "rows", job, threads, results.ctypes.data, *shape, terms)
    return results


@lru_cache(maxsize=64)
def _compile(program: Program, base: int, lanes: int) -> Library:
    """Compile `rows`, which fills `height` rows of `width` words."""
    f = Function(
        "rows", job="ptr", leads="i64", results="ptr", height="i64", width="i64", terms="i64"
    )
    job, leads, results, height, width, terms = f.parameters
    varying = [each for each in range(len(program.instructions)) if each not in program.uniform]
    (output,) = program.outputs

    task_count = (height + (_TASK_ROWS - 1)) // _TASK_ROWS
    with tickets.tasks(job, leads, f.constant(1), task_count) as (_, task):
        emitter = _Emitter(job, program.instructions, lanes)
        top = task * _TASK_ROWS
        with f.loop(top, (top + _TASK_ROWS).min(height)) as row:
            emitter.emit_uniform(program.uniform, {Op.STEP: row})
            with f.loop(0, width, lanes) as start:
                # The last vector ends at the last coordinate, and so may repeat some.
                first = start.min(width - lanes)
                total = Variable(f.constant(0, vector(lanes, "i32")))
                with f.loop(first, terms * width, width) as emitter.first:
                    emitter.emit(varying)
                    total.set(total.get() * base + emitter.values[output])
                (results + (row * width + first) * 4).store(total.get())
    return Library(f)
