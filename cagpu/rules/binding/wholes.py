"""NumPy's arithmetic on whole numbers of 32 bits. Ranges show where nothing can overflow."""

from itertools import product

import numpy as np

from cagpu.rules.binding.convert import TOO_WIDE
from cagpu.rules.binding.tabulating import BY_ZERO, overflow
from cagpu.rules.binding.terms import Terms
from cagpu.rules.binding.values import LEAST, MOST, Few, Wide, limits_of, truth
from cagpu.rules.formula import Term
from cagpu_backends.operations import OPERATORS, Op

_RING = {"add": Op.ADD, "subtract": Op.SUB, "multiply": Op.MUL}
_BITWISE = {"bitwise_and": Op.AND, "bitwise_or": Op.OR, "bitwise_xor": Op.XOR}


def on_wholes(terms: Terms, name: str, a: Wide, b: Wide) -> Few | Wide | None:
    """A ufunc of two numbers of one type, or None if it is not among these."""
    if name in _RING:
        return _in_the_ring(terms, name, a, b)
    if name in _BITWISE:
        return _bitwise(terms, _BITWISE[name], a, b)
    if name in ("floor_divide", "remainder"):
        return _divided(terms, name, a, b)
    if name == "equal":
        return truth(terms.equal(a.term, b.term))
    if name == "less":
        return truth(_less(terms, a, b))
    if name in ("minimum", "maximum"):
        bound, chosen = (min, (a, b)) if name == "minimum" else (max, (b, a))
        term = terms.select(_less(terms, a, b), *(each.term for each in chosen))
        return Wide(term, a.dtype, bound(a.low, b.low), bound(a.high, b.high))
    return None


def fitted(terms: Terms, value: Wide, dtype: np.dtype) -> Wide:
    """A number in another whole type. It is flagged where it does not fit."""
    least, most = limits_of(dtype)
    if value.low < least or value.high > most:
        terms.flagged.append((overflow(dtype), truth(outside(terms, value.term, least, most))))
    return Wide(value.term, dtype, *_clipped(value.low, value.high, least, most))


def outside(terms: Terms, term: Term, least: int, most: int) -> Term:
    """1 where a number lies outside a range."""
    return terms.less(most - least, terms.compute(Op.SUB, term, least))


def _clipped(low: int, high: int, least: int, most: int) -> tuple[int, int]:
    return min(max(low, least), most), max(min(high, most), least)


def _less(terms: Terms, a: Wide, b: Wide) -> Term:
    if min(a.low, b.low) >= 0:
        return terms.less(a.term, b.term)
    return terms.less(terms.compute(Op.XOR, a.term, LEAST), terms.compute(Op.XOR, b.term, LEAST))


def _in_the_ring(terms: Terms, name: str, a: Wide, b: Wide) -> Wide:
    term = terms.compute(_RING[name], a.term, b.term)
    ends = [OPERATORS[_RING[name]](*pair) for pair in product((a.low, a.high), (b.low, b.high))]
    if min(ends) < LEAST or max(ends) > MOST:
        # A result that has wrapped is 2**32 or more away from the one that reals give.
        real_a, real_b, wrapped = (
            terms.compute(Op.TO_REAL, each) for each in (a.term, b.term, term)
        )
        error = terms.real(
            "fabs", terms.real("subtract", terms.real(name, real_a, real_b), wrapped)
        )
        problem = TOO_WIDE if np.iinfo(a.dtype).max > MOST else overflow(a.dtype)
        terms.flagged.append((problem, truth(terms.real("less", 2.0**31, error))))
    return fitted(terms, Wide(term, a.dtype, *_clipped(min(ends), max(ends), LEAST, MOST)), a.dtype)


def _bitwise(terms: Terms, op: Op, a: Wide, b: Wide) -> Wide:
    term = terms.compute(op, a.term, b.term)
    unsigned = [each.high for each in (a, b) if each.low >= 0]
    if op is Op.AND and unsigned:
        return Wide(term, a.dtype, 0, min(unsigned))
    high = (1 << max(a.high, b.high, ~a.low, ~b.low).bit_length()) - 1
    return Wide(term, a.dtype, 0 if len(unsigned) == 2 else ~high, high)


def _divided(terms: Terms, name: str, a: Wide, b: Wide) -> Wide:
    """Division rounds down, and the remainder has the sign of the divisor."""
    compute = terms.compute
    divisor = b.term
    if b.low <= 0 <= b.high:
        is_zero = terms.equal(b.term, 0)
        terms.flagged.append((BY_ZERO, truth(is_zero)))
        divisor = compute(Op.OR, divisor, is_zero)
    if min(a.low, b.low) >= 0:
        quotient = compute(Op.DIV, a.term, divisor)
        low, high = 0, a.high // max(b.low, 1)
    else:
        quotient = _signed_quotient(terms, a.term, divisor)
        high = max(a.high, -a.low) // max(b.low, 1)
        low = -high - 1
    if name == "remainder":
        remainder = compute(Op.SUB, a.term, compute(Op.MUL, quotient, divisor))
        return Wide(remainder, a.dtype, min(b.low + 1, 0), max(b.high - 1, 0))
    least, most = limits_of(a.dtype)
    if a.low == least < 0 and b.low < 0:
        is_too_large = compute(Op.AND, terms.equal(a.term, least), terms.equal(b.term, -1))
        terms.flagged.append((overflow(a.dtype), truth(is_too_large)))
    return Wide(quotient, a.dtype, *_clipped(low, high, least, most))


def _signed_quotient(terms: Terms, a: Term, b: Term) -> Term:
    compute = terms.compute
    size_a, size_b = (
        terms.select(terms.less(MOST, each), compute(Op.SUB, 0, each), each) for each in (a, b)
    )
    signs_differ = terms.less(MOST, compute(Op.XOR, a, b))
    rounding = terms.select(signs_differ, compute(Op.SUB, size_b, 1), 0)
    size = compute(
        Op.DIV, compute(Op.ADD, size_a, rounding), compute(Op.OR, size_b, terms.equal(size_b, 0))
    )
    return terms.select(signs_differ, compute(Op.SUB, 0, size), size)
