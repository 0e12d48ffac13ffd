"""`Simulation`: a run that stays packed on its device between calls."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from cagpu.arrays import as_cells, as_shape, asarray, check_int, moved_to, to_numpy
from cagpu.evolution.autosave import Autosave
from cagpu.evolution.box import Box, Contents
from cagpu.evolution.locks import Lock
from cagpu.evolution.pacing import Pacer
from cagpu.evolution.plane import MEMORY_LIMIT
from cagpu.evolution.setting import GENERATION_BITS, Boundary, Rules, refitted, setting_for
from cagpu.evolution.soups import backend_for_soup, soup
from cagpu.evolution.sources import checked_cells, contents_of, frozen_source
from cagpu.evolution.windows import everything
from cagpu.files import PathLike
from cagpu.outputs import require_writable
from cagpu.patterns.pattern import Pattern
from cagpu.seeds import Seed, check_counter, resolve_seed
from cagpu_backends.dispatch import backend_of
from cagpu_backends.protocol import Array, Backend


class Simulation:
    """A grid, or a batch of grids, that stays packed on its device between calls.

    Parameters
    ----------
    grid, rule, seed, generation, paired, frozen
        As in `cagpu.evolve`.
    boundary
        As in `cagpu.evolve`, or "unbounded", which grows the grid as the pattern spreads.
    origin : tuple of int, optional
        The coordinates of the grid's first cell.
    memory_limit : int
        The bytes to which an unbounded grid may grow, 2 GiB by default.

    Attributes
    ----------
    notes : dict
        Yours to fill with JSON values, which `save` keeps.

    Examples
    --------
    >>> r_pentomino = [[0, 1, 1], [1, 1, 0], [0, 1, 0]]
    >>> Simulation(r_pentomino, "life", boundary="unbounded").advance(1103).population()
    116
    """

    # So that assigning to a misspelt attribute is an error.
    __slots__ = ("__weakref__", "_box", "_lock", "_run", "notes")
    _box: Box

    def __init__(
        self,
        grid: Any,
        rule: Rules,
        boundary: Boundary = "periodic",
        seed: Seed = None,
        *,
        generation: Any = 0,
        paired: bool = False,
        frozen: Any = None,
        origin: tuple[int, ...] | None = None,
        memory_limit: int = MEMORY_LIMIT,
    ) -> None:
        backend = backend_of(grid)
        with backend.active():
            grid = moved_to(backend, grid, "grid")
            setting = setting_for(rule, grid.shape, boundary, paired)
            backend, cells = (
                backend.for_grid(grid, len(setting.boundary)),
                checked_cells(backend, setting, grid),
            )
            seed = resolve_seed(seed, backend, used=any(each.is_random for each in setting.rules))
            self._begin(
                backend,
                contents_of(
                    backend,
                    setting,
                    grid.shape,
                    cells.__getitem__,
                    seed,
                    generation,
                    frozen,
                    origin,
                    memory_limit,
                ),
            )

    @classmethod
    def random(
        cls,
        shape: Any,
        rule: Rules,
        density: float = 0.5,
        seed: Seed = None,
        backend: str = "auto",
        *,
        boundary: Boundary = "periodic",
        frozen: Any = None,
        memory_limit: int = MEMORY_LIMIT,
        sharding: Any = None,
    ) -> Self:
        """Start from `random_grid`'s soup of the rule's states, never unpacking it whole.

        With a JAX `sharding` that splits the rows, each device makes and keeps its own.
        """
        setting = setting_for(rule, shape := as_shape(shape), boundary, False)
        device = backend_for_soup(
            backend, seed, sharding, shape[-len(setting.boundary) :], setting.streams
        )
        seed, flat = resolve_seed(seed, device), (setting.streams, *shape[-len(setting.boundary) :])
        source = soup(device, flat, density, setting.fewest_states.states, seed)
        return cls._of(
            device, contents_of(device, setting, shape, source, seed, 0, frozen, None, memory_limit)
        )

    @classmethod
    def load(
        cls,
        path: PathLike,
        backend: str = "auto",
        *,
        sharding: Any = None,
        memory_limit: int | None = None,
    ) -> Self:
        """Read what `save` wrote, on any backend. A damaged file raises ValueError."""
        from cagpu.evolution import checkpoints

        backend_for = partial(backend_for_soup, backend, None, sharding)
        with checkpoints.opened(path, backend_for) as (device, contents, notes, run):
            limit = contents.memory_limit if memory_limit is None else memory_limit
            self = cls._of(
                device, replace(contents, memory_limit=check_int("memory_limit", limit, 1))
            )
        self.notes, self._run = notes, run
        return self

    def save(self, path: PathLike) -> None:
        """Write the packed cells with rule, boundary, generation, seed and `notes`, atomically."""
        self._save(path, own_only=False)

    @classmethod
    def from_pattern(
        cls,
        pattern: Pattern,
        *,
        seed: Seed = None,
        backend: str = "auto",
        memory_limit: int = MEMORY_LIMIT,
    ) -> Self:
        """Start as Golly would: with the pattern's rule (or Life), topology and position."""
        if not isinstance(pattern, Pattern):
            raise TypeError(f"{pattern!r:.60} is not a Pattern; get one from `read_pattern`.")
        pattern.require_runnable()
        cells, boundary, origin = pattern.on_its_topology()
        return cls(
            asarray(cells, backend), pattern.rule or "B3/S23", boundary, seed,
            generation=pattern.generation, origin=origin, memory_limit=memory_limit,
        )  # fmt: skip

    def to_pattern(self) -> Pattern:
        """The present state, as `write_pattern` takes it and `from_pattern` resumes it."""
        with self._working() as box:
            if (setting := box.setting).batch or len(setting.boundary) > 2:
                raise ValueError(
                    "A pattern is one grid of one or two dimensions. Save `sim.grid` as .npy."
                )
            return Pattern.of_run(
                to_numpy(self.grid),
                setting.rules[0],
                setting.boundary,
                self.origin,
                self.generation,
            )

    def advance(
        self,
        steps: int = 1,
        *,
        progress: bool = True,
        checkpoint: PathLike | None = None,
        interval: float = 60,
    ) -> Self:
        """Take some steps. After Ctrl-C or a MemoryError, `grid` and `generation` still agree.

        With a `checkpoint`, `save` there every `interval` seconds, at the end, and on Ctrl-C. A
        file that holds anything but an earlier state of this run is refused.
        """
        steps = check_int("steps", steps)
        check_counter("the last generation", self.generation + steps, GENERATION_BITS)
        autosave = self._autosave(Path(checkpoint), interval) if checkpoint else None
        with (
            self._working() as box,
            Pacer(box.backend, steps, box.ensemble.work, progress) as pacer,
        ):
            try:
                while pacer.left:
                    box = self._box = self._box.with_room()
                    box.ensemble.advance(
                        stretch := int(min(pacer.allowed, box.safe_until - box.ensemble.steps))
                    )
                    pacer.took(stretch, box.ensemble.wait)
                    if autosave and pacer.left:
                        autosave.if_due()
            finally:
                if autosave:
                    autosave.now()
        return self

    def record(
        self, measures: Any, steps: int, *, every: int = 1, progress: bool = True
    ) -> dict[str, np.ndarray]:
        """Advance, and measure the grid now and after each `every` steps.

        Parameters
        ----------
        measures : a name from `cagpu.measures`, a function of a grid, or a list or mapping of such

        Returns
        -------
        dict of NumPy arrays
            "generation", and for each measure an array of shape ``(steps // every + 1, *batch)``.
        """
        from cagpu.measures.watching import record

        return record(
            self, measures, check_int("steps", steps), check_int("every", every, 1), progress
        )

    def advance_until(
        self, condition: str, most_steps: int = 10_000, *, progress: bool = True
    ) -> Any:
        """Advance until every grid is "extinct", "still" or "cycling", or for `most_steps`.

        Returns
        -------
        float, or NumPy array with the shape of the batch
            The first generation that is empty, equals the one before, or equals any earlier one
            of this call; NaN if there is none.
        """
        from cagpu.measures.watching import advance_until

        return advance_until(self, condition, check_int("most_steps", most_steps), progress)

    def population(self) -> Any:
        """Count the cells that are not 0: a number, or an array with the shape of the batch."""
        with self._working() as box:
            counts = box.ensemble.population(box.background).reshape(box.setting.batch)
            return (
                counts.item()
                if isinstance(counts, np.ndarray) and not counts.ndim
                else box.backend.asarray(counts)
            )

    def window(self, window: Any) -> Array:
        """Unpack only `grid[window]`, for slices such as ``np.s_[100:200, 300:400]``."""
        with self._working() as box:
            return box.window(window)

    def thumbnail(self, size: int = 512) -> np.ndarray:
        """An RGB picture with `size` pixels a side at most, made a band of rows at a time."""
        from cagpu.pixels.palettes import palette
        from cagpu.pixels.views import view_of

        view = view_of(self, None)
        return view.picture(palette(view.rule), check_int("size", size, 1))

    @property
    def grid(self) -> Array:
        """A copy of the cells. Once an unbounded axis has advanced, it spans the live cells alone.

        Assigning a grid keeps the generation, the seed and the origin.
        """
        return self.window(None)

    @grid.setter
    def grid(self, grid: Any) -> None:
        with self._working() as box:
            grid, old = moved_to(box.backend, grid, "grid"), box.contents()
            if old.frozen and grid.shape != self.shape:
                raise ValueError(
                    f"grid has shape {grid.shape}, but the frozen cells are for {self.shape}."
                )
            setting = refitted(box.setting, self.rule, grid.shape)
            cells = checked_cells(box.backend, setting, grid)
            self._box = Box(
                box.backend,
                replace(old, setting=setting, space=cells.shape[1:], cells=cells.__getitem__),
            )

    @property
    def rule(self) -> Any:
        """The Rule, or the list of them. Assigning one keeps the grid and the generation."""
        setting = self._box.setting
        return list(setting.rules) if setting.listed else setting.rules[0]

    @rule.setter
    def rule(self, rule: Rules) -> None:
        with self._working() as box:
            old, setting = box.contents(), refitted(box.setting, rule, self.shape)
            new, least = replace(old, setting=setting), setting.fewest_states
            if least.states < max(each.states for each in box.setting.rules):
                new = replace(
                    new,
                    cells=lambda window: as_cells(
                        box.backend, old.cells(window), least.states, least
                    ),
                )
            self._box = Box(box.backend, new)

    @property
    def frozen(self) -> Array | None:
        """A copy of the mask of cells that keep their state, or None. It can be assigned."""
        with self._working() as box:
            if not (mask := box.ensemble.frozen):
                return None
            return mask(everything(box.ensemble.shape)).reshape(box.shape) != 0

    @frozen.setter
    def frozen(self, frozen: Any) -> None:
        with self._working() as box:
            mask = frozen_source(box.backend, box.setting, frozen, box.shape)
            self._box = Box(box.backend, replace(box.contents(), frozen=mask))

    @property
    def generation(self) -> Any:
        """The generation of `grid`."""
        return self._box.ensemble.generation

    @property
    def seed(self) -> Any:
        """The number that drives the noise, also when it was drawn fresh."""
        return self._box.ensemble.start.seed

    @property
    def origin(self) -> tuple[int, ...]:
        """The coordinates of the first cell of `grid`."""
        with self._working() as box:
            return box.contents().start.origin

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `grid`."""
        with self._working() as box:
            return box.shape

    @property
    def boundary(self) -> tuple[str, ...]:
        """The boundary of each space axis."""
        return self._box.setting.boundary

    @property
    def backend(self) -> str:
        """The name of the backend."""
        return self._box.backend.name

    def __repr__(self) -> str:
        rules = f"{len(self.rule)} rules" if isinstance(self.rule, list) else self.rule
        where = f"generation {self.generation}, on {self.backend}"
        return f"<Simulation of {rules}, shape {self.shape}, {where}>"

    def _repr_html_(self) -> str:
        from cagpu.pixels.html import captioned

        return captioned(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy by cells: the packed buffers hold addresses."""
        with self._working() as box:
            contents = box.contents()
            window = everything((box.setting.members, *contents.space))
            cells, frozen = contents.cells(window), contents.frozen and contents.frozen(window)
            return (
                _restored,
                (replace(contents, cells=np.zeros, frozen=None), cells, frozen),
                (None, {"notes": self.notes}),
            )

    @classmethod
    def _of(cls, backend: Backend, contents: Contents) -> Self:
        self = cls.__new__(cls)
        self._begin(backend, contents)
        return self

    def _begin(self, backend: Backend, contents: Contents) -> None:
        self._lock = Lock()
        self._run = os.urandom(16).hex()
        self.notes: dict[str, Any] = {}
        with backend.active():
            self._box = Box(backend, contents)

    def _save(self, path: PathLike, *, own_only: bool) -> None:
        from cagpu.evolution import checkpoints

        with self._working() as box:
            contents = box.contents()
            checkpoints.save(path, box.backend, contents, self.notes, self._run, own_only=own_only)

    def _autosave(self, path: Path, interval: float) -> Autosave:
        """Refuse now what could not be saved later."""
        from cagpu.evolution import checkpoints

        if self._box.backend.is_lockstep:
            raise ValueError(
                "Several hosts must save at the same step: call `save` between advances."
            )
        require_writable(path)
        json.dumps(self.notes)
        if path.is_file():
            checkpoints.require_own(path, self._run, self.generation)
        return Autosave(path, interval, partial(self._save, path, own_only=True))

    @contextmanager
    def _working(self) -> Iterator[Box]:
        with self._lock, self._box.backend.active():
            yield self._box


def _restored(contents: Contents, cells: Array, frozen: Array) -> Simulation:
    contents = replace(
        contents, cells=cells.__getitem__, frozen=None if frozen is None else frozen.__getitem__
    )
    return Simulation._of(backend_of(cells), contents)
