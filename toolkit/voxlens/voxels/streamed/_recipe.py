"""What a downsampling is asked to do, checked before any point is seen."""

from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import PointCloud, z_scale
from voxlens.runtime import Device, DeviceError, describe
from voxlens.voxels._lattice import Lattice
from voxlens.voxels._reduction import Reduction, checked_reduce, reductions_for

# The name of the column of coordinates. The other columns have the names of their attributes.
POINTS = ""


class Recipe(NamedTuple):
    """The arguments of `voxel_downsample`, checked.

    `voxel_size` and `origin` have either one entry for all axes, or one for each axis.
    """

    voxel_size: tuple[float, ...]
    origin: tuple[float, ...]
    keep: str
    reduce: dict[str, str]

    @classmethod
    def checked(cls, voxel_size: Any, origin: Any, keep: Any, reduce: Any) -> "Recipe":
        reduce = checked_reduce(keep, reduce)
        sizes_given = describe(voxel_size, "voxel_size").size
        dims = 2 if 2 in (sizes_given, describe(origin, "origin").size) else 3
        lattice = Lattice.checked(voxel_size, origin, np.dtype(np.float64), dims)
        # Three equal sizes are not shortened to one: a single size is converted to z's unit, and a
        # size for each axis is not.
        size = lattice.size[:dims] if sizes_given > 1 else lattice.size[:1]
        return cls(size, _shortest(lattice.origin[:dims]), keep, reduce)

    def lattice(self, cloud: PointCloud) -> Lattice:
        size, origin = (
            axes[0] if len(axes) == 1 else axes for axes in (self.voxel_size, self.origin)
        )
        return Lattice.for_cloud(cloud, size, origin, cloud.points.dtype, cloud.points.shape[1])

    def as_applied_to(self, schema: PointCloud | None) -> "Recipe":
        """A normal form: two recipes have equal ones if they give this cloud the same voxels."""
        size = self.voxel_size
        if len(size) == 1 and (scale := z_scale(schema)) != 1:
            size = size[0], size[0], size[0] / scale
        return self._replace(voxel_size=_shortest(size))

    def reductions(self, schema: PointCloud) -> dict[str, Reduction]:
        """The reduction of each column.

        Where whole points are kept, every column takes the first point. `VoxelTable` replaces it
        when a better one arrives.
        """
        if self.keep == "centroid":
            centroids = Reduction("mean", schema.points.dtype)
            return {POINTS: centroids} | reductions_for(schema, self.reduce)
        if schema.points.shape[1] == 2 and self.keep in ("lowest", "highest"):
            raise ValueError(f"keep is {self.keep!r}, but two-dimensional points have no z")
        return {name: Reduction("first", each.dtype) for name, each in columns_of(schema).items()}

    def check_device(self, device: Device) -> None:
        if self.keep in ("centroid", "nearest") and not device.has_float64:
            raise DeviceError(f"{device} has no float64 to keep sums in; use device='cpu'")

    def __str__(self) -> str:
        return ", ".join(
            f"{name}={value[0] if isinstance(value, tuple) and len(value) == 1 else value!r}"
            for name, value in self._asdict().items()
            if value
        )


def columns_of(cloud: PointCloud) -> dict[str, np.ndarray]:
    """The coordinates and the attributes, by the names of their columns."""
    return {POINTS: cloud.points} | cloud.attributes


def _shortest(axes: tuple[float, ...]) -> tuple[float, ...]:
    """One entry if all the axes have the same, and otherwise all of them."""
    return axes[:1] if len(set(axes)) == 1 else axes
