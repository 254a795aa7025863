import os
import shutil
import signal
import sys

import numpy as np
import pytest

import voxlens as vx
from survey_cases import (
    KEEPS,
    assert_frame_is_the_answer,
    gappy_cloud,
    joined,
    loopback_cluster,
    mixed_cloud,
    pieces,
    write_uneven_tiles,
)

pyproj = pytest.importorskip("pyproj")

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    with loopback_cluster() as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def lone_star(scan_path, tmp_path_factory):
    """Its tiles, and all their points in one cloud."""
    tiles = write_uneven_tiles(vx.read(scan_path("lone_star.laz")), tmp_path_factory.mktemp("star"))
    return tiles, joined([vx.read(tile) for tile in tiles])


@pytest.fixture
def mixed(rng, tmp_path):
    """Tiles that cover the same ground, one of them empty."""
    cloud = mixed_cloud(rng)
    for name in ("day", "wave", "tensor"):
        del cloud[name]
    tiles = []
    for number, piece in enumerate(pieces(cloud, [40, 40, 2000])):
        tiles.append(tmp_path / f"{number}.npz")
        vx.write(tiles[-1], piece)
    return tiles, cloud


def test_lone_star_in_uneven_overlapping_tiles(client, lone_star):
    tiles, cloud = lone_star
    voxels = vx.dask.voxel_downsample(tiles, 0.1).persist()
    frame = voxels.compute()
    assert len(cloud) > 518_862 and len(frame) == 174_980
    assert_frame_is_the_answer(frame, cloud, 0.1)
    assert (frame.dtypes == voxels.dtypes).all()
    assert voxels.map_partitions(len).compute().max() < len(frame) / 2
    holders = client.who_has(distributed.futures_of(voxels)).values()
    assert len({worker for workers in holders for worker in workers}) == 2


@pytest.mark.parametrize("keep", KEEPS)
def test_every_keep_and_kind_of_attribute(client, mixed, keep):
    tiles, cloud = mixed
    frame = vx.dask.voxel_downsample(tiles, 1, origin=0.25, keep=keep, npartitions=11).compute()
    assert_frame_is_the_answer(frame, cloud, 1, keep, origin=0.25)


@pytest.mark.parametrize("keep", ["centroid", "nearest"])
def test_missing_values_and_withheld_points_are_as_in_memory(client, rng, tmp_path, keep):
    cloud = gappy_cloud(rng)
    for number, piece in enumerate(pieces(cloud, [100, 350])):
        vx.write(tmp_path / f"{number}.npz", piece)
    with pytest.warns(UserWarning, match=f"^{cloud['withheld'].sum()} withheld") as caught:
        frame = vx.dask.voxel_downsample(tmp_path / "*.npz", 1, keep=keep).compute()
    assert sum("withheld" in str(warning.message) for warning in caught) == 1
    assert_frame_is_the_answer(frame, cloud[cloud["withheld"] == 0], 1, keep)


def test_columns_attributes_and_a_file_named_twice(client, tmp_path):
    (tmp_path / "a.xyz").write_text("6.5 0.5 0.5 0.5 1\n9.5 0.5 0.5 0.5 2\n")
    paths, columns = [tmp_path / "*.xyz", tmp_path / "a.xyz"], ["height", "x", "y", "z", "other"]
    frame = vx.dask.voxel_downsample(paths, 1, columns=columns, attributes=["height"]).compute()
    assert frame.to_dict("records") == [{"x": 0.5, "y": 0.5, "z": 0.5, "count": 2, "height": 8}]
    with pytest.raises(TypeError, match="attributes is 'height'; expected a list"):
        vx.dask.voxel_downsample(paths, 1, attributes="height")


@pytest.mark.parametrize("npartitions", [1, 3])
def test_one_file_with_reduce_and_device(client, mixed, npartitions):
    tile, reduce = mixed[0][2], {"intensity": "max", "species": "min"}
    voxels = vx.dask.voxel_downsample(
        tile, 1, reduce=reduce, device="host", npartitions=npartitions
    )
    assert voxels.npartitions == npartitions
    assert_frame_is_the_answer(voxels.compute(), vx.read(tile), 1, reduce=reduce)


def test_it_is_a_data_frame_like_any_other(client, mixed, monkeypatch):
    tiles, cloud = mixed
    monkeypatch.chdir(tiles[0].parent)
    voxels, grid = vx.dask.voxel_downsample("*.npz", 1), vx.voxelize(cloud, 1)
    assert len(voxels) == len(grid)
    assert voxels[voxels.x > 0]["count"].sum().compute() == grid.counts[grid.keys[:, 0] >= 0].sum()


