"""Find the part of a figure that holds its cells, within any margins, labels and axes.

*Paper* is the colour around a figure, and *ink* is any pixel that differs from it in some frame.
A *band* is a run of rows or columns with ink, between gaps that have none.
"""

from itertools import compress

import numpy as np

from cagpu.pixels.swatches import distances

Area = tuple[slice, slice]
"""Some rows and columns of pixels."""

# The share of a picture's outermost pixels that must have one colour for it to be paper.
_LEAST_PAPER = 0.9
# A gap between bands takes this many pixels, and this share of the picture. Grid lines are thinner.
_NARROWEST_GAP = 2
_NARROWEST_GAP_SHARE = 1 / 300
# Smoothed letters and colour bars have more colours than this, and crisp cells seldom do.
_MOST_PLAIN_COLOURS = 16
# Ticks stand out from an axis by no more than this share of the picture.
_LONGEST_TICK_SHARE = 0.03
# An axis has ink along this share of its side. Ticks on the sides that it meets make up the rest.
_LEAST_AXIS_SHARE = 0.8
_WIDEST_RIM = 2
# A second plot lies so many pixels away, has so many along its side, and this share of the first's.
_GAP_BETWEEN_PLOTS = 8
_SMALLEST_PLOT = 80
_LIKE_SIZE = 0.7
# A blank strip is a margin if live cells crowd up to it by this many and this share of a side.
_CROWD = 8
_CROWDED_SHARE = 0.25


def plot_area(frames: np.ndarray, changes: np.ndarray, tolerance: int) -> Area | None:
    """The area within a figure's axes or, if it has none, that which its cells cover.

    `frames[frame, row, column]` are some of its frames, and `changes[row, column]` marks the
    pixels that change in any frame at all. Colours within `tolerance` of the paper are no ink.
    Return None if the picture has no margin.
    """
    first = frames[0]
    outermost = np.concatenate([first[0], first[-1], first[:, 0], first[:, -1]])
    colours, counts = np.unique(outermost, return_counts=True)
    paper = colours[counts.argmax()]
    if np.mean(distances(outermost, paper) <= tolerance) < _LEAST_PAPER:
        return None
    contrast = distances(first, paper)
    contrast[contrast <= tolerance] = 0
    ink = changes | (contrast > 0)
    if not ink.any():
        return None

    rows = _main_rows(first, ink, changes)
    columns = _main_rows(first[rows].T, ink[rows].T, changes[rows].T)
    # A colour bar may be taller than the plot, so look at the rows again without it.
    inner = _main_rows(first[rows, columns], ink[rows, columns], changes[rows, columns])
    rows = slice(rows.start + inner.start, rows.start + inner.stop)

    tick = round(_LONGEST_TICK_SHARE * max(first.shape))
    block = contrast[rows, columns]
    return _within_axes(rows, block, tick), _within_axes(columns, block.T, tick)


def abrupt_box(cells: np.ndarray, blank: int) -> Area | None:
    """The bounding box of all but one state, if the pattern ends abruptly at a blank strip.

    The cells are `[frame, row, column]`. No run keeps an empty strip beside a crowd, so that is a
    margin which looks like cells.
    """
    is_live = cells != blank
    rows, columns = (np.flatnonzero(is_live.any(axis=(0, other))) for other in (2, 1))
    if not len(rows):
        return None
    box = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    _, height, width = cells.shape
    has_strips = (rows[0] > 0, rows[-1] < height - 1, columns[0] > 0, columns[-1] < width - 1)
    for side in compress(sides(is_live[:, *box]), has_strips):
        if side.sum() / len(side) >= max(_CROWD, _CROWDED_SHARE * side.shape[1]):
            return box
    return None


def sides(frames: np.ndarray) -> list[np.ndarray]:
    """The first and last rows and columns of `frames[frame, row, column]`, as `[frame, cell]`."""
    return [frames[:, 0], frames[:, -1], frames[..., 0], frames[..., -1]]


def _main_rows(pixels: np.ndarray, ink: np.ndarray, changes: np.ndarray) -> slice:
    """The rows that hold the cells: one band if it takes most of the room, or else several.

    There are several if the cells are few, on a background like the paper and without axes.
    """
    _require_one_plot(ink)
    bands = _bands(ink.max(axis=1), max(_NARROWEST_GAP, _NARROWEST_GAP_SHARE * len(ink)))
    widest = max(bands, key=lambda band: band.stop - band.start)
    if 2 * (widest.stop - widest.start) >= bands[-1].stop - bands[0].start:
        return widest
    moving = [band for band in bands if changes[band].any()] or bands
    plain = [band for band in moving if len(np.unique(pixels[band])) <= _MOST_PLAIN_COLOURS]
    kept = plain or moving
    return slice(kept[0].start, kept[-1].stop)


def _require_one_plot(ink: np.ndarray) -> None:
    """Refuse rows in which several large bands have axes both ways."""
    bands = [ink[band] for band in _bands(ink.max(axis=1), _GAP_BETWEEN_PLOTS)]
    least = max(_SMALLEST_PLOT, _LIKE_SIZE * max(map(len, bands)))
    large = [band[:, band.any(axis=0)] for band in bands if len(band) >= least]
    fullest_lines = [min(band.mean(axis).max() for axis in (0, 1)) for band in large]
    if sum(share >= _LEAST_AXIS_SHARE for share in fullest_lines) > 1:
        raise ValueError("it shows several plots; crop it to one")


def _bands(has_ink: np.ndarray, narrowest_gap: float) -> list[slice]:
    """Split the rows that have ink at the gaps between them."""
    inked = np.flatnonzero(has_ink)
    after_gaps = np.flatnonzero(np.diff(inked) > narrowest_gap) + 1
    return [slice(int(run[0]), int(run[-1]) + 1) for run in np.split(inked, after_gaps)]


def _within_axes(rows: slice, contrast: np.ndarray, tick: int) -> slice:
    """Cut the ticks off some rows, at each end that has an axis.

    `contrast[row, column]` is how much their pixels differ from the paper.
    """
    # The contrast that most of a row reaches, which is 0 unless it is a line.
    strengths = np.quantile(contrast, 1 - _LEAST_AXIS_SHARE, axis=1, method="lower")
    depth = min(tick, len(strengths) // 4) + 1
    above = _rows_before_axis(strengths[:depth])
    below = _rows_before_axis(strengths[::-1][:depth])
    return slice(rows.start + above, rows.stop - below)


def _rows_before_axis(strengths: np.ndarray) -> int:
    """The rows before the first line, with any faint rim that smoothing gave it; 0 if none."""
    lines = np.flatnonzero(strengths)
    if not len(lines):
        return 0
    rim = strengths[lines[0] : lines[0] + _WIDEST_RIM + 1]
    return int(lines[0] + np.argmax(2 * rim >= rim.max()))
