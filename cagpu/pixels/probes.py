"""Tell the state of each cell in a figure, once its lattice is known.

A *probe* is a pixel at a fixed place in each cell. A *swatch* is the colour of a state.
"""

import math
from itertools import product

import numpy as np

from cagpu.pixels.gridlines import Gridlines
from cagpu.pixels.lattice import THICKEST_AXIS, Lattice, Ruler, is_whole
from cagpu.pixels.swatches import MOST_COLOURS, SAME, distances, extended, nearest

_CORNERS = list(product((-0.25, 0.25), repeat=2))
# Where probes vote on a cell that a line crosses.
_VOTERS = list(product((-0.3, -0.15, 0, 0.15, 0.3), repeat=2))
# A tick over more of them than this leaves the cell in doubt.
_CLEAR_MAJORITY = 0.59
# Ticks that point inwards reach over so many pixels.
_LONGEST_TICK = 7
# Smoothing mixes up to this share of another colour into the middle of a cell.
_MOST_BLEND = 0.25
# In a smoothed picture, a colour that is rarer than this is a blend.
_RAREST_STATE = 0.004
_MOST_SMOOTHED_STATES = 3
# Of the cells that differ from a neighbour, these shares may have two states in their corners.
_MOST_CONFLICTS = 0.04
_MOST_CONFLICTS_IF_SMOOTHED = 0.15
# From this pitch on, rounding never puts a probe in the next cell.
_SAFE_PITCH = 3
# From this pitch on, a grid line through the middle of a cell misses the probes in its corners.
_WIDE_PITCH = 7


