"""GeoTIFF keys that are more than an EPSG code."""

import struct
import subprocess
import sys

import numpy as np
import pytest

import voxlens as vx
from landscapes import kappa
from voxlens.cloud import axis_units

laspy = pytest.importorskip("laspy")
pyproj = pytest.importorskip("pyproj")


@pytest.fixture(params=["with rasterio", "without rasterio"])
def has_gdal(request, monkeypatch):
    from voxlens.io.las import _geo_keys

    if request.param == "with rasterio":
        pytest.importorskip("rasterio")
    else:
        monkeypatch.setitem(sys.modules, "rasterio", None)
    caches = _geo_keys.crs_from, _geo_keys._read_by_gdal
    for cache in caches:
        cache.cache_clear()
    yield request.param == "with rasterio"
    for cache in caches:
        cache.cache_clear()


def with_keys(path, keys, wkt=None):
    """A key whose value is a float goes among the doubles."""
    entries, doubles = [1, 1, 0, len(keys)], []
    for key, value in keys.items():
        if isinstance(value, float):
            entries += [key, 34736, 1, len(doubles)]
            doubles.append(value)
        else:
            entries += [key, 0, 1, value]
    records = {
        34735: struct.pack(f"<{len(entries)}H", *entries),
        34736: struct.pack(f"<{len(doubles)}d", *doubles),
        2112: (wkt or "").encode(),
    }
    vlrs = [
        {"user_id": "LASF_Projection", "record_id": number, "description": "", "data": data}
        for number, data in records.items()
        if data
    ]
    return with_records(path, vlrs)


def with_records(path, records):
    las = laspy.LasData(laspy.LasHeader(point_format=1, version="1.2"))
    las.x = las.y = las.z = np.arange(3.0)
    las.vlrs.extend(laspy.VLR(*record.values()) for record in records)
    las.write(path)
    return path


@pytest.mark.parametrize(
    ("keys", "across", "up"),
    [
        ({3072: 32633, 3076: 9002}, "ft", "ft"),
        ({1024: 1, 3072: 2264, 3076: 9001}, "m", "m"),
        ({3072: 32767, 3076: 9002}, "ft", "ft"),
        ({1024: 1, 2048: 4269, 3072: 32767, 3076: 9003}, "US ft", "US ft"),
        ({3076: 9002}, "ft", "ft"),
        ({4099: 9002}, "ft", "ft"),
        ({3076: 9001, 4099: 9002}, "m", "ft"),
        ({3072: 32767, 3076: 9002, 4099: 9001}, "ft", "m"),
        ({1024: 1, 3072: 32633, 4099: 9002}, "m", "ft"),
        ({1024: 1, 3072: 32633, 4096: 32767, 4099: 9003}, "m", "US ft"),
        ({1024: 1, 3072: 32633, 4096: 5703, 4099: 9002}, "m", "ft"),
        ({3072: 7415, 4099: 9002}, "m", "ft"),
        ({1024: 2, 2048: 4326, 4099: 9002}, "°", "ft"),
        ({1024: 2, 2048: 32767, 2050: 6269, 4099: 9002}, "°", "ft"),
    ],
)
def test_units_hold_and_are_written_again(tmp_path, has_gdal, keys, across, up):
    cloud = vx.read(with_keys(tmp_path / "a.las", keys))
    assert axis_units(cloud) == (across, across, up)
    vx.write(tmp_path / "b.las", cloud)
    assert vx.read(tmp_path / "b.las").metadata == cloud.metadata

    cloud.metadata["point_format"] = 6  # which has WKT only
    vx.write(tmp_path / "c.las", cloud)
    declared = laspy.read(tmp_path / "c.las").header.parse_crs()
    assert axis_units(vx.PointCloud(cloud.points, crs=declared)) == (across, across, up)


def test_a_unit_of_the_files_own(tmp_path, has_gdal):
    cloud = vx.read(with_keys(tmp_path / "a.las", {3072: 32633, 3076: 32767, 3077: 0.25}))
    assert pyproj.CRS(cloud.crs).axis_info[0].unit_conversion_factor == 0.25


def test_a_code_in_metres_with_a_unit_of_feet(scan_path, has_gdal):
    cloud = vx.read(scan_path("mvk_thin.las"))
    crs = pyproj.CRS(cloud.crs)
    assert crs.to_2d().equals("EPSG:2255")  # Mississippi West in US feet
    assert "26995" not in cloud.crs
    if has_gdal:  # which reads the datum's name
        assert crs.sub_crs_list[1].to_epsg() == 6360


def test_the_ground_of_a_scan_in_feet_is_that_in_metres(scan_path):
    cloud = vx.read(scan_path("mvk_thin.las"))
    found = vx.ground(cloud)
    in_metres = vx.PointCloud(cloud.points * 1200 / 3937, cloud.attributes)
    np.testing.assert_array_equal(found, vx.ground(in_metres))
    labelled = ~np.isin(cloud["classification"], [1, 9, 12])  # unclassified, water and overlap
    assert kappa(found[labelled], cloud["classification"][labelled] == 2) > 90


def test_a_geotiff_is_in_feet_too(scan_path, tmp_path):
    rasterio = pytest.importorskip("rasterio")
    vx.rasterize(vx.read(scan_path("mvk_thin.las")), 100).write(tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as file:
        assert pyproj.CRS(file.crs.to_wkt()).to_2d().equals("EPSG:2255")


def test_a_projection_of_the_files_own(scan_path, tmp_path, has_gdal):
    both = vx.read(scan_path("autzen_trim.laz"))
    assert both.crs.startswith("PROJCS[")  # the file's WKT
    keys = [record for record in both.metadata["vlrs"] if record["record_id"] != 2112]
    path = with_records(tmp_path / "a.las", keys)
    if has_gdal:
        assert pyproj.CRS(vx.read(path).crs).to_epsg() == 2994
    else:
        with pytest.warns(UserWarning, match="only their units.*survey extra"):
            assert axis_units(vx.read(path)) == ("ft", "ft", "ft")


def test_the_unit_of_z_is_added_to_wkt_that_stands_in_for_the_keys(tmp_path, has_gdal):
    wkt = pyproj.CRS(32633).to_wkt("WKT1_GDAL")
    cloud = vx.read(with_keys(tmp_path / "a.las", {3072: 32767, 4099: 9002}, wkt=wkt))
    assert axis_units(cloud) == ("m", "m", "ft")
    assert pyproj.CRS(cloud.crs).to_2d().to_epsg() == 32633


def test_a_plain_code_loads_no_gdal(tmp_path):
    path = with_keys(tmp_path / "a.las", {1024: 1, 3072: 32633, 3076: 9001, 4099: 9001})
    code = "import sys, voxlens; voxlens.read(sys.argv[1]); sys.exit('rasterio' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, path], check=True)
    assert vx.read(path).crs == pyproj.CRS(32633).to_wkt()


def test_keys_go_with_the_crs_unless_an_earlier_release_left_them_unread(scan_path, tmp_path):
    cloud = vx.read(scan_path("mvk_thin.las"))
    crs, cloud.crs = cloud.crs, None
    vx.write(tmp_path / "a.las", cloud)
    assert vx.read(tmp_path / "a.las").crs is None
    del cloud.metadata["creation_day"], cloud.metadata["creation_year"]
    vx.write(tmp_path / "a.las", cloud)
    assert vx.read(tmp_path / "a.las").crs == crs
