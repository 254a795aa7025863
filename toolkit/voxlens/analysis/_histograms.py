"""Fast point feature histograms."""

from typing import Any

from voxlens.analysis._features import nearest_shapes
from voxlens.analysis._neighborhoods import Neighborhoods, neighborhoods
from voxlens.neighbors import inclusive_bound
from voxlens.runtime import (
    Array,
    Call,
    describe_points,
    kernels,
    opaque_to_pytorch,
    positive_number,
)

_NEIGHBORS = 16  # for a normal, as by default in `normals`


@opaque_to_pytorch
def fpfh(
    points: Any, radius: float, *, normals: Any = None, splits: Any = None, device: Any = None
) -> Any:
    """Describe the shape around each point, in a way that a rigid motion does not change.

    These are the fast point feature histograms of Rusu, Blodow and Beetz (2009), with Open3D's bins
    and weights. Every point within `radius` counts, so thin a dense scan first.

    Args:
        points: (n, 3).
        radius: a positive number: usually five times the points' spacing.
        normals: (n, 3), all facing the same side of each surface. By default they are fitted to 16
            neighbours and turned to the surface's concave side, so no viewpoint is needed.

    Returns:
        (n, 33) in the points' dtype: three histograms of 11 bins, each of which adds up to 200. A
        row is 0 for a point without neighbours, and NaN if it is not finite or has no normal.

    >>> floor = np.mgrid[:9, :9, :1].reshape(3, -1).T
    >>> vx.fpfh(floor, 3)[40, :11].round()
    array([  0.,   0.,   0.,   0.,   0., 200.,   0.,   0.,   0.,   0.,   0.])
    """
    radius = positive_number(radius, "radius")
    given = None if normals is None else describe_points(normals, "normals", dims=3)
    call, cloud = neighborhoods(points, splits, device, dims=3, also=given)
    rows, dtype = cloud.points.batch.rows, cloud.forest.type
    if given is None:
        vectors, _ = nearest_shapes(call, cloud, _NEIGHBORS)
    elif len(given) == rows:
        vectors = call.take(given, dtype)
    else:
        raise ValueError(
            f"normals has shape {given.shape}; expected {rows} rows, one for each point"
        )
    out = call.result((rows, kernels.HISTOGRAM_LENGTH), dtype)
    _fill(call, cloud, kernels.Histograms(radius, vectors, given is not None, False, out))
    return call.give(out)


def histogram_roots(call: Call, cloud: Neighborhoods, normals: Array, radius: float) -> Array:
    """The square roots of `fpfh`, for normals that may face either way, left on the device."""
    out = call.empty((len(normals), kernels.HISTOGRAM_LENGTH), cloud.forest.type)
    _fill(call, cloud, kernels.Histograms(radius, normals, oriented=False, roots=True, out=out))
    return out


def _fill(call: Call, cloud: Neighborhoods, job: kernels.Histograms) -> None:
    bound = inclusive_bound(job.radius, cloud.forest.type)
    call.run(kernels.feature_histograms, *cloud, bound, job)
