"""Running clouds through a table of voxels: once, or twice to find the nearest points."""

from collections.abc import Callable, Sequence

from voxlens.cloud import PointCloud
from voxlens.runtime import Call
from voxlens.voxels._digits import as_float_digits
from voxlens.voxels.accumulator._recipe import Recipe
from voxlens.voxels.accumulator._unfinished import Unfinished
from voxlens.voxels.accumulator._voxel_table import VoxelTable

# Hands the same clouds, each time that it is called, to the function that it is given.
Feed = Callable[[Callable[[PointCloud], object]], object]


def accumulated(call: Call, feed: Feed, schema: PointCloud, recipe: Recipe) -> Unfinished:
    recipe.check_device(call.device)
    table = VoxelTable(call, schema, recipe)
    if recipe.keep == "nearest":
        sums = VoxelTable(call, _with_digits(schema), recipe._replace(keep="centroid"))
        feed(lambda cloud: sums.add(call, _with_digits(cloud)))
        centroids = sums.column(call, "digits").sum(axis=-1) / sums.counts(call)[:, None]
        table.first_pass = sums, call.constant(centroids, schema.points.dtype)
    feed(lambda cloud: table.add(call, cloud))
    return table.export(call)


def merged(
    call: Call, parts: Sequence[Unfinished], schema: PointCloud, recipe: Recipe
) -> Unfinished:
    table = VoxelTable(call, schema, recipe)
    if parts:
        table.merge(call, Unfinished.concatenated(parts))
    return table.export(call)


def _with_digits(cloud: PointCloud) -> PointCloud:
    """Points on a lattice tie for nearest, so centroids must be `voxelize`'s to the last bit."""
    return PointCloud(cloud.points, {"digits": as_float_digits(cloud.points)})
