"""What a table of given keys costs at a given load."""

import contextlib
import math
import timeit
from bisect import bisect_left
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from voxlens.hashing import SLAB_ENTRIES, HashSet, HashStats
from voxlens.inspection._summaries import Progress

LOADS = {
    "linear": (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95),
    "slab": (0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0),
}
_MOST_KEYS = 100_000
_TIMED = 40_000  # lookups


class LoadTrial(NamedTuple):
    """The measurements of one private table. `rehashed` has them without its tombstones."""

    stats: HashStats
    filled: int
    lookups_per_second: list[float]
    rehashed: HashStats | None


def measure_load(
    keys: np.ndarray, load: float, layout: str, hash: str, device: Any, erased: float = 0
) -> LoadTrial:
    """Fill a table to `load` with a prefix of distinct keys, then erase a share of them."""
    keys, table = _filled(keys, load, layout, hash, device)
    random, gone = np.random.default_rng(0), int(erased * len(keys))
    kept = np.ones(len(keys), bool)
    kept[random.choice(len(keys), gone, replace=False)] = False
    table.erase(keys[~kept])
    # The number of lookups is the same at every load, so that a call's overhead is too.
    asked = keys[random.choice(np.flatnonzero(kept), _TIMED if len(keys) else 0)]
    stats, speed = table.stats(), _lookups_per_second(table, asked)
    if not stats.tombstones:
        return LoadTrial(stats, len(keys), speed, None)
    table.rehash()
    return LoadTrial(stats, len(keys), speed, table.stats())


def measure_loads(
    keys: np.ndarray, layout: str, hash: str, device: Any, erased: float, progress: Progress
) -> list[LoadTrial]:
    """Measure each load that the keys can reach, unless the hash is too weak for that load."""
    trials: dict[float, LoadTrial] = {}
    for done, load in enumerate(LOADS[layout]):
        progress(done, len(LOADS[layout]))
        with contextlib.suppress(ValueError):
            tried = measure_load(keys, load, layout, hash, device, erased)
            if tried.filled:
                trials[tried.stats.occupancy] = tried
    return [trials[load] for load in sorted(trials)]


def fullest_load(
    keys: np.ndarray, layout: str, hash: str, device: Any, trials: list[LoadTrial], miss: float
) -> float | None:
    """Return the greatest load, in steps of 0.01, at which a miss is within `miss` probes."""

    def is_too_slow(hundredths: int) -> bool:
        with contextlib.suppress(ValueError):
            table = _filled(keys, hundredths / 100, layout, hash, device)[1]
            return table.stats().mean_miss_probes > miss
        return True

    loads = [round(100 * tried.stats.load_factor) for tried in trials]
    cheap = len(list(takewhile(lambda tried: tried.stats.mean_miss_probes <= miss, trials)))
    if not cheap:
        return None
    between = range(loads[cheap - 1] + 1, loads[cheap] if cheap < len(loads) else 0)
    return (loads[cheap - 1] + bisect_left(between, True, key=is_too_slow)) / 100


def _filled(
    keys: np.ndarray, load: float, layout: str, hash: str, device: Any
) -> tuple[np.ndarray, HashSet]:
    keys = keys[: _prefix_length(min(len(keys), _MOST_KEYS), load, layout)]
    options: dict[str, Any] = {"layout": layout, "hash": hash, "max_load_factor": load}
    table = HashSet(len(keys), keys.dtype, keys.shape[1:], device, auto_rehash=False, **options)
    table.insert(keys)
    return keys, table


def _prefix_length(available: int, load: float, layout: str) -> int:
    """Return the most keys that fill a table to this load. Its buckets are a power of two."""
    per_bucket = load * (SLAB_ENTRIES if layout == "slab" else 1)
    buckets = 1
    while math.floor(2 * buckets * per_bucket) <= available:
        buckets *= 2
    return min(math.floor(buckets * per_bucket), available)


def _lookups_per_second(table: HashSet, keys: np.ndarray) -> list[float]:
    table.find(keys)  # the first call also pays for cold caches
    return [
        len(keys) / spent for spent in timeit.repeat(lambda: table.find(keys), repeat=3, number=1)
    ]
