"""Rules as text. Each notation has a module with two functions.

`parse(text)` gives an `Update`, and `spell(update)` gives text. Both return None for what does not
have their form, so that the next notation is tried.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from cagpu.rules.notations import larger_than_life, lifelike, mapped, margolus, solid, wolfram
from cagpu.rules.update import Update

# In order of preference, where a rule has several notations.
_NOTATIONS = (lifelike, mapped, larger_than_life, solid, margolus, wolfram)


def parse(text: str) -> Update | None:
    """Read a rule without spaces. Raises ValueError if it has a notation's form but is wrong."""
    for notation in _NOTATIONS:
        is_case_sensitive = notation is mapped
        update = notation.parse(text if is_case_sensitive else text.lower())
        if update:
            return update
    return None


def parse_many(specs: Sequence[object]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Read at once those items that are canonical notations of the kinds that come in thousands.

    For each structure, yield the rising indices of its items, and the tables of their `Sums`, of
    shape `(items, states, sums)`. All else is left out, even what is wrong, and is for `parse`.
    """
    texts = [spec if isinstance(spec, str) else "" for spec in specs]
    yield from lifelike.parse_many(texts)
    yield from wolfram.parse_many(texts)


def spell(update: Update) -> str | None:
    """The canonical notation of a plain update, if it has one."""
    if not update.is_plain:
        return None
    for notation in _NOTATIONS:
        text = notation.spell(update)
        if text:
            return text
    return None
