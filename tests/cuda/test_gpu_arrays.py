import gc

import numpy as np
import pytest

import operations
import reference
import voxlens as vx
from clouds import SHAPES, make_cloud
from reference import assert_same

every_operation = pytest.mark.parametrize("name", operations.OPERATIONS)


@every_operation
@pytest.mark.parametrize("where", [None, "host"])
def test_results_live_where_the_first_array_does(library, name, where):
    operations.assert_as_on_host(name, operations.run(name, library.put, where), library.get)


@every_operation
def test_strided_arrays(library, name):
    def every_other(array):
        return library.put(np.repeat(array, 2, axis=-1))[..., 1::2]

    operations.assert_as_on_host(name, operations.run(name, every_other), library.get)


@every_operation
def test_arrays_that_start_at_an_odd_element(library, name):
    def shifted(array):
        return library.put(np.append(array.flat[0], array))[1:].reshape(array.shape)

    operations.assert_as_on_host(name, operations.run(name, shifted), library.get)


@every_operation
def test_reversed_cupy_arrays(name):
    cupy = pytest.importorskip("cupy")
    results = operations.run(name, lambda array: cupy.asarray(array[::-1].copy())[::-1])
    operations.assert_as_on_host(name, results, cupy.asnumpy)


def test_host_and_gpu_arrays_mix(library, rng):
    points, queries = rng.random((2, 100, 3))
    expected = reference.knn(points, queries, 3)
    assert_same(tuple(map(library.get, vx.knn(library.put(points), queries, 3))), expected)
    found = vx.knn(points, library.put(queries), 3)
    assert all(type(array) is np.ndarray for array in found)
    assert_same(found, expected)


def test_empty_arrays(library):
    none = library.put(np.empty((0, 3), np.float32))
    assert library.get(vx.knn(none, none, 2)[1]).shape == (0, 2)
    assert library.get(vx.NeighborIndex(none).radius(none, 1)[2]).tolist() == [0]
    assert library.get(vx.voxelize(none, 1).keys).shape == (0, 3)
    assert library.get(vx.index_reduce(none, [], 2)).tolist() == [[0, 0, 0]] * 2


def test_arrays_are_not_copied(library, gpu):
    src, dst = (library.put(np.ones((4096, 2048), np.float32)) for _ in range(2))
    index = library.put(np.arange(4096))
    assert library.address(vx.asarray(src, gpu)) == library.address(src)
    vx.empty_cache(gpu)
    before = vx.memory_stats(gpu).in_use
    assert vx.index_add(dst, index, src) is dst
    summed = vx.index_reduce(src, index)
    assert vx.memory_stats(gpu).peak - before < 4096 * 2048 * 4 / 2
    assert (library.get(dst) == 2).all()
    assert (library.get(summed) == 1).all()


def test_asarray_there_and_back(library, gpu, rng):
    array = rng.random((50, 4))[:, :3]
    there = vx.asarray(array, gpu, array_type=library.name)
    assert_same(library.get(there), array)
    assert_same(vx.asarray(there, "host"), array)


def test_bare_dlpack_on_the_gpu(library, rng):
    points = rng.random((100, 3))
    on_gpu = library.put(points)

    class Bare:
        __dlpack__ = staticmethod(on_gpu.__dlpack__)
        __dlpack_device__ = staticmethod(on_gpu.__dlpack_device__)

    assert_same(vx.knn(Bare(), points, 2), reference.knn(points, points, 2))


def test_a_grid_keeps_its_own_copy(library, rng):
    points = rng.random((500, 3))
    on_gpu = library.put(points)
    grid = vx.voxelize(on_gpu, 0.3)
    on_gpu -= 100
    assert str(grid.device) == "cuda:0"
    assert_same(library.get(grid.keys), reference.voxelize(points, 0.3)[0])


def test_table_values_are_a_view_that_outlives_growth(library, gpu):
    table = vx.HashMap(4, np.int32, 1, np.float32, 2, gpu, array_type=library.name)
    keys = library.put(np.arange(1000, dtype=np.int32))
    table.insert(keys[:4], library.put(np.ones((4, 2), np.float32)))
    view = table.value_tensor()
    view[2] = 7
    assert library.get(table.items()[1])[:, 0].tolist() == [1, 1, 7, 1]
    table.activate(keys)
    del table
    gc.collect()
    vx.empty_cache(gpu)
    assert library.get(view)[:4, 0].tolist() == [1, 1, 7, 1]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_large_clouds_give_the_integers_of_the_host(gpu, rng, shape, dtype):
    """Large enough for many blocks to run at once, which the reference could not check."""
    points = make_cloud(rng, shape, 300_000, 3, dtype)

    def results(device):
        grid, index = (
            vx.voxelize(points, 0.03, device=device),
            vx.NeighborIndex(points, device=device),
        )
        return (
            *(grid.keys, grid.inverse, grid.counts, grid.neighbors(6), grid.select("highest")),
            *(index.knn(points[:20_000], k)[1] for k in (3, 16, 40)),
            *index.radius(points[:20_000], 0.05, 50)[1:],
            vx.ops.furthest_point_sampling(points[None], 200, device=device),
        )

    assert_same(results(gpu), results("host"))


def test_floats_repeat_bit_for_bit(library, rng):
    src = library.put(rng.normal(size=(2_000_000, 3)).astype(np.float32))
    index = library.put(rng.zipf(1.3, 2_000_000) % 10_000)

    def bits():
        added = vx.index_add(library.put(np.zeros((10_000, 3), np.float32)), index, src)
        grid = vx.voxelize(src, 0.1)
        return library.get(added).tobytes(), library.get(grid.interpolate(grid.centroids)).tobytes()

    assert len({bits() for _ in range(5)}) == 1


@pytest.mark.parametrize("deterministic", [True, False])
def test_more_than_two_to_the_31_cells(gpu, deterministic):
    torch = pytest.importorskip("torch")
    if torch.cuda.mem_get_info(0)[0] < 24 * 2**30:
        pytest.skip("this needs 24 GB of GPU memory")
    rows = 2**28 + 8
    large, index = torch.zeros(rows, 8, device=gpu), torch.full((2,), rows - 1, device=gpu)
    vx.index_add(large, index, torch.ones(2, 8, device=gpu), deterministic=deterministic)
    assert large[-1].tolist() == [2] * 8
    index = torch.arange(rows, dtype=torch.int32, device=gpu) // 8
    summed = vx.index_reduce(large, index, deterministic=deterministic)
    assert summed[-1].tolist() == [2] * 8
    assert not summed[:-1].any()
    del large, index, summed
    torch.cuda.empty_cache()
    vx.empty_cache(gpu)
