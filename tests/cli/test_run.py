import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import cagpu as ca
from cagpu.cli import main
from cagpu.patterns.images import read_pictures
from tests.grids import GLIDER, assert_same, naive_life, soup
from tests.processes import environment, python
from tests.rules.test_golly import FALL


def test_a_classic_runs_unbounded_in_two_parts(cagpu, backend):
    cagpu("run r-pentomino --steps 1000 --out half.rle")
    facts = cagpu(f"run half.rle --steps 103 --backend {backend.name}")
    assert (facts["generation"], facts["population"], facts["backend"]) == (1103, 116, backend.name)


def test_a_soup_becomes_a_picture(cagpu):
    cagpu("run --random 30x50 --seed 1 --steps 9 --out final.png --scale 3")
    expected = naive_life(ca.random_grid((30, 50), seed=1), 9)
    assert_same(
        np.array(Image.open("final.png").convert("L")), 255 * expected.repeat(3, 0).repeat(3, 1)
    )
    assert_same(ca.read_pattern("final.png").cells, expected)


def test_an_array_is_a_torus_unless_told_otherwise(cagpu):
    np.save("a.npy", cells := soup((9, 12)))
    cagpu("run a.npy --steps 3 --out b.npy")
    assert_same(np.load("b.npy"), naive_life(cells, 3))
    cagpu("run a.npy --steps 3 --boundary fixed,reflect --rule highlife --out b.npy")
    assert_same(np.load("b.npy"), ca.evolve(cells, "highlife", 3, boundary=("fixed", "reflect")))


def test_no_steps_converts(cagpu):
    cagpu("run glider --steps 0 --out a.cells.gz")
    cagpu("run a.cells.gz --steps 0 --out b.csv")
    assert_same(np.loadtxt("b.csv", delimiter=","), GLIDER)


def test_a_gif_follows_an_unbounded_run(cagpu, tmp_path):
    cagpu("run glider --steps 8 --every 4 --out run.gif")
    assert_same(
        read_pictures([tmp_path / "run.gif"]).frames, [np.pad(GLIDER, (n, 2 - n)) for n in range(3)]
    )


def test_a_one_dimensional_rule_gives_a_space_time_picture(cagpu):
    cagpu("run cell --rule 30 --steps 15 --out run.png")
    assert "".join(map(str, ca.read_pattern("run.png").cells[:, 15])) == "1101110011000101"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run", "Give a pattern"),
        ("run missing.rle", "No such file"),
        ("run acorm", "acorn"),
        ("run acorn --steps -1", "--steps"),
        ("run acorn --colour red", "--colour"),
        ("run acorn --rule B9 --out a.rle", "B9"),
        ("run acorn --rule 30", "one-dimensional"),
        ("run acorn --backend tpu", "'tpu'"),
        ("run --random 4by4", "480x640"),
        ("run --random 0x5", "shape (0, 5) is 0"),
        ("run acorn --out a.jpg", ".png, .gif, .mp4"),
        ("run --random 4x4 --density 2", "density"),
        ("run --random 9999999x9999999", "memory"),
        ("run acorn --steps 999999999999 --out a.doc", ".rle"),
        ("run acorn --steps 999999999999 --out none/a.rle", "folder"),
        ("run --random 4x4 --boundary edge --steps 999999999999 --out a.rle", "cannot express"),
        ("run acorn --steps 9999 --memory-limit 0.0001 --out a.rle", "--memory-limit"),
    ],
)
def test_bad_input_is_one_line(refusal, line, cause):
    assert cause in refusal(line)


def test_info(cagpu, backend):
    assert cagpu("info")["backends"][backend.name]["devices"]
    assert "__global__" in cagpu("info --cuda-source B3/S23")["source"]
    assert cagpu("info --names")["rules"]["seeds"] == "B2/S"


def test_python_dash_m():
    assert json.loads(python("-m", "cagpu", "run", "glider", "--json").stdout)["population"] == 5


@pytest.mark.skipif(sys.platform == "win32", reason="signals")
def test_ctrl_c_ends_without_a_traceback_or_a_file(tmp_path):
    # A test runner in the background hands down an ignored SIGINT.
    script = "import signal, cagpu.cli; signal.signal(2, signal.default_int_handler); "
    script += "exit(cagpu.cli.main())"
    command = [
        sys.executable,
        "-c",
        script,
        *f"run --random 512x512 --steps {10**12} --out a.rle".split(),
    ]
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment(), stderr=subprocess.PIPE
    ) as process:
        process.stderr.read(1)  # the progress bar
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert (process.returncode, list(tmp_path.iterdir())) == (130, [])