def test_without_a_cluster_it_runs_here_and_changes_no_setting(mixed):
    import dask

    tiles, cloud = mixed
    before = dict(os.environ)
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        assert_frame_is_the_answer(vx.dask.voxel_downsample(tiles, 1).compute(), cloud, 1)
    assert dict(os.environ) == before


def test_workers_are_spawned_and_keep_to_their_share_of_the_cores(client, lone_star):
    def threads():
        import multiprocessing

        import pyarrow

        # Neither the SYCL driver nor lazrs reports the size of its pool.
        settings = [int(os.environ[name]) for name in ("DPCPP_CPU_NUM_CUS", "RAYON_NUM_THREADS")]
        pools = [int(vx.devices()[-1].description.split()[0]), pyarrow.cpu_count(), *settings]
        return type(multiprocessing.current_process()).__name__, pools

    len(vx.dask.voxel_downsample(lone_star[0], 1))
    for process, pools in client.run(threads).values():
        assert process == "SpawnProcess" and set(pools) == {1}


def test_a_name_that_clashes_with_count_is_kept(client, tmp_path):
    vx.write(tmp_path / "a.npz", vx.PointCloud(np.zeros((2, 3)), {"count": [7, 7]}))
    with pytest.warns(UserWarning, match="'count' .*'extra_count'"):
        frame = vx.dask.voxel_downsample(tmp_path / "a.npz", 1).compute()
    assert frame[["count", "extra_count"]].to_numpy().tolist() == [[2, 7]]


def test_bad_headers_and_arguments_fail_before_the_job(tmp_path):
    north, south = tmp_path / "north.laz", tmp_path / "south.laz"
    vx.write(north, vx.PointCloud([[0, 0, 0]], crs=pyproj.CRS(32610)))
    vx.write(south, vx.PointCloud([[0, 0, 0]], crs=pyproj.CRS(32710)))
    with pytest.raises(ValueError, match=r"south\.laz differs from .*north\.laz: its CRS is .*10S"):
        vx.dask.voxel_downsample([north, south], 1)
    with pytest.raises(FileNotFoundError, match=r"absent\.laz"):
        vx.dask.voxel_downsample([north, tmp_path / "absent.laz"], 1)
    with pytest.raises(ValueError, match="paths is empty"):
        vx.dask.voxel_downsample([], 1)
    with pytest.raises(ValueError, match="reduce names 'height'"):
        vx.dask.voxel_downsample(north, 1, reduce={"height": "max"})
    with pytest.raises(ValueError, match="npartitions is 0"):
        vx.dask.voxel_downsample(north, 1, npartitions=0)


def test_a_worker_names_the_tile_that_it_refuses(client, mixed):
    tiles, cloud = mixed
    voxels = vx.dask.voxel_downsample(tiles, 1)
    vx.write(tiles[3], cloud)
    with pytest.raises(ValueError, match=r"3\.npz: the file changed during the job"):
        voxels.compute()
    del cloud["flag"]
    vx.write(tiles[3], cloud)
    with pytest.raises(ValueError, match=r"3\.npz differs from .* lacks the attribute 'flag'"):
        vx.dask.voxel_downsample(tiles, 1).compute()


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r'pip install "voxlens\[dask\]"'):
        vx.dask.voxel_downsample(["a.laz"], 1)


@pytest.mark.parametrize("moment", ["shuffle-transfer", "merge_to_frame"])
def test_killing_a_worker_in_mid_job_changes_no_bit(client, lone_star, tmp_path, moment):
    """The first worker to finish two tasks of this kind dies, with the voxels that it holds."""

    class KillOnce(distributed.WorkerPlugin):
        name, finished = "kill-once", 0

        def transition(self, key, start, finish, **_):
            self.finished += start == "executing" and moment in str(key)
            if self.finished == 2 and not marker.exists():
                marker.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)

    tiles, cloud = lone_star
    marker = tmp_path / "killed"
    client.wait_for_workers(2, timeout=120)
    undisturbed = vx.dask.voxel_downsample(tiles, 0.1).compute()
    # Under new names, so that the cluster has nothing of the first job to reuse.
    copies = [shutil.copy(tile, tmp_path) for tile in tiles]
    workers = set(client.run(os.getpid).values())
    client.register_plugin(KillOnce())
    frame = vx.dask.voxel_downsample(copies, 0.1).compute()
    client.wait_for_workers(2, timeout=120)
    client.unregister_worker_plugin("kill-once")
    assert workers - set(client.run(os.getpid).values()) == {int(marker.read_text())}
    assert frame.equals(undisturbed)
    assert_frame_is_the_answer(frame, cloud, 0.1)
