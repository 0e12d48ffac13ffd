"""A program as a native function that computes a band of rows."""

from functools import lru_cache

from cagpu_backends.cpu.ir import Function, Value, Variable, vector
from cagpu_backends.cpu.jit import Library
from cagpu_backends.cpu.job import Slot, read
from cagpu_backends.cpu.vectors import Vectors
from cagpu_backends.layout import Packing
from cagpu_backends.operations import Offset, Op
from cagpu_backends.program import Program
from cagpu_backends.walk import Walk, schedule

# Bytes by which the target is fetched ahead, since the processor cannot foresee the next column.
_AHEAD = 128


@lru_cache(maxsize=256)
def compile_kernel(program: Program, packing: Packing, lanes: int) -> tuple[Library, int]:
    """Compile `advance_rows`, and also return the rows that it walks to warm up."""
    walk = schedule(program, packed=packing == "rows")
    itemsize = 1 if packing == "bytes" else 4
    return Library(_Emitter(walk, program.ndim, itemsize, lanes).kernel()), walk.warmup


class _Emitter(Vectors):
    def __init__(self, walk: Walk, ndim: int, itemsize: int, lanes: int) -> None:
        self.walk, self.ndim, self.itemsize = walk, ndim, itemsize
        f = Function(
            "advance_rows",
            job="ptr",
            source="ptr",
            target="ptr",
            top="i64",
            rows="i64",
            group="i64",
            step="i64",
        )
        job, self.source, self.target, self.top, self.rows, *_ = f.parameters
        super().__init__(job, walk.instructions, lanes)
        self.pitch, self.plane_stride = read(job, Slot.PITCH), read(job, Slot.STRIDES)
        self.strides = [read(job, Slot.STRIDES + 2 + axis) for axis in range(ndim)]

    def kernel(self) -> Function:
        """Walk down one column of vectors after another."""
        f, walk = self.f, self.walk
        self.emit_uniform(walk.uniform, {Op.GROUP: f.parameters[-2], Op.STEP: f.parameters[-1]})
        with f.loop(0, read(self.job, Slot.SPAN), self.lanes) as self.column:
            self.emit(sorted(set(range(len(walk.instructions))) - walk.uniform - walk.varying))
            zero = f.constant(0, vector(self.lanes, "i32"))
            self.carried = {position: Variable(zero) for position in walk.carried}
            self.offset = Variable(self.column * self.itemsize - self.pitch * walk.warmup)
            if walk.warmup:
                with f.loop(-walk.warmup, 0) as self.row:
                    self.one_row(outputs=False)
            with f.loop(0, self.rows) as self.row:
                self.one_row(outputs=True)
        return f

    def one_row(self, *, outputs: bool) -> None:
        self.emit(self.walk.loop_body(outputs=outputs))
        for plane, position in enumerate(self.walk.outputs if outputs else ()):
            address = self.target + self.plane_stride * plane + self.offset.get()
            address.store(self.values[position].resize(8 * self.itemsize))
            (address + _AHEAD).prefetch()
        for position, variable in self.carried.items():
            variable.set(self.values[self.instructions[position].operands[0]])
        self.offset.set(self.offset.get() + self.pitch)

    def placed(self, position: int) -> Value:
        op, _, detail = self.instructions[position]
        if op is Op.PREVIOUS:
            return self.carried[position].get()
        which, offset = detail
        return self.cell(which, offset) if op is Op.CELL else self.coordinate(which) + offset[which]

    def cell(self, plane: int, offset: Offset) -> Value:
        start = self.source + self.plane_stride * plane
        for stride, distance in zip(self.strides, offset[:-1], strict=False):
            start += stride * distance
        return self.load(start + self.offset.get() + offset[-1] * self.itemsize, self.itemsize)

    def coordinate(self, axis: int) -> Value:
        if self.ndim == 1:
            return self.counting_from((self.top + self.row) * self.lanes)
        if axis == 0:
            return self.spread(self.top + self.row)
        index = self.counting_from(self.column)
        if axis > 1:
            index %= self.spread(self.strides[axis - 1] // self.itemsize)
        return (
            index // self.spread(self.strides[axis] // self.itemsize)
            if axis + 1 < self.ndim
            else index
        )
