"""Counts, spreads, percentiles and positions by index and by splits, and gathering rows."""

import numpy as np
import pytest

import reference
import voxlens as vx
from reference import assert_same
from voxlens.reduce import add_rows, gather_rows, segment_reduce

STATISTICS = {
    "count": lambda group, rows: np.full(group.shape[1:], len(group)),
    "std": lambda group, rows: group.astype(np.float64).std(axis=0),
    "median": lambda group, rows: np.median(group.astype(np.float64), axis=0),
    "p0": lambda group, rows: np.percentile(group.astype(np.float64), 0, axis=0),
    "p95": lambda group, rows: np.percentile(group.astype(np.float64), 95, axis=0),
    "p2.5": lambda group, rows: np.percentile(group.astype(np.float64), 2.5, axis=0),
    "p100": lambda group, rows: np.percentile(group.astype(np.float64), 100, axis=0),
    "argmin": lambda group, rows: rows[group.argmin(axis=0)],
    "argmax": lambda group, rows: rows[group.argmax(axis=0)],
}


def expected(src, index, size, reduce, fill):
    out = np.full((size, *src.shape[1:]), -1 if reduce.startswith("arg") else fill, np.float64)
    for row in np.unique(index[index >= 0]):
        out[row] = STATISTICS[reduce](src[index == row], np.flatnonzero(index == row))
    return out


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("reduce", STATISTICS)
def test_as_in_numpy(device, rng, reduce, dtype):
    src, index = rng.integers(0, 40, (900, 3)).astype(dtype), rng.integers(0, 9, 900) ** 2
    index[0] = 2
    if src.dtype.kind == "f":
        src[5, 1] = np.nan
    found = vx.index_reduce(src, index, 70, reduce=reduce, fill=7, device=device)
    inexact = src.dtype if src.dtype.kind == "f" else np.dtype(np.float64)
    assert found.dtype == {"cou": np.int64, "arg": np.int32}.get(reduce[:3], inexact)
    tolerance = max(4 * float(np.finfo(inexact).eps), 1e-13)
    np.testing.assert_allclose(found, expected(src, index, 70, reduce, 7), rtol=tolerance)
    across = vx.index_reduce(src.T, index, 70, reduce=reduce, axis=1, fill=7, device=device)
    assert_same(across, found.T)


@pytest.mark.parametrize("reduce", STATISTICS)
def test_a_grid_pools_them_without_its_dropped_points(device, rng, reduce):
    points, values = rng.random((500, 3)), rng.random(500)
    points[::7] = np.nan
    grid = vx.voxelize(points, 0.3, device=device)
    wanted = expected(values, grid.inverse, len(grid), reduce, 0)
    np.testing.assert_allclose(grid.pool(values, reduce), wanted, rtol=1e-12)


def test_a_spread_is_right_far_from_zero(device):
    src = np.float32([4_900_000, 4_900_000.5, 4_900_000.5, 1000.1, 1000.1])
    found = vx.index_reduce(src, [0, 0, 0, 1, 1], reduce="std", device=device)
    np.testing.assert_allclose(found, [np.std([0, 0.5, 0.5]), 0], rtol=1e-6)


@pytest.mark.parametrize("reduce", ["p101", "p", "p-1", "p9x", "variance"])
def test_an_unknown_reduction_is_named(reduce):
    with pytest.raises(ValueError, match=f"reduce is '{reduce}'"):
        vx.index_reduce([1.0], [0], reduce=reduce)


@pytest.mark.parametrize("columns", [1, 19])
@pytest.mark.parametrize(
    "reduce", ["sum", "mean", "min", "max", "first", "mode", "count", "argmax", "p95"]
)
def test_by_splits_as_by_index(device, rng, reduce, columns):
    sizes = [0, 5000, 1, 0, 70, 3, 0]
    src = rng.integers(-9, 9, (sum(sizes), columns)).astype(np.float32)
    src[5010, 0] = np.nan
    index, splits = np.repeat(np.arange(7), sizes), np.r_[0, np.cumsum(sizes)]
    if reduce in STATISTICS:
        wanted = expected(src, index, 7, reduce, 4)
    else:
        wanted = reference.index_reduce(src, index, 7, reduce, fill=4)
    np.testing.assert_allclose(
        segment_reduce(src, splits, reduce, fill=4, device=device), wanted, rtol=1e-6
    )


def test_gathering_and_its_adjoint_skip_minus_one(device, rng):
    src, index = rng.integers(9, size=(50, 4)).astype(np.float32), rng.integers(-1, 50, (300, 6))
    picked = gather_rows(src, index, device=device)
    assert_same(picked, np.where(index[..., None] < 0, np.float32(0), src[index]))
    sums = reference.index_reduce(picked.reshape(-1, 4), index.ravel(), 60)
    assert_same(add_rows(picked, index, 60, device=device), sums)
    for bad in -2, 50:
        with pytest.raises(IndexError, match=rf"index\[0, 1\] is {bad}"):
            gather_rows(src, [[0, bad]], device=device)


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_16_bit_tensors_come_back_as_they_were(device, name):
    torch = pytest.importorskip("torch")
    dtype, options = getattr(torch, name), {"device": device}
    points = torch.tensor([[0, 0, 0], [0.5, 0, 0], [4, 0, 0]], dtype=dtype)
    values, dst = torch.tensor([1, 3, 8], dtype=dtype), torch.ones(2, dtype=dtype)
    grid = vx.voxelize(points, 1, **options)
    for found, wanted in (
        (vx.index_add(dst, [0, 0, 1], values, **options), [5, 9]),
        (vx.index_reduce(values, [0, 0, 1], reduce="mean", **options), [2, 8]),
        (grid.unpool(grid.pool(values)), [2, 2, 8]),
        (vx.interpolate(points, values, points, **options), [1, 3, 8]),
    ):
        assert (found.dtype, found.tolist()) == (dtype, wanted)
    assert dst.tolist() == [5, 9]
    assert vx.furthest_points(points, 2, **options).tolist() == [0, 2]
    assert vx.PointCloud(points, {"value": values})["value"].tolist() == [1, 3, 8]
