"""Scales that are left over from before the points were reprojected or scaled."""

import numpy as np
import pytest

import voxlens as vx

pytest.importorskip("laspy")
pyproj = pytest.importorskip("pyproj")


def by_hand(cloud, crs):
    onto = pyproj.Transformer.from_crs(cloud.crs, crs, always_xy=True)
    points = np.column_stack([*onto.transform(cloud["x"], cloud["y"]), cloud["z"]])
    return vx.PointCloud(points, cloud.attributes, crs, metadata=cloud.metadata)


def written(path, cloud, streamed):
    vx.write(path, iter([cloud[:1], cloud[1:9], cloud[9:]]) if streamed else cloud)
    return vx.read(path)


def furthest(first, second):
    return np.abs(first.points - second.points)[:, :2].max()


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("name", ["chablais.laz", "topography.laz", "mvk_thin.las"])
def test_to_degrees_and_back(scan_path, tmp_path, name, streamed):
    cloud = vx.read(scan_path(name))[::20]
    moved = by_hand(cloud, "EPSG:4326")
    degrees = written(tmp_path / "a.laz", moved, streamed)
    assert furthest(degrees, moved) <= (5.1e-9 if streamed else 5.1e-10)
    np.testing.assert_array_equal(degrees["z"], cloud["z"])

    moved = by_hand(degrees, cloud.crs)
    back = written(tmp_path / "b.laz", moved, streamed)
    assert furthest(back, moved) <= 5.1e-5
    assert min(back.metadata["scales"]) >= 1e-6


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("crs", "metres"),
    [("EPSG:4807", 100_000), ("+proj=utm +zone=10 +units=km", 1000), ("EPSG:32610", 1)],
    ids=["grads", "kilometres", "metres"],
)
def test_a_larger_unit_rounds_no_more_than_feet_did(scan_path, tmp_path, crs, metres, streamed):
    moved = by_hand(vx.read(scan_path("autzen_trim.laz"))[::50], crs)
    assert furthest(written(tmp_path / "a.las", moved, streamed), moved) * metres < 0.005 * 0.3048


def test_a_stream_back_in_metres_may_travel(tmp_path):
    metadata = {"scales": [1e-7, 1e-7, 0.01], "offsets": [6, 46, 0]}
    places = [[500_000.123 + 30_000 * step, 5e6, 0] for step in range(3)]
    clouds = (vx.PointCloud([place], crs="EPSG:32632", metadata=metadata) for place in places)
    vx.write(tmp_path / "a.las", clouds)
    np.testing.assert_allclose(vx.read(tmp_path / "a.las").points, places, rtol=0, atol=1e-4)


def test_points_do_not_collapse_where_the_crs_is_not_set(scan_path, tmp_path):
    moved = by_hand(vx.read(scan_path("chablais.laz"))[::20], "EPSG:4326")
    moved.crs = None
    assert furthest(written(tmp_path / "a.las", moved, False), moved) <= 5.1e-7


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("crs", "scale", "offset"), [("EPSG:4326", 1e-5, 8), ("EPSG:32632", 1e-8, 5e5)]
)
def test_points_that_have_not_moved_keep_any_scale(tmp_path, rng, crs, scale, offset, streamed):
    metadata = {"scales": [scale] * 3, "offsets": [offset] * 3}
    cloud = vx.PointCloud(rng.integers(0, 10**5, (20, 3)) * scale + offset, crs=crs)
    cloud.metadata = metadata
    back = written(tmp_path / "a.las", cloud, streamed)
    assert back.metadata | metadata == back.metadata
    np.testing.assert_array_equal(back.points, cloud.points)


def test_a_stream_that_starts_on_a_coarse_lattice_by_chance_is_refused(tmp_path):
    cloud = vx.PointCloud([[6, 46, 0], [6.001, 46, 0]], crs="EPSG:4326", metadata={"scales": 0.01})
    with pytest.raises(ValueError, match=r"finer scale for x.*write a list"):
        vx.write(tmp_path / "a.las", iter([cloud[:1], cloud[1:]]))


def test_a_stream_does_not_round_a_later_cloud_that_is_finer(tmp_path):
    coarse, fine = (vx.PointCloud([[s, 0, 0]], metadata={"scales": s}) for s in (0.01, 0.001))
    with pytest.raises(ValueError, match=r"finer scale for x than the 0\.01.*write a list"):
        vx.write(tmp_path / "a.las", iter([coarse, fine]))
    for clouds in ([fine, coarse], iter([fine, coarse])):
        vx.write(tmp_path / "a.las", clouds)
        assert vx.read(tmp_path / "a.las")["x"].tolist() == [0.001, 0.01]
