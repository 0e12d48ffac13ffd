"""Numbers that are taken from packed cells while they advance, for every grid of a batch.

The functions here say what each element adds to them. They use Python's operators alone, so the
same code runs on LLVM values, on wires and on JAX arrays. A backend only adds up the results.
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
from cagpu_backends.padding import Padding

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

PLANE_SALT = 0x0B5297A5
SUMS = 4
"""A backend adds up four numbers: the live cells, the changed ones, and two halves of the hash."""


def relative_words(
    planes: Sequence[Word], background: Word, valid: Word, is_bytes: bool
) -> list[Word]:
    """An element's planes, changed so that the background is 0, and 0 outside the `valid` bits."""
    if is_bytes:
        return [(planes[0] ^ background) & valid]
    return [(plane ^ _spread(background >> bit & 1)) & valid for bit, plane in enumerate(planes)]


def nonzero_cells(words: Sequence[Word], is_bytes: bool) -> Word:
    """A word with a bit for each cell of an element that is not 0 in all of some planes."""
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
    word = (word ^ word >> 16) * 0x21F0AAAD
    word = (word ^ word >> 15) * 0x735A2D97
    return word ^ word >> 15


def _is_nonzero(word: Word) -> Word:
    return (word | ~word + 1) >> 31


def _spread(bit: Word) -> Word:
    """Turn 0 and 1 into words of all zeros and all ones."""
    return ~bit + 1


def valid_bits(layout: Layout) -> np.ndarray:
    """For each element along the last axis, the bits that hold cells."""
    valid = np.full(layout.elements[-1], ONES, np.uint32)
    if layout.packing == "rows":
        valid[-1] >>= -layout.shape[-1] % WORD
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
    for each in keys:
        combined = combined[..., None] ^ each.reshape(2, *[1] * (combined.ndim - 1), -1)
    return combined


def row_tables(padding: Padding, watch: Watch, spare: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The valid bits and the keys, for a kernel that goes along the flat rows of a padded buffer.

    The first table is `[valid bits and then two keys, element of a row]`, with `spare` elements at
    the end. In one dimension it spans the whole grid. The second is `[row, key]`.
    """
    layout, has_keys = padding.layout, Tally.FINGERPRINT in watch.tallies
    inner = min(1, len(layout.shape) - 1)  # the first axis that lies within a row
    length = padding.span if inner else padding.rows * padding.pitch
    columns = np.zeros((3 if has_keys else 1, length + spare), np.uint32)
    # Ghosts lie between the real elements, and keep 0 as their valid bits.
    shape = (len(columns), *layout.elements[2 + inner :])
    strides = (columns.strides[0], *(4 * each for each in padding.strides[2 + inner :]))
    real = np.ndarray(shape, np.uint32, columns, 0, strides)
    real[0] = valid_bits(layout)
    row_keys = np.zeros((padding.rows if has_keys else 1, 2), np.uint32)
    if has_keys:
        # The CPU hashes a block of a batch with the keys where it begins, which may be ghosts'.
        columns[1:] = _index_keys(0, columns.shape[1], salt=len(layout.shape))
        keys = axis_keys(layout, watch.origin)
        real[1:] = combined_keys(keys[inner:])
        row_keys[:] = combined_keys(keys[:inner]).T
    return columns, row_keys


def from_sums(sums: np.ndarray) -> np.ndarray:
    """Turn `[..., SUMS]` of uint64 into `[..., Tally]`, in place."""
    sums[..., Tally.FINGERPRINT] &= np.uint64(ONES)
    sums[..., Tally.FINGERPRINT] |= sums[..., -1] << np.uint64(32)
    return sums[..., : len(Tally)]
