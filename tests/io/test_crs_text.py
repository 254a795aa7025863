"""Whatever text a file has in the place of its CRS."""

import http.server
import os
import subprocess
import sys
import threading
import warnings

import numpy as np
import pytest

import voxlens as vx
from e57_files import scan, write_e57

laspy = pytest.importorskip("laspy")
pyproj = pytest.importorskip("pyproj")


@pytest.fixture(params=["las", "e57"])
def with_text(request, tmp_path):
    def make(text, name="a"):
        path = tmp_path / f"{name}.{request.param}"
        if request.param == "e57":
            pytest.importorskip("pye57")
            return write_e57(path, scan(np.eye(3)), crs=text)
        las = laspy.LasData(laspy.LasHeader(point_format=6, version="1.4"))
        las.x, las.y, las.z = np.eye(3)
        las.header.global_encoding.wkt = True
        las.vlrs.append(laspy.VLR("LASF_Projection", 2112, "", text.encode()))
        las.write(path)
        return path

    return make


@pytest.mark.parametrize("text", ["Local site grid", "Baustelle Süd [m]", 'PROJCS["cut off",GEO'])
def test_text_that_is_no_crs_goes_to_the_metadata_and_is_written(with_text, tmp_path, text):
    warnings.filterwarnings("ignore", ".*the WKT cannot be parsed")
    cloud = vx.read(with_text(text))
    assert (cloud.crs, cloud.metadata["crs_text"]) == (None, text)
    for crs in (None, "EPSG:25832"):
        cloud.crs = crs
        vx.write(tmp_path / "b.laz", cloud)
        back = vx.read(tmp_path / "b.laz")
        assert back.metadata["crs_text"] == text
        assert (back.crs and pyproj.CRS(back.crs).to_string()) == crs


@pytest.mark.parametrize("text", ["EPSG:25832", "http://www.opengis.net/def/crs/EPSG/0/25832"])
def test_a_name_for_a_crs_becomes_wkt(with_text, text):
    cloud = vx.read(with_text(text))
    assert cloud.crs == pyproj.CRS(25832).to_wkt()
    assert "crs_text" not in cloud.metadata


def test_an_address_is_never_fetched(with_text, tmp_path):
    pytest.importorskip("rasterio")
    asked = []

    class Recorder(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    code = """
import sys, voxlens as vx
for path in sys.argv[1:]:
    cloud = vx.read(path)
    assert cloud.crs is None and "://" in cloud.metadata["crs_text"], cloud.crs
    vx.rasterize(cloud, 1).write(f"{path}.tif")
    vx.write(f"{path}.laz", cloud)
"""
    with http.server.HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        texts = [
            f"{url}/a",
            f"/vsicurl/{url}/b",
            f"+init={url}/c:1",
            f"+proj=tinshift +file={url}/d",
        ]
        paths = [with_text(text, number) for number, text in enumerate(texts)]
        settings = {
            "PROJ_NETWORK": "ON",
            "PROJ_NETWORK_ENDPOINT": f"{url}/proj",
            "no_proxy": "127.0.0.1",
        }
        settings["PROJ_USER_WRITABLE_DIRECTORY"] = str(tmp_path)
        done = subprocess.run([sys.executable, "-c", code, *paths], env=os.environ | settings)
        server.shutdown()
    # With its network on, PROJ looks in its own store for any file that it lacks.
    assert (done.returncode, [path for path in asked if not path.startswith("/proj/")]) == (0, [])
