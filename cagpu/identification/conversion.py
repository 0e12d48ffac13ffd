"""Turn a fitted model into a Rule that `evolve` runs.

`plain_rule` and `second_order_rule` give the standard forms, which may have a notation.
`general_rule` takes class codes and lags, and any model but those of `stepping.py`.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cagpu.identification.fitted import OPEN, FittedModel
from cagpu.identification.models import Blocks, Census, Spread, Sum, Table, census_steps
from cagpu.rules.lookups import Labels, Lookup, Part, Rates, Sums
from cagpu.rules.neighbourhoods import counting
from cagpu.rules.notations import margolus
from cagpu.rules.probabilities import distinct_rows
from cagpu.rules.rule import Rule
from cagpu.rules.simplify import by_counted, by_patterns, tree_of
from cagpu.rules.update import MOST_STATES, OUTCOME, Distribution, Update, compact
from cagpu_backends.operations import Offset

# A rate of 1, in the units of `Rates`.
_CERTAIN = 2**24


def plain_rule(fitted: FittedModel, candidates: Sequence[Offset]) -> Rule | None:
    """The likeliest outcomes of a Table or a Sum on one frame, or of two-state Blocks; or None.

    A cell whose context is open keeps its state.
    """
    model = fitted.model
    states = model.states
    ndim = len(candidates[0]) - 1
    if isinstance(model, Blocks) and states == 2:
        by_corner = fitted.outcomes().reshape(4, 16)
        corners = np.arange(4)[:, None]
        by_corner = np.where(by_corner == OPEN, np.arange(16) >> corners & 1, by_corner)
        return Rule(margolus.by_blocks((by_corner << corners).sum(axis=0)))
    if isinstance(model, Sum):
        by_sum = fitted.outcomes().reshape(-1, model.sum_count)
        table = np.where(by_sum == OPEN, np.arange(states)[:, None], by_sum)  # [centre, sum]
        neighbourhood = counting(_offsets(model.summed, candidates))
        return Rule(by_counted(ndim, neighbourhood, model.values, table))
    if isinstance(model, Table):
        offsets = _offsets(model.cells, candidates)
        table = fitted.outcomes().reshape((states,) * len(offsets)).T  # an axis for each offset
        centre = (0,) * ndim
        if centre not in offsets:
            offsets.append(centre)
            table = table[..., None]
        along_centre = [states if offset == centre else 1 for offset in offsets]
        table = np.where(table == OPEN, np.arange(states).reshape(along_centre), table)
        return Rule(by_patterns(ndim, offsets, table, states))
    return None


def second_order_rule(fitted: FittedModel, candidates: Sequence[Offset]) -> Rule | None:
    """The rule, if the older frame matters only in that its centre is subtracted; or else None."""
    model = fitted.model
    states = model.states
    ndim = len(candidates[0]) - 1
    lagged = [cell for cell in model.cells if candidates[cell][0]]
    if [candidates[cell] for cell in lagged] != [(1, *[0] * ndim)]:
        return None
    (old_centre,) = lagged
    first_order: Table | Sum
    if isinstance(model, Table):
        first_order = replace(model, cells=tuple(c for c in model.cells if c != old_centre))
    elif isinstance(model, Sum) and old_centre in model.kept:
        first_order = replace(model, kept=tuple(c for c in model.kept if c != old_centre))
    else:
        return None

    # Adding the old centre to each outcome gives the outcomes of the first-order rule.
    weight = dict(model.label().states)[old_centre]
    split = fitted.counts.reshape(states, -1, states, weight)  # [outcome, high, old centre, low]
    shifted = [np.roll(split[:, :, old], old, axis=0) for old in range(states)]
    merged = FittedModel(first_order, np.sum(shifted, axis=0).reshape(states, -1))
    predicts_as_well = merged.counts.max(axis=0).sum() == fitted.counts.max(axis=0).sum()
    if not predicts_as_well or OPEN in merged.outcomes():
        return None
    rule = plain_rule(merged, candidates)
    return rule.second_order() if rule else None


def general_rule(
    fitted: FittedModel,
    candidates: Sequence[Offset],
    *,
    codes: Sequence[int],
    frame_states: int,
    lags: int,
    stochastic: bool,
) -> Rule:
    """A rule that takes the likeliest outcomes, or draws them if it is `stochastic`.

    A frame has `frame_states` states, of which `codes` are the classes. The rule's own states have
    a digit for each of `lags` frames, the newest lowest. A state that is no code stays as it is,
    and so does a cell whose context is open.

    The rule looks up a class for each cell, or the number of classes for "no change". Its output
    table then turns that into a state.
    """
    rule_states = frame_states**lags
    if rule_states > MOST_STATES:
        raise ValueError(
            f"A rule would need {rule_states} states, and has {MOST_STATES} at most. Use "
            "`forecast`, or fewer lags."
        )
    model = fitted.model
    assert not isinstance(model, Blocks)
    class_of = np.full(frame_states, len(codes))  # which stands for "no class"
    class_of[list(codes)] = range(len(codes))
    digits = [np.arange(rule_states) // frame_states**lag % frame_states for lag in range(lags)]
    class_by_lag = [class_of[digit] for digit in digits]

    lookup: Lookup
    probabilities = None
    if isinstance(model, Spread):
        rates = np.nan_to_num(fitted.rates())
        rates = np.pad(rates, ((0, 0), (0, 1), (0, 0)))  # what is no class turns into none
        lookup = Rates(
            neighbourhood=counting(_offsets(model.summed, candidates)),
            classes=compact(class_of),
            tables=tuple(np.rint(rates * _CERTAIN).astype(np.uint32)),
            purpose=OUTCOME if stochastic else None,
        )
    else:
        if stochastic:
            entries, probabilities = _distributions(fitted)
        else:
            entries = _likeliest_classes(fitted)
        if isinstance(model, Census):
            lookup = _census_lookup(model, candidates, class_of, entries)
        else:
            lookup = _label_lookup(model, candidates, class_by_lag, entries)
    output_table = _output_table(codes, frame_states, lags)
    ndim = len(candidates[0]) - 1
    return Rule(Update(ndim, rule_states, lookup, probabilities, output_table=output_table))


def _offsets(cells: Sequence[int], candidates: Sequence[Offset]) -> list[Offset]:
    """The offsets of some cells in space, without their lags."""
    return [candidates[cell][1:] for cell in cells]


def _output_table(codes: Sequence[int], frame_states: int, lags: int) -> np.ndarray:
    """A cell's next state, by `[its new class or "no change", its state]`."""
    states = np.arange(frame_states**lags)
    newest = states % frame_states
    changed = np.where(np.isin(newest, codes), np.array(codes)[:, None], newest)
    aged = frame_states * (states % frame_states ** (lags - 1))  # the oldest frame drops out
    return compact(np.vstack([changed, newest]) + aged)


