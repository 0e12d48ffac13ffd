"""A program as a native function that computes a band of rows."""

from functools import lru_cache

from cagpu_backends.cpu.ir import Function, Value, Variable, vector
from cagpu_backends.cpu.jit import Library
from cagpu_backends.cpu.job import Slot, read
from cagpu_backends.cpu.summing import emit_summer, emit_taps
from cagpu_backends.cpu.vectors import Vectors
from cagpu_backends.layout import Packing
from cagpu_backends.operations import Offset, Op
from cagpu_backends.program import Program
from cagpu_backends.walk import Walk, schedule

# Bytes by which the target is fetched ahead, since the processor cannot foresee the next column.
_PREFETCH_BYTES = 128


@lru_cache(maxsize=256)
def compile_kernel(program: Program, packing: Packing, lanes: int) -> tuple[Library, int]:
    """Compile `advance_rows`, and also return the rows that it walks to warm up.

    `advance_rows(job, source, target, top, rows, group, step, sums, skipped)` takes `rows` rows of
    one group through one step. `source` and `target` point to the first of them, which is row
    `top`. In the thread's tables of wide `sums`, that row begins `skipped` entries further on.
    """
    walk = schedule(program, packed=packing == "rows")
    itemsize = 1 if packing == "bytes" else 4
    function = _Emitter(walk, program.ndim, itemsize, lanes).emit_kernel()
    summers = [emit_summer(program, lanes)] if program.sums else []
    return Library(function, *summers), walk.warmup


class _Emitter(Vectors):
    """Writes `advance_rows`."""

    # Where the loops are.
    column: Value
    """The index within a row of the element in lane 0."""
    row: Value
    """Counted from `top`, and negative in the warm-up."""
    byte_offset: Variable
    """Of that element in that row, from `source` and from `target`."""
    carried: dict[int, Variable]
    """The value of each PREVIOUS instruction."""

    def __init__(self, walk: Walk, ndim: int, itemsize: int, lanes: int) -> None:
        self.walk = walk
        self.ndim = ndim
        self.itemsize = itemsize
        f = Function(
            "advance_rows",
            job="ptr",
            source="ptr",
            target="ptr",
            top="i64",
            rows="i64",
            group="i64",
            step="i64",
            sums="ptr",
            skipped="i64",
        )
        job, self.source, self.target, self.top, self.rows, *others = f.parameters
        self.group, self.step, self.sums, self.skipped = others
        super().__init__(job, walk.instructions, lanes)
        self.pitch = read(job, Slot.PITCH)
        self.plane_stride = read(job, Slot.STRIDES)
        self.strides = [read(job, Slot.STRIDES + 2 + axis) for axis in range(ndim)]

    def emit_kernel(self) -> Function:
        """Walk down one column of vectors after another."""
        f, walk = self.f, self.walk
        once_a_column = sorted(set(range(len(walk.instructions))) - walk.uniform - walk.varying)
        zero = f.constant(0, vector(self.lanes, "i32"))
        self.emit_uniform(walk.uniform, {Op.GROUP: self.group, Op.STEP: self.step})
        with f.loop(0, read(self.job, Slot.SPAN), self.lanes) as self.column:
            self.emit(once_a_column)
            self.carried = {position: Variable(zero) for position in walk.carried}
            self.byte_offset = Variable(self.column * self.itemsize - self.pitch * walk.warmup)
            if walk.warmup:
                with f.loop(-walk.warmup, 0) as self.row:
                    self.emit(walk.loop_body(outputs=False))
                    self.move_down()
            with f.loop(0, self.rows) as self.row:
                self.emit(walk.loop_body())
                self.store_outputs()
                self.move_down()
        return f

    def store_outputs(self) -> None:
        for plane, position in enumerate(self.walk.outputs):
            address = self.target + self.plane_stride * plane + self.byte_offset.get()
            address.store(self.values[position].resize(8 * self.itemsize))
            (address + _PREFETCH_BYTES).prefetch()

    def move_down(self) -> None:
        for position, variable in self.carried.items():
            (operand,) = self.instructions[position].operands
            variable.set(self.values[operand])
        self.byte_offset.set(self.byte_offset.get() + self.pitch)

    def emit_placed(self, position: int) -> Value:
        op, _, detail = self.instructions[position]
        if op is Op.PREVIOUS:
            return self.carried[position].get()
        if op is Op.CELL:
            return self.cell(*detail)
        if op is Op.SUM:
            return self.wide_sum(*detail)
        axis, offset = detail
        return self.coordinate(axis) + offset[axis]

    def cell(self, plane: int, offset: Offset) -> Value:
        address = self.source + self.plane_stride * plane
        for stride, distance in zip(self.strides[:-1], offset[:-1], strict=True):
            address += stride * distance
        address += self.byte_offset.get()
        return self.load(address + offset[-1] * self.itemsize, self.itemsize)

    def wide_sum(self, number: int, offset: Offset) -> Value:
        """An element is a byte here, so its offset in bytes is also its index in a table."""
        index = self.skipped + self.byte_offset.get()
        for stride, distance in zip(self.strides, offset, strict=True):
            index += stride * distance
        wide = self.walk.sums[number]
        table = self.sums + read(self.job, Slot.SUM_STRIDE) * number
        taps = read(read(self.job, Slot.TAPS, "ptr"), number, "ptr")
        return emit_taps(wide, table + index * wide.itemsize, taps, self.lanes)

    def coordinate(self, axis: int) -> Value:
        """Each lane's index along an axis. In one dimension, a row is one vector."""
        if self.ndim == 1:
            return self.counting_from((self.top + self.row) * self.lanes)
        if axis == 0:
            return self.spread(self.top + self.row)
        index = self.counting_from(self.column)
        if axis > 1:
            index %= self.spread(self.strides[axis - 1] // self.itemsize)
        if axis < self.ndim - 1:
            index //= self.spread(self.strides[axis] // self.itemsize)
        return index
