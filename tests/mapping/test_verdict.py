"""`support` and `converged`, judged against the true pose."""

import math
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
from scipy.spatial import KDTree

import voxlens as vx
from lidar import Lidar, corridor, errors, moved, rigid, scan, three_buildings
from mapping.support import METHODS, NUDGE, ROOM, SWEEPS, as_map, surfaces
from posed_scans import kitchen_pair, kitti_sweep

LIDARS = [
    Lidar(),
    Lidar(columns=1800, elevations=(-30.7, 10.7), max_range=100, noise=0.03),
    Lidar(columns=720, elevations=(-15, 15), max_range=30, noise=0),
    Lidar(rings=16, columns=1800, elevations=(-15, 15)),
]


def plain_support(source, target, transform, voxel_size):
    """The definition in docs/mapping.md, for clouds whose points are at most a voxel apart."""

    def surface_of(points):
        points = vx.voxelize(points, voxel_size).centroids
        around = points[KDTree(points).query(points, 16)[1]]
        around -= around.mean(axis=1, keepdims=True)
        values, vectors = np.linalg.eigh(around.transpose(0, 2, 1) @ around / 16)
        spacings = np.sqrt(2 * np.pi * (values[:, 1] + values[:, 2]) / 16)
        on_surface = (values[:, 1] >= values[:, 2] / 4) & (spacings <= 1.6 * voxel_size)
        return points, vectors[:, :, 0], on_surface

    (p, m, on_surface), (q, n, _) = surface_of(source), surface_of(target)
    p, m = moved(p[on_surface], transform), m[on_surface] @ transform[:3, :3].T
    distances, partners = KDTree(q).query(p)
    near = distances <= 4 * voxel_size
    far = np.hstack([np.cross(p, m), m])[~near]
    p, m, q, n = p[near], m[near], q[partners[near]], n[partners[near]]
    cosines = (m * n).sum(axis=1)
    in_plane = np.abs(((p - q) * n).sum(axis=1)) <= 0.4 * voxel_size
    agree = in_plane & (np.abs(cosines) >= np.cos(np.radians(25)))
    odds, unlucky = 1 / np.cos(np.radians(25)) - 1, in_plane & ~agree
    own, other = (np.hstack([np.cross(p, v), v]) for v in (m, n * np.sign(cosines)[:, None]))
    shifts = [np.hstack([np.cross(p, axis), np.tile(axis, (len(p), 1))]) for axis in np.eye(3)]
    agreeing, mass = own[agree].T @ other[agree], sum(rows.T @ rows for rows in shifts)
    agreeing -= odds * own[unlucky].T @ own[unlucky]
    every = own.T @ own + 0.1 * far.T @ far + 0.002 * mass
    return scipy.linalg.eigh((agreeing + agreeing.T) / 2, every)[0][0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_support_is_as_defined(device, rng, dtype):
    source, target = (surfaces(rng, ROOM, 8000, 0.02).astype(dtype) for _ in range(2))
    source[:3000] = source[:3000] * [0.01, 1, 1] + [11.5, 0, rng.random()]
    source[:3000, 2] = 3 * rng.random(3000)  # a screen before one wall, which the target lacks
    source[3000:6000] = source[:3000] - [5, 0, 0]  # and one that is far from the ends
    found = vx.register(source, target, max_distance=0.3, voxel_size=0.2, device=device)
    expected = plain_support(source.astype(float), target.astype(float), found.transform, 0.2)
    assert 0.3 < expected < 0.8
    assert found.support == pytest.approx(expected, abs=0.003)


def verdicts(rng, source, target, truth, tolerances, up, **options):
    """Whether each of several starts ended right, and whether it was said to have converged."""
    centre = np.median(source, axis=0)
    radius = np.median(np.linalg.norm(source - centre, axis=1))
    for number, method in enumerate(3 * METHODS):
        heading = np.cross(up, rng.normal(size=3))
        heading /= np.linalg.norm(heading)
        turn, shift = [(0.02, 0.02), (0.9, 0.1), (0, 1.2)][number // 3]
        away = rigid(np.multiply(up, turn), centre + shift * radius * heading) @ rigid(
            shift=-centre
        )
        found = vx.register(source, target, method=method, initial=truth @ away, **options)
        off = np.divide(errors(found.transform, truth), tolerances).max()
        if not 1 < off < 2:
            yield off <= 1, found.converged


def test_right_poses_converge_and_wrong_ones_do_not(rng, scan_path, scan_points):
    results = []
    for first in range(0, 301, 60):
        pair = kitchen_pair(scan_path, first, first + 30)
        results += verdicts(rng, *pair, (0.15, 5), [0, 1, 0], max_distance=0.15, voxel_size=0.05)
    street = kitti_sweep(scan_path, 3), kitti_sweep(scan_path, 0)
    driven = vx.register(*street, max_distance=1, voxel_size=0.25, initial=rigid(shift=[2, 0, 0]))
    sweeps = scan_points("sweep_source.ply"), scan_points("sweep_target.pcd")
    for pair in (*street, driven.transform), (*sweeps, SWEEPS):
        results += verdicts(rng, *pair, (0.15, 1), [0, 0, 1], max_distance=1, voxel_size=0.4)
    right, converged = np.array(results).T
    assert min(right.sum(), (~right).sum()) >= 20
    assert converged[right].mean() >= 0.95 and converged[~right].mean() <= 0.05


@pytest.mark.parametrize("voxel_size", [None, 0.25])
@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("start", [rigid([0, 0, np.radians(50)]), rigid(shift=[10, 0, 0])])
def test_sweeps_from_a_start_that_is_far_off(scan_points, start, mapped, voxel_size):
    source, target = scan_points("sweep_source.ply"), scan_points("sweep_target.pcd")
    target = as_map(target, 0.5, None) if mapped else target
    options = {"max_distance": 1, "voxel_size": voxel_size, "max_iterations": 60}
    found = vx.register(source[::3], target, initial=start, **options)
    assert max(errors(found.transform, SWEEPS)) > 2
    assert not found.converged and found.support < 0.06


def test_raw_depth_frames_are_judged_above_their_noise(scan_path):
    source, target, truth = kitchen_pair(scan_path, 80, 90)
    found = vx.register(source, target, max_distance=0.05, initial=truth)
    assert found.converged and errors(found.transform, truth)[0] < 0.03


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_the_verdict_does_not_depend_on_the_unit(rng, unit):
    source, target = (surfaces(rng, ROOM, noise=0.03) for _ in range(2))
    in_metres = vx.register(source, target, max_distance=0.5)
    scaled = vx.register(source * unit, target * unit, max_distance=0.5 * unit)
    assert scaled.converged and scaled.support == pytest.approx(in_metres.support, abs=1e-3)


def half_a_metre_apart(rng, scene, lidar, height):
    return (scan(rng, scene, rigid(shift=[x, 0, height]), lidar)[0] for x in (0.5, 0))


@pytest.mark.parametrize("lidar", LIDARS)
@pytest.mark.parametrize("width", [2, 3, 6])
def test_rings_that_match_in_a_corridor_leave_it_free(rng, lidar, width):
    source, target = half_a_metre_apart(rng, corridor(width, 2.5), lidar, 1)
    world = as_map(target, 0.5, None)
    for method, fixed, voxel_size in [
        *((method, target, 0.25) for method in METHODS),
        *(("plane", target, 0.5), ("plane", target, None), ("plane", world, 0.25)),
    ]:
        found = vx.register(source, fixed, method=method, max_distance=1, voxel_size=voxel_size)
        assert (found.converged, found.support) == (False, 0)
        assert found.free_motions == 1 or (lidar.rings, voxel_size, found.free_motions) == (
            16,
            None,
            2,
        )


@pytest.mark.parametrize("voxel_size", [0.25, None])
@pytest.mark.parametrize("lidar", LIDARS)
def test_rings_that_match_on_open_ground_do_not_converge(rng, lidar, voxel_size):
    source, target = half_a_metre_apart(rng, three_buildings(), lidar, 1.8)
    for method in METHODS:
        found = vx.register(source, target, method=method, max_distance=1, voxel_size=voxel_size)
        is_right = errors(found.transform, rigid(shift=[0.5, 0, 0]))[0] < 0.05
        assert found.converged == is_right
        assert is_right or method == "point"


@pytest.mark.parametrize("lidar", LIDARS)
def test_a_sparse_sample_of_a_sweep_does_not_converge_on_the_rings(rng, lidar):
    for scene, height in (corridor(), 1.2), (three_buildings(), 1.8):
        source, target = half_a_metre_apart(rng, scene, lidar, height)
        for step in 7, 53:
            found = vx.register(source[::step], target, method="point", max_distance=1)
            assert not found.converged or found.transform[0, 3] > 0.45


def wires(rng):
    along = rng.uniform(0, 12, 3000)
    curve = np.cos(along) * (2 + along / 4), np.sin(1.3 * along) * 3, 2 * np.cos(1.7 * along)
    return np.column_stack(curve) + rng.normal(0, 0.005, (3000, 3))


@pytest.mark.parametrize("kind", ["a volume", "part of a volume", "a few points", "wires", "2-D"])
def test_point_to_point_needs_no_surfaces(rng, kind):
    target = 10 * rng.random((25 if kind == "a few points" else 4000, 3))
    source = target[::3] if kind == "part of a volume" else target
    source, truth = source + rng.normal(0, 0.02, source.shape), NUDGE
    if kind == "wires":
        source, target = wires(rng), wires(rng)
    source = moved(source, np.linalg.inv(truth))
    if kind == "2-D":
        source, target, truth = (
            target[:400, :2] - 0.05,
            target[:400, :2],
            rigid(shift=[0.05, 0.05, 0]),
        )
    found = vx.register(source, target, method="point", max_distance=1)
    assert found.converged and errors(found.transform, truth)[0] < 0.05


@pytest.mark.parametrize("count", [500, 3000])
@pytest.mark.parametrize("method", METHODS)
def test_foliage_does_not_agree_with_a_sparse_source_by_chance(rng, scan_points, method, count):
    points = rng.permutation(scan_points("chablais.laz"))
    source, target = np.split(points - points.mean(axis=0), [count])
    for turn in 0, 2, 3:
        found = vx.register(
            source, target, method=method, max_distance=4, initial=rigid([0, 0, turn])
        )
        is_right = errors(found.transform, np.eye(4))[0] < 0.5
        assert is_right or not found.converged
        assert turn or (is_right and (found.converged or count == 500))


@pytest.mark.parametrize("size", [0.02, 0.1])
def test_a_map_whose_voxels_are_too_fine_for_normals(scan_points, size):
    world = as_map(scan_points("sweep_target.pcd"), size, None)
    found = vx.register(scan_points("sweep_source.ply"), world, max_distance=1, voxel_size=0.25)
    assert found.converged and errors(found.transform, SWEEPS)[0] < 0.03


@pytest.mark.parametrize("mapped", [False, True])
def test_a_few_points_are_judged_by_the_surfaces_that_they_lie_on(device, rng, mapped):
    source, target = surfaces(rng, ROOM, 8, 0.003), moved(surfaces(rng, ROOM, 6000, 0.003), NUDGE)
    target = as_map(target, 0.3, device) if mapped else target
    found = vx.register(source, target, max_distance=0.5, device=device)
    assert found.converged and errors(found.transform, NUDGE)[0] < 0.02
    assert not vx.register(source * 0.9, target, max_distance=0.5, device=device).converged


def test_an_old_pickle_has_no_support():
    stored = Path(__file__).parents[1] / "release" / "0.2.0" / "files" / "registration.pickle"
    old = pickle.loads(stored.read_bytes())
    assert old.converged and math.isnan(old.support)
    new = vx.register(*2 * [surfaces(np.random.default_rng(0), ROOM)], max_distance=1)
    assert pickle.loads(pickle.dumps(new)).support == new.support > 0.9
    with pytest.raises(ValueError, match="Upgrade voxlens"):
        new.__setstate__(new.__getstate__() | {"version": 3})
