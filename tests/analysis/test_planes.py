"""Planes, against the truth and against their definition."""

import numpy as np
import pytest

import voxlens as vx
from interrupts import is_interrupted
from lidar import moved, rigid
from posed_scans import kitti_sweep


def patches(rng, sizes, clutter=0, side=10):
    """Noisy squares at random poses, each 30 from the last; and the squares' normals."""
    poses = [rigid(rng.normal(size=3), [30 * i, 7 * i * i, 0]) for i in range(len(sizes))]
    squares = [(rng.random((size, 3)) - 0.5) * [side, side, 0.02] for size in sizes]
    points = [moved(square, pose) for square, pose in zip(squares, poses, strict=True)]
    points.append(rng.uniform(-50, 100, (clutter, 3)))
    return np.concatenate(points), np.array(poses)[:, :3, 2]


def distances(points, plane):
    return np.abs(points @ plane[:3] + plane[3])


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 0), (np.float64, [5e5, 4.9e6, 300])])
def test_each_is_the_least_squares_fit_to_the_points_near_it(device, rng, dtype, offset):
    points, normals = patches(rng, [1500, 6000, 3001], clutter=3000)
    points = (points + offset).astype(dtype)
    points[-5:] = np.nan
    found, labels = vx.planes(points, 0.05, 3, device=device)
    assert (found.dtype, labels.dtype) == (np.float64, np.int32) and (found[:, 2] >= 0).all()
    np.testing.assert_allclose(np.abs(np.vecdot(found[:, :3], normals[[1, 2, 0]])), 1, atol=1e-6)
    left = np.ones(len(points), bool)
    for label, plane in enumerate(found):
        np.testing.assert_array_equal(labels == label, left & (distances(points, plane) <= 0.05))
        left &= labels != label
        own = points[labels == label].astype(float)
        normal = np.linalg.svd(own - own.mean(axis=0), full_matrices=False)[2][2]
        assert np.linalg.norm(np.cross(normal, plane[:3])) < 1e-5
        assert distances(own.mean(axis=0), plane) < 1e-4
    assert (labels[left] == -1).all()
    again = vx.planes(points, 0.05, 3, device=device)
    assert (again[0].tobytes(), again[1].tobytes()) == (found.tobytes(), labels.tobytes())


@pytest.mark.parametrize("seed", range(4))
def test_a_plane_of_two_points_in_a_hundred_is_found(rng, seed):
    points, _ = patches(rng, [2000], clutter=98_000)
    assert (vx.planes(points, 0.05, seed=seed)[1][:2000] == 0).all()


def test_too_few_points_leave_rows_of_nan(device):
    square = np.array([[0, 0, 2.0], [1, 0, 2], [0, 1, 2], [1, 1, 2]])
    for points in square[:0], square[:2], square * np.nan, square * [1, 0, 1], np.ones((9, 3)):
        found, labels = vx.planes(points, 0.1, 2, device=device)
        assert found.shape == (2, 4) and np.isnan(found).all() and (labels == -1).all()
    found, labels = vx.planes(square[:3], 0.1, 3, device=device)
    np.testing.assert_allclose(found, [[0, 0, 1, -2], [np.nan] * 4, [np.nan] * 4], atol=1e-12)
    assert not labels.any()


def test_the_road(device, scan_path):
    (plane,), labels = vx.planes(kitti_sweep(scan_path, 0), 0.1, device=device)
    assert plane[2] > 0.999 and plane[3] == pytest.approx(1.75, abs=0.05)  # the lidar's height
    assert (labels == 0).sum() > 59_000


def test_a_plane_is_in_the_clouds_own_units(rng):
    pytest.importorskip("pyproj")
    points = rng.random((500, 3)) * [50, 50, 0]
    points[:, 2] = 0.5 * points[:, 0] + 100 + rng.uniform(-0.3, 0.3, 500)
    cloud = vx.PointCloud(points + np.array([5e5, 49e5, 0]), crs="EPSG:26910+6360")  # z in feet
    (plane,), labels = vx.planes(cloud, 0.12)
    assert not labels.any() and -plane[0] / plane[2] == pytest.approx(0.5, abs=0.01)
    assert (
        np.linalg.norm(plane[:3]) == pytest.approx(1) and distances(cloud.points, plane).max() < 0.3
    )


def test_ctrl_c_ends_a_long_search(rng):
    points = rng.random((300_000, 3))
    assert is_interrupted(lambda: vx.planes(points, 1e-5, 10_000), 0.1)


@pytest.mark.parametrize(
    "options",
    [{"tolerance": 0}, {"count": 0}, {"count": 10**6}, {"seed": -1}, {"points": np.ones((3, 2))}],
)
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} (is|has)"):
        vx.planes(**{"points": np.eye(3), "tolerance": 1} | options)
