"""MAP rules: every output of a two-state neighbourhood, in base64."""

import base64
import re
from typing import Any

import numpy as np

from cagpu.rules.notations import generations
from cagpu.rules.simplify import RING, by_ring
from cagpu.rules.update import Update

_NW, _N, _NE, _W, _C, _E, _SW, _S, _SE = ((row, col) for row in (-1, 0, 1) for col in (-1, 0, 1))
# By the number of characters, the cells from the highest bit of an index down.
_CELLS = {
    86: (_NW, _N, _NE, _W, _C, _E, _SW, _S, _SE),
    22: (_NW, _N, _W, _C, _E, _S, _SE),
    6: (_N, _W, _C, _E, _S),
}
# Golly reads the 22 characters of a hexagonal rule in another order if no /states follow.
_TWO_STATE_HEXAGONAL = (_S, _SE, _W, _C, _E, _NW, _N)
_FORM = re.compile(
    r"(?i:map)([A-Za-z0-9+/]{86}|[A-Za-z0-9+/]{22}|[A-Za-z0-9+/]{6})(?:==)?(?:/(\d+))?"
)


def _indices(cells: tuple[tuple[int, int], ...]) -> Any:
    """The index of each `[centre, label in RING]`."""
    states = {offset: np.arange(256) // weight & 1 for offset, weight in RING}
    states[_C] = np.arange(2)[:, None]
    return sum(states[cell] << bit for bit, cell in enumerate(reversed(cells)))


def parse(text: str) -> Update | None:
    """Read a rule, if it has this form. Letter case matters."""
    if not (match := _FORM.fullmatch(text)):
        if text.startswith("MAP"):
            raise ValueError("MAP takes 86, 22 or 6 base64 characters, and then perhaps /states")
        return None
    outputs = np.unpackbits(np.frombuffer(base64.b64decode(match[1] + "=="), np.uint8))
    cells = _TWO_STATE_HEXAGONAL if len(match[1]) == 22 and not match[2] else _CELLS[len(match[1])]
    births, survivals = outputs[_indices(cells)] == 1
    return by_ring(generations.ageing_table(births, survivals, int(match[2] or 2)))


def spell(update: Update) -> str | None:
    """Write a rule, if it has this form."""
    if not (found := generations.conditions(update)) or found[0] != RING:
        return None
    outputs = np.zeros(512, bool)
    outputs[_indices(_CELLS[86])] = found[1:]
    text = base64.b64encode(np.packbits(outputs).tobytes()).decode().rstrip("=")
    return f"MAP{text}" + (f"/{update.states}" if update.states > 2 else "")
