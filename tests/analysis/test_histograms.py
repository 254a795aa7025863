"""FPFH against the paper's formulas, and against Open3D."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import voxlens as vx
from interrupts import is_interrupted
from lidar import moved, rigid


def plain(points, normals, radius, oriented=True):
    usable = np.isfinite(points + normals).all(axis=1)
    distances = cdist(points, points)
    near = (distances > 0) & (distances <= radius) & usable
    own = np.zeros((len(points), 33))
    for i in np.flatnonzero(usable & near.any(axis=1)):
        offsets, n = points[near[i]] - points[i], normals[near[i]]
        u = np.tile(normals[i], (len(n), 1))
        if not oriented:
            u *= -1 if (offsets @ normals[i]).sum() < 0 else 1
            n = n * np.sign(n @ u[0])[:, None]
        d = offsets / distances[i, near[i], None]
        swap = (np.abs(np.vecdot(u, d)) + 1e-6 < np.abs(np.vecdot(n, d)))[:, None]
        u, n, d = np.where(swap, n, u), np.where(swap, u, n), np.where(swap, -d, d)
        v = np.cross(d, u)
        v /= np.linalg.norm(v, axis=1, keepdims=True)
        theta = np.arctan2(np.vecdot(np.cross(u, v), n), np.vecdot(u, n)) / np.pi
        angles = theta, np.vecdot(v, n), np.vecdot(u, d)
        own[i] = np.concatenate([np.histogram(a, 11, (-1, 1))[0] for a in angles]) * 100 / len(n)
    weights = np.divide(1, distances**2, out=np.zeros_like(distances), where=near)
    blended = own + weights @ own / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    return np.where(usable[:, None], blended, np.nan)


def assert_mostly_close(found, expected, share=0.98):
    """An angle on the edge of a bin may round to either side."""
    np.testing.assert_array_equal(np.isnan(found), np.isnan(expected))
    assert np.isclose(found, expected, atol=0.05, equal_nan=True).all(axis=1).mean() >= share


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [1, 20, 700])
def test_as_the_paper_defines_them(device, rng, dtype, count):
    points = (rng.random((count, 3)) * [6, 6, 2] + [5000, 9000, 0]).astype(dtype)
    normals = rng.normal(size=(count, 3))
    if count > 100:
        points[:20], points[40:45], normals[50:55], points[60] = points[20:40], np.nan, 0, 0
    found = vx.fpfh(points, 1, normals=normals, device=device)
    with np.errstate(invalid="ignore"):
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    assert found.dtype == dtype
    assert_mostly_close(found, plain(points.astype(float), normals, 1))


def hills(rng, count):
    x, y = rng.uniform(0, 6, (2, count))
    return np.column_stack([x, y, np.sin(2 * x) * np.cos(1.5 * y)])


def test_without_normals_a_rigid_motion_changes_nothing(device, rng):
    points = hills(rng, 900)
    found = vx.fpfh(points, 1, device=device)
    assert_mostly_close(found, plain(points, vx.normals(points), 1, oriented=False), 0.9)
    elsewhere = moved(points, rigid([2, -1, 0.5], [5e5, 4.9e6, 100]))
    assert_mostly_close(vx.fpfh(elsewhere, 1, device=device), found, 0.9)
    np.testing.assert_allclose(found.reshape(-1, 3, 11).sum(axis=2), 200, rtol=1e-5)
    np.testing.assert_array_equal(vx.fpfh(points, 1, device=device), found)


def test_each_cloud_of_a_batch_is_on_its_own(device, rng):
    points, splits = hills(rng, 700), [0, 400, 400, 700]
    alone = [vx.fpfh(part, 1, device=device) for part in np.split(points, splits[1:-1])]
    found = vx.fpfh(points, 1, splits=splits, device=device)
    np.testing.assert_allclose(found, np.concatenate(alone), atol=1e-3)


def test_as_open3d_has_them_on_a_real_scan(scan_points):
    o3d = pytest.importorskip("open3d")
    points = vx.voxelize(scan_points("office1.pcd").astype(float), 0.08).centroids
    normals = vx.normals(points, None, radius=0.3, toward=[0, 0, 0])
    points, normals = (each[np.isfinite(normals[:, 0])] for each in (points, normals))
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points))
    cloud.normals = o3d.utility.Vector3dVector(normals)
    search = o3d.geometry.KDTreeSearchParamRadius(0.4)
    theirs = o3d.pipelines.registration.compute_fpfh_feature(cloud, search).data.T
    assert_mostly_close(vx.fpfh(points, 0.4, normals=normals), theirs, 0.95)


def test_ctrl_c_ends_a_radius_that_takes_in_the_whole_cloud(rng):
    points = rng.random((300_000, 3), np.float32)
    assert is_interrupted(lambda: vx.fpfh(points, 9, normals=points, device="host"), 0.3)


@pytest.mark.parametrize(
    "options",
    [
        {"radius": 0},
        {"radius": np.inf},
        {"normals": np.eye(3)[:2]},
        {"normals": np.ones((3, 2))},
        {"points": np.ones((3, 2))},
    ],
)
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} (is|has)"):
        vx.fpfh(**{"points": np.eye(3), "radius": 1} | options)
