"""The pool's statistics, cache and limit."""

import gc

import numpy as np
import pytest

import voxlens as vx
from hashing.support import keys_of

MIB = 2**20


@pytest.fixture
def start(device):
    """The bytes in use before the test, with nothing cached."""
    gc.collect()
    vx.empty_cache(device)
    yield vx.memory_stats(device).in_use
    vx.set_memory_limit(None, device)


def big_table(device):
    return vx.HashMap(MIB // 8, np.int32, 3, np.int32, 1, device)  # 2 MiB of rows, 2 of slots


def test_statistics_follow_a_table(device, start):
    table = big_table(device)
    assert vx.memory_stats(device).in_use - start == table.stats().nbytes == 4 * MIB
    del table
    stats = vx.memory_stats(device)
    assert stats.in_use == start
    assert stats.peak >= start + 4 * MIB
    vx.empty_cache(device)
    assert vx.memory_stats(device) == vx.MemoryStats(start, 0, start)


def test_freed_blocks_are_used_again(device, start):
    big_table(device)
    if not vx.memory_stats(device).cached:
        pytest.skip("a sanitizer build caches nothing, so that it sees every use after free")
    assert vx.memory_stats(device).cached == 4 * MIB
    table = big_table(device)
    assert (vx.memory_stats(device).cached, len(table)) == (0, 0)


def test_a_limit_holds_for_its_device_until_lifted(device, start):
    vx.set_memory_limit(start + 6 * MIB, device)
    table = big_table(device)
    with pytest.raises(MemoryError, match=f"the limit is {start + 6 * MIB}"):
        big_table(device)
    stats = vx.memory_stats(device)
    assert stats.in_use == start + 4 * MIB
    assert stats.in_use + stats.cached <= start + 6 * MIB
    for other in vx.devices():
        if str(other) != str(device):
            big_table(other)
    vx.set_memory_limit(None, device)
    assert big_table(device).capacity() == table.capacity()


def test_the_cache_gives_way_under_a_limit(device, start):
    big_table(device)
    vx.set_memory_limit(start + 4 * MIB, device)
    table = vx.HashSet(MIB // 16, np.int64, 6, device)  # 3 MiB of keys: no cached block fits
    stats = vx.memory_stats(device)
    assert (stats.in_use, stats.cached, len(table)) == (start + 4 * MIB, 0, 0)


def test_more_than_the_device_has_is_a_memory_error(device, start):
    for shape in (2**20, (2**30, 2**30)):
        with pytest.raises(MemoryError):
            vx.HashMap(2**22, np.int32, 3, np.float32, shape, device)
    gc.collect()
    assert vx.memory_stats(device).in_use == start


@pytest.mark.parametrize(
    ("error", "nbytes"), [(ValueError, -1), (TypeError, "1G"), (TypeError, 0.5)]
)
def test_a_limit_is_a_count_of_bytes(error, nbytes):
    with pytest.raises(error, match="nbytes"):
        vx.set_memory_limit(nbytes)


def test_memory_stays_level_over_ten_thousand_calls(device, start):
    tables = [vx.HashMap(99, np.int32, 3, int, (), device, layout=x) for x in ("linear", "slab")]
    held = []
    for turn in range(1000):
        table, keys = tables[turn % 2], keys_of(np.arange(1 + turn % 50) + turn)
        rows = table.insert(keys, keys[:, 0])[0]
        for method in (table.find, table.activate, table.probe_lengths):
            method(keys)
        table.items(rows)
        table.clone()
        table.key_tensor()
        table.active_buf_indices()
        (table.accumulate if turn % 10 < 2 else table.find)(keys)
        table.erase(keys)
        if turn in (199, 999):
            stats = vx.memory_stats(device)
            held.append(stats.in_use + stats.cached)
    assert held[1] <= held[0] + 8192
    del tables, table, method, rows
    assert vx.memory_stats(device).in_use == start


def test_a_full_table_takes_under_forty_bytes_an_entry(device, start):
    table = vx.HashMap(1_000_000, np.int32, 3, np.int32, 1, device)
    table.activate(keys_of(np.arange(1_000_000)))
    assert vx.memory_stats(device).in_use - start <= 40 * len(table)
