"""Lower a step to a program: a circuit over bit planes where that is small, or else bytes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from cagpu.rules.algebra import NeedsIntegersError
from cagpu.rules.lowering.bytes import Bytes
from cagpu.rules.lowering.planes import MOST_REACH, Planes
from cagpu.rules.lowering.wires import Lowered, Step
from cagpu.rules.update import stacked
from cagpu_backends.layout import Packing

# Lowering takes longer than a small run, but the tables of a long list are not worth keeping.
_MOST_CACHED_MEMBERS = 16


def lower(
    steps: Sequence[Step], packing: Packing, layers: int = 0, rules: np.ndarray | None = None
) -> Lowered:
    """Lower to a circuit with `packing`, if one is small enough, or else to bytes.

    The last `layers` planes hold a fixed bit for each cell, which the step is given. For several
    steps of one structure, `rules` says which of them each member follows.
    """
    if len(steps) == 1 or rules is None:
        return _cached(tuple(steps), packing, layers, None)
    if len(rules) <= _MOST_CACHED_MEMBERS:
        return _cached(tuple(steps), packing, layers, tuple(rules.tolist()))
    return _lower(steps, packing, layers, rules)


def _lower(steps: Sequence[Step], packing: Packing, layers: int, members: Any) -> Lowered:
    step = (steps[0] if members is None else stacked(list(steps))).tuned()
    rules = None if members is None else np.asarray(members)
    if packing != "bytes" and not step.is_random and step.reach[0] <= MOST_REACH:
        try:
            return Planes(len(step.reach), rules, packing).trace(step, layers)
        except NeedsIntegersError:
            pass
    return Bytes(len(step.reach), rules, "bytes").trace(step, layers)


_cached: Any = lru_cache(maxsize=256)(_lower)
