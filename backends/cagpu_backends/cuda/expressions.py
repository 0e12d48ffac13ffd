"""The instructions of a program as CUDA C++, whichever kernel runs them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from string import Template
from typing import Any, Self

from cagpu_backends.layout import Packing
from cagpu_backends.operations import REAL_COMPARISONS, Loop, Op, Table, c_name
from cagpu_backends.program import Instruction

BLOCK = 128
"""The threads of a block, unless they share memory."""
WARP = 32
_EXPRESSIONS = {
    Op.CONSTANT: "{detail:#x}u",
    Op.SCALAR: "scalar{detail}",
    Op.CELL: "state{detail}",  # in a loop; a kernel spells its own
    Op.GROUP: "group",
    Op.STEP: "step",
    Op.GATHER: "table{detail.number}[{0}]",
    Op.READ: "table{detail.number}[x + {0}]",
    Op.FUNNEL: "__funnelshift_r({0}, {1}, {detail})",
    Op.LANE: "__shfl_sync(~0u, {0}, lane + ({detail}))",
    Op.AND: "{0} & {1}",
    Op.OR: "{0} | {1}",
    Op.XOR: "{0} ^ {1}",
    Op.NOT: "~{0}",
    Op.ANDNOT: "{0} & ~{1}",
    Op.ADD: "{0} + {1}",
    Op.SUB: "{0} - {1}",
    Op.MUL: "{0} * {1}",
    Op.SHL: "{0} << {1}",
    Op.SHR: "{0} >> {1}",
    Op.DIV: "{0} / {1}",
    Op.TO_REAL: "__float_as_uint(__int2float_rn({0}))",
    Op.TO_WHOLE: "__float2int_rz(__uint_as_float({0}))",
    Op.AS_REAL: "{0}",
    Op.AS_BITS: "{0}",
    Op.MIN: "min({0}, {1})",
    Op.EQ: "{0} == {1}",
    Op.LT: "{0} < {1}",
    Op.SELECT: "{0} ? {1} : {2}",
}
# Those that C's library lacks. The first four are never fused, so they round as NumPy's do.
_REAL_EXPRESSIONS = {
    "add": "__fadd_rn({0}, {1})",
    "subtract": "__fsub_rn({0}, {1})",
    "multiply": "__fmul_rn({0}, {1})",
    "divide": "__fdiv_rn({0}, {1})",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "equal": "{0} == {1}",
}
_LOOP = Template("""\
[]($parameters) {
#pragma unroll 1
  for (u32 step = 0; step < $most_rounds && state$last; step++) {
$body
  }
  return state0;
}($arguments)""")
TYPES = {1: "unsigned char", 2: "unsigned short", 4: "unsigned int"}
"""The C++ type of each item size."""


def header(packing: Packing) -> str:
    """The types that all kernels on elements use."""
    element = TYPES[1 if packing == "bytes" else 4]
    return f"typedef unsigned int u32;\ntypedef long long i64;\ntypedef {element} element;\n"


def expression(instruction: Instruction) -> str:
    """The value of an instruction, in terms of earlier ones called v0, v1 and so on."""
    op, operands, detail = instruction
    names = [f"v{operand}" for operand in operands]
    if op is Op.REAL:
        return _real_function(detail, [f"__uint_as_float({name})" for name in names])
    if op is Op.REPEAT:
        return _loop(detail, names)
    return _EXPRESSIONS[op].format(*names, detail=detail)


def _real_function(function: str, reals: list[str]) -> str:
    library_call = f"{c_name(function)}({', '.join(reals)})"
    value = _REAL_EXPRESSIONS.get(function, library_call).format(*reals)
    return value if function in REAL_COMPARISONS else f"__float_as_uint({value})"


def _loop(loop: Loop, arguments: list[str]) -> str:
    """A call of a lambda, within which names are its own."""
    body, states = loop.body, len(loop.body.outputs)
    parameters = [f"u32 state{number}" for number in range(states)]
    parameters += [f"u32 scalar{number}" for number in range(len(arguments) - states)]
    lines = [definition(n, expression(each)) for n, each in enumerate(body.instructions)]
    lines += [f"state{number} = v{output};" for number, output in enumerate(body.outputs)]
    return _LOOP.substitute(
        parameters=", ".join(parameters),
        most_rounds=loop.most_rounds,
        last=states - 1,
        body=indented(lines, depth=2),
        arguments=", ".join(arguments),
    )


def definition(position: int, value: str) -> str:
    """The statement that names an instruction's value."""
    return f"const u32 v{position} = {value};"


def indented(lines: Iterable[str], *, depth: int) -> str:
    """Join statements that lie within so many braces."""
    return "\n".join("  " * depth + part for line in lines for part in line.split("\n"))


@dataclass(frozen=True)
class Inputs:
    """The scalars and tables that some instructions use, which end a kernel's parameters."""

    scalars: tuple[int, ...]
    tables: tuple[Table, ...]

    @classmethod
    def of(cls, instructions: Sequence[Instruction]) -> Self:
        scalars = {detail for op, _, detail in instructions if op is Op.SCALAR}
        tables = {detail for op, _, detail in instructions if op in (Op.GATHER, Op.READ)}
        return cls(tuple(sorted(scalars)), tuple(sorted(tables)))

    def parameters(self, *before: str) -> str:
        """Declare them, after some others, each with a comma in front."""
        scalars = (f"u32 scalar{number}" for number in self.scalars)
        tables = (
            f"const {TYPES[size]}* __restrict__ table{number}" for number, size in self.tables
        )
        return "".join(f",\n    {each}" for each in (*before, *scalars, *tables))

    def arguments(self, scalars: Any, tables: Sequence[Any]) -> list[Any]:
        """Choose them from all of a call's scalars and tables, in the order of `parameters`."""
        used_scalars = [scalars[number] for number in self.scalars]
        return used_scalars + [tables[table.number] for table in self.tables]
