import numpy as np
import pytest
from scipy.spatial import KDTree

import voxlens as vx
from lidar import errors, moved, rigid
from mapping.support import (
    CORRIDOR,
    METHODS,
    NUDGE,
    PLANE,
    ROOM,
    SWEEPS,
    UTM,
    as_map,
    floor_plan,
    surfaces,
)


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_two_real_sweeps(device, scan_points, method, mapped):
    source, target = scan_points("sweep_source.ply"), scan_points("sweep_target.pcd")
    options = {"method": method, "max_distance": 1, "voxel_size": 0.25}
    found, again, on_host = (
        vx.register(source, as_map(target, 0.5, on) if mapped else target, **options, device=on)
        for on in (device, device, "host")
    )
    shift, turn = errors(found.transform, SWEEPS)
    assert shift < (0.06 if method == "point" else 0.03) and turn < 0.5
    assert found.converged and found.fitness > 0.85 and 0.05 < found.rmse < 0.4
    assert np.array_equal(found.transform, again.transform)
    np.testing.assert_allclose(found.transform, on_host.transform, atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_raw_sweeps_with_their_lost_returns_at_the_origin(scan_points, method):
    source, target = scan_points("sweep_source.ply"), scan_points("sweep_target.pcd")
    found = vx.register(source, target, method=method, max_distance=1)
    shift, turn = errors(found.transform, SWEEPS)
    assert found.converged and shift < (0.06 if method == "point" else 0.03) and turn < 0.5


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_map_coordinates_from_a_float32_sensor(device, rng, method, mapped):
    pose = rigid([0.1, 0.2, 2], UTM)
    source, target = surfaces(rng, ROOM).astype(np.float32), moved(surfaces(rng, ROOM), pose)
    source[::50] = np.nan
    target = as_map(target, 0.5, device) if mapped else target
    found = vx.register(
        source, target, method=method, max_distance=0.5, initial=pose @ NUDGE, device=device
    )
    shift, turn = errors(found.transform, pose)
    assert found.converged and found.fitness == 1
    assert shift < (0.03 if method == "point" else 0.005) and turn < 0.3


@pytest.mark.parametrize("method", METHODS)
def test_a_copy_is_found_exactly_far_from_the_origin(device, rng, method):
    room, far = surfaces(rng, ROOM, 300), UTM
    source, target = room + far, moved(room, NUDGE) + far
    source = np.vstack([source, [0, 0, 0]])
    found = vx.register(source, target, method=method, max_distance=0.5, device=device)
    np.testing.assert_allclose(moved(source[:-1], found.transform), target, atol=1e-5, rtol=0)
    assert found.converged and found.rmse < 1e-5 and found.fitness == 1800 / 1801


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(("faces", "free"), [(PLANE, 3), (CORRIDOR, 1)])
@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_free_motions_stay_as_guessed(rng, method, mapped, faces, free, noise):
    source, target = (surfaces(rng, faces, noise=noise) for _ in range(2))
    target = target + np.array([0.3, 0.05, 0.1])
    target = as_map(target, 0.5, None) if mapped else target
    found = vx.register(source, target, method=method, max_distance=1)
    assert (found.converged, found.free_motions) == (False, free)
    shift, turn = errors(found.transform, rigid(shift=[0, 0.05 * (free == 1), 0.1]))
    assert shift < 0.03 and turn < 0.3


@pytest.mark.parametrize("method", METHODS)
def test_nothing_to_go_by(device, rng, method):
    room, none = surfaces(rng, ROOM, 100), np.empty((0, 3))
    line, spot = np.linspace([0, 0, 0], [1, 2, 3], 50), np.ones((40, 3))
    apart = [(room, room + 100), (none, room), (room, none), (room * np.nan, room)]
    apart.append((room, vx.VoxelMap(1, device=device)))
    for source, target in apart:
        found = vx.register(
            source, target, method=method, max_distance=1, initial=NUDGE, device=device
        )
        assert (found.converged, found.fitness, found.rmse, found.free_motions) == (False, 0, 0, 6)
        np.testing.assert_allclose(found.transform, NUDGE, atol=1e-12)
    for cloud in line, spot, room[:1], room[:2]:
        found = vx.register(cloud, cloud + 0.1, method=method, max_distance=1, device=device)
        assert not found.converged
        assert np.abs(moved(cloud, found.transform) - cloud).max() < 0.3


def test_it_gives_up(rng):
    source, target = surfaces(rng, ROOM), moved(surfaces(rng, ROOM), NUDGE)
    found = vx.register(source, target, method="point", max_distance=1, max_iterations=2)
    assert (found.converged, found.iterations, found.free_motions) == (False, 2, 0)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "ndt"},
        {"max_distance": 0},
        {"max_distance": np.inf},
        {"voxel_size": -1},
        {"initial": np.eye(3)},
        {"initial": 2 * np.eye(4)},
        {"initial": np.diag([1, 1, -1, 1])},
        {"initial": NUDGE.T},
        {"initial": NUDGE * np.nan},
    ],
)
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} is"):
        vx.register(np.eye(3), np.eye(3), **{"max_distance": 1} | options)


