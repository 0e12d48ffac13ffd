"""Ufuncs, `where` and casts, on values of any form. Types follow NumPy's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cagpu.rules.binding import chance, convert, tabulating
from cagpu.rules.binding.reals import no_whole_number, on_reals, truncated
from cagpu.rules.binding.terms import Terms, UnsupportedError
from cagpu.rules.binding.values import INT64, Few, Sum, Uniform, Value, Wide, few, limits_of, number
from cagpu.rules.binding.wholes import fitted, on_wholes
from cagpu.rules.graph import ORDERINGS

_COMPARISONS = (*ORDERINGS, "equal", "not_equal")
_LOGICAL = ("logical_and", "logical_or", "logical_xor", "logical_not")
# With Python's numbers alone, these give another of Python's numbers.
_OPERATORS = (
    *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "power", "negative"),
    *("absolute", "bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"),
)
# A whole number with so few values goes back into tables, which know more than a range does.
_MOST_NARROWED = 64
# Up to here, a whole exponent is a few multiplications.
_MOST_EXPONENT = 1 << 10
# In a longer sum, looking for parts that could share a table would take quadratic time.
_MOST_MERGED = 32
BOOL = np.dtype(bool)


def ufunc(terms: Terms, name: str, *values: Value) -> Value:
    """The value of one of NumPy's ufuncs."""
    if name in ORDERINGS and sum(isinstance(each, Uniform) for each in values) == 1:
        return chance.compared(terms, name, *values)
    *types, result_type = _types_for(name, values)
    is_weak = name in _OPERATORS and all(_is_weak(each) for each in values)
    if result_type.kind in "iu" and not is_weak:
        total = _summed(name, values, result_type)
        if total is not None:
            return total
    typed = [cast(terms, each, dtype) for each, dtype in zip(values, types, strict=True)]
    operands = [convert.narrowed(terms, each, _MOST_NARROWED) for each in typed]
    tables = [each for each in operands if isinstance(each, Few)]
    if len(tables) == len(operands) and tabulating.is_cheap(tables):
        return tabulating.tabulated(terms, name, tables, is_weak)
    if name in ("greater", "greater_equal", "less_equal", "not_equal"):
        return _by_simpler_comparison(terms, name, *operands)
    result: Value | None = None
    if len(tables) == len(operands):
        result = tabulating.combined(terms, name, tables, is_weak)
    result = result or _on_wide(terms, name, operands, result_type)
    if result is None:
        raise UnsupportedError(
            f"np.{name} can be compiled only for operands that take few values. Write it with "
            "operators, np.where and the usual real functions."
        )
    return result


def where(terms: Terms, condition: Value, yes: Value, no: Value) -> Value:
    dtype = np.result_type(*map(_example_of, (yes, no)))
    truth = as_bool(terms, condition)
    if truth.is_constant:
        return cast(terms, yes if truth.table[0] else no, dtype)
    choices = [
        convert.narrowed(terms, cast(terms, each, dtype), _MOST_NARROWED) for each in (yes, no)
    ]
    tables = [each for each in choices if isinstance(each, Few)]
    if len(tables) == 2:
        result = tabulating.combined(terms, "where", [truth, *tables], is_weak=False)
        assert result  # ranks serve any number of cases
        return result
    bit = convert.bit_of(terms, truth)
    if dtype.kind == "f":
        return Wide(terms.select(bit, *(convert.as_real(terms, each) for each in choices)), dtype)
    a, b = (convert.as_word(terms, each) for each in choices)
    return Wide(terms.select(bit, a.term, b.term), dtype, min(a.low, b.low), max(a.high, b.high))


def as_bool(terms: Terms, value: Value) -> Few:
    """Where a value is not 0."""
    value = convert.evaluated(terms, value)
    if isinstance(value, Few):
        return few(value.indices, value.table != 0)
    result = ufunc(terms, "not_equal", value, number(0))
    assert isinstance(result, Few)
    return result


