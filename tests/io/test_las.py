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
    attributes = {"intensity": [0.25], "classification": [300], "colors": np.uint8([[0, 1, 255]])}
    cloud = PointCloud([[0, 0, 0]], attributes, metadata={"version": "1.2", "point_format": 1})
    with pytest.warns(UserWarning, match="extra_intensity.*extra_classification"):
        write(tmp_path / "a.las", cloud)
    back = read(tmp_path / "a.las")
    assert (back["extra_intensity"][0], back["extra_classification"][0]) == (0.25, 300)
    assert (back.metadata["point_format"], back["colors"].tolist()) == (3, [[0, 257, 65535]])


def geo_keys_file(path, keys, wkt=None, wkt_bit=False):
    las = random_las(1, "1.4" if wkt else "1.2")
    if wkt:
        las.vlrs.append(laspy.VLR("LASF_Projection", 2112, "", wkt.encode()))
    las.header.global_encoding.wkt = wkt_bit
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


def test_a_custom_projection_is_not_mistaken_for_its_geodetic_base(tmp_path):
    with pytest.warns(UserWarning, match="match no EPSG"):
        cloud = read(geo_keys_file(tmp_path / "a.las", {3072: 32767, 2048: 4269}))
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


def wkt_of(path):
    [record] = laspy.read(path).vlrs.get("WktCoordinateSystemVlr")
    return record.string


@pytest.mark.parametrize(
    "change", [{"classification": 64}, {"return_number": 9}, {"number_of_returns": 15}, {}]
)
def test_a_newer_point_format_keeps_classes_crs_and_angles(scan_path, tmp_path, change):
    cloud = read(scan_path("topography.laz"))[::20]
    for name, value in change.items():
        cloud[name][0] = value
    if not change:
        cloud.metadata.update(version="1.4", point_format=6)
    write(tmp_path / "a.laz", cloud)
    las = laspy.read(tmp_path / "a.laz")
    assert (str(las.header.version), las.point_format.id) == ("1.4", 6)
    assert las.header.global_encoding.wkt and not las.vlrs.get("GeoKeyDirectoryVlr")
    assert wkt_of(tmp_path / "a.laz").startswith("PROJCS[")
    assert las.header.parse_crs().to_epsg() == 2949
    assert cloud["scan_angle_rank"].any() and not list(las.point_format.extra_dimensions)
    np.testing.assert_allclose(las.scan_angle * 0.006, cloud["scan_angle_rank"], atol=0.003)
    for name in cloud.attributes.keys() - {"scan_angle_rank"}:
        np.testing.assert_array_equal(np.asarray(las[name]), cloud[name])


@pytest.mark.parametrize(("old", "new"), [(0, 6), (2, 7), (3, 7), (4, 9), (5, 10)])
def test_each_old_format_grows_into_one_with_its_fields(tmp_path, old, new):
    random_las(old).write(tmp_path / "a.las")
    cloud = read(tmp_path / "a.las")
    cloud["classification"][0] = 255
    write(tmp_path / "b.las", cloud)
    back = read(tmp_path / "b.las")
    assert (back.metadata["point_format"], back.metadata["extra_dimensions"]) == (new, {})
    for name in cloud.attributes.keys() - {"scan_angle_rank"}:
        np.testing.assert_array_equal(back[name], cloud[name])


def test_an_older_point_format_gets_whole_degrees(tmp_path):
    metadata = {"version": "1.2", "point_format": 1}
    angles = np.int16([-2550, 5000])
    write(tmp_path / "a.las", PointCloud(np.eye(2, 3), {"scan_angle": angles}, metadata=metadata))
    back = read(tmp_path / "a.las")
    assert (back["scan_angle_rank"].tolist(), back["scan_angle"].tolist()) == ([-15, 30], [*angles])


def test_keys_that_a_newer_format_cannot_declare_warn(tmp_path):
    with pytest.warns(UserWarning, match="match no EPSG"):
        cloud = read(geo_keys_file(tmp_path / "a.las", {3072: 32767}))
    cloud["classification"][0] = 64
    with pytest.warns(UserWarning, match="GeoTIFF keys.*set cloud.crs"):
        write(tmp_path / "b.las", cloud)


