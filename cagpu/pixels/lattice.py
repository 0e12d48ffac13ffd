"""Find the rows and columns of cells in a picture, whatever the pixels that a cell takes.

Colours change at the borders of cells, so along each axis the edges form a comb. The peaks of its
spectrum suggest a pitch and a phase. The one wins whose cells are even inside.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from cagpu.pixels.margins import Area
from cagpu.pixels.swatches import channels

LEAST_PITCH = 2.2
"""Unless it is exactly 2. Cells of 1.85 pixels make the same comb as those of 2.18."""
# An axis may cover up to so many pixels of the outermost cells.
THICKEST_AXIS = 4
# The lines of pixels from which the comb is taken. More average out letters, and take longer.
_MOST_LINES = 400
# The spectrum is this many times finer than the picture is wide, which bounds the drift across it.
_OVERSAMPLING = 64
_PEAKS_TRIED = 12
# Repeating patterns of cells give peaks of up to a fifth of the highest.
_WEAKEST_PEAK = 0.3
_CLEARLY_WIDER = 1.5
_HIGHEST_HARMONIC = 8
_LEAST_SHARE_AT_BORDERS = 0.85
# Colours may differ within cells by this share of how they differ between them. Smoothing gives up
# to 0.25, and a wrong pitch about 1.
_MOST_UNEVENNESS = 0.4
# An axis with fewer borders than this takes its pitch from the other.
_FEWEST_BORDERS = 6
# A cell may lie outside the area by rounding, and by the share of it that a grid line covers.
_OVERHANG_PIXELS = 0.8
_OVERHANG_SHARE = 0.1


@dataclass(frozen=True)
class Ruler:
    """Where the cells lie along one axis. Pixel `n` reaches from `n` to `n + 1`."""

    start: float
    pitch: float
    """The pixels that a cell takes."""
    count: int

    def pixels(self, offset: float = 0) -> np.ndarray:
        """For each cell, the pixel that lies `offset` cells from its middle."""
        places = self.start + (np.arange(self.count) + 0.5 + offset) * self.pitch
        return np.floor(places).astype(np.intp)

    def cell_at(self, pixel: int) -> int:
        """The cell in which the middle of a pixel lies."""
        return math.floor((pixel + 0.5 - self.start) / self.pitch)

    def cut(self, cells: slice) -> "Ruler":
        """The ruler of some of the cells."""
        kept = range(self.count)[cells]
        return replace(self, start=self.start + kept.start * self.pitch, count=len(kept))


@dataclass(frozen=True)
class Lattice:
    """Where the cells of a picture lie."""

    rows: Ruler
    columns: Ruler

    def probe(self, frames: np.ndarray, down: float = 0, right: float = 0) -> np.ndarray:
        """Of `frames[..., row, column]`, the pixel so many cells from the middle of each cell."""
        rows = frames.take(self.rows.pixels(down), axis=-2, mode="clip")
        return rows.take(self.columns.pixels(right), axis=-1, mode="clip")

    def cut(self, rows: slice, columns: slice) -> "Lattice":
        """The lattice of some of the cells."""
        return Lattice(self.rows.cut(rows), self.columns.cut(columns))

    @property
    def is_square(self) -> bool:
        """Whether the cells are as high as they are wide."""
        return math.isclose(self.rows.pitch, self.columns.pitch, rel_tol=0.01)

    def __str__(self) -> str:
        height = f"{self.rows.pitch:.3g}"
        width = f"{self.columns.pitch:.3g}"
        size = width if self.is_square else f"{height}x{width}"
        return (
            f"{self.rows.count}x{self.columns.count} cells of {size} pixel(s), from row "
            f"{round(self.rows.start)}, column {round(self.columns.start)} of the picture"
        )


def find_lattice(frames: np.ndarray, area: Area) -> Lattice | None:
    """The lattice within an area of `frames[frame, row, column]`, or None if it shows none."""
    rows, columns = area
    inside = frames[:, rows, columns]
    combs = [_Comb(inside.swapaxes(1, 2)), _Comb(inside)]
    rulers = [comb.best_ruler() for comb in combs]
    clear = [ruler for ruler in rulers if ruler]
    if not clear:
        return None
    # A run that soon settles has few borders in time, and its cells are taken to be square.
    down, across = (
        ruler or comb.ruler(clear[0].pitch) for comb, ruler in zip(combs, rulers, strict=True)
    )
    if min(down.count, across.count) < 2 or not all(map(_Comb.suits, combs, (down, across))):
        return None
    return Lattice(
        rows=replace(down, start=down.start + rows.start),
        columns=replace(across, start=across.start + columns.start),
    )


def is_whole(pitch: float) -> bool:
    """Whether a measured pitch is a whole number of pixels."""
    return abs(pitch - round(pitch)) < 1e-3


class _Comb:
    """The edges along the last axis of `frames[frame, line, pixel]`."""

    def __init__(self, frames: np.ndarray) -> None:
        self.length = frames.shape[-1]
        self._lines = _busy_lines(frames)
        # The strength of the edge before each pixel, and after the last. An axis would drown the
        # others, so the ends count only where there are none.
        self._edges = np.pad(_squares(np.diff(self._lines, axis=0)), 1)
        self._edges[: THICKEST_AXIS + 1] = self._edges[-THICKEST_AXIS - 1 :] = 0
        self._edges[[0, -1]] = 1

    def best_ruler(self) -> Ruler | None:
        """The ruler whose cells are even inside, if enough of their borders show."""
        best = None
        for pitch in self._likely_pitches():
            # A lower peak counts only as a coarser comb: in an enlarged picture, pixels form one.
            if best and pitch < _CLEARLY_WIDER * best.pitch:
                continue
            ruler = self.ruler(pitch)
            within, between = self._differences(ruler)
            is_even = within.sum() < _MOST_UNEVENNESS * between.sum()
            if is_even and np.count_nonzero(between) >= _FEWEST_BORDERS:
                best = self._widened(ruler, between)
        return best

    def suits(self, ruler: Ruler) -> bool:
        """Whether the cells of a ruler are even inside."""
        within, between = self._differences(ruler)
        return bool(within.sum() <= _MOST_UNEVENNESS * between.sum())

    def ruler(self, pitch: float) -> Ruler:
        """The cells of some pitch whose borders best match the edges."""
        turns = np.arange(self.length + 1) / pitch
        phase = np.angle(self._edges @ np.exp(2j * np.pi * turns)) / (2 * np.pi)
        return self._ruler_through(float(phase * pitch), pitch)

    def _ruler_through(self, border: float, pitch: float) -> Ruler:
        """All cells of some pitch that fit, if one of their borders lies at a given place."""
        overhang = _OVERHANG_PIXELS + _OVERHANG_SHARE * pitch
        start = (border + overhang) % pitch - overhang
        return Ruler(start, pitch, count=math.floor((self.length + overhang - start) / pitch))

    def _widened(self, ruler: Ruler, between: np.ndarray) -> Ruler:
        """Join cells if only every so many of their borders show, since a peak may be a harmonic.

        `between` is the difference at the border before each cell.
        """
        for factor in range(min(_HIGHEST_HARMONIC, ruler.count // _FEWEST_BORDERS), 1, -1):
            by_phase = np.bincount(np.arange(ruler.count) % factor, between)
            if by_phase.max() > _LEAST_SHARE_AT_BORDERS * by_phase.sum():
                border = ruler.start + int(by_phase.argmax()) * ruler.pitch
                return self._ruler_through(border, factor * ruler.pitch)
        return ruler

    def _differences(self, ruler: Ruler) -> tuple[np.ndarray, np.ndarray]:
        """For each cell, how colours differ within it, and as far apart over the border before it.

        Both are 0 where an axis may lie.
        """
        early = self._lines.take(ruler.pixels(-0.25), axis=0, mode="clip")
        late = self._lines.take(ruler.pixels(0.25), axis=0, mode="clip")
        within = _squares(late - early)
        between = _squares(early - np.roll(late, 1, axis=0))
        covered = math.ceil(THICKEST_AXIS / ruler.pitch - 0.25)
        cells = np.arange(ruler.count)
        is_clear = (cells >= covered) & (cells < ruler.count - covered)
        return within * is_clear, between * (is_clear & (cells > covered))

    def _likely_pitches(self) -> list[float]:
        """Those at the highest peaks of the spectrum, the highest first."""
        size = 1 << (_OVERSAMPLING * self.length).bit_length()
        spectrum = np.abs(np.fft.rfft(self._edges, size))
        frequencies = np.fft.rfftfreq(size)
        neighbours = np.pad(spectrum, 1, "reflect")
        is_peak = (spectrum >= neighbours[:-2]) & (spectrum >= neighbours[2:])
        peaks = np.flatnonzero(is_peak & (frequencies * self.length >= _FEWEST_BORDERS))
        # With whole pixels a cell, all harmonics are equally high, so favour the lowest.
        heights = spectrum[peaks] * (1 - frequencies[peaks] / 2)
        highest = np.argsort(-heights)[:_PEAKS_TRIED]
        highest = highest[heights[highest] >= _WEAKEST_PEAK * heights.max(initial=0)]
        pitches = (1 / frequencies[peaks[highest]]).tolist()
        return [pitch for pitch in pitches if pitch >= LEAST_PITCH or is_whole(pitch)]


def _busy_lines(frames: np.ndarray) -> np.ndarray:
    """Some lines that have edges, as `[pixel, line and channel]`.

    Each frame after the first is taken less the one before, so that what stands still counts once.
    """
    is_busy = (frames != frames[..., :1]).any(axis=-1)
    is_busy[1:] = (frames[1:] != frames[:-1]).any(axis=-1)
    times, lines = np.nonzero(is_busy)
    picked = np.random.default_rng(0).permutation(len(times))[:_MOST_LINES]
    times = times[picked]
    lines = lines[picked]
    values = channels(frames[times, lines])
    values -= channels(frames[times - 1, lines]) * (times > 0)[:, None, None]
    return values.swapaxes(0, 1).reshape(frames.shape[-1], 4 * len(picked)).astype(np.float32)


def _squares(differences: np.ndarray) -> np.ndarray:
    """The sum of the squares in each row."""
    return np.einsum("pl,pl->p", differences, differences)
