"""Meshes of fields that are written straight into a volume's file."""

import dataclasses

import numpy as np
import pytest
import scipy.ndimage
import scipy.spatial
from numpy.testing import assert_allclose

from volume.support import (
    LAST_STEP,
    ZERO_STEP,
    arrays_of,
    assert_clean,
    assert_closed,
    differences,
    enclosed_volume,
    face_normals,
    volume_of_field,
)

OUTSIDE = 12_000


def steps_with_signs(rng, is_negative):
    sizes = rng.integers(8191, size=is_negative.shape)
    return np.where(is_negative, 8191 - sizes, 8192 + sizes)


def crossings(steps, corner):
    """Where the field is zero, on each edge between voxels."""
    found = []
    for axis, along in enumerate(np.eye(3, dtype=int)):
        starts = np.argwhere(np.diff(steps < ZERO_STEP, axis=axis))
        first, second = steps[*starts.T], steps[*(starts + along).T]
        found.append(starts + np.outer((ZERO_STEP - first) / (second - first), along))
    return np.concatenate(found) + corner + 0.5


def assert_same_points(found, expected):
    distances, rows = scipy.spatial.KDTree(expected).query(found)
    assert len(found) == len(expected) == len(set(rows)) and distances.max() < 1e-5


@pytest.mark.parametrize("corner", [(2, 2, 2), (6, 2, 2), (2, -2, 6), (-2, 6, -10)], ids=str)
def test_all_256_cubes_inside_a_block_and_across_its_side_edge_and_corner(device, rng, corner):
    is_negative = np.zeros((8, 8, 8, 8, 4, 8), bool)
    bits = np.arange(256)[:, None] >> np.arange(8) & 1
    is_negative[:, 1:3, :, 1:3, :, 1:3] = bits.reshape(8, 8, 4, 2, 2, 2).transpose(0, 3, 1, 4, 2, 5)
    steps = steps_with_signs(rng, is_negative.reshape(64, 64, 32))
    mesh = volume_of_field(steps, device, corner, rng=rng).mesh()
    assert_closed(mesh)
    assert_same_points(mesh.vertices, crossings(steps, corner))

    # Each case is a body or several, and each looks outward.
    offsets = mesh.vertices[mesh.faces[:, 0]] - corner
    cases = np.ravel_multi_index((offsets // 8).astype(int).T, (8, 8, 4))
    contents = np.bincount(cases, (offsets % 8 * face_normals(mesh)).sum(1))
    assert contents[0] == 0 and (contents[1:] > 0).all() and len(contents) == 256


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("corner", [(-11, -3, 5), (2**33 + 1, -(2**33), 0)], ids=["near", "far"])
def test_random_signs_give_a_closed_manifold(device, rng, share, corner):
    steps = steps_with_signs(rng, np.pad(rng.random((21, 18, 23)) < share, 1))
    mesh = volume_of_field(steps, device, corner, rng=rng).mesh()
    assert_closed(mesh)
    assert_same_points(mesh.vertices, crossings(steps, corner))
    assert enclosed_volume(mesh) > 0


def test_the_least_and_the_greatest_distances_give_no_degenerate_face(device, rng):
    steps = rng.choice([0, 8191, 8192, LAST_STEP - 1], (20, 20, 20))
    assert_closed(volume_of_field(np.pad(steps, 1, constant_values=8192), device, (3, 3, 3)).mesh())


def test_a_body_that_fills_whole_blocks_has_its_surface_between_blocks(device):
    steps = np.pad(np.full((16, 8, 24), 4383), 8, constant_values=OUTSIDE)
    mesh = volume_of_field(steps, device, (-8, -8, -8)).mesh()
    assert_closed(mesh)
    assert_allclose([mesh.vertices.min(0), mesh.vertices.max(0)], [(0, 0, 0), (16, 8, 24)])


def smooth_steps(rng, shape):
    field = scipy.ndimage.gaussian_filter(rng.normal(size=shape), 2)
    return (8192 + 8000 * field / abs(field).max()).astype(int)


@pytest.mark.parametrize("min_weight", [1, 2, 128, 255])
def test_voxels_of_too_little_weight_are_as_if_never_seen(device, rng, min_weight):
    steps = smooth_steps(rng, (24, 24, 24))
    weights = rng.choice([0, 1, 127, 128, 254, 255], steps.shape, p=[0.03] * 5 + [0.85])
    weights[8:16, 8:16, :8] = 0  # a whole block
    mesh = volume_of_field(steps, device, weights=weights).mesh(min_weight)
    assert_clean(mesh)
    kept = weights >= min_weight
    expected = volume_of_field(steps, device, weights=kept).mesh()
    assert not differences(arrays_of(mesh), arrays_of(expected))
    for rounded in np.floor, np.ceil:
        assert kept[*rounded(mesh.vertices - 0.5).astype(int).T].all()

    # No cube whose corners all count is left out.
    def at_corners(array):
        return np.lib.stride_tricks.sliding_window_view(array, (2, 2, 2)).sum((3, 4, 5))

    meshed = np.zeros((23, 23, 23), bool)
    meshed[*np.floor(mesh.vertices[mesh.faces].mean(1) - 0.5).astype(int).T] = True
    wanted = (at_corners(kept) == 8) & (at_corners(steps < ZERO_STEP) % 8 != 0)
    assert wanted.sum() > 500 and meshed[wanted].all()


def test_the_edge_of_a_shadow_is_no_surface(device):
    steps = np.full((8, 8, 8), LAST_STEP)
    steps[:4] = 4000
    assert len(volume_of_field(steps, device).mesh().faces) == 0
    assert len(volume_of_field(np.minimum(steps, OUTSIDE), device).mesh().faces) == 2 * 7 * 7


def test_normals_and_distances_are_those_of_the_field(device, rng):
    normal, corner = np.array([2, -3, 6]) / 7, (-12, -12, -12)
    heights = (np.moveaxis(np.indices((24, 24, 24)), 0, -1) + corner + 0.5) @ normal - 0.3
    steps = np.floor(8192 + np.clip(heights / 4, -1, 1) * ZERO_STEP)
    volume = volume_of_field(steps, device, corner, weights=abs(heights) < 3.9, rng=rng)
    mesh = volume.mesh()
    assert abs(mesh.vertices @ normal - 0.3).max() < 1e-3 > abs(mesh.normals - normal).max()
    assert (face_normals(mesh) @ normal > 0).all()
    asked = rng.uniform(-11, 11, (20_000, 3))
    asked = asked[abs(asked @ normal - 0.3) < 2]
    assert_allclose(volume.distance(asked), asked @ normal - 0.3, atol=1e-3)


def test_without_float64_the_mesh_is_the_same(device, rng):
    steps, corner = smooth_steps(rng, (20, 20, 20)), (51_500_003, -491_800_001, 5)
    limited = dataclasses.replace(device, has_float64=False)
    found, expected = (volume_of_field(steps, each, corner).mesh() for each in (limited, device))
    assert_allclose(found.vertices, expected.vertices, rtol=0, atol=1e-6, strict=True)
    assert np.array_equal(found.faces, expected.faces)
