"""The JAX backend."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import NamedSharding

from cagpu_backends.layout import Layout
from cagpu_backends.memory import free_host_memory
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array, Backend, Stencil, Window
from cagpu_backends.versions import is_at_least
from cagpu_backends.xla import packing, sharded
from cagpu_backends.xla.emitter import evaluate_map
from cagpu_backends.xla.loops import has_accelerator, is_compiling
from cagpu_backends.xla.rows import map_rows
from cagpu_backends.xla.sharded import RowSplit
from cagpu_backends.xla.stencil import JaxStencil, assign, compile_loop, indexable

if is_at_least("jax", "0.8"):
    from jax import enable_x64
else:
    from jax.experimental import enable_x64  # type: ignore[attr-defined, no-redef]
if is_at_least("jax", "0.10"):
    from jax.extend.core import get_opaque_trace_state
else:
    from jax.core import get_opaque_trace_state


class JaxBackend(Backend):
    """JAX arrays on one device or, without one, wherever JAX puts them."""

    name = "jax"
    xp = jnp
    set_up_seconds = 3.0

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
        split = _row_split_of(grid, ndim)
        return _sharded_backend(split) if split else self

    def sharded(self, sharding: Any, space: tuple[int, ...]) -> Backend:
        name, *others = list(getattr(sharding, "spec", [])) or [None]
        splits_rows_alone = isinstance(name, str) and not any(others) and len(space) >= 2
        if not splits_rows_alone or space[0] % sharding.mesh.shape[name]:
            raise ValueError(
                f"sharding is {sharding}, which does not split the rows of shape {space} evenly. "
                "Give NamedSharding(mesh, PartitionSpec('rows')) for a grid of two or more axes."
            )
        return _sharded_backend(RowSplit(sharding.mesh, str(name), len(space)))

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
        return is_compiling() if x is None else isinstance(x, jax.core.Tracer)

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
        return enable_x64(True)

    def scalars(self, values: Sequence[Any]) -> Array:
        if all(isinstance(value, int) for value in values):
            return super().scalars(values)
        return jnp.stack([jnp.uint32(value) for value in values])

    def assign(self, array: Array, window: Window, values: Array) -> Array:
        return assign(array, window, values)

    def stencil(self, program: Program, layout: Layout, tables: Sequence[np.ndarray]) -> Stencil:
        zeros = partial(jnp.zeros, layout.elements, layout.dtype)
        return JaxStencil(compile_loop(program, layout), zeros, layout, tables)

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

    def map_rows(
        self,
        program: Program,
        shape: tuple[int, int],
        tables: Sequence[Array],
        scalars: Array,
        terms: int = 1,
        base: int = 1,
    ) -> Array:
        return map_rows(program, shape, tables, scalars, terms, base)

    def pack(self, cells: Array, axis: int, planes: int) -> Array:
        return packing.pack(cells, axis, planes)

    def unpack(self, words: Array, axis: int, cells: Array, start: int = 0) -> Array:
        unpacked = packing.unpack(words, axis, cells.shape[axis])
        return assign(cells, (slice(start, None),), unpacked)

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
        all_tables = [before, *tables]
        after = evaluate_map(program, len(before), scalars=scalars, tables=all_tables, step=step)
        return after, after

    _, results = lax.scan(one_round, values, jnp.arange(rounds, dtype=jnp.uint32))
    return results


@partial(jax.jit, static_argnums=(0, 1, 4))
def _histogram(
    program: Program, count: int, tables: Sequence[Array], scalars: Array, bins: int, where: Array
) -> Array:
    labels = evaluate_map(program, count, scalars=scalars, tables=tables)
    counts = jnp.zeros(bins, jnp.uint32)
    labels = jnp.where(where[:count], labels, bins)  # the unwanted are past the end, and dropped
    return counts.at[labels].add(1, mode="drop")


class ShardedBackend(JaxBackend):
    """JAX arrays whose rows are split between devices, perhaps of several hosts."""

    splits_rows = True

    def __init__(self, split: RowSplit) -> None:
        super().__init__(None)
        self._split = split
        self.is_lockstep = jax.process_count() > 1

    def free_memory(self) -> int:
        if self.is_lockstep:  # hosts must agree, so none may refuse by itself
            return 1 << 62
        # The devices of a CPU share its memory.
        memories = self._split.devices if has_accelerator() else 1
        return super().free_memory() * memories

    def stencil(self, program: Program, layout: Layout, tables: Sequence[np.ndarray]) -> Stencil:
        sharding = self._split.sharding(len(layout.elements))
        zeros = jax.jit(partial(jnp.zeros, layout.elements, layout.dtype), out_shardings=sharding)
        loop = sharded.compile_loop(self._split, program, layout)
        return JaxStencil(loop, zeros, layout, tables, self._distribute)

    def pack(self, cells: Array, axis: int, planes: int) -> Array:
        cells = self._distribute(cells)
        return self._apply(packing.pack, cells, axis, planes, axes_out=cells.ndim + 1)

    def unpack(self, words: Array, axis: int, cells: Array, start: int = 0) -> Array:
        length = cells.shape[axis]
        unpacked = self._apply(packing.unpack, words, axis, length, axes_out=words.ndim - 1)
        return assign(cells, (slice(start, None),), unpacked)

    def _distribute(self, array: Array) -> Array:
        """Split the rows of an array that lies on one device, if they divide evenly."""
        if self.is_traced(array) or not self._split.divides(array.shape):
            return array
        if len(array.sharding.device_set) > 1:
            return array
        return jax.device_put(np.asarray(array), self._split.sharding(array.ndim))

    def _apply(
        self, function: Callable[..., Array], array: Array, *static: int, axes_out: int
    ) -> Array:
        """Call `function(array, *static)`, on each device's own rows where the array allows it."""
        has_values = isinstance(array, jax.Array) and not self.is_traced(array)
        is_off_mesh = has_values and getattr(array.sharding, "mesh", None) != self._split.mesh
        if is_off_mesh or not self._split.divides(array.shape):
            return function(array, *static)
        on_each_device = sharded.on_each_device(
            self._split, function, *static, axes_in=array.ndim, axes_out=axes_out
        )
        return on_each_device(array)


def _row_split_of(grid: Array, ndim: int) -> RowSplit | None:
    """How a grid lies on a mesh, if its rows are split evenly and no other axis is."""
    is_traced = isinstance(grid, jax.core.Tracer)
    sharding = jax.typeof(grid).sharding if is_traced else grid.sharding
    if not isinstance(sharding, NamedSharding):
        return None
    mesh = sharding.mesh
    if mesh.size < 2 or mesh.manual_axes:
        return None

    # For each axis of the grid, the axis of the mesh along which it is split.
    names = [*sharding.spec, *[None] * grid.ndim][: grid.ndim]
    has_one_automatic_axis = len(mesh.shape) == len(mesh.auto_axes) == 1
    if is_traced and has_one_automatic_axis and grid.ndim == ndim:
        # The compiler alone knows; one grid is taken to be split by rows.
        names[0] = mesh.axis_names[0]
    name_for_rows = names.pop(-ndim)
    if not isinstance(name_for_rows, str) or any(names):
        return None
    split = RowSplit(mesh, name_for_rows, ndim)
    return split if split.divides(grid.shape) else None


_backend = cache(JaxBackend)
_sharded_backend = cache(ShardedBackend)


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
