"""What a ray meets, in odd views."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import voxlens as vx
from scenes import Room, depth_of, looking, pixel_rays, sweep_of
from volume.support import SMALL, SMALL_SHAPE, add_wall, example

ROOM, SIZE = Room(), 0.05
CAMERAS = {
    "one pixel": (np.diag([50, 50, 1]), (1, 1)),
    "one row": ([[40, 0, 33], [0, 40, 0], [0, 0, 1]], (1, 67)),
    "one column": ([[40, 0, 0], [0, 40, 33], [0, 0, 1]], (67, 1)),
    "skewed, with y up": ([[70, 11, 30], [0, -60, 35.3], [0, 0, 1]], SMALL_SHAPE),
    "very wide": ([[8, 0, 20], [0, 8, 15], [0, 0, 1]], (31, 41)),
    "very narrow": ([[9000, 0, 20], [0, 9000, 15], [0, 0, 1]], (31, 41)),
}
POSES = {
    "slanted": looking((0.2, 0.3, 0.1), (2, 0.9, -0.3)),
    "along the blocks' borders": np.eye(4),
    "against the axes": np.diag([1.0, -1, -1, 1]),
    "beside a wall": looking((1.82, 0, 0), (1.2, 1.6, 0.1)),
    "a voxel from a wall": looking((1.85, 0, 0), (3, 0, 0)),
}


@pytest.fixture(scope="module")
def room(device):
    volume = vx.TSDFVolume(SIZE, device=device)
    volume.add_points(sweep_of(ROOM, np.zeros(3)), (0, 0, 0))
    return volume


@pytest.mark.parametrize(("intrinsics", "shape"), CAMERAS.values(), ids=CAMERAS)
@pytest.mark.parametrize("pose", POSES.values(), ids=POSES)
def test_every_ray_in_a_room_ends_on_a_wall(room, intrinsics, shape, pose):
    seen, rays = room.render(intrinsics, pose, shape), pixel_rays(pose, intrinsics, shape)
    assert (seen["depth"].shape, seen["normals"].shape) == (shape, (*shape, 3))
    errors = abs(ROOM.distance(pose[:3, 3] + rays * seen["depth"][..., None])) / SIZE
    assert errors.max() < 0.5 and np.median(errors) < 0.05  # the worst are in creases
    assert ((seen["normals"] * rays).sum(-1) < 0).all()
    assert_allclose(np.linalg.norm(seen["normals"], axis=-1), 1, atol=1e-5)


@pytest.mark.parametrize("start", [-1.15, -3, -400], ids="from {}".format)
def test_a_wall_that_faces_away_is_seen_through(room, start):
    pose = np.eye(4)
    pose[2, 3], intrinsics = start, [[20 * abs(start), 0, 8], [0, 20 * abs(start), 8], [0, 0, 1]]
    depth = room.render(intrinsics, pose, (17, 17))["depth"]
    assert_allclose(depth, ROOM.high[2] - start, rtol=0, atol=SIZE / 4)


def test_the_nearest_of_several_surfaces_is_seen(device):
    volume = vx.TSDFVolume(0.05, device=device)
    for depth, level in (1.01, 10), (3.02, 30), (2.03, 20):
        add_wall(volume, depth, level)
    pose, intrinsics = np.eye(4), [[99, 0, 2], [0, 99, 2], [0, 0, 1]]
    for start, depth, level in (0, 1.01, 10), (0.99, 1.01, 10), (1.03, 2.03, 20), (2.5, 3.02, 30):
        pose[2, 3] = start
        seen = volume.render(intrinsics, pose, (5, 5))
        assert_allclose(seen["depth"], depth - start, atol=1e-3)
        assert (seen["colors"] == level).all()


@pytest.mark.parametrize("band", [1, 1.5, 20, 64])
def test_any_truncation(device, band):
    pose, wall = looking((0.1, 0.2, 0), (0.5, 0, 3)), Room((-99, -99, -99), (99, 99, 3.013))
    depth, volume = (
        depth_of(wall, pose, SMALL, SMALL_SHAPE),
        vx.TSDFVolume(SIZE, band * SIZE, device=device),
    )
    volume.add_depth(depth, SMALL, pose)
    found = volume.render(SMALL, pose, SMALL_SHAPE)["depth"]
    assert abs(found - depth)[4:-4, 4:-4].max() < SIZE / 4
    assert abs(volume.mesh().vertices[:, 2] - 3.013).max() < SIZE / 4


@pytest.mark.parametrize("eye", [(3, 0, 0), (1e7, 0, 0)], ids=["near", "far"])
def test_a_ray_that_meets_nothing_is_nan_and_black(device, eye):
    seen = example(device).render(SMALL, looking(eye, np.multiply(eye, 2)), SMALL_SHAPE)
    assert np.isnan(seen["depth"]).all() and np.isnan(seen["normals"]).all()
    assert seen["colors"].shape == (*SMALL_SHAPE, 3) and not seen["colors"].any()
