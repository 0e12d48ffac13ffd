"""Tracing, printing and verifying programs."""

import numpy as np
import pytest

from cagpu_backends.operations import ONES, Op, Table, Type
from cagpu_backends.program import Instruction, Program
from cagpu_backends.tracing import Tracer, Wire
from tests.interpreter import interpret

CELL = Instruction(Op.CELL, detail=0)


def constant(value):
    return Instruction(Op.CONSTANT, detail=value)


def test_a_printed_program_has_a_typed_line_for_each_instruction():
    tracer = Tracer(2)
    cell = tracer.cell(0)
    entry = tracer.gather(Table(2, 1), cell.at((0, -1)))
    program = tracer.finish([tracer.select(cell < 7, entry, tracer.step()), cell])
    assert str(program).splitlines() == [
        "v0: u32 = cell plane=0",
        "v1: u32 = shift v0, offset=(0, -1)",
        "v2: u32 = gather v1, table=Table(number=2, itemsize=1)",
        "v3: u32 = constant value=7",
        "v4: bool = lt v0, v3",
        "v5: u32 = step",
        "v6: u32 = select v4, v2, v5",
        "return v6, v0",
    ]


@pytest.mark.parametrize(
    ("instructions", "fault"),
    [
        ([CELL, Instruction(Op.ADD, (0,))], "v1 = add v0: it takes 2 operand"),
        ([CELL, Instruction(Op.NOT, (1,))], "does not come before it"),
        ([CELL, Instruction(Op.NOT, (-1,))], "does not come before it"),
        ([constant(0.5)], "wrong class, float"),
        ([CELL, Instruction(Op.NOT, (0,), 3)], "wrong class, int"),
        ([CELL, Instruction(Op.GATHER, (0,), (2, 1))], "wrong class, tuple"),
        ([constant(1 << 32)], "does not fit 32 bits"),
        ([constant(-1)], "does not fit 32 bits"),
        ([Instruction(Op.CELL, detail=1)], "there are 1 plane"),
        ([Instruction(Op.COORDINATE, detail=2)], "there are 2 axes"),
        ([Instruction(Op.INSIDE, detail=-1)], "there are 2 axes"),
        ([CELL, Instruction(Op.SHIFT, (0,), (1,))], "there are 2 axes"),
        ([CELL, constant(32), Instruction(Op.SHL, (0, 1))], "shifts by 32 or more"),
        ([CELL, constant(40), Instruction(Op.SHR, (0, 1))], "shifts by 32 or more"),
        ([CELL, Instruction(Op.SELECT, (0, 0, 0))], "selects by v0, which is no bool"),
        (
            [Instruction(Op.COORDINATE, detail=0), Instruction(Op.READ, (0,), Table(0, 4))],
            "reads at v0, which varies",
        ),
    ],
)
def test_the_verifier_names_a_faulty_instruction(instructions, fault):
    program = Program(tuple(instructions), outputs=(len(instructions) - 1,), ndim=2)
    with pytest.raises(ValueError, match=fault):
        program.verify()


@pytest.mark.parametrize("outputs", [(), (1,), (-1,)])
def test_the_verifier_refuses_outputs_that_are_no_instructions(outputs):
    with pytest.raises(ValueError, match="The outputs"):
        Program((constant(1),), outputs, ndim=1).verify()


def test_a_traced_program_is_verified():
    tracer = Tracer(1)
    with pytest.raises(ValueError, match="shifts by 32 or more"):
        tracer.finish([tracer.cell(0) << 32])


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda wire: wire * 0.5, TypeError, "whole numbers, not 0.5"),
        (lambda wire: np.float32(2) * wire, TypeError, "whole numbers"),
        (lambda wire: wire + 2**32, ValueError, "unlike 4294967296"),
        (lambda wire: wire & -1, ValueError, "unlike -1"),
        (lambda wire: bool(wire < 0), TypeError, "Choose with `select`"),
        (lambda wire: min(wire, 3), TypeError, "Choose with `select`"),
        (lambda wire: wire in [1, 2], TypeError, "Choose with `select`"),
        (hash, TypeError, "unhashable"),
        (lambda wire: wire + Tracer(1).cell(0), ValueError, "belongs to another program"),
        (lambda wire: Tracer(1).finish([wire]), ValueError, "belongs to another program"),
    ],
)
def test_a_wire_refuses_what_a_program_cannot_mean(use, error, message):
    with pytest.raises(error, match=message):
        use(Tracer(1).cell(0))


@pytest.mark.parametrize(
    ("compare", "expected"),
    [
        (lambda x: x == 3, [0, 1, 0]),
        (lambda x: x != 3, [1, 0, 1]),
        (lambda x: x < 3, [1, 0, 0]),
        (lambda x: x > 3, [0, 0, 1]),
        (lambda x: np.uint8(3) < x, [0, 0, 1]),
    ],
)
def test_a_comparison_is_a_wire(compare, expected):
    tracer = Tracer(1)
    result = compare(tracer.cell(0))
    assert isinstance(result, Wire)
    assert result.type is Type.BOOL
    (values,) = interpret(tracer.finish([result]), 3, planes=[[2, 3, ONES]])
    assert values.tolist() == expected


def test_negative_numbers_wrap_in_arithmetic():
    tracer = Tracer(1)
    program = tracer.finish([tracer.cell(0) * -2 + -1])
    assert interpret(program, 2, planes=[[0, 5]])[0].tolist() == [2**32 - 1, 2**32 - 11]


def test_repeated_trivial_and_unused_instructions_are_left_out():
    tracer = Tracer(1)
    a, b = tracer.cell(0), tracer.cell(1)
    tracer.minimum(a, b)
    program = tracer.finish([(a + b) * 1 ^ a & 0, b + a])
    assert [each.op for each in program.instructions] == [Op.CELL, Op.CELL, Op.ADD]
    assert program.outputs == (2, 2)


def test_the_reach_adds_up_shifts_that_follow_each_other():
    tracer = Tracer(2)
    cell = tracer.cell(0)
    assert tracer.finish([(cell.at((1, -2)) ^ cell).at((2, 1))]).reach == (3, 1)
