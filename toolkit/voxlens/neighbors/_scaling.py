"""Points whose axes are brought into one unit before distances are measured."""

from typing import Any

import numpy as np

from voxlens.cloud import Frame, check_units
from voxlens.runtime import Array, Call, kernels, point_array


def scaled(call: Call, points: Array, factors: tuple[float, ...]) -> Array:
    """Multiply each axis of (n, 3) points by its factor. If all are 1, return the same array."""
    if factors == (1, 1, 1):
        return points
    out = call.result(points.shape, points.dtype)
    motion = kernels.Motion(tuple(np.diag(factors).ravel().tolist()), (0.0, 0.0, 0.0))
    call.run(kernels.move_points, point_array(points), motion, out)
    return out


def z_scaled(call: Call, points: Array, z_scale: float) -> Array:
    return points if z_scale == 1 else scaled(call, points, (1.0, 1.0, z_scale))


def z_scales(points: Any, queries: Any) -> tuple[float, float]:
    """Return the factors that bring z into the unit of x, for the points and for the queries.

    A side that has no CRS is taken to have the other side's.
    """
    frame = Frame.of(points)
    if frame.crs is None and (frame := Frame.of(queries)).crs is None:
        return 1.0, 1.0
    scale_of_queries = frame.z_scale_of(queries, ("points", "queries"))
    check_units(frame)
    return frame.z_scale, scale_of_queries
