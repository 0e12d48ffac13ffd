from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cagpu as ca
from bench.drawing import Style, draw
from bench.scenarios import run
from cagpu.cli import main
from cagpu.identification.loading import Reading, files_of, read_history
from tests.grids import assert_same, naive_life


def test_arrays(cagpu, backend):
    np.save("frames.npy", frames := run(110, 100, 30, seed=0))
    facts = cagpu(f"identify frames.npy --backend {backend.name} --plot cells.png")
    assert (facts["rule"], facts["offsets"], facts["error_rate"]) == ("W110", [[0], [-1], [1]], 0)
    np.savez("frames.npz", history=frames, mask=np.arange(100) < 50)
    assert cagpu("identify frames.npz --boundary periodic")["samples"] == 1500


def test_pictures_that_cagpu_drew(cagpu):
    cagpu("run --random 64x64 --rule B1357/S02468 --seed 1 --steps 9 --scale 3 --out run.gif")
    assert cagpu("identify run.gif")["rule"] == "B1357/S02468"
    cagpu("run cell --rule 30 --steps 40 --scale 2 --out run.png")
    assert cagpu("identify run.png")["rule"] == "W30"


@pytest.mark.parametrize("suffix", ["png", "npy", "csv", "rle", "cells"])
def test_a_folder_is_read_in_the_order_of_its_numbers(cagpu, tmp_path, suffix):
    (tmp_path / "frames").mkdir()
    for time, frame in enumerate(run(ca.rule("B1357/S1357"), (50, 50), 11, seed=0)):
        if suffix == "png":
            Image.fromarray(frame * 200 + 20).resize((100, 100), 0).save(f"frames/t{time}.png")
        else:
            ca.write_pattern(f"frames/t{time}.{suffix}", frame)
    assert cagpu("identify frames")["rule"] == "B1357/S1357"


def test_bad_files_are_one_line(refusal, tmp_path):
    np.save("one.npy", np.zeros((1, 4, 4)))
    np.savez("two.npz", a=[1], b=[2])
    (tmp_path / "empty").mkdir()
    causes = {
        "one.npy": "2 frames",
        "two.npz": "'frames'",
        "empty": "none",
        "gone.npy": "No such file",
    }
    for name, cause in causes.items():
        assert cause in refusal(f"identify {name}")


def test_rasters_keep_their_codes_and_nodata(cagpu, tmp_path):
    (tmp_path / "maps").mkdir()
    for year, frame in enumerate(run("B1357/S1357", (40, 40), 3, seed=0)):
        Image.fromarray(np.pad(21 + 120 * frame, 1, constant_values=255)).save(f"maps/{year}.tif")
    facts = cagpu("identify maps --nodata 255")
    assert (facts["classes"], facts["rule"]) == ([21, 141], "B1357/S1357")


def test_our_own_gif_is_refused_if_it_skips_steps(cagpu, refusal):
    cagpu("run --random 48x48 --seed 1 --steps 201 --out a.gif")
    assert "--every 1" in refusal("identify a.gif")
    cagpu("run --random 48x48 --seed 1 --steps 201 --every 1 --out a.gif")
    assert cagpu("identify a.gif")["rule"] == "B3/S23"
    cagpu("run cell --rule 30 --steps 40 --every 2 --out b.png")
    assert "one step in 2" in refusal("identify b.png")
    cagpu("run --random 48x48 --out c.png")
    assert "single generation" in refusal("identify c.png")


def test_our_own_gif_on_white(cagpu):
    ca.plot.export("a.gif", run("B1357/S02468", (40, 40), 5, seed=0), palette=["white", "black"])
    for options in ("", "--nodata 9"):
        facts = cagpu(f"identify a.gif {options}")
        assert (facts["rule"], facts["colours"]) == (
            "B1357/S02468",
            {"0": "#ffffff", "1": "#000000"},
        )


def test_the_output_says_which_colour_is_which_state(cagpu, capsys):
    Image.fromarray(255 - 255 * run(30, 100, 30, seed=0)).resize((200, 62), 0).save("a.png")
    assert main(["identify", "a.png"]) == 0
    assert "#000000 is 0, #ffffff is 1\nScale: 2" in capsys.readouterr().out
    assert cagpu("identify a.png --palette white,black")["rule"] == "W30"


