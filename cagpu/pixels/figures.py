"""Read the cells of a figure: a picture with margins, axes or grid lines, or with uneven cells."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from cagpu.pixels.gridlines import Gridlines, find_borders, find_crossing_lines
from cagpu.pixels.lattice import Lattice, find_lattice
from cagpu.pixels.margins import Area, abrupt_box, plot_area
from cagpu.pixels.probes import CellReader
from cagpu.pixels.swatches import MOST_COLOURS, SAME, distances

# The lattice is found on about so many pixels, from frames that are spread over the run.
_PIXELS_KEPT = 1 << 22
_MOST_FRAMES_KEPT = 16
# If borders leave no pure pixel, blends pass for states, each in its own rows and columns. A true
# commonest state is in this share of them.
_LEAST_SPREAD = 0.8
# How far lossy compression changes the paper beside a line.
_RINGING = 48
# From this pitch on, a grid line leaves enough of a cell to read.
_CLEAR_OF_LINES = 4
# A row or column is a grid line if this share of it has rare colours.
_LEAST_LINE_SHARE = 0.9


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
    area = plot_area(some, changes, _RINGING if is_lossy else SAME)
    for lines in _lines_to_erase(some, area):
        reader = _reader_for(some, area, lines, is_lossy=is_lossy, is_clean=is_clean)
        if reader:
            break
    else:
        return None
    cells = np.array([reader.read(reader.lines.erased_from(frame)) for frame in read_frames()])
    if len(reader.swatches) > MOST_COLOURS:
        return None
    lattice = reader.lattice
    if area:
        rows, columns = _within_blank_strips(cells)
        cells = cells[:, rows, columns]
        lattice = lattice.cut(rows, columns)
    is_small = min(lattice.rows.pitch, lattice.columns.pitch) < _CLEAR_OF_LINES
    if area and is_small and _has_lines_for_states(cells[0]):
        return None
    used = np.flatnonzero(np.bincount(cells.ravel()))
    indices = used.searchsorted(np.arange(len(reader.swatches))).astype(np.uint8)
    return Figure(cells=indices[cells], colours=reader.swatches[used], lattice=lattice)


def _lines_to_erase(frames: np.ndarray, area: Area | None) -> Iterator[Gridlines]:
    """What to try in turn: any borders, which might pass for cells, and any crossing lines."""
    borders = find_borders(frames, area) if area else None
    if borders:
        yield borders
    yield find_crossing_lines(frames, area) if area else Gridlines()


def _reader_for(
    frames: np.ndarray, area: Area | None, lines: Gridlines, *, is_lossy: bool, is_clean: bool
) -> CellReader | None:
    """A reader of the cells that show once some lines are erased, or None if none do."""
    lattice = find_lattice(lines.erased_from(frames), area or (slice(0, None), slice(0, None)))
    if lattice is None:
        return None
    lines = lines.within_cells_of(lattice)
    frames = lines.erased_from(frames)
    reader = CellReader(lattice, lines, frames, is_lossy)
    needs_crisp_cells = is_clean and area is None
    if not reader.fits(frames, flawlessly=is_clean) or (needs_crisp_cells and not reader.is_crisp):
        return None
    if lines.are_borders and not _is_spread(reader.read(frames[0])):
        return None
    return CellReader(reader.without_axes(frames), lines, frames, is_lossy) if area else reader


def _is_spread(states: np.ndarray) -> bool:
    """Whether the commonest of `states[row, column]` occurs in nearly all rows and columns."""
    is_commonest = states == np.bincount(states.ravel()).argmax()
    return all(is_commonest.any(axis).mean() >= _LEAST_SPREAD for axis in (0, 1))


def _has_lines_for_states(states: np.ndarray) -> bool:
    """Whether all but the two commonest of `states[row, column]` lie in whole rows and columns."""
    commonest = np.argsort(np.bincount(states.ravel()))[-2:]
    is_rare = ~np.isin(states, commonest)
    rows, columns = (is_rare.mean(axis, keepdims=True) >= _LEAST_LINE_SHARE for axis in (1, 0))
    in_lines = np.count_nonzero(is_rare & (rows | columns))
    return bool(in_lines > _LEAST_LINE_SHARE * np.count_nonzero(is_rare))


def _within_blank_strips(cells: np.ndarray) -> Area:
    """The part of `cells[frame, row, column]` that was drawn, if the axes reach farther."""
    _, height, width = cells.shape
    for blank in np.unique(cells[0][[0, 0, -1, -1], [0, -1, 0, -1]]):
        box = abrupt_box(cells, int(blank))
        # With less left, it is rather a run that died at once.
        if box and 2 * cells[0][box].size >= height * width:
            return box
    return slice(None), slice(None)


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
