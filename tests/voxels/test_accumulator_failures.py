import gc
import multiprocessing
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import voxlens as vx
from interrupts import sweep
from survey_cases import assert_same_cloud, gappy_cloud, joined, mixed_cloud, pieces
from voxlens.runtime._array import Array
from voxlens.runtime._call import Call

pyproj = pytest.importorskip("pyproj")

UTM_10, UTM_11 = pyproj.CRS(32610), pyproj.CRS(32611)


def one_point(points=((0, 0, 0),), crs=UTM_10, metadata=None, **attributes):
    attributes = {"intensity": np.uint16([1]), "gps_time": [0.0]} | attributes
    attributes = {name: values for name, values in attributes.items() if values is not None}
    return vx.PointCloud(points, attributes, crs, metadata=metadata or {"global_encoding": 0})


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"voxel_size": 0}, ValueError, "voxel_size is 0"),
        ({"voxel_size": np.nan}, ValueError, "voxel_size is nan"),
        ({"voxel_size": [1, 1, 1, 1]}, ValueError, "voxel_size has shape"),
        ({"voxel_size": "1"}, TypeError, "voxel_size"),
        ({"origin": np.inf}, ValueError, "origin is inf"),
        ({"keep": "nearest"}, ValueError, "two passes"),
        ({"keep": "last"}, ValueError, "keep is 'last'"),
        ({"reduce": "max"}, TypeError, "reduce is 'max'"),
        ({"reduce": {"a": "median"}}, ValueError, "'median'"),
        ({"keep": "first", "reduce": {"a": "max"}}, ValueError, "reduce is given"),
        ({"device": "cuda:99"}, vx.DeviceError, "cuda:99"),
    ],
)
def test_bad_arguments_fail_before_any_point(options, error, words):
    with pytest.raises(error, match=words):
        vx.VoxelAccumulator(**{"voxel_size": 1} | options)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (one_point(crs=UTM_11), "CRS is 'WGS 84 / UTM zone 11N', not 'WGS 84 / UTM zone 10N'"),
        (one_point(crs=None), "CRS is none"),
        (one_point(intensity=None), "lacks the attribute 'intensity'"),
        (one_point(nir=[1]), "extra attribute 'nir'"),
        (one_point(intensity=[0.5]), "'intensity' is float64, not uint16"),
        (one_point(intensity=np.uint16([[1, 2]])), r"'intensity' is uint16\[2\]"),
        (one_point([[0, 0]]), "points are 2-D, not 3-D"),
        (one_point(metadata={"global_encoding": 1}), "standard GPS time, not GPS week time"),
    ],
)
def test_a_different_cloud_is_refused_with_the_difference(other, words):
    accumulator, second = vx.VoxelAccumulator(1), vx.VoxelAccumulator(1)
    accumulator.add(one_point())
    second.add(other)
    with pytest.raises(ValueError, match=words):
        accumulator.add(other)
    with pytest.raises(ValueError, match=words):
        accumulator.merge(second)
    assert accumulator.counts.tolist() == [1]


def test_another_spelling_or_order_is_no_difference():
    accumulator, other = vx.VoxelAccumulator(1), one_point(crs=UTM_10.to_wkt("WKT1_GDAL"))
    other.attributes = {"gps_time": np.array([4.0]), "intensity": np.array([3], ">u2")}
    accumulator.add(one_point())
    accumulator.add(other)
    assert_same_cloud(accumulator.result(), one_point(intensity=np.uint16([2]), gps_time=[0.0]))


@pytest.mark.parametrize(
    "options", [{"voxel_size": 2}, {"origin": 0.5}, {"keep": "first"}, {"reduce": {"a": "max"}}]
)
def test_only_like_accumulators_merge(options):
    accumulator = vx.VoxelAccumulator(1)
    accumulator.merge(vx.VoxelAccumulator([1, 1, 1], reduce={}))
    with pytest.raises(ValueError, match=f"other has .*{next(iter(options))}"):
        accumulator.merge(vx.VoxelAccumulator(**{"voxel_size": 1} | options))
    with pytest.raises(TypeError, match="other is a PointCloud"):
        accumulator.merge(one_point())


