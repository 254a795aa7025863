"""The two layouts' memory. Buckets lead from a key to its row; the rows are the store's."""

import math

import numpy as np

from voxlens.hashing._options import Options
from voxlens.reduce import Grouping, number_distinct
from voxlens.runtime import Array, Call, kernels
from voxlens.runtime.kernels import HashKind, KeyFormat, Layout, SpareSlabs, TableView

_LARGE_BATCH = 50_000
_Batch = tuple[Array | None, int, bool]  # rows, their count, and whether their keys are new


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
    layout: Layout
    memory: Array
    tombstones = 0

    def __init__(self, count: int, hash: str) -> None:
        self.count, self.hash = count, hash

    @property
    def nbytes(self) -> int:
        return self.memory.nbytes

    def view(self, keys: Array) -> TableView:
        """What kernels look keys up through."""
        return TableView(key_format(keys, self.hash), self.layout, self.memory, self.count, keys)

    def place(self, call: Call, keys: Array, rows: Array | int, *, new_keys: bool) -> None:
        """Enter rows, or the first so many, whose keys are distinct and absent. All, or none."""
        indices, count = (None, rows) if isinstance(rows, int) else (rows, len(rows))
        if count and not self._place(call, keys, (indices, count, new_keys)):
            raise weak_hash_error(self.hash)

    def _place(self, call: Call, keys: Array, batch: _Batch) -> bool:
        raise NotImplementedError

    def remove(self, call: Call, keys: Array, rows: Array) -> None:
        raise NotImplementedError

    def copy_memory(self, call: Call) -> None:
        self.memory = call.take(self.memory, copy=True)


class Slots(Buckets):
    """The linear layout."""

    layout = Layout.LINEAR

    def __init__(self, call: Call, count: int, hash: str) -> None:
        super().__init__(count, hash)
        self.memory = call.fill(call.empty((count,), np.int64), -1)

    def place(self, call: Call, keys: Array, rows: Array | int, *, new_keys: bool) -> None:
        # The kernel gives up only once it has spent its probes, which takes a large batch seconds.
        if new_keys and self.hash == "spatial":
            batch = keys.rows(0, rows) if isinstance(rows, int) else call.gather(keys, rows)
            if (
                len(batch) > _LARGE_BATCH
                and self._least_probes(call, batch) > kernels.MOST_MEAN_PROBES
            ):
                raise weak_hash_error(self.hash)
        super().place(call, keys, rows, new_keys=new_keys)

    def _least_probes(self, call: Call, keys: Array) -> float:
        """On average. Of the keys that share a home, the j-th takes j probes or more."""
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
    _spare: Array  # its first `spare_count` entries number the slabs that no chain uses
    spare_count: int

    def __init__(self, call: Call, count: int, options: Options) -> None:
        super().__init__(count, options.hash)
        # Hardly a chain outgrows its first slab until the load passes 0.6.
        self._allocate(call, math.ceil(count * max(min(options.max_load_factor, 1) - 0.6, 0)))

    def _allocate(self, call: Call, pool_size: int, old: Array | None = None) -> None:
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