class CellReader:
    """Tells the state of each cell of a lattice, and learns the states' colours on the way.

    In a crisp picture a state is a colour that fills some cell. In a smoothed one few cells are
    filled, so the states are the commonest colours that lie well apart.
    """

    def __init__(
        self, lattice: Lattice, lines: Gridlines, frames: np.ndarray, is_lossy: bool
    ) -> None:
        """The `lines` must have been erased from all frames that it is given."""
        self.lattice = lattice
        self.lines = lines
        self._is_uncrossed = _inner(~lines.crossed_cells(lattice))
        colours, is_filled = self._probe(frames)
        colours = _inner(colours)
        is_filled = _inner(is_filled)
        is_at_border = _differs_from_neighbour(colours)
        self.is_crisp = not is_lossy and 2 * is_filled[is_at_border].sum() >= is_at_border.sum()
        no_swatches = np.empty(0, np.uint32)
        self.tolerance: float = SAME
        if self.is_crisp:
            self.swatches = extended(no_swatches, colours[is_filled & self._is_uncrossed], SAME)
        else:
            distinct, counts = np.unique(colours, return_counts=True)
            self.tolerance = _MOST_BLEND * distances(distinct, distinct[counts.argmax()]).max()
            self.swatches = extended(
                no_swatches, colours[is_at_border], self.tolerance, _RAREST_STATE
            )

    def fits(self, frames: np.ndarray, flawlessly: bool) -> bool:
        """Whether there are a few states, and the cells show one each."""
        if not 2 <= len(self.swatches) <= MOST_COLOURS:
            return False
        if not self.is_crisp and len(self.swatches) > 2:  # a blend of two may look like a third
            _, distance = nearest(_inner(self.lattice.probe(frames)), self.swatches)
            is_clear = np.mean(distance <= self.tolerance) > 1 - _RAREST_STATE
            return bool(is_clear) and len(self.swatches) <= _MOST_SMOOTHED_STATES
        states, distance = nearest(_inner(self._corners(frames)), self.swatches)
        is_pure = distance <= self.tolerance
        lowest = np.where(is_pure, states, MOST_COLOURS).min(axis=0)
        highest = np.where(is_pure, states, 0).max(axis=0)
        conflicts = np.count_nonzero(lowest < highest)
        pitches = (self.lattice.rows.pitch, self.lattice.columns.pitch)
        are_probes_safe = all(pitch >= _SAFE_PITCH or is_whole(pitch) for pitch in pitches)
        if flawlessly and self.is_crisp and are_probes_safe:
            return not conflicts
        borders = np.count_nonzero(_differs_from_neighbour(self.swatches[states[0]]))
        most = _MOST_CONFLICTS if self.is_crisp else _MOST_CONFLICTS_IF_SMOOTHED
        return bool(conflicts <= most * borders)

    def read(self, frame: np.ndarray) -> np.ndarray:
        """The index of the swatch of each cell in one frame."""
        colours, is_filled = self._probe(frame)
        if not self.is_crisp:
            return nearest(colours, self.swatches)[0]
        is_pure = _inner(is_filled) & self._is_uncrossed
        self.swatches = extended(self.swatches, _inner(colours)[is_pure], SAME)
        states, _ = nearest(colours, self.swatches)
        if not is_filled.all():
            states[~is_filled] = self._votes(frame, ~is_filled).argmax(axis=0)
        return states

    def without_axes(self, frames: np.ndarray) -> Lattice:
        """The lattice without outer rows and columns of cells that an axis hides."""
        rows = self.lattice.rows
        columns = self.lattice.columns
        probes = np.array([self.lattice.probe(frames), *self._corners(frames)])
        _, distance = nearest(probes, self.swatches)
        states = np.array([self.read(frame) for frame in frames])
        is_blend = distance.min(axis=0) > self.tolerance
        if min(rows.pitch, columns.pitch) <= _SAFE_PITCH + 0.01:  # too few pixels for a vote
            is_blend |= ~self._probe(frames)[1]
        marks = [states, is_blend, self._doubtful(frames)]
        visible_rows = _visible(rows.pitch, *marks)
        visible_columns = _visible(columns.pitch, *(each.swapaxes(1, 2) for each in marks))
        return self.lattice.cut(visible_rows, visible_columns)

    def _probe(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The colour of each cell, and whether that fills it."""
        corners = self._corners(frames)
        is_wide = min(self.lattice.rows.pitch, self.lattice.columns.pitch) >= _WIDE_PITCH
        colours = corners[0] if is_wide else self.lattice.probe(frames)
        return colours, (corners == colours).all(axis=0)

    def _corners(self, frames: np.ndarray) -> np.ndarray:
        """Four probes of each cell, on a new first axis."""
        return np.array([self.lattice.probe(frames, *place) for place in _CORNERS])

    def _doubtful(self, frames: np.ndarray) -> np.ndarray:
        """A mask of the cells whose vote is close, or is not what their inmost corner shows."""
        is_mixed = ~self._probe(frames)[1]
        is_doubtful = np.zeros_like(is_mixed)
        if not self.is_crisp or not is_mixed.any():
            return is_doubtful
        times, rows, columns = np.nonzero(is_mixed)
        is_upper = 2 * rows < self.lattice.rows.count
        is_left = 2 * columns < self.lattice.columns.count
        inmost = self._corners(frames)[2 * is_upper + is_left, times, rows, columns]
        votes = self._votes(frames, is_mixed)
        is_close = votes.max(axis=0) < _CLEAR_MAJORITY
        is_doubtful[is_mixed] = is_close | (votes.argmax(0) != nearest(inmost, self.swatches)[0])
        return is_doubtful

    def _votes(self, frames: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The share of probes `[swatch, cell]` for the cells in a mask. A blend counts little."""
        colours = np.array([self.lattice.probe(frames, *place)[cells] for place in _VOTERS])
        states, distance = nearest(colours, self.swatches)
        *_, rows, columns = np.nonzero(cells)
        down, right = np.array(_VOTERS).T[..., None]
        is_by_axis = _faces_out(self.lattice.rows, rows, down)
        is_by_axis |= _faces_out(self.lattice.columns, columns, right)
        weights = ~is_by_axis / np.maximum(distance, SAME)
        votes = [(weights * (states == state)).sum(axis=0) for state in range(len(self.swatches))]
        return np.array(votes) / weights.sum(axis=0)


def _faces_out(ruler: Ruler, cells: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Whether a probe lies in the outer half of a first or last cell."""
    return (cells == 0) & (offsets < 0) | (cells == ruler.count - 1) & (offsets > 0)


def _inner(cells: np.ndarray) -> np.ndarray:
    """All but the outermost cells, which an axis may touch; or all, if they are few."""
    return cells[..., 1:-1, 1:-1] if min(cells.shape[-2:]) > 4 else cells


def _differs_from_neighbour(colours: np.ndarray) -> np.ndarray:
    """Whether each cell's colour differs from that above it, or from that to its left."""
    above = np.roll(colours, 1, axis=-2)
    left = np.roll(colours, 1, axis=-1)
    return np.maximum(distances(colours, above), distances(colours, left)) > SAME


def _visible(
    pitch: float, states: np.ndarray, is_blend: np.ndarray, is_doubtful: np.ndarray
) -> slice:
    """The rows of `states[frame, row, column]` between those at each end that an axis hides.

    A hidden row has more blends than those inside, or one state throughout that the next row has
    not, or a doubtful cell in a column that has none inside.
    """
    most = (states.shape[1] - 2) // 2
    depth = min(round(THICKEST_AXIS / pitch), most)
    tick_depth = min(math.ceil(_LONGEST_TICK / pitch), most)
    is_clear_inside = ~is_doubtful[:, tick_depth : -tick_depth or None].any(axis=(0, 1))
    is_ticked = (is_doubtful & is_clear_inside).any(axis=(0, 2))

    def count_ticked(is_ticked: np.ndarray) -> int:
        return int(np.flatnonzero(is_ticked[:tick_depth]).max(initial=-1)) + 1

    def count_hidden(states: np.ndarray, is_blend: np.ndarray) -> int:
        for row in reversed(range(depth)):
            state = states[0, row, 0]
            is_line = (states[:, row] == state).all() and np.mean(states[:, row + 1] == state) < 0.9
            is_smeared = is_blend[:, row].mean() > is_blend[:, depth:].mean() + 0.25
            if is_line or is_smeared:
                return row + 1
        return 0

    first = max(count_hidden(states, is_blend), count_ticked(is_ticked))
    last = max(count_hidden(states[:, ::-1], is_blend[:, ::-1]), count_ticked(is_ticked[::-1]))
    return slice(first, states.shape[1] - last)
