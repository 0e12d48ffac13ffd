import contextlib
import gzip
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import cagpu as ca
from cagpu.patterns.pattern import cropped
from cagpu.patterns.reading import has_comments, parse
from tests import golly
from tests.grids import GLIDER, assert_same, grid, soup
from tests.rules.test_notations import damaged

GLIDERS = {
    "rle": "#N Glider\n#CXRLE Pos=-1,2 Gen=7\nx = 3, y = 3, rule = B3/S23:T10,12\nbo$2bo$3o!\n",
    "bare rle": "bo$2bo$3o\n",
    "rle with a wrong size": "x=1,y=1\n.A$..A$AAA! made by someone\n",
    "plaintext": "!Name: Glider\n.O\n..O\nOOO\n",
    "drawn": ".#.\n..#\n###\n",
    "life 1.05": "#Life 1.05\n#D Glider\n#R 23/3\n#P -1 2\n.*\n..*\n#P -1 4\n***\n",
    "life 1.06": "#Life 1.06\n0 2\n1 3\n-1 4\n0 4\n1 4\n",
    "macrocell": "[M2] (golly)\n#R B3/S23\n#G 7\n$.......$$.......*$\n$*$.*$**$\n4 0 0 1 2\n",
    "mcell": "#MCell 4.00\n#GAME Life\n#RULE 23/3\n#BOARD 9x9\n#WRAP 1\n#L .A$..A$\n#L 3A\n",
    "csv": "0,1,0\n0,0,1\n1,1,1\n",
    "numpy text": "0.0e+00 1.0e+00 0\n0 0 1\n1 1 1\n",
}
SAVINGS = {
    "clean": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "spaces": lambda text: ("\n  " + text.replace("\n", " \t\n  ") + "\n\n").encode(),
    "capitals": lambda text: text.upper().encode() if "=" in text else text.encode(),
    "latin-1": lambda text: (f"{'!' if text[0] == '.' else '#'}C caf\xe9\n" + text).encode(
        "latin-1"
    ),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture
def read(tmp_path):
    def read(data, name="pattern"):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return ca.read_pattern(tmp_path / name)

    return read


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("kind", GLIDERS)
def test_every_format_as_people_save_it(read, kind, saving):
    assert_same(read(SAVINGS[saving](GLIDERS[kind])).cells, GLIDER)


@pytest.mark.parametrize(
    ("kind", "generation"), [("rle", 7), ("life 1.05", 0), ("life 1.06", 0), ("macrocell", 7)]
)
def test_position_and_generation_are_kept(read, kind, generation):
    pattern = read(GLIDERS[kind])
    assert (pattern.origin, pattern.generation) == ((2, -1), generation)


def test_an_empty_line_is_a_row_with_any_line_ends(read):
    for end in ("\n", "\r", "\r\n", "\r\r\n"):
        assert read(f"O{end}{end}O{end}").cells.tolist() == [[1], [0], [1]]


def test_rle_details(read):
    assert_same(read("x=0,y=0\n1\n2o2$bo!").cells, grid("############ ............ .#.........."))
    assert read("XpApXyO!").cells.tolist() == [[24, 25, 48, 255]]
    assert read("#r 23/36\n#R 1 2\no!").rule == ca.rule("highlife")
    assert read("#r 23/36\nx=1,y=1,rule=life\no!").rule == ca.rule("life")
    assert read("x=1,y=1\no!").rule is None
    assert read("x=9,y=9\n2$3o6$").cells.sum() == 3
    assert read("x=999999999,y=999999999\no!").cells.shape == (1, 1)


def test_a_topology_places_the_pattern_as_golly_does(read):
    sim = ca.Simulation.from_pattern(read(GLIDERS["rle"]))
    assert (sim.shape, sim.origin, sim.generation) == ((12, 10), (-6, -5), 7)
    assert_same(sim.grid[8:11, 4:7], GLIDER)
    assert ca.Simulation.from_pattern(read("x=1,y=1,rule=B3/S23:P0,5\no!")).boundary == (
        "fixed",
        "unbounded",
    )
    with pytest.raises(ValueError, match="outside its grid"):
        ca.Simulation.from_pattern(read("x=3,y=1,rule=B3/S23:T2\n3o!"))


def test_place_centres_the_cells():
    assert_same(ca.read_pattern("glider").place((5, 7)), np.pad(GLIDER, [(1, 1), (2, 2)]))
    with pytest.raises(ValueError, match="does not fit"):
        ca.read_pattern("glider").place((2, 9))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("x = 3, y", "line 1.*header"),
        ("x = 3, y = 3\n", "no cells"),
        ("Dear reader,\n", "line 1.*'e' is not a state"),
        ("x=1,y=1\no$\no%!", "line 3.*'%'"),
        ("x=1,y=1,rule=B3/S23\nC!", "state 3, but B3/S23"),
        ("#C\nx=1,y=1,rule=B9\no!", "line 2.*B9"),
        ("x=1,y=1,rule=B3/S23:K9*,9\no!", "Klein bottle"),
        ("x=1,y=1,rule=B3/S23:T30+5,20\no!", "shifted torus"),
        ("x=1,y=1,rule=B3/S23:S9\no!", "sphere"),
        ("99999999$99999999o!", "too large"),
        ("#Life 1.06\n0 0\n9999999999 99999999\n", "too large"),
        ("#Life 1.06\n0 0\n1\n", "line 3"),
        ("[M2]\n*$\n" + "".join(f"{n + 3} {n} 0 0 {n}\n" for n in range(1, 60)), "too large"),
        ("[M2]\n*$\n4 2 0 0 0", "line 3"),
        ("!c\n.O\n.?", "line 3"),
        ("0,1\n1\n", "line 2"),
        ("0,1,2,3\n0,1,0,1\n1,1,0,0\n", "labels"),
        ("0101\n1010\n", "row of digits"),
        ("0,1\n#N/A,1\n1,1\n", "line 2"),
        ("0,0.5\n1,1\n", "holds 0.5"),
        ("0,1,0\n0,1,0\n1,1,1\n,,\n1,1,0\n", "line 4.*missing"),
        ("0,1,0\n####,1,1\n1,1,0\n", "line 2.*no number"),
        ("0 1 0\n#### 1 1\n1 1 0\n", "line 2.*no number"),
        ("0,1\n1,1\n\n1,0\n0,0\n", "line 4.*second frame"),
        ("# step 0\n0 1\n1 1\n# step 1\n1 0\n0 0\n", "line 5.*second frame"),
        ("0,1,2\n0,1,0\n1,1,0\n", "first row looks like labels"),
        ("10,20,30\n0,1,0\n1,1,0\n", "first row looks like labels"),
        ("ncols 2\nnrows 1\n0 1\n", "ESRI ASCII grid"),
        ("3D version=1 size=30\nx=1 y=1 z=1 rule=3D5..7/6\no!", "RLE3"),
        ("x = 3, y = 3\nbo$2bo$", "cut short"),
        ("x = 3, y = 9\nbo$2bo3$", "cut short"),
        ("x = 30, y = 1\n3o2b4o", "cut short"),
        ("bo$o!".encode("utf-16"), "UTF-16"),
        (gzip.compress(b"bo$2bo$3o!")[:-9], "gzip"),
        (b"\x93NUMPY\1\0", "npy"),
        (b"\x89PNG\r\n", "picture"),
    ],
)
def test_bad_files_name_their_cause(read, text, message):
    with pytest.raises(ValueError, match=f"pattern: .*{message}"):
        read(text)


