"""The stencil driver on JAX: a compiled loop over steps."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding

from cagpu_backends.layout import Layout
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array, Stencil, Window
from cagpu_backends.xla.emitter import evaluate, with_ghosts


def assign(array: Array, window: Window, values: Array) -> Array:
    """Put `values` in a window of `array`, reusing its memory. It may be a bare shape so far."""
    if values.shape == array.shape:
        return values
    start = [part.start or 0 for part in window] + [0] * (array.ndim - len(window))
    if isinstance(array, jax.ShapeDtypeStruct):  # it then lies on the devices of the values
        after = np.subtract(array.shape, values.shape) - start
        return jnp.pad(values, list(zip(start, after.tolist(), strict=True)))
    return _update(array, values, start)


def indexable(array: Array) -> Array:
    """On a mesh with explicit axes, JAX does not slice across devices by itself."""
    if not any(split := jax.typeof(array).sharding.spec):
        return array
    mesh = array.sharding.mesh
    automatic = Mesh(mesh.devices, mesh.axis_names, (AxisType.Auto,) * len(mesh.shape))
    return jax.device_put(array, NamedSharding(automatic, split))


_update = jax.jit(lax.dynamic_update_slice, donate_argnums=0)


class JaxStencil(Stencil):
    """An array of elements, which each call of `loop` replaces."""

    def __init__(
        self,
        loop: Any,
        zeros: Callable[[], Array],
        layout: Layout,
        tables: Sequence[np.ndarray],
        placed: Callable[[Array], Array] = lambda elements: elements,
    ) -> None:
        self._loop, self._zeros, self._tables, self._placed = loop, zeros, list(tables), placed
        # One attribute, so that no interrupt can come between the elements and their count.
        self._state: tuple[Array, int] = jax.ShapeDtypeStruct(layout.elements, layout.dtype), 0

    @property
    def steps(self) -> int:
        return self._state[1]

    def read(self, window: Window) -> Array:
        elements = self._state[0]
        cut = [range(n)[part] != range(n) for n, part in zip(elements.shape, window, strict=False)]
        if not any(cut):
            return elements
        split = jax.typeof(elements).sharding.spec
        if any(name and is_cut for name, is_cut in zip(split, cut, strict=False)):
            elements = indexable(elements)
        return elements[window]

    def write(self, window: Window, elements: Array) -> None:
        self._state = assign(self._state[0], window, self._placed(elements)), self.steps

    def advance(self, steps: int, scalars: Array, every: int = 0, inputs: Array = None) -> Array:
        elements = (
            self._zeros() if isinstance(self._state[0], jax.ShapeDtypeStruct) else self._state[0]
        )
        elements, recorded = self._loop(
            elements,
            scalars,
            [inputs, *self._tables],
            every or steps,
            steps // every if every else 0,
        )
        self._state = elements, self.steps + steps
        return recorded

    def wait(self) -> None:
        jax.block_until_ready(self._state[0])


def in_frames(
    advance: Callable[..., list[Array]], elements: Array, every: Array, frames: int
) -> Any:
    """Call `advance(start, stop, planes)` once, or for each frame; return end and frames."""

    def one_frame(planes: list[Array], frame: Array) -> tuple[list[Array], list[Array]]:
        planes = advance(frame * every, (frame + 1) * every, planes)
        return planes, planes

    if not frames:
        return jnp.stack(advance(0 * every, every, list(elements))), None
    planes, recorded = lax.scan(one_frame, list(elements), jnp.arange(frames))
    return jnp.stack(planes), jnp.stack(recorded)


@lru_cache(maxsize=256)
def compile_loop(program: Program, layout: Layout) -> Any:
    """The loop of a stencil on one device."""

    @partial(jax.jit, static_argnames="frames")
    def loop(
        elements: Array, scalars: Array, tables: list[Array], every: Array, frames: int
    ) -> Any:
        def one_step(step: Array, planes: list[Array]) -> list[Array]:
            padded = [with_ghosts(plane, layout, program.reach) for plane in planes]
            return evaluate(program, layout, padded, scalars, tables, step)

        return in_frames(
            lambda start, stop, planes: lax.fori_loop(start, stop, one_step, planes),
            elements,
            every,
            frames,
        )

    return loop
