"""Loops over steps, in which the host seldom waits for an accelerator.

XLA runs a loop from the host. If the number of turns is compiled in, the host queues them all. If
it is traced, the host fetches the condition after each turn, and so waits for the device. Compiling
each number anew would take far longer, so a traced number of steps is taken in *blocks*: a few
traced turns, each of which is a loop of a static length.

On a CPU there is nothing to wait for, and one traced loop compiles soonest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
from jax import lax

from cagpu_backends.protocol import Array

# Steps in a block, longest first. Each length compiles the step again, and a wide gap between two
# of them leaves more short blocks to wait for.
BLOCK_STEPS = (64, 8, 1)
# With two steps in a turn, the second writes where the first read, and no copy is needed.
_UNROLLED_STEPS = 2

Planes = list[Array]
Run = Callable[[Array, Array | int, Planes], Planes]
"""`run(start, steps, planes)` takes some steps, of which the first has the number `start`."""


@jax.tree_util.register_static
@dataclass(frozen=True)
class Static:
    """A number of steps that `jit` compiles in, where it would trace a bare one."""

    steps: int


Count = Static | Array
"""A number of steps, as the argument of a compiled function."""


def has_accelerator() -> bool:
    """Whether JAX would run on something other than the CPU."""
    return jax.default_backend() != "cpu"


def is_compiling() -> bool:
    """Whether `jit` or the like is recording our calls, so that even a constant has no value."""
    return isinstance(lax.add(0, 0), jax.core.Tracer)


def count_for(steps: int, elements: Array, *, most_static: int) -> Count:
    """Choose how a loop over `elements` is told its steps.

    An accelerator has a loop of its own for each number up to `most_static`, and for any number
    inside a caller's `jit`, which compiles in any case.
    """
    if not has_accelerator():
        return steps
    if steps <= most_static or (isinstance(elements, jax.core.Tracer) and is_compiling()):
        return Static(steps)
    return steps


def steps_of(count: Count) -> Array | int:
    """The number in a count."""
    return count.steps if isinstance(count, Static) else count


def run_in_blocks(run: Run, start: Array, count: Count, planes: Planes) -> Planes:
    """Take `count` steps with `run`. On an accelerator it is given only static numbers of them."""
    if isinstance(count, Static) or not has_accelerator():
        return run(start, steps_of(count), planes)

    def one_block(first: Array, length: int, number: Array, planes: Planes) -> Planes:
        return run(first + number * length, length, planes)

    left = count
    for length in BLOCK_STEPS:
        first = start + count - left
        planes = lax.fori_loop(0, left // length, partial(one_block, first, length), planes)
        left %= length
    return planes


def repeat(
    one_step: Callable[[Array, Planes], Planes], start: Array, steps: Array | int, planes: Planes
) -> Planes:
    """A `Run` of `one_step(number, planes)`."""
    if isinstance(steps, jax.core.Tracer):
        return lax.fori_loop(start, start + steps, one_step, planes)

    def unfused_step(taken: Array, planes: Planes) -> Planes:
        # Fused with the next step, each cell would be computed again for all its neighbours.
        return lax.optimization_barrier(one_step(start + taken, planes))

    return lax.fori_loop(0, steps, unfused_step, planes, unroll=_UNROLLED_STEPS)
