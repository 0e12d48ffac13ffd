"""`evolve` and `history`."""

import math
from itertools import islice
from typing import Any

from cagpu.arrays import check_int, handed_back
from cagpu.evolution import forms, pacing, plain
from cagpu.evolution.arguments import Boundary, Rules, prepare
from cagpu.evolution.checked import dense_for
from cagpu.evolution.inputs import Inputs
from cagpu.evolution.repeats import evolve_again
from cagpu.evolution.spec import RunSpec, State
from cagpu.rules import resolve
from cagpu.seeds import Seed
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
    inputs: Inputs = None,
    progress: bool = True,
) -> Array:
    """Return a grid after some steps, on the backend and device where it lives.

    Parameters
    ----------
    grid : array of shape (..., *space)
        States, as a NumPy, CuPy or JAX array, a PyTorch tensor, or nested lists. The last
        ``rule.ndim`` axes are space; those before them are a batch.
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
    inputs : mapping from name to number or array, optional
        For the parameters of a rule from `Rule.from_step`. An array has all the space axes, and
        broadcasts to the result's shape, unless it serves as a table or as weights.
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
    rule = resolve.rule(rule) if isinstance(rule, str) else rule  # once, for both ways below
    if frozen is None and inputs is None and not paired:
        cells = evolve_again(grid, rule, steps, boundary, seed, generation)
        if cells is not None:
            return cells
    spec, state = prepare(
        grid,
        rule,
        boundary=boundary,
        seed=seed,
        generation=generation,
        paired=paired,
        frozen=frozen,
        inputs=inputs,
    )
    _require_finite(spec)
    shape = spec.batch + state.cells.space
    what = f"A result of shape {shape}"
    require_memory(spec.backend, math.prod(shape), what, "Run fewer at once.")
    with spec.backend.active():
        if forms.runs_on_arrays(spec, state, steps):
            cells = next(islice(plain.generations(spec, state), steps, None))
        else:
            universe = dense_for(spec, state)
            pacing.advance(universe, steps, progress=progress)
            cells = universe.state().cells.read_all()
        return handed_back(cells.reshape(shape), spec.tensor_device)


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
    inputs: Inputs = None,
    progress: bool = True,
) -> Array:
    """Return a grid and what becomes of it each `every` steps.

    Parameters
    ----------
    grid, rule, steps, boundary, seed, generation, paired, frozen, inputs, progress
        As in `evolve`.
    every : int
        The steps from one frame to the next.

    Returns
    -------
    uint8 array of shape (steps // every + 1, ...)
        Time comes first, then the axes of `evolve`'s result. Frame 0 is the grid itself.
    """
    every = check_int("every", every, 1)
    count = check_int("steps", steps) // every + 1
    spec, state = prepare(
        grid,
        rule,
        boundary=boundary,
        seed=seed,
        generation=generation,
        paired=paired,
        frozen=frozen,
        inputs=inputs,
    )
    _require_finite(spec)
    backend, shape = spec.backend, (count, *spec.batch, *state.cells.space)
    steps = (count - 1) * every
    remedy = "Keep fewer frames with `every=`, or look at each in turn with a Simulation."
    require_memory(backend, math.prod(shape), f"A history of shape {shape}", remedy)
    with backend.active():
        if forms.runs_on_arrays(spec, state, steps):
            wanted = islice(plain.generations(spec, state), 0, steps + 1, every)
            frames = backend.xp.stack(list(wanted))
        else:
            frames = recorded(spec, state, count, every, progress)
        return handed_back(frames.reshape(shape), spec.tensor_device)


def recorded(spec: RunSpec, state: State, count: int, every: int, progress: bool) -> Array:
    """`[frame, member, *space]`: the present cells, and those after each `every` steps."""
    backend, universe = spec.backend, dense_for(spec, state)
    frames = backend.empty((count, *universe.shape))

    def store(count: int, every: int) -> None:
        nonlocal frames
        if count:
            frames = universe.record(count, every, frames, start=universe.steps // every + 1)
        else:
            place = slice(universe.steps // every, universe.steps // every + 1)
            frames = backend.assign(frames, (place,), universe.state().cells.read_all()[None])

    most = count if backend.is_traced() else universe.frames_at_once()
    pacing.advance(
        universe,
        (count - 1) * every,
        progress=progress,
        sample=store,
        every=every,
        most_frames=lambda _: most,
    )
    return frames


def _require_finite(spec: RunSpec) -> None:
    if spec.unbounded_axes:
        raise ValueError(
            "boundary 'unbounded' changes the grid's shape and origin, so it needs a Simulation: "
            "`Simulation(grid, rule, boundary='unbounded').advance(steps)`."
        )
