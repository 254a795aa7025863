"""Measuring a table's real slots, on its device."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from voxlens.hashing._buckets import hashes_of
from voxlens.hashing._options import HASHES, check_key_columns
from voxlens.hashing._store import Store
from voxlens.hashing._theory import expected_probes
from voxlens.reduce import Grouping, number_distinct
from voxlens.runtime import (
    Array,
    Call,
    describe_integers,
    kernels,
    one_of,
    opaque_to_pytorch,
    take_as,
)

_STATES: list[Any] = [state.name.lower() for state in kernels.SlotState]


@dataclass(frozen=True, eq=False)
class HashStats:
    """A table's state and probe lengths, as measured. A probe is one slot, or one slab.

    Attributes:
        size: keys present.
        capacity: keys that fit before the table grows.
        bucket_count: slots, or chains of slabs.
        tombstones: slots of erased keys. The slab layout leaves none.
        load_factor: size / buckets, or size / (24 x buckets) for slabs.
        occupancy: the same, with tombstones counted.
        rehashes: how often the buckets were rebuilt.
        nbytes: of buckets, keys and values.
        hit_probes: entry p counts the keys found at probe p, from 1.
        miss_probes: entry p counts the home buckets from which a miss ends at probe p.
        mean_hit_probes: 0 for an empty table.
        mean_miss_probes: over all home buckets.
        max_probes: of the key that takes longest to find.
        expected_hit_probes: for an ideal hash at this load.
        expected_miss_probes: for an ideal hash at this occupancy.
        distinct_hashes: fewer than `size` where keys collide before they are reduced to buckets.
    """

    __module__ = "voxlens"  # what pickles name, so that this file is free to move

    size: int
    capacity: int
    bucket_count: int
    tombstones: int
    load_factor: float
    occupancy: float
    rehashes: int
    nbytes: int
    hit_probes: np.ndarray = field(repr=False)
    miss_probes: np.ndarray = field(repr=False)
    mean_hit_probes: float
    mean_miss_probes: float
    max_probes: int
    expected_hit_probes: float
    expected_miss_probes: float
    distinct_hashes: int

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HashStats) and all(
            np.array_equal(value, getattr(other, name)) for name, value in vars(self).items()
        )


class ProbeStep(NamedTuple):
    """One probe of a search.

    Attributes:
        slot: the slot that it read. In the slab layout, the slab's number, which `slab` also gives.
        state: `"empty"`, `"occupied"` or `"tombstone"`.
        fingerprint_matched: whether the bits of the hash that are kept there are the key's.
        key_matched: whether the key was found there.
    """

    slot: int
    state: Literal["empty", "occupied", "tombstone"]
    fingerprint_matched: bool
    key_matched: bool

    @property
    def slab(self) -> int:
        return self.slot


ProbeStep.__module__ = "voxlens"  # for pickles; a NamedTuple cannot set this in its body


@opaque_to_pytorch
def hash_keys(keys: Any, hash: str = "default", *, device: Any = None) -> Any:
    """The hashes that a table computes, which depend on the keys' values and not on their dtype.

    Args:
        keys: (n, columns) or (n,) integers, of 1 to 8 columns.
        hash: `"default"`, `"open3d"`, or for up to 3 columns `"spatial"`.

    Returns:
        (n,) uint64.

    >>> vx.hash_keys([[1, 2, 3]], hash="spatial")
    array([147163718], dtype=uint64)
    """
    given, hash = describe_integers(keys, "keys"), one_of(hash, "hash", HASHES)
    check_key_columns(given.columns if given.shape else 0, hash, f"keys has shape {given.shape}")
    call = Call(device, given)
    dtype = given.dtype if given.dtype in (np.int16, np.int32) else np.dtype(np.int64)
    out = call.result((len(given),), np.uint64)
    return call.give(hashes_of(call, take_as(call, given, dtype, "keys are"), hash, out))


def _active_keys(call: Call, store: Store) -> Array:
    if len(store.free):
        return call.gather(store.keys, store.active_rows(call))
    return store.keys.rows(0, store.size)


def probe_lengths(call: Call, store: Store, keys: Array, out: Array) -> Array:
    call.run(kernels.probe_lengths, store.view(), keys, len(keys), out)
    return out


def trace(call: Call, store: Store, key: Array) -> list[ProbeStep]:
    length = call.read(probe_lengths(call, store, key, call.empty((1,), np.int32)))[0]
    steps = call.empty((int(length), 4), np.int64)
    call.run(kernels.trace, store.view(), key, steps)
    return [
        ProbeStep(slot, _STATES[state], bool(fingerprint), bool(same))
        for slot, state, fingerprint, same in call.read(steps).tolist()
    ]


def slot_states(call: Call, store: Store) -> Array:
    out = call.result((len(store.buckets.memory) * store.options.entries_per_bucket,), np.uint8)
    call.run(kernels.slot_states, store.view(), len(out), out)
    return out


def bucket_sizes(call: Call, store: Store) -> Array:
    keys, buckets = _active_keys(call, store), store.buckets.count
    homes = call.empty((len(keys),), np.int64)
    hashes_of(call, keys, store.options.hash, homes, buckets - 1)
    return Grouping(homes, buckets).counts(call)


def _histogram(call: Call, lengths: Array) -> np.ndarray:
    longest = call.run(kernels.integer_range, lengths, len(lengths))[1] if len(lengths) else 0
    counts = call.read(Grouping(lengths, longest + 1).counts(call)).astype(np.int64)
    counts.flags.writeable = False
    return counts


def _mean(histogram: np.ndarray) -> float:
    return float(histogram @ np.arange(len(histogram)) / max(histogram.sum(), 1))


def stats(call: Call, store: Store) -> HashStats:
    keys, buckets = _active_keys(call, store), store.buckets
    hits = _histogram(call, probe_lengths(call, store, keys, call.empty((len(keys),), np.int32)))
    miss_lengths = call.empty((buckets.count,), np.int32)
    call.run(kernels.miss_lengths, store.view(), miss_lengths)
    misses = _histogram(call, miss_lengths)
    hashes = hashes_of(call, keys, store.options.hash, call.empty((len(keys),), np.int64))
    load, occupancy = store.load_factor(), store.load_factor(buckets.tombstones)
    expected_hit, expected_miss = expected_probes(store.options.layout, load, occupancy)
    return HashStats(
        size=store.size,
        capacity=store.capacity,
        bucket_count=buckets.count,
        tombstones=buckets.tombstones,
        load_factor=load,
        occupancy=occupancy,
        rehashes=store.rehashes,
        nbytes=store.nbytes,
        hit_probes=hits,
        miss_probes=misses,
        mean_hit_probes=_mean(hits),
        mean_miss_probes=_mean(misses),
        max_probes=len(hits) - 1,
        expected_hit_probes=expected_hit,
        expected_miss_probes=expected_miss,
        distinct_hashes=len(number_distinct(call, hashes)[1]),
    )
