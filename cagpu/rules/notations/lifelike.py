"""Life-like and Generations rules: B3/S23, 23/3, B2/S34H, B2-a/S12, 345/2/4 and g4b2s345."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from cagpu.rules.neighbourhoods import HEXAGONAL, MOORE, MOORE_LABEL, VON_NEUMANN
from cagpu.rules.notations import generations, hensel
from cagpu.rules.simplify import by_moore_label
from cagpu.rules.update import Update

_NEIGHBOURHOODS = {"": MOORE, "v": VON_NEUMANN, "h": HEXAGONAL}
# Counts, each perhaps with Hensel's letters.
_LIST = r"(?:\d-?[aceijkmnopqrtwyz]*)*+"
# The neighbourhood's letter may come before or after the number of states.
_END = r"(?P<early>[vh]?)(?:[/_][cg]?(?P<states>\d+))?(?P<late>[vh]?)"
_FORMS = [
    re.compile(form + _END, re.ASCII)
    for form in (
        rf"b(?P<births>{_LIST})(?:[/_]?s(?P<survivals>{_LIST})|/(?!.))?",  # B3/S23
        rf"s(?P<survivals>{_LIST})(?:[/_]?b(?P<births>{_LIST})|/(?!.))?",  # S23/B3
        rf"/b(?P<births>{_LIST})(?P<survivals>)",  # /B2
        rf"/s(?P<survivals>{_LIST})(?P<births>)",  # /S23
        rf"(?P<survivals>{_LIST})[/_](?P<births>{_LIST})",  # 23/3
    )
]
# Catagolue puts the states first.
_STATES_FIRST = re.compile(r"g(?P<states>\d+)/?(?P<lists>[bs].*)", re.ASCII)
_TRIANGULAR = re.compile(r"b?[\dsxyz]*/[\d/sxyz]*l[eviou]?")

COUNT_LISTS = ["".join(str(n) for n in range(9) if bits >> n & 1) for bits in range(512)]
"""Every list of counts, at the index whose bit `n` is set if it has the count `n`."""
_BITS_OF_LIST = {counts: bits for bits, counts in enumerate(COUNT_LISTS)}
_RISING = "0?1?2?3?4?5?6?7?8?"
# What `spell` writes for counts of eight neighbours, with fewer than 100 states.
_CANONICAL_FORMS = [
    re.compile(rf"B(?P<births>{_RISING})/S(?P<survivals>{_RISING})(?P<states>)"),
    re.compile(rf"(?P<survivals>{_RISING})/(?P<births>{_RISING})/(?P<states>[3-9]|[1-9][0-9])"),
]


def parse(text: str) -> Update | None:
    """Read a rule in lower case, if it has this form."""
    match = _match_form(text)
    if not match:
        return None
    births = match["births"] or ""
    survivals = match["survivals"] or ""
    states = int(match["states"] or 2)
    letter = match["early"] + match["late"]
    if letter not in _NEIGHBOURHOODS:
        raise ValueError("it names two neighbourhoods")
    neighbourhood = _NEIGHBOURHOODS[letter]
    size = len(neighbourhood)
    both = births + survivals
    highest = max((int(character) for character in both if character.isdigit()), default=0)
    if highest > size:
        raise ValueError(f"{highest} is more than its {size} neighbours")

    is_totalistic = both.isdigit() or not both
    if is_totalistic:
        is_born = _parse_counts(births, size)
        survives = _parse_counts(survivals, size)
        return generations.by_counts(neighbourhood, is_born, survives, states)
    if letter == "v":
        raise ValueError("letters after a count are for eight neighbours or for H, not for V")
    is_born = hensel.parse(births, hexagonal=letter == "h")
    survives = hensel.parse(survivals, hexagonal=letter == "h")
    return by_moore_label(generations.ageing_table(is_born, survives, states))


def parse_many(texts: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Read the canonical notations that count eight neighbours, as `notations.parse_many` does."""
    for form in _CANONICAL_FORMS:
        by_states: dict[str, list[int]] = defaultdict(list)
        for index, match in enumerate(map(form.fullmatch, texts)):
            if match:
                births, survivals, states = match.group("births", "survivals", "states")
                by_states[states] += index, _BITS_OF_LIST[births], _BITS_OF_LIST[survivals]
        for states, numbers in by_states.items():
            indices, birth_bits, survival_bits = np.array(numbers).reshape(-1, 3).T
            masks = (np.arange(512)[:, None] >> np.arange(9) & 1).astype(bool)
            is_born = masks[birth_bits]
            survives = masks[survival_bits]
            yield indices, generations.ageing_table(is_born, survives, int(states or 2))


def spell(update: Update) -> str | None:
    """Write a rule as Golly does, if it has this form."""
    conditions = generations.conditions(update)
    if not conditions:
        return None
    for letter, neighbourhood in _NEIGHBOURHOODS.items():
        if conditions.neighbourhood == neighbourhood:
            birth_counts = _spell_counts(conditions.births)
            survival_counts = _spell_counts(conditions.survivals)
            return _join_lists(birth_counts, survival_counts, update.states) + letter.upper()
    if conditions.neighbourhood == MOORE_LABEL:
        births = hensel.spell(conditions.births)
        survivals = hensel.spell(conditions.survivals)
        if births is not None and survivals is not None:
            return _join_lists(births, survivals, update.states)
    return None


def _match_form(text: str) -> re.Match[str] | None:
    states_first = _STATES_FIRST.fullmatch(text)
    if states_first:
        text = f"{states_first['lists']}/{states_first['states']}"
    for form in _FORMS:
        match = form.fullmatch(text)
        if match:
            return match
    if _TRIANGULAR.fullmatch(text):
        raise ValueError("triangular rules are not supported")
    return None


def _parse_counts(digits: str, most: int) -> np.ndarray:
    """Turn digits such as "23" into a mask over the counts from 0 to `most`."""
    return np.array([digit in digits for digit in "012345678"[: most + 1]])


def _spell_counts(mask: np.ndarray) -> str:
    return "".join(map(str, mask.nonzero()[0].tolist()))


def _join_lists(births: str, survivals: str, states: int) -> str:
    return f"B{births}/S{survivals}" if states == 2 else f"{survivals}/{births}/{states}"
