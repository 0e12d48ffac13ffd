"""Measures of grids. Blocks and neighbours wrap round, and information is in bits."""

import zlib
from itertools import product
from typing import Any

import numpy as np

from cagpu.arrays import check_int
from cagpu.measures.batches import Batch
from cagpu.rules.checks import checked_offsets
from cagpu.symmetry.maps import representatives
from cagpu.symmetry.scores import Scorer
from cagpu.windows import live_spans
from cagpu_backends.protocol import Array


def population(grid: Any, *, ndim: int | None = None) -> Any:
    """The number of cells that are not 0.

    Parameters
    ----------
    grid : array of shape (*batch, *space)
    ndim : int, optional
        The axes of space. By default they are the last two, or the only one.

    Returns
    -------
    int, or array of shape `batch`
    """
    with Batch(grid, ndim) as batch:
        return batch.result(batch.count(batch.cells != 0))


def density(grid: Any, *, ndim: int | None = None) -> Any:
    """The share of cells that are not 0.

    Parameters
    ----------
    grid : array of shape (*batch, *space)
    ndim : int, optional
        The axes of space. By default they are the last two, or the only one.

    Returns
    -------
    float, or array of shape `batch`
    """
    with Batch(grid, ndim) as batch:
        return batch.result(batch.count(batch.cells != 0) / batch.size)


def activity(before: Any, after: Any, *, ndim: int | None = None) -> Any:
    """The share of cells that differ between two grids.

    Parameters
    ----------
    before, after : arrays of shape (*batch, *space)
    ndim : int, optional
        The axes of space. By default they are the last two, or the only one.

    Returns
    -------
    float, or array of shape `batch`
    """
    with Batch(before, ndim) as batch:
        return batch.result(batch.count(batch.cells != batch.like(after)) / batch.size)


def entropy(grid: Any, *, ndim: int | None = None) -> Any:
    """The entropy of a cell's state.

    Parameters
    ----------
    grid : array of shape (*batch, *space)
    ndim : int, optional
        The axes of space. By default they are the last two, or the only one.

    Returns
    -------
    float, or array of shape `batch`

    Examples
    --------
    >>> entropy([0, 0, 1, 2])
    1.5
    """
    with Batch(grid, ndim) as batch:
        return batch.result(batch.entropy(batch.cells))


def block_entropy(grid: Any, size: int = 2, *, ndim: int | None = None) -> Any:
    """The entropy of the pattern in a block of cells.

    Parameters
    ----------
    grid : array of shape (*batch, *space)
    size : int
        The length of the block along each axis.
    ndim : int, optional
        The axes of space. By default they are the last two, or the only one.

    Returns
    -------
    float, or array of shape `batch`
    """
    with Batch(grid, ndim) as batch:
        if check_int("size", size, 1) ** batch.ndim > 256:
            raise ValueError(f"size is {size}, but a block has 256 cells at most.")
        return batch.result(
            batch.entropy(*map(batch.neighbours, product(range(size), repeat=batch.ndim)))
        )


def mean_information_gain(grid: Any, offset: Any = None, *, ndim: int | None = None) -> Any:
    """What a cell tells beyond its neighbour: its entropy, given that neighbour.

    Parameters
    ----------
    grid : array of shape (*batch, *space)
    offset : tuple of int, optional
        Where the neighbour lies. By default, the result is the mean over the next cell along each
        axis.
    ndim : int, optional
        The axes of space. By default they are the last two, or the only one.

    Returns
    -------
    float, or array of shape `batch`
    """
    with Batch(grid, ndim) as batch:
        return batch.result(_with_neighbour(batch, offset) - batch.entropy(batch.cells))


