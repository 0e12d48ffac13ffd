"""Golly's rule files: how they are read and found, and that they run as in bgolly."""

import contextlib
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cagpu as ca
from cagpu.pixels.palettes import palette
from cagpu.rules.golly import parse
from cagpu.rules.golly.matching import Transition, decision_levels
from tests import golly
from tests.grids import assert_same, grid, soup
from tests.rules.test_notations import damaged, saved_with_rule

FALL = """@RULE Fall
@TABLE
n_states:3  # a comment
neighborhood:vonNeumann
symmetries:none
var a={1,2}
var b={0,a}
var c={b}
0,a,b,c,0,a
100000
@COLORS
1 10 20 30
"""
# At each depth, one node for an even number of live cells so far and one for an odd number.
PARITY = """@TREE
num_states=2
num_neighbors=4
num_nodes=9
1 0 1
1 1 0
2 0 1
2 1 0
3 2 3
3 3 2
4 4 5
4 5 4
5 6 7
"""


def saved(folder, text, name="Fall.rule"):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize(
    "text", [FALL, "\ufeff" + FALL.replace("\n", " \r\n\r\n  "), FALL.replace(",", " , ")]
)
def test_a_table_with_bound_variables_and_colours(tmp_path, text):
    rule = ca.rule(saved(tmp_path, text))
    assert_same(ca.evolve(grid("1.2 ..."), rule, boundary="fixed"), grid("..2 1.2"))
    assert palette(rule)[1].tolist() == [10, 20, 30]


def test_a_tree(tmp_path):
    assert ca.rule(saved(tmp_path, PARITY)) == ca.rule("B13/S024V")


def test_a_name_is_sought_beside_the_file_then_in_golly_rules_then_built_in(tmp_path, monkeypatch):
    folder = tmp_path / "rules"
    folder.mkdir()
    pattern = saved(tmp_path, "x=1,y=1,rule=wireworld\no!", "p.rle")
    monkeypatch.setenv("GOLLY_RULES", str(folder))
    assert ca.read_pattern(pattern).rule.states == 4
    saved(folder, FALL, "WireWorld.rule")
    assert ca.read_pattern(pattern).rule.states == 3
    saved(tmp_path, PARITY, "WIREWORLD.RULE")
    assert ca.read_pattern(pattern).rule.states == 2


@pytest.mark.parametrize("name", ["../Fall", "{}/Fall", "{}/Fall.rule", "*"])
def test_a_name_in_a_pattern_is_never_a_path(tmp_path, name):
    saved(tmp_path, FALL)
    folder = tmp_path / "patterns"
    folder.mkdir()
    saved(folder, FALL, "Other.rule")
    with pytest.raises(ValueError, match="no built-in name"):
        ca.read_pattern(saved(folder, f"x=1,y=1,rule={name.format(tmp_path)}\no!", "p.rle"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("100000", "10000", "Fall.rule: line 10.*6 entries"),
        ("100000", "100003", "line 10.*'3' is neither"),
        ("0,a\n", "0,d\n", "line 9.*'d' is neither"),
        ("vonNeumann", "Margolus", "line 4.*margolus is not supported"),
        ("none", "rotate8", "rotate8 does not exist"),
        ("@TABLE", "@ICONS", "no @TABLE or @TREE"),
    ],
)
def test_faults_name_their_line(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        ca.rule(saved(tmp_path, FALL.replace(old, new)))


@settings(max_examples=500)
@given(
    damaged(
        [FALL, PARITY], st.sampled_from([*"0129ab,{}=:\n@ -²", "var ", "permute", "99999999999"])
    )
)
def test_any_text_is_a_rule_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        update = parse(text)[0]
        assert update.lookup.offsets


STATE_SETS = st.frozensets(st.integers(0, 2), min_size=1)
TRANSITIONS = st.builds(Transition, st.tuples(*[STATE_SETS] * 4), st.integers(0, 2))


@given(st.lists(TRANSITIONS, max_size=8), st.booleans())
def test_the_decision_tree_gives_the_first_transition_that_matches(transitions, permutable):
    if permutable:
        transitions = [
            Transition((centre, *order), result)
            for (centre, *ring), result in transitions
            for order in itertools.permutations(ring)
        ]
    transitions = [*transitions, Transition((frozenset(range(3)),) * 4, result=0)]
    levels = decision_levels(transitions, states=3, permutable=permutable)
    for pattern in itertools.product(range(3), repeat=4):
        matching = [
            result
            for cells, result in transitions
            if all(state in allowed for state, allowed in zip(pattern, cells, strict=True))
        ]
        node = 0
        for level, state in zip(levels, pattern, strict=True):
            node = level[node, state]
        assert node == matching[0]


SYMMETRIES = {
    ("vonNeumann", 4): "none rotate4 rotate4reflect reflect_horizontal permute",
    ("Moore", 8): "none rotate4 rotate8 rotate4reflect rotate8reflect reflect_horizontal permute",
    ("hexagonal", 6): "none rotate2 rotate3 rotate6 rotate6reflect permute",
    ("oneDimensional", 2): "none reflect permute",
}


@pytest.mark.parametrize(
    ("ring", "size", "symmetry"),
    [(*key, s) for key, names in SYMMETRIES.items() for s in names.split()],
)
def test_random_tables_agree_with_bgolly(ring, size, symmetry, golly_rules, tmp_path):
    rng = np.random.default_rng(len(symmetry))
    lines = [f"@RULE Test\n@TABLE\nn_states:5\nneighborhood:{ring}\nsymmetries:{symmetry}"]
    lines += [
        f"var {name}={{{states}}}"
        for name, states in zip("zab", ("2,1,0", "0,1,3", "4,1,2"), strict=True)
    ]
    for _ in range(60):
        cells = [rng.choice(list("1234")), *rng.choice(list("000011zzab"), size)]
        lines.append(",".join([*cells, rng.choice(cells)]))
    rule = ca.rule(saved(tmp_path, "\n".join(lines) + "\n", "Test.rule"))
    cells = soup((40, 40), 2) * np.where(soup((40, 40), 2, 1), 1, soup((40, 40), 5, 2))
    path = saved_with_rule(tmp_path, cells, "Test")
    expected = golly.run(path, 2, tmp_path)
    assert golly.live(ca.evolve(cells, rule, 2, boundary="fixed")) == expected
    assert expected != golly.live(cells)
