"""Reading and printing rules as text, against other programs and published tables."""

import contextlib
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cagpu as ca
from cagpu.rules.notations import named
from tests import golly
from tests.grids import assert_same, naive_sums_step, neighbour, soup

LIFE_MAP = (
    "MAPARYXfhZofugWaH7oaIDogBZofuhogOiAaIDogIAAgAAWaH7oaIDogGiA6ICAAIAAaIDogIAAgACAAIAAAAAAAA"
)
SPELLINGS = {
    "B3/S23": [
        "b3/s23",
        "B3S23",
        "S23/B3",
        "23/3",
        " B3 / S32 ",
        "Life",
        "Game of Life",
        "B3_S23",
        LIFE_MAP,
        "R1,C0,M1,S3..4,B3..3,NM",
        "outer=224,d=2",
        "23/3/2",
    ],
    "B2/S": ["B2", "/2", "seeds", "B2/"],
    "B2/S34H": ["34/2h"],
    "B2-a/S12": ["B2ceikn_S12", "just friends"],
    "345/2/4": ["B2/S345/4", "B2/S345/C4", "star-wars"],
    "/2/3V": ["B2/S/3V", "B2/SV/C3"],
    "/1234/3V": ["Greenberg-Hastings"],
    "B3678/S34678": ["Day & Night"],
    "B5678/S45678": ["majority vote"],
    "R5,C0,M1,S34..58,B34..45,NM": ["R5,C2,S33-57,B34-45", "bosco"],
    "R2,C3,S4-7,9,B4,NN": ["r2,c3,s4,5-7,9,b4,nn"],
    "W110": [110, np.uint8(110), "110", "w110", "rule 110", "rule=110,k=2,r=1"],
    "W184": ["traffic"],
    "code=777,k=3,r=1": ["code=777, k=3"],
    "3D4..5/5": ["3D4,5/5", "4-5/5/2/M"],
    "3D4/4/5F": ["4/4/5/N"],
    "W30,order=2,noise=0.01": ["W30, order=2, Noise=1e-2"],
    "domany-kinzel,p1=0.5,p2=0.91": ["Domany-Kinzel,p1=.5"],
}


def saved_with_rule(folder, cells, text):
    """Write an RLE file that names its rule exactly as `text` does."""
    path = folder / "soup.rle"
    ca.write_pattern(path, cells)
    path.write_text(path.read_text().replace("\n", f", rule = {text}\n", 1))
    return path


@pytest.mark.parametrize("canonical", SPELLINGS)
def test_spellings_of_one_rule_are_equal_and_print_alike(canonical):
    for spelling in SPELLINGS[canonical]:
        assert str(ca.rule(spelling)) == canonical
        assert {ca.rule(spelling)} == {ca.rule(canonical)}


@pytest.mark.parametrize(
    "name",
    [
        *named.NOTATIONS,
        *named.MODELS,
        "W30,order=-2",
        "rule=679458,k=3",
        "outer=467,d=2,neighbourhood=vonneumann",
        "rule=99,r=1.5",
    ],
)
def test_rules_survive_printing_and_pickling(name):
    rule = ca.rule(name)
    assert ca.rule(str(rule)) == rule == pickle.loads(pickle.dumps(rule))
    assert rule != ca.rule("B1/S8")


@given(st.sampled_from([(1, 2), (1, 3), (2, 2)]), st.data())
def test_small_tables_find_their_notation(kind, data):
    ndim, states = kind
    offsets = data.draw(st.lists(st.tuples(*[st.integers(-1, 1)] * ndim), min_size=1, unique=True))
    table = soup(states ** len(offsets), states, seed=data.draw(st.integers(0, 99)))
    rule = ca.Rule.from_table(offsets, table, states)
    assert rule.offsets == tuple(offsets)
    assert ca.rule(str(rule)) == rule


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("B9/S23", "9 is more than its 8"),
        ("B5/S1V", "its 4 neighbours"),
        ("B2z/S", "2 neighbours take the letters aceikn"),
        ("B2-/S", "letters to leave out"),
        ("B2a/S1H", "'a' is none"),
        ("B4/S456L", "triangular"),
        ("23/3/257", "2 to 256 states"),
        ("B3/S23:T30,20", "topology"),
        ("MAPabc", "86, 22 or 6"),
        ("R501,C0,M1,S1..2,B1..2,NM", "radius 501"),
        ("R2,C2,S9-3,B2", "upwards"),
        ("W256", "0 to 255"),
        (256, "0 to 255"),
        ("code=2187,k=3", "0 to 2186"),
        ("rule=1,k=9,r=9", "limit"),
        ("MS,D1;2", "16 numbers"),
        ("cyclic,colours=3", "its parameters are states=14"),
        ("life,noise=2", "probability"),
        ("lfie", "GOLLY_RULES"),
        ("hihglife", "did you mean 'highlife'"),
        ("", "no notation"),
    ],
)
def test_bad_rules_name_their_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        ca.rule(text)


