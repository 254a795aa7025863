"""Arrays on their way in and out."""

from typing import Any

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.runtime import Array, Call, describe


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
