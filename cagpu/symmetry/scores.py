"""Scores: 1 for exact symmetry, and 0 for what chance gives."""

import copy
import math
from typing import Any, NamedTuple

import numpy as np

from cagpu.arrays import as_cells, check_int
from cagpu.counting import tally_states
from cagpu.symmetry import boxes, matches
from cagpu.symmetry.maps import Map, maps_of, swaps_axes
from cagpu_backends.dispatch import backend_of
from cagpu_backends.memory import require_memory
from cagpu_backends.protocol import Array


class _Comparison(NamedTuple):
    """What a map compares about each centre. The arrays broadcast to `[grid, *centres]`."""

    cells: Array
    moving_cells: Array
    """Those that are not their own image."""
    chance: Array
    """How often a random one of the cells equals a random one of the images."""


class Scorer:
    """Scores the centres of some grids under one symmetry. Use it inside `backend.precise()`.

    The arguments are those of `symmetry_map`. Methods take doubled centres as `rows` and `columns`
    that broadcast to a matrix, and return arrays `[grid, *matrix]`.

    Attributes
    ----------
    batch, shape
        The leading axes of the grid that was given, and its rows and columns.
    grids : array of shape (grids, rows, columns)
    tally : array of shape (grids, states)
        The cells in each state.
    chance : array of shape (grids,)
        How often two cells that are drawn at random from a whole grid are equal.
    """

    def __init__(
        self, grid: Any, symmetry: str, radius: int | None = None, boundary: str = "periodic"
    ) -> None:
        self.backend = backend_of(grid)
        self.symmetry = symmetry
        self.maps = maps_of(symmetry)
        self.radius = None if radius is None else check_int("radius", radius, 1)
        if boundary not in ("periodic", "open"):
            raise ValueError(
                f"boundary is {boundary!r}; choose 'periodic', or 'open' for a picture."
            )
        self.periodic = boundary == "periodic"

        cells = as_cells(self.backend, grid)
        if cells.ndim < 2:
            raise ValueError(f"grid has shape {cells.shape}; symmetry needs rows and columns.")
        self.batch = cells.shape[:-2]
        self.shape = cells.shape[-2:]
        self._require_maps_to_fit()
        bytes_per_cell = 24 if self.is_whole_torus else 400
        require_memory(
            self.backend,
            cells.size * bytes_per_cell,
            f"The symmetry of shape {cells.shape}",
            "Crop it, or pass fewer grids.",
        )
        self.grids = cells.reshape(-1, *self.shape)
        self.tally = tally_states(self.backend, self.grids)
        self.chance = np.square(self.tally / math.prod(self.shape)).sum(axis=1)

        self._offsets = None
        self._margin = 0
        if self.radius:
            self._offsets = boxes.window_offsets(self.shape, self.radius, self.periodic)
            self._margin = boxes.margin_for(self._offsets)
        self._padded = self.grids
        if not self.is_whole_torus:
            self._padded = matches.with_margin(
                self.backend, self.grids, self._margin, self.periodic
            )
        self._match_tables: dict[Map, Array] = {}

    @property
    def is_whole_torus(self) -> bool:
        """Whether every centre compares all cells."""
        return self.periodic and self.radius is None

    def select(self, member: int) -> "Scorer":
        """The scorer of one of the grids. Matches are still counted once, for all together."""
        if len(self.grids) == 1:
            return self
        own = slice(member, member + 1)
        one = copy.copy(self)
        one.grids = self.grids[own]
        one.tally = self.tally[own]
        one.chance = self.chance[own]
        one._padded = self._padded[own]
        one._match_tables = {map_: self._match_table(map_)[own] for map_ in self.maps}
        return one

    def scores(self, rows: np.ndarray, columns: np.ndarray) -> Array:
        """The scores of some centres, with NaN for those that have none."""
        return self._scores_and_evidence(rows, columns)[0]

    def ranks(self, rows: np.ndarray, columns: np.ndarray) -> Array:
        """Numbers that put centres in order, the best highest, with NaN for some without a score.

        On a whole torus they are the counts of matches, summed over the maps.
        """
        if self.is_whole_torus:
            first, *others = (self._matches(map_, rows, columns) for map_ in self.maps)
            return sum(others, first)
        xp = self.backend.xp
        scores, evidence = self._scores_and_evidence(rows, columns)
        return scores * xp.sqrt(xp.maximum(evidence, 0))

    def _require_maps_to_fit(self) -> None:
        height, width = self.shape
        wraps_round = self.radius is None or 2 * self.radius >= min(height, width)
        if self.periodic and wraps_round and swaps_axes(self.symmetry) and height != width:
            raise ValueError(
                f"{self.symmetry!r} takes rows to columns, so it does not fit a torus of shape "
                f"{self.shape}. Use a square one, or find_symmetry with boundary='open' or a "
                "smaller radius."
            )

    def _scores_and_evidence(self, rows: np.ndarray, columns: np.ndarray) -> tuple[Array, Array]:
        """Both as means over the maps. Evidence is the mismatches that chance would give."""
        xp = self.backend.xp
        scores, evidence = [], []
        for map_ in self.maps:
            cells, moving_cells, chance = self._comparison(map_, rows, columns)
            has_score = (chance < 1) & (cells > 0)
            if swaps_axes(self.symmetry):  # about other centres, cells would land between cells
                has_score = has_score & self.backend.asarray((rows + columns) % 2 == 0)
            above_chance = self._matches(map_, rows, columns) / xp.maximum(cells, 1) - chance
            scores.append(above_chance / xp.where(has_score, 1 - chance, np.nan))
            evidence.append(moving_cells * (1 - chance))
        return _mean(scores), _mean(evidence)

    def _matches(self, map_: Map, rows: np.ndarray, columns: np.ndarray) -> Array:
        """How many compared cells equal their image."""
        table = self._match_table(map_)
        if not self.radius:
            rows, columns = map_.shift(rows, columns)
        _, height, width = table.shape
        return boxes.entries_at(self.backend, table, rows % height, columns % width)

    def _match_table(self, map_: Map) -> Array:
        """All counts of matches: by doubled centre with a radius, and otherwise by shift."""
        if map_ in self._match_tables:
            return self._match_tables[map_]
        backend = self.backend
        if self._offsets:
            table = matches.count_in_windows(
                backend, self._padded, self._margin, map_, self._offsets
            )
        else:
            size = self.shape if self.periodic else _unwrapped_size(self.shape, map_)
            table = matches.count_by_shift(backend, self.grids, self.tally, map_, size)
        self._match_tables[map_] = table
        return table

    def _comparison(self, map_: Map, rows: np.ndarray, columns: np.ndarray) -> _Comparison:
        backend = self.backend
        if self.is_whole_torus:
            # The evidence is not used here, so the few fixed cells are not worked out.
            cells = backend.asarray(np.array(math.prod(self.shape)))
            return _Comparison(cells, cells, backend.asarray(self.chance[:, None, None]))
        centres = backend.asarray(rows), backend.asarray(columns)
        box, images = boxes.compared_boxes(
            backend, map_, centres, shape=self.shape, offsets=self._offsets, periodic=self.periodic
        )
        cells = box.area
        # Any other map takes its box onto itself.
        box_may_move = map_.swaps and not self.periodic
        equal_pairs = self._equal_pairs(box, images if box_may_move else box, cells)
        return _Comparison(
            cells=cells,
            moving_cells=cells - boxes.fixed_cells(backend, map_, centres, box),
            chance=equal_pairs / backend.xp.maximum(cells, 1) ** 2,
        )

    def _equal_pairs(self, box: boxes.Box, images: boxes.Box, area: Array) -> Array:
        """The ways to take a cell from each of two boxes of one area, both in the same state."""
        backend, margin = self.backend, self._margin
        pairs = 0
        # The first state is not counted: it has the cells that the others leave.
        left_in_box = left_in_images = area
        for state in np.flatnonzero(self.tally.any(axis=0)).tolist()[1:]:
            table = boxes.summed_areas(backend, self._padded == state)
            in_box = boxes.sum_in_box(backend, table, box, margin)
            left_in_box = left_in_box - in_box
            if images is box:
                in_images, left_in_images = in_box, left_in_box
            else:
                in_images = boxes.sum_in_box(backend, table, images, margin)
                left_in_images = left_in_images - in_images
            pairs += in_box * in_images
        return pairs + left_in_box * left_in_images


def _unwrapped_size(shape: tuple[int, int], map_: Map) -> tuple[int, int]:
    """A fast size of transform, at which a picture does not meet its image round the back."""
    from scipy.fft import next_fast_len

    height, width = shape
    image_height, image_width = (width, height) if map_.swaps else (height, width)
    return (
        next_fast_len(height + image_height, real=True),
        next_fast_len(width + image_width, real=True),
    )


def _mean(arrays: list[Array]) -> Array:
    """The mean of some arrays, without a copy if there is one."""
    first, *others = arrays
    return sum(others, first) / len(arrays) if others else first
