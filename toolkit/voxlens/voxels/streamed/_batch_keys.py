"""The keys of a batch of rows, in the form in which a table takes them fastest."""

from typing import NamedTuple

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.reduce import number_distinct
from voxlens.runtime import Array, Call, kernels, point_array
from voxlens.voxels._lattice import Lattice


class BatchKeys(NamedTuple):
    """The keys of a batch, in one of two forms.

    Either `keys` are distinct: row i has key `numbers[i]`, and key j first occurs in row
    `firsts[j]`. Or `numbers` and `firsts` are None: `keys` has a key for each row, with repeats.
    """

    keys: Array
    numbers: Array | None = None
    firsts: Array | None = None

    def for_rows(self, call: Call, by_key: Array) -> Array:
        """Give each row the value of its key."""
        return by_key if self.numbers is None else call.gather(by_key, self.numbers)

    def for_keys(self, call: Call, by_row: Array) -> Array:
        """Give each key the value of its first row."""
        return by_row if self.firsts is None else call.gather(by_row, self.firsts)


def distinct_keys(call: Call, keys: np.ndarray) -> BatchKeys:
    taken = call.take(Array.from_numpy(keys))
    numbers, firsts = number_distinct(call, taken)
    return BatchKeys(call.gather(taken, firsts), numbers, firsts)


def voxels_of(
    call: Call, cloud: PointCloud, lattice: Lattice, *, distinct: bool
) -> tuple[BatchKeys, PointCloud]:
    """Return the keys of the cloud's finite points, and those points.

    Within one chunk's bounding box a voxel has a short code, so finding the chunk's distinct voxels
    first is far faster than looking up every point in the table of the whole survey. That does not
    pay where few points share a voxel. `distinct=False` then asks for a key for each point.
    """
    taken = call.take(Array.from_numpy(np.require(cloud.points, requirements="A")))
    points = point_array(taken)
    if not distinct:
        keys, valid = call.empty(taken.shape, np.int64), call.empty((len(cloud),), bool)
        call.run(kernels.voxel_keys, points, None, len(cloud), lattice, keys, valid)
        if not len(call.positions(valid, False)):
            return BatchKeys(keys), cloud
        # Some points have no key. The code below drops them if they are not finite, or else raises.
    inverse, firsts, finite_points = lattice.number_voxels(call, points)
    if finite_points < len(cloud):
        return voxels_of(call, cloud[call.read(inverse) >= 0], lattice, distinct=True)
    return BatchKeys(lattice.keys_of(call, points, firsts), inverse, firsts), cloud
