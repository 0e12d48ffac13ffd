r"""The native step loop, with trapezoidal tiling: many steps on a few rows while they are in cache.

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
    """Where a group's elements are after `step` steps: at `Slot.EVEN`, or at the slot after it."""
    return read(job + (step & 1) * 8, Slot.EVEN, "ptr") + group * read(job, Slot.STRIDES + 1)


def _fill() -> Function:
    """Write `fill`, which applies moves `first` up to `last` to some rows, in every plane.

    A move is eight numbers: a `ghosts.Move` with its places in bytes, then the bytes that it
    copies, and how often and how far apart it recurs within a row.
    """
    f = Function("fill", job="ptr", start="ptr", rows="i64", first="i64", last="i64")
    job, start, rows, first, last = f.parameters
    pitch = read(job, Slot.PITCH)
    with f.loop(0, read(job, Slot.PLANES)) as plane, f.loop(first, last) as index:
        move = read(job, Slot.MOVES, "ptr") + index * 64
        target, source, *bits, size, repeats, stride = (read(move, field) for field in range(8))
        turn, keep, take = (value.resize(32) for value in bits)
        with f.loop(0, repeats) as repeat:
            base = start + plane * read(job, Slot.STRIDES) + repeat * stride
            ghost = base + target
            real = base + source
            end = rows * pitch

            is_whole_word = size.equals(4) & keep.equals(0) & turn.equals(0)
            with f.when(is_whole_word), f.loop(0, end, pitch) as at:
                (ghost + at).store((real + at).load("i32") & take)

            is_some_bits = (keep | turn).differs(0)
            with f.when(is_some_bits), f.loop(0, end, pitch) as at:
                word = (real + at).load("i32")
                taken = word.intrinsic("fshl", word, turn) & take
                (ghost + at).store(((ghost + at).load("i32") & keep) | taken)

            with f.when(size.differs(4)), f.loop(0, end, pitch) as at:
                with f.when(take.differs(0)):
                    f.call_external("memcpy", "ptr", ghost + at, real + at, size)
                with f.when(take.equals(0)):
                    f.call_external("memset", "ptr", ghost + at, take, size)
    return f


def _fill_ends(fill: Function, job: Value, grid: Value) -> None:
    """Emit a call that fills the ghost rows at both ends of a grid."""
    job.function.call(fill, job, grid, 1, read(job, Slot.ROW_MOVES), read(job, Slot.ALL_MOVES))


def _fill_ghosts(fill: Function) -> Function:
    """Write `fill_ghosts`, which fills all the ghosts before a job's first step."""
    f = Function("fill_ghosts", job="ptr")
    (job,) = f.parameters
    with f.loop(0, read(job, Slot.GROUPS)) as group:
        grid = _grid(job, group, f.constant(0))
        f.call(fill, job, grid, read(job, Slot.ROWS), 0, read(job, Slot.ROW_MOVES))
        _fill_ends(fill, job, grid)
    return f


def _compute(fill: Function) -> Function:
    """Write `compute`, which takes rows `top` up to `bottom` of one group through one step.

    If a frame is due, it also watches or records them.
    """
    f = Function("compute", job="ptr", sums="ptr", group="i64", step="i64", top="i64", bottom="i64")
    job, sums, group, step, top, bottom = f.parameters
    pitch = read(job, Slot.PITCH)
    every = read(job, Slot.EVERY)
    source = _grid(job, group, step)
    target = _grid(job, group, step + 1)
    has_frames = every.differs(0)
    is_due = has_frames & ((step + 1) % has_frames.select(every, 1)).equals(0)
    has_sums = read(job, Slot.SUMMER).differs(0)

    # Without wide sums, all the rows are one chunk.
    chunk = has_sums.select(read(job, Slot.CHUNK), read(job, Slot.ROWS))
    with f.loop(top, bottom, chunk) as first:
        last = (first + chunk).min(bottom)
        with f.when(has_sums):
            summer = read(job, Slot.SUMMER, "ptr")
            f.call(summer, job, source + first * pitch, sums, last - first, group)
        # A kernel walks down bands of equal height, of at most `Slot.BAND` rows.
        bands = (last - first) // read(job, Slot.BAND) + 1
        height = (last - first + bands - 1) // bands
        with f.loop(first, last, height) as row:
            rows = (last - row).min(height)
            at, skipped = row * pitch, (row - first) * pitch
            kernel = read(job, Slot.KERNEL, "ptr")
            f.call(kernel, job, source + at, target + at, row, rows, group, step, sums, skipped)
            f.call(fill, job, target + at, rows, 0, read(job, Slot.ROW_MOVES))
            with f.when(is_due & read(job, Slot.WATCHER).differs(0)):
                watcher = read(job, Slot.WATCHER, "ptr")
                f.call(watcher, job, target, row, rows, group, step // every)

    with f.when(is_due & read(job, Slot.FRAMES).differs(0) & (bottom > top)):
        frame = read(job, Slot.FRAMES, "ptr") + step // every * read(job, Slot.FRAME_STRIDE)
        frame += group * read(job, Slot.STRIDES + 1)
        with f.loop(0, read(job, Slot.PLANES)) as plane:
            at = plane * read(job, Slot.STRIDES) + top * pitch
            size = (bottom - top - 1) * pitch + read(job, Slot.SPAN_BYTES)
            f.call_external("memcpy", "ptr", frame + at, target + at, size)
    return f


def _advance(compute: Function, fill: Function) -> Function:
    """Write `advance`. A task is a tile in an even phase, and the wedge at its top in an odd."""
    f = Function("advance", job="ptr", leads="i64")
    job, leads = f.parameters
    rows = read(job, Slot.ROWS)
    steps = read(job, Slot.STEPS)
    depth = read(job, Slot.DEPTH)
    tiles = read(job, Slot.TILES)
    slope = read(job, Slot.SLOPE)
    thread = (job + 8 * Slot.THREADS).atomic_add(1)
    sums = read(job, Slot.SUMS, "ptr") + thread * read(job, Slot.THREAD_STRIDE)
    is_tiled = tiles > 1
    passes = (steps + depth - 1) // depth
    phases = is_tiled.select(passes * 2, 1)
    with tasks(job, leads, phases, read(job, Slot.GROUPS) * tiles) as (phase, task):
        group, tile = task // tiles, task % tiles
        first_step = phase // 2 * depth
        top = rows * tile // tiles
        bottom = rows * (tile + 1) // tiles
        is_tile = is_tiled & (phase & 1).equals(0)
        with f.loop(first_step, (first_step + depth).min(steps)) as step:
            # The extra row holds the source of the last ghost of a reflecting boundary.
            lost = (step - first_step + 1) * slope + 1
            with f.when(is_tile):
                f.call(compute, job, sums, group, step, top + lost, bottom - lost)
            with f.when(~is_tile & (tile > 0)):
                f.call(compute, job, sums, group, step, top - lost, top + lost)
            with f.when(~is_tile & tile.equals(0)):  # the wedge with both ends of the grid
                f.call(compute, job, sums, group, step, 0, is_tiled.select(lost, rows))
                with f.when(is_tiled):
                    f.call(compute, job, sums, group, step, rows - lost, rows)
                _fill_ends(fill, job, _grid(job, group, step + 1))
    with f.when(leads.differs(0)):
        clock = read(job, Slot.CLOCK, "ptr")
        clock.store(clock.load() + steps)
    return f
