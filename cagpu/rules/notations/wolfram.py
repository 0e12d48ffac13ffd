"""Wolfram's numbers: W110, rule=679458,k=3, code=777,k=3,r=1 and outer=467,d=2.

The digits of the number, in base `k`, are the entries of a table. A `rule` has one for each
pattern, a totalistic `code` for each sum with the centre, and an `outer` totalistic code for each
centre and sum of its neighbours. `k` is the number of states, `r` the radius, `d` the dimension.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from cagpu.rules.checks import checked_states
from cagpu.rules.lookups import Sums, require_entries
from cagpu.rules.neighbourhoods import MOST_RADIUS, name_and_radius, neighbours
from cagpu.rules.notations import parameters
from cagpu.rules.simplify import MOST_NUMBERED, by_sums, by_table, has_wolfram_number, sums_of
from cagpu.rules.update import Update

_FORM = re.compile(r"(?P<kind>w|rule=?|code=?|outer=?|)(?P<number>\d+)(?P<rest>,.*)?", re.ASCII)
# Codes of two states or one dimension may have another notation, depending on their number.
_CANONICAL_CODE = re.compile(
    r"code=(?P<number>0|[1-9]\d{0,999})(?P<settings>,k=[3-9],r=\d,d=[23](?:,neighbourhood=\w+)?)",
    re.ASCII,
)


def _digits_of(number: int, base: int, count: int) -> np.ndarray:
    """The `count` digits of a number, lowest first."""
    require_entries(count)
    digits = np.zeros(count, np.uint8)
    for place in range(min(count, number.bit_length())):
        number, digits[place] = divmod(number, base)
    if number:
        highest = base**count - 1 if count < 20 else f"{base}**{count} - 1"
        raise ValueError(f"its number runs from 0 to {highest}; for other rules give k= and r=")
    return digits


def number_of(digits: np.ndarray, base: int) -> int:
    """The number with these digits, lowest first."""
    number = 0
    for digit in reversed(digits.tolist()):
        number = number * base + digit
    return number


def parse(text: str) -> Update | None:
    """Read a rule in lower case, if it has this form."""
    match = _FORM.fullmatch(text)
    if not match:
        return None
    kind = match["kind"].rstrip("=")
    number = int(match["number"])
    items = (match["rest"] or "").split(",")[1:]
    if kind in ("code", "outer"):
        return _by_code(number, items, is_outer=kind == "outer")
    return _by_rule_number(number, items)


def _by_rule_number(number: int, items: list[str]) -> Update:
    given = parameters.read(items, defaults={"k": 2, "r": 1.0})
    states = checked_states(given["k"])
    radius = given["r"]
    width = 2 * radius + 1
    if not (0 < radius <= MOST_RADIUS and width.is_integer()):
        raise ValueError(f"r must be 0.5, 1, 1.5, 2 and so on, not {radius}")
    # The rightmost cell is the lowest digit; an even width has its extra cell on the left.
    offsets = [(int(radius) - place,) for place in range(int(width))]
    table = _digits_of(number, base=states, count=states ** len(offsets))
    return by_table(1, offsets, table, states)


def _by_code(number: int, items: list[str], *, is_outer: bool) -> Update:
    given = parameters.read(items, defaults={"k": 2, "r": 1, "d": 1, "neighbourhood": "moore"})
    states = checked_states(given["k"])
    neighbourhood = neighbours(given["neighbourhood"], radius=given["r"], ndim=given["d"])
    sums = len(neighbourhood) * (states - 1) + 1
    require_entries(states * sums)
    if is_outer:
        table = _digits_of(number, base=states, count=states * sums).reshape(sums, states).T
    else:
        by_total = _digits_of(number, base=states, count=sums + states - 1)
        table = _by_centre_and_sum(by_total, states)
    return by_sums(given["d"], neighbourhood, table)


def _by_centre_and_sum(by_total: np.ndarray, states: int) -> np.ndarray:
    """Turn `[..., sum with the centre]` into `[..., centre, sum of its neighbours]`."""
    sums = by_total.shape[-1] - states + 1
    return by_total[..., np.add.outer(np.arange(states), np.arange(sums))]


def parse_many(texts: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Read canonical totalistic codes of three states or more, as `notations.parse_many` does."""
    by_settings: dict[str, dict[int, int]] = defaultdict(dict)
    for index, match in enumerate(map(_CANONICAL_CODE.fullmatch, texts)):
        if match:
            by_settings[match["settings"]][index] = int(match["number"])
    for settings, number_at in by_settings.items():
        shape = _table_shape(settings)
        if not shape:
            continue
        states, sums = shape
        numbers = np.array(list(number_at.values()), object)  # they may pass 64 bits
        by_total = np.empty((len(numbers), sums + states - 1), np.uint8)
        for digits in by_total.T:
            digits[:] = numbers % states
            numbers //= states
        is_in_range = numbers == 0
        if is_in_range.any():
            indices = np.array(list(number_at))
            yield indices[is_in_range], _by_centre_and_sum(by_total[is_in_range], states)


def _table_shape(settings: str) -> tuple[int, ...] | None:
    """That of the codes which end in such as ",k=3,r=1,d=2"; None unless `spell` writes that."""
    text = f"code=0{settings}"
    try:
        update = parse(text)
    except ValueError:
        return None
    if update and isinstance(update.lookup, Sums) and spell(update) == text:
        return update.lookup.table.shape
    return None


def spell(update: Update) -> str | None:
    """Write a rule, if it has one of these forms and its number is of a readable length."""
    lookup = update.lookup
    if not isinstance(lookup, Sums):
        return None
    if len(lookup.table) != update.states or lookup.table.size > MOST_NUMBERED:
        return None
    return _spell_code(update, lookup) or _spell_rule_number(update, lookup)


def _spell_code(update: Update, lookup: Sums) -> str | None:
    """Write a totalistic or outer totalistic rule, unless it is an elementary one."""
    usual = name_and_radius(lookup.neighbourhood, update.ndim)
    if not usual:
        return None
    name, radius = usual
    states = update.states
    is_elementary = (update.ndim, states, radius) == (1, 2, 1)
    if is_elementary or (lookup.values != np.arange(states)).any():
        return None
    settings = f"k={states},r={radius}"
    if update.ndim > 1:
        settings += f",d={update.ndim}"
    if name != "moore":
        settings += f",neighbourhood={name}"
    table = lookup.table
    # The centre counts as any other cell if each row is the one above, moved one to the left.
    is_totalistic = np.array_equal(table[1:, :-1], table[:-1, 1:])
    if is_totalistic:
        by_total = np.append(table[0], table[1:, -1])
        return f"code={number_of(by_total, states)},{settings}"
    return f"outer={number_of(table.T.ravel(), states)},{settings}"


def _spell_rule_number(update: Update, lookup: Sums) -> str | None:
    """Write a 1-D rule that reads every cell within its radius."""
    states = update.states
    radius = max(update.reach)
    reads_every_cell = len(lookup.neighbourhood) == 2 * radius
    if not reads_every_cell or not has_wolfram_number(update.ndim, states, radius):
        return None
    centre_first = lookup.table[:, sums_of(lookup.neighbourhood, lookup.values)]
    left_to_right = np.moveaxis(centre_first, 0, radius)
    number = number_of(left_to_right.ravel(), states)
    return f"W{number}" if (states, radius) == (2, 1) else f"rule={number},k={states},r={radius}"