def cast(terms: Terms, value: Value, dtype: np.dtype) -> Value:
    """A value in another type. Where NumPy would wrap, it is flagged."""
    if value.dtype == dtype:
        return replace(value, is_weak=False) if isinstance(value, Few) else value
    if dtype.kind == "b":
        return as_bool(terms, value)
    if isinstance(value, Sum) and dtype.kind in "iu" and _fits(value.low, value.high, dtype):
        return replace(value, dtype=dtype)
    value = convert.narrowed(terms, value, tabulating.MOST_REAL_CASES if dtype.kind == "f" else 0)
    if isinstance(value, Few):
        return _cast_table(terms, value, dtype)
    if dtype.kind == "f":
        return Wide(convert.as_real(terms, value), dtype)
    if value.dtype.kind == "f":
        return truncated(terms, value.term, dtype)
    return fitted(terms, value, dtype)


def _cast_table(terms: Terms, value: Few, dtype: np.dtype) -> Few:
    table = value.table
    if dtype.kind != "f" and table.dtype.kind != "b":
        is_real, limits = table.dtype.kind == "f", np.iinfo(dtype)
        rounded = np.trunc(table.astype(np.float64)) if is_real else table
        fits = (rounded >= limits.min) & (rounded < limits.max + 1)
        if not fits.all():
            problem = no_whole_number(dtype) if is_real else tabulating.overflow(dtype)
            terms.flagged.append((problem, few(value.indices, ~fits)))
            table = np.where(fits, table, 0)
    return few(value.indices, table.astype(dtype))


def _types_for(name: str, values: Sequence[Value]) -> tuple[np.dtype, ...]:
    """Those in which NumPy computes a ufunc: one for each operand, and that of the result."""
    if name in _LOGICAL:
        return (BOOL,) * (len(values) + 1)
    examples = list(map(_example_of, values))
    if name in _COMPARISONS and all(each.dtype.kind != "f" for each in values):
        if any(map(_is_weak, values)):  # Python's whole numbers compare rightly, however large
            examples = [np.dtype(np.int64)] * 2
    elif all(map(_is_weak, values)):
        examples = [each.dtype for each in values]
    kinds = [each if isinstance(each, np.dtype) else type(each) for each in examples]
    try:
        return getattr(np, name).resolve_dtypes((*kinds, None))
    except TypeError as error:
        types = " and ".join(str(each.dtype) for each in values)
        raise UnsupportedError(
            f"NumPy has no {name} for {types}: {str(error).rstrip('.')}. Use astype first."
        ) from None


def _is_weak(value: Value) -> bool:
    return isinstance(value, Few) and value.is_weak


def _example_of(value: Value) -> Any:
    """What stands for a value when types are promoted."""
    return value.dtype.type(0).item() if _is_weak(value) else value.dtype


def _fits(low: int, high: int, dtype: np.dtype) -> bool:
    least, most = limits_of(dtype)
    return least <= low and high <= most


def _summed(name: str, values: Sequence[Value], dtype: np.dtype) -> Value | None:
    """A sum, a difference or a multiple that cannot overflow, with its parts kept apart."""
    low = high = 0
    parts: list[Few] = []
    for factor, value in _as_addends(name, values):
        if not isinstance(value, Few | Sum) or not _fits(value.low, value.high, INT64):
            return None
        low += min(factor * value.low, factor * value.high)
        high += max(factor * value.low, factor * value.high)
        parts += tabulating.scaled(value, factor)
    if not parts or not _fits(low, high, dtype):
        return None
    if len(parts) > _MOST_MERGED:
        return Sum(tuple(parts), dtype, low, high)
    return tabulating.sum_of(parts, dtype)


def _as_addends(name: str, values: Sequence[Value]) -> list[tuple[int, Value]]:
    """Factors and values whose products add up to a ufunc's result; or none."""
    first, last = values[0], values[-1]
    if name in ("add", "subtract"):
        return [(1, first), (1 if name == "add" else -1, last)]
    if name == "negative":
        return [(-1, first)]
    for total, factor in ((first, last), (last, first)):
        is_multiple = name == "multiply" and isinstance(total, Sum)
        if is_multiple and isinstance(factor, Few) and factor.is_constant:
            return [(factor.low, total)]
    return []


