"""Each command over tiles is one Python call, with the same options."""

import argparse
import importlib
import inspect

import numpy as np
import pytest

import voxlens as vx
from landscapes import in_order, village, write_tiles
from survey_cases import assert_same_cloud, loopback_cluster, tiles_in
from voxlens.cli import main
from voxlens.jobs import parameters_of
from voxlens.tiles import tile_jobs

CALLS = {
    "annotate": vx.annotate_tiles,
    "raster": vx.rasterize_tiles,
    "downsample": vx.downsample_tiles,
    "convert": vx.convert_tiles,
}


@pytest.fixture
def tiles(rng, tmp_path):
    return write_tiles(village(rng, 60, 1), tmp_path / "in", across=2)


@pytest.mark.parametrize("command", CALLS)
def test_every_option_of_a_command_is_a_keyword_of_its_call(command):
    parser = argparse.ArgumentParser()
    importlib.import_module(f"voxlens.cli._{command}").add_arguments(parser)
    options = {action.dest for action in parser._actions} - {"help", "inputs", "output"}
    keywords = set(inspect.signature(CALLS[command]).parameters)
    if "options" in keywords:
        keywords |= set(parameters_of(tile_jobs().values()))
    assert len(options) > 5 and options <= keywords
    assert "--overwrite" in parser.format_help()


def test_annotate_tiles_writes_what_the_command_does(tiles, tmp_path, capsys):
    steps, out = ["height", "ground", "outliers"], tmp_path / "call"
    done = vx.annotate_tiles(tmp_path / "in" / "*", str(out), steps, slope=0.3, sigmas=3)
    options = "--with=outliers,ground,height", "--slope=0.3", "--sigmas=3"
    assert main(["annotate", *map(str, tiles), "-o", str(tmp_path / "command"), *options]) == 0
    result = in_order(done.paths)
    assert_same_cloud(result, in_order(tiles_in(tmp_path / "command")))
    assert done.paths == tiles_in(out) and (done.written, done.kept, done.points) == (4, 0, 3600)
    assert done.ground == (result["classification"] == 2).sum() == done.changes[0, 2]
    assert done.outliers == np.isin(result["classification"], (7, 18)).sum() > 0
    assert f"{done.ground:,} on the ground" in capsys.readouterr().out
    with pytest.raises(FileExistsError, match="resume=True or overwrite=True"):
        vx.annotate_tiles(tiles, out, steps)
    assert vx.annotate_tiles(tiles, out, steps, slope=0.3, sigmas=3, resume=True).kept == 4


def test_each_parameter_reaches_its_function(tiles, tmp_path):
    options = {"k": 7, "radius": 1.5, "ground_k": 4, "power": 1, "ground_radius": 3}
    options |= {"isolation_radius": 0.05, "isolation_count": 2}
    steps = "ground, height, normals, isolated"
    with pytest.warns(UserWarning, match="no ground within 3, and so no height"):
        done = vx.annotate_tiles(tiles, tmp_path / "a", steps, **options)
    result, whole = in_order(done.paths), in_order(tiles)
    heights = vx.height_above_ground(result, k=4, power=1, radius=3).astype(np.float32)
    np.testing.assert_array_equal(result["HeightAboveGround"], heights)
    np.testing.assert_allclose(result["normals"], vx.normals(whole, 7, radius=1.5), atol=1e-6)
    isolated = vx.isolated(whole, radius=0.05, count=2)
    assert isolated.any()
    np.testing.assert_array_equal(result["isolated"], isolated)
    done = vx.annotate_tiles(tiles, tmp_path / "c", "outliers", sigmas=1, outlier_k=3)
    is_noise = np.isin(in_order(done.paths)["classification"], (7, 18))
    np.testing.assert_array_equal(is_noise, vx.outliers(whole, 3, 1))


def test_rasterize_tiles_and_downsample_tiles(tiles, tmp_path):
    pytest.importorskip("rasterio")
    whole = vx.concatenate(map(vx.read, tiles))
    done = vx.rasterize_tiles(tiles, tmp_path / "a.tif", 2, "terrain", slope=0.3)
    expected = vx.terrain(whole, 2, vx.ground(whole, slope=0.3))
    assert (done.shape, done.bounds) == (expected.values.shape, expected.bounds)
    np.testing.assert_array_equal(vx.read_raster(done.path).values, expected.values)
    done = vx.downsample_tiles(tiles, tmp_path / "a.npz", 3, origin=1, reduce={"serial": "max"})
    expected = vx.voxel_downsample(whole, 3, origin=1, reduce={"serial": "max"})
    assert (done.points, done.voxels) == (3600, len(expected))
    assert_same_cloud(vx.read(done.path), expected)


