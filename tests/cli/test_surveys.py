"""`info`, `annotate` and `raster`, against the same work on the whole cloud."""

import json
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import voxlens as vx
from landscapes import in_order, village, wkt, write_tiles
from survey_cases import assert_same_cloud, loopback_cluster, scratch_in, tiles_in

rasterio = pytest.importorskip("rasterio")


@pytest.fixture(scope="module")
def forest(scan_path, tmp_path_factory):
    """topography.laz, and its 3 x 3 tiles."""
    cloud = vx.read(scan_path("topography.laz"))
    cloud["serial"] = np.arange(len(cloud), dtype=np.int32)
    return cloud, write_tiles(cloud, tmp_path_factory.mktemp("forest"))


@pytest.fixture
def tiles(rng, tmp_path):
    return write_tiles(village(rng, 60, 1), tmp_path / "in", across=2)


def expected_raster(cloud, of, resolution):
    if of != "density":
        return getattr(vx, of)(cloud, resolution)
    raster = vx.rasterize(cloud, resolution, reduce="count")
    raster.values = raster.values / resolution**2
    return raster


def heights_of(cloud):
    return vx.height_above_ground(cloud).astype(np.float32)


def assert_file_is(path, raster):
    with rasterio.open(path) as file:
        np.testing.assert_allclose(file.bounds, raster.bounds, rtol=1e-14)
        np.testing.assert_array_equal(file.read(1), raster.values)
        assert bool(file.crs) == bool(raster.crs)


def edit(path, **attributes):
    cloud = vx.read(path)
    for name, values in attributes.items():
        cloud[name][:] = values
    vx.write(path, cloud)


def add_point(path, point, classification=1):
    cloud = vx.read(path)
    cloud = cloud[[*range(len(cloud)), 0]]
    cloud.points[-1], cloud["classification"][-1], cloud["serial"][-1] = point, classification, -1
    cloud.metadata["scales"] = [0.01] * 3
    vx.write(path, cloud)


def test_info_of_a_real_scan(voxlens, scan_path):
    paths = [scan_path("topography.laz"), scan_path("autzen_trim.laz"), scan_path("office1.pcd")]
    forest, feet, office = json.loads(voxlens("info", *paths, "--json").out)
    assert forest["classes"] == {"1": 61_347, "2": 8159, "9": 3897}
    assert sum(forest["returns"].values()) == forest["count"] == 73_403
    np.testing.assert_allclose(forest["bounds"], vx.info(paths[0]).bounds)
    assert forest["density"] == pytest.approx(73_403 / 285.71**2, rel=1e-4)
    assert (forest["units"], feet["units"], office["units"]) == (["m"] * 2, ["ft"] * 2, [None] * 2)
    assert (office["finite"], office["attributes"]["colors"]) == (307_200 - 52_744, "uint8[3]")
    text = voxlens("info", *paths).out
    assert all(words in text for words in ("2 ground: 8,159", "3 files", "differs between"))


def test_info_of_odd_files(voxlens, tmp_path):
    vx.write(empty := tmp_path / "\x1b[31m.laz", np.empty((0, 3)))
    assert voxlens("info", empty).out.startswith(f"{tmp_path}/\\x1b[31m.laz\n  points      0\n")
    assert json.loads(voxlens("info", empty, "--json").out)[0]["bounds"] is None
    (flat := tmp_path / "flat.txt").write_text("0 0\n2 1\n")
    assert "1 points per square unit" in voxlens("info", flat, "--columns", "x,y").out
    empty.write_bytes(b"LASF")
    assert voxlens("info", empty).failed_with("31m.laz", "cut off")


