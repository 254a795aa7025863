"""A table's methods for looking inside it."""

from typing import Any

import numpy as np

from voxlens.hashing import _inspection
from voxlens.hashing._arguments import describe_key, describe_keys, take_elements
from voxlens.hashing._inspection import HashStats, ProbeStep
from voxlens.hashing._table import Table


class InspectableTable(Table):
    def stats(self) -> HashStats:
        """The table's state and its probe lengths, measured on the real slots."""
        with self._lock:
            return _inspection.stats(self._call(), self._store)

    def probe_lengths(self, keys: Any) -> Any:
        """The probes that finding each key takes, or finding it absent."""
        given = describe_keys(keys, self._store)
        with self._lock:
            call, store = self._call(given), self._store
            taken = take_elements(call, given, store.keys, "keys")
            out = call.result((len(given),), np.int32)
            return call.give(_inspection.probe_lengths(call, store, taken, out))

    def trace(self, key: Any) -> list[ProbeStep]:
        """The search for one key, a step for each probe."""
        given = describe_key(key, self._store)
        with self._lock:
            call, store = self._call(given), self._store
            return _inspection.trace(call, store, take_elements(call, given, store.keys, "keys"))

    def slot_states(self) -> Any:
        """uint8 for each slot: 0 empty, 1 occupied, 2 tombstone.

        A slab has 24 slots. The buckets' first slabs come first, then the pool's.
        """
        with self._lock:
            call = self._call()
            return call.give(_inspection.slot_states(call, self._store))

    def bucket_sizes(self) -> Any:
        """For each bucket, the keys whose home it is."""
        with self._lock:
            call = self._call()
            return call.give(_inspection.bucket_sizes(call, self._store))
