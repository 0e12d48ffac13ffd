"""Frames in pictures: tell a figure from a plain picture, and say which colour is which state.

In a *plain* picture the cells are equal squares of whole pixels that fill it, and pixels may hold
their states as numbers. In a *figure* the cells must be found first, and have only their colours.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cagpu.files import naming
from cagpu.patterns import images
from cagpu.patterns.pattern import require_cells
from cagpu.pixels import palettes, swatches
from cagpu.pixels.figures import Figure, read_figure
from cagpu.pixels.lattice import LEAST_PITCH, Lattice, Ruler
from cagpu.pixels.likeness import has_bars, has_strokes
from cagpu.pixels.margins import abrupt_box, sides
from cagpu.pixels.notes import Note
from cagpu.pixels.reading import (
    CLEAR,
    BlurredError,
    LossyError,
    Page,
    codes_of,
    read_pages,
    read_pixels,
)

# A colour that covers this share of the cells is the background, which is state 0.
_BACKGROUND_SHARE = 0.6
# How far a colour may be from the one that a user names, or from that of a colour map.
_NEAR_NAMED = 64
_NEAR_MAPPED = 3
# Smoothed letters and lines add at least so many colours that are each this rare.
_FEWEST_BLENDS = 8
_RARE_SHARE = 0.002
# Pixels are no cells if they stutter so often.
_FEWEST_STUTTERS = 10


@dataclass(frozen=True, kw_only=True)
class Cells:
    """What some pictures show."""

    frames: np.ndarray
    """`[frame, row, column]`: the states."""
    legend: dict[int, str]
    lattice: Lattice
    notes: list[Note]
    """What cagpu recorded in each frame, if it drew them."""
    order_is_guessed: bool
    """Whether nothing but their looks says which colour is which state."""


def read_cells(files: Sequence[Path], *, scale: int | None, palette: Any, nodata: Any) -> Cells:
    """Read one picture or animation, or a picture for each frame."""

    def read_plain() -> Cells:
        return _read_plain(files, scale=scale, palette=palette, nodata=nodata)

    page = None
    is_lossy = False
    try:
        with naming(files[0]):
            (page,) = read_pages(files[0], require_cells, most=1)
    except BlurredError as error:
        is_lossy = isinstance(error, LossyError)
    if scale or nodata is not None or (page and _holds_states(page)):
        return read_plain()

    is_clean = page is not None and _has_few_colours(page)
    with naming(files[0]):
        figure = read_figure(lambda: _pixels_of(files), is_lossy=is_lossy, is_clean=is_clean)
    if figure and not (page and is_clean and _is_plain(page, figure.lattice)):
        cells = _from_figure(figure, palette, page.note if page else None)
        return cells if palette is not None else _unless_drawing(files[0], cells)
    if page and (figure or is_clean or palette is not None):
        cells = read_plain()
        is_blank = len(cells.legend) == 1
        if figure or not (is_blank or _stutters(cells.frames) >= _FEWEST_STUTTERS):
            cells = _without_margin(cells)
            return cells if palette is not None else _unless_drawing(files[0], cells)
    raise ValueError(
        f"{files[0]}: it shows no lattice of cells. Those need {LEAST_PITCH} pixels or more, "
        f"{swatches.MOST_COLOURS} colours at most, and sharp borders: draw them larger, as PNG or "
        "GIF, with interpolation 'nearest'. If each pixel is a cell, pass scale=1."
    )


def _unless_drawing(path: Path, cells: Cells) -> Cells:
    """Refuse a single picture whose cells are rather those of a chart, a photo or text."""
    if len(cells.frames) > 1 or cells.notes:
        return cells
    (grid,) = cells.frames
    if not cells.lattice.is_square and has_bars(grid):
        likeness = "a bar chart"
    elif has_strokes(grid):
        likeness = "a photo, text or a chart, since its shapes begin and end out of nothing"
    else:
        return cells
    raise ValueError(
        f"{path}: it shows no lattice of cells that follow a rule. It looks like {likeness}. If "
        f"it is a run all the same, give its palette: {','.join(cells.legend.values())}"
    )


def _holds_states(page: Page) -> bool:
    """Whether a picture is a map of numbers, or is still the size that cagpu drew it."""
    if page.meaning == "data" or (page.is_tiff and page.meaning != "none"):
        return True
    note = page.note
    if note is None:
        return False
    return not note.shape or page.numbers.shape == tuple(note.scale * n for n in note.shape)


def _has_few_colours(page: Page) -> bool:
    """Whether each pixel could be a cell, since the colours are too few to come from smoothing."""
    counts = np.bincount(page.numbers.ravel())
    counts = counts[counts > 0]
    rare = np.count_nonzero(counts < _RARE_SHARE * page.numbers.size)
    has_blends = rare >= _FEWEST_BLENDS and _has_rim(page.numbers[None])
    return len(counts) <= swatches.MOST_COLOURS and not has_blends


def _pixels_of(files: Sequence[Path]) -> Iterator[np.ndarray]:
    for file in files:
        for number, pixels in enumerate(read_pixels(file)):
            if number and len(files) > 1:
                raise ValueError(f"{file.name} has several frames, where one grid is wanted")
            yield pixels


def _is_plain(page: Page, lattice: Lattice) -> bool:
    """Whether the squares that fill a picture of few colours are its cells, despite a lattice."""
    side = _enlargement(page.numbers[None])
    squares = page.numbers[None, ::side, ::side]
    is_same_size = min(lattice.rows.pitch, lattice.columns.pitch) < side + 0.5
    # The stripes of a run that soon settles may fit a coarser lattice by chance.
    return is_same_size or not (_has_rim(squares) or _stutters(squares) > 1)


def _read_plain(files: Sequence[Path], *, scale: int | None, palette: Any, nodata: Any) -> Cells:
    picture = images.read_pictures(files, palette=palette, nodata=nodata, single=len(files) > 1)
    frames = picture.frames
    if picture.scale and scale not in (None, picture.scale):
        raise ValueError(f"{files[0]} was drawn at scale {picture.scale}, not {scale}.")
    scale = picture.scale or scale or _enlargement(frames)
    if not picture.scale:
        middle_pixels = slice(scale // 2, None, scale)
        frames = frames[:, middle_pixels, middle_pixels]
    _, rows, columns = frames.shape
    is_drawing = set(picture.legend) == {0, 1} and not picture.notes and nodata is None
    return Cells(
        frames=frames,
        legend=picture.legend,
        lattice=Lattice(Ruler(0, scale, rows), Ruler(0, scale, columns)),
        notes=picture.notes,
        order_is_guessed=is_drawing and palette is None,
    )


def _enlargement(frames: np.ndarray) -> int:
    """The greatest side of squares that tile the frames and each have one colour."""
    columns_differ = (frames[..., 1:] != frames[..., :-1]).any(axis=(0, 1))
    rows_differ = (frames[:, 1:] != frames[:, :-1]).any(axis=(0, 2))
    vertical_edges = np.flatnonzero(columns_differ) + 1
    horizontal_edges = np.flatnonzero(rows_differ) + 1
    return int(np.gcd.reduce([*vertical_edges, *horizontal_edges, *frames.shape[1:]]))


def _stutters(frames: np.ndarray) -> int:
    """How often both rows and columns repeat and then change, as the pixels of larger cells do."""

    def count_stutters(frames: np.ndarray) -> int:
        repeats = (frames[:, 1:] == frames[:, :-1]).all(axis=(0, 2))
        is_blank = (frames[:, 1:] == frames[:, 1:, :1]).all(axis=(0, 2))
        return int(np.count_nonzero((repeats & ~is_blank)[:-1] & ~repeats[1:]))

    return min(count_stutters(frames), count_stutters(frames.swapaxes(1, 2)))


def _has_rim(frames: np.ndarray) -> bool:
    """Whether all the outermost cells of all frames are alike."""
    return all((side == frames[0, 0, 0]).all() for side in sides(frames))


def _without_margin(cells: Cells) -> Cells:
    """Cut off a blank rim, if it has a colour of its own or the pattern ends abruptly at it."""
    frames = cells.frames
    rim = int(frames[0, 0, 0])
    box = abrupt_box(frames, rim) if _has_rim(frames) else None
    if box is None:
        return cells
    inside = frames[:, *box]
    lattice = cells.lattice.cut(*box)
    if rim in inside:
        return replace(cells, frames=inside, lattice=lattice)
    states = [state for state in cells.legend if state != rim]
    return replace(
        cells,
        frames=np.searchsorted(states, inside).astype(np.uint8),
        legend=dict(enumerate(cells.legend[state] for state in states)),
        lattice=lattice,
        order_is_guessed=True,
    )


def _from_figure(figure: Figure, palette: Any, note: Note | None) -> Cells:
    """Number the colours of a figure. If it was cagpu's own picture, its `note` still has them."""
    rgba = swatches.channels(figure.colours)
    codes = np.where(rgba[:, 3] > 0, codes_of(rgba), CLEAR).tolist()
    recorded = images.recorded_colours(note).tolist() if note else []
    is_guessed = False
    if palette is not None:
        states = _by_palette(rgba, palettes.listed_colours(palette, None))
    elif set(codes) <= set(recorded):
        states = [recorded.index(code) for code in codes]
    else:
        shares = np.bincount(figure.cells.ravel()) / figure.cells.size
        states = np.argsort(_likely_order(rgba, codes, shares)).tolist()
        is_guessed = True
    return Cells(
        frames=np.array(states, np.uint8)[figure.cells],
        legend={
            state: images.spelled(code) for state, code in sorted(zip(states, codes, strict=True))
        },
        lattice=figure.lattice,
        notes=[note] * len(figure.cells) if note else [],
        order_is_guessed=is_guessed,
    )