def test_patterns_lie_at_their_positions(cagpu, refusal, tmp_path):
    (tmp_path / "frames").mkdir()
    sim = ca.Simulation.from_pattern(ca.read_pattern("glider"))
    for number in range(9):
        ca.write_pattern(f"frames/{number}.rle", sim.advance(min(number, 1)).to_pattern())
    frames = read_history([tmp_path / "frames"], Reading()).frames
    assert_same(frames[1:], naive_life(frames[:-1]))
    assert cagpu("identify frames")["error_rate"] == 0
    assert "generation 0 and frames/2.rle is generation 2" in refusal(
        "identify frames/0.rle frames/2.rle"
    )
    ca.write_pattern("frames/8.rle", ca.Pattern(sim.grid, generation=8))
    assert "does not say where" in refusal("identify frames")


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("init final", "differ in more than a number"),
        ("a1 a2 b1", "differ in more than a number"),
        ("31-01-2020 01-02-2020", "several numbers"),
        ("t1 t01 t2", "same number"),
        ("t0 t1 t2 t4", "missing between t2.tif and t4.tif"),
        ("t0 t10 t20 t40", "missing between t20.tif and t40.tif"),
        ("t0 t10 t25", "neither a count"),
        ("lu2000 lu2001 lu2002 lu2004", "missing between lu2002.tif and lu2004.tif"),
        ("30122023 31122023 03012024", "neither a count"),
        ("31122023 01012024", "neither a count"),
        ("10072024 07082024 04092024", "neither a count"),  # these sort into equal steps
        ("20122023 19012024", "neither a count"),  # and these begin like years
        ("991230 991231 000101", "not a count"),
        ("99-12-31 00-01-01", "several numbers"),
        ("lu98 lu99 lu00 lu01", "not a count"),
        ("lu90 lu00", "neither a count"),
        ("seed1234_0 seed1234_1 seed5678_0 seed5678_1", "several numbers"),
        ("run2023_01 run2023_02 run2024_01 run2024_02", "several numbers"),
        ("2024-01-01_0 2024-01-01_1 2024-01-02_0", "several numbers"),
        ("lc_2024.1 lc_2024.10", "neither a count"),
        ("t0.5 t1.0 t1.5", "several numbers"),
        ("lc_2024.9 lc_2024.10 lc_2024.11", None),
        ("t0 t50 t100 t150", None),
        ("t00000099 t00000100 t00000101", None),
        ("seed1234_9 seed1234_10", None),
        ("t_-2 t_-1 t_0", None),
        ("map-8 map-9 map-10", None),
        ("lu1985 lu1991 lu1999", None),
        ("2019-12-31 2020-01-01 2020-01-02", None),
        ("v2_20191130 v2_20191231 v2_20200102", None),
        ("2019-12-31T2330 2020-01-01T0000 2020-01-01T0030", None),
    ],
)
def test_frames_need_numbers_or_are_named_in_order(cagpu, refusal, tmp_path, names, cause):
    (tmp_path / "maps").mkdir()
    paths = [f"maps/{name}.tif" for name in names.split()]
    for path, frame in zip(paths, run("B1357/S1357", (60, 60), 3, seed=0), strict=False):
        Image.fromarray(frame).save(path)
    assert cagpu(f"identify {' '.join(paths)}")["rule"] == "B1357/S1357"
    if cause:
        assert cause in refusal("identify maps")
    else:
        assert list(map(str, files_of([Path("maps")]))) == paths
        assert cagpu("identify maps")["rule"] == "B1357/S1357"


@pytest.mark.parametrize(
    "paths",
    [
        "frame-1.npy frame-10.npy frame-2.npy",
        "frame-10.npy frame-1.npy frame-2.npy",  # where the locale passes over punctuation
        "lc_2024.1.npy lc_2024.10.npy lc_2024.2.npy",
        "t_-1.npy t_-2.npy t_0.npy",
        "t0.npy t2.npy t1.npy",
        "step1/map.npy step10/map.npy step2/map.npy",
    ],
)
def test_listed_files_whose_number_goes_backwards_are_refused(refusal, paths):
    for path, frame in zip(map(Path, paths.split()), run(90, 60, 2, seed=0), strict=True):
        path.parent.mkdir(exist_ok=True)
        np.save(path, frame)
    assert "go backwards" in refusal(f"identify {paths}")


