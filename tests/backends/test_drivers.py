"""Random programs on each driver of each backend, against the interpreter."""

import random

import numpy as np
import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st

from cagpu.counting import count_values
from cagpu_backends.convention import INPUTS
from cagpu_backends.dispatch import backend_named
from cagpu_backends.layout import Layout
from cagpu_backends.operations import Op
from cagpu_backends.tracing import Tracer
from tests.backends import random_programs
from tests.backends.random_programs import INDEX_LIMIT, random_scalars, random_tables
from tests.grids import PAD_MODES, assert_same, soup
from tests.interpreter import bits_of, interpret, words_of

# Each program is compiled, which takes LLVM a fraction of what it takes XLA or g++.
PROGRAMS = {"numpy": 20, "jax": 4, "cupy": 4}


def for_random_programs(backend, check):
    """Call `check(chance)` with several seeded generators."""
    examples = settings(max_examples=PROGRAMS[backend.name], phases=[Phase.generate])
    examples(given(chance=st.randoms(use_true_random=True))(check))()


def elements_of(cells, packing):
    """Pack `(planes, members, *space)` cells."""
    if packing == "batch":
        return np.moveaxis(words_of(np.moveaxis(cells, 1, -1)), -1, 1)
    return words_of(cells) if packing == "rows" else cells


def cells_of(elements, layout):
    """Undo `elements_of`."""
    if layout.packing == "batch":
        return np.moveaxis(bits_of(np.moveaxis(elements, 1, -1)), -1, 1)[:, : layout.members]
    if layout.packing == "rows":
        return bits_of(elements)[..., : layout.shape[-1]]
    return elements.astype(np.uint8)


def interpreted_step(program, layout, cells, **inputs):
    """Surround the cells with more ghosts than all the shifts can cross, and interpret."""
    is_packed = layout.packing == "rows"
    offsets = [detail for op, _, detail in program.instructions if op is Op.SHIFT]
    margins = np.abs([(0,) * program.ndim, *offsets]).sum(axis=0)
    units = [1] * (program.ndim - 1) + [32 if is_packed else 1]
    margins = margins // units + 1
    for axis, kind in enumerate(layout.boundary):
        widths = [(0, 0)] * cells.ndim
        widths[axis + 2] = (margins[axis] * units[axis],) * 2
        cells = np.pad(cells, widths, PAD_MODES[kind])

    elements = elements_of(cells, layout.packing)
    groups = [
        interpret(
            program,
            elements.shape[2:],
            planes=elements[:, group],
            group=group,
            origin=-margins,
            packed=is_packed,
            **inputs,
        )
        for group in range(elements.shape[1])
    ]
    inside = map(slice, margins, margins + layout.elements[2:])
    return cells_of(np.stack(groups, axis=1)[..., *inside], layout)


def check_stencil(backend, program, layout, chance, *, every):
    device = backend_named(backend.name)
    scalars, tables = random_scalars(chance), random_tables(chance)
    states = 256 if layout.packing == "bytes" else 2
    cells = soup((layout.planes, layout.members, *layout.shape), states, chance.getrandbits(32))
    stencil = device.stencil(program, layout, tables)
    stencil.write((), backend.asarray(elements_of(cells, layout.packing)))
    frames = device.to_numpy(stencil.advance(2 * every, device.scalars(scalars), every))

    expected = []
    for step in range(2 * every):
        cells = interpreted_step(
            program, layout, cells, scalars=scalars, tables=[None, *tables], step=step
        )
        expected.append(cells)
    assert_same(cells_of(frames[:, 0], layout), expected[every - 1])
    assert_same(cells_of(frames[:, 1], layout), expected[-1])
    assert_same(cells_of(device.to_numpy(stencil.read(())), layout), expected[-1])


@pytest.mark.parametrize("knows_places", [False, True])
@pytest.mark.parametrize("packing", ["rows", "batch", "bytes"])
def test_stencil(backend, packing, knows_places):
    def check(chance):
        ndim = chance.choice([1, 2, 2, 3])
        program = random_programs.stencil_program(chance, packing, ndim, knows_places=knows_places)
        width = chance.choice([1, 3, 31, 32, 33, 64, 70, 300])
        # A GPU fuses steps only within the first two kinds.
        kinds = list(PAD_MODES)[: chance.choice([2, 4])]
        layout = Layout(
            members=chance.choice([5, 32, 40] if packing == "batch" else [1, 3]),
            shape=(*(chance.randint(1, 9) for _ in range(ndim - 1)), width),
            boundary=tuple(chance.choice(kinds) for _ in range(ndim)),
            planes=len(program.outputs),
            packing=packing,
        )
        note(f"{layout}\n{program}")
        # Fused steps compute the ghosts too, which must then evolve as their sources do.
        check_stencil(backend, program, layout, chance, every=1 if knows_places else 9)

    for_random_programs(backend, check)


