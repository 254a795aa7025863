import numpy as np
import pytest

import reference
import voxlens as vx
from reference import assert_same

# Voxels were counted with NumPy at origin 0: name, voxel size, points, dropped, voxels.
SCANS = [
    ("lone_star.laz", 0.1, 518_862, 0, 174_980),
    ("autzen_trim.laz", 5, 110_000, 0, 25_968),
    ("nebraska_1_4.las", 1, 25_408, 0, 9_058),
    ("extrabytes.las", 100, 1_065, 0, 787),
    ("sweep_source.ply", 0.25, 69_792, 0, 6_167),
    ("sweep_target.pcd", 0.25, 69_088, 0, 6_147),
    ("room_scan1.pcd", 0.05, 112_586, 0, 27_906),
    ("office1.pcd", 0.02, 307_200, 52_744, 67_102),
    ("table_mug.pcd", 0.01, 307_200, 97_920, 9_387),
    ("autzen_utm.pcd", 50, 1_065, 0, 505),
    ("autzen.pts", 10, 10, 0, 7),
    ("autzen_bmx.txt", 1, 103, 0, 103),
    ("extra_fields.ply", 1, 1, 0, 1),
]


@pytest.mark.parametrize(("name", "voxel_size", "rows", "dropped", "voxels"), SCANS)
def test_against_numpy(device, scan_points, name, voxel_size, rows, dropped, voxels):
    points = scan_points(name)
    grid = vx.voxelize(points, voxel_size, device=device)
    assert (len(points), grid.dropped, len(grid)) == (rows, dropped, voxels)
    keys, valid = reference.voxel_keys(points, voxel_size)
    assert_same(grid.inverse >= 0, valid)
    inverse = grid.inverse[valid]
    assert np.array_equal(grid.keys[inverse], keys[valid])
    assert (np.diff(np.maximum.accumulate(inverse), prepend=-1) <= 1).all()  # by first appearance
    assert_same(grid.counts, np.bincount(inverse).astype(np.int32))
    means = np.stack([np.bincount(inverse, axis) / grid.counts for axis in points[valid].T], axis=1)
    tolerance = 32 * np.finfo(points.dtype).eps * np.abs(means).max()
    assert np.abs(grid.centroids - means).max() <= tolerance
