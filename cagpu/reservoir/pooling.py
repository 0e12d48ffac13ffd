"""A pooled ring: every step is encoded and run afresh, and only counts of its cells are kept."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

import numpy as np

from cagpu.reservoir import pooling_programs as programs
from cagpu.reservoir.logic import Logic
from cagpu.reservoir.sequences import Sequences
from cagpu.reservoir.taps import Taps
from cagpu_backends.layout import WORD, ceil_div
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array, Backend

_COUNT_MASK = (1 << programs.COUNT_BITS) - 1


@dataclass(frozen=True, eq=False)
class PooledRing:
    """A ring whose cells all take input at every step, after which its rule runs `generations`."""

    taps: Taps
    logic: Logic
    generations: int

    @property
    def features(self) -> int:
        return (self.generations + 1) * self.taps.cells

    def features_of(self, x: Sequences, chosen: np.ndarray) -> Iterator[tuple[np.ndarray, Array]]:
        """Yield the `chosen` sequences in batches, each with its float32 `[sequence, feature]`.

        A feature is the square root of the share of the steps at which a cell is 1. There is one
        for each cell in each generation, but the last has one for each half of the sequence.
        """
        backend = x.backend
        for batch in self.taps.batches(backend, x, chosen):
            shares = self._count(x, batch)
            shares *= backend.asarray((1 / x.lengths[batch]).astype(np.float32))
            yield batch, backend.xp.sqrt(shares).T

    def _count(self, x: Sequences, batch: np.ndarray) -> Array:
        """The ones that each feature counts, as float32 `[feature, sequence]`."""
        backend, taps = x.backend, self.taps
        lengths = x.lengths[batch]
        bands = taps.bands_of(backend, x, batch)
        places = (taps.bands * bands.shape[1] + taps.padding + taps.offsets) * len(batch)
        wiring = np.column_stack([*places, taps.thresholds]).astype(np.uint32)
        tables = [
            bands.ravel().view(np.uint32),
            backend.asarray(wiring[self._encoding_order].ravel()),
        ]

        slices = self._time_slices(backend, lengths)
        return reduce(add, (self._count_slice(backend, tables, each, lengths) for each in slices))

    def _time_slices(self, backend: Backend, lengths: np.ndarray) -> Iterator[np.ndarray]:
        """The steps of a batch in whole words, so few at a time that no count can overflow."""
        words = ceil_div(int(lengths.max()), WORD)
        most_steps = min(backend.chunk_cells // (self.taps.cells * len(lengths)), _COUNT_MASK)
        slice_count = ceil_div(words, max(1, most_steps // WORD))
        words_in_slice = ceil_div(words, slice_count)
        for first in range(0, words, words_in_slice):
            yield np.arange(first * WORD, min(first + words_in_slice, words) * WORD)

    def _count_slice(
        self, backend: Backend, encoder_tables: list[Array], times: np.ndarray, lengths: np.ndarray
    ) -> Array:
        """As `_count`, for the steps of one slice of time."""
        cells, sequences = self.taps.cells, len(lengths)
        terms = len(times) // WORD
        shape = (cells, terms * sequences)
        scalars = backend.scalars([terms * sequences, int(times[0]) * sequences])

        masks = _masks_of_halves(backend, times, lengths)
        neighbours, later_neighbours = backend.asarray(self._neighbours)

        def counted(program: Program, *tables: Array) -> Array:
            return backend.map_rows(program, (cells, sequences), [*tables, masks], scalars, terms)

        encoding, stepping = programs.encoding(), programs.stepping(self.logic)
        words = backend.map_rows(encoding, shape, encoder_tables, scalars, WORD, base=2).ravel()
        counts = []
        for _ in range(self.generations - 1):
            words = backend.map_rows(stepping, shape, [words, neighbours], scalars).ravel()
            neighbours = later_neighbours
            counts.append(counted(programs.counting(), words))
        both_halves = counted(programs.stepping_and_counting(self.logic), words, neighbours)
        counts += [both_halves & _COUNT_MASK, both_halves >> programs.COUNT_BITS]
        # A CPU turns signed numbers into floats far faster.
        return backend.xp.concatenate(counts).view(np.int32).astype(np.float32)

    @cached_property
    def _encoding_order(self) -> np.ndarray:
        """The cell in each row of the encoder's words. Those of one band find it in cache."""
        return np.argsort(self.taps.bands[0], kind="stable")

    @cached_property
    def _neighbours(self) -> np.ndarray:
        """The rows that each cell's rule reads: of the encoder's words, and of a generation's."""
        cells = self.taps.cells
        on_ring = np.add.outer(np.arange(cells), self.logic.offsets).ravel() % cells
        row_of_cell = np.argsort(self._encoding_order)
        return np.array([row_of_cell[on_ring], on_ring], np.uint32)


def _masks_of_halves(backend: Backend, times: np.ndarray, lengths: np.ndarray) -> Array:
    """Words like those of one cell, whose bits are 1 in the first halves; then in the second."""
    by_bit = times.reshape(WORD, -1, 1)[::-1]  # the earliest steps are in the top bits
    is_first = 2 * by_bit < lengths
    is_second = (by_bit < lengths) & ~is_first
    bits = np.stack([is_first, is_second]).reshape(2, WORD, -1).view(np.uint8)
    return backend.pack(backend.asarray(bits), axis=1, planes=1).ravel()
