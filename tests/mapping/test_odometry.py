"""Odometry, judged against true paths and against KISS-ICP."""

import copy
import itertools
import pickle

import numpy as np
import pytest
import scipy.linalg

import voxlens as vx
from caching import cached_by_value
from interrupts import sweep
from lidar import Lidar, corridor, drive, errors, moved, rigid, scan, town
from mapping.support import floor_plan
from posed_scans import kitchen_frame, kitti_sweep
from voxlens.mapping._poses import motion_of, twist_between
from voxlens.mapping._sweep import Clock, Sweep
from voxlens.runtime import Array, Call

SMALL = Lidar(rings=24, columns=450, max_range=60)
PATHS = {
    "sudden turns": (1.0, np.repeat([0, 4, 0, -3], 6)),
    "from rest": (np.minimum(np.arange(24) / 10, 1.2), 3 * np.sin(np.arange(24) / 4)),
    "at speed": (2.5, np.sin(np.arange(16) / 4)),
}


@cached_by_value
def driven(path, skewed):
    """Sweeps with their times, and their true poses relative to the first."""
    rng, poses = np.random.default_rng(0), drive(*PATHS[path])
    scene, sweeps = town(rng, poses, 90), []
    for start, end in itertools.pairwise(poses):
        points, times = scan(rng, scene, end, SMALL, start=start if skewed else None)
        sweeps.append((points, times if skewed else None))
    return sweeps, np.linalg.inv(poses[1]) @ poses[1:]


def followed(sweeps, *arguments, **options):
    odometry = vx.Odometry(*arguments, **options)
    return odometry, [odometry.add(*each) for each in sweeps]


def drift(poses, truth):
    return np.linalg.norm((poses - truth)[:, :3, 3], axis=1)


def kiss_icp_poses(sweeps):
    config = pytest.importorskip("kiss_icp.config").load_config(None)
    pipeline, poses = pytest.importorskip("kiss_icp.kiss_icp").KissICP(config), []
    for points, times in sweeps:
        pipeline.register_frame(points.astype(float), np.empty(0) if times is None else times)
        poses.append(pipeline.last_pose)
    return np.array(poses)


def state(odometry):
    return odometry.poses.tobytes(), odometry.map.points.tobytes()