def test_a_client_can_be_the_scheduler_and_stays_open(tiles, tmp_path):
    distributed = pytest.importorskip("distributed")
    with (
        loopback_cluster(workers=1) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        with distributed.get_task_stream(client) as stream:
            done = vx.annotate_tiles(tiles, tmp_path / "out", "normals", scheduler=client)
            voxels = vx.downsample_tiles(tiles, tmp_path / "a.npz", 3, scheduler=client).voxels
        stages = {str(task["key"]).split("-")[0].strip("('") for task in stream.data}
        assert {"reading", "annotating", "merging"} <= stages and client.status == "running"
    whole = in_order(tiles)
    np.testing.assert_allclose(in_order(done.paths)["normals"], vx.normals(whole), atol=1e-6)
    assert voxels == len(vx.voxelize(whole, 3))


@pytest.mark.parametrize(
    ("steps", "options", "error", "words"),
    [
        ("trees", {}, ValueError, "steps is 'trees'; expected any of outliers,ground"),
        ("clusters", {}, ValueError, "steps is 'clusters'"),
        ([], {}, ValueError, "steps is"),
        (None, {}, TypeError, "steps is None"),
        ("ground", {"widht": 3}, TypeError, "no option 'widht'.*width"),
        ("ground", {"width": -3}, ValueError, "width is -3"),
        ("normals", {"k": 2.5}, TypeError, "k is 2.5"),
        ("height", {"ground_classes": [7]}, ValueError, "ground_classes is"),
        ("height", {"buffer": np.nan}, ValueError, "buffer is nan"),
        ("height", {"resume": True, "overwrite": True}, ValueError, "at most one"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_made(
    tiles, tmp_path, steps, options, error, words
):
    with pytest.raises(error, match=words):
        vx.annotate_tiles(tiles, tmp_path / "out", steps, **options)
    assert not (tmp_path / "out").exists()


def test_bad_arguments_of_a_raster(tiles, tmp_path):
    with pytest.raises(ValueError, match="of is 'dem'; expected one of 'surface'"):
        vx.rasterize_tiles(tiles, tmp_path / "a.tif", 1, "dem")
    with pytest.raises(ValueError, match=r"a\.png'; expected a name that ends in \.tif"):
        vx.rasterize_tiles(tiles, tmp_path / "a.png", 1, "surface")
    with pytest.raises(ValueError, match="resolution is 0"):
        vx.rasterize_tiles(tiles, tmp_path / "a.tif", 0, "surface")


def test_an_option_of_no_step_is_a_warning_at_the_users_line(tiles, tmp_path):
    with pytest.warns(UserWarning, match=r"--outlier-k has no effect.*outlier_k=") as caught:
        vx.annotate_tiles(tiles, tmp_path / "out", "outliers", outlier_k=3)
    assert caught[0].filename == __file__


def test_a_wrong_device_leaves_no_folder(tiles, tmp_path):
    with pytest.raises((ValueError, vx.DeviceError), match="gpu0"):
        vx.annotate_tiles(tiles, tmp_path / "out", "normals", device="gpu0")
    assert not (tmp_path / "out").exists()


def test_steps_may_come_in_several_options(tiles, tmp_path):
    steps = "--with=height", "--with=ground"
    assert main(["annotate", *map(str, tiles), "-o", str(tmp_path / "out"), *steps]) == 0
    result = in_order(tiles_in(tmp_path / "out"))
    assert "HeightAboveGround" in result and (result["classification"] == 2).any()


def test_a_mask_that_a_file_stores_as_bytes_is_not_taken_for_row_numbers(tiles, tmp_path):
    cloud = vx.read(vx.annotate_tiles(tiles, tmp_path / "out", "isolated").paths[0])
    with pytest.raises(TypeError, match=r"cloud\[mask == 0\]"):
        cloud[~cloud["isolated"]]
    assert len(cloud[cloud["isolated"] == 0]) == len(cloud)
