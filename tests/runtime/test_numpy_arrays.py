import sys

import numpy as np
import pytest

import operations
import voxlens as vx
from reference import assert_same
from voxlens.runtime import Array, Call

every_operation = pytest.mark.parametrize("name", operations.OPERATIONS)


class Bare:
    """An array of an unknown library, which has DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@every_operation
def test_results_are_plain_writable_arrays_that_repeat(device, name):
    results = operations.run(name, device=device)
    assert all(
        type(a) is np.ndarray and a.flags.writeable and a.flags.c_contiguous for a in results
    )
    operations.assert_as_on_host(name, results)
    assert_same(operations.run(name, device=device), results)


@every_operation
def test_arguments_are_left_alone(device, name):
    arrays = operations.arguments(name)
    operations.call(name, arrays, device)
    changed = 1 if "index_add" in name else 0
    assert_same(tuple(arrays[changed:]), tuple(operations.arguments(name)[changed:]))


@pytest.mark.parametrize(
    "name", [name for name in operations.OPERATIONS if "index_add" not in name]
)
def test_unknown_kinds_give_numpy(device, name):
    results = operations.run(name, lambda array: Bare(array.T.copy().T), device)
    assert all(type(array) is np.ndarray for array in results)
    operations.assert_as_on_host(name, results)


def test_an_unknown_kind_is_added_to_in_place(device):
    dst = np.zeros(6)
    vx.index_add(Bare(dst[::2]), [2, 2], [1, 1], device=device)
    assert dst.tolist() == [0, 0, 0, 0, 2, 0]


def test_a_read_only_memory_map(device, tmp_path, rng):
    np.save(tmp_path / "points.npy", points := rng.random((100, 3)))
    mapped = np.load(tmp_path / "points.npy", mmap_mode="r")
    assert_same(vx.knn(mapped, mapped, 2, device=device), vx.knn(points, points, 2, device=device))


def test_results_outlive_their_source_and_the_cache(device):
    results = operations.run("grid methods", device=device)
    vx.empty_cache(device)
    operations.run("NeighborIndex", device=device)
    operations.assert_as_on_host("grid methods", results)


def test_arguments_are_not_kept_alive(device, rng):
    points = rng.random((100, 3))
    references = sys.getrefcount(points)
    kept = vx.voxelize(points, 0.1, device=device), vx.NeighborIndex(points, device=device)
    assert sys.getrefcount(points) == references
    assert len(kept[1]) == 100


def test_asarray_on_the_host(rng):
    array = rng.random((5, 4))
    assert vx.asarray(array, "host") is array
    assert_same(vx.asarray(array[::-1, :3], "host"), array[::-1, :3])
    assert_same(vx.asarray([1, 2], "host"), np.array([1, 2]))
    with pytest.raises(ValueError, match="array_type is 'jax'"):
        vx.asarray(array, "host", array_type="jax")
    for options in ({"array_type": "dpnp"}, {"array_type": "cupy"}, {"shared": True}):
        with pytest.raises(vx.DeviceError, match="host"):
            vx.asarray(array, "host", **options)


def test_offsets_past_two_to_the_31(device):
    """Of bytes, since they are the least that makes rows x columns so large."""
    rows, columns = 2**15 + 8, 2**16
    src = np.zeros((rows, columns), np.uint8)  # pages that are never touched take no memory
    src[-2:, -1] = 5, 9
    index = np.zeros(rows, np.int32)
    index[-2:] = 1, 2
    firsts = vx.index_reduce(src, index, reduce="first", device=device)
    assert firsts[:, -1].tolist() == [0, 5, 9]
    assert vx.index_reduce(src[:, -1], index, device=device).tolist() == [0, 5, 9]


@pytest.mark.parametrize("deterministic", [True, False])
def test_adding_past_cell_two_to_the_31(device, tmp_path, deterministic):
    if not device.is_cpu:
        pytest.skip("the whole of dst would be copied; the CUDA tests make it on the GPU")
    rows = 2**29 + 8
    with (tmp_path / "sparse").open("w+b") as file:
        dst = np.memmap(file, np.float32, "w+", shape=(rows, 4))  # a hole, but for one page
    (tmp_path / "sparse").unlink()
    src = np.ones((2, 4), np.float32)
    vx.index_add(dst, [rows - 1] * 2, src, deterministic=deterministic, device=device)
    assert dst[-2:].tolist() == [[0] * 4, [2] * 4]


@pytest.mark.parametrize("size", [2**24 - 1, 2**24, 2**25, 3 * 2**24 + 12_345])
@pytest.mark.parametrize("step", [1, 3])
def test_a_large_array_goes_to_the_device_and_back_whole(device, rng, size, step):
    """The sizes are about those of the stages through which it reaches an NVIDIA GPU."""
    values, call = np.frombuffer(rng.bytes(size), np.uint8)[::step], Call(device)
    assert np.array_equal(call.read(call.take(Array.from_numpy(values), copy=True)), values)
