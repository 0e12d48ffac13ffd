"""Turn the pixels of pictures into states.

A picture that cagpu wrote says how. In any other, the number that a pixel holds is its state: a
grey level or a palette index. Colours hold no number, so they are counted from the darkest. So
are the indices of a black-and-white drawing, which programs assign in any order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from cagpu.files import naming
from cagpu.patterns.pattern import require_cells
from cagpu.pixels import palettes
from cagpu.pixels.notes import Note
from cagpu.pixels.reading import CLEAR, GREY, TOO_MANY_COLOURS, Page, codes_of, read_pages
from cagpu.rules.rule import Rule

_LUMA_WEIGHTS = (299, 587, 114)
_BLACK_AND_WHITE = (0x000000, 0xFFFFFF)

# For each page, a dict from each number that occurs in it to its colour, or to its state.
_Colours = list[dict[int, int]]
_States = list[dict[int, int]]


@dataclass(frozen=True, kw_only=True)
class Picture:
    """The frames of some picture files, as states."""

    frames: np.ndarray
    """`[frame, row, column]`."""
    legend: dict[int, str]
    """The colour of each state that occurs, such as "#ff0000"."""
    notes: list[Note]
    """What cagpu recorded for each frame; empty unless it wrote them all."""
    scale: int | None
    """The pixels along a cell's side, if the notes say so. Otherwise each pixel is a cell."""


def read_pictures(
    paths: Sequence[Path],
    *,
    rule: Rule | None = None,
    palette: Any = None,
    nodata: float | None = None,
    single: bool = False,
) -> Picture:
    """Read pictures of one size together, so that a colour is one state in all of them.

    Parameters
    ----------
    paths : list of Path
    rule : optional
        Numbers that are not all its states are counted from the lowest. Without a rule, only the
        two tones of a drawing are.
    palette : optional
        The colour of each state, in place of any other way to tell.
    nodata : float, optional
        The value of missing cells, which a file may then have. With one, grey levels and palette
        indices are never renumbered.
    single : bool
        Refuse a file with several frames.
    """
    pages = _read_all(paths, single=single, nodata=nodata)
    if pages[0].meaning == "data":
        frames = np.array([page.numbers for page in pages])
        return Picture(frames=frames, legend={}, notes=[], scale=None)

    colours = list(map(_colours_in, pages))
    if palette is not None:
        states = _by_palette(colours, codes_of(palettes.listed_colours(palette, rule)))
    elif all(map(_is_as_written, pages)):
        states = _by_number(colours)
    else:
        states = _foreign_states(pages, colours, rule, keep_numbers=nodata is not None)

    frames = np.empty((len(pages), *pages[0].numbers.shape), np.uint8)
    legend: dict[int, str] = {}
    for frame, page, colour_of, state_of in zip(frames, pages, colours, states, strict=True):
        frame[:] = _translate(page.numbers, state_of)
        legend |= {state: spelled(colour_of[number]) for number, state in state_of.items()}

    notes = [page.note for page in pages if page.note]
    if len(notes) < len(pages):
        notes = []
    scale = _recorded_scale(frames, notes)
    if scale and scale > 1:
        frames = frames[:, ::scale, ::scale].copy()
    return Picture(frames=frames, legend=dict(sorted(legend.items())), notes=notes, scale=scale)


def _read_all(paths: Sequence[Path], *, single: bool, nodata: float | None) -> list[Page]:
    pages: list[Page] = []
    for path in paths:
        with naming(path):
            own = read_pages(path, require_cells, most=2 if single else None)
            if single and len(own) > 1:
                raise ValueError("it has several frames, where one grid is wanted")
            pages += own
            for page in own:
                _require_alike(page, pages[0], paths[0])
                if page.nodata is not None and not _is_same(page.nodata, nodata):
                    value = str(page.nodata).removesuffix(".0")
                    raise ValueError(
                        f"it marks the cells that hold {value} as missing (GDAL_NODATA). To "
                        f"identify a rule, pass nodata={value}; to run it, remove that mark"
                    )
    return pages


def _require_alike(page: Page, first: Page, first_path: Path) -> None:
    if page.numbers.shape != first.numbers.shape:
        raise ValueError(f"a frame differs in size from the first of {first_path.name}")
    if (page.meaning == "data") != (first.meaning == "data"):
        raise ValueError(f"a frame has another depth than the first of {first_path.name}")


def _colours_in(page: Page) -> dict[int, int]:
    """The colour of each number that occurs. Pillow finds those faster than NumPy does."""
    from PIL import Image

    lowest, highest = int(page.numbers.min()), int(page.numbers.max())
    if highest - lowest <= 1:  # two states, which is usual and quicker still
        return {number: int(page.colours[number]) for number in (lowest, highest)}
    counted = Image.fromarray(page.numbers).getcolors() or []
    return {number: int(page.colours[number]) for _, number in cast(Any, counted)}