def test_heights_from_given_ground_and_shapes_are_the_whole_clouds(voxlens, forest, tmp_path):
    cloud, tiles = forest
    outcome = voxlens("annotate", *tiles, "-o", tmp_path, "--with", "features,height,normals")
    assert outcome == (0, f"{tmp_path}: 9 tiles of 73,403 points\n", "")
    result = in_order(tiles_in(tmp_path))
    np.testing.assert_array_equal(result["HeightAboveGround"], heights_of(cloud), strict=True)
    for name, values in vx.features(cloud, names=["normals", "planarity", "verticality"]).items():
        np.testing.assert_allclose(result[name], values, atol=1e-6)
    assert (result.metadata["version"], result.metadata["point_format"]) == ("1.4", 1)
    for name in set(result.attributes) - set(cloud.attributes):
        del result[name]
    assert_same_cloud(result, cloud)


@pytest.mark.parametrize("options", [[], ["--sigmas", 2]])
def test_outliers_and_ground_are_the_whole_clouds(voxlens, forest, tmp_path, options):
    cloud, tiles = forest
    steps = "--with", "outliers,ground,height", "--reclassify"
    outcome = voxlens("annotate", *tiles, "-o", tmp_path, *steps, *options)
    result, outliers = (
        in_order(tiles_in(tmp_path)),
        (vx.outliers if options else vx.isolated)(cloud),
    )
    assert f" {outliers.sum():,} outliers" in outcome.out
    np.testing.assert_array_equal(result["classification"] == 7, outliers)
    found = result["classification"][~outliers] == 2
    assert (found != vx.ground(cloud[~outliers])).mean() < 0.001
    np.testing.assert_array_equal(result["HeightAboveGround"], heights_of(result))


def test_without_a_buffer_there_are_seams(voxlens, forest, tmp_path):
    voxlens("annotate", *forest[1], "-o", tmp_path, "--with", "height", "--buffer", "0")
    heights = in_order(tiles_in(tmp_path))["HeightAboveGround"]
    assert abs(heights - vx.height_above_ground(forest[0])).max() > 1


def test_outliers_whose_neighbours_lie_beyond_the_buffer(voxlens, tiles, tmp_path):
    lonely = vx.read(tiles[0])[:1]
    lonely.points += (-150, 0, 0)
    lonely["serial"][:] = -2
    vx.write(tmp_path / "in" / "lonely.laz", lonely)
    add_point(tiles[1], (500_029, 4_900_031, 280))
    paths, out = sorted((tmp_path / "in").iterdir()), tmp_path / "out"
    command = ["annotate", *paths, "-o", out, "--with=outliers", "--overwrite"]
    for buffer, sigmas in ((0, 0.1), (2, 0.1), (50, 2)):
        voxlens(*command, "--buffer", buffer, "--sigmas", sigmas)
        result = in_order(tiles_in(out))
        is_noise = np.isin(result["classification"], (7, 18))
        assert is_noise[:2].all()
        np.testing.assert_array_equal(is_noise, vx.outliers(result.points, 8, sigmas))


def test_shapes_of_a_sparse_scan_whose_neighbours_lie_beyond_the_buffer(
    voxlens, scan_path, tmp_path
):
    cloud = vx.read(scan_path("extrabytes.las"))
    cloud["serial"] = np.arange(len(cloud), dtype=np.int32)
    tiles, out = write_tiles(cloud, tmp_path / "in"), tmp_path / "out"
    vx.write(tiles[0], vx.read(tiles[0])[:2])
    command = "annotate", *tiles, "-o", out, "--with", "normals,features"

    def errors(*options):
        assert voxlens(*command, *options).status == 0
        result = in_order(tiles_in(out))
        shapes = vx.features(in_order(tiles), names=["normals", "planarity"])
        return np.column_stack([abs(result[name] - values) for name, values in shapes.items()])

    assert np.nanmax(errors("--buffer", 50)) > 0.1
    assert errors("--overwrite").max() < 1e-6
    vx.write(tiles[1], vx.read(tiles[1])[::4])
    assert errors("--resume").max() < 1e-6


