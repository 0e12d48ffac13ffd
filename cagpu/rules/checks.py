"""Check the arrays and offsets from which users build rules."""

import math
import operator
from typing import Any

import numpy as np

from cagpu.arrays import check_int, unmasked
from cagpu.rules.lookups import MOST_ENTRIES
from cagpu.rules.neighbourhoods import MOST_AXES, MOST_RADIUS
from cagpu.rules.update import MOST_STATES
from cagpu_backends.dispatch import backend_of
from cagpu_backends.operations import Offset

# How far from 1 a row of probabilities may sum, which lets float32 pass.
_SUM_TOLERANCE = 1e-5


def on_host(name: str, values: Any) -> np.ndarray:
    """Copy numbers from any backend, a tensor or a nested list to NumPy."""
    array = np.array(backend_of(values).to_numpy(unmasked(values, name)))
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} holds {array.dtype} values; it must hold numbers.")
    return array


def whole_numbers(name: str, values: Any, most: int) -> np.ndarray:
    """Check that an array holds whole numbers from 0 to `most`; copy it to a narrow type."""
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
    try:
        count = operator.index(_as_python(states))
    except TypeError:
        raise TypeError(
            f"states is {states!r}; give a whole number from 2 to {MOST_STATES}."
        ) from None
    if not 2 <= count <= MOST_STATES:
        raise ValueError(f"a rule has 2 to {MOST_STATES} states, not {count}.")
    return count


def checked_ndim(ndim: Any) -> int:
    """Check a number of space axes."""
    if not 1 <= check_int("ndim", ndim) <= MOST_AXES:
        raise ValueError(f"a rule has 1 to {MOST_AXES} dimensions, not {ndim}.")
    return int(ndim)


def checked_offsets(offsets: Any, name: str = "offsets") -> tuple[Offset, ...]:
    """Check a neighbourhood. In one dimension an offset may be a plain number."""
    try:
        checked = tuple(map(_as_offset, offsets))
    except TypeError:
        raise TypeError(
            f"{name} is {offsets!r}; give whole numbers, such as [(0, 0), (0, 1)]."
        ) from None
    lengths = {len(offset) for offset in checked}
    if len(lengths) != 1 or not 1 <= len(checked[0]) <= MOST_AXES:
        raise ValueError(
            f"{name} is {offsets!r}; give one or more, all with the same 1 to {MOST_AXES} axes."
        )
    if len(set(checked)) < len(checked):
        raise ValueError(f"{name} is {offsets!r}; give each offset once.")
    radius = max(abs(distance) for offset in checked for distance in offset)
    if radius > MOST_RADIUS:
        raise ValueError(f"{name} reach {radius} cells; the limit is {MOST_RADIUS}.")
    return checked


def _as_offset(value: Any) -> Offset:
    """A number, a sequence or an array as a tuple of Python integers."""
    return tuple(map(operator.index, np.atleast_1d(_as_python(value))))


def _as_python(value: Any) -> Any:
    """An array or a tensor, on any device, as Python's lists and numbers. Others stay."""
    return value.tolist() if hasattr(value, "tolist") else value


def checked_kernel(kernel: Any) -> np.ndarray:
    """Check an array of weights, whose middle lies on the cell."""
    weights = whole_numbers("kernel", kernel, MOST_ENTRIES)
    require_middle("kernel", weights.shape)
    return weights


def require_middle(name: str, shape: tuple[int, ...]) -> None:
    """Refuse a shape of weights that has no middle, or that is past the limits."""
    longest = 2 * MOST_RADIUS + 1
    sides_fit = all(side % 2 == 1 and side <= longest for side in shape)
    if not 1 <= len(shape) <= MOST_AXES or not sides_fit:
        raise ValueError(
            f"{name} has shape {shape}; it needs 1 to {MOST_AXES} axes, each of odd "
            f"length up to {longest}, so that it has a middle."
        )


def check_distributions(name: str, rows: np.ndarray) -> None:
    """Check that each row of a 2-D array holds probabilities that sum to 1."""
    is_valid = (rows >= 0).all(axis=1) & (np.abs(rows.sum(axis=1) - 1) <= _SUM_TOLERANCE)
    if not is_valid.all():
        row = is_valid.argmin()
        raise ValueError(
            f"{name}[{row}] is {rows[row].tolist()}; it must be probabilities that sum to 1."
        )


def probability(name: str, value: Any) -> float:
    """Check a probability, which may be the only element of an array or a tensor."""
    is_single = math.prod(getattr(value, "shape", ())) == 1
    if isinstance(value, str | bytes) or not hasattr(value, "__float__") or not is_single:
        raise TypeError(f"{name} is {value!r}; give a probability from 0 to 1.")
    number = float(value.item() if hasattr(value, "item") else value)
    if not 0 <= number <= 1:
        raise ValueError(f"{name} is {value!r}; give a probability from 0 to 1.")
    return number
