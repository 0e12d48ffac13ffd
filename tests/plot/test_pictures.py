import base64
import io
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image, ImageSequence

import cagpu as ca
from tests.grids import assert_same, soup

COLOURS = np.array([(0, 0, 0), (255, 255, 255), (86, 180, 233), (230, 159, 0)])


def frames_in(file):
    with Image.open(file) as image:
        return np.array([frame.convert("RGB") for frame in ImageSequence.Iterator(image)])


def enlarged(cells, scale):
    return np.kron(cells, np.ones((scale, scale), int))


def shown(ax):
    return [np.asarray(image.get_array()) for image in ax.images]


def test_a_grid_is_drawn_on_the_given_axes_at_its_coordinates(backend):
    cells, ax = soup((9, 14), 4), Figure().subplots()
    assert ca.plot.grid(backend.asarray(cells), window=np.s_[2:7, 3:], ax=ax) is ax
    assert_same(shown(ax)[0], COLOURS[cells[2:7, 3:]])
    assert list(ax.images[0].get_extent()) == [2.5, 13.5, 6.5, 1.5]


def test_a_huge_grid_is_averaged(backend):
    cells = soup((24, 4096), 4)
    means = COLOURS[cells].reshape(6, 4, 1024, 4, 3).sum(axis=(1, 3)) // 16
    assert_same(shown(ca.plot.grid(backend.asarray(cells)))[0], means)
    sim = ca.Simulation(backend.asarray(cells), "star wars")
    assert_same(sim.thumbnail(1024), means)


def test_an_unbounded_run_is_drawn_where_it_is():
    sim = ca.Simulation([[0, 1, 0], [0, 0, 1], [1, 1, 1]], "life", "unbounded").advance(40)
    assert list(ca.plot.grid(sim).images[0].get_extent()) == [9.5, 12.5, 12.5, 9.5]


def test_slices_and_galleries(backend):
    cells = soup((4, 5, 6), 3)
    ax = ca.plot.slices(backend.asarray(cells), axis=1, count=3)
    assert_same(np.array(shown(ax)), COLOURS[cells[:, ::2].swapaxes(0, 1)])
    assert [text.get_text() for text in ax.texts] == ["slice 0", "slice 2", "slice 4"]
    assert_same(shown(ca.plot.space_time(backend.asarray(cells[0])))[0], COLOURS[cells[0]])


def test_labels_are_not_read_as_mathematics(tmp_path):
    ca.plot.save(tmp_path / "a.svg", lambda ax: ca.plot.gallery([[[1]]], [r"$\wrong$"], ax=ax))
    assert "wrong" in (tmp_path / "a.svg").read_text()


@settings(max_examples=15)
@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 5), st.integers(2, 256))
def test_a_png_reads_back(tmp_path_factory, height, width, scale, states):
    path, cells = tmp_path_factory.mktemp("png") / "a.png", soup((height, width), states)
    ca.plot.export(path, cells, scale=scale)
    assert frames_in(path).shape == (1, height * scale, width * scale, 3)
    assert_same(ca.read_pattern(path).cells, cells)


def test_a_state_keeps_its_colour_in_frames_that_lack_others(backend, tmp_path):
    cells = np.array([soup((6, 8), 4), soup((6, 8)) * 3, np.full((6, 8), 2)], np.uint8)
    expected = COLOURS[enlarged(cells[:, 1:, :5], 3)]
    options = {"scale": 3, "window": np.s_[1:, :5]}
    ca.plot.export(tmp_path / "a.gif", backend.asarray(cells), **options)
    ca.plot.export(tmp_path / "f{:02}.png", backend.asarray(cells), **options)
    assert_same(frames_in(tmp_path / "a.gif"), expected)
    assert_same(np.concatenate([frames_in(tmp_path / f"f0{n}.png") for n in range(3)]), expected)
    data = re.search('base64,(.*?)"', ca.plot.animation(cells, **options)._repr_html_())[1]
    assert_same(frames_in(io.BytesIO(base64.b64decode(data))), expected)


