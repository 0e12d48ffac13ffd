"""Life-like rules in three dimensions, survival first: 3D4,5/5, 3D4/4/5F and 4/4/5/M."""

import re

from cagpu.rules.neighbourhoods import neighbours
from cagpu.rules.notations import generations
from cagpu.rules.update import Update

_CUBE = neighbours("moore", 1, 3)
# Neighbours across faces, edges or corners differ from the centre along one, two or three axes.
_NEIGHBOURHOODS = {"": _CUBE} | {
    letter: tuple(term for term in _CUBE if sum(map(abs, term[0])) == axes)
    for axes, letter in enumerate("fec", 1)
}
_SYNONYMS = {"m": "", "n": "f", "vn": "f"}
_FORMS = (
    re.compile(r"3d([\d.,-]*)/([\d.,-]*)(?:/(\d+))?([fecm]?)"),
    re.compile(r"([\d.,-]*)/([\d.,-]*)/(\d+)/(m|n|vn)"),
)


def parse(text: str) -> Update | None:
    """Read a rule in lower case, if it has this form."""
    if not (match := _FORMS[0].fullmatch(text) or _FORMS[1].fullmatch(text)):
        return None
    neighbourhood = _NEIGHBOURHOODS[_SYNONYMS.get(match[4], match[4])]
    survivals, births = (
        generations.mask_of(match[i].split(","), len(neighbourhood)) for i in (1, 2)
    )
    return generations.by_counts(neighbourhood, births, survivals, int(match[3] or 2))


def spell(update: Update) -> str | None:
    """Write a rule, if it has this form."""
    found = generations.conditions(update) if update.ndim == 3 else None
    for letter, neighbourhood in _NEIGHBOURHOODS.items():
        if found and found[0] == neighbourhood:
            births, survivals = (generations.spell_ranges(mask, "..") for mask in found[1:])
            states = f"/{update.states}" if update.states > 2 else ""
            return f"3D{survivals}/{births}{states}{letter.upper()}"
    return None
