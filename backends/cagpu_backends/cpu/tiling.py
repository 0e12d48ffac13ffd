r"""The native step loop: many steps on a few rows while they are in cache.

The rows are cut into tiles. A pass of `depth` steps has two phases. First each tile advances as
far as it can without its neighbours, losing `slope` rows a step at both ends; then the wedges
between the tiles catch up. Nothing is computed twice or copied, and two buffers are enough::

    step   \ wedge /  tile  \ wedge /  tile  \ wedge
      ^     \     /          \     /          \
      |      \   /            \   /            \
      +---> row

The first wedge holds both ends of the grid, so it alone fills the ghost rows. A grid that is
not tiled is all first wedge.
"""

from functools import cache

from cagpu_backends.cpu.ir import Function, Value
from cagpu_backends.cpu.jit import Library
from cagpu_backends.cpu.job import Slot, read
from cagpu_backends.cpu.tickets import tasks


@cache
def step_loop() -> Library:
    """Compile `advance(job, leads)` and `fill_ghosts(job)`, which serve every program."""
    fill = _fill()
    compute = _compute(fill)
    return Library(fill, compute, _advance(compute, fill), _fill_ghosts(fill))


def _grid(job: Value, group: Value, step: Value) -> Value:
    """Where a group's elements are after `step` steps."""
    return read(job + (step & 1) * 8, Slot.EVEN, "ptr") + group * read(job, Slot.STRIDES + 1)


def _fill() -> Function:
    """Apply moves `first` to `last` to some rows, in every plane.

    A move is a `ghosts.Move` in bytes, then its size, and how often and how far apart it recurs
    within a row.
    """
    f = Function("fill", job="ptr", start="ptr", rows="i64", first="i64", last="i64")
    job, start, rows, first, last = f.parameters
    pitch = read(job, Slot.PITCH)
    with f.loop(0, read(job, Slot.PLANES)) as plane, f.loop(first, last) as index:
        move = read(job, Slot.MOVES, "ptr") + index * 64
        target, source, *bits, size, repeats, stride = (read(move, i) for i in range(8))
        turn, keep, take = (value.resize(32) for value in bits)
        with f.loop(0, repeats) as repeat:
            base = start + plane * read(job, Slot.STRIDES) + repeat * stride
            to, origin, end = base + target, base + source, rows * pitch
            with (
                f.when(size.equals(4) & keep.equals(0) & turn.equals(0)),
                f.loop(0, end, pitch) as at,
            ):
                (to + at).store((origin + at).load("i32") & take)
            with f.when((keep | turn).differs(0)), f.loop(0, end, pitch) as at:
                word = (origin + at).load("i32")
                taken = word.intrinsic("fshl", word, turn) & take
                (to + at).store((to + at).load("i32") & keep | taken)
            with f.when(size.differs(4)), f.loop(0, end, pitch) as at:
                with f.when(take.differs(0)):
                    f.call_external("memcpy", "ptr", to + at, origin + at, size)
                with f.when(take.equals(0)):
                    f.call_external("memset", "ptr", to + at, take, size)
    return f


def _fill_ends(fill: Function, job: Value, grid: Value) -> None:
    job.function.call(fill, job, grid, 1, read(job, Slot.ROW_MOVES), read(job, Slot.ALL_MOVES))


def _fill_ghosts(fill: Function) -> Function:
    f = Function("fill_ghosts", job="ptr")
    (job,) = f.parameters
    with f.loop(0, read(job, Slot.GROUPS)) as group:
        grid = _grid(job, group, f.constant(0))
        f.call(fill, job, grid, read(job, Slot.ROWS), 0, read(job, Slot.ROW_MOVES))
        _fill_ends(fill, job, grid)
    return f


def _compute(fill: Function) -> Function:
    """Take rows `top` to `bottom` through one step, and record or watch them if a frame is due."""
    f = Function("compute", job="ptr", group="i64", step="i64", top="i64", bottom="i64")
    job, group, step, top, bottom = f.parameters
    pitch, every = read(job, Slot.PITCH), read(job, Slot.EVERY)
    source, target = _grid(job, group, step), _grid(job, group, step + 1)
    has_frames = every.differs(0)
    is_due = has_frames & ((step + 1) % has_frames.select(every, 1)).equals(0)
    bands = (bottom - top) // read(job, Slot.BAND) + 1
    band = (bottom - top + bands - 1) // bands
    with f.loop(top, bottom, band) as row:
        rows, at = (bottom - row).min(band), row * pitch
        f.call(read(job, Slot.KERNEL, "ptr"), job, source + at, target + at, row, rows, group, step)
        f.call(fill, job, target + at, rows, 0, read(job, Slot.ROW_MOVES))
        with f.when(is_due & read(job, Slot.WATCHER).differs(0)):
            f.call(read(job, Slot.WATCHER, "ptr"), job, target, row, rows, group, step // every)
    with f.when(is_due & read(job, Slot.FRAMES).differs(0) & (bottom > top)):
        frame = read(job, Slot.FRAMES, "ptr") + step // every * read(job, Slot.FRAME_STRIDE)
        frame += group * read(job, Slot.STRIDES + 1)
        with f.loop(0, read(job, Slot.PLANES)) as plane:
            at = plane * read(job, Slot.STRIDES) + top * pitch
            size = (bottom - top - 1) * pitch + read(job, Slot.SPAN_BYTES)
            f.call_external("memcpy", "ptr", frame + at, target + at, size)
    return f


def _advance(compute: Function, fill: Function) -> Function:
    f = Function("advance", job="ptr", leads="i64")
    job, leads = f.parameters
    rows, steps, depth = (read(job, slot) for slot in (Slot.ROWS, Slot.STEPS, Slot.DEPTH))
    tiles, slope = read(job, Slot.TILES), read(job, Slot.SLOPE)
    tiled = tiles > 1
    phases = tiled.select((steps + depth - 1) // depth * 2, 1)
    with tasks(job, leads, phases, read(job, Slot.GROUPS) * tiles) as (phase, task):
        group, tile, first = task // tiles, task % tiles, phase // 2 * depth
        top, bottom = rows * tile // tiles, rows * (tile + 1) // tiles
        in_tile = tiled & (phase & 1).equals(0)
        with f.loop(first, (first + depth).min(steps)) as step:
            # The extra row holds the source of the last ghost of a reflecting boundary.
            lost = (step - first + 1) * slope + 1
            with f.when(in_tile):
                f.call(compute, job, group, step, top + lost, bottom - lost)
            with f.when(~in_tile & (tile > 0)):
                f.call(compute, job, group, step, top - lost, top + lost)
            with f.when(~in_tile & tile.equals(0)):
                f.call(compute, job, group, step, 0, tiled.select(lost, rows))
                with f.when(tiled):
                    f.call(compute, job, group, step, rows - lost, rows)
                _fill_ends(fill, job, _grid(job, group, step + 1))
    with f.when(leads.differs(0)):
        clock = read(job, Slot.CLOCK, "ptr")
        clock.store(clock.load() + steps)
    return f
