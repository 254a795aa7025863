"""Which points of a sweep count, and in what units."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import voxlens as vx
from scenes import Room, Sphere, directions, looking, sweep_of
from volume.support import (
    EYES,
    SMALL,
    SMALL_SHAPE,
    SPHERE,
    UTM,
    Voxels,
    assert_closed,
    differences,
    entries,
)

ORIGIN = EYES[0]
POINTS = sweep_of(SPHERE, ORIGIN, 100_000)
METRES, FEET, FEET_UP, US_FOOT = "EPSG:26910", "EPSG:2227", "EPSG:26910+6360", 1200 / 3937


def fused(device, points, origin=ORIGIN, size=0.03, **options):
    volume = vx.TSDFVolume(size, device=device)
    volume.add_points(points, origin, **options)
    return volume


def test_points_that_are_not_finite_or_are_at_the_sensor_take_no_part(device, rng):
    colors = rng.integers(256, size=POINTS.shape, dtype=np.uint8)
    bad = [[np.nan] * 3, [0, np.inf, 0], [0, 0, -np.inf], ORIGIN, ORIGIN + 0.005] * 20
    places = rng.integers(len(POINTS), size=len(bad))
    points, more = np.insert(POINTS, places, bad, axis=0), np.insert(colors, places, 255, axis=0)
    expected = entries(fused(device, POINTS, colors=colors))
    assert not differences(entries(fused(device, points, colors=more)), expected)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [("withheld", False, True), ("classification", 2, 7), ("classification", 1, 18)],
)
def test_withheld_points_and_noise_are_left_out(device, rng, name, good, bad):
    is_bad = rng.random(len(POINTS)) < 0.3
    colors = rng.integers(256, size=POINTS.shape, dtype=np.uint8)
    attributes = {name: np.where(is_bad, bad, good), "colors": colors}
    cloud = vx.PointCloud(POINTS + 0.2 * is_bad[:, None], attributes)
    expected = fused(device, POINTS[~is_bad], colors=colors[~is_bad])
    assert not differences(entries(fused(device, cloud)), entries(expected))


def test_colors_of_any_kind_and_those_passed_come_before_a_clouds_own(device, rng):
    levels = rng.integers(256, size=POINTS.shape, dtype=np.uint8)
    expected = entries(fused(device, POINTS, colors=levels))
    cloud = vx.PointCloud(POINTS, {"colors": 255 - levels})
    for colors in levels / 255, levels * np.uint16(257), np.c_[levels, levels[:, 0]]:
        assert not differences(entries(fused(device, cloud, colors=colors)), expected)


def test_a_sweep_is_one_observation_however_dense(device):
    volume = fused(device, np.repeat(POINTS, 50, axis=0))
    assert Voxels.of(volume).weights.max() == 1


@pytest.mark.parametrize("count", [1, 2, 3, 40])
def test_points_too_few_or_too_much_in_line_for_a_plane_face_the_sensor(device, count):
    points = np.outer(np.arange(count) * 0.02, [1, 0, 0]) + np.array([0.004, 0.011, 20.017])
    volume, step = fused(device, points, (0, 0, 0)), np.array([0, 0, 0.05])
    assert_allclose(volume.distance(points - step), 0.05, atol=0.0075)
    assert_allclose(volume.distance(points + step), -0.05, atol=0.0075)


def test_ground_that_a_spinning_lidar_sees_from_afar_is_level(device):
    down, around = np.radians(np.meshgrid(np.arange(5, 25, 0.4), np.arange(0, 90, 0.2)))
    rays = np.stack([np.cos(around), np.sin(around), -np.tan(down)], axis=-1).reshape(-1, 3)
    origin, ground = np.array([0, 0, 1.75]), Room((-99, -99, 0.02), (99, 99, 99))
    points = origin + rays * ground.cast(origin, rays)[:, None]
    volume = fused(device, points, origin, 0.1)
    near = points[np.hypot(*points[:, :2].T) < 10]
    assert abs(volume.distance(near)).max() < 0.025
    # Farther off, the rings are too far apart to show a plane.
    vertices = volume.mesh().vertices
    assert abs(vertices[np.hypot(*vertices[:, :2].T) < 10, 2] - 0.02).max() < 0.025


def cloud_in(crs, points):
    return vx.PointCloud(points, crs=pytest.importorskip("pyproj").CRS(crs))


def test_the_first_sweep_settles_the_crs(device):
    cloud = cloud_in(METRES, POINTS + UTM)
    volume = fused(device, cloud, ORIGIN + UTM)
    volume.add_points(cloud.points, ORIGIN + UTM)
    assert pickle.loads(pickle.dumps(volume)).mesh().crs == volume.mesh().crs == cloud.crs

    before, other = entries(volume), cloud_in("EPSG:32612", cloud.points)
    for refused in lambda: volume.add_points(other, ORIGIN + UTM), lambda: volume.distance(other):
        with pytest.raises(ValueError, match=r"CRS of the volume.*10N.*points.*12N.*to_crs"):
            refused()
    assert not differences(entries(volume), before)


def test_degrees_are_refused(device):
    with pytest.raises(ValueError, match="degrees, not lengths"):
        fused(device, cloud_in("EPSG:4326", POINTS))


def test_a_refused_or_empty_sweep_settles_nothing(device):
    volume = fused(device, cloud_in(FEET, POINTS[:0]))
    with pytest.raises(ValueError, match="from origin"):
        volume.add_points(cloud_in(FEET_UP, POINTS + UTM), ORIGIN)
    volume.add_points(cloud := cloud_in(METRES, POINTS), ORIGIN)
    assert volume.mesh().crs == cloud.crs


def test_with_z_in_feet_coordinates_are_as_stored_and_distances_in_metres(device, rng):
    scale = np.array([1, 1, US_FOOT])
    volume = fused(device, cloud_in(FEET_UP, POINTS / scale), ORIGIN / scale)
    volume, plain = pickle.loads(pickle.dumps(volume)), fused(device, POINTS)
    found, expected = volume.mesh(), plain.mesh()
    assert_allclose(found.vertices * scale, expected.vertices, atol=1e-4)
    assert_allclose(found.normals, expected.normals, atol=0.01)

    asked = POINTS + rng.normal(0, 0.02, POINTS.shape)
    for given in asked / scale, cloud_in(FEET_UP, asked / scale), cloud_in(METRES, asked):
        assert_allclose(volume.distance(given), plain.distance(asked), atol=1e-4)
    for each in volume, plain:
        each.add_points(cloud_in(METRES, POINTS + 0.01), ORIGIN)
    assert_allclose(volume.distance(asked / scale), plain.distance(asked), atol=1e-4)

    with pytest.raises(ValueError, match=r"z has another unit.*to_crs"):
        volume.render(SMALL, np.eye(4), SMALL_SHAPE)
    with pytest.raises(ValueError, match=r"z has another unit.*to_crs"):
        volume.add_depth(np.ones(SMALL_SHAPE), SMALL, np.eye(4))


def test_in_a_world_of_feet_a_cameras_depths_are_still_metres(device):
    in_feet = fused(device, cloud_in(FEET, POINTS / US_FOOT), ORIGIN / US_FOOT, 0.03 / US_FOOT)
    plain, pose = fused(device, POINTS), looking(ORIGIN, SPHERE.centre)
    pose_in_feet = looking(ORIGIN / US_FOOT, np.divide(SPHERE.centre, US_FOOT))
    expected = plain.render(SMALL, pose, SMALL_SHAPE)["depth"]
    found = in_feet.render(SMALL, pose_in_feet, SMALL_SHAPE)["depth"]
    assert np.nanpercentile(abs(found - expected), 99) < 1e-4

    in_feet.add_depth(expected + 0.02, SMALL, pose_in_feet, max_depth=1.2)
    plain.add_depth(expected + 0.02, SMALL, pose, max_depth=1.2)
    differing = abs(in_feet.distance(POINTS / US_FOOT) * US_FOOT - plain.distance(POINTS))
    assert np.percentile(differing, 99) < 1e-4


@pytest.mark.parametrize("thickness", [0.002, 0.02, 0.05])
def test_a_sheet_swept_from_both_sides_has_two_faces(device, rng, thickness):
    sheet = np.column_stack([rng.random((20_000, 2)), np.full(20_000, 0.003)])
    volume = vx.TSDFVolume(0.02, device=device)
    volume.add_points(sheet, [0.5, 0.5, 1])
    volume.add_points(sheet - (0, 0, thickness), [0.5, 0.5, -1])
    mesh = volume.mesh()
    central = abs(mesh.vertices[:, :2] - 0.5).max(1) < 0.3
    for side, face in (1, 0.003), (-1, 0.003 - thickness):
        heights = mesh.vertices[central & (side * mesh.normals[:, 2] > 0), 2]
        assert len(heights) == 900 and abs(heights - face).max() < 0.03


def test_a_small_round_object_has_no_specks_from_its_silhouettes(device):
    ball, volume = Sphere(radius=0.07), vx.TSDFVolume(0.01, device=device)
    for eye in ball.centre + 0.5 * directions(30):
        volume.add_points(sweep_of(ball, eye, 150_000), eye)
    mesh = volume.mesh()
    assert_closed(mesh)
    assert abs(ball.distance(mesh.vertices)).max() < 0.0025
