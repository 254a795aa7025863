import json
import os
import pty
import signal
import struct
import subprocess
import sys
import termios
import time

import numpy as np
import pyarrow.parquet as pq
import pyproj
import pytest

import voxlens as vx
from survey_cases import (
    KEEPS,
    assert_frame_is_the_answer,
    assert_same_cloud,
    joined,
    loopback_cluster,
    write_uneven_tiles,
)


@pytest.fixture(scope="module")
def scheduler():
    pytest.importorskip("distributed")
    with loopback_cluster() as cluster:
        yield cluster.scheduler_address


@pytest.fixture(params=["here", "on a cluster"])
def where(request):
    return [] if request.param == "here" else ["--scheduler", request.getfixturevalue("scheduler")]


@pytest.fixture
def tiles(tmp_path, rng, monkeypatch):
    """Relative paths, in the working directory. Here they are read in several chunks each."""
    monkeypatch.setattr("voxlens.tiles._reading.CHUNK_SIZE", 700)
    monkeypatch.setattr("voxlens.tiles._output.ROWS_PER_PART", 500)
    monkeypatch.chdir(tmp_path)
    attributes = {
        "classification": rng.integers(1, 4, 5000, np.uint8),
        "colors": rng.integers(0, 2**16, (5000, 3), np.uint16),
        "height": rng.random(5000, np.float32),
    }
    points = rng.uniform(-6, 6, (5000, 3))
    cloud = vx.PointCloud(points, attributes, pyproj.CRS(32610), metadata={"scales": 2**-10})
    return [path.relative_to(tmp_path) for path in write_uneven_tiles(cloud, tmp_path)]


def read_all(paths):
    return joined([vx.read(path) for path in paths])


def listing():
    return sorted(os.listdir())  # noqa: PTH208


@pytest.mark.parametrize("keep", KEEPS)
def test_tiles_give_the_in_memory_answer(voxlens, tiles, keep):
    outcome = voxlens("downsample", *tiles, "-o", "out.npz", "--voxel-size", 1, "--keep", keep)
    cloud = read_all(tiles)
    expected = vx.voxel_downsample(cloud, 1, keep=keep)
    summary = f"out.npz: {len(expected):,} voxels from {len(cloud):,} finite points\n"
    assert outcome == (0, summary, "")
    assert_same_cloud(vx.read("out.npz"), expected)


@pytest.mark.parametrize(
    "name", ["office1.pcd", "autzen_bmx.txt", "sweep_source.ply", "lone_star.laz"]
)
def test_nearest_points_of_real_scans(voxlens, scan_path, tmp_path, name):
    """A scanner's lattice makes ties, which the centroid's last bit decides."""
    path, out = scan_path(name), tmp_path / "out.npz"
    assert voxlens("downsample", path, "-o", out, "--voxel-size", 0.1, "--keep", "nearest")[0] == 0
    assert_same_cloud(vx.read(out), vx.voxel_downsample(vx.read(path), 0.1, keep="nearest"))


@pytest.mark.parametrize("name", ["nebraska_1_4.las", "extrabytes.las"])
def test_las_keeps_crs_precision_classes_and_extra_dimensions(
    voxlens, scan_path, tmp_path, where, name
):
    path, out = scan_path(name), tmp_path / "out.LAZ"
    outcome = voxlens("downsample", path, "-o", out, "--voxel-size", 3, "--keep", "lowest", *where)
    assert (outcome.status, outcome.err) == (0, "")
    result, expected = vx.read(out), vx.voxel_downsample(vx.read(path), 3, keep="lowest")
    assert_same_cloud(*(cloud[np.lexsort(cloud.points.T)] for cloud in (result, expected)))
    assert result.metadata == expected.metadata


def test_the_finest_tile_sets_the_precision(voxlens, tmp_path, where):
    for name, x, scale in [("coarse", 5.5, 0.5), ("fine", 0.123, 0.001)]:
        vx.write(tmp_path / f"{name}.las", vx.PointCloud([[x, 0, 0]], metadata={"scales": scale}))
    voxlens("downsample", tmp_path / "*.las", "-o", tmp_path / "out.laz", "--voxel-size", 1, *where)
    assert sorted(vx.read(tmp_path / "out.laz").points[:, 0]) == pytest.approx([0.123, 5.5])


