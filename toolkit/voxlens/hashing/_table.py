"""What HashMap and HashSet share. A method checks, locks, and hands the work to the store."""

import threading
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Self

import numpy as np

from voxlens.hashing import _files, _inspection, _open3d
from voxlens.hashing._arguments import (
    ReservedResult,
    describe_key,
    describe_keys,
    describe_mask,
    describe_selection,
    take_elements,
    take_selection,
)
from voxlens.hashing._device_view import DeviceView, device_view
from voxlens.hashing._insertion import insert
from voxlens.hashing._inspection import HashStats, ProbeStep
from voxlens.hashing._options import Element, Options
from voxlens.hashing._store import Store
from voxlens.runtime import (
    NUMPY,
    Array,
    ArrayLibrary,
    Call,
    DeviceError,
    as_path,
    call_for,
    call_for_pickle,
    call_moved_to,
    choose_device,
    interruptible,
    library_of,
    new_lock,
    opaque_to_pytorch,
    require,
    usable,
    whole_change,
    whole_number,
)


@opaque_to_pytorch
class Table:
    """The base of `HashMap` and `HashSet`."""

    _has_values: ClassVar[bool]
    _store: Store
    _library: ArrayLibrary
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
        self._adopt(Store.empty(call, options, capacity, key, values), call.library)

    def _adopt(
        self, store: Store, library: ArrayLibrary, several: bool = False, read_only: bool = False
    ) -> Self:
        """Initialise the table around a store that exists already."""
        self._store, self._library, self._several = store, library, several
        self._read_only, self._lock = read_only, new_lock()
        return self

    def _call(self, *arrays: Array) -> Call:
        device = self._store.device
        if usable(device) is not device and self._library.home is not None:
            self._library = NUMPY  # a forked child can make no dpnp array
        call = Call.on(device, *arrays, library=arrays[0].library if arrays else self._library)
        call.wait_for(self._library)  # the user may have queued writes to a `value_tensor()`
        return call

    def _changing(self) -> AbstractContextManager:
        if self._read_only:
            raise ValueError(
                "a grid's or a map's table cannot be changed: change its clone() instead"
            )
        return whole_change(self._lock)

    def __len__(self) -> int:
        return self.size()

    def __repr__(self) -> str:
        store = self._store
        return (
            f"{type(self).__name__}({len(self):,} of {store.capacity:,} keys, "
            f"{store.keys.dtype}{list(store.keys.shape[1:])}, {self.layout}, {self.hash} hash)"
        )

    def __contains__(self, key: Any) -> bool:
        given = describe_key(key, self._store)
        with self._lock:
            call, store = self._call(given), self._store
            try:
                taken = take_elements(call, given, store.keys, "keys")
            except ValueError:
                return False  # beyond the range of the keys' dtype
            found = call.empty((1,), bool)
            store.find(call, taken, call.empty((1,), np.int32), found)
        return bool(call.read(found)[0])

    __iter__ = None  # `items()` lists the entries

    @property
    def device(self) -> Any:
        """Where the table lives: a `vx.Device`, or Open3D's where `array_type` is `"open3d"`."""
        device = self._store.device
        if self._library.name != "open3d":
            return device
        # Open3D programs make their tensors with `device=table.device`.
        name = "CPU:0" if device.is_cpu else device.name.replace(":gpu", "").upper()
        return require("open3d", "open3d").core.Device(name)

    @property
    def is_cpu(self) -> bool:
        """Whether it lives on `host` or `sycl:cpu`."""
        return self._store.device.is_cpu

    @property
    def is_cuda(self) -> bool:
        """Whether it lives on an NVIDIA GPU."""
        return self._store.device.backend == "cuda"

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
            return self._store.load_factor()

    def _insert(self, keys: Array, values: list[Array]) -> tuple[Any, Any]:
        with self._changing():
            call, store = self._call(keys, *values), self._store
            sources: list[Array | None] = [None] * len(store.values)
            for i, given in enumerate(values):
                source = take_elements(call, given, store.values[i], "values")
                # A view of the table's own values would be overwritten as it is read.
                sources[i] = call.take(source, copy=source.overlaps(store.values[i]))
            rows, new = ReservedResult(call, keys, np.int32), ReservedResult(call, keys, bool)
            taken = take_elements(call, keys, store.keys, "keys")
            self._store = insert(call, store, taken, sources, rows.array, new.array)
        return rows.give(), new.give()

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
        """Remove keys. Returns a mask, true at the first occurrence of each that was present."""
        given = describe_keys(keys, self._store)
        with self._changing():
            call, store = self._call(given), self._store
            erased = ReservedResult(call, given, bool)
            store.erase(call, take_elements(call, given, store.keys, "keys"), erased.array)
        return erased.give()

    def items(self, rows: Any = None, mask: Any = None) -> tuple[Any, Any]:
        """Copy out entries.

        Args:
            rows: integers. By default all the rows in use, ascending.
            mask: a boolean for each of those. Rows where it is false are skipped.

        Returns:
            `(keys, values)`. `values` is a list where the table has a sequence of them, and None
            for a set.

        Raises:
            IndexError: a row is not in use.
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
        """int32: the rows in use, ascending."""
        with self._lock:
            call = self._call()
            return call.give(self._store.active_rows(call))

    def key_tensor(self) -> Any:
        """A copy of the keys, by row: `capacity()` of them, whether in use or not."""
        with self._lock:
            call = self._call()
            self._store.zero_unused_rows(call)
            return call.export(self._store.keys)

    def device_view(self) -> DeviceView:
        """A `DeviceView`, from which a kernel of one's own builds `voxlens::Lookup`.

        All work on the table is complete when this returns, so any queue or stream of its device
        may use it.
        """
        with self._lock:
            self._call().wait_for_device()
            return device_view(self._store)

    def reserve(self, n: int | None = None, *, capacity: int | None = None) -> None:
        """Make room for `n` keys (Open3D calls it `capacity`). A table never shrinks."""
        wanted = whole_number(capacity if n is None else n, "n")
        with self._changing(), interruptible():
            if wanted > self._store.capacity:
                self._store = self._store.rehashed(self._call(), wanted, self._store.options)

    def rehash(self, *, max_load_factor: float | None = None) -> None:
        """Rebuild the buckets, which drops tombstones. Rows stay as they are.

        Args:
            max_load_factor: a new one for the table. By default it keeps its own.
        """
        with self._changing(), interruptible():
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
        """`HashStats`: the table's state and its probe lengths, measured on the real slots."""
        with self._lock:
            return _inspection.stats(self._call(), self._store)

    def probe_lengths(self, keys: Any) -> Any:
        """(n,) int32: the probes that finding each key takes, or finding it absent."""
        given = describe_keys(keys, self._store)
        with self._lock:
            call, store = self._call(given), self._store
            taken = take_elements(call, given, store.keys, "keys")
            out = call.result((len(given),), np.int32)
            return call.give(_inspection.probe_lengths(call, store, taken, out))

    def trace(self, key: Any) -> list[ProbeStep]:
        """The search for one `key`, present or absent, as a list with a `ProbeStep` a probe."""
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
        """int32 for each bucket: the keys whose home it is."""
        with self._lock:
            call = self._call()
            return call.give(_inspection.bucket_sizes(call, self._store))

    def clone(self) -> Self:
        """A copy that can be changed, slot for slot the same."""
        return self.to(usable(self._store.device), copy=True)

    def __copy__(self) -> Self:
        return self.clone()

    def __deepcopy__(self, memo: Any) -> Self:
        return self.clone()

    def to(self, device: Any, copy: bool = False) -> Self:
        """The table on `device`: itself if it is there already, unless `copy`."""
        target, here = choose_device(device), self._store.device
        if target == here and target.queue == here.queue and not copy:
            return self
        call = call_moved_to(target, self._library.name)
        with self._lock:
            call.wait_for(self._library)
            return object.__new__(type(self))._adopt(
                self._store.cloned(call), call.library, self._several
            )

    def cpu(self) -> Self:
        """The table on a CPU device: itself if it is on one already."""
        return self if self.is_cpu else self.to("cpu")

    def cuda(self, device_id: int = 0) -> Self:
        """The table on NVIDIA GPU number `device_id`: itself if it is there already."""
        return self.to(f"cuda:{device_id}")

    def _entries(self) -> dict[str, np.ndarray]:
        with self._lock:
            return _files.entries_of(self._call(), self._store, self._several)

    @classmethod
    def _from_entries(cls, call: Call, entries: _files.Entries) -> Self:
        store, several = _files.store_from(call, entries)
        if bool(store.values) != cls._has_values:
            held = "HashMap" if store.values else "HashSet"
            raise ValueError(f"it holds a {held}; use {held}.load")
        return object.__new__(cls)._adopt(store, call.library, several)

    def save(self, path: Any = None, *, file_name: Any = None) -> None:
        """Write Open3D's `.npz`, with our options and rows beside. It appears whole or not at all.

        Open3D reads it, unless it is empty, or has float16 or complex values or over 6 key columns.

        Args:
            path: the file (Open3D's `file_name`), which is replaced. `.npz` is added if missing.
        """
        path = as_path(file_name if path is None else path)
        _files.write_entries(path, self._entries())

    @classmethod
    def load(
        cls,
        path: Any = None,
        device: Any = None,
        *,
        array_type: str | None = None,
        file_name: Any = None,
    ) -> Self:
        """The table that `save` or Open3D wrote. Nothing in the file is ever unpickled.

        Args:
            path: the file (Open3D's `file_name`).
            array_type: as in the constructor.

        Raises:
            ValueError: the file is damaged or of a newer format, or holds a set in place of a map,
                or the reverse.
        """
        path = as_path(file_name if path is None else path)
        call = call_for(device, array_type)
        try:
            return cls._from_entries(call, _files.read_entries(path))
        except DeviceError:
            raise
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path} cannot be read as a {cls.__name__}: {error}") from None

    def __getstate__(self) -> dict[str, Any]:
        return {
            "entries": self._entries(),
            "device": self._store.device.name,
            "array_type": self._library.name,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        call = call_for_pickle(state, "table")
        table = self._from_entries(call, state["entries"])
        self._adopt(table._store, call.library, table._several)

    @classmethod
    def from_open3d(cls, table: Any, **options: Any) -> Self:
        """A table with a copy of an Open3D table's entries, though not in the same rows.

        Args:
            table: Open3D's class of the same name.
            options: the constructor's keywords.
        """
        arguments, keys, values = _open3d.contents(table, cls._has_values)
        copy = cls(*arguments, **options)
        copy._insert(keys, values)
        return copy

    def to_open3d(self) -> Any:
        """A copy of the entries, in Open3D's table of the same name, on the CPU.

        Raises:
            ValueError: the keys have over 6 columns.
            TypeError: the values are float16 or complex.
        """
        with self._lock:
            return _open3d.table_of(self._call(), self._store)
