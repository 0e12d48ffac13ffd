"""Observed frames in files: arrays, animations, folders, pictures and georeferenced maps."""

import math
import os
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from cagpu.arrays import check_int
from cagpu.files import PathLike, naming, read_text
from cagpu.identification.folders import frames_in, require_rising_numbers
from cagpu.identification.maps import as_frames, is_map, read_maps
from cagpu.identification.pictures import read_cells
from cagpu.patterns import tables
from cagpu.patterns.pattern import Pattern, cropped, empty_cells
from cagpu.patterns.reading import first_bytes, is_table, kind_of, read_npy, read_pattern
from cagpu.pixels.lattice import Lattice, is_whole
from cagpu.pixels.notes import Note
from cagpu.pixels.rasters import Raster, Site

# Empty cells around frames on an unbounded grid, so that the pattern's edge has its candidates.
_MARGIN = 8
# The live cells on each of its four sides that show a frame to be a whole grid, such as a soup.
# A spaceship touches some side of its bounding box with fewer.
_CROWDED_SIDE = 8


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to turn files into cells."""

    scale: int | None = None
    """The pixels along a cell's side. By default a picture records it, or else shows it."""
    palette: Any = None
    """For pictures, the colour of each state."""
    nodata: float | None = None
    """The value of missing cells. With one, pictures keep their numbers as class codes."""

    @property
    def nodata_is_nan(self) -> bool:
        return self.nodata is not None and math.isnan(self.nodata)


@dataclass(frozen=True, kw_only=True)
class History:
    """What some files hold for `identify`, and how they were read.

    Attributes
    ----------
    frames : array of shape (time, *space)
    mask : array or None
        The targets, if a .npz file picks them.
    nodata : float or None
        The value of missing cells in `frames`.
    legend : dict from state to colour
        For pictures, the colour that was read as each state, such as "#ff0000".
    lattice : Lattice or None
        For pictures, where the cells lie: `rows` and `columns`, each with a `start` and a `pitch`
        in pixels, and a `count`.
    order_is_guessed : bool
        Whether nothing but their looks says which colour is which state.
    raster : Raster or None
        For georeferenced maps the last file, as the `like` of `write_raster`.
    """

    frames: np.ndarray
    mask: np.ndarray | None = None
    nodata: float | None = None
    legend: dict[int, str] = field(default_factory=dict)
    lattice: Lattice | None = None
    order_is_guessed: bool = False
    raster: Raster | None = None

    @property
    def site(self) -> Site | None:
        """Where georeferenced maps lie."""
        return self.raster.site if self.raster else None

    @property
    def scale(self) -> int | None:
        """The pixels along a cell's side, if cells are squares of whole pixels."""
        if not self.lattice:
            return None
        height = self.lattice.rows.pitch
        width = self.lattice.columns.pitch
        are_squares = is_whole(height) and is_whole(width) and round(height) == round(width)
        return round(width) if are_squares else None


def read_frames(
    paths: PathLike | Sequence[PathLike],
    *,
    palette: Any = None,
    scale: int | None = None,
    nodata: float | None = None,
) -> History:
    """Read observed frames from files, as `cagpu identify` does.

    Parameters
    ----------
    paths : a path, or a list with one for each frame, oldest first
        An array, an animation, a space-time picture, a raster with a band for each frame, or a
        folder. Pictures may have margins, axes and grid lines. "maps.tif:2" is one band.
    palette : list of colours, optional
        For pictures, the colour of each state, such as ``["white", "black"]``.
    scale : int, optional
        The pixels along a cell's side, for a picture that its cells fill. By default it is found.
    nodata : number, optional
        The value of missing cells, besides those that a raster marks.

    Returns
    -------
    History
        With `frames` and `nodata` for `identify`.
    """
    files = as_paths(paths)
    if not files:
        raise TypeError(f"paths is {paths!r:.60}; give a path, or a list of paths.")
    scale = None if scale is None else check_int("scale", scale, 1)
    return read_history(files, Reading(scale=scale, palette=palette, nodata=nodata))


def as_paths(frames: Any) -> list[Path]:
    """The paths that an argument names, if it is a path or a list of those; or else none."""
    given = frames if isinstance(frames, list | tuple) else [frames]
    if not all(isinstance(each, str | os.PathLike) for each in given):
        return []
    return list(map(Path, given))


def files_of(paths: Sequence[Path]) -> list[Path]:
    """The frames of one folder in order, or else the paths as they were given."""
    if len(paths) > 1:
        require_rising_numbers(paths)
    elif paths[0].is_dir():
        with naming(paths[0]):
            return frames_in(paths[0])
    return list(paths)


def read_history(paths: Sequence[Path], reading: Reading) -> History:
    """Read one file that holds a whole history, or a file for each frame, or a folder of such."""
    files = files_of(paths)
    if len(files) == 1 and paths[0].is_dir():
        raise ValueError(f"{paths[0]}: a folder of frames needs two at least, but it has one.")
    are_maps = any(map(is_map, files))
    if kind_of(files[0]) == "picture" and not are_maps:
        return _from_pictures(files, reading)
    if reading.scale or reading.palette:
        raise ValueError(f"A scale and a palette are for pictures, unlike {files[0]}.")
    if are_maps:
        rasters = read_maps(files)
        frames, nodata = as_frames(rasters, reading.nodata)
        return History(frames=frames, nodata=nodata, raster=rasters[-1])
    return replace(_from_grids(files, reading), nodata=reading.nodata)


