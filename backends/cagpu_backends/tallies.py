"""Tallies: counts and hashes of each grid of a batch, taken from packed cells as they advance.

The functions here say what each element adds to them. They use Python's operators alone, so the
same code runs on LLVM values, on wires and on JAX arrays. A backend only adds up the results.

The *background* is the state of empty space, which some rules change from step to step. A
*fingerprint* is a sum over the elements, of each one's words scrambled with a *key* for its place,
much as in Zobrist hashing. It is two *halves* of 32 bits, which have keys of their own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from cagpu_backends.layout import WORD, Layout
from cagpu_backends.operations import ONES
from cagpu_backends.padding import Padding, rows_and_span

Word = Any
"""Unsigned 32-bit numbers, in any form that has operators."""


class Tally(IntEnum):
    """What can be taken, as an index along the last axis of a `Watcher`'s result."""

    LIVE = 0
    """The cells that are not in the background's state."""
    CHANGED = 1
    """The cells that differ from the frame before. It means nothing in a watcher's first frame."""
    FINGERPRINT = 2
    """A 64-bit hash of the live cells and their coordinates. It depends on backend and packing."""


@dataclass(frozen=True, kw_only=True)
class Watch:
    """What a stencil is asked to take."""

    tallies: frozenset[Tally]
    planes: int
    """How many of the planes hold the state. The others are layers."""
    origin: tuple[int, ...]
    """The coordinates of the first cell. Packed along rows, the last is a multiple of 32."""


Watcher = Callable[[int, int, Any, np.ndarray], Any]
"""`watcher(frames, every, scalars, backgrounds)` advances `every` steps for each frame.

It returns `[frame, member, Tally]` as NumPy's uint64, with 0 for what was not asked. With no frames
it takes no step, and describes the present cells. `backgrounds` has a state for each result.
"""

SUMS = 4
"""A backend adds up four numbers: the live cells, the changed ones, and two halves of the hash."""
HALVES = (0, 1)
"""The sum for a half of the hash has the number `Tally.FINGERPRINT + half`."""
PLANE_SALT = 0x0B5297A5
"""What each plane adds to the key of the plane before."""


def relative_words(
    planes: Sequence[Word], background: Word, valid: Word, is_bytes: bool
) -> list[Word]:
    """An element's planes, changed so that the background is 0, and 0 outside the `valid` bits."""
    if is_bytes:
        return [(planes[0] ^ background) & valid]
    return [(plane ^ _spread((background >> bit) & 1)) & valid for bit, plane in enumerate(planes)]


def nonzero_cells(words: Sequence[Word], is_bytes: bool) -> Word:
    """A word with a bit for each cell of an element that is not 0, given the element's planes."""
    return _is_nonzero(words[0]) if is_bytes else reduce(or_, words)


def hash_term(words: Sequence[Word], key: Word) -> Word:
    """What an element adds to one half of a fingerprint, where `key` stands for its place.

    Empty elements add 0, so that a pattern has one fingerprint in boxes of any size.
    """
    terms = [
        mixed(word ^ (key + plane * PLANE_SALT)) & _spread(_is_nonzero(word))
        for plane, word in enumerate(words)
    ]
    return sum(terms[1:], terms[0])


def mixed(word: Word) -> Word:
    """A one-to-one scramble in which each bit reaches all the others."""
    word = (word ^ (word >> 16)) * 0x21F0AAAD
    word = (word ^ (word >> 15)) * 0x735A2D97
    return word ^ (word >> 15)


def _is_nonzero(word: Word) -> Word:
    """1 unless the word is 0. Of any other number and its negative, one has the top bit."""
    return (word | (~word + 1)) >> 31


def _spread(bit: Word) -> Word:
    """Turn 0 and 1 into words of all zeros and all ones."""
    return ~bit + 1


def valid_bits(layout: Layout) -> np.ndarray:
    """For each element along the last axis, the bits that hold cells."""
    valid = np.full(layout.elements[-1], ONES, np.uint32)
    if layout.packing == "rows":
        spare_bits = -layout.shape[-1] % WORD
        valid[-1] >>= spare_bits
    return valid


def axis_keys(layout: Layout, origin: Sequence[int]) -> list[np.ndarray]:
    """For each space axis, `[half, index]`. An element's keys are the XOR of those of its axes."""
    keys = []
    for axis, length in enumerate(layout.elements[2:]):
        first = origin[axis] // layout.cells_per_element[axis + 1]
        keys.append(_index_keys(first, length, salt=axis))
    return keys


def _index_keys(first: int, length: int, salt: int) -> np.ndarray:
    """Scrambled `[half, index]` for consecutive indices. Each salt gives other keys."""
    indices = np.arange(length, dtype=np.uint32) + np.uint32(first & ONES)
    salts = mixed(np.array([[2 * salt + 1], [2 * salt + 2]], np.uint32))
    return mixed(mixed(indices ^ salts) + salts)


def combined_keys(keys: Sequence[np.ndarray]) -> np.ndarray:
    """The keys `[half, *indices]` of some axes together."""
    combined = np.zeros(2, np.uint32)
    for of_axis in keys:
        earlier_axes = (1,) * (combined.ndim - 1)
        combined = combined[..., None] ^ of_axis.reshape(2, *earlier_axes, -1)
    return combined


def row_tables(padding: Padding, watch: Watch, spare: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The valid bits and the keys, for a kernel that goes along the flat rows of a padded buffer.

    The first table has a column for each element of a row, and `spare` more; in one dimension it
    spans the whole grid. Its lines are the valid bits and, for a fingerprint, each half's keys.
    The second table has the keys of the rows, as `[row, half]`.
    """
    layout = padding.layout
    first_row_axis = 0 if len(layout.shape) == 1 else 1
    _, length = rows_and_span(padding)
    has_keys = Tally.FINGERPRINT in watch.tallies
    columns = np.zeros((3 if has_keys else 1, length + spare), np.uint32)

    # A view of the real elements. The ghosts between them keep 0 as their valid bits.
    row_shape = layout.elements[2 + first_row_axis :]
    row_strides = [stride * columns.itemsize for stride in padding.strides[2 + first_row_axis :]]
    real = np.ndarray(
        (len(columns), *row_shape), np.uint32, columns, strides=(columns.strides[0], *row_strides)
    )
    real[0] = valid_bits(layout)
    if not has_keys:
        return columns, np.zeros((1, 2), np.uint32)

    # The CPU hashes a block of a batch with the keys where it begins, which may be ghosts'.
    columns[1:] = _index_keys(0, columns.shape[1], salt=len(layout.shape))
    keys = axis_keys(layout, watch.origin)
    real[1:] = combined_keys(keys[first_row_axis:])
    row_keys = np.empty((padding.rows, 2), np.uint32)
    row_keys[:] = combined_keys(keys[:first_row_axis]).T
    return columns, row_keys


def from_sums(sums: np.ndarray) -> np.ndarray:
    """Turn `[..., SUMS]` of uint64 into `[..., Tally]`, in place, by joining the halves."""
    sums[..., Tally.FINGERPRINT] &= np.uint64(ONES)
    sums[..., Tally.FINGERPRINT] |= sums[..., -1] << np.uint64(32)
    return sums[..., : len(Tally)]
