"""Inspection against a model of the slots, and the hashes against their definitions."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import voxlens as vx
from hashing.support import colliding, keys_of, lattice

HASHES = ["default", "open3d", "spatial"]


def fmix64(word):
    for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        word = (word ^ word >> 33) * factor % 2**64
    return word ^ word >> 33


def open3d_hash(key):
    word = 0xCBF29CE484222325
    for column in key:
        word = (word ^ column % 2**64) * 0x100000001B3 % 2**64
    return fmix64(word)


def spatial_hash(key):
    word = 0
    for column, prime in zip(key, (73856093, 19349663, 83492791), strict=False):
        word ^= column * prime % 2**32
    return word


def homes_of(table, keys):
    return (vx.hash_keys(keys, table.hash, device="host") % table.bucket_count()).astype(int)


def model_slots(homes, buckets):
    """Which slots linear probing fills, and its total of probes: neither depends on the order."""
    full, probes = np.zeros(buckets, bool), 0
    for at in homes.tolist():
        probes += 1
        while full[at]:
            at, probes = (at + 1) % buckets, probes + 1
        full[at] = True
    return full, probes


def model_misses(full):
    empty = np.flatnonzero(~np.tile(full, 2))
    homes = np.arange(len(full))
    return empty[np.searchsorted(empty, homes)] - homes + 1


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64])
def test_hashes_follow_their_definitions(device, rng, dtype):
    limits = np.iinfo(dtype)
    for columns in range(1, 9):
        keys = rng.integers(limits.min, limits.max, (20, columns), dtype, endpoint=True)
        for name, reference in [("open3d", open3d_hash), ("spatial", spatial_hash)][
            : 1 + (columns < 4)
        ]:
            hashes = vx.hash_keys(keys, name, device=device)
            assert hashes.dtype == np.uint64
            assert hashes.tolist() == [reference(key) for key in keys.tolist()]
        wide = vx.hash_keys(keys.astype(np.int64), device="host")
        assert_array_equal(vx.hash_keys(keys, device=device), wide)


def test_the_documented_open3d_hash(device):
    assert vx.hash_keys([[1, 2, 3]], "open3d", device=device)[0] == fmix64(0xD0AA6218672CF5AB)


@pytest.mark.parametrize(("hash", "distinct"), [("open3d", 9_248), ("default", 32_768)])
def test_distinct_hashes_of_a_cube_around_the_origin(where, hash, distinct):
    table = vx.HashSet(32_768, np.int32, 3, **where, hash=hash)
    table.insert(lattice(32))
    assert (len(table), table.stats().distinct_hashes) == (32_768, distinct)


@pytest.mark.parametrize("hash", HASHES)
def test_linear_slots_match_a_model(device, hash):
    keys, absent = keys_of(np.arange(3500)), keys_of(np.arange(5000, 6000))
    table = vx.HashSet(3500, np.int32, 3, device, hash=hash, max_load_factor=0.9)
    table.insert(keys)
    homes = homes_of(table, keys)
    full, total = model_slots(homes, 4096)
    misses, lengths, stats = model_misses(full), table.probe_lengths(keys), table.stats()

    assert table.slot_states().dtype == np.uint8
    assert_array_equal(table.slot_states(), full)
    assert_array_equal(table.bucket_sizes(), np.bincount(homes, minlength=4096))
    slots = (homes + lengths - 1) % 4096
    assert_array_equal(np.sort(slots), np.flatnonzero(full))
    assert_array_equal(table.probe_lengths(absent), misses[homes_of(table, absent)])
    assert_array_equal(stats.hit_probes, np.bincount(lengths))
    assert_array_equal(stats.miss_probes, np.bincount(misses))
    assert (stats.size, stats.capacity, stats.bucket_count) == (3500, 3500, 4096)
    assert stats.max_probes == lengths.max()
    assert stats.mean_hit_probes == pytest.approx(total / 3500)
    assert stats.mean_miss_probes == pytest.approx(misses.mean())
    load = 3500 / 4096
    assert stats.load_factor == stats.occupancy == table.load_factor() == load
    assert stats.expected_hit_probes == pytest.approx((1 + 1 / (1 - load)) / 2)
    assert stats.expected_miss_probes == pytest.approx((1 + 1 / (1 - load) ** 2) / 2)
    assert stats.nbytes == 4096 * 8 + 3500 * 12

    table.erase(keys[::3])
    states = full.astype(int)
    states[slots[::3]] = 2
    after = table.stats()
    assert_array_equal(table.slot_states(), states)
    assert_array_equal(after.miss_probes, stats.miss_probes)
    assert_array_equal(after.hit_probes, np.bincount(np.delete(lengths, slice(0, None, 3))))
    assert (after.tombstones, after.occupancy, after.load_factor) == (1167, load, 2333 / 4096)


@pytest.mark.parametrize("hash", HASHES)
def test_slab_chains_match_a_model(device, hash):
    keys, absent = keys_of(np.arange(3500)), keys_of(np.arange(5000, 6000))
    table = vx.HashSet(3500, np.int32, 3, device, layout="slab", hash=hash, max_load_factor=3)
    table.insert(keys)
    for present in (keys, keys[1::2]):
        sizes = np.bincount(homes_of(table, present), minlength=64)
        slabs = np.maximum(-(-sizes // 24), 1)
        hits = np.bincount(np.concatenate([np.arange(size) // 24 + 1 for size in sizes]))
        stats = table.stats()
        assert_array_equal(table.bucket_sizes(), sizes)
        assert_array_equal(np.bincount(table.probe_lengths(present)), hits)
        assert_array_equal(stats.hit_probes, hits)
        assert_array_equal(stats.miss_probes, np.bincount(slabs))
        assert_array_equal(table.probe_lengths(absent), slabs[homes_of(table, absent)])
        assert_array_equal(table.slot_states().reshape(-1, 24)[:64].sum(1), np.minimum(sizes, 24))
        assert (stats.tombstones, stats.load_factor) == (0, len(present) / (24 * 64))
        table.erase(keys[::2])


def test_a_trace_walks_over_tombstones_and_around_the_end(device):
    table = vx.HashSet(8, np.int64, 1, device)
    a, b, c, absent = colliding(table, 4, home=15)
    for key in (a, b, c):
        table.insert([key])
    table.erase([b])
    assert table.trace(c) == [
        (15, "occupied", False, False),
        (0, "tombstone", False, False),
        (1, "occupied", True, True),
    ]
    last = table.trace(absent)[-1]
    assert (last.slot, last.state, last.key_matched) == (2, "empty", False)


def test_a_trace_tells_a_fingerprint_from_a_key(where):
    table = vx.HashSet(8, np.int64, 1, **where, hash="spatial")
    table.insert([1 << 32])
    step = table.trace(2 << 32)[0]
    assert (step.state, step.fingerprint_matched, step.key_matched) == ("occupied", True, False)


def test_a_trace_follows_a_chain_of_slabs(device):
    table = vx.HashSet(70, np.int64, 1, device, layout="slab")
    keys = colliding(table, 61, home=2)
    table.insert(keys[:48])
    table.insert(keys[48:60])
    steps = table.trace(keys[59])
    assert [step.key_matched for step in steps] == [False, False, True]
    assert steps[0].slab == 2
    assert table.slot_states().reshape(-1, 24)[[s.slab for s in steps]].sum(1).tolist() == [
        24,
        24,
        12,
    ]
    assert [step.slab for step in table.trace(keys[60])] == [step.slab for step in steps]


def test_stats_of_an_empty_table_and_that_they_are_frozen(where):
    stats = vx.HashSet(0, np.int32, 3, **where).stats()
    assert (stats.size, stats.max_probes, stats.distinct_hashes) == (0, 0, 0)
    assert (stats.mean_hit_probes, stats.mean_miss_probes) == (0, 1)
    with pytest.raises(dataclasses.FrozenInstanceError):
        stats.size = 1
    with pytest.raises(ValueError, match="read-only"):
        stats.miss_probes[1] = 0
