"""One table, shared between threads and with a forked child."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_array_equal

import voxlens as vx


def in_threads(work, count=4):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


def test_each_key_is_new_to_one_thread_and_no_count_is_lost(where, rng):
    table = vx.HashMap(1, np.int64, 1, np.int64, (), **where)
    batches = rng.integers(0, 20_000, (4, 15, 1000))

    def work(thread):
        results = [(*table.activate(keys), table.accumulate(keys)) for keys in batches[thread]]
        return np.array(results).swapaxes(0, 1)

    rows, inserted, rows_again = np.array(in_threads(work)).swapaxes(0, 1)
    keys, counts = table.items()
    assert_array_equal(keys[rows, 0], batches)
    assert_array_equal(rows_again, rows)
    assert_array_equal(np.sort(batches[inserted == 1]), np.unique(batches))
    assert_array_equal(counts, np.bincount(batches.ravel())[keys[:, 0]])


def test_readers_see_whole_batches_while_others_insert_erase_and_rehash(where):
    table = vx.HashMap(1, np.int64, 1, np.int64, (), **where)
    table.insert(np.arange(500), np.arange(500))

    def work(thread):
        for turn in range(15):
            if thread < 2:
                own = np.arange(500) + 1000 * (1 + turn) + 500 * thread
                assert table.insert(own, own)[1].all()
                table.reserve(table.capacity() + 1)
                assert table.erase(own).all()
            else:
                assert_array_equal(table.find(np.arange(500))[0], np.arange(500))
                keys, values = (table.clone() if turn % 2 else table).items()
                assert_array_equal(keys[:, 0], values)
                assert len(keys) % 500 == table.stats().hit_probes.sum() % 500 == 0

    in_threads(work)


FORKS = """
import os, signal, threading
import numpy as np, voxlens as vx

table, keys, done = vx.HashSet(10, np.int64, 1, "cpu"), np.arange(100_000), threading.Event()

def churn():
    while not done.is_set():
        table.insert(keys)
        table.erase(keys)

table.insert(keys)
thread = threading.Thread(target=churn)
thread.start()
statuses = []
for _ in range(3):
    if not os.fork():
        signal.alarm(10)
        whole = table.find(keys)[1].sum() == len(table) in (0, len(keys))
        table.insert([-1])
        os._exit(0 if whole and -1 in table else 1)
    statuses.append(os.wait()[1])
done.set()
thread.join()
assert statuses == [0, 0, 0], statuses
"""


def test_a_child_forked_while_another_thread_changes_the_table_can_use_it():
    subprocess.run([sys.executable, "-c", FORKS], check=True, timeout=120)
