import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cagpu as ca
from cagpu.pixels.palettes import palette
from cagpu.rules.golly import parse
from tests import golly
from tests.grids import assert_same, grid, soup
from tests.rules.test_notations import damaged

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
PARITY = (
    "@TREE\nnum_states=2\nnum_neighbors=4\nnum_nodes=9\n1 0 1\n1 1 0\n"
    + "".join(f"{d} {2 * d - 4} {2 * d - 3}\n{d} {2 * d - 3} {2 * d - 4}\n" for d in (2, 3, 4))
    + "5 6 7\n"
)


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
    (folder := tmp_path / "rules").mkdir()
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
    (folder := tmp_path / "patterns").mkdir()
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
    chance = np.random.default_rng(len(symmetry))
    lines = [f"@RULE Test\n@TABLE\nn_states:5\nneighborhood:{ring}\nsymmetries:{symmetry}"]
    lines += [
        f"var {name}={{{states}}}"
        for name, states in zip("zab", ("2,1,0", "0,1,3", "4,1,2"), strict=True)
    ]
    for _ in range(60):
        cells = [chance.choice(list("1234")), *chance.choice(list("000011zzab"), size)]
        lines.append(",".join([*cells, chance.choice(cells)]))
    rule = ca.rule(saved(tmp_path, "\n".join(lines) + "\n", "Test.rule"))
    cells = soup((40, 40), 2) * np.where(soup((40, 40), 2, 1), 1, soup((40, 40), 5, 2))
    ca.write_pattern(path := tmp_path / "soup.rle", cells)
    path.write_text(path.read_text().replace("\n", ", rule = Test\n", 1))
    assert (
        golly.live(ca.evolve(cells, rule, 2, boundary="fixed"))
        == golly.run(path, 2, tmp_path)
        != golly.live(cells)
    )
