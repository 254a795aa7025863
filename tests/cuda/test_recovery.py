"""A kernel that faults ends all CUDA work in the process, so errors must be caught before it."""

import numpy as np
import pytest

import operations
import voxlens as vx


def assert_work_goes_on(library):
    for name in ("grid methods", "index_add"):
        operations.assert_as_on_host(name, operations.run(name, library.put), library.get)
    assert library.get(library.put(np.arange(4)) + 1).tolist() == [1, 2, 3, 4]


def test_a_result_larger_than_the_gpu(library, gpu):
    src = np.ones((1, 1024), np.float32)
    for source in (library.put(src), src):  # the library's allocator, then ours
        with pytest.raises(MemoryError):
            vx.index_reduce(source, [0], 2**31 - 1, device=gpu)
    assert_work_goes_on(library)


def test_memory_that_another_library_holds(library, gpu):
    """It would fit an empty GPU, so here the driver itself refuses."""
    torch = pytest.importorskip("torch")
    total = torch.cuda.mem_get_info(0)[1]
    held = torch.empty(total // 8, dtype=torch.uint8, device=gpu)
    with pytest.raises(MemoryError):
        vx.index_reduce(np.ones((1, 1024), np.float32), [0], int(0.9 * total) // 4096, device=gpu)
    del held
    torch.cuda.empty_cache()
    assert_work_goes_on(library)


def test_the_memory_limit(library, gpu, rng):
    points = library.put(rng.random((1_000_000, 3), np.float32))
    vx.set_memory_limit(vx.memory_stats(gpu).in_use + 2**20, gpu)
    try:
        with pytest.raises(MemoryError):
            vx.voxelize(points, 0.01)
    finally:
        vx.set_memory_limit(None, gpu)
    assert_work_goes_on(library)


@pytest.mark.parametrize("bad", [-1, 5, 2**31 - 1, 2**40, -(2**63)])
def test_indices_out_of_range(library, bad):
    index, ones = library.put(np.array([0, bad, 1])), library.put(np.ones(3, np.float32))
    dst = library.put(np.zeros(5, np.float32))
    blend = index.reshape(1, 1, 3), ones.reshape(1, 1, 3)
    for refused in [
        lambda: vx.index_add(dst, index, ones),
        lambda: vx.index_add(dst, index, ones, deterministic=False),
        lambda: vx.index_reduce(ones, index, 5, reduce="mode"),
        lambda: vx.index_reduce(ones, index, 5, deterministic=False),
        lambda: vx.ops.three_interpolate(dst.reshape(1, 1, 5), *blend),
        lambda: vx.ops.three_interpolate_grad(dst[:1].reshape(1, 1, 1), *blend, 5),
    ]:
        with pytest.raises(IndexError, match=f"is {bad},"):
            refused()
    assert not library.get(dst).any()
    assert_work_goes_on(library)


def test_coordinates_of_random_bits(library, rng):
    points = rng.integers(2**32, size=(5000, 3), dtype=np.uint32).view(np.float32)
    with pytest.raises(ValueError, match="int64"):
        vx.voxelize(library.put(points), 1)
    found = vx.knn(library.put(points), library.put(points), 5)[1]
    np.testing.assert_array_equal(library.get(found), vx.knn(points, points, 5, device="host")[1])
    assert_work_goes_on(library)
