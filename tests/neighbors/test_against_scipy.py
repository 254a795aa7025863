"""On real scans. SciPy breaks ties its own way, so distances are what is compared."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import reference
import voxlens as vx

spatial = pytest.importorskip("scipy.spatial")

SCANS = {
    "lone_star.laz": 0.1,
    "sweep_source.ply": 0.25,
    "room_scan1.pcd": 0.05,
    "office1.pcd": 0.02,
}


@pytest.fixture(scope="session", params=SCANS)
def scan(request, scan_points):
    """All its points, some finite ones to ask about, SciPy's tree, and a voxel size."""
    points = scan_points(request.param)
    finite = points[np.isfinite(points).all(axis=1)]
    tree = spatial.KDTree(finite, balanced_tree=False)
    return points, finite[:: len(finite) // 2000], tree, SCANS[request.param]


def test_searches(device, scan):
    points, queries, tree, size = scan
    index = vx.NeighborIndex(points, device=device)
    distances, indices = index.knn(queries, 16)
    assert_allclose(distances, tree.query(queries, 16)[0], rtol=1e-6)
    assert_allclose(
        distances, np.linalg.norm(points[indices] - queries[:, None], axis=2), rtol=1e-6
    )
    assert np.diff(np.sort(indices, axis=1), axis=1).all()

    counts = np.diff(index.radius(queries[::4], size)[2])
    fewest, most = (
        tree.query_ball_point(queries[::4], size * margin, return_length=True)
        for margin in (1 - 1e-6, 1 + 1e-6)
    )
    assert ((fewest <= counts) & (counts <= most)).all()


def test_the_main_job(device, scan):
    points, _, _, size = scan
    grid = vx.voxelize(points, size, device=device)
    coarse = grid.pool(points[:, 2])
    restored = grid.interpolate(coarse)
    assert np.array_equal(np.isnan(restored), grid.inverse < 0)
    rows = np.flatnonzero(grid.inverse >= 0)[::50]
    distances, indices = spatial.KDTree(grid.centroids, balanced_tree=False).query(points[rows], 4)
    expected = (
        reference.blend_weights(distances[:, :3], indices[:, :3], 1) * coarse[indices[:, :3]]
    ).sum(axis=1)
    untied = distances[:, 3] > distances[:, 2] * (1 + 1e-5)
    assert untied.mean() > 0.9
    assert_allclose(restored[rows][untied], expected[untied], rtol=1e-6, atol=1e-6)
