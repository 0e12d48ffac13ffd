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
    "div": lambda a, b: a // b,
    "min": np.minimum,
    "to_real": lambda a: a.view(np.int32).astype(np.float32).view(np.uint32),
    "to_whole": lambda a: a.view(np.float32).astype(np.int32),
    "as_real": lambda a: a,
    "as_bits": lambda a: a,
    "eq": lambda a, b: a == b,
    "lt": lambda a, b: a < b,
    "select": lambda condition, a, b: np.where(condition, a, b),
}


def interpret(
    program, shape, *, planes=(), scalars=(), tables=(), step=0, group=0, origin=0, packed=False
):
    """Each output of a program on a torus of some shape, with a value for each element.

    `origin` has the coordinates of the first element. If `packed`, an element is a word of 32
    cells along the last axis, and a shift moves its bits.
    """
    indices = np.indices(np.atleast_1d(shape))
    coordinates = (indices.T + origin).T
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
            case "group":
                value = group
            case "shift" if packed:
                value = words_of(shifted(bits_of(given[0]), detail))
            case "shift":
                value = shifted(given[0], detail)
            case "gather":
                value = tables[detail.number][given[0]]
            case "read":
                value = tables[detail.number][coordinates[0] + given[0]]
            case "real":
                value = getattr(np, detail)(*(each.view(np.float32) for each in given))
                value = value if value.dtype == bool else value.view(np.uint32)
            case "repeat":
                state, constants = np.split(given, [len(detail.body.outputs)])
                for number in range(detail.most_rounds):
                    state = interpret(
                        detail.body, shape, planes=state, scalars=constants, step=number
                    )
                value = state[0]
            case name:
                value = MEANINGS[name](*given)
        values.append(np.broadcast_to(value, shape).astype(np.uint32))
    return [values[output] for output in program.outputs]


def shifted(cells, offset):
    """`cells[i + offset]` on a torus."""
    return np.roll(cells, np.negative(offset), range(len(offset)))


def words_of(bits):
    """Pack the last axis into words of 32 bits, the first in the lowest, and 0 past the end."""
    widths = [(0, 0)] * (bits.ndim - 1) + [(0, -bits.shape[-1] % 32)]
    octets = np.packbits(np.pad(bits, widths), axis=-1, bitorder="little")
    return np.ascontiguousarray(octets).view("<u4")


def bits_of(words):
    """Undo `words_of`."""
    octets = np.ascontiguousarray(words).view(np.uint8)
    return np.unpackbits(octets, axis=-1, bitorder="little")