def test_a_pickle_in_a_npy_file_is_not_loaded(tmp_path):
    np.save(tmp_path / "p.npy", np.array([[print]]))
    with pytest.raises(ValueError, match="Python objects"):
        ca.read_pattern(tmp_path / "p.npy")


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA"])
def test_in_other_programs_pictures_light_is_alive(tmp_path, mode):
    Image.fromarray(GLIDER * 200 + 30).convert(mode, dither=Image.Dither.NONE).save(
        tmp_path / "p.png"
    )
    assert_same(ca.read_pattern(tmp_path / "p.png").cells, GLIDER)


@settings(max_examples=1000)
@given(
    st.text()
    | damaged(
        list(GLIDERS.values()),
        st.sampled_from([*'0129bop.A*$!#,;=:\n -²"', "#P ", "9" * 11, "9" * 30]),
    )
)
def test_any_text_is_a_pattern_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        cells = parse(text).cells
        assert (cells.dtype, cells.ndim) == (np.uint8, 2)


def test_outside_patterns(cases):
    for entry in json.loads((cases / "patterns/manifest.json").read_text()):
        pattern = ca.read_pattern(cases / "patterns" / entry["file"])
        sim = ca.Simulation.from_pattern(pattern)
        assert cropped(pattern.cells)[0].shape == (entry["height"], entry["width"])
        assert pattern.rule == (entry["rule"] and ca.rule(entry["rule"]))
        assert (sim.population(), sim.advance(100).population()) == (
            entry["population"],
            entry["population_after_100"],
        )


