"""GeoTIFF files, which appear whole or not at all."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from voxlens.cloud import Bounds
from voxlens.io import replacing
from voxlens.runtime import require

GEOTIFF_SUFFIXES = (".tif", ".tiff")
BLOCK = 256
_CACHE_BYTES = 64 << 20  # GDAL would keep a twentieth of the machine's memory in unwritten blocks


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
    }

    def write(values: np.ndarray, row: int, column: int) -> None:
        window = (row, row + values.shape[0]), (column, column + values.shape[1])
        file.write(values[None], [1], window=window)

    # GDAL would put what GeoTIFF cannot say in a second file, under the hidden name.
    settings = rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, GDAL_PAM_ENABLED=False)
    with replacing(path, overwrite=overwrite) as stream, settings:
        try:
            with rasterio.open(stream.name, "w", crs=crs, nodata=no_data, **profile) as file:
                yield write
            # GDAL only logs a write that fails in another thread or on closing.
            with rasterio.open(stream.name) as file:
                ends = [
                    int(file.get_tag_item(f"BLOCK_OFFSET_{x}_{y}", "TIFF", 1) or 2**63)
                    + file.block_size(1, y, x)
                    for (y, x), _ in file.block_windows(1)
                ]
            whole = max(ends) <= Path(stream.name).stat().st_size
        except (rasterio.errors.RasterioIOError, rasterio.errors.RasterBlockError):
            whole = False
        if not whole:
            raise OSError(errno.EIO, "not all was written")
