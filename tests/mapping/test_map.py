import copy
import itertools
import math
import pickle

import numpy as np
import pytest

import voxlens as vx
from clouds import SHAPES, make_cloud
from interrupts import sweep


def lengths(offsets):
    x, y, z = np.moveaxis(np.asarray(offsets), -1, 0)
    return np.sqrt(x * x + y * y + z * z)


class PlainMap:
    def __init__(self, size, most, dtype):
        self.size, self.most, self.voxels = dtype(size), most, {}
        self.spacing = dtype(math.sqrt(size * size / most))

    def key(self, point):
        return tuple(map(int, np.floor(point / self.size)))

    def add(self, points):
        for point in points[np.isfinite(points).all(axis=1)]:
            held = self.voxels.setdefault(self.key(point), [])
            if len(held) < self.most and all(lengths(p - point) >= self.spacing for p in held):
                held.append(point)

    def remove_far(self, origin, distance):
        near = self.voxels.items()
        self.voxels = {k: v for k, v in near if ((v[0] - origin) ** 2).sum() < distance**2}

    def points(self):
        return np.reshape([p for held in self.voxels.values() for p in held], (-1, 3))

    def distance(self, query):
        if not np.isfinite(query).all():
            return np.inf
        around = np.add(self.key(query), list(itertools.product((-1, 0, 1), repeat=3)))
        near = [p for key in around for p in self.voxels.get(tuple(key), ())]
        return lengths(near - query).min() if near else np.inf


