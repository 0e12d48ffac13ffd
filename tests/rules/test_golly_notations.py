"""The notations of current Golly, against SciPy. The diagrams follow Golly's help."""

import base64
import itertools

import numpy as np
import pytest
from scipy.ndimage import correlate

import cagpu as ca
from cagpu.rules import golly as golly_files
from tests import golly
from tests.grids import assert_same, grid, neighbour, soup
from tests.rules.test_golly import FALL, PARITY
from tests.rules.test_notations import saved_with_rule

DIAGRAMS = {
    "+": "..#.. ..#.. ##.## ..#.. ..#..",
    "X": "#...# .#.#. ..... .#.#. #...#",
    "*": "#.#.# .###. ##.## .###. #.#.#",
    "#": ".#.#. ##### .#.#. ##### .#.#.",
    "2": "..#.. .###. ##.## .###. ..#..",
    "B": ".#.#. #.#.# .#.#. #.#.# .#.#.",
    "D": "#.#.# .#.#. #...# .#.#. #.#.#",
    "H": "###.. ####. ##.## .#### ..###",
    "A": "#.#.. .##.. ##.## ..##. ..#.#",
    "3": "..#.. ..#.. ##... ...#. ....#",
    "G": "12321 24642 36963 24642 12321",
    "@891892": "#...# ..#.. .#.#. ..#.. #..#.",
    "@891892H": "#...# ..#.. .#.#. ..#.. #..#.",
    "W0102034000005000006000007": ".1.2. 34... ..5.. ...6. ....7",
}


def scipy_step(cells, weights, births, survivals, states, values=None, mode="wrap"):
    values = np.arange(states) == 1 if values is None else np.array(values)
    counts = correlate(values[cells].astype(int), np.array(weights, int), mode=mode)
    new = np.where(cells == 0, np.isin(counts, births), (cells + 1) % states)
    return np.where((cells == 1) & np.isin(counts, survivals), 1, new)


@pytest.mark.parametrize("shape", DIAGRAMS)
def test_hrot_neighbourhoods(shape):
    rule = ca.rule(f"r2,c3,s0,2-4,b2,4-6,n{shape.lower()}")
    cells = soup((30, 70), 3)
    expected = scipy_step(cells, grid(DIAGRAMS[shape]), [2, 4, 5, 6], [0, 2, 3, 4], 3)
    assert_same(ca.evolve(cells, rule), expected)
    assert str(rule) == f"R2,C3,S0,2-4,B2,4-6,N{shape}".replace("N2", "NN")  # alike at radius 2


def test_the_euclidean_neighbourhood_lies_between_the_diamond_and_the_disc():
    assert [len(ca.rule(f"R3,C2,S1,B1,N{shape}").offsets) for shape in "N2C"] == [25, 29, 37]


@pytest.mark.parametrize(("boundary", "mode"), [("periodic", "wrap"), ("fixed", "constant")])
@pytest.mark.parametrize(
    ("text", "weights", "values"),
    [
        ("1a34b1b23", [[1, -2, 3], [4, -3, 1], [-3, 2, 3]], None),
        ("0810080a850a081008,012A", [[8, 16, 8], [10, -5, 10], [8, 16, 8]], [0, 1, 2, 10]),
        ("1a3401b23,0120H", [[1, -2, 3], [4, 0, 1], [-3, 2, 3]], [0, 1, 2, 0]),
    ],
)
def test_weights_of_cells_and_states(backend, form, text, weights, values, boundary, mode):
    cells = soup((12, 40), 4)
    survivals = [0, 3, 4, 5, 8, 9, 10]
    found = ca.evolve(backend.asarray(cells), f"R1,C4,S0,3-5,8-10,B3-5,NW{text}", boundary=boundary)
    assert_same(found, scipy_step(cells, weights, [3, 4, 5], survivals, 4, values, mode))


def test_isotropic_hexagonal_rules():
    """Ortho, meta and para differ in the gaps between the live cells, or the dead ones for 4."""
    names = {(1, 5): "o", (2, 4): "m", (3, 3): "p", (1, 1, 4): "o", (1, 2, 3): "m", (2, 2, 2): "p"}
    cells = soup((40, 40))
    ring = [(-1, 0), (0, 1), (1, 1), (1, 0), (0, -1), (-1, -1)]
    around = np.stack([neighbour(cells, offset) for offset in ring], axis=-1)

    def named(six):
        places = np.flatnonzero(six == (six.sum() < 4))
        gaps = np.diff(places, append=places[:1] + 6)
        return f"{six.sum()}{names.get(tuple(sorted(gaps)), '')}"

    classes = np.array([list(map(named, row)) for row in around])
    for count, letter in itertools.product("234", "omp"):
        others = [count + each for each in "omp" if each != letter]
        expected = np.where(cells, np.isin(classes, [*others, "5"]), classes == count + letter)
        assert_same(ca.evolve(cells, f"B{count}{letter}/S{count}-{letter}5H"), expected)


