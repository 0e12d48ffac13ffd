"""Catagolue's codes for still lifes, oscillators and spaceships, such as xq4_153 for the glider.

After the underscore come strips of five rows, with z between them. A character from 0 to v is a
column of a strip, its top cell in the lowest bit. w and x are two and three empty columns, and y
with one more character is from 4 to 39 of them.
"""

import re

import numpy as np

from cagpu.patterns.pattern import from_points

FORM = re.compile(r"x[spq]\d+_[0-9a-z_]+", re.ASCII | re.IGNORECASE)
_STRIP = 5


def read(code: str) -> np.ndarray:
    """Read a code that has the `FORM`, as cells `[row, column]`."""
    prefix, _, body = code.lower().partition("_")
    if "_" in body:
        raise ValueError("codes of several states are not supported; download its RLE")
    body = re.sub("y(.)", lambda match: "0" * (4 + int(match[1], 36)), body)
    if "y" in body:
        raise ValueError("the code ends in y, so it was cut short")
    strips = body.replace("w", "00").replace("x", "000").split("z")
    points = [
        (_STRIP * number + bit, column)
        for number, strip in enumerate(strips)
        for column, character in enumerate(strip)
        for bit in range(_STRIP)
        if int(character, 32) >> bit & 1
    ]
    is_still_life = prefix.startswith("xs")  # its number is then its population
    if is_still_life and int(prefix[2:]) != len(points):
        raise ValueError(f"the code promises {prefix[2:]} cells, but has {len(points)}")
    cells, _ = from_points(np.array(points, int).reshape(-1, 2))
    return cells
