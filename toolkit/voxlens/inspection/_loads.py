"""What a table of given keys costs at a given load."""

import contextlib
import math
import timeit
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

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


class _Shape(NamedTuple):
    size: int
    buckets: int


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


class LoadLimit:
    """Finds how full a table of some keys may be, for a miss to stay within `MOST_PROBES`.

    Each load takes other keys, so a miss need not grow with the load, least of all in a small
    table. The search therefore starts from the table that is shown, and never contradicts that.
    """

    LEAST = 0.05
    MOST_PROBES: ClassVar = {"linear": 3, "slab": 1.5}

    def __init__(self, keys: np.ndarray, layout: str, hash: str, device: Any) -> None:
        self._keys, self._kind, self._layout = keys, (layout, hash, device), layout
        self._slow: dict[_Shape, bool] = {}

    def learn(self, trials: Iterable[LoadTrial]) -> None:
        """Take in tables that have been measured already."""
        for stats in (tried.stats for tried in trials if tried.stats.size == tried.filled):
            self._slow[_Shape(stats.size, stats.bucket_count)] = self._has_slow_misses(stats)

    def fullest(self, shown: HashStats) -> float | None:
        """Return the load in steps of 0.01. It is inf if no load is too full, None if all are."""
        if self._has_slow_misses(shown):
            lower = [load for load in self._shapes if load < round(shown.load_factor, 2)]
            known = [load for load in lower if self._slow.get(self._shapes[load]) is False]
            if not known and (not lower or self._is_slow(lower[0])):
                return None
            start = max(known, default=lower[0])
            return self._last_fast(start, [load for load in lower if load > start])
        start = _rounded_up(shown.load_factor)
        higher = [load for load in self._shapes if load > start]
        fullest = self._last_fast(start, higher)
        return math.inf if fullest == max(higher, default=start) else fullest

    def _last_fast(self, start: float, higher: list[float]) -> float:
        """Go up from a load that is fast, as far as known tables allow, and bisect the rest."""
        low, high = 0, len(higher)
        for position, load in enumerate(higher):
            is_slow = self._slow.get(self._shapes[load])
            if is_slow:
                high = position
                break
            if is_slow is not None:
                low = position + 1
        return [start, *higher][bisect_left(higher, True, low, high, key=self._is_slow)]

    def _is_slow(self, load: float) -> bool:
        shape = self._shapes[load]
        if shape not in self._slow:
            try:
                stats = _filled(self._keys, load, *self._kind)[1].stats()
                self._slow[shape] = self._has_slow_misses(stats)
            except ValueError:  # the hash is too weak for this load
                self._slow[shape] = True
        return self._slow[shape]

    def _has_slow_misses(self, stats: HashStats) -> bool:
        return stats.mean_miss_probes > self.MOST_PROBES[self._layout]

    @cached_property
    def _shapes(self) -> dict[float, _Shape]:
        """The table at each load that the keys can reach. A few keys reach only a few loads."""
        entries = SLAB_ENTRIES if self._layout == "slab" else 1
        shapes = {}
        for hundredths in range(round(100 * self.LEAST), round(100 * LOADS[self._layout][-1]) + 1):
            load, buckets = hundredths / 100, 1
            size = _prefix_length(min(len(self._keys), _MOST_KEYS), load, self._layout)
            while math.floor(buckets * entries * load) < size:
                buckets *= 2
            if _rounded_up(size / (buckets * entries)) == load:
                shapes[load] = _Shape(size, buckets)
        return shapes


def _rounded_up(load: float) -> float:
    return math.ceil(round(100 * load, 6)) / 100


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
