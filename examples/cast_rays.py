"""Builds cast_rays.cpp, casts rays through the sample scan's voxels, and checks them against NumPy.

Usage: python cast_rays.py [DEVICE]. The device's compiler has to be on PATH.
"""

import ctypes
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import voxlens as vx

COMPILERS = {
    "sycl": "icpx -fsycl -fp-model=precise -foffload-fp32-prec-div -fPIC",
    "cuda": "nvcc -x cu -arch=native -Xcompiler=-fPIC",
    "host": "g++ -fPIC",
}


def build(backend: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "cast_rays.so"), Path(__file__).with_suffix(".cpp")
        options = ["-std=c++17", "-O2", "-shared", "-I", vx.get_include(), "-o", str(library)]
        subprocess.run([*COMPILERS[backend].split(), *options, str(source)], check=True)
        return ctypes.CDLL(str(library))


def cast(library: ctypes.CDLL, table: vx.HashSet, lines: np.ndarray, steps: int) -> np.ndarray:
    """For each ray, the row of the first voxel that it meets within `steps` voxels, or -1."""
    device, hits = table.device, np.empty(len(lines), np.int32)
    arrays = [vx.asarray(array, device) if device.queue else array for array in (lines, hits)]
    if device.backend == "cuda":
        import cupy

        arrays = [cupy.asarray(array) for array in arrays]
    library.cast_rays(
        ctypes.c_void_p(device.queue.addressof_ref() if device.queue else None),
        ctypes.byref(table.device_view()),
        address(arrays[0]),
        ctypes.c_int64(len(lines)),
        steps,
        address(arrays[1]),
    )
    if device.backend == "host":
        return hits
    return arrays[1].asnumpy() if device.queue else arrays[1].get()


def address(array: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def cast_with_numpy(keys: np.ndarray, lines: np.ndarray, steps: int) -> np.ndarray:
    rows = {tuple(key): row for row, key in enumerate(keys.tolist())}
    start, direction = lines[:, :3], lines[:, 3:]
    voxels, hits, every = np.floor(start), np.full(len(lines), -1), np.arange(len(lines))
    for _ in range(steps):
        here = [rows.get(tuple(voxel), -1) for voxel in voxels.astype(int).tolist()]
        hits = np.where(hits < 0, here, hits)
        axis = ((voxels + (direction > 0) - start) / direction).argmin(axis=1)
        voxels[every, axis] += np.sign(direction[every, axis])
    return hits


def main(device: str | None = None) -> None:
    points, size = vx.sample_scan().points, 0.05
    rng = np.random.default_rng(0)
    eyes = rng.normal(0, 2, (2000, 3))
    aims = points[rng.integers(len(points), size=len(eyes))] / size + rng.normal(0, 8, eyes.shape)
    lines = np.hstack([eyes, aims - eyes]).astype(np.float32)
    grids = [vx.voxelize(points, size, layout=how, device=device) for how in ("linear", "slab")]
    library, expected = build(grids[0].device.backend), cast_with_numpy(grids[0].keys, lines, 200)
    for grid in grids:
        hits = cast(library, grid.table, lines, 200)
        np.testing.assert_array_equal(hits, expected)
        print(f"{grid.device}, {grid.table.layout}: {np.mean(hits >= 0):.0%} hit, as in NumPy")


if __name__ == "__main__":
    main(*sys.argv[1:])
