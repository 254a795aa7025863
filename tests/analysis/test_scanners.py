"""Normals face the scanner, where the cloud says where that stood."""

import numpy as np
import pytest

import voxlens as vx

CENTRES = np.array([[10.0, 20, 1], [30, 20, 1]])


def pose_at(place):
    return [[0, -1, 0, place[0]], [1, 0, 0, place[1]], [0, 0, 1, place[2]], [0, 0, 0, 1]]


@pytest.fixture
def rooms(rng):
    """The walls, floors and ceilings of two rooms, each scanned from its centre."""
    directions, scans = rng.normal(size=(2000, 3)), rng.integers(0, 2, 2000)
    points = CENTRES[scans] + 2 * directions / np.abs(directions).max(axis=1, keepdims=True)
    poses = [pose_at(centre) for centre in CENTRES.tolist()]
    return vx.PointCloud(points, {"scan": scans}, metadata={"poses": poses})


def face_inward(normals, rooms):
    return ((CENTRES[rooms["scan"]] - rooms.points) * normals).sum(axis=1) > 0


def test_each_normal_faces_its_own_scanner_unless_told_otherwise(device, rooms):
    assert face_inward(vx.normals(rooms, device=device), rooms).all()
    assert face_inward(vx.features(rooms, device=device)["normals"], rooms).all()
    assert (vx.normals(rooms, toward=(20, 20, -1e9), device=device)[:, 2] < 1e-6).all()


def test_scanners_follow_a_selection_a_downsampling_and_a_motion(rooms):
    for cloud in rooms[rooms["scan"] == 1], vx.voxel_downsample(rooms, 0.2):
        assert face_inward(vx.normals(cloud), cloud).all()
    matrix = np.array(pose_at([100, 0, 50]))
    assert face_inward(vx.normals(rooms.transformed(matrix)) @ matrix[:3, :3], rooms).all()


def test_poses_that_no_longer_say_where_the_scanners_stood_are_dropped(rooms):
    other = rooms.transformed(pose_at([100, 0, 50]))
    assert "poses" in vx.concatenate([rooms, rooms]).metadata
    assert "poses" not in vx.concatenate([rooms, other]).metadata
    other["z"] = other["z"] + 100
    assert "poses" not in other.metadata and "poses" in rooms.metadata


def test_a_mere_offset_is_no_scanner(rng):
    ground = np.c_[rng.random((300, 2)) * 9, np.full(300, 400)]
    for corner in (0, 0, 0), (500_000, 4_900_000, 0):
        poses = {"poses": [np.eye(4).tolist()]}
        cloud = vx.PointCloud(ground + corner, {"scan": np.zeros(300, int)}, metadata=poses)
        assert (vx.normals(cloud)[:, 2] > 0.99).all()