@pytest.mark.parametrize("of", ["surface", "terrain", "canopy", "density"])
def test_a_raster_is_the_whole_clouds(voxlens, forest, tmp_path, of):
    """The missing tile is a gap, which the terrain spans."""
    tiles = [tile for tile in forest[1] if tile.stem != "4"]
    outcome = voxlens("raster", *tiles, "-o", tmp_path / "a.tif", "--resolution", 0.7, "--of", of)
    assert outcome == (0, f"{tmp_path / 'a.tif'}: {of}, 409 x 410 cells of 0.7\n", "")
    assert_file_is(tmp_path / "a.tif", expected_raster(in_order(tiles), of, 0.7))
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("of", ["surface", "canopy"])
def test_a_raw_raster_has_the_highest_points(voxlens, forest, tmp_path, of):
    (cloud, tiles), path = forest, tmp_path / "a.tif"
    voxlens("raster", *tiles, "-o", path, "--resolution", 0.7, "--of", of, "--raw")
    values = vx.height_above_ground(cloud) if of == "canopy" else "z"
    assert_file_is(path, vx.rasterize(cloud, 0.7, values))


@pytest.mark.parametrize("of", ["surface", "terrain", "canopy", "density"])
@pytest.mark.parametrize("resolution", [0.1, 500])
def test_many_windows_noise_and_found_ground(voxlens, tiles, tmp_path, monkeypatch, of, resolution):
    for module in ("_mosaic", "_cells", "_terrain"):
        monkeypatch.setattr(f"voxlens.tiles.raster.{module}.SIDE", 128)
    monkeypatch.setattr("voxlens.tiles._reading.CHUNK_SIZE", 500)
    add_point(tiles[0], (0, 0, 0), classification=7)
    edit(tiles[3], withheld=vx.read(tiles[3])["z"] > 204)
    voxlens("raster", *tiles, "-o", tmp_path / "a.tif", "--resolution", resolution, "--of", of)
    assert_file_is(tmp_path / "a.tif", expected_raster(in_order(tiles), of, resolution))


def test_a_classified_tile_borrows_its_ground_and_the_radius_is_in_feet(voxlens, rng, tmp_path):
    cloud = village(rng, 300, 0.05)
    cloud.crs, cloud["classification"] = wkt(2992), np.full(len(cloud), 5, np.uint8)
    tiles = write_tiles(cloud, tmp_path / "in")
    edit(tiles[0], classification=2)
    outcome = voxlens("annotate", *tiles, "-o", tmp_path / "out", "--with", "height")
    expected = heights_of(in_order(tiles))
    assert f"warning: {np.isnan(expected).sum():,} points have no ground within 50 m" in outcome.err
    result = in_order(tiles_in(tmp_path / "out"))
    np.testing.assert_array_equal(result["HeightAboveGround"], expected)


def test_annotating_twice_replaces_heights_and_plain_formats_gain_classes(voxlens, rng, tmp_path):
    for suffix in (".laz", ".ply"):
        first, second, third = (tmp_path / f"{name}{suffix}" for name in "abc")
        write_tiles(village(rng, 40), first, 2, suffix)
        voxlens("annotate", first / "*", "-o", second, "--with", "ground,height")
        assert voxlens("annotate", second / "*", "-o", third, "--with", "height,ground").status == 0
        result = in_order(tiles_in(third))
        assert_same_cloud(result, in_order(tiles_in(second)))
        assert ((result["classification"] == 2) == result["truth"]).mean() > 0.99


def test_no_ground_at_all_is_an_error(voxlens, tiles, tmp_path):
    for tile in tiles:
        edit(tile, number_of_returns=2)
    raster = ["raster", *tiles, "-o", tmp_path / "a.tif", "--resolution", 1, "--of"]
    annotate = ["annotate", *tiles, "-o", tmp_path / "out", "--with", "height"]
    for command in ([*raster, "terrain"], [*raster, "canopy"], annotate):
        assert voxlens(*command).failed_with("there is no ground")
    assert {path.name for path in tmp_path.glob("**/*") if path.parent.name != "in"} == {
        "in",
        "out",
    }


