"""Check the drivers that users give as `inputs`."""

import keyword
from collections.abc import Mapping
from typing import Any

import numpy as np

from cagpu.arrays import computed, moved_to
from cagpu_backends.protocol import Array, Backend

MOST_INPUTS = 64
# `Rule.from_step` fills in parameters of these names by itself.
_RESERVED = ("rng", "generation", "position")


def check_names(inputs: Any) -> None:
    """Refuse `inputs` that are no mapping from names that a rule's parameters can have."""
    if not isinstance(inputs, Mapping):
        raise TypeError(
            f"inputs is a {type(inputs).__name__}; give a dict such as {{'slope': slope}}."
        )
    if len(inputs) > MOST_INPUTS:
        raise ValueError(f"There are {len(inputs)} inputs, and the limit is {MOST_INPUTS}.")
    for name in inputs:
        is_word = isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
        if not is_word or name in _RESERVED:
            raise ValueError(
                f"An input is called {name!r}. Give it a name such as 'road_distance', which a "
                f"Python variable could have, other than {', '.join(_RESERVED)}."
            )


def as_driver(backend: Backend, name: str, values: Any, shape: tuple[int, ...], ndim: int) -> Array:
    """Move a driver to a backend, as `float32` with NaN for its masked cells.

    It must have the `ndim` space axes of `shape`, and broadcast to that.
    """
    values = computed(values)
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float32), np.nan)
    values = moved_to(backend, values, f"the input {name!r}")
    lengths = zip(values.shape[::-1], shape[::-1], strict=False)
    broadcasts = all(own in (1, wanted) for own, wanted in lengths)
    if not (broadcasts and ndim <= values.ndim <= len(shape)):
        raise ValueError(
            f"The input {name!r} has shape {values.shape}, but it needs a value for each cell of "
            f"the maps, which have shape {shape[-ndim:]}."
        )
    with np.errstate(over="ignore"):
        return values.astype(np.float32, copy=False)
