"""The stencil driver on JAX: a compiled loop over steps."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding

from cagpu_backends.layout import Layout
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array, Stencil, Window
from cagpu_backends.tallies import Watch, Watcher
from cagpu_backends.xla import watching
from cagpu_backends.xla.emitter import evaluate_stencil
from cagpu_backends.xla.loops import Count, Planes, count_for, repeat, run_in_blocks, steps_of

# The most steps between frames for which an accelerator compiles a loop of their own. Frames that
# are further apart share one, and hide the waits for its blocks.
_MOST_STATIC_EVERY = 256

Loop = Callable[[Array, Array, list[Array], Array, Count], Array]
"""`loop(elements, scalars, tables, start, count)` takes `count` steps, numbered from `start`."""
_Carried = tuple[Array, watching.Kept]


def assign(array: Array, window: Window, values: Array) -> Array:
    """Put `values` in a window of `array`, reusing its memory. It may be a bare shape so far."""
    if values.shape == array.shape:
        return values
    start = [part.start or 0 for part in window] + [0] * (array.ndim - len(window))
    if isinstance(array, jax.ShapeDtypeStruct):  # it then lies on the devices of the values
        after = np.subtract(array.shape, values.shape) - start
        return jnp.pad(values, list(zip(start, after.tolist(), strict=True)))
    if isinstance(values, jax.core.Tracer):  # under vmap the result may be larger than the array
        return lax.dynamic_update_slice(array, values, start)
    return _update(array, values, start)


def indexable(array: Array) -> Array:
    """See `Backend.indexable`. On a mesh with explicit axes, JAX does not slice across devices."""
    split = jax.typeof(array).sharding.spec
    if not any(split):
        return array
    mesh = array.sharding.mesh
    automatic = Mesh(mesh.devices, mesh.axis_names, (AxisType.Auto,) * len(mesh.shape))
    return jax.device_put(array, NamedSharding(automatic, split))


_update = jax.jit(lax.dynamic_update_slice, donate_argnums=0)


class JaxStencil(Stencil):
    """An array of elements, which each call of a `Loop` replaces.

    `zeros` makes the elements if none are written, and `distribute` sends written ones to devices.
    """

    def __init__(
        self,
        loop: Loop,
        zeros: Callable[[], Array],
        layout: Layout,
        tables: Sequence[np.ndarray],
        distribute: Callable[[Array], Array] = lambda elements: elements,
    ) -> None:
        self._loop = loop
        self._zeros = zeros
        self._distribute = distribute
        self._layout = layout
        self._tables = list(tables)
        # One attribute, so that no interrupt can come between the elements and their count.
        self._state: tuple[Array, int] = jax.ShapeDtypeStruct(layout.elements, layout.dtype), 0

    @property
    def steps(self) -> int:
        return self._state[1]

    def read(self, window: Window) -> Array:
        elements = self._state[0]
        is_cut = [
            range(length)[part] != range(length)
            for length, part in zip(elements.shape, window, strict=False)
        ]
        if not any(is_cut):
            return elements
        mesh_axes = jax.typeof(elements).sharding.spec
        if any(name and cut for name, cut in zip(mesh_axes, is_cut, strict=False)):
            elements = indexable(elements)
        return elements[window]

    def write(self, window: Window, elements: Array) -> None:
        self._state = assign(self._state[0], window, self._distribute(elements)), self.steps

    def advance(self, steps: int, scalars: Array, every: int = 0, inputs: Array = None) -> Array:
        elements = self._elements()
        arguments = elements, scalars, [inputs, *self._tables]
        if every:
            count = count_for(every, elements, most_static=_MOST_STATIC_EVERY)
            elements, frames = _record_frames(self._loop, steps // every, *arguments, count)
        else:
            count = count_for(steps, elements, most_static=1)
            elements = self._loop(*arguments, 0, count)
            frames = None
        self._state = elements, self.steps + steps
        return frames

    def watch(self, watch: Watch) -> Watcher:
        places = watching.places_of(self._layout, watch)
        look = watching.compile_look(self._layout, watch.tallies, watch.planes)
        before: watching.Kept = None

        def watcher(frames: int, every: int, scalars: Array, backgrounds: np.ndarray) -> Array:
            nonlocal before
            elements = self._elements()
            if not frames:
                before, sums = look(elements, before, backgrounds[0], places)
                return watching.join_bytes(sums[None])
            elements, before, sums = _watch_frames(
                self._loop,
                look,
                elements,
                scalars,
                [None, *self._tables],
                count_for(every, elements, most_static=_MOST_STATIC_EVERY),
                before,
                backgrounds,
                places,
            )
            self._state = elements, self.steps + frames * every
            return watching.join_bytes(sums)

        return watcher

    def wait(self) -> None:
        jax.block_until_ready(self._state[0])

    def _elements(self) -> Array:
        is_unwritten = isinstance(self._state[0], jax.ShapeDtypeStruct)
        return self._zeros() if is_unwritten else self._state[0]


@partial(jax.jit, static_argnums=(0, 1))
def _record_frames(
    loop: Loop, frames: int, elements: Array, scalars: Array, tables: list[Array], every: Count
) -> tuple[Array, Array]:
    """The last elements, and those of each frame as `(planes, frames, groups, *space)`."""

    def one_frame(elements: Array, frame: Array) -> tuple[Array, list[Array]]:
        elements = loop(elements, scalars, tables, frame * steps_of(every), every)
        return elements, [elements[plane] for plane in range(len(elements))]

    elements, planes = lax.scan(one_frame, elements, jnp.arange(frames))
    return elements, jnp.stack(planes)


@partial(jax.jit, static_argnums=(0, 1))
def _watch_frames(
    loop: Loop,
    look: watching.Look,
    elements: Array,
    scalars: Array,
    tables: list[Array],
    every: Count,
    before: watching.Kept,
    backgrounds: Array,
    places: watching.Places,
) -> tuple[Array, watching.Kept, Array]:
    """The last elements, what `look` keeps of them, and its sums for each frame."""

    def one_frame(carried: _Carried, frame: Array) -> tuple[_Carried, Array]:
        elements, before = carried
        elements = loop(elements, scalars, tables, frame * steps_of(every), every)
        kept, sums = look(elements, before, backgrounds[frame], places)
        return (elements, kept), sums

    (elements, kept), sums = lax.scan(one_frame, (elements, before), jnp.arange(len(backgrounds)))
    return elements, kept, sums


@lru_cache(maxsize=256)
def compile_loop(program: Program, layout: Layout) -> Loop:
    """The loop of a stencil on one device."""

    @jax.jit
    def loop(
        elements: Array, scalars: Array, tables: list[Array], start: Array, count: Count
    ) -> Array:
        def one_step(step: Array, planes: Planes) -> Planes:
            return evaluate_stencil(
                program, layout, planes, scalars=scalars, tables=tables, step=step
            )

        return jnp.stack(run_in_blocks(partial(repeat, one_step), start, count, list(elements)))

    return loop
