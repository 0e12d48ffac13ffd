"""What a formula has to know about a run: each input, and the grid. All of it can be hashed."""

from typing import NamedTuple

import numpy as np


class Known(NamedTuple):
    """An input whose values go into the formula: a number for each variant, or a table."""

    dtype: np.dtype
    shape: tuple[int, ...]
    """The first axis runs over the variants, and may have length 1."""
    data: bytes
    is_weak: bool
    """Whether the numbers were Python's own."""

    @classmethod
    def of(cls, array: np.ndarray, is_weak: bool = False) -> "Known":
        return cls(array.dtype, array.shape, array.tobytes(), is_weak)

    @property
    def array(self) -> np.ndarray:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


class Map(NamedTuple):
    """An input with a value for each cell. Whole values lie from `low` to `high`, as 0 does."""

    dtype: np.dtype
    low: int = 0
    high: int = 1

    @property
    def bits(self) -> int:
        """Those that hold a value: as a float32, or in two's complement."""
        if self.dtype.kind == "f":
            return 32
        if self.low >= 0:
            return max(self.high.bit_length(), 1)
        signed = max(self.high, ~self.low).bit_length() + 1
        return signed if signed <= 8 else 32


class Unknown(NamedTuple):
    """A number that has no value yet, as under `jit`. It comes among the scalars of each call."""

    dtype: np.dtype
    number: int
    """See `Integers.given`."""


Given = Known | Map | Unknown


class Setting(NamedTuple):
    """The run that a graph is bound to."""

    givens: tuple[tuple[str, Given], ...]
    """Inputs by their name or `table_name`, and captured maps by their `map_name`."""
    space: tuple[int, ...]
    """The cells along each axis, or 0 if it is unbounded."""
    wraps: tuple[bool, ...]


def map_name(array_index: int) -> str:
    """The name of a map that a function has captured, which no parameter can have."""
    return f"captured array {array_index}"


def table_name(name: str) -> str:
    """That under which an array is given whole. It may be a map as well, as in `m / m.max()`."""
    return f"{name} as a table"
