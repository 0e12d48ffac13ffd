"""Georeferenced maps, as GeoTIFF or Esri ASCII files. They go through rasterio, the extra `geo`."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from cagpu.arrays import computed, to_numpy
from cagpu.files import PathLike, naming
from cagpu.outputs import require_writable, writing
from cagpu.pixels import tiff

_DRIVERS = {".tif": "GTiff", ".tiff": "GTiff", ".asc": "AAIGrid"}
_ESRI_HEADER = re.compile(rb"(\xef\xbb\xbf)?\s*(ncols|nrows)[ \t]+\d+\s", re.IGNORECASE)
# Files beside a TIFF that may say where it lies, in place of its suffix.
_WORLD_FILES = (".tfw", ".tifw", ".tiffw", ".wld")
# What a GIS adds to the name of a map for its own notes, overviews and mask. They override the map.
_SIDE_FILES = (".aux.xml", ".ovr", ".msk")
# Maps line up if no corner is off by more than this share of a cell. Headers round their numbers.
_MOST_SHIFT = 0.01
# Marks missing cells in a map whose model has no such value.
_USUAL_NODATA = -9999


@dataclass(frozen=True, kw_only=True)
class Site:
    """Where the cells of a map lie on the ground.

    Attributes
    ----------
    shape : (rows, columns)
    transform : tuple of six numbers
        `(a, b, c, d, e, f)`: a corner lies at ``x = a * column + b * row + c`` and
        ``y = d * column + e * row + f``.
    crs : str or None
        The coordinate reference system as well-known text, if the file gives one.
    source : str
        The file that it was read from.
    """

    shape: tuple[int, int]
    transform: tuple[float, ...]
    crs: str | None
    source: str

    def __str__(self) -> str:
        width, _, x, _, height, y = self.transform
        size = f"{abs(width):.6g} by {abs(height):.6g}"
        return f"{self.shape[0]}x{self.shape[1]} cells of {size} from ({x:.10g}, {y:.10g})"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Raster:
    """A georeferenced map, from `read_raster`.

    Attributes
    ----------
    values : masked array of shape (rows, columns), or (bands, rows, columns) if there are several
        Cells without data are masked.
    site : Site
        Its `shape`, `transform` and `crs`.
    nodata : float or None
        The value by which the file marks missing cells.
    colours : mapping from value to (red, green, blue, opacity)
        Its colour table, if it has one.
    """

    values: np.ma.MaskedArray
    site: Site
    nodata: float | None
    colours: Mapping[int, tuple[int, ...]]

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        """Say what to do, since an array would lose the mask and the site."""
        raise TypeError(
            f"The Raster from {self.site.source} is no array. Pass its `.values`, or give "
            "`identify` the paths."
        )

    def __repr__(self) -> str:
        return f"<Raster of {self.site}, {self.values.dtype}>"


def is_georeferenced(path: Path) -> bool:
    """Whether a file is an Esri ASCII grid, or a TIFF that says where it lies."""
    driver = _driver_of(path)
    if driver == "GTiff":
        return _is_placed_by_another_file(path) or tiff.has_geo_tags(path)
    return driver is not None


def read_raster(path: PathLike, band: int | None = None) -> Raster:
    """Read a GeoTIFF or an Esri ASCII grid. This needs the extra `geo`.

    Parameters
    ----------
    path : path
        The file. An Esri grid takes its reference system from a .prj file beside it.
    band : int, optional
        The one band to read, counted from 1 as in a GIS. By default all are read.

    Returns
    -------
    Raster
        Its values have any scale and offset of the file applied.
    """
    path = Path(path)
    path.stat()
    driver = _driver_of(path)
    with naming(path):
        if driver is None:
            raise ValueError("it is neither a GeoTIFF nor an Esri ASCII grid; convert it to one")
        # With the driver named and the path made absolute, GDAL follows no link to other sources.
        with _rasterio() as rasterio, rasterio.open(path.resolve(), driver=driver) as file:
            if band is not None and band not in file.indexes:
                raise ValueError(f"it has the bands 1 to {file.count}, and no band {band!r}")
            if file.transform.is_identity and (file.gcps[0] or file.rpcs):
                raise ValueError(
                    "it is placed by control points, and not on a grid. Warp it onto one, as "
                    "gdalwarp does"
                )
            bands = [_read_band(file, each) for each in ([band] if band else file.indexes)]
            has_colours = file.colorinterp[0].name == "palette"
            site = Site(
                shape=file.shape,
                transform=tuple(file.transform)[:6],
                crs=file.crs.to_wkt() if file.crs else None,
                source=str(path),
            )
            return Raster(
                values=bands[0] if len(bands) == 1 else np.ma.stack(bands),
                site=site,
                nodata=file.nodata,
                colours=file.colormap(1) if has_colours else {},
            )


def write_raster(path: PathLike, values: Any, like: Raster | PathLike) -> None:
    """Write a map that lies where another does, whole or not at all. This needs the extra `geo`.

    Parameters
    ----------
    path : path
        It ends in .tif or .tiff; or in .asc, which has one band and gets a .prj file beside it.
        The files that described an older map of this name, such as .aux.xml, are removed.
    values : array of shape (rows, columns) or (bands, rows, columns)
        Of any backend. Masked cells and NaN are written as nodata.
    like : Raster, or the path of one
        It gives the place and the reference system. A map of its type of number also takes its
        colour table and nodata. Booleans, and maps with a mask or NaN, get another nodata if one
        of their present cells has that value.
    """
    path = Path(path)
    model = like if isinstance(like, Raster) else read_raster(like)
    require_raster_name(path, model.site)
    driver = _DRIVERS[path.suffix.lower()]
    bands = _as_bands(values, model.site)
    if driver == "AAIGrid" and len(bands) > 1:
        raise ValueError(f"{path}: an Esri grid has one band, not {len(bands)}. Write a .tif.")
    filled, nodata = _filled(bands, model, marks_own_gaps=_marks_own_gaps(values, bands))
    options = {"compress": "deflate"} if driver == "GTiff" else {}
    with naming(path), _rasterio() as rasterio, rasterio.MemoryFile() as memory:
        crs = rasterio.CRS.from_wkt(model.site.crs) if model.site.crs else None
        with memory.open(
            driver=driver,
            count=len(bands),
            height=bands.shape[1],
            width=bands.shape[2],
            dtype=filled.dtype,
            nodata=nodata,
            crs=crs,
            transform=rasterio.Affine(*model.site.transform),
            **options,
        ) as file:
            file.write(filled)
            is_like_model = len(bands) == 1 and filled.dtype == model.values.dtype
            if model.colours and is_like_model and driver == "GTiff":
                file.write_colormap(1, model.colours)
        if crs and driver == "AAIGrid":
            with writing(path.with_suffix(".prj")) as target:
                target.write(crs.to_wkt(version="WKT1_ESRI").encode())
        outdated = [Path(f"{path}{suffix}") for suffix in _SIDE_FILES]
        if driver == "AAIGrid" and not crs and path.exists():
            outdated.append(path.with_suffix(".prj"))
        with writing(path) as target:
            target.write(memory.getbuffer())
        for side_file in outdated:
            side_file.unlink(missing_ok=True)


def require_raster_name(path: Path, site: Site) -> None:
    """Refuse a name under which `write_raster` cannot write a map of some site."""
    if path.suffix.lower() not in _DRIVERS:
        raise ValueError(f"{path}: end the name of a georeferenced map in .tif or .asc.")
    width, row_skew, _, column_skew, _, _ = site.transform
    if _DRIVERS[path.suffix.lower()] == "AAIGrid" and (row_skew or column_skew or width < 0):
        raise ValueError(
            f"{path}: {site.source} is rotated or mirrored, which an Esri grid cannot record. "
            "Write a .tif."
        )
    require_writable(path)


def require_lined_up(site: Site, other: Site) -> None:
    """Refuse two maps whose cells do not cover the same ground."""
    remedy = "Resample one onto the other's grid, as gdalwarp does."
    start = f"{other.source} does not line up with {site.source}"
    if site.crs and other.crs and site.crs != other.crs:
        with _rasterio() as rasterio:
            first, second = (rasterio.CRS.from_wkt(each.crs) for each in (site, other))
            # A .prj file spells a system in its own way, and often drops its order of axes.
            is_same = first == second or first.to_dict() == second.to_dict() != {}
        if not is_same:
            raise ValueError(
                f"{start}: its reference system is {second.to_string():.80}, not "
                f"{first.to_string():.80}. {remedy}"
            )
    rows, columns = site.shape
    corners = np.array([(0, columns, 0, columns), (0, 0, rows, rows), (1, 1, 1, 1)])
    own, others = (np.reshape(each.transform, (2, 3)) for each in (site, other))
    cell_size = np.hypot(*own[:, :2]).min()
    shift = np.abs((own - others) @ corners).max()
    if site.shape != other.shape or shift > _MOST_SHIFT * cell_size:
        raise ValueError(f"{start}: it has {other}, not {site}. {remedy}")


@contextmanager
def _rasterio() -> Iterator[Any]:
    """The library, with its errors turned into ours."""
    try:
        import rasterio
    except ImportError:
        raise ValueError(
            "georeferenced maps need the extra geo, which is rasterio: pip install 'cagpu[geo]'"
        ) from None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            yield rasterio
    except rasterio.errors.RasterioError as error:
        raise ValueError(f"GDAL cannot handle it: {error.__cause__ or error}") from None


def _driver_of(path: Path) -> str | None:
    """GDAL's name for the format that a file's first bytes show, if it is one of ours."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(100)
    if start.startswith(tiff.SIGNATURES):
        return "GTiff"
    return "AAIGrid" if _ESRI_HEADER.match(start) else None


