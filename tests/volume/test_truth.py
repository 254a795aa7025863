"""A sphere, a room, and one in the other, whose surfaces are known. Errors are in voxels."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pytest

import voxlens as vx
from caching import cached_by_value
from scenes import (
    INTRINSICS,
    SHAPE,
    Room,
    Together,
    depth_of,
    directions,
    looking,
    pixel_rays,
    poses_around,
    poses_within,
    sweep_of,
    unit,
)
from volume.support import (
    SPHERE,
    UTM,
    VIEW,
    assert_closed,
    enclosed_volume,
    face_normals,
    shifted,
)

ROOM = Room()
WIDE, WIDE_SHAPE = np.array([[90, 0, 99.5], [0, 90, 74.5], [0, 0, 1]]), (150, 200)
AXES = np.vstack([np.eye(3), -np.eye(3)])
AROUND = poses_around(SPHERE, 14, 1)
OUTWARD = [looking(SPHERE.centre + 0.52 * each, SPHERE.centre + each) for each in directions(30)]


class Setting(NamedTuple):
    scene: tuple
    voxel_size: float
    poses: list
    origins: list
    view: np.ndarray
    euler_number: int
    contents: float


BALL = 4 / 3 * np.pi * SPHERE.radius**3
BOX = np.prod(np.subtract(ROOM.high, ROOM.low))
CORNER_VIEW = looking((0.2, 0.3, 0.1), (2, 1.5, -0.7))
SETTINGS = {
    "sphere": Setting(SPHERE, 0.02, AROUND, SPHERE.centre + 1.5 * AXES, VIEW, 2, BALL),
    "room": Setting(ROOM, 0.04, poses_within(20), 0.4 * directions(3), CORNER_VIEW, 2, -BOX),
    "both": Setting(
        Together(SPHERE, ROOM), 0.04, AROUND + OUTWARD, SPHERE.centre + AXES, VIEW, 4, BALL - BOX
    ),
}


@cached_by_value
def frames_of(name):
    scene, _, poses, *_ = SETTINGS[name]
    depths = (depth_of(scene, pose, WIDE, WIDE_SHAPE) for pose in poses)
    return [np.nan_to_num(depth * 1000).round().astype(np.uint16) for depth in depths]


@cached_by_value
def sweeps_of(name):
    return [sweep_of(SETTINGS[name].scene, origin, 120_000) for origin in SETTINGS[name].origins]


def fused(name, way, device, shift=(0, 0, 0), dtype=np.float64):
    setting = SETTINGS[name]
    volume = vx.TSDFVolume(setting.voxel_size, device=device)
    if way == "frames":
        for depth, pose in zip(frames_of(name), setting.poses, strict=True):
            volume.add_depth(depth, WIDE, shifted(pose, shift))
    else:
        for points, origin in zip(sweeps_of(name), setting.origins, strict=True):
            volume.add_points((points + shift).astype(dtype), origin + shift)
    return volume


CASES = [
    *((name, way, "at the origin") for name in SETTINGS for way in ("frames", "sweeps")),
    *(
        ("sphere", way, place)
        for way in ("frames", "sweeps")
        for place in ("on a map", "on a map without float64")
    ),
]


@pytest.fixture(scope="module", params=CASES, ids=", ".join)
def case(request, device):
    """A setting, its volume, and how far that was moved."""
    name, way, place = request.param
    shift = UTM * ("map" in place)
    if "without" in place:
        device = dataclasses.replace(device, has_float64=False)
    return SETTINGS[name], fused(name, way, device, shift), shift


def is_smooth(setting, points, voxels=4):
    """Whether a point is so far from the room's creases, which a volume rounds."""
    walls = np.sort(abs(np.concatenate([points - ROOM.low, ROOM.high - points], -1)), axis=-1)
    return walls[..., 1] > voxels * setting.voxel_size


def is_within_a_quarter(setting, errors):
    """All errors are; but where one surface hides another, a few in its shadow may reach a half."""
    most = 0.5 if isinstance(setting.scene, Together) else 0.25
    return np.percentile(errors, 99.9) < 0.25 and errors.max() < most


