"""What may have gone wrong in a value, and in which cells.

Faults travel with a value, and count only if they reach a cell's next state. So
`np.where(n > 0, a // n, 0)` has none.
"""

from collections.abc import Callable, Iterable
from functools import partial

from cagpu.rules.binding.elementwise import as_bool, ufunc
from cagpu.rules.binding.terms import Problem, Terms
from cagpu.rules.binding.values import Few, Value

Faults = dict[tuple[str, Problem], Few]
"""For a user's line and a problem, the bools that say which cells suffer from it."""


def with_flagged(terms: Terms, faults: Faults, line: str) -> Faults:
    """Add what the operation of some line has flagged, and drop what cannot occur."""
    flagged, terms.flagged = terms.flagged, []
    faults = joined(terms, [faults, *({(line, problem): cells} for problem, cells in flagged)])
    return {key: cells for key, cells in faults.items() if cells.table.any()}


def joined(terms: Terms, several: Iterable[Faults]) -> Faults:
    """The faults of a value that depends on all of several others."""
    faults: Faults = {}
    for own in several:
        for key, cells in own.items():
            faults[key] = _logical(terms, "or", faults[key], cells) if key in faults else cells
    return faults


def changed(terms: Terms, faults: Faults, change: Callable[[Few], Value]) -> Faults:
    """Those that lie wherever a function of their cells is not 0."""
    return {key: as_bool(terms, change(cells)) for key, cells in faults.items()}


def of_choice(terms: Terms, is_yes: Few, yes: Faults, no: Faults) -> Faults:
    """Those of the value that a condition picks."""
    return joined(terms, [_within(terms, yes, is_yes), _within(terms, no, _negated(is_yes))])


def of_and_or(terms: Terms, is_and: bool, operands: list[tuple[Value, Faults]]) -> Faults:
    """Those of an AND or an OR of bools, which one sound operand may decide alone."""
    undecided = []
    for (_, own), (other, others_faults) in (operands, operands[::-1]):
        if own:
            is_open = as_bool(terms, other) if is_and else _negated(as_bool(terms, other))
            for cells in others_faults.values():
                is_open = _logical(terms, "or", is_open, cells)
            undecided.append(_within(terms, own, is_open))
    return joined(terms, undecided)


def _within(terms: Terms, faults: Faults, cells: Few) -> Faults:
    return changed(terms, faults, partial(_logical, terms, "and", cells))


def _logical(terms: Terms, name: str, a: Few, b: Few) -> Few:
    return as_bool(terms, ufunc(terms, f"logical_{name}", a, b))


def _negated(value: Few) -> Few:
    return Few(value.indices, ~value.table)
