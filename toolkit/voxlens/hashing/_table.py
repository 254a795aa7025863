"""What HashMap and HashSet share."""

import threading
from typing import Any, Self

import numpy as np

from voxlens.hashing import _inspection
from voxlens.hashing._arguments import (
    describe_key,
    describe_keys,
    describe_mask,
    describe_selection,
    take_elements,
    take_selection,
)
from voxlens.hashing._insertion import insert
from voxlens.hashing._inspection import HashStats, ProbeStep
from voxlens.hashing._options import Element, Options
from voxlens.hashing._store import Store
from voxlens.runtime import Device
from voxlens.runtime._array import Array
from voxlens.runtime._backends import usable
from voxlens.runtime._call import Call
from voxlens.runtime._checks import whole_number
from voxlens.runtime._choice import library_of
from voxlens.runtime._kinds import NUMPY, Kind, kind_named


class Table:
    _store: Store
    _kind: Kind
    _several: bool  # whether values go in and out as a sequence
    _read_only: bool
    _lock: threading.RLock

    def _create(
        self,
        capacity: Any,
        key_dtype: Any,
        key_shape: Any,
        values: list[Element],
        device: Any,
        options: Options,
        array_type: str | None,
    ) -> None:
        capacity = whole_number(capacity, "init_capacity")
        key = Element.checked_key(key_dtype, key_shape, options.hash)
        if array_type is None and library_of(key_dtype) in ("open3d", "torch"):
            array_type = library_of(key_dtype)
        call = call_for(device, array_type)
        self._adopt(Store.empty(call, options, capacity, key, values), call.kind)

    def _adopt(self, store: Store, kind: Kind, several: bool = False) -> Self:
        self._store, self._kind, self._several = store, kind, several
        self._read_only, self._lock = False, threading.RLock()
        return self

    def _call(self, *arrays: Array) -> Call:
        device = self._store.device
        if usable(device) is not device and self._kind.home is not None:
            self._kind = NUMPY  # a forked child can make no dpnp array
        call = Call.on(device, *arrays, kind=arrays[0].kind if arrays else self._kind)
        call.follow(self._kind)  # which may have been writing through a view
        return call

    def _changing(self) -> threading.RLock:
        if self._read_only:
            raise ValueError("a grid's table cannot be changed: change its clone() instead")
        return self._lock

    def __len__(self) -> int:
        return self.size()

    def __repr__(self) -> str:
        store = self._store
        return (
            f"{type(self).__name__}({len(self):,} of {store.capacity:,} keys, "
            f"{store.keys.dtype}{list(store.keys.shape[1:])}, {self.layout}, {self.hash} hash)"
        )

    def __contains__(self, key: Any) -> bool:
        try:
            return self.trace(key)[-1].key_matched
        except ValueError:
            describe_key(key, self._store)  # a key of the right shape is merely out of range
            return False

    __iter__ = None

    @property
    def device(self) -> Device:
        """Where the table lives."""
        return self._store.device

    @property
    def is_cpu(self) -> bool:
        """Whether it lives on `host` or `sycl:cpu`."""
        return self.device.is_cpu

    @property
    def is_cuda(self) -> bool:
        """Whether it lives on an NVIDIA GPU."""
        return self.device.backend == "cuda"

    @property
    def layout(self) -> str:
        """`"linear"` or `"slab"`."""
        return self._store.options.layout

    @property
    def hash(self) -> str:
        """The name of the hash function."""
        return self._store.options.hash

    @property
    def max_load_factor(self) -> float:
        """The load at capacity is at most this."""
        return self._store.options.max_load_factor

    @property
    def auto_rehash(self) -> bool:
        """Whether the table drops its tombstones before they slow it."""
        return self._store.options.auto_rehash

    def size(self) -> int:
        """The number of keys, as is `len(table)`."""
        with self._lock:
            return self._store.size

    def capacity(self) -> int:
        """The keys that fit before the table grows."""
        return self._store.capacity

    def bucket_count(self) -> int:
        """The least power of two that holds `capacity()` at `max_load_factor`."""
        return self._store.buckets.count

    def load_factor(self) -> float:
        """Size / buckets, or size / (24 x buckets) in the slab layout."""
        with self._lock:
            return _inspection.load_factor(self._store)

    def _insert(self, keys: Array, values: list[Array]) -> tuple[Any, Any]:
        with self._changing():
            call, store = self._call(keys, *values), self._store
            sources: list[Array | None] = [None] * len(store.values)
            for i, given in enumerate(values):
                source = take_elements(call, given, store.values[i], "values")
                # A view of the table's own values would be overwritten as it is read.
                sources[i] = call.take(source, copy=source.overlaps(store.values[i]))
            rows, new = call.result((len(keys),), np.int32), call.result((len(keys),), bool)
            taken = take_elements(call, keys, store.keys, "keys")
            self._store = insert(call, store, taken, sources, rows, new)
        return call.give(rows), call.give(new)

    def activate(self, keys: Any) -> tuple[Any, Any]:
        """`insert` with zeros for values: `(rows, inserted)`."""
        return self._insert(describe_keys(keys, self._store), [])

    def find(self, keys: Any) -> tuple[Any, Any]:
        """`(rows, found)`, with row -1 where a key is absent."""
        given = describe_keys(keys, self._store)
        with self._lock:
            call, store = self._call(given), self._store
            rows, found = call.result((len(given),), np.int32), call.result((len(given),), bool)
            store.find(call, take_elements(call, given, store.keys, "keys"), rows, found)
        return call.give(rows), call.give(found)

    def erase(self, keys: Any) -> Any:
        """A mask, true at the first occurrence of each key that was present."""
        given = describe_keys(keys, self._store)
        with self._changing():
            call, store = self._call(given), self._store
            erased = call.result((len(given),), bool)
            store.erase(call, take_elements(call, given, store.keys, "keys"), erased)
        return call.give(erased)

    def items(self, rows: Any = None, mask: Any = None) -> tuple[Any, Any]:
        """`(keys, values)` of the `rows` whose `mask` is true, or of all entries by row.

        `values` is a list where the table has a sequence of them, and None for a set.
        """
        with self._lock:
            store = self._store
            if rows is not None:
                selection = describe_selection(rows, mask)
                call = self._call(*selection)
                chosen = take_selection(call, store, *selection)[0]
            elif mask is not None:
                given = describe_mask(mask, store.size, "entry")
                call = self._call(given)
                chosen = call.gather(store.active_rows(call), call.positions(call.take(given)))
            else:
                call = self._call()
                chosen = store.active_rows(call)
            keys, *values = (
                call.give(call.gather(array, chosen, result=True))
                for array in (store.keys, *store.values)
            )
        return keys, values if self._several else values[0] if values else None

    def active_buf_indices(self) -> Any:
        """The rows in use, ascending."""
        with self._lock:
            call = self._call()
            return call.give(self._store.active_rows(call))

    def key_tensor(self) -> Any:
        """A copy of the keys, by row: `capacity()` of them, whether in use or not."""
        with self._lock:
            call = self._call()
            self._store.zero_unused_rows(call)
            return call.export(self._store.keys)

    def reserve(self, n: int | None = None, *, capacity: int | None = None) -> None:
        """Make room for `n` keys (Open3D calls it `capacity`). A table never shrinks."""
        wanted = whole_number(capacity if n is None else n, "n")
        with self._changing():
            if wanted > self._store.capacity:
                self._store = self._store.rehashed(self._call(), wanted, self._store.options)

    def rehash(self, *, max_load_factor: float | None = None) -> None:
        """Rebuild the buckets, which drops tombstones. Rows stay as they are."""
        with self._changing():
            options = self._store.options
            if max_load_factor is not None:
                options = Options.checked(*options._replace(max_load_factor=max_load_factor))
            self._store = self._store.rehashed(self._call(), self._store.capacity, options)

    def clear(self) -> None:
        """Erase every key, and keep the capacity."""
        with self._changing():
            old = self._store
            self._store = Store(self._call(), old.options, old.keys, old.values)
            self._store.device, self._store.rehashes = old.device, old.rehashes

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


def call_for(device: Any, array_type: str | None) -> Call:
    """For a new table: on its device, and giving its kind of array."""
    if array_type is None:
        array_type = "dpnp" if library_of(device) == "dpctl" else "numpy"
    if device is None:
        device = {"dpnp": "sycl", "cupy": "cuda"}.get(array_type)
    chosen = Call(device).device
    return Call(chosen, kind=kind_named(array_type, chosen))
