"""SYCL's unified shared memory, and dpctl's queues."""

import numpy as np
import pytest

import voxlens as vx
from hashing.support import snapshot

if "sycl:cpu" not in map(str, vx.devices()):
    pytest.skip("there is no SYCL CPU device", allow_module_level=True)
dpctl, dpnp = pytest.importorskip("dpctl"), pytest.importorskip("dpnp")


def test_device_memory_by_default_and_shared_on_request():
    private = vx.asarray(np.arange(4), "sycl:cpu")
    shared = vx.asarray(private, shared=True)
    assert (private.usm_type, shared.usm_type) == ("device", "shared")
    assert vx.asarray(shared, shared=True) is shared
    assert (private + shared).asnumpy().tolist() == [0, 2, 4, 6]
    assert vx.asarray(private, array_type="numpy", shared=True).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("usm_type", ["device", "shared", "host"])
def test_results_carry_the_inputs_queue_and_usm_type(device, usm_type):
    queue = dpctl.SyclQueue("cpu")
    keys = dpnp.arange(10, sycl_queue=queue, usm_type=usm_type) // 2
    table = vx.HashMap(1, np.int64, 1, np.int32, (), device)
    results = *table.insert(keys, keys), table.accumulate(keys), table.erase(keys[6:])
    assert {(array.sycl_queue, array.usm_type) for array in results} == {(queue, usm_type)}
    assert results[2].asnumpy().tolist() == keys.asnumpy().tolist()
    assert table.items()[1].tolist() == [2, 3, 4]


def test_a_table_on_a_dpctl_queue_gives_dpnp_views():
    queue = dpctl.SyclQueue("cpu")
    table = vx.HashMap(4, np.int64, 1, np.int32, (), queue)
    table.insert([5, 6], [1, 2])
    values = table.value_tensor()
    values *= 10
    assert values.sycl_queue == table.device.queue == queue
    assert table.items()[1].asnumpy().tolist() == [10, 20]
    assert table.to("host").items()[1].tolist() == [10, 20]
    del table
    vx.empty_cache(queue)
    assert values.asnumpy().tolist() == [10, 20, 0, 0]


@pytest.mark.parametrize("method", ["activate", "accumulate", "erase"])
def test_no_room_for_a_result_on_another_device_leaves_the_table(method):
    table = vx.HashMap(4, np.int64, 1, np.int32, (), "host")
    table.activate([1, 2])
    before, keys = snapshot(table), dpnp.arange(4, device="cpu")
    vx.set_memory_limit(0, "sycl:cpu")
    try:
        with pytest.raises(MemoryError):
            getattr(table, method)(keys)
    finally:
        vx.set_memory_limit(None, "sycl:cpu")
    np.testing.assert_equal(snapshot(table), before)
