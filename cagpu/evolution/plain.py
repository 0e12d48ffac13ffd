"""A run on plain arrays. It compiles nothing, and is the definition that tests rely on."""

from collections.abc import Iterator
from itertools import count

from cagpu.evolution.convolution import convolve_step
from cagpu.evolution.spec import FROZEN, RunSpec, State
from cagpu_backends.convention import stencil_scalars
from cagpu_backends.protocol import Array


def generations(spec: RunSpec, state: State) -> Iterator[Array]:
    """The cells of a finite grid under one rule, as `(members, *space)`, from the present on."""
    backend, update = spec.backend, spec.rules[0].update
    numbers = stencil_scalars(
        seed=spec.seed,
        generation=state.generation,
        origin=[0] * spec.ndim,
        lengths=state.cells.space,
    )
    cells = state.cells.read_all().copy()  # it may be the user's own
    for step in count():
        yield cells
        new = convolve_step(backend, update, cells, spec.boundary, backend.scalars(numbers), step)
        frozen = state.layers.get(FROZEN)
        cells = backend.xp.where(frozen.read_all(), cells, new) if frozen else new
