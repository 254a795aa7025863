"""Batches large enough for threads to race, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import voxlens as vx
from hashing.support import first_appearance, keys_of

COUNT = 200_000


@pytest.mark.parametrize("capacity", [10, COUNT])
@pytest.mark.parametrize("distinct", [3, 20_000, 400_000])
def test_rows_follow_first_appearance(where, rng, distinct, capacity):
    numbers = rng.integers(0, distinct, COUNT)
    expected, first = first_appearance(numbers)
    table = vx.HashMap(capacity, np.int32, 3, np.int32, (), **where)
    for part in (slice(COUNT // 2), slice(COUNT // 2, None)):
        rows, inserted = table.insert(keys_of(numbers[part]), np.arange(COUNT)[part])
        assert_array_equal(rows, expected[part])
        assert_array_equal(inserted, first[part])
    keys, values = table.items()
    assert_array_equal(keys, keys_of(numbers[first]))
    assert_array_equal(values, np.flatnonzero(first))
    assert_array_equal(table.find(keys_of(numbers))[0], expected)
    assert not table.find(keys_of(numbers + distinct))[1].any()


@pytest.mark.parametrize(
    ("dtype", "columns", "hash", "crowded"),
    [
        (np.int32, 3, "default", True),
        (np.int32, 1, "default", False),
        (np.int16, 2, "default", True),
        (np.int64, 1, "default", False),
        (np.int64, 3, "open3d", False),
        (np.int16, 3, "spatial", True),
        (np.int64, 8, "default", False),
    ],
)
def test_erasing_and_inserting_again(where, rng, dtype, columns, hash, crowded):
    known = 50_000
    universe = np.zeros((known, columns), dtype)
    universe[:, 0] = np.arange(known) // 250 - 100
    universe[:, -1] = np.arange(known) % 250 if columns > 1 else np.arange(known) - 100
    load = {"linear": 0.95, "slab": 8}[where["layout"]] if crowded else None
    table = vx.HashSet(30_000, dtype, columns, **where, hash=hash, max_load_factor=load)
    row_of = np.full(known, -1)
    for _ in range(2):
        numbers = rng.integers(0, known, 100_000)
        new = first_appearance(numbers)[1] & (row_of[numbers] < 0)
        row_of[numbers[new]] = np.flatnonzero(~np.isin(np.arange(known), row_of))[: new.sum()]
        rows, inserted = table.insert(universe[numbers])
        assert_array_equal(rows, row_of[numbers])
        assert_array_equal(inserted, new)

        numbers = rng.integers(0, known, 60_000)
        erased = first_appearance(numbers)[1] & (row_of[numbers] >= 0)
        assert_array_equal(table.erase(universe[numbers]), erased)
        row_of[numbers] = -1
        assert_array_equal(table.find(universe)[0], row_of)
        assert_array_equal(table.active_buf_indices(), np.sort(row_of[row_of >= 0]))


def test_accumulate_counts_every_occurrence_and_assign_keeps_the_last(where, rng):
    numbers = rng.integers(0, 5000, COUNT) ** 2 // 5000
    table = vx.HashMap(10, np.int32, 3, np.int32, (), **where)
    rows = table.accumulate(keys_of(numbers))
    assert_array_equal(rows, first_appearance(numbers)[0])
    assert_array_equal(table.items()[1], np.bincount(rows))
    table.assign(rows, np.arange(COUNT))
    last = np.zeros(len(table), int)
    np.maximum.at(last, rows, np.arange(COUNT))
    assert_array_equal(table.items()[1], last)


def test_a_million_keys_grow_a_table_of_ten_and_earlier_rows_stay(where):
    keys = keys_of(np.arange(1_000_000))
    table = vx.HashMap(10, np.int32, 3, np.int32, (), **where)
    table.insert(keys[:-8:-1], -np.arange(7))
    rows, inserted = table.insert(keys, np.arange(len(keys)))
    assert_array_equal(rows, np.r_[7 : len(keys), 6:-1:-1])
    assert inserted.sum() == len(keys) - 7
    assert_array_equal(table.items(np.arange(9))[1], [0, -1, -2, -3, -4, -5, -6, 0, 1])
    assert_array_equal(table.find(keys)[0], rows)


def test_multiples_of_two_to_the_32_are_ordinary_keys(where):
    keys = np.arange(1_000_000) << 32
    table = vx.HashSet(len(keys), np.int64, 1, **where)
    assert table.insert(keys)[1].all()
    stats = table.stats()
    assert stats.mean_hit_probes == pytest.approx(stats.expected_hit_probes, rel=0.05)


@pytest.mark.parametrize("capacity", [10, 1_100_000])
def test_a_weak_hash_is_refused_and_changes_nothing(where, capacity):
    table = vx.HashSet(capacity, np.int64, 1, **where, hash="spatial")
    table.insert([5, 6, 7])
    table.erase([6])
    before = table.stats()
    with pytest.raises(ValueError, match="'spatial'"):
        table.insert(np.arange(1_000_000) << 32)
    assert table.stats() == before
    assert table.insert([0, 7, 8])[0].tolist() == [1, 2, 3]
