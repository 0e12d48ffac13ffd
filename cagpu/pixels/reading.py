"""The frames of a picture file, as the numbers that it stores and the colours that they show."""

import re
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np

from cagpu.pixels import tiff
from cagpu.pixels.notes import Note

_PNG = b"\x89PNG"
_GIF = b"GIF8"
_JPEG = b"\xff\xd8\xff"
_WEBP = b"RIFF"
SIGNATURES = (_PNG, _GIF, _JPEG, _WEBP, b"BM", *tiff.SIGNATURES)
"""The first bytes of each kind of picture file."""
CLEAR = -1
"""The colour of every transparent pixel. Other colours are numbers of the form 0xRRGGBB."""
GREY = 0x010101
"""The colour of grey level 1. All greys are its multiples."""
TOO_MANY_COLOURS = "it has more colours than there are states; draw it without smoothing"
# What Pillow raises for a damaged file.
_DAMAGE = (OSError, SyntaxError, LookupError, TypeError, struct.error)

Meaning = Literal["data", "grey", "index", "none"]


class BlurredError(ValueError):
    """A picture's single pixels are no states, though larger cells may show in it."""


class LossyError(BlurredError):
    """A picture's compression has changed its colours."""


@dataclass(frozen=True, kw_only=True)
class Page:
    """One frame of a picture."""

    numbers: np.ndarray
    """`[row, column]`: a number for each pixel."""
    meaning: Meaning
    """What the numbers are: "data" that is signed or wider than a byte, "grey" levels, or an
    "index" into the file's palette. With "none" they were just made up to list its colours."""
    colours: np.ndarray
    """`[number]`: the colour that it shows. Data has none."""
    note: Note | None
    is_tiff: bool = False
    nodata: float | None = None
    """The number by which the file marks missing cells, if it has any."""


def read_pages(
    path: Path, require_cells: Callable[[tuple[int, int]], None], most: int | None = None
) -> list[Page]:
    """Read all frames, or the first `most`. `require_cells` may refuse a shape beforehand."""
    with _reporting_damage():
        pages = list(islice(_pages(path, require_cells), most))
    note = pages[0].note
    if note and len(pages) < min(note.frames, most or note.frames):
        raise ValueError(
            f"cagpu wrote {note.frames} frames, but it has {len(pages)}: it was cut short or edited"
        )
    return pages


def read_pixels(path: Path) -> Iterator[np.ndarray]:
    """Read one frame at a time as it looks: `[row, column]` of words that hold four bytes.

    Those are red, green and blue, each multiplied by the opacity, and then the opacity.
    """
    from PIL import Image, ImageSequence

    with _reporting_damage(), Image.open(path) as image:
        for frame in ImageSequence.Iterator(image):
            shown = frame.convert("RGBA")
            if frame.has_transparency_data:
                shown = shown.convert("RGBa")
            yield np.asarray(shown).view(np.uint32)[..., 0]


@contextmanager
def _reporting_damage() -> Iterator[None]:
    """Turn Pillow's many errors into one, and silence its warning about large pictures."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            yield
    except (*_DAMAGE, Image.DecompressionBombError) as error:
        raise ValueError(f"the picture cannot be read: {error}") from None


def _pages(path: Path, require_cells: Callable[[tuple[int, int]], None]) -> Iterator[Page]:
    from PIL import Image, ImageSequence, PngImagePlugin

    with path.open("rb") as file:
        start = file.read(4)
    if start.startswith(_JPEG):
        raise LossyError("JPEG blurs colours, so they are no states; use PNG")
    if start == _WEBP and _is_lossy_webp(path.read_bytes()):
        raise LossyError("lossy WebP blurs colours, so they are no states; use PNG")
    if start == _GIF:
        yield from _gif_pages(path, require_cells)
    elif start in tiff.SIGNATURES:
        yield from _tiff_pages(path, require_cells)
    else:
        # Opened by its class, a picture is held to our limit on cells, which is above Pillow's.
        opener: Any = PngImagePlugin.PngImageFile if start == _PNG else Image.open
        with opener(path) as image:
            note = Note.found_in(image.info)
            for frame in ImageSequence.Iterator(image):
                require_cells((frame.height, frame.width))
                yield _page(frame, note)


def _is_lossy_webp(data: bytes) -> bool:
    """Whether any of the file's chunks, which have a name and a length, is a lossy frame."""
    place = 12
    while place + 8 <= len(data):
        name, length = struct.unpack_from("<4sI", data, place)
        if name == b"VP8 ":
            return True
        # An animation's frame has 16 bytes of its own, and then chunks. Lengths are padded to even.
        place += 8 + (16 if name == b"ANMF" else length + length % 2)
    return False


def _tiff_pages(path: Path, require_cells: Callable[[tuple[int, int]], None]) -> Iterator[Page]:
    from PIL import Image

    indices = tiff.frame_indices(path)
    with Image.open(path) as image:
        for index in indices:
            image.seek(index)
            require_cells((image.height, image.width))
            data = tiff.data_of(image)
            page = _page(image, None) if data is None else _data_page(data)
            nodata = None if page.meaning == "none" else tiff.nodata_in(image, page.numbers)
            yield replace(page, is_tiff=True, nodata=nodata)


