"""Many observations of one place: weights, colours, noise and strays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import voxlens as vx
from scenes import INTRINSICS, SHAPE, Room, depth_of, looking
from volume.support import SMALL, SMALL_SHAPE, Voxels, add_wall, shifted

PATCH = np.indices((40, 40)).reshape(2, -1).T / 100 - 0.195


def add_patch(volume, depth, color=None):
    """As `add_wall`, but as a sweep."""
    points = np.column_stack([PATCH, np.full(len(PATCH), depth)])
    colors = None if color is None else np.broadcast_to(np.uint8(color), points.shape)
    volume.add_points(points, (0, 0, 0), colors=colors)


either_way = pytest.mark.parametrize("add", [add_wall, add_patch], ids=["frames", "sweeps"])


@pytest.fixture
def volume(device):
    return vx.TSDFVolume(0.05, device=device)


def ahead(volume):
    """The depth and the colour on the z axis."""
    seen = volume.render(np.diag([40, 40, 1]), np.eye(4), (1, 1))
    return seen["depth"].item(), None if seen["colors"] is None else seen["colors"][0, 0].tolist()


@either_way
def test_depths_and_colors_are_means(volume, add):
    for depth, color in (1.0, (255, 0, 10)), (1.03, (0, 0, 40)), (1.015, (0, 255, 100)):
        add(volume, depth, color)
    mesh = volume.mesh()
    assert_allclose(mesh.vertices[:, 2], 1.015, atol=1e-4)
    assert np.unique(mesh.colors, axis=0).tolist() == [[85, 85, 50]]
    assert ahead(volume) == (pytest.approx(1.015, abs=1e-4), [85, 85, 50])


@either_way
@pytest.mark.parametrize("color", [(0, 0, 0), (255, 255, 255), (200, 30, 1)], ids=str)
@pytest.mark.parametrize("order", ["c--", "--c", "-c-c"])
def test_an_observation_without_color_does_not_darken(volume, add, color, order):
    for letter in order:
        add(volume, 1.01, color if letter == "c" else None)
    assert np.unique(volume.mesh().colors, axis=0).tolist() == [list(color)]
    assert ahead(volume)[1] == list(color)


@either_way
def test_colors_after_many_plain_observations_are_still_their_mean(volume, add):
    for _ in range(20):
        add(volume, 1.01)
    for level in 0, 200, 200, 200:
        add(volume, 1.01, level)
    assert_allclose(ahead(volume)[1], 150, atol=1)


@either_way
def test_a_surface_that_never_had_a_color_is_grey(volume, add):
    add(volume, 1.01)
    assert volume.mesh().colors is None and ahead(volume)[1] is None
    add(volume, 3.01, (255, 0, 0))
    mesh = volume.mesh()
    assert_array_equal(mesh.colors, np.where(mesh.vertices[:, 2:] < 2, 128, [255, 0, 0]))


@pytest.mark.parametrize("way", ["frames", "sweeps"])
def test_each_color_lands_in_its_place(device, way):
    def paint(points):
        return (128 + 100 * (points - (0, 0, 1.5))).round().astype(np.uint8)

    pose, volume = looking((0.2, -0.1, 0), (0, 0.2, 1.5)), vx.TSDFVolume(0.03, device=device)
    intrinsics = INTRINSICS * [[2], [2], [1]]
    depth = depth_of(Room((-9, -9, -9), (9, 9, 1.5)), pose, intrinsics)
    points = vx.from_depth(depth, intrinsics, pose).points
    if way == "frames":
        volume.add_depth(depth, intrinsics, pose, color=paint(points).reshape(*SHAPE, 3))
    else:
        volume.add_points(vx.PointCloud(points, {"colors": paint(points)}), pose[:3, 3])
    mesh, seen = volume.mesh(), volume.render(intrinsics, pose, SHAPE)
    # A voxel is 3 levels. At the rim, all of a vertex's points lie to one side of it.
    assert np.percentile(abs(mesh.colors - paint(mesh.vertices).astype(int)), 90) <= 1
    errors = seen["colors"] - paint(points).reshape(*SHAPE, 3).astype(int)
    assert abs(errors[40:-40, 40:-40]).max() <= 1


def test_weights_stop_at_255_and_the_mean_goes_on(volume):
    for count in range(1, 301):
        add_wall(volume, 1.01, (100, 255, 0))
        if count in (1, 127, 128, 255, 256, 257, 300):
            assert set(Voxels.of(volume).weights.ravel()) == {0, min(count, 255)}
            assert ahead(volume) == (pytest.approx(1.01, abs=3e-5), [100, 255, 0])
    assert len(volume.mesh(255).faces) == len(volume.mesh().faces) > 0

    # Each frame's share of these changes is far less than a stored step.
    for _ in range(512):
        add_wall(volume, 1.011, (110, 245, 10))
    share, (depth, color) = 1 - (255 / 256) ** 512, ahead(volume)
    assert depth == pytest.approx(1.01 + share * 0.001, abs=1e-4)
    assert_allclose(color, np.add((100, 255, 0), share * np.array([10, -10, 10])), atol=1)


@either_way
def test_min_weight_counts_the_observations(volume, add):
    for depth in 1.01, 1.01, 1.01, 2.01, 2.01, 3.01:
        add(volume, depth)
    for least, walls in (0, 3), (0.5, 3), (1, 3), (1.5, 2), (2, 2), (3, 1), (4, 0), (255, 0):
        depths = np.unique(volume.mesh(least).vertices[:, 2].round(2))
        assert depths.tolist() == [1.01, 2.01, 3.01][:walls]


@pytest.mark.parametrize("place", [0, 4, 8])
def test_a_stray_surface_is_outvoted(volume, place):
    for number in range(9):
        add_wall(volume, 0.85 if number == place else 1.06)
    assert abs(volume.mesh().vertices[:, 2] - 1.06).max() < volume.voxel_size / 2


@pytest.mark.parametrize("degrees", [90, 45, 15], ids="at {} degrees".format)
def test_noise_averages_out(device, rng, degrees):
    slope, size = np.radians(degrees), 0.02
    pose = looking(1.5 * np.array([-np.cos(slope), 0, np.sin(slope)]), (0, 0, 0))
    intrinsics = SMALL * [[3], [3], [1]] - [[0, 0, 82], [0, 0, 60], [0, 0, 0]]
    exact = depth_of(Room((-50, -50, 0.007), (50, 50, 50)), pose, intrinsics, SMALL_SHAPE)
    volume, errors = vx.TSDFVolume(size, device=device), {}
    for count in range(1, 65):
        noisy = exact + rng.normal(0, size / 2, SMALL_SHAPE)
        volume.add_depth(noisy, intrinsics, pose, max_depth=2.5)
        if count in (1, 64):
            vertices = volume.mesh().vertices
            errors[count] = (vertices[abs(vertices[:, :2]).max(1) < 0.15, 2] - 0.007) / size
    first, last = (np.sqrt(np.mean(errors[count] ** 2)) for count in (1, 64))
    assert len(errors[64]) >= 14**2
    # At a grazing angle little of the noise is across the floor, so one frame is good already.
    assert last < min(0.1, first / 1.5)
    assert abs(errors[64].mean()) < 0.05 and abs(errors[64]).max() < 0.25


def test_the_noise_of_sweeps_averages_out(device, rng):
    volume, errors = vx.TSDFVolume(0.05, device=device), []
    for count in range(1, 33):
        add_patch(volume, 1.01 + rng.normal(0, 0.02, len(PATCH)))
        if count in (1, 32):
            vertices = volume.mesh().vertices
            errors.append(vertices[abs(vertices[:, :2]).max(1) < 0.15, 2] - 1.01)
    first, last = (np.sqrt(np.mean(each**2)) for each in errors)
    assert last < first / 2 and abs(errors[1]).max() < 0.05 / 4


@pytest.mark.parametrize("stray_first", [False, True])
def test_one_direct_frame_does_not_undo_many_that_graze(device, stray_first):
    floor, volume = Room((-9, -9, 0.003), (9, 9, 9)), vx.TSDFVolume(0.01, device=device)
    low, high = looking((-0.95, 0, 0.33), (0, 0, 0)), looking((-0.5, 0, 0.87), (0, 0, 0))
    grazing = depth_of(floor, low, SMALL, SMALL_SHAPE), low
    frames = [grazing] * 100
    stray = depth_of(floor, high, SMALL, SMALL_SHAPE), shifted(high, (0, 0, 0.01))
    frames.insert(0 if stray_first else 100, stray)
    for depth, pose in frames:
        volume.add_depth(depth, SMALL, pose, max_depth=1.3)
    vertices = volume.mesh().vertices
    heights = vertices[abs(vertices[:, :2]).max(1) < 0.1, 2]
    assert len(heights) == 400 and abs(heights - 0.003).max() < 0.0025


@pytest.mark.parametrize("white", [1, 255, 65535])
def test_float_colors_that_overshoot_are_clipped_and_not_darkened(device, white):
    color = np.full((1, 3, 3), 0.4 * white, np.float32)
    color[0, 0], color[0, 1] = 1.04 * white, -0.03 * white
    cloud = vx.from_depth(np.ones((1, 3)), SMALL, color=color, device=device)
    assert cloud["colors"][:, 0].tolist() == [255, 0, 102]