PIECES = st.sampled_from(
    [
        *"BSCRMNVHWbs/,_-=;.:0123456789aceik ²",
        "..",
        "3D",
        "MAP",
        "MS,D",
        "code=",
        ",k=",
        ",r=",
        ",d=",
        ",noise=",
        "cyclic",
        "nan",
        "999999",
    ]
)


@st.composite
def damaged(draw, texts, pieces):
    """One of the texts, with up to three short stretches replaced by pieces or cut out."""
    text = draw(st.sampled_from(texts))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(pieces | st.just("")) + text[at + draw(st.integers(0, 3)) :]
    return text


@settings(max_examples=1000)
@given(st.text() | st.lists(PIECES).map("".join) | damaged(list(SPELLINGS), PIECES))
def test_any_text_is_a_rule_or_a_value_error(text):
    rule = None
    with contextlib.suppress(ValueError):
        rule = ca.rule(text)
    assert rule is None or ca.rule(str(rule)) == rule


@pytest.mark.parametrize(
    "text",
    [
        "MAPERY3fhZofugWaH7oaIDogA",
        "MAPEYX3fg/4",
        "12-a/2i3-ck/5",
        "345/12/5H",
        "R3,C3,M0,S5..12,B6..9,NC",
        "B0123478/S01234678",
        "B01/S3V",
        "R50,C0,M1,S400..2500,B700..900,NC",
    ],
)
def test_notations_agree_with_bgolly(text, golly_rules, tmp_path):
    cells = soup((60, 60) if "R50" in text else (20, 20), ca.rule(text).states)
    path = saved_with_rule(tmp_path, cells, text)
    sim = ca.Simulation.from_pattern(ca.read_pattern(path)).advance(7)
    assert golly.live(sim.grid) == golly.run(path, 7) != {}


@pytest.mark.parametrize(
    ("kind", "number", "k", "r"),
    [("rule", 0x6EA8CD14, 2, 2), ("code", 1635, 3, 1), ("code", 123456789, 4, 2)],
)
def test_wolfram_numbers_agree_with_cellpylib(kind, number, k, r):
    cpl = pytest.importorskip("cellpylib")

    def apply(neighbourhood, *_):
        if kind == "rule":
            return cpl.nks_rule(neighbourhood, number)
        return cpl.totalistic_rule(neighbourhood, k, number)

    cells = soup((1, 40), k).astype(int)
    assert_same(
        ca.history(cells[0], f"{kind}={number},k={k},r={r}", 9), cpl.evolve(cells, 10, apply, r)
    )


def test_general_wolfram_numbers_read_the_leftmost_cell_as_the_highest_digit():
    cells = soup(50, 3)
    number = 4_583_921_770_613
    labels = 9 * neighbour(cells, [-1]) + 3 * cells + neighbour(cells, [1])
    assert_same(ca.evolve(cells, f"rule={number},k=3"), number // 3**labels % 3)


def test_code_467_has_its_published_table():
    offsets = [(0, 0), (-1, 0), (0, -1), (0, 1), (1, 0)]
    published = ca.Rule.from_table(offsets, [0x7DD4D443 >> j & 1 for j in range(32)])
    cells = soup((9, 9))
    assert_same(
        ca.evolve(cells, "outer=467,d=2,neighbourhood=vonneumann"), ca.evolve(cells, published)
    )


def test_three_dimensional_life():
    cells = soup((6, 7, 8), 5) == 0
    kernel = np.ones((3, 3, 3), int)
    kernel[1, 1, 1] = 0
    table = np.array([np.isin(np.arange(27), counts) for counts in ([5], [4, 5])])
    assert_same(ca.evolve(cells, "3D4,5/5"), naive_sums_step(cells.astype(int), kernel, table))
