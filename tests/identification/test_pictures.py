"""Runs as other programs draw them."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.cbook import get_sample_data
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

import cagpu as ca
from bench.drawing import CHOICES, Style, draw
from cagpu.pixels.likeness import has_strokes
from tests.grids import assert_same, naive_life, naive_table_step, soup

STYLES = st.builds(
    Style, pitch=st.floats(5, 12), **{name: st.sampled_from(each) for name, each in CHOICES.items()}
)


def diagram(number, columns=70, rows=45, seed=0):
    """An elementary rule's run from a soup."""
    table = number >> np.arange(8) & 1
    run = [soup(columns, seed=seed)]
    for _ in range(rows - 1):
        run.append(naive_table_step(run[-1], [(1,), (0,), (-1,)], table, 2))
    return np.array(run, np.uint8)


def with_states_exchanged(number):
    return sum((1 - (number >> (7 - pattern) & 1)) << pattern for pattern in range(8))


def life(shape, steps):
    return np.array([naive_life(soup(shape), step) for step in range(steps + 1)])


@settings(max_examples=30)
@given(STYLES, st.sampled_from([30, 45, 54, 110, 150]), st.integers(40, 90), st.integers(25, 60))
def test_a_diagram_in_any_style_gives_its_rule(tmp_path_factory, style, number, columns, rows):
    path = tmp_path_factory.mktemp("pictures") / "run.png"
    draw(path, [diagram(number, columns, rows)], style)
    found = ca.identify(path)
    assert found.error_rate == 0
    both_ways = {f"W{number}", f"W{with_states_exchanged(number)}"}
    assert {found.notation, found.reversed_notation} == both_ways


@settings(max_examples=6)
@given(STYLES, st.integers(24, 40), st.integers(24, 40))
def test_an_animation_in_any_style_gives_its_rule(tmp_path_factory, style, rows, columns):
    path = tmp_path_factory.mktemp("pictures") / "run.gif"
    draw(path, life((rows, columns), 4), style)
    frames = ca.read_frames(path).frames
    assert len(frames) == 5
    assert_same(naive_life(frames[:-1])[:, 1:-1, 1:-1], frames[1:, 1:-1, 1:-1])


@pytest.mark.parametrize(
    "style",
    [
        Style(pitch=2.6, axes="none", interpolation="nearest"),
        Style(pitch=2.6, axes="none"),
        Style(pitch=6.2, lines="borders", line_width=2),
        Style(pitch=5.4, aspect=2.3, lines="ticks", line_width=1, axes="none", colour_map="jet"),
        Style(pitch=5.4, aspect=2.3, lines="ticks", line_width=1, colour_map="jet"),
        Style(pitch=4.1, ticks="in"),
    ],
    ids=["small", "smoothed", "thick borders", "no axes", "crossing lines", "inward ticks"],
)
def test_hard_styles(tmp_path, style):
    draw(tmp_path / "run.png", [diagram(110)], style)
    found = ca.identify(tmp_path / "run.png")
    assert (found.notation, found.error_rate) == ("W110", 0)


def test_the_lattice_and_the_colours_are_reported(tmp_path):
    cells = soup((31, 47), states=4)
    draw(tmp_path / "run.png", [cells], Style(pitch=7.3, colour_map="jet"), states=4)
    history = ca.read_frames(tmp_path / "run.png")
    assert_same(history.frames, cells)
    assert history.lattice.columns.pitch == pytest.approx(7.3, abs=0.03)
    assert history.lattice.columns.start == pytest.approx(61.3, abs=1)
    assert (history.legend[0], history.legend[3]) == ("#00007f", "#7f0000")
    assert history.order_is_guessed


def test_a_palette_settles_the_order(tmp_path):
    draw(tmp_path / "run.png", [cells := diagram(30)], Style(pitch=8.4))
    history = ca.read_frames(tmp_path / "run.png", palette=["black", "white"])
    assert_same(history.frames, 1 - cells)
    assert not history.order_is_guessed
    with pytest.raises(ValueError, match="the palette has not all those"):
        ca.read_frames(tmp_path / "run.png", palette=["red", "white"])


def test_jpeg_and_a_folder_of_figures(tmp_path):
    frames = life((30, 30), 3)
    for time, frame in enumerate(frames):
        draw(tmp_path / "frame.png", [frame], Style(pitch=9.1))
        (tmp_path / "frames").mkdir(exist_ok=True)
        with Image.open(tmp_path / "frame.png") as image:
            image.convert("RGB").save(tmp_path / "frames" / f"{time}.jpg")
    assert_same(ca.read_frames(sorted((tmp_path / "frames").iterdir())).frames, frames)


