"""`evolve` and `history`."""

import math
from typing import Any

from cagpu.arrays import check_int, moved_to
from cagpu.evolution import forms
from cagpu.evolution.convolution import convolve_step
from cagpu.evolution.ensemble import Ensemble, Start
from cagpu.evolution.pacing import Pacer, advance_paced
from cagpu.evolution.setting import GENERATION_BITS, Boundary, Rules, setting_for
from cagpu.evolution.sources import checked_cells, checked_mask, repeating
from cagpu.evolution.windows import Source
from cagpu.seeds import Seed, check_counter, resolve_seed, scalars
from cagpu_backends.dispatch import backend_of, is_traced
from cagpu_backends.memory import require_memory
from cagpu_backends.protocol import Array


def evolve(
    grid: Any,
    rule: Rules,
    steps: int = 1,
    *,
    boundary: Boundary = "periodic",
    seed: Seed = None,
    generation: Any = 0,
    paired: bool = False,
    frozen: Any = None,
    progress: bool = True,
) -> Array:
    """Return a grid after some steps, on the backend and device where it lives.

    Parameters
    ----------
    grid : array of shape (..., *space)
        States. The last ``rule.ndim`` axes are space; those before them are a batch.
    rule : anything that `cagpu.rule` takes, or a list of such
        A list adds an axis in front of the grid's.
    steps : int
    boundary : {"periodic", "fixed", "reflect", "edge"}, or one of these for each space axis
    seed : int, numpy.random.Generator or None
        Drives a random rule. None draws a fresh one.
    generation : int
        That of `grid`, so that noise and block phases carry on from an earlier call.
    paired : bool
        Run rule ``i`` of a list on ``grid[i]`` alone, and add no axis.
    frozen : bool array that broadcasts to the grid, optional
        Cells that keep their state.
    progress : bool
        Show a bar on standard error once the run has taken two seconds.

    Returns
    -------
    uint8 array of shape ``grid.shape``, or ``(len(rule), *grid.shape)``

    Examples
    --------
    >>> evolve([0, 0, 1, 0, 0], 90)
    array([0, 1, 0, 1, 0], dtype=uint8)
    """
    steps = check_int("steps", steps)
    job = _Job(grid, rule, boundary, seed, generation, paired, frozen)
    with job.backend.active():
        if job.is_tiny(steps):
            last = job.convolved(steps)[-1]
            return (last if steps else last.copy()).reshape(job.shape)
        require_memory(
            job.backend,
            math.prod(job.shape),
            f"A result of shape {job.shape}",
            "Run fewer at once.",
        )
        ensemble = job.ensemble()
        with Pacer(job.backend, steps, ensemble.work, progress) as pacer:
            advance_paced(ensemble, steps, pacer)
        return ensemble.cells().reshape(job.shape)


def history(
    grid: Any,
    rule: Rules,
    steps: int,
    *,
    every: int = 1,
    boundary: Boundary = "periodic",
    seed: Seed = None,
    generation: Any = 0,
    paired: bool = False,
    frozen: Any = None,
    progress: bool = True,
) -> Array:
    """Return a grid and what becomes of it each `every` steps. The options are those of `evolve`.

    Returns
    -------
    uint8 array of shape (steps // every + 1, ...)
        Time comes first, then the axes of `evolve`'s result.
    """
    every = check_int("every", every, 1)
    count = check_int("steps", steps) // every + 1
    job = _Job(grid, rule, boundary, seed, generation, paired, frozen)
    backend, shape, steps = job.backend, (count, *job.shape), (count - 1) * every
    remedy = "Keep fewer frames with `every=`, or look at each in turn with a Simulation."
    require_memory(backend, math.prod(shape), f"A history of shape {shape}", remedy)
    with backend.active():
        if job.is_tiny(steps):
            return backend.xp.stack(job.convolved(steps)[::every]).reshape(shape)
        ensemble = job.ensemble()
        frames = backend.empty((count, *ensemble.shape))
        frames, done = backend.assign(frames, (slice(0, 1),), ensemble.cells()[None]), 1
        most = count if backend.is_traced() else ensemble.frames_at_once()
        with Pacer(backend, steps, ensemble.work, progress) as pacer:
            while done < count:
                if taken := min(pacer.allowed // every, most):
                    frames = ensemble.record(taken * every, every, frames, done)
                    pacer.took(taken * every, ensemble.wait)
                else:
                    advance_paced(ensemble, every, pacer)
                    frames = backend.assign(
                        frames, (slice(done, done + 1),), ensemble.cells()[None]
                    )
                done += taken or 1
        return frames.reshape(shape)


class _Job:
    """The checked arguments of a call."""

    def __init__(
        self,
        grid: Any,
        rule: Rules,
        boundary: Boundary,
        seed: Seed,
        generation: Any,
        paired: bool,
        frozen: Any,
    ) -> None:
        self.backend = backend = backend_of(grid, *filter(is_traced, (seed, generation, frozen)))
        with backend.active():
            grid = moved_to(backend, grid, "grid")
            self.setting = setting = setting_for(rule, grid.shape, boundary, paired)
            if "unbounded" in setting.boundary:
                raise ValueError(
                    "boundary 'unbounded' changes the grid's shape and origin, so it needs a "
                    "Simulation: `Simulation(grid, rule, boundary='unbounded').advance(steps)`."
                )
            self.backend = backend = backend.for_grid(grid, len(setting.boundary))
            self.cells = checked_cells(backend, setting, grid)
            self.mask = (
                None if frozen is None else checked_mask(backend, setting, frozen, grid.shape)
            )
        self.space = self.cells.shape[1:]
        self.shape = (*setting.batch, *self.space)
        used = any(each.is_random for each in setting.rules)
        seed = resolve_seed(seed, backend, used=used) if used or seed is not None else 0
        self.start = Start(
            seed, check_counter("generation", generation, GENERATION_BITS), (0,) * len(self.space)
        )

    def is_tiny(self, steps: int) -> bool:
        update = self.setting.rules[0].update
        return not self.setting.listed and forms.is_tiny(
            self.backend, update, self.cells.size, steps
        )

    def convolved(self, steps: int) -> list[Array]:
        backend = self.backend
        start = self.start
        cells = self.cells
        update = self.setting.rules[0].update
        placed = update.is_random or update.has_blocks
        place = (
            scalars(backend, start.seed, start.generation, start.origin, self.space)
            if placed
            else None
        )
        frames = [cells]
        for step in range(steps):
            new = convolve_step(backend, update, cells, self.setting.boundary, place, step)
            cells = new if self.mask is None else backend.xp.where(self.mask != 0, cells, new)
            frames.append(cells)
        return frames

    def ensemble(self) -> Ensemble:
        def source(array: Array) -> Source:
            return repeating(self.backend, array.__getitem__, len(array), self.setting.members)

        frozen = None if self.mask is None else source(self.mask)
        return Ensemble(
            self.backend, self.setting, self.space, self.start, source(self.cells), frozen
        )
