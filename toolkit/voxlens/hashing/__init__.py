"""Hash tables: `HashMap` and `HashSet` for users, and `BlockTable` for voxlens's own objects."""

from voxlens.hashing._blocks import BlockTable
from voxlens.hashing._device_view import DeviceView, get_include
from voxlens.hashing._insertion import Commit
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
from voxlens.hashing._set import HashSet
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
    "check_key_columns",
    "expected_probes",
    "get_include",
    "hash_keys",
]
