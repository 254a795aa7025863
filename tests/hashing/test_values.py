"""Value arrays: their dtypes, `accumulate`, and views."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import voxlens as vx
from hashing.support import keys_of, on_host, viewing_type

DTYPES = [np.dtype(code) for code in "?bBhHiIlLefdFD"]


def test_sixteen_value_arrays_of_every_dtype(where, rng):
    dtypes, shapes = [*DTYPES, np.uint8, np.float32], [(), (1,), (3,), (2, 5)] * 4
    values = [rng.integers(0, 99, (50, *s)).astype(d) for d, s in zip(dtypes, shapes, strict=True)]
    table = vx.HashMap(4, np.int32, 3, dtypes, shapes, **where)
    table.insert(keys_of(np.arange(50) % 40), values)
    table.assign([3, 3], [array[48:] for array in values])
    for stored, given in zip(table.items()[1], values, strict=True):
        assert_array_equal(stored, given[np.r_[:3, 49, 4:40]], strict=True)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_accumulate_in_every_dtype(device, rng, dtype):
    for reduce, ufunc in {"sum": np.add, "min": np.minimum, "max": np.maximum}.items():
        table = vx.HashMap(4, np.int32, 1, [np.int8, dtype], [(), 2], device)
        if dtype.kind == ("b" if reduce == "sum" else "c"):
            with pytest.raises(TypeError, match=reduce):
                table.accumulate([1], np.ones((1, 2), dtype), reduce=reduce, i=1)
            continue
        keys = np.r_[:100, rng.integers(0, 100, 303)]
        if dtype.kind in "iu":
            limits = np.iinfo(dtype)
            values = rng.integers(limits.min, limits.max, (403, 2), dtype, endpoint=True)
            if reduce == "sum":
                values //= dtype.type(np.bincount(keys).max() + 1)  # so that every sum fits
        else:
            values = (rng.integers(-3, 3, (403, 2)) * (1 + 2j if dtype.kind == "c" else 1)).astype(
                dtype
            )
        expected = values[:100].copy()
        ufunc.at(expected, keys[100:], values[100:])
        for part in (slice(300), slice(300, 400), slice(400, None)):
            rows = table.accumulate(keys[part], values[part], reduce=reduce, i=1)
            assert_array_equal(rows, keys[part])
        others, totals = table.items()[1]
        assert_array_equal(totals, expected, strict=True)
        assert not others.any()


@pytest.mark.parametrize("dtype", [each for each in DTYPES if each.kind in "iu"], ids=str)
@pytest.mark.parametrize("others", [0, 50])
def test_an_integer_sum_reaches_its_limit_and_is_refused_beyond(device, dtype, others):
    limits = np.iinfo(dtype)
    for limit, step in [(limits.max, 1), (limits.min, -1)][: 2 if limits.min else 1]:
        table = vx.HashMap(4, np.int32, 1, dtype, (), device)
        table.accumulate([7, 7, 7], np.array([limit - 2 * step, step, step], dtype))
        table.activate(np.arange(100, 100 + others))
        for keys, values in ([8, 7], [step, step]), ([8] * 3, [limit] * 3):
            with pytest.raises(ValueError, match=f"table's {dtype} values cannot hold"):
                table.accumulate(keys, np.array(values, dtype))
        assert table.items()[1].tolist() == [limit] + [0] * others


def test_accumulate_takes_one_number_or_one_element_for_all(where):
    table = vx.HashMap(4, np.int32, 1, np.float32, 2, **where)
    table.accumulate([7, 8, 7])
    table.accumulate([7, 9], [0.5, 10])
    table.accumulate([8], 0.25)
    assert table.items()[1].tolist() == [[2.5, 12], [1.25, 1.25], [0.5, 10]]


def test_float_sums_have_the_same_bits_every_time(where, rng):
    keys, values = rng.integers(0, 50, 100_000), rng.standard_normal(100_000, np.float32)
    totals = set()
    for _ in range(4):
        table = vx.HashMap(10, np.int64, 1, np.float32, (), **where)
        table.accumulate(keys, values)
        totals.add(table.items()[1].tobytes())
    assert len(totals) == 1


@pytest.fixture
def viewed(where):
    table = vx.HashMap(
        4, np.int32, 1, np.int32, 1, **where, array_type=viewing_type(where["device"])
    )
    table.insert([10, 20, 30], [1, 2, 3])
    return table


def test_values_are_a_view_and_keys_a_copy(viewed):
    keys, values = viewed.key_tensor(), viewed.value_tensors()[0]
    assert (tuple(keys.shape), tuple(values.shape)) == ((4, 1), (4, 1))
    keys[0], values[1] = 99, 7
    viewed.assign([2], [8])
    assert [on_host(array).ravel().tolist() for array in viewed.items()] == [
        [10, 20, 30],
        [1, 7, 8],
    ]
    assert on_host(values).ravel().tolist() == [1, 7, 8, 0]


def test_a_view_outlives_growth_and_its_table(where):
    options = {**where, "array_type": viewing_type(where["device"])}
    table = vx.HashMap(3, np.int32, 1, np.int32, (), **options)
    table.insert([10, 20, 30], [1, 2, 3])
    stale = table.value_tensor()
    table.insert([40], [4])
    stale[0] = -1
    fresh, rows = table.value_tensor(), table.active_buf_indices()
    del table
    gc.collect()
    vx.empty_cache(where["device"])
    others = [vx.HashMap(3, np.int32, 1, np.int32, (), **options) for _ in range(8)]
    for other in others:
        other.insert([7, 8, 9], [9, 9, 9])
    assert on_host(stale).tolist() == [-1, 2, 3]
    assert on_host(fresh)[:4].tolist() == [1, 2, 3, 4]
    assert on_host(rows).tolist() == [0, 1, 2, 3]


def test_a_tables_own_view_can_be_passed_to_it(viewed):
    viewed.assign([2, 1, 0], viewed.value_tensor()[:3])
    viewed.erase([10])
    viewed.insert([50, 60], viewed.value_tensor()[1:3])
    assert on_host(viewed.items()[1]).ravel().tolist() == [2, 2, 1, 1]


def test_numpy_cannot_view_a_gpu(device):
    if device.is_cpu:
        pytest.skip("NumPy can view a CPU device")
    with pytest.raises(TypeError, match="items"):
        vx.HashMap(4, np.int32, 1, np.int32, 1, device).value_tensor()