def _by_palette(rgba: np.ndarray, listed: np.ndarray) -> list[int]:
    """For each colour of a figure, the nearest state of `listed[state, channel]`."""
    distances = np.abs(rgba[:, None, :3] - listed).max(axis=-1)
    states = distances.argmin(axis=1).tolist()
    if distances.min(axis=1).max() > _NEAR_NAMED or len(set(states)) < len(states):
        shown = ", ".join(map(images.spelled, codes_of(rgba).tolist()))
        raise ValueError(f"The cells have the colours {shown}, but the palette has not all those.")
    return states


def _likely_order(rgba: np.ndarray, codes: list[int], shares: np.ndarray) -> list[int]:
    """The colours of the states 0, 1 and so on, as places in `rgba[colour, channel]`.

    They follow a colour map, or else run from dark to light. A background at either end is state
    0. Without one, greys run from white, as ink on paper does.
    """
    by_darkness = sorted(range(len(codes)), key=lambda place: images.darkness_order(codes[place]))
    are_greys = (rgba[:, :3] == rgba[:, :1]).all() and CLEAR not in codes
    order = by_darkness[::-1] if are_greys else _along_colour_map(rgba) or by_darkness
    if shares[order[-1]] >= _BACKGROUND_SHARE:
        return order[::-1]
    return order


def _along_colour_map(rgba: np.ndarray) -> list[int] | None:
    """The order of some colours, if they are spread evenly over one of matplotlib's maps."""
    import matplotlib as mpl

    places = np.linspace(0, 1, len(rgba))
    for name, colour_map in mpl.colormaps.items():
        if name.endswith("_r"):
            continue
        distances = np.abs(colour_map(places, bytes=True)[:, None] - rgba).max(axis=-1)
        order = distances.argmin(axis=1).tolist()
        if distances.min(axis=1).max() <= _NEAR_MAPPED and len(set(order)) == len(order):
            return order
    return None