def _is_placed_by_another_file(path: Path) -> bool:
    """Whether a world file, or the notes of a GIS, say where a TIFF lies."""
    suffixes = [*_WORLD_FILES, *map(str.upper, _WORLD_FILES)]
    if any(path.with_suffix(suffix).is_file() for suffix in suffixes):
        return True
    notes = Path(f"{path}.aux.xml")
    return (
        notes.is_file() and re.search(rb"<(GeoTransform|GCPList)", notes.read_bytes()) is not None
    )


def _read_band(file: Any, band: int) -> np.ma.MaskedArray:
    """One band of an open file, masked by its nodata, its mask and any NaN."""
    # GDAL takes the last of four bands of bytes for opacity, even in a stack of four years.
    is_masked = all(flag.name != "alpha" for flag in file.mask_flag_enums[band - 1])
    values = np.ma.asarray(file.read(band, masked=is_masked))
    scale = file.scales[band - 1]
    offset = file.offsets[band - 1]
    if (scale, offset) != (1, 0):
        values = values * scale + offset
    return np.ma.masked_where(np.isnan(values.data), values, copy=False)


def _as_bands(values: Any, site: Site) -> np.ma.MaskedArray:
    """Bring a map to the host as `[band, row, column]`, with its NaNs masked."""
    values = computed(values)
    bands = np.ma.asarray(values if isinstance(values, np.ma.MaskedArray) else to_numpy(values))
    if bands.shape[-2:] != site.shape or bands.ndim > 3:
        raise ValueError(f"values has shape {bands.shape}, but {site.source} has {site.shape}.")
    if bands.dtype == bool:
        bands = np.ma.asarray(bands, np.uint8)
    return np.ma.masked_where(np.isnan(bands.data), bands).reshape(-1, *site.shape)


def _marks_own_gaps(values: Any, bands: np.ma.MaskedArray) -> bool:
    """Whether a map's cells are present even if they hold the nodata of another."""
    is_boolean = str(getattr(values, "dtype", "")).endswith("bool")
    return is_boolean or isinstance(values, np.ma.MaskedArray) or np.ma.is_masked(bands)


def _filled(
    bands: np.ma.MaskedArray, model: Raster, *, marks_own_gaps: bool
) -> tuple[np.ndarray, float | None]:
    """Put a value that no present cell has in the masked cells, and return that too."""
    present = bands.compressed()
    can_take_nodata = model.nodata is not None and bands.dtype == model.values.dtype
    if can_take_nodata and not (marks_own_gaps and model.nodata in present):
        return bands.filled(model.nodata), model.nodata
    if not np.ma.is_masked(bands):
        return bands.data, None
    wide_enough = np.promote_types(bands.dtype, np.int16)
    nodata = _USUAL_NODATA
    while nodata in present:
        nodata -= 1
    return np.ma.filled(bands.astype(wide_enough), nodata), nodata
