"""Downsampling a survey's tiles on a Dask cluster."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from voxlens.runtime import choose_device, require, whole_number
from voxlens.streaming._partial import reductions
from voxlens.streaming._passes import Downsampled
from voxlens.streaming._recipe import Recipe
from voxlens.streaming._tiles import open_survey, tile_paths

__all__ = ["voxel_downsample"]


def voxel_downsample(
    paths: Any,
    voxel_size: Any,
    *,
    origin: Any = 0,
    keep: str = "centroid",
    reduce: Mapping[str, str] | None = None,
    device: Any = None,
    npartitions: int | None = None,
) -> Any:
    """`vx.voxel_downsample` of all the files together, as a lazy Dask DataFrame.

    It has one row for each voxel, also for one that straddles tiles: `x`, `y`, `z`, `count` and the
    attributes. `colors` become `red`, `green` and `blue`, `normals` become `nx`, `ny` and `nz`, and
    any other (n, k) attribute becomes `name[0]` and so on. Only headers are read here.

    Args:
        paths: files, or patterns such as `"tiles/*.laz"`, that every worker can open by the same
            path. Their order decides first points and ties.
        voxel_size: as in `vx.voxel_downsample`. So are `origin`, `keep` and `reduce`.
            `keep="nearest"` shuffles every point, where the others shuffle voxels.
        device: where each worker computes, looked up by name on that worker. By default its own
            `VOXLENS_DEVICE`, else its best device.
        npartitions: of the result. By default one for every 8 million points, and at least as
            many as there are files, up to 8.

    Raises:
        ValueError: here or when it is computed, naming a tile that is damaged, or whose CRS or
            attributes differ from the first one's.

    >>> vx.write("west.laz", [[0.25, 0, 0], [5, 0, 0]])
    >>> vx.write("east.laz", [[0.75, 0, 0]])
    >>> voxels = vx.dask.voxel_downsample(["west.laz", "east.laz"], 1.0)
    >>> voxels[["x", "count"]].compute().sort_values("x").to_numpy()
    array([[0.5, 2. ],
           [5. , 1. ]])
    """
    job, parcels = _plan(
        paths, Recipe.checked(voxel_size, origin, keep, reduce), device, npartitions
    )
    from voxlens.streaming._cluster import merge_to_frame
    from voxlens.streaming._parquet import as_table

    losses: list[str] = []
    meta = as_table(Downsampled(job.survey.schema, np.empty(0, np.int64)), losses).to_pandas()
    if losses:
        warnings.warn(f"the DataFrame cannot hold {'; '.join(losses)}", stacklevel=2)
    return parcels.map_partitions(merge_to_frame, job, meta=meta, clear_divisions=True)


def _plan(paths: Any, recipe: Recipe, device: Any, npartitions: int | None) -> tuple[Any, Any]:
    """The job, and its lazy parcels."""
    for module in ("dask.dataframe", "distributed"):
        require(module, "dask")
    from voxlens.streaming._cluster import Job, default_partitions, shuffled_parcels

    if npartitions is not None:
        npartitions = whole_number(npartitions, "npartitions", 1, 1_000_000)
    if not isinstance(device, str | None):
        device = choose_device(device).name
    # Workers have working directories of their own.
    survey, tiles = open_survey([path.absolute() for path in tile_paths(paths)])
    recipe.lattice(survey.schema.points)
    reductions(survey.schema, recipe)
    job = Job(survey, recipe, device, npartitions or default_partitions(tiles))
    return job, shuffled_parcels(job, tiles)
