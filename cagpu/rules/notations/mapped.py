"""MAP rules: every output of a two-state neighbourhood, in base64."""

import base64
import re

import numpy as np

from cagpu.rules.neighbourhoods import MOORE_LABEL
from cagpu.rules.notations import generations
from cagpu.rules.simplify import by_moore_label
from cagpu.rules.update import Update
from cagpu_backends.operations import Offset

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
    r"(?i:map)(?P<data>[A-Za-z0-9+/]{86}|[A-Za-z0-9+/]{22}|[A-Za-z0-9+/]{6})(?:==)?"
    r"(?:/(?P<states>\d+))?"
)


def _bit_positions(cells: tuple[Offset, ...]) -> np.ndarray:
    """Where the data holds the output for each `[centre, MOORE_LABEL]`, in shape `(2, 256)`."""
    state_at = {offset: (np.arange(256) // weight) & 1 for offset, weight in MOORE_LABEL}
    state_at[_C] = np.arange(2)[:, None]
    positions = np.zeros((2, 256), int)
    for cell in cells:
        positions = 2 * positions + state_at[cell]
    return positions


def parse(text: str) -> Update | None:
    """Read a rule, if it has this form. Letter case matters."""
    match = _FORM.fullmatch(text)
    if not match:
        if text.startswith("MAP"):
            raise ValueError("MAP takes 86, 22 or 6 base64 characters, and then perhaps /states")
        return None
    data = match["data"]
    is_two_state_hexagonal = len(data) == 22 and not match["states"]
    cells = _TWO_STATE_HEXAGONAL if is_two_state_hexagonal else _CELLS[len(data)]
    outputs = np.unpackbits(np.frombuffer(base64.b64decode(data + "=="), np.uint8))
    births, survivals = outputs[_bit_positions(cells)] == 1
    states = int(match["states"] or 2)
    return by_moore_label(generations.ageing_table(births, survivals, states))


def spell(update: Update) -> str | None:
    """Write a rule, if it has this form."""
    conditions = generations.conditions(update)
    if not conditions or conditions.neighbourhood != MOORE_LABEL:
        return None
    outputs = np.zeros(512, bool)
    outputs[_bit_positions(_CELLS[86])] = (conditions.births, conditions.survivals)
    data = base64.b64encode(np.packbits(outputs).tobytes()).decode().rstrip("=")
    states = f"/{update.states}" if update.states > 2 else ""
    return f"MAP{data}{states}"