def _by_simpler_comparison(terms: Terms, name: str, a: Value, b: Value) -> Value:
    if name == "not_equal":
        return ufunc(terms, "logical_not", ufunc(terms, "equal", a, b))
    if name.startswith("greater"):
        name, a, b = name.replace("greater", "less"), b, a
    if name == "less":
        return ufunc(terms, "less", a, b)
    may_be_nan = [
        each.dtype.kind == "f" and (not isinstance(each, Few) or np.isnan(each.table).any())
        for each in (a, b)
    ]
    if not any(may_be_nan):
        return ufunc(terms, "logical_not", ufunc(terms, "less", b, a))
    return ufunc(terms, "logical_or", ufunc(terms, "less", a, b), ufunc(terms, "equal", a, b))


def _on_wide(
    terms: Terms, name: str, values: Sequence[Few | Wide], dtype: np.dtype
) -> Value | None:
    """A ufunc whose operands have the types that it computes in, by 32-bit arithmetic."""
    simpler = _by_simpler_ufuncs(terms, name, values[0], values[-1])
    if simpler is not None:
        return cast(terms, simpler, dtype)
    if values[0].dtype.kind == "f":
        return on_reals(terms, name, [convert.as_real(terms, each) for each in values], dtype)
    if len(values) == 2:
        result = on_wholes(terms, name, *(convert.as_word(terms, each) for each in values))
        if result is not None:
            return result
    narrow = [convert.narrowed(terms, each, tabulating.MOST_REAL_CASES) for each in values]
    tables = [each for each in narrow if isinstance(each, Few)]
    return tabulating.combined(terms, name, tables, False) if len(tables) == len(values) else None


def _by_simpler_ufuncs(terms: Terms, name: str, a: Value, b: Value) -> Value | None:
    def of(name: str, *operands: Value | int) -> Value:
        return ufunc(terms, name, *(number(n) if isinstance(n, int) else n for n in operands))

    is_whole = a.dtype.kind != "f"
    if name == "positive" or (is_whole and name in ("floor", "ceil", "trunc")):
        return a
    if name == "negative":
        return of("subtract", 0, a) if is_whole else of("multiply", a, -1)
    if name == "square":
        return of("multiply", a, a)
    if name == "sign":
        least = -1 if a.dtype.kind == "i" else 0
        return of("maximum", of("minimum", a, 1), least) if is_whole else _sign_of_real(terms, a)
    if name == "power" and isinstance(b, Few):
        return _by_squaring(terms, a, b)
    if not is_whole:
        return None
    if name == "absolute":
        return of("maximum", of("maximum", a, of("negative", a)), 0) if a.dtype.kind == "i" else a
    if name == "invert":
        return of("subtract", -1 if a.dtype.kind == "i" else 256**a.dtype.itemsize - 1, a)
    if name in ("left_shift", "right_shift") and isinstance(b, Few):
        power = of("left_shift", Few((), np.ones(1, np.int64)), b)
        return of("multiply" if name == "left_shift" else "floor_divide", a, power)
    if name in ("isnan", "isinf", "isfinite"):
        return number(name == "isfinite")
    return None


def _sign_of_real(terms: Terms, a: Value) -> Value:
    is_positive = ufunc(terms, "greater", a, number(0))
    is_negative = ufunc(terms, "less", a, number(0))
    return where(terms, is_positive, number(1), where(terms, is_negative, number(-1), a))


def _by_squaring(terms: Terms, base: Value, exponent: Few) -> Value | None:
    """A power with a small whole exponent, which may differ from cell to cell if it is real."""
    table = exponent.table
    is_small = ((table >= 0) & (table <= _MOST_EXPONENT) & (table % 1 == 0)).all()
    if not is_small or (base.dtype.kind != "f" and not exponent.is_constant):
        return None
    one = Few((), np.ones(1, base.dtype))
    result: Value = one
    for place in range(exponent.high.bit_length()):
        base = ufunc(terms, "multiply", base, base) if place else base
        has_bit = few(exponent.indices, (table.astype(int) >> place) & 1 == 1)
        if has_bit.table.any():
            product = base if result is one else ufunc(terms, "multiply", result, base)
            result = where(terms, has_bit, product, result)
    return result