def test_parquet_is_a_partitioned_data_set(voxlens, tiles, where, tmp_path):
    before, cloud = listing(), read_all(tiles)
    outcome = voxlens("downsample", "tile *.laz", "-o", "out.parquet", "--voxel-size", 1, *where)
    table = pq.read_table("out.parquet")
    assert outcome.out == f"out.parquet: {len(table):,} voxels from {len(cloud):,} finite points\n"
    assert_frame_is_the_answer(table.to_pandas(), cloud, 1)
    assert json.loads(table.schema.metadata[b"voxlens"])["crs"] == cloud.crs
    assert len(list(tmp_path.glob("out.parquet/*.parquet"))) > 1
    assert listing() == ["out.parquet", *before]


@pytest.mark.parametrize("out", ["out.parquet", "out.laz"])
def test_a_scan_without_finite_points(voxlens, tmp_path, where, out):
    vx.write(tmp_path / "nan.npz", np.full((3, 3), np.nan))
    line = "downsample", tmp_path / "nan.npz", "-o", tmp_path / out, "--voxel-size", 1, *where
    assert "0 voxels from 0 finite points" in voxlens(*line).out
    assert len((vx.read if out == "out.laz" else pq.read_table)(tmp_path / out)) == 0


def test_what_the_format_cannot_hold_is_one_warning(voxlens, tiles):
    status, _, err = voxlens("downsample", *tiles, "-o", "out.ply", "--voxel-size", 1)
    assert status == 0 and err.startswith("voxlens: warning: out.ply: PLY cannot hold the CRS")
    assert len(err.splitlines()) == 1


@pytest.mark.parametrize(("out", "read"), [("out.npz", vx.read), ("out.parquet", pq.read_table)])
def test_output_is_replaced_only_when_told_to(voxlens, tiles, out, read):
    line = "downsample", *tiles, "-o", out, "--voxel-size"
    voxlens(*line, 1)
    before, rows = listing(), len(read(out))
    assert voxlens(*line, 100).failed_with(out, "--overwrite") and len(read(out)) == rows
    assert voxlens(*line, 100, "--overwrite").status == 0 and len(read(out)) == 8
    assert listing() == before


def test_overwrite_spares_inputs_and_other_peoples_files(voxlens, tiles, tmp_path):
    line = "downsample", *tiles, "--voxel-size", 1, "--overwrite", "-o"
    assert voxlens(*line, tiles[2]).failed_with("tile 2.laz is one of the inputs")
    notes = tmp_path / "mine.parquet" / "notes.txt"
    notes.parent.mkdir()
    notes.touch()
    assert voxlens(*line, "mine.parquet").failed_with("notes.txt") and notes.exists()
    assert voxlens(*line, "absent/out.laz").failed_with("there is no folder")


def test_a_tile_counts_once_however_often_it_is_named(voxlens, tiles, tmp_path):
    (tmp_path / "link.laz").symlink_to(tiles[0])
    (tmp_path / "twin.laz").hardlink_to(tiles[1])
    inputs = "tile*.laz", "tile 2*", tmp_path / tiles[3], "link.laz", "twin.laz"
    outcome = voxlens("downsample", *inputs, "-o", "out.npz", "--voxel-size", 1)
    assert f"from {len(read_all(tiles)):,} finite points" in outcome.out
    assert_same_cloud(vx.read("out.npz"), vx.voxel_downsample(read_all(tiles), 1))


@pytest.mark.parametrize("suffix", [".laz", ".npz"])
def test_tiles_that_differ_go_on_with_the_attributes_that_the_error_names(
    voxlens, tmp_path, where, suffix
):
    for name, height in [("a", 1.0), ("b", 3.0)]:
        attributes = {"height": [height, 50], name: [1, 1], "withheld": np.uint8([0, 1])}
        vx.write(tmp_path / f"{name}{suffix}", vx.PointCloud(np.zeros((2, 3)), attributes))
    out = tmp_path / "out" / "out.laz"
    out.parent.mkdir()
    line = (
        "downsample",
        tmp_path / f"?{suffix}",
        "-o",
        out,
        "--voxel-size",
        1,
        "--overwrite",
        *where,
    )
    refused = voxlens(*line)
    assert refused.failed_with("lacks the attribute 'a'", "--attributes ")
    assert voxlens(*line, "--attributes", "a").failed_with(f"b{suffix} has no attribute 'a'")
    for names in (refused.err.split("--attributes ")[1].split()[0], "Height"):
        status, _, err = voxlens(*line, "--attributes", names)
        assert status == 0 and err.count("warning: 2 withheld points are left out") == 1
        assert vx.read(out)["height"].tolist() == [2] and "a" not in vx.read(out)
    assert voxlens(*line, "--attributes", "").status == 0 and "height" not in vx.read(out)


