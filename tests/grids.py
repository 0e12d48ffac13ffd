"""Grids drawn in ASCII, and a naive stepper that shares no code with the library."""

import numpy as np
import pytest

import cagpu as ca
from cagpu.rules.threefry import threefry

PAD_MODES = {"periodic": "wrap", "fixed": "constant", "reflect": "reflect", "edge": "edge"}
COMPILED = ("rows", "batch", "bytes")


def in_forms(*forms):
    """Mark a test that takes `form`, but whose rules can run only in some."""
    return pytest.mark.parametrize("form", forms, indirect=True)


def grid(text):
    """Rows of . for 0, # for 1, or base-36 digits."""
    rows = text.replace(".", "0").replace("#", "1").split()
    return np.array([[int(cell, 36) for cell in row] for row in rows], np.uint8)


def soup(shape, states=2, seed=0):
    return np.random.default_rng(seed).integers(0, states, shape, np.uint8)


def assert_same(actual, expected):
    np.testing.assert_array_equal(ca.to_numpy(actual), ca.to_numpy(expected))
    assert np.shape(ca.to_numpy(actual)) == np.shape(ca.to_numpy(expected))


def neighbour(cells, offset, boundary="periodic"):
    """`cells[i + offset]` along the last axes, by numpy.pad."""
    kinds = [boundary] * len(offset) if isinstance(boundary, str) else boundary
    for axis, (distance, kind) in enumerate(
        zip(offset, kinds, strict=True), cells.ndim - len(offset)
    ):
        widths = [(abs(distance),) * 2 if i == axis else (0, 0) for i in range(cells.ndim)]
        indices = np.arange(cells.shape[axis]) + abs(distance) + distance
        cells = np.pad(cells, widths, PAD_MODES[kind]).take(indices, axis)
    return cells.astype(np.int64)


def naive_table_step(cells, offsets, table, states, boundary="periodic"):
    labels = sum(neighbour(cells, o, boundary) * states**i for i, o in enumerate(offsets))
    return np.asarray(table)[labels]


def naive_sums_step(cells, kernel, table, boundary="periodic"):
    middle = np.array(kernel.shape) // 2
    terms = (neighbour(cells, i - middle, boundary) * kernel[tuple(i)] for i in np.argwhere(kernel))
    return table[cells, sum(terms)]


def naive_life(cells, steps=1):
    for _ in range(steps):
        rows = cells + np.roll(cells, 1, -2) + np.roll(cells, -1, -2)
        total = rows + np.roll(rows, 1, -1) + np.roll(rows, -1, -1)
        cells = ((total == 3) | (total == 4) & (cells == 1)).astype(np.uint8)
    return cells


GLIDER = grid(""".#.
                 ..#
                 ###""")


def drawn_words(seed, generation, purpose, rows, columns, *, by_planes, half=0):
    """The documented keying of a draw, worked out with the generator alone."""

    def words(*values):
        return tuple((np.atleast_1d(value) & 0xFFFFFFFF).astype(np.uint32) for value in values)

    key = threefry(words(seed, seed >> 32), words(generation, generation >> 32 << 8 | purpose))
    columns, rows = words(*np.broadcast_arrays(columns, rows))
    if not by_planes:
        return threefry(key, (columns, rows))[half].astype(np.int64)
    planes = [plane for n in range(16) for plane in threefry(key, (columns // 32 * 16 + n, rows))]
    bits = [(plane >> columns % 32 & 1).astype(np.int64) for plane in planes]
    return sum(bit << (31 - place) for place, bit in enumerate(bits))
