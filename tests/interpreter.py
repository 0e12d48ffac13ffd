"""What a program means, in the plainest NumPy. It shares no code with any backend."""

import numpy as np

MEANINGS = {
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "andnot": lambda a, b: a & ~b,
    "not": lambda a: ~a,
    "shl": lambda a, b: a << b,
    "shr": lambda a, b: a >> b,
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "min": np.minimum,
    "eq": lambda a, b: a == b,
    "lt": lambda a, b: a < b,
    "select": lambda condition, a, b: np.where(condition, a, b),
}


def interpret(program, shape, *, planes=(), scalars=(), tables=(), step=0):
    """Each output of a program on a torus of some shape, with a value for each cell."""
    coordinates = np.indices(np.atleast_1d(shape))
    values = []
    for op, operands, detail in program.instructions:
        given = [values[operand] for operand in operands]
        match op.value:
            case "constant":
                value = detail
            case "scalar":
                value = scalars[detail]
            case "cell":
                value = planes[detail]
            case "coordinate":
                value = coordinates[detail]
            case "step":
                value = step
            case "shift":
                value = np.roll(given[0], np.negative(detail), range(program.ndim))
            case "gather":
                value = tables[detail.number][given[0]]
            case "read":
                value = tables[detail.number][coordinates[0] + given[0]]
            case name:
                value = MEANINGS[name](*given)
        values.append(np.broadcast_to(value, shape).astype(np.uint32))
    return [values[output] for output in program.outputs]
