"""The exact answer for every centre."""

from typing import Any

import numpy as np

from cagpu.arrays import as_cells, check_int, handed_back, to_numpy
from cagpu.patterns.pattern import cropped
from cagpu.symmetry.centres import nest_like_batch, score_centres
from cagpu.symmetry.maps import MAPS, MIRRORS, Map, representatives
from cagpu.symmetry.scores import Scorer
from cagpu_backends.dispatch import backend_of
from cagpu_backends.protocol import Array
from cagpu_backends.tensors import tensor_device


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
    array of shape (..., 2 * rows, 2 * columns), of the kind of `grid`
        It is indexed by twice the position.
    """
    backend = backend_of(grid)
    with backend.active():
        scorer = Scorer(grid, symmetry, radius, boundary)
        usual_float = backend.asarray(np.zeros(1)).dtype  # JAX's has 32 bits
        with backend.precise():
            scores = scorer.scores(*_all_centres(scorer.shape)).astype(usual_float, copy=False)
            scores = scores.reshape(*scorer.batch, 2 * scorer.shape[0], -1)
        return handed_back(scores, tensor_device(grid))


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
    or a crop, scores rank by the evidence behind them.

    Parameters
    ----------
    grid : array of shape (..., rows, columns)
    symmetry, radius, boundary
        As in `symmetry_map`.
    top : int
        The most centres to list for each grid.

    Returns
    -------
    list
        Best first, and empty for a uniform grid. A batch gives nested lists.

    Examples
    --------
    >>> find_symmetry(np.pad([[1, 2], [2, 1]], [(3, 6), (1, 4)]), top=1)
    [<point at (3.5, 1.5), score 1.000>]
    """
    backend = backend_of(grid)
    top = check_int("top", top, 1)
    with backend.active():
        scorer = Scorer(grid, symmetry, radius, boundary)
        if radius:
            rows, columns = _all_centres(scorer.shape)
        else:
            rows, columns = representatives(symmetry, scorer.shape, scorer.periodic)
        results = []
        with backend.precise():
            for member, ranks in enumerate(scorer.ranks(rows, columns)):
                best = np.unravel_index(_greatest(backend.to_numpy(ranks), top), ranks.shape)
                best_rows = np.broadcast_to(rows, ranks.shape)[best]
                best_columns = np.broadcast_to(columns, ranks.shape)[best]
                results.append(score_centres(scorer, member, best_rows, best_columns))
    return nest_like_batch(results, scorer.batch)


def _all_centres(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Every doubled centre, as a column of rows and a row of columns."""
    height, width = shape
    return np.arange(2 * height)[:, None], np.arange(2 * width)[None, :]


def _greatest(ranks: np.ndarray, count: int) -> np.ndarray:
    """The flat indices of the greatest entries of a matrix, the first of equal ones first."""
    # The best of so many rows already bound the answer, which saves sorting the rest.
    row_bests = np.nan_to_num(np.fmax.reduce(ranks, axis=1), nan=-np.inf)
    bound = np.sort(row_bests)[-count] if count <= len(row_bests) else -np.inf
    candidates = np.flatnonzero(ranks >= bound)
    order = np.argsort(-ranks.ravel()[candidates], kind="stable")
    return candidates[order[:count]]


def symmetry_group(grid: Any, *, boundary: str = "open") -> Any:
    """Name the exact symmetries of a pattern about one centre.

    Parameters
    ----------
    grid : array of shape (..., rows, columns)
    boundary : {"open", "periodic"}
        With "open" the pattern is the box around its non-zero cells; with "periodic" it is the
        whole torus, about its best centre.

    Returns
    -------
    str, or for a batch a NumPy array of them
        "C1" is no symmetry, "C2" a half turn, "C4" a quarter turn, "D1" one mirror, "D2" two, and
        "D4" four.

    Examples
    --------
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

    # For each map, whether it holds about the middle of the box, or about each centre of the torus.
    holds: dict[str, Any]
    if boundary == "open" or cells.min() == cells.max():  # a uniform torus has no scores
        box = cropped(cells)[0]
        holds = {name: _equals_its_image(box, map_) for name, map_ in MAPS.items()}
    else:
        holds = {name: _exact_centres(cells, name) for name in MAPS}

    mirrors = int(np.max(sum(holds[name] for name in MIRRORS)))
    if mirrors < 4 and np.count_nonzero(holds["quarter_turn"]):
        return "C4"
    if mirrors:
        return f"D{mirrors}"
    return "C2" if np.count_nonzero(holds["point"]) else "C1"


def _equals_its_image(box: np.ndarray, map_: Map) -> bool:
    row_sign, column_sign = map_.signs
    swapped = box.T if map_.swaps else box
    image = swapped[::row_sign, ::column_sign]
    # Most boxes differ from an image in their first row already.
    return box[0].tobytes() == image[0].tobytes() and np.array_equal(box, image)


def _exact_centres(torus: np.ndarray, name: str) -> np.ndarray | bool:
    """Flag the doubled centres about which a map holds. False if it does not fit the torus."""
    height, width = torus.shape
    if MAPS[name].swaps and height != width:
        return False
    return symmetry_map(torus, name) > 1 - 1e-9
