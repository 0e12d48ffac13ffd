"""Pictures that other programs wrote."""

import struct
import zlib

import numpy as np
import pytest
from PIL import GifImagePlugin, Image
from PIL.TiffImagePlugin import AppendingTiffWriter

import cagpu as ca
from cagpu.identification.loading import Reading, read_history
from cagpu.patterns.images import read_pictures
from cagpu.pixels.reading import read_pages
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


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp"])
def test_a_quantised_drawing_is_black_0_and_white_1(tmp_path, suffix):
    indexed(1 - GLIDER, [(255, 255, 255), (0, 0, 0)]).save(path := tmp_path / f"a.{suffix}")
    assert_same(ca.read_pattern(path).cells, GLIDER)


def write_tiff(path, planes, *, deflate=False, photometric=1):
    """Write `[band, row, column]` as TIFF 6.0 lays it out, in the array's type and byte order."""
    order = ">" if planes.dtype.byteorder == ">" else "<"
    data = zlib.compress(planes.tobytes()) if deflate else planes.tobytes()
    tags = {
        256: planes.shape[2],
        257: planes.shape[1],
        258: 8 * planes.itemsize,
        259: 8 if deflate else 1,
        262: photometric,
        273: 8,  # where the data begins
        277: len(planes),
        279: len(data),
        284: 2 if len(planes) > 1 else 1,
        339: " uif".index(planes.dtype.kind),
    }
    signature = b"MM\0*" if order == ">" else b"II*\0"
    entries = [struct.pack(f"{order}HHIHxx", tag, 3, 1, value) for tag, value in tags.items()]
    directory = struct.pack(f"{order}H", len(tags)) + b"".join(entries) + bytes(4)
    path.write_bytes(signature + struct.pack(f"{order}I", 8 + len(data)) + data + directory)


@pytest.mark.parametrize("deflate", [False, True])
@pytest.mark.parametrize("dtype", ["i1", "<i2", ">i2", ">u2", "<u4", ">i4", "<f4", ">f4"])
def test_a_tiff_keeps_its_numbers_in_any_type(tmp_path, dtype, deflate):
    planes = (CELLS[None].astype(int) - 1).astype(dtype)
    write_tiff(path := tmp_path / "a.tif", planes, deflate=deflate)
    assert read_pictures([path]).frames.tolist() == planes.tolist()


@pytest.mark.parametrize(
    ("dtype", "bands", "photometric", "cause"),
    [
        ("f8", 1, 1, "numbers are float64"),
        ("i8", 1, 1, "numbers are int64"),
        ("u1", 3, 2, "3 bands"),
        ("u1", 8, 1, "8 bands"),
    ],
)
def test_a_tiff_that_cannot_be_read_exactly_says_why(tmp_path, dtype, bands, photometric, cause):
    write_tiff(tmp_path / "a.tif", np.array([CELLS] * bands, dtype), photometric=photometric)
    with pytest.raises(ValueError, match=cause):
        ca.read_pattern(tmp_path / "a.tif")


def test_the_overviews_of_a_tiff_are_no_frames(tmp_path):
    with AppendingTiffWriter(tmp_path / "a.tif", new=True) as file:
        for cells, is_overview in [(CELLS, 0), (CELLS[::2, ::2], 1)]:
            Image.fromarray(cells).save(file, "TIFF", tiffinfo={254: is_overview})
            file.newFrame()
    assert_same(ca.read_pattern(tmp_path / "a.tif").cells, CELLS)


def test_cells_that_gdal_marks_as_missing_are_no_states(tmp_path):
    Image.fromarray(CELLS).save(path := tmp_path / "a.tif", tiffinfo={42113: "255"})
    assert_same(ca.read_pattern(path).cells, CELLS)
    Image.fromarray(CELLS).save(path, tiffinfo={42113: "3"})
    with pytest.raises(ValueError, match="pass nodata=3"):
        ca.read_pattern(path)
    assert_same(read_history([path], Reading(nodata=3)).frames, CELLS)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jpg", {}),
        ("a.tif", {"compression": "jpeg"}),
        ("a.webp", {}),
        ("a.webp", {"save_all": True, "append_images": [Image.fromarray(255 - 80 * CELLS)]}),
    ],
)
def test_lossy_pictures_are_refused(tmp_path, name, options):
    Image.fromarray(80 * CELLS).save(tmp_path / name, **options)
    with pytest.raises(ValueError, match="blurs colours"):
        read_pictures([tmp_path / name])


def test_lossless_webp_is_read(tmp_path):
    Image.fromarray(255 * GLIDER).save(tmp_path / "a.webp", lossless=True)
    assert_same(ca.read_pattern(tmp_path / "a.webp").cells, GLIDER)


def test_reading_our_own_gif_leaves_pillows_settings_alone(tmp_path):
    ca.plot.export(tmp_path / "a.gif", [CELLS, 3 - CELLS], palette=["red"] * 4, scale=1)
    usual = GifImagePlugin.LOADING_STRATEGY
    seen = []
    pages = read_pages(tmp_path / "a.gif", lambda _: seen.append(GifImagePlugin.LOADING_STRATEGY))
    assert seen == [usual, usual]
    assert_same(np.array([page.numbers for page in pages]), [CELLS, 3 - CELLS])
