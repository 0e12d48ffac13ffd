"""One grid on several devices: each holds some rows, and trades deep halos with its neighbours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import PartitionSpec

from cagpu_backends.ghosts import source_of
from cagpu_backends.layout import Layout
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array
from cagpu_backends.xla.emitter import evaluate, ghost_reach, with_ghosts
from cagpu_backends.xla.stencil import Loop

# Steps between exchanges. More means fewer messages, and more rows that are computed twice.
DEPTH = 8


@dataclass(frozen=True)
class RowSplit:
    """The first of `ndim` space axes is split along the axis `name` of a mesh."""

    mesh: Any
    name: str
    ndim: int

    @property
    def devices(self) -> int:
        return self.mesh.shape[self.name]

    @property
    def spec(self) -> Callable[[int], PartitionSpec]:
        """How an array with so many axes is split."""
        return lambda axes: PartitionSpec(*[None] * (axes - self.ndim), self.name)


@lru_cache(maxsize=256)
def on_each(
    rows: RowSplit, function: Callable[..., Array], axes: int, added: int, *static: Any
) -> Any:
    """Apply a function to each device's rows of an array. The result has `added` more axes."""
    mapped = jax.shard_map(
        lambda part: function(part, *static),
        mesh=rows.mesh,
        in_specs=rows.spec(axes),
        out_specs=rows.spec(axes + added),
    )
    return jax.jit(mapped)


@lru_cache(maxsize=256)
def compile_loop(rows: RowSplit, program: Program, layout: Layout) -> Loop:
    """The loop of a `JaxStencil` whose rows are split."""
    total, reach, kind = layout.shape[0], program.reach[0], layout.boundary[0]
    own = total // rows.devices
    if own <= reach:
        raise ValueError(
            f"Each device has {own} rows, but needs more than the rule's reach of {reach}. Use "
            "fewer devices."
        )
    depth = max(1, min(DEPTH, own // max(reach, 1) // 8))
    halo = depth * reach
    local = replace(
        layout, shape=(own + 2 * halo, *layout.shape[1:]), boundary=("fixed", *layout.boundary[1:])
    )
    sources = [source_of(row, total, kind) for row in range(-halo, total + halo)]
    source_rows = np.array([-1 if row is None else row for row in sources])
    onwards = [(i, (i + 1) % rows.devices) for i in range(rows.devices)]

    def on_device(
        elements: Array, scalars: Array, tables: Sequence[Array], start: Array, stop: Array
    ) -> Array:
        first = lax.axis_index(rows.name) * own
        mine = lax.dynamic_slice(source_rows, [first], [own + 2 * halo])

        def one_step(step: Array, planes: list[Array]) -> list[Array]:
            if kind == "fixed":
                planes = [
                    plane * (mine >= 0).reshape(-1, *[1] * (plane.ndim - 2)) for plane in planes
                ]
            elif kind != "periodic":
                planes = [plane.take(mine - first + halo, axis=1, mode="clip") for plane in planes]
            padded = [with_ghosts(plane, local, ghost_reach(program, local)) for plane in planes]
            # A halo row draws the random numbers of the row that it copies.
            return evaluate(
                program,
                local,
                padded,
                scalars,
                tables,
                step,
                lambda row: (row + jnp.uint32(first + total - halo)) % total,
            )

        def exchanged(plane: Array) -> Array:
            above = lax.ppermute(plane[:, own - halo :], rows.name, onwards)
            below = lax.ppermute(plane[:, :halo], rows.name, [pair[::-1] for pair in onwards])
            return jnp.concatenate([above, plane, below], axis=1)

        def one_pass(number: Array, planes: list[Array]) -> list[Array]:
            begin = start + number * depth
            wide = list(map(exchanged, planes)) if halo else planes
            wide = lax.fori_loop(begin, jnp.minimum(begin + depth, stop), one_step, wide)
            return [plane[:, halo : halo + own] for plane in wide]

        passes = (stop - start + depth - 1) // depth
        return jnp.stack(lax.fori_loop(0, passes, one_pass, list(elements)))

    split, everywhere = rows.spec(len(layout.elements)), PartitionSpec()
    mapped = jax.shard_map(
        on_device,
        mesh=rows.mesh,
        in_specs=(split, *[everywhere] * 4),
        out_specs=split,
        check_vma=False,
    )
    return jax.jit(mapped)