def _likeliest_classes(fitted: FittedModel) -> np.ndarray:
    """The new class or "no change" for each context, and then "no change" for no context."""
    no_change = fitted.model.states
    outcomes = fitted.outcomes()
    return compact(np.append(np.where(outcomes == OPEN, no_change, outcomes), [no_change]))


def _distributions(fitted: FittedModel) -> tuple[np.ndarray, Distribution]:
    """As `_likeliest_classes`, but each entry is the number of a distribution over those.

    The distinct distributions come second.
    """
    no_context = np.zeros(fitted.model.states)
    frequencies = np.nan_to_num(np.vstack([fitted.frequencies(), no_context]))
    no_change = ~frequencies.any(axis=1)
    return distinct_rows(np.column_stack([frequencies, no_change]))


def _label_lookup(
    model: Table | Sum,
    candidates: Sequence[Offset],
    class_by_lag: list[np.ndarray],
    entries: np.ndarray,
) -> Lookup:
    """Look up `entries[label]`, or the last entry where a digit of the label would be no class.

    `class_by_lag[lag][state]` is the class that a state of the rule holds for that lag.
    """
    label = model.label()
    no_class = model.states
    classes = np.arange(no_class + 1)
    own_number = np.where(classes == no_class, 0, classes)
    is_wanted = (classes == label.wanted).astype(int)
    parts = []
    for terms, value_of_class in ((label.states, own_number), (label.matches, is_wanted)):
        terms_by_lag = defaultdict(list)
        for cell, weight in terms:
            lag, *offset = candidates[cell]
            terms_by_lag[lag].append((tuple(offset), weight))
        for lag, neighbourhood in terms_by_lag.items():
            value_of_state = compact(value_of_class[class_by_lag[lag]])
            parts.append(Part(tuple(sorted(neighbourhood)), value_of_state))
    if not parts:  # a model without cells has one context
        return Sums((), np.zeros(len(class_by_lag[0]), np.uint8), entries[None, :1])

    holds_no_class = np.any(np.equal(class_by_lag, no_class), axis=0)
    digits = model.kept if isinstance(model, Sum) else model.cells
    checked = set(_offsets(digits, candidates)) if holds_no_class.any() else set()
    return Labels(
        parts=tuple(parts),
        table=entries[:-1],
        unknown=Part(counting(checked), holds_no_class.astype(np.uint8)),
        fallback=int(entries[-1]),
    )


def _census_lookup(
    model: Census, candidates: Sequence[Offset], class_of: np.ndarray, entries: np.ndarray
) -> Lookup:
    """A decision diagram with a level `[node, class]` for each summed cell, then the centre.

    Each level has one more column, for what is no class. That leads to one more node in the next
    level, and in the end to the last entry.
    """
    steps, censuses = census_steps(model.states, len(model.summed))
    levels = []
    reached = np.zeros(1, int)  # the censuses of the cells so far
    for _ in model.summed:
        reached, next_nodes = np.unique(steps[reached], return_inverse=True)
        level = next_nodes.reshape(-1, model.states)
        levels.append(np.pad(level, (0, 1), constant_values=len(reached)))
    levels[0] = levels[0][:1]  # the root alone
    by_centre = entries[:-1].reshape(model.states, censuses).T
    levels.append(np.pad(by_centre, (0, 1), constant_values=entries[-1]))
    offsets = _offsets((*model.summed, model.centre), candidates)
    return tree_of(offsets, levels, compact(class_of))
