"""Clouds that are taken as one, though their dtypes or metadata differ."""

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


@pytest.mark.parametrize("dtypes", [("f4", "f8"), ("f8", "f4")])
@pytest.mark.parametrize("merged", [False, True])
def test_attributes_join_as_float64_under_every_reduction(device, rng, dtypes, merged):
    reduce = {how: how for how in ("sum", "mean", "min", "max", "first", "mode")}
    parts = []
    for dtype in dtypes:
        values = rng.choice([0.5, 1, 0.1, np.nan], 300).astype(dtype)
        attributes = dict.fromkeys(reduce, values) | {"normals": rng.random((300, 3), dtype)}
        parts.append(vx.PointCloud(rng.random((300, 3)) * 3, attributes))
    first, second = (vx.VoxelAccumulator(1, reduce=reduce, device=device) for _ in parts)
    first.add(parts[0])
    (second if merged else first).add(parts[1])
    first.merge(second)
    expected = vx.voxel_downsample(vx.concatenate(parts), 1, reduce=reduce)
    for name, values in expected.attributes.items():
        assert values.dtype == np.float64
        assert_allclose(first.result()[name], values, rtol=1e-12, err_msg=name, strict=True)


def test_a_float32_map_refuses_points_that_it_would_round_out_of_place(device):
    world = vx.VoxelMap(0.5, device=device)
    world.add(np.float32([[0, 0, 0]]))
    world.add([[100.1, 0, 0], [np.inf, 0, 0]])
    with pytest.raises(ValueError, match="Begin the map with float64"):
        world.add([[500_000.34, 4_900_000.21, 0]])
    assert len(world) == 2


def test_a_generator_may_refill_its_arrays():
    def chunks(points, labels):
        for number in range(3):
            points[:], labels[:] = number, number
            yield vx.PointCloud(points, {"label": labels})

    joined = vx.concatenate(chunks(np.empty((1, 3)), np.empty(1, int)))
    assert joined["z"].tolist() == joined["label"].tolist() == [0, 1, 2]


def scanned(intensity, low, high):
    metadata = {"intensity_limits": [low, high]}
    return vx.PointCloud([[0, 0, 0]], {"intensity": intensity[None]}, metadata=metadata)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_intensities_are_brought_to_the_first_clouds_scale(dtype):
    clouds = [scanned(dtype(25), 0, 100), scanned(np.int16(1), -1, 3), scanned(dtype(75), 0, 100)]
    joined = vx.concatenate(clouds)
    assert joined["intensity"].tolist() == [25, 50, 75]
    assert joined.metadata == {"intensity_limits": [0, 100]}
    for cloud in clouds:
        cloud["intensity"] = [0.5]
    assert vx.concatenate(clouds)["intensity"].tolist() == [0.5] * 3


def test_an_accumulator_rescales_intensities_or_refuses_them():
    floats, integers, other = (vx.VoxelAccumulator(1) for _ in range(3))
    later = scanned(np.int16(2), -1, 3)
    floats.add(scanned(np.float32(25), 0, 100))
    floats.add(later)
    assert floats.result()["intensity"] == 50
    integers.add(scanned(np.int16(25), 0, 100))
    other.add(later)
    for change in lambda: integers.add(later), lambda: floats.merge(other):
        with pytest.raises(ValueError, match="intensities of another scale"):
            change()
    assert (floats.counts, integers.counts) == (2, 1)
