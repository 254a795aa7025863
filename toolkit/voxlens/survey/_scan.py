"""A cloud as the survey jobs take it in: on a device, with its roles and units."""

from collections.abc import Collection
from typing import Any

from voxlens.cloud import (
    PointCloud,
    Roles,
    check_not_degrees,
    check_units,
    metres_per_unit,
    upward,
    z_scale,
)
from voxlens.runtime import Array, Call, coordinate_dtype, describe_points


class SurveyScan(Roles):
    """A cloud's points on a device, with their roles and units.

    `upward` is 1, or -1 where z is a depth.

    Args:
        cloud: a `PointCloud`, or any array of points.
        others: the call's other arrays, which help to choose the device.
        whole: False for part of a survey, such as a tile, whose extent cannot show whether its
            coordinates are degrees.
    """

    def __init__(
        self,
        cloud: Any,
        device: Any,
        *others: Array | None,
        dims: int = 3,
        ground_classes: Collection[int] | None = None,
        whole: bool = True,
    ) -> None:
        described = describe_points(cloud, "points", dims=dims)
        call = Call(device, described, *others)
        points = call.take(described, coordinate_dtype(described))
        super().__init__(call, cloud, points, ground_classes)
        self.crs = cloud.crs if isinstance(cloud, PointCloud) else None
        self.z_scale = z_scale(cloud)
        self.upward, self._whole = upward(self), whole

    def __len__(self) -> int:
        return len(self.points)

    def coordinate(self, axis: int) -> Array:
        """Return x, y or z as a strided view."""
        points = self.points
        offset = axis * points.dtype.itemsize
        return points.view((len(points),), offset=offset, strides=(points.row_bytes,))

    def check_lengths(self) -> None:
        """Raise `ValueError` if x and y are degrees."""
        check_units(self)
        if self._whole and not self.crs and self.box and self.z_range:
            check_not_degrees(self.box, self.z_range)

    def metres_per_unit(self) -> tuple[float, float]:
        """Return the metres in one horizontal unit, and in one vertical unit."""
        self.check_lengths()
        return metres_per_unit(self)
