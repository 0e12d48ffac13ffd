"""Larger than Life and HROT: rules that count over a wide neighbourhood.

These are all Bosco's rule: R5,C0,M1,S34..58,B34..45,NM (MCell), R5,C2,S33-57,B34-45 (HROT),
5,34,45,34,58 (Kellie Evans) and r5b34t45s34t58 (Catagolue).
"""

import re

import numpy as np

from cagpu.rules.checks import checked_states
from cagpu.rules.lookups import Labels, Part, Sums, require_entries
from cagpu.rules.neighbourhoods import neighbourhood_of, shape_of
from cagpu.rules.notations import generations, weights
from cagpu.rules.update import Update

_SPELLED_SHAPES = {"moore": "M", "vonneumann": "N", "circular": "C"}
_FORM = re.compile(
    r"r(?P<radius>\d+),c(?P<states>\d+),(?:m(?P<middle>[01]),)?"
    r"s(?P<survivals>[\d.,-]*),b(?P<births>[\d.,-]*?)(?:,n(?P<shape>.+))?"
)
# Both give the radius, the range for birth and the range for survival, with the cell counted.
_EVANS = re.compile(r"()(\d+),(\d+),(\d+),(\d+),(\d+)")
_CATAGOLUE = re.compile(r"(?:g(\d+))?r(\d+)b(\d+)t(\d+)s(\d+)t(\d+)")


def has_form(text: str) -> bool:
    """Whether text in lower case begins as MCell's and HROT's notations do."""
    return bool(re.match(r"r\d+,", text))


def parse(text: str) -> Update | None:
    """Read a rule in lower case, if it has one of these forms."""
    if short := _EVANS.fullmatch(text) or _CATAGOLUE.fullmatch(text):
        text = "r{1},c{0},m1,s{4}..{5},b{2}..{3}".format(short[1] or 2, *short.groups()[1:])
    if not has_form(text):
        return None
    if not (match := _FORM.fullmatch(text)):
        raise ValueError("write R5,C0,M1,S34..58,B34..45,NM or R5,C2,S33-57,B34-45")
    radius = int(match["radius"])
    states = checked_states(max(int(match["states"]), 2))
    shape = match["shape"] or "m"
    by_cell, by_state = weights.read(shape, radius, states)
    most = int(by_cell.clip(0).sum()) * int(by_state.max())
    require_entries(states * int(abs(by_cell).sum()) * int(by_state.max()))
    births = generations.mask_of(match["births"].split(","), most)
    # Weights say for themselves whether the cell counts.
    counts_itself = match["middle"] == "1" and not shape.startswith("w")
    survivals = generations.mask_of(match["survivals"].split(","), most, less=counts_itself)
    return _by_weights(by_cell, by_state, births, survivals)


def _by_weights(
    by_cell: np.ndarray, by_state: np.ndarray, births: np.ndarray, survivals: np.ndarray
) -> Update:
    """The rule that looks up a weighted count. Below 0, no cell is born and none survives."""
    states, top = len(by_state), int(by_state.max())
    middle = (len(by_cell) // 2,) * 2
    around = by_cell.copy()
    around[middle] = 0
    plus, minus = around.clip(0), (-around).clip(0)
    # Sums cannot fall, so a weight -w adds w * (top - x): the true term, raised by w * top.
    sums = np.arange(abs(around).sum() * top + 1)
    counts = sums - minus.sum() * top + by_cell[middle] * by_state[:2, None].astype(int)
    is_born, survives = (
        mask[count.clip(0)] & (count >= 0)
        for mask, count in zip((births, survivals), counts, strict=True)
    )
    table = generations.ageing_table(is_born, survives, states)
    if not minus.any():
        return Update(2, states, Sums(neighbourhood_of(plus), by_state, table))
    row_of_centre = Part((((0, 0), len(sums)),), np.arange(states, dtype=np.uint8))
    parts = (
        Part(neighbourhood_of(plus), by_state),
        Part(neighbourhood_of(minus), top - by_state),
        row_of_centre,
    )
    nothing_unknown = Part((), np.zeros(states, np.uint8))
    return Update(2, states, Labels(parts, table.ravel(), nothing_unknown, beyond=0))


def spell(update: Update) -> str | None:
    """Write a rule, if it has this form: in the older notation where it can be, which more read."""
    found = generations.conditions(update) if update.ndim == 2 else None
    if not found or not (shape := shape_of(found[0], 2)):
        return None
    (_, births, survivals), (name, radius), states = found, shape, update.states
    letter = _SPELLED_SHAPES[name]
    born, kept = generations.ranges_of(births), generations.ranges_of(survivals)
    if len(born) == len(kept) == 1:
        lists = f"S{kept[0][0] + 1}..{kept[0][1] + 1},B{born[0][0]}..{born[0][1]}"
        return f"R{radius},C{states if states > 2 else 0},M1,{lists},N{letter}"
    lists = f"S{generations.spell_ranges(survivals, '-')},B{generations.spell_ranges(births, '-')}"
    return f"R{radius},C{states},{lists}" + (f",N{letter}" if letter != "M" else "")
