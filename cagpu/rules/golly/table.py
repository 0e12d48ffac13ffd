"""The @TABLE section of a Golly rule file: transitions with variables and symmetries."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, product

from cagpu.files import Line, LineError
from cagpu.rules.golly.matching import States, Transition, decision_levels
from cagpu.rules.simplify import by_tree
from cagpu.rules.update import MOST_STATES, Update

# The neighbours in the order in which a transition lists them: clockwise from north, or W and E.
_RINGS = {
    "vonneumann": [(-1, 0), (0, 1), (1, 0), (0, -1)],
    "moore": [(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)],
    "hexagonal": [(-1, 0), (0, 1), (1, 1), (1, 0), (0, -1), (-1, -1)],
    "onedimensional": [(0, -1), (0, 1)],
}
_SETTING = re.compile(r"(?P<key>\w+)\s*:\s*(?P<value>\w+)")
_VARIABLE = re.compile(r"var\s+(?P<name>[^\s=]+)\s*=\s*\{?(?P<members>[^{}]*)\}?", re.IGNORECASE)
_SYMMETRY = re.compile(r"none|(?:rotate(?P<turns>[23468]))?(?P<reflect>reflect(?:_horizontal)?)?")
# After variables and symmetries are written out.
MOST_TRANSITIONS = 500_000


def read_table(lines: list[Line]) -> Update:
    """Read the settings, variables and transitions."""
    table = _TableReader()
    for line in lines:
        try:
            table.read_line(line.text)
        except ValueError as error:
            raise LineError(line, str(error)) from None
    if not table.states or not table.ring:
        raise ValueError("@TABLE needs the lines n_states: and neighborhood:")
    # A cell that no line matches keeps its state.
    any_neighbours = (frozenset(range(table.states)),) * len(table.ring)
    defaults = [
        Transition((frozenset([state]), *any_neighbours), state) for state in range(table.states)
    ]
    levels = decision_levels(
        [*table.transitions, *defaults],
        table.states,
        permutable=table.symmetries_used == {"permute"},
    )
    return by_tree(2, [(0, 0), *table.ring], levels)


class _TableReader:
    """What the lines of a table have declared so far."""

    def __init__(self) -> None:
        self.states = 0
        self.ring: list[tuple[int, int]] = []
        self.symmetry = "none"  # a table may change it between transitions
        self.symmetries_used: set[str] = set()
        self.variables: dict[str, list[int]] = {}
        self.transitions: list[Transition] = []

    def read_line(self, text: str) -> None:
        """Take in a setting, a variable or a transition."""
        setting = _SETTING.fullmatch(text)
        if setting:
            self._apply_setting(setting["key"].lower(), setting["value"].lower())
            return
        if not self.states or not self.ring:
            raise ValueError("n_states: and neighborhood: must come first")
        variable = _VARIABLE.fullmatch(text)
        if variable:
            members = chain.from_iterable(map(self._states_of, _words_in(variable["members"])))
            self.variables[variable["name"]] = list(dict.fromkeys(members))
            return
        words = _words_in(text)
        # Without separators, each character is an entry.
        self._add_transitions(list(text) if len(words) == 1 else words)

    def _apply_setting(self, key: str, value: str) -> None:
        if key == "symmetries":
            self.symmetry = value
        elif self.transitions or self.variables:
            raise ValueError(f"{key} must come before the variables and transitions")
        elif key == "n_states" and value.isdecimal() and 2 <= int(value) <= MOST_STATES:
            self.states = int(value)
        elif key in ("neighborhood", "neighbourhood") and value in _RINGS:
            self.ring = _RINGS[value]
        else:
            raise ValueError(
                f"{key}:{value} is not supported. n_states runs from 2 to {MOST_STATES}, and "
                "neighborhood is vonNeumann, Moore, hexagonal or oneDimensional"
            )

    def _states_of(self, word: str) -> list[int]:
        """The states that a variable or a number stands for."""
        if word in self.variables:
            return self.variables[word]
        if not word.isdecimal() or int(word) >= self.states:
            raise ValueError(f"{word!r} is neither a variable nor a state below {self.states}")
        return [int(word)]

    def _add_transitions(self, words: list[str]) -> None:
        """Add all that one line stands for. Its words are the centre, the ring and the result."""
        if len(words) != len(self.ring) + 2:
            raise ValueError(f"a transition has {len(self.ring) + 2} entries, not {len(words)}")
        self.symmetries_used.add(self.symmetry)
        allowed = {word: frozenset(self._states_of(word)) for word in words}
        # A variable that occurs twice is bound: it has the same state in both places.
        bound = [word for word in allowed if words.count(word) > 1 and len(allowed[word]) > 1]
        if len(allowed[words[-1]]) != 1 and words[-1] not in bound:
            raise ValueError(
                f"the result {words[-1]!r} must be a state, or a variable of this line"
            )
        _check_count(len(self.transitions) + math.prod(len(allowed[word]) for word in bound))
        # Golly counts through the variables in the order of their names, the first fastest.
        bound.sort(reverse=True)
        for binding in product(*map(self._states_of, bound)):
            for word, state in zip(bound, binding, strict=True):
                allowed[word] = frozenset([state])
            centre, *ring, (result,) = (allowed[word] for word in words)
            for image in _symmetric_images(ring, self.symmetry):
                self.transitions.append(Transition((centre, *image), result))
            _check_count(len(self.transitions))


def _words_in(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _check_count(transitions: int) -> None:
    if transitions > MOST_TRANSITIONS:
        raise ValueError(f"the table stands for more than {MOST_TRANSITIONS:,} transitions")


def _symmetric_images(ring: list[States], symmetry: str) -> list[tuple[States, ...]]:
    """The distinct arrangements of the neighbours under a symmetry."""
    if symmetry == "permute":
        return list(_distinct_permutations(Counter(ring)))
    size = len(ring)
    form = _SYMMETRY.fullmatch(symmetry)
    turns = int(form["turns"] or 1) if form else 1
    if not form or size % turns:
        raise ValueError(f"symmetries:{symmetry} does not exist for this neighborhood")
    sides = [ring]
    if form["reflect"]:
        # A mirror keeps north, which comes first in every ring but the one-dimensional.
        sides.append(ring[::-1] if size == 2 else [ring[0], *reversed(ring[1:])])
    starts = range(0, size, size // turns)
    images = [(*side[start:], *side[:start]) for side in sides for start in starts]
    return list(dict.fromkeys(images))


def _distinct_permutations(unplaced: Counter[States]) -> Iterator[tuple[States, ...]]:
    """Each order of a multiset, once."""
    if not unplaced.total():
        yield ()
    for first in [member for member, count in unplaced.items() if count]:
        unplaced[first] -= 1
        for rest in _distinct_permutations(unplaced):
            yield (first, *rest)
        unplaced[first] += 1
