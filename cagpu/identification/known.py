"""Well-known rules that agree with a fit whose data leaves some cases open."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from cagpu.evolution.functions import evolve
from cagpu.identification.fitted import OPEN, FittedModel
from cagpu.identification.models import Sum, Table
from cagpu.rules.resolve import rule
from cagpu_backends.operations import Offset

# By their number of states. A sparse run is nearly always of one of these, and hardly ever shows
# enough to tell it from its many neighbours.
_FAMOUS = {2: "Life", 3: "Brian's Brain", 4: "WireWorld"}
_MOORE = list(product((-1, 0, 1), repeat=2))


def famous_rule(fitted: FittedModel, candidates: Sequence[Offset]) -> str | None:
    """The name of a famous rule on the same cells that gives every outcome which was seen."""
    model = fitted.model
    name = _FAMOUS.get(model.states)
    if not name or not isinstance(model, Table | Sum):
        return None
    if sorted(candidates[cell] for cell in model.cells) != [(0, *offset) for offset in _MOORE]:
        return None

    patterns = np.indices((model.states,) * 9, np.uint8).reshape(9, -1)
    cells = {cell: patterns[_MOORE.index(candidates[cell][1:])] for cell in model.cells}
    predicted = fitted.predictions(cells | {-1: patterns[0]})
    seen = np.flatnonzero(predicted != OPEN)
    side_by_side = patterns[:, seen].reshape(3, 3, -1).swapaxes(1, 2).reshape(3, -1)
    outcomes = evolve(side_by_side, rule(name))[1, 1::3]
    return name if np.array_equal(outcomes, predicted[seen]) else None