def test_a_sample_of_gollys_patterns_agrees_with_bgolly(golly_rules):
    small = [
        path
        for path in golly.shipped()
        if path.stat().st_size < 1500 and "HashLife" not in str(path)
    ]
    outcomes = [
        golly.outcome(path) for path in [*small[::7], golly.HOME / "Patterns/HashLife/wolfram22.mc"]
    ]
    assert "DIFFERS" not in outcomes
    assert outcomes.count("match") > 15


def test_half_an_rle_file_is_refused(read, tmp_path):
    ca.write_pattern(tmp_path / "p.rle", cells := soup((64, 64)))
    text = (tmp_path / "p.rle").read_text()
    assert_same(read(text.replace("!", "")).cells, cells)
    for length in range(20, text.rindex("$"), 41):
        with pytest.raises(ValueError, match="cut short"):
            read(text[:length])


def test_half_a_macrocell_file_is_refused(read):
    with pytest.raises(ValueError, match="cut short"):
        read(GLIDERS["macrocell"].removesuffix("4 0 0 1 2\n"))


@pytest.mark.parametrize(
    "text",
    [
        "x = 3, y = 3, rule = B3/S23\nbx$2by$pq\nw!",
        "x = 3, y = 3, rule = B3/S23 bo$2bo$3o!",
        "x=3,y=3, bo$ 2bo$ 3o! A glider",
        "x = 3, y = 3, rule = Conway's Life bo$\n2bo$3o!",
        "x = 3, y = 3, rule = R2, C2, S1, B2, N# bo$2bo$3o!",
        "bo$2bo$3o!",
        ".O\r\n..O\r\nOOO",
        "```\nx = 3, y = 3\nbo$2bo$3o!\n```",
    ],
)
def test_pasted_text_reads_in_a_file_and_in_place_of_a_path(read, text):
    assert_same(read(text).cells, GLIDER)
    assert_same(ca.read_pattern(text).cells, GLIDER)


def test_long_text_in_place_of_a_path():
    assert ca.read_pattern("ob" * 5000 + "!").cells.sum() == 5000


@pytest.mark.parametrize(
    ("code", "drawing"),
    [
        ("xq4_153", "### ..# .#."),
        ("xs4_33", "## ##"),
        ("xs8_33y033", "##....## ##....##"),
        ("xs8_33zw33", "##.. ##.. .... .... .... ..## ..##"),
    ],
)
def test_apgcodes(code, drawing):
    assert_same(ca.read_pattern(code).cells, grid(drawing))


def test_the_apgcode_of_the_pulsar_has_its_period():
    pulsar = ca.read_pattern("xp3_co9nas0san9oczgoldlo0oldlogz1047210127401")
    assert ca.measures.period(pulsar) == ca.measures.Cycle(3, (0, 0), 0)


def test_a_rule_may_bring_its_topology():
    sim = ca.Simulation.from_pattern(ca.read_pattern("glider", rule="B3/S23:T20,10"))
    assert (sim.shape, sim.boundary) == ((10, 20), ("periodic", "periodic"))


@pytest.mark.parametrize("topology", ["T16,16", "P16,16"])
@pytest.mark.parametrize("rule", ["B013568/S01", "B0123478/S01234678"])
def test_gollys_b0_on_a_finite_grid_is_refused_by_name_but_our_own_resumes(
    read, tmp_path, rule, topology
):
    pattern = read(f"x=3,y=3,rule={rule}:{topology}\nbo$2bo$3o!")
    ca.write_pattern(tmp_path / "copy.rle", pattern)
    for each in (pattern, ca.read_pattern(tmp_path / "copy.rle")):
        with pytest.raises(ValueError, match=f"B0 rule {rule} on the finite grid :{topology}"):
            ca.Simulation.from_pattern(each)
    sim = ca.Simulation(soup((16, 16)), rule, pattern.topology.boundary).advance(3)
    ca.write_pattern(tmp_path / "own.rle", sim.to_pattern())
    resumed = ca.Simulation.from_pattern(ca.read_pattern(tmp_path / "own.rle"))
    assert_same(resumed.advance(2).grid, sim.advance(2).grid)


