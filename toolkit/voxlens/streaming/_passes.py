"""Running clouds through a table of voxels: once, or twice to find the nearest points."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.runtime import Call
from voxlens.streaming._partial import Partial
from voxlens.streaming._recipe import Recipe
from voxlens.streaming._voxel_table import VoxelTable, check_device, for_first_pass

# Gives the same clouds each time that it is called, each with where it came from.
Reader = Callable[[], Iterable[tuple[object, PointCloud]]]


class Downsampled(NamedTuple):
    cloud: PointCloud
    counts: np.ndarray

    @classmethod
    def of(cls, voxels: Partial, schema: PointCloud, recipe: Recipe) -> "Downsampled":
        return cls(voxels.finished(schema, recipe), voxels.counts)


def pass_count(recipe: Recipe) -> int:
    return 2 if recipe.keep == "nearest" else 1


def accumulated(call: Call, read: Reader, schema: PointCloud, recipe: Recipe) -> Partial:
    check_device(call.device, recipe)
    centroids = None
    if recipe.keep == "nearest":
        centroids = VoxelTable(call, for_first_pass(schema), recipe._replace(keep="centroid"))
        for source, cloud in read():
            with blamed_on(source):
                centroids.add(call, for_first_pass(cloud))
    table = VoxelTable(call, schema, recipe, centroids)
    for source, cloud in read():
        with blamed_on(source):
            table.add(call, cloud)
    return table.export(call)


@contextmanager
def blamed_on(source: object) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from error
