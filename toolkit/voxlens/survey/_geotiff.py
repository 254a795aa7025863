"""GeoTIFF files, which appear whole or not at all."""

import errno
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
from voxlens.runtime import require, users_stacklevel

GEOTIFF_SUFFIXES = (".tif", ".tiff")
BLOCK = 256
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
) -> Iterator[Callable[[np.ndarray, int, int], None]]:
    """A function that writes values from a row and column on. The rest is `no_data`, or else 0."""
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

    # GDAL would put what GeoTIFF cannot say in a second file, under the hidden name.
    settings = rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, GDAL_PAM_ENABLED=False)
    with replacing(path, overwrite=overwrite) as stream, settings:
        name = _name_for_gdal(stream)
        try:
            with rasterio.open(name, "w", nodata=no_data, **profile) as file:
                yield write
            # GDAL only logs a write that fails in another thread or on closing.
            with rasterio.open(name) as file:
                is_whole, has_crs = _is_whole(file, stream), file.crs is not None
        except (rasterio.errors.RasterioIOError, rasterio.errors.RasterBlockError):
            is_whole = False
        if not is_whole:
            _raise_the_cause(stream)
        if crs and not has_crs:
            message = f"{path}: GeoTIFF cannot hold the CRS {crs_name(crs)!r}"
            warnings.warn(message, stacklevel=users_stacklevel())
    for each in {path, Path(os.path.realpath(path))}:
        _remove_sidecars(each)


def _storable_crs(path: Path, wkt: str | None) -> str | None:
    """Text reaches GDAL only as pyproj's WKT, since GDAL would fetch a URL or read a path."""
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
    ends = (
        int(file.get_tag_item(f"BLOCK_OFFSET_{x}_{y}", "TIFF", 1) or 2**63)
        + file.block_size(1, y, x)
        for (y, x), _ in file.block_windows(1)
    )
    return max(ends) <= os.fstat(stream.fileno()).st_size


def _raise_the_cause(stream: IO[bytes]) -> NoReturn:
    """GDAL does not say why a write failed. One more block meets the same full disk or quota."""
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
    # Erdas overviews. Other programs use the extension too, and GDAL's name the file they are of.
    for aux in path.with_suffix(".aux"), path.with_name(f"{path.name}.aux"):
        if os.path.lexists(aux) and aux.is_file() and _is_erdas_sidecar(aux, path):
            aux.unlink()


def _is_erdas_sidecar(aux: Path, path: Path) -> bool:
    with aux.open("rb") as stream:
        if stream.read(15) != b"EHFA_HEADER_TAG":
            return False
        with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as whole:
            return whole.find(os.fsencode(path.name) + b"\0") >= 0
