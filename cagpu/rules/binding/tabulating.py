"""Operations on values that take few cases: NumPy computes each case."""

from collections.abc import Sequence

import numpy as np

from cagpu.rules.binding.convert import bit_of, coded, ranked
from cagpu.rules.binding.terms import Problem, Terms
from cagpu.rules.binding.values import Few, Sum, aligned, few, joint_size, truth

# A table of so many entries is a small circuit, whatever it holds.
_ALWAYS_FUSED = 64
# Operands that share an index stay in one table for longer, which knows what cannot occur together.
_FUSED_IF_RELATED = 512
MOST_WHOLE_CASES = 1 << 12
MOST_REAL_CASES = 1 << 16
"""Beyond so many cases, arithmetic takes over. On reals it rounds otherwise, so it comes later."""

BY_ZERO = Problem(
    "a whole number is divided by 0",
    "Guard it, as in np.where(n > 0, a // n, 0), or divide by np.maximum(n, 1).",
)
NEGATIVE_POWER = Problem("a whole number is raised to a negative power", "Make the base real.")
_DIVISIONS = ("floor_divide", "remainder", "fmod")
_CAN_OVERFLOW = ("add", "subtract", "multiply", "power", "negative", "absolute", "square")


def overflow(dtype: np.dtype) -> Problem:
    return Problem(
        f"a whole number does not fit {dtype}",
        "Nothing wraps. Use a wider type or a real one, or take a remainder sooner.",
    )


def is_cheap(values: Sequence[Few]) -> bool:
    """Whether one table over all their indices is the best way to combine some values."""
    size, sizes = joint_size(values), [value.size for value in values]
    are_related = size < np.prod(sizes, dtype=float)
    return size <= max(*sizes, _FUSED_IF_RELATED if are_related else _ALWAYS_FUSED)


def tabulated(terms: Terms, name: str, values: Sequence[Few], is_weak: bool = False) -> Few:
    """One of NumPy's ufuncs, or "where", on values that have the types which it computes in."""
    indices, tables = aligned(values)

    def flag(problem: Problem, is_wrong: np.ndarray) -> None:
        if is_wrong.any():
            terms.flagged.append((problem, few(indices, is_wrong)))

    is_whole = tables[-1].dtype.kind in "iu"
    if is_whole and name in _DIVISIONS:
        flag(BY_ZERO, tables[1] == 0)
    if is_whole and name == "power":
        flag(NEGATIVE_POWER, tables[1] < 0)
        tables[1] = np.maximum(tables[1], 0)
    result = getattr(np, name)(*tables)
    if is_whole and name in (*_CAN_OVERFLOW, "floor_divide", "left_shift"):
        reals = [table.astype(np.float64) for table in tables]
        exact = reals[0] * 2 ** reals[1] if name == "left_shift" else getattr(np, name)(*reals)
        has_wrapped = abs(exact - result) > 2.0 ** (8 * result.itemsize - 1)
        if name == "floor_divide":
            has_wrapped &= tables[1] != 0
        flag(overflow(result.dtype), has_wrapped)
    return few(indices, result, is_weak)


def by_ranks(terms: Terms, name: str, values: Sequence[Few]) -> Few | None:
    """Compare or choose between coded values by their ranks, if the operation is of that kind."""
    if name == "where":
        condition, *choices = values
        (yes, no), entries = ranked(terms, choices)
        return few([terms.select(bit_of(terms, condition), yes, no)], entries)
    is_ordered = all((value.table == value.table).all() for value in values)  # which NaN is not
    if name not in ("less", "equal", "minimum", "maximum") or not is_ordered:
        return None
    (a, b), entries = ranked(terms, values)
    if name in ("less", "equal"):
        return truth(terms.make(name, a, b))
    chosen = (a, b) if name == "minimum" else (b, a)
    return few([terms.select(terms.less(a, b), *chosen)], entries)


def combined(terms: Terms, name: str, values: Sequence[Few], is_weak: bool) -> Few | None:
    """An operation on few cases, in the best way; or None if the cases are too many."""
    if is_cheap(values):
        return tabulated(terms, name, values, is_weak)
    codes = [coded(terms, value) for value in values]
    result = None if is_cheap(codes) else by_ranks(terms, name, codes)
    most = MOST_REAL_CASES if values[-1].dtype.kind == "f" else MOST_WHOLE_CASES
    if result is None and (is_cheap(codes) or joint_size(codes) <= most):
        return tabulated(terms, name, codes)
    return result


def scaled(value: Few | Sum, factor: int) -> list[Few]:
    """The parts of a whole value, each times a factor."""
    if isinstance(value, Sum) and factor == 1:
        return list(value.parts)
    parts = value.parts if isinstance(value, Sum) else [value]
    return [few(part.indices, part.table.astype(np.int64) * factor) for part in parts]


def sum_of(parts: Sequence[Few], dtype: np.dtype) -> Few | Sum:
    """Add parts. One joins an earlier one if that makes no table larger."""
    merged: list[Few] = []
    for new in parts:
        own = set(new.indices)
        for place, old in enumerate(merged):
            are_nested = own <= set(old.indices) or own >= set(old.indices)
            if are_nested and bool(own) == bool(old.indices):
                indices, tables = aligned([old, new])
                merged[place] = few(indices, tables[0] + tables[1])
                break
        else:
            merged.append(new)
    if sum(bool(part.indices) for part in merged) > 1:
        return Sum.of(merged, dtype)
    indices, tables = aligned(merged)
    return few(indices, np.sum(tables, axis=0).astype(dtype))
