"""Measured probes against an ideal hash's, within 5%."""

import numpy as np
import pytest

import voxlens as vx
from hashing.support import lattice

BUCKETS = 2**20
MOST = int(0.8 * BUCKETS)


@pytest.fixture(scope="module", params=["lattice", "multiples", "lattice of multiples", "scan"])
def keys(request, scan_points):
    if request.param == "multiples":
        return np.arange(MOST, dtype=np.int32)[:, None] * 1024
    if request.param != "scan":
        return lattice(95) * (1 if request.param == "lattice" else 1024)
    # The scan has too few voxels for this table, so five copies stand side by side.
    voxels = vx.voxelize(scan_points("lone_star.laz"), 0.1).keys
    step = np.array([np.ptp(voxels[:, 0]) + 1, 0, 0])
    return np.concatenate([voxels + copy * step for copy in range(5)]).astype(np.int32)


def test_linear_probing(device, keys):
    table = vx.HashSet(MOST, np.int32, keys.shape[1], device, max_load_factor=0.8)
    assert table.bucket_count() == BUCKETS
    for load in (0.5, 0.8):
        table.insert(keys[len(table) : int(load * BUCKETS)])
        stats = table.stats()
        assert stats.mean_hit_probes == pytest.approx((1 + 1 / (1 - load)) / 2, rel=0.05)
        assert stats.mean_miss_probes == pytest.approx((1 + 1 / (1 - load) ** 2) / 2, rel=0.05)


@pytest.mark.parametrize("load", [0.8, 4])
def test_slabs(device, keys, load):
    count = int(load * 24 * 2048)
    table = vx.HashSet(count, np.int32, keys.shape[1], device, layout="slab", max_load_factor=load)
    table.insert(keys[:count])
    stats = table.stats()
    assert stats.mean_hit_probes == pytest.approx(stats.expected_hit_probes, rel=0.02)
    assert stats.mean_miss_probes == pytest.approx(stats.expected_miss_probes, rel=0.02)
