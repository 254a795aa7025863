"""M3C2 beside py4dgeo, and the Chamfer distance beside two searches of pykdtree."""

import functools
import logging

import numpy as np
import py4dgeo
import torch
from pykdtree.kdtree import KDTree

import voxlens as vx
from benchmarks.harness import Peer, compare, median_seconds, report
from benchmarks.scans import M3C2_SCALES, epochs, tiled


def with_py4dgeo(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return py4dgeo.M3C2(
        epochs=(py4dgeo.Epoch(before), py4dgeo.Epoch(after)),
        corepoints=before,
        cyl_radius=M3C2_SCALES["radius"],
        normal_radii=[M3C2_SCALES["normal_radius"]],
        max_distance=M3C2_SCALES["depth"],
    ).run()


def same_change(ours: dict[str, np.ndarray], theirs: tuple[np.ndarray, np.ndarray]) -> bool:
    """At these scales py4dgeo may drop a core point from its own cylinder, or count it twice.

    So only the later scan's part can be compared closely. The tests compare all at other scales.
    """
    distances, details = theirs
    same_count = ours["count_after"] == details["num_samples2"]
    same_spread = np.isclose(ours["spread_after"], details["spread2"], atol=1e-4, equal_nan=True)
    near_count = abs(ours["count_before"] - details["num_samples1"]) <= 1
    near_distance = np.nanmedian(abs(ours["distance"] - distances)) < 1e-3
    return bool((same_count & same_spread & near_count).mean() > 0.995 and near_distance)


def with_pykdtree(a: np.ndarray, b: np.ndarray) -> float:
    there, back = KDTree(b).query(a, sqr_dists=True)[0], KDTree(a).query(b, sqr_dists=True)[0]
    return there.mean(dtype=float) + back.mean(dtype=float)


def run(device: str | None) -> None:
    logging.getLogger("py4dgeo").disabled = True  # it would print, and write a file here
    m3c2 = functools.partial(vx.m3c2, **M3C2_SCALES, device=device)
    chamfer = functools.partial(vx.torch.chamfer, device=device)
    for dtype in np.float32, np.float64:
        pair, name = epochs(dtype), np.dtype(dtype).name
        tensors = [torch.from_numpy(points) for points in pair]
        wide = [points.astype(np.float64) for points in pair]  # all that py4dgeo takes
        peer = Peer(functools.partial(with_py4dgeo, *wide), same_change)
        compare(f"M3C2, {name}", functools.partial(m3c2, *pair), {"py4dgeo": peer}, 3)
        peer = Peer(
            functools.partial(with_pykdtree, *pair),
            lambda ours, theirs: np.isclose(ours.item(), theirs, rtol=1e-5),
        )
        compare(f"chamfer, {name}", functools.partial(chamfer, *tensors), {"pykdtree": peer})

    pair = epochs(np.float32)
    tenfold = [tiled(points, 5, 2) for points in pair]
    for name, job in ("M3C2", m3c2), ("chamfer", chamfer):
        calls = {"one": functools.partial(job, *pair), "ten": functools.partial(job, *tenfold)}
        seconds = median_seconds(calls, 5)
        report(f"{name} of ten times the points", f"{seconds['ten'] / seconds['one']:.1f}x as long")
