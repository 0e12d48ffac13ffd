"""Larger than Life and HROT: rules that count over a wide neighbourhood.

These are all Bosco's rule: R5,C0,M1,S34..58,B34..45,NM (MCell), R5,C2,S33-57,B34-45 (HROT),
5,34,45,34,58 (Kellie Evans) and r5b34t45s34t58 (Catagolue).
"""

import re

import numpy as np

from cagpu.rules.checks import checked_states
from cagpu.rules.lookups import Labels, Part, Sums, require_entries
from cagpu.rules.neighbourhoods import name_and_radius, neighbourhood_of
from cagpu.rules.notations import generations, weights
from cagpu.rules.update import Update

_LETTERS = {"moore": "M", "vonneumann": "N", "circular": "C"}
_FORM = re.compile(
    r"r(?P<radius>\d+),c(?P<states>\d+),(?:m(?P<middle>[01]),)?"
    r"s(?P<survivals>[\d.,-]*),b(?P<births>[\d.,-]*?)(?:,n(?P<neighbourhood>.+))?"
)
# Both give the radius, the range for birth and the range for survival, with the cell counted.
_EVANS = re.compile(r"(?P<states>)(\d+),(\d+),(\d+),(\d+),(\d+)")
_CATAGOLUE = re.compile(r"(?:g(?P<states>\d+))?r(\d+)b(\d+)t(\d+)s(\d+)t(\d+)")


def has_form(text: str) -> bool:
    """Whether text in lower case begins as MCell's and HROT's notations do."""
    return bool(re.match(r"r\d+,", text))


def parse(text: str) -> Update | None:
    """Read a rule in lower case, if it has one of these forms."""
    text = _expand_short_forms(text)
    if not has_form(text):
        return None
    match = _FORM.fullmatch(text)
    if not match:
        raise ValueError("write R5,C0,M1,S34..58,B34..45,NM or R5,C2,S33-57,B34-45")
    states = checked_states(max(int(match["states"]), 2))  # C0 and C1 mean two states
    neighbourhood = match["neighbourhood"] or "m"
    cell_weights, state_weights = weights.read(neighbourhood, int(match["radius"]), states)
    heaviest_state = int(state_weights.max())
    require_entries(states * int(abs(cell_weights).sum()) * heaviest_state)
    highest_count = int(cell_weights.clip(min=0).sum()) * heaviest_state
    # Weights say for themselves whether the cell counts.
    counts_centre = match["middle"] == "1" and not neighbourhood.startswith("w")
    births = generations.parse_ranges(match["births"], highest_count)
    survivals = generations.parse_ranges(
        match["survivals"], highest_count, counts_centre=counts_centre
    )
    return _by_weights(cell_weights, state_weights, births, survivals)


def _expand_short_forms(text: str) -> str:
    """Rewrite Evans's or Catagolue's notation as MCell's. Other text stays as it is."""
    match = _EVANS.fullmatch(text) or _CATAGOLUE.fullmatch(text)
    if not match:
        return text
    states, radius, birth_low, birth_high, survival_low, survival_high = match.groups()
    ranges = f"s{survival_low}..{survival_high},b{birth_low}..{birth_high}"
    return f"r{radius},c{states or 2},m1,{ranges}"


def _by_weights(
    cell_weights: np.ndarray, state_weights: np.ndarray, births: np.ndarray, survivals: np.ndarray
) -> Update:
    """The rule that looks up a weighted count. Below 0, no cell is born and none survives."""
    states = len(state_weights)
    heaviest_state = int(state_weights.max())
    centre = (len(cell_weights) // 2,) * 2
    around = cell_weights.copy()
    around[centre] = 0
    positive = around.clip(min=0)
    negative = (-around).clip(min=0)

    # A program's sums are unsigned. So a weight -w adds w * (heaviest_state - x) in place of
    # -w * x, which raises every sum by the same bias, and the table takes that off again.
    bias = negative.sum() * heaviest_state
    sums = np.arange(abs(around).sum() * heaviest_state + 1)
    counts_if_dead = sums - bias + cell_weights[centre] * int(state_weights[0])
    counts_if_alive = sums - bias + cell_weights[centre] * int(state_weights[1])
    is_born = births[counts_if_dead.clip(min=0)] & (counts_if_dead >= 0)
    survives = survivals[counts_if_alive.clip(min=0)] & (counts_if_alive >= 0)
    table = generations.ageing_table(is_born, survives, states)
    if not negative.any():
        return Update(2, states, Sums(neighbourhood_of(positive), state_weights, table))

    # `Labels` has a flat table, so the centre's state adds the start of its row.
    row_start = Part(neighbourhood=(((0, 0), len(sums)),), values=np.arange(states, dtype=np.uint8))
    parts = (
        Part(neighbourhood_of(positive), state_weights),
        Part(neighbourhood_of(negative), heaviest_state - state_weights),
        row_start,
    )
    nothing = Part(neighbourhood=(), values=np.zeros(states, np.uint8))
    return Update(2, states, Labels(parts, table.ravel(), unknown=nothing, fallback=0))


def spell(update: Update) -> str | None:
    """Write a rule, if it has this form: in MCell's notation where it can be, which more read."""
    conditions = generations.conditions(update) if update.ndim == 2 else None
    if not conditions:
        return None
    usual = name_and_radius(conditions.neighbourhood, ndim=2)
    if not usual:
        return None
    name, radius = usual
    birth_ranges = generations.ranges_of(conditions.births)
    survival_ranges = generations.ranges_of(conditions.survivals)
    if len(birth_ranges) == len(survival_ranges) == 1:
        birth_low, birth_high = birth_ranges[0]
        survival_low, survival_high = survival_ranges[0]
        states = update.states if update.states > 2 else 0
        # M1 counts the cell itself, which is alive where survival is in question.
        ranges = f"S{survival_low + 1}..{survival_high + 1},B{birth_low}..{birth_high}"
        return f"R{radius},C{states},M1,{ranges},N{_LETTERS[name]}"
    survivals = generations.spell_ranges(conditions.survivals, dash="-")
    births = generations.spell_ranges(conditions.births, dash="-")
    ending = "" if name == "moore" else f",N{_LETTERS[name]}"
    return f"R{radius},C{update.states},S{survivals},B{births}{ending}"
