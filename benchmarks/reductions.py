"""Reductions beside PyTorch and NumPy."""

import numpy as np
import torch

import voxlens as vx
from benchmarks.harness import Peer, compare

ROWS, SIZE = 1_000_000, 100_000


def measure(work: str, index: np.ndarray, columns: int, device: str | None) -> None:
    shape = (columns,) if columns > 1 else ()  # PyTorch's quickest form of one column
    # Small whole numbers add exactly in any order, so the answers can be compared exactly.
    src = np.random.default_rng(1).integers(-3, 4, (ROWS, *shape)).astype(np.float32)
    ours, theirs = np.zeros((SIZE, *shape), np.float32), torch.zeros((SIZE, *shape))
    tensors = torch.from_numpy(index), torch.from_numpy(src)
    peers = {"PyTorch": Peer(lambda: theirs.index_add_(0, *tensors), np.array_equal)}
    if columns == 1:
        plain = ours.copy()
        peers["NumPy"] = Peer(lambda: (np.add.at(plain, index, src), plain)[1], np.array_equal)
    compare(work, lambda: vx.index_add(ours, index, src, device=device), peers, rounds=15)


def measure_segments() -> None:
    src, splits = torch.rand(ROWS, 32), torch.arange(0, ROWS + 1, 10)
    peer = Peer(lambda: torch.segment_reduce(src, "max", offsets=splits), torch.equal)
    # voxlens.torch takes no device: for tensors in main memory it uses the default one.
    work = f"segment_reduce max, 1M x 32 in tens, on {vx.devices()[0]}"
    compare(work, lambda: vx.torch.segment_reduce(src, splits, "max"), {"PyTorch": peer})


def run(device: str | None) -> None:
    shuffled = np.random.default_rng(0).integers(0, SIZE, ROWS)
    for name, index in ("into 100k", shuffled), ("all into one", np.full(ROWS, 7)):
        for columns in 32, 3, 1:
            measure(f"index_add, 1M x {columns} float32 {name}", index, columns, device)
    measure_segments()
    wide = torch.rand(ROWS, 32)
    compare("the limit for 32 columns: only reading them, by PyTorch", wide.sum, {})
