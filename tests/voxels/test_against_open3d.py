"""On real scans. These are also the translations that docs/coming-from.md gives."""

import numpy as np
import pytest

import voxlens as vx

open3d = pytest.importorskip("open3d")


def assert_same_points(ours, theirs, tolerance):
    assert len(ours) == len(theirs)
    gaps, matches = vx.knn(ours, theirs, 1, device="host")
    assert gaps.max() < tolerance
    assert len(np.unique(matches)) == len(ours)


def test_the_tensor_point_cloud(device, scan_points):
    points = scan_points("sweep_source.ply")
    theirs = open3d.t.geometry.PointCloud(points).voxel_down_sample(0.25).point.positions.numpy()
    assert_same_points(vx.voxel_downsample(points, 0.25, device=device).points, theirs, 1e-4)


def test_the_legacy_point_cloud_starts_half_a_voxel_below_its_bounds(device, scan_points):
    points = scan_points("autzen_trim.laz")
    theirs = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points)).voxel_down_sample(5)
    ours = vx.voxel_downsample(points, 5, origin=points.min(axis=0) - 5 / 2, device=device)
    assert_same_points(ours.points, np.asarray(theirs.points), 1e-6)