def _gif_pages(path: Path, require_cells: Callable[[tuple[int, int]], None]) -> Iterator[Page]:
    """Only in cagpu's own GIFs do indices mean anything: other programs choose them freely."""
    from PIL import GifImagePlugin, ImageSequence

    palettes = set()

    class Colours(GifImagePlugin.GifImageFile):
        # If the first palette is a ramp of greys, Pillow would pass over those of later frames.
        def _is_palette_needed(self, palette: bytes) -> bool:
            palettes.add(palette)
            return True

    class Indices(GifImagePlugin.GifImageFile):
        # With a palette, Pillow would turn indices into colours after the first frame.
        def _is_palette_needed(self, palette: bytes) -> bool:
            return False

    with Colours(path) as image:
        note = Note.found_in(image.info)
        is_as_written = note is not None and "transparency" not in image.info
        # Counting the frames meets all their palettes.
        has_indices = is_as_written and image.n_frames > 0 and len(palettes) == 1

    with (Indices if has_indices else Colours)(path) as animation:
        for frame in ImageSequence.Iterator(animation):
            require_cells((frame.height, frame.width))
            if has_indices:
                (palette,) = palettes
                rgb = np.frombuffer(palette.ljust(3 * 256, b"\0"), np.uint8).reshape(256, 3)
                numbers = np.array(frame)
                yield Page(numbers=numbers, meaning="index", colours=codes_of(rgb), note=note)
            else:
                yield _colour_page(frame, note)


def _page(frame: Any, note: Note | None) -> Page:
    """Read a Pillow image as its mode says."""
    if frame.mode.startswith(("I", "F")):
        return _data_page(np.array(frame))
    if frame.mode == "P":
        return Page(numbers=np.array(frame), meaning="index", colours=_palette_of(frame), note=note)
    if frame.mode in ("1", "L"):
        return _grey_page(frame, note)
    return _colour_page(frame, note)


def _data_page(numbers: np.ndarray) -> Page:
    return Page(numbers=numbers, meaning="data", colours=np.empty(0, int), note=None)


def _colour_page(frame: Any, note: Note | None) -> Page:
    """List the distinct colours of a frame, and say which of them each pixel has."""
    image = frame.convert("RGBA")
    counted = image.getcolors(256)
    if not counted:
        raise BlurredError(TOO_MANY_COLOURS)
    # The four bytes of a colour are compared as one number.
    distinct = np.sort(np.array([rgba for _, rgba in counted], np.uint8).view(np.uint32).ravel())
    pixels = np.array(image).view(np.uint32)[..., 0]
    return Page(
        numbers=distinct.searchsorted(pixels).astype(np.uint8),
        meaning="none",
        colours=_codes_with_alpha(distinct.view(np.uint8).reshape(-1, 4)),
        note=note,
    )


def _grey_page(frame: Any, note: Note | None) -> Page:
    """For display, Pillow stretches few bits to eight and inverts min-is-white. Undo both."""
    # Pillow's raw mode, such as "L;4I", tells what the file holds until the pixels are loaded.
    raw_mode = re.search(r"\b[1L];(?P<bits>[24]?)(?P<inverted>I?)", str(frame.tile))
    bits = 1 if frame.mode == "1" else 8
    if raw_mode and raw_mode["bits"]:
        bits = int(raw_mode["bits"])
    greys = np.arange(0, 256, 255 // (2**bits - 1))
    if raw_mode and raw_mode["inverted"]:
        greys = greys[::-1]
    number_of_grey = np.zeros(256, np.uint8)
    number_of_grey[greys] = np.arange(len(greys))
    numbers = number_of_grey[np.array(frame.convert("L"))]
    return Page(numbers=numbers, meaning="grey", colours=greys * GREY, note=note)


def _palette_of(frame: Any) -> np.ndarray:
    """The colour of each of the 256 indices."""
    listed = frame.getpalette()
    if listed and not frame.has_transparency_data:
        rgb = bytes(listed).ljust(3 * 256, b"\0")
        return codes_of(np.frombuffer(rgb, np.uint8).reshape(256, 3))
    # Let Pillow paint each index, so that it applies any kind of transparency.
    swatches = frame.crop((0, 0, 256, 1))
    swatches.frombytes(bytes(range(256)))
    return _codes_with_alpha(np.array(swatches.convert("RGBA"))[0])


def codes_of(colours: np.ndarray) -> np.ndarray:
    """Turn `[..., (red, green, blue)]` into numbers of the form 0xRRGGBB."""
    return colours[..., :3].astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)


def _codes_with_alpha(rgba: np.ndarray) -> np.ndarray:
    return np.where(rgba[:, 3] > 0, codes_of(rgba), CLEAR)
