"""What a run of `map_tiles` keeps, redoes and refuses, and what it leaves once it has ended."""

import errno
import json
import os
import shutil
import threading
import time

import numpy as np
import pytest

import voxlens as vx
from landscapes import village, write_tiles
from survey_cases import loopback_cluster, scratch_in, tiles_in


@pytest.fixture
def tiles(rng, tmp_path):
    return write_tiles(village(rng, 30, 1), tmp_path / "in")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="module")
def cluster():
    pytest.importorskip("distributed")
    with loopback_cluster() as cluster:
        yield cluster


@pytest.fixture(params=["threads", "cluster"])
def on_dask(request):
    distributed = pytest.importorskip("distributed")
    if request.param == "cluster":
        with distributed.Client(request.getfixturevalue("cluster")):
            yield
    else:
        import dask

        with dask.config.set(scheduler="threads", num_workers=2):
            yield


def marking(mark, calls=np.inf):
    """A function that leaves its mark on this many tiles, and then fails."""
    made = []

    def function(cloud):
        made.append(mark)
        if len(made) > calls:
            raise ZeroDivisionError
        cloud["mark"] = np.full(len(cloud), mark, np.uint8)
        return cloud

    return function


def marks(folder):
    return [int(vx.read(path)["mark"][0]) for path in tiles_in(folder)]


def wait_for(path):
    deadline = time.monotonic() + 120
    while not path.exists():
        assert time.monotonic() < deadline, f"{path} never appeared"
        time.sleep(0.02)


def test_resuming_keeps_what_the_last_run_wrote_and_redoes_older_tiles(tiles, out):
    vx.map_tiles(marking(1), tiles, out)
    with pytest.raises(ZeroDivisionError):
        vx.map_tiles(marking(2, calls=3), tiles, out)
    with pytest.raises(ZeroDivisionError):
        vx.map_tiles(marking(3, calls=2), tiles, out, resume=True)
    assert marks(out) == [2, 2, 2, 3, 3, 1, 1, 1, 1]
    vx.map_tiles(marking(4), tiles, out, resume=True)
    assert marks(out) == [2, 2, 2, 3, 3, 4, 4, 4, 4] and not scratch_in(out)
    vx.map_tiles(marking(5), tiles, out, resume=True, buffer=1)
    assert marks(out) == [5] * 9


@pytest.mark.parametrize("kept_bytes", [100, -300, None], ids=["header", "points", "absent"])
def test_a_run_that_a_bad_tile_ends_at_once_is_still_the_last(tiles, out, kept_bytes):
    vx.map_tiles(marking(1), tiles, out)
    good = tiles[5].read_bytes()
    tiles[5].write_bytes(good[:kept_bytes]) if kept_bytes else tiles[5].unlink()
    with pytest.raises((ValueError, FileNotFoundError), match=r"5\.laz"):
        vx.map_tiles(marking(2), tiles, out)
    tiles[5].write_bytes(good)
    vx.map_tiles(marking(2), tiles, out, resume=True)
    assert marks(out) == [2] * 9


def test_a_changed_tile_is_redone_with_those_that_borrow_from_it(tiles, out):
    vx.map_tiles(marking(1), tiles, out, buffer=2)
    vx.write(tiles[0], vx.read(tiles[0])[1:])
    vx.map_tiles(marking(2), tiles, out, buffer=2, resume=True)
    assert marks(out) == [2, 2, 1, 2, 2, 1, 1, 1, 1]
    vx.map_tiles(marking(3), tiles[:8], out, buffer=2, resume=True)
    assert marks(out) == [2, 2, 1, 2, 3, 3, 1, 3, 1]


def test_a_file_that_no_run_made_is_refused_and_stays(tiles, out):
    vx.map_tiles(marking(1), tiles[:4], out)
    for name in ("7.laz", "2.laz"):
        (out / name).write_text("mine")
        with pytest.raises(FileExistsError, match=f"{name} exists.*no run.*resume=False"):
            vx.map_tiles(marking(2), tiles, out, resume=True)
        assert (out / name).read_text() == "mine" and len(tiles_in(out)) == 5
    assert not scratch_in(out)


def test_a_copy_of_the_survey_and_its_folder_resumes(tiles, out, tmp_path):
    vx.map_tiles(marking(1), tiles, out, buffer=2)
    (out / "8.laz").unlink()
    for name in ("in", "out"):
        shutil.copytree(tmp_path / name, tmp_path / "copy" / name, copy_function=shutil.copy)
    vx.map_tiles(marking(2), tmp_path / "copy/in/*", tmp_path / "copy/out", buffer=2, resume=True)
    assert marks(tmp_path / "copy/out") == [1] * 8 + [2]


def test_a_listing_of_the_outputs_can_be_the_next_jobs_input(tiles, out, tmp_path):
    vx.map_tiles(marking(1), tiles, out)
    assert len(vx.map_tiles(marking(2), out.iterdir(), tmp_path / "next")) == 9


def test_resuming_a_finished_job_reads_no_points(tiles, out, monkeypatch):
    paths = vx.map_tiles(marking(1), tiles, out)
    monkeypatch.delattr("voxlens.tiles._reading.read_chunks")
    assert vx.map_tiles(marking(2, calls=0), tiles, out, resume=True) == paths


