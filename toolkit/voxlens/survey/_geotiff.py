"""GeoTIFF files, which appear whole or not at all."""

import errno
import math
import mmap
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NoReturn

import numpy as np

from voxlens.cloud import Bounds, crs_name, horizontal_crs, parsed_crs
from voxlens.io import replacing
from voxlens.runtime import MOST_ROWS, require, users_stacklevel

GEOTIFF_SUFFIXES = (".tif", ".tiff")
BLOCK = 256
_SMALLEST_OVERVIEW = 128  # cells along its longer edge, at most
_Z_SCALE = "Z_SCALE"  # a tag, for the unit of heights that have no vertical CRS
_CACHE_BYTES = 64 << 20  # GDAL would keep a twentieth of the machine's memory in unwritten blocks
# Overviews, statistics and masks, which GDAL and ArcGIS prefer to what the file itself says.
_SIDECARS = (".ovr", ".aux.xml", ".msk", ".msk.ovr", ".ovr.aux.xml", ".msk.aux.xml", ".vat.dbf")


@contextmanager
def writing_geotiff(
    path: Path,
    bounds: Bounds,
    resolution: float,
    shape: tuple[int, ...],
    dtype: np.dtype,
    crs: str | None,
    *,
    overwrite: bool,
    no_data: float | None = np.nan,
    z_scale: float | None = None,
) -> Iterator[Callable[[np.ndarray, int, int], None]]:
    """Yield `write(values, row, column)`, which puts a block of values into the file.

    Cells that are never written are `no_data`, or 0 if that is None.
    """
    rasterio = require("rasterio", "survey")
    if not path.name.lower().endswith(GEOTIFF_SUFFIXES):
        raise ValueError(f"{path}: a raster is written as GeoTIFF; expected .tif or .tiff")
    profile = {
        **{"driver": "GTiff", "height": shape[0], "width": shape[1], "count": 1, "dtype": dtype},
        **{"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "bigtiff": "if_safer"},
        **{"compress": "deflate", "zlevel": 1, "num_threads": "all_cpus"},
        "transform": rasterio.Affine(resolution, 0, bounds.xmin, 0, -resolution, bounds.ymax),
        "crs": _storable_crs(path, crs),
    }

    def write(values: np.ndarray, row: int, column: int) -> None:
        window = (row, row + values.shape[0]), (column, column + values.shape[1])
        file.write(values[None], [1], window=window)

    # PAM is off, or GDAL would put what GeoTIFF cannot hold in a sidecar of the temporary file.
    settings = rasterio.Env(
        GDAL_CACHEMAX=_CACHE_BYTES,
        GDAL_PAM_ENABLED=False,
        GDAL_TIFF_OVR_BLOCKSIZE=BLOCK,
        ZLEVEL_OVERVIEW=1,
        GDAL_NUM_THREADS="ALL_CPUS",
    )
    with replacing(path, overwrite=overwrite) as stream, settings:
        name = _name_for_gdal(stream)
        try:
            with rasterio.open(name, "w", nodata=no_data, **profile) as file:
                if z_scale:
                    file.update_tags(**{_Z_SCALE: repr(z_scale)})
                yield write
                if factors := _overview_factors(max(shape)):
                    # Integers may be labels or row numbers, whose average means nothing.
                    how = "average" if dtype.kind == "f" else "nearest"
                    file.build_overviews(factors, rasterio.enums.Resampling[how])
            # GDAL only logs a write that fails in another thread or on closing.
            with rasterio.open(name) as file:
                is_whole, has_crs = _is_whole(file, stream), file.crs is not None
                is_whole &= len(file.overviews(1)) == len(factors)
            for level in range(len(factors)):
                with rasterio.open(name, overview_level=level) as file:
                    is_whole &= _is_whole(file, stream)
        except (rasterio.errors.RasterioIOError, rasterio.errors.RasterBlockError):
            is_whole = False
        if not is_whole:
            _raise_the_cause(stream)
        if crs and not has_crs:
            message = f"{path}: GeoTIFF cannot hold the CRS {crs_name(crs)!r}"
            warnings.warn(message, stacklevel=users_stacklevel())
    for each in {path, Path(os.path.realpath(path))}:
        _remove_sidecars(each)


def _overview_factors(longest: int) -> list[int]:
    levels = math.ceil(math.log2(longest / _SMALLEST_OVERVIEW))
    return [2**level for level in range(1, levels + 1)]


def read_geotiff(path: Path) -> tuple[np.ndarray, Bounds, float, str | None, Any, float | None]:
    """Return the fields of a `Raster`, in order."""
    rasterio = require("rasterio", "survey")
    # Opening it here first keeps GDAL from taking the name for a URL or an archive.
    with path.open("rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        name = str(path.absolute())  # GDAL needs the real name to find a world file beside it
        try:
            with rasterio.open(
                name if name.isprintable() else _name_for_gdal(stream), driver="GTiff"
            ) as file:
                box, side = _place_of(path, file)
                values, no_data = _band_of(file)
                crs, z_scale = file.crs.to_wkt() if file.crs else None, file.tags().get(_Z_SCALE)
                north_up = values[::-1] if file.transform.e > 0 else values
        except rasterio.errors.RasterioIOError as error:
            raise ValueError(f"{path} is no whole GeoTIFF: {error.__cause__ or error}") from None
    return (
        np.ascontiguousarray(north_up),
        box,
        side,
        crs,
        no_data,
        float(z_scale) if z_scale else None,
    )


def _place_of(path: Path, file: Any) -> tuple[Bounds, float]:
    step = file.transform
    if file.count != 1 or "complex" in file.dtypes[0]:
        bands = f"{file.count} bands" if file.count != 1 else "complex values"
        raise ValueError(f"{path} has {bands}; expected one band of real numbers")
    if step.is_identity and not file.crs:
        raise ValueError(f"{path} is a picture that is not placed on a map")
    if step.b or step.d or not math.isclose(step.a, abs(step.e), rel_tol=1e-9):
        shape = "turned" if step.b or step.d else f"{step.a:.10g} x {abs(step.e):.10g}"
        raise ValueError(
            f"{path}: its cells are {shape}; expected squares along x and y. Resample it, as with "
            "gdalwarp -tr"
        )
    if file.width * file.height >= MOST_ROWS:
        raise ValueError(
            f"{path} has {file.width:,} x {file.height:,} cells; at most {MOST_ROWS - 1:,} are "
            "supported. Cut a part out, as with gdal_translate -projwin"
        )
    west, south, east, north = file.bounds
    return Bounds(west, min(south, north), east, max(south, north)), step.a


def _band_of(file: Any) -> tuple[np.ndarray, int | None]:
    band, scale, offset = file.read(1, masked=True), file.scales[0], file.offsets[0]
    if (scale, offset) != (1, 0):
        band = band.astype(np.float64) * scale + offset
    if band.dtype.kind != "f":
        if file.nodata is not None:
            return band.filled(int(file.nodata)), int(file.nodata)
        if not np.ma.is_masked(band):
            return band.data, None
        band = band.astype(np.float64)
    return band.filled(np.nan), None


def _storable_crs(path: Path, wkt: str | None) -> str | None:
    """Return the CRS as pyproj's WKT. Given other text, GDAL might fetch a URL or read a file."""
    if not wkt:
        return None
    if not (crs := parsed_crs(wkt)):
        raise ValueError(
            f"{path}: crs is {wkt[:80]!r}, which is no coordinate reference system. Set it to WKT, "
            'a code such as "EPSG:2154", or None'
        )
    # GeoTIFF has no keys for a projection with a third axis.
    if crs.is_projected and not crs.is_compound:
        return horizontal_crs(crs.to_wkt())
    return crs.to_wkt()


def _name_for_gdal(stream: IO[bytes]) -> str:
    """rasterio takes only UTF-8 names, and on Linux a folder's name may be any bytes."""
    by_number = Path(f"/proc/self/fd/{stream.fileno()}")
    return str(by_number) if by_number.exists() else stream.name


def _is_whole(file: Any, stream: IO[bytes]) -> bool:
    """Whether every block of the image was written, and lies within the file."""
    ends = (
        int(file.get_tag_item(f"BLOCK_OFFSET_{x}_{y}", "TIFF", 1) or 2**63)
        + file.block_size(1, y, x)
        for (y, x), _ in file.block_windows(1)
    )
    return max(ends) <= os.fstat(stream.fileno()).st_size


def _raise_the_cause(stream: IO[bytes]) -> NoReturn:
    """Find out why a write failed, which GDAL does not say.

    Writing one more block meets the same full disk or quota, and raises its `OSError`.
    """
    stream.seek(0, os.SEEK_END)
    stream.write(os.urandom(BLOCK * BLOCK * 8))  # random, since some file systems compress
    stream.flush()
    os.fsync(stream.fileno())
    raise OSError(errno.EIO, "not all was written")


def _remove_sidecars(path: Path) -> None:
    for suffix in _SIDECARS:
        for spelled in suffix, suffix.upper():
            if os.path.lexists(sidecar := path.with_name(path.name + spelled)):
                sidecar.unlink()
    # Erdas overviews. Other programs use .aux too, so one is removed only if it names this file.
    for aux in path.with_suffix(".aux"), path.with_name(f"{path.name}.aux"):
        if os.path.lexists(aux) and aux.is_file() and _is_erdas_sidecar(aux, path):
            aux.unlink()


def _is_erdas_sidecar(aux: Path, path: Path) -> bool:
    with aux.open("rb") as stream:
        if stream.read(15) != b"EHFA_HEADER_TAG":
            return False
        with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as whole:
            return whole.find(os.fsencode(path.name) + b"\0") >= 0
