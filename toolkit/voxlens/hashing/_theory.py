"""The probes that an ideal hash takes."""

import numpy as np

from voxlens.hashing._options import SLAB_ENTRIES


def expected_probes(
    layout: str, load: float, occupancy: float | None = None
) -> tuple[float, float]:
    """The mean probes of a search that finds its key, and of one that does not.

    A miss also walks over tombstones, so it depends on `occupancy`, the load with those counted.
    """
    if layout == "linear":
        full = load if occupancy is None else occupancy
        return (1 + 1 / (1 - load)) / 2, (1 + 1 / (1 - full) ** 2) / 2  # Knuth, 1963
    mean = load * SLAB_ENTRIES
    if mean == 0:
        return 1.0, 1.0
    # Chain sizes are Poisson. The chain's j-th entry, from 0, lies in slab j // 24 + 1.
    sizes = np.arange(1, int(2 * mean) + 100)
    chances = np.exp(np.cumsum(np.log(mean / sizes)) - mean)
    slabs = (sizes - 1) // SLAB_ENTRIES + 1
    return float(chances @ np.cumsum(slabs) / mean), float(1 + chances @ (slabs - 1))
