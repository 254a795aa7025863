"""What depth images write into the voxels, and which blocks they make."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import voxlens as vx
from caching import cached_by_value
from scenes import Room, Together, depth_of, looking
from volume import plain_fusion
from volume.support import (
    EYES,
    SMALL,
    SMALL_SHAPE,
    SPHERE,
    VIEW,
    Voxels,
    differences,
    entries,
)

SCENE = Together(SPHERE, Room((-1.6, -1.5, -1.4), (1.5, 1.6, 1.3)))
SKEWED = np.array([[70, 11, 30], [0, -60, 35.3], [0, 0, 1]])
CAMERAS = {
    "usual": (SMALL, SMALL_SHAPE),
    "skewed, with y up": (SKEWED, SMALL_SHAPE),
    "wide": (np.array([[9, 0, 11.6], [0, 9, 7.7], [0, 0, 1]]), (16, 24)),
    "one row": (np.array([[30, 0, 16], [0, 8, 0], [0, 0, 1]]), (1, 33)),
    "one pixel": (np.diag([3, 3, 1]), (1, 1)),
}
every_camera = pytest.mark.parametrize(("intrinsics", "shape"), CAMERAS.values(), ids=CAMERAS)


def rough_depth(rng, pose, intrinsics, shape):
    """With noise, holes and stray readings."""
    depth = depth_of(SCENE, pose, intrinsics, shape) + rng.normal(0, 0.004, shape)
    chance = rng.random(shape)
    depth[chance < 0.02] *= 0.6
    depth[chance > 0.95] = np.nan
    depth[0, 0] = 1.7
    return depth.astype(np.float32)


def keys_of(volume):
    return volume.table.items()[0]


@every_camera
def test_voxels_follow_the_plain_rule(device, rng, intrinsics, shape):
    size, band, frames = 0.1, 1.5 if intrinsics is SKEWED else 4, []
    volume = vx.TSDFVolume(size, band * size, device=device)
    for number, eye in enumerate([*EYES[:3], EYES[0] + 0.1, EYES[0] - 0.1]):
        pose = looking(eye, SPHERE.centre)
        depth = rough_depth(rng, pose, intrinsics, shape)
        color = None if number in (0, 3) else rng.integers(256, size=(*shape, 3), dtype=np.uint8)
        alone = vx.TSDFVolume(size, band * size, device=device)
        for each in volume, alone:
            each.add_depth(depth, intrinsics, pose, color=color)
        pose[:3, 3] /= size
        frames.append((alone.table, depth.astype(float) / size, color, intrinsics, pose))

    found = Voxels.of(volume)
    frames = [(blocks.find(found.keys)[1], *frame) for blocks, *frame in frames]
    expected = plain_fusion.fused(found.keys, frames, band)
    agrees = (
        (abs(found.steps - expected.steps) < 3)
        & (found.ranks == expected.ranks)
        & (found.samples == expected.samples)
        & (found.weights == expected.weights)
        & (found.color_counts == expected.color_counts)
        & np.isclose(found.colors, expected.colors, rtol=0, atol=1, equal_nan=True).all(-1)
    )
    # A voxel within rounding of a pixel's border, or of a threshold, may fall either way.
    seen = np.count_nonzero(expected.weights)
    assert seen > 100 and np.count_nonzero(~agrees) <= seen / 2000 + 1


@cached_by_value
def blocks_near_readings(depth, intrinsics, pose, size, band):
    half = round(1.8 / size + 2 * band)
    voxels = np.indices([2 * half] * 3).reshape(3, -1).T - half
    z, pixel, in_view = plain_fusion.projected((voxels + 0.5) * size, intrinsics, pose, depth.shape)
    return voxels[in_view & (abs(z - depth[pixel]) < band * size)] // 8


@every_camera
@pytest.mark.parametrize(("size", "band"), [(0.05, 1), (0.06, 4), (0.1, 11)])
def test_every_voxel_within_the_truncation_of_a_reading_has_its_block(
    device, rng, intrinsics, shape, size, band
):
    pose = looking(EYES[2], (0.4, 0.1, -0.2))
    depth = rough_depth(rng, pose, intrinsics, shape)
    volume = vx.TSDFVolume(size, band * size, device=device)
    volume.add_depth(depth, intrinsics, pose)

    needed = blocks_near_readings(depth, intrinsics, pose, size, band)
    assert len(needed) and volume.table.find(needed)[1].all()


def test_the_space_between_an_object_and_its_background_gets_no_blocks(device):
    depth = np.full(SMALL_SHAPE, 6.0, np.float32)
    depth[13:43, 21:59] = 1.0
    volume = vx.TSDFVolume(0.02, device=device)
    volume.add_depth(depth, SMALL, np.eye(4))
    middles = (keys_of(volume)[:, 2] + 0.5) * 0.16
    assert np.minimum(abs(middles - 1), abs(middles - 6)).max() <= 0.08 + volume.truncation


def fused(device, depth, **options):
    volume = vx.TSDFVolume(0.05, device=device)
    volume.add_depth(depth, SMALL, VIEW, **options)
    return volume


@pytest.fixture
def millimetres(rng):
    return np.nan_to_num(rough_depth(rng, VIEW, SMALL, SMALL_SHAPE) * 1000).astype(np.uint16)


@pytest.mark.parametrize("dtype", ["i2", "i8", ">u2", "f4", "f8"])
def test_the_dtype_of_the_depths_changes_nothing(device, millimetres, dtype):
    found = fused(device, millimetres.astype(dtype), depth_scale=1000)
    assert not differences(entries(found), entries(fused(device, millimetres)))


@pytest.mark.parametrize("missing", [65535, -1, np.nan, np.inf, -np.inf])
def test_all_marks_for_no_reading_are_alike(device, millimetres, missing):
    marked = np.where(millimetres > 0, millimetres, np.float32(missing))
    found = fused(device, marked, depth_scale=1000)
    assert not differences(entries(found), entries(fused(device, millimetres)))


def test_a_reading_beyond_max_depth_is_no_reading(device, millimetres):
    millimetres[20:24], millimetres[24:28] = 1001, 1002
    expected = fused(device, np.where(millimetres <= 1001, millimetres, 0))
    assert not differences(entries(fused(device, millimetres, max_depth=1.001)), entries(expected))


def test_strided_images_and_float_colors(device, rng, millimetres):
    color = rng.integers(256, size=(*SMALL_SHAPE, 4), dtype=np.uint8)
    expected = entries(fused(device, millimetres, color=color[..., :3].copy()))
    for given in color, color / 255, np.asfortranarray(color):
        found = fused(device, np.asfortranarray(millimetres)[..., None], color=given)
        assert not differences(entries(found), expected)


def test_the_table_has_the_block_of_every_point_and_is_a_copy(device, millimetres):
    volume = fused(device, millimetres)
    table, points = volume.table, vx.from_depth(millimetres, SMALL, VIEW).points
    assert table.find(np.floor(points / 0.4).astype(np.int64))[1].all()
    assert repr(volume) == f"TSDFVolume({len(table)} blocks, voxels of 0.05)"
    with pytest.raises(ValueError, match="clone"):
        table.clear()
    before = len(table)
    volume.add_depth(millimetres, SMALL, np.eye(4))
    assert len(table) == before < len(volume.table)


def test_the_distance_to_a_slanted_plane_is_along_its_normal(device, rng):
    pose = looking((0, 0, 1), (1.2, 0.3, 0))
    floor = Room((-50, -50, 0.013), (50, 50, 50))
    volume = vx.TSDFVolume(0.04, device=device)
    volume.add_depth(depth_of(floor, pose, SMALL, SMALL_SHAPE), SMALL, pose, max_depth=4)
    asked = rng.uniform((0.9, 0, -0.03), (1.5, 0.6, 0.1), (500, 3))
    assert_allclose(volume.distance(asked), asked[:, 2] - 0.013, atol=1e-4)