@pytest.mark.parametrize(
    ("palette", "expected"),
    [
        (["red", "#0000ff"], [(255, 0, 0), (0, 0, 255)]),
        ([(1, 2, 3), (200, 100, 0)], [(1, 2, 3), (200, 100, 0)]),
        ([(0, 0, 1), (1, 0.2, 0)], [(0, 0, 255), (255, 51, 0)]),
        ("binary:2", [(255, 255, 255), (0, 0, 0)]),
    ],
)
def test_palettes(palette, expected):
    assert_same(shown(ca.plot.grid([[0, 1]], palette=palette))[0][0], np.array(expected))


def test_a_cluster_of_agents_is_drawn_on_its_pattern(backend):
    cells = backend.asarray(np.pad([[1, 2, 0], [0, 1, 0], [0, 2, 1]], [(24, 5), (20, 9)]))
    active = ca.plot.agents(cells, ca.diffusion_search(cells, seed=1)).collections[1]
    assert active.get_offsets()[active.get_sizes().argmax()].tolist() == [21, 25]


def test_every_state_has_its_own_colour():
    assert len(np.unique(ca.plot.palette(), axis=0)) == 256


def test_a_name_stays_text_in_html(tmp_path):
    path = tmp_path / "<b>.rule"
    path.write_text(
        "@RULE <b>\n@TABLE\nn_states:3\nneighborhood:vonNeumann\nsymmetries:none\n010002\n"
    )
    rule = ca.rule(path)
    for thing in (rule, ca.Simulation([[1]], rule), ca.Pattern(np.ones((1, 1), np.uint8), rule)):
        assert "&lt;b&gt;" in thing._repr_html_()
        assert "<b>" not in thing._repr_html_()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ca.plot.grid(np.zeros((2, 2, 2))), "Pick one grid"),
        (lambda: ca.plot.grid([[1]], palette="magna"), "magma:14"),
        (lambda: ca.plot.slices([[1]]), "three axes"),
        (lambda: ca.plot.gallery([[[1]]], ["a", "b"]), "a label for each"),
        (lambda: ca.plot.export("a.gif", np.ones((3, 3))), "need a history"),
        (lambda: ca.plot.export("a.jpg", [[1]]), ".gif or .mp4"),
        (lambda: ca.plot.export("a.gif", [[[1]], [[1, 0]]]), "one shape"),
        (lambda: ca.plot.export("a.png", [[1]], scale=10**7), "Lower the scale"),
    ],
)
def test_bad_input_leaves_no_file(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        call()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["twilight:14", "hsv:6", "viridis:256", "flag:40", "tab10:10"])
def test_a_colour_map_gives_each_state_its_own_colour(name):
    states = int(name.partition(":")[2])
    colours = shown(ca.plot.grid([np.arange(states)], palette=name))[0][0].astype(int)
    assert len(np.unique(colours, axis=0)) == states
    assert abs(colours[0] - colours[-1]).max() > 20


def test_a_colour_map_alone_spans_the_states_of_all_frames():
    ends = np.array([(68, 1, 84), (253, 231, 37)])  # those of viridis
    for palette in ("viridis", colormaps["viridis"]):
        assert_same(shown(ca.plot.grid([[0, 4]], palette=palette))[0][0], ends)
    first, second = shown(ca.plot.gallery([[[0, 1]], [[1, 4]]], palette="viridis"))
    assert_same(first[0, 1], second[0, 0])
    with pytest.raises(ValueError, match="10 colours, too few for 14"):
        ca.plot.grid([[0]], palette="tab10:14")


def test_a_colour_bar_shows_the_states():
    ax = ca.plot.grid(soup((9, 9), 4))
    bar = ax.figure.colorbar(ax.images[0])
    low, high = bar.ax.get_ylim()
    assert [tick for tick in bar.get_ticks() if low <= tick <= high] == [0, 1, 2, 3]
    assert_same(bar.mappable.to_rgba(np.arange(4), bytes=True)[:, :3], COLOURS)


@pytest.mark.parametrize("states", [1, 2, 3, 17, 256])
def test_an_animation_keeps_its_frames_as_they_were(states):
    frames = np.random.default_rng(states).integers(0, states, (3, 7, 5), np.uint8)
    expected = ca.plot.palette()[frames.transpose(0, 2, 1)]
    animation = ca.plot.animation(frames.transpose(0, 2, 1), scale=1)
    frames[:] = 9
    assert_same(frames_in(io.BytesIO(animation.gif)), expected)
