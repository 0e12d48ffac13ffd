"""Life-like and Generations rules: B3/S23, 23/3, B2/S34H, B2-a/S12, 345/2/4 and g4b2s345."""

import re

import numpy as np

from cagpu.rules.neighbourhoods import HEXAGONAL, MOORE, VON_NEUMANN
from cagpu.rules.notations import generations, hensel
from cagpu.rules.simplify import RING, by_ring
from cagpu.rules.update import Update

_NEIGHBOURHOODS = {"": MOORE, "v": VON_NEUMANN, "h": HEXAGONAL}
_LIST = r"(?:\d-?[aceijkmnopqrtwyz]*)*+"
_END = r"(?P<early>[vh]?)(?:[/_][cg]?(?P<states>\d+))?(?P<late>[vh]?)"
_FORMS = [
    re.compile(form + _END, re.ASCII)
    for form in (
        rf"b(?P<births>{_LIST})(?:[/_]?s(?P<survivals>{_LIST})|/(?!.))?",
        rf"s(?P<survivals>{_LIST})(?:[/_]?b(?P<births>{_LIST})|/(?!.))?",
        rf"/b(?P<births>{_LIST})(?P<survivals>)",
        rf"/s(?P<survivals>{_LIST})(?P<births>)",
        rf"(?P<survivals>{_LIST})[/_](?P<births>{_LIST})",
    )
]
# Catagolue puts the states first.
_STATES_FIRST = re.compile(r"g(\d+)/?([bs].*)", re.ASCII)
_TRIANGULAR = re.compile(r"b?[\dsxyz]*/[\d/sxyz]*l[eviou]?")


def parse(text: str) -> Update | None:
    """Read a rule in lower case, if it has this form."""
    if states_first := _STATES_FIRST.fullmatch(text):
        text = f"{states_first[2]}/{states_first[1]}"
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if not match:
        if _TRIANGULAR.fullmatch(text):
            raise ValueError("triangular rules are not supported")
        return None
    lists = [match["births"] or "", match["survivals"] or ""]
    suffix = match["early"] + match["late"]
    if suffix not in _NEIGHBOURHOODS:
        raise ValueError("it names two neighbourhoods")
    neighbourhood, states = _NEIGHBOURHOODS[suffix], int(match["states"] or 2)
    used = "".join(lists)
    if (most := max(filter(str.isdigit, used), default="0")) > str(len(neighbourhood)):
        raise ValueError(f"{most} is more than its {len(neighbourhood)} neighbours")
    if used.isdigit() or not used:
        births, survivals = np.array(
            [[n in each for n in "012345678"[: len(neighbourhood) + 1]] for each in lists]
        )
        return generations.by_counts(neighbourhood, births, survivals, states)
    if suffix == "v":
        raise ValueError("letters after a count are for eight neighbours or for H, not for V")
    births, survivals = (hensel.parse(each, hexagonal=suffix == "h") for each in lists)
    return by_ring(generations.ageing_table(births, survivals, states))


def spell(update: Update) -> str | None:
    """Write a rule as Golly does, if it has this form."""
    if not (found := generations.conditions(update)):
        return None
    neighbourhood, *masks = found
    suffix = next(
        (key.upper() for key, known in _NEIGHBOURHOODS.items() if neighbourhood == known), None
    )
    if suffix is not None:
        lists: list[str | None] = ["".join(map(str, mask.nonzero()[0].tolist())) for mask in masks]
    elif neighbourhood != RING or None in (lists := [hensel.spell(mask) for mask in masks]):
        return None
    text = (
        "B{}/S{}".format(*lists)
        if update.states == 2
        else "{1}/{0}/{2}".format(*lists, update.states)
    )
    return text + (suffix or "")
