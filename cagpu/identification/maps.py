"""Frames and drivers in georeferenced files, which must all line up."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cagpu.files import naming, read_text
from cagpu.patterns import tables
from cagpu.patterns.reading import kind_of, read_npy
from cagpu.pixels.rasters import Raster, Site, is_georeferenced, read_raster, require_lined_up

_WITH_BAND = re.compile(r"(?P<file>.+):(?P<band>[0-9]+)")
# Stands for missing cells where the files have no one value for them.
_NODATA = -1


def split_band(path: Path) -> tuple[Path, int | None]:
    """Split "drivers.tif:2" into a file and a band, unless a file has that whole name."""
    match = _WITH_BAND.fullmatch(str(path))
    if not match or path.exists():
        return path, None
    return Path(match["file"]), int(match["band"])


def is_map(path: Path) -> bool:
    """Whether a path names a georeferenced file, or a band of one."""
    file, band = split_band(path)
    return band is not None or is_georeferenced(file)


def read_maps(paths: Sequence[Path]) -> list[Raster]:
    """Read a map for each frame, or one with a band for each."""
    rasters = []
    site = None
    for path in paths:
        if not is_map(path):
            path.stat()
            raise ValueError(
                f"{path} does not say where it lies, unlike other frames, so it may not line up."
            )
        raster = read_raster(*split_band(path))
        if len(paths) > 1:
            _require_one_band(path, raster)
        rasters.append(raster)
        site = _common_site(site, raster.site)
    # The last map places a forecast and checks the drivers, even if only others name their system.
    if site and not rasters[-1].site.crs:
        rasters[-1] = replace(rasters[-1], site=replace(rasters[-1].site, crs=site.crs))
    if rasters[0].values.ndim == 3:
        _require_no_colours(paths[0], rasters[0].values)
    elif len(paths) == 1:
        raise ValueError(f"{paths[0]} is a single map. Give a later one too, or a band for each.")
    return rasters


def as_frames(rasters: Sequence[Raster], nodata: float | None) -> tuple[np.ndarray, float | None]:
    """The frames `(time, rows, columns)` of some maps, and the one value of their missing cells.

    Those are the cells that a file marks, and those that hold the user's `nodata`.
    """
    frames = np.ma.stack([each.values for each in rasters]).reshape(-1, *rasters[0].site.shape)
    if nodata is not None and not math.isnan(nodata):
        frames = np.ma.masked_where(frames.data.astype(np.float32) == np.float32(nodata), frames)
    marks = {each.nodata for each in rasters} | ({nodata} if nodata is not None else set())
    (mark,) = marks if len(marks) == 1 else (None,)
    if mark is not None and abs(mark) < 1 << 16:
        return frames.filled(mark), mark
    if not np.ma.is_masked(frames):
        return frames.data, None
    signed = frames.astype(np.promote_types(frames.dtype, np.int8))
    return np.ma.filled(signed, _NODATA), _NODATA


def read_inputs(inputs: Mapping[str, Any], site: Site | None) -> dict[str, Any]:
    """Read those inputs that are files. They must line up with each other, and with any `site`."""
    arrays = dict(inputs)
    for name, source in inputs.items():
        if isinstance(source, str | os.PathLike):
            source = arrays[name] = read_input(Path(source))
        if isinstance(source, Raster):
            site = _common_site(site, source.site)
            arrays[name] = source.values
    return arrays


def read_input(path: Path) -> Raster | np.ndarray:
    """A driver's file. One that does not say where it lies is taken cell for cell."""
    file, band = split_band(path)
    with naming(file):
        kind = kind_of(file)
        if kind == "npy" and band is None:
            return read_npy(file)
        if kind == "text" and not is_map(path):
            return tables.read(read_text(file), gaps=True)
    raster = read_raster(file, band)
    _require_one_band(path, raster)
    return raster if is_georeferenced(file) else raster.values


def _common_site(site: Site | None, other: Site) -> Site:
    """Check a map against those before it. Return the site to check later ones against."""
    if site is None:
        return other
    require_lined_up(site, other)
    return other if other.crs and not site.crs else site


def _require_one_band(path: Path, raster: Raster) -> None:
    if raster.values.ndim == 3:
        raise ValueError(
            f"{path} has {len(raster.values)} bands where one map is wanted. Name one, as in "
            f"{path}:1."
        )


def _require_no_colours(path: Path, bands: np.ma.MaskedArray) -> None:
    """Refuse red, green and blue. GDAL tags any three bands of bytes so, and the values must tell.

    Years have much the same classes, and seldom the code 255.
    """
    if bands.dtype != np.uint8 or len(bands) not in (3, 4):
        return
    values = [set(np.unique(band.compressed()).tolist()) for band in bands]
    in_any = set.union(*values)
    if 255 in in_any or 2 * len(set.intersection(*values)) < len(in_any):
        raise ValueError(
            f"The {len(bands)} bands of {path} look like colours, and not like one map each. "
            f"Export the classes as numbers, or list the bands: {path}:1 {path}:2"
        )
