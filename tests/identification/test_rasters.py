"""Georeferenced maps. rasterio itself writes what is read, and reads what is written."""

import sys

import numpy as np
import pytest
from PIL import Image

import cagpu as ca
from tests.grids import assert_same, soup

rasterio = pytest.importorskip("rasterio")
TRANSFORM = rasterio.Affine(30, 0, 500_000, 0, -30, 4_700_000)


def write(path, values, **options):
    bands = values.reshape(-1, *values.shape[-2:])
    profile = {"crs": "EPSG:32619", "transform": TRANSFORM, "dtype": values.dtype} | options
    _, height, width = bands.shape
    with rasterio.open(path, "w", count=len(bands), height=height, width=width, **profile) as file:
        file.write(bands)
    return path


@pytest.fixture
def years():
    maps = 1 + soup((3, 12, 15), 4)
    maps[:, 0] = 99
    return maps


@pytest.mark.parametrize(
    ("suffix", "dtype", "options"),
    [
        ("tif", "uint8", {"compress": "lzw"}),
        ("tif", "int16", {"tiled": True, "BIGTIFF": "YES", "compress": "zstd"}),
        ("tif", "float64", {}),
        ("tif", "uint8", {"PROFILE": "BASELINE", "TFW": "YES"}),
        ("asc", "int32", {}),
    ],
)
def test_a_file_for_each_year(tmp_path, years, suffix, dtype, options):
    (tmp_path / "maps").mkdir()
    for year, values in zip((1985, 1991, 1999), years, strict=True):
        write(tmp_path / "maps" / f"{year}.{suffix}", values.astype(dtype), nodata=99, **options)
    history = ca.read_frames(tmp_path / "maps")
    assert_same(history.frames, years)
    assert (history.nodata, history.site.transform) == (99, tuple(TRANSFORM)[:6])


def test_a_band_for_each_year(tmp_path, years):
    path = write(tmp_path / "all.tif", years, nodata=99)
    assert_same(ca.read_frames(path).frames, years)
    assert_same(ca.read_frames([f"{path}:1", f"{path}:3"]).frames, years[::2])
    assert_same(ca.read_raster(path, band=2).values.mask, years[1] == 99)
    with pytest.raises(ValueError, match="no band 4"):
        ca.read_raster(path, band=4)


def test_each_file_has_its_own_nodata(tmp_path, years):
    lowest = float(np.finfo(np.float32).min)
    first = write(tmp_path / "a.tif", years[0], nodata=99)
    values = np.where(years[1] == 99, lowest, years[1]).astype(np.float32)
    found = ca.identify([first, write(tmp_path / "b.tif", values, nodata=lowest)], radius=0)
    assert (found.classes, found.samples) == ((1, 2, 3, 4), 11 * 15)


@pytest.mark.parametrize("suffix", ["tif", "asc"])
def test_a_written_map_lies_where_its_model_does(backend, tmp_path, years, suffix):
    like = write(tmp_path / "a.tif", years[0], nodata=99)
    odds = np.where(years[0] == 99, np.nan, years[1] / 8).astype(np.float32)
    for values in (years[1], odds):
        ca.write_raster(tmp_path / f"b.{suffix}", backend.asarray(values), like)
        with rasterio.open(tmp_path / f"b.{suffix}") as file:
            assert (file.transform, file.crs.to_epsg()) == (TRANSFORM, 32619)
            assert_same(file.read(1, masked=True).mask, years[0] == 99)
            assert_same(file.read(1)[1:], values[1:])
    assert ca.read_frames([like, like]).site.shape == (12, 15)


def test_an_esri_grid_lines_up_with_a_geotiff(tmp_path, years):
    paths = [write(tmp_path / name, years[0], nodata=99) for name in ("a.tif", "b.asc")]
    assert_same(ca.read_frames(paths).frames, years[[0, 0]])


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        (15, {"transform": rasterio.Affine(30, 0, 500_015, 0, -30, 4.7e6)}, "from \\(500015"),
        (15, {"transform": rasterio.Affine(30.3, 0, 5e5, 0, -30.3, 4.7e6)}, "30.3 by 30.3"),
        (15, {"crs": "EPSG:32618"}, "EPSG:32618, not EPSG:32619"),
        (14, {}, "12x14 cells"),
    ],
)
def test_maps_that_do_not_line_up_are_refused(tmp_path, years, columns, options, cause):
    first = write(tmp_path / "a.tif", years[0])
    other = write(tmp_path / "b.tif", years[1, :, :columns], **options)
    with pytest.raises(ValueError, match=f"b.tif does not line up with .*{cause}"):
        ca.identify([first, other])
    with pytest.raises(ValueError, match=f"b.tif does not line up with .*{cause}"):
        ca.identify([first, first], inputs={"slope": other})