@pytest.mark.parametrize("base", ["B36/S23", "B2-a/S12", "B2/S34H", "B2/S13V"])
def test_history_marks_follow_the_plain_rule(base):
    cells = soup((30, 30), 6) * soup((30, 30), 2, seed=1)
    alive = ca.evolve(cells % 2, base) == 1
    expected = np.select(
        [(cells == 5) & alive, cells > 2, alive, cells > 0], [5, 4 - alive, 1, 2], 0
    )
    rule = ca.rule(f"{base}History")
    assert_same(ca.evolve(cells, rule), expected)
    assert ca.rule(str(rule)) == rule


def test_life_history_with_walls_agrees_with_bgolly(golly_rules, tmp_path, monkeypatch):
    monkeypatch.delenv("GOLLY_RULES")
    sim = ca.Simulation(soup((30, 30), 7) * soup((30, 30), 2, seed=1), "LifeHistory", "unbounded")
    ca.write_pattern(tmp_path / "p.rle", sim.to_pattern())
    assert golly.run(tmp_path / "p.rle", 9) == golly.live(sim.advance(9).grid)


@pytest.mark.parametrize("suffix", ["", "/3"])
def test_hexagonal_map_rules_agree_with_bgolly(golly_rules, tmp_path, suffix):
    data = base64.b64encode(b"\x16" + np.random.default_rng(0).bytes(15)).decode()
    path = saved_with_rule(tmp_path, soup((20, 20)), f"MAP{data[:22]}{suffix}")
    assert golly.outcome(path, 4) == "match"


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("g4b2s345", "345/2/4"),
        ("G4/B24/S13H", "13/24/4H"),
        ("r5b34t45s34t58", "bosco"),
        ("g3r5b34t45s34t58", "R5,C3,M1,S34..58,B34..45,NM"),
        ("5,34,45,34,58", "bosco"),
        ("1, 3, 3, 3, 4", "life"),
        ("Conway's Life", "life"),
        ("R1,C2,S2-3,B3,N*", "life"),
        ("R1,C0,M1,S2..3,B3..3,NW111101111", "life"),
        ("R1,C2,S3-4,B2,NH", "B2/S34H"),
        ("B2omp/S34H", "B2/S34H"),
        ("lifehistory", "B3/S23History"),
    ],
)
def test_other_spellings(text, same):
    assert ca.rule(text) == ca.rule(same)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("R2,C2,S1,B2,NL", "triangular"),
        ("R2,C2,S1,B2,N@891891L", "triangular"),
        ("R2,C2,S1,B2,NQ", "NQ is none of NM"),
        ("R2,C2,S1,B2,N@89", "takes 6 hex digits"),
        ("R1,C2,S1,B2,NW11", "takes 9 or 18 hex digits"),
        ("R1,C3,S1,B2,NW111101111,01", "3 states, but weights for 2"),
        ("B5o/S2H", "no letters"),
        ("B2o/S23", "'o' is none"),
        ("345/2/4History", "two-state"),
        ("LifeSuper", "Super"),
    ],
)
def test_what_cannot_run_is_named(text, cause):
    with pytest.raises(ValueError, match=cause):
        ca.rule(text)


@pytest.mark.parametrize(("suffix", "text"), [(".table", FALL), (".tree", PARITY)])
def test_table_and_tree_files_by_path_and_by_name(tmp_path, suffix, text):
    (tmp_path / "Whole.rule").write_text(text)
    section = text.split(f"@{suffix[1:].upper()}")[1].split("@")[0]
    (tmp_path / f"Old{suffix}").write_text("# A comment" + section)
    (tmp_path / "p.rle").write_text("x=1,y=1,rule=Old\no!")
    whole = ca.rule(tmp_path / "Whole.rule")
    assert ca.rule(f"{tmp_path}/Old{suffix}") == ca.read_pattern(tmp_path / "p.rle").rule == whole


def test_an_installed_golly_is_searched_after_the_built_in_names(tmp_path, monkeypatch):
    monkeypatch.setattr(golly_files, "_INSTALLED", [str(tmp_path)])
    for name in ("Fall", "WireWorld"):
        (tmp_path / f"{name}.rule").write_text(FALL)
    assert [ca.rule(name).states for name in ("Fall", "WireWorld")] == [3, 4]


def test_an_oversized_rule_on_sums_gets_advice_that_helps():
    with pytest.raises(ValueError, match="smaller weights"):
        ca.Rule.from_sums([1 << 25, 1 << 25, 1], [[0], [1]])


def test_the_class_is_not_mistaken_for_the_function():
    with pytest.raises(TypeError, match=r"cagpu.rule\('B3/S23'\)"):
        ca.Rule("B3/S23")
