"""A table as named NumPy arrays: what `save` writes and pickle carries.

`key`, `n_values` and `value_000`, ... are Open3D's arrays. Open3D refuses a file with strings in
it, so the arrays that voxlens adds hold integers:

    voxlens_version  (1,)
    voxlens_options  capacity, layout, hash, the bits of max_load_factor, auto_rehash, and
                     whether the values were given as a sequence
    voxlens_rows     each entry's row, ascending
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from voxlens.hashing._options import (
    DEFAULT_OPTIONS,
    HASHES,
    LAYOUTS,
    MOST_VALUE_ARRAYS,
    Element,
    Options,
)
from voxlens.hashing._store import Store
from voxlens.io import read_arrays, replacing
from voxlens.reduce import number_distinct
from voxlens.runtime import Call, check_format_version, whole_number

VERSION = 1
Entries = Mapping[str, np.ndarray]


def entries_of(call: Call, store: Store, several: bool) -> dict[str, np.ndarray]:
    """A copy of the rows in use. `several` says whether users give the values as a sequence."""
    rows, options = store.active_rows(call), store.options
    settings = [
        store.capacity,
        LAYOUTS.index(options.layout),
        HASHES.index(options.hash),
        np.float64(options.max_load_factor).view(np.int64),
        options.auto_rehash,
        several,
    ]
    return {
        # This comes first, so that a file whose zip directory is cut short is still known to be
        # ours, and is refused. Otherwise it could pass for one of Open3D's.
        "voxlens_version": np.array([VERSION], np.int64),
        "key": call.read(call.gather(store.keys, rows)),
        "n_values": np.array([len(store.values)], np.int64),
        **{f"value_{i:03}": call.read(call.gather(v, rows)) for i, v in enumerate(store.values)},
        "voxlens_options": np.array(settings, np.int64),
        "voxlens_rows": call.read(rows),
    }


def store_from(call: Call, entries: Entries) -> tuple[Store, bool]:
    """Rebuild a store, and say whether users give its values as a sequence.

    The entries may come from a damaged file, so everything in them is checked.
    """
    ours = any(name.startswith("voxlens_") for name in entries)
    if ours:
        version = whole_number(_integers(entries, "voxlens_version", 1)[0], "its format version", 1)
        check_format_version(version, VERSION, "it")
    count = whole_number(_integers(entries, "n_values", 1)[0], "n_values", 0, MOST_VALUE_ARRAYS)
    arrays = [_entry(entries, name) for name in ("key", *(f"value_{i:03}" for i in range(count)))]
    size = len(arrays[0])
    if any(len(array) != size for array in arrays):
        raise ValueError(f"its arrays have different lengths: {[len(a) for a in arrays]}")
    capacity, options, several = size, DEFAULT_OPTIONS, False
    rows = np.arange(size, dtype=np.int32)
    if ours:
        capacity, options, several = _settings(entries, size)
        rows = _integers(entries, "voxlens_rows", size)
        if size and (rows[0] < 0 or rows[-1] >= capacity or (rows[1:] <= rows[:-1]).any()):
            raise ValueError(f"its rows do not ascend within its capacity, {capacity}")

    key = Element.checked_key(arrays[0].dtype, arrays[0].shape[1:], options.hash)
    values = [Element.checked(array.dtype, array.shape[1:], "value") for array in arrays[1:]]
    store = Store.empty(call, options, capacity, key, values)
    store.next_row = int(rows[-1]) + 1 if size else 0
    placed = call.constant(rows, np.int32)
    for array, target in zip(arrays, (store.keys, *store.values), strict=True):
        source = call.constant(array, target.dtype)
        if target is store.keys and len(number_distinct(call, source)[1]) < size:
            raise ValueError("it holds a key twice")
        if size < store.next_row:
            call.fill(target.rows(0, store.next_row), 0)
        call.copy_rows(target, placed, source, None)
    store.buckets.place(call, store.keys, placed, new_keys=not ours)
    unused = call.copy_rows(
        call.fill(call.empty((store.next_row,), bool), True), placed, None, None
    )
    store.free = call.take(call.positions(unused), copy=True)
    return store, count > 1 or (several and count == 1)


def _settings(entries: Entries, size: int) -> tuple[int, Options, bool]:
    capacity, layout, hash, load, auto_rehash, several = _integers(entries, "voxlens_options", 6)
    options = Options.checked(
        LAYOUTS[whole_number(layout, "its layout", 0, len(LAYOUTS) - 1)],
        HASHES[whole_number(hash, "its hash", 0, len(HASHES) - 1)],
        np.int64(load).view(np.float64),
        auto_rehash,
    )
    return whole_number(capacity, "its capacity", size), options, bool(several)


def _entry(entries: Entries, name: str) -> np.ndarray:
    if name not in entries or entries[name].ndim == 0:
        raise ValueError(f"it has no array {name!r}")
    return entries[name]


def _integers(entries: Entries, name: str, count: int) -> np.ndarray:
    array = _entry(entries, name)
    if array.dtype.kind not in "iu" or array.shape != (count,):
        raise ValueError(f"{name!r} is {array.dtype}{list(array.shape)}; expected {count} integers")
    return array


def _npz_path(path: Path) -> Path:
    """Add the extension where it is missing, as Open3D and NumPy do."""
    return path if path.suffix.lower() == ".npz" else Path(f"{path}.npz")


def write_entries(path: Path, entries: Entries) -> None:
    with replacing(_npz_path(path)) as stream:
        np.savez(stream, **entries)  # type: ignore[arg-type]


def read_entries(path: Path) -> dict[str, np.ndarray]:
    return read_arrays(path if path.is_file() else _npz_path(path))