def assert_tilts_are_small(setting, degrees):
    rises = np.tan(np.radians(degrees.clip(max=89)))  # over one voxel
    assert is_within_a_quarter(setting, rises) and np.median(degrees) < 2


def true_normals(scene, points):
    steps = 1e-6 * np.eye(3)
    return unit(scene.distance(points[:, None] + steps) - scene.distance(points[:, None] - steps))


def degrees_between(first, second):
    return np.degrees(np.arccos(np.clip((first * second).sum(-1), -1, 1)))


def test_vertices_and_their_normals(case):
    setting, volume, shift = case
    mesh = volume.mesh()
    vertices = mesh.vertices - shift
    errors = abs(setting.scene.distance(vertices)) / setting.voxel_size
    smooth = is_smooth(setting, vertices)
    angles = degrees_between(mesh.normals, true_normals(setting.scene, vertices))[smooth]
    assert mesh.vertices.dtype == np.float64 and is_within_a_quarter(setting, errors[smooth])
    assert np.percentile(errors, 99) < 0.25 and errors.max() < 0.6  # with the creases
    assert_tilts_are_small(setting, angles)


def test_the_mesh_is_closed_and_faces_what_saw_it(case):
    setting, volume, _ = case
    mesh = volume.mesh()
    assert_closed(mesh)
    assert len(mesh.vertices) - len(mesh.faces) // 2 == setting.euler_number
    assert enclosed_volume(mesh) == pytest.approx(setting.contents, rel=0.01)
    assert ((face_normals(mesh) * mesh.normals[mesh.faces].sum(1)).sum(1) > 0).mean() > 0.999


def test_rendered_depths_and_normals(case):
    setting, volume, shift = case
    scene, size, view = setting.scene, setting.voxel_size, setting.view
    seen = volume.render(INTRINSICS, shifted(view, shift), SHAPE)
    depth, truth, rays = seen["depth"], depth_of(scene, view), pixel_rays(view)
    assert (depth.dtype, seen["normals"].dtype, seen["colors"]) == (np.float32, np.float32, None)
    assert np.array_equal(np.isnan(seen["normals"]), np.dstack([np.isnan(depth)] * 3))

    # At a silhouette a ray may hit or miss, and beside it a small error is long along the ray.
    passing = np.linalg.norm(np.cross(unit(rays), SPHERE.centre - view[:3, 3]), axis=-1)
    at_rim = (abs(passing - SPHERE.radius) < 2 * size) & (scene is not ROOM)
    assert np.array_equal(np.isnan(depth[~at_rim]), np.isnan(truth[~at_rim]))
    points = view[:3, 3] + rays * truth[..., None]
    plain = ~at_rim & np.isfinite(truth) & is_smooth(setting, points)
    errors = abs(depth - truth) / size
    angles = degrees_between(seen["normals"][plain], true_normals(scene, points[plain]))
    off = abs(scene.distance((view[:3, 3] + rays * depth[..., None])[np.isfinite(depth)])) / size
    assert plain.sum() > 20_000 and is_within_a_quarter(setting, errors[plain])
    assert np.nanpercentile(errors, 95) < 0.25  # with the silhouettes and creases
    assert_tilts_are_small(setting, angles)
    # Whatever a ray does hit is on the surface.
    assert np.percentile(off, 99) < 0.25 and off.max() < 1


def test_distances(case, rng):
    setting, volume, shift = case
    scene, size = setting.scene, setting.voxel_size
    asked = rng.choice(volume.mesh().vertices, 20_000) - shift + rng.normal(0, size, (20_000, 3))
    asked = asked[is_smooth(setting, asked, 6) & (abs(scene.distance(asked)) < 2 * size)]
    errors = abs(volume.distance(asked + shift) - scene.distance(asked)) / size
    near = abs(scene.distance(asked)) < size
    # Off the surface, a voxel may have been seen only against a part of it that curves away.
    assert near.sum() > 5000 and np.percentile(errors[near], 99.5) < 0.25
    assert errors[near].max() < (1.5 if isinstance(scene, Together) else 0.5)
    assert np.mean(errors < 0.25) > 0.99


