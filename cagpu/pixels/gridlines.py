"""Find the grid lines that would hide a figure's cells, and paint them out.

*Crossing* lines run from the ticks through the middles of a few cells. *Borders* run between all
cells, and do harm only if they are about as thick as those.
"""

from dataclasses import dataclass
from itertools import compress, pairwise

import numpy as np

from cagpu.pixels.lattice import THICKEST_AXIS, Lattice, Ruler
from cagpu.pixels.margins import Area
from cagpu.pixels.swatches import SAME, channels, distances

# With the rim that smoothing gives it, in pixels.
_THICKEST_LINE = 6
# A crossing line shows along this share of its length, and so many times as often as its two sides
# differ from each other.
_LEAST_SHOWN = 0.1
_LEAST_CONTRAST = 10
# Stripes that cover more of a figure than this are its cells, and no crossing lines.
_MOST_COVERED = 0.2
# A border has this share of its pixels so near to its colour.
_LEAST_OPAQUE_SHARE = 0.9
_NEARLY_OPAQUE = 24
# There are so many borders, and this share of them are evenly spaced.
_FEWEST_BORDERS = 6
_LEAST_REGULAR_SHARE = 0.9
# A cell that is wider than so many of its borders needs no help.
_MOST_BORDERS_WIDE = 5
# The pixels that are looked at along each line. More tell fainter lines, and take longer.
_PIXELS_ALONG = 256


@dataclass(frozen=True)
class Stripe:
    """Some rows or columns of pixels, and the one to paint them with."""

    start: int
    stop: int
    source: int


@dataclass(frozen=True)
class Gridlines:
    """What to paint over. Later stripes cover earlier ones."""

    rows: tuple[Stripe, ...] = ()
    columns: tuple[Stripe, ...] = ()
    are_borders: bool = False

    def within_cells_of(self, lattice: Lattice) -> "Gridlines":
        """Without the crossing lines that the lattice shows to be cells or borders."""
        if self.are_borders:
            return self
        return Gridlines(_within(lattice.rows, self.rows), _within(lattice.columns, self.columns))

    def crossed_cells(self, lattice: Lattice) -> np.ndarray:
        """A mask `[row, column]` of the cells that may have been painted with a line's rim."""
        if self.are_borders:
            return Gridlines().crossed_cells(lattice)
        return _crossed(lattice.rows, self.rows)[:, None] | _crossed(lattice.columns, self.columns)

    def erased_from(self, frames: np.ndarray) -> np.ndarray:
        """Paint the lines out of `frames[..., row, column]`."""
        for axis, stripes in ((-2, self.rows), (-1, self.columns)):
            if stripes:
                sources = np.arange(frames.shape[axis])
                for stripe in stripes:
                    sources[stripe.start : stripe.stop] = stripe.source
                frames = frames.take(sources, axis)
        return frames


def find_crossing_lines(frames: np.ndarray, area: Area) -> Gridlines:
    """Thin lines within an area of `frames[frame, row, column]` whose two sides are alike."""
    rows, columns = area
    inside = frames[:, rows, columns]
    return Gridlines(
        rows=_crossing_lines(_some_rows(inside.swapaxes(1, 2)), rows.start),
        columns=_crossing_lines(_some_rows(inside), columns.start),
    )


def find_borders(frames: np.ndarray, area: Area) -> Gridlines | None:
    """Stripes that spread the middle of each cell over its borders; None if there are none."""
    rows, columns = area
    inside = frames[:, rows, columns]
    level = _bordered_cells(_some_rows(inside.swapaxes(1, 2)), rows.start)
    upright = _bordered_cells(_some_rows(inside), columns.start)
    return Gridlines(level, upright, are_borders=True) if level and upright else None


def _some_rows(frames: np.ndarray) -> np.ndarray:
    """Random rows of any frames, as `[row, column]`."""
    frame_count, height, _ = frames.shape
    picked = np.random.default_rng(0).permutation(frame_count * height)[:_PIXELS_ALONG]
    return frames[np.divmod(picked, height)]


