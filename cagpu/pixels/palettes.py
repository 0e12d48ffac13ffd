"""The colours of states: the standard ones, a rule's own, or a user's choice."""

import colorsys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from cagpu.rules.rule import Rule
from cagpu.rules.update import MOST_STATES

# Black and white, then Okabe and Ito's colours, which colour-blind readers can tell apart.
_FIRST = (0x000000, 0xFFFFFF, 0x56B4E9, 0xE69F00, 0x009E73, 0xCC79A7, 0x0072B2, 0xD55E00, 0xF0E442)
_GOLDEN = 0.6180339887
# A colour map whose ends differ by less than this, in each of red, green and blue, is a cycle.
_ALIKE = 0.12


@cache
def _standard() -> np.ndarray:
    """After the first, each hue is far from the last ones, and lightness cycles as a second cue."""
    rest = (
        colorsys.hls_to_rgb(n * _GOLDEN % 1, (0.35, 0.75, 0.55)[n % 3], 0.65)
        for n in range(256 - len(_FIRST))
    )
    first = (tuple(code.to_bytes(3)) for code in _FIRST)
    return np.array([*first, *([round(255 * x) for x in rgb] for rgb in rest)], np.uint8)


def palette(rule: Rule | None = None) -> np.ndarray:
    """The `(256, 3)` colours of the states, with those of a Golly rule file where it gives them."""
    colours = _standard().copy()
    for state, colour in rule.colours if rule else ():
        colours[state] = colour
    return colours


def colours_of(choice: Any, rule: Rule | None, count_states: Callable[[], int]) -> np.ndarray:
    """The `(256, 3)` colours for a user's `palette=`. States that it leaves out keep their own.

    `count_states` is called only if a colour map has to be spread over the states in the data.
    """
    colours = palette(rule)
    if choice is not None:
        listed = listed_colours(choice, rule, count_states)
        colours[: len(listed)] = listed
    return colours


def listed_colours(
    choice: Any, rule: Rule | None, count_states: Callable[[], int] | None = None
) -> np.ndarray:
    """The `(states, 3)` colours of a list, a Rule, or a colour map such as "magma:14"."""
    if isinstance(choice, Rule):
        return palette(choice)
    import matplotlib as mpl

    if not isinstance(choice, str | mpl.colors.Colormap):
        is_bytes = any(not isinstance(each, str) and max(each) > 1 for each in choice)
        choice = [np.divide(c, 255) if is_bytes and not isinstance(c, str) else c for c in choice]
        return _as_bytes(mpl.colors.to_rgba_array(choice)[:MOST_STATES])
    name, _, count = choice.partition(":") if isinstance(choice, str) else (None, "", "")
    if count.isdecimal():
        states = int(count)
    elif rule and not count:
        states = rule.states
    else:
        states = count_states() if count_states and not count else 0
    if (name is not None and name not in mpl.colormaps) or not 1 <= states <= MOST_STATES:
        raise ValueError(
            f"palette is {choice!r}; give a list of colours, a Rule, or the name of a matplotlib "
            f"colour map, perhaps with up to {MOST_STATES} states, as in 'magma:14'."
        )
    return _spread(choice if name is None else mpl.colormaps[name], states)


def _spread(colour_map: Any, states: int) -> np.ndarray:
    """Distinct colours, evenly spaced along a colour map."""
    if states > colour_map.N:
        raise ValueError(
            f"The colour map {colour_map.name!r} has {colour_map.N} colours, too few for {states} "
            "states. Choose another, such as 'turbo'."
        )
    is_cycle = np.abs(np.subtract(colour_map(0.0), colour_map(1.0))).max() < _ALIKE
    colours = _as_bytes(colour_map(np.linspace(0, 1, states, endpoint=not is_cycle)))
    # Rounding to bytes can merge neighbours. The least change of blue parts them again.
    taken = set()
    for colour in colours:
        red, green, blue = colour.tolist()
        free = (each for each in range(256) if (red, green, each) not in taken)
        colour[2] = min(free, key=lambda each: abs(each - blue))
        taken.add(tuple(colour.tolist()))
    return colours


def _as_bytes(rgba: np.ndarray) -> np.ndarray:
    return np.rint(255 * rgba[:, :3]).astype(np.uint8)
