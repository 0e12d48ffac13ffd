"""The JAX emitter: one step of a program as operations on whole arrays."""

import operator
from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import lax

from cagpu_backends.ghosts import ghost_moves
from cagpu_backends.layout import WORD, Layout, ceil_div
from cagpu_backends.operations import OPERATORS, Offset, Op, moved
from cagpu_backends.program import Program
from cagpu_backends.protocol import Array

_OPERATIONS: dict[Op, Callable[..., Array]] = {
    **OPERATORS,
    Op.MIN: jnp.minimum,
    Op.EQ: lambda a, b: (a == b).astype(jnp.uint32),
    Op.LT: lambda a, b: (a < b).astype(jnp.uint32),
    Op.SELECT: lambda c, a, b: jnp.where(c != 0, a, b),
}


def ghost_reach(program: Program, layout: Layout) -> Offset:
    """How many ghost cells a step reads along each axis.

    This exceeds the program's reach where shifts along packed rows follow each other, since each
    reads a whole further word.
    """
    units = layout.cells_per_element[1:]
    boxes = _boxes(program, units)
    words = max(max(-low[-1], high[-1]) for low, high in boxes)
    return (*program.reach[:-1], max(program.reach[-1], (words - 1) * units[-1] + 1))


def with_ghosts(plane: Array, layout: Layout, reach: Offset) -> Array:
    """Surround `(groups, *space)` elements with the ghosts that lie within `reach` cells."""
    for axis in reversed(range(len(reach))):
        unit = layout.cells_per_element[axis + 1]
        moves = ghost_moves(layout.shape[axis], reach[axis], layout.boundary[axis], unit)
        ghosts, length = ceil_div(reach[axis], unit), plane.shape[axis + 1]

        def at(index: int, plane: Array = plane, axis: int = axis + 1) -> Array:
            return lax.slice_in_dim(plane, index, index + 1, axis=axis)

        edges = {
            i: jnp.zeros_like(at(0)) for i in (*range(-ghosts, 0), *range(length, length + ghosts))
        }
        edges[length - 1] = at(length - 1)
        for target, source, turn, keep, take in moves:
            taken = at(source)
            if unit > 1:
                turned = taken << turn | taken >> (WORD - turn) if turn else taken
                edges[target] = edges[target] & jnp.uint32(keep) | turned & jnp.uint32(take)
            elif take:
                edges[target] = taken
        parts = [edges[index] for index in sorted(edges)]
        parts.insert(ghosts, lax.slice_in_dim(plane, 0, length - 1, axis=axis + 1))
        plane = jnp.concatenate(parts, axis + 1) if ghosts else plane
    return plane


def evaluate(
    program: Program,
    layout: Layout,
    planes: Sequence[Array],
    scalars: Array,
    tables: Sequence[Array],
    step: Array,
    row_of: Callable[[Array], Array] = lambda row: row,
) -> list[Array]:
    """Compute the next planes from planes `with_ghosts`. `row_of` gives their rows' coordinates."""
    groups, *space = layout.elements[1:]
    units = layout.cells_per_element[1:]
    boxes = _boxes(program, units)
    origin = tuple(-n for n in map(ceil_div, ghost_reach(program, layout), units))
    values: list[Array] = []

    def crop(array: Array, start: Offset, low: Offset, high: Offset) -> Array:
        """Cut an array that begins at `start` down to a box. Axes of one element broadcast."""
        for axis in range(len(space) if array.ndim else 0):
            if array.shape[axis + 1] > 1:
                first, stop = low[axis] - start[axis], space[axis] + high[axis] - start[axis]
                array = lax.slice_in_dim(array, first, stop, axis=axis + 1)
        return array

    def along(axis: int, length: int) -> Array:
        return lax.broadcasted_iota(
            jnp.uint32, [length if i == axis else 1 for i in range(len(space) + 1)], axis
        )

    for (op, operands, detail), (low, high) in zip(program.instructions, boxes, strict=True):
        if op is Op.CONSTANT:
            value = jnp.uint32(detail)
        elif op is Op.SCALAR:
            value = scalars[detail]
        elif op is Op.STEP:
            value = step.astype(jnp.uint32)
        elif op is Op.GROUP:
            value = along(0, groups)
        elif op is Op.COORDINATE:
            length = space[detail] + high[detail] - low[detail]
            value = along(detail + 1, length) - jnp.uint32(-low[detail] % 2**32)
            value = value if detail else row_of(value)
        elif op is Op.CELL:
            value = crop(planes[detail], origin, low, high).astype(jnp.uint32)
        elif op is Op.SHIFT:
            source, start = values[operands[0]], boxes[operands[0]][0]
            near, far = _elements(detail, units)
            value = crop(source, start, moved(low, near), moved(high, near))
            if bits := detail[-1] % units[-1]:
                rest = crop(source, start, moved(low, far), moved(high, far))
                value = value >> bits | rest << (WORD - bits)
        else:
            inputs = [crop(values[i], boxes[i][0], low, high) for i in operands]
            value = (
                _gather(tables[detail.number], *inputs)
                if op is Op.GATHER
                else _OPERATIONS[op](*inputs)
            )
        values.append(value)
    here = (0,) * len(space)
    results = (crop(values[i], boxes[i][0], here, here) for i in program.outputs)
    return [jnp.broadcast_to(result, (groups, *space)).astype(layout.dtype) for result in results]


def evaluate_map(
    program: Program, count: int, tables: Sequence[Array], scalars: Array, step: Array
) -> Array:
    """Compute a program's output at `count` coordinates."""
    values: list[Array] = []
    for op, operands, detail in program.instructions:
        inputs = [values[operand] for operand in operands]
        if op in (Op.CONSTANT, Op.SCALAR):
            value = jnp.uint32(detail) if op is Op.CONSTANT else scalars[detail]
        elif op is Op.COORDINATE:
            value = jnp.arange(count, dtype=jnp.uint32)
        elif op is Op.STEP:
            value = step
        elif op is Op.READ:
            value = lax.dynamic_slice(tables[detail.number], inputs, [count]).astype(jnp.uint32)
        else:
            value = (
                _gather(tables[detail.number], *inputs)
                if op is Op.GATHER
                else _OPERATIONS[op](*inputs)
            )
        values.append(value)
    return jnp.broadcast_to(values[program.outputs[0]], count)


def _gather(table: Array, indices: Array) -> Array:
    return table.at[indices].get(mode="promise_in_bounds").astype(jnp.uint32)


def _elements(offset: Offset, units: Offset) -> tuple[Offset, Offset]:
    """The offsets of the first and last element that a shift by cells reads."""
    return tuple(map(operator.floordiv, offset, units)), tuple(map(ceil_div, offset, units))


def _boxes(program: Program, units: Offset) -> list[tuple[Offset, Offset]]:
    """For each value, the least and greatest offset in elements at which it is wanted."""
    wanted: list[list[Offset]] = [[] for _ in program.instructions]
    for output in program.outputs:
        wanted[output].append((0,) * program.ndim)
    boxes = []
    for position, (op, operands, detail) in reversed(list(enumerate(program.instructions))):
        axes = list(zip(*wanted[position], strict=True))
        box = tuple(map(min, axes)), tuple(map(max, axes))
        boxes.append(box)
        for operand in operands:
            wanted[operand] += map(moved, box, _elements(detail, units)) if op is Op.SHIFT else box
    return boxes[::-1]
