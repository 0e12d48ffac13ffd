"""Count, for every centre at once, the cells that equal their image."""

from functools import cache
from itertools import product
from typing import Any

import numpy as np

from cagpu.symmetry.boxes import WindowOffsets
from cagpu.symmetry.maps import MAPS, Map
from cagpu_backends.convention import INPUTS
from cagpu_backends.operations import Table
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array, Backend
from cagpu_backends.tracing import Tracer

# Up to this sum of squares the rounding of a float32 transform should stay far below a half.
_MOST_ENERGY_IN_FLOAT32 = 1 << 18
# If a count is further than this from a whole number, others may have been rounded wrongly.
_MOST_ROUNDING = 0.25
# Rounding spreads over a whole transform, so the host, where a pass is slow, checks few rows.
_ROWS_PER_CHECKED_ROW = 16
# Pairs of cells that a round of the window's program compares.
_PAIRS_PER_ROUND = 32
# The value of the cells around a picture: a bit that no state has.
_OUTSIDE = 256


def count_by_shift(
    backend: Backend, grids: Array, tally: np.ndarray, map_: Map, size: tuple[int, int]
) -> Array:
    """`[grid, *t]`: for each shift `t`, the cells `x` that equal the cell `map_.linear(x) + t`.

    For each state, this is the correlation of its indicator, which is 1 at the cells that have it,
    with the image of that. `t` wraps at `size`, which is the grids' own shape on a torus.
    `tally[grid, state]` counts the cells.
    """
    cells = grids.shape[1] * grids.shape[2]
    is_torus = size == grids.shape[1:]
    states = np.flatnonzero(tally.any(axis=0)).tolist()
    # On a torus with two states, the matches of the second follow from those of the first.
    first_says_all = is_torus and len(states) == 2
    if first_says_all:
        states = states[:1]
    populations = tally[:, states]
    # On a torus an indicator's mean adds the same to every count, so it can be left out of the
    # transform. That lowers the energy, and with it the rounding.
    means = populations / cells if is_torus else np.zeros(populations.shape)
    from_means = cells * np.square(means).sum(axis=1)
    energy = (populations * (1 - means)).sum(axis=1).max()
    # The counts are `sums + from_means`, rounded. A cast rounds without another copy, but only
    # positive numbers, so a whole `base` is left out until after it. No sum is below -energy.
    base = np.floor(from_means - energy) if is_torus else np.zeros(len(grids))
    addends = from_means - base + 0.5
    precisions = [np.float32, np.float64] if energy <= _MOST_ENERGY_IN_FLOAT32 else [np.float64]

    with backend.fft() as fft:
        for precision in precisions:
            total = None
            for state, mean in zip(states, means.T, strict=True):
                indicator = (grids == state).astype(precision)
                indicator -= _for_each_grid(backend, mean.astype(precision))
                spectrum = _correlation_spectrum(backend, fft, indicator, map_, size)
                total = spectrum if total is None else total + spectrum
            sums = fft.irfftn(total, size, (1, 2))
            sums += _for_each_grid(backend, addends.astype(precision))
            if precision is np.float64 or _are_near_halves(backend, sums):
                break
        counts = sums.astype(np.int32)
        if first_says_all:
            counts *= 2
            base = 2 * base + cells - 2 * populations[:, 0]
        counts += _for_each_grid(backend, base.astype(np.int32))
        return counts


def _correlation_spectrum(
    backend: Backend, fft: Any, indicator: Array, map_: Map, size: tuple[int, int]
) -> Array:
    """The transform of the correlation of `indicator[grid, row, column]` with its image."""
    spectrum = fft.rfftn(indicator, size, (1, 2))
    # To correlate with the image is to convolve with the image turned half round.
    if map_ == MAPS["point"]:
        spectrum *= spectrum
    else:
        spectrum *= fft.rfftn(_opposite(backend, indicator, map_, size), size, (1, 2))
    return spectrum


def _for_each_grid(backend: Backend, values: np.ndarray) -> Array:
    """Put a number for each grid on the device, in a shape that broadcasts to the grids."""
    return backend.asarray(values)[:, None, None]


def _are_near_halves(backend: Backend, sums: Array) -> bool:
    """Whether `sums[grid, row, column]` all lie near the middle between two whole numbers."""
    if backend.is_host:
        sums = sums[:, ::_ROWS_PER_CHECKED_ROW]
    fractions = sums - backend.xp.floor(sums)
    return float(abs(fractions - 0.5).max()) <= _MOST_ROUNDING


