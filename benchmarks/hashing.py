"""Hash tables of int32 x 3 keys with an int32 value, beside Open3D and pandas."""

import functools
from typing import Any

import numpy as np
import open3d.core as o3c
import pandas as pd

import voxlens as vx
from benchmarks.harness import Peer, compare, median_seconds, report

COUNT = 1_000_000


def lattice_keys(count: int, distinct: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns `count` shuffled keys with `distinct` different values, and `count` other keys."""
    rng = np.random.default_rng(0)
    cells = rng.choice(1024**3, 2 * distinct, replace=False)
    keys = (np.stack([cells >> 20, cells >> 10 & 1023, cells & 1023], 1) - 512).astype(np.int32)
    picks = rng.permutation(np.arange(count) % distinct)
    return keys[picks], keys[distinct + picks]


def our_table(keys: np.ndarray, values: np.ndarray, device: Any, layout: str) -> tuple[Any, Any]:
    table = vx.HashMap(len(keys), np.int32, 3, np.int32, 1, device, layout=layout)
    return table, table.insert(keys, values)


def open3d_table(keys: o3c.Tensor, values: o3c.Tensor) -> tuple[Any, Any]:
    table = o3c.HashMap(len(keys), o3c.int32, (3,), o3c.int32, (1,))
    return table, table.insert(keys, values)


def same_keys_inserted(keys: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Open3D may keep any one occurrence of a repeated key."""
    return np.array_equal(np.sort(packed(keys[ours])), np.sort(packed(keys[theirs])))


def packed(keys: np.ndarray) -> np.ndarray:
    return (keys.astype(np.int64) + 512) @ np.array([1 << 42, 1 << 21, 1])


def measure(device: str | None, layout: str, name: str, distinct: int) -> None:
    keys, absent = lattice_keys(COUNT, distinct)
    values, words = np.arange(COUNT, dtype=np.int32), packed(keys)
    tensors = o3c.Tensor(keys), o3c.Tensor(values)
    peers = {
        "Open3D": Peer(
            lambda: open3d_table(*tensors),
            lambda ours, theirs: same_keys_inserted(keys, ours[1][1], theirs[1][1].numpy()),
        ),
        "pandas": Peer(
            lambda: pd.factorize(words), lambda ours, theirs: np.array_equal(ours[1][0], theirs[0])
        ),
    }
    work = f"{layout}, {name}"
    compare(
        f"{work}: construct and insert", lambda: our_table(keys, values, device, layout), peers, 7
    )

    table, peer = our_table(keys, values, device, layout)[0], open3d_table(*tensors)[0]
    index, order = pd.Index(pd.unique(words)), np.random.default_rng(2).permutation(COUNT)
    coin = np.random.default_rng(1).random((COUNT, 1)) < 0.5
    for share, asked in (
        ("all present", keys[order]),
        ("half absent", np.where(coin, keys[order], absent)),
    ):
        tensor = o3c.Tensor(asked)
        found = Peer(
            lambda tensor=tensor: peer.find(tensor),
            lambda ours, theirs: np.array_equal(ours[1], theirs[1].numpy()),
        )
        indexed = Peer(
            functools.partial(index.get_indexer, packed(asked)),
            lambda ours, theirs: np.array_equal(ours[0], theirs),
        )
        peers = {"Open3D": found, "pandas": indexed}
        compare(f"{work}: find, {share}", functools.partial(table.find, asked), peers, 7)
    if distinct == COUNT:
        report(
            f"{layout}: memory at capacity", f"{table.stats().nbytes / COUNT:.1f} bytes an entry"
        )


def measure_scaling(device: str | None, name: str, repeats: int) -> None:
    calls = {}
    for count in COUNT, 10 * COUNT:
        keys, values = lattice_keys(count, count // repeats)[0], np.arange(count, dtype=np.int32)
        table = our_table(keys, values, device, "linear")[0]
        shuffled = np.random.default_rng(2).permutation(keys)
        calls[f"insert {count}"] = lambda k=keys, v=values: our_table(k, v, device, "linear")
        calls[f"find {count}"] = lambda t=table, k=shuffled: t.find(k)
    seconds = median_seconds(calls, 7)
    for work in "insert", "find":
        ratio = seconds[f"{work} {10 * COUNT}"] / seconds[f"{work} {COUNT}"] / 10
        report(f"linear, {name}: {work}, 10M keys against 1M", f"{ratio:.2f}x the time a key")


def run(device: str | None) -> None:
    for layout in "linear", "slab":
        measure(device, layout, "all distinct", COUNT)
        measure(device, layout, "90% repeats", COUNT // 10)
    measure_scaling(device, "all distinct", 1)
    measure_scaling(device, "90% repeats", 10)
