"""The keys of a batch of rows, in the form in which a table takes them fastest."""

from typing import NamedTuple

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.reduce import number_distinct
from voxlens.runtime import Array, Call, kernels, point_array
from voxlens.voxels._lattice import Lattice


class BatchKeys(NamedTuple):
    """Row i has key `numbers[i]`, and key j is first at row `firsts[j]`.

    Without those two there is a key for each row, and keys may repeat.
    """

    keys: Array
    numbers: Array | None = None
    firsts: Array | None = None

    def for_rows(self, call: Call, by_key: Array) -> Array:
        return by_key if self.numbers is None else call.gather(by_key, self.numbers)

    def for_keys(self, call: Call, by_row: Array) -> Array:
        return by_row if self.firsts is None else call.gather(by_row, self.firsts)


def distinct_keys(call: Call, keys: np.ndarray) -> BatchKeys:
    taken = call.take(Array.from_numpy(keys))
    numbers, firsts = number_distinct(call, taken)
    return BatchKeys(call.gather(taken, firsts), numbers, firsts)


def voxels_of(
    call: Call, cloud: PointCloud, lattice: Lattice, *, distinct: bool
) -> tuple[BatchKeys, PointCloud]:
    """Of the cloud's finite points, which are returned too.

    Within a chunk's bounding box keys are short, so its points meet far faster among themselves
    than in the survey's table. Where few share a voxel, `distinct=False` skips that.
    """
    taken = call.take(Array.from_numpy(np.require(cloud.points, requirements="A")))
    points = point_array(taken)
    if not distinct:
        keys, valid = call.empty(taken.shape, np.int64), call.empty((len(cloud),), bool)
        call.run(kernels.voxel_keys, points, None, len(cloud), lattice, keys, valid)
        if not len(call.positions(valid, False)):  # else some are left out, or refused, below
            return BatchKeys(keys), cloud
    numbers, firsts = call.empty((len(cloud),), np.int32), call.empty((len(cloud),), np.int32)
    voxels, finite = call.run(kernels.number_voxels, points, lattice, numbers, firsts)
    if finite < len(cloud):
        return voxels_of(call, cloud[call.read(numbers) >= 0], lattice, distinct=True)
    keys = call.empty((voxels, taken.shape[1]), np.int64)
    call.run(kernels.voxel_keys, points, firsts, voxels, lattice, keys, None)
    return BatchKeys(keys, numbers, firsts.rows(0, voxels)), cloud
