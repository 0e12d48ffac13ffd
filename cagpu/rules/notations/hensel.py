"""Letters for the arrangements of neighbours, up to turns and mirror images.

Hensel's letters sort eight neighbours into 51 classes. On a hexagonal grid Callahan's o, m and p,
for ortho, meta and para, sort six neighbours into 13. An arrangement is known by its label in
`neighbourhoods.MOORE_LABEL`, and a set of them is a mask of shape `(256,)`.
"""

import re
from functools import cache

import numpy as np

# For each count, the letters, each with one member of its class: an octal digit for each row from
# the top, with 4 on the left.
_MEMBERS = (
    "",
    "c400 e200",
    "a600 c500 e240 i202 k410 n401",
    "a640 c504 e250 i700 j610 k412 n604 q601 r602 y502",
    "a740 c505 e252 i606 j612 k614 n704 q641 r650 t702 w611 y605 z603",
    "a744 c652 e705 i750 j741 k615 n742 q651 r706 y616",
    "a754 c752 e745 i707 k743 n653",
    "c756 e755",
    "",
)
_COUNT_OF_LABEL = np.bitwise_count(np.arange(256))
_TERM = re.compile(r"(\d)(-?)([a-z]*)")
# One member of each hexagonal class, as places round the ring of six.
_HEXAGONAL_MEMBERS: dict[int, dict[str, tuple[int, ...]]] = {
    2: {"o": (0, 1), "m": (0, 2), "p": (0, 3)},
    3: {"o": (0, 1, 2), "m": (0, 1, 3), "p": (0, 2, 4)},
    4: {"o": (0, 1, 2, 3), "m": (0, 1, 2, 4), "p": (0, 1, 3, 4)},
}
# What N, E, SE, S, W and NW add to a label.
_HEXAGONAL_RING = np.array([2, 16, 128, 64, 8, 1])


@cache
def _classes(count: int) -> dict[str, list[int]]:
    """The labels of each letter's arrangements of `count` neighbours."""
    classes = {}
    for member in _MEMBERS[count].split():
        letter, rows = member[0], member[1:]
        cells = np.array([[(int(row) >> bit) & 1 for bit in (2, 1, 0)] for row in rows])
        images = [np.rot90(side, turns) for side in (cells, cells.T) for turns in range(4)]
        classes[letter] = [_label_of(image) for image in images]
    return classes


def _label_of(square: np.ndarray) -> int:
    without_centre = np.delete(square, 4)
    return int(without_centre @ 2 ** np.arange(8))


def _hexagonal_classes(count: int) -> dict[str, list[int]]:
    """As `_classes`, for six neighbours."""
    classes = {}
    for letter, member in _HEXAGONAL_MEMBERS.get(count, {}).items():
        places = np.array(member)
        images = [(side + turn) % 6 for side in (places, -places) for turn in range(6)]
        classes[letter] = [int(_HEXAGONAL_RING[image].sum()) for image in images]
    return classes


def parse(text: str, *, hexagonal: bool = False) -> np.ndarray:
    """The mask of the arrangements that a list such as "2-a3ce" names."""
    labels = np.arange(256)
    if hexagonal:  # the other two neighbours may be anything
        labels &= _HEXAGONAL_RING.sum()
    mask = np.zeros(256, bool)
    for digit, minus, letters in _TERM.findall(text):
        count = int(digit)
        classes = _hexagonal_classes(count) if hexagonal else _classes(count)
        unknown = set(letters) - set(classes)
        if unknown:
            known = f"the letters {''.join(classes)}" if classes else "no letters"
            raise ValueError(
                f"{digit} neighbours take {known}, and {min(unknown)!r} is none of them"
            )
        if minus and not letters:
            raise ValueError(f"'{digit}-' needs the letters to leave out")
        is_listed = np.isin(labels, [label for letter in letters for label in classes[letter]])
        if letters and not minus:
            mask |= is_listed
        else:
            mask |= (_COUNT_OF_LABEL[labels] == count) & ~is_listed
    return mask


def spell(mask: np.ndarray) -> str | None:
    """The shortest list for a mask; None if turning or mirroring changes it."""
    text = ""
    for count in np.unique(_COUNT_OF_LABEL[mask]).tolist():
        classes = _classes(count)
        kept = "".join(letter for letter, labels in classes.items() if mask[labels].all())
        left_out = "".join(letter for letter in classes if letter not in kept)
        text += str(count)
        if left_out:
            text += min(kept, f"-{left_out}", key=len)
    return text if np.array_equal(parse(text), mask) else None
