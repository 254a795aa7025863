import gc

import numpy as np
import pytest

import operations
import voxlens as vx
from reference import assert_same


@pytest.fixture
def baseline(device):
    """The bytes in use before the test, from which the peak starts too."""
    gc.collect(1)
    vx.empty_cache(device)
    yield vx.memory_stats(device).in_use
    vx.set_memory_limit(None, device)


def test_stats_follow_an_index_through_its_life(device, baseline, rng):
    index = vx.NeighborIndex(rng.random((10_000, 3)), device=device)
    held = vx.memory_stats(device)
    assert held.peak >= held.in_use >= baseline + 240_000
    del index
    assert vx.memory_stats(device).in_use <= baseline
    assert vx.memory_stats(device).peak == held.peak
    vx.empty_cache(device)
    assert vx.memory_stats(device).cached == 0


@pytest.mark.parametrize("name", operations.OPERATIONS)
def test_running_out_at_any_step_is_an_error_that_leaks_nothing(device, baseline, name):
    expected = tuple(array.copy() for array in operations.run(name, device=device))
    for room in (int(1.3**step) - 1 for step in range(0, 70, 2)):
        vx.set_memory_limit(baseline + room, device)
        arrays = operations.arguments(name)
        try:
            assert_same(operations.call(name, arrays, device), expected)
            break
        except MemoryError:
            assert_same(tuple(arrays), tuple(operations.arguments(name)))
    else:
        pytest.fail("no limit was enough")
    assert vx.memory_stats(device).in_use <= baseline


def test_a_grid_works_after_a_refusal(device, baseline, rng):
    points = rng.random((5000, 3))
    grid = vx.voxelize(points, 0.1, device=device)
    vx.set_memory_limit(0, device)
    for refused in (lambda: grid.centroids, lambda: grid.table, lambda: grid.pool(points)):
        with pytest.raises(MemoryError, match="limit"):
            refused()
    vx.set_memory_limit(None, device)
    assert_same(grid.centroids, grid.pool(points))
    assert_same(grid.locate(points), grid.inverse)


def test_an_absurd_result_is_refused(device):
    with pytest.raises(MemoryError):
        vx.index_reduce(np.ones((1, 2**20)), [0], 2**31 - 1, device=device)


def test_contiguous_host_arrays_are_not_copied(device, baseline):
    if not device.is_cpu:
        pytest.skip("a GPU cannot reach host memory")
    dst, src = np.ones((2, 1024, 1024), np.float32)
    vx.index_add(dst, np.arange(1024), src, device=device)
    assert vx.memory_stats(device).peak - baseline < src.nbytes / 2


@pytest.mark.parametrize("k", [3, 32])
def test_interpolation_works_in_100_bytes_a_point(device, baseline, rng, k):
    points, queries = rng.random((2, 40_000, 3), np.float32)
    values = rng.random(40_000, np.float32)
    result = vx.interpolate(points, values, queries, k, device=device)
    staged = 0 if device.is_cpu else points.nbytes + queries.nbytes + values.nbytes
    assert vx.memory_stats(device).peak - baseline - result.nbytes - staged < 100 * 80_000


@pytest.mark.parametrize(
    ("limit", "error"), [(-1, ValueError), (0.5, TypeError), ("1G", TypeError)]
)
def test_bad_limits(limit, error):
    with pytest.raises(error, match="nbytes"):
        vx.set_memory_limit(limit, "host")
