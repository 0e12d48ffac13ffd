"""Pictures that other programs wrote."""

import numpy as np
import pytest
from PIL import Image

import cagpu as ca
from cagpu.identification.loading import Reading, read_history
from tests.grids import GLIDER, assert_same, soup

CELLS = soup((8, 9), 4)


def indexed(cells, colours):
    image = Image.fromarray(cells)
    image.putpalette(bytes(np.array(colours, np.uint8)))
    return image


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp"])
def test_palette_indices_are_states(tmp_path, suffix):
    colours = [(255, 255, 255), (200, 0, 0), (0, 0, 0), (0, 250, 0)]
    indexed(CELLS, colours).save(path := tmp_path / f"a.{suffix}")
    pattern = ca.read_pattern(path)
    assert_same(pattern.cells, CELLS)
    assert "#ffffff is 0, #c80000 is 1, #000000 is 2" in repr(pattern)


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("highest", [99, 100, 255])
def test_grey_levels_are_states_however_bright(tmp_path, mode, highest):
    codes = np.array([11, 41, 95, highest], np.uint8)[CELLS]
    Image.fromarray(codes).convert(mode).save(tmp_path / "a.png")
    assert_same(ca.read_pattern(tmp_path / "a.png").cells, codes)
    assert_same(ca.read_pattern(tmp_path / "a.png", rule="star wars").cells, CELLS)


@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_a_min_is_white_tiff_keeps_its_numbers(tmp_path, compression):
    Image.fromarray(CELLS).save(path := tmp_path / "a.tif", compression=compression)
    min_is_black = bytes.fromhex("0601 0300 01000000 0100")
    assert path.read_bytes().count(min_is_black) == 1
    path.write_bytes(path.read_bytes().replace(min_is_black, min_is_black[:-2] + b"\0\0"))
    pattern = ca.read_pattern(path)
    assert_same(pattern.cells, CELLS)
    assert pattern.legend[0] == "#ffffff"


def test_colours_are_counted_from_the_darkest_unless_a_palette_says_otherwise(tmp_path):
    colours = np.array([(0, 0, 128), (255, 0, 0), (0, 200, 0), (255, 255, 0)], np.uint8)
    Image.fromarray(colours[CELLS]).save(path := tmp_path / "a.png")
    assert_same(ca.read_pattern(path).cells, CELLS)
    assert_same(ca.read_pattern(path, palette=colours[::-1]).cells, 3 - CELLS)
    with pytest.raises(ValueError, match="has the colour #00c800"):
        ca.read_pattern(path, palette=["navy", "red", "yellow"])


def test_frames_with_palettes_of_their_own_go_by_colour(tmp_path):
    indexed(GLIDER, [(0, 0, 9), (250, 250, 0)]).save(tmp_path / "0.png")
    indexed(1 - GLIDER, [(250, 250, 0), (0, 0, 9)]).save(tmp_path / "1.png")
    assert_same(read_history([tmp_path], Reading()).frames, [GLIDER, GLIDER])


@pytest.mark.parametrize("options", [{}, {"big_tiff": True}])
def test_a_tiff_stack_with_an_empty_page(tmp_path, options):
    frames = np.array([CELLS, 0 * CELLS, 40 * CELLS])
    first, *rest = map(Image.fromarray, frames)
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest, **options)
    assert_same(read_history([tmp_path / "a.tif"], Reading()).frames, frames)


def test_another_programs_gif_with_nodata(tmp_path):
    frames = np.array([CELLS, 3 - CELLS, np.where(CELLS, CELLS, 9)], np.uint8)
    first, *rest = map(Image.fromarray, frames)
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest)
    assert_same(read_history([tmp_path / "a.gif"], Reading(nodata=9)).frames, frames)