@pytest.mark.parametrize("states", [2, 100])
def test_a_grid_under_pandas_header_is_refused_unless_its_index_shows_what_it_is(read, states):
    table = pd.DataFrame(cells := soup((60, 60), states))
    for options in ({"index": False}, {"header": False}):
        with pytest.raises(ValueError, match="looks like labels"):
            read(table.to_csv(**options), "a.csv")
    assert_same(read(table.to_csv(), "a.csv").cells, cells)
    assert_same(read("Map\n\n" + table.add_prefix("V").to_csv(index=False), "a.csv").cells, cells)


def test_a_pattern_checks_what_it_is_given():
    sim = ca.Simulation.from_pattern(ca.Pattern(GLIDER.tolist(), "life"))
    assert (sim.advance(4).origin, sim.rule) == ((1, 1), ca.rule("life"))
    for arguments, cause in [
        ((GLIDER * 2, "life"), "state 2"),
        ((GLIDER, None, 5), "origin"),
        ((GLIDER, None, None, -1), "generation"),
        ((GLIDER, None, None, 0, "periodic"), "topology"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            ca.Pattern(*arguments)


@pytest.mark.parametrize("first_label", [0, 1, 10])
@pytest.mark.parametrize("index_name", [None, "row", "#"])
def test_a_grid_between_numbered_rows_and_columns(read, first_label, index_name):
    labels = pd.RangeIndex(first_label, first_label + 3, name=index_name)
    assert_same(read(pd.DataFrame(GLIDER, labels, labels).to_csv(), "a.csv").cells, GLIDER)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("y,a,b\n10,0,1\n11,1,1\n12,0,0\n", "first column looks like labels"),
        ("x,y\n1,0\n2,1\n0,2\n", "positions of cells"),
    ],
)
def test_named_columns_that_hold_no_states_are_refused(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text, "a.csv")


@pytest.mark.parametrize("text", ["0,1,0\n\n0,0,1\n\n1,1,1\n", "0,1,0\n0,0,1\n\n1,1,1\n,,\n"])
def test_spacing_between_the_rows_of_one_grid(read, text):
    assert_same(read(text, "a.csv").cells, GLIDER)


@pytest.mark.parametrize(
    ("name", "bare", "remarked"),
    [
        ("a.rle", "x=3,y=1\n3o!\n", "#O A. Author\nx=3,y=1\n3o!\n"),
        ("a.rle", "#CXRLE Gen=2\nx=3,y=1\n3o!\n\n", "#CXRLE Gen=2\nx=3,y=1\n3o! by A. Author\n"),
        ("a.rle", "x=3,y=1\n3o\n!", "x=3,y=1\n3o!\n\nFound in 1970."),
        ("a.rle", "x=3,y=1 3o!", "x=3,y=1 # a blinker\n3o!"),
        ("a.rle", "x=3,y=1\n2o\no!", "x=3,y=1\n2o # and one more\no!"),
        ("a.cells", ".O\nOO\n", "!Name: pre-block\n.O\nOO\n"),
        ("a.cells", ".#\n##\n", "!Name: pre-block\n.#\n##\n"),
        ("a.csv", "# states\n0,1,2,3\n1,1,0,0\n", "# states\n# of a run\n0,1,2,3\n1,1,0,0\n"),
        ("a.csv", "1.0,0.0,\n\n1.0,1.0,\n", "1,0 # the top\n1,1\n"),
        ("a.csv", '"1";"0"\n"1";"1"\n', "A title\n1;0\n1;1\n"),
        ("a.csv", "1\t0\n1\t1\n", "north\t1\t0\nsouth\t1\t1\n"),
    ],
)
def test_text_that_a_reader_passes_over_is_reported(tmp_path, name, bare, remarked):
    path = tmp_path / name
    path.write_text(bare)
    cells = ca.read_pattern(path).cells
    assert not has_comments(path)
    path.write_text(remarked)
    assert_same(ca.read_pattern(path).cells, cells)
    assert has_comments(path)
