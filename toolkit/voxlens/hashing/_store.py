"""A table's entries on its device: rows of keys and values, and the buckets that find them."""

import copy

import numpy as np

from voxlens.hashing._buckets import Buckets, empty_buckets
from voxlens.hashing._options import Element, Options
from voxlens.runtime import Array, Call, interruptible, kernels

# A batch is small if the table is this many times larger. It then avoids passes over the table.
_SMALL_BATCH_RATIO = 32


class Store:
    """The memory behind a `HashMap`, a `HashSet` or a `BlockTable`.

    The rows below `next_row` are in use, except those that `free` lists in ascending order. Every
    change first does all that can fail, and only then assigns to the store.
    """

    def __init__(self, call: Call, options: Options, keys: Array, values: list[Array]) -> None:
        self.device, self.options = call.device, options
        self.keys, self.values = keys, values
        self.buckets = empty_buckets(call, len(keys), options)
        self.next_row = 0
        self.free = Array.from_numpy(np.empty(0, np.int32))
        self.rehashes = 0
        self.growth = 2.0  # of the capacity, when that runs out
        self.unused_rows_are_zero = False

    @classmethod
    def empty(
        cls, call: Call, options: Options, capacity: int, key: Element, values: list[Element]
    ) -> "Store":
        keys, *arrays = (call.empty((capacity, *e.shape), e.dtype) for e in (key, *values))
        return cls(call, options, keys, arrays)

    @classmethod
    def of_distinct_keys(cls, call: Call, options: Options, keys: Array) -> "Store":
        """A store without values, in which `keys[i]` has row i. It keeps `keys`, uncopied."""
        store = cls(call, options, keys, [])
        store.buckets.place(call, keys, len(keys), new_keys=True)
        store.next_row = len(keys)
        return store

    @property
    def size(self) -> int:
        return self.next_row - len(self.free)

    @property
    def capacity(self) -> int:
        return len(self.keys)

    @property
    def nbytes(self) -> int:
        return self.buckets.nbytes + sum(a.nbytes for a in (self.keys, self.free, *self.values))

    def load_factor(self, tombstones: int = 0) -> float:
        return (self.size + tombstones) / (self.buckets.count * self.options.entries_per_bucket)

    def view(self) -> kernels.TableView:
        return self.buckets.view(self.keys)

    def find(self, call: Call, keys: Array, rows: Array, found: Array) -> None:
        call.run(kernels.find, self.view(), self.size, keys, len(keys), rows, found)

    def in_use(self, call: Call) -> Array:
        """For each row below `next_row`, whether it is in use."""
        mask = call.fill(call.empty((self.next_row,), bool), True)
        return call.copy_rows(mask, self.free, None, None)

    def all_in_use(self, call: Call, rows: Array) -> bool:
        low, high = call.run(kernels.integer_range, rows, len(rows))
        if low < 0 or high >= self.next_row:
            return False
        if not len(self.free):
            return True
        if self.free.on_host and len(rows) * _SMALL_BATCH_RATIO < self.next_row:
            free, asked = self.free.numpy(), call.read(rows).astype(np.int32)
            return not (free.take(free.searchsorted(asked), mode="clip") == asked).any()
        return not len(call.positions(call.gather(self.in_use(call), rows), False))

    def active_rows(self, call: Call) -> Array:
        return call.positions(self.in_use(call)) if len(self.free) else call.iota(self.next_row)

    def rebuilt_buckets(self, call: Call, capacity: int, options: Options) -> Buckets:
        buckets = empty_buckets(call, capacity, options)
        rows = self.active_rows(call) if len(self.free) else self.next_row
        buckets.place(call, self.keys, rows, new_keys=False)
        return buckets

    def resized(self, call: Call, capacity: int) -> "Store":
        """A copy that shares the buckets. It shares the rows too, if the capacity is unchanged."""
        store = copy.copy(self)
        if capacity != self.capacity:
            store.keys, *store.values = (
                self._copied(call, array, capacity) for array in (self.keys, *self.values)
            )
            store.unused_rows_are_zero = False
        return store

    def _copied(self, call: Call, array: Array, capacity: int) -> Array:
        out = call.empty((capacity, *array.shape[1:]), array.dtype)
        call.write(out.rows(0, self.next_row), array.rows(0, self.next_row))
        return out

    def rehashed(self, call: Call, capacity: int, options: Options) -> "Store":
        """A copy with new buckets, and so without tombstones. Keys keep their rows."""
        store = self.resized(call, capacity)
        store.options, store.buckets = options, self.rebuilt_buckets(call, capacity, options)
        store.rehashes += 1
        return store

    def without_values(self) -> "Store":
        """A store that shares the keys and the buckets, and has no value arrays."""
        store = copy.copy(self)
        store.values = []
        return store

    def cloned(self, call: Call) -> "Store":
        """An independent copy on the call's device, with every key in the same slot."""
        store = copy.copy(self)
        store.device, store.buckets = call.device, copy.copy(self.buckets)
        store.buckets.copy_memory(call)
        store.keys, *store.values = (
            self._copied(call, array, self.capacity) for array in (self.keys, *self.values)
        )
        store.free = call.take(self.free, copy=True)
        store.unused_rows_are_zero = False
        return store

    def zero_unused_rows(self, call: Call) -> None:
        """Call before a user sees these rows. Zeroing them up front would touch every page."""
        if not self.unused_rows_are_zero:
            for array in (self.keys, *self.values):
                call.fill(array.rows(self.next_row, self.capacity), 0)
            self.unused_rows_are_zero = True

    def erase(self, call: Call, keys: Array, erased: Array) -> None:
        """Remove keys, and set `erased` at the first occurrence of each that was present."""
        with interruptible():
            rows = call.empty((len(keys),), np.int32)
            self.find(call, keys, rows, erased)
            call.run(kernels.keep_one_mention, rows, len(rows), self.next_row, False, erased)
            gone = call.gather(rows, call.positions(erased))
        self.remove(call, gone)

    def remove(self, call: Call, gone: Array) -> None:
        """Remove the keys of the rows in `gone`, which must be distinct and in use."""
        if not len(gone):
            return
        with interruptible():
            free = self._free_with(call, gone)
        self.buckets.remove(call, self.keys, gone)
        self.free = free

    def _free_with(self, call: Call, gone: Array) -> Array:
        """The sorted list of free rows, with those in `gone` added."""
        free = call.empty((len(self.free) + len(gone),), np.int32)
        call.write(free.rows(0, len(self.free)), self.free)
        call.write(free.rows(len(self.free), len(free)), gone)
        if free.on_host and len(gone) * _SMALL_BATCH_RATIO < len(free):
            free.numpy().sort(kind="stable")  # Timsort is fast on a list that is nearly sorted
        else:
            call.run(kernels.sort_rows, free, len(free), self.next_row)
        return free
