"""Searches and clusters beside jz-tree, which needs JAX: `pip install 'jztree[cuda13]'`."""

import os

import numpy as np
import torch

import voxlens as vx
from benchmarks.gpu import compare
from benchmarks.harness import Peer, report
from benchmarks.scans import centred, tiled

# JAX would otherwise take three quarters of the GPU's memory when it starts.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
from jztree.fof import fof_labels
from jztree.knn import knn

RADIUS = 0.15


def same_distances(ours: tuple, theirs: tuple) -> bool:
    """jz-tree breaks ties in its own way, so its indices may differ."""
    return torch.allclose(ours[0], torch.from_dlpack(theirs[0]), rtol=1e-5, atol=1e-7)


def measure_knn(name: str, points: np.ndarray) -> None:
    ours, theirs = torch.from_numpy(points).cuda(), jax.device_put(points)
    peer = Peer(lambda: jax.block_until_ready(knn.jit(theirs, 16)), same_distances)
    compare(f"16-NN of {name}", lambda: vx.knn(ours, ours, 16), {"jz-tree": peer})


def measure_clusters(points: np.ndarray) -> None:
    """Friends-of-friends is `cluster` with min_points=1.

    jz-tree is timed as it is quickest, with its labels left in its own order of the points.
    """
    ours, theirs = torch.from_numpy(points).cuda(), jax.device_put(points)

    def same_groups(labels: torch.Tensor, result: tuple) -> bool:
        reordered, groups = map(torch.from_dlpack, result)
        labels = labels[vx.knn(ours, reordered, 1)[1][:, 0]]
        pairs = len(torch.unique(labels.long() << 32 | groups))
        # A fused multiply-add rounds a few distances of just 0.15 the other way.
        return pairs <= 1.001 * min(len(torch.unique(labels)), len(torch.unique(groups)))

    def friends() -> tuple:
        return jax.block_until_ready(fof_labels.jit(theirs, RADIUS))

    peers = {"jz-tree": Peer(friends, same_groups)}
    compare("clusters of the big scan", lambda: vx.cluster(ours, RADIUS), peers)
    compare("the same with min_points=10", lambda: vx.cluster(ours, RADIUS, 10), {})


def run(device: str | None) -> None:
    torch.cuda.set_device(device or "cuda:0")
    report("GPU", torch.cuda.get_device_name())
    big = tiled(centred(), 5, 4)
    measure_knn("the big scan", big)
    measure_knn("10M uniform points", np.random.default_rng(0).random((10**7, 3), np.float32))
    measure_clusters(big)
