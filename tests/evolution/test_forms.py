"""Each compiled form against the convolution form, and that against a naive stepper."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cagpu as ca
from cagpu.evolution import forms
from tests.grids import (
    COMPILED,
    PAD_MODES,
    assert_same,
    grid,
    in_forms,
    naive_sums_step,
    naive_table_step,
    neighbour,
    soup,
)

FAMILIES = """
    B3/S23 B013/S2V B2/S34H B2-a/S12 345/2/4 B2/S/C36 W110 code=777,k=3,r=1 3D4,5/5 wireworld
    R3,C4,M1,S6..14,B7..11,NC R4,C0,M1,S20..38,B22..31,NM cyclic,states=5 critters W30,order=2
    life,noise=0.1,async=0.7 forest-fire,growth=0.3
""".split()  # noqa: SIM905


def boundaries(ndim):
    return st.tuples(*[st.sampled_from(list(PAD_MODES))] * ndim)


@st.composite
def shapes(draw, ndim):
    width = draw(st.sampled_from([1, 2, 5, 31, 32, 33, 64, 70, 256, 290]))
    batch = draw(st.sampled_from([(), (), (3,), (2, 17)]))
    return (*batch, *draw(st.tuples(*[st.integers(1, 20 // ndim)] * (ndim - 1))), width)


@st.composite
def random_rules(draw):
    """A rule, with a function that takes one step of it naively."""
    ndim, states = draw(st.integers(1, 3)), draw(st.sampled_from([2, 2, 3, 4, 7]))
    chance = np.random.default_rng(draw(st.integers(0, 1000)))
    if draw(st.booleans()):
        kernel = chance.choice([0, 1, 1, 3], chance.choice([1, 3, 3, 5 if ndim < 3 else 1], ndim))
        table = chance.integers(0, states, (states, kernel.sum() * (states - 1) + 1))
        rule = ca.Rule.from_sums(kernel, table)
        return rule, lambda cells, boundary: naive_sums_step(cells, kernel, table, boundary)
    offset = st.tuples(*[st.integers(-2, 2)] * (ndim - 1), st.sampled_from([-35, -2, -1, 0, 1, 32]))
    offsets = draw(st.lists(offset, min_size=1, max_size=4, unique=True))
    table = chance.integers(0, states, states ** len(offsets))
    rule = ca.Rule.from_table(offsets, table, states)
    return rule, lambda cells, boundary: naive_table_step(cells, offsets, table, states, boundary)


def convolved(function, *arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forms, "forced", "convolution")
        return function(*arguments, **options)


def test_random_rules_match_a_naive_stepper(backend, form):
    @settings(max_examples=60 if backend.name == "numpy" else 8)
    @given(random_rules(), st.integers(0, 19), st.data())
    def check(made, steps, data):
        rule, step = made
        boundary = data.draw(boundaries(rule.ndim))
        cells = soup(data.draw(shapes(rule.ndim)), rule.states)
        result = ca.evolve(backend.asarray(cells), rule, steps, boundary=boundary)
        for _ in range(steps):
            cells = step(cells, boundary)
        assert isinstance(result, backend.kind)
        assert result.dtype == np.uint8
        assert_same(result, cells)

    check()


@pytest.mark.parametrize(
    ("spec", "form"),
    [
        (spec, form)
        for spec in FAMILIES
        for form in (["rows", "bytes"] if ca.rule(spec).is_random else COMPILED)
    ],
    indirect=["form"],
)
def test_every_family_matches_the_convolution_form(backend, form, spec):
    rule = ca.rule(spec)
    chance = np.random.default_rng([FAMILIES.index(spec), len(form)])
    for _ in range(8 if backend.name == "numpy" else 1):
        shape = (
            chance.choice([1, 35]),
            *chance.choice([2, 6, 10], rule.ndim - 1),
            chance.choice([2, 38, 64]),
        )
        kinds = list(PAD_MODES)[: chance.choice([2, 4])]
        cells = soup(shape, rule.states)
        options = {
            "boundary": chance.choice(kinds, rule.ndim).tolist(),
            "seed": 5,
            "generation": 3,
            "every": 9,
        }
        expected = convolved(ca.history, cells, rule, 20, **options)
        assert_same(ca.history(backend.asarray(cells), rule, 20, **options), expected)


@pytest.mark.parametrize("boundary", ["periodic", "fixed"])
def test_rows_wider_than_a_warp(backend, boundary):
    cells = soup((19, 4100))
    expected = convolved(ca.evolve, cells, "life", 17, boundary=boundary)
    assert_same(ca.evolve(backend.asarray(cells), "life", 17, boundary=boundary), expected)


@in_forms("convolution", "bytes")
def test_sums_beyond_a_byte_and_all_256_states(backend, form):
    kernel, cells = np.full((3, 3), 2), soup((5, 40), 256)
    table = soup((256, 18 * 255 + 1), 256)
    result = ca.evolve(backend.asarray(cells), ca.Rule.from_sums(kernel, table))
    assert_same(result, naive_sums_step(cells, kernel, table))


TREE = """@RULE Sand
@TREE
num_states=3
num_neighbors=4
num_nodes=11
1 0 1 2
1 2 0 0
1 1 1 0
2 0 1 2
2 2 0 0
3 3 4 3
3 4 4 3
4 5 6 6
4 6 5 5
4 5 5 6
5 7 8 9
"""


def test_a_tree_rule_follows_its_nodes(backend, form, tmp_path):
    nodes = np.array([line.split()[1:] for line in TREE.splitlines()[5:]], int)
    (tmp_path / "Sand.rule").write_text(TREE)
    cells = expected = soup((3, 7, 37), 3)
    for _ in range(3):
        node = len(nodes) - 1
        for offset in [(-1, 0), (0, -1), (0, 1), (1, 0), (0, 0)]:  # N, W, E, S, and the cell
            node = nodes[node, neighbour(expected, offset)]
        expected = node
    assert_same(ca.evolve(backend.asarray(cells), tmp_path / "Sand.rule", 3), expected)


@pytest.mark.parametrize("states", [2, 3])
def test_an_identified_rule_runs_as_the_one_that_was_seen(backend, form, states):
    offsets, table = [(0, -2), (1, 0), (-1, 1)], soup(states**3, states, seed=3)
    frames = [soup((40, 41), states)]
    for _ in range(4):
        frames.append(naive_table_step(frames[-1], offsets, table, states))
    found = ca.identify(np.array(frames[:3]), boundary="periodic").rule
    assert_same(ca.evolve(backend.asarray(frames[0]), found, 4), frames[4])


def test_outside_cases(backend, cases, golly_rules):
    lines = (cases / "evolution.jsonl").read_text().splitlines()
    for case in map(json.loads, lines):
        initial, final = (grid(" ".join(case[key])) for key in ("initial", "final"))
        result = ca.evolve(
            backend.asarray(initial), case["rule"], case["steps"], boundary=case["boundary"]
        )
        assert np.array_equal(ca.to_numpy(result), final), case["rule"]
