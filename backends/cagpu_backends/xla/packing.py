"""Bytes to bit planes and back, on JAX. See `Backend.pack`."""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from cagpu_backends.layout import WORD
from cagpu_backends.protocol import Array


@partial(jax.jit, static_argnums=(1, 2))
def pack(cells: Array, axis: int, planes: int) -> Array:
    cells = jnp.moveaxis(cells, axis, -1)
    cells = jnp.pad(cells, [(0, 0)] * (cells.ndim - 1) + [(0, -cells.shape[-1] % WORD)])
    fours = lax.bitcast_convert_type(cells.reshape(*cells.shape[:-1], -1, 8, 4), jnp.uint32)
    words = []
    for plane in range(planes):
        # The product gathers the lowest bits of four bytes in its highest four.
        nibbles = (fours >> plane & 0x01010101) * 0x10204080 >> 28
        words.append(sum(nibbles[..., i] << 4 * i for i in range(8)))
    return jnp.moveaxis(jnp.stack(words), -1, axis + 1)


@partial(jax.jit, static_argnums=(1, 2))
def unpack(words: Array, axis: int, length: int) -> Array:
    if axis == words.ndim - 2:
        # The product spreads four bits over four bytes, so that XLA works on whole words.
        places = jnp.arange(0, WORD, 4, dtype=jnp.uint32)
        bits = [(word[..., None] >> places & 15) * 0x00204081 & 0x01010101 for word in words]
        fours = sum(each << plane for plane, each in enumerate(bits))
        return lax.bitcast_convert_type(fours, jnp.uint8).reshape(*words.shape[1:-1], -1)[
            ..., :length
        ]
    places = jnp.arange(WORD, dtype=jnp.uint32).reshape(-1, *[1] * (words.ndim - axis - 2))
    bits = [(jnp.expand_dims(word, axis + 1) >> places & 1) << p for p, word in enumerate(words)]
    cells = sum(bits[1:], bits[0]).astype(jnp.uint8)
    shape = cells.shape
    cells = cells.reshape(*shape[:axis], math.prod(shape[axis : axis + 2]), *shape[axis + 2 :])
    return lax.slice_in_dim(cells, 0, length, axis=axis)
