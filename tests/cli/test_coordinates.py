"""The commands and `map_tiles` on tiles whose CRS, units, types or scanners need care."""

import json
import shutil

import numpy as np
import pytest

import voxlens as vx
from e57_files import scan, write_e57
from landscapes import in_order, village, wkt, write_tiles
from survey_cases import assert_same_cloud, tiles_in

pyproj = pytest.importorskip("pyproj")
rasterio = pytest.importorskip("rasterio")

FLAT, COMPOUND = "EPSG:25832", "EPSG:25832+7837"
COMMANDS = {
    "downsample": ["coarse.laz", "--voxel-size", 2],
    "annotate": ["out", "--with", "height"],
    "raster": ["map.tif", "--resolution", 2, "--of", "terrain"],
}


@pytest.fixture
def unlike(rng, tmp_path, monkeypatch):
    """Tiles of one survey that have a CRS without heights, one with them, and none."""
    monkeypatch.chdir(tmp_path)
    tiles = write_tiles(village(rng, 30, 1), tmp_path / "in", across=2)
    for tile, code in zip(tiles, [FLAT, COMPOUND, FLAT], strict=False):
        cloud = vx.read(tile)
        cloud.crs = wkt(code)
        vx.write(tile, cloud)
    return tiles


@pytest.fixture(scope="module")
def feet_high(scan_path, tmp_path_factory):
    """bmx_2010.las, in metres across and feet up, and its tiles."""
    cloud = vx.read(scan_path("bmx_2010.las"))
    cloud["serial"] = np.arange(len(cloud), dtype=np.int32)
    return cloud, write_tiles(cloud, tmp_path_factory.mktemp("bmx"))


def crs_of(path):
    if path.suffix != ".tif":
        return pyproj.CRS(vx.info(path).crs)
    with rasterio.open(path) as file:
        return pyproj.CRS(file.crs.to_wkt())


@pytest.mark.parametrize("code", [FLAT, COMPOUND])
@pytest.mark.parametrize("command", COMMANDS)
def test_crs_says_what_unlike_tiles_all_have(voxlens, unlike, tmp_path, command, code):
    line = command, *unlike, "-o", *COMMANDS[command]
    assert voxlens(*line).failed_with("1.laz differs from", "DHHN2016", "--crs")
    assert voxlens(*line, "--crs", code)[::2] == (0, "")
    output = tmp_path / COMMANDS[command][0]
    paths = tiles_in(output) if command == "annotate" else [output]
    assert {crs_of(path).name for path in paths} == {pyproj.CRS(code).name}
    for tile, path in zip(unlike, paths, strict=True) if command == "annotate" else ():
        np.testing.assert_array_equal(vx.read(path).points, vx.read(tile).points)


def test_crs_in_python(unlike, tmp_path):
    pytest.importorskip("distributed")
    with pytest.raises(ValueError, match="crs="):
        vx.map_tiles(lambda cloud: cloud, unlike, "out")
    for map_tiles, crs in [(vx.map_tiles, 25832), (vx.dask.map_tiles, pyproj.CRS(COMPOUND))]:
        paths = map_tiles(lambda cloud: cloud, unlike, "out", buffer=5, resume=True, crs=crs)
        assert [crs_of(path).name for path in paths] == [pyproj.CRS(crs).name] * 4
    assert vx.dask.voxel_downsample(unlike, 2, crs=FLAT)["count"].sum().compute() == 900


def test_crs_moves_no_point_and_says_what_it_overrules(voxlens, unlike):
    line = "downsample", *unlike[::2], "-o", "a.laz", "--voxel-size", 0.01, "--crs", "EPSG:2992"
    status, _, err = voxlens(*line)
    assert status == 0 and len(err.splitlines()) == 1 and "no point is moved" in err
    np.testing.assert_allclose(in_order(["a.laz"]).points, in_order(unlike[::2]).points, atol=1e-6)


def test_info_and_inspect_take_crs(voxlens, unlike):
    assert "differs between" in voxlens("info", *unlike).out
    assert voxlens("info", *unlike, "--crs", COMPOUND).out.count("DHHN2016") == 5
    inspect = "inspect", unlike[3], "--voxel-size", 3, "--json"
    plain, in_feet = (
        json.loads(voxlens(*inspect, *crs).out) for crs in ([], ["--crs=EPSG:25832+6360"])
    )
    cloud = vx.read(unlike[3])
    assert plain["voxels"] == len(vx.voxelize(cloud, 3))
    assert in_feet["voxels"] == len(vx.voxelize(cloud, (3, 3, 3 * 3937 / 1200))) != plain["voxels"]