@pytest.mark.parametrize("name", ["scan.xyz", "scan.bin", "scan.npy"])
def test_columns_can_be_named(voxlens, tmp_path, where, name):
    rows = np.float32([[7, 0.25, 0.5, 0.5, 1], [9, 0.75, 0.5, 0.5, 2]])
    save = {"scan.xyz": np.savetxt, "scan.npy": np.save, "scan.bin": lambda p, a: a.tofile(p)}
    save[name](tmp_path / name, rows)
    line = "downsample", tmp_path / name, "-o", tmp_path / "out.npz", "--voxel-size", 1, *where
    if name == "scan.bin":
        assert voxlens(*line).failed_with("--columns")
    assert voxlens(*line, "--columns", "height, x, y, z, _").status == 0
    cloud = vx.read(tmp_path / "out.npz")
    assert cloud.points.tolist() == [[0.5] * 3] and cloud["height"].tolist() == [8]
    report = voxlens("inspect", tmp_path / name, "--columns=_,x,y,z,_", "--voxel-size=1", "--json")
    assert json.loads(report.out)["voxels"] == 1
    assert voxlens(*line, "--columns", "x,,z").status == 2


def test_degrees_need_a_size_for_each_axis(voxlens, tmp_path, where):
    for name, x in [("a", 8.5), ("b", 8.6)]:
        vx.write(tmp_path / f"{name}.npz", vx.PointCloud([[x, 47, 400]], crs=pyproj.CRS(4326)))
    line = "downsample", tmp_path / "?.npz", "-o", tmp_path / "out.npz", *where, "--voxel-size"
    assert voxlens(*line, 0.5).failed_with("is geographic", "to_crs", "--voxel-size X,Y,Z")
    assert len(list(tmp_path.iterdir())) == 2
    assert voxlens(*line, "0,5").status == 2
    assert voxlens(*line, "1e-5,1e-5,1", "--keep", "nearest").err == ""
    assert sorted(vx.read(tmp_path / "out.npz")["x"]) == [8.5, 8.6]


@pytest.mark.parametrize("keep", KEEPS)
def test_voxels_are_cubes_where_z_has_another_unit(voxlens, scan_path, tmp_path, where, keep):
    tiles = write_uneven_tiles(vx.read(scan_path("bmx_2010.las")), tmp_path)
    out, cloud = tmp_path / "out.npz", read_all(tiles)
    assert (
        voxlens("downsample", *tiles, "-o", out, "--voxel-size=3", "--keep", keep, *where).err == ""
    )
    result, expected = vx.read(out), vx.voxel_downsample(cloud, 3, keep=keep)
    assert len(expected) < len(vx.voxel_downsample(cloud.points, 3))
    assert_same_cloud(*(c[np.lexsort(c.points.round(6).T)] for c in (result, expected)))


@pytest.mark.parametrize("keep", ["centroid", "nearest"])
@pytest.mark.parametrize("order", [1, -1])
def test_float32_tiles_join_float64_ones(voxlens, rng, tmp_path, where, order, keep):
    """Tenths lie on the voxels' faces, where the two types fall differently."""
    tiles = [tmp_path / "single.ply", tmp_path / "double.ply"][::order]
    for tile in tiles:
        dtype = np.float32 if tile.stem == "single" else np.float64
        points, heights = rng.integers(0, 9, (900, 3)) / 10, rng.random(900)
        vx.write(tile, vx.PointCloud(points.astype(dtype), {"height": heights.astype(dtype)}))
    out, cloud = tmp_path / "out.npz", vx.concatenate(map(vx.read, tiles))
    assert (
        voxlens("downsample", *tiles, "-o", out, "--voxel-size=.1", "--keep", keep, *where)[0] == 0
    )
    result, expected = vx.read(out), vx.voxel_downsample(cloud, 0.1, keep=keep)
    assert_same_cloud(*(c[np.argsort(c["height"])] for c in (result, expected)))


@pytest.mark.parametrize("out", ["out.npz", "out.parquet"])
def test_a_warning_about_any_tile_reaches_the_user_once(voxlens, tiles, where, out):
    with tiles[2].open("r+b") as file:
        file.seek(179)  # the header's bounds
        file.write(struct.pack("<4d", 2, 1, 2, 1))
    line = "downsample", *tiles, "-o", out, "--voxel-size", 1
    for _ in range(2):
        status, _, err = voxlens(*line, "--keep", "nearest", "--overwrite", *where)
        assert status == 0 and err.count("tile 2.laz: x runs from") == 1


def test_a_copc_name_is_refused_before_the_tiles_are_read(voxlens, tmp_path):
    outcome = voxlens("downsample", "absent.laz", "-o", tmp_path / "a.copc.laz", "--voxel-size", 1)
    assert outcome.failed_with("does not write COPC")


