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


def z_scales(**clouds: Any) -> list[float]:
    """Return the factor that brings each cloud's z into the unit of x. Errors use their names.

    A cloud that has no CRS is taken to have that of the first one that has.
    """
    for first, cloud in clouds.items():
        if (frame := Frame.of(cloud)).crs:
            scales = [frame.z_scale_of(other, (first, name)) for name, other in clouds.items()]
            check_units(frame)
            return scales
    return [1.0] * len(clouds)
