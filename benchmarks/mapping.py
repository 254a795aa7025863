"""A voxel map and registration, beside KISS-ICP and small_gicp."""

import os

import numpy as np
import small_gicp
from kiss_icp.mapping import VoxelHashMap
from kiss_icp.registration import Registration

import voxlens as vx
from benchmarks.harness import Peer, compare
from benchmarks.scans import sweeps


def same_points(ours: vx.VoxelMap, theirs: VoxelHashMap) -> bool:
    return np.array_equal(*(p[np.lexsort(p.T)] for p in (ours.points, theirs.point_cloud())))


def same_motion(ours: vx.Registration, theirs: np.ndarray) -> bool:
    """The poses must agree within 3 cm and 0.5 degrees. The libraries minimise different losses."""
    apart = np.abs(ours.transform - theirs)
    return ours.converged and apart[:3, 3].max() < 0.03 and apart[:3, :3].max() < np.radians(0.5)


def run(device: str | None) -> None:
    source, target = sweeps()
    frames = target + np.arange(40)[:, None, None] * [1.03, 0.11, 0]

    def our_map(frames: np.ndarray) -> vx.VoxelMap:
        world = vx.VoxelMap(0.5, device=device)
        for frame in frames:
            world.add(frame)
        return world

    def their_map(frames: np.ndarray) -> VoxelHashMap:
        world = VoxelHashMap(0.5, 1000.0, 20)
        for frame in frames:
            world.add_points(frame)
        return world

    peer = Peer(lambda: their_map(frames), same_points)
    compare("add 40 sweeps to a map", lambda: our_map(frames), {"KISS-ICP": peer})

    ours, theirs = our_map(frames[:1]), their_map(frames[:1])
    thinned, kiss = vx.voxelize(source, 0.25).centroids, Registration(500, 1e-4)
    peer = Peer(lambda: kiss.align_points_to_map(thinned, theirs, np.eye(4), 1, 1 / 3), same_motion)
    compare(
        "register a thinned sweep to a map",
        lambda: vx.register(thinned, ours, method="point", max_distance=1),
        {"KISS-ICP": peer},
    )

    def with_small_gicp() -> np.ndarray:
        options = {"downsampling_resolution": 0.25, "max_correspondence_distance": 1}
        return small_gicp.align(
            target, source, num_threads=os.cpu_count(), **options
        ).T_target_source

    compare(
        "register raw sweeps by gicp",
        lambda: vx.register(
            source, target, method="gicp", max_distance=1, voxel_size=0.25, device=device
        ),
        {"small_gicp": Peer(with_small_gicp, same_motion)},
        rounds=15,
    )
