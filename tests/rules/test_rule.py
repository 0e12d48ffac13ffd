"""Constructors, built-in models and other ways to update."""

import numpy as np
import pytest

import cagpu as ca
from tests.grids import assert_same, grid, neighbour, soup

CROSS = [(-1, 0), (0, -1), (0, 1), (1, 0)]


def test_constructors_recognise_life():
    square = [(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1)]
    by_function = ca.Rule.from_function(lambda x: sum(x) == 3 or (sum(x) == 4 and x[4]), square)
    by_sums = ca.Rule.from_sums(
        np.ones((3, 3)), [np.arange(10) == 3, np.isin(np.arange(10), (3, 4))]
    )
    assert by_function == by_sums == ca.rule("life")
    assert (by_sums.states, by_sums.ndim, by_sums.offsets) == (2, 2, tuple(square))


def test_a_function_gets_the_cells_in_the_order_of_the_offsets():
    cells = soup((5, 6), 3)
    rule = ca.Rule.from_function(lambda x: x[0], [(0, 1), (1, 0)], states=3)
    assert_same(ca.evolve(cells, rule), np.roll(cells, -1, axis=1))


def test_a_rule_is_immutable_and_owns_its_table():
    table = np.array([1, 0])
    rule = ca.Rule.from_table([(0, 9)], table)
    table[:] = 0
    assert_same(ca.evolve([[0]], rule), [[1]])
    with pytest.raises(AttributeError):
        rule.states = 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ca.Rule.from_sums(np.ones((2, 3)), np.zeros((2, 9))), "odd length"),
        (lambda: ca.Rule.from_sums([1, -1, 1], np.zeros((2, 9))), "kernel holds -1"),
        (lambda: ca.Rule.from_sums([1, 1, 1], np.zeros((2, 3))), "so it needs 4"),
        (lambda: ca.Rule.from_table([0], [0, 2]), "table holds 2"),
        (lambda: ca.Rule.from_table([0, 1], [0, 1]), "4 entries"),
        (lambda: ca.Rule.from_table([0, 0], [0] * 4), "each offset once"),
        (lambda: ca.Rule.from_table([(0,), (0, 1)], [0] * 4), "the same 1 to 8 axes"),
        (lambda: ca.Rule.from_function(sum, [0, 1]), "result holds 2"),
        (lambda: ca.Rule.from_function(max, range(30)), "from_sums"),
        (lambda: ca.Rule.from_probabilities([0], [[0.5, 0.4], [1, 0]]), r"p\[0\] is \[0.5, 0.4\]"),
        (lambda: ca.rule("life").with_noise(float("nan")), "noise is nan"),
        (lambda: ca.rule("life").with_offsets([-1, 1]), "the rule's 2 axes"),
        (lambda: ca.rule("life").inverse(), "no inverse"),
        (lambda: ca.rule("/2/17").second_order(), "16 states"),
    ],
)
def test_bad_constructions_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def assert_constructors_take(asarray):
    """Build rule 90, the XOR of the two neighbours, from arrays of one library."""
    offsets = asarray([[-1], [1]])
    rules = [
        ca.Rule.from_table(offsets, asarray([0, 1, 1, 0]), states=asarray(2)),
        ca.Rule.from_table(asarray([-1, 1]), asarray([0.0, 1.0, 1.0, 0.0])),
        ca.Rule.from_sums(asarray([1.0, 0.0, 1.0]), asarray([[False, True, False]] * 2)),
        ca.Rule.from_function(lambda x: x[0] ^ x[1], offsets),
        ca.Rule.from_probabilities(offsets, asarray(np.eye(2)[[0, 1, 1, 0]].tolist())),
    ]
    cells = soup(40)
    for rule in rules:
        assert_same(ca.evolve(cells, rule, seed=0), np.roll(cells, 1) ^ np.roll(cells, -1))
    assert ca.rule(90).with_offsets(offsets).offsets == ((-1,), (1,))
    assert str(ca.rule(90).with_noise(asarray(0.25))) == "W90,noise=0.25"
    with pytest.raises(TypeError, match=r"noise is .* give a probability"):
        ca.rule(90).with_noise(asarray([0.25, 0.5]))
    with pytest.raises(TypeError, match=r"states is .* give a whole number"):
        ca.Rule.from_table(offsets, [0, 1, 1, 0], states=asarray(2.5))
    with pytest.raises(TypeError, match=r"offsets is .* give whole numbers"):
        ca.Rule.from_table(asarray([-0.5, 0.5]), [0, 1, 1, 0])