@pytest.mark.parametrize(
    ("options", "cloud", "words"),
    [
        ({}, [[0, 0, 0], [1e300, 0, 0]], "beyond int64"),
        ({"keep": "lowest"}, [[0, 0]], "have no z"),
        ({"reduce": {"intensity": "max"}}, [[0, 0, 0]], "reduce names 'intensity'"),
    ],
)
def test_a_refused_first_cloud_decides_nothing(device, options, cloud, words):
    accumulator = vx.VoxelAccumulator(1, **options, device=device)
    with pytest.raises(ValueError, match=words):
        accumulator.add(cloud)
    accumulator.add(one_point())
    assert_same_cloud(accumulator.result(), one_point())


def small_clouds(rng, finite=False):
    """The second has old and new voxels, so that every table both grows and is updated."""
    cloud = mixed_cloud(rng, 400)
    cloud.attributes = {name: cloud[name] for name in ("classification", "species", "colors")}
    cloud.points[:100] /= 2
    if finite:  # which lets scattered points go straight to the table
        cloud.points[~np.isfinite(cloud.points)] = 0
    return pieces(cloud, [100])


@pytest.mark.parametrize("keep", ["centroid", "lowest"])
@pytest.mark.parametrize("finite", [False, True])
def test_running_out_of_memory_at_any_step_changes_nothing(device, rng, keep, finite, monkeypatch):
    first, second = small_clouds(rng, finite)
    accumulator = vx.VoxelAccumulator(1, keep=keep, device=device)
    accumulator.add(first)
    before, allocate, failures = accumulator.result(), Array.allocate, 0

    def rationed(*arguments):
        if next(ration) == failures:
            raise MemoryError
        return allocate(*arguments)

    while True:
        ration = iter(range(10_000))
        try:
            with monkeypatch.context() as patch:
                patch.setattr(Array, "allocate", rationed)
                accumulator.add(second)
            break
        except MemoryError:
            failures += 1
            assert_same_cloud(accumulator.result(), before)
    assert failures > 20
    expected = vx.voxel_downsample(joined([first, second]), 1, keep=keep)
    assert_same_cloud(accumulator.result(), expected)


def test_the_memory_limit_is_a_memory_error(device, rng):
    accumulator = vx.VoxelAccumulator(0.001, device=device)
    gc.collect()
    vx.set_memory_limit(vx.memory_stats(device).in_use + 1_000_000, device)
    try:
        with pytest.raises(MemoryError):
            accumulator.add(rng.random((30_000, 3)))
    finally:
        vx.set_memory_limit(None, device)
    assert len(accumulator) == 0