def _translate(numbers: np.ndarray, state_of: dict[int, int]) -> np.ndarray:
    if all(number == state for number, state in state_of.items()):
        return numbers
    table = np.zeros(256, np.uint8)
    table[list(state_of)] = list(state_of.values())
    return table.take(numbers)


def _is_as_written(page: Page) -> bool:
    """Whether cagpu wrote a page, and no other program has since changed its palette."""
    if page.note is None or page.meaning == "none":
        return False
    written = recorded_colours(page.note)
    return np.array_equal(page.colours[: len(written)], written)


def recorded_colours(note: Note) -> np.ndarray:
    """The colour that cagpu gave each state."""
    rgb = np.frombuffer(bytes.fromhex(str(note.palette or "")), np.uint8)
    return codes_of(rgb.reshape(-1, 3))


def _foreign_states(
    pages: list[Page], colours: _Colours, rule: Rule | None, keep_numbers: bool
) -> _States:
    """The states of pages that another program wrote, by the first of several rules that fits."""
    pairs = {pair for page in colours for pair in page.items()}
    distinct = {colour for _, colour in pairs}
    meanings = {page.meaning for page in pages}
    if pages[0].note:
        recorded = recorded_colours(pages[0].note)
        if distinct <= set(recorded):
            return _by_palette(colours, recorded)
    if "index" in meanings and distinct <= set(_BLACK_AND_WHITE) and not keep_numbers:
        return _by_palette(colours, np.array(_BLACK_AND_WHITE))

    # Numbers count only if each shows one colour throughout: optimisers renumber every file.
    if "none" not in meanings and len(pairs) == len(dict(pairs)):
        states = _by_number(colours)
    elif all(colour % GREY == 0 for colour in distinct):
        states = [{number: colour // GREY for number, colour in page.items()} for page in colours]
    else:
        standard = codes_of(palettes.palette(rule))
        darkest_first = np.array(sorted(distinct, key=darkness_order))
        return _by_palette(colours, standard if distinct <= set(standard) else darkest_first)
    return states if keep_numbers else _renumber(states, rule, is_map=pages[0].is_tiff)


def _renumber(states: _States, rule: Rule | None, is_map: bool) -> _States:
    """Count numbers from the lowest if that alone makes them states of the rule, or of Life.

    A map's numbers are the codes of classes, and stay unless it is black and white.
    """
    levels = sorted({level for page in states for level in page.values()})
    count = rule.states if rule else 2
    if set(levels) <= {0, 255} and count < 256:
        levels = [0, 255]
    elif is_map or levels[-1] < count or len(levels) > count:
        return states
    return [{number: levels.index(level) for number, level in page.items()} for page in states]


def _by_number(colours: _Colours) -> _States:
    return [{number: number for number in page} for page in colours]


def _by_palette(colours: _Colours, palette: np.ndarray) -> _States:
    """Give each colour the first state that has it in a `palette[state]`."""
    if len(palette) > 256:
        raise ValueError(TOO_MANY_COLOURS)
    state_of: dict[int, int] = {}
    for state, colour in enumerate(palette.tolist()):
        state_of.setdefault(colour, state)
    unknown = {colour for page in colours for colour in page.values()} - set(state_of)
    if unknown:
        raise ValueError(f"the picture has the colour {spelled(min(unknown))}, but the palette not")
    return [{number: state_of[colour] for number, colour in page.items()} for page in colours]


def darkness_order(colour: int) -> tuple[int, int]:
    """A key that sorts colours from transparent, through black, to white."""
    if colour == CLEAR:
        return -1, colour
    return int(np.dot(list(colour.to_bytes(3)), _LUMA_WEIGHTS)), colour


def spelled(colour: int) -> str:
    """A colour as a legend shows it."""
    return "transparent" if colour == CLEAR else f"#{colour:06x}"


def _recorded_scale(frames: np.ndarray, notes: list[Note]) -> int | None:
    """The scale in the notes, unless the picture has since been resized or painted over."""
    if len({(note.scale, note.shape) for note in notes}) != 1:
        return None
    scale = notes[0].scale
    height, width = frames.shape[1:]
    rows, columns = notes[0].shape or (height // scale, width // scale)
    if (height, width) != (rows * scale, columns * scale):
        return None
    squares = frames.reshape(-1, rows, scale, columns, scale)
    is_enlarged = scale == 1 or all((each == each[:, :1, :, :1]).all() for each in squares)
    return scale if is_enlarged else None


def _is_same(marked: float, given: float | None) -> bool:
    """Whether a user's nodata is the file's, which may have been rounded to float32."""
    return given is not None and bool(np.isclose(marked, given, rtol=1e-7, atol=0, equal_nan=True))
