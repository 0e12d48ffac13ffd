"""Rules as text. Each notation has a module that can `parse` it and `spell` it."""

from cagpu.rules.notations import larger_than_life, lifelike, mapped, margolus, solid, wolfram
from cagpu.rules.update import Update

# In order of preference, where a rule has several notations.
_NOTATIONS = (lifelike, mapped, larger_than_life, solid, margolus, wolfram)


def parse(text: str) -> Update | None:
    """Read a rule without spaces. Raises ValueError if it has a notation's form but is wrong."""
    for notation in _NOTATIONS:
        if update := notation.parse(text if notation is mapped else text.lower()):
            return update
    return None


def spell(update: Update) -> str | None:
    """The canonical notation of a plain update, if it has one."""
    if update.is_random or update.order != 1 or update.output_table is not None:
        return None
    return next(filter(None, (notation.spell(update) for notation in _NOTATIONS)), None)
