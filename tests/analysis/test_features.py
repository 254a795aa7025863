"""Normals and features against NumPy's eigensolver."""

import numpy as np
import pytest

import reference
import voxlens as vx
from batches.support import clouds, ragged
from reference import assert_same


def plain(points, k, radius):
    """Eigenvalues, normals, counts, and whether each neighbourhood has three distinct points."""
    distances, indices = reference.knn(points, points, k or len(points))
    values, normals = np.full((2, len(points), 3), np.nan)
    counts, distinct = np.zeros((2, len(points)), np.int32)
    for row, (near, far) in enumerate(
        zip(indices, distances > distances.dtype.type(radius), strict=True)
    ):
        around = points[near[(near >= 0) & ~far]].astype(np.float64)
        counts[row], distinct[row] = len(around), len(np.unique(around, axis=0))
        if len(around):
            ascending, vectors = np.linalg.eigh(np.cov((around - points[row]).T, bias=True))
            values[row], normals[row] = ascending[::-1], vectors[:, 0]
    return values, normals, counts, distinct >= 3


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 2e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize(("k", "radius"), [(16, np.inf), (5, 0.9), (50, np.inf), (None, 1.3)])
def test_as_numpy_has_them_at_map_coordinates(device, rng, dtype, error, k, radius):
    points = (rng.random((500, 3)) * [9, 9, 4] + [50_000, 90_000, 300]).astype(dtype)
    points[:40], points[40:45] = points[45:85], np.nan
    found = vx.features(points, k, radius=radius, device=device)
    values, normals, counts, planar = plain(points, k, radius)
    (a, b, c), usable = values.T, values[:, 0] > 0
    assert_same(found["count"], counts)
    assert_same(np.isnan(found["normals"]).any(axis=1), ~planar)
    assert_same(np.isnan(found["verticality"]), ~planar)
    np.testing.assert_allclose(found["eigenvalues"], values, atol=error * np.nanmax(a))
    with np.errstate(invalid="ignore"):
        ratios = {
            "linearity": (a - b) / a,
            "planarity": (b - c) / a,
            "sphericity": c / a,
            "anisotropy": (a - c) / a,
            "surface_variation": c / (a + b + c),
        }
    for name, ratio in ratios.items():
        assert found[name].dtype == dtype
        np.testing.assert_allclose(found[name], np.where(usable, ratio, np.nan), atol=error)
    clear = planar & (ratios["planarity"] > 0.01)
    assert np.abs(np.cross(found["normals"], normals)[clear]).max() < 100 * error
    assert (found["normals"][planar, 2] >= 0).all()
    np.testing.assert_allclose(found["verticality"], 1 - found["normals"][:, 2], atol=error)
    assert_same(vx.normals(points, k, radius=radius, device=device), found["normals"])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("options", [{"k": 9}, {"k": None, "radius": 8}], ids=["k", "radius"])
def test_exact_planes_and_lines(device, dtype, options):
    steps, corner = np.indices((12, 12)).reshape(2, -1).T, [500_000, 4_900_000, 100]
    tolerance = 20 * np.finfo(dtype).eps
    for axes in [[1, 0, 0], [0, 1, 0]], [[0, 1, 0], [0, 0, 1]], [[1, 2, 2], [2, 1, -2]]:
        plane = vx.features((steps @ axes + corner).astype(dtype), **options, device=device)
        normal = np.cross(*axes) / np.linalg.norm(np.cross(*axes))
        assert np.abs(plane["normals"] - normal * (np.sign(normal[2]) or 1)).max() <= tolerance
        assert plane["sphericity"].max() <= tolerance
        line = vx.features((steps[:12] @ axes + corner).astype(dtype), **options, device=device)
        assert line["linearity"].min() >= 1 - tolerance
        assert np.abs(line["normals"] @ axes[1]).max() <= 3 * tolerance
        np.testing.assert_allclose(np.linalg.norm(line["normals"], axis=1), 1, rtol=tolerance)


def test_a_cube_has_no_direction(device):
    corners = np.indices((2, 2, 2)).reshape(3, -1).T
    found = vx.features(corners, 8, device=device)
    np.testing.assert_allclose(found["eigenvalues"], 0.25)
    np.testing.assert_allclose(np.linalg.norm(found["normals"], axis=1), 1)


@pytest.mark.parametrize("options", [{}, {"k": None, "radius": 0.2}], ids=["k", "radius"])
def test_copies_of_one_point_have_no_normal(device, scan_points, options):
    points = scan_points("sweep_source.ply")
    found, copies = vx.features(points, **options, device=device), ~points.any(axis=1)
    assert copies.sum() == 5107
    assert np.isnan(found["normals"][copies]).all() and not found["eigenvalues"][copies].any()
    assert (found["count"][copies] == (5107 if options else 16)).all()


def test_each_cloud_of_a_batch_faces_its_own_viewpoint(device, rng):
    points, splits = ragged(rng)
    eyes = rng.normal(size=(len(splits) - 1, 3)) * 9
    found = vx.normals(points, toward=eyes, splits=splits, device=device)
    parts = [
        vx.normals(p, toward=eye, device=device)
        for p, eye in zip(clouds(points, splits), eyes, strict=True)
    ]
    assert_same(found, np.concatenate(parts))
    facing = (found * (np.repeat(eyes, np.diff(splits), axis=0) - points)).sum(axis=1)
    assert np.nanmin(facing) >= 0


def test_no_points(device):
    assert vx.normals(np.empty((0, 3), np.float32), device=device).shape == (0, 3)
    assert vx.features([], None, radius=1, names="count", device=device)["count"].shape == (0,)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (vx.normals, {"k": 0}, "k is 0"),
        (vx.normals, {"k": 257}, "k is 257"),
        (vx.normals, {"k": None}, "k is None and radius is inf"),
        (vx.normals, {"radius": -1}, "radius is -1"),
        (vx.normals, {"toward": [1, 2]}, "toward is"),
        (vx.normals, {"toward": [1, 2, np.nan]}, "toward is"),
        (vx.normals, {"points": np.zeros((4, 2))}, "points has shape"),
        (vx.features, {"names": ["flatness"]}, "names is 'flatness'.*'planarity'"),
        (vx.outliers, {"k": 256}, "k is 256"),
        (vx.outliers, {"sigmas": np.nan}, "sigmas is nan"),
        (vx.cluster, {"radius": np.nan}, "radius is nan"),
        (vx.cluster, {"radius": 1, "min_points": 0}, "min_points is 0"),
        (vx.thin, {"spacing": 0}, "spacing is 0"),
    ],
)
def test_a_bad_argument_is_named(function, options, message):
    with pytest.raises(ValueError, match=message):
        function(**{"points": np.zeros((4, 3))} | options)