def test_constructors_take_the_arrays_of_every_backend(backend):
    assert_constructors_take(backend.asarray)


@pytest.mark.parametrize("real_type", ["float32", "bfloat16"])
def test_constructors_take_tensors_even_with_gradients(real_type):
    torch = pytest.importorskip("torch")

    def as_tensor(values):
        tensor = torch.tensor(values, device="cuda" if torch.cuda.is_available() else "cpu")
        if not tensor.is_floating_point():
            return tensor
        return tensor.to(getattr(torch, real_type)).requires_grad_()

    assert_constructors_take(as_tensor)


def test_cyclic_follows_its_definition(form):
    cells = soup((12, 40), 5)
    following = (cells + 1) % 5
    eaten = sum(neighbour(cells, offset) == following for offset in CROSS) >= 2
    assert_same(ca.evolve(cells, "cyclic,states=5,threshold=2"), np.where(eaten, following, cells))


def test_fire_spreads_to_trees_and_burns_out():
    cells = soup((30, 30), 3)
    near_fire = sum(neighbour(cells, offset) == 2 for offset in CROSS) > 0
    expected = np.select([cells == 0, cells == 2], [1, 0], 1 + near_fire)
    assert_same(ca.evolve(cells, "forest-fire,growth=1,lightning=0"), expected)


def test_domany_kinzel_has_its_two_probabilities():
    cells = soup(100_000)
    new = ca.evolve(cells, "domany-kinzel,p1=0.2,p2=0.6", seed=0)
    around = np.roll(cells, 1) + np.roll(cells, -1)
    assert [new[around == n].mean() for n in range(3)] == pytest.approx([0, 0.2, 0.6], abs=0.01)


def test_an_electron_moves_along_a_wire():
    assert_same(ca.evolve(grid(".21333."), "wireworld", 2, boundary="fixed"), grid(".33213."))


def test_blocks_are_replaced_as_the_notation_says(form):
    table = soup(16, 16)
    cells = soup((6, 36))
    rule = "MS,D" + ";".join(map(str, table))
    for generation in (0, 1):
        blocks = np.roll(cells, -generation, (0, 1)).reshape(3, 2, 18, 2)
        places = np.array([[0, 1], [2, 3]])[:, None, :]
        numbers = (blocks << places).sum(axis=(1, 3), keepdims=True)
        new = (table[numbers] >> places) & 1
        assert_same(
            ca.evolve(cells, rule, generation=generation),
            np.roll(new.reshape(6, 36), generation, (0, 1)),
        )


@pytest.mark.parametrize(
    "spec", ["critters", "billiard ball", "life,order=2", "code=777,k=3,order=2"]
)
def test_a_reversible_rule_runs_back_to_its_start(backend, spec):
    rule = ca.rule(spec)
    start = soup((10, 40), rule.states)
    end = ca.evolve(backend.asarray(start), rule, 51)
    assert (ca.to_numpy(end) != start).any()
    assert_same(ca.evolve(end, rule.inverse(), 51, generation=52), start)


def test_second_order_subtracts_the_frame_before():
    now, before = soup((2, 50))
    assert_same(ca.evolve(now + 2 * before, "W30,order=2"), (ca.evolve(now, 30) ^ before) + 2 * now)


def test_hpp_conserves_its_particles_and_moves_them_diagonally(backend):
    cells = soup((20, 40))
    frames = ca.history(backend.asarray(cells), "hpp", 50)
    assert frames.sum(axis=(1, 2)).tolist() == [cells.sum()] * len(frames)
    lone = np.pad([[1]], (0, 7))
    assert_same(ca.evolve(lone, "hpp", 5), np.roll(lone, 5, (0, 1)))


def test_elementary_classes():
    cells = soup(200)
    for number in range(256):
        expected = ca.evolve(cells, number)
        assert_same(ca.evolve(cells[::-1], ca.elementary.mirror(number))[::-1], expected)
        assert_same(1 - ca.evolve(1 - cells, ca.elementary.complement(number)), expected)
    assert len(ca.elementary.representatives()) == 88
    assert ca.elementary.equivalents("W110") == (110, 124, 137, 193)
