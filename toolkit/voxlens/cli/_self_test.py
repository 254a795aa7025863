"""A small job for each family of kernels, checked against NumPy."""

import numpy as np

import voxlens as vx


def self_test(device: vx.Device) -> None:
    """Raises `DeviceError`, naming the first operation whose answer is wrong."""
    for dtype in (np.float32, np.float64) if device.has_float64 else (np.float32,):
        points = np.random.default_rng(0).uniform(-4, 4, (5000, 3)).astype(dtype)
        for name, is_right in _CHECKS.items():
            if not is_right(points, device):
                raise vx.DeviceError(f"{name} gave a wrong answer in {points.dtype}")


def _voxelize(points: np.ndarray, device: vx.Device) -> bool:
    grid = vx.voxelize(points, 0.7, device=device)
    keys = np.floor(points / points.dtype.type(0.7))
    distinct = len(np.unique(keys, axis=0))
    return len(grid) == distinct and np.array_equal(grid.keys[grid.inverse], keys)


def _hash_set(points: np.ndarray, device: vx.Device) -> bool:
    keys = points.astype(np.int32)
    present = keys[:, 0] > 0
    for layout in ("linear", "slab"):
        table = vx.HashSet(4, np.int32, 3, device, layout=layout)
        table.insert(keys)
        table.erase(keys[~present])
        if not np.array_equal(table.find(keys)[1], present):
            return False
    return True


def _index_add(points: np.ndarray, device: vx.Device) -> bool:
    index, expected = np.arange(len(points)) % 97, np.zeros((97, 3), points.dtype)
    sums = vx.index_add(expected.copy(), index, points, device=device)
    np.add.at(expected, index, points)
    return np.allclose(sums, expected, atol=1e-3)


def _knn(points: np.ndarray, device: vx.Device) -> bool:
    queries = points[:100] + points.dtype.type(0.01)
    squared = np.square(queries[:, None] - points).sum(axis=2)
    nearest = np.argsort(squared, axis=1, kind="stable")[:, :3]
    return np.array_equal(vx.knn(points, queries, 3, device=device)[1], nearest)


_CHECKS = {"voxelize": _voxelize, "HashSet": _hash_set, "index_add": _index_add, "knn": _knn}
