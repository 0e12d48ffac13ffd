"""Whatever cagpu writes reads back the same, or is refused when it is written."""

import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import cagpu as ca
from cagpu.cli import main
from cagpu.identification.loading import Reading, read_history
from tests.grids import GLIDER, assert_same, soup

COLOURS = st.sampled_from(["white", "black", "red", "#010101", "#020202", "grey"])
PALETTES = st.none() | st.lists(COLOURS, min_size=1, max_size=5)
PALETTES |= st.sampled_from(["viridis", "twilight:14", "binary:2", "gray:256", ca.rule("life")])
RULES = [None, "life", "B0/S8", "/2/3", "critters", "LifeHistory", "R2,C9,S1,B2,N#", "W30"]
LAYOUTS = [np.asarray, np.asfortranarray, lambda cells: np.repeat(cells, 2, -1)[..., ::2]]


@st.composite
def grids(draw, *leading, states=None):
    """Also those that tempt a reader to guess: uniform, blocky, sparse in states, or counting."""
    shape = (*leading, draw(st.integers(1, 9)), draw(st.integers(1, 9)))
    states = states or draw(st.sampled_from([2, 3, 14, 256]))
    used = np.array(draw(st.lists(st.integers(0, states - 1), min_size=1, max_size=4)), np.uint8)
    cells = used[soup(shape, len(used), draw(st.integers(0, 9)))]
    if draw(st.booleans()):
        cells = cells.repeat(2, -1).repeat(2, -2)
    if draw(st.booleans()):
        cells[..., 0, :] = np.arange(cells.shape[-1]) % states
    return draw(st.sampled_from(LAYOUTS))(cells)


@pytest.fixture
def new_path(tmp_path_factory):
    return lambda name: tmp_path_factory.mktemp("out") / name


@settings(max_examples=300)
@given(
    st.data(),
    st.sampled_from(["rle", "rle.gz", "cells", "csv", "csv.gz", "png", "npy"]),
    st.sampled_from(RULES),
    st.booleans(),
)
def test_patterns(new_path, data, suffix, rule, via_npy):
    states = 2 if suffix == "cells" else rule and ca.rule(rule).states
    cells = pattern = data.draw(grids(states=states))
    if via_npy:  # which gives it a topology
        np.save(source := new_path("a.npy"), cells)
        pattern = ca.read_pattern(source)
    ca.write_pattern(path := new_path(f"a.{suffix}"), pattern, rule)
    found = ca.read_pattern(path)
    assert_same(found.cells, cells)
    if "rle" in suffix:
        assert found.topology == (pattern.topology if via_npy else None)
        assert not rule or found.rule == ca.rule(rule)


@pytest.mark.parametrize("rule", [None, "/2/3", "LifeHistory"])
def test_plaintext_refuses_a_third_state(new_path, rule):
    with pytest.raises(ValueError, match="two states"):
        ca.write_pattern(new_path("a.cells"), 2 * GLIDER, rule)


@settings(max_examples=150)
@given(grids(), PALETTES, st.integers(1, 4))
def test_pictures(new_path, cells, palette, scale):
    ca.plot.export(path := new_path("a.png"), cells, palette=palette, scale=scale)
    assert_same(ca.read_pattern(path).cells, cells)
    assert_same(read_history([path], Reading()).frames, cells)


@settings(max_examples=150)
@given(
    st.integers(2, 5).flatmap(grids),
    PALETTES,
    st.integers(1, 4),
    st.sampled_from([None, 1, 3]),
    st.sampled_from(["a.gif", "f{}.png"]),
    st.sampled_from([None, 9]),
)
def test_animations(new_path, frames, palette, scale, every, name, nodata):
    ca.plot.export(path := new_path(name), frames, palette=palette, scale=scale, every=every)
    source = [path if name == "a.gif" else path.parent]
    if every == 3:
        with pytest.raises(ValueError, match="single steps"):
            read_history(source, Reading(nodata=nodata))
    else:
        found = read_history(source, Reading(nodata=nodata)).frames
        assert_same(found.reshape(frames.shape), frames)


def test_many_equal_frames_at_one_a_second(tmp_path):
    ca.plot.export(tmp_path / "a.gif", frames := np.array([GLIDER] * 700), fps=1)
    assert_same(read_history([tmp_path / "a.gif"], Reading()).frames, frames)
    with Image.open(tmp_path / "a.gif") as image:
        assert (image.n_frames, image.info["duration"]) == (700, 1000)


def test_a_cut_animation_is_refused(tmp_path):
    ca.plot.export(path := tmp_path / "a.gif", soup((9, 12, 12)))
    whole = path.read_bytes()
    for length in range(20, len(whole) - 3, 7):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"a\.gif"):
            read_history([path], Reading())


def test_a_picture_that_another_program_saved_again_with_its_note(tmp_path):
    from PIL.PngImagePlugin import PngInfo

    cells = soup((6, 8), 3)
    ca.plot.export(path := tmp_path / "a.png", cells, scale=2, palette=["white", "red", "navy"])
    with Image.open(path) as image:
        (chunks := PngInfo()).add_text("cagpu", image.info["cagpu"])
        edits = [image.convert("RGB"), image.remap_palette([2, 0, 1]), image.resize((32, 24), 0)]
    for edit, scale in zip(edits, (1, 1, 4), strict=True):
        edit.save(path, pnginfo=chunks)
        assert_same(ca.read_pattern(path).cells, cells.repeat(scale, 0).repeat(scale, 1))


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_an_mp4_is_a_video_of_the_frames(tmp_path):
    frames = ca.history(soup((9, 11)), "life", 6)
    ca.plot.animation(frames, scale=9).save(tmp_path / "a.mp4")
    np.save(tmp_path / "a.npy", frames[0])
    assert main(f"run {tmp_path}/a.npy --steps 6 --scale 9 --out {tmp_path}/b.MP4".split()) == 0
    for path in (tmp_path / "a.mp4", tmp_path / "b.MP4"):
        assert path.read_bytes()[4:8] == b"ftyp"
        command = ["ffmpeg", "-i", path, "-f", "rawvideo", "-pix_fmt", "gray", "-"]
        pixels = subprocess.run(command, capture_output=True, check=True).stdout
        assert_same(
            np.frombuffer(pixels, np.uint8).reshape(7, 82, 100)[:, 4::9, 4::9] > 127, frames
        )
        with pytest.raises(ValueError, match="video blurs"):
            read_history([path], Reading())


def test_an_animation_is_saved_only_as_what_its_name_says(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for name, cause in [("a.webm", ".gif or .mp4"), ("a.mp4", "needs the program ffmpeg")]:
        with pytest.raises(ValueError, match=cause):
            ca.plot.animation([GLIDER]).save(tmp_path / name)
    assert not list(tmp_path.iterdir())
