"""The JAX emitter: a program as operations on whole arrays, one array for each instruction."""

from collections.abc import Callable, Sequence
from functools import partial

import jax.numpy as jnp
from jax import lax

from cagpu_backends.ghosts import ghost_moves
from cagpu_backends.layout import WORD, Layout, ceil_div
from cagpu_backends.operations import OPERATORS, REAL_COMPARISONS, Loop, Offset, Op, moved
from cagpu_backends.program import Box, Instruction, Program, elements_read
from cagpu_backends.protocol import Array
from cagpu_backends.wide import WideSum

# So many taps of a wide sum are written out. More are a loop.
_MOST_UNROLLED = 16
_OPERATIONS: dict[Op, Callable[..., Array]] = {
    **OPERATORS,
    Op.DIV: lax.div,
    Op.TO_REAL: lambda whole: _bits_of(whole.astype(jnp.int32).astype(jnp.float32)),
    Op.TO_WHOLE: lambda bits: _real_of(bits).astype(jnp.int32).astype(jnp.uint32),
    Op.MIN: jnp.minimum,
    Op.EQ: lambda a, b: (a == b).astype(jnp.uint32),
    Op.LT: lambda a, b: (a < b).astype(jnp.uint32),
    Op.SELECT: lambda condition, a, b: jnp.where(condition != 0, a, b),
}


def evaluate_stencil(
    program: Program,
    layout: Layout,
    planes: Sequence[Array],
    *,
    scalars: Array,
    tables: Sequence[Array],
    step: Array,
    row_coordinates: Callable[[Array], Array] = lambda indices: indices,
) -> list[Array]:
    """Take planes of `(groups, *space)` elements through one step.

    Each value is computed over the grid and a margin around it, as wide as later shifts need: its
    `Box`. A shift is then a slice. `row_coordinates` serves planes that are only part of a grid:
    it turns the indices of their rows into the coordinates that the program sees.
    """
    grid = _Grid(program, layout)
    padded = [grid.with_ghosts(plane) for plane in planes]
    boxes = grid.boxes
    values: list[Array] = []
    for instruction, box in zip(program.instructions, boxes, strict=True):
        op, operands, detail = instruction
        if op is Op.CELL:
            value = grid.crop(padded[detail], grid.first_ghost, box).astype(jnp.uint32)
        elif op is Op.SHIFT:
            (source,) = operands
            value = grid.shift(values[source], boxes[source].low, box, by=detail)
        elif op is Op.SUM:
            wide = program.sums[detail]
            around = box.widened(wide.reach)
            cells = [grid.crop(plane, grid.first_ghost, around) for plane in padded]
            given = {Op.GROUP: grid.group_indices()}
            (summands,) = _evaluate(wide.summand, cells, scalars, tables, given)
            value = _wide_sums(wide, jnp.broadcast_to(summands, cells[0].shape))
        elif op is Op.COORDINATE:
            value = grid.coordinates(detail, box)
            if detail == 0:
                value = row_coordinates(value)
        elif op is Op.GROUP:
            value = grid.group_indices()
        else:
            inputs = [grid.crop(values[each], boxes[each].low, box) for each in operands]
            value = _elementwise(instruction, inputs, scalars, tables, step)
        values.append(value)
    return [grid.as_plane(values[output], boxes[output].low) for output in program.outputs]


def evaluate_map(
    program: Program, count: int, *, scalars: Array, tables: Sequence[Array], step: Array = None
) -> Array:
    """Compute the output of a map's or a histogram's program at `count` coordinates."""
    values: list[Array] = []
    for instruction in program.instructions:
        op, operands, detail = instruction
        inputs = [values[operand] for operand in operands]
        if op is Op.COORDINATE:
            value = jnp.arange(count, dtype=jnp.uint32)
        elif op is Op.READ:
            value = lax.dynamic_slice(tables[detail.number], inputs, [count]).astype(jnp.uint32)
        else:
            value = _elementwise(instruction, inputs, scalars, tables, step)
        values.append(value)
    return jnp.broadcast_to(values[program.outputs[0]], count)


