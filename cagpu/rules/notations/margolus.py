"""Margolus block rules as MCell writes them: MS,D0;8;4;3;2;5;9;7;1;6;10;11;12;13;14;15."""

import numpy as np

from cagpu.rules.lookups import Blocks
from cagpu.rules.update import Update

# The corners of a block are numbered NW 0, NE 1, SW 2 and SE 3, and each is that bit of the block.
# XOR with one of these leads from a corner to another.
_IN_ROW, _IN_COLUMN, _OPPOSITE = 1, 2, 3


def by_blocks(replacements: np.ndarray) -> Update:
    """The rule that replaces block `n` (NW 1, NE 2, SW 4, SE 8) by `replacements[n]`."""
    is_lower, is_right, opposite, in_column, in_row, cell = np.indices((2,) * 6)
    corner = 2 * is_lower + is_right
    block = (
        (cell << corner)
        | (in_row << (corner ^ _IN_ROW))
        | (in_column << (corner ^ _IN_COLUMN))
        | (opposite << (corner ^ _OPPOSITE))
    )
    table = (replacements[block] >> corner) & 1
    return Update(2, 2, Blocks(table.astype(np.uint8)))


def replacements_of(blocks: Blocks) -> np.ndarray:
    """Undo `by_blocks`: what each of the 16 blocks becomes."""
    state_at = [(np.arange(16) >> corner) & 1 for corner in range(4)]
    replacements = np.zeros(16, np.uint8)
    for corner in range(4):
        is_lower, is_right = divmod(corner, 2)
        others = [state_at[corner ^ move] for move in (_OPPOSITE, _IN_COLUMN, _IN_ROW)]
        replacements |= blocks.table[is_lower, is_right, *others, state_at[corner]] << corner
    return replacements


def parse(text: str) -> Update | None:
    """Read a rule in lower case, if it has this form."""
    if not text.startswith("ms,d"):
        return None
    entries = text.removeprefix("ms,d").rstrip(";").split(";")
    if len(entries) != 16 or not all(entry.isdecimal() and int(entry) < 16 for entry in entries):
        raise ValueError("MS,D takes 16 numbers from 0 to 15, separated by semicolons")
    return by_blocks(np.array([int(entry) for entry in entries]))


def spell(update: Update) -> str | None:
    """Write a rule, if it has this form."""
    if not isinstance(update.lookup, Blocks):
        return None
    return "MS,D" + ";".join(map(str, replacements_of(update.lookup)))
