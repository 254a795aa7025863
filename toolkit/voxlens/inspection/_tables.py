"""A copy of a user's hash table, for the inspectors to read."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from voxlens.hashing import HashMap, HashSet, HashStats, ProbeStep
from voxlens.inspection._summaries import top_rows
from voxlens.mapping import VoxelMap
from voxlens.runtime import choose_device, describe_integers, library_of, to_numpy
from voxlens.volume import TSDFVolume
from voxlens.voxels import VoxelGrid


class TableSnapshot:
    """A table that no longer changes, made from a table, from what has one, or from keys.

    Attributes:
        name: what a page calls it.
        note: how it differs from what the user gave.
        is_users: it is a copy of a table that the user can rehash.
        made_by: the call that takes its `hash=`, if that is no table's constructor.
    """

    def __init__(self, source: Any, device: Any = None) -> None:
        self.name, self.note, self.is_users, self.made_by = "your table", "", False, ""
        self.table: HashMap | HashSet
        if isinstance(source, VoxelGrid):
            self.table, self.name = source.table, "the grid's table"  # a grid never changes
            self.made_by = "voxelize"
        elif isinstance(source, VoxelMap):
            self.table, self.name = source.table, "the map's table"  # this is a copy
        elif isinstance(source, TSDFVolume):
            self.table, self.name = source.table, "the volume's table"  # and so is this
        elif isinstance(source, HashMap | HashSet):
            self.table, self.is_users = source.clone(), not source._read_only
            if not self.is_users:  # of what has such a table, only a grid takes a hash
                self.made_by = "voxelize"
        elif library_of(source) == "open3d" and hasattr(source, "active_buf_indices"):
            kind = HashMap if hasattr(source, "value_tensors") else HashSet
            self.table = kind.from_open3d(source, hash="open3d", device=device)
            self.name, self.made_by = "the rebuild", f"vx.{kind.__name__}.from_open3d"
            self.note = (
                "Open3D does not show its slots, so this is a rebuild of its table: "
                "the same keys and capacity in a voxlens table with the open3d hash."
            )
        else:
            self.table, self.name = _table_of(source, device), "a table of all the keys"
        if device is not None:
            self.table = self.table.to(device)
        self.device = choose_device(device or self.table.device)  # also takes Open3D's devices
        self._rehashed: dict[float | None, HashStats] = {}

    @cached_property
    def stats(self) -> HashStats:
        return self.table.stats()

    @cached_property
    def keys(self) -> np.ndarray:
        """The keys in the order of their rows, each in the table's key shape."""
        rows = to_numpy(self.table.active_buf_indices(), "rows")
        return to_numpy(self.table.key_tensor(), "keys")[rows]

    @property
    def columns(self) -> int:
        return math.prod(self.keys.shape[1:])

    @cached_property
    def probe_lengths(self) -> np.ndarray:
        return self.table.probe_lengths(self.keys)

    @cached_property
    def slot_states(self) -> np.ndarray:
        return to_numpy(self.table.slot_states(), "states")

    @cached_property
    def slowest(self) -> list[tuple[tuple[int, ...], int]]:
        """The five slowest keys with their probe lengths, slowest first."""
        rows = top_rows(self.probe_lengths, 5)
        return [(self.key(row), int(self.probe_lengths[row])) for row in rows]

    def rehashed(self, max_load_factor: float | None = None) -> HashStats:
        """Return the stats that the table would have after `rehash`."""
        if max_load_factor not in self._rehashed:
            copy = self.table.clone()
            copy.rehash(max_load_factor=max_load_factor)
            self._rehashed[max_load_factor] = copy.stats()
        return self._rehashed[max_load_factor]

    @cached_property
    def with_default_hash(self) -> HashStats:
        """The stats of a table that has the same keys and buckets, and the default hash."""
        keys, table = self.keys, self.table
        options: dict[str, Any] = {"layout": table.layout, "max_load_factor": table.max_load_factor}
        other = HashSet(table.capacity(), keys.dtype, keys.shape[1:], self.device, **options)
        other.insert(keys)
        return other.stats()

    def key(self, row: int) -> tuple[int, ...]:
        return tuple(self.keys[row].ravel().tolist())

    def absent_key(self, near: tuple[int, ...]) -> tuple[int, ...] | None:
        """Return a missing key that differs from `near` in its last column, if there is one."""
        count = min(len(self.keys) + 1, 2**16)
        tried = np.tile(np.array(near, self.keys.dtype), (count, 1))
        tried[:, -1] += np.arange(1, count + 1).astype(self.keys.dtype)
        absent = tried[~self.table.find(tried.reshape(count, *self.keys.shape[1:]))[1]]
        return tuple(absent[0].tolist()) if len(absent) else None

    def cluster_length(self, trace: list[ProbeStep]) -> int:
        """Count the used slots in the unbroken run where a search starts, in the linear layout."""
        used = self.slot_states != 0
        onward = np.roll(used, -trace[0].slot)
        return int(onward.argmin() + onward[::-1].argmin()) if onward[0] else 0


def _table_of(keys: Any, device: Any) -> HashSet:
    given = describe_integers(keys, "table_grid_or_keys")
    if len(given.shape) not in (1, 2):
        raise ValueError(
            f"table_grid_or_keys has shape {given.shape}; "
            "expected a table, a grid, a map, a volume, or keys of shape (n,) or (n, columns)"
        )
    keys = to_numpy(keys, "keys")
    dtype = keys.dtype if keys.dtype.char in "hil" else np.dtype(np.int64)
    shape = keys.shape[1:] or 1
    distinct = HashSet(0, dtype, shape, device)
    distinct.insert(keys.astype(dtype) if not keys.size else keys)
    # Fill a second table, sized for the distinct keys, so that repeats do not lower the load.
    table = HashSet(len(distinct), dtype, shape, device)
    table.insert(distinct.items()[0])
    return table
