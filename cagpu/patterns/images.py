"""Turn the pixels of pictures into states.

A picture that cagpu wrote says how. In any other, the number that a pixel holds is its state: a
grey level or a palette index. Colours hold no number, so they are counted from the darkest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np

from cagpu.files import naming
from cagpu.patterns.pattern import require_cells
from cagpu.pixels import palettes
from cagpu.pixels.notes import Note
from cagpu.pixels.reading import CLEAR, GREY, Page, codes_of, pages_of
from cagpu.rules.rule import Rule

_BRIGHTNESS = (299, 587, 114)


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
    keep_numbers: bool = False,
    single: bool = False,
) -> Picture:
    """Read pictures of one size together, so that a colour is one state in all of them.

    Parameters
    ----------
    rule : optional
        Numbers that are not all its states are counted from the lowest. Without a rule, only the
        two tones of a drawing are.
    palette : optional
        The colour of each state, in place of any other way to tell.
    keep_numbers : bool
        Never renumber grey levels or palette indices.
    single : bool
        Refuse a file with several frames.
    """
    pages = _pages(paths, single)
    notes = [page.note for page in pages if page.note] if all(page.note for page in pages) else []
    if any(page.colours is None for page in pages):
        frames = np.array([page.numbers for page in pages])
        return Picture(frames=frames, legend={}, notes=[], scale=None)
    shown = list(map(_shown, pages))
    if palette is not None:
        states = _by_palette(shown, codes_of(palettes.listed_colours(palette, rule)))
    elif notes and all(map(_is_as_written, pages)):
        states = _by_number(shown)
    else:
        states = _foreign_states(pages, shown, rule, keep_numbers)
    frames = np.empty((len(pages), *pages[0].numbers.shape), np.uint8)
    legend: dict[int, str] = {}
    for frame, page, colours, state_of in zip(frames, pages, shown, states, strict=True):
        table = np.zeros(256, np.uint8)
        table[list(state_of)] = list(state_of.values())
        is_kept = all(number == state for number, state in state_of.items())
        frame[:] = page.numbers if is_kept else table.take(page.numbers)
        legend |= {state: _spelled(colours[number]) for number, state in state_of.items()}
    scale = _recorded_scale(frames, notes)
    return Picture(
        frames=frames[:, ::scale, ::scale].copy() if scale and scale > 1 else frames,
        legend=dict(sorted(legend.items())),
        notes=notes,
        scale=scale,
    )


def _pages(paths: Sequence[Path], single: bool) -> list[Page]:
    pages: list[Page] = []
    for path in paths:
        with naming(path):
            own = list(islice(pages_of(path, require_cells), 2 if single else None))
            if single and len(own) > 1:
                raise ValueError("it has several frames, where one grid is wanted")
            pages += own
            if any(page.numbers.shape != pages[0].numbers.shape for page in own):
                raise ValueError(f"a frame differs in size from the first of {paths[0].name}")
            if any((page.colours is None) != (pages[0].colours is None) for page in own):
                raise ValueError(f"a frame has another depth than the first of {paths[0].name}")
    return pages


# Below, a page is known by a dict from each number that occurs in it to its colour, or its state.
_ByNumber = list[dict[int, int]]


def _shown(page: Page) -> dict[int, int]:
    from PIL import Image

    assert page.colours is not None
    counted = Image.fromarray(page.numbers).getcolors() or []
    return {number: int(page.colours[number]) for _, number in cast(Any, counted)}


def _is_as_written(page: Page) -> bool:
    """Whether no other program has changed the palette, while it kept the note."""
    assert page.note
    assert page.colours is not None
    written = _recorded_colours(page.note)
    return page.is_stored and np.array_equal(page.colours[: len(written)], written)


def _recorded_colours(note: Note) -> np.ndarray:
    return codes_of(np.frombuffer(bytes.fromhex(str(note.palette or "")), np.uint8).reshape(-1, 3))


def _foreign_states(
    pages: list[Page], shown: _ByNumber, rule: Rule | None, keep_numbers: bool
) -> _ByNumber:
    pairs = {pair for page in shown for pair in page.items()}
    colours = {colour for _, colour in pairs}
    if pages[0].note and colours <= set(recorded := _recorded_colours(pages[0].note)):
        return _by_palette(shown, recorded)
    # Numbers count only if each shows one colour throughout: optimisers renumber every file.
    if all(page.is_stored for page in pages) and len(pairs) == len(dict(pairs)):
        states = _by_number(shown)
    elif all(colour % GREY == 0 for colour in colours):
        states = [{number: colour // GREY for number, colour in page.items()} for page in shown]
    elif colours <= set(standard := codes_of(palettes.palette(rule))):
        return _by_palette(shown, standard)
    else:
        return _by_palette(shown, np.array(sorted(colours, key=_brightness)))
    return states if keep_numbers else _fitted(states, rule, is_data=pages[0].is_tiff)


def _fitted(states: _ByNumber, rule: Rule | None, is_data: bool) -> _ByNumber:
    """Count numbers from the lowest if that alone makes them states of the rule, or of Life."""
    levels = sorted({level for page in states for level in page.values()})
    count = rule.states if rule else 2
    if set(levels) <= {0, 255} and count < 256:
        levels = [0, 255]
    elif is_data or levels[-1] < count or len(levels) > count:
        return states
    return [{number: levels.index(level) for number, level in page.items()} for page in states]


def _by_number(shown: _ByNumber) -> _ByNumber:
    return [{number: number for number in page} for page in shown]


def _by_palette(shown: _ByNumber, palette: np.ndarray) -> _ByNumber:
    if len(palette) > 256:
        raise ValueError("it has more colours than there are states; draw it without smoothing")
    state_of = {colour: state for state, colour in reversed(list(enumerate(palette.tolist())))}
    if strange := {colour for page in shown for colour in page.values()} - set(state_of):
        raise ValueError(
            f"the picture has the colour {_spelled(min(strange))}, but the palette not"
        )
    return [{number: state_of[colour] for number, colour in page.items()} for page in shown]


def _brightness(colour: int) -> tuple[int, int]:
    return -1 if colour == CLEAR else int(np.dot(list(colour.to_bytes(3)), _BRIGHTNESS)), colour


def _spelled(colour: int) -> str:
    return "transparent" if colour == CLEAR else f"#{colour:06x}"


def _recorded_scale(frames: np.ndarray, notes: list[Note]) -> int | None:
    """The scale in the notes, unless the picture has since been resized or painted over."""
    if len({(note.scale, note.shape) for note in notes}) != 1:
        return None
    scale, (height, width) = notes[0].scale, frames.shape[1:]
    rows, columns = notes[0].shape or (height // scale, width // scale)
    if (height, width) != (rows * scale, columns * scale):
        return None
    squares = frames.reshape(-1, rows, scale, columns, scale)
    is_enlarged = scale == 1 or all((each == each[:, :1, :, :1]).all() for each in squares)
    return scale if is_enlarged else None
