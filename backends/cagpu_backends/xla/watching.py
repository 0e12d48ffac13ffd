"""Tallies on JAX, as operations that go inside the compiled loop over frames."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from cagpu_backends import tallies
from cagpu_backends.layout import Layout
from cagpu_backends.protocol import Array
from cagpu_backends.tallies import HALVES, SUMS, Tally, Watch
from cagpu_backends.xla.packing import pack, unpack

# JAX adds in 32 bits. So a sum is taken apart for each byte of the rows' sums, and joined later.
_BYTE_SHIFTS = np.arange(0, 32, 8, dtype=np.uint32)


class Places(NamedTuple):
    """What a tally must know about the place of each element."""

    valid_bits: Array
    axis_keys: list[Array]
    """Empty, unless a fingerprint is wanted."""


Kept = list[Array] | None
"""A frame's planes relative to its background, if the next frame is to be compared with it."""
Look = Callable[[Array, Kept, Array, Places], tuple[Kept, Array]]
"""`look(elements, before, background, places)` tallies one frame.

It returns what is `before` for the next frame, and the sums as `[member, SUMS, byte]`.
"""


def places_of(layout: Layout, watch: Watch) -> Places:
    """The places for a `Look`. Words that hold a cell of 32 grids are first repacked along rows."""
    if layout.packing == "batch":
        layout = replace(layout, packing="rows")
    keys = tallies.axis_keys(layout, watch.origin) if Tally.FINGERPRINT in watch.tallies else []
    return Places(tallies.valid_bits(layout), keys)


@lru_cache(maxsize=64)
def compile_look(layout: Layout, wanted: frozenset[Tally], planes: int) -> Look:
    """The function that takes the `wanted` tallies from the first `planes` planes."""
    is_bytes = layout.packing == "bytes"

    def count_nonzero(words: list[Array]) -> Array:
        return lax.population_count(tallies.nonzero_cells(words, is_bytes))

    @jax.jit
    def look(
        elements: Array, before: Kept, background: Array, places: Places
    ) -> tuple[Kept, Array]:
        if layout.packing == "batch":
            cells = unpack(elements[:planes], 0, layout.members)
            elements = pack(cells, cells.ndim - 1, planes)
        words = [elements[plane].astype(jnp.uint32) for plane in range(planes)]
        background = background.astype(jnp.uint32)
        now = tallies.relative_words(words, background, places.valid_bits, is_bytes)

        terms: dict[int, Array] = {}
        if Tally.LIVE in wanted:
            terms[Tally.LIVE] = count_nonzero(now)
        if Tally.CHANGED in wanted and before is not None:
            changes = [new ^ old for new, old in zip(now, before, strict=True)]
            terms[Tally.CHANGED] = count_nonzero(changes)
        if Tally.FINGERPRINT in wanted:
            for half in HALVES:
                keys = tallies.combined_keys(places.axis_keys)[half]
                terms[Tally.FINGERPRINT + half] = tallies.hash_term(now, keys)

        zeros = jnp.zeros((layout.members, len(_BYTE_SHIFTS)), jnp.uint32)
        sums = [_sum_by_byte(terms[number]) if number in terms else zeros for number in range(SUMS)]
        kept = now if Tally.CHANGED in wanted else None
        return kept, jnp.stack(sums, axis=1)

    return look


def join_bytes(sums: Array) -> Array:
    """Turn `[frame, member, SUMS, byte]` into a watcher's result. A traced one keeps 32 bits."""
    if isinstance(sums, jax.core.Tracer):
        return (sums << _BYTE_SHIFTS).sum(axis=-1)[..., : len(Tally)]
    own_copy = np.asarray(sums.addressable_data(0), np.uint64)  # every host has all the sums
    return tallies.from_sums((own_copy << _BYTE_SHIFTS).sum(axis=-1))


def _sum_by_byte(terms: Array) -> Array:
    """Add up `[member, *space]` to `[member, byte]`."""
    rows = terms.sum(axis=-1, dtype=jnp.uint32)
    digits = (rows[..., None] >> _BYTE_SHIFTS) & 255
    return digits.sum(axis=tuple(range(1, rows.ndim)), dtype=jnp.uint32)
