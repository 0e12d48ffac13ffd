"""One grid on several devices, each of which holds some rows.

A device fetches a *halo* of rows from both its neighbours, deep enough for several steps. It takes
those steps alone, while the halo goes wrong from the outside in, and then fetches the next.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec

from cagpu_backends.ghosts import source_of
from cagpu_backends.layout import Layout
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array
from cagpu_backends.xla.emitter import evaluate_stencil
from cagpu_backends.xla.loops import Count, Planes, Run, repeat, run_in_blocks
from cagpu_backends.xla.stencil import Loop

# Steps between exchanges. More means fewer messages, and more rows that are computed twice.
MOST_DEPTH = 8
# The fewest rows of a device for each row of a halo, unless one step needs more.
_ROWS_PER_HALO_ROW = 8
# In a table of source rows: a row beyond a fixed boundary.
_ALWAYS_ZERO = -1


@dataclass(frozen=True)
class RowSplit:
    """The first of `ndim` space axes is split along the axis `name` of a mesh."""

    mesh: Any
    name: str
    ndim: int

    @property
    def devices(self) -> int:
        return self.mesh.shape[self.name]

    def spec(self, axes: int) -> PartitionSpec:
        """How an array with so many axes is split. Its last axes are those of space."""
        return PartitionSpec(*[None] * (axes - self.ndim), self.name)

    def sharding(self, axes: int) -> NamedSharding:
        """That split on the mesh."""
        return NamedSharding(self.mesh, self.spec(axes))

    def divides(self, shape: Sequence[int]) -> bool:
        """Whether all devices would get equally many rows of an array."""
        return shape[-self.ndim] % self.devices == 0


@lru_cache(maxsize=256)
def on_each_device(
    split: RowSplit, function: Callable[..., Array], *static: Any, axes_in: int, axes_out: int
) -> Callable[[Array], Array]:
    """Compile `function(array, *static)` to run on each device's rows of an array."""
    mapped = jax.shard_map(
        lambda part: function(part, *static),
        mesh=split.mesh,
        in_specs=split.spec(axes_in),
        out_specs=split.spec(axes_out),
    )
    return jax.jit(mapped)


@lru_cache(maxsize=256)
def compile_loop(split: RowSplit, program: Program, layout: Layout) -> Loop:
    """The loop of a `JaxStencil` whose rows are split."""
    all_rows = layout.shape[0]
    own_rows = all_rows // split.devices
    reach = program.reach[0]
    boundary = layout.boundary[0]
    if own_rows <= reach:
        raise ValueError(
            f"Each device has {own_rows} rows, but needs more than the rule's reach of {reach}. "
            "Use fewer devices."
        )
    depth = max(1, min(MOST_DEPTH, own_rows // max(reach, 1) // _ROWS_PER_HALO_ROW))
    halo = depth * reach
    # What lies beyond the halos does not matter.
    local_layout = replace(
        layout,
        shape=(own_rows + 2 * halo, *layout.shape[1:]),
        boundary=("fixed", *layout.boundary[1:]),
    )
    sources = [source_of(row, all_rows, boundary) for row in range(-halo, all_rows + halo)]
    all_sources = np.array([_ALWAYS_ZERO if row is None else row for row in sources])

    def on_device(
        elements: Array, scalars: Array, tables: Sequence[Array], start: Array, count: Count
    ) -> Array:
        first_row = lax.axis_index(split.name) * own_rows
        own_sources = lax.dynamic_slice(all_sources, [first_row], [own_rows + 2 * halo])

        def with_boundary(plane: Array) -> Array:
            """Mend the halos beyond the grid's ends, which were fetched as if it were periodic."""
            if boundary == "periodic":
                return plane
            if boundary == "fixed":
                return plane * (own_sources >= 0).reshape(-1, *[1] * (plane.ndim - 2))
            return plane.take(own_sources - first_row + halo, axis=1, mode="clip")

        def row_coordinates(indices: Array) -> Array:
            """On a torus, a halo row draws the random numbers of the row that it copies."""
            rows = indices + jnp.uint32(first_row + 2 * all_rows - halo)
            return rows % all_rows if boundary == "periodic" else rows - 2 * all_rows

        def one_step(step: Array, planes: Planes) -> Planes:
            return evaluate_stencil(
                program,
                local_layout,
                [with_boundary(plane) for plane in planes],
                scalars=scalars,
                tables=tables,
                step=step,
                row_coordinates=row_coordinates,
            )

        def one_pass(first: Array, steps: Array | int, planes: Planes) -> Planes:
            planes = [_with_halos(plane, split, halo) for plane in planes]
            planes = repeat(one_step, first, steps, planes)
            return [plane[:, halo : halo + own_rows] for plane in planes]

        run = partial(_run_in_passes, one_pass, depth)
        return jnp.stack(run_in_blocks(run, start, count, list(elements)))

    by_rows = split.spec(len(layout.elements))
    everywhere = PartitionSpec()
    mapped = jax.shard_map(
        on_device,
        mesh=split.mesh,
        in_specs=(by_rows, everywhere, everywhere, everywhere, everywhere),
        out_specs=by_rows,
        check_vma=False,
    )
    return jax.jit(mapped)


def _run_in_passes(
    one_pass: Run, depth: int, start: Array, steps: Array | int, planes: Planes
) -> Planes:
    """Take any number of steps with `one_pass`, which takes `depth` at most."""

    def full_pass(number: Array, planes: Planes) -> Planes:
        return one_pass(start + number * depth, depth, planes)

    def clipped_pass(number: Array, planes: Planes) -> Planes:
        taken = number * depth
        return one_pass(start + taken, jnp.minimum(depth, steps - taken), planes)

    if isinstance(steps, jax.core.Tracer):
        return lax.fori_loop(0, (steps + depth - 1) // depth, clipped_pass, planes)
    passes, left = divmod(steps, depth)
    if passes:
        planes = lax.fori_loop(0, passes, full_pass, planes)
    return one_pass(start + passes * depth, left, planes) if left else planes


def _with_halos(plane: Array, split: RowSplit, halo: int) -> Array:
    """The halo exchange: add the nearest rows of both neighbours, in a ring of devices."""
    if halo == 0:
        return plane
    downwards = [(device, (device + 1) % split.devices) for device in range(split.devices)]
    upwards = [(receiver, sender) for sender, receiver in downwards]
    above = lax.ppermute(plane[:, -halo:], split.name, downwards)
    below = lax.ppermute(plane[:, :halo], split.name, upwards)
    return jnp.concatenate([above, plane, below], axis=1)
