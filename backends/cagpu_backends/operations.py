"""The operations of the program language, with what each takes and gives."""

import operator
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, NamedTuple

ONES = 0xFFFFFFFF
"""A word with all its bits set."""
Offset = tuple[int, ...]
"""A distance along each space axis."""


class Type(Enum):
    """What a value can be. A BOOL serves as a U32 too."""

    U32 = "u32"
    """An unsigned number of 32 bits, or one bit of each of 32 cells."""
    BOOL = "bool"
    """0 or 1."""
    F32 = "f32"
    """A real number of 32 bits."""


class Table(NamedTuple):
    """An array of unsigned numbers that is given to a program with each call."""

    number: int
    itemsize: int
    """1, 2 or 4 bytes."""


class Placed(NamedTuple):
    """In a scheduled program: a plane or an axis, and the offset in elements where it is read."""

    number: int
    offset: Offset


class Loop(NamedTuple):
    """What a REPEAT does. Its first operands are a state, and the others are constants.

    In each round the `body`, a `Program`, reads the state as its planes, the constants as its
    scalars and the round as its step. Its outputs are the next state. The first value of the state
    is the result. Once the last is 0, the result must stay as it is, so that the loop can stop.
    """

    body: Any
    most_rounds: int
    usual_rounds: int

    def __str__(self) -> str:
        return f"({self.most_rounds} rounds of {len(self.body.instructions)} instructions)"


class Op(Enum):
    """An operation. Its value is its name in a printed program."""

    # Inputs.
    CONSTANT = "constant"  # a fixed number
    SCALAR = "scalar"  # a number that is given with each call
    CELL = "cell"  # the element in one plane
    COORDINATE = "coordinate"  # the element's index along an axis
    GROUP = "group"  # its index along the batch
    STEP = "step"  # the steps since the call began
    INSIDE = "inside"  # ones in the bits that lie within the grid along an axis
    SUM = "sum"  # one of the program's wide sums, around the element
    # Other places.
    SHIFT = "shift"  # its operand, as it is at an offset from here
    GATHER = "gather"  # a table's entry at an index, which must be in range
    READ = "read"  # a table's entry at the coordinate plus a number that is the same everywhere
    # Bits. A shift is by less than 32.
    AND = "and"
    OR = "or"
    XOR = "xor"
    ANDNOT = "andnot"  # the first operand, and not the second
    NOT = "not"
    SHL = "shl"
    SHR = "shr"
    # Arithmetic, which wraps.
    ADD = "add"
    SUB = "sub"
    MUL = "mul"
    DIV = "div"  # by anything but 0
    MIN = "min"
    # Real numbers.
    REAL = "real"  # one of the `REAL_FUNCTIONS`
    TO_REAL = "to_real"  # the real that is nearest to a number in two's complement
    TO_WHOLE = "to_whole"  # the reverse, towards 0. Beyond 32 bits it gives anything
    AS_REAL = "as_real"  # the same bits, as an F32
    AS_BITS = "as_bits"  # the same bits, as a U32
    # Choices.
    EQ = "eq"
    LT = "lt"
    SELECT = "select"  # the second operand if the first is 1, or else the third
    REPEAT = "repeat"  # see `Loop`
    # What `walk.schedule` puts in the place of SHIFT.
    PREVIOUS = "previous"  # its operand as it was one row earlier
    FUNNEL = "funnel"  # 32 bits of two words, the low one first, from some bit on
    LANE = "lane"  # its operand in the GPU thread that lies some lanes further on

    __hash__ = object.__hash__  # Enum's own is slow, and tracing hashes every instruction


class Signature(NamedTuple):
    """The number of an operation's operands, and the name and class of its fixed detail, if any."""

    operands: int | None
    """None if the detail decides."""
    detail_name: str | None = None
    detail_class: Any = type(None)


SIGNATURES = {
    **dict.fromkeys(Op, Signature(2)),  # unless it is listed below
    Op.CONSTANT: Signature(0, "value", int),
    Op.SCALAR: Signature(0, "number", int),
    Op.CELL: Signature(0, "plane", int | Placed),
    Op.COORDINATE: Signature(0, "axis", int | Placed),
    Op.GROUP: Signature(0),
    Op.STEP: Signature(0),
    Op.INSIDE: Signature(0, "axis", int | Placed),
    Op.SUM: Signature(0, "number", int | Placed),
    Op.REAL: Signature(None, "function", str),
    **dict.fromkeys((Op.TO_REAL, Op.TO_WHOLE, Op.AS_REAL, Op.AS_BITS), Signature(1)),
    Op.REPEAT: Signature(None, "loop", Loop),
    Op.SHIFT: Signature(1, "offset", tuple),
    Op.GATHER: Signature(1, "table", Table),
    Op.READ: Signature(1, "table", Table),
    Op.NOT: Signature(1),
    Op.SELECT: Signature(3),
    Op.PREVIOUS: Signature(1),
    Op.FUNNEL: Signature(2, "bit", int),
    Op.LANE: Signature(1, "lanes", int),
}

OPERATORS: dict[Op, Callable[..., Any]] = {
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.NOT: operator.invert,
    Op.ANDNOT: lambda a, b: a & ~b,
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.SHL: operator.lshift,
    Op.SHR: operator.rshift,
    Op.AS_REAL: lambda bits: bits,  # backends keep every value as 32 bits
    Op.AS_BITS: lambda bits: bits,
}
"""The operations that Python has, for a backend whose values overload them."""

REAL_COMPARISONS = ("less", "less_equal", "equal")
REAL_FUNCTIONS = {
    **dict.fromkeys(("add", "subtract", "multiply", "divide", "fmod", "power"), 2),
    **dict.fromkeys(("arctan2", "hypot", "copysign", *REAL_COMPARISONS), 2),
    **dict.fromkeys(("fabs", "floor", "ceil", "trunc", "rint", "sqrt", "cbrt"), 1),
    **dict.fromkeys(("exp", "exp2", "expm1", "log", "log2", "log10", "log1p"), 1),
    **dict.fromkeys(("sin", "cos", "tan", "arcsin", "arccos", "arctan"), 1),
    **dict.fromkeys(("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"), 1),
}
"""The number of operands of each, by its name in NumPy."""
TAKE_REALS = frozenset((Op.REAL, Op.TO_WHOLE, Op.AS_BITS))
MOVES = frozenset((Op.SHIFT, Op.SELECT, Op.PREVIOUS, Op.LANE))
"""The operations that pass on a value of any type."""

_COMPARISONS = frozenset((Op.EQ, Op.LT))
_KEEP_BOOL = frozenset((Op.AND, Op.OR, Op.XOR, Op.SELECT, Op.PREVIOUS, Op.LANE))


def result_type(op: Op, operands: Sequence[Type], detail: Any) -> Type:
    """The type of an operation's value, given those of its operands."""
    if op in _COMPARISONS or (op is Op.CONSTANT and detail <= 1):
        return Type.BOOL
    if op is Op.REAL:
        return Type.BOOL if detail in REAL_COMPARISONS else Type.F32
    if op in (Op.TO_REAL, Op.AS_REAL) or (op in MOVES and Type.F32 in operands):
        return Type.F32
    if op in _KEEP_BOOL and Type.U32 not in operands:
        return Type.BOOL
    return Type.U32


def c_name(function: str) -> str:
    """What C's library calls the float32 form of one of the `REAL_FUNCTIONS`."""
    return function.replace("arc", "a").replace("power", "pow") + "f"


def moved(offset: Offset, by: Offset) -> Offset:
    """Add two offsets."""
    return tuple(a + b for a, b in zip(offset, by, strict=True))
