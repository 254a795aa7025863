"""The commands over tiles, when they are stopped, repeated, run twice at once, or fill the disk."""

import contextlib
import errno
import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import voxlens as vx
from landscapes import in_order, village, write_tiles
from survey_cases import assert_same_cloud, loopback_cluster, scratch_in, tiles_in

# Runs the command in its arguments, and waits on standard input in place of writing a third tile.
HELD_AT_THE_THIRD_TILE = """
import os, sys
from voxlens.cli import main
from voxlens.io.las import _writer

write, calls = _writer.write, []

def held(*arguments):
    calls.append(None)
    if len(calls) == 3:
        if not os.fork():  # a child, such as a pool's, that outlives the run
            os.read(0, 1)
            os._exit(0)
        print("held", flush=True)
        sys.stdin.read()
    return write(*arguments)

_writer.write = held
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def tiles(rng, tmp_path):
    return write_tiles(village(rng, 30, 1), tmp_path / "in", across=2)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def held():
    """Starts a command in another process, and returns that once it is held up."""
    with contextlib.ExitStack() as stack:

        def start(*command):
            line = [sys.executable, "-c", HELD_AT_THE_THIRD_TILE, *map(str, command)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen(line, **pipes))
            assert process.stdout.readline() == b"held\n"
            return process

        yield start


@pytest.fixture
def killed(held):
    def run(*command):
        process = held(*command)
        process.kill()
        assert process.wait() == -signal.SIGKILL

    return run


def inodes(folder):
    return {path: path.stat().st_ino for path in tiles_in(folder)}


def test_resuming_redoes_the_tiles_of_other_options(voxlens, tiles, out):
    command = "annotate", *tiles, "-o", out, "--with"
    assert voxlens(*command, "ground").status == 0
    good = tiles[2].read_bytes()
    tiles[2].write_bytes(good[:-300])
    assert voxlens(*command, "ground,height", "--overwrite").failed_with("2.laz")
    tiles[2].write_bytes(good)
    assert "kept" not in voxlens(*command, "ground,height", "--resume").out
    assert "HeightAboveGround" in in_order(tiles_in(out))
    assert "4 finished tiles kept" in voxlens(*command, "height,ground", "--resume").out
    assert "kept" not in voxlens(*command, "ground,height", "--resume", "--buffer", 5).out


@pytest.mark.parametrize(
    ("steps", "kept"), [("normals", 3), ("outliers --sigmas 2", 0), ("height", 0)]
)
def test_resuming_redoes_what_a_changed_tile_decides(voxlens, tiles, out, tmp_path, steps, kept):
    """Even from afar, a tile moves the threshold for outliers, and its class 2 is the ground."""
    command = "annotate", *tiles, "--with", *steps.split(), "--buffer", 0, "-o"
    voxlens(*command, out)
    before, cloud = inodes(out), vx.read(tiles[3])[::3]
    cloud["classification"][:] = 2
    vx.write(tiles[3], cloud)
    assert voxlens(*command, out, "--resume").status == voxlens(*command, tmp_path / "new")[0] == 0
    assert len(before.items() & inodes(out).items()) == kept
    assert_same_cloud(in_order(tiles_in(out)), in_order(tiles_in(tmp_path / "new")))


def test_a_folder_without_a_record_is_not_resumed(voxlens, tiles, out):
    command = "annotate", *tiles, "-o", out, "--with", "normals"
    voxlens(*command)
    (out / ".voxlens-tiles.jsonl").unlink()
    before = inodes(out)
    assert voxlens(*command, "--resume").failed_with("0.laz exists", "no run", "--overwrite")
    assert inodes(out) == before and not scratch_in(out)
    assert voxlens(*command, "--overwrite").status == 0


def test_a_second_run_is_refused_and_the_first_goes_on(voxlens, held, tiles, out):
    command = "annotate", *tiles, "-o", out, "--with", "normals"
    first = held(*command)
    for second in [command, (*command, "--overwrite"), ("annotate", tiles[0], *command[5:])]:
        assert voxlens(*second).failed_with(f"{out} is being written by another run")
    assert voxlens("downsample", *tiles, "-o", out / "all.npz", "--voxel-size", 5).status == 0
    first.stdin.close()
    assert first.wait() == 0 and not scratch_in(out)
    assert "normals" in in_order(out.glob("*.laz")) and len(tiles_in(out)) == 5


@pytest.mark.parametrize("name", ["map.tif", "coarse.parquet"])
def test_a_second_run_to_one_file_is_refused(voxlens, tiles, tmp_path, monkeypatch, name):
    from voxlens.tiles import _reading

    pytest.importorskip("rasterio")
    raster, downsample = (
        ["raster", "--resolution=1", "--of=surface"],
        ["downsample", "--voxel-size=1"],
    )
    command = *(raster if name == "map.tif" else downsample), *tiles, "-o", tmp_path / name
    read_chunks, refusals = _reading.read_chunks, []

    def intruding(*arguments, **options):
        refusals.append(voxlens(*command).failed_with(f"{name} is being written by another run"))
        return read_chunks(*arguments, **options)

    monkeypatch.setattr(_reading, "read_chunks", intruding)
    assert voxlens(*command).status == 0 and refusals == [True] * 4
    assert not scratch_in(tmp_path)


def test_a_refused_command_leaves_a_killed_run_to_go_on(voxlens, killed, tiles, out, monkeypatch):
    command = "annotate", *tiles, "-o", out, "--with"
    killed(*command, "normals")
    finished = inodes(out)
    assert voxlens(*command, "features").failed_with("0.laz exists", "--overwrite")
    assert voxlens(*command, "normals", "--device", "cuda:99").status == 1
    monkeypatch.delattr("voxlens.tiles._reading.read_chunks")  # the first pass is not repeated
    assert voxlens(*command, "normals") == (0, f"{out}: 4 tiles of 900 points\n", "")
    assert len(finished) == 2 and finished.items() < inodes(out).items() and not scratch_in(out)


def test_a_pattern_passes_over_the_tiles_in_the_output_folder(voxlens, killed, tiles):
    out = tiles[0].parent / "out"
    command = "annotate", tiles[0].parent / "**/*.laz", "-o", out, "--with", "normals"
    killed(*command)
    assert voxlens(*command) == (0, f"{out}: 4 tiles of 900 points\n", "")
    assert "4 finished tiles kept" in voxlens(*command, "--resume").out
    assert voxlens(*command, "--overwrite").status == 0 and not scratch_in(out)
    in_place = "annotate", out / "*.laz", *command[2:], "--overwrite"
    assert voxlens(*in_place).failed_with("is one of the inputs")


def test_a_killed_run_goes_on_without_a_tile_that_was_removed(
    voxlens, killed, tiles, out, tmp_path
):
    command = "annotate", tiles[0].parent / "*.laz", "--with", "normals", "-o"
    killed(*command, out)
    tiles[3].unlink()
    assert voxlens(*command, out).status == voxlens(*command, tmp_path / "new").status == 0
    assert_same_cloud(in_order(tiles_in(out)), in_order(tiles_in(tmp_path / "new")))
    assert not scratch_in(out)


def test_a_killed_run_is_no_leave_to_replace_another_surveys_tiles(
    voxlens, killed, tiles, out, rng
):
    killed("annotate", *tiles, "-o", out, "--with", "normals")
    others = write_tiles(village(rng, 30, 1), out.parent / "other", across=2)
    assert voxlens("annotate", *others, "-o", out, "--with", "normals").failed_with("--overwrite")
    assert voxlens("annotate", *others, "-o", out, "--with", "height", "--overwrite").status == 0
    assert not scratch_in(out)


def test_after_ctrl_c_on_a_cluster_the_next_run_has_only_its_own_tiles(voxlens, tiles, out):
    distributed = pytest.importorskip("distributed")
    started, released = out.parent / "started", out.parent / "released"

    def hold_features():
        from voxlens.jobs import Job

        run = Job.run

        def held(job, *arguments):
            if "planarity" in job.writes:
                started.touch()
                while not released.exists():
                    time.sleep(0.02)
            return run(job, *arguments)

        Job.run = held

    with loopback_cluster() as cluster, distributed.Client(cluster) as client:
        client.run(hold_features)
        there = "--scheduler", cluster.scheduler_address
        command = "annotate", tiles[0], "-o", out, "--overwrite", *there, "--with"
        with subprocess.Popen(
            [sys.executable, "-m", "voxlens", *command, "features"],
            stderr=subprocess.PIPE,
            # A test run in the background hands down an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as first:
            while not started.exists() and first.poll() is None:
                time.sleep(0.02)
            first.send_signal(signal.SIGINT)
            assert first.stderr.read().startswith(b"voxlens: interrupted; the same command")
        try:
            assert voxlens("annotate", tiles[0], "-o", out, "--with", "normals").status == 0
        finally:
            released.touch()
        while any(client.run(lambda dask_worker: len(dask_worker.active_keys)).values()):
            time.sleep(0.02)
    cloud = vx.read(out / "0.laz")
    assert "normals" in cloud and "planarity" not in cloud and not scratch_in(out)


def test_the_workers_warnings_name_the_output_and_count_the_lost_points(voxlens, out, tmp_path):
    pytest.importorskip("distributed")
    np.save(tmp_path / "a.npy", [*np.eye(3), [np.nan, 0, 0], [0, 0, np.inf]])
    vx.write(tmp_path / "b.ply", np.eye(3))
    command = (
        "annotate",
        tmp_path / "?.*",
        "-o",
        out,
        "--with=normals",
        "--crs=25832",
        "--overwrite",
    )
    here = voxlens(*command)
    assert f"{out / 'a.laz'}: LAZ cannot hold 2 points that are not finite" in here.err
    assert f"{out / 'b.ply'}: PLY cannot hold the CRS" in here.err
    with loopback_cluster(workers=1) as cluster:
        there = voxlens(*command, "--scheduler", cluster.scheduler_address)
    assert there.out == here.out and sorted(there.err.splitlines()) == sorted(here.err.splitlines())


@pytest.mark.parametrize(
    "line",
    [
        "raster -o map.tif --resolution 0.05 --of surface",
        "raster -o map.tif --resolution 1 --of terrain --buffer 0",
        "raster -o map.tif --resolution 1 --of canopy",
        "annotate -o out --with outliers --buffer 0",
        "annotate -o out --with features --buffer 0",
        "downsample -o out.parquet --voxel-size 0.1",
        "downsample -o out.laz --voxel-size 0.1",
    ],
)
def test_a_write_that_fails_names_the_output_and_the_cause(voxlens, tiles, monkeypatch, line):
    """A limit on the size of files stands in for a full disk."""
    pytest.importorskip("rasterio")
    monkeypatch.chdir(folder := tiles[0].parent.parent)
    command, _, output, *_ = words = line.split()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1500, limits[1]))
    try:
        outcome = voxlens(command, *tiles, *words[1:])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome == (1, "", f"voxlens: error: {output}: {os.strerror(errno.EFBIG)}\n")
    assert [path for path in folder.glob("**/*") if path.is_file() and path not in tiles] == []
    assert not scratch_in(folder)
