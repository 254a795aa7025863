"""A search or a convolution takes memory for its result, not for all the pairs that it looks at."""

import subprocess
import sys

import pytest

pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's /proc")

PRELUDE = """
import os, pathlib, re
os.environ["VOXLENS_DEVICE"] = "host"
import torch
from voxlens.compat import pointops, spconv, torch_cluster

def megabytes(field):
    status = pathlib.Path("/proc/self/status").read_text()
    return int(re.search(field + r":\\s*(\\d+)", status)[1]) / 1000

def print_peak(call, trial, given):
    call(trial)
    pathlib.Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = megabytes("VmRSS")
    call(given)
    print(megabytes("VmHWM") - before)

torch.manual_seed(0)
"""
SEARCHES = """
for dims, count, search in [
    (3, 80_000, lambda x: pointops.ball_query(16, 0.1, 0, x, torch.tensor([len(x)]))),
    (3, 10_000, lambda x: torch_cluster.radius_graph(x, 0.05, max_num_neighbors=10**6)),
    (4, 5_000, lambda x: torch_cluster.radius_graph(x, 0.1, max_num_neighbors=10**6)),
]:
    points = torch.rand(count, dims)
    print_peak(search, points[:100], points)
"""
LAYERS = """
indices = torch.ones(1, 32, 32, 32).nonzero().int()
for layer, dtype in [
    (spconv.SubMConv3d(64, 8, 5), torch.float32),
    (spconv.SubMConv3d(32, 32, 5), torch.float64),
    (spconv.SparseMaxPool3d(5, 1, 2), torch.float32),
]:
    def step(sites):
        features = torch.rand(len(sites), 256 // dtype.itemsize, dtype=dtype, requires_grad=True)
        out = layer.to(dtype)(spconv.SparseConvTensor(features, sites, [32] * 3, 1))
        out.features.sum().backward()

    print_peak(step, indices[:100], indices)
"""


def peaks_of(program):
    printed = subprocess.check_output([sys.executable, "-c", PRELUDE + program], text=True)
    return [float(peak) for peak in printed.split()]


def test_memory_follows_the_result():
    """The results are of 10 MB and less. All the pairs would take over 400 MB each time."""
    peaks = peaks_of(SEARCHES)
    assert len(peaks) == 3
    assert max(peaks) < 80


def test_no_layer_holds_every_voxels_neighbours():
    """Their features would take 1,050 MB each time."""
    peaks = peaks_of(LAYERS)
    assert len(peaks) == 3
    assert max(peaks) < 400, peaks
