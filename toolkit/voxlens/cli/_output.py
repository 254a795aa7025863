"""Writing the voxels that `voxlens downsample` found, as one file or as a Parquet data set."""

import warnings
from pathlib import Path

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.io import WRITTEN_SUFFIXES, write
from voxlens.streaming._passes import Downsampled
from voxlens.streaming._recipe import Recipe

PARQUET = ".parquet"
WRITTEN = (*WRITTEN_SUFFIXES, PARQUET)
ROWS_PER_PART = 2_000_000


def is_data_set(path: Path) -> bool:
    return path.name.lower().endswith(PARQUET)


def write_voxels(path: Path, voxels: Downsampled, recipe: Recipe, overwrite: bool) -> None:
    if not is_data_set(path):
        return write(path, voxels.cloud, overwrite=overwrite)
    from voxlens.streaming._parquet import replacing_data_set, write_part

    warn_of_lost_columns(path, voxels.cloud)
    starts = range(0, max(len(voxels.counts), 1), ROWS_PER_PART)
    with replacing_data_set(path, len(starts), overwrite=overwrite) as folder:
        for number, start in enumerate(starts):
            rows = slice(start, start + ROWS_PER_PART)
            write_part(folder, number, Downsampled(voxels.cloud[rows], voxels.counts[rows]), recipe)


def warn_of_lost_columns(path: Path, cloud: PointCloud) -> None:
    from voxlens.streaming._parquet import as_table

    losses: list[str] = []
    as_table(Downsampled(cloud[:0], np.empty(0, np.int64)), losses)
    if losses:
        warnings.warn(f"{path}: Parquet cannot hold {'; '.join(losses)}", stacklevel=2)
