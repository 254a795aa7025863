"""Inserting a batch: all of it, or, whatever goes wrong, none."""

from collections.abc import Callable, Sequence

import numpy as np

from voxlens.hashing._buckets import Buckets, Slots, weak_hash_error
from voxlens.hashing._store import Store
from voxlens.reduce import Grouping, number_distinct, working_dtype
from voxlens.runtime import MOST_ROWS, Array, Call, interruptible, kernels, whole_change

# Given the store once the batch has its rows, it does what may fail and returns what cannot.
Update = Callable[[Store], Callable[[], object]]


def insert(
    call: Call,
    store: Store,
    keys: Array,
    values: Sequence[Array | None],
    rows: Array,
    inserted: Array | None = None,
    update: Update | None = None,
) -> Store:
    """The store with the keys in it. A value array of None stands for zeros.

    For use within a `whole_change`, which also assigns the result.

    Where the table's own slots have room for the whole batch, keys meet there and are in place at
    once. Otherwise the absent ones meet in scratch slots, and the distinct ones are placed after.
    """
    count, direct = len(keys), _has_room_to_claim(store, len(keys))
    with interruptible():
        meeting = _meeting_place(call, store, keys, rows, direct)
    view = meeting.view(store.keys)
    firsts, claimed = call.empty((count,), np.int32), call.empty((count * direct,), np.uint32)
    try:
        with interruptible():
            outputs = rows, claimed if direct else None, firsts
            new = call.run(kernels.claim, view, store.next_row, keys, count, *outputs)
            if new == kernels.TOO_MANY_PROBES:
                raise weak_hash_error("default")
            after = _with_room_for(call, store, new)
            in_place = direct and after.buckets is store.buckets
            unused = store.next_row, store.free, len(store.free)
            slots = claimed if in_place else None
            call.run(kernels.commit, view, *unused, firsts, new, slots, rows, count, inserted)
            sources = None if new == count else firsts.rows(0, new)
            _write_new_rows(call, store, after, [keys, *values], sources, new)
            finish = update(after) if update else None
        if not in_place:
            new_rows = rows if sources is None else call.gather(rows, sources)
            with whole_change() if after.buckets is store.buckets else interruptible():
                after.buckets.place(call, after.keys, new_rows, new_keys=True)
    except BaseException:
        if direct:
            call.run(kernels.withdraw_claims, view, store.next_row)
        store.unused_rows_are_zero = False
        raise
    if finish:
        finish()
    return after


def _has_room_to_claim(store: Store, count: int) -> bool:
    """Without free rows, every claim names a row from `next_row` on, and can be withdrawn."""
    buckets, options = store.buckets, store.options
    if not isinstance(buckets, Slots) or options.hash != "default":
        return False
    room = buckets.count * (1 + options.max_load_factor) / 2
    return not buckets.tombstones and not len(store.free) and store.size + count <= room


