"""The neighbourhoods that follow the N of a Larger than Life or HROT rule, as arrays of weights.

Golly's help defines them. A hexagonal grid is a square one whose rows are slanted, so that the
north-east and south-west corners are the far ones.
"""

import re
from collections.abc import Callable

import numpy as np

from cagpu.rules.neighbourhoods import MOST_RADIUS

# The weight of the cell that lies `y` rows down and `x` columns across, for radius `r`.
_WEIGHT_AT: dict[str, Callable[[np.ndarray, np.ndarray, int], np.ndarray]] = {
    "m": lambda y, x, r: np.ones_like(y),  # Moore
    "n": lambda y, x, r: abs(y) + abs(x) <= r,  # von Neumann
    "c": lambda y, x, r: y * y + x * x <= r * (r + 1),  # circular
    "2": lambda y, x, r: y * y + x * x <= r * r,  # Euclidean
    "+": lambda y, x, r: y * x == 0,  # cross
    "x": lambda y, x, r: abs(y) == abs(x),  # saltire
    "*": lambda y, x, r: (y * x == 0) | (abs(y) == abs(x)),  # star
    "#": lambda y, x, r: (abs(y) == 1) | (abs(x) == 1),  # hash
    "b": lambda y, x, r: (y + x) % 2 == 1,  # checkerboard
    "d": lambda y, x, r: (y + x) % 2 == 0,  # aligned checkerboard
    "h": lambda y, x, r: abs(y - x) <= r,  # hexagonal
    "a": lambda y, x, r: (y * x == 0) | (y == x),  # asterisk
    "3": lambda y, x, r: np.where(y + x < 0, y * x == 0, y == x),  # tripod
    "g": lambda y, x, r: (r + 1 - abs(y)) * (r + 1 - abs(x)),  # Gaussian
}
_CUSTOM = re.compile(r"@(?P<digits>[\da-f]+)h?", re.ASCII)
_WEIGHTED = re.compile(r"w(?P<digits>[\da-f]+)(?:,(?P<states>[\da-f]+))?h?", re.ASCII)


def read(text: str, radius: int, states: int) -> tuple[np.ndarray, np.ndarray]:
    """Read a neighbourhood in lower case, without its N.

    Return the weights of the cells, of shape `(2 * radius + 1,) * 2`, and those of the states, of
    shape `(states,)`. A neighbour adds the product of the two to the count.
    """
    if not 1 <= radius <= MOST_RADIUS:
        raise ValueError(f"radius {radius} is out of range: it runs from 1 to {MOST_RADIUS}")
    side = 2 * radius + 1
    state_weights = (np.arange(states) == 1).astype(np.uint8)
    custom = _CUSTOM.fullmatch(text)
    weighted = _WEIGHTED.fullmatch(text)
    if text in _WEIGHT_AT:
        y, x = np.indices((side, side)) - radius
        cell_weights = _WEIGHT_AT[text](y, x, radius).astype(int)
        if text != "g":  # only the Gaussian counts the cell itself
            cell_weights[radius, radius] = 0
    elif custom:
        cell_weights = _read_bits(custom["digits"], side)
    elif weighted:
        cell_weights = _read_signed_weights(weighted["digits"], side)
        if weighted["states"]:
            state_weights = _hex_digits(weighted["states"]).astype(np.uint8)
        if len(state_weights) != states:
            raise ValueError(f"it has {states} states, but weights for {len(state_weights)}")
    elif text.endswith("l"):
        raise ValueError("triangular rules are not supported")
    else:
        known = ", ".join(f"N{letter.upper()}" for letter in (*_WEIGHT_AT, "@", "w"))
        raise ValueError(f"the neighbourhood N{text[:20].upper()} is none of {known}")
    return cell_weights, state_weights


def _hex_digits(text: str) -> np.ndarray:
    return np.array([int(digit, 16) for digit in text])


def _read_bits(text: str, side: int) -> np.ndarray:
    """A bit for each cell but the centre, in reading order."""
    cells = side * side - 1
    if 4 * len(text) != cells:
        raise ValueError(f"at this radius N@ takes {cells // 4} hex digits, not {len(text)}")
    bits = (_hex_digits(text)[:, None] >> [3, 2, 1, 0]) & 1
    return np.insert(bits, cells // 2, 0).reshape(side, side)


def _read_signed_weights(text: str, side: int) -> np.ndarray:
    """One or two hex digits for each cell in reading order. The highest bit is a minus sign."""
    cells = side * side
    if len(text) == cells:
        numbers = _hex_digits(text)
        sign_bit = 0x8
    elif len(text) == 2 * cells:
        numbers = _hex_digits(text).reshape(-1, 2) @ [16, 1]
        sign_bit = 0x80
    else:
        raise ValueError(
            f"at this radius NW takes {cells} or {2 * cells} hex digits, not {len(text)}"
        )
    return np.where(numbers < sign_bit, numbers, sign_bit - numbers).reshape(side, side)
