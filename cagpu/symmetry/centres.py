"""Centres as results: scored, and placed in the middle of what they make symmetric."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cagpu.symmetry.maps import Map, aliases
from cagpu.symmetry.scores import Scorer
from cagpu_backends.protocol import Array, Backend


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
    backend = scorer.backend
    grid = scorer.grids[0]
    foreground = grid != int(scorer.tally[0].argmax())
    by_map = [_Images(backend, grid, map_, scorer.periodic) for map_ in scorer.maps]
    moved = []
    for centre in centres:
        kept = [((grid == images.about(centre)) & foreground).view(np.uint8) for images in by_map]
        moved.append(_nearest_alias(scorer, centre, kept))
    return moved


def _nearest_alias(scorer: Scorer, centre: tuple[int, int], kept: list[Array]) -> tuple[int, int]:
    """The alias of a centre with the least sum of squared distances to the 1s of some grids.

    Of equally near ones it is the first, by row and then by column.
    """
    choices = aliases(scorer.symmetry, scorer.shape, scorer.periodic, centre)
    rows, columns = choices.T
    costs = _squared_distances(scorer, kept, 0, rows) + _squared_distances(scorer, kept, 1, columns)
    row, column = choices[np.lexsort((columns, rows, costs))[0]].tolist()
    return row, column


def _squared_distances(
    scorer: Scorer, kept: list[Array], axis: int, coordinates: np.ndarray
) -> np.ndarray:
    """For each doubled coordinate on one axis, the sum of squared distances along it to the 1s."""
    length = scorer.shape[axis]
    other_axis = 1 - axis
    narrowest = np.min_scalar_type(scorer.shape[other_axis])  # narrow sums are the fast ones
    cells_by_index = np.zeros(length, np.int64)
    for flags in kept:
        cells_by_index += scorer.backend.to_numpy(flags.sum(axis=other_axis, dtype=narrowest))

    # The square of every doubled distance is worked out once; a coordinate takes a slice of them.
    distances = np.abs(np.arange(-2 * length, 2 * length))
    if scorer.periodic:
        distances = np.minimum(distances, 2 * length - distances)
    squares = np.square(distances)
    distinct, inverse = np.unique(coordinates, return_inverse=True)
    sums = [cells_by_index @ squares[2 * length - each :: 2][:length] for each in distinct]
    return np.array(sums)[inverse]


class _Images:
    """The state of each cell's image under one map, for one centre after another."""

    def __init__(self, backend: Backend, grid: Array, map_: Map, periodic: bool) -> None:
        self._backend = backend
        self._map = map_
        self._shape = grid.shape
        self._periodic = periodic
        if periodic:
            negated = tuple(axis for axis, sign in enumerate(map_.signs) if sign < 0)
            self._source = backend.xp.flip(grid, negated).copy()
        else:
            self._source = backend.xp.pad(grid.astype(np.int16), 1, constant_values=-1)

    def about(self, centre: tuple[int, int]) -> Array:
        """The states about a doubled centre, with -1 where an image is outside a picture."""
        shifts = self._map.shift(*centre)
        images = self._roll(shifts) if self._periodic else self._gather(shifts)
        return images.T if self._map.swaps else images

    def _roll(self, shifts: tuple[int, int]) -> Array:
        """Bring the cell `sign * i + shift` to index `i` of each axis, from the flipped grid."""
        by_axis = zip(self._map.signs, shifts, strict=True)
        rolls = tuple(shift + 1 if sign < 0 else -shift for sign, shift in by_axis)
        return self._backend.xp.roll(self._source, rolls, (0, 1))

    def _gather(self, shifts: tuple[int, int]) -> Array:
        """The same from the grid with a border, which stands for all that lies outside."""
        lengths = self._shape[::-1] if self._map.swaps else self._shape
        images = self._source
        for axis in (0, 1):
            indices = self._map.signs[axis] * np.arange(lengths[axis]) + shifts[axis]
            with_border = indices.clip(-1, self._shape[axis]) + 1
            images = images.take(self._backend.asarray(with_border), axis=axis)
        return images
