"""Check the arrays and offsets from which users build rules."""

import operator
from typing import Any

import numpy as np

from cagpu.arrays import unmasked
from cagpu.rules.neighbourhoods import MOST_AXES, MOST_RADIUS
from cagpu.rules.update import MOST_STATES
from cagpu_backends.dispatch import backend_of
from cagpu_backends.operations import Offset


def on_host(name: str, values: Any) -> np.ndarray:
    """Copy numbers from any backend to NumPy."""
    array = np.array(backend_of(values).to_numpy(unmasked(values, name)))
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} holds {array.dtype} values; it must hold numbers.")
    return array


def whole_numbers(name: str, values: Any, most: int) -> np.ndarray:
    """Check that an array holds whole numbers from 0 to `most`."""
    array = on_host(name, values)
    wrong = ~((array >= 0) & (array <= np.int64(most)))
    if array.dtype.kind == "f":
        wrong |= array != np.floor(array)
    if wrong.any():
        raise ValueError(
            f"{name} holds {array[wrong][0]}; it takes whole numbers from 0 to {most}."
        )
    return array.astype(np.min_scalar_type(most))


def checked_states(states: Any) -> int:
    """Check a number of states."""
    if not hasattr(states, "__index__"):
        raise TypeError(f"states is {states!r}; give a whole number from 2 to {MOST_STATES}.")
    if not 2 <= states <= MOST_STATES:
        raise ValueError(f"a rule has 2 to {MOST_STATES} states, not {states}.")
    return operator.index(states)


def checked_offsets(offsets: Any, name: str = "offsets") -> tuple[Offset, ...]:
    """Check a neighbourhood. In one dimension an offset may be a plain number."""
    try:
        found = tuple(tuple(map(operator.index, np.atleast_1d(offset))) for offset in offsets)
    except TypeError:
        raise TypeError(
            f"{name} is {offsets!r}; give whole numbers, such as [(0, 0), (0, 1)]."
        ) from None
    if len({len(offset) for offset in found}) != 1 or not 1 <= len(found[0]) <= MOST_AXES:
        raise ValueError(
            f"{name} is {offsets!r}; give one or more, all with the same 1 to {MOST_AXES} axes."
        )
    if len(set(found)) < len(found):
        raise ValueError(f"{name} is {offsets!r}; give each offset once.")
    if (far := max(abs(n) for offset in found for n in offset)) > MOST_RADIUS:
        raise ValueError(f"{name} reach {far} cells; the limit is {MOST_RADIUS}.")
    return found


def probability(name: str, value: Any) -> float:
    """Check a probability."""
    if isinstance(value, str | bytes) or not hasattr(value, "__float__"):
        raise TypeError(f"{name} is {value!r}; give a probability from 0 to 1.")
    if not 0 <= float(value) <= 1:
        raise ValueError(f"{name} is {value!r}; give a probability from 0 to 1.")
    return float(value)
