import struct

import numpy as np
import pytest

import voxlens as vx
from landscapes import in_order, village, wkt, write_tiles
from survey_cases import assert_same_cloud, scratch_in, tiles_in


@pytest.fixture
def tiles(rng, tmp_path):
    return write_tiles(village(rng, 45), tmp_path / "in")


def counted(cloud):
    places = cloud.points[:, :2]
    cloud["crowd"] = vx.NeighborIndex(places).count(places, 3)
    return cloud


def same(cloud):
    return cloud


@pytest.mark.parametrize("suffix", [".laz", ".ply", ".npz"])
def test_a_buffer_leaves_no_seam(rng, tmp_path, suffix):
    tiles = write_tiles(village(rng, 45), tmp_path / "in", suffix=suffix)
    expected, out = counted(in_order(tiles)), tmp_path / "new" / "out"
    paths = vx.map_tiles(counted, tmp_path / "in" / "*", out, buffer=3)
    assert paths == tiles_in(out) == [out / tile.name for tile in tiles]
    assert not scratch_in(out)
    assert_same_cloud(in_order(paths), expected)
    assert (in_order(vx.map_tiles(counted, tiles, out))["crowd"] < expected["crowd"]).any()


@pytest.mark.parametrize("buffer", [0, 2, 20])
def test_exactly_the_points_within_the_buffer_of_the_box_are_borrowed(tiles, tmp_path, buffer):
    vx.write(across := tmp_path / "across.laz", vx.read(tiles[0])[:1])
    tiles, seen = [*tiles, across], []
    clouds = [vx.read(tile) for tile in tiles]
    vx.map_tiles(lambda c: seen.append(c) or c, tiles, tmp_path / "out", buffer=buffer)
    for own, given in zip(clouds, seen, strict=True):
        low, high = own.points.min(axis=0) - buffer, own.points.max(axis=0) + buffer
        near = [c[((low <= c.points) & (c.points <= high))[:, :2].all(axis=1)] for c in clouds]
        np.testing.assert_array_equal(given["serial"], vx.concatenate(near)["serial"])
        np.testing.assert_array_equal(given.points[~given["borrowed"]], own.points)
        assert given["borrowed"].dtype == bool


def test_a_stale_box_in_a_header_leaves_no_seam(rng, tmp_path):
    tiles = write_tiles(village(rng, 45), tmp_path / "in", suffix=".las")
    expected = counted(in_order(tiles))
    with tiles[4].open("r+b") as file:
        file.seek(179)
        file.write(struct.pack("<4d", 2, 1, 2, 1))
    with pytest.warns(UserWarning, match="stale"):
        paths = vx.map_tiles(counted, tiles, tmp_path / "out", buffer=3)
    assert_same_cloud(in_order(paths), expected)


def test_the_function_may_drop_rows_or_make_a_new_cloud(tiles, tmp_path):
    out, whole = tmp_path / "out", in_order(tiles)
    paths = vx.map_tiles(lambda cloud: cloud[cloud["truth"] == 0], tiles, out, buffer=5)
    assert_same_cloud(in_order(paths), whole[whole["truth"] == 0])
    paths = vx.map_tiles(lambda cloud: vx.PointCloud(cloud.points), tiles, out, buffer=5)
    assert sum(vx.info(path).count for path in paths) == len(whole)
    with pytest.raises(ValueError, match=r"0\.laz: .* without the attribute 'borrowed'"):
        vx.map_tiles(lambda cloud: vx.PointCloud(cloud.points[::2]), tiles, out, buffer=5)
    with pytest.raises(TypeError, match=r"returned a NoneType(?s:.*)0\.laz"):
        vx.map_tiles(lambda cloud: None, tiles, out)


def test_a_failure_names_its_tile_and_a_second_run_resumes(tiles, tmp_path):
    out, calls = tmp_path / "out", []

    def failing_once(cloud):
        calls.append(len(cloud))
        return cloud if len(calls) != 4 else 1 / 0

    with pytest.raises(ZeroDivisionError, match=r"3\.laz"):
        vx.map_tiles(failing_once, tiles, out, buffer=3)
    finished = {path: path.stat().st_ino for path in tiles_in(out)}
    assert not scratch_in(out)
    assert sorted(path.name for path in finished) == ["0.laz", "1.laz", "2.laz"]
    paths = vx.map_tiles(failing_once, tiles, out, buffer=3, resume=True)
    assert len(calls) == 10 and calls[3] == calls[4]
    assert all(path.stat().st_ino == inode for path, inode in finished.items())
    assert_same_cloud(in_order(paths), in_order(tiles))


def test_what_cannot_be_written_becomes_plain_laz(scan_path, tmp_path):
    (copc := tmp_path / "star.copc.laz").symlink_to(scan_path("lone_star.laz"))
    [path] = vx.map_tiles(lambda cloud: cloud[:5], copc, tmp_path / "out")
    assert (path.name, vx.info(path).count) == ("star.laz", 5)
    np.save(tmp_path / "a.b.npy", [[0, 0, 1.0], [np.nan, 0, 0]])
    with pytest.warns(UserWarning, match="cannot hold 1 points that are not finite"):
        [path] = vx.map_tiles(same, tmp_path / "a.b.npy", tmp_path / "out")
    assert (path.name, vx.read(path).points.tolist()) == ("a.b.laz", [[0, 0, 1]])


def test_an_empty_tile_stays_empty(tiles, tmp_path):
    vx.write(tiles[4], vx.read(tiles[4])[:0])
    paths = vx.map_tiles(counted, tiles, tmp_path / "out", buffer=3)
    assert_same_cloud(in_order(paths), counted(in_order(tiles)))


def test_bad_jobs_are_refused_before_anything_is_written(tiles, tmp_path):
    out, twin = tmp_path / "out", tmp_path / "0.laz"
    cloud = vx.read(tiles[0])
    vx.write(twin, cloud)
    with pytest.raises(ValueError, match="would both be written"):
        vx.map_tiles(same, [*tiles, twin], out)
    with pytest.raises(ValueError, match="one of the inputs"):
        vx.map_tiles(same, tiles, tiles[0].parent)
    with pytest.raises(NotADirectoryError):
        vx.map_tiles(same, tiles, twin)
    with pytest.raises(ValueError, match="buffer is -1"):
        vx.map_tiles(same, tiles, out, buffer=-1)
    with pytest.raises(TypeError, match="function is"):
        vx.map_tiles(tiles, same, out)
    cloud.crs = wkt(32610)
    vx.write(tiles[7], cloud)
    with pytest.raises(ValueError, match=r"7\.laz differs .* CRS"):
        vx.map_tiles(same, tiles, out)
    assert not out.exists()
