"""Tallies on JAX, as operations that go inside the compiled loop over frames."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from cagpu_backends import tallies
from cagpu_backends.layout import Layout
from cagpu_backends.protocol import Array
from cagpu_backends.tallies import SUMS, Tally, Watch
from cagpu_backends.xla.packing import pack, unpack

# JAX adds in 32 bits. So a sum is taken apart for each byte of the rows' sums, and joined later.
_BYTES = np.arange(0, 32, 8, dtype=np.uint32)


def places_of(layout: Layout, watch: Watch) -> tuple[np.ndarray, list[np.ndarray]]:
    """The valid bits and the keys that a `looker`'s function takes."""
    layout = _along_rows(layout)
    has_keys = Tally.FINGERPRINT in watch.tallies
    return tallies.valid_bits(layout), tallies.axis_keys(layout, watch.origin) if has_keys else []


@lru_cache(maxsize=64)
def looker(layout: Layout, wanted: frozenset[Tally], planes: int) -> Callable[..., Any]:
    """The function that gives what to keep for the next frame, and `[member, SUMS, byte]`."""
    is_bytes = layout.packing == "bytes"

    @jax.jit
    def look(elements: Array, before: Any, background: Array, places: Any) -> tuple[Any, Array]:
        valid, keys = places
        if layout.packing == "batch":
            cells = unpack(elements[:planes], 0, layout.members)
            elements = pack(cells, cells.ndim - 1, planes)
        words = [elements[plane].astype(jnp.uint32) for plane in range(planes)]
        now = tallies.relative_words(words, background.astype(jnp.uint32), valid, is_bytes)
        terms = {}
        if Tally.LIVE in wanted:
            terms[Tally.LIVE.value] = lax.population_count(tallies.nonzero_cells(now, is_bytes))
        if Tally.CHANGED in wanted and before is not None:
            changes = [new ^ old for new, old in zip(now, before, strict=True)]
            terms[Tally.CHANGED.value] = lax.population_count(
                tallies.nonzero_cells(changes, is_bytes)
            )
        for half in range(2 * bool(keys)):
            terms[Tally.FINGERPRINT + half] = tallies.hash_term(
                now, tallies.combined_keys(keys)[half]
            )
        nothing = jnp.zeros((layout.members, len(_BYTES)), jnp.uint32)
        sums = [_summed(terms[number]) if number in terms else nothing for number in range(SUMS)]
        return now if Tally.CHANGED in wanted else None, jnp.stack(sums, axis=1)

    return look


def on_host(sums: Array) -> Array:
    """Turn `[frame, member, SUMS, byte]` into a watcher's result. A traced one keeps 32 bits."""
    if isinstance(sums, jax.core.Tracer):
        return (sums << _BYTES).sum(axis=-1)[..., : len(Tally)]
    own_copy = np.asarray(sums.addressable_data(0), np.uint64)  # every host has all the sums
    return tallies.from_sums((own_copy << _BYTES).sum(axis=-1))


def _along_rows(layout: Layout) -> Layout:
    """Words that hold a cell of 32 grids are repacked, so that each belongs to one."""
    return replace(layout, packing="rows") if layout.packing == "batch" else layout


def _summed(terms: Array) -> Array:
    rows = terms.sum(axis=-1, dtype=jnp.uint32)
    digits = rows[..., None] >> _BYTES & 255
    return digits.sum(axis=tuple(range(1, rows.ndim)), dtype=jnp.uint32)
