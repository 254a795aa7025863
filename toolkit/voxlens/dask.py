"""Jobs over a survey's tiles on a Dask cluster."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from voxlens.tiles import downsample_to_frame, map_tiles_with, run_on_dask
from voxlens.voxels.streamed import Recipe

__all__ = ["map_tiles", "voxel_downsample"]


def map_tiles(
    function: Callable,
    paths: Any,
    out: Any,
    *,
    buffer: float = 0.0,
    resume: bool = False,
    columns: Sequence[str] | None = None,
    crs: Any = None,
) -> list[Path]:
    """`vx.map_tiles` with a task for each tile, on the current client or else on Dask's threads.

    `function`, `paths`, `out`, `buffer`, `resume`, `columns`, `crs`, the result and the errors are
    as there. It returns when all are written, and repeats the workers' warnings. Every worker must
    reach the tiles and `out` by the same paths.

    >>> vx.write("west.laz", [[0, 0, 5], [9, 0, 1]])
    >>> [path] = vx.dask.map_tiles(lambda cloud: cloud[cloud["z"] > 2], "west.laz", "high")
    >>> vx.read(path).points
    array([[0., 0., 5.]])
    """
    return map_tiles_with(run_on_dask, function, paths, out, buffer, resume, columns, crs)


def voxel_downsample(
    paths: Any,
    voxel_size: Any,
    *,
    origin: Any = 0,
    keep: str = "centroid",
    reduce: Mapping[str, str] | None = None,
    device: Any = None,
    npartitions: int | None = None,
    columns: Sequence[str] | None = None,
    attributes: Sequence[str] | None = None,
    crs: Any = None,
) -> Any:
    """`vx.voxel_downsample` of all the files together. Only headers are read here.

    Args:
        paths: files, or patterns such as `"tiles/*.laz"`, that every worker can open by the same
            path. Their order decides first points and ties. A file that is named twice counts once.
        voxel_size: as in `vx.voxel_downsample`. So are `origin`, `keep` and `reduce`.
            `keep="nearest"` shuffles every point, where the others shuffle voxels.
        device: where each worker computes, looked up by name on that worker. By default its own
            `VOXLENS_DEVICE`, else its best device.
        npartitions: of the result. By default one for every 8 million points, and at least as
            many as there are files, up to 8.
        columns: as in `vx.read`, for every file.
        attributes: those to keep, for tiles whose others differ. By default all.
        crs: what every tile has, as in `vx.map_tiles`. No point is moved.

    Returns:
        a lazy Dask DataFrame with one row for each voxel, also for one that straddles tiles: `x`,
        `y`, `z`, `count` and the attributes. `colors` become `red`, `green` and `blue`, `normals`
        become `nx`, `ny` and `nz`, and any other (n, k) attribute becomes `name[0]` and so on.

    Raises:
        ValueError: here or when it is computed, naming a tile that is damaged, or whose CRS or
            attributes differ from the first one's; or the CRS is in degrees, and there is one size.

    >>> vx.write("west.laz", [[0.25, 0, 0], [5, 0, 0]])
    >>> vx.write("east.laz", [[0.75, 0, 0]])
    >>> voxels = vx.dask.voxel_downsample(["west.laz", "east.laz"], 1.0)
    >>> voxels[["x", "count"]].compute().sort_values("x").to_numpy()
    array([[0.5, 2. ],
           [5. , 1. ]])
    """
    recipe = Recipe.checked(voxel_size, origin, keep, reduce)
    return downsample_to_frame(
        paths, recipe, device, npartitions, columns=columns, attributes=attributes, crs=crs
    )