def _from_grids(files: list[Path], reading: Reading) -> History:
    if len(files) > 1:
        grids = [_read_grid(file, reading) for file in files]
        return History(frames=_stack(files, grids))
    if kind_of(files[0]) == "zip":
        return _from_archive(files[0])
    return History(frames=_cells_of(_read_grid(files[0], reading)))


def _from_pictures(files: list[Path], reading: Reading) -> History:
    cells = read_cells(files, scale=reading.scale, palette=reading.palette, nodata=reading.nodata)
    frames = cells.frames
    if len(files) > 1:
        _require_single_steps(files, [note.generation for note in cells.notes])
    elif cells.notes:
        _require_a_whole_history(files[0], cells.notes[0])
    is_our_animation = bool(cells.notes) and first_bytes(files[0]).startswith(b"GIF")
    if len(frames) == 1 and not is_our_animation:
        frames = frames[0]  # a space-time diagram
    elif frames.shape[1] == 1:
        frames = frames[:, 0]  # frames of one row are one-dimensional
    return History(
        frames=frames,
        nodata=reading.nodata,
        legend=cells.legend,
        lattice=cells.lattice,
        order_is_guessed=cells.order_is_guessed,
    )


def _require_a_whole_history(path: Path, note: Note) -> None:
    """Refuse a picture in which cagpu noted that it skips steps, or shows only one."""
    if note.every and note.every > 1:
        raise ValueError(
            f"{path} shows only one step in {note.every}, and a rule is found from single steps. "
            "Make it again with --every 1."
        )
    if note.generation is not None:
        raise ValueError(f"{path} shows a single generation. Give an animation, or several.")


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
    """Read a .npz file, which has one array, or one called "frames", and perhaps a "mask"."""
    with naming(path):
        try:
            with np.load(path) as archive:
                arrays = dict(archive)
        except (zipfile.BadZipFile, EOFError) as error:
            raise ValueError(f"it is not a whole .npz file: {error}") from None
        mask = arrays.pop("mask", None)
        if "frames" not in arrays and len(arrays) != 1:
            raise ValueError(f"it holds the arrays {sorted(arrays)}; call the history 'frames'")
    name = "frames" if "frames" in arrays else next(iter(arrays))
    return History(frames=arrays[name], mask=mask)


def _read_grid(path: Path, reading: Reading) -> np.ndarray | Pattern:
    """Read a file that is no picture.

    Arrays and tables stay arrays, since they may hold class codes and nodata, unlike a Pattern.
    """
    with naming(path):
        kind = kind_of(path)
        if kind == "npy":
            return read_npy(path)
        if kind == "picture":
            raise ValueError("it is a picture, unlike the first frame")
        if kind == "text" and path.is_file():  # a pipe can be read only once
            text = read_text(path)
            if is_table(text, path):
                return tables.read(text, gaps=reading.nodata_is_nan)
    return read_pattern(path)


def _cells_of(grid: np.ndarray | Pattern) -> np.ndarray:
    return grid.cells if isinstance(grid, Pattern) else grid


def _stack(files: list[Path], grids: list[np.ndarray | Pattern]) -> np.ndarray:
    """Join the grids of some files into one history, `(time, *space)`."""
    patterns = [each for each in grids if isinstance(each, Pattern)]
    if len(patterns) == len(grids):
        _require_single_steps(files, [each.generation for each in patterns])
        if any(each.origin or each.topology for each in patterns):
            return _at_their_positions(files, patterns)
        if all(_seems_cropped(each.cells) for each in patterns):
            raise ValueError(
                f"{files[0]} and the other frames seem cropped to their live cells, and do not say "
                "where those lie, so any movement is lost. Save the frames with their positions, "
                "as Golly's extended RLE does, or save whole grids as .npy or .csv."
            )
    arrays = [_cells_of(each) for each in grids]
    for file, array in zip(files, arrays, strict=True):
        if array.shape != arrays[0].shape:
            raise ValueError(
                f"{file} has shape {array.shape}, but {files[0]} has {arrays[0].shape}. Frames "
                "need one shape, or each its position."
            )
    frames = np.array(arrays)
    are_single_rows = frames.ndim == 3 and frames.shape[1] == 1
    return frames[:, 0] if are_single_rows else frames


def _seems_cropped(cells: np.ndarray) -> bool:
    """Whether live cells touch every side of a frame, without crowding them all."""
    live_box, _ = cropped(cells)
    sides = (cells[0], cells[-1], cells[:, 0], cells[:, -1])
    is_crowded = all(np.count_nonzero(side) >= _CROWDED_SIDE for side in sides)
    return live_box.shape == cells.shape and not is_crowded


def _at_their_positions(files: list[Path], patterns: list[Pattern]) -> np.ndarray:
    """Lay patterns on their grid or, where that is unbounded, in one box that holds them all."""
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
        corner = origin - low
        frame[tuple(map(slice, corner, corner + grid.shape))] = grid
    return frames
