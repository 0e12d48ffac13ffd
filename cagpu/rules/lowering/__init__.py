"""Lower a step to a program: a circuit over bit planes where that is small, or else bytes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np

from cagpu.rules.algebra import NeedsIntegersError
from cagpu.rules.lowering.bytes import Bytes
from cagpu.rules.lowering.planes import MOST_REACH, MOST_REACH_IN_A_ROW, Planes
from cagpu.rules.lowering.wires import Lowered, Step
from cagpu.rules.update import stacked
from cagpu_backends.layout import Packing
from cagpu_backends.padding import MOST_STRAY_WORDS
from cagpu_backends.program import Program

# Lowering takes longer than a small run, but the tables of a long list are not worth keeping.
_MOST_CACHED_MEMBERS = 16


def lower(
    steps: Sequence[Step],
    packing: Packing,
    layers: int = 0,
    rules: np.ndarray | None = None,
    can_hold: Callable[[Program, Packing], bool] = lambda *_: True,
) -> Lowered:
    """Make the program that takes one step.

    Parameters
    ----------
    steps
        One step, or several of one structure, which then share the program.
    packing
        How cells should lie in words. The result has "bytes" instead if no circuit is small enough.
    layers
        The number of planes after those of the state. Each holds a fixed bit for every cell,
        which the step is given.
    rules : array of shape (members,)
        With several steps, the index of the one that each member of the batch follows.
    can_hold
        Says whether a circuit suits the device.
    """
    lowered = _lower_once(steps, packing, layers, rules)
    if lowered.packing == "bytes" or can_hold(lowered.program, lowered.packing):
        return lowered
    return _lower_once(steps, "bytes", layers, rules)


def _lower_once(
    steps: Sequence[Step], packing: Packing, layers: int, rules: np.ndarray | None
) -> Lowered:
    if len(steps) == 1 or rules is None:
        return _lower_cached(tuple(steps), packing, layers, None)
    if len(rules) <= _MOST_CACHED_MEMBERS:
        return _lower_cached(tuple(steps), packing, layers, tuple(rules.tolist()))
    return _lower(steps, packing, layers, rules)


@lru_cache(maxsize=256)
def _lower_cached(
    steps: tuple[Step, ...], packing: Packing, layers: int, rule_indices: tuple[int, ...] | None
) -> Lowered:
    return _lower(steps, packing, layers, None if rule_indices is None else np.array(rule_indices))


def _lower(
    steps: Sequence[Step], packing: Packing, layers: int, rule_indices: np.ndarray | None
) -> Lowered:
    step = steps[0] if rule_indices is None else stacked(steps)
    step = step.tuned()
    ndim = len(step.reach)
    if packing != "bytes" and step.reach[0] <= (MOST_REACH if ndim > 1 else MOST_REACH_IN_A_ROW):
        with suppress(NeedsIntegersError):
            lowered = Planes(ndim, rule_indices, packing).trace(step, layers)
            if packing != "rows" or lowered.program.words_beyond_reach <= MOST_STRAY_WORDS:
                return lowered
    return Bytes(ndim, rule_indices).trace(step, layers)