@pytest.mark.parametrize("suffix", ["rle", "cells"])
@pytest.mark.parametrize("ship", ["glider", "bo2bo$o4b$o3bo$4o!"])
def test_cropped_patterns_without_positions_are_refused(refusal, tmp_path, ship, suffix):
    (tmp_path / "frames").mkdir()
    grid = ca.read_pattern(ship).place((30, 30))
    for time in range(9):
        rows, columns = np.nonzero(grid)
        box = grid[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
        ca.write_pattern(f"frames/{time}.{suffix}", box)
        grid = naive_life(grid)
    assert "cropped to their live cells" in refusal("identify frames")
    assert "cropped to their live cells" in refusal(f"identify frames/0.{suffix} frames/1.{suffix}")


@pytest.mark.parametrize("suffix", ["rle", "cells"])
def test_patterns_with_empty_margins_are_whole_grids(tmp_path, suffix):
    frames = ca.history(ca.read_pattern("glider").place((9, 9)), "life", 4)
    for time, frame in enumerate(frames):
        ca.write_pattern(tmp_path / f"{time}.{suffix}", frame)
    assert_same(read_history([tmp_path], Reading()).frames, frames)


@pytest.mark.parametrize(("nodata", "written"), [("-9999", "-9999"), ("nan", "")])
def test_tables_keep_large_codes_and_nodata(cagpu, refusal, tmp_path, nodata, written):
    (tmp_path / "maps").mkdir()
    for year, frame in enumerate(run("B1357/S1357", (40, 40), 3, seed=0)):
        table = pd.DataFrame(np.pad(np.where(frame, 512.0, 311), 1, constant_values=np.nan))
        table.to_csv(f"maps/{year}.csv", header=False, index=False, na_rep=written)
    facts = cagpu(f"identify maps --nodata={nodata}")
    assert (facts["classes"], facts["rule"]) == ([311, 512], "B1357/S1357")
    if written:
        assert "pass it as --nodata." in refusal("identify maps")


def test_a_figure_names_the_rule_both_ways_round(cagpu, capsys):
    draw("a.png", [run(30, 80, 40, seed=0)], Style(pitch=6.4))
    assert main(["identify", "a.png"]) == 0
    printed = capsys.readouterr().out
    assert "Lattice: 41x80 cells of 6.4 pixel(s)" in printed
    assert "with --palette '#000000,#ffffff' the rule is W135" in printed
    assert cagpu("identify a.png --palette black,white")["rule"] == "W135"


def test_a_figure_whose_time_runs_up(cagpu):
    draw("a.png", [run(110, 80, 40, seed=0)[::-1]], Style())
    facts = cagpu("identify a.png")
    assert (facts["rule"], facts["time_runs_up"]) == ("W110", True)


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("rule30.png", "rule", "W30"),
        ("tot3_rule777.png", "rule", "code=777,k=3,r=1"),
        ("rule90R.png", "rule", "W90,order=2"),
        ("game_of_life.gif", "agrees_with", "Life"),
        ("fredkin_moore_demo.gif", "table", None),
        ("tot_rule126_2d_moore.gif", "rule", "B123456/S012345"),
        ("wireworld_xor.gif", "agrees_with", "WireWorld"),
        ("block_ca_2d.gif", "classes", [0, 1, 2]),
    ],
)
def test_pictures_by_others(cagpu, cases, name, key, value):
    facts = cagpu(f"identify {cases / 'pictures' / name}")
    parity = [pattern.bit_count() % 2 for pattern in range(255)] + [-1]
    assert (facts[key], facts["error_rate"]) == (value or parity, 0)
    assert bool(facts["blocks"]) == name.startswith("block")


@pytest.mark.parametrize("rule", ["life", "R2,C0,M1,S8..13,B9..11,NM", "cyclic,states=3"])
def test_a_saved_rule_runs(cagpu, refusal, rule):
    np.save("frames.npy", frames := run(rule, (64, 64), 4, seed=0))
    np.save("start.npy", frames[0])
    cagpu("identify frames.npy --boundary periodic --out found.npz")
    cagpu("run start.npy --rule found.npz --steps 4 --out end.npy")
    assert_same(np.load("end.npy"), frames[4])
    assert "in .npz" in refusal("identify frames.npy --out found.txt")
    assert "frames.npy" in refusal("identify frames.npy --forecast frames.npy")


def test_a_forecast_lies_where_the_maps_do(cagpu, refusal):
    rasterio = pytest.importorskip("rasterio")
    from tests.identification.test_drivers import FOREST, INPUTS, TOWN, maps
    from tests.identification.test_rasters import TRANSFORM, write

    before, now = maps()[-2:].astype(np.int16)
    write("1985.tif", before, nodata=-1)
    write("1991.tif", now, nodata=-1)
    write("all.tif", np.array([INPUTS["noise"], INPUTS["slope"]]))
    fit = "identify 1985.tif 1991.tif --input slope=all.tif:2"
    facts = cagpu(f"{fit} --forecast 1997.tif --allocation ranked --quantity 300")
    assert (facts["inputs"], facts["forecast"]["changes"]) == (["slope"], 300)
    with rasterio.open("1997.tif") as file:
        assert (file.transform, file.crs.to_epsg(), file.nodata) == (TRANSFORM, 32619, -1)
        later = file.read(1)
    is_changed = later != now
    assert (set(now[is_changed]), set(later[is_changed])) == ({FOREST}, {TOWN})
    assert INPUTS["slope"][is_changed].mean() < 0.3
    assert cagpu(f"{fit} --forecast drawn.asc --seed 1")["forecast"]["changes"] > 0
    cagpu(f"{fit} --out a.npz --stochastic")
    np.save("now.npy", now.clip(0))
    assert "Pass --input slope=" in refusal("run now.npy --rule a.npz --steps 1")
    cagpu("run now.npy --rule a.npz --input slope=all.tif:2 --steps 1 --seed 1 --out next.npy")
    assert 0.1 < INPUTS["slope"][np.load("next.npy") != now.clip(0)].mean() < 0.4

    for options, cause in {
        "--forecast a.png": ".tif or .asc",
        "--input roads=3": "roads=map.tif",
        "--input roads=all.tif": "all.tif:1",
        "--quantity 5": "go with --forecast",
        "--forecast b.tif --allocation ranked --quantity many": "'many'",
    }.items():
        assert cause in refusal(f"{fit} {options}")
