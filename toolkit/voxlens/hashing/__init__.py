"""Hash tables: `HashMap` and `HashSet` for users, and `BlockTable` for voxlens's own objects."""

from voxlens.hashing._blocks import BlockTable
from voxlens.hashing._device_view import DeviceView, get_include
from voxlens.hashing._files import entries_of, store_from
from voxlens.hashing._insertion import Commit, insert
from voxlens.hashing._inspection import HashStats, ProbeStep, hash_keys
from voxlens.hashing._map import HashMap
from voxlens.hashing._options import (
    HASHES,
    LAYOUTS,
    SLAB_ENTRIES,
    Element,
    Options,
    check_key_columns,
)
from voxlens.hashing._set import HashSet, read_only_set
from voxlens.hashing._store import Store
from voxlens.hashing._theory import expected_probes

__all__ = [
    "HASHES",
    "LAYOUTS",
    "SLAB_ENTRIES",
    "BlockTable",
    "Commit",
    "DeviceView",
    "Element",
    "HashMap",
    "HashSet",
    "HashStats",
    "Options",
    "ProbeStep",
    "Store",
    "check_key_columns",
    "entries_of",
    "expected_probes",
    "get_include",
    "hash_keys",
    "insert",
    "read_only_set",
    "store_from",
]
