"""A run on plain arrays. It compiles nothing, and is the definition that tests rely on."""

from collections.abc import Iterator
from itertools import count

from cagpu.evolution.bound import bound_rules, given_scalars
from cagpu.evolution.spec import FROZEN, RunSpec, State
from cagpu.rules.convolution import Members, convolve_step
from cagpu_backends.convention import stencil_scalars
from cagpu_backends.protocol import Array


def generations(spec: RunSpec, state: State) -> Iterator[Array]:
    """The cells of a finite grid under one rule, as `(members, *space)`, from the present on."""
    backend, space = spec.backend, state.cells.space
    numbers = stencil_scalars(
        seed=spec.seed, generation=state.generation, origin=[0] * spec.ndim, lengths=space
    )
    update, members = spec.rules[0].update, None
    if state.layers or not update.is_plain or update.graph:  # else this would double a tiny step
        (bound,) = bound_rules(spec, space)
        update, numbers = bound.updates[0], numbers + given_scalars(spec)
        members = Members(
            streams=spec.members,
            rule_indices=bound.update_indices,
            frozen=state.layers[FROZEN].read_all() if state.layers else None,
            maps={name: codes.read_all() for name, codes in bound.maps.items()},
            describe=lambda place: spec.describe(place[0], place[1:], state.generation + step),
        )
    scalars = backend.scalars(numbers)
    cells = state.cells.read_all().copy()  # it may be the user's own
    for step in count():
        yield cells
        cells = convolve_step(backend, update, cells, spec.boundary, scalars, step, members=members)
