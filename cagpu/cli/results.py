"""What `cagpu run --out` writes: the last grid, or a film of the run."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import cagpu
from cagpu.cli.filming import film
from cagpu.outputs import writing
from cagpu.patterns import reading
from cagpu.patterns.pattern import topology_of
from cagpu.patterns.writing import checked_suffix
from cagpu.pixels.palettes import palette
from cagpu.pixels.writing import MOVIE_SUFFIXES, Movie, require_movie, write_png
from cagpu_backends.layout import ceil_div

# Frames of an animation, unless --every says otherwise.
_MOVIE_FRAMES = 200


def has_comments(pattern: str | None) -> bool:
    """Whether a pattern is a file with remarks, which writing over it would lose."""
    return pattern is not None and os.path.isfile(pattern) and reading.has_comments(Path(pattern))


@dataclass(frozen=True, kw_only=True)
class Output:
    """A file for the result of a simulation. Making one refuses what could not be written."""

    path: Path
    sim: cagpu.Simulation
    scale: int

    def __post_init__(self) -> None:
        ndim = len(self.sim.shape)
        if self._is_movie:
            require_movie(self.path)
            if ndim > 2:
                raise ValueError(f"{self.path}: a frame has one or two axes, not {ndim}.")
            return
        suffix = checked_suffix(self.path, ndim, self._rule.states, self._rule, MOVIE_SUFFIXES)
        if suffix == ".rle":
            topology_of(self.sim.boundary, self.sim.shape)  # refuses one that RLE cannot name

    @property
    def is_film(self) -> bool:
        """Whether it shows the whole run: as an animation, or as a 1-D space-time picture."""
        return self._is_movie or (self._suffix == ".png" and len(self.sim.shape) == 1)

    def write_film(self, steps: int, every: int | None) -> None:
        """Advance the simulation, and write its frames."""
        if not every:
            every = max(1, ceil_div(steps, _MOVIE_FRAMES)) if self._is_movie else 1
        frames, colours = film(self.sim, steps, every), palette(self._rule)
        every = max(1, min(every, steps))
        if self._is_movie:
            grids = list(map(np.atleast_2d, frames))
            Movie(frames=grids, colours=colours, scale=self.scale, every=every).save(self.path)
        else:
            with writing(self.path) as file:
                write_png(file, frames, colours, self.scale, every=every)

    def write_last_grid(self) -> None:
        if self._suffix == ".png":
            cagpu.plot.export(self.path, self.sim, scale=self.scale, palette=self._rule)
        elif self.path.name.lower().endswith((".rle", ".rle.gz")):
            cagpu.write_pattern(self.path, self.sim.to_pattern())
        else:
            cagpu.write_pattern(self.path, self.sim.grid)

    @property
    def _suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def _is_movie(self) -> bool:
        return self._suffix in MOVIE_SUFFIXES

    @property
    def _rule(self) -> cagpu.Rule:
        return self.sim.rule[0] if isinstance(self.sim.rule, list) else self.sim.rule