def _elementwise(
    instruction: Instruction,
    inputs: Sequence[Array],
    scalars: Array,
    tables: Sequence[Array],
    step: Array,
) -> Array:
    """The value of an instruction that means the same in every place, and so in every driver."""
    op, _, detail = instruction
    if op is Op.CONSTANT:
        return jnp.uint32(detail)
    if op is Op.SCALAR:
        return scalars[detail]
    if op is Op.STEP:
        return step.astype(jnp.uint32)
    if op is Op.GATHER:
        (indices,) = inputs
        return tables[detail.number].at[indices].get(mode="promise_in_bounds").astype(jnp.uint32)
    if op is Op.REAL:
        result = getattr(jnp, detail)(*map(_real_of, inputs))
        return result.astype(jnp.uint32) if detail in REAL_COMPARISONS else _bits_of(result)
    if op is Op.REPEAT:
        return _repeated(detail, inputs)
    return _OPERATIONS[op](*inputs)


def _real_of(bits: Array) -> Array:
    return lax.bitcast_convert_type(bits, jnp.float32)


def _bits_of(real: Array) -> Array:
    return lax.bitcast_convert_type(real, jnp.uint32)


def _evaluate(
    program: Program,
    planes: Sequence[Array],
    scalars: Array,
    tables: Sequence[Array],
    given: dict[Op, Array],
) -> list[Array]:
    """The outputs of a program that shifts nothing. `given` has any STEP or GROUP."""
    values: list[Array] = []
    for instruction in program.instructions:
        op, operands, detail = instruction
        if op is Op.CELL:
            value = planes[detail].astype(jnp.uint32)
        elif op in given:
            value = given[op]
        else:
            value = _elementwise(instruction, [values[n] for n in operands], scalars, tables, None)
        values.append(value)
    return [values[output] for output in program.outputs]


def _repeated(loop: Loop, operands: Sequence[Array]) -> Array:
    """Take all rounds, so that the host need not ask whether any element wants another."""
    states = len(loop.body.outputs)
    shape = jnp.broadcast_shapes(*(each.shape for each in operands))

    def one_round(number: Array, state: list[Array]) -> list[Array]:
        given = {Op.STEP: number.astype(jnp.uint32)}
        return _evaluate(loop.body, state, operands[states:], (), given)

    first = [jnp.broadcast_to(each, shape) for each in operands[:states]]
    return lax.fori_loop(0, loop.most_rounds, one_round, first)[0]


def _wide_sums(wide: WideSum, summands: Array) -> Array:
    """From `(groups, *space)` summands with a margin of the sum's reach, the sums without it."""
    taps, table = wide.taps, summands.astype(wide.dtype)
    for axis in (table.ndim - 1, 1)[: taps.runs_across + taps.runs_down]:
        table = lax.associative_scan(jnp.add, table, axis=axis)  # several times as fast as cumsum
    lengths = zip(table.shape[1:], wide.reach, strict=True)
    shape = (len(table), *(length - 2 * margin for length, margin in lengths))

    def add_tap(total: Array, tap: tuple[Array, Array]) -> tuple[Array, None]:
        corner, weight = tap
        start = [jnp.int32(0), *corner]
        return total + weight * lax.dynamic_slice(table, start, shape), None

    corners = (taps.offsets + wide.reach).astype("int32")
    every_tap = corners, taps.weights.astype(wide.dtype)
    total, _ = lax.scan(add_tap, jnp.zeros(shape, wide.dtype), every_tap, unroll=_MOST_UNROLLED)
    return total.astype(jnp.uint32)


