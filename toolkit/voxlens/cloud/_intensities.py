"""Intensities whose scale is declared in `metadata["intensity_limits"]`, as E57 files have it."""

import numpy as np

from voxlens.cloud._cloud import PointCloud


def have_limits(first: PointCloud, second: PointCloud) -> bool:
    return _limits(first) is not None and _limits(second) is not None


def on_other_scales(first: PointCloud, second: PointCloud) -> bool:
    """Whether both clouds declare limits for their intensities, and those limits differ."""
    return have_limits(first, second) and _limits(first) != _limits(second)


def on_scale_of(schema: PointCloud, cloud: PointCloud) -> PointCloud:
    """The cloud with its intensities in the schema's dtype and limits, copied only if need be."""
    ours, theirs = _limits(schema), _limits(cloud)
    if ours is None or theirs is None:
        return cloud
    values, dtype = cloud["intensity"], schema["intensity"].dtype
    if ours != theirs:
        shares = (values.astype(np.float64) - theirs[0]) / (theirs[1] - theirs[0])
        values = ours[0] + shares * (ours[1] - ours[0])
    elif values.dtype == dtype:
        return cloud
    attributes = {"intensity": values.astype(dtype, copy=False)}
    metadata = cloud.metadata | {"intensity_limits": list(ours)}
    return PointCloud(cloud.points, cloud.attributes | attributes, cloud.crs, metadata=metadata)


def _limits(cloud: PointCloud) -> tuple[float, float] | None:
    if "intensity" not in cloud.attributes or "intensity_limits" not in cloud.metadata:
        return None
    low, high = map(float, cloud.metadata["intensity_limits"])
    return (low, high) if 0 < high - low < np.inf else None
