"""The values that a step starts from: cells, inputs, positions and the generation."""

import numpy as np

from cagpu.rules.binding.givens import Given, Known, Map, Setting
from cagpu.rules.binding.tabulating import MOST_WHOLE_CASES
from cagpu.rules.binding.terms import Problem, Terms, UnsupportedError
from cagpu.rules.binding.values import INT64, MOST, Few, Value, Wide, few, number, truth
from cagpu.rules.formula import EDGES
from cagpu.rules.neighbourhoods import MOST_RADIUS
from cagpu_backends.operations import Op

_TOO_LATE = Problem("the generation does not fit 32 bits", "Take its remainder first.")
# A position's remainder by a power of two up to here is the same in every word of a row.
_MOST_POSITION_MODULUS = 32
_MOST_GENERATION_MODULUS = 1 << 16


def of_number(value: bool | int | float, dtype: str | None) -> Few:
    """A number in the function's text. Without a type, it is Python's own."""
    if dtype:
        return Few((), np.array([value], dtype))
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise UnsupportedError(f"{value} does not fit 64 bits. Write it as a real.")
    return number(value)


def of_input(terms: Terms, name: str, given: Given) -> Value:
    if isinstance(given, Known):
        return few([], given.array, given.is_weak)
    if isinstance(given, Map):
        term = terms.make("map", name, given.bits)
    else:
        term = terms.make("given", given.number)
    if given.dtype.kind == "f":
        return Wide(terms.compute(Op.AS_REAL, term), given.dtype)
    if given.dtype.kind == "b":
        return truth(term)
    if not isinstance(given, Map):
        return Wide(term, given.dtype)
    if 1 << given.bits > MOST_WHOLE_CASES:
        return Wide(term, given.dtype, given.low, given.high)
    codes = np.arange(given.high + 1 if given.low == 0 else 1 << given.bits)
    values = np.where(codes > given.high, codes - len(codes), codes)
    return few([term], np.maximum(values, given.low).astype(given.dtype)[None])


def length(axis: int, setting: Setting) -> Few:
    if not setting.space[axis]:
        raise UnsupportedError("An unbounded axis has no length. Use a finite grid.")
    return number(setting.space[axis])


def position(terms: Terms, axis: int, setting: Setting) -> Wide:
    term, length = terms.make("position", axis, EDGES), setting.space[axis]
    if not length:
        return Wide(term, INT64)
    beyond = 0 if setting.wraps[axis] else MOST_RADIUS
    return Wide(term, INT64, -beyond, length - 1 + beyond)


def generation(terms: Terms) -> Wide:
    low, high = (terms.make("generation_word", word) for word in range(2))
    is_late = terms.compute(Op.OR, terms.less(MOST, low), terms.less(0, high))
    terms.flagged.append((_TOO_LATE, truth(is_late)))
    return Wide(low, INT64, 0, MOST)


def remainder_of(terms: Terms, op: str, axis: int, modulus: int) -> Few | None:
    """That of the generation or a position, if it can be had without arithmetic on each cell."""
    bits = modulus.bit_length() - 1
    if op == "generation" and modulus <= _MOST_GENERATION_MODULUS:
        term = terms.make("generation_modulo", modulus)
    elif op == "position" and modulus == 1 << bits <= _MOST_POSITION_MODULUS:
        term = terms.make("position_bits", axis, bits, EDGES)
    else:
        return None
    return few([term], np.arange(modulus)[None])
