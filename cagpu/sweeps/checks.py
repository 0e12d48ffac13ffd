"""Check the rules and the starts of a sweep."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from typing import Any, NamedTuple, cast

import numpy as np

from cagpu.arrays import as_cells, as_shape, to_numpy
from cagpu.evolution.arguments import is_list_of_rules
from cagpu.patterns.pattern import Pattern
from cagpu.patterns.reading import read_pattern
from cagpu.rules import notations
from cagpu.rules.resolve import rule
from cagpu.rules.rule import Rule
from cagpu_backends.dispatch import backend_of

# An iterator may never end, and has to be listed to be counted.
_MOST_UNCOUNTED = 10_000_000


@dataclass(frozen=True)
class Soup:
    """A start for a sweep: a small soup, of the row's density and seed, on an empty grid.

    Parameters
    ----------
    shape : int or tuple of int
        That of the soup, which lies in the middle of the grid.
    """

    shape: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", as_shape(self.shape))


Start = Soup | Pattern | None
"""None stands for a soup that fills the grid."""


class CheckedRules(NamedTuple):
    labels: np.ndarray
    """What the table calls each rule."""
    rules: list[Rule | str]
    """Each as text if that says all, since text is small to keep and to send."""
    is_slow: bool
    """Whether any takes far longer than a small circuit."""


def countable(name: str, values: Any) -> Any:
    """Something with a length, which is not run through if it has one already."""
    if not np.iterable(values) or isinstance(values, str):
        return [values]
    try:
        len(cast(Sized, values))
    except (TypeError, OverflowError):
        values = list(islice(values, _MOST_UNCOUNTED + 1))
        if len(values) > _MOST_UNCOUNTED:
            raise ValueError(
                f"{name} has more than {_MOST_UNCOUNTED:,} items. Split the sweep."
            ) from None
    return values


def checked_rules(rules: Any, shapes: list[tuple[int, ...]]) -> CheckedRules:
    """Resolve one rule, a list, or a mapping from labels. Each must fit all the shapes."""
    if isinstance(rules, Mapping):
        specs = list(rules.values())
    else:
        specs = list(rules) if is_list_of_rules(rules) else [rules]
    # Canonical notations are their own labels, and the first of a structure speaks for the others.
    needs_reading = np.ones(len(specs), bool)
    for indices, _ in notations.parse_many(specs):
        needs_reading[indices[1:]] = False
    labels = specs.copy()
    kept = specs.copy()
    is_slow = False
    for number in np.flatnonzero(needs_reading).tolist():
        found = rule(specs[number])
        for shape in shapes:
            if len(shape) != found.ndim:
                raise ValueError(f"{found} is {found.ndim}-D, but the shape is {shape}.")
        text = notations.spell(found.update)
        labels[number] = text or found.notation or f"rule {number}"
        kept[number] = text or found
        is_large_table = not text and len(found.offsets) > 3
        is_slow |= found.is_random or is_large_table or max(found.reach) > 3
    if isinstance(rules, Mapping):
        labels = list(map(str, rules))
    return CheckedRules(np.array(labels, object), kept, is_slow)


def checked_starts(start: Any, shapes: list[tuple[int, ...]]) -> dict[str, Start]:
    """Label and read one start, a list, or a mapping from labels. Each must fit all the shapes."""
    if start is None:
        return {"": None}
    if isinstance(start, Mapping):
        return {str(label): _checked_start(each, shapes) for label, each in start.items()}
    starts = start if _is_list_of_starts(start, len(shapes[0])) else [start]
    return {
        str(each if isinstance(each, str | PathLike) else number): _checked_start(each, shapes)
        for number, each in enumerate(starts)
    }


def _is_list_of_starts(start: Any, ndim: int) -> bool:
    """Nested lists may also be the rows of one grid."""
    if not isinstance(start, list | tuple):
        return False
    if not start or isinstance(start[0], str | PathLike | Pattern | Soup):
        return True
    return np.ndim(start[0]) >= ndim


def _checked_start(start: Any, shapes: list[tuple[int, ...]]) -> Start:
    if isinstance(start, str | PathLike):
        start = read_pattern(start)
    if isinstance(start, Soup):
        cells = np.ones(start.shape, np.uint8)
    elif isinstance(start, Pattern):
        cells = start.cells
    else:
        cells = to_numpy(as_cells(backend_of(start), start, name="start"))
    pattern = Pattern(cells)
    for shape in shapes:
        pattern.place(shape)  # refuses what does not fit
    return start if isinstance(start, Soup) else pattern
