"""The JAX backend."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import get_opaque_trace_state
from jax.sharding import NamedSharding

from cagpu_backends.layout import Layout
from cagpu_backends.memory import free_host_memory
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array, Backend, Stencil, Window
from cagpu_backends.xla import packing, sharded
from cagpu_backends.xla.emitter import evaluate_map
from cagpu_backends.xla.stencil import JaxStencil, assign, compile_loop, indexable


class JaxBackend(Backend):
    """JAX arrays on one device or, without one, wherever JAX puts them."""

    name = "jax"
    xp = jnp

    def __init__(self, device: Any) -> None:
        self._device = device

    def devices(self) -> list[str]:
        return [f"{device.device_kind} ({device})" for device in jax.devices()]

    def free_memory(self) -> int:
        stats = (self._device or jax.local_devices()[0]).memory_stats()
        return stats["bytes_limit"] - stats["bytes_in_use"] if stats else free_host_memory()

    def peers(self) -> list[Backend]:
        return list(map(_backend, jax.local_devices())) if has_accelerator() else [self]

    def for_grid(self, grid: Array, ndim: int) -> Backend:
        if self._device or not isinstance(grid, jax.Array) or ndim < 2:
            return self
        sharding = jax.typeof(grid).sharding if self.is_traced(grid) else grid.sharding
        if (
            not isinstance(sharding, NamedSharding)
            or sharding.mesh.size < 2
            or sharding.mesh.manual_axes
        ):
            return self
        mesh, names = sharding.mesh, [*sharding.spec, *[None] * grid.ndim][: grid.ndim]
        if (
            self.is_traced(grid)
            and len(mesh.shape) == len(mesh.auto_axes) == 1
            and grid.ndim == ndim
        ):
            # The compiler alone knows; one grid is taken to be split by rows.
            names[0] = mesh.axis_names[0]
        name = names.pop(-ndim)
        if not isinstance(name, str) or any(names) or grid.shape[-ndim] % mesh.shape[name]:
            return self
        return _sharded(sharded.RowSplit(mesh, name, ndim))

    def sharded(self, sharding: Any, space: tuple[int, ...]) -> Backend:
        name, *others = list(getattr(sharding, "spec", [])) or [None]
        if (
            not isinstance(name, str)
            or any(others)
            or len(space) < 2
            or space[0] % sharding.mesh.shape[name]
        ):
            raise ValueError(
                f"sharding is {sharding}, which does not split the rows of shape {space} evenly. "
                "Give NamedSharding(mesh, PartitionSpec('rows')) for a grid of two or more axes."
            )
        return _sharded(sharded.RowSplit(sharding.mesh, name, len(space)))

    def is_out_of_memory(self, error: Exception) -> bool:
        return super().is_out_of_memory(error) or "RESOURCE_EXHAUSTED" in str(error)

    def empty(self, shape: Sequence[int]) -> Array:
        return jax.ShapeDtypeStruct(shape, np.uint8)

    def active(self) -> AbstractContextManager[Any]:
        return jax.default_device(self._device) if self._device else nullcontext()

    def asarray(self, x: Any) -> Array:
        if isinstance(x, jax.Array):
            return x
        # A copy, since JAX on the CPU would share, and read later, memory that may then change.
        narrowed = np.array(x, jax.dtypes.canonicalize_dtype(x.dtype))
        if x.dtype.kind in "iu" and narrowed.dtype != x.dtype and (narrowed != x).any():
            raise ValueError(
                f"The array holds {x[narrowed != x][0]}, which does not fit JAX's 32 bits."
            )
        return jnp.asarray(narrowed)

    def to_numpy(self, x: Array) -> np.ndarray:
        if isinstance(x, jax.Array) and not (x.is_fully_addressable or x.is_fully_replicated):
            from jax.experimental.multihost_utils import process_allgather

            return process_allgather(x, tiled=True)
        return np.array(x)

    def indexable(self, x: Array) -> Array:
        return indexable(x)

    def is_traced(self, x: Array = None) -> bool:
        return isinstance(lax.add(0, 0) if x is None else x, jax.core.Tracer)

    def failing_if(self, condition: Array, message: str, result: Array) -> Array:
        def on_host(conditions: np.ndarray) -> np.ndarray:
            if conditions.any():
                raise ValueError(message)
            return np.zeros(conditions.shape, result.dtype)

        def ask_host() -> Array:
            zero = jax.ShapeDtypeStruct((), result.dtype)
            return jax.pure_callback(on_host, zero, condition, vmap_method="expand_dims")

        # The result depends on the answer, or the compiler would drop the question.
        return result | lax.cond(condition, ask_host, lambda: jnp.zeros((), result.dtype))

    def concrete(self) -> AbstractContextManager[Any]:
        return jax.ensure_compile_time_eval()

    def precise(self) -> AbstractContextManager[Any]:
        return jax.enable_x64(True)

    def scalars(self, values: Sequence[Any]) -> Array:
        if all(isinstance(value, int) for value in values):
            return super().scalars(values)
        return jnp.stack([jnp.uint32(value) for value in values])

    def assign(self, array: Array, window: Window, values: Array) -> Array:
        return assign(array, window, values)

    def stencil(self, program: Program, layout: Layout, tables: Sequence[np.ndarray]) -> Stencil:
        return JaxStencil(
            compile_loop(program, layout),
            partial(jnp.zeros, layout.elements, layout.dtype),
            layout,
            tables,
        )

    def map(
        self, program: Program, values: Array, rounds: int, tables: Sequence[Array], scalars: Array
    ) -> Array:
        return _map(program, values, rounds, tables, scalars)

    def histogram(
        self,
        program: Program,
        count: int,
        tables: Sequence[Array],
        scalars: Array,
        bins: int,
        where: Array,
    ) -> Array:
        # A power of two, so that few sizes are compiled.
        size = 1 << (bins - 1).bit_length()
        return _histogram(program, count, tables, scalars, size, where)[:bins]

    def pack(self, cells: Array, axis: int, planes: int) -> Array:
        return packing.pack(cells, axis, planes)

    def unpack(self, words: Array, axis: int, cells: Array, start: int = 0) -> Array:
        return assign(cells, (slice(start, None),), packing.unpack(words, axis, cells.shape[axis]))

    def gram(self, bits: Array) -> Array:
        return _gram(bits)

    def count_bits(self, words: Array) -> Array:
        return lax.population_count(words).sum(axis=1, dtype=int)


@jax.jit
def _gram(bits: Array) -> Array:
    """Floats are exact here at any precision of their products, and have the fast paths."""
    return (bits.T.astype(jnp.float32) @ bits.astype(jnp.float32)).astype(jnp.int32)


@partial(jax.jit, static_argnums=(0, 2))
def _map(
    program: Program, values: Array, rounds: int, tables: Sequence[Array], scalars: Array
) -> Array:
    def one_round(before: Array, step: Array) -> tuple[Array, Array]:
        after = evaluate_map(program, len(before), [before, *tables], scalars, step)
        return after, after

    return lax.scan(one_round, values, jnp.arange(rounds, dtype=jnp.uint32))[1]


@partial(jax.jit, static_argnums=(0, 1, 4))
def _histogram(
    program: Program, count: int, tables: Sequence[Array], scalars: Array, bins: int, where: Array
) -> Array:
    labels = evaluate_map(program, count, tables, scalars, None)
    return (
        jnp.zeros(bins, jnp.uint32).at[jnp.where(where[:count], labels, bins)].add(1, mode="drop")
    )


class ShardedBackend(JaxBackend):
    """JAX arrays whose rows are split between devices, perhaps of several hosts."""

    splits_rows = True

    def __init__(self, rows: "sharded.RowSplit") -> None:
        super().__init__(None)
        self._rows, self.is_lockstep = rows, jax.process_count() > 1

    def free_memory(self) -> int:
        # Hosts must agree, and the devices of a CPU share its memory.
        return (
            1 << 62
            if self.is_lockstep
            else super().free_memory() * (self._rows.devices if has_accelerator() else 1)
        )

    def stencil(self, program: Program, layout: Layout, tables: Sequence[np.ndarray]) -> Stencil:
        split = NamedSharding(self._rows.mesh, self._rows.spec(len(layout.elements)))
        zeros = jax.jit(partial(jnp.zeros, layout.elements, layout.dtype), out_shardings=split)
        return JaxStencil(
            sharded.compile_loop(self._rows, program, layout), zeros, layout, tables, self._split
        )

    def pack(self, cells: Array, axis: int, planes: int) -> Array:
        return self._locally(packing.pack, self._split(cells), 1, axis, planes)

    def unpack(self, words: Array, axis: int, cells: Array, start: int = 0) -> Array:
        return assign(
            cells,
            (slice(start, None),),
            self._locally(packing.unpack, words, -1, axis, cells.shape[axis]),
        )

    def _split(self, array: Array) -> Array:
        rows = self._rows
        if (
            self.is_traced(array)
            or array.shape[-rows.ndim] % rows.devices
            or len(array.sharding.device_set) > 1
        ):
            return array
        return jax.device_put(np.asarray(array), NamedSharding(rows.mesh, rows.spec(array.ndim)))

    def _locally(self, function: Any, array: Array, added: int, *static: int) -> Array:
        is_window = (
            isinstance(array, jax.Array)
            and not self.is_traced(array)
            and getattr(array.sharding, "mesh", None) != self._rows.mesh
        )
        if is_window or array.shape[-self._rows.ndim] % self._rows.devices:
            return function(array, *static)
        return sharded.on_each(self._rows, function, array.ndim, added, *static)(array)


_backend, _sharded = cache(JaxBackend), cache(ShardedBackend)


def backend_for(array: Array) -> Backend:
    """The backend on an array's device."""
    if array is None or isinstance(array, jax.core.Tracer) or len(array.devices()) > 1:
        return _backend(None)
    return _backend(next(iter(array.devices())))


def is_transforming() -> bool:
    """See `dispatch.is_transforming`. This starts no device."""
    state = get_opaque_trace_state()
    with jax.core.eval_context():
        return state != get_opaque_trace_state()


def has_accelerator() -> bool:
    """Whether JAX would run on something other than the CPU."""
    return jax.default_backend() != "cpu"
