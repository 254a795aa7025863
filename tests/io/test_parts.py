"""Describing a file, reading part of it, and writing it in parts."""

import tracemalloc
import warnings

import numpy as np
import pytest

import voxlens as vx

lazrs = pytest.importorskip("lazrs")


def assert_same(found, expected):
    np.testing.assert_array_equal(found.points, expected.points)
    assert found.attributes.keys() == expected.attributes.keys()
    for name, values in expected.attributes.items():
        np.testing.assert_array_equal(found[name], values, strict=True)


@pytest.mark.parametrize("name", ["topography.laz", "office1.pcd", "autzen_bmx.txt"])
def test_info_says_what_reading_finds(scan_path, name):
    found, cloud = vx.info(scan_path(name)), vx.read(scan_path(name))
    low, high = np.nanmin(cloud.points, axis=0), np.nanmax(cloud.points, axis=0)
    assert (found.count, found.crs) == (len(cloud), cloud.crs)
    assert list(found.attributes) == list(cloud.attributes)
    np.testing.assert_allclose(
        [*found.bounds, *found.z_range], [*low[:2], *high[:2], low[2], high[2]]
    )


def test_an_empty_file_has_no_bounds(tmp_path):
    vx.write(tmp_path / "a.laz", np.empty((0, 3)))
    assert (vx.info(tmp_path / "a.laz").count, vx.info(tmp_path / "a.laz").bounds) == (0, None)


@pytest.mark.parametrize("name", ["lone_star.laz", "topography.laz", "room_scan1.pcd"])
def test_bounds_keep_the_rows_within_them_and_on_their_edge(scan_path, name):
    cloud = vx.read(scan_path(name))
    low, high = np.quantile(cloud.points[:, :2], [0.3, 0.6], axis=0, method="lower")
    inside = ((cloud.points[:, :2] >= low) & (cloud.points[:, :2] <= high)).all(axis=1)
    assert_same(vx.read(scan_path(name), bounds=(*low, *high)), cloud[inside])
    chunks = vx.read_chunks(scan_path(name), 30_000, bounds=(*low, *high))
    assert_same(vx.concatenate(chunks), cloud[inside])
    assert_same(vx.read(scan_path(name), bounds=(-9e9, -9e9, -8e9, -8e9)), cloud[:0])


def test_copc_decodes_only_the_chunks_that_the_bounds_meet(scan_path, monkeypatch):
    path, sizes, decode = scan_path("lone_star.laz"), [], lazrs.decompress_points_with_chunk_table
    monkeypatch.setattr(
        lazrs,
        "decompress_points_with_chunk_table",
        lambda data, *rest: (sizes.append(len(data)), decode(data, *rest)),
    )
    x, y, *_ = vx.info(path).bounds
    assert len(vx.read(path, bounds=(x, y, x + 9, y + 9)))
    assert 0 < sum(sizes) < path.stat().st_size / 2


@pytest.mark.parametrize("bounds", [(0, 1, 2), (5, 0, 1, 1), (0, 0, np.nan, 1), "0011"])
def test_bad_bounds_are_named(scan_path, bounds):
    with pytest.raises(ValueError, match="xmin, ymin, xmax, ymax"):
        vx.read_chunks(scan_path("topography.laz"), bounds=bounds)


@pytest.mark.parametrize("suffix", ["las", "laz", "ply", "pcd", "csv", "npz"])
def test_a_stream_gives_the_file_that_the_whole_cloud_gives(scan_path, tmp_path, suffix):
    cloud = vx.read(scan_path("extrabytes.las"))
    warnings.simplefilter("ignore")  # of what the format cannot hold
    vx.write(whole := tmp_path / f"a.{suffix}", cloud)
    for container in (iter, list):
        vx.write(parts := tmp_path / f"b.{suffix}", container([cloud[:0], cloud[:9], cloud[9:]]))
        assert_same(vx.read(parts), vx.read(whole))
        assert vx.info(parts) == vx.info(whole)


@pytest.mark.parametrize("suffix", ["laz", "ply", "npz"])
def test_a_stream_holds_few_clouds_at_a_time_and_may_travel(tmp_path, rng, suffix):
    points = rng.random((5000, 3))
    vx.write(path := tmp_path / f"a.{suffix}", points)  # loads the writer
    tracemalloc.start()
    vx.write(path, (vx.PointCloud(points + 1000 * step) for step in range(60)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * points.nbytes
    np.testing.assert_allclose(vx.read(path).points[-5000:], points + 59_000, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("suffix", "points", "attributes", "cause"),
    [
        ("laz", [[1e7, 0, 0]], {}, "too far away"),
        ("laz", [[0, 0, 0]], {"classification": [300]}, "do not fit the point format"),
        ("laz", [[0, 0, 0]], {"colors": [[200.0, 0, 0]]}, "colours of another range"),
        ("ply", [[0, 0, 0]], {"classification": [2**40]}, "other types"),
        ("csv", [[0, 0, 0]], {"more": [1]}, "cloud 1 differs.*'more'"),
    ],
)
def test_a_later_cloud_that_does_not_fit_leaves_no_file(
    tmp_path, suffix, points, attributes, cause
):
    first = vx.PointCloud([[0, 0, 0]], {"classification": [2], "colors": [[0.5, 0, 0]]})
    later = vx.PointCloud(points, first.attributes | attributes)
    with pytest.raises(ValueError, match=cause):
        vx.write(tmp_path / f"a.{suffix}", iter([first, later]))
    assert list(tmp_path.iterdir()) == []


def test_a_stream_to_npz_widens_floats_and_text_as_concatenate_does(tmp_path):
    first = vx.PointCloud(np.ones((2, 3), "f4"), {"name": ["a", "b"], "size": np.ones(2, "f4")})
    later = vx.PointCloud([[0.1, 0, 0]], {"size": [0.1], "name": ["longer"]})
    vx.write(tmp_path / "a.npz", iter([first, later]))
    vx.write(tmp_path / "b.npz", [first, later])
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()


def test_a_missing_input_of_a_stream_is_not_blamed_on_the_output(scan_path, tmp_path):
    clouds = map(vx.read, [scan_path("extrabytes.las"), tmp_path / "absent.las"])
    with pytest.raises(FileNotFoundError, match="absent"):
        vx.write(tmp_path / "a.las", clouds)


def test_concatenate_keeps_the_finest_scales_and_refuses_another_crs():
    a, b = (vx.PointCloud([[s, 0, 0]], metadata={"scales": [s] * 3}) for s in (0.01, 0.001))
    assert vx.concatenate([a, b]).metadata["scales"] == [0.001] * 3
    b.crs = "EPSG:32633"
    with pytest.raises(ValueError, match="cloud 1 differs from cloud 0: its CRS"):
        vx.concatenate([a, b])
    with pytest.raises(ValueError, match="no clouds"):
        vx.concatenate([])


def test_coordinates_go_by_name_unless_an_attribute_has_it():
    cloud = vx.PointCloud([[1, 2, 3]], {"y": [9]})
    assert [cloud[name][0] for name in "xyZ"] == [1, 9, 3]
    with pytest.raises(ValueError, match="read-only"):
        cloud["z"] += 1
    with pytest.raises(KeyError):
        vx.PointCloud([[1, 2]])["z"]
