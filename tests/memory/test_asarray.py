"""Arrays and tables going between devices."""

import importlib.util

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import voxlens as vx
from hashing.support import contents, keys_of, on_host


@pytest.fixture(params=vx.devices(), ids=str)
def other_device(request):
    return request.param


@pytest.mark.parametrize("dtype", list("?bHilefdF"))
def test_an_array_goes_between_any_two_devices(device, other_device, rng, dtype):
    array = rng.integers(0, 99, (40, 6)).astype(dtype)
    there = vx.asarray(array, device)
    for part in (np.s_[:], np.s_[3:], np.s_[::-2, 1:4], np.s_[:0], np.s_[5, 2, ...]):
        assert_array_equal(on_host(vx.asarray(there[part], other_device)), array[part], strict=True)


def test_each_back_end_has_its_default_kind_and_an_array_in_place_is_not_copied(device):
    there = vx.asarray(np.arange(5), device)
    library = type(there).__module__.partition(".")[0]
    assert library == {"sycl": "dpnp", "cuda": "cupy", "host": "numpy"}[device.backend]
    vx.asarray(there, str(device))[0] = 9
    assert on_host(there)[0] == 9


@pytest.mark.parametrize("array_type", ["numpy", "dpnp", "torch", "cupy"])
def test_array_types(device, array_type):
    needs = {"dpnp": "sycl", "cupy": "cuda"}.get(array_type, device.backend)
    if needs != device.backend:
        with pytest.raises(vx.DeviceError, match=needs):
            vx.asarray([1], device, array_type=array_type)
        return
    if not importlib.util.find_spec(array_type):
        pytest.skip(f"{array_type} is not installed")
    keys = vx.asarray(keys_of([4, 5, 4]), device, array_type=array_type)
    assert type(keys).__module__.partition(".")[0] == array_type
    table = vx.HashMap(1, np.int32, 3, np.int32, 3, device, array_type=array_type)
    rows, inserted = table.insert(keys, keys)
    results = rows, inserted, *table.items(), table.slot_states(), table.bucket_sizes()
    assert {type(array) for array in (*results, vx.hash_keys(keys))} == {type(keys)}
    assert on_host(rows).tolist() == [0, 1, 0]
    assert_array_equal(on_host(table.items(rows, inserted)[1]), keys_of([4, 5]))
    assert type(table.find(keys_of([4]))[0]) is np.ndarray


@pytest.mark.parametrize("layout", ["linear", "slab"])
def test_a_table_goes_between_any_two_devices(device, other_device, layout):
    table = vx.HashMap(10, np.int32, 3, np.int64, (), device, layout=layout, max_load_factor=0.9)
    table.insert(keys_of(np.arange(900)), np.arange(900))
    table.erase(keys_of([700, 3]))
    before, moved = contents(table), table.to(other_device, copy=True)
    assert moved.device == other_device
    assert moved.stats() == table.stats()
    np.testing.assert_equal(contents(moved), before)
    assert moved.activate(keys_of([901, 902, 903]))[0].tolist() == [3, 700, 900]
    np.testing.assert_equal(contents(table), before)
    assert table.cpu().is_cpu
