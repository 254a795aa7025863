"""Each method's contract, on small tables."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import voxlens as vx
from hashing.support import colliding, contents, keys_of


@pytest.fixture
def table(where):
    table = vx.HashMap(8, np.int32, 3, np.float32, 2, **where)
    table.insert(keys_of(range(5)), np.arange(10).reshape(5, 2))
    return table


@pytest.mark.parametrize("capacity", [0, 8])
@pytest.mark.parametrize("keys", [[], np.empty((0, 3), np.int64)], ids=["list", "array"])
def test_no_keys_give_empty_results(where, capacity, keys):
    table = vx.HashMap(capacity, np.int32, 3, np.float32, 2, **where)
    rows, mask = np.empty(0, np.int32), np.empty(0, bool)
    entries = np.empty((0, 3), np.int32), np.empty((0, 2), np.float32)
    table.assign([], [], [])
    for results, expected in [
        (table.insert(keys, []), (rows, mask)),
        (table.activate(keys), (rows, mask)),
        (table.find(keys), (rows, mask)),
        (table.find([[0, 0, 0]]), (np.int32([-1]), np.array([False]))),
        ((table.accumulate(keys), table.erase(keys)), (rows, mask)),
        ((table.probe_lengths(keys), table.active_buf_indices()), (rows, rows)),
        ((vx.hash_keys(keys, device=where["device"]),), (np.empty(0, np.uint64),)),
        (table.items(), entries),
        (table.items([], []), entries),
    ]:
        for result, wanted in zip(results, expected, strict=True):
            assert_array_equal(result, wanted, strict=True)


@pytest.mark.parametrize(
    "disguise",
    [
        lambda a: np.c_[a, a][:, :3],
        lambda a: a.T.copy().T,
        lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
        lambda a: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape),
        lambda a: a.astype(a.dtype.newbyteorder()),
        lambda a: a.astype(np.int8)[:, None],
        lambda a: a.tolist(),
    ],
    ids=["sliced", "transposed", "reversed", "read-only", "big-endian", "narrow", "list"],
)
def test_any_arrangement_of_an_array_will_do(where, disguise):
    keys = keys_of(np.arange(300))
    table = vx.HashMap(8, np.int32, 3, np.int32, 3, **where)
    table.insert(disguise(keys), disguise(-keys))
    assert_equal(table.items(), (keys, -keys))
    assert_array_equal(table.find(disguise(keys))[0], np.arange(300))
    assert table.erase(disguise(keys)).all()


def test_later_changes_to_the_input_do_not_reach_the_table(where):
    keys = keys_of(range(5))
    table = vx.HashMap(5, np.int32, 3, np.int32, 3, **where)
    table.insert(keys, keys)
    keys -= 100
    assert_equal(table.items(), (keys + 100, keys + 100))


def test_a_key_beyond_an_erased_one_is_not_inserted_twice(where):
    table = vx.HashSet(100, np.int64, 1, **where)
    a, b = colliding(table, 2)
    table.insert([a])
    table.insert([b])
    table.erase([a])
    assert_equal(table.insert([b]), ([1], [False]))
    assert table.erase([b, b]).tolist() == [True, False]
    assert b not in table


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64])
@pytest.mark.parametrize("columns", [1, 2, 3, 8])
def test_every_bit_pattern_is_a_key(where, dtype, columns):
    limits = np.iinfo(dtype)
    keys = np.array([-1, 0, -2, limits.min, limits.max], dtype).repeat(columns).reshape(5, -1)
    table = vx.HashSet(5, dtype, columns, **where)
    assert not table.find(keys)[1].any()
    assert table.insert(keys)[1].all()
    assert table.erase(keys[1:3]).all()
    assert table.find(keys)[0].tolist() == [0, -1, -1, 3, 4]
    assert_equal(table.items(), (keys[[0, 3, 4]], None))


def test_items_by_rows_and_by_mask(table):
    table.erase(keys_of([1]))
    assert_equal(table.items(np.uint8([4, 0, 4])), (keys_of([4, 0, 4]), [[8, 9], [0, 1], [8, 9]]))
    assert_equal(table.items([1, 2, -1], [False, True, False]), (keys_of([2]), [[4, 5]]))
    assert_equal(table.items(mask=[False, True, False, True])[0], keys_of([2, 4]))


def test_a_few_rows_of_a_table_with_many_holes(where):
    table = vx.HashSet(4000, np.int64, 1, **where)
    table.insert(np.arange(4000))
    table.erase(np.arange(0, 3990, 2))
    table.erase([7, 3])
    assert table.items([1, 5, 3999])[0].ravel().tolist() == [1, 5, 3999]
    for row in (0, 3, 3988):
        with pytest.raises(IndexError, match=rf"rows\[1\] is {row}"):
            table.items([1, row])
    assert table.insert(-1 - np.arange(7))[0].tolist() == [0, 2, 3, 4, 6, 7, 8]


def test_in(table):
    assert (-48, 0, 0) in table
    assert keys_of([3, 4]).T.copy()[:, 1] in table
    assert [48, 0, 0] not in table
    assert [2**32 - 48, 0, 0] not in table


@pytest.mark.parametrize("shape", [3, (3,), [3]])
def test_ways_to_write_a_shape(shape):
    table = vx.HashMap(2, "int16", shape, float, shape)
    assert (table.key_tensor().shape, table.items()[1].shape) == ((2, 3), (0, 3))


def test_elements_may_come_flat(where):
    table = vx.HashMap(2, np.int32, (2, 2), [np.int32, np.int32], [(2, 3), 1], **where)
    table.insert([[1, 2, 3, 4]], [np.arange(6)[None], [7]])
    assert_equal(table.items(), ([[[1, 2], [3, 4]]], [[[[0, 1, 2], [3, 4, 5]]], [[7]]]))


@pytest.mark.parametrize(
    ("layout", "load", "capacity", "buckets"),
    [
        ("linear", None, 512, 1024),
        ("linear", None, 513, 2048),
        ("linear", 0.95, 972, 1024),
        ("linear", 0.95, 973, 2048),
        ("slab", None, 288, 16),
        ("slab", None, 289, 32),
        ("slab", 8, 192, 1),
    ],
)
def test_bucket_count_is_the_least_power_of_two(where, load, capacity, buckets):
    table = vx.HashSet(capacity, np.int32, 1, **where, max_load_factor=load)
    table.insert(np.arange(capacity).repeat(3))
    assert (table.size(), table.capacity(), table.bucket_count()) == (capacity, capacity, buckets)
    assert table.load_factor() == capacity / buckets / (24 if table.layout == "slab" else 1)


def test_reserve_and_rehash_keep_rows(table):
    table.erase(keys_of([1]))
    table.reserve(2)
    assert table.capacity() == 8
    table.reserve(100)
    table.rehash(max_load_factor=0.01)
    assert (table.capacity(), table.stats().rehashes) == (100, 2)
    assert table.bucket_count() == {"linear": 16384, "slab": 512}[table.layout]
    assert table.activate(keys_of([4, 3, 9, 8]))[0].tolist() == [4, 3, 1, 5]


def test_clear_keeps_the_capacity_and_no_values(table):
    table.erase(keys_of([1]))
    table.clear()
    assert (len(table), table.capacity(), table.slot_states().any()) == (0, 8, False)
    assert_equal(table.activate(keys_of([4, 3])), ([0, 1], [True, True]))
    assert not table.items()[1].any()


@pytest.mark.parametrize("copied", [vx.HashMap.clone, copy.copy, copy.deepcopy])
def test_a_clone_goes_its_own_way(table, copied):
    table.erase(keys_of([1]))
    before, clone = contents(table), copied(table)
    assert_array_equal(clone.slot_states(), table.slot_states())
    clone.accumulate(keys_of([0, 7]))
    clone.erase(keys_of([2]))
    assert_equal(contents(table), before)
    assert table.to(table.device) is table


def test_a_grids_table_is_real_and_refuses_changes(where, rng):
    grid = vx.voxelize(rng.random((500, 3)), 0.2, **where, hash="open3d", max_load_factor=0.9)
    table = grid.table
    assert (table.layout, table.hash, table.capacity()) == (where["layout"], "open3d", len(grid))
    assert_array_equal(table.find(grid.keys)[0], np.arange(len(grid)))
    for change in (table.insert, table.erase, table.activate):
        with pytest.raises(ValueError, match="clone"):
            change(grid.keys)
    for change in (table.clear, table.rehash, lambda: table.reserve(999)):
        with pytest.raises(ValueError, match="clone"):
            change()
    assert table.clone().insert([[9, 9, 9]])[0] == len(grid)
