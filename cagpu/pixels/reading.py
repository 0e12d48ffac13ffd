"""The frames of a picture file, as the numbers that it stores and the colours that they show."""

import re
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cagpu.pixels.notes import Note

_PNG, _GIF = b"\x89PNG", b"GIF8"
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
SIGNATURES = (_PNG, _GIF, b"BM", *_TIFF, b"\xff\xd8\xff", b"RIFF")
CLEAR = -1
"""The colour of every transparent pixel. Other colours are numbers of the form 0xRRGGBB."""
GREY = 0x010101
# Formats whose programs choose palette indices as they please, so that those mean nothing.
_ONLY_COLOURS = ("GIF", "WEBP")


@dataclass(frozen=True, kw_only=True)
class Page:
    """One frame of a picture."""

    numbers: np.ndarray
    """A number for each pixel."""
    colours: np.ndarray | None
    """The colour that each number shows. None for numbers of more than a byte, which are data."""
    is_stored: bool
    """Whether the numbers are the file's own, and not just made up to list its colours."""
    is_tiff: bool
    note: Note | None


def pages_of(path: Path, require_cells: Callable[[tuple[int, int]], None]) -> Iterator[Page]:
    """Read each frame. `require_cells` may refuse a shape before it is allocated."""
    from PIL import Image, ImageSequence

    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            _opened(path) as image,
        ):
            if image.format in ("JPEG", "MPO"):
                raise ValueError("JPEG blurs colours, so they are no states; use PNG")
            note, count = Note.found_in(image.info), 0
            with _gif_indices(kept=note is not None):
                for frame in ImageSequence.Iterator(image):
                    require_cells((frame.height, frame.width))
                    yield _page(frame, image.format, note)
                    count += 1
            if note and count < note.frames:
                raise ValueError(
                    f"cagpu wrote {note.frames} frames, but it has {count}: it was cut short or "
                    "edited"
                )
    except (OSError, SyntaxError, IndexError, struct.error, Image.DecompressionBombError) as error:
        raise ValueError(f"the picture cannot be read: {error}") from None


def _opened(path: Path) -> Any:
    from PIL import GifImagePlugin, Image, PngImagePlugin

    class Gif(GifImagePlugin.GifImageFile):
        # If the first palette is a ramp of greys, Pillow would pass over those of later frames.
        def _is_palette_needed(self, p: bytes) -> bool:
            return True

    with path.open("rb") as file:
        start = file.read(4)
    # Opened by its class, a picture is held to our limit on cells, which is above Pillow's.
    openers: dict[bytes, Any] = {_PNG: PngImagePlugin.PngImageFile, _GIF: Gif}
    return openers.get(start, Image.open)(path)


def codes_of(colours: np.ndarray) -> np.ndarray:
    """Turn `[..., (red, green, blue)]` into numbers of the form 0xRRGGBB."""
    return colours[..., :3].astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)


@contextmanager
def _gif_indices(kept: bool) -> Iterator[None]:
    """By default Pillow gives up a GIF's palette indices after the first frame."""
    from PIL import GifImagePlugin as gif

    usual = gif.LOADING_STRATEGY
    if kept:
        gif.LOADING_STRATEGY = gif.LoadingStrategy.RGB_AFTER_DIFFERENT_PALETTE_ONLY
    try:
        yield
    finally:
        gif.LOADING_STRATEGY = usual


def _page(frame: Any, kind: str, note: Note | None) -> Page:
    colours: np.ndarray | None
    is_stored = frame.mode.startswith(("I", "F")) or (
        frame.mode in ("1", "L", "P") and (kind not in _ONLY_COLOURS or note is not None)
    )
    if frame.mode.startswith(("I", "F")):
        numbers, colours = np.array(frame), None
    elif not is_stored:
        numbers, colours = _listed(frame.convert("RGBA"))
    elif frame.mode == "P":
        numbers, colours = np.array(frame), _palette_of(frame)
    else:
        numbers, colours = _grey_levels(frame)
    return Page(
        numbers=numbers, colours=colours, is_stored=is_stored, is_tiff=kind == "TIFF", note=note
    )


def _listed(image: Any) -> tuple[np.ndarray, np.ndarray]:
    """The distinct colours of an RGBA image, and which of them each pixel has."""
    counted = image.getcolors(256)
    if not counted:
        raise ValueError("it has more colours than there are states; draw it without smoothing")
    distinct = np.sort(np.array([rgba for _, rgba in counted], np.uint8).view(np.uint32).ravel())
    numbers = distinct.searchsorted(np.array(image).view(np.uint32)[..., 0])
    return numbers.astype(np.uint8), _seen(distinct.view(np.uint8).reshape(-1, 4))


def _palette_of(frame: Any) -> np.ndarray:
    """Let Pillow paint each index, so that it applies any kind of transparency."""
    swatches = frame.crop((0, 0, 256, 1))
    swatches.frombytes(bytes(range(256)))
    return _seen(np.array(swatches.convert("RGBA"))[0])


def _seen(rgba: np.ndarray) -> np.ndarray:
    return np.where(rgba[:, 3] > 0, codes_of(rgba), CLEAR)


def _grey_levels(frame: Any) -> tuple[np.ndarray, np.ndarray]:
    """For display, Pillow stretches few bits to eight and inverts min-is-white. Undo both."""
    layout = re.search(r"\b[1L];([24]?)(I?)", str(frame.tile))
    bits = 1 if frame.mode == "1" else int((layout and layout[1]) or 8)
    greys = np.arange(0, 256, 255 // (2**bits - 1))
    if layout and layout[2]:
        greys = greys[::-1]
    numbers = np.zeros(256, np.uint8)
    numbers[greys] = np.arange(len(greys))
    return numbers[np.array(frame.convert("L"))], greys * GREY
