"""A search takes memory for its result, not for all the pairs that it looks at."""

import subprocess
import sys

import pytest

pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's /proc")

PROGRAM = """
import os, pathlib, re
os.environ["VOXLENS_DEVICE"] = "host"
import torch
from voxlens.compat import pointops, torch_cluster

def megabytes(field):
    status = pathlib.Path("/proc/self/status").read_text()
    return int(re.search(field + r":\\s*(\\d+)", status)[1]) / 1000

torch.manual_seed(0)
for dims, count, search in [
    (3, 80_000, lambda x: pointops.ball_query(16, 0.1, 0, x, torch.tensor([len(x)]))),
    (3, 10_000, lambda x: torch_cluster.radius_graph(x, 0.05, max_num_neighbors=10**6)),
    (4, 5_000, lambda x: torch_cluster.radius_graph(x, 0.1, max_num_neighbors=10**6)),
]:
    points = torch.rand(count, dims)
    search(points[:100])
    pathlib.Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = megabytes("VmRSS")
    search(points)
    print(megabytes("VmHWM") - before)
"""


def test_memory_follows_the_result():
    """The results are of 10 MB and less. All the pairs would take over 400 MB each time."""
    peaks = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split()
    assert len(peaks) == 3
    assert max(map(float, peaks)) < 80