@pytest.mark.parametrize("text", ["", "utm", "Amersfoort", "EPSG:1", "EPSG:7837"])
def test_text_that_is_no_crs_of_a_map_is_wrong_usage(voxlens, text):
    status, _, err = voxlens("info", "a.laz", "--crs", text)
    assert status == 2 and "such as EPSG:25832" in err


@pytest.mark.parametrize("of", ["surface", "terrain", "canopy", "density"])
def test_only_a_raster_of_elevations_has_a_vertical_crs(voxlens, unlike, tmp_path, of):
    voxlens("raster", unlike[1], "-o", "a.tif", "--resolution", 2, "--of", of)
    expected = COMPOUND if of in ("surface", "terrain") else FLAT
    assert crs_of(tmp_path / "a.tif").name == pyproj.CRS(expected).name


@pytest.mark.parametrize("buffer", [[], ["--buffer", 0.5]])
def test_outliers_where_z_has_another_unit(voxlens, feet_high, tmp_path, buffer):
    cloud, tiles = feet_high
    steps = "--with", "outliers", "--sigmas", 2
    assert voxlens("annotate", *tiles, "-o", tmp_path, *steps, *buffer).err == ""
    assert (vx.outliers(cloud) != vx.outliers(cloud.points)).any()
    found = np.isin(in_order(tiles_in(tmp_path))["classification"], (7, 18))
    np.testing.assert_array_equal(found, vx.outliers(cloud))


def test_normals_and_heights_where_z_has_another_unit(voxlens, feet_high, tmp_path):
    (cloud, tiles), command, mapped = feet_high, tmp_path / "command", tmp_path / "mapped"

    def with_normals(cloud):
        cloud["normals"] = vx.normals(cloud)
        return cloud

    assert voxlens("annotate", *tiles, "-o", command, "--with", "normals,height").err == ""
    vx.map_tiles(with_normals, tiles, mapped, buffer=50)
    assert abs(vx.normals(cloud) - vx.normals(cloud.points)).max() > 0.3
    for folder in (mapped, command):
        result = in_order(tiles_in(folder))
        np.testing.assert_allclose(result["normals"], vx.normals(cloud), atol=1e-6)
    np.testing.assert_array_equal(result["HeightAboveGround"], vx.height_above_ground(cloud))


def test_a_geocentric_scan_has_normals_but_no_ground(voxlens, rng, tmp_path):
    cloud = village(rng, 30, 1)
    cloud.crs = wkt(4978)
    command = "annotate", *write_tiles(cloud, tmp_path / "in", 2, ".npz"), "-o", tmp_path / "out"
    assert voxlens(*command, "--with=ground", "--buffer=5").failed_with("is geocentric")
    assert not (tmp_path / "out").exists()
    assert voxlens(*command, "--with=normals").status == 0
    normals = in_order(tiles_in(tmp_path / "out"))["normals"]
    np.testing.assert_allclose(normals, vx.normals(cloud), atol=1e-6)


def test_degrees_are_refused_at_once_with_a_remedy_that_works(
    voxlens, unlike, tmp_path, monkeypatch
):
    tiles = vx.map_tiles(lambda cloud: cloud.to_crs(4326), unlike, "degrees", crs=FLAT)
    lines = [(command, "-o", *options) for command, options in COMMANDS.items()]
    lines += [(*lines[1][:-1], step, "--buffer=1") for step in ("ground", "normals")]
    lines += [(*lines[2], "--buffer=1")]
    with monkeypatch.context() as patch:
        patch.delattr("voxlens.tiles._reading.read_chunks")
        refusals = [voxlens(*line, *tiles) for line in lines]
    refusals.append(voxlens("inspect", tiles[0]))
    in_python = 'voxlens.map_tiles(lambda cloud: cloud.to_crs("utm"), FILES, "projected")'
    assert all(refusal.failed_with(in_python) for refusal in refusals), refusals
    remedy = "voxlens convert FILES --to-crs utm --tile-size 1000 -o projected"
    assert all(refusal.failed_with("is geographic", remedy) for refusal in refusals), refusals
    assert sorted(path.name for path in tmp_path.iterdir()) == ["degrees", "in"]
    assert voxlens(*remedy.replace("FILES", "degrees/*.la[sz]").split()[1:]).status == 0
    projected = sorted((tmp_path / "projected").iterdir())
    assert [voxlens(*line, *projected).status for line in lines[:3]] == [0] * 3
    shutil.rmtree("projected")
    projected = eval(in_python, {"voxlens": vx, "FILES": tiles})
    assert [voxlens(*line, *projected, "--overwrite").status for line in lines[:3]] == [0] * 3
    report = voxlens("inspect", tiles[0], "--voxel-size", "1e-5,1e-5,1", "--json")
    assert json.loads(report.out)["voxels"] == len(vx.voxelize(vx.read(tiles[0]), (1e-5, 1e-5, 1)))


