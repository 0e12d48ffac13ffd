"""NumPy's arithmetic on reals that take many values. It is done in float32."""

import math

import numpy as np

from cagpu.rules.binding.terms import Problem, Terms
from cagpu.rules.binding.values import Few, Wide, limits_of, truth
from cagpu.rules.formula import Term
from cagpu_backends.operations import REAL_COMPARISONS, REAL_FUNCTIONS, Op

_OTHER_NAMES = {"absolute": "fabs", "float_power": "power"}


def on_reals(terms: Terms, name: str, operands: list[Term], dtype: np.dtype) -> Few | Wide | None:
    """A ufunc whose result has some type, or None if it is not among these."""
    name = _OTHER_NAMES.get(name, name)
    if name in REAL_COMPARISONS:
        return truth(terms.real(name, *operands))
    term = (
        terms.real(name, *operands) if name in REAL_FUNCTIONS else _composed(terms, name, *operands)
    )
    if term is None:
        return None
    return truth(term) if dtype.kind == "b" else Wide(term, dtype)


def _composed(terms: Terms, name: str, a: Term, b: Term | None = None) -> Term | None:
    real = terms.real
    if name == "isnan":
        return terms.equal(real("equal", a, a), 0)
    if name in ("isinf", "isfinite"):
        return real("equal" if name == "isinf" else "less", real("fabs", a), math.inf)
    if name == "reciprocal":
        return real("divide", 1.0, a)
    if name in ("deg2rad", "radians", "rad2deg", "degrees"):
        return real("multiply", a, float(getattr(np, name)(1.0)))
    if b is None:
        return None
    if name in ("minimum", "maximum", "fmin", "fmax"):
        is_better = real("less", b, a) if "min" in name else real("less", a, b)
        maybe_nan = a if name.startswith("f") else b  # fmin passes over NaN, and minimum gives it
        is_nan = terms.equal(real("equal", maybe_nan, maybe_nan), 0)
        return terms.select(terms.compute(Op.OR, is_better, is_nan), b, a)
    if name in ("remainder", "floor_divide"):
        truncated = real("fmod", a, b)
        has_wrong_sign = real("less", real("multiply", truncated, real("copysign", 1.0, b)), 0.0)
        remainder = terms.select(has_wrong_sign, real("add", truncated, b), truncated)
        quotient = real("rint", real("divide", real("subtract", a, remainder), b))
        return remainder if name == "remainder" else quotient
    return None


def truncated(terms: Terms, term: Term, dtype: np.dtype) -> Wide:
    """A real as a whole number, rounded towards 0. It is flagged where it does not fit."""
    least, most = limits_of(dtype)
    rounded = terms.real("trunc", term)
    is_above = terms.real("less_equal", float(least), rounded)
    fits = terms.compute(Op.AND, is_above, terms.real("less", rounded, most + 1.0))
    terms.flagged.append((no_whole_number(dtype), truth(terms.equal(fits, 0))))
    return Wide(terms.select(fits, terms.compute(Op.TO_WHOLE, term), 0), dtype, least, most)


def no_whole_number(dtype: np.dtype) -> Problem:
    return Problem(f"a real is NaN, or does not fit {dtype}", "Bound it with np.clip first.")
