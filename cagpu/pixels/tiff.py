"""What a TIFF file's tags say about its numbers. Pillow reads a TIFF as a picture to look at."""

import re
import struct
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
Tags = Mapping[int, Any]

_SUBFILE_TYPE = 254
_BITS_PER_SAMPLE = 258
_COMPRESSION = 259
_PHOTOMETRIC = 262
_SAMPLES_PER_PIXEL = 277
_PLANAR_CONFIGURATION = 284
_EXTRA_SAMPLES = 338
_SAMPLE_FORMAT = 339
_GDAL_NODATA = 42113
# GeoTIFF's pixel scale, tie points, transformation and keys.
_GEO_TAGS = {33550, 33922, 34264, 34735}

_OVERVIEW_BIT = 1
_MASK_BIT = 4
_JPEG_COMPRESSIONS = (6, 7, 34892)
_SEPARATE_PLANES = 2
_GREY_OR_INDEXED = (0, 1, 3)
_ALPHA = ((1,), (2,))
_KINDS = {1: "uint", 2: "int", 3: "float"}
_WIDE_TYPES = ("int8", "uint16", "int16", "uint32", "int32", "float32")


def frame_indices(path: Path) -> list[int]:
    """The pages that are frames, and not overviews. A page that cannot be read exactly is an error.

    This reads the tags alone, so it can name the cause where Pillow would not open the file.
    """
    indices = []
    for index, tags in enumerate(_tags_of_pages(path)):
        if not tags.get(_SUBFILE_TYPE, 0) & _OVERVIEW_BIT:
            _require_exact(tags)
            indices.append(index)
    if not indices:
        raise ValueError("it has no page at full resolution")
    return indices


def has_geo_tags(path: Path) -> bool:
    """Whether the first page says where it lies on the ground. A damaged one does not."""
    with suppress(OSError, SyntaxError, struct.error), warnings.catch_warnings(action="ignore"):
        return not _GEO_TAGS.isdisjoint(next(_tags_of_pages(path), {}))
    return False


def _tags_of_pages(path: Path) -> Iterator[Tags]:
    """The tags of each page. Each takes the place of the last."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    with path.open("rb") as file:
        start = file.read(16)
        is_big_tiff = b"+" in start[:4]
        tags = ImageFileDirectory_v2(start if is_big_tiff else start[:8])
        offsets: set[int] = set()  # a damaged file may link its pages in a circle
        while tags.next and tags.next not in offsets:
            offsets.add(tags.next)
            file.seek(tags.next)
            tags.load(file)
            yield tags


def _require_exact(tags: Tags) -> None:
    if tags.get(_SUBFILE_TYPE, 0) & _MASK_BIT:
        raise ValueError("it has a mask, which is not supported; give missing cells a value")
    if tags.get(_COMPRESSION) in _JPEG_COMPRESSIONS:
        raise ValueError("its JPEG compression blurs colours, so they are no states; use deflate")
    bands = tags.get(_SAMPLES_PER_PIXEL, 1)
    is_planar = tags.get(_PLANAR_CONFIGURATION) == _SEPARATE_PLANES
    is_colour = tags.get(_PHOTOMETRIC, 0) not in _GREY_OR_INDEXED
    has_alpha = tags.get(_EXTRA_SAMPLES) in _ALPHA
    if bands > 1 and (is_planar or not (is_colour or has_alpha)):
        raise ValueError(
            f"it has {bands} bands, which could be frames or colours. Save a page for each frame "
            "(in tifffile, with photometric 'minisblack'), or use .npy or PNG"
        )
    sample_type = _sample_type(tags)
    if not re.fullmatch(r"uint(1|2|4|8|12)", sample_type) and sample_type not in _WIDE_TYPES:
        raise ValueError(
            f"its numbers are {sample_type}, which is not supported; save them as uint8, int16, "
            "int32 or float32"
        )


def _sample_type(tags: Tags) -> str:
    """The type of a page's numbers in NumPy's spelling, such as "int16"."""
    kind = _KINDS.get(tags.get(_SAMPLE_FORMAT, (1,))[0], "complex")
    return f"{kind}{tags.get(_BITS_PER_SAMPLE, (1,))[0]}"


def data_of(frame: Any) -> np.ndarray | None:
    """The numbers `[row, column]` of a page that is signed or wider than a byte; otherwise None."""
    sample_type = _sample_type(frame.tag_v2)
    if sample_type not in _WIDE_TYPES or len(frame.getbands()) > 1:
        return None
    # libtiff hands over these big-endian types in the machine's order, and Pillow swaps them again.
    is_swapped = re.search(r"libtiff.*;(16BS|32BS|32BF)", str(frame.tile))
    numbers = np.array(frame).astype(sample_type)  # Pillow ignores the signs of int8 and uint32
    return numbers.byteswap() if is_swapped and sys.byteorder == "little" else numbers


def nodata_in(frame: Any, numbers: np.ndarray) -> float | None:
    """The value by which GDAL marks a page's missing cells, if any of its `numbers` has it."""
    with suppress(KeyError, ValueError):
        nodata = float(frame.tag_v2[_GDAL_NODATA])
        with np.errstate(over="ignore"):
            is_missing = np.isnan(numbers) if np.isnan(nodata) else numbers == nodata
        if is_missing.any():
            return nodata
    return None
