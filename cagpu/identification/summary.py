"""The parts of the summary of an `Identified` that depend on the family of its model."""

from collections.abc import Iterator, Sequence

import numpy as np

from cagpu.identification.blocks import replacements
from cagpu.identification.driven import Driven
from cagpu.identification.fitted import OPEN, FittedModel
from cagpu.identification.models import Blocks, Census, Model, Spread, Sum

# The longest tables that are spelled out.
_MOST_SUMS_SHOWN = 400
_MOST_BLOCKS_SHOWN = 81


def describe(model: Model, codes: Sequence[int]) -> str:
    """A few words for a rule without a notation."""
    match model:
        case Sum(counted_state=int(state)):
            return f"on the number of neighbours of class {codes[state]}"
        case Sum():
            return "on the sum of the neighbours"
        case Census():
            return "on the number of neighbours of each class"
        case Spread():
            return "each class spreads by its number of neighbours"
        case Blocks():
            return "on Margolus blocks"
    return "a table of patterns"


def table_lines(fitted: FittedModel, codes: Sequence[int]) -> Iterator[str]:
    """The outcomes of a rule on sums or on blocks, if they are few enough."""
    model = fitted.model
    if isinstance(model, Sum) and len(model.kept) <= 1 and model.sum_count <= _MOST_SUMS_SHOWN:
        yield from _sum_lines(model, fitted.outcomes(), codes)
    if isinstance(model, Blocks) and model.states**4 <= _MOST_BLOCKS_SHOWN:
        table = replacements(fitted.outcomes(), model.states)
        listed = ";".join("?" if block == OPEN else str(block) for block in table)
        yield f"  Each block, with its corners NW, NE, SW, SE as rising digits, becomes: {listed}"


def _sum_lines(model: Sum, outcomes: np.ndarray, codes: Sequence[int]) -> Iterator[str]:
    """A line for each state of the centre, such as "0 becomes 1 at 3; 0 at 0-2, 4-6"."""
    counted = model.counted_state
    of_what = (
        "the neighbours' sum"
        if counted is None
        else f"the number of neighbours in class {codes[counted]}"
    )
    yield f"  By {of_what}:"
    for centre, row in enumerate(outcomes.reshape(-1, model.sum_count)):
        parts = [
            f"{'open' if outcome == OPEN else codes[outcome]} at {_ranges(row == outcome)}"
            for outcome in [*range(model.states), OPEN]
            if outcome in row
        ]
        subject = codes[centre] if model.kept else "a cell"
        yield f"  {subject} becomes {'; '.join(parts)}"


def _ranges(is_listed: np.ndarray) -> str:
    """The places that are set in a mask, such as "0-2, 5"."""
    places = np.flatnonzero(is_listed)
    runs = np.split(places, np.flatnonzero(np.diff(places) > 1) + 1)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def cases_line(fitted: FittedModel, is_noisy: bool) -> str:
    """How many contexts have a sure outcome, a lead of under two standard errors, or none."""
    open_count = np.count_nonzero(fitted.outcomes() == OPEN)
    *_, second, first = np.sort(fitted.counts, axis=0)
    lead = first - second
    is_doubtful = (lead > 0) & (lead < 2 * np.sqrt(first + second))
    doubtful = np.count_nonzero(is_doubtful) if is_noisy else 0
    sure = len(lead) - doubtful - open_count
    return f"Cases: {sure:,} sure, {doubtful:,} doubtful, {open_count:,} open (unseen or tied)"


def windows_line(driven: Driven, codes: Sequence[int]) -> str:
    """The classes that are counted within each radius."""
    by_radius: dict[int, list[str]] = {}
    for window in driven.windows:
        by_radius.setdefault(window.radius, []).append(str(codes[window.state]))
    parts = [f"{', '.join(names)} within {radius}" for radius, names in by_radius.items()]
    return f"Classes counted: {'; '.join(parts) or 'none'}"
