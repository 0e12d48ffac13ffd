"""Functions of float32 as LLVM code, on single numbers or on vectors."""

import math
import struct

from cagpu_backends.cpu.ir import Value
from cagpu_backends.operations import c_name

_ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_COMPARISONS = {"less": "olt", "less_equal": "ole", "equal": "oeq"}
_INTRINSICS = ("sqrt", "floor", "ceil", "trunc", "rint", "fabs", "copysign")
# The logarithm of 2, as a part whose multiples are exact and a small rest.
_LOG_2_HIGH = 0.693359375
_LOG_2_LOW = math.log(2) - _LOG_2_HIGH
# Beyond these, the exponential function is 0 or infinite.
_LEAST_EXPONENT = -104.0
_MOST_EXPONENT = 89.0


def real_function(name: str, *bits: Value) -> Value:
    """One of `REAL_FUNCTIONS`. Operands and result are 32-bit integers that hold the bits."""
    operands = [_as_real(each) for each in bits]
    if name in _COMPARISONS:
        return _compare(name, *operands).resize(32)
    return _apply(name, *operands).bitcast(bits[0].type)


def to_real(whole: Value) -> Value:
    """The bits of the float32 that is nearest to a signed number."""
    kind = whole.retyped("float")
    return whole.function.emit(kind, f"sitofp {whole} to {kind}").bitcast(whole.type)


def to_whole(bits: Value) -> Value:
    """A float32 without its fraction. If that does not fit 32 bits, some number that does."""
    f = bits.function
    whole = f.emit(bits.type, f"fptosi {_as_real(bits)} to {bits.type}")
    return f.emit(bits.type, f"freeze {whole}")


def _as_real(bits: Value) -> Value:
    return bits.bitcast(bits.retyped("float"))


def _constant(like: Value, number: float) -> Value:
    (bits,) = struct.unpack("<i", struct.pack("<f", number))
    return _as_real(like.function.constant(bits, like.retyped("i32")))


def _compare(name: str, a: Value, b: Value) -> Value:
    return a.function.emit(a.retyped("i1"), f"fcmp {_COMPARISONS[name]} {a}, {b.name}")


def _apply(name: str, first: Value, *others: Value) -> Value:
    f = first.function
    if name in _ARITHMETIC:
        return f.emit(first.type, f"{_ARITHMETIC[name]} {first}, {others[0].name}")
    if name in _INTRINSICS:
        return first.intrinsic(name, *others)
    if name == "exp":
        return _exp(first)
    if not first.lanes:
        return f.call_external(c_name(name), "float", first, *others)
    by_lane = [[each.lane(lane) for each in (first, *others)] for lane in range(first.lanes)]
    return f.vector_of([_apply(name, *operands) for operands in by_lane])


def _exp(x: Value) -> Value:
    """With `x = n * log(2) + r`, this is `2**n` times Taylor's series at the small `r`."""

    def multiply_add(a: Value, b: Value, c: Value) -> Value:
        return _apply("add", _apply("multiply", a, b), c)

    least, most = _constant(x, _LEAST_EXPONENT), _constant(x, _MOST_EXPONENT)
    x = _compare("less", x, least).select(least, x)
    x = _compare("less", most, x).select(most, x)
    n = _apply("rint", _apply("multiply", x, _constant(x, 1 / math.log(2))))
    r = multiply_add(n, _constant(x, -_LOG_2_HIGH), x)
    r = multiply_add(n, _constant(x, -_LOG_2_LOW), r)
    series = _constant(x, 1 / math.factorial(7))
    for power in reversed(range(7)):
        series = multiply_add(series, r, _constant(x, 1 / math.factorial(power)))
    # In two factors, since 2**n itself need not be a float32. An exponent is stored plus 127.
    both_exponents = to_whole(n.bitcast(n.retyped("i32"))) + 2 * 127
    half = both_exponents >> 1
    for exponent in (half, both_exponents - half):
        series = _apply("multiply", series, _as_real(exponent << 23))
    return series
