"""One call of each operation, for testing the rules that hold for all of them."""

import numpy as np

import voxlens as vx

_rng = np.random.default_rng(0)
_points = _rng.integers(-20, 20, (2200, 3)).astype(np.float32) / 8
_queries = _rng.integers(-20, 20, (300, 3)).astype(np.float32) / 8
_values = _rng.integers(1, 9, (2200, 4)).astype(np.float32)
_index = _rng.integers(50, size=2200)
_features = _values[:80].reshape(2, 8, 20)
_blend = _rng.integers(20, size=(2, 20, 3)).astype(np.int32), _values[:30].reshape(2, 20, 3)
_batches = _points.reshape(2, -1, 3), _queries.reshape(2, -1, 3)
_wall = np.full((16, 20), 2.06, np.float32), np.tile(np.uint8([200, 90, 7]), (16, 20, 1))


def _grid_arrays(points, device):
    grid = vx.voxelize(points, 1, device=device)
    members = grid.keys, grid.counts, grid.inverse, grid.centroids, grid.centers
    return *members, grid.select("first"), grid.select("lowest"), grid.neighbors(6)


def _grid_methods(points, values, queries, device):
    grid = vx.voxelize(points, 1, device=device)
    coarse = grid.pool(values, "max")
    return coarse, grid.unpool(coarse), grid.interpolate(coarse), grid.locate(queries)


def _index_methods(points, queries, device):
    index = vx.NeighborIndex(points, device=device)
    return *index.knn(queries, 40), *index.radius(queries, 0.5)


def _batched(points, values, device):
    splits, options = [0, 1500, 1500, 2200], {"device": device}
    grid = vx.voxelize(points, 1, splits=splits, **options)
    index = vx.NeighborIndex(points, splits=splits, **options)
    return (
        *vx.knn(points, points, 16, splits=splits, **options),
        index.count(points, 0.5, splits=splits),
        vx.furthest_points(points, [9, 0, 5], splits=splits, **options),
        *(grid.splits, *grid.members, grid.select("random"), grid.locate(points, splits=splits)),
        *(grid.pool(values, reduce) for reduce in ("count", "std", "p75", "argmin")),
    )


def _neighborhoods(points, device):
    options = {"device": device}
    return (
        vx.normals(points, **options),
        *vx.features(points, 40, **options).values(),
        vx.features(points, None, radius=0.5, names="count", **options)["count"],
        vx.outliers(points, **options),
        vx.isolated(points, radius=0.125, **options),
        vx.cluster(points, 0.3, 4, **options),
        vx.thin(points, 0.5, **options),
    )


def _mapping(points, queries, times, device):
    assert vx.register_global(points, points, voxel_size=0.1, device=device).converged
    odometry = vx.Odometry(8, voxel_size=0.5, device=device)
    for _ in range(2):
        assert odometry.add(points, times).fitness > 0.9
    assert odometry.poses.shape == (2, 4, 4)
    world = vx.VoxelMap(1, 5, device=device)
    world.add(points)
    world.remove_far([0, 0, 0], 3)
    targets = ("point", world), ("gicp", world), ("plane", points)
    for method, target in targets:
        found = vx.register(points, target, method=method, max_distance=0.1, device=device)
        assert found.fitness > 0.1
    return world.points, *world.nearest(queries)


def _shapes(points, device):
    return vx.fpfh(points, 0.6, normals=points, device=device), vx.planes(
        points, 0.1, 2, device=device
    )[1]


def _change(points, later, queries, normals, device):
    found = vx.m3c2(points, later, 0.5, core=queries, normals=normals, device=device)
    return *found.values(), vx.m3c2(points, later, 0.4, device=device)["count_after"]


def _survey(points, device):
    options = {"device": device}
    mask = vx.ground(points, cell=0.25, width=2, **options)
    rasters = vx.rasterize(points, 0.1, **options), vx.canopy(points, 0.1, mask, **options)
    heights = vx.height_above_ground(points, mask, **options)
    return mask, heights, *(raster.values for raster in rasters), rasters[1].at(points, **options)


def _volume(depth, color, queries, device):
    """Two flat walls, in which no device's rounding can move a voxel to another step."""
    intrinsics, pose, aside = [[16, 0, 9.3], [0, 16, 7.6], [0, 0, 1]], np.eye(4), np.eye(4)
    aside[:3, 3] = 4, 0, 0.03
    volume = vx.TSDFVolume(0.25, device=device)
    volume.add_depth(depth, intrinsics, pose, color=color)
    volume.add_points(
        vx.from_depth(depth, intrinsics, aside, color=color, device=device), (4, 0, 0)
    )
    mesh, seen = volume.mesh(), volume.render(intrinsics, pose, (9, 11))
    surface = mesh.vertices, mesh.faces, mesh.normals, mesh.colors
    return *surface, *seen.values(), volume.distance(queries)


def _call(function, *arguments, **options):
    return lambda *arrays, device: function(*arrays, *arguments, **options, device=device)


# Each is a function of some arrays and a device, and those arrays.
OPERATIONS = {
    "knn": (_call(vx.knn, 3), _points, _queries),
    "NeighborIndex": (_index_methods, _points, _queries),
    "interpolate": (vx.interpolate, _points, _values, _queries),
    "triangles": (vx.triangles, _points[:, :2], _queries[:, 1:] + 0.05),
    "index_add": (vx.index_add, _values[:50], _index, _values),
    "atomic index_add": (_call(vx.index_add, deterministic=False), _values[:50], _index, _values),
    "index_reduce": (_call(vx.index_reduce, reduce="mean"), _values, _index),
    "maximum": (_call(vx.index_reduce, reduce="max"), _points[:, 0], _index),
    "mode along axis 1": (_call(vx.index_reduce, reduce="mode", axis=1), _values.T, _index),
    "voxel_keys": (_call(vx.voxel_keys, 1), _points),
    "grid arrays": (_grid_arrays, _points),
    "grid methods": (_grid_methods, _points, _values, _queries),
    "batches": (_batched, _points, _values),
    "neighborhoods": (_neighborhoods, _points),
    "survey": (_survey, _points),
    "mapping": (_mapping, _points, _queries, _values[:, 0]),
    "shapes": (_shapes, _points),
    "change": (_change, _points, _points[::-1] + 0.25, _queries, np.float32([0, 0, 1])),
    "volume": (_volume, *_wall, _queries / 8 + np.float32([0, 0, 1.5])),
    "three_nn": (vx.ops.three_nn, *_batches[::-1]),
    "ball_query": (_call(vx.ops.ball_query, 1, 5), *_batches),
    "furthest_point_sampling": (_call(vx.ops.furthest_point_sampling, 9), _batches[0]),
    "three_interpolate": (vx.ops.three_interpolate, _features, *_blend),
    "three_interpolate_grad": (_call(vx.ops.three_interpolate_grad, 20), _features, *_blend),
}


def arguments(name):
    return [array.copy() for array in OPERATIONS[name][1:]]


def call(name, arrays, device=None):
    """The results, as a tuple."""
    results = OPERATIONS[name][0](*arrays, device=device)
    return results if isinstance(results, tuple) else (results,)


def run(name, convert=np.asarray, device=None):
    return call(name, [convert(array) for array in arguments(name)], device)


def assert_as_on_host(name, results, to_numpy=np.asarray):
    for found, expected in zip(results, run(name, device="host"), strict=True):
        tolerance = 1e-6 if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(to_numpy(found), expected, rtol=tolerance, strict=True)
