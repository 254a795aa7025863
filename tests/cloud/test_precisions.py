"""float32 points that meet float64 ones."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import voxlens as vx


@pytest.fixture(params=["float32 first", "float64 first"])
def parts(request, rng):
    narrow, wide = rng.random((200, 3), np.float32) * 3, rng.random((200, 3)) * 3
    wide[0] = 500_000.34, 4_900_000.21, 12.5
    clouds = [vx.PointCloud(each, {"label": rng.integers(0, 3, 200)}) for each in (narrow, wide)]
    return clouds if request.param == "float32 first" else clouds[::-1]


def test_concatenate_joins_them_as_float64(parts):
    expected = np.concatenate([part.points.astype(np.float64) for part in parts])
    assert_array_equal(vx.concatenate(parts).points, expected, strict=True)
    with pytest.raises(ValueError, match="its points are 2-D, not 3-D"):
        vx.concatenate([parts[0], vx.PointCloud(parts[1].points[:, :2], parts[1].attributes)])


@pytest.mark.parametrize("keep", ["centroid", "first", "lowest"])
@pytest.mark.parametrize("merged", [False, True])
def test_an_accumulator_gives_the_voxels_of_the_joined_cloud(device, parts, keep, merged):
    first, second = (vx.VoxelAccumulator(0.5, keep=keep, device=device) for _ in parts)
    first.add(parts[0])
    (second if merged else first).add(parts[1])
    first.merge(second)
    found = pickle.loads(pickle.dumps(first)).result()
    expected = vx.voxel_downsample(vx.concatenate(parts), 0.5, keep=keep)
    assert_allclose(found.points, expected.points, rtol=1e-12, strict=True)
    assert_array_equal(found["label"], expected["label"])


def test_a_float32_map_refuses_points_that_it_would_round_out_of_place(device):
    world = vx.VoxelMap(0.5, device=device)
    world.add(np.float32([[0, 0, 0]]))
    world.add([[100.1, 0, 0], [np.inf, 0, 0]])
    with pytest.raises(ValueError, match="Begin the map with float64"):
        world.add([[500_000.34, 4_900_000.21, 0]])
    assert len(world) == 2