@pytest.mark.parametrize("distances", [(1, 1), (-1, -1, -1), (31, -31, 31)])
def test_shifts_within_a_word_may_follow_each_other(backend, distances):
    tracer = Tracer(1)
    wire = tracer.cell(0)
    for distance in distances:
        wire = ~wire.at((distance,))
    layout = Layout(members=1, shape=(64,), boundary=("periodic",), planes=1, packing="rows")
    check_stencil(backend, tracer.finish([wire]), layout, random.Random(0), every=1)


def test_map(backend):
    device = backend_named(backend.name)

    def check(chance):
        program = random_programs.map_program(chance)
        count = chance.choice([1, 15, 16, 17, 200, 5000])
        note(f"{count} values\n{program}")
        scalars, tables = random_scalars(chance), random_tables(chance, count + INDEX_LIMIT)
        values = random_tables(chance, count)[0]
        on_device = list(map(backend.asarray, tables))
        rounds = device.map(program, backend.asarray(values), 3, on_device, device.scalars(scalars))

        assert len(rounds) == 3
        for step, actual in enumerate(device.to_numpy(rounds)):
            inputs = {"scalars": scalars, "tables": [values, *tables], "step": step}
            (values,) = interpret(program, count, **inputs)
            assert_same(actual, values)

    for_random_programs(backend, check)


def test_a_map_need_not_read_the_round_before(backend):
    tracer = Tracer(1)
    program = tracer.finish([tracer.coordinate(0) * 10 + tracer.step()])
    device = backend_named(backend.name)
    rounds = device.map(program, backend.asarray(np.zeros(3, np.uint32)), 2, [], device.scalars([]))
    assert_same(rounds, [[0, 10, 20], [1, 11, 21]])


@pytest.mark.parametrize("count", [1, 1024, 1025, 2048, 2049, 4096, 4097])
def test_a_round_sees_all_of_the_one_before_whether_or_not_it_fits_a_block(backend, count):
    tracer = Tracer(1)
    mirrored = tracer.gather(INPUTS, tracer.scalar(0) - tracer.coordinate(0))
    program = tracer.finish([mirrored * 3 + tracer.read(INPUTS) + tracer.step()])
    device = backend_named(backend.name)
    values = np.arange(count, dtype=np.uint32) ** 2
    rounds = device.map(program, backend.asarray(values), 3, [], device.scalars([count - 1]))
    for step in range(3):
        values = values[::-1] * 3 + values + step
        assert_same(rounds[step], values)


@pytest.mark.parametrize("bins", [1, 65, 2049, 4096, 4097, 12288, 12289, 1 << 18])
def test_bins_are_counted_whether_or_not_they_fit_a_block(backend, bins):
    values = np.random.default_rng(bins).integers(bins, size=15_000)
    values[::3] = bins - 1
    counts = count_values(backend_named(backend.name), backend.asarray(values), bins)
    assert_same(counts, np.bincount(values))


@pytest.mark.parametrize("shape", [(1, 1), (70, 9), (5, 128), (3, 129), (2, 257), (1, 5000)])
def test_bits_are_counted_in_rows_of_any_width(backend, shape):
    words = np.random.default_rng(0).integers(1 << 32, size=shape, dtype=np.uint32)
    counts = backend_named(backend.name).count_bits(backend.asarray(words))
    assert_same(counts, np.unpackbits(words.view(np.uint8), axis=1).sum(axis=1))


def test_histogram(backend):
    device = backend_named(backend.name)

    def check(chance):
        bins = chance.choice([2, 64, 1024])
        program = random_programs.map_program(chance, bins=bins)
        count = chance.choice([1, 15, 16, 17, 200, 5000])
        note(f"{count} values\n{program}")
        scalars = random_scalars(chance)
        tables = [random_tables(chance, count)[0], *random_tables(chance, count + INDEX_LIMIT)]
        where = soup(count, 3, chance.getrandbits(32))
        counts = device.histogram(
            program,
            count,
            list(map(backend.asarray, tables)),
            device.scalars(scalars),
            bins,
            backend.asarray(where),
        )

        (labels,) = interpret(program, count, scalars=scalars, tables=tables)
        assert_same(counts, np.bincount(labels[where != 0], minlength=bins))

    for_random_programs(backend, check)


def test_the_random_programs_hold_every_operation_that_can_be_traced():
    chance = random.Random(0)
    programs = [
        *(random_programs.stencil_program(chance, "bytes", 2, knows_places=True) for _ in range(3)),
        random_programs.map_program(chance),
    ]
    used = {instruction.op for program in programs for instruction in program.instructions}
    # Scheduling and fusing bring in the others, and wide sums have tests of their own.
    assert set(Op) - used == {Op.PREVIOUS, Op.FUNNEL, Op.LANE, Op.INSIDE, Op.SUM}
