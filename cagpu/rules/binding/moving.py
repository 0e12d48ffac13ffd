"""Operations that read other cells or other entries: rolls, sums of neighbours and tables."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cagpu.rules.array_sums import by_distinct_weights
from cagpu.rules.binding import convert
from cagpu.rules.binding.elementwise import cast, ufunc
from cagpu.rules.binding.tabulating import MOST_REAL_CASES
from cagpu.rules.binding.terms import Problem, Terms, UnsupportedError
from cagpu.rules.binding.values import (
    LEAST,
    MOST,
    Few,
    Uniform,
    Value,
    Wide,
    aligned,
    few,
    joint_size,
    number,
)
from cagpu.rules.neighbourhoods import neighbourhood_of
from cagpu_backends.operations import Offset, Op, moved

# Each of so many addends is an operation of its own in the kernel.
_MOST_ADDED_SINGLY = 1000


def rolled(terms: Terms, value: Value, offset: Offset) -> Value:
    """A value as it is some cells away."""
    if isinstance(value, Uniform):
        return replace(value, offset=moved(value.offset, offset))
    value = convert.evaluated(terms, value)
    if isinstance(value, Wide):
        return replace(value, term=terms.at(value.term, offset))
    value = convert.coded(terms, value)
    return Few(tuple(terms.at(index, offset) for index in value.indices), value.table)


def neighbour_sum(terms: Terms, value: Value, weights: np.ndarray) -> Value:
    """As the public function. The weights have the grid's number of axes."""
    is_real = value.dtype.kind == "f"
    if not is_real:
        value = cast(terms, value, np.promote_types(value.dtype, np.int32))
    if not is_real and weights.dtype.kind != "f":
        return _whole_sum(terms, convert.evaluated(terms, value), weights)
    groups = by_distinct_weights(weights)
    _require_few(len(groups), "distinct real weights")
    total: Value = Few((), np.zeros(1, np.result_type(value.dtype, weights.flat[0].item())))
    for weight, places in groups:
        part = (
            _added_singly(terms, value, places) if is_real else neighbour_sum(terms, value, places)
        )
        total = ufunc(terms, "add", total, ufunc(terms, "multiply", number(weight), part))
    return total


def _whole_sum(terms: Terms, value: Few | Wide, weights: np.ndarray) -> Value:
    positive, negative = np.maximum(weights, 0), np.maximum(-weights, 0)
    up, down = int(positive.sum(dtype=int)), int(negative.sum(dtype=int))
    low, high = up * value.low - down * value.high, up * value.high - down * value.low
    if low < LEAST or high > MOST:  # each addition is then checked
        return _added_singly(terms, value, weights)
    if isinstance(value, Wide):
        plus, minus = (
            terms.convolve(value.term, neighbourhood_of(w)) for w in (positive, negative)
        )
        return Wide(terms.compute(Op.SUB, plus, minus), value.dtype, low, high)
    # A negative weight counts how far a cell lies below the highest value.
    rising, step, count = convert.counted(terms, value)
    falling = terms.look_up(np.arange(count)[None, ::-1], rising)
    addends = [
        (1, terms.convolve(term, neighbourhood_of(own)))
        for term, own, total in ((rising, positive, up), (falling, negative, down))
        if total
    ]
    sums = (up + down) * (count - 1) + 1
    return convert.progression(terms, terms.add(addends), sums, step, np.array([low]), value.dtype)


def _added_singly(terms: Terms, value: Value, weights: np.ndarray) -> Value:
    _require_few(
        int(np.count_nonzero(weights)), "neighbours that are real, or whose sum may overflow"
    )
    total: Value = Few((), np.zeros(1, value.dtype))
    for offset, weight in neighbourhood_of(weights):
        addend = rolled(terms, value, offset)
        addend = addend if weight == 1 else ufunc(terms, "multiply", addend, number(weight))
        total = ufunc(terms, "add", total, addend)
    return total


def _require_few(count: int, what: str) -> None:
    if count > _MOST_ADDED_SINGLY:
        raise UnsupportedError(
            f"The sum has {count:,} {what}; the limit is {_MOST_ADDED_SINGLY:,}. Sum small whole "
            "numbers with whole weights, and scale the result."
        )


def indexed(terms: Terms, table: np.ndarray, indices: Sequence[Value]) -> Value:
    """`table[variant, *indices]`. As in NumPy, a negative index counts from the end."""
    shape = table.shape[1:]
    if len(indices) != len(shape) or not table.size:
        raise UnsupportedError(
            f"The table has shape {shape}, but {len(indices)} index(es). Give one for each axis."
        )
    for index in indices:
        if index.dtype.kind not in "iu":
            raise UnsupportedError(
                f"An index is {index.dtype}. Write index.astype(int), or for a mask [mask != 0]."
            )
    places = [_place_in(terms, index, length) for index, length in zip(indices, shape, strict=True)]
    if joint_size(places) > max(MOST_REAL_CASES, table[0].size):
        places = [convert.coded(terms, each) for each in places]
    joint, tables = aligned(places)
    variants = np.arange(len(table)).reshape(-1, *[1] * len(joint))
    return few(joint, table[(variants, *tables)])


def _place_in(terms: Terms, index: Value, length: int) -> Few:
    """An index from 0 to below a length. It is flagged where it is out of range."""
    index = cast(terms, index, np.dtype(np.int64))
    is_low = ufunc(terms, "less", index, number(-length))
    is_high = ufunc(terms, "less", number(length - 1), index)
    problem = Problem(f"an index is outside a table of {length} entries", "Bound it with np.clip.")
    terms.flagged.append((problem, ufunc(terms, "logical_or", is_low, is_high)))
    place = convert.narrowed(terms, ufunc(terms, "remainder", index, number(length)), length)
    assert isinstance(place, Few)
    return place