@pytest.mark.parametrize("of", ["surface", "terrain"])
def test_an_absurd_raster_is_refused_before_the_work(voxlens, rng, tmp_path, of):
    tiles = write_tiles(village(rng, 60, 1), tmp_path / "in", suffix=".las")
    command = ["raster", *tiles, "-o", tmp_path / "a.tif", "--of", of, "--resolution"]
    assert voxlens(*command, 1e-5).failed_with("cells", "GB", "1e-05 is too fine")
    add_point(tiles[4], (0, 0, 0))
    assert voxlens(*command, 1).failed_with("500,060 x 4,900,061 cells", "stray", "4.las")
    np.save(tmp_path / "a.npy", vx.read(tiles[4]).points)
    assert voxlens("raster", tmp_path / "a.npy", *command[10:], 1).failed_with("stray", "a.npy")


def test_a_bad_tile_is_named_and_finished_tiles_stay(voxlens, tiles, tmp_path):
    command = ["annotate", *tiles, "-o", out := tmp_path / "out", "--with", "ground"]
    assert voxlens(*command).status == 0
    whole, good = in_order(tiles_in(out)), tiles[2].read_bytes()
    assert voxlens(*command).failed_with("0.laz exists", "--resume", "--overwrite")
    (out / "3.laz").unlink()
    tiles[2].write_bytes(good[:-999])
    assert voxlens(*command, "--resume").failed_with("2.laz")
    raster = ["-o", tmp_path / "a.tif", "--resolution", 1, "--of", "surface"]
    assert voxlens("raster", *tiles, *raster).failed_with("2.laz")
    assert len(tiles_in(out)) == 3 and not scratch_in(out)
    tiles[2].write_bytes(good)
    assert "3 finished tiles kept" in voxlens(*command, "--resume").out
    assert_same_cloud(in_order(tiles_in(out)), whole)
    assert "4 finished tiles kept" in voxlens(*command, "--resume").out


KILLED_AT_THE_THIRD_TILE = """
import os, signal, sys
from voxlens.cli import main
from voxlens.io.las import _writer

write, calls = _writer.write, []

def dying(*arguments):
    calls.append(write(*arguments))
    return calls[-1] if len(calls) < 3 else os.kill(os.getpid(), signal.SIGKILL)

_writer.write = dying
main(sys.argv[1:])
"""


def test_a_killed_run_resumes_and_clears_up(voxlens, tiles, tmp_path):
    command = ["annotate", *tiles, "--with", "outliers,ground,height", "-o"]
    out, script = tmp_path / "out", [sys.executable, "-c", KILLED_AT_THE_THIRD_TILE]
    assert subprocess.run([*script, *command, out]).returncode == -signal.SIGKILL
    finished = {path: path.stat().st_ino for path in out.glob("*.laz")}
    assert len(finished) == 2 and len(tiles_in(out)) == 2 and scratch_in(out)
    assert voxlens(*command, out) == (
        0,
        voxlens(*command, tmp_path / "ref").out.replace("/ref:", "/out:"),
        "",
    )
    assert all(path.stat().st_ino == inode for path, inode in finished.items())
    assert not scratch_in(out)
    assert_same_cloud(in_order(tiles_in(out)), in_order(tiles_in(tmp_path / "ref")))


@pytest.mark.parametrize("changed", [False, True])
def test_an_interrupted_raster_resumes_unless_a_tile_changed(
    voxlens, tiles, tmp_path, monkeypatch, changed
):
    from voxlens.tiles.raster import _cells

    rasterize, done = _cells._reduce_tile, []

    def interrupted_once(job, number):
        done.append(number)
        if len(done) == 3:
            raise KeyboardInterrupt
        return rasterize(job, number)

    monkeypatch.setattr(_cells, "_reduce_tile", interrupted_once)
    command = ["raster", *tiles, "-o", tmp_path / "a.tif", "--resolution", 1, "--of", "canopy"]
    assert voxlens(*command).failed_with("interrupted", "the same command resumes")
    if changed:
        add_point(tiles[0], (500_001, 4_900_001, 230))
    assert voxlens(*command).status == 0
    assert done[3:] == ([0, 1, 2, 3] if changed else [2, 3])
    assert_file_is(tmp_path / "a.tif", expected_raster(in_order(tiles), "canopy", 1))
    assert voxlens(*command).failed_with("exists", "--overwrite")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tif", "in"]


