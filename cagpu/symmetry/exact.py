"""The exact answer for every centre."""

from typing import Any

import numpy as np

from cagpu.arrays import as_cells, check_int, to_numpy
from cagpu.patterns.pattern import cropped
from cagpu.symmetry.centres import Centre, Centres, nested, placed
from cagpu.symmetry.maps import MAPS, MIRRORS, representatives, turns
from cagpu.symmetry.scores import Scorer
from cagpu_backends.dispatch import backend_of
from cagpu_backends.protocol import Array


def symmetry_map(
    grid: Any, symmetry: str = "point", *, radius: int | None = None, boundary: str = "periodic"
) -> Array:
    """Score every centre: 1 for exact symmetry, 0 for what chance gives, and NaN for no answer.

    Parameters
    ----------
    grid : array of shape (..., rows, columns)
    symmetry : str
        "point", "quarter_turn", "horizontal" (that is the mirror line), "vertical", "diagonal"
        (down and to the right), "antidiagonal", or "four_axes" for the mean of the four mirrors.
    radius : int, optional
        Compare only the cells this near to the centre along both axes.
    boundary : {"periodic", "open"}
        "open" is for a picture whose surroundings are unknown.

    Returns
    -------
    array of shape (..., 2 * rows, 2 * columns), indexed by twice the position
    """
    backend = backend_of(grid)
    with backend.active():
        scorer, kind = Scorer(grid, symmetry, radius, boundary), backend.asarray(np.zeros(1)).dtype
        rows, columns = np.ogrid[: 2 * scorer.shape[0], : 2 * scorer.shape[1]]
        with backend.precise():
            return (
                scorer.scores(rows, columns)[0]
                .astype(kind, copy=False)
                .reshape(*scorer.batch, rows.size, -1)
            )


def find_symmetry(
    grid: Any,
    symmetry: str = "point",
    *,
    radius: int | None = None,
    boundary: str = "periodic",
    top: int = 5,
) -> Any:
    """List the best `top` centres, each with `position` and `score`. See `symmetry_map`.

    Without a radius, each map is listed once, in the middle of the cells that it keeps. In a window
    or a crop, scores rank by the evidence behind them. A uniform grid gives an empty list, and a
    batch gives nested lists.

    Examples
    --------
    >>> find_symmetry(np.pad([[1, 2], [2, 1]], [(3, 6), (1, 4)]), top=1)
    [<point at (3.5, 1.5), score 1.000>]
    """
    backend, top, found = backend_of(grid), check_int("top", top, 1), []
    with backend.active():
        scorer = Scorer(grid, symmetry, radius, boundary)
        height, width = scorer.shape
        every = (
            np.ogrid[: 2 * height, : 2 * width]
            if radius
            else representatives(symmetry, scorer.shape, scorer.periodic)
        )
        with backend.precise():
            for member, ranks in enumerate(scorer.ranks(*every)):
                best = np.unravel_index(_greatest(backend.to_numpy(ranks), top), ranks.shape)
                rows, columns = (np.broadcast_to(each, ranks.shape)[best] for each in every)
                found.append(scored_centres(scorer, member, rows, columns))
    return nested(found, scorer.batch)


def scored_centres(
    scorer: Scorer, member: int, rows: np.ndarray, columns: np.ndarray, agents: Any = None
) -> Centres:
    """Make results of some doubled centres, leaving out those that have no score."""
    if not len(rows):
        return Centres()
    scores = (
        scorer.backend.to_numpy(scorer.only(member).scores(rows[:, None], columns[:, None])[0])
        .ravel()
        .tolist()
    )
    places = placed(scorer, member, list(zip(rows.tolist(), columns.tolist(), strict=True)))
    return Centres(
        Centre(place, score, scorer.symmetry, agents and agents[i])
        for i, (place, score) in enumerate(zip(places, scores, strict=True))
        if not np.isnan(score)
    )


def _greatest(ranks: np.ndarray, count: int) -> np.ndarray:
    """The flat indices of the greatest entries of a matrix, the first of equal ones first."""
    # The best of so many rows already bound the answer, which saves sorting the rest.
    bests = np.sort(np.nan_to_num(np.fmax.reduce(ranks, axis=1), nan=-np.inf))
    chosen = np.flatnonzero(ranks >= (bests[-count] if count <= len(bests) else -np.inf))
    return chosen[np.argsort(-ranks.ravel()[chosen], kind="stable")[:count]]


def symmetry_group(grid: Any, *, boundary: str = "open") -> Any:
    """Name the exact symmetries of a pattern about one centre.

    "C1" is none, "C2" a half turn, "C4" a quarter turn, "D1" one mirror, "D2" two, and "D4" four.
    With "open" the pattern is the box around its non-zero cells; with "periodic" it is the whole
    torus, about its best centre. A batch gives an array of names.

    >>> symmetry_group([[0, 1, 0], [1, 1, 1]])
    'D1'
    """
    cells = to_numpy(as_cells(backend_of(grid), grid))
    if cells.ndim < 2 or boundary not in ("open", "periodic"):
        raise ValueError(
            f"Give rows and columns, and 'open' or 'periodic', not shape {cells.shape} and "
            f"{boundary!r}."
        )
    if cells.ndim > 2:
        return np.array([symmetry_group(each, boundary=boundary) for each in cells])
    if boundary == "open" or cells.min() == cells.max():
        box = cropped(cells)[0]
        holds = {
            name: np.array_equal(box, (box.T if m.swaps else box)[:: m.signs[0], :: m.signs[1]])
            for name, m in MAPS.items()
        }
    else:
        fits = cells.shape[0] == cells.shape[1]
        holds = {
            name: (fits or not turns(name)) and symmetry_map(cells, name) > 1 - 1e-9
            for name in MAPS
        }
    mirrors = int(np.max(sum(holds[name] for name in MIRRORS)))
    if mirrors == 4 or not np.any(holds["quarter_turn"]):
        return f"D{mirrors}" if mirrors else "C2" if np.any(holds["point"]) else "C1"
    return "C4"
