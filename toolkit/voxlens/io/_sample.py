"""A real scan that arrives with scikit-image."""

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.runtime import opaque_to_pytorch

# The calibration in the docstring of skimage.data.stereo_motorcycle: pixels, then metres.
FOCAL_LENGTH = 994.978
PRINCIPAL_X, PRINCIPAL_Y, PRINCIPAL_DX = 311.193, 254.877, 31.086
BASELINE = 0.193001


@opaque_to_pytorch
def sample_scan() -> PointCloud:
    """A `PointCloud` of a motorcycle, in colour, that needs no download.

    It is a structured-light scan from the Middlebury 2014 stereo benchmark (Scharstein et al.).
    Coordinates are in metres from the camera: x to the right, y away and z up.

    >>> vx.sample_scan()
    PointCloud(343,274 points, float32; colors: uint8[3])
    """
    from skimage.data import stereo_motorcycle

    image, _, disparity = stereo_motorcycle()
    row, column = np.nonzero(np.isfinite(disparity))
    depth = BASELINE * FOCAL_LENGTH / (disparity[row, column].astype(np.float64) + PRINCIPAL_DX)
    right = (column - PRINCIPAL_X) * depth / FOCAL_LENGTH
    up = (PRINCIPAL_Y - row) * depth / FOCAL_LENGTH
    points = np.stack([right, depth, up], axis=1, dtype=np.float32)
    return PointCloud(points, {"colors": image[row, column]})
