"""Sets of cells to climb from, for rules that show nothing until several cells are in."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from cagpu.identification.samples import TARGET, Rows
from cagpu_backends.operations import Offset

_PARITY_SAMPLES = 4096
# The most candidates among which all sets of each size are tried.
_PARITY_CANDIDATES = {2: 2000, 3: 200, 4: 64}


def shapes(candidates: Sequence[Offset]) -> list[tuple[int, ...]]:
    """Each box, diamond and disc around the centre in the newest frame, without the centre."""
    lag, *axes = np.abs(candidates).T
    found = {
        tuple(np.flatnonzero((lag == 0) & (distance > 0) & (distance <= radius)).tolist())
        for distance in (
            np.max(axes, axis=0),
            np.sum(axes, axis=0),
            np.sum(np.square(axes), axis=0),
        )
        for radius in np.unique(distance)
    }
    return sorted(filter(None, found), key=lambda cells: (len(cells), cells))


def parities(rows: Rows) -> Iterator[tuple[int, ...]]:
    """Sets of two-state cells whose XOR the target follows: exactly, or better than by chance."""
    cells = rows.cells[:, :: max(1, rows.size // _PARITY_SAMPLES)]
    size, candidates = cells.shape[1], len(cells) - 2
    bits = np.packbits(np.pad(cells, ((0, 0), (0, -size % 64))), axis=1).view(np.uint64)
    if size > candidates + 20 and (exact := _solved(bits, size)):
        yield exact
    sets = [
        np.array(list(combinations(range(candidates), n)), int).reshape(-1, n)
        for n in (1, 2)[: 1 + (candidates <= 200)]
    ]
    sums = [np.bitwise_xor.reduce(bits[each], axis=1) for each in sets]
    for order in (n for n, most in _PARITY_CANDIDATES.items() if n <= candidates <= most):
        head, tail = order // 2 - 1, (order + 1) // 2 - 1
        best, found = 0, ()
        for first, value in zip(sets[head], sums[head] ^ bits[TARGET], strict=True):
            later = np.searchsorted(sets[tail][:, 0], first[-1], side="right")
            bias = np.abs(
                size - 2 * np.bitwise_count(sums[tail][later:] ^ value).sum(axis=1, dtype=np.int32)
            )
            if len(bias) and bias.max() > best:
                best = bias.max()
                found = (*first.tolist(), *sets[tail][later + bias.argmax()].tolist())
        if best / math.sqrt(size) > math.sqrt(2 * order * math.log(candidates)) + 1:
            yield found


def _solved(bits: np.ndarray, size: int) -> tuple[int, ...]:
    """Eliminate over GF(2): the candidates that XOR to the target, or to its inverse."""
    *columns, _, target = (int.from_bytes(row.tobytes(), "big") >> -size % 64 for row in bits)
    basis: dict[int, tuple[int, int]] = {}
    for number, column in enumerate([*columns, (1 << size) - 1, target]):
        used = 1 << number
        while column.bit_length() in basis:
            other, others_used = basis[column.bit_length()]
            column, used = column ^ other, used ^ others_used
        if column:
            basis[column.bit_length()] = column, used
    return () if column else tuple(cell for cell in range(len(columns)) if used >> cell & 1)


def exact_cells(rows: Rows, order: Sequence[int]) -> tuple[int, ...] | None:
    """The fewest of the nearest cells that leave no error, unless that is no surprise.

    On thin data a score may prefer a few errors to more cells, yet exact data must be replayed.
    """
    cells: list[int] = []
    for cell, (patterns, exact) in zip(order, _refinements(rows, order), strict=True):
        cells.append(cell)
        if 2 * patterns > rows.size or len(cells) > 24:
            return None
        if exact:
            break
    else:
        return None
    for cell in cells[::-1]:
        rest = [each for each in cells if each != cell]
        if any(exact for _, exact in _refinements(rows, rest)):
            cells = rest
    return tuple(sorted(cells))


def _refinements(rows: Rows, cells: Sequence[int]) -> Iterator[tuple[int, bool]]:
    """After each further cell: the distinct patterns, and whether each has one outcome."""
    labels, target = np.zeros(rows.size, np.intp), rows.cells[TARGET]
    for cell in cells:
        labels = labels * rows.states + rows.cells[cell]
        numbers = np.cumsum(np.bincount(labels) > 0)
        labels, outcomes = numbers[labels] - 1, np.empty(numbers[-1], np.uint8)
        outcomes[labels] = target
        yield len(outcomes), bool((outcomes[labels] == target).all())
