"""Memory is judged by what the system will really give."""

import numpy as np
import pytest

import voxlens as vx
from voxlens.runtime import _main_memory

MB = 2**20
VERSION_2 = {
    "proc/self/cgroup": "0::/jobs/7\n",
    "sys/fs/cgroup/jobs/7/memory.max": "max\n",
    "sys/fs/cgroup/jobs/memory.max": f"{900 * MB}\n",
    "sys/fs/cgroup/jobs/memory.current": f"{850 * MB}\n",
    "sys/fs/cgroup/jobs/memory.stat": f"inactive_file {30 * MB}\nactive_file {20 * MB}\n",
}
VERSION_1 = {
    "proc/self/cgroup": "5:cpu,cpuacct:/docker/7\n4:memory:/docker/7\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{900 * MB}\n",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": f"{850 * MB}\n",
    "sys/fs/cgroup/memory/memory.stat": f"total_inactive_file {50 * MB}\ntotal_active_file 0\n",
}
BUSY = {"proc/meminfo": "MemTotal:  99999999 kB\nMemAvailable:    102400 kB\n"}


@pytest.fixture(params=[BUSY, VERSION_2, VERSION_1], ids=["busy", "cgroup v2", "cgroup v1"])
def with_100_mb(request, tmp_path, monkeypatch):
    files = {
        "proc/meminfo": "MemAvailable:  99999999 kB\n",
        "proc/self/status": "RssAnon:\t 9000000 kB\n",
        "proc/self/cgroup": "0::/\n",
    }
    for name, text in (files | request.param).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(_main_memory, "ROOT", tmp_path)


def test_blocks_that_are_granted_but_untouched_count_as_taken(with_100_mb):
    assert _main_memory.available_bytes(0) == 100 * MB
    assert _main_memory.available_bytes(9000000 * 1024 + 30 * MB) == 70 * MB


def test_results_that_would_not_fit_are_refused(with_100_mb, device, rng):
    if not device.is_cpu:
        pytest.skip("a GPU refuses for itself")
    vx.empty_cache(device)
    points = rng.random((4000, 3))
    index = vx.NeighborIndex(points, device=device)
    with pytest.raises(MemoryError, match="smaller radius"):
        index.radius(points, 2)
    with pytest.raises(MemoryError, match="available"):
        index.knn(np.zeros((100_000, 3)), 256)
    assert len(index.radius(points, 0.01)[1]) >= len(points)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max", "first", "mode"])
def test_a_sparse_reduction_takes_little_more_than_its_result(device, dtype, reduce):
    vx.empty_cache(device)
    before = vx.memory_stats(device).in_use
    src, index = np.array([4, 9, 4], dtype), [7, 2_000_000, 7]
    out = vx.index_reduce(src, index, reduce=reduce, fill=1, device=device)
    assert vx.memory_stats(device).peak - before < 1.2 * out.nbytes
    assert out[[7, -1]].tolist() == [8 if reduce == "sum" else 4, 9]
    assert np.count_nonzero(out != 1) == 2
