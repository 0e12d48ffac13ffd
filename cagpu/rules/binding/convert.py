"""Turn a value from one of its forms into another."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cagpu.rules.binding.terms import Problem, Terms, shared, unshifted
from cagpu.rules.binding.values import LEAST, MOST, Few, Sum, Uniform, Value, Wide, few
from cagpu.rules.formula import Term
from cagpu_backends.operations import Offset, Op

MOST_COUNTED = 1 << 21
"""The most values of a sum for which tables are made. A radius of 500 has half as many."""
# Every whole number up to here is a float32.
_MOST_EXACT = 1 << 24
ALMOST_ALL = 2**31 - 128
"""The greatest float32 below 2**31."""
TOO_WIDE = Problem(
    "a whole number does not fit 32 bits",
    "Compiled steps have no wider ones. Take a remainder sooner, or compute with reals.",
)


def evaluated(terms: Terms, value: Value) -> Few | Wide:
    """A value with any sum taken, and any draw made."""
    if isinstance(value, Sum):
        return _added_up(terms, value)
    if isinstance(value, Uniform):
        halved = terms.compute(Op.SHR, terms.make("draw", value.draw), 1)
        below_all = terms.compute(Op.MIN, halved, ALMOST_ALL)  # so that it never rounds up to 1
        real = terms.real("multiply", terms.compute(Op.TO_REAL, below_all), 2.0**-31)
        return Wide(terms.at(real, value.offset), value.dtype)
    return value


def coded(terms: Terms, value: Few) -> Few:
    """The same value with one index at most, which has no two numbers for one entry."""
    if not value.indices:
        return value
    flat = value.table.reshape(len(value.table), -1)
    if len(flat) == 1:
        distinct, codes = np.unique(flat[0], return_inverse=True)
    else:
        distinct, codes = np.unique(flat, axis=1, return_inverse=True)
    distinct = distinct.reshape(len(flat), -1)
    if len(value.indices) == 1 and distinct.shape == flat.shape:
        return value
    code = terms.look_up(codes.reshape(1, *value.table.shape[1:]), *value.indices)
    return Few((code,), distinct)


def ranked(terms: Terms, values: Sequence[Few]) -> tuple[list[Term], np.ndarray]:
    """Number the entries of some coded values together, in rising order.

    Return a term with each value's rank, and `[variant, rank]` of the entries.
    """
    variants = max(len(value.table) for value in values)
    rows = [value.table.reshape(len(value.table), -1) for value in values]
    entries = np.hstack([np.broadcast_to(row, (variants, row.shape[1])) for row in rows])
    order = np.argsort(entries, axis=1)
    rising = np.take_along_axis(entries, order, axis=1)
    is_new = np.hstack([np.zeros((variants, 1), bool), rising[:, 1:] != rising[:, :-1]])
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, is_new.cumsum(axis=1), axis=1)
    by_rank = np.repeat(rising[:, -1:], ranks.max() + 1, axis=1)
    np.put_along_axis(by_rank, ranks, entries, axis=1)
    ends = np.cumsum([row.shape[1] for row in rows])[:-1]
    return [
        terms.look_up(own.reshape(variants, *value.table.shape[1:]), *value.indices)
        for own, value in zip(np.split(ranks, ends, axis=1), values, strict=True)
    ], by_rank


def counted(terms: Terms, value: Few) -> tuple[Term, int, int]:
    """A term, a step and a count, so that a whole value is `value.low + step * term`."""
    above_lowest = value.table.astype(np.int64) - value.low
    step = int(np.gcd.reduce(above_lowest, axis=None)) or 1
    count = (value.high - value.low) // step + 1
    return terms.look_up(above_lowest // step, *value.indices), step, count


def progression(
    terms: Terms, term: Term, count: int, step: int, start: np.ndarray, dtype: np.dtype
) -> Few | Wide:
    """`start[variant] + step * term`, for a term below `count`."""
    if count * len(start) <= MOST_COUNTED:
        return few([term], (start[:, None] + step * np.arange(count)).astype(dtype))
    first = as_word(terms, few([], start))
    total = terms.compute(Op.ADD, terms.compute(Op.MUL, term, step), first.term)
    return Wide(total, dtype, first.low, first.high + step * (count - 1))


def _added_up(terms: Terms, total: Sum) -> Few | Wide:
    start = np.zeros(1, np.int64)
    addends, highest = [], 0
    for part in total.parts:
        if not part.indices:
            start = start + part.table
            continue
        term, step, count = counted(terms, part)
        addends.append((step, term))
        start, highest = start + part.low, highest + step * (count - 1)
    unit = int(np.gcd.reduce([step for step, _ in addends] or [1]))
    weights: dict[Term, dict[Offset, int]] = defaultdict(lambda: defaultdict(int))
    for step, term in addends:
        base, offset = unshifted(term)
        weights[base][offset] += step // unit
    sums = [(1, terms.convolve(base, tuple(sorted(own.items())))) for base, own in weights.items()]
    return progression(terms, terms.add(sums), highest // unit + 1, unit, start, total.dtype)


def narrowed(terms: Terms, value: Value, most: int) -> Few | Wide:
    """A value as a `Few` if it is whole and takes no more than `most` values."""
    value = evaluated(terms, value)
    if isinstance(value, Few) or value.dtype.kind == "f" or value.high - value.low >= most:
        return value
    above_lowest = terms.compute(Op.SUB, value.term, value.low)
    code = terms.compute(Op.MIN, above_lowest, value.high - value.low)
    return few([code], np.arange(value.low, value.high + 1).astype(value.dtype)[None])


def as_word(terms: Terms, value: Value) -> Wide:
    """A whole or a bool value in 32 bits."""
    value = evaluated(terms, value)
    if isinstance(value, Wide):
        return value
    if value.low < LEAST or value.high > MOST:
        fits = (value.table >= LEAST) & (value.table <= MOST)
        terms.flagged.append((TOO_WIDE, few(value.indices, ~fits)))
        value = few(value.indices, np.where(fits, value.table, 0))
    if value.is_constant:
        term = terms.constant(value.low)
    elif not value.indices:
        term = terms.make("look_up_words", value.table.astype(np.int32).view(np.uint32))
    else:
        code, step, _ = counted(terms, value)
        term = terms.compute(Op.ADD, terms.compute(Op.MUL, code, step), value.low)
    return Wide(term, value.dtype, value.low, value.high)


def as_real(terms: Terms, value: Value) -> Term:
    """Any value as a float32. Its tables are data, so that other inputs need no other kernel."""
    value = evaluated(terms, value)
    if isinstance(value, Wide):
        return value.term if value.dtype.kind == "f" else terms.compute(Op.TO_REAL, value.term)
    table = value.table.astype(np.float64)
    if value.indices and ((table == np.rint(table)) & (abs(table) <= _MOST_EXACT)).all():
        return as_real(terms, as_word(terms, Few(value.indices, table.astype(np.int32))))
    words = shared(table.astype(np.float32).view(np.uint32))
    return terms.compute(Op.AS_REAL, terms.make("look_up_words", words, *value.indices))


def bit_of(terms: Terms, value: Few) -> Term:
    """1 where a value is true."""
    return terms.look_up(value.table != 0, *value.indices)
