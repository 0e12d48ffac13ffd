"""What a step's `rng` gives: comparisons with a draw, whole numbers and normal ones."""

import math

import numpy as np

from cagpu.rules.binding import convert
from cagpu.rules.binding.givens import Map, Setting
from cagpu.rules.binding.terms import Problem, Terms, UnsupportedError, shared
from cagpu.rules.binding.values import INT64, Few, Sum, Uniform, Value, Wide, aligned, few, truth
from cagpu.rules.binding.wholes import on_wholes
from cagpu.rules.draws import Draw
from cagpu.rules.formula import Term
from cagpu.rules.graph import Graph
from cagpu.rules.update import MOST_REACH_BY_PLANES, STEP_DRAWS
from cagpu_backends.operations import ONES, Op

_NO_CHOICE = Problem("rng.integers has a high that is not above its low", "Raise its high.")
# A step draws by planes within this limit. It decides the bits that a seed gives.
_MOST_STATES_BY_PLANES = 16


def draws_by_planes(graph: Graph, setting: Setting) -> bool:
    """Whether a step is of a kind that is usually a circuit. No value of an input decides that."""
    maps = [each for _, each in setting.givens if isinstance(each, Map)]
    has_real_map = any(each.dtype.kind == "f" for each in maps)
    is_small = graph.states <= _MOST_STATES_BY_PLANES and max(graph.reach) <= MOST_REACH_BY_PLANES
    return is_small and graph.suits_planes and not has_real_map


def draw_numbered(number: int, by_planes: bool) -> Draw:
    """By cell, two draws share one call of the generator."""
    if by_planes:
        return Draw(STEP_DRAWS + number, by_planes=True)
    return Draw(STEP_DRAWS + number // 2, half=number % 2)


def compared(terms: Terms, name: str, a: Value, b: Value) -> Few:
    """Order a draw and a probability. A draw never equals one, so `<` and `<=` are alike."""
    is_below = name.startswith("less") == isinstance(a, Uniform)
    uniform, p = (a, b) if isinstance(a, Uniform) else (b, a)
    assert isinstance(uniform, Uniform)
    back = tuple(-n for n in uniform.offset)  # to the cell whose draw it is
    p = convert.evaluated(terms, p)
    if isinstance(p, Wide) and not uniform.draw.by_planes:
        drawn, real = convert.as_real(terms, uniform), convert.as_real(terms, p)
        return truth(
            terms.real("less", drawn, real) if is_below else terms.real("less_equal", real, drawn)
        )
    if isinstance(p, Wide):
        real = convert.as_real(terms, p)
        threshold = terms.at(_threshold_of(terms, real), back)
        exceeded = terms.make("exceeds_own", uniform.draw, threshold)
        decides = truth(terms.real("less", 0.0, real))
        is_impossible = truth(terms.real("less_equal", real, 0.0))
    else:
        words = np.ceil(np.clip(np.nan_to_num(p.table.astype(np.float64)), 0, 1) * 2.0**32)
        thresholds = shared(np.where(words > 0, words - 1, ONES).astype(np.uint32))
        indices = [terms.at(index, back) for index in p.indices]
        exceeded = terms.make("exceeds", uniform.draw, thresholds, *indices)
        decides, is_impossible = few(p.indices, p.table > 0), few(p.indices, p.table <= 0)
    # Nothing exceeds the threshold of what is impossible, or NaN.
    other = convert.coded(terms, decides if is_below else is_impossible)
    joint, (has_exceeded, others) = aligned([truth(terms.at(exceeded, uniform.offset)), other])
    if isinstance(p, Few) and (thresholds == ONES).all():
        has_exceeded = np.zeros_like(has_exceeded)
    return few(joint, ~has_exceeded & others if is_below else has_exceeded | others)


def _threshold_of(terms: Terms, p: Term) -> Term:
    """The highest word that lies below a probability, to 31 bits."""
    halves = terms.real("ceil", terms.real("multiply", p, 2.0**31))
    is_certain = terms.real("less", convert.ALMOST_ALL, halves)
    is_open = terms.compute(Op.ANDNOT, terms.real("less", 0.0, p), is_certain)
    words = terms.compute(Op.SHL, terms.compute(Op.TO_WHOLE, halves), 1)
    return terms.select(is_open, terms.compute(Op.SUB, words, 1), ONES)


def integers(terms: Terms, draw: Draw, low: Value, high: Value) -> Value:
    """A whole number from `low` to below `high`, each equally likely."""
    if "f" in (low.dtype.kind, high.dtype.kind):
        raise UnsupportedError("rng.integers takes whole bounds. Use astype(int).")
    first, end = convert.as_word(terms, low), convert.as_word(terms, high)
    if draw.by_planes and end.low > first.low:  # both are then constants
        count = end.low - first.low
        thresholds = [np.array(-(-(n << 32) // count) - 1, np.uint32) for n in range(1, count)]
        exceeded = [terms.make("exceeds", draw, each) for each in thresholds]
        parts = [Few((each,), np.array([[0, 1]])) for each in exceeded]
        return Sum.of((*parts, Few((), np.array([first.low]))), INT64)
    if first.high >= end.low:
        has_choice = on_wholes(terms, "less", first, end)
        assert isinstance(has_choice, Few)
        terms.flagged.append((_NO_CHOICE, few(has_choice.indices, ~has_choice.table)))
    drawn = terms.make(
        "scaled", terms.make("draw", draw), terms.compute(Op.SUB, end.term, first.term)
    )
    term = terms.compute(Op.ADD, first.term, drawn)
    return Wide(term, INT64, first.low, max(end.high - 1, first.low))


def normal(terms: Terms, first: Draw, second: Draw) -> Wide:
    """A standard normal number from two draws, by the method of Box and Muller."""
    real = terms.real
    for_radius, for_angle = (
        terms.compute(Op.TO_REAL, terms.compute(Op.SHR, terms.make("draw", each), 1))
        for each in (first, second)
    )
    above_zero = real("multiply", real("add", for_radius, 0.5), 2.0**-31)
    radius = real("sqrt", real("multiply", real("log", above_zero), -2.0))
    cosine = real("cos", real("multiply", for_angle, 2 * math.pi * 2.0**-31))
    return Wide(real("multiply", radius, cosine), np.dtype(np.float64))
