"""Weighted sums over neighbourhoods of plain arrays, by running sums where those save work."""

from functools import lru_cache
from typing import Any

import numpy as np

from cagpu_backends.protocol import Array
from cagpu_backends.wide import Taps, WideSum


def by_distinct_weights(weights: np.ndarray) -> list[tuple[Any, np.ndarray]]:
    """Each weight but 0, and 1 where it stands. Real sums are taken in this order, everywhere."""
    distinct = np.unique(weights[weights != 0]).tolist()
    return [(weight, (weights == weight).astype(np.int32)) for weight in distinct]


def sum_on_torus(xp: Any, x: Array, weights: np.ndarray) -> Array:
    """The weighted sum around each cell, along the last axes. Whole weights must be int32."""
    is_real = x.dtype.kind == "f"
    x = x if is_real else x.astype(np.promote_types(x.dtype, np.int32), copy=False)
    margins = [length // 2 + 1 for length in weights.shape]
    padded = x
    for axis, margin in enumerate(margins, -weights.ndim):
        length = x.shape[axis]
        padded = padded.take(xp.arange(-margin, length + margin) % length, axis)

    def total(whole_weights: np.ndarray) -> Array:
        wide = _wide_sum(whole_weights.shape, whole_weights.tobytes())
        taps = wide.direct_taps if is_real else wide.taps  # running sums of reals lose digits
        table = padded
        for axis in (-1, -weights.ndim)[: taps.runs_across + taps.runs_down]:
            table = xp.cumsum(table, axis, table.dtype)
        return _add_taps(xp.zeros_like(x), table, taps, margins)

    if not is_real and weights.dtype.kind != "f":
        return total(weights)
    parts = (weight * total(places) for weight, places in by_distinct_weights(weights))
    return sum(parts, xp.zeros_like(x) * weights.flat[0].item())


@lru_cache(maxsize=16)
def _wide_sum(shape: tuple[int, ...], weight_bytes: bytes) -> WideSum:
    """It keeps its taps, which take longer to find than a small grid takes to sum."""
    return WideSum(None, shape, weight_bytes, itemsize=4)


def _add_taps(total: Array, table: Array, taps: Taps, margins: list[int]) -> Array:
    """Add to `total` the weighted entries of a table that has margins along its last axes."""
    for offset, weight in zip(taps.offsets.tolist(), taps.weights.tolist(), strict=True):
        window = [slice(m + n, n - m or None) for n, m in zip(offset, margins, strict=True)]
        entries = table[(..., *window)]
        total += entries if weight == 1 else weight * entries
    return total