@pytest.mark.parametrize(("side", "options"), [(1024, [0.01, "--raw"]), (128, [0.04])])
def test_memory_follows_a_window_and_not_the_raster(
    voxlens, tiles, tmp_path, monkeypatch, side, options
):
    for module in ("_mosaic", "_cells", "_terrain"):
        monkeypatch.setattr(f"voxlens.tiles.raster.{module}.SIDE", side)
    command = "raster", *tiles, "-o", tmp_path / "a.tif", "--of", "surface", "--overwrite"
    voxlens(*command, "--resolution", 5)  # which imports what is needed
    tracemalloc.start()
    voxlens(*command, "--resolution", *options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    with rasterio.open(tmp_path / "a.tif") as file:
        assert peak < file.width * file.height * 8 / 5


def test_a_stray_does_not_make_its_tile_borrow_the_survey(voxlens, rng, tmp_path, monkeypatch):
    from voxlens.jobs import _ground

    tiles, sizes, find = write_tiles(village(rng, 60, 1), tmp_path / "in"), [], _ground.find_ground
    add_point(tiles[8], (0, 0, 0))
    monkeypatch.setattr(
        _ground,
        "find_ground",
        lambda scan, **settings: sizes.append(len(scan)) or find(scan, **settings),
    )
    voxlens("annotate", *tiles, "-o", tmp_path / "out", "--with", "ground", "--buffer", 2)
    assert np.count_nonzero(sizes) == 9 and max(sizes) < 3600 / 4


@pytest.mark.parametrize(
    "options",
    ["--with trees", "--with=", "--with=ground --buffer=-1", "--with=ground --resume --overwrite"],
)
def test_wrong_usage(voxlens, tmp_path, options):
    assert voxlens("annotate", "a.laz", "-o", tmp_path, *options.split()).status == 2


def test_on_a_cluster(voxlens, tiles, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    annotate = ["annotate", "in/*.laz", "--with", "outliers,ground,height", "-o"]
    with loopback_cluster() as cluster:
        monkeypatch.chdir(tmp_path)  # which is not the workers' folder
        there = ["--scheduler", cluster.scheduler_address]
        assert voxlens(*annotate, "here").status == voxlens(*annotate, "there", *there).status == 0
        result = in_order(tiles_in(tmp_path / "there"))
        assert_same_cloud(result, in_order(tiles_in(tmp_path / "here")))
        for of in ("terrain", "canopy", "density"):
            voxlens("raster", "there/*", "-o", f"{of}.tif", "--resolution", 1, "--of", of, *there)
            assert_file_is(f"{of}.tif", expected_raster(result, of, 1))

        def with_worker(cloud):
            cloud["port"] = np.full(len(cloud), distributed.get_worker().port, np.int32)
            return cloud

        with distributed.Client(cluster):
            paths = vx.dask.map_tiles(with_worker, "in/*.laz", "mapped", buffer=5)
            assert in_order(paths)["port"].all() and len(in_order(paths)) == len(result)
            with pytest.raises(ZeroDivisionError, match=r"\d\.laz"):
                vx.dask.map_tiles(lambda cloud: 1 / 0, "in/*.laz", "failed")


def test_a_pattern_passes_over_folders_and_a_folder_gets_advice(voxlens, tmp_path):
    (tmp_path / "classified").mkdir()
    vx.write(tmp_path / "a.laz", np.eye(3))
    assert len(json.loads(voxlens("info", tmp_path / "*", "--json").out)) == 1
    assert voxlens("info", tmp_path).failed_with("is a folder", f"{tmp_path}/*.laz")


def test_a_refused_raster_counts_no_points_for_an_empty_tile(voxlens, tmp_path):
    vx.write(tmp_path / "a.laz", np.eye(3))
    vx.write(tmp_path / "b.laz", np.empty((0, 3)))
    options = "-o", tmp_path / "map.tif", "--resolution", 1e-6, "--of", "surface"
    assert voxlens("raster", tmp_path / "*.laz", *options).failed_with("for 3 points")
