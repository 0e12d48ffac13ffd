"""Wolfram's numbers: W110, rule=679458,k=3, code=777,k=3,r=1 and outer=467,d=2."""

import re

import numpy as np

from cagpu.rules.checks import checked_states
from cagpu.rules.lookups import Sums, require_entries
from cagpu.rules.neighbourhoods import MOST_RADIUS, neighbours, shape_of
from cagpu.rules.notations import parameters
from cagpu.rules.simplify import MOST_NUMBERED, by_sums, by_table, sums_of
from cagpu.rules.update import Update

_FORM = re.compile(r"(?P<kind>w|rule=?|code=?|outer=?|)(?P<number>\d+)(?P<rest>,.*)?", re.ASCII)
_SUMMED = {"k": 2, "r": 1, "d": 1, "neighbourhood": "moore"}


def _digits(number: int, base: int, count: int) -> np.ndarray:
    require_entries(count)
    digits = np.zeros(count, np.uint8)
    for place in range(min(count, number.bit_length())):
        number, digits[place] = divmod(number, base)
    if number:
        last = base**count - 1 if count < 20 else f"{base}**{count} - 1"
        raise ValueError(f"its number runs from 0 to {last}; for other rules give k= and r=")
    return digits


def number_of(digits: np.ndarray, base: int) -> int:
    """The number with these digits, lowest first."""
    number = 0
    for digit in reversed(digits.tolist()):
        number = number * base + digit
    return number


def parse(text: str) -> Update | None:
    """Read a rule in lower case, if it has this form."""
    if not (match := _FORM.fullmatch(text)):
        return None
    kind = match["kind"].rstrip("=")
    number = int(match["number"])
    items = (match["rest"] or "").split(",")[1:]
    if kind not in ("code", "outer"):
        given = parameters.read(items, {"k": 2, "r": 1.0})
        k, width = checked_states(given["k"]), 2 * given["r"] + 1
        if not (0 < given["r"] <= MOST_RADIUS and width.is_integer()):
            raise ValueError(f"r must be 0.5, 1, 1.5, 2 and so on, not {given['r']}")
        # The rightmost cell is the lowest digit; an even width has its extra cell on the left.
        offsets = [(int(given["r"]) - place,) for place in range(int(width))]
        return by_table(1, offsets, _digits(number, k, k ** len(offsets)), k)
    given = parameters.read(items, _SUMMED)
    k = checked_states(given["k"])
    neighbourhood = neighbours(given["neighbourhood"], given["r"], given["d"])
    sums = len(neighbourhood) * (k - 1) + 1
    require_entries(k * sums)
    if kind == "outer":
        return by_sums(given["d"], neighbourhood, _digits(number, k, k * sums).reshape(sums, k).T)
    table = _digits(number, k, sums + k - 1)[np.add.outer(np.arange(k), np.arange(sums))]
    return by_sums(given["d"], neighbourhood, table)


def spell(update: Update) -> str | None:
    """Write a rule, if it has one of these forms and its number is of a readable length."""
    lookup, k = update.lookup, update.states
    if not isinstance(lookup, Sums) or len(lookup.table) != k or lookup.table.size > MOST_NUMBERED:
        return None
    radius, table = max(update.reach), lookup.table
    shape = shape_of(lookup.neighbourhood, update.ndim)
    if shape and (update.ndim, k, radius) != (1, 2, 1) and (lookup.values == np.arange(k)).all():
        rest = f"k={k},r={radius}" + (f",d={update.ndim}" if update.ndim > 1 else "")
        rest += f",neighbourhood={shape[0]}" if shape[0] != "moore" else ""
        if np.array_equal(table[1:, :-1], table[:-1, 1:]):
            return f"code={number_of(np.append(table[0], table[1:, -1]), k)},{rest}"
        return f"outer={number_of(table.T.ravel(), k)},{rest}"
    if (
        update.ndim > 1
        or len(lookup.neighbourhood) != 2 * radius
        or k ** (2 * radius + 1) > MOST_NUMBERED
    ):
        return None
    patterns = np.moveaxis(table[:, sums_of(lookup.neighbourhood, lookup.values)], 0, radius)
    number = number_of(patterns.ravel(), k)
    return f"W{number}" if (k, radius) == (2, 1) else f"rule={number},k={k},r={radius}"
