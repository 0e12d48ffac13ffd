"""Pass sequences through rings a bounded piece at a time, so memory does not grow with the data."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from cagpu.reservoir.ring import Ring, Running
from cagpu.reservoir.sequences import Sequences
from cagpu_backends.protocol import Array


def states_of(
    rings: Sequence[Ring], inputs: Sequence[Sequences], wanted: np.ndarray | None = None
) -> Iterator[tuple[int, np.ndarray, Array]]:
    """Yield a ring's number, some steps of its input, and its states `[step, state]` at them.

    The inputs differ only in their values. With `wanted`, other steps are run but left out.
    """
    first, backend = inputs[0], inputs[0].backend
    alike = defaultdict(list)
    for number, ring in enumerate(rings):
        alike[ring.structure].append(number)
    for numbers in alike.values():
        ring = rings[numbers[0]]
        # A step also takes room for its inputs, its lags, and a short ring's padding.
        lagged = 4 * (int(ring.wiring.lags.max()) + 1) * inputs[numbers[0]].values.shape[1]
        room = max(
            1,
            backend.chunk_cells
            // max(ring.features + ring.cells * ring.memory_generations, lagged, 512)
            // len(numbers),
        )
        for block in _blocks(first.lengths, room):
            starts, lengths = first.starts[block], first.lengths[block]
            running = Running(backend, [rings[n] for n in numbers], [len(block)] * len(numbers))
            for begin in range(0, lengths[0], max(1, room // len(block))):
                times = np.arange(begin, min(begin + max(1, room // len(block)), lengths[0]))[
                    :, None
                ]
                steps = starts + np.minimum(times, lengths - 1)
                states = running.feed([inputs[n].values[steps] for n in numbers])
                kept = (times < lengths) & (True if wanted is None else wanted[steps])
                for place, number in enumerate(numbers if kept.any() else ()):
                    own = states[:, place * len(block) : (place + 1) * len(block)].reshape(
                        kept.size, -1
                    )
                    yield (
                        number,
                        steps[kept],
                        own
                        if kept.all()
                        else own.take(backend.asarray(np.flatnonzero(kept)), axis=0),
                    )


def _blocks(lengths: np.ndarray, room: int) -> Iterator[np.ndarray]:
    """Sequences that run side by side: longest first, and none under half as long as the first."""
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        longest = lengths[order[0]]
        count = min(
            max(room // longest, min(room, 32)), np.count_nonzero(2 * lengths[order] >= longest)
        )
        yield order[:count]
        order = order[count:]
