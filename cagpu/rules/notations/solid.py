"""Life-like rules in three dimensions, survival first: 3D4,5/5, 3D4/4/5F and 4/4/5/M."""

import re

from cagpu.rules.neighbourhoods import counting, neighbours
from cagpu.rules.notations import generations
from cagpu.rules.update import Update

_CUBE = neighbours("moore", 1, 3)
# Neighbours across faces, edges or corners differ from the centre along one, two or three axes.
_NEIGHBOURHOODS = {"": _CUBE} | {
    letter: counting(offset for offset, _ in _CUBE if sum(map(abs, offset)) == axes)
    for letter, axes in (("f", 1), ("e", 2), ("c", 3))
}
_SYNONYMS = {"m": "", "n": "f", "vn": "f"}
_LISTS = r"(?P<survivals>[\d.,-]*)/(?P<births>[\d.,-]*)"
_WITH_PREFIX = re.compile(rf"3d{_LISTS}(?:/(?P<states>\d+))?(?P<letter>[fecm]?)")
_WITHOUT_PREFIX = re.compile(rf"{_LISTS}/(?P<states>\d+)/(?P<letter>m|n|vn)")


def parse(text: str) -> Update | None:
    """Read a rule in lower case, if it has this form."""
    match = _WITH_PREFIX.fullmatch(text) or _WITHOUT_PREFIX.fullmatch(text)
    if not match:
        return None
    letter = _SYNONYMS.get(match["letter"], match["letter"])
    neighbourhood = _NEIGHBOURHOODS[letter]
    survivals = generations.parse_ranges(match["survivals"], len(neighbourhood))
    births = generations.parse_ranges(match["births"], len(neighbourhood))
    return generations.by_counts(neighbourhood, births, survivals, int(match["states"] or 2))


def spell(update: Update) -> str | None:
    """Write a rule, if it has this form."""
    conditions = generations.conditions(update) if update.ndim == 3 else None
    if not conditions:
        return None
    for letter, neighbourhood in _NEIGHBOURHOODS.items():
        if conditions.neighbourhood == neighbourhood:
            survivals = generations.spell_ranges(conditions.survivals, dash="..")
            births = generations.spell_ranges(conditions.births, dash="..")
            states = f"/{update.states}" if update.states > 2 else ""
            return f"3D{survivals}/{births}{states}{letter.upper()}"
    return None
