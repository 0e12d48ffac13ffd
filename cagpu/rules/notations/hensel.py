"""Letters for the arrangements of neighbours, up to turns and mirror images.

Hensel's letters sort eight neighbours into 51 classes. On a hexagonal grid Callahan's o, m and p,
for ortho, meta and para, sort six neighbours into 13.
"""

import re
from functools import cache

import numpy as np

# One member of each class, as an octal digit for each row from the top, with 4 on the left.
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
_COUNTS = np.bitwise_count(np.arange(256))
# One member of each hexagonal class, as places round the ring of six.
_HEXAGONAL_MEMBERS: dict[int, dict[str, tuple[int, ...]]] = {
    2: {"o": (0, 1), "m": (0, 2), "p": (0, 3)},
    3: {"o": (0, 1, 2), "m": (0, 1, 3), "p": (0, 2, 4)},
    4: {"o": (0, 1, 2, 3), "m": (0, 1, 2, 4), "p": (0, 1, 3, 4)},
}
# What N, E, SE, S, W and NW add to a label in `simplify.RING`.
_HEXAGONAL_RING = np.array([2, 16, 128, 64, 8, 1])


@cache
def _classes(count: int) -> dict[str, list[int]]:
    """The labels, in `simplify.RING`, of each letter's arrangements."""
    classes = {}
    for member in _MEMBERS[count].split():
        cells = np.array([[int(row) >> bit & 1 for bit in (2, 1, 0)] for row in member[1:]])
        images = [np.rot90(side, turns) for side in (cells, cells.T) for turns in range(4)]
        classes[member[0]] = [int(np.delete(image, 4) @ 2 ** np.arange(8)) for image in images]
    return classes


def _hexagonal_classes(count: int) -> dict[str, list[int]]:
    """As `_classes`, for six neighbours."""
    return {
        letter: [
            int(_HEXAGONAL_RING[(side * np.array(places) + turn) % 6].sum())
            for side in (1, -1)
            for turn in range(6)
        ]
        for letter, places in _HEXAGONAL_MEMBERS.get(count, {}).items()
    }


def parse(text: str, *, hexagonal: bool = False) -> np.ndarray:
    """Mark the labels in `simplify.RING` that a list such as "2-a3ce" names."""
    labels = np.arange(256) & _HEXAGONAL_RING.sum() if hexagonal else np.arange(256)
    mask = np.zeros(256, bool)
    for digit, minus, letters in re.findall(r"(\d)(-?)([a-z]*)", text):
        classes = (_hexagonal_classes if hexagonal else _classes)(int(digit))
        if unknown := set(letters) - set(classes):
            known = f"the letters {''.join(classes)}" if classes else "no letters"
            raise ValueError(
                f"{digit} neighbours take {known}, and {min(unknown)!r} is none of them"
            )
        if minus and not letters:
            raise ValueError(f"'{digit}-' needs the letters to leave out")
        named = np.isin(labels, [label for letter in letters for label in classes[letter]])
        mask |= named if letters and not minus else (int(digit) == _COUNTS[labels]) & ~named
    return mask


def spell(mask: np.ndarray) -> str | None:
    """The shortest list for a mask; None if turning or mirroring changes it."""
    text = ""
    for count in np.unique(_COUNTS[mask]).tolist():
        kept = "".join(letter for letter, labels in _classes(count).items() if mask[labels].all())
        left = "".join(letter for letter in _classes(count) if letter not in kept)
        text += f"{count}{min(kept, '-' + left, key=len) if left else ''}"
    return text if np.array_equal(parse(text), mask) else None