def spoil_the_points(path):
    """Past the header, so that it is found only in mid-job."""
    data = bytearray(path.read_bytes())
    start = int.from_bytes(data[96:100], "little")
    data[start + 8 : start + 200] = b"\xff" * 192
    path.write_bytes(data)


def change(path, **changes):
    cloud = vx.read(path)
    parts = {"attributes": cloud.attributes, "crs": cloud.crs} | changes
    vx.write(path, vx.PointCloud(cloud.points, **parts))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (spoil_the_points, "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-500]), "cut off"),
        (lambda path: path.unlink(), "No such file"),
        (lambda path: change(path, crs=pyproj.CRS(32611)), "its CRS is 'WGS 84 / UTM zone 11N'"),
        (lambda path: change(path, attributes={}), "lacks the attribute 'colors'"),
    ],
    ids=["damaged", "cut off", "absent", "CRS", "attributes"],
)
def test_a_bad_tile_is_named_and_leaves_the_old_output(voxlens, tiles, where, spoil, words):
    voxlens("downsample", tiles[0], "-o", "old.parquet", "--voxel-size", 1)
    spoil(tiles[3])
    before, old = listing(), pq.read_table("old.parquet")
    for out in ("new.parquet", "new.laz", "old.parquet"):
        outcome = voxlens("downsample", *tiles, "-o", out, "--voxel-size", 1, "--overwrite", *where)
        assert outcome.failed_with("tile 3.laz", words), outcome
    assert listing() == before and pq.read_table("old.parquet") == old


@pytest.mark.parametrize(
    "line",
    [
        ["a.laz", "--voxel-size", 1],
        ["a.laz", "-o", "b.laz"],
        ["-o", "b.laz", "--voxel-size", 1],
        ["a.laz", "-o", "b.e57", "--voxel-size", 1],
        ["a.laz", "-o", "b.laz", "--voxel-size", 1, "--keep", "last"],
        ["a.laz", "-o", "b.laz", "--voxel-size", 1, "--scheduler", ""],
    ],
)
def test_wrong_usage_is_status_2(voxlens, line):
    assert voxlens("downsample", *line).status == 2


def test_an_absent_device_is_named(voxlens, tiles, where):
    line = "downsample", *tiles, "-o", "out.laz", "--voxel-size", 1, "--device", "cuda:99", *where
    assert voxlens(*line).failed_with("'cuda:99' is not here")


def test_interrupting_a_cluster_job_is_one_line_and_leaves_nothing(tiles):
    pytest.importorskip("distributed")
    before = listing()
    with loopback_cluster(workers=0) as cluster:
        line = (
            *tiles,
            "-o",
            "out.parquet",
            "--voxel-size=1",
            "--scheduler",
            cluster.scheduler_address,
        )
        with subprocess.Popen(
            [sys.executable, "-m", "voxlens", "downsample", *line],
            stderr=subprocess.PIPE,
            text=True,
            # A test run in the background hands down an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as command:
            while not cluster.scheduler.tasks and command.poll() is None:
                time.sleep(0.05)
            time.sleep(0.5)
            command.send_signal(signal.SIGINT)
            waiting, *rest = command.stderr.read().splitlines()
    assert "has no workers yet" in waiting
    assert (command.returncode, rest, listing()) == (1, ["voxlens: interrupted"], before)


def test_a_terminal_shows_progress(tiles, where):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [sys.executable, "-m", "voxlens", "downsample", *tiles, "-o", "out.laz", *where]
    done = subprocess.run([*command, "--voxel-size", "1"], stdout=subprocess.PIPE, stderr=theirs)
    os.set_blocking(ours, False)
    shown = os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    assert done.returncode == 0 and b"0%" in shown and done.stdout.startswith(b"out.laz: ")


def test_portable_is_advised_as_an_option_and_gives_the_usual_types(voxlens, tmp_path):
    vx.write(scan := tmp_path / "a.npz", vx.PointCloud([[1, 2, 3]], {"colors": [[0, 0, 1.0]]}))
    command = ["downsample", scan, "-o", tmp_path / "b.ply", "--voxel-size", 1, "--overwrite"]
    assert "; --portable gives" in voxlens(*command).err
    assert voxlens(*command, "--portable").err == ""
    assert vx.read(tmp_path / "b.ply")["colors"].tolist() == [[0, 0, 255]]
    assert voxlens(*command).status == 0
    advice = voxlens("annotate", tmp_path / "b.ply", "-o", tmp_path / "c", "--with=outliers").err
    assert "portable=True" in advice and "--portable" not in advice  # which annotate lacks
