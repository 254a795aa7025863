import numpy as np
import pytest

import operations
import reference
import voxlens as vx
from reference import assert_same

dpctl = pytest.importorskip("dpctl")
dpnp = pytest.importorskip("dpnp")
tensor = pytest.importorskip("dpctl.tensor")

pytestmark = pytest.mark.usefixtures("sycl_cpu")
every_operation = pytest.mark.parametrize("name", operations.OPERATIONS)
every_usm_type = pytest.mark.parametrize("usm_type", ["device", "shared", "host"])


@pytest.fixture(scope="module")
def queue(sycl_cpu):
    """Not the one that dpnp and voxlens use by default."""
    return dpctl.SyclQueue(sycl_cpu.queue.sycl_device)


@every_operation
@every_usm_type
def test_results_carry_the_queue_and_usm_type(device, queue, name, usm_type):
    results = operations.run(
        name, lambda a: dpnp.array(a, sycl_queue=queue, usm_type=usm_type), device
    )
    for array in results:
        assert (type(array), array.sycl_queue, array.usm_type) == (dpnp.ndarray, queue, usm_type)
    operations.assert_as_on_host(name, results, dpnp.asnumpy)


@every_operation
def test_dpctl_arrays(name):
    results = operations.run(name, tensor.asarray)
    assert all(type(array) is tensor.usm_ndarray for array in results)
    operations.assert_as_on_host(name, results, tensor.asnumpy)


@every_operation
@pytest.mark.parametrize(
    "view",
    [
        lambda a: dpnp.array(np.concatenate([0 * a, a]))[len(a) :],
        lambda a: dpnp.array(np.repeat(a, 2, axis=-1))[..., 1::2],
        lambda a: dpnp.array(a[::-1].copy())[::-1],
        lambda a: dpnp.array(a.T.copy()).T,
    ],
    ids=["offset", "strided", "reversed", "transposed"],
)
def test_views(name, view):
    operations.assert_as_on_host(name, operations.run(name, view), dpnp.asnumpy)


def test_a_queue_with_a_context_of_its_own(sycl_cpu):
    device = sycl_cpu.queue.sycl_device
    queue = dpctl.SyclQueue(dpctl.SyclContext(device), device)
    for where in (None, sycl_cpu):
        results = operations.run("grid methods", lambda a: dpnp.array(a, sycl_queue=queue), where)
        assert all(array.sycl_queue == queue for array in results)
        operations.assert_as_on_host("grid methods", results, dpnp.asnumpy)


def test_which_queue_work_runs_on(sycl_cpu, queue, monkeypatch):
    monkeypatch.setenv("VOXLENS_DEVICE", "host")
    points = dpnp.zeros((4, 3), sycl_queue=queue)
    assert vx.voxelize(points, 1).device.queue == queue
    assert vx.voxelize(np.eye(3), 1, device=queue).device.queue == queue
    assert vx.voxelize(np.eye(3), 1, device=points.device).device.queue == queue
    assert vx.voxelize(points, 1, device=queue.sycl_device).device.queue == sycl_cpu.queue


def test_results_mix_with_default_dpnp_arrays():
    counts = vx.voxelize(vx.asarray(np.eye(3), "sycl:cpu"), 1).counts
    assert (counts + dpnp.ones(3, device="cpu")).asnumpy().tolist() == [2, 2, 2]


def test_pending_work_is_waited_for(queue):
    src = dpnp.zeros(2_000_000, dtype="f4", sycl_queue=queue)
    index = np.zeros(len(src), np.int32)
    for turn in range(1, 4):
        for _ in range(10):
            src += 1
        least = vx.index_reduce(src, index, reduce="min", device="host")
        assert least.asnumpy().tolist() == [10 * turn]


def test_a_dropped_result_is_not_reused_while_dpnp_still_reads_it():
    src, index = dpnp.ones(1_000_000, dtype="f4"), dpnp.arange(1_000_000)
    total, zeros = dpnp.zeros_like(src), np.zeros(1_000_000, "f4")
    for _ in range(3):
        total += vx.index_reduce(src, index)
        vx.index_reduce(zeros, np.arange(1_000_000), device="sycl:cpu")
    assert (total == 3).all()


@every_usm_type
def test_memory_is_used_in_place(sycl_cpu, usm_type):
    dst, src = (dpnp.ones((1024, 1024), dtype="f4", usm_type=usm_type, device="cpu") for _ in "ab")
    vx.empty_cache(sycl_cpu)
    before = vx.memory_stats(sycl_cpu).in_use
    assert vx.index_add(dst, np.arange(1024), src) is dst
    assert vx.memory_stats(sycl_cpu).peak - before < src.nbytes / 2
    assert (dst == 2).all()
    assert vx.asarray(dst) is dst


def test_a_read_only_dst_is_refused():
    dst = dpnp.zeros(3)
    dst.flags.writable = False
    with pytest.raises(ValueError, match="dst is read-only"):
        vx.index_add(dst, [0], [1])


def test_the_first_array_decides_the_kind(rng):
    points = rng.random((50, 3))
    found = vx.knn(points, dpnp.array(points), 2)
    assert all(type(array) is np.ndarray for array in found)
    assert_same(found, reference.knn(points, points, 2))
    assert type(vx.voxelize(points, 1).pool(dpnp.array(points))) is dpnp.ndarray


def test_empty_arrays():
    none = dpnp.empty((0, 3))
    assert vx.knn(none, none, 2)[0].asnumpy().shape == (0, 2)
    assert vx.voxelize(none, 1).keys.asnumpy().shape == (0, 3)


def test_bare_dlpack_in_device_memory(rng):
    points = rng.random((50, 3))
    array = dpnp.array(points)

    class Bare:
        __dlpack__, __dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    assert_same(vx.knn(Bare(), points, 2), reference.knn(points, points, 2))


def test_asarray(queue, rng):
    array = rng.random((5, 4))[:, :3]
    there, shared = vx.asarray(array, queue), vx.asarray(array, queue, shared=True)
    assert (type(there), there.sycl_queue, there.usm_type) == (dpnp.ndarray, queue, "device")
    assert shared.usm_type == vx.asarray(there, shared=True).usm_type == "shared"
    assert vx.asarray(there, "sycl:cpu").sycl_queue != queue
    for back in (vx.asarray(there, "host"), vx.asarray(shared, array_type="numpy")):
        assert type(back) is np.ndarray
        assert_same(back, array)