def _opposite(backend: Backend, grids: Array, map_: Map, size: tuple[int, int]) -> Array:
    """The grids that have the value of cell `x` at `-map_.linear(x)`, wrapped at `size`."""
    xp = backend.xp
    if map_.swaps:
        grids = grids.swapaxes(1, 2)
    _, height, width = grids.shape
    grids = xp.pad(grids, [(0, 0), (0, size[0] - height), (0, size[1] - width)])
    negated = tuple(axis for axis, sign in enumerate(map_.signs, 1) if sign > 0)
    if not negated:
        return grids
    return xp.roll(xp.flip(grids, negated), (1,) * len(negated), negated)


def with_margin(backend: Backend, grids: Array, margin: int, periodic: bool) -> Array:
    """Surround grids with cells from the far side of the torus, or with ones that match nothing."""
    widths = [(0, 0), (margin, margin), (margin, margin)]
    grids = grids.astype(np.uint16)
    if periodic:
        return backend.xp.pad(grids, widths, "wrap")
    return backend.xp.pad(grids, widths, constant_values=_OUTSIDE)


def count_in_windows(
    backend: Backend, padded: Array, margin: int, map_: Map, offsets: WindowOffsets
) -> Array:
    """`[grid, *doubled centre]`: the cells in the window about each centre that equal their image.

    `padded` is the grids `with_margin`. Among centres of one parity, a cell of the window and its
    image always lie at the same distances in the flattened grids, so one list of pairs serves all.
    """
    xp = backend.xp
    grid_count, padded_height, padded_width = padded.shape
    height = padded_height - 2 * margin
    width = padded_width - 2 * margin
    flat = padded.ravel()
    first_cell = margin * padded_width + margin

    by_parity = {}
    for parities in product((0, 1), repeat=2):
        sums = xp.zeros(len(flat) - 2 * first_cell, np.uint32)
        has_map = not map_.swaps or parities[0] == parities[1]
        if has_map:
            pairs = _window_pairs(map_, offsets, parities, padded_width, first_cell)
            sums = _add_matches(backend, sums, flat, pairs)
        as_grids = xp.pad(sums, (0, 2 * first_cell)).reshape(padded.shape)
        by_parity[parities] = as_grids[:, :height, :width]

    even_rows = xp.stack([by_parity[0, 0], by_parity[0, 1]], axis=3)
    odd_rows = xp.stack([by_parity[1, 0], by_parity[1, 1]], axis=3)
    return xp.stack([even_rows, odd_rows], axis=2).reshape(grid_count, 2 * height, 2 * width)


def _window_pairs(
    map_: Map, offsets: WindowOffsets, parities: tuple[int, ...], width: int, first_cell: int
) -> np.ndarray:
    """`[pair, 3]`: the flat indices of a cell and its image about the first centre, and a weight.

    Pairs of weight 0 fill the last round.
    """
    row_parity, column_parity = parities

    def flat_indices(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return first_cell + (rows + row_parity) // 2 * width + (columns + column_parity) // 2

    rows, columns = np.meshgrid(offsets[0][row_parity], offsets[1][column_parity])
    cells = flat_indices(rows, columns).ravel()
    images = flat_indices(*map_.linear(rows, columns)).ravel()
    # Two cells that are each other's image are compared once, and count twice.
    pairs, weights = np.unique(np.sort([cells, images], axis=0), axis=1, return_counts=True)
    table = np.column_stack([*pairs, weights]).astype(np.uint32)
    return np.pad(table, [(0, -len(table) % _PAIRS_PER_ROUND), (0, 0)])


def _add_matches(backend: Backend, sums: Array, flat: Array, pairs: np.ndarray) -> Array:
    """Add to each `sums[i]` the weights of the pairs whose cells are equal in `flat[i:]`."""
    # The driver returns the 4-byte sums after every round, which must fit in a chunk.
    most_rounds = max(1, backend.chunk_cells // 4 // len(flat))
    most_pairs = most_rounds * _PAIRS_PER_ROUND
    for start in range(0, len(pairs), most_pairs):
        part = pairs[start : start + most_pairs]
        rounds = len(part) // _PAIRS_PER_ROUND
        tables = [flat, backend.asarray(part.ravel())]
        sums = backend.map(_window_program(), sums, rounds, tables, backend.scalars([0]))[-1]
    return sums


@cache
def _window_program() -> Program:
    """One round of `_add_matches`."""
    cells, pairs = Table(1, 2), Table(2, 4)
    tracer = Tracer(1)
    total = tracer.read(INPUTS)
    start = tracer.step() * (3 * _PAIRS_PER_ROUND)
    for pair in range(_PAIRS_PER_ROUND):
        first, second, weight = (tracer.gather(pairs, start + (3 * pair + i)) for i in range(3))
        cell = tracer.read(cells, first)
        image = tracer.read(cells, second)
        # The sum changes only a cell outside, so that it does not equal another outside.
        are_equal = cell == image + (image & _OUTSIDE)
        total += tracer.select(are_equal, weight, 0)
    return tracer.finish([total])
