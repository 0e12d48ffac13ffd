"""Anything that can be drawn as a grid, read a band at a time so that it may be huge."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cagpu.arrays import as_cells, computed, moved_to, to_numpy, window_on
from cagpu.pixels.palettes import colours_of
from cagpu.rules.rule import Rule
from cagpu.windows import corner_of, shape_of
from cagpu_backends.dispatch import backend_of
from cagpu_backends.layout import ceil_div
from cagpu_backends.operations import moved
from cagpu_backends.protocol import Array, Window

# Rows and columns of a pixel's square that are averaged. More are smoother, and slower.
_MOST_SAMPLED = 8
_BAND_CELLS = 1 << 24


@dataclass(frozen=True, kw_only=True)
class View:
    """Part of a 2-D grid. `rows(start, stop)` gives some of its rows on their device."""

    rows: Callable[[int, int], Array]
    shape: tuple[int, ...]
    origin: tuple[int, ...]
    rule: Rule | None

    def cells(self) -> np.ndarray:
        """All the cells, on the host."""
        return to_numpy(self.rows(0, self.shape[0]))

    def count_states(self) -> int:
        """The states of its rule or, without one, those up to its highest cell: two at least."""
        if self.rule:
            return self.rule.states
        height, width = self.shape
        band = max(1, _BAND_CELLS // width)
        tops = range(0, height, band)
        bands = (self.rows(top, min(top + band, height)) for top in tops)
        return max(2, max(map(_highest, bands)) + 1)

    def picture(self, colours: np.ndarray, most: int) -> np.ndarray:
        """RGB with `most` pixels a side at most: each the mean colour of a square of cells."""
        step = ceil_div(max(self.shape), most)
        if step == 1:
            return colours.take(self.cells(), axis=0)
        height, width = self.shape
        band = step * max(1, _BAND_CELLS // (step * width))
        bands = (self.rows(top, min(top + band, height)) for top in range(0, height, band))
        return np.concatenate([_mean_colours(cells, colours, step) for cells in bands])


def _highest(cells: Array) -> int:
    with backend_of(cells).active():
        return int(cells.max())


def _mean_colours(cells: Array, colours: np.ndarray, side: int) -> np.ndarray:
    """The RGB of each square of cells with some `side`, from a sample of its rows and columns."""
    backend, count = backend_of(cells), min(side, _MOST_SAMPLED)
    sampled = np.arange(count) * side // count
    if side >= 2 * count:  # so that a pattern of period two is not seen in one phase
        sampled[1::2] += 1

    def sums_of(table: np.ndarray) -> np.ndarray:
        values = backend.asarray(table).take(cells)
        columns = values.reshape(-1, count, cells.shape[1]).sum(axis=1, dtype=np.uint32)
        squares = columns.reshape(len(columns), -1, count).sum(axis=2, dtype=np.uint32)
        return backend.to_numpy(squares)

    red, green, blue = colours.T.astype(np.uint32)
    with backend.active():
        cells = backend.indexable(cells)
        for axis, length in enumerate(cells.shape):
            indices = np.add.outer(np.arange(0, length, side), sampled).clip(0, length - 1)
            cells = cells.take(backend.asarray(indices.ravel()), axis=axis)
        # A sum of 64 bytes fits in half a word, so red and green are added up together.
        red_and_green = sums_of((red << 16) | green)
        blues = sums_of(blue)
    sums = np.stack([red_and_green >> 16, red_and_green & 0xFFFF, blues], axis=-1)
    return (sums // count**2).astype(np.uint8)


def colours_for(palette: Any, views: Sequence[View]) -> np.ndarray:
    """The colours for a user's `palette=`, such that a state looks the same in all the views."""
    return colours_of(palette, views[0].rule, lambda: max(view.count_states() for view in views))


def view_of(source: Any, window: Any) -> View:
    """View an array of any backend, a Pattern or a Simulation. One row counts as a grid."""
    read, shape, origin = _reader_of(source)
    if len(shape) not in (1, 2):
        raise ValueError(
            f"The grid has shape {shape}. Pick one grid of a batch, or use `gallery`, `slices` or "
            "`animation`."
        )
    box = window_on(shape, window)

    def rows(start: int, stop: int) -> Array:
        if len(shape) == 1:
            return read(box)[None]
        down, across = box
        return read((slice(down.start + start, down.start + stop), across))

    rule = getattr(source, "rule", None)
    return View(
        rows=rows,
        shape=(1, *shape_of(box))[-2:],
        origin=(0, *moved(origin[-len(box) :], corner_of(box)))[-2:],
        rule=rule if isinstance(rule, Rule) else None,
    )


def _reader_of(source: Any) -> tuple[Callable[[Window], Array], tuple[int, ...], tuple[int, ...]]:
    """A function that gives the states in a window, with the source's shape and origin."""
    if hasattr(source, "advance"):  # a Simulation
        return lambda window: computed(source.window(window)), source.shape, source.origin
    cells = getattr(source, "cells", source)
    backend = backend_of(cells)
    if not isinstance(cells, np.memmap):  # which stays on disk
        cells = backend.indexable(moved_to(backend, cells, "grid"))
    return lambda window: as_cells(backend, cells[window]), cells.shape, (0,) * cells.ndim
