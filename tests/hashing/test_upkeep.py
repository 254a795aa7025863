"""Tombstones, and the pool of slabs."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import voxlens as vx
from hashing.support import colliding


def test_lookups_stay_short_and_memory_level_under_churn(where):
    table = vx.HashMap(1000, np.int64, 1, np.int32, (), **where)
    in_use, worst_miss = [], 0
    for turn in range(1000):
        keys = np.arange(1000) + 1000 * turn
        rows = table.activate(keys)[0]
        if turn % 100 == 99:
            worst_miss = max(worst_miss, table.stats().mean_miss_probes)
            in_use.append(vx.memory_stats(where["device"]).in_use)
        assert table.erase(keys).all()
    assert_array_equal(rows, np.arange(1000))
    assert table.capacity() == 1000
    assert worst_miss < 3
    assert in_use[-1] <= in_use[0] + 16_384


def test_inserts_reuse_tombstones_and_rehash_drops_them(device):
    table = vx.HashSet(100, np.int64, 1, device)
    a, b, c = colliding(table, 3, home=9)
    table.insert([a, b])
    table.erase([a, b])
    table.insert([c])
    assert table.slot_states()[9:12].tolist() == [1, 2, 0]
    assert table.stats().tombstones == 1
    table.rehash()
    assert table.slot_states()[9:12].tolist() == [1, 0, 0]
    assert table.stats().tombstones == 0


@pytest.mark.parametrize("auto_rehash", [True, False])
def test_tombstones_count_towards_the_load_unless_told_to_stay(device, auto_rehash):
    table = vx.HashSet(64, np.int64, 1, device, auto_rehash=auto_rehash)
    occupancies = []
    for turn in range(200):
        table.insert(np.arange(4) + 4 * turn)
        table.erase(np.arange(4) + 4 * (turn - 5))
        occupancies.append(np.count_nonzero(table.slot_states()) / 128)
    assert table.stats().rehashes > 0
    assert max(occupancies) <= 0.51 if auto_rehash else 0.96 < max(occupancies) < 1


def test_replacing_keys_in_a_full_table_seldom_rebuilds_it(device):
    table = vx.HashSet(2**14, np.int64, 1, device)
    table.insert(np.arange(2**14))
    for key in range(100):
        table.erase([key])
        table.insert([-1 - key])
    assert table.stats().rehashes == 0


def test_the_pool_of_slabs_grows_and_emptied_slabs_return_to_it(device):
    table = vx.HashSet(1000, np.int64, 1, device, layout="slab")
    pools = [len(table.slot_states()) // 24 - table.bucket_count()]
    for home in range(5):
        keys = colliding(table, 960, home)
        for part in np.split(keys, 4):
            table.insert(part)
        assert table.stats().max_probes == 40
        assert_array_equal(table.find(keys)[0], np.arange(960))
        table.erase(keys[::2])
        assert table.stats().max_probes == 20
        table.erase(keys)
        assert table.stats().mean_miss_probes == 1
        pools.append(len(table.slot_states()) // 24 - table.bucket_count())
    assert pools[0] < 39 <= pools[1] == pools[-1]


@pytest.mark.parametrize("count", [1500, 10_000])
def test_the_limit_on_probes_is_an_average_of_a_thousand(device, count):
    table = vx.HashSet(count, np.int64, 1, device, hash="spatial")
    keys = np.arange(count) << 32
    if count < 2000:
        table.insert(keys)
        assert table.stats().mean_hit_probes == (count + 1) / 2
        return
    with pytest.raises(ValueError, match="'spatial'"):
        table.insert(keys)
    assert not table.slot_states().any()
