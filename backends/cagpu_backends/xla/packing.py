"""Bytes to bit planes and back, on JAX.

Four cells at a time are seen as one word, a *four*, since XLA works far faster on whole words.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from cagpu_backends.layout import WORD
from cagpu_backends.protocol import Array

_LOWEST_BITS = 0x01010101  # of the bytes of a four
# A product with this moves those bits to the top nibble, and one with the next undoes that.
_GATHERING = 0x10204080
_SPREADING = 0x00204081


@partial(jax.jit, static_argnums=(1, 2))
def pack(cells: Array, axis: int, planes: int) -> Array:
    """See `Backend.pack`."""
    cells = jnp.moveaxis(cells, axis, -1)
    other_axes, length = cells.shape[:-1], cells.shape[-1]
    cells = jnp.pad(cells, [(0, 0)] * len(other_axes) + [(0, -length % WORD)])
    fours = lax.bitcast_convert_type(cells.reshape(*other_axes, -1, 8, 4), jnp.uint32)
    words = []
    for plane in range(planes):
        nibbles = (((fours >> plane) & _LOWEST_BITS) * _GATHERING) >> 28
        words.append(sum(nibbles[..., place] << (4 * place) for place in range(8)))
    return jnp.moveaxis(jnp.stack(words), -1, axis + 1)


@partial(jax.jit, static_argnums=(1, 2))
def unpack(words: Array, axis: int, length: int) -> Array:
    """Undo `pack`, for cells that have `length` along `axis`."""
    is_last_axis = axis == words.ndim - 2
    cells = _unpack_last_axis(words) if is_last_axis else _unpack_outer_axis(words, axis)
    return lax.slice_in_dim(cells, 0, length, axis=axis)


def _unpack_last_axis(planes: Array) -> Array:
    places = jnp.arange(0, WORD, 4, dtype=jnp.uint32)
    bits = [(((words[..., None] >> places) & 15) * _SPREADING) & _LOWEST_BITS for words in planes]
    fours = sum(each << plane for plane, each in enumerate(bits))
    return lax.bitcast_convert_type(fours, jnp.uint8).reshape(*planes.shape[1:-1], -1)


def _unpack_outer_axis(planes: Array, axis: int) -> Array:
    shape = list(planes.shape[1:])
    later_axes = len(shape) - axis - 1
    places = jnp.arange(WORD, dtype=jnp.uint32).reshape(-1, *[1] * later_axes)
    bits = [
        ((jnp.expand_dims(words, axis + 1) >> places) & 1) << plane
        for plane, words in enumerate(planes)
    ]
    shape[axis] *= WORD
    return sum(bits[1:], bits[0]).astype(jnp.uint8).reshape(shape)
