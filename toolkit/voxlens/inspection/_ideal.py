"""The distribution of probe lengths under an ideal hash. `hashing` has only its mean."""

import numpy as np

from voxlens.hashing import SLAB_ENTRIES, HashStats

PROBE_UNITS = {"linear": "slots", "slab": "slabs"}


def layout_of(stats: HashStats) -> str:
    """Tell the layout from the load, which is keys per bucket only in the linear one."""
    return "linear" if round(stats.load_factor * stats.bucket_count) == stats.size else "slab"


def ideal_hit_shares(layout: str, load: float, longest: int) -> np.ndarray:
    """Return the share of the keys that are found at each probe, from 1 to `longest`."""
    if layout == "slab":
        # A chain has an entry j if it is longer than j. That entry is in slab j // SLAB_ENTRIES.
        longer = 1 - np.cumsum(_poisson(load * SLAB_ENTRIES, longest * SLAB_ENTRIES))
        return longer.clip(0).reshape(longest, SLAB_ENTRIES).sum(axis=1) / (load * SLAB_ENTRIES)
    # A key lies where a miss ended when it arrived, so average the misses over the loads so far.
    nodes, weights = np.polynomial.legendre.leggauss(24)
    return weights / 2 @ [_linear_miss_shares(load * (x + 1) / 2, longest) for x in nodes]


def _linear_miss_shares(load: float, longest: int) -> np.ndarray:
    """The length of a cluster, with the empty slot that ends it, has Borel's distribution."""
    n = np.arange(1, longest + 1)
    chances = np.exp((n - 1) * np.log(load * n) - load * n - np.cumsum(np.log(n)))
    return (1 - load) * (1 - np.cumsum(chances) + chances).clip(0)


def _poisson(mean: float, count: int) -> np.ndarray:
    return np.exp(np.cumsum(np.log(np.r_[1, mean / np.arange(1, count)])) - mean)
