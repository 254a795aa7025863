"""Which of a survey's points count, and arrays on their way in and out."""

from typing import Any

import numpy as np

from voxlens.cloud import PointCloud, is_finite, is_withheld
from voxlens.runtime import Array, Call, describe

# Classes of the LAS specification.
UNCLASSIFIED, GROUND, LOW_NOISE, HIGH_NOISE = 1, 2, 7, 18
NOISE = (LOW_NOISE, HIGH_NOISE)


def column(cloud: PointCloud, name: str) -> np.ndarray:
    """One value for each point, from (n,) or from (n, 1) as Open3D has it."""
    values = cloud[name]
    if values.size != len(cloud):
        raise ValueError(f"attribute {name!r} has shape {values.shape}; expected one value a point")
    return values.reshape(len(cloud))


def in_classes(cloud: PointCloud, *classes: int) -> np.ndarray:
    found = np.zeros(len(cloud), bool)
    for number in classes if "classification" in cloud else ():
        found |= column(cloud, "classification") == number
    return found


def is_sound(cloud: PointCloud) -> np.ndarray:
    """Finite, and neither withheld nor noise."""
    return is_finite(cloud.points) & ~is_withheld(cloud) & ~in_classes(cloud, *NOISE)


def with_heights(cloud: Any) -> PointCloud:
    cloud = cloud if isinstance(cloud, PointCloud) else PointCloud(cloud)
    if cloud.points.shape[1] != 3:
        raise ValueError(f"points has shape {cloud.points.shape}; expected (n, 3)")
    return cloud


def call_for(cloud: Any, device: Any) -> Call:
    return Call(device, describe(cloud, "cloud"))


def given_back(call: Call, result: np.ndarray) -> Any:
    """As the kind of array that the call was made for."""
    return call.export(Array.from_numpy(result))