@pytest.mark.parametrize("size", [0, 1e-7, 1e-3, 1])
def test_twists_are_logarithms(rng, size):
    twist, start = rng.normal(size=6) * [size, size, size, 1, 1, 1], rigid([1, 2, 0], [5, 6, 7])
    generator = np.zeros((4, 4))
    generator[:3] = np.column_stack([np.cross(np.eye(3), twist[:3]), twist[3:]])
    np.testing.assert_allclose(motion_of(twist), scipy.linalg.expm(generator), atol=1e-12)
    np.testing.assert_allclose(twist_between(start, start @ motion_of(twist)), twist, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sweep_is_cropped_thinned_and_deskewed(device, rng, dtype):
    points = np.cumsum(rng.normal(0, 0.15, (3000, 3)), axis=0).astype(dtype)
    points[::50], points[1::70], points[2::90] = 0, np.nan, 1e30
    times, twist, call = rng.uniform(5, 7, 3000), rng.normal(0, 0.3, 6), Call(device)
    found, _ = Sweep.of(call, Array.from_numpy(points), Array.from_numpy(times), 14, 0.5, Clock())

    ranges = np.linalg.norm(points.astype(float), axis=1)
    kept = np.flatnonzero((ranges > 0) & (ranges <= 14))
    rows = np.sort(kept[np.unique(points[kept] // 0.5, axis=0, return_index=True)[1]])
    assert 3000 / 8 < len(rows) < len(kept) < 2800
    phases = (times[rows] - times.max()) / np.ptp(times)
    expected = [moved(p, motion_of(t * twist)) for p, t in zip(points[rows], phases, strict=True)]
    np.testing.assert_allclose(call.read(found.deskewed(call, twist)), expected, atol=1e-6)


def test_a_street_as_kiss_icp_has_it(device, scan_path):
    sweeps = [(kitti_sweep(scan_path, number), None) for number in range(6)]
    odometry, results = followed(sweeps, device=device)
    assert all(found.converged for found in results)
    np.testing.assert_array_equal(odometry.poses, [found.transform for found in results])
    np.testing.assert_array_equal(odometry.poses[0], np.eye(4))
    assert state(followed(sweeps, device=device)[0]) == state(odometry)
    assert odometry.poses[5, 0, 3] == pytest.approx(3.6, abs=0.1)
    assert drift(odometry.poses, kiss_icp_poses(sweeps)).max() < 0.08


def test_a_depth_camera_follows_its_recorded_path(scan_path):
    frames, truth = zip(*(kitchen_frame(scan_path, n) for n in range(0, 200, 10)), strict=True)
    odometry, results = followed([(frame,) for frame in frames], 5)
    assert all(found.converged for found in results)
    assert drift(odometry.poses, np.linalg.inv(truth[0]) @ truth).max() < 0.15


@pytest.mark.parametrize("skewed", [False, True])
@pytest.mark.parametrize("path", PATHS)
def test_it_drifts_little_and_less_than_kiss_icp(path, skewed):
    sweeps, truth = driven(path, skewed)
    odometry, results = followed(sweeps)
    ours = drift(odometry.poses, truth)
    assert all(found.converged for found in results) and ours.max() < 0.12
    theirs = drift(kiss_icp_poses(sweeps), truth)
    assert ours.max() <= theirs.max() and ours[-1] <= theirs[-1]


def test_skewed_sweeps_on_every_device_with_times_in_any_unit(device):
    sweeps, truth = driven("at speed", True)
    expected = followed(sweeps[:4], device=device)[0].poses
    assert drift(expected, truth[:4]).max() < 0.08
    for convert in lambda t: (t * 1e8).astype(np.int64) + 17 * 10**17, lambda t: t.astype("f4") - 9:
        converted = [(points, convert(times)) for points, times in sweeps[:4]]
        np.testing.assert_allclose(followed(converted, device=device)[0].poses, expected, atol=0.01)


def skewed_drive(rng, steps):
    poses = drive(steps, 0)
    scene = town(rng, poses, 60)
    sweeps = [scan(rng, scene, b, SMALL, start=a) for a, b in itertools.pairwise(poses)]
    return sweeps, np.linalg.inv(poses[1]) @ poses[1:]


@pytest.mark.parametrize(
    ("steps", "empty"),
    [([1.0] * 7, [1]), ([1.0] * 4 + [0] * 28, range(4, 29)), ([1.0] * 4 + [0.7] * 9, range(4, 10))],
    ids=["the second sweep", "it stops meanwhile", "it slows meanwhile"],
)
def test_skewed_sweeps_go_on_rightly_after_empty_ones(rng, steps, empty):
    sweeps, truth = skewed_drive(rng, steps)
    for number in empty:
        sweeps[number] = np.empty((0, 3)), np.empty(0)
    odometry, results = followed(sweeps)
    converged = [found.converged for found in results]
    assert converged == [number not in empty for number in range(len(steps))]
    assert drift(odometry.poses, truth)[converged].max() < 0.05


@pytest.mark.parametrize("kind", ["a late start", "half of each turn", "a dropped sweep"])
def test_a_clock_shows_where_sweeps_are_not_whole_turns(rng, kind):
    sweeps, truth = skewed_drive(rng, [1.0] * 8)
    kept = [0, 1, 2, 4, 5, 6, 7] if kind == "a dropped sweep" else range(8)
    odometry = vx.Odometry()
    for number in kept:
        points, times = sweeps[number]
        is_cut = kind == "half of each turn" or (kind == "a late start" and number == 0)
        seen = times > (0.5 if is_cut else 0)
        assert odometry.add(points[seen], 1.7e9 + (number + times[seen]) / 10).converged
    assert drift(odometry.poses, truth[kept]).max() < 0.06


def test_sweeps_that_are_sparser_than_the_maps_voxels(rng, scan_points):
    forest = scan_points("topography.laz")
    forest, truth = forest - forest.mean(axis=0), drive(np.ones(5), 2, height=0)
    odometry, results = followed([(moved(forest, np.linalg.inv(pose)),) for pose in truth], 80)
    assert all(found.converged for found in results) and drift(odometry.poses, truth).max() < 0.1


def test_a_first_sweep_at_rest_is_not_deskewed(rng):
    sweeps, truth = skewed_drive(rng, [0, 1.5, 1.5, 1.5])
    assert drift(followed(sweeps)[0].poses, truth).max() < 0.08


@pytest.mark.parametrize(
    ("skewed", "kept"),
    [(False, [0, 1, 2, 3, 9, 10, 10, 10, 11]), (True, [0, 1, 2, 4, 5, 6, 7, 9, 10, 11])],
)
def test_the_reach_widens_when_sweeps_are_dropped(skewed, kept):
    sweeps, truth = driven("sudden turns", skewed)
    odometry, results = followed([sweeps[number] for number in kept])
    assert all(found.converged for found in results)
    assert drift(odometry.poses, truth[kept]).max() < (0.15 if skewed else 0.08)


@pytest.mark.parametrize("kind", ["empty", "NaN", "out of range", "noise", "another place"])
def test_a_lost_sweep_takes_the_prediction_and_leaves_the_map(rng, kind):
    sweeps, truth = driven("sudden turns", False)
    odometry, _ = followed(sweeps[:3])
    points, before = sweeps[3][0], odometry.map.points
    elsewhere = town(rng, drive([0], 0), 60)
    bad = {
        "empty": points[:0],
        "NaN": points * np.nan,
        "out of range": points + 1000,
        "noise": rng.uniform(-30, 30, points.shape),
        "another place": scan(rng, elsewhere, rigid(shift=[0, 0, 1.8]), SMALL)[0],
    }[kind]
    for _ in range(2):
        earlier, last = odometry.poses[-2:]
        found = odometry.add(bad)
        assert not found.converged
        np.testing.assert_allclose(found.transform, last @ np.linalg.inv(earlier) @ last, atol=1e-9)
    np.testing.assert_array_equal(odometry.map.points, before)
    found = odometry.add(*sweeps[5])
    assert found.converged and errors(found.transform, truth[5])[0] < 0.05


@pytest.mark.parametrize("start", ["empty", "three points", "a wedge"])
def test_a_poor_first_sweep_does_not_lose_the_rest(start):
    sweeps, truth = driven("from rest", False)
    first = sweeps[0][0][: {"empty": 0, "three points": 3, "a wedge": 400}[start]]
    odometry, results = followed([(first,), sweeps[0], *sweeps[1:8]])
    assert results[-1].converged and drift(odometry.poses[1:], truth[:8]).max() < 0.1


@pytest.mark.parametrize("width", [2, 4])
def test_it_coasts_through_a_bare_corridor(rng, width):
    scene = np.concatenate([corridor(width), [[[-6, -9, 0], [-5, 9, 9]]]])
    truth = np.array([rigid(shift=[x, 0.2 * np.sin(x / 2), 1.2]) for x in np.arange(28) / 2])
    sweeps = [scan(rng, scene, pose, SMALL._replace(max_range=12))[:1] for pose in truth]
    odometry, results = followed(sweeps)
    assert [(r.converged, r.free_motions) for r in results[-8:]] == [(False, 1)] * 8
    off = np.abs(odometry.poses - np.linalg.inv(truth[0]) @ truth)[:, :3, 3].max(axis=0)
    assert (off < [0.4, 0.08, 0.08]).all()
    assert odometry.map.points[:, 0].max() > 22


@pytest.mark.parametrize("dims", [2, 3])
def test_a_2d_lidar(rng, dims):
    truth = drive(np.full(12, 0.15), 3, height=0)
    odometry, results = followed([(floor_plan(rng, pose)[:, :dims],) for pose in truth], 20)
    assert all(found.converged for found in results)
    assert drift(odometry.poses, truth).max() < 0.03


def test_memory_is_level_over_a_thousand_sweeps(rng):
    """The street repeats, so the same 20 sweeps serve for all of it."""
    poses, lidar = drive(np.ones(19), 0), Lidar(16, 180, max_range=25)
    block = town(rng, drive(np.ones(120), 0) @ rigid(shift=[-50, 0, 0]), 400)[1:]
    block = block[(block[:, 0, 0] >= 0) & (block[:, 0, 0] < 20)]
    scene = np.concatenate(
        [town(rng, poses, 0), *(block + np.array([x, 0, 0]) for x in range(-60, 61, 20))]
    )
    sweeps = [scan(rng, scene, pose, lidar)[0] for pose in poses]
    odometry, held = vx.Odometry(25, voxel_size=1, device="host"), []
    for number in range(1000):
        odometry.add(sweeps[number % 20])
        stats = vx.memory_stats("host")
        held.append((stats.in_use + stats.cached, len(odometry.map.table)))
    early, late = np.max(held[100:300], axis=0), np.max(held[800:], axis=0)
    assert (late < 1.1 * early).all()
    assert odometry.poses[-1, 0, 3] == pytest.approx(999, rel=0.01)


@pytest.mark.parametrize("after", [0, 1, 3])
def test_unpickled_it_goes_on_with_the_same_bits(device, after):
    sweeps = driven("sudden turns", True)[0][:5]
    odometry, _ = followed(sweeps[:after], 80, voxel_size=1, device=device)
    restored = pickle.loads(pickle.dumps(odometry))
    if restored.map.device is not device:
        pytest.skip("a pickle does not keep the schedule that tests give a device")
    for each in sweeps[after:]:
        odometry.add(*each), restored.add(*each)
    assert state(restored) == state(odometry) and restored.max_range == 80
    with pytest.raises(ValueError, match="Upgrade voxlens"):
        restored.__setstate__(odometry.__getstate__() | {"version": 2})


@pytest.mark.parametrize("after", [0, 1, 2])
def test_ctrl_c_adds_a_sweep_whole_or_not_at_all(after):
    sweeps = driven("at speed", True)[0]
    odometry, whole = followed(sweeps[:after])[0], followed(sweeps[: after + 1])[0]
    for stopped in sweep(lambda: copy.copy(odometry), lambda o: o.add(*sweeps[after]), 12):
        if state(stopped) == state(odometry):
            stopped.add(*sweeps[after])
        assert state(stopped) == state(whole)


@pytest.mark.parametrize(
    "options",
    [{"max_range": 0}, {"max_range": np.inf}, {"voxel_size": -1}, {"voxel_size": 100}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} is"):
        vx.Odometry(**options)


@pytest.mark.parametrize(
    "arguments",
    [
        {"sweep": np.ones((3, 4))},
        {"times": [0, 1]},
        {"times": np.ones((3, 1))},
        {"times": [0, np.nan, 1]},
        {"times": [True, False, True]},
    ],
)
def test_a_bad_sweep_is_named_and_changes_nothing(arguments):
    odometry = vx.Odometry()
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(arguments))}"):
        odometry.add(**{"sweep": np.eye(3)} | arguments)
    assert odometry.poses.shape == (0, 4, 4) and not len(odometry.map)