def test_distances_stop_at_the_truncation_and_are_nan_where_nothing_was_seen(case, rng):
    setting, volume, shift = case
    asked = rng.uniform(-2.5, 2.5, (100_000, 3))
    found, truth = volume.distance(asked + shift), setting.scene.distance(asked)
    assert np.nanmax(abs(found)) <= volume.truncation * (1 + 1e-6)
    clear = np.isfinite(found) & (abs(truth) > setting.voxel_size)
    assert clear.sum() > 100 and np.array_equal(found[clear] > 0, truth[clear] > 0)
    assert np.isnan(found[truth < -2.5 * volume.truncation]).all()
    nowhere = [[np.nan, 0, 0], [0, np.inf, 0], [1e30, 0, 0], [0, 0, -1e300], [9, 9, 9]]
    assert np.isnan(volume.distance(nowhere + shift)).all()


@pytest.mark.parametrize(
    ("way", "size", "eyes"),
    [
        ("frames", 0.02, AXES),
        # Six images with no background leave voxels beside so small a sphere unseen.
        ("frames", 0.05, directions(10)),
        ("sweeps", 0.02, AXES),
        ("sweeps", 0.05, AXES),
    ],
    ids=["six frames", "ten frames, coarse", "six sweeps", "six sweeps, coarse"],
)
def test_a_few_views_close_a_sphere(device, way, size, eyes):
    volume = vx.TSDFVolume(size, device=device)
    for eye in SPHERE.centre + 1.5 * eyes:
        if way == "frames":
            pose = looking(eye, SPHERE.centre)
            volume.add_depth(depth_of(SPHERE, pose), INTRINSICS, pose)
        else:
            volume.add_points(sweep_of(SPHERE, eye, 100_000), eye)
    mesh = volume.mesh()
    assert_closed(mesh)
    assert abs(SPHERE.distance(mesh.vertices)).max() < size / 4


@pytest.mark.parametrize("has_float64", [True, False])
def test_float32_points_on_a_map_lose_nothing_more(device, has_float64):
    """They are half a metre apart there, so this floor is on their lattice, and the voxels not."""
    corner, size = np.array([515_000, 4_918_000, 2300]), 0.7
    x, y = np.indices((60, 60)).reshape(2, -1) / 2
    floor = np.float32(corner + np.column_stack([x, y, x / 4 + y / 8]))
    normal = unit(np.array([-1 / 4, -1 / 8, 1]))
    volume = vx.TSDFVolume(size, device=dataclasses.replace(device, has_float64=has_float64))
    volume.add_points(floor, corner + np.array([15.1, 15.1, 30]))
    assert abs((volume.mesh().vertices - corner) @ normal).max() < size / 100
    found = volume.distance(floor + np.float32([0, 0, 0.5]))
    assert found.dtype == np.float32 and abs(found - 0.5 * normal[2]).max() < size / 100


@pytest.mark.parametrize("has_float64", [True, False])
def test_two_places_far_apart_are_both_exact(device, has_float64):
    volume = vx.TSDFVolume(0.02, device=dataclasses.replace(device, has_float64=has_float64))
    shifts, depth = [np.zeros(3), UTM], depth_of(SPHERE, VIEW)
    for shift in shifts:
        volume.add_depth(depth, INTRINSICS, shifted(VIEW, shift))
    vertices = volume.mesh().vertices
    facing = SPHERE.centre + SPHERE.radius * unit(0.3 * directions(200) - VIEW[:3, 2])
    for shift in shifts:
        own = vertices[abs(vertices - shift).max(1) < 9] - shift
        assert len(own) > 2000 and abs(SPHERE.distance(own)).max() < 0.005
        seen = volume.render(INTRINSICS, shifted(VIEW, shift), SHAPE)["depth"]
        assert np.nanmedian(abs(seen - depth)) < 0.001
        assert abs(volume.distance(facing + shift)).max() < 0.005
