"""What a downsampling is asked to do, checked before any point is seen."""

from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import PointCloud, z_scale
from voxlens.runtime import Device, DeviceError, describe
from voxlens.voxels._lattice import Lattice
from voxlens.voxels._reduction import Reduction, checked_reduce, reductions_for

# Columns go by their attribute's name, and no attribute has this one.
POINTS = ""


class Recipe(NamedTuple):
    """`voxel_size` and `origin` have one entry for all axes, or one for each."""

    voxel_size: tuple[float, ...]
    origin: tuple[float, ...]
    keep: str
    reduce: dict[str, str]

    @classmethod
    def checked(cls, voxel_size: Any, origin: Any, keep: Any, reduce: Any) -> "Recipe":
        reduce = checked_reduce(keep, reduce)
        lengths = describe(voxel_size, "voxel_size").size, describe(origin, "origin").size
        dims = 2 if 2 in lengths else 3
        lattice = Lattice.checked(voxel_size, origin, np.dtype(np.float64), dims)
        # Equal sizes for each axis stay apart from one size, since only that is converted.
        size = lattice.size[: dims if lengths[0] > 1 else 1]
        return cls(size, _shortest(lattice.origin[:dims]), keep, reduce)

    def lattice(self, cloud: PointCloud) -> Lattice:
        size, origin = (axes[0] if len(axes) == 1 else axes for axes in self[:2])
        return Lattice.for_cloud(cloud, size, origin, cloud.points.dtype, cloud.points.shape[1])

    def as_applied_to(self, schema: PointCloud | None) -> "Recipe":
        """Equal for two recipes that give such a cloud the same voxels."""
        size = self.voxel_size
        if len(size) == 1 and (scale := z_scale(schema)) != 1:
            size = size[0], size[0], size[0] / scale
        return self._replace(voxel_size=_shortest(size))

    def reductions(self, schema: PointCloud) -> dict[str, Reduction]:
        """By column. A whole point is kept as the first is, until a better one replaces it."""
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
    return {POINTS: cloud.points} | cloud.attributes


def _shortest(axes: tuple[float, ...]) -> tuple[float, ...]:
    return axes[:1] if len(set(axes)) == 1 else axes
