"""Pixel-exact files, and animations that play in a notebook."""

import io
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cagpu.arrays import check_int
from cagpu.files import PathLike
from cagpu.outputs import UnwritableError, require_writable, writing
from cagpu.pixels.html import COMFORTABLE, image_tag
from cagpu.pixels.views import View, colours_for, view_of
from cagpu.pixels.writing import MOVIE_SUFFIXES, Movie, PackedFrame, write_png

_NUMBER_FIELD = re.compile(r"\{(?::(\d{1,2})d?)?\}")


@dataclass(frozen=True)
class Animation:
    """Frames that a notebook plays."""

    _movie: Movie = field(repr=False)

    @cached_property
    def gif(self) -> bytes:
        """The contents of its GIF file."""
        file = io.BytesIO()
        self._movie.write_gif(file)
        return file.getvalue()

    def save(self, path: PathLike) -> None:
        """Write to `path`: a .gif or, with the program ffmpeg, an .mp4 file."""
        self._movie.save(path)

    def _repr_html_(self) -> str:
        return image_tag("gif", self.gif)


def animation(
    frames: Any,
    *,
    fps: float = 20,
    scale: int | None = None,
    palette: Any = None,
    window: Any = None,
    every: int | None = None,
) -> Animation:
    """Animate a history.

    Parameters
    ----------
    frames : array of shape (time, rows, columns)
    fps, scale, palette, window, every
        As in `export`. By default a small grid is enlarged.
    """
    views = _frames_of(frames, window)
    movie = Movie(
        frames=[PackedFrame(view.cells()) for view in views],  # copies, since it is drawn later
        colours=colours_for(palette, views),
        scale=max(1, COMFORTABLE // max(views[0].shape)) if scale is None else scale,
        fps=fps,
        every=_checked_every(every),
    )
    movie.require_playable()
    return Animation(movie)


def export(
    path: PathLike,
    cells: Any,
    *,
    scale: int = 1,
    palette: Any = None,
    window: Any = None,
    fps: float = 20,
    every: int | None = None,
) -> None:
    """Write exactly `scale` by `scale` pixels for each cell. A state has one colour throughout.

    Parameters
    ----------
    path : path
        A .png takes one grid. A .gif or an .mp4 takes a history, and so does a .png with a field
        for the frame's number in its name, such as ``"frames/{:04}.png"``.
    cells : a grid, Pattern or Simulation, or a history of shape (time, rows, columns)
    scale : int
    palette, window : optional
        As in `grid`.
    fps : float
        The frames that are played in a second.
    every : int, optional
        The steps between the frames, or between the rows of a space-time picture. The file records
        it, so that `cagpu identify` does not take several steps for one.
    """
    path, every = Path(path), _checked_every(every)
    if path.suffix.lower() in MOVIE_SUFFIXES:
        movie = animation(cells, fps=fps, scale=scale, palette=palette, window=window, every=every)
        movie.save(path)
    elif path.suffix.lower() != ".png":
        raise ValueError(f"{path}: end the name in .png, .gif or .mp4.")
    elif _NUMBER_FIELD.search(path.name):
        views = _frames_of(cells, window)
        for view in views:  # checks the cells, before any file is touched
            view.count_states()
        colours = colours_for(palette, views)
        for index, name in enumerate(_numbered_paths(path, len(views))):
            with writing(name) as file:
                write_png(
                    file, views[index].cells(), colours, scale, generation=every and index * every
                )
    else:
        view = view_of(cells, window)
        generation = cells.generation if hasattr(cells, "advance") else None
        with writing(path) as file:
            colours = colours_for(palette, [view])
            write_png(file, view.cells(), colours, scale, every=every, generation=generation)


def _checked_every(every: int | None) -> int | None:
    return None if every is None else check_int("every", every, 1)


def _frames_of(frames: Any, window: Any) -> list[View]:
    shape = getattr(frames, "shape", (0, 0, 0))  # a list of frames has none
    if len(shape) != 3 or not np.iterable(frames):
        raise ValueError(
            f"Frames need a history (time, rows, columns), not shape {shape}. For one grid, or the "
            "history of a row, export one .png."
        )
    views = [view_of(frame, window) for frame in frames]
    if len({view.shape for view in views}) != 1:
        raise ValueError("An animation needs one frame or more, all of one shape.")
    return views


def _numbered_paths(template: Path, count: int) -> list[Path]:
    """The names of some frames, unless frames of another run would be left among them."""
    before, digits, after = _NUMBER_FIELD.split(template.name, maxsplit=1)
    names = [f"{before}{index:0{int(digits or 1)}}{after}" for index in range(count)]
    template.parent.mkdir(parents=True, exist_ok=True)
    any_frame = re.compile(rf"{re.escape(before)}\d+{re.escape(after)}")
    if stale := set(filter(any_frame.fullmatch, os.listdir(template.parent))) - set(names):
        raise UnwritableError(
            template,
            f"{len(stale)} frame(s) of another run, such as {min(stale)}, would stay among the new "
            "ones. Remove them, or choose another name",
        )
    paths = [template.with_name(name) for name in names]
    for path in paths:
        require_writable(path)
    return paths
