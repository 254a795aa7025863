"""Inserting a batch of keys: all of it or, whatever goes wrong, none of it."""

from collections.abc import Callable, Sequence

import numpy as np

from voxlens.hashing._buckets import Buckets, Slots, weak_hash_error
from voxlens.hashing._store import Store
from voxlens.runtime import MOST_ROWS, Array, Call, interruptible, kernels, whole_change

# The last step of a change. It allocates nothing, cannot fail, and runs with signals held back.
Commit = Callable[[], object]
# A change of values that belongs to an insertion. It is called with the store as it will be, once
# the keys have their rows. It does the work that can fail, and returns the commits.
Update = Callable[[Store], list[Commit]]


def insert(
    call: Call,
    store: Store,
    keys: Array,
    values: Sequence[Array | None],
    rows: Array,
    inserted: Array | None = None,
    update: Update | None = None,
) -> Store:
    """Return a store that also has `keys`. Call this and assign the result in one `whole_change`.

    Equal keys find each other by claiming the same slot (see `native/hash/claim.cpp`). If the
    table's own slots have room for the whole batch, the keys claim those, and are then in place
    already. Otherwise the absent keys claim scratch slots, and the distinct ones are placed after.

    Args:
        values: for each value array, a row for each key, or None for zeros.
        rows: receives each key's row.
        inserted: receives a mask of the first occurrences of new keys.
    """
    count = len(keys)
    claims_own_slots = _has_room_to_claim(store, count)
    with interruptible():
        if claims_own_slots:
            call.fill(rows, kernels.NO_ROW)
            slots = store.buckets
        else:
            slots = _scratch_slots(call, store, keys, rows)
    view = slots.view(store.keys)
    firsts = call.empty((count,), np.int32)
    claimed = call.empty((count,), np.uint32) if claims_own_slots else None
    try:
        with interruptible():
            new = call.run(kernels.claim, view, store.next_row, keys, count, rows, claimed, firsts)
            if new == kernels.TOO_MANY_PROBES:
                raise weak_hash_error("default")
            after = _with_room_for(call, store, new)
            in_place = claims_own_slots and after.buckets is store.buckets
            unused = store.next_row, store.free, len(store.free)
            kept_claims = claimed if in_place else None
            call.run(kernels.commit, view, *unused, firsts, new, kept_claims, rows, count, inserted)
            sources = None if new == count else firsts.rows(0, new)
            _write_new_rows(call, store, after, [keys, *values], sources, new)
            commits = update(after) if update else []
        if not in_place:
            new_rows = rows if sources is None else call.gather(rows, sources)
            # New buckets can be abandoned halfway, but those that the old store shares cannot.
            with whole_change() if after.buckets is store.buckets else interruptible():
                after.buckets.place(call, after.keys, new_rows, new_keys=True)
    except BaseException:
        if claims_own_slots:
            call.run(kernels.withdraw_claims, view, store.next_row)
        store.unused_rows_are_zero = False
        raise
    for commit in commits:
        commit()
    return after


def _has_room_to_claim(store: Store, count: int) -> bool:
    """Whether `count` keys can claim the table's own slots.

    The table must have no free rows. Then every claimed slot names a row from `next_row` on, by
    which the claims can be recognised and withdrawn if the insertion fails.
    """
    buckets, options = store.buckets, store.options
    if not isinstance(buckets, Slots) or options.hash != "default":
        return False
    room = buckets.count * (1 + options.max_load_factor) / 2
    return not buckets.tombstones and not len(store.free) and store.size + count <= room


def _scratch_slots(call: Call, store: Store, keys: Array, rows: Array) -> Buckets:
    """Empty slots for the absent keys to claim. `rows` receives each key's present row, or -1."""
    if store.size == 0:
        call.fill(rows, kernels.NO_ROW)
        absent = len(keys)
    else:
        found = call.empty((len(keys),), bool)
        store.find(call, keys, rows, found)
        absent = len(call.positions(found, False))
    least_slots = 3 * absent // 2 + 1
    return Slots(call, 2 ** least_slots.bit_length(), "default")


def _with_room_for(call: Call, store: Store, new: int) -> Store:
    """A copy of the store that can take `new` more keys. It shares all that needs no rebuilding."""
    size, capacity = store.size + new, store.capacity
    if size > MOST_ROWS:
        raise ValueError(f"the table would hold {size} keys; at most {MOST_ROWS} are supported")
    if size > capacity:
        capacity = min(max(int(store.growth * capacity), size), MOST_ROWS)
    if capacity > store.capacity or (new and _has_too_many_tombstones(store, size)):
        return store.rehashed(call, capacity, store.options)
    return store.resized(call, capacity)


def _has_too_many_tombstones(store: Store, size: int) -> bool:
    count, tombstones = store.buckets.count, store.buckets.tombstones
    if not tombstones:
        return False
    if size + tombstones >= count:
        return True  # one slot must stay empty, or a search would never end
    # A few are tolerated, or a full table would be rebuilt each time that one key is replaced.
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
    """Copy the keys and values of the `new` keys into the lowest free rows, then into fresh ones.

    `sources` lists their positions in the batch, and is None if every key is new.
    """
    reused = min(new, len(before.free))
    after.next_row = before.next_row + new - reused
    pairs = list(zip((after.keys, *after.values), arrays, strict=True))

    def write(
        to: Array, to_rows: Array | None, source: Array | None, start: int, stop: int
    ) -> None:
        if source is None and to_rows is None:
            call.fill(to, 0)
        elif source is None:
            call.copy_rows(to, to_rows, None, None)
        elif sources is None:
            call.copy_rows(to, to_rows, source.rows(start, stop), None)
        else:
            call.copy_rows(to, to_rows, source, sources.rows(start, stop))

    if reused:
        after.free = before.free.rows(reused, len(before.free))
        for target, source in pairs:
            write(target, before.free.rows(0, reused), source, 0, reused)
    if reused < new:
        for target, source in pairs:
            write(target.rows(before.next_row, after.next_row), None, source, reused, new)
