"""Count, for every centre at once, the cells that equal their image."""

from functools import cache
from itertools import product

import numpy as np

from cagpu.symmetry.maps import Map
from cagpu_backends.convention import INPUTS
from cagpu_backends.operations import Table
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array, Backend
from cagpu_backends.tracing import Tracer

# Up to this sum of squares the rounding of a float32 transform stays far below a half.
_MOST_ENERGY_IN_FLOAT32 = 1 << 18
# Pairs of cells that a round of the window's program compares.
_PAIRS = 32
_OUTSIDE = 256


def by_shift(
    backend: Backend, grids: Array, tally: np.ndarray, turn: Map, size: tuple[int, int]
) -> Array:
    """`[grid, t]`: the cells `x` that equal the cell `turn.linear(x) + t`, by FFT.

    `t` wraps at `size`, which is the grids' own on a torus. `tally` is `[grid, state]`.
    """
    xp = backend.xp
    states = np.flatnonzero(tally.any(axis=0)).tolist()
    cells = grids.shape[1] * grids.shape[2]
    wraps = size == grids.shape[1:]
    # On a torus each plane can lose its mean, and of two states one plane says all.
    planes, factor = (states[:1], 2) if wraps and len(states) == 2 else (states, 1)
    means = tally[:, planes] / cells * wraps
    energy = (tally[:, planes] * (1 - means)).sum(axis=1).max()
    kind = np.float32 if energy <= _MOST_ENERGY_IN_FLOAT32 else np.float64
    with backend.fft() as fft:
        total = None
        for state, mean in zip(planes, means.T, strict=True):
            plane = (grids == state).astype(kind)
            plane -= backend.asarray(mean.astype(kind))[:, None, None]
            spectrum = fft.rfftn(plane, size, (1, 2))
            # Correlating with the turned plane is convolving with it turned half round more.
            other = (
                spectrum
                if turn == Map(False, (-1, -1))
                else fft.rfftn(_opposite(xp, plane, turn, size), size, (1, 2))
            )
            spectrum *= other
            total = spectrum if total is None else total + spectrum
        sums = fft.irfftn(total, size, (1, 2))
        chance = cells * np.square(means).sum(axis=1)
        # No sum is below -energy. Once they are positive, the cast rounds them without a copy.
        whole = np.floor(chance - energy * wraps)
        sums += backend.asarray((chance - whole + 0.5).astype(kind))[:, None, None]
        counts = sums.astype(np.int32)
        if factor == 2:
            counts *= 2
            whole = 2 * whole + cells - 2 * tally[:, planes[0]]
        counts += backend.asarray(whole.astype(np.int32))[:, None, None]
        return counts


def _opposite(xp: Array, plane: Array, turn: Map, size: tuple[int, int]) -> Array:
    """The plane that has the value of `x` at `-turn.linear(x)`, wrapped at `size`."""
    plane = plane.swapaxes(1, 2) if turn.swaps else plane
    plane = xp.pad(
        plane, [(0, 0), *((0, n - m) for n, m in zip(size, plane.shape[1:], strict=True))]
    )
    flipped = tuple(axis for axis, sign in enumerate(turn.signs, 1) if sign > 0)
    return xp.roll(xp.flip(plane, flipped), (1,) * len(flipped), flipped) if flipped else plane


def in_windows(
    backend: Backend, wide: Array, margin: int, turn: Map, reach: list[list[range]]
) -> Array:
    """`[grid, doubled centre]`: the cells near each centre that equal their image.

    `wide` has a `margin` on every side, whose cells are `_OUTSIDE` on a crop. `reach[axis][parity]`
    is the doubled offsets from a centre.
    """
    xp, (count, height, width) = backend.xp, wide.shape
    flat, first = wide.ravel(), margin * (width + 1)
    quarters = []
    for parities in product((0, 1), repeat=2):
        a, b = np.reshape(
            np.meshgrid(*(reach[axis][odd] for axis, odd in enumerate(parities))), (2, -1)
        ).astype(int)
        ends = np.array(
            [
                (i + parities[0]) // 2 * width + (j + parities[1]) // 2
                for i, j in ((a, b), turn.linear(a, b))
            ]
        )
        # A mirror compares each pair twice.
        pairs, weights = np.unique(np.sort(ends, axis=0) + first, axis=1, return_counts=True)
        table = np.pad(
            np.column_stack([*pairs, weights]), ((0, -len(weights) % _PAIRS), (0, 0))
        ).astype(np.uint32)
        sums = xp.zeros(len(flat) - 2 * first, np.uint32)
        rounds = max(1, backend.chunk_cells // 4 // len(flat))
        for start in range(
            0, len(table) * (not turn.swaps or parities[0] == parities[1]), rounds * _PAIRS
        ):
            part = table[start : start + rounds * _PAIRS]
            tables = [flat, backend.asarray(part.ravel())]
            sums = backend.map(
                _window_program(), sums, len(part) // _PAIRS, tables, backend.scalars([0])
            )[-1]
        quarters.append(
            xp.pad(sums, (0, 2 * first)).reshape(wide.shape)[
                :, : height - 2 * margin, : width - 2 * margin
            ]
        )
    rows = [xp.stack(quarters[odd : odd + 2], axis=3) for odd in (0, 2)]
    return xp.stack(rows, axis=2).reshape(count, 2 * (height - 2 * margin), -1)


def widened(backend: Backend, grids: Array, margin: int, periodic: bool) -> Array:
    """Give grids the margin that `in_windows` takes."""
    widths, grids = [(0, 0), (margin, margin), (margin, margin)], grids.astype(np.uint16)
    return (
        backend.xp.pad(grids, widths, "wrap")
        if periodic
        else backend.xp.pad(grids, widths, constant_values=_OUTSIDE)
    )


@cache
def _window_program() -> Program:
    tracer = Tracer(1)
    total, start = tracer.read(INPUTS), tracer.step() * (3 * _PAIRS)
    for pair in range(_PAIRS):
        *shifts, weight = (tracer.gather(Table(2, 4), start + (3 * pair + i)) for i in range(3))
        one, other = (tracer.read(Table(1, 2), shift) for shift in shifts)
        total += tracer.select(one == other + (other & _OUTSIDE), weight, 0)
    return tracer.finish([total])