def test_the_record_has_a_version_and_a_line_a_tile(tiles, out):
    for _ in range(2):
        vx.map_tiles(marking(1), tiles, out)
    record = out / ".voxlens-tiles.jsonl"
    header, *entries = map(json.loads, record.read_text().splitlines())
    assert header == {"version": 1} and [e["tile"] for e in entries] == [t.name for t in tiles]
    record.write_bytes(record.read_bytes()[:-40])
    (out / "8.laz").unlink()
    vx.map_tiles(marking(2), tiles, out, resume=True)
    vx.map_tiles(marking(3), tiles, out, resume=True)
    assert marks(out) == [1] * 8 + [2]
    record.write_text('{"version": 2}\n')
    with pytest.raises(ValueError, match=r"format version 2.*Upgrade voxlens"):
        vx.map_tiles(marking(3), tiles, out)


def test_a_run_that_ends_between_recording_a_tile_and_moving_it_resumes(tiles, out, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    vx.map_tiles(marking(1), tiles, out)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "move", interrupt)
        vx.map_tiles(marking(2), tiles, out)
    vx.map_tiles(marking(3), tiles, out, resume=True)
    assert marks(out) == [3] * 9 and not scratch_in(out)


def test_an_output_keeps_its_link_and_its_permissions(tiles, out, tmp_path):
    out.mkdir()
    (elsewhere := tmp_path / "elsewhere.laz").touch(0o640)
    (out / "0.laz").symlink_to(elsewhere)
    vx.map_tiles(marking(1), tiles[0], out)
    vx.map_tiles(marking(2), tiles[0], out, resume=True)
    assert (out / "0.laz").is_symlink() and elsewhere.stat().st_mode & 0o777 == 0o640
    assert marks(out) == [1]


def test_a_second_run_in_this_process_is_refused_and_the_first_goes_on(tiles, out, tmp_path):
    (link := tmp_path / "link").symlink_to(out)

    def intruding(cloud):
        for resume in (True, False):
            with pytest.raises(BlockingIOError, match="link is being written by another run"):
                vx.map_tiles(marking(2), tiles, link, resume=resume)
        return marking(1)(cloud)

    vx.map_tiles(intruding, tiles[:3], out)
    vx.map_tiles(marking(3), tiles[:3], out, resume=True)
    assert marks(out) == [1] * 3 and not scratch_in(out)


def test_a_file_system_without_locks_still_works(tiles, out, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr("fcntl.lockf", unsupported)
    with pytest.warns(UserWarning, match="has no locks"):
        vx.map_tiles(marking(1), tiles[0], out)
    assert marks(out) == [1] and not scratch_in(out)


def test_a_task_that_outlives_its_call_writes_nothing(on_dask, tiles, out, tmp_path):
    """One tile fails while the other is held up, which goes on once the next run has ended."""
    started, released, ended = (tmp_path / name for name in ("started", "released", "ended"))
    slow_serial = vx.read(tiles[0])["serial"][0]

    def wait(path):
        deadline = time.monotonic() + 120
        while not path.exists() and time.monotonic() < deadline:
            time.sleep(0.02)

    def function(cloud):
        if slow_serial not in cloud["serial"]:
            wait(started)
            raise ZeroDivisionError
        started.touch()
        wait(released)
        cloud["mark"] = np.ones(len(cloud), np.uint8)
        threading.Timer(1, ended.touch).start()  # by when the tile would have been written
        return cloud

    with pytest.raises(ZeroDivisionError):
        vx.dask.map_tiles(function, tiles[:2], out)
    assert list(out.iterdir()) == []
    vx.map_tiles(marking(2), tiles[:2], out)
    released.touch()
    wait_for(ended)
    assert marks(out) == [2, 2] and not scratch_in(out)


def test_on_dask_finished_tiles_stay_when_another_fails(on_dask, tiles, out):
    last_serial = vx.read(tiles[1])["serial"][0]

    def function(cloud):
        if last_serial in cloud["serial"]:
            deadline = time.monotonic() + 120
            while not (out / "0.laz").exists() and time.monotonic() < deadline:
                time.sleep(0.02)
            raise ZeroDivisionError
        cloud["mark"] = np.ones(len(cloud), np.uint8)
        return cloud

    with pytest.raises(ZeroDivisionError):
        vx.dask.map_tiles(function, tiles[:2], out)
    vx.dask.map_tiles(marking(2), tiles[:2], out, resume=True)
    assert marks(out) == [1, 2]


def test_the_workers_warnings_reach_the_caller_in_every_job(on_dask, out, tmp_path):
    def function(cloud):
        np.log(np.zeros(1))
        return cloud

    np.save(tmp_path / "a.npy", [[0, 0, 1], [np.nan, 0, 0], [0, np.inf, np.nan], [1, 1, 1]])
    for _ in range(3):  # so that a worker meets the same warning again
        with pytest.warns((UserWarning, RuntimeWarning)) as caught:
            vx.dask.map_tiles(function, tmp_path / "a.npy", out)
        said = {str(warning.message): warning.category for warning in caught}
        assert said[f"{out / 'a.laz'}: LAZ cannot hold 2 points that are not finite"] is UserWarning
        assert said["divide by zero encountered in log"] is RuntimeWarning
