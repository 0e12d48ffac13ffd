"""Seeds, and other whole numbers that may be traced."""

import os
from typing import Any

import numpy as np

from cagpu.arrays import check_int
from cagpu_backends.dispatch import is_traced, is_transforming
from cagpu_backends.protocol import Backend

Seed = Any
"""A whole number below 2**64, perhaps traced; a NumPy `Generator`; or None for a fresh one."""


def check_counter(name: str, value: Any, bits: int) -> Any:
    """Check a whole number that may be traced."""
    if not is_traced(value):
        return check_int(name, value, bits=bits)
    if value.shape or getattr(value.dtype, "kind", "") not in ("i", "u"):
        raise TypeError(f"{name} is {value!r}; give one whole number.")
    return value if value.dtype.itemsize == 8 else value.astype(np.uint32)


def resolve_seed(seed: Seed, backend: Backend | None = None, *, used: bool = True) -> Any:
    """Turn any seed into a number. Unless it will be `used`, any number may be drawn."""
    if seed is not None and (isinstance(seed, int) or not isinstance(seed, np.random.Generator)):
        return check_counter("seed", seed, 64)
    if used and backend and backend.is_lockstep:
        raise ValueError(
            f"seed is {seed!r}, so each host would draw its own. Give them all one number."
        )
    if used and is_transforming():
        raise ValueError(
            f"seed is {seed!r} inside jit or vmap, where one draw would be frozen into every call. "
            "Pass a whole number, which may be traced."
        )
    return int.from_bytes(os.urandom(8)) >> 1 if seed is None else int(seed.integers(1 << 63))
