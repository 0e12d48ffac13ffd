"""Anything that can be drawn as a grid, read a band at a time so that it may be huge."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cagpu.arrays import as_cells, moved_to, window_on
from cagpu.pixels.palettes import colours_of
from cagpu.rules.rule import Rule
from cagpu_backends.dispatch import backend_of
from cagpu_backends.layout import ceil_div
from cagpu_backends.protocol import Array

# Rows and columns of a pixel's square that are averaged. More are smoother, and slower.
_MOST_SAMPLED = 8
_BAND_CELLS = 1 << 24


@dataclass(frozen=True)
class View:
    """Part of a 2-D grid. `rows(start, stop)` gives some of its rows on their device."""

    rows: Callable[[int, int], Array]
    shape: tuple[int, int]
    origin: tuple[int, int]
    rule: Rule | None

    def cells(self) -> np.ndarray:
        return backend_of(cells := self.rows(0, self.shape[0])).to_numpy(cells)

    def count_states(self) -> int:
        """The states of its rule or, without one, those up to its highest cell: two at least."""
        if self.rule:
            return self.rule.states
        height, width = self.shape
        band = max(1, _BAND_CELLS // width)
        tops = range(0, height, band)
        return max(2, *(int(self.rows(top, min(top + band, height)).max()) + 1 for top in tops))

    def picture(self, colours: np.ndarray, most: int) -> np.ndarray:
        """RGB with `most` pixels a side at most: each the mean colour of a square of cells."""
        step = ceil_div(max(self.shape), most)
        if step == 1:
            return colours.take(self.cells(), axis=0)
        height, width = self.shape
        band, spots = step * max(1, _BAND_CELLS // (step * width)), min(step, _MOST_SAMPLED)
        # Every other one is moved along, so that a pattern of period two is not seen in one phase.
        within = np.arange(spots) * step // spots + np.arange(spots) % 2 * (step >= 2 * spots)
        parts = []
        for top in range(0, height, band):
            cells = self.rows(top, min(top + band, height))
            backend = backend_of(cells)
            cells = backend.indexable(cells)
            for axis in (0, 1):
                indices = np.add.outer(np.arange(0, cells.shape[axis], step), within).clip(
                    0, cells.shape[axis] - 1
                )
                cells = cells.take(backend.asarray(indices.ravel()), axis=axis)
            # Three sums of 64 bytes at most fit in two words.
            sums = []
            for table in (
                colours[:, 0].astype(np.uint32) << 16 | colours[:, 1],
                colours[:, 2].astype(np.uint32),
            ):
                values = (
                    backend.asarray(table)
                    .take(cells)
                    .reshape(-1, spots, cells.shape[1])
                    .sum(axis=1, dtype=np.uint32)
                )
                sums.append(
                    backend.to_numpy(
                        values.reshape(len(values), -1, spots).sum(axis=2, dtype=np.uint32)
                    )
                )
            parts.append(np.stack([sums[0] >> 16, sums[0] & 0xFFFF, sums[1]], axis=-1) // spots**2)
        return np.concatenate(parts).astype(np.uint8)


def colours_for(palette: Any, views: Sequence[View]) -> np.ndarray:
    """The colours for a user's `palette=`, such that a state looks the same in all the views."""
    return colours_of(palette, views[0].rule, lambda: max(view.count_states() for view in views))


def view_of(source: Any, window: Any) -> View:
    """View an array of any backend, a Pattern or a Simulation. One row counts as a grid."""
    rule = source.rule if isinstance(getattr(source, "rule", None), Rule) else None
    if hasattr(source, "advance"):
        read, shape, origin = source.window, source.shape, source.origin
    else:
        cells = getattr(source, "cells", source)
        array = (
            cells if isinstance(cells, np.memmap) else moved_to(backend_of(cells), cells, "grid")
        )

        def read(part: Any) -> Array:
            return as_cells(backend := backend_of(array), backend.indexable(array)[part])

        shape = array.shape
        origin = (0, 0)
    if len(shape) not in (1, 2):
        raise ValueError(
            f"The grid has shape {shape}. Pick one grid of a batch, or use `gallery`, `slices` or "
            "`animation`."
        )
    *down, across = window_on(shape, window)
    if not down:
        return View(
            lambda *_: read((across,))[None],
            (1, across.stop - across.start),
            (0, origin[-1] + across.start),
            rule,
        )
    top, size = down[0].start, (down[0].stop - down[0].start, across.stop - across.start)
    return View(
        lambda a, b: read((slice(top + a, top + b), across)),
        size,
        (origin[-2] + top, origin[-1] + across.start),
        rule,
    )
