"""`Simulation`: a run that stays packed on its device between calls."""

import json
import math
import os
from collections.abc import Iterator, MutableMapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from cagpu.arrays import as_shape, asarray, check_int, handed_back, moved_to, to_numpy, window_on
from cagpu.evolution import pacing
from cagpu.evolution.arguments import (
    GENERATION_BITS,
    Boundary,
    Rules,
    frozen_layers,
    prepare,
    require_axes,
    rules_of,
)
from cagpu.evolution.autosave import Autosave
from cagpu.evolution.cells import ArrayCells, Cells
from cagpu.evolution.choosing import universe_for
from cagpu.evolution.editing import with_grid, with_rules
from cagpu.evolution.inputs import Inputs, LiveInputs, checked_inputs
from cagpu.evolution.locks import Lock
from cagpu.evolution.soups import SoupCells, backend_for_soup
from cagpu.evolution.spec import FROZEN, MEMORY_LIMIT, RunSpec, State
from cagpu.evolution.universe import Universe
from cagpu.files import PathLike
from cagpu.outputs import require_writable
from cagpu.patterns.pattern import Pattern
from cagpu.rules.resolve import with_inputs
from cagpu.seeds import Seed, check_counter, resolve_seed
from cagpu.windows import shape_of
from cagpu_backends.dispatch import backend_of
from cagpu_backends.memory import require_memory
from cagpu_backends.protocol import Array


