"""Count by labels that add up many cells, without adding those up again in every pass.

A climb tries each candidate beside one sum, so its time would grow as their number squared.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cagpu.counting import Label, count_labels
from cagpu_backends.dispatch import backend_of

# From this many terms on, reading a sum that was kept saves more than keeping it costs.
_LONG_SUM = 32


def has_long_sum(label: Label, states: int) -> bool:
    """Whether a label adds up many cells, to a number that fits two bytes."""
    length = len(_summed_cells(label))
    return length >= _LONG_SUM and length * states < 1 << 16


class LongSums:
    """Samples on the host, as `count_labels` takes them, with their latest long sums."""

    def __init__(
        self, cells: np.ndarray, shifts: Sequence[int], where: np.ndarray, sums_kept: int
    ) -> None:
        """`cells` must end in two spare bytes for each place of `where`."""
        size = len(where)
        self._cells = cells
        self._where = where
        self._sums_kept = sums_kept
        self._low_bytes, self._high_bytes = cells[-2 * size :].reshape(2, size)
        # The spare bytes are two more cells, before the two that are numbered from the end.
        self._low_cell = len(shifts)
        self._shifts = [*shifts, len(cells) - 2 * size, len(cells) - size, *shifts[-2:]]
        self._sums: dict[int | None, list[tuple[frozenset[int], np.ndarray]]] = {}

    def count(self, label: Label) -> np.ndarray:
        """As `count_labels`, for a label that `has_long_sum`."""
        total = self._sum(_summed_cells(label), label.wanted if label.matches else None)
        self._low_bytes[:] = total
        self._high_bytes[:] = total >> 8
        others = [term for term in label.matches or label.states if term[1] != 1]
        of_sum = [(self._low_cell, 1), (self._low_cell + 1, 256)]
        if label.matches:
            label = replace(label, states=[*label.states, *of_sum], matches=others)
        else:
            label = replace(label, states=[*others, *of_sum])
        return count_labels(backend_of(), label, self._cells, self._shifts, self._where)

    def _sum(self, summed: frozenset[int], wanted: int | None) -> np.ndarray:
        """The sum of some cells, or their number in one state, from the most alike recent sum."""
        size = len(self._where)
        recent = self._sums.setdefault(wanted, [])
        nothing = (frozenset[int](), np.zeros(size, np.uint16))
        known, total = min([*recent, nothing], key=lambda each: len(each[0] ^ summed))
        if known == summed:
            return total
        total = total.copy()
        for cell in known ^ summed:
            states = self._cells[self._shifts[cell] :][:size]
            values = states if wanted is None else states == wanted
            if cell in summed:
                total += values
            else:
                total -= values
        recent.append((summed, total))
        del recent[: -self._sums_kept]
        return total


def _summed_cells(label: Label) -> frozenset[int]:
    return frozenset(cell for cell, weight in label.matches or label.states if weight == 1)
