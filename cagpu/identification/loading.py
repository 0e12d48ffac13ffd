"""Observed frames in files: arrays, animations, folders and space-time pictures."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from cagpu.files import naming, read_text
from cagpu.identification.folders import frames_in
from cagpu.patterns import images, tables
from cagpu.patterns.pattern import Pattern, empty_cells
from cagpu.patterns.reading import NPY, first_bytes, is_table, read_npy, read_pattern
from cagpu.pixels.reading import SIGNATURES

# Empty cells around frames on the plane, so that the pattern's edge has all its candidates.
_MARGIN = 8


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to turn files into cells."""

    scale: int | None = None
    """The pixels along a cell's side. By default a picture records it, or else shows it."""
    palette: Any = None
    nodata: float | None = None


@dataclass(frozen=True, kw_only=True)
class History:
    """What some files hold for `identify`, and how any pictures among them were read."""

    frames: np.ndarray
    mask: np.ndarray | None = None
    legend: dict[int, str] = field(default_factory=dict)
    scale: int | None = None


def files_of(paths: Sequence[Path]) -> list[Path]:
    """The frames of one folder in order, or else the paths as they were given."""
    if len(paths) > 1 or not paths[0].is_dir():
        return list(paths)
    with naming(paths[0]):
        return frames_in(paths[0])


def read_history(paths: Sequence[Path], reading: Reading) -> History:
    """Read one file that holds a whole history, or a file for each frame, or a folder of such."""
    files = files_of(paths)
    if len(files) == 1 and files != list(paths):
        raise ValueError(f"{paths[0]}: a folder of frames needs two at least, but it has one.")
    if first_bytes(files[0]).startswith(SIGNATURES):
        return _from_pictures(files, reading)
    if reading.scale or reading.palette:
        raise ValueError(f"A scale and a palette are for pictures, unlike {files[0]}.")
    if len(files) > 1:
        return History(frames=_stacked(files, [_grid_in(file, reading) for file in files]))
    if first_bytes(files[0]).startswith(b"PK"):
        return _from_archive(files[0])
    grid = _grid_in(files[0], reading)
    return History(frames=grid.cells if isinstance(grid, Pattern) else grid)


def _from_pictures(files: list[Path], reading: Reading) -> History:
    picture = images.read_pictures(
        files,
        palette=reading.palette,
        keep_numbers=reading.nodata is not None,
        single=len(files) > 1,
    )
    frames, scale = picture.frames, picture.scale
    if scale and reading.scale not in (None, scale):
        raise ValueError(f"{files[0]} was drawn at scale {scale}, not {reading.scale}.")
    if not scale:
        scale = reading.scale or _enlargement(frames)
        frames = frames[:, scale // 2 :: scale, scale // 2 :: scale]
    if len(files) > 1:
        _require_single_steps(files, [note.generation for note in picture.notes])
    elif picture.notes and (every := picture.notes[0].every or 1) > 1:
        raise ValueError(
            f"{files[0]} shows only one step in {every}, and a rule is found from single steps. "
            "Make it again with --every 1."
        )
    elif picture.notes and picture.notes[0].generation is not None:
        raise ValueError(f"{files[0]} shows a single generation. Give an animation, or several.")
    if len(frames) == 1 and not (picture.notes and first_bytes(files[0]).startswith(b"GIF")):
        frames = frames[0]  # a space-time diagram
    elif frames.shape[1] == 1:
        frames = frames[:, 0]
    return History(frames=frames, legend=picture.legend, scale=scale)


def _enlargement(frames: np.ndarray) -> int:
    """The greatest side of squares that tile the frames and each have one colour."""
    across = np.flatnonzero((frames[..., 1:] != frames[..., :-1]).any(axis=(0, 1))) + 1
    down = np.flatnonzero((frames[:, 1:] != frames[:, :-1]).any(axis=(0, 2))) + 1
    return int(np.gcd.reduce([*across, *down, *frames.shape[1:]]))


def _require_single_steps(files: list[Path], generations: Sequence[int | None]) -> None:
    """Refuse frames whose own generations, where they record any, skip steps or go back."""
    if len(set(generations)) < 2:
        return
    for (before, earlier), (after, later) in pairwise(zip(files, generations, strict=True)):
        if earlier is not None and later is not None and later != earlier + 1:
            raise ValueError(
                f"{before} is generation {earlier} and {after} is generation {later}, but a rule "
                "is found from single steps."
            )


def _from_archive(path: Path) -> History:
    with naming(path):
        try:
            with np.load(path) as archive:
                arrays = dict(archive)
        except (zipfile.BadZipFile, EOFError) as error:
            raise ValueError(f"it is not a whole .npz file: {error}") from None
        mask = arrays.pop("mask", None)
        if "frames" not in arrays and len(arrays) != 1:
            raise ValueError(f"it holds the arrays {sorted(arrays)}; call the history 'frames'")
    return History(
        frames=arrays["frames"] if "frames" in arrays else arrays.popitem()[1], mask=mask
    )


def _grid_in(path: Path, reading: Reading) -> np.ndarray | Pattern:
    """Arrays and tables may hold any class codes and nodata, which a Pattern may not."""
    with naming(path):
        start = first_bytes(path)
        if start.startswith(NPY):
            return read_npy(path)
        if start.startswith(SIGNATURES):
            raise ValueError("it is a picture, unlike the first frame")
        if start[4:8] != b"ftyp" and path.is_file() and is_table(text := read_text(path), path):
            return tables.read(text, gaps=reading.nodata != reading.nodata)
    return read_pattern(path)


def _stacked(files: list[Path], grids: list[np.ndarray | Pattern]) -> np.ndarray:
    patterns = [each for each in grids if isinstance(each, Pattern)]
    if len(patterns) == len(grids):
        _require_single_steps(files, [each.generation for each in patterns])
        if any(each.origin or each.topology for each in patterns):
            return _at_their_positions(files, patterns)
    arrays = [each.cells if isinstance(each, Pattern) else each for each in grids]
    for file, array in zip(files, arrays, strict=True):
        if array.shape != arrays[0].shape:
            raise ValueError(
                f"{file} has shape {array.shape}, but {files[0]} has {arrays[0].shape}. Frames "
                "need one shape, or each its position."
            )
    frames = np.array(arrays)
    return frames[:, 0] if frames.ndim == 3 and frames.shape[1] == 1 else frames


def _at_their_positions(files: list[Path], patterns: list[Pattern]) -> np.ndarray:
    """Lay patterns on their grid or, on the plane, in one box that holds them all."""
    for file, pattern in zip(files, patterns, strict=True):
        if pattern.topology != patterns[0].topology:
            raise ValueError(f"{file} and {files[0]} lie on different grids.")
        fills_grid = pattern.topology and pattern.cells.shape == pattern.topology.shape
        if not pattern.origin and not fills_grid and pattern.cells.any():
            raise ValueError(
                f"{file} does not say where its cells lie. Save the frames with their positions, "
                "as Golly's extended RLE does."
            )
    grids, boundaries, origins = zip(*(each.on_its_topology() for each in patterns), strict=True)
    margins = _MARGIN * np.equal(boundaries[0], "unbounded")
    low = np.min(origins, axis=0) - margins
    high = np.add(origins, [grid.shape for grid in grids]).max(axis=0) + margins
    frames = empty_cells((len(grids), *(high - low).tolist()))
    for frame, grid, origin in zip(frames, grids, origins, strict=True):
        frame[tuple(map(slice, origin - low, origin - low + grid.shape))] = grid
    return frames
