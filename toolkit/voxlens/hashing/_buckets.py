"""The buckets of the two layouts. Buckets lead from a key to its row; the store holds the rows."""

import math
from typing import NamedTuple

import numpy as np

from voxlens.hashing._options import Options
from voxlens.reduce import Grouping, number_distinct
from voxlens.runtime import Array, Call, kernels
from voxlens.runtime.kernels import HashKind, KeyFormat, Layout, SpareSlabs, TableView

_LARGE_BATCH = 50_000
# Below this load, hardly any chain outgrows its first slab.
_LOAD_OF_FIRST_OVERFLOW = 0.6


class _Batch(NamedTuple):
    """The last arguments of the kernels that place rows in buckets."""

    rows: Array | None  # None stands for the first `row_count` rows
    row_count: int
    new_keys: bool


def key_format(keys: Array, hash: str) -> KeyFormat:
    return KeyFormat(keys.columns, keys.dtype.itemsize, HashKind[hash.upper()])


def hashes_of(call: Call, keys: Array, hash: str, out: Array, mask: int = 2**64 - 1) -> Array:
    call.run(kernels.hash_keys, key_format(keys, hash), keys, len(keys), mask, out)
    return out


def weak_hash_error(hash: str) -> ValueError:
    advice = "" if hash == "default" else "; use hash='default'"
    return ValueError(
        f"these keys collide under hash {hash!r}: inserting them averages over 1,000 probes{advice}"
    )


class Buckets:
    """The base of the two layouts."""

    layout: Layout
    memory: Array
    tombstones = 0

    def __init__(self, count: int, hash: str) -> None:
        self.count, self.hash = count, hash

    @property
    def nbytes(self) -> int:
        return self.memory.nbytes

    def view(self, keys: Array) -> TableView:
        """The struct through which a kernel looks up keys."""
        return TableView(key_format(keys, self.hash), self.layout, self.memory, self.count, keys)

    def place(self, call: Call, keys: Array, rows: Array | int, *, new_keys: bool) -> None:
        """Link rows into the buckets: all of them or, after an error, none.

        Args:
            keys: the store's array of keys. Those of `rows` must be distinct, and not linked yet.
            rows: their numbers, or a count n that stands for the first n rows.
            new_keys: whether the batch may be refused for colliding too often. Keys that a table
                has accepted before are never refused, so that it can always rebuild itself.
        """
        indices, count = (None, rows) if isinstance(rows, int) else (rows, len(rows))
        if count and not self._place(call, keys, _Batch(indices, count, new_keys)):
            raise weak_hash_error(self.hash)

    def _place(self, call: Call, keys: Array, batch: _Batch) -> bool:
        """Returns False, with nothing changed, if the batch takes too many probes."""
        raise NotImplementedError

    def remove(self, call: Call, keys: Array, rows: Array) -> None:
        raise NotImplementedError

    def copy_memory(self, call: Call) -> None:
        self.memory = call.take(self.memory, copy=True)


class Slots(Buckets):
    """The linear layout: open addressing, with a fingerprint and a row in each 64-bit slot."""

    layout = Layout.LINEAR

    def __init__(self, call: Call, count: int, hash: str) -> None:
        super().__init__(count, hash)
        self.memory = call.fill(call.empty((count,), np.int64), -1)

    def place(self, call: Call, keys: Array, rows: Array | int, *, new_keys: bool) -> None:
        # The kernel gives up only once it has spent its budget of probes, which takes seconds for
        # a large batch. A batch that is sure to fail is refused here at once.
        if new_keys and self.hash == "spatial":
            batch = keys.rows(0, rows) if isinstance(rows, int) else call.gather(keys, rows)
            if (
                len(batch) > _LARGE_BATCH
                and self._least_probes(call, batch) > kernels.MOST_MEAN_PROBES
            ):
                raise weak_hash_error(self.hash)
        super().place(call, keys, rows, new_keys=new_keys)

    def _least_probes(self, call: Call, keys: Array) -> float:
        """A lower bound on the mean probes: the j-th key with the same home takes at least j."""
        homes = hashes_of(call, keys, self.hash, call.empty((len(keys),), np.int64), self.count - 1)
        numbers, firsts = number_distinct(call, homes)
        sharing = call.read(Grouping(numbers, len(firsts)).counts(call)).astype(np.int64)
        return float(sharing @ sharing) / (2 * len(keys))

    def _place(self, call: Call, keys: Array, batch: _Batch) -> bool:
        reused = call.run(kernels.place_in_slots, self.view(keys), *batch)
        self.tombstones -= max(reused, 0)
        return reused != kernels.TOO_MANY_PROBES

    def remove(self, call: Call, keys: Array, rows: Array) -> None:
        call.run(kernels.remove_rows, self.view(keys), SpareSlabs(None, 0), rows, len(rows))
        self.tombstones += len(rows)


class Slabs(Buckets):
    """The slab layout: each bucket's first slab, then a pool for the rest of the chains."""

    layout = Layout.SLAB
    _spare: Array  # its first `spare_count` entries are the numbers of the unused slabs
    spare_count: int

    def __init__(self, call: Call, count: int, options: Options) -> None:
        super().__init__(count, options.hash)
        overflow = max(min(options.max_load_factor, 1) - _LOAD_OF_FIRST_OVERFLOW, 0)
        self._allocate(call, pool_size=math.ceil(count * overflow))

    def _allocate(self, call: Call, pool_size: int, old: Array | None = None) -> None:
        """Make memory with a pool of `pool_size` slabs, and copy the `old` slabs into it."""
        memory = call.fill(call.empty((self.count + pool_size, kernels.SLAB_BYTES), np.uint8), 0)
        first_new = self.count if old is None else len(old)
        numbers = call.iota(len(memory)).rows(first_new, len(memory))
        spare = call.empty((pool_size,), np.int32)
        call.write(spare.rows(0, len(numbers)), numbers)
        spare_count = len(numbers)
        if old is not None:
            call.write(memory.rows(0, len(old)), old)
            spare_count += self.spare_count
            call.write(spare.rows(len(numbers), spare_count), self._spare.rows(0, self.spare_count))
        self.memory, self._spare, self.spare_count = memory, spare, spare_count

    @property
    def nbytes(self) -> int:
        return self.memory.nbytes + self._spare.nbytes

    def _place(self, call: Call, keys: Array, batch: _Batch) -> bool:
        while True:
            spare = SpareSlabs(self._spare, self.spare_count)
            needed = call.run(kernels.place_in_slabs, self.view(keys), spare, *batch)
            if needed <= self.spare_count:
                self.spare_count -= max(needed, 0)
                return needed != kernels.TOO_MANY_PROBES
            pool_size = len(self._spare)
            self._allocate(call, pool_size + max(needed, pool_size), self.memory)

    def remove(self, call: Call, keys: Array, rows: Array) -> None:
        spare = SpareSlabs(self._spare, self.spare_count)
        self.spare_count += call.run(kernels.remove_rows, self.view(keys), spare, rows, len(rows))

    def copy_memory(self, call: Call) -> None:
        super().copy_memory(call)
        self._spare = call.take(self._spare, copy=True)


def empty_buckets(call: Call, capacity: int, options: Options) -> Buckets:
    count = options.bucket_count(capacity)
    if options.layout == "slab":
        return Slabs(call, count, options)
    return Slots(call, count, options.hash)