def _meeting_place(call: Call, store: Store, keys: Array, rows: Array, direct: bool) -> Buckets:
    """Slots for the absent keys. `rows` gets those of the keys known to be present, else -1."""
    absent = len(keys)
    if direct or store.size == 0:
        call.fill(rows, -1)
    else:
        found = call.empty((len(keys),), bool)
        store.find(call, keys, rows, found)
        absent = len(call.positions(found, False))
    return (
        store.buckets if direct else Slots(call, 1 << (3 * absent // 2 + 1).bit_length(), "default")
    )


def _with_room_for(call: Call, store: Store, new: int) -> Store:
    size, capacity = store.size + new, store.capacity
    if size > MOST_ROWS:
        raise ValueError(f"the table would hold {size} keys; at most {MOST_ROWS} are supported")
    if size > capacity:
        capacity = min(max(2 * capacity, size), MOST_ROWS)
    if capacity > store.capacity or (new and _needs_cleaning(store, size)):
        return store.rehashed(call, capacity, store.options)
    return store.resized(call, capacity)


def _needs_cleaning(store: Store, size: int) -> bool:
    count, tombstones = store.buckets.count, store.buckets.tombstones
    if not tombstones:
        return False
    if size + tombstones >= count:
        return True  # one slot must stay empty, or a search would never end
    # A few tombstones are borne, or a full table would be rebuilt for every key replaced.
    load = store.options.max_load_factor
    many = tombstones >= count * (1 - load) / 64
    return store.options.auto_rehash and many and size + tombstones > count * load


def _write_new_rows(
    call: Call,
    before: Store,
    after: Store,
    arrays: Sequence[Array | None],
    sources: Array | None,
    new: int,
) -> None:
    """From positions `sources` (None for all) into the lowest free rows, then into fresh ones."""
    reused = min(new, len(before.free))
    after.free = before.free.rows(reused, len(before.free))
    after.next_row = before.next_row + new - reused
    for target, source in zip((after.keys, *after.values), arrays, strict=True):
        fresh = target.rows(before.next_row, after.next_row)
        for to, to_rows, start, stop in (
            (target, before.free.rows(0, reused), 0, reused),
            (fresh, None, reused, new),
        ):
            if start == stop:
                continue
            if source is None and to_rows is None:
                call.fill(to, 0)
            elif source is None:
                call.copy_rows(to, to_rows, None, None)
            elif sources is None:
                call.copy_rows(to, to_rows, source.rows(start, stop), None)
            else:
                call.copy_rows(to, to_rows, source, sources.rows(start, stop))


def accumulation(call: Call, which: int, rows: Array, values: Array, reduction: str) -> Update:
    """Combines each of `values` into its row of value array `which`."""

    def prepare(store: Store) -> Callable[[], object]:
        target = store.values[which]
        if store.next_row <= 2 * len(rows):
            touched, index = None, rows
            old = target = target.rows(0, store.next_row)
        else:
            # A small batch does not pay for the whole table.
            index, firsts = number_distinct(call, rows)
            touched = call.gather(rows, firsts)
            old = call.gather(target, touched)
        if reduction == "sum" and target.dtype.kind in "iu" and _may_overflow(call, old, values):
            _check_sums(call, old, index, values)
        totals = call.take(old, working_dtype(target.dtype), copy=touched is None)
        how = "add" if reduction == "sum" else reduction
        Grouping(index, len(totals)).combine(call, totals, call.take(values, totals.dtype), how)
        totals = call.take(totals, target.dtype)
        return lambda: call.copy_rows(target, touched, totals, None)

    return prepare


def _may_overflow(call: Call, totals: Array, values: Array) -> bool:
    """Whether it would if the whole batch went to the worst row."""
    if not values.size:
        return False
    (low, high), (least, most) = (
        call.run(kernels.integer_range, array, array.size) for array in (totals, values)
    )
    limits, count = np.iinfo(totals.dtype), len(values)
    if totals.dtype.kind == "u" and min(low, least) < 0:
        return True  # from 2^63 on, uint64 reads as negative
    return low + count * min(least, 0) < limits.min or high + count * max(most, 0) > limits.max


def _check_sums(call: Call, totals: Array, index: Array, values: Array) -> None:
    """Sums in int64 are exact for narrower integers. Those of 64 bits are taken in two halves."""
    dtype, grouping = totals.dtype, Grouping(index, len(totals))

    def summed(old: Array, new: Array) -> Array:
        sums = call.take(old, np.int64, copy=True)
        grouping.combine(call, sums, call.take(new, np.int64), "add")
        return sums

    limits = np.iinfo(dtype)
    if dtype.itemsize < 8:
        low, high = call.run(kernels.integer_range, summed(totals, values), totals.size)
    else:
        both = call.read(totals), call.read(values)
        upper = call.read(summed(*(Array.from_numpy(each >> 32) for each in both)))
        lower = call.read(summed(*(Array.from_numpy(each & 0xFFFFFFFF) for each in both)))
        carried = upper + (lower >> 32)
        low, high = int(carried.min()) << 32, int(carried.max()) << 32
    if low < limits.min or high > limits.max:
        remedy = "float64" if dtype.itemsize == 8 else "a wider dtype, such as int64"
        raise ValueError(
            f"a key's sum would be about {high if high > limits.max else low:.3g}, which the "
            f"table's {dtype} values cannot hold. Give its values {remedy}"
        )
