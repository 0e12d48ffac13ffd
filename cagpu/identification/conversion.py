"""Turn a fit into a Rule that `evolve` runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cagpu.identification.fits import OPEN, Fit
from cagpu.identification.models import Census, Spread, Sum, Table, census_steps
from cagpu.rules.lookups import Labels, Lookup, Part, Rates, Sums
from cagpu.rules.neighbourhoods import counting
from cagpu.rules.probabilities import distinct_rows
from cagpu.rules.rule import Rule
from cagpu.rules.simplify import by_counted, by_patterns, tree_of
from cagpu.rules.update import MOST_STATES, OUTCOME, Update, compact
from cagpu_backends.operations import Offset


def plain_rule(fit: Fit, candidates: Sequence[Offset]) -> Rule | None:
    """The likeliest outcomes of a table or sum on one frame, in standard form."""
    model, ndim = fit.model, len(candidates[0]) - 1
    k, centre, outcomes = model.states, (0,) * ndim, fit.outcomes()
    offsets = [candidates[cell][1:] for cell in model.cells]
    if isinstance(model, Table):
        table, offsets = outcomes.reshape((k,) * len(offsets)).T, list(offsets)
        if centre not in offsets:
            table, offsets = table[..., None], [*offsets, centre]
        own = np.arange(k).reshape([k if offset == centre else 1 for offset in offsets])
        return Rule(by_patterns(ndim, offsets, np.where(table == OPEN, own, table), k))
    if not isinstance(model, Sum):
        return None
    table = np.broadcast_to(outcomes.reshape(-1, model.sums), (k, model.sums))
    table = np.where(table == OPEN, np.arange(k)[:, None], table)
    return Rule(by_counted(ndim, counting(offsets[len(model.kept) :]), model.values, table))


def second_order_rule(fit: Fit, candidates: Sequence[Offset]) -> Rule | None:
    """The rule, if the frame before matters only by being subtracted."""
    model, k = fit.model, fit.model.states
    lagged = [cell for cell in model.cells if candidates[cell][0]]
    if len(lagged) != 1 or candidates[lagged[0]] != (1, *[0] * (len(candidates[0]) - 1)):
        return None
    if isinstance(model, Table):
        rest: Table | Sum = replace(model, cells=tuple(c for c in model.cells if c != lagged[0]))
    elif isinstance(model, Sum) and lagged[0] in model.kept:
        rest = replace(model, kept=tuple(c for c in model.kept if c != lagged[0]))
    else:
        return None
    split = fit.counts.reshape(k, -1, k, dict(model.label().states)[lagged[0]])
    added = np.array([np.roll(split[:, :, before], before, axis=0) for before in range(k)])
    first = Fit(rest, added.sum(axis=0).reshape(k, -1))
    rule = plain_rule(first, candidates)
    agrees = first.counts.max(axis=0).sum() == fit.counts.max(axis=0).sum()
    return rule.second_order() if rule and agrees and OPEN not in first.outcomes() else None


def general_rule(
    fit: Fit,
    candidates: Sequence[Offset],
    codes: Sequence[int],
    states: int,
    lags: int,
    *,
    drawn: bool,
) -> Rule:
    """The likeliest outcomes, or drawn ones, on states that are `codes` or that hold `lags` frames.

    A state that is no code stays as it is, and so does a cell whose context is open.
    """
    k, ndim = len(codes), len(candidates[0]) - 1
    if states**lags > MOST_STATES:
        raise ValueError(
            f"A rule would need {states**lags} states, and has {MOST_STATES} at most. Use "
            "`forecast`, or fewer lags."
        )
    own = np.arange(states**lags)
    classes = np.full(states, k)
    classes[list(codes)] = range(k)
    by_lag = [classes[own // states**lag % states] for lag in range(lags)]
    new = np.where(by_lag[0] == k, own % states, np.array(codes)[:, None])
    after = compact(np.vstack([new, own % states]) + states * (own % states ** (lags - 1)))
    if isinstance(fit.model, Spread):
        rates = np.pad(np.nan_to_num(fit.rates()), ((0, 0), (0, 1), (0, 0)))
        neighbourhood = counting(candidates[cell][1:] for cell in fit.model.summed)
        lookup: Lookup = Rates(
            neighbourhood,
            compact(classes),
            tuple(np.rint(rates * 2**24).astype(np.uint32)),
            OUTCOME if drawn else None,
        )
        return Rule(Update(ndim, len(own), lookup, output_table=after))
    if drawn:
        odds = np.nan_to_num(np.vstack([fit.odds(), np.zeros(k)]))
        rows, table = distinct_rows(np.column_stack([odds, ~odds.any(axis=1)]))
    else:
        rows = compact(np.append(np.where(fit.outcomes() == OPEN, k, fit.outcomes()), [k]))
        table = None
    if isinstance(fit.model, Census):
        lookup = _census_tree(fit.model, candidates, classes, rows)
    else:
        lookup = _labels(fit.model, candidates, by_lag, rows, k)
    return Rule(Update(ndim, len(own), lookup, table, output_table=after))


def _labels(
    model: Table | Sum,
    candidates: Sequence[Offset],
    by_lag: list[np.ndarray],
    rows: np.ndarray,
    k: int,
) -> Lookup:
    """`rows[label]`, or the last row where a state that is no class would be a digit."""
    label, parts = model.label(), []
    for terms, values in (
        (label.states, np.arange(k + 1) % k),
        (label.matches, np.arange(k + 1) == label.wanted),
    ):
        neighbourhoods = defaultdict(list)
        for cell, weight in terms:
            neighbourhoods[candidates[cell][0]].append((candidates[cell][1:], weight))
        parts += [
            Part(tuple(sorted(neighbourhood)), compact(1 * values[by_lag[lag]]))
            for lag, neighbourhood in neighbourhoods.items()
        ]
    if not parts:
        return Sums((), np.zeros(len(by_lag[0]), np.uint8), rows[None, :1])
    digits = model.kept if isinstance(model, Sum) else model.cells
    unknown = np.any(np.equal(by_lag, k), axis=0)
    around = counting({candidates[cell][1:] for cell in digits} if unknown.any() else ())
    return Labels(tuple(parts), rows[:-1], Part(around, unknown.astype(np.uint8)), int(rows[-1]))


def _census_tree(
    model: Census, candidates: Sequence[Offset], classes: np.ndarray, rows: np.ndarray
) -> Lookup:
    """The census as a tree, in which a state that is no class leads to the last row."""
    k, (steps, censuses) = model.states, census_steps(model.states, len(model.summed))
    levels, nodes = [], np.zeros(1, int)
    for _ in model.summed:
        nodes, level = np.unique(steps[nodes], return_inverse=True)
        levels.append(np.pad(level.reshape(-1, k), (0, 1), constant_values=len(nodes)))
    levels[0] = levels[0][:1]
    levels.append(np.pad(rows[:-1].reshape(k, censuses).T, (0, 1), constant_values=rows[-1]))
    return tree_of(
        [candidates[cell][1:] for cell in (*model.summed, model.centre)], levels, compact(classes)
    )
