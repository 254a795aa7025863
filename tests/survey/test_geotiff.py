import http.server
import json
import os
import pickle
import resource
import shutil
import subprocess
import threading

import numpy as np
import pytest

import voxlens as vx
from landscapes import village, wkt


@pytest.fixture
def rasterio():
    return pytest.importorskip("rasterio")


@pytest.mark.parametrize("reduce", ["max", "count"])
def test_geotiff_is_tiled_and_compressed_with_crs_and_no_data(rng, tmp_path, rasterio, reduce):
    cloud = village(rng, 60)
    cloud.crs = wkt(32610)
    raster = pickle.loads(pickle.dumps(vx.rasterize(cloud, 0.2, reduce=reduce)))
    raster.write(tmp_path / "map.tif")
    assert [path.name for path in tmp_path.iterdir()] == ["map.tif"]
    with rasterio.open(tmp_path / "map.tif") as file:
        np.testing.assert_array_equal(file.read(1), raster.values)
        np.testing.assert_allclose(file.bounds, raster.bounds, rtol=1e-15)
        assert file.crs.to_epsg() == 32610
        assert file.profile["tiled"] and file.profile["compress"] == "deflate"
        assert np.isnan(file.nodata) if reduce == "max" else file.nodata is None


def test_a_failed_write_leaves_the_older_file(rng, tmp_path, rasterio):
    path, raster = tmp_path / "map.tif", vx.Raster(rng.random((600, 600)), (0, 0, 600, 600), 1)
    path.write_text("older")
    with pytest.raises(FileExistsError):
        raster.write(path, overwrite=False)
    with pytest.raises(ValueError, match=r"expected \.tif"):
        raster.write(tmp_path / "map.png")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))  # as a full disk
    try:
        with pytest.raises(OSError, match=r"File too large: .*map\.tif"):
            raster.write(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["older"]


@pytest.mark.skipif(not shutil.which("pdal"), reason="PDAL is not on the PATH")
@pytest.mark.parametrize("reduce", ["max", "min", "mean", "count"])
def test_pdal_writes_the_same_raster(scan_path, tmp_path, rasterio, reduce):
    path, theirs = scan_path("topography.laz"), tmp_path / "pdal.tif"
    raster = vx.rasterize(vx.read(path), 2, reduce=reduce)
    writer = {"type": "writers.gdal", "filename": str(theirs), "binmode": True, "resolution": 2}
    writer |= {"origin_x": raster.bounds[0], "origin_y": raster.bounds[1], "output_type": reduce}
    writer |= dict(zip(("height", "width"), raster.values.shape, strict=True))
    pipeline = json.dumps([str(path), writer])
    subprocess.run(["pdal", "pipeline", "--stdin"], input=pipeline, text=True, check=True)
    raster.write(tmp_path / "ours.tif")
    with rasterio.open(theirs) as expected, rasterio.open(tmp_path / "ours.tif") as file:
        np.testing.assert_allclose(file.read(1), expected.read(1, masked=True).filled(np.nan))
        assert (file.transform, file.crs.to_epsg()) == (expected.transform, expected.crs.to_epsg())


@pytest.mark.parametrize(
    ("given", "stored"), [("f2", "f4"), (">f4", "f4"), (">f8", "f8"), (">i2", "i4"), ("?", "i4")]
)
def test_any_real_dtype_is_written(tmp_path, rasterio, given, stored):
    vx.Raster(np.array([[1, 0]], given), (0, 0, 2, 1), 1).write(tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as file:
        np.testing.assert_array_equal(file.read(1), np.array([[1, 0]], stored), strict=True)


def test_values_that_do_not_fill_the_bounds_are_not_written(rng, tmp_path, rasterio):
    raster = vx.rasterize(rng.random((500, 3)) + 5e6, 0.1)
    raster.write(tmp_path / "whole.tif")
    whole = raster.values
    for raster.values in whole[2:], whole[0], whole[..., None], whole * 1j:
        with pytest.raises(ValueError, match=r"values is .* of shape \(10, 10\), as bounds"):
            raster.write(tmp_path / "wrong.tif")
    assert [path.name for path in tmp_path.iterdir()] == ["whole.tif"]


def written(raster, path, rasterio):
    raster.write(path)
    return rasterio.open(path)


def flat(value, crs=None, side=600):
    return vx.Raster(np.full((side, side), value, np.float32), (0, 0, side, side), 1, crs)


@pytest.mark.parametrize("kind", ["TIFF_USE_OVR", "USE_RRD"])
def test_the_older_files_overviews_statistics_and_mask_go_with_it(tmp_path, rasterio, kind):
    path = tmp_path / "map.tif"
    flat(1, side=120).write(path)  # too small for overviews of its own, which GDAL would prefer
    options = {kind: True, "TIFF_USE_OVR": True, "GDAL_TIFF_INTERNAL_MASK": False}
    with rasterio.Env(**options), rasterio.open(path, "r+") as file:
        file.build_overviews([4])
    with rasterio.Env(**options), rasterio.open(path, "r+") as file:
        file.write_mask(np.zeros((120, 120), np.uint8))
    (tmp_path / "map.tif.aux.xml").write_text("<PAMDataset/>")
    sidecars = set(tmp_path.iterdir())
    assert len(sidecars) >= 4
    with pytest.raises(FileExistsError):
        flat(2).write(path, overwrite=False)
    assert set(tmp_path.iterdir()) == sidecars

    with written(flat(2), path, rasterio) as file:
        assert list(tmp_path.iterdir()) == [path]
        assert (file.read(1, out_shape=(150, 150), masked=True).filled(0) == 2).all()


def test_other_programs_files_of_a_like_name_stay(tmp_path, rasterio):
    others = {tmp_path / name for name in ("map.aux", "map.tif.txt", "map2.tif.ovr")}
    for path in others:
        path.write_text("see map.tif\0")
    flat(1).write(tmp_path / "map.tif")
    assert set(tmp_path.iterdir()) == {*others, tmp_path / "map.tif"}


def test_a_projection_with_a_third_axis_keeps_its_horizontal_part(tmp_path, rasterio):
    pyproj = pytest.importorskip("pyproj")
    cloud = vx.PointCloud([[5e5, 49e5, 9]], crs=pyproj.CRS(32610).to_3d())
    with written(vx.rasterize(cloud, 1), tmp_path / "map.tif", rasterio) as file:
        assert file.crs.to_epsg() == 32610


@pytest.mark.parametrize(
    ("values", "reduce", "is_elevation"),
    [
        *(("z", reduce, True) for reduce in ("max", "mean", "p95")),
        *(("z", reduce, False) for reduce in ("count", "std", "sum", "argmax")),
        ("intensity", "mean", False),
        ([21.0], "max", False),
    ],
)
def test_only_elevations_have_a_vertical_crs(tmp_path, rasterio, values, reduce, is_elevation):
    pyproj = pytest.importorskip("pyproj")
    cloud = vx.PointCloud([[5e5, 49e5, 9]], {"intensity": [4]}, wkt("EPSG:26910+6360"))
    with written(vx.rasterize(cloud, 1, values, reduce), tmp_path / "map.tif", rasterio) as file:
        stored = pyproj.CRS(file.crs.to_wkt())
    codes = [each.to_epsg() for each in stored.sub_crs_list or [stored]]
    assert codes == ([26910, 6360] if is_elevation else [26910])


@pytest.mark.parametrize("reduce", ["argmin", "argmax"])
def test_a_cell_without_a_point_to_name_is_no_data(tmp_path, rasterio, reduce):
    raster = pickle.loads(pickle.dumps(vx.rasterize([[0, 0, 1], [2, 0, 1]], 1, reduce=reduce)))
    with written(raster, tmp_path / "map.tif", rasterio) as file:
        assert file.read(1, masked=True).tolist() == [[0, None, 1]]


@pytest.mark.parametrize("name", [b"H\xf6he", b"a!b?c#d", b"long" * 62])
def test_folder_and_file_may_have_any_name(tmp_path, rasterio, name):
    path = tmp_path / os.fsdecode(name) / os.fsdecode(name + b".tif")
    path.parent.mkdir()
    flat(3).write(path)
    with rasterio.MemoryFile(path.read_bytes()) as memory, memory.open() as file:
        assert (file.read(1) == 3).all()


def test_text_that_is_no_crs_is_refused_and_never_fetched(tmp_path, rasterio):
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    (tmp_path / "crs.txt").write_text(wkt(32610))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/crs"
            for text in url, str(tmp_path / "crs.txt"), "Local site grid":
                with pytest.raises(ValueError, match=r"map\.tif: crs is .* no coordinate ref"):
                    flat(1, text).write(tmp_path / "map.tif")
        finally:
            server.shutdown()
    assert not asked and not (tmp_path / "map.tif").exists()


@pytest.mark.parametrize("reduce", ["max", "count", "argmax"])
def test_a_raster_is_read_as_it_was_written(rng, tmp_path, rasterio, reduce):
    cloud = village(rng, 30)
    cloud.crs = wkt("EPSG:26910+5703")
    raster = vx.rasterize(cloud, 0.3, reduce=reduce)
    raster.write(tmp_path / "map.tif")
    read = vx.read_raster(tmp_path / "map.tif")
    np.testing.assert_array_equal(read.values, raster.values)
    assert read.bounds == pytest.approx(raster.bounds, abs=1e-8)
    assert (read.resolution, read.no_data) == (0.3, raster.no_data)
    assert (read - raster).volumes() == (0, 0)


def test_overviews_average_the_cells_that_have_a_value(rng, tmp_path, rasterio):
    values = rng.random((600, 400))
    values[::2, ::2] = np.nan
    vx.Raster(values, (0, 0, 400, 600), 1).write(tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as file:
        assert file.overviews(1) == [2, 4, 8]
    with rasterio.open(tmp_path / "map.tif", overview_level=0) as file:
        expected = np.nanmean(values.reshape(300, 2, 200, 2), axis=(1, 3))
        np.testing.assert_allclose(file.read(1), expected, rtol=1e-6)


def write_foreign(rasterio, path, values, step, **options):
    count, height, width = values.shape
    layout = {"count": count, "height": height, "width": width, "dtype": values.dtype}
    with rasterio.open(path, "w", transform=rasterio.Affine(*step), **layout, **options) as file:
        file.write(values)
        file.scales, file.offsets = [0.1] * count, [100] * count
    return path


def test_another_programs_scale_no_data_and_row_order_are_applied(tmp_path, rasterio):
    values = np.int16([[[10, -9999], [30, 40]]])
    path = write_foreign(rasterio, tmp_path / "a.tif", values, (2, 0, 6, 0, 2, 8), nodata=-9999)
    raster = vx.read_raster(path)
    np.testing.assert_array_equal(raster.values, [[103, 104], [101, np.nan]])
    assert raster.bounds == (6, 8, 10, 12)


@pytest.mark.parametrize(
    ("bands", "step", "message"),
    [
        (3, (2, 0, 6, 0, -2, 8), "has 3 bands"),
        (1, (2, 0, 6, 0, -3, 8), "are 2 x 3"),
        (1, (2, 1, 6, 1, -2, 8), "are turned"),
    ],
)
def test_a_file_that_is_no_raster_of_squares_is_refused(tmp_path, rasterio, bands, step, message):
    path = write_foreign(rasterio, tmp_path / "a.tif", np.ones((bands, 2, 2)), step)
    with pytest.raises(ValueError, match=message):
        vx.read_raster(path)


def test_a_file_that_is_cut_short_is_refused(rng, tmp_path, rasterio):
    vx.Raster(rng.random((99, 99)), (0, 0, 99, 99), 1).write(path := tmp_path / "a.tif")
    path.write_bytes(path.read_bytes()[:30_000])
    with pytest.raises(ValueError, match="no whole GeoTIFF"):
        vx.read_raster(path)
