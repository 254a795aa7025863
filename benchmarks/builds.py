"""The host build beside the SYCL build, on the same cores."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import voxlens as vx
from benchmarks.harness import Peer, compare
from benchmarks.hashing import COUNT, lattice_keys, our_table
from benchmarks.scans import scan


def run(device: str | None) -> None:
    rng, points = np.random.default_rng(0), scan()
    centroids = vx.voxelize(points, 0.1).centroids
    queries, known = rng.random((16, 4096, 3), np.float32), rng.random((16, 1024, 3), np.float32)
    index, src = rng.integers(0, 100_000, COUNT), rng.random((COUNT, 32), np.float32)
    sycl = device or "sycl:cpu"

    def add(values: np.ndarray, on: str) -> np.ndarray:
        return vx.index_add(
            np.zeros((100_000, values.shape[1]), np.float32), index, values, device=on
        )

    works: dict[str, Callable[[str], Any]] = {
        "centroids": lambda on: vx.voxelize(points, 0.1, device=on).centroids,
        "3-NN": lambda on: vx.knn(centroids, points, 3, device=on)[1],
        "16-NN": lambda on: vx.knn(points, points, 16, device=on)[1],
        "three_nn": lambda on: vx.ops.three_nn(queries, known, device=on)[1],
    }
    for columns in 32, 3, 1:
        works[f"index_add, {columns} columns"] = functools.partial(add, src[:, :columns].copy())
    for layout in "linear", "slab":
        for distinct in COUNT, COUNT // 10:
            keys, values = lattice_keys(COUNT, distinct)[0], np.arange(COUNT, dtype=np.int32)
            tables = {on: our_table(keys, values, on, layout)[0] for on in (sycl, "host")}
            asked, name = rng.permutation(keys), f"{layout}, {distinct} distinct"
            works[f"insert, {name}"] = lambda on, k=keys, v=values, of=layout: our_table(
                k, v, on, of
            )[1][0]
            works[f"find, {name}"] = lambda on, t=tables, k=asked: t[on].find(k)[0]
    for name, work in works.items():
        host = Peer(functools.partial(work, "host"), np.array_equal)
        compare(name, functools.partial(work, sycl), {"host": host}, rounds=5)
