import warnings

import numpy as np
import pytest

from voxlens.io import declared_count, read, read_chunks, write

laspy = pytest.importorskip("laspy")

# name: points, dtype, voxel size, voxels, attributes, non-finite rows
SCANS = {
    "lone_star.laz": (518_862, "f8", 0.1, 174_980, 15, 0),
    "autzen_trim.laz": (110_000, "f8", 5, 25_968, 14, 0),
    "nebraska_1_4.las": (25_408, "f8", 1, 9_058, 15, 0),
    "extrabytes.las": (1_065, "f8", 100, 787, 19, 0),
    "sweep_source.ply": (69_792, "f4", 0.25, 6_167, 1, 0),
    "sweep_target.pcd": (69_088, "f4", 0.25, 6_147, 1, 0),
    "room_scan1.pcd": (112_586, "f4", 0.05, 27_906, 0, 0),
    "office1.pcd": (307_200, "f4", 0.02, 67_102, 1, 52_744),
    "table_mug.pcd": (307_200, "f4", 0.01, 9_387, 2, 97_920),
    "autzen_utm.pcd": (1_065, "f8", 50, 505, 11, 0),
    "autzen.pts": (10, "f8", 10, 7, 2, 0),
    "autzen_bmx.txt": (103, "f8", 1, 103, 23, 0),
    "extra_fields.ply": (1, "f4", 1, 1, 4, 0),
}
LAS = [name for name in SCANS if ".la" in name]


@pytest.mark.parametrize("name", SCANS)
def test_counts_whole_and_in_chunks(scan_path, name):
    points, dtype, size, voxels, attributes, holes = SCANS[name]
    cloud = read(scan_path(name))
    assert (len(cloud), cloud.points.dtype, len(cloud.attributes)) == (points, dtype, attributes)
    assert declared_count(scan_path(name)) == (None if name[-3:] in ("pts", "txt") else points)
    finite = cloud.points[np.isfinite(cloud.points).all(axis=1)]
    assert points - len(finite) == holes
    keys = np.floor(finite / finite.dtype.type(size)).astype(np.int64)
    keys -= keys.min(axis=0)
    assert len(np.unique(np.ravel_multi_index(keys.T, keys.max(axis=0) + 1))) == voxels

    chunks = list(read_chunks(scan_path(name), points // 3 + 1))
    np.testing.assert_array_equal(np.concatenate([c.points for c in chunks]), cloud.points)
    for key, values in cloud.attributes.items():
        np.testing.assert_array_equal(np.concatenate([c[key] for c in chunks]), values, strict=True)
    assert all((c.crs, c.metadata) == (cloud.crs, cloud.metadata) for c in chunks)


@pytest.mark.parametrize("name", LAS)
def test_las_agrees_with_laspy(scan_path, name):
    cloud, las = read(scan_path(name)), laspy.read(scan_path(name))
    np.testing.assert_array_equal(cloud.points, las.xyz)
    for dimension in list(las.point_format.standard_dimension_names)[3:]:
        channel = {"red": 0, "green": 1, "blue": 2}.get(dimension)
        ours = cloud[dimension] if channel is None else cloud["colors"][:, channel]
        np.testing.assert_array_equal(ours, np.asarray(las[dimension]), strict=True)
    assert las.header.parse_crs() == cloud.crs


def test_extra_dimensions_that_clash_get_a_prefix(scan_path):
    cloud, las = read(scan_path("extrabytes.las")), laspy.read(scan_path("extrabytes.las"))
    for ours, theirs in [("extra_colors", "Colors"), ("extra_intensity", "Intensity")]:
        np.testing.assert_array_equal(cloud[ours], las[theirs], strict=True)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("name", LAS)
def test_las_is_written_as_it_was_read(scan_path, tmp_path, name, suffix):
    cloud, original = read(scan_path(name))[::7], laspy.read(scan_path(name))
    write(tmp_path / "stop.npz", cloud)
    write(tmp_path / f"copy{suffix}", read(tmp_path / "stop.npz"))
    copy = laspy.read(tmp_path / f"copy{suffix}")
    np.testing.assert_array_equal(copy.points.array, original.points.array[::7], strict=True)
    assert copy.header.parse_crs() == original.header.parse_crs()
    assert read(tmp_path / f"copy{suffix}").metadata == cloud.metadata
    assert not copy.header.vlrs.get_by_id("copc")


@pytest.mark.parametrize("name", ["office1.pcd", "table_mug.pcd"])
def test_packed_colors_agree_with_open3d(scan_path, name):
    open3d = pytest.importorskip("open3d")
    theirs = open3d.t.io.read_point_cloud(str(scan_path(name))).point.colors.numpy()
    np.testing.assert_array_equal(read(scan_path(name))["colors"], theirs, strict=True)


def test_names_are_the_same_in_every_format(scan_path):
    assert list(read(scan_path("sweep_source.ply")).attributes) == ["intensity"]
    assert {"intensity", "classification", "colors"} < set(
        read(scan_path("autzen_utm.pcd")).attributes
    )
    assert read(scan_path("autzen_bmx.txt"))["normals"][0].tolist() == [0.082, -0.621, 0.78]
    assert read(scan_path("extra_fields.ply"))["colors"].tolist() == [[63, 200, 64]]
    pts = read(scan_path("autzen.pts"))
    assert pts.points[0].tolist() == [636110.300003, 849345.050003, 512.139999]
    assert (pts["intensity"][0], pts["colors"][0].tolist()) == (-1613, [52, 70, 64])


@pytest.mark.parametrize("name", [name for name in SCANS if SCANS[name][0] > 1])
def test_a_scan_cut_in_half_is_refused(scan_path, saved, name):
    data = scan_path(name).read_bytes()
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match=name):
        read(saved(name, data[: len(data) // 2]))
