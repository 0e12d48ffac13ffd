"""The row driver on JAX."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from cagpu_backends.layout import WORD
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array
from cagpu_backends.xla.emitter import evaluate_map
from cagpu_backends.xla.loops import has_accelerator


@partial(jax.jit, static_argnums=(0, 1, 4, 5))
def map_rows(
    program: Program,
    shape: tuple[int, int],
    tables: Sequence[Array],
    scalars: Array,
    terms: int,
    base: int,
) -> Array:
    """See `Backend.map_rows`."""
    height, width = shape
    powers = [pow(base, exponent, 1 << WORD) for exponent in reversed(range(terms))]
    place_values = jnp.array(powers, jnp.uint32)[:, None]

    def one_row(row: Array) -> Array:
        values = evaluate_map(program, terms * width, scalars=scalars, tables=tables, step=row)
        return (values.reshape(terms, width) * place_values).sum(axis=0, dtype=jnp.uint32)

    rows = jnp.arange(height, dtype=jnp.uint32)
    # Side by side, each READ becomes a gather. That suits an accelerator, and a loop suits a CPU.
    return jax.vmap(one_row)(rows) if has_accelerator() else lax.map(one_row, rows)
