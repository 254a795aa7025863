"""On real scans, the answers of Open3D, jakteristics, scikit-learn and PDAL."""

import json
import shutil
import subprocess

import numpy as np
import pytest

import voxlens as vx
from caching import cached_by_value

SCANS = {"autzen_trim.laz": 8.0, "sweep_target.pcd": 0.3, "table_mug.pcd": 0.006}


@pytest.fixture(scope="module", params=SCANS)
def scan(request, scan_points):
    """Some finite points, in float64, and a radius that suits them."""
    points = scan_points(request.param)
    points = points[np.isfinite(points).all(axis=1) & points.any(axis=1)]
    return points[:20_000].astype(np.float64), SCANS[request.param]


def test_normals(device, scan):
    o3d, points = pytest.importorskip("open3d"), scan[0]
    # Open3D sums squares of the coordinates themselves, so it needs them near zero.
    theirs = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points - points.mean(axis=0)))
    theirs.estimate_normals(o3d.geometry.KDTreeSearchParamKNN(16), fast_normal_computation=False)
    ours, distances = vx.features(points, 16, device=device), vx.knn(points, points, 17)[0]
    clear = (ours["planarity"] > 1e-3) & (distances[:, 16] > distances[:, 15] * (1 + 1e-9))
    assert clear.mean() > 0.8
    assert np.abs(np.cross(ours["normals"], theirs.normals)[clear]).max() < 1e-4


@cached_by_value
def jakteristics_features(points, radius, names):
    return pytest.importorskip("jakteristics").compute_features(points, radius, feature_names=names)


def test_features(device, scan):
    points, radius = scan
    names = [
        "linearity",
        "planarity",
        "sphericity",
        "anisotropy",
        "surface_variation",
        "verticality",
    ]
    theirs = jakteristics_features(points, radius, [*names, "number_of_neighbors"])
    ours = vx.features(points, None, radius=radius, device=device)
    # It takes the radius as float32, so a point on the very border may differ.
    clear = (ours["count"] == theirs[:, -1]) & (ours["planarity"] > 1e-3)
    assert (ours["count"] == theirs[:, -1]).mean() > 0.999 and clear.mean() > 0.5
    for name, column in zip(names, theirs.T, strict=False):
        np.testing.assert_allclose(ours[name][clear], column[clear], atol=1e-5)


@cached_by_value
def fitted_dbscan(points, radius):
    return pytest.importorskip("sklearn.cluster").DBSCAN(radius, min_samples=10).fit(points)


def test_clusters(device, scan):
    points, radius = scan
    theirs = fitted_dbscan(points, radius)
    ours, cores = vx.cluster(points, radius, 10, device=device), theirs.core_sample_indices_
    assert ours.max() > 1
    # A border point between two clusters goes to the first there, and to the nearest here.
    np.testing.assert_array_equal(ours[cores], theirs.labels_[cores])
    np.testing.assert_array_equal(ours < 0, theirs.labels_ < 0)


@pytest.mark.skipif(not shutil.which("pdal"), reason="pdal is not on PATH")
def test_outliers(device, scan, tmp_path):
    points, given, flagged = scan[0], tmp_path / "in.csv", tmp_path / "out.csv"
    np.savetxt(given, points, "%.17g", ",", header="X,Y,Z", comments="")
    stages = [
        str(given),
        {"type": "filters.outlier", "mean_k": 8, "multiplier": 2},
        {
            "type": "writers.text",
            "filename": str(flagged),
            "order": "Classification",
            "keep_unspecified": False,
        },
    ]
    subprocess.run(["pdal", "pipeline", "--stdin"], input=json.dumps(stages), text=True, check=True)
    theirs = np.loadtxt(flagged, skiprows=1) == 7
    assert theirs.any()
    np.testing.assert_array_equal(vx.outliers(points, device=device), theirs)