@pytest.mark.parametrize(
    ("initial", "fault"),
    [
        (NUDGE.T, r"its last row is \[0\.11, -0\.07, 0\.05, 1\.0\], as if it were transposed"),
        (np.diag([1, 0.998, 1000, 1]), r"it scales lengths by 0\.998 to 1000"),
        (np.diag([1, 1, 1.002, 1]), r"it scales lengths by 1 to 1\.002"),
        (np.diag([1, 0.998, 1, 1]), r"it scales lengths by 0\.998 to 1"),
        (np.diag([1, 1, -1, 1]), "it mirrors"),
    ],
)
def test_a_guess_that_is_not_rigid_is_told_why(initial, fault):
    with pytest.raises(ValueError, match=f"^initial is not rigid: {fault}; expected a rotation"):
        vx.register(np.eye(3), np.eye(3), max_distance=1, initial=initial)


def test_a_result_or_a_map_in_the_wrong_place_is_told_what_to_pass():
    points = np.eye(3)
    with pytest.raises(TypeError, match=r"^initial is a Registration.*\.transform"):
        vx.register(
            points, points, max_distance=1, initial=vx.register(points, points, max_distance=1)
        )
    with pytest.raises(TypeError, match=r"^source is a VoxelMap.*\.points"):
        vx.register(vx.VoxelMap(1), points, max_distance=1)


def test_an_absent_device_is_refused_while_the_map_is_still_empty():
    with pytest.raises(vx.DeviceError, match="cuda:99"):
        vx.register(np.eye(3), vx.VoxelMap(1), max_distance=1, device="cuda:99")


@pytest.mark.parametrize("count", [300, 3000])  # which decides between the table and a tree
@pytest.mark.parametrize("max_distance", [0.4, 0.9, 1.5, 1.6, 10])
def test_a_map_gives_partners_as_far_as_max_distance(device, rng, max_distance, count):
    world = as_map(surfaces(rng, ROOM), 0.5, device)
    source = rng.uniform([-12, -3, -2], [24, 6, 4], (count, 3))
    options = {"method": "point", "max_distance": max_distance, "max_iterations": 1}
    found = vx.register(source, world, **options)
    distances = KDTree(world.points).query(moved(source, found.transform))[0]
    within = distances[distances <= max_distance]
    assert found.fitness == len(within) / len(source) > 0
    assert found.rmse == pytest.approx(np.sqrt(np.mean(within**2)))


@pytest.mark.parametrize("method", METHODS)
def test_a_map_pulls_in_a_source_from_many_voxels_away(device, rng, method):
    source, world = surfaces(rng, ROOM, 600), as_map(surfaces(rng, ROOM) + 1.2, 0.25, device)
    world.add(surfaces(rng, ROOM, 6000) + 1.2)
    found = vx.register(source, world, method=method, max_distance=10)
    assert found.converged and errors(found.transform, rigid(shift=[1.2] * 3))[0] < 0.05


IN_THE_PLANE = rigid([0, 0, 0.06], [0.25, -0.15, 0])


@pytest.mark.parametrize("voxel_size", [None, 0.1])
@pytest.mark.parametrize("kind", ["(n, 3)", "(n, 2)", "a map", "a tilted plane"])
@pytest.mark.parametrize("method", METHODS)
def test_a_2d_lidar_moves_in_its_plane(device, rng, method, kind, voxel_size):
    source, target, frame = floor_plan(rng, IN_THE_PLANE), floor_plan(rng), np.eye(4)
    if kind == "(n, 2)":
        source, target = source[:, :2], target[:, :2].astype(np.float32)
    elif kind == "a map":
        target = as_map(target, 0.5, device)
    elif kind == "a tilted plane":
        frame = rigid([0.5, 1, 0.2], UTM)
        target = moved(target, frame)
    options = {"method": method, "max_distance": 1, "voxel_size": voxel_size, "device": device}
    found = vx.register(source, target, initial=frame, **options)
    shift, turn = errors(found.transform, frame @ IN_THE_PLANE)
    assert (found.converged, found.free_motions) == (True, 0)
    assert shift < 0.02 and turn < 0.2
    np.testing.assert_allclose((np.linalg.inv(frame) @ found.transform)[2], [0, 0, 1, 0], atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_a_2d_corridor_has_one_free_motion(rng, method):
    walls = [((-99, y), (99, y)) for y in (-1, 1.5)]
    source, target = (floor_plan(rng, pose, walls=walls) for pose in (IN_THE_PLANE, None))
    found = vx.register(source[:, :2], target[:, :2], method=method, max_distance=1)
    assert (found.converged, found.free_motions) == (False, 1)
    assert found.transform[1, 3] == pytest.approx(-0.15, abs=0.02)
    assert errors(found.transform, IN_THE_PLANE)[1] < 0.2


@pytest.mark.parametrize("scale", [0.999, 0.9996, 1.001])
@pytest.mark.parametrize("mapped", [False, True])
def test_a_guess_is_made_rigid_about_the_source(rng, scale, mapped):
    guess = rigid([0, 0, 0.02], [30, -20, 5]) @ np.diag([scale, scale, scale, 1])
    source, target = surfaces(rng, ROOM) + UTM, moved(surfaces(rng, ROOM) + UTM, guess)
    target = as_map(target, 0.5, None) if mapped else target
    found = vx.register(source, target, max_distance=0.5, initial=guess)
    rotation = found.transform[:3, :3]
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-12)
    assert found.converged
    assert np.abs(moved(source, found.transform) - moved(source, guess)).max() < 0.02
