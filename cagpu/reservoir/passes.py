"""Pass sequences through rings a chunk at a time, so that memory does not grow with the data."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cagpu.reservoir.ring import Ring
from cagpu.reservoir.running import LEAST_CELLS_PER_STEP, RunningRings
from cagpu.reservoir.sequences import Sequences
from cagpu_backends.layout import WORD
from cagpu_backends.protocol import Array, Backend


class Chunk(NamedTuple):
    """The `states[step, generation * cell]` of one ring, at some `steps` of its input."""

    ring_index: int
    steps: np.ndarray
    states: Array


def states_of(
    rings: Sequence[Ring], inputs: Sequence[Sequences], wanted: np.ndarray | None = None
) -> Iterator[Chunk]:
    """Run `inputs[i]` through `rings[i]`, and yield the states in chunks, in no fixed order.

    Rings of one structure run together, on a batch of sequences at a time. The inputs may differ
    only in their values. `wanted` has a flag for each step; the others are run but not yielded.
    """
    backend, lengths = inputs[0].backend, inputs[0].lengths
    by_structure = defaultdict(list)
    for index, ring in enumerate(rings):
        by_structure[ring.structure].append(index)

    for indices in by_structure.values():
        step_cells = _cells_per_step(rings[indices[0]])
        most_steps = max(1, backend.chunk_cells // step_cells // len(indices))
        for batch in _batches(lengths, most_steps):
            running = RunningRings(backend, [rings[index] for index in indices], len(batch))
            for steps, is_kept in _time_slices(inputs[0], batch, most_steps):
                states = running.advance([inputs[index].values[steps] for index in indices])
                if wanted is not None:
                    is_kept &= wanted[steps]
                if is_kept.any():
                    yield from _chunks_by_ring(backend, indices, steps, states, is_kept)


def in_step_order(x: Sequences, chunks: list[Array], steps: list[np.ndarray]) -> Array:
    """Join `chunks[i][row, ...]`, whose rows are at `steps[i]` of `x`, into `[step, ...]`.

    A step that is in no chunk gets the first row.
    """
    backend = x.backend
    joined = chunks[0] if len(chunks) == 1 else backend.xp.concatenate(chunks)
    row_of_step = np.zeros(len(x.values), np.intp)
    row_of_step[np.concatenate(steps)] = np.arange(len(joined))
    return joined.take(backend.asarray(row_of_step), axis=0)


def chunks_of(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """An array's rows, at most `size` but at least one at a time."""
    size = max(1, size)
    return (rows[start : start + size] for start in range(0, len(rows), size))


def select_rows(backend: Backend, rows: Array, is_kept: np.ndarray) -> Array:
    """`rows[is_kept]` for a mask on the host, without a copy if all are kept."""
    if is_kept.all():
        return rows
    return rows.take(backend.asarray(np.flatnonzero(is_kept)), axis=0)


def _cells_per_step(ring: Ring) -> int:
    """The size, in bytes as cells are, of the largest array that one step needs."""
    states = ring.features + ring.cells * ring.memory_generations
    lagged_inputs = 4 * (int(ring.wiring.lags.max()) + 1) * ring.channels  # in float32
    return max(states, lagged_inputs, LEAST_CELLS_PER_STEP)


def _batches(lengths: np.ndarray, most_steps: int) -> Iterator[np.ndarray]:
    """The indices of the sequences that run side by side, longest first.

    A batch takes as many whole sequences as a chunk holds, or else enough to fill the bits of a
    word. All run as long as its first, so none under half that length joins it.
    """
    waiting = np.argsort(-lengths, kind="stable")
    while len(waiting):
        longest = lengths[waiting[0]]
        room = max(most_steps // longest, min(most_steps, WORD))
        long_enough = np.count_nonzero(2 * lengths[waiting] >= longest)
        count = min(room, long_enough)
        yield waiting[:count]
        waiting = waiting[count:]


def _time_slices(
    x: Sequences, batch: np.ndarray, most_steps: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Cut a batch along time. Yield the steps of `x` as `[time, sequence]`, and which are real.

    A sequence that has ended repeats its last step, and those repeats are not real.
    """
    starts, lengths = x.starts[batch], x.lengths[batch]
    longest = lengths[0]
    duration = max(1, most_steps // len(batch))
    for first in range(0, longest, duration):
        times = np.arange(first, min(first + duration, longest))[:, None]
        yield starts + np.minimum(times, lengths - 1), times < lengths


def _chunks_by_ring(
    backend: Backend, ring_indices: list[int], steps: np.ndarray, states: Array, is_kept: np.ndarray
) -> Iterator[Chunk]:
    """Split what `RunningRings.advance` returned for `steps[time, sequence]` among its rings."""
    sequences = steps.shape[1]
    for position, ring_index in enumerate(ring_indices):
        own = states[:, position * sequences : (position + 1) * sequences]
        rows = select_rows(backend, own.reshape(steps.size, -1), is_kept.ravel())
        yield Chunk(ring_index, steps[is_kept], rows)
