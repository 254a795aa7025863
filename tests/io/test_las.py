import struct
import subprocess
import sys

import numpy as np
import pytest

from voxlens.cloud import PointCloud
from voxlens.io import read, write

laspy = pytest.importorskip("laspy")
pyproj = pytest.importorskip("pyproj")


def random_las(point_format, version="1.4", extra=(), count=40):
    header = laspy.LasHeader(point_format=point_format, version=version)
    header.add_extra_dims(list(extra))
    records = laspy.PackedPointRecord.zeros(count, header.point_format)
    random = np.random.default_rng(point_format)
    for name in records.array.dtype.names:
        records.array[name] = random.integers(0, 127, records.array[name].shape)
    return laspy.LasData(header, records)


@pytest.mark.parametrize("point_format", range(11))
def test_every_point_format_round_trips(tmp_path, point_format):
    las = random_las(point_format, "1.2" if point_format < 4 else "1.4")
    if point_format >= 9:
        las.write(tmp_path / "a.las")
        with pytest.raises(ValueError, match="several scanner channels"):
            write(tmp_path / "b.laz", read(tmp_path / "a.las"))
        las.scanner_channel[:] = 1
    las.write(tmp_path / "a.las")
    write(tmp_path / "b.laz", read(tmp_path / "a.las"))
    copy = laspy.read(tmp_path / "b.laz")
    assert copy.header.version == las.header.version
    np.testing.assert_array_equal(copy.points.array, las.points.array, strict=True)
    np.testing.assert_array_equal(read(tmp_path / "b.laz").points, las.xyz)


def test_scaled_extra_dimensions_and_records_round_trip(tmp_path):
    scaled = laspy.ExtraBytesParams("Echo Width", "i2", "ns", [5.0], [0.1], no_data=[-1])
    normals = [laspy.ExtraBytesParams(f"Normal{axis}", "f4") for axis in "XYZ"]
    las = random_las(6, extra=[scaled, *normals])
    las.vlrs.append(laspy.VLR("vendor", 7, "small", b"abc"))
    las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("vendor", 8, "large", b"x" * 70_000)])
    las.header.global_encoding.gps_time_type = laspy.header.GpsTimeType.STANDARD
    las.write(tmp_path / "a.laz")
    cloud = read(tmp_path / "a.laz")
    np.testing.assert_array_equal(cloud["echo width"], las.points.array["Echo Width"] * 0.1 + 5)
    assert cloud["normals"].shape == (40, 3)

    write(tmp_path / "b.las", cloud)
    copy = laspy.read(tmp_path / "b.las")
    np.testing.assert_array_equal(copy.points.array, las.points.array, strict=True)
    assert copy.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs[0].no_data == [-1]
    assert copy.vlrs.get_by_id("vendor")[0].record_data == b"abc"
    assert len(copy.evlrs[0].record_data) == 70_000
    assert copy.header.global_encoding.gps_time_type == laspy.header.GpsTimeType.STANDARD

    cloud["echo width"] *= 1e6  # beyond int16, so it must not wrap
    write(tmp_path / "c.las", cloud)
    np.testing.assert_array_equal(read(tmp_path / "c.las")["echo width"], cloud["echo width"])


@pytest.mark.parametrize(("span", "scale"), [(0, 1e-6), (4200, 1e-6), (4400, 1e-5), (4e6, 1e-3)])
def test_the_finest_scale_that_fits(tmp_path, span, scale):
    points = np.array([[0, 0, 0], [span] * 3]) + 4_900_000.1234567
    write(tmp_path / "a.las", points)
    assert laspy.read(tmp_path / "a.las").header.scales.tolist() == [scale] * 3
    np.testing.assert_allclose(read(tmp_path / "a.las").points, points, rtol=0, atol=scale / 2)


def test_moved_points_keep_their_scale_or_warn(tmp_path):
    metadata = {"scales": [0.001] * 3, "offsets": [0.0] * 3}
    write(tmp_path / "a.las", PointCloud([[9e6 + 0.001, 0, 0]], metadata=metadata))
    assert read(tmp_path / "a.las").points[0, 0] == pytest.approx(9e6 + 0.001, abs=1e-8)
    with pytest.warns(UserWarning, match="x more finely than 0.01"):
        write(tmp_path / "a.las", PointCloud([[9e6, 0, 0], [0, 0, 0]], metadata=metadata))


@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_non_finite_points_are_refused(tmp_path, bad):
    with pytest.raises(ValueError, match=r"a\.las: points\[1\].*finite"):
        write(tmp_path / "a.las", [[0, 0, 0], [1, bad, 1]])
    assert not list(tmp_path.iterdir())


def test_values_that_do_not_fit_their_field_become_extra_dimensions(tmp_path):
    attributes = {"intensity": [0.25], "classification": [200], "colors": np.uint8([[0, 1, 255]])}
    cloud = PointCloud([[0, 0, 0]], attributes, metadata={"version": "1.2", "point_format": 1})
    with pytest.warns(UserWarning, match="extra_intensity.*extra_classification"):
        write(tmp_path / "a.las", cloud)
    back = read(tmp_path / "a.las")
    assert (back["extra_intensity"][0], back["extra_classification"][0]) == (0.25, 200)
    assert (back.metadata["point_format"], back["colors"].tolist()) == (3, [[0, 257, 65535]])


def geo_keys_file(path, keys):
    las = random_las(1, "1.2")
    entries = [1, 1, 0, len(keys), *(n for key, value in keys.items() for n in (key, 0, 1, value))]
    las.vlrs.append(
        laspy.VLR("LASF_Projection", 34735, "", struct.pack(f"<{len(entries)}H", *entries))
    )
    las.write(path)
    return path


def test_geotiff_keys_become_wkt_and_a_new_crs_replaces_them(tmp_path):
    cloud = read(geo_keys_file(tmp_path / "a.las", {1024: 1, 3072: 32633, 3076: 9001, 4096: 5703}))
    assert [part.to_epsg() for part in pyproj.CRS(cloud.crs).sub_crs_list] == [32633, 5703]
    write(tmp_path / "b.las", cloud)
    assert read(tmp_path / "b.las").metadata == cloud.metadata
    for crs, code in [(pyproj.CRS(2056), 2056), ("EPSG:25832", 25832)]:
        cloud.crs = crs
        write(tmp_path / "b.las", cloud)
        assert laspy.read(tmp_path / "b.las").header.parse_crs(prefer_wkt=False).to_epsg() == code
    cloud.crs = None
    write(tmp_path / "b.las", cloud)
    assert read(tmp_path / "b.las").crs is None


@pytest.mark.parametrize("keys", [{3072: 32767, 2048: 4269}, {3072: 32633, 3076: 9002}])
def test_a_custom_projection_is_not_mistaken_for_an_epsg_one(tmp_path, keys):
    with pytest.warns(UserWarning, match="match no EPSG"):
        cloud = read(geo_keys_file(tmp_path / "a.las", keys))
    assert cloud.crs is None
    write(tmp_path / "b.las", cloud)
    assert laspy.read(tmp_path / "b.las").vlrs.get("GeoKeyDirectoryVlr")


def test_laz_works_in_a_forked_child(tmp_path):
    code = """
import os, signal, numpy as np
from voxlens.io import read, write
points = np.arange(360_000).reshape(-1, 3) / 8
write("a.laz", points)
read("a.laz")
if child := os.fork():
    raise SystemExit(os.waitpid(child, 0)[1] != 0)
signal.alarm(20)
write("b.laz", read("a.laz"))
os._exit(not np.allclose(read("b.laz").points, points))
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
