"""Read the cells of a figure: a picture with margins, axes or grid lines, or with uneven cells.

A *probe* is a pixel at a fixed place in each cell. A *swatch* is the colour of a state.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from cagpu.pixels.lattice import THICKEST_AXIS, Lattice, find_lattice, is_whole
from cagpu.pixels.margins import plot_area
from cagpu.pixels.swatches import MOST_COLOURS, SAME, distances, extended, nearest

# The lattice is found on about so many pixels, from frames that are spread over the run.
_PIXELS_KEPT = 1 << 22
_MOST_FRAMES_KEPT = 16
_CORNERS = list(product((-0.25, 0.25), repeat=2))
# Where probes vote on a cell that a line crosses.
_VOTERS = list(product((-0.3, -0.15, 0, 0.15, 0.3), repeat=2))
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


@dataclass(frozen=True, kw_only=True)
class Figure:
    """The cells that a picture shows."""

    cells: np.ndarray
    """`[frame, row, column]`: the index of each cell's colour."""
    colours: np.ndarray
    """`[index]`: colours as `read_pixels` gives them, in no particular order."""
    lattice: Lattice


def read_figure(
    read_frames: Callable[[], Iterator[np.ndarray]], *, is_lossy: bool, is_clean: bool
) -> Figure | None:
    """Read a figure, or return None if it shows no lattice.

    `read_frames` gives the pixels of one frame after another, and is called twice. A picture that
    `is_clean` has so few colours that each pixel could be a cell, so any larger cells must be
    flawless.
    """
    some, changes = _survey(read_frames())
    area = plot_area(some, changes)
    lattice = find_lattice(some, area or (slice(0, None), slice(0, None)))
    if lattice is None:
        return None
    reader = _CellReader(lattice, some, is_lossy)
    needs_crisp_cells = is_clean and area is None
    if not reader.fits(some, flawlessly=is_clean) or (needs_crisp_cells and not reader.is_crisp):
        return None
    if area:
        reader = _CellReader(reader.without_axes(some), some, is_lossy)
    cells = np.array([reader.read(frame) for frame in read_frames()])
    if len(reader.swatches) > MOST_COLOURS:
        return None
    used = np.flatnonzero(np.bincount(cells.ravel()))
    indices = used.searchsorted(np.arange(len(reader.swatches))).astype(np.uint8)
    return Figure(cells=indices[cells], colours=reader.swatches[used], lattice=reader.lattice)


def _survey(frames: Iterator[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Some evenly spread frames, and a mask of the pixels that change in any frame."""
    first = next(frames)
    kept = [first]
    changes = np.zeros(first.shape, bool)
    most = np.clip(_PIXELS_KEPT // first.size, 2, _MOST_FRAMES_KEPT)
    stride = 1
    for number, frame in enumerate(frames, start=1):
        if frame.shape != first.shape:
            raise ValueError(f"frame {number} differs in size from the first")
        differs = (frame != first) & ~changes
        changes[differs] = distances(frame[differs], first[differs]) > SAME
        if number % stride == 0:
            kept.append(frame)
        if len(kept) > most:
            kept = kept[::2]
            stride *= 2
    return np.array(kept), changes


class _CellReader:
    """Tells the state of each cell of a lattice, and learns the states' colours on the way.

    In a crisp picture a state is a colour that fills some cell. In a smoothed one few cells are
    filled, so the states are the commonest colours that lie well apart.
    """

    def __init__(self, lattice: Lattice, frames: np.ndarray, is_lossy: bool) -> None:
        self.lattice = lattice
        colours, is_filled = self._probe(frames)
        colours = _inner(colours)
        is_filled = _inner(is_filled)
        is_at_border = _differs_from_neighbour(colours)
        self.is_crisp = not is_lossy and 2 * is_filled[is_at_border].sum() >= is_at_border.sum()
        no_swatches = np.empty(0, np.uint32)
        self.tolerance: float = SAME
        if self.is_crisp:
            self.swatches = extended(no_swatches, colours[is_filled], SAME)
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
        self.swatches = extended(self.swatches, _inner(colours)[_inner(is_filled)], SAME)
        states, _ = nearest(colours, self.swatches)
        if not is_filled.all():
            states[~is_filled] = self._vote(frame, *np.nonzero(~is_filled))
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
        visible_rows = _visible(states, is_blend, rows.pitch)
        visible_columns = _visible(states.swapaxes(1, 2), is_blend.swapaxes(1, 2), columns.pitch)
        return Lattice(rows.cut(visible_rows), columns.cut(visible_columns))

    def _probe(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The colour of each cell, and whether that fills it."""
        corners = self._corners(frames)
        is_wide = min(self.lattice.rows.pitch, self.lattice.columns.pitch) >= _WIDE_PITCH
        colours = corners[0] if is_wide else self.lattice.probe(frames)
        return colours, (corners == colours).all(axis=0)

    def _corners(self, frames: np.ndarray) -> np.ndarray:
        """Four probes of each cell, on a new first axis."""
        return np.array([self.lattice.probe(frames, *place) for place in _CORNERS])

    def _vote(self, frame: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """For some cells, the swatch that most probes show. A blend counts for little."""
        colours = np.array([self.lattice.probe(frame, *place)[rows, columns] for place in _VOTERS])
        states, distance = nearest(colours, self.swatches)
        weights = 1 / np.maximum(distance, SAME)
        votes = [(weights * (states == state)).sum(axis=0) for state in range(len(self.swatches))]
        return np.argmax(votes, axis=0)


def _inner(cells: np.ndarray) -> np.ndarray:
    """All but the outermost cells, which an axis may touch; or all, if they are few."""
    return cells[..., 1:-1, 1:-1] if min(cells.shape[-2:]) > 4 else cells


def _differs_from_neighbour(colours: np.ndarray) -> np.ndarray:
    """Whether each cell's colour differs from that above it, or from that to its left."""
    above = np.roll(colours, 1, axis=-2)
    left = np.roll(colours, 1, axis=-1)
    return np.maximum(distances(colours, above), distances(colours, left)) > SAME


def _visible(states: np.ndarray, is_blend: np.ndarray, pitch: float) -> slice:
    """The rows of `states[frame, row, column]` between those at each end that an axis hides.

    A hidden row has more blends than those inside, or has one state throughout that the next
    row has not.
    """
    depth = min(round(THICKEST_AXIS / pitch), (states.shape[1] - 2) // 2)

    def count_hidden(states: np.ndarray, is_blend: np.ndarray) -> int:
        for row in reversed(range(depth)):
            state = states[0, row, 0]
            is_line = (states[:, row] == state).all() and np.mean(states[:, row + 1] == state) < 0.9
            is_smeared = is_blend[:, row].mean() > is_blend[:, depth:].mean() + 0.25
            if is_line or is_smeared:
                return row + 1
        return 0

    first = count_hidden(states, is_blend)
    last = count_hidden(states[:, ::-1], is_blend[:, ::-1])
    return slice(first, states.shape[1] - last)