def _crossing_lines(pixels: np.ndarray, first: int) -> tuple[Stripe, ...]:
    """The upright lines in `pixels[row, column]`, thinnest first. Columns count from `first`."""
    pixels = pixels[:, THICKEST_AXIS:-THICKEST_AXIS]
    first += THICKEST_AXIS
    width = pixels.shape[1]
    colours = channels(pixels).T.copy()

    def differences(distance: int) -> np.ndarray:
        """For each column, the share of its pixels that differ from those some way to the right."""
        gaps = np.abs(colours[:, distance:] - colours[:, :-distance]).max(axis=0)
        return (gaps > SAME).mean(axis=1)

    edges = differences(1)
    contrasts = colours.std(axis=2).max(axis=0)
    is_covered = np.zeros(width, bool)
    lines = []
    for thickness in range(1, min(_THICKEST_LINE, width - 2) + 1):
        shown = np.minimum(edges[:-thickness], edges[thickness:])
        least = np.maximum(_LEAST_SHOWN, _LEAST_CONTRAST * differences(thickness + 1))
        for side in np.flatnonzero(shown >= least).tolist():
            covered = slice(side + 1, side + 1 + thickness)
            if contrasts[covered].min() > contrasts[side] + SAME:  # a cell, between two borders
                continue
            is_covered[covered] = True
            source = first + side
            lines.append(Stripe(source + 1, source + 1 + thickness, source))
    return tuple(lines) if is_covered.sum() <= _MOST_COVERED * width else ()


def _bordered_cells(pixels: np.ndarray, first: int) -> tuple[Stripe, ...]:
    """The columns of each cell in `pixels[row, column]`, from one border's middle to the next's."""
    usual = np.sort(pixels, axis=0)[len(pixels) // 2]
    is_even = (distances(pixels, usual) <= _NEARLY_OPAQUE).mean(axis=0) >= _LEAST_OPAQUE_SHARE
    # Empty columns of cells are even too, but they are fewer than the borders.
    borders = max(
        (
            _runs(is_even & (distances(usual, colour) <= _NEARLY_OPAQUE))
            for colour in np.unique(usual[is_even])
        ),
        key=len,
        default=[],
    )
    if len(borders) < _FEWEST_BORDERS:
        return ()
    cells = [
        Stripe(
            start=first + sum(left) // 2,
            stop=first + sum(right) // 2,
            source=first + (left[1] + right[0]) // 2,
        )
        for left, right in pairwise(borders)
    ]
    widths = np.array([cell.stop - cell.start for cell in cells])
    is_regular = np.abs(widths - np.median(widths)) <= 1
    thickness = np.median(np.diff(borders))
    are_thick = np.median(widths) / _MOST_BORDERS_WIDE <= thickness <= _THICKEST_LINE
    is_grid = are_thick and is_regular.mean() >= _LEAST_REGULAR_SHARE
    return tuple(compress(cells, is_regular)) if is_grid else ()


def _runs(is_set: np.ndarray) -> list[list[int]]:
    """The start and stop of each run of set places."""
    return np.flatnonzero(np.diff(is_set, prepend=False, append=False)).reshape(-1, 2).tolist()


def _within(ruler: Ruler, lines: tuple[Stripe, ...]) -> tuple[Stripe, ...]:
    """The lines that are thin beside a cell, and lie in one with the pixels on both their sides."""
    thin = (line for line in lines if line.stop - line.start <= ruler.pitch / 2 + 1)
    return tuple(line for line in thin if ruler.cell_at(line.source) == ruler.cell_at(line.stop))


def _crossed(ruler: Ruler, lines: tuple[Stripe, ...]) -> np.ndarray:
    """Whether each cell holds a line."""
    return np.isin(np.arange(ruler.count), [ruler.cell_at(line.start) for line in lines])