class _Grid:
    """Makes and cuts the arrays of one program on one layout.

    An array is a single number, or has the axes `(groups, *space)` with length 1 along those in
    which it does not vary. Its `start` is the offset of its first element from the grid's.
    """

    def __init__(self, program: Program, layout: Layout) -> None:
        self.layout = layout
        self.groups, *self.space = layout.elements[1:]
        self.per_element = layout.cells_per_element[1:]
        self.boxes = program.boxes(self.per_element)

        # Shifts by part of a word that follow each other read a further word each, so the ghosts
        # of the last axis may have to go beyond the program's reach.
        farthest_element = max(max(-box.low[-1], box.high[-1]) for box in self.boxes)
        its_nearest_cell = (farthest_element - 1) * self.per_element[-1] + 1
        self.ghost_cells = (*program.reach[:-1], max(program.reach[-1], its_nearest_cell))
        ghost_elements = map(ceil_div, self.ghost_cells, self.per_element)
        self.first_ghost = tuple(-count for count in ghost_elements)
        """The start of a plane `with_ghosts`."""

    def with_ghosts(self, plane: Array) -> Array:
        """Surround a plane with ghost cells. Going backwards through the axes fills corners."""
        for axis in reversed(range(len(self.space))):
            plane = _add_ghosts(plane, self.layout, axis, self.ghost_cells[axis])
        return plane

    def crop(self, array: Array, start: Offset, box: Box) -> Array:
        """Cut an array down to the grid, with the margins of a box."""
        if array.ndim == 0:
            return array
        for axis, length in enumerate(self.space):
            if array.shape[axis + 1] > 1:
                first = box.low[axis] - start[axis]
                stop = length + box.high[axis] - start[axis]
                array = lax.slice_in_dim(array, first, stop, axis=axis + 1)
        return array

    def shift(self, array: Array, start: Offset, box: Box, *, by: Offset) -> Array:
        """An array as it is `by` cells away, over a box."""

        def moved_by(elements: Offset) -> Array:
            return self.crop(array, start, Box(moved(box.low, elements), moved(box.high, elements)))

        read = elements_read(by, self.per_element)
        bits = by[-1] % self.per_element[-1]
        if bits == 0:
            return moved_by(read.low)
        low_words, high_words = moved_by(read.low), moved_by(read.high)
        return (low_words >> bits) | (high_words << (WORD - bits))

    def coordinates(self, axis: int, box: Box) -> Array:
        """The indices along a space axis over a box. Those before the grid wrap in 32 bits."""
        length = self.space[axis] + box.high[axis] - box.low[axis]
        return self._count_along(axis + 1, length) - jnp.uint32(-box.low[axis] % 2**32)

    def group_indices(self) -> Array:
        return self._count_along(0, self.groups)

    def as_plane(self, array: Array, start: Offset) -> Array:
        """Give an output the shape and the type of the stored elements."""
        here = (0,) * len(self.space)
        inside = self.crop(array, start, Box(here, here))
        return jnp.broadcast_to(inside, (self.groups, *self.space)).astype(self.layout.dtype)

    def _count_along(self, array_axis: int, length: int) -> Array:
        shape = [1] * (len(self.space) + 1)
        shape[array_axis] = length
        return lax.broadcasted_iota(jnp.uint32, shape, array_axis)


def _add_ghosts(plane: Array, layout: Layout, axis: int, reach: int) -> Array:
    """Lengthen one space axis of a plane by `reach` ghost cells at both ends."""
    per_element = layout.cells_per_element[axis + 1]
    ghosts = ceil_div(reach, per_element)
    if ghosts == 0:
        return plane
    length = plane.shape[axis + 1]
    element_at = partial(lax.index_in_dim, plane, axis=axis + 1)

    # The elements that hold ghosts, by index. The last real one may have some in its spare bits.
    outside = (*range(-ghosts, 0), *range(length, length + ghosts))
    ends = {index: jnp.zeros_like(element_at(0)) for index in outside}
    ends[length - 1] = element_at(length - 1)
    for move in ghost_moves(layout.shape[axis], reach, layout.boundary[axis], per_element):
        source = element_at(move.source)
        if per_element > 1:
            turned = _rotate_left(source, move.turn)
            kept = ends[move.target] & jnp.uint32(move.keep)
            ends[move.target] = kept | (turned & jnp.uint32(move.take))
        elif move.take:
            ends[move.target] = source

    parts = [ends[index] for index in sorted(ends)]
    parts.insert(ghosts, lax.slice_in_dim(plane, 0, length - 1, axis=axis + 1))
    return jnp.concatenate(parts, axis + 1)


def _rotate_left(words: Array, bits: int) -> Array:
    return (words << bits) | (words >> (WORD - bits)) if bits else words
