"""Hash tables that can be looked inside."""

from voxlens.hashing._inspection import HashStats, ProbeStep, hash_keys
from voxlens.hashing._map import HashMap
from voxlens.hashing._set import HashSet

__all__ = ["HashMap", "HashSet", "HashStats", "ProbeStep", "hash_keys"]