def in_order(points):
    return points[np.lexsort(points.T)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_it_follows_the_rule(device, rng, shape, dtype):
    size, most = (8, 6) if shape == "map" else (0.5, 4)
    world, plain = vx.VoxelMap(size, most, device=device), PlainMap(size, most, dtype)
    for _ in range(3):
        points = make_cloud(rng, shape, 300, dtype=dtype)
        origin = points[np.isfinite(points).all(axis=1)][0]
        for each in world, plain:
            each.add(points)
            each.remove_far(origin, 3 * size)
        assert np.array_equal(in_order(world.points), in_order(plain.points()))
    assert world.points.dtype == dtype and len(world) == len(plain.points())
    assert set(map(tuple, world.table.items()[0].tolist())) == set(plain.voxels)

    queries = make_cloud(rng, shape, 60, dtype=dtype)
    queries[::2] += dtype(size)
    distances, points = world.nearest(queries)
    assert np.array_equal(distances, [plain.distance(query) for query in queries])
    found = np.isfinite(distances)
    assert np.array_equal(lengths(points - queries)[found], distances[found])
    assert np.isnan(points[~found]).all()


def test_it_holds_what_kiss_icp_holds(device, scan_points):
    kiss = pytest.importorskip("kiss_icp.mapping").VoxelHashMap(0.5, 30.0, 20)
    world, scan = vx.VoxelMap(0.5, device=device), scan_points("sweep_target.pcd").astype(float)
    for step in np.arange(6)[:, None] * [4.03, 0.11, 0]:
        kiss.add_points(scan + step)
        kiss.remove_far_away_points(step)
        world.add(scan + step)
        world.remove_far(step, 30)
    assert np.array_equal(in_order(world.points), in_order(kiss.point_cloud()))


def test_memory_stays_level_over_a_thousand_sweeps(rng):
    world, used = vx.VoxelMap(1), []
    for step in range(1000):
        world.add(rng.uniform(-4, 4, (200, 3)) + np.array([step, 0, 0]))
        world.remove_far([step, 0, 0], 8)
        used.append(vx.memory_stats().in_use)
    # The list of free rows comes and goes.
    assert max(used[100:]) <= max(used[:100]) + 8 * 1024
    assert world.table.capacity() < 4000


def test_a_pickled_map_goes_on_alike(device, rng):
    world = vx.VoxelMap(0.3, 3, device=device)
    assert len(pickle.loads(pickle.dumps(world))) == 0
    world.add(rng.random((500, 3), np.float32))
    world.remove_far([0, 0, 0], 1)
    others, more = [pickle.loads(pickle.dumps(world)), copy.copy(world)], rng.random((500, 3))
    before = len(world)
    world.add(more)
    for other in others:
        assert len(other) == before
        other.add(more)
        np.testing.assert_array_equal(other.points, world.points, strict=True)


def test_the_table_shows_erasures_and_cannot_spoil_the_map(device, rng):
    world = vx.VoxelMap(0.1, device=device)
    world.add(rng.random((2000, 3)))
    before = world.table
    world.remove_far([0, 0, 0], 1)
    assert world.table.stats().tombstones == len(before) - len(world.table) > 0
    with pytest.raises(ValueError, match="clone"):
        world.table.clear()


def test_the_table_opens_in_the_inspectors(rng):
    pytest.importorskip("ipywidgets")
    world = vx.VoxelMap(0.1)
    world.add(rng.random((2000, 3)))
    world.remove_far([0, 0, 0], 1)
    table = world.table
    assert f"{len(table):,}" in vx.widgets.ProbeInspector(table).summary
    assert f"is at {table.load_factor():.2f}" in vx.widgets.LoadFactorInspector(table).summary


def test_an_empty_map(device):
    world = vx.VoxelMap(1, device=device)
    for points in [], [[np.nan, 0, 0]]:
        world.add(points)
        world.remove_far([0, 0, 0], 0)
        distances, nearest = world.nearest([[0, 0, 0]])
        assert (len(world), world.points.shape, len(world.table)) == (0, (0, 3), 0)
        assert distances[0] == np.inf and np.isnan(nearest).all()


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda world: vx.VoxelMap(0), "voxel_size is 0"),
        (lambda world: vx.VoxelMap(1, 0), "max_points"),
        (lambda world: vx.VoxelMap(1, 10**6), "max_points"),
        (lambda world: world.add(np.zeros((3, 2))), "points has shape"),
        (lambda world: world.add([[5, 5, 5], [1e300, 0, 0]]), r"points\[1\] has x"),
        (lambda world: world.nearest([1, 2, 3]), "queries has shape"),
        (lambda world: world.remove_far([0, 0], 1), "origin"),
        (lambda world: world.remove_far([0, 0, np.nan], 1), "origin"),
        (lambda world: world.remove_far([0, 0, 0], np.nan), "distance"),
    ],
)
def test_bad_input_changes_nothing(action, message):
    world = vx.VoxelMap(1)
    world.add([[1.0, 2, 3]])
    with pytest.raises(ValueError, match=message):
        action(world)
    assert world.points.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("change", ["add", "add and grow", "remove_far"])
def test_ctrl_c_at_any_moment(device, rng, change):
    world, points = vx.VoxelMap(0.1, 4, device=device), rng.random((9000, 3))
    world.add(points[:5000])
    world.remove_far([0, 0, 0], 1.3)
    action = {
        "add": lambda world: world.add(points[5000:] / 2),
        "add and grow": lambda world: world.add(points[5000:] * 2),
        "remove_far": lambda world: world.remove_far([0, 0, 0], 0.8),
    }[change]

    def state(world):
        before = world.points.tobytes()
        world.add(points[::-1])
        return before, world.points.tobytes()

    action(changed := copy.copy(world))
    allowed = state(copy.copy(world)), state(changed)
    for interrupted in sweep(lambda: copy.copy(world), action, 20):
        assert state(interrupted) in allowed


def test_ctrl_c_during_the_first_add_settles_all_or_nothing(device, rng):
    points = rng.random((5000, 3), np.float32)
    whole = vx.VoxelMap(0.1, device=device)
    whole.add(points)
    for world in sweep(lambda: vx.VoxelMap(0.1, device=device), lambda w: w.add(points), 20):
        if len(world):
            np.testing.assert_array_equal(world.points, whole.points, strict=True)
        else:
            world.add([[0.1, 0, 0]])
            assert world.points.dtype == np.float64
