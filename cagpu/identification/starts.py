"""Sets of cells to climb from, for rules that show nothing until several cells are in."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from cagpu.identification.samples import CENTRE, TARGET, GatheredSamples
from cagpu_backends.operations import Offset

# The samples on which XORs are tried. More find noisier ones, and take longer.
PARITY_SAMPLES = 4096
# For each number of cells in an XOR, the most candidates among which all such sets are tried.
_MOST_PARITY_CANDIDATES = {2: 2000, 3: 200, 4: 64}
# With this many more equations than unknowns, one system in a million is solvable by chance.
_SPARE_EQUATIONS = 20
_PARITIES_PER_BATCH = 512
_MOST_EXACT_CELLS = 24


def regular_neighbourhoods(candidates: Sequence[Offset]) -> list[tuple[int, ...]]:
    """Each box, diamond and disc in the newest frame, without its centre; the smallest first."""
    lags, *axes = np.abs(candidates).T
    chebyshev = np.max(axes, axis=0)
    manhattan = np.sum(axes, axis=0)
    squared_euclidean = np.sum(np.square(axes), axis=0)
    found = set()
    for distances in (chebyshev, manhattan, squared_euclidean):
        for radius in np.unique(distances):
            is_inside = (lags == 0) & (distances > 0) & (distances <= radius)
            if is_inside.any():
                found.add(tuple(np.flatnonzero(is_inside).tolist()))
    return sorted(found, key=lambda cells: (len(cells), cells))


def parities(samples: GatheredSamples) -> Iterator[tuple[int, ...]]:
    """Sets of two-state cells whose XOR the target follows: exactly, or better than by chance."""
    cells = samples.cells[:, :: max(1, samples.size // PARITY_SAMPLES)]
    size = cells.shape[1]
    candidate_count = len(cells) - 2  # all but CENTRE and TARGET
    in_whole_words = np.pad(cells, ((0, 0), (0, -size % 64)))
    bits = np.packbits(in_whole_words, axis=1).view(np.uint64)
    if size > candidate_count + _SPARE_EQUATIONS:
        exact = _exact_parity(bits, size)
        if exact:
            yield exact
    for order, most_candidates in _MOST_PARITY_CANDIDATES.items():
        if not order <= candidate_count <= most_candidates:
            continue
        best, bias = _most_biased_parity(bits, size, order)
        # In standard deviations, the greatest bias that chance gives among so many sets.
        by_chance = math.sqrt(2 * order * math.log(candidate_count))
        if bias / math.sqrt(size) > by_chance + 1:
            yield best


def _most_biased_parity(bits: np.ndarray, size: int, order: int) -> tuple[tuple[int, ...], int]:
    """The `order` candidates whose XOR best follows the target or its inverse, and their bias.

    `bits[cell, word]` holds `size` samples. The bias is |agreements - disagreements|. Each set is
    split into a head and a tail of later cells, whose XORs are worked out once.
    """
    heads, head_xors = _all_xors(bits, order // 2)
    tails, tail_xors = _all_xors(bits, order - order // 2)
    head_xors ^= bits[TARGET]
    pairs = np.argwhere(heads[:, -1:] < tails[:, 0])
    biases = np.empty(len(pairs), np.int32)
    for start in range(0, len(pairs), _PARITIES_PER_BATCH):
        batch = slice(start, start + _PARITIES_PER_BATCH)
        differing = head_xors.take(pairs[batch, 0], axis=0)
        differing ^= tail_xors.take(pairs[batch, 1], axis=0)
        disagreements = np.einsum("pw->p", np.bitwise_count(differing), dtype=np.int32)
        biases[batch] = np.abs(size - 2 * disagreements)
    head, tail = pairs[biases.argmax()]
    return (*heads[head].tolist(), *tails[tail].tolist()), int(biases.max())


def _all_xors(bits: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """All sets of so many candidates in order, `[set, cell]`, and their XORs, `[set, word]`."""
    sets = np.array(list(combinations(range(len(bits) - 2), cells)))
    return sets, np.bitwise_xor.reduce(bits[sets], axis=1)


def _exact_parity(bits: np.ndarray, size: int) -> tuple[int, ...]:
    """The candidates that XOR to the target or to its inverse, or () if none do.

    This is Gaussian elimination over GF(2), on vectors that have a bit for each sample.
    """
    all_ones = np.packbits(np.arange(bits.shape[1] * 64) < size).view(np.uint64)
    vectors = np.vstack([bits[:CENTRE], all_ones, bits[TARGET]])
    # Each row goes on with a bit for each of the given vectors whose XOR it is.
    count, words = vectors.shape
    identity = np.packbits(np.eye(count, count + -count % 64, dtype=bool), axis=1)
    rows = np.hstack([vectors, identity.view(np.uint64)])
    for number, row in enumerate(rows[:-1]):
        word = row[:words].argmax()
        lowest_bit = int(row[word]) & -int(row[word])
        later = rows[number + 1 :]
        later[np.flatnonzero(later[:, word] & lowest_bit)] ^= row
    if rows[-1, :words].any():  # something is left of the target, which came last
        return ()
    is_used = np.unpackbits(rows[-1, words:].view(np.uint8))[: len(bits) + CENTRE]
    return tuple(np.flatnonzero(is_used).tolist())


def exact_cells(samples: GatheredSamples, nearest_first: Sequence[int]) -> tuple[int, ...] | None:
    """The fewest of the nearest cells that leave no error.

    None if there are no such cells, or if most of their patterns occur once, so that it is no
    surprise. On thin data a score may prefer a few errors to more cells, yet exact data must be
    replayed.
    """
    for size, (patterns, is_exact) in enumerate(_refinements(samples, nearest_first), start=1):
        if 2 * patterns > samples.size or size > _MOST_EXACT_CELLS:
            return None
        if is_exact:
            return _without_redundant(samples, nearest_first[:size])
    return None


def _without_redundant(samples: GatheredSamples, cells: Sequence[int]) -> tuple[int, ...]:
    """Those of some cells without which there would be errors. The last are tried first."""
    needed = list(cells)
    for cell in reversed(cells):
        others = [each for each in needed if each != cell]
        if any(is_exact for _, is_exact in _refinements(samples, others)):
            needed = others
    return tuple(sorted(needed))


def _refinements(samples: GatheredSamples, cells: Sequence[int]) -> Iterator[tuple[int, bool]]:
    """After each further cell: how many patterns occur, and whether each has a single outcome."""
    targets = samples.cells[TARGET]
    patterns = np.zeros(samples.size, np.intp)
    for cell in cells:
        patterns = patterns * samples.states + samples.cells[cell]
        # Numbering only those that occur keeps the patterns below the number of samples.
        ranks = np.cumsum(np.bincount(patterns) > 0)
        patterns = ranks[patterns] - 1
        last_outcome = np.empty(ranks[-1], np.uint8)
        last_outcome[patterns] = targets
        yield len(last_outcome), bool((last_outcome[patterns] == targets).all())
