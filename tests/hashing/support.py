"""Plain references and small conveniences for the tests of tables and memory."""

import numpy as np

import voxlens as vx
from caching import cached_by_value


def on_host(array):
    return vx.asarray(array, "host", array_type="numpy")


def viewing_type(device):
    """An `array_type` that can view the device's memory."""
    return "numpy" if device.is_cpu else {"cuda": "torch", "sycl": "dpnp"}[device.backend]


def lattice(side, dtype=np.int32):
    axis = np.arange(side, dtype=dtype) - side // 2
    return np.stack(np.meshgrid(axis, axis, axis, indexing="ij"), -1).reshape(-1, 3)


def keys_of(numbers, dtype=np.int32):
    """A different key of three columns for each number."""
    numbers = np.asarray(numbers, np.int64)
    return np.stack([numbers % 101 - 50, numbers // 101 % 103, -(numbers // 10403)], 1).astype(
        dtype
    )


@cached_by_value
def first_appearance(numbers):
    """Each number's rank by first appearance, and a mask of the first appearances."""
    _, firsts, inverse = np.unique(numbers, return_index=True, return_inverse=True)
    mask = np.zeros(len(numbers), bool)
    mask[firsts] = True
    return (np.cumsum(mask) - 1)[firsts][inverse], mask


def colliding(table, count, home=0):
    """One-column keys that share a home bucket."""
    candidates = np.arange(4 * (count + 8) * table.bucket_count())
    homes = vx.hash_keys(candidates, table.hash, device="host") % table.bucket_count()
    return candidates[homes == home][:count]


def contents(table):
    """The entries and the options, read through the rows and again through the buckets."""
    keys, values = table.items()
    values = values if isinstance(values, list) else [] if values is None else [values]
    return {
        "keys": on_host(keys),
        "values": [on_host(array) for array in values],
        "dtypes": [str(on_host(array).dtype) for array in (keys, *values)],
        "rows": on_host(table.active_buf_indices()),
        "found": on_host(table.find(keys)[0]),
        "sizes": (len(table), table.capacity(), table.bucket_count()),
        "options": (table.layout, table.hash, table.max_load_factor, table.auto_rehash),
    }


def snapshot(table):
    """All that a call that raises must leave alone."""
    stats = table.stats()
    states = on_host(table.slot_states())
    return {
        **contents(table),
        "slots": np.flatnonzero(states == 2) if table.layout == "linear" else None,
        "occupied": np.count_nonzero(states == 1),
        "history": (stats.tombstones, stats.rehashes),
        "probes": (stats.hit_probes, stats.miss_probes),
    }
