"""The paths that only many threads or long indices take."""

import numpy as np
import pytest

import voxlens as vx
from reference import assert_same

HOW = "sum", "mean", "max"


@pytest.fixture
def with_threads(monkeypatch):
    """Calls a function as if the CPU had so many threads."""

    def call(threads, function):
        with monkeypatch.context() as patch:
            patch.setattr("voxlens.runtime._call.loader_threads", lambda: threads)
            return function()

    return call


@pytest.fixture
def cpu(device):
    if device._gpu_schedule:
        pytest.skip("only a CPU schedule has threads")
    return device


@pytest.mark.parametrize("size", [5, 3000, 60_000])
@pytest.mark.parametrize(
    ("dtype", "columns"), [("f4", 1), ("f4", 2), ("f4", 3), ("f8", 2), ("f8", 3), ("i4", 20)]
)
def test_threads_leave_no_trace_in_a_reduction(cpu, rng, with_threads, size, dtype, columns):
    index = rng.integers(2, size, 150_001).astype("i8" if columns % 2 else "i4")
    src = rng.normal(0, 100, (len(index), columns)).astype(dtype)
    start = rng.normal(0, 100, (size, columns)).astype(dtype)

    def results():
        reduced = [vx.index_reduce(src, index, reduce=how, fill=7, device=cpu) for how in HOW]
        return vx.index_add(start.copy(), index, src, device=cpu), *reduced

    expected = with_threads(1, results)
    for threads in 3, 16, 600:
        assert_same(with_threads(threads, results), expected)
    totals = start.astype(float)
    np.add.at(totals, index, src)
    np.testing.assert_allclose(expected[0], totals, atol=1)


def test_more_rows_than_are_dealt_at_once(cpu, rng, with_threads):
    index = rng.integers(400_000, size=5_000_000, dtype=np.int32)
    src = rng.integers(-9, 10, len(index), np.int32)
    found = with_threads(16, lambda: vx.index_reduce(src, index, device=cpu))
    assert_same(found, np.bincount(index, src).astype(np.int64))


def test_threads_leave_no_trace_in_skipped_or_weighted_rows(cpu, rng, with_threads):
    points = rng.random((120_000, 3), np.float32)
    points[::7] = np.nan
    grad, weights = rng.random((2, 4, 30_000), np.float32), rng.random((2, 30_000, 3), np.float32)
    nearest = rng.integers(900, size=weights.shape)

    def results():
        grid = vx.voxelize(points, 0.04, device=cpu)
        back = vx.ops.three_interpolate_grad(grad, nearest, weights, 900, device=cpu)
        return grid.centroids, grid.counts, grid.pool(np.arange(len(points)), "sum"), back

    assert_same(with_threads(16, results), with_threads(1, results))


@pytest.mark.parametrize("crowd", [0, 65, 100_000])
def test_a_million_rows_in_small_groups(device, rng, crowd):
    """A GPU counts these, and goes back to sorting if it meets a large group."""
    points = rng.random((2**20 + 3, 3), np.float32)
    points[rng.choice(len(points), crowd, replace=False)] = 2
    points[5::40_000] = np.nan
    grid = vx.voxelize(points, 1 / 70, device=device)
    kept = np.flatnonzero(grid.inverse >= 0)
    voxels, counts = grid.inverse[kept], np.bincount(grid.inverse[kept])
    assert_same(grid.members[0], kept[np.argsort(voxels, kind="stable")].astype(np.int32))
    assert_same(grid.counts, counts.astype(np.int32))
    means = np.column_stack([np.bincount(voxels, axis) / counts for axis in points[kept].T])
    np.testing.assert_allclose(grid.centroids, means, rtol=1e-7)
