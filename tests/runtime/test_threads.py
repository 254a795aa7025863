import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import operations
import voxlens as vx
from reference import assert_same


def test_every_operation_at_once(device):
    names = list(operations.OPERATIONS) * 3
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda name: operations.run(name, device=device), names))
    for name, found in zip(names, results, strict=True):
        operations.assert_as_on_host(name, found)


def test_threads_race_to_the_first_use_of_a_grid_and_an_index(device, rng):
    points, wider = rng.random((5000, 3), np.float32), rng.random((100, 3))
    together = threading.Barrier(4, timeout=120)

    def build():
        return vx.voxelize(points, 0.1, device=device), vx.NeighborIndex(points, device=device)

    def use(grid, index):
        blended = grid.interpolate(grid.pool(points))
        return blended, grid.counts, grid.locate(points), grid.select(), *index.knn(wider, 4)

    def race(shared):
        together.wait()
        return use(*shared)

    expected = use(*build())
    with ThreadPoolExecutor(4) as pool:
        for _ in range(8):
            for found in pool.map(race, [build()] * 4):
                assert_same(found, expected)


def test_python_runs_while_a_search_does(device, rng):
    """With switching turned off, another thread runs only where the GIL is given up."""
    points = rng.random((30_000, 3), np.float32)
    index = vx.NeighborIndex(points, device=device)
    turns, done = [], threading.Event()

    def count_turns():
        while not done.wait(1e-4):
            turns.append(None)

    other, interval = threading.Thread(target=count_turns), sys.getswitchinterval()
    other.start()
    sys.setswitchinterval(1000)
    try:
        before = len(turns)
        for _ in range(50):
            index.knn(points, 16)
            if len(turns) > before + 1:
                break
        assert len(turns) > before + 1
    finally:
        sys.setswitchinterval(interval)
        done.set()
        other.join()
