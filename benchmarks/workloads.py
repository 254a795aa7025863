"""Every job as one call, on inputs that are large enough to share among many cores.

Most run on four copies of the scan side by side. Those that need terrain, a moving sensor or depth
images have the inputs of their own suites. Each function here prepares its inputs, and returns
the calls by name. A call returns the array by which its answer is compared.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

import voxlens as vx
from benchmarks import fusion
from benchmarks.harness import Call
from benchmarks.scans import M3C2_SCALES, centred, epochs, forest, street, street_workload, tiled
from tests.lidar import moved, rigid

Jobs = dict[str, Call]


@functools.cache
def four_scans() -> np.ndarray:
    return tiled(centred(np.float64), 2, 2)


def voxel_jobs() -> Jobs:
    points = four_scans()
    heights, grid = points[:, 2].astype(np.float32), vx.voxelize(points, 0.1)
    cloud = vx.PointCloud(points, {"height": heights})
    keys = vx.voxel_keys(points, 0.01)[0].astype(np.int32)

    def main_job() -> np.ndarray:
        grid = vx.voxelize(points, 0.1)
        return grid.interpolate(grid.pool(heights))

    def accumulate() -> np.ndarray:
        accumulator = vx.VoxelAccumulator(0.1)
        accumulator.add(cloud)
        return accumulator.result().points

    def insert_and_find() -> np.ndarray:
        table = vx.HashSet(len(keys), np.int32, 3)
        table.insert(keys)
        return table.find(keys)[0]

    return {
        "the main job": main_job,
        "voxel centroids": lambda: vx.voxelize(points, 0.1).centroids,
        "voxel_downsample": lambda: vx.voxel_downsample(cloud, 0.1).points,
        "VoxelAccumulator": accumulate,
        "adjacent voxels": grid.neighbors,
        "insert and find in a table": insert_and_find,
    }


def reduction_jobs() -> Jobs:
    rng, rows, size = np.random.default_rng(0), 2_000_000, 200_000
    index, wide = rng.integers(0, size, rows), rng.random((rows, 32), np.float32)
    narrow = wide[:, :3].copy()
    totals = {src.shape[1]: np.zeros((size, src.shape[1]), np.float32) for src in (wide, narrow)}
    return {
        "index_add, 32 columns": lambda: vx.index_add(totals[32], index, wide),
        "index_add, 3 columns": lambda: vx.index_add(totals[3], index, narrow),
        "index_reduce, median": lambda: vx.index_reduce(narrow, index, reduce="median"),
    }


def neighbor_jobs() -> Jobs:
    points = four_scans()
    centroids = vx.voxelize(points, 0.1).centroids
    plan, known = points[:, :2].copy(), centroids[:, :2].copy()
    return {
        "4,096 furthest points": lambda: vx.furthest_points(points, 4096),
        "3-NN among the centroids": lambda: vx.knn(centroids, points, 3)[1],
        "16-NN": lambda: vx.knn(points, points, 16)[1],
        "radius search": lambda: vx.NeighborIndex(centroids).radius(centroids, 0.2)[1],
        "neighbour counts": lambda: vx.NeighborIndex(points).count(points, 0.2),
        "triangles": lambda: vx.triangles(known, plan)[1],
    }


def analysis_jobs() -> Jobs:
    points = four_scans()
    centroids = vx.voxelize(points, 0.1).centroids
    before, after = (tiled(epoch, 2, 2) for epoch in epochs(np.float64))
    return {
        "normals": lambda: vx.normals(points),
        "features within 0.2": lambda: vx.features(points, None, radius=0.2)["planarity"],
        "outliers": lambda: vx.outliers(points, 16),
        "isolated": lambda: vx.isolated(points),
        "cluster": lambda: vx.cluster(points, 0.15, 10),
        "thin": lambda: vx.thin(points, 0.1),
        "planes": lambda: vx.planes(points, 0.1, 3)[1],
        "fpfh of the centroids": lambda: vx.fpfh(centroids, 0.25),
        "m3c2": lambda: vx.m3c2(before, after, **M3C2_SCALES)["distance"],
    }


def mapping_jobs() -> Jobs:
    points, sweeps = four_scans(), street_workload()
    source = moved(points[1::2], rigid([0, 0, 0.002], [0.05, -0.03, 0.02]))
    target = points[::2].copy()

    def add_to_map() -> np.ndarray:
        world = vx.VoxelMap(0.5)
        world.add(points)
        return world.points

    def odometry() -> np.ndarray:
        path = vx.Odometry()
        for sweep in street():
            path.add(sweep)
        return path.poses

    def register(method: str) -> np.ndarray:
        return vx.register(source, target, method=method, max_distance=0.5).transform

    return {
        "add to a map": add_to_map,
        "register, by plane": functools.partial(register, "plane"),
        "register, by gicp": functools.partial(register, "gicp"),
        "register_global": lambda: vx.register_global(*sweeps, voxel_size=0.3).transform,
        "odometry of 6 sweeps": odometry,
    }


def ground_jobs(cloud: Any, is_ground: Any, device: str | None = None) -> Jobs:
    return {
        "ground": functools.partial(vx.ground, cloud, device=device),
        "heights": functools.partial(vx.height_above_ground, cloud, is_ground, device=device),
        "rasterize": lambda: vx.rasterize(cloud, 1, device=device).values,
    }


def survey_jobs() -> Jobs:
    cloud = forest(6)
    is_ground = cloud["classification"] == 2
    return ground_jobs(cloud, is_ground) | {
        "terrain": lambda: vx.terrain(cloud, 1, is_ground).values,
        "canopy": lambda: vx.canopy(cloud, 1, is_ground).values,
    }


def volume_jobs() -> Jobs:
    frames, sweeps = fusion.kitchen_frames(), fusion.street_sweeps()
    kitchen, probes = fusion.fuse_frames(frames, None), sweeps[0].points[:1000]
    vertices = kitchen.mesh().vertices[::1000]
    view = fusion.intrinsics(), frames[fusion.VIEW].pose, fusion.SHAPE

    def fuse_scans() -> np.ndarray:
        volume = vx.TSDFVolume(0.1)
        volume.add_points(four_scans(), origin=(17, 21, 60))
        return volume.distance(four_scans()[::1000])

    return {
        "fuse the scans": fuse_scans,
        "fuse 40 depth images": lambda: fusion.fuse_frames(frames, None).distance(vertices),
        "fuse 6 sweeps": lambda: fusion.fuse_sweeps(sweeps, None).distance(probes),
        "mesh": lambda: kitchen.mesh().vertices,
        "render": lambda: kitchen.render(*view)["depth"],
    }


def learning_jobs() -> Jobs:
    import torch

    from benchmarks.convolution import Layer
    from voxlens.compat import spconv

    layer = Layer(spconv, 32, 4, "cpu", torch.float32)
    both = [torch.from_numpy(tiled(epoch, 2, 2)) for epoch in epochs(np.float32)]
    return {
        "sparse convolution": lambda: layer.forward_with_map()[0].numpy(),
        "chamfer": lambda: vx.torch.chamfer(*both).numpy(),
    }


def all_jobs() -> Iterator[tuple[str, Call]]:
    """Prepares each group's inputs only when its turn comes."""
    for group in (
        voxel_jobs,
        reduction_jobs,
        neighbor_jobs,
        analysis_jobs,
        mapping_jobs,
        survey_jobs,
        volume_jobs,
        learning_jobs,
    ):
        yield from group().items()