@pytest.mark.parametrize(
    ("crs", "start"),
    [("EPSG:2056", "PROJCS["), ("EPSG:4326", "GEOGCS["), ("EPSG:32633+5703", "COMPD_CS[")],
)
def test_a_crs_is_written_as_wkt1(tmp_path, crs, start):
    write(tmp_path / "a.las", PointCloud([[1, 2, 3]], crs=pyproj.CRS(crs)))
    assert wkt_of(tmp_path / "a.las").startswith(start)
    assert pyproj.CRS(read(tmp_path / "a.las").crs).equals(crs, ignore_axis_order=True)


def test_a_crs_without_a_wkt1_form_warns_and_survives(tmp_path):
    with pytest.warns(UserWarning, match="written as WKT2"):
        write(tmp_path / "a.las", PointCloud([[1, 2, 3]], crs="EPSG:4979"))
    assert pyproj.CRS(read(tmp_path / "a.las").crs).to_epsg() == 4979


@pytest.mark.parametrize(
    ("key", "wkt_bit", "code"), [(32633, False, 32633), (32633, True, 2056), (32767, False, 2056)]
)
def test_the_wkt_bit_decides_between_two_records(tmp_path, key, wkt_bit, code):
    wkt = pyproj.CRS(2056).to_wkt("WKT1_GDAL")
    cloud = read(geo_keys_file(tmp_path / "a.las", {3072: key}, wkt, wkt_bit))
    assert pyproj.CRS(cloud.crs).to_epsg() == code
    for point_format in (1, 6):
        cloud.metadata["point_format"] = point_format
        write(tmp_path / "b.las", cloud)
        assert pyproj.CRS(read(tmp_path / "b.las").crs).to_epsg() == code


def test_degrees_get_finer_scales(tmp_path):
    points = np.array([[8.123456789, 47.987654321, 400.5], [8.13, 47.99, 410]])
    cloud = PointCloud(points, crs=pyproj.CRS(4326))
    write(tmp_path / "a.las", cloud)
    assert laspy.read(tmp_path / "a.las").header.scales.tolist() == [1e-9, 1e-9, 1e-6]
    np.testing.assert_allclose(read(tmp_path / "a.las").points, points, rtol=0, atol=1e-9)
    cloud.metadata["scales"] = [0.01] * 3
    write(tmp_path / "a.las", cloud)
    assert laspy.read(tmp_path / "a.las").header.scales.tolist() == [1e-9, 1e-9, 0.01]


def test_names_are_stored_as_spelled(tmp_path):
    attributes = {"HeightAboveGround": [1.5], "Classification": [2], "Pair": [[1, 2]]}
    write(tmp_path / "a.las", PointCloud([[0, 0, 0]], attributes))
    cloud = read(tmp_path / "a.las")
    assert (cloud["heightaboveground"][0], cloud["classification"][0]) == (1.5, 2)
    write(tmp_path / "b.las", cloud)
    for name in ("a.las", "b.las"):
        names = laspy.read(tmp_path / name).point_format.extra_dimension_names
        assert list(names) == ["HeightAboveGround", "Pair[0]", "Pair[1]"]


@pytest.mark.parametrize(
    "names",
    [
        "ReturnNumber,NumberOfReturns,GpsTime,PointSourceId,ScanAngleRank,Infrared,Red,Green,Blue",
        "Return Number,Number Of Returns,Gps Time,Point Source ID,Scan Angle,NIR,red,green,blue",
    ],
)
def test_standard_fields_are_filled_under_any_spelling(tmp_path, names):
    values = [[2], [3], [4.5], [6], [-12.0], [8], *np.uint16([[300], [400], [500]])]
    cloud = PointCloud([[0, 0, 0]], dict(zip(names.split(","), values, strict=True)))
    for written in (cloud, iter([cloud, cloud])):
        write(tmp_path / "a.las", written)
        las = laspy.read(tmp_path / "a.las")
        fields = "return_number number_of_returns gps_time point_source_id scan_angle nir red blue"
        assert [las[name][-1] for name in fields.split()] == [2, 3, 4.5, 6, -2000, 8, 300, 500]
        assert not list(las.point_format.extra_dimensions)