def mutual_information(
    grid: Any, other: Any = None, *, offset: Any = None, ndim: int | None = None
) -> Any:
    """What a cell tells of the same cell in another grid, or else of its neighbour.

    Parameters
    ----------
    grid : array of shape (*batch, *space)
    other : array like `grid`, optional
    offset : tuple of int, optional
        Where the neighbour lies. By default, the result is the mean over the next cell along each
        axis.
    ndim : int, optional
        The axes of space. By default they are the last two, or the only one.

    Returns
    -------
    float, or array of shape `batch`
    """
    with Batch(grid, ndim) as batch:
        if other is None:
            separate, joint = 2 * batch.entropy(batch.cells), _with_neighbour(batch, offset)
        elif offset is None:
            second = batch.like(other)
            separate = batch.entropy(batch.cells) + batch.entropy(second)
            joint = batch.entropy(batch.cells, second)
        else:
            raise ValueError("Give another grid or an offset, not both.")
        return batch.result(np.maximum(separate - joint, 0))


def _with_neighbour(batch: Batch, offset: Any) -> np.ndarray:
    """The joint entropy of a cell and its neighbour."""
    offsets: Any = np.eye(batch.ndim, dtype=int).tolist()
    if offset is not None:
        offsets = checked_offsets([offset], "offset")
    return np.mean([batch.entropy(batch.cells, batch.neighbours(each)) for each in offsets], axis=0)


def compressed_size(grid: Any, *, ndim: int | None = None) -> Any:
    """The bytes that DEFLATE needs for a grid's bit planes. This one runs on the host.

    Parameters
    ----------
    grid : array of shape (*batch, *space)
    ndim : int, optional
        The axes of space. By default they are the last two, or the only one.

    Returns
    -------
    int, or array of shape `batch`
    """
    with Batch(grid, ndim) as batch:
        sizes = [_deflated_size(cells) for cells in batch.backend.to_numpy(batch.cells)]
        return batch.result(np.array(sizes))


def _deflated_size(cells: np.ndarray) -> int:
    bits = range(max(int(cells.max()).bit_length(), 1))
    planes = [np.packbits(cells & (1 << bit), axis=-1) for bit in bits]
    return len(zlib.compress(np.array(planes).tobytes(), wbits=-15))


def symmetry(grid: Any, kind: str = "point", *, ndim: int | None = None) -> Any:
    """The best score on the torus, weighed by its evidence: times the root of the chance to differ.

    A few cells in an empty grid are symmetric by luck, and so come near 0. A uniform grid has 0.

    Parameters
    ----------
    grid : array of shape (*batch, *space)
    kind : str
        As in `symmetry_map`.
    ndim : int, optional
        The axes of space. By default they are the last two, or the only one.

    Returns
    -------
    float, or array of shape `batch`
    """
    with Batch(grid, ndim) as batch:
        if batch.ndim > 2:
            raise ValueError(f"Symmetry is measured in one or two dimensions, not {batch.ndim}.")
        grids = batch.cells.reshape(len(batch.cells), -1, batch.space[-1])
        at_once = max(1, batch.backend.chunk_cells // 32 // batch.size)
        parts = (grids[start : start + at_once] for start in range(0, len(grids), at_once))
        return batch.result(np.concatenate([_best_symmetry(part, kind) for part in parts]))


def _best_symmetry(grids: Array, kind: str) -> np.ndarray:
    """`symmetry` for each of `grids[member, row, column]`."""
    scorer = Scorer(grids, kind)
    with scorer.backend.precise():
        ranks = scorer.ranks(*representatives(kind, scorer.shape, periodic=True))
        most_matches = scorer.backend.to_numpy(ranks.max(axis=(1, 2)))
    agreement = most_matches / len(scorer.maps) / grids[0].size
    excess = np.maximum(agreement - scorer.chance, 0)
    return excess / np.sqrt(np.maximum(1 - scorer.chance, 1e-300))


def bounding_box(grid: Any, *, ndim: int | None = None) -> Any:
    """For each space axis, the start and stop of the non-zero cells; (0, 0) without any.

    Parameters
    ----------
    grid : array of shape (*batch, *space)
    ndim : int, optional
        The axes of space. By default they are the last two, or the only one.

    Returns
    -------
    int array of shape (*batch, ndim, 2)
    """
    with Batch(grid, ndim) as batch:
        return batch.result(live_spans(batch.backend, batch.cells))
