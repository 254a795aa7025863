"""Grids over batches, their members, random choices and kernel maps."""

import pickle

import numpy as np
import pytest

import reference
import voxlens as vx
from batches.support import clouds, joined_indices, ragged, splits_of
from reference import assert_same


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("far", [1, 1e5, 1e12], ids=["32 bits", "64 bits", "columns"])
def test_a_batch_is_its_clouds_joined(device, rng, dims, far):
    points, splits = ragged(rng, dims=dims)
    points[5] = far
    grid = vx.voxelize(points, 0.2, splits=splits, device=device)
    parts = [vx.voxelize(cloud, 0.2, device=device) for cloud in clouds(points, splits)]
    assert_same(grid.splits, splits_of(list(map(len, parts))))
    for name in "keys", "counts", "centroids", "centers":
        assert_same(getattr(grid, name), np.concatenate([getattr(part, name) for part in parts]))
    assert_same(grid.inverse, joined_indices([part.inverse for part in parts], grid.splits))
    assert_same(grid.neighbors(), joined_indices([part.neighbors() for part in parts], grid.splits))
    assert_same(
        grid.select("random", 7), joined_indices([p.select("random", 7) for p in parts], splits)
    )
    assert_same(grid.locate(points, splits=splits), grid.inverse)
    values = rng.random(len(grid))
    blends = [p.interpolate(v) for p, v in zip(parts, clouds(values, grid.splits), strict=True)]
    assert_same(grid.interpolate(values), np.concatenate(blends))
    numbers = np.repeat(np.arange(len(parts)), np.diff(grid.splits))
    assert_same(grid.table.items()[0], np.c_[numbers, grid.keys])


def test_members(device, rng):
    grid = vx.voxelize(ragged(rng)[0], 0.2, device=device)
    order = np.argsort(grid.inverse, kind="stable")[grid.dropped :].astype(np.int32)
    assert_same(grid.members, (order, splits_of(grid.counts)))
    assert_same(vx.voxelize([[np.nan] * 3], 1, device=device).members, (order[:0], splits_of([])))


def test_a_random_choice_is_uniform_and_the_same_everywhere(device):
    points = np.repeat(np.arange(4000.0), 5)[:, None] * [1, 0, 0]
    grid = vx.voxelize(points, 1, device=device)
    chosen = grid.select("random", seed=3)
    assert_same(chosen, vx.voxelize(points, 1, device="host").select("random", seed=3))
    assert_same(chosen // 5, np.arange(4000, dtype=np.int32))
    # Each pair of places, for two seeds, comes 160 times on average, with a deviation of 12.4.
    pairs = np.bincount(chosen % 5 * 5 + grid.select("random", seed=4) % 5)
    assert abs(pairs - 160).max() < 50
    one = vx.voxelize(points[:5], 1, device=device)
    assert abs(np.bincount([one.select("random", s)[0] for s in range(250)]) - 50).max() < 25


@pytest.mark.parametrize("layout", ["linear", "slab"])
@pytest.mark.parametrize(
    "offsets",
    [
        np.indices((5, 5, 5)).reshape(3, -1).T - 2,
        [[0, 0, 1], [3, -2, 0], [0, 0, 1]],
        np.empty((0, 3), int),
    ],
    ids=["symmetric", "any", "none"],
)
def test_a_kernel_map(device, rng, layout, offsets):
    grid = vx.voxelize(rng.random((600, 3)), 0.1, layout=layout, device=device)
    assert_same(grid.neighbors(offsets=offsets), reference.voxels_at(grid.keys, np.array(offsets)))


def test_an_offset_does_not_wrap(device):
    grid = vx.voxelize([[2.0**62, 0, 0], [-(2.0**63), 0, 0]], 1, device=device)
    offsets = [[2**62, 0, 0], [-(2**62), 0, 0]]
    assert grid.neighbors(offsets=offsets).tolist() == [[-1, -1], [-1, -1]]
    with pytest.raises(ValueError, match="offsets has shape"):
        grid.neighbors(offsets=[[1, 0]])
    with pytest.raises(ValueError, match="both"):
        grid.neighbors(6, offsets=offsets)


def test_a_grid_pickles(device, rng):
    points, splits = ragged(rng)
    options = {"splits": splits, "origin": 0.05, "layout": "slab", "device": device}
    grid = vx.voxelize(points, (0.1, 0.2, 0.3), **options)
    stored = pickle.dumps(grid)
    assert b"voxlens." not in stored
    copy = pickle.loads(stored)
    for name in "inverse", "splits", "keys", "centroids":
        assert_same(getattr(copy, name), getattr(grid, name))
    assert (copy.voxel_size, copy.origin, copy.table.layout) == (
        grid.voxel_size,
        grid.origin,
        "slab",
    )
    with pytest.raises(ValueError, match="format version 3"):
        copy.__setstate__(grid.__getstate__() | {"version": 3})
