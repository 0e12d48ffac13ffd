"""From the value of a step's result to a `Formula`: its state, its checks and its edges."""

from functools import lru_cache

import numpy as np

from cagpu.rules.binding import convert
from cagpu.rules.binding.binder import Binder
from cagpu.rules.binding.elementwise import as_bool, cast, ufunc
from cagpu.rules.binding.givens import Setting
from cagpu.rules.binding.terms import Terms
from cagpu.rules.binding.values import INT64, LEAST, MOST, Few, Wide, few, number
from cagpu.rules.draws import Edges
from cagpu.rules.formula import Check, Formula, Term, in_order, reach_of_terms
from cagpu.rules.graph import Graph
from cagpu.rules.neighbourhoods import MOST_RADIUS
from cagpu.rules.tracing.recording import TraceError
from cagpu_backends.layout import WORD, ceil_div

# The rows that are numbered beyond an edge, so that no two cells share a draw. This decides the
# bits that a seed gives.
_MARGIN = 1024


def bind(graph: Graph, setting: Setting) -> Formula:
    """The formula of a graph in a run."""
    return _bind(graph, setting, graph.lines)  # equal graphs may have other lines to blame


@lru_cache(maxsize=64)
def stays_empty(graph: Graph, setting: Setting) -> bool:
    """Whether it is proved that an empty grid stays empty, anywhere and whatever is drawn."""
    with np.errstate(all="ignore"):
        result, _ = Binder(graph, setting, states=1).result()
    return isinstance(result, Few) and not result.table.any()


@lru_cache(maxsize=64)
def _bind(graph: Graph, setting: Setting, lines: tuple[str, ...]) -> Formula:
    binder = Binder(graph, setting, graph.states)
    terms = binder.terms
    with np.errstate(all="ignore"):  # tables hold cases that may never occur
        result, faults = binder.result()
        result = convert.evaluated(terms, result)
        checks = [
            Check(convert.bit_of(terms, cells), line, *problem)
            for (line, problem), cells in faults.items()
        ]
        if isinstance(result, Few):
            state, is_no_state = _state_in_table(terms, result, graph.states)
        else:
            state, is_no_state = _state_in_word(terms, result, graph.states)
        if is_no_state.table.any():
            checks.append(_check_of_state(terms, graph, result, is_no_state))
    needed = in_order([state, *(check.condition for check in checks)])
    reach = max(reach_of_terms(needed))
    if reach > MOST_RADIUS:
        raise TraceError(f"The step reads {reach} cells away, past {MOST_RADIUS}.", lines[-1])
    return Formula(state, checks, _edges(graph, setting, needed))


def _state_in_table(terms: Terms, result: Few, states: int) -> tuple[Term, Few]:
    """The next state, and where the result is none."""
    table = result.table.astype(np.float64)
    is_state = (table >= 0) & (table < states) & (table == np.rint(table))
    is_no_state = few(result.indices, ~is_state)
    if len(result.indices) == 1 and (table == np.arange(result.size)).all():
        return result.indices[0], is_no_state
    return terms.look_up(np.where(is_state, table, 0), *result.indices), is_no_state


def _state_in_word(terms: Terms, result: Wide, states: int) -> tuple[Term, Few]:
    """The same for a wide result. It is a state if bounding and truncating leave it as it is."""
    is_real = result.dtype.kind == "f"
    if not is_real and result.low >= 0 and result.high < states:
        return result.term, number(False)
    result = result if is_real else Wide(result.term, INT64, result.low, result.high)
    bounded = ufunc(terms, "fmin" if is_real else "minimum", result, number(states - 1))
    state = cast(terms, ufunc(terms, "maximum", bounded, number(0)), INT64)
    differs = ufunc(terms, "not_equal", cast(terms, state, result.dtype), result)
    return convert.as_word(terms, state).term, as_bool(terms, differs)


def _check_of_state(terms: Terms, graph: Graph, result: Few | Wide, is_no_state: Few) -> Check:
    is_whole = result.dtype.kind != "f" and LEAST <= result.low <= result.high <= MOST
    return Check(
        condition=convert.bit_of(terms, is_no_state),
        line=graph.lines[-1],
        problem="the step gives {}",
        advice=(
            f"States are the whole numbers from 0 to {graph.states - 1}. Raise states= in "
            "Rule.from_step, or bound the result with np.clip or %."
        ),
        value=convert.as_word(terms, result).term if is_whole else convert.as_real(terms, result),
    )


def _edges(graph: Graph, setting: Setting, needed: list[Term]) -> Edges | None:
    """How to place cells beyond the grid, if any of their positions or draws are read."""
    are_read = any(term.is_placed and term.method in ("at", "convolve") for term in needed)
    if not are_read and not graph.shifts_draws:
        return None
    laps, margins = [], []
    for length, wraps, reach in zip(
        setting.space, setting.wraps, reach_of_terms(needed), strict=True
    ):
        laps.append(ceil_div(reach + WORD, length) if wraps else 0)
        has_edges = length > 0 and not wraps
        margins.append(_MARGIN if has_edges and graph.shifts_draws else 0)
    width = setting.space[-1]
    if width % WORD == 0:
        return Edges(tuple(laps), tuple(margins), "whole words")
    return Edges(tuple(laps), tuple(margins), "ragged" if width > WORD else "narrow")