def test_files_that_are_no_series_of_maps_are_refused(tmp_path, years):
    one = write(tmp_path / "one.tif", years[0])
    colours = write(tmp_path / "rgb.tif", soup((3, 40, 40), 256))
    (tmp_path / "cut.tif").write_bytes(colours.read_bytes()[:-2000])
    np.save(tmp_path / "plain.npy", years[0])
    causes = {
        (one,): "single map",
        (colours,): "look like colours",
        (one, colours): "3 bands",
        (one, tmp_path / "plain.npy"): "does not say where it lies",
        (tmp_path / "cut.tif",): "cut.tif",
    }
    for paths, cause in causes.items():
        with pytest.raises(ValueError, match=cause):
            ca.read_frames(paths)


@pytest.mark.parametrize("suffix", ["tif", "asc"])
def test_without_the_extra_the_message_names_it(tmp_path, years, monkeypatch, suffix):
    path = write(tmp_path / f"a.{suffix}", years[0])
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with pytest.raises(ValueError, match=r"cagpu\[geo\]"):
        ca.identify([path, path])


@pytest.mark.parametrize("turn", [rasterio.Affine.rotation(20), rasterio.Affine.scale(-1, 1)])
def test_an_esri_grid_cannot_be_rotated_or_mirrored(tmp_path, years, turn):
    transform = rasterio.Affine(
        *(np.reshape(TRANSFORM, (3, 3)) @ np.reshape(turn, (3, 3))).flat[:6]
    )
    model = write(tmp_path / "model.tif", years[0], transform=transform)
    with pytest.raises(ValueError, match="rotated or mirrored"):
        ca.write_raster(tmp_path / "out.asc", years[0], like=model)


def test_a_present_cell_is_never_written_as_nodata(tmp_path, years):
    model = write(tmp_path / "model.tif", years[0].astype(np.uint8), nodata=0)
    changed = np.ma.masked_where(years[0] == 99, years[1] != years[0])
    ca.write_raster(tmp_path / "changed.tif", changed, like=model)
    assert_same(ca.read_raster(tmp_path / "changed.tif").values.mask, changed.mask)


def test_the_files_beside_an_older_map_do_not_move_a_new_one(tmp_path, years):
    model = write(tmp_path / "model.tif", years[0])
    notes = "<PAMDataset><GeoTransform>1,2,0,3,0,-2</GeoTransform></PAMDataset>"
    (tmp_path / "out.tif.aux.xml").write_text(notes)
    ca.write_raster(tmp_path / "out.tif", years[0], like=model)
    assert ca.read_raster(tmp_path / "out.tif").site.transform == tuple(TRANSFORM)[:6]
    for like in (model, write(tmp_path / "local.tif", years[0], crs=None)):
        ca.write_raster(tmp_path / "out.asc", years[0], like=like)
    assert ca.read_raster(tmp_path / "out.asc").site.crs is None


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".wld", "30\n0\n0\n-30\n{}\n0\n"),
        (".tif.aux.xml", "<PAMDataset><GeoTransform>{},30,0,0,0,-30</GeoTransform></PAMDataset>"),
    ],
)
def test_maps_that_other_files_place_must_line_up(tmp_path, years, suffix, text):
    for year in (1, 2):
        Image.fromarray(years[year].astype(np.uint8)).save(tmp_path / f"{year}.tif")
        (tmp_path / f"{year}{suffix}").write_text(text.format(900 * year))
    with pytest.raises(ValueError, match="does not line up"):
        ca.read_frames([tmp_path / "1.tif", tmp_path / "2.tif"])


def test_a_map_without_a_system_hides_no_clash_between_others(tmp_path, years):
    bare, east, west = (
        write(tmp_path / f"{name}.tif", years[0], crs=crs)
        for name, crs in (("bare", None), ("east", "EPSG:32619"), ("west", "EPSG:32618"))
    )
    with pytest.raises(ValueError, match="reference system"):
        ca.read_frames([bare, east, west])
    with pytest.raises(ValueError, match="reference system"):
        ca.identify([east, bare], inputs={"soil": west})


def test_control_points_are_no_grid(tmp_path, years):
    points = [rasterio.control.GroundControlPoint(*each, *each) for each in np.eye(3, 2)]
    path = write(tmp_path / "scan.tif", years[0], transform=None, gcps=points)
    with pytest.raises(ValueError, match="control points"):
        ca.read_raster(path)


def test_a_raster_in_place_of_an_array_is_explained(tmp_path, years):
    raster = ca.read_raster(write(tmp_path / "map.tif", years[0]))
    with pytest.raises(TypeError, match=r"\.values"):
        ca.identify([raster, raster])
    with pytest.raises(TypeError, match=r"\.values"):
        ca.identify(years).forecast(raster)
