"""Centres as results: scored, and placed in the middle of what they make symmetric."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cagpu.symmetry.maps import Map, aliases
from cagpu.symmetry.scores import Scorer
from cagpu_backends.protocol import Array, Backend

# The images about several centres are compared as one stack, of which so many make a chunk.
# A larger stack saves calls, and leaves the cache.
_STACKS_PER_CHUNK = 128


@dataclass(frozen=True)
class Centre:
    """A centre of symmetry. For a mirror it is a point on the line.

    Attributes
    ----------
    position : (row, column), each whole or half
    score : float
        1 for exact symmetry, and 0 for what chance gives.
    symmetry : str
        The kind that was sought, such as "point".
    agents : int or None
        After a diffusion search, the agents that are active there.
    """

    position: tuple[float, float]
    score: float
    symmetry: str
    agents: int | None = None

    def __repr__(self) -> str:
        agents = "" if self.agents is None else f", {self.agents} agents"
        row, column = self.position
        return f"<{self.symmetry} at ({row:g}, {column:g}), score {self.score:.3f}{agents}>"


class Centres(list[Centre]):
    """A list, best first, that says why it is empty."""

    def __repr__(self) -> str:
        if not self:
            return "[]  # no centre: a uniform grid has none, and no agent is at one"
        return super().__repr__()


def score_centres(
    scorer: Scorer,
    member: int,
    rows: np.ndarray,
    columns: np.ndarray,
    agents: Sequence[int] | None = None,
) -> Centres:
    """Make results of a list of doubled centres of one grid, leaving out those without a score."""
    if not len(rows):
        return Centres()
    scorer = scorer.select(member)
    scores = scorer.backend.to_numpy(scorer.scores(rows[:, None], columns[:, None]))
    doubled = list(zip(rows.tolist(), columns.tolist(), strict=True))
    if not scorer.radius:  # with a window, no two centres compare the same cells
        doubled = _most_central_aliases(scorer, doubled)

    centres = Centres()
    for index, score in enumerate(scores.ravel().tolist()):
        if not np.isnan(score):
            row, column = doubled[index]
            agents_there = None if agents is None else agents[index]
            centres.append(Centre((row / 2, column / 2), score, scorer.symmetry, agents_there))
    return centres


def nest_like_batch(results: list[Centres], batch: tuple[int, ...]) -> Centres | list:
    """Arrange a result for each grid as nested lists with the shape of the batch."""
    if not batch:
        return results[0]
    size = len(results) // batch[0]
    starts = range(0, len(results), size)
    return [nest_like_batch(results[start : start + size], batch[1:]) for start in starts]


def _most_central_aliases(scorer: Scorer, centres: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Move each doubled centre of one grid to the middle of the foreground that its map keeps."""
    by_row, by_column = _count_kept(scorer, np.array(centres))
    return [_nearest_alias(scorer, *each) for each in zip(centres, by_row, by_column, strict=True)]


def _count_kept(scorer: Scorer, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The foreground cells that equal their image, as `[centre, row]` and `[centre, column]`.

    `centres` are doubled, and of shape (n, 2). The counts are summed over the maps.
    """
    backend = scorer.backend
    xp = backend.xp
    height, width = scorer.shape
    grid = scorer.grids[0]
    foreground = grid != int(scorer.tally[0].argmax())
    narrowest = np.min_scalar_type(max(height, width))  # narrow sums are the fast ones
    at_once = max(1, backend.chunk_cells // _STACKS_PER_CHUNK // grid.size)

    parts = []
    for map_ in scorer.maps:
        negated = tuple(axis for axis, sign in enumerate(map_.signs) if sign < 0)
        flipped = xp.flip(grid, negated).astype(np.uint8 if scorer.periodic else np.int16)
        for start in range(0, len(centres), at_once):
            some = centres[start : start + at_once]
            images = _images(backend, flipped, map_, some, periodic=scorer.periodic)
            stacked = xp.stack(images) if len(images) > 1 else images[0][None]
            kept = ((stacked == grid) & foreground).view(np.uint8)
            sums = [kept.sum(axis=axis, dtype=narrowest) for axis in (2, 1)]
            parts.append(xp.concatenate(sums, axis=1))
    by_map = backend.to_numpy(xp.concatenate(parts)).reshape(-1, len(centres), height + width)
    counts = by_map.sum(axis=0, dtype=np.int64)
    return counts[:, :height], counts[:, height:]


def _images(
    backend: Backend, flipped: Array, map_: Map, centres: np.ndarray, *, periodic: bool
) -> list[Array]:
    """For each doubled centre, the state of each cell's image; -1 for one outside a picture.

    Each is a window on the grid, `flipped` along the axes that the map negates.
    """
    shape = np.array(flipped.shape)
    # Along an axis, index `i` of a window is to hold the cell `sign * i + shift`.
    shifts = np.column_stack(map_.shift(*centres.T))
    corners = np.where(np.array(map_.signs) < 0, shape - 1 - shifts, shifts)
    if periodic:
        windows = _windows_on_torus(backend, flipped, corners % shape)
    else:
        size = flipped.shape[::-1] if map_.swaps else flipped.shape
        before = np.maximum(-corners.min(axis=0), 0)
        after = np.maximum(corners.max(axis=0) + size - shape, 0)
        margins = np.column_stack([before, after]).tolist()
        surrounded = backend.xp.pad(flipped, margins, constant_values=-1)
        windows = _windows(surrounded, corners + before, size)
    return [window.T for window in windows] if map_.swaps else windows


def _windows_on_torus(backend: Backend, grid: Array, corners: np.ndarray) -> list[Array]:
    """A torus as it is seen from each of some corners. Many share one array of four copies."""
    if len(corners) <= 4:
        return [backend.xp.roll(grid, (-top, -left), (0, 1)) for top, left in corners.tolist()]
    return _windows(backend.xp.tile(grid, (2, 2)), corners, grid.shape)


def _windows(array: Array, corners: np.ndarray, size: tuple[int, ...]) -> list[Array]:
    height, width = size
    return [array[top : top + height, left : left + width] for top, left in corners.tolist()]


def _nearest_alias(
    scorer: Scorer, centre: tuple[int, int], by_row: np.ndarray, by_column: np.ndarray
) -> tuple[int, int]:
    """The alias of a centre with the least sum of squared distances to some cells.

    Those are given as counts for each row and for each column. Of equally near aliases it is the
    first, by row and then by column.
    """
    choices = aliases(scorer.symmetry, scorer.shape, scorer.periodic, centre)
    rows, columns = choices.T
    costs = _squared_distances(by_row, rows, scorer.periodic)
    costs += _squared_distances(by_column, columns, scorer.periodic)
    row, column = choices[np.lexsort((columns, rows, costs))[0]].tolist()
    return row, column


def _squared_distances(
    cells_by_index: np.ndarray, coordinates: np.ndarray, periodic: bool
) -> np.ndarray:
    """For each doubled coordinate on one axis, the sum of squared distances along it to cells."""
    length = len(cells_by_index)
    # The square of every doubled distance is worked out once; a coordinate takes a slice of them.
    distances = np.abs(np.arange(-2 * length, 2 * length))
    if periodic:
        distances = np.minimum(distances, 2 * length - distances)
    squares = np.square(distances)
    distinct, inverse = np.unique(coordinates, return_inverse=True)
    sums = [cells_by_index @ squares[2 * length - each :: 2][:length] for each in distinct]
    return np.array(sums)[inverse]
