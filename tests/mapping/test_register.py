import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import voxlens as vx

METHODS = "point", "plane", "gicp"


def rigid(turn=(0, 0, 0), shift=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(turn).as_matrix(), shift
    return matrix


def moved(points, matrix):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def errors(found, truth):
    """In metres and degrees."""
    turn = Rotation.from_matrix(found[:3, :3].T @ truth[:3, :3]).magnitude()
    return np.linalg.norm(found[:3, 3] - truth[:3, 3]), np.degrees(turn)


def as_map(points, size, device):
    world = vx.VoxelMap(size, device=device)
    world.add(points)
    return world


def surfaces(rng, faces, count=1500, noise=0.0):
    """Some faces of a room of 12 x 4 x 3, each given as an axis and a side."""
    size, parts = np.array([12.0, 4, 3]), []
    for axis, side in faces:
        parts.append(rng.random((count, 3)) * size)
        parts[-1][:, axis] = side * size[axis]
    return np.concatenate(parts) + rng.normal(0, noise, (count * len(faces), 3))


PLANE = [(2, 0)]
CORRIDOR = [(2, 0), (2, 1), (1, 0), (1, 1)]
ROOM = [*CORRIDOR, (0, 0), (0, 1)]
NUDGE = rigid([0.004, -0.003, 0.01], [0.11, -0.07, 0.05])
# small_gicp's data/T_target_source.txt
SWEEPS = rigid([0.0023, -0.0018, -0.0122], [0.4889, 0.1212, -0.0253])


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
    pose = rigid([0.1, 0.2, 2], [515_000, 4_918_000, 2300])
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
    room, far = surfaces(rng, ROOM, 300), np.array([515_000, 4_918_000, 2300])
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


def test_an_absent_device_is_refused_while_the_map_is_still_empty():
    with pytest.raises(vx.DeviceError, match="cuda:99"):
        vx.register(np.eye(3), vx.VoxelMap(1), max_distance=1, device="cuda:99")