class Simulation:
    """A grid, or a batch of grids, that stays packed on its device between calls.

    Parameters
    ----------
    grid, rule, seed, generation, paired, frozen, inputs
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
    __slots__ = ("__weakref__", "_is_recording", "_lock", "_run", "_universe", "notes")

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
        inputs: Inputs = None,
        origin: tuple[int, ...] | None = None,
        memory_limit: int = MEMORY_LIMIT,
    ) -> None:
        spec, state = prepare(
            grid,
            rule,
            boundary=boundary,
            seed=seed,
            generation=generation,
            paired=paired,
            frozen=frozen,
            inputs=inputs,
            origin=origin,
            memory_limit=memory_limit,
        )
        self._begin(spec, state)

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
        inputs: Inputs = None,
        memory_limit: int = MEMORY_LIMIT,
        sharding: Any = None,
    ) -> Self:
        """Start from `random_grid`'s soup of the rule's states, never unpacking it whole.

        Parameters
        ----------
        shape, density, backend
            As in `random_grid`. Axes before the rule's own are a batch.
        seed
            Decides the soup, and the noise of a random rule.
        rule, boundary, frozen, inputs, memory_limit
            As in `Simulation`.
        sharding : jax.sharding.Sharding, optional
            One that splits the rows. Each device then makes and keeps its own.
        """
        shape, (rules, listed) = as_shape(shape), rules_of(rule)
        require_axes(shape, rules[0])
        grid_count, space = math.prod(shape[: -rules[0].ndim]), shape[-rules[0].ndim :]
        device = backend_for_soup(backend, seed, sharding, space, grid_count)
        seed = resolve_seed(seed, device)
        states = min(each.states for each in rules)
        spec, state = prepare(
            SoupCells(device, (grid_count, *space), density, states, seed),
            rules if listed else rules[0],
            shape=shape,
            boundary=boundary,
            seed=seed,
            frozen=frozen,
            inputs=inputs,
            memory_limit=memory_limit,
        )
        return cls.__new__(cls)._begin(spec, state)

    @classmethod
    def load(
        cls,
        path: PathLike,
        backend: str = "auto",
        *,
        sharding: Any = None,
        memory_limit: int | None = None,
    ) -> Self:
        """Read what `save` wrote, on any backend. A damaged file raises ValueError.

        Parameters
        ----------
        path : str or Path
        backend, sharding
            As in `Simulation.random`.
        memory_limit : int, optional
            Replaces the one that was saved.
        """
        from cagpu.evolution import checkpoints

        if memory_limit is not None:
            memory_limit = check_int("memory_limit", memory_limit, 1)
        with checkpoints.opened(path, partial(backend_for_soup, backend, None, sharding)) as saved:
            spec = replace(saved.spec, memory_limit=memory_limit or saved.spec.memory_limit)
            self = cls.__new__(cls)._begin(spec, saved.state)
        self.notes, self._run = saved.notes, saved.run
        return self

    def save(self, path: PathLike) -> None:
        """Write the cells to `path` with rule, inputs, boundary, generation, seed and `notes`.

        The file is written whole or not at all.
        """
        self._save(path, own_only=False)

    @classmethod
    def from_pattern(
        cls,
        pattern: Pattern,
        *,
        seed: Seed = None,
        inputs: Inputs = None,
        backend: str = "auto",
        memory_limit: int = MEMORY_LIMIT,
    ) -> Self:
        """Start as Golly would: with the pattern's rule (or Life), topology and position.

        Parameters
        ----------
        pattern : Pattern
        seed, inputs, memory_limit
            As in `Simulation`.
        backend : {"auto", "numpy", "cupy", "jax"}
        """
        if not isinstance(pattern, Pattern):
            raise TypeError(f"{pattern!r:.60} is not a Pattern; get one from `read_pattern`.")
        pattern.require_runnable()
        cells, boundary, origin = pattern.on_its_topology()
        return cls(
            asarray(cells, backend),
            pattern.rule or "B3/S23",
            boundary=boundary,
            seed=seed,
            generation=pattern.generation,
            inputs=inputs,
            origin=origin,
            memory_limit=memory_limit,
        )

    def to_pattern(self) -> Pattern:
        """The present state, as `write_pattern` takes it and `from_pattern` resumes it."""
        with self._working() as universe:
            spec = universe.spec
            if spec.batch or spec.ndim > 2:
                raise ValueError(
                    "A pattern is one grid of one or two dimensions. Save `sim.grid` as .npy."
                )
            cells = to_numpy(self.grid)
            rule = with_inputs(spec.rules[0], spec.inputs)
            return Pattern.of_run(cells, rule, spec.boundary, self.origin, self.generation)

    def advance(
        self,
        steps: int = 1,
        *,
        progress: bool = True,
        checkpoint: PathLike | None = None,
        interval: float = 60,
    ) -> Self:
        """Take some steps. After Ctrl-C or a MemoryError, `grid` and `generation` still agree.

        Parameters
        ----------
        steps : int
        progress : bool
            Show a bar on standard error once the run has taken two seconds.
        checkpoint : str or Path, optional
            Where to `save` every `interval` seconds, at the end, and on Ctrl-C. A file that holds
            anything but an earlier state of this run is refused.
        interval : float
        """
        with self._changing() as universe:
            steps = check_int("steps", steps)
            goal = _checked_goal(universe.generation + steps)
            if not checkpoint:
                pacing.advance(universe, steps, progress=progress)
                return self
            autosave = self._autosave(Path(checkpoint), interval)
            try:
                with closing(pacing.run(universe, steps, progress=progress)) as stretches:
                    for _ in stretches:
                        if universe.generation < goal:
                            autosave.if_due()
            finally:
                autosave.now()
        return self

    def record(
        self, measures: Any, steps: Any, *, every: int = 1, progress: bool = True
    ) -> dict[str, np.ndarray]:
        """Advance, and measure the grid on the way.

        Parameters
        ----------
        measures : a name from `cagpu.measures`, a function of a grid, or a list or mapping of such
        steps : int, or list of int
            The steps to take, measuring now and after each `every` of them. Or the generations in
            which to measure, in rising order; the run then ends at the last.
        every : int
        progress : bool
            As in `advance`.

        Returns
        -------
        dict of NumPy arrays
            "generation" of shape ``(frames,)``, and each measure of shape ``(frames, *batch)``.

        Examples
        --------
        >>> Simulation([0, 1, 0], 90, "unbounded").record("population", [1, 3, 7])["population"]
        array([2, 4, 8])
        """
        from cagpu.measures import named, watching

        measures = named.checked_measures(measures, ("activity",))
        with self._changing() as universe:
            generations, goal = watching.checked_generations(universe.generation, steps, every)
            _checked_goal(goal)
            try:
                self._is_recording = True
                columns = watching.record(universe, measures, generations, progress)
            finally:
                self._is_recording = False
            pacing.advance(universe, goal - universe.generation)
        shaped = {name: each.reshape(-1, *universe.spec.batch) for name, each in columns.items()}
        return {"generation": np.array(generations), **shaped}

    def advance_until(
        self, condition: str, most_steps: int = 10_000, *, progress: bool = True
    ) -> Any:
        """Advance until a condition holds for every grid.

        Parameters
        ----------
        condition : {"extinct", "still", "cycling"}
            The grid is empty, equals the one before, or equals any earlier one of this call.
        most_steps : int
            Give up after so many.
        progress : bool
            As in `advance`.

        Returns
        -------
        float, or NumPy array with the shape of the batch
            The first generation in which the condition holds; NaN if there is none.
        """
        from cagpu.measures.waiting import advance_until

        with self._changing() as universe:
            goal = _checked_goal(universe.generation + check_int("most_steps", most_steps))
            keep = partial(setattr, self, "_universe")
            times = advance_until(universe, condition, goal, progress, keep)
        batch = universe.spec.batch
        return times.reshape(batch) if batch else times.item()

    def population(self) -> Any:
        """Count the cells that are not 0: a number, or an array with the shape of the batch."""
        with self._working() as universe:
            spec = universe.spec
            counts = universe.population().reshape(spec.batch)
            if not isinstance(counts, np.ndarray):  # it is traced
                return counts
            if not spec.batch:
                return counts.item()
            return handed_back(spec.backend.asarray(counts.astype(np.int64)), spec.tensor_device)

    def window(self, window: Any) -> Array:
        """Unpack only `grid[window]`, for slices such as ``np.s_[100:200, 300:400]``."""
        with self._working() as universe:
            return _unpacked(universe.spec, universe.state().cells, window)

    def thumbnail(self, size: int = 512) -> np.ndarray:
        """An RGB picture of shape `(rows, columns, 3)`, with `size` pixels a side at most."""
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
        with self._changing() as universe:
            grid = moved_to(universe.spec.backend, grid, "grid")
            self._universe = universe_for(*with_grid(universe.spec, universe.state(), grid))

    @property
    def rule(self) -> Any:
        """The Rule, or the list of them. Assigning one keeps the grid and the generation."""
        spec = self._universe.spec
        return list(spec.rules) if spec.listed else spec.rules[0]

    @rule.setter
    def rule(self, rule: Rules) -> None:
        with self._changing() as universe:
            self._universe = universe_for(*with_rules(universe.spec, universe.state(), rule))

    @property
    def frozen(self) -> Array | None:
        """A copy of the mask of cells that keep their state, or None. Assign to change it."""
        with self._working() as universe:
            spec, mask = universe.spec, universe.state().layers.get(FROZEN)
            if mask is None:
                return None
            return handed_back(mask.read_all().reshape(self.shape) != 0, spec.tensor_device)

    @frozen.setter
    def frozen(self, frozen: Any) -> None:
        with self._changing() as universe:
            layers = frozen_layers(universe.spec, frozen, self.shape)
            self._universe = universe_for(universe.spec, replace(universe.state(), layers=layers))

    @property
    def inputs(self) -> MutableMapping[str, Any]:
        """The inputs that were given, with copies of their arrays. Assign to all, or to one."""
        return LiveInputs(lambda: self._universe.spec.inputs, partial(setattr, self, "inputs"))

    @inputs.setter
    def inputs(self, inputs: Inputs) -> None:
        with self._changing() as universe:
            spec = universe.spec
            checked = checked_inputs(spec.rules, inputs, kept=spec.inputs)
            self._universe = universe_for(replace(spec, inputs=checked), universe.state())

    @property
    def generation(self) -> Any:
        """The generation of `grid`."""
        return self._universe.generation

    @property
    def seed(self) -> Any:
        """The number that drives the noise, also when it was drawn fresh."""
        return self._universe.spec.seed

    @property
    def origin(self) -> tuple[int, ...]:
        """The coordinates of the first cell of `grid`."""
        with self._working() as universe:
            return universe.state().origin

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `grid`."""
        with self._working() as universe:
            return universe.spec.batch + universe.state().cells.space

    @property
    def boundary(self) -> tuple[str, ...]:
        """The boundary of each space axis."""
        return self._universe.spec.boundary

    @property
    def backend(self) -> str:
        """The name of the backend."""
        return self._universe.spec.backend.name

    def __repr__(self) -> str:
        rules = f"{len(self.rule)} rules" if isinstance(self.rule, list) else self.rule
        where = f"generation {self.generation}, on {self.backend}"
        return f"<Simulation of {rules}, shape {self.shape}, {where}>"

    def _repr_html_(self) -> str:
        from cagpu.pixels.html import captioned

        return captioned(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy by cells: packed buffers hold addresses, and a backend holds a device."""
        with self._working() as universe:
            spec, state = universe.spec, universe.state()
            layers = {name: layer.read_all() for name, layer in state.layers.items()}
            fields = {name: getattr(spec, name) for name in RunSpec.__slots__ if name != "backend"}
            parts = fields, state.cells.read_all(), layers, state.generation, state.origin
            return _copied, parts, (None, {"notes": self.notes})

    def _begin(self, spec: RunSpec, state: State) -> Self:
        self._lock, self._is_recording = Lock(), False
        self._run = os.urandom(16).hex()
        self.notes: dict[str, Any] = {}
        self._universe = universe_for(spec, state)
        return self

    def _save(self, path: PathLike, *, own_only: bool) -> None:
        from cagpu.evolution import checkpoints

        with self._working() as universe:
            checkpoint = checkpoints.Checkpoint(
                spec=universe.spec, state=universe.state(), notes=self.notes, run=self._run
            )
            checkpoints.save(path, checkpoint, own_only=own_only)

    def _autosave(self, path: Path, interval: float) -> Autosave:
        """Refuse now what could not be saved later."""
        from cagpu.evolution import checkpoints

        if self._universe.spec.backend.is_lockstep:
            raise ValueError(
                "Several hosts must save at the same step: call `save` between advances."
            )
        require_writable(path)
        json.dumps(self.notes)
        if path.is_file():
            checkpoints.require_own(path, self._run, self.generation)
        return Autosave(path, interval, partial(self._save, path, own_only=True))

    @contextmanager
    def _working(self) -> Iterator[Universe]:
        with self._lock, self._universe.spec.backend.active():
            yield self._universe

    @contextmanager
    def _changing(self) -> Iterator[Universe]:
        with self._lock, self._universe.spec.backend.active():
            if self._is_recording:
                raise RuntimeError(
                    "A measure has advanced or assigned to the simulation that it measures. To "
                    "change a run as it goes, call `advance` in a loop."
                )
            yield self._universe


def _checked_goal(generation: Any) -> Any:
    return check_counter("the last generation", generation, GENERATION_BITS)


def _unpacked(spec: RunSpec, cells: Cells, slices: Any) -> Array:
    """What a user's slices cut from cells, as seen with the axes of the batch."""
    window = window_on(spec.batch + cells.space, slices)
    shape, batch_axes = shape_of(window), len(spec.batch)
    remedy = "`population()` and `window(...)` need not unpack it all."
    require_memory(spec.backend, math.prod(shape), f"An unpacked grid of shape {shape}", remedy)
    members = spec.members.reshape(spec.batch)[window[:batch_axes]].ravel()
    array = cells.select(members).read((slice(0, len(members)), *window[batch_axes:]))
    if isinstance(cells, ArrayCells):  # any other kind unpacks into a new array
        array = array.copy()
    return handed_back(array.reshape(shape), spec.tensor_device)


def _copied(
    fields: dict[str, Any],
    cells: Array,
    layers: dict[str, Array],
    generation: int,
    origin: tuple[int, ...],
) -> Simulation:
    backend = backend_of(cells)
    state = State(
        cells=ArrayCells(backend, cells),
        layers={name: ArrayCells(backend, layer) for name, layer in layers.items()},
        generation=generation,
        origin=origin,
    )
    return Simulation.__new__(Simulation)._begin(RunSpec(backend=backend, **fields), state)