@pytest.fixture
def ctrl_c():
    """A test run in the background inherits an ignored SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_an_interrupt_never_leaves_half_a_cloud(rng, monkeypatch, ctrl_c):
    first, second = small_clouds(rng)
    answers = {
        len(r): r for c in (first, joined([first, second])) for r in [vx.voxel_downsample(c, 1)]
    }
    copy_rows, outcomes = Call.copy_rows, []

    def interrupted(*arguments):
        result = copy_rows(*arguments)
        if next(steps) == len(outcomes):
            signal.raise_signal(signal.SIGINT)
        return result

    while True:
        accumulator, steps = vx.VoxelAccumulator(1), iter(range(10_000))
        accumulator.add(first)
        try:
            with monkeypatch.context() as patch:
                patch.setattr(Call, "copy_rows", interrupted)
                accumulator.add(second)
            break
        except KeyboardInterrupt:
            outcomes.append(len(accumulator))
            assert_same_cloud(accumulator.result(), answers[len(accumulator)])
            assert accumulator.counts.sum() + accumulator.dropped in (100, 400)
    assert set(outcomes) == set(answers)


@pytest.mark.filterwarnings("ignore:.*withheld")
@pytest.mark.parametrize("keep", ["centroid", "lowest"])
@pytest.mark.parametrize("change", ["first add", "add", "add to known voxels", "merge"])
def test_a_timed_interrupt_leaves_all_or_nothing_and_the_job_goes_on(device, rng, keep, change):
    first, second = gappy_cloud(rng, 2000), gappy_cloud(rng, 2000)
    first.points[::50], second.points[::50] = 0, 0
    first.points *= 2
    second.points = first.points[::-1] if change == "add to known voxels" else second.points * 2.2
    other = vx.VoxelAccumulator(1, keep=keep, device="host")
    other.add(second)

    def make():
        accumulator = vx.VoxelAccumulator(1, keep=keep, device=device)
        if change != "first add":
            accumulator.add(first)
        return accumulator

    def apply(accumulator):
        accumulator.merge(other) if change == "merge" else accumulator.add(second)

    def tallies(accumulator):
        return len(accumulator), accumulator.counts.sum(), accumulator.withheld

    untouched, whole = make(), make()
    apply(whole)
    for accumulator in sweep(make, apply, 13):
        if tallies(accumulator) == tallies(untouched):
            assert_same_cloud(accumulator.result(), untouched.result())
            apply(accumulator)
        assert tallies(accumulator) == tallies(whole)
        assert_same_cloud(accumulator.result(), whole.result())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_while_another_thread_adds_gets_whole_clouds(device, rng):
    if not device.name.endswith(("host", "cpu")):
        pytest.skip("a forked child cannot read a GPU's memory")
    points = rng.integers(0, 72, (5000, 3)) / 8  # whose sums are exact, however many adds there are
    cloud = vx.PointCloud(points, {"label": rng.integers(0, 3, 5000)})
    accumulator, stop = vx.VoxelAccumulator(1, device=device), threading.Event()

    def keep_adding():
        while not stop.is_set():
            accumulator.add(cloud)

    def go_on():
        accumulator.add(cloud)
        assert accumulator.counts.sum() % len(cloud) == 0
        assert_same_cloud(accumulator.result(), vx.voxel_downsample(cloud, 1, device="host"))

    with ThreadPoolExecutor(1) as pool:
        adding = pool.submit(keep_adding)
        try:
            for _ in range(5):
                child = multiprocessing.get_context("fork").Process(target=go_on)
                child.start()
                child.join(30)
                child.kill()
                assert child.exitcode == 0
        finally:
            stop.set()
        adding.result()


def test_threads_share_one_accumulator(device, rng):
    cloud = vx.PointCloud(rng.uniform(0, 9, (8000, 3)), {"label": rng.integers(0, 3, 8000)})
    accumulator = vx.VoxelAccumulator(1, device=device)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(accumulator.add, pieces(cloud, range(200, 8000, 200))))
    result = accumulator.result()
    assert_same_cloud(result, vx.voxel_downsample(cloud, 1)[vx.voxelize(cloud, 1).locate(result)])
    assert accumulator.counts.sum() == 8000


def test_a_pickle_of_another_version_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("voxlens.voxels._accumulator._PICKLE_VERSION", 4)
        future = pickle.dumps(vx.VoxelAccumulator(1))
    with pytest.raises(ValueError, match="version 4; expected 3"):
        pickle.loads(future)


@pytest.mark.parametrize("dtype", [np.uint32, np.int64])
def test_an_integer_mean_is_exact_up_to_its_limit_and_refused_beyond(dtype):
    most, accumulator = np.iinfo(dtype).max, vx.VoxelAccumulator(1)
    accumulator.add(vx.PointCloud([[0, 0, 0]], {"range": [dtype(most)]}))
    for _ in range(31):
        accumulator.merge(pickle.loads(pickle.dumps(accumulator)))
    assert accumulator.result()["range"].tolist() == [most]
    accumulator.merge(pickle.loads(pickle.dumps(accumulator)))
    with pytest.raises(ValueError, match=r"4,294,967,296 points.*smaller voxels"):
        accumulator.result()