def test_an_extra_dimension_that_spells_a_standard_field_stays_one(tmp_path):
    las = random_las(0, extra=[laspy.ExtraBytesParams("GpsTime", "f4")])
    las.write(tmp_path / "a.las")
    write(tmp_path / "b.las", read(tmp_path / "a.las"))
    copy = laspy.read(tmp_path / "b.las")
    np.testing.assert_array_equal(copy.points.array, las.points.array, strict=True)


@pytest.mark.parametrize(
    ("values", "standard"), [([0, 0.25, 1], [0, 16384, 65535]), ([0.25, 7.75, np.nan], [0, 8, 0])]
)
def test_fractional_intensities_fill_their_field_and_are_kept_exactly(tmp_path, values, standard):
    with pytest.warns(UserWarning, match="extra_intensity"):
        write(tmp_path / "a.las", PointCloud(np.eye(3), {"intensity": values}))
    back = read(tmp_path / "a.las")
    assert back["intensity"].tolist() == standard
    np.testing.assert_array_equal(back["extra_intensity"], values)


@pytest.mark.parametrize("colors", ["102,211,248", "102.0,211.0,248.0"])
def test_colors_up_to_255_span_16_bits(saved, tmp_path, colors):
    pytest.importorskip("pyarrow")
    cloud = read(saved("a.csv", f"x,y,z,r,g,b\n1,2,3,{colors}\n"))
    write(tmp_path / "a.las", cloud)
    assert read(tmp_path / "a.las")["colors"].tolist() == [[102 * 257, 211 * 257, 248 * 257]]
    cloud["colors"] = cloud["colors"] + 0.25
    with pytest.warns(UserWarning, match="'colors' from 0 to 255"):
        write(tmp_path / "a.las", cloud)
    assert read(tmp_path / "a.las")["colors"][0, 0] == round(102.25 * 257)


@pytest.mark.parametrize(
    ("dtype", "scale", "no_data"),
    [("i2", None, -9999), ("i2", 0.1, -9999), ("f4", 0.5, -1), ("f8", None, sys.float_info.max)],
)
@pytest.mark.parametrize("value", [10, 10.03125, 1e7])
def test_no_data_stays_declared_whatever_the_values_become(tmp_path, dtype, scale, no_data, value):
    scaling = {"scales": [scale], "offsets": [0.0]} if scale else {}
    las = random_las(6, extra=[laspy.ExtraBytesParams("Echo", dtype, no_data=[no_data], **scaling)])
    las.points.array["Echo"][0] = no_data
    las.write(tmp_path / "a.las")
    cloud = read(tmp_path / "a.las")
    assert cloud.metadata["extra_dimensions"]["echo"][0]["no_data"] == [no_data]
    cloud["echo"] = np.r_[cloud["echo"][0], np.full(39, float(value))]
    write(tmp_path / "b.las", cloud)
    copy = laspy.read(tmp_path / "b.las")
    [declared] = copy.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
    assert (copy.points.array["Echo"] == declared.no_data).tolist() == [True] + [False] * 39
    assert np.asarray(copy["Echo"])[1] == pytest.approx(value, abs=(scale or 0) / 2)


def test_nan_in_an_integer_dimension_becomes_its_no_data(tmp_path):
    extra = laspy.ExtraBytesParams("Echo", "i2", no_data=[-9999])
    random_las(6, extra=[extra], count=2).write(tmp_path / "a.las")
    cloud = read(tmp_path / "a.las")
    cloud["echo"] = [np.nan, 7]
    write(tmp_path / "b.las", cloud)
    echo = read(tmp_path / "b.las")["echo"]
    np.testing.assert_array_equal(echo, np.int16([-9999, 7]), strict=True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and timers")
def test_a_full_disk_and_ctrl_c_keep_their_errors_in_laz(tmp_path):
    code = """
import errno, os, resource, signal, time, numpy as np, pytest
from voxlens.io import write
points = np.random.default_rng(0).random((120_000, 3))
write("a.laz", points)
start = time.perf_counter()
write("a.laz", points)
duration, whole = time.perf_counter() - start, os.path.getsize("a.laz")
signal.signal(signal.SIGALRM, signal.default_int_handler)
for share in np.linspace(0.05, 1, 20):
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, share * duration)
        write("a.laz", points)
        time.sleep(10)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
with pytest.raises(OSError, match="a.laz") as caught:
    write("a.laz", points)
assert caught.value.errno == errno.EFBIG and os.path.getsize("a.laz") == whole
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