def test_a_checkpoint_resumes_only_its_own_run(cagpu, refusal):
    whole = cagpu("run --random 32x32 --seed 1 --steps 30")
    cagpu("run --random 32x32 --seed 1 --steps 10 --checkpoint k.npz")
    assert cagpu("run --checkpoint k.npz")["generation"] == 10
    assert "its --seed was 1, not 9" in refusal("run --checkpoint k.npz --seed 9")
    assert "--rule" in refusal("run --checkpoint k.npz --rule highlife")
    assert "give 10 or more" in refusal("run --checkpoint k.npz --steps 5")
    assert "same file" in refusal("run acorn --checkpoint a.npy --out a.npy")
    again = cagpu("run --random 32X32 --density 0.5 --seed 1 --steps 30 --checkpoint k.npz")
    assert (again["generation"], again["population"]) == (30, whole["population"])


def test_a_run_goes_on_under_a_higher_memory_limit(cagpu, capsys):
    line = "run acorn --steps 5206 --checkpoint m.npz --memory-limit"
    assert main([*line.split(), "0.0001"]) == 2
    capsys.readouterr()
    assert cagpu(f"{line} 1")["population"] == 633


@pytest.mark.parametrize("start", ["--random 8x8 --rule Fall.rule", "p.rle"])
def test_a_checkpoint_is_refused_once_its_rule_file_has_changed(cagpu, refusal, tmp_path, start):
    (tmp_path / "Fall.rule").write_text(FALL)
    (tmp_path / "p.rle").write_text("x=2,y=1,rule=Fall\nAB!")
    cagpu(f"run {start} --steps 2 --checkpoint c.npz")
    assert cagpu(f"run {start} --steps 3 --checkpoint c.npz")["generation"] == 3
    (tmp_path / "Fall.rule").write_text(FALL.replace("100000", "100002"))
    assert "Fall has changed" in refusal(f"run {start} --steps 4 --checkpoint c.npz")


def test_a_rule_may_end_in_a_topology(cagpu, refusal):
    facts = cagpu("run xq4_153 --rule B3/S23:T20,10 --steps 80")
    assert (facts["shape"], facts["population"]) == ([10, 20], 5)
    assert cagpu("run --random 10x20 --rule life:P20,10")["boundary"] == ["fixed", "fixed"]
    assert "rows first" in refusal("run --random 20x10 --rule life:P20,10")


@pytest.mark.parametrize(
    "line",
    [
        "run a.png --steps 5 --out a.png",
        "run a.png --out link.png",
        "run a.png --checkpoint a.png",
        "run glider --checkpoint a.csv",
        "identify a.png --plot a.png",
        "identify frames --plot frames/1.png",
        "symmetry a.png --plot ./a.png",
        "sweep s.toml --gallery a.png",
        "sweep s.toml --out a.csv",
        "reservoir a.csv a.csv --out a.csv",
        "reservoir a.csv a.csv --model a.csv --refit",
        "reservoir a.csv a.csv --model a.png --refit",
        "reservoir a.csv a.csv --model p.npy --out p.npy",
    ],
)
def test_no_command_writes_over_what_it_should_keep(refusal, tmp_path, line):
    ca.write_pattern("a.png", soup((9, 9)))
    ca.plot.export("frames/{}.png", soup((3, 9, 9)))
    (tmp_path / "link.png").symlink_to("a.png")
    (tmp_path / "a.csv").write_text("v\n0.1\n0.7\n0.4\n")
    (tmp_path / "s.toml").write_text('rules="life"\nshape=[9,9]\nsteps=1\nstart=["a.png"]')
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    refusal(line)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_a_conversion_may_be_in_place(cagpu, tmp_path):
    (tmp_path / "a.rle").write_text("x=3,y=1,rule=life\nooo!")
    cagpu("run a.rle --steps 0 --out a.rle")
    assert (tmp_path / "a.rle").read_text().endswith("rule = B3/S23\n3o!\n")


def test_a_conversion_in_place_loses_no_comment(refusal, tmp_path):
    (tmp_path / "a.rle").write_text("#O A. Author\nx=3,y=1,rule=life\nooo!")
    assert "a.rle" in refusal("run a.rle --steps 0 --out a.rle")
    assert "Author" in (tmp_path / "a.rle").read_text()


def test_a_bar_does_not_flood_a_pipe():
    script = """if True:
        import time
        from cagpu.evolution.pacing import progress_bar
        for _ in progress_bar(range(40), delay=0):
            time.sleep(0.02)
    """
    assert python("-c", script).stderr.count("/40") == 1