def test_a_blank_strip_within_the_axes_is_no_cells(tmp_path):
    figure = Figure()
    ax = figure.subplots()
    ax.pcolormesh(cells := diagram(30, 43, 27), cmap="Greys")
    ax.set(xlim=(0, 50), ylim=(30, 0))
    figure.savefig(tmp_path / "run.png")
    assert_same(ca.read_frames(tmp_path / "run.png").frames, cells)


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        (lambda figure, rng: figure.gca().plot(rng.random(50)), "no lattice"),
        (lambda figure, rng: figure.gca().imshow(rng.random((30, 40))), "no lattice"),
        (lambda figure, rng: figure.gca().contourf(rng.random((9, 9))), "no lattice"),
        (lambda figure, rng: None, "no lattice"),
        (lambda figure, rng: [ax.imshow(diagram(30)) for ax in figure.subplots(2)], "several"),
    ],
    ids=["curve", "real values", "contours", "blank", "two plots"],
)
def test_other_figures_are_refused(tmp_path, plot, message):
    figure = Figure()
    plot(figure, np.random.default_rng(0))
    figure.savefig(tmp_path / "plot.png")
    with pytest.raises(ValueError, match=message):
        ca.identify(tmp_path / "plot.png")


def test_cells_too_small_to_find_are_not_read_as_pixels(tmp_path):
    Image.fromarray(255 * diagram(30)).resize((107, 69), Image.NEAREST).save(tmp_path / "run.png")
    with pytest.raises(ValueError, match="no lattice"):
        ca.identify(tmp_path / "run.png")


@pytest.mark.parametrize("scale", [1, 2, 5])
def test_every_plain_picture_keeps_all_its_cells(tmp_path, scale):
    for number in (1, 4, 18, 30, 50, 72, 90, 104, 184, 237):
        for cells in (diagram(number), ca.history(np.arange(61) == 30, number, 24)):
            pixels = np.uint8(255) * cells.repeat(scale, 0).repeat(scale, 1)
            Image.fromarray(pixels).save(tmp_path / "run.png")
            assert_same(ca.read_frames(tmp_path / "run.png").frames, cells)


@pytest.mark.parametrize("plot", ["bar", "barh", "hist"])
def test_a_bar_chart_is_refused(tmp_path, plot):
    rng = np.random.default_rng(0)
    figure = Figure()
    if plot == "hist":
        figure.gca().hist(rng.normal(size=999), 30)
    else:
        getattr(figure.gca(), plot)(range(20), rng.integers(1, 12, 20), 1)
    figure.savefig(tmp_path / "chart.png")
    with pytest.raises(ValueError, match="no lattice"):
        ca.identify(tmp_path / "chart.png")


def test_text_and_a_photo_of_few_colours_are_refused_unless_they_have_a_palette(tmp_path):
    text = Image.new("1", (300, 200), 1)
    ImageDraw.Draw(text).text((5, 5), "The quick brown fox jumps over the lazy dog\n" * 12)
    with get_sample_data("grace_hopper.jpg") as file, Image.open(file) as photo:
        outline = photo.convert("1", dither=Image.Dither.NONE)
    for image in (text, outline):
        image.save(tmp_path / "picture.png")
        with pytest.raises(ValueError, match="looks like a photo"):
            ca.read_frames(tmp_path / "picture.png")
        assert ca.read_frames(tmp_path / "picture.png", palette=["white", "black"]).frames.any()


@pytest.mark.parametrize("noise", [0, 0.002, 0.05, 0.3])
def test_no_run_passes_for_a_photo(noise):
    for number in (0, 4, 32, 90, 128, 160, 184, 204, 232, 254):
        rule = f"W{number},noise={noise}" if noise else number
        assert not has_strokes(ca.history(soup(200), rule, 150, seed=1))


def test_a_spreading_front_is_no_bar_chart(tmp_path):
    cells = ca.history(np.arange(61) == 30, 254, 24)
    draw(tmp_path / "run.png", [cells], Style(pitch=6.1, aspect=1.37, colour_map="Blues"))
    assert ca.identify(tmp_path / "run.png").error_rate == 0


@pytest.mark.parametrize("number", [30, 54, 110])
def test_a_stray_cell_is_an_error_and_no_wider_rule(number):
    for seed in range(4):
        cells = diagram(number, seed=seed)
        cells[-1, 30] ^= 1
        found = ca.identify(cells)
        assert (found.notation, round(found.error_rate * found.samples)) == (f"W{number}", 1)


@pytest.mark.parametrize("seed", range(4))
def test_grid_lines_over_small_cells_are_no_third_state(tmp_path, seed):
    style = Style(pitch=2.93, aspect=1.37, dpi=113, colour_map="viridis", lines="ticks")
    draw(tmp_path / "run.png", [diagram(54, 70 + seed, 29, seed)], style)
    with suppress(ValueError):
        assert len(ca.read_frames(tmp_path / "run.png").legend) == 2
