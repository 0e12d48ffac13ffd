"""Tables in algebraic normal form: an XOR of products of the bits of the indices.

All tables of one shape then share one circuit, and differ only in the coefficients, which are
data. That is how one kernel runs a list of rules.
"""

import numpy as np

from cagpu_backends.tracing import Wire


def coefficients_of(tables: np.ndarray) -> np.ndarray:
    """The Möbius transform of tables of shape `(rules, *lengths)`, with the same shape.

    An entry of a table is the XOR of the coefficients whose indices have only bits that its own
    indices have. Don't-cares count as 0.
    """
    coefficients = np.maximum(tables, 0)
    for axis, length in enumerate(tables.shape[1:], 1):
        along_axis = np.moveaxis(coefficients, axis, 0)  # a view
        for place in range((length - 1).bit_length()):
            bit = 1 << place
            with_bit = np.flatnonzero(np.arange(length) & bit)
            along_axis[with_bit] ^= along_axis[with_bit ^ bit]
    return coefficients


def evaluate(coefficients: list[Wire], lengths: tuple[int, ...], indices: list[list[Wire]]) -> Wire:
    """One bit of `table[indices]`, from that bit of each coefficient, in row-major order.

    `lengths` is the table's shape, and each index is a list of binary digits, lowest first.
    """
    terms = coefficients
    for length, digits in zip(reversed(lengths), reversed(indices), strict=True):
        rows = [terms[start : start + length] for start in range(0, len(terms), length)]
        terms = [_evaluate_row(row, digits) for row in rows]
    (result,) = terms
    return result


def _evaluate_row(coefficients: list[Wire], digits: list[Wire]) -> Wire:
    """XOR together each coefficient times the digits that are set in its position."""
    if len(coefficients) == 1:
        return coefficients[0]
    highest = (len(coefficients) - 1).bit_length() - 1
    without_digit = _evaluate_row(coefficients[: 1 << highest], digits)
    with_digit = _evaluate_row(coefficients[1 << highest :], digits)
    return without_digit ^ (digits[highest] & with_digit)