@pytest.mark.parametrize("order", [1, -1])
def test_float32_tiles_join_float64_ones(voxlens, rng, tmp_path, order):
    pytest.importorskip("distributed")
    cloud = village(rng, 30, 1)
    cloud.points -= (500_000, 4_900_000, 0)
    tiles = write_tiles(cloud, tmp_path / "in", across=2, suffix=".ply")[::order]
    for name in ("0.ply", "1.ply"):
        cloud = vx.read(tmp_path / "in" / name)
        cloud.points = cloud.points.astype(np.float32)
        vx.write(tmp_path / "in" / name, cloud)
    whole = in_order(tiles)
    assert_same_cloud(
        in_order(vx.map_tiles(lambda c: c, tiles, tmp_path / "same", buffer=2)), whole
    )
    assert len(vx.dask.voxel_downsample(tiles, 0.001, origin=0.0)) == len(whole)

    voxlens("annotate", *tiles, "-o", tmp_path / "out", "--with", "height,normals", "--buffer", 0)
    alone = vx.read(tmp_path / "out" / "0.ply")
    np.testing.assert_array_equal(
        alone["normals"], vx.normals(cloud_as_float64(tmp_path / "in/0.ply"))
    )
    voxlens("annotate", *tiles, "-o", tmp_path / "out", "--with", "height", "--overwrite")
    heights = in_order(tiles_in(tmp_path / "out"))["HeightAboveGround"]
    np.testing.assert_array_equal(heights, vx.height_above_ground(whole).astype(np.float32))

    voxlens("raster", *tiles, "-o", tmp_path / "a.tif", "--resolution", 0.1, "--of", "surface")
    with rasterio.open(tmp_path / "a.tif") as file:
        np.testing.assert_array_equal(file.read(1), vx.surface(whole, 0.1).values)


def cloud_as_float64(path):
    return vx.read(path).points.astype(np.float64)


@pytest.fixture
def rooms(rng, tmp_path):
    """Two files of one scan each, of the two sides of a wall at x = 10. Returns their scanners."""
    pytest.importorskip("pye57")
    scanners = {tmp_path / "west.e57": (7, 20, 1), tmp_path / "east.e57": (14, 20, 1)}
    for (path, scanner), x in zip(scanners.items(), (9.5, 10.5), strict=True):
        wall = np.column_stack([np.full(400, x), rng.uniform((18, 0), (22, 3), (400, 2))])
        write_e57(path, scan(wall - scanner, at=scanner))
    return list(scanners)


def test_normals_face_their_own_files_scanner(voxlens, rooms, tmp_path):
    assert voxlens("annotate", *rooms, "-o", tmp_path / "out", "--with", "normals").status == 0
    for name, facing in [("west", -1), ("east", 1)]:
        assert (vx.read(tmp_path / "out" / f"{name}.laz")["normals"][:, 0] * facing > 0.99).all()


def test_borrowed_points_keep_their_scanner_and_a_tile_its_poses(rooms, tmp_path):
    def check(cloud):
        assert len(cloud) == 800
        assert (vx.normals(cloud)[:, 0] * np.sign(cloud["x"] - 10) > 0.99).all()
        return cloud

    for room, path in zip(
        rooms, vx.map_tiles(check, rooms, tmp_path / "out", buffer=5), strict=True
    ):
        np.testing.assert_array_equal(
            vx.read(path).metadata["poses"], vx.read(room).metadata["poses"]
        )
        assert not vx.read(path)["scan"].any()


def test_downsampled_files_do_not_share_the_first_ones_scanner(voxlens, rooms, tmp_path):
    assert voxlens("downsample", *rooms, "-o", tmp_path / "a.laz", "--voxel-size", 0.1).status == 0
    assert "poses" not in vx.read(tmp_path / "a.laz").metadata
