"""Clouds, tiles and comparisons for the tests of streamed and distributed downsampling."""

import itertools

import numpy as np

import voxlens as vx

KEEPS = ["centroid", "first", "lowest", "highest", "nearest"]


def mixed_cloud(rng, count=3000, dtype=np.float64, dims=3):
    """About 14 points a voxel of size 1, few enough for labels and heights to tie."""
    points = np.round(rng.uniform(-3, 3, (count, dims)), 1).astype(dtype)
    points[rng.random(count) < 0.02, 0] = np.nan
    points[rng.random(count) < 0.02, -1] = np.inf
    attributes = {
        "serial": np.arange(count),
        "classification": rng.integers(0, 4, count, np.uint8),
        "signed": rng.integers(-2, 2, count, np.int8),
        "huge": np.uint64(2**63 - 1) + rng.integers(0, 3, count, np.uint64),
        "ticks": rng.integers(-(2**63), 2**63, count),
        "flag": rng.random(count) < 0.5,
        "pair": rng.integers(0, 3, (count, 2), np.int16),
        "float_label": rng.choice(np.float32([-1.5, -0.0, 0.0, 2, np.nan, -np.nan]), count),
        "species": rng.choice(["", "ash", "oak", "épicéa"], count),
        "day": rng.choice(np.array(["2020-01-01", "2021-06-01", "NaT"], "M8[D]"), count),
        "colors": rng.integers(0, 256, (count, 3), np.uint8),
        "intensity": rng.integers(0, 2**16, count, np.uint16).astype(">u2"),
        "normals": rng.normal(size=(count, 3)).astype(np.float32),
        "gps_time": 4e8 + rng.random(count),
        "half": rng.random(count).astype(np.float16),
        "tensor": rng.random((count, 2, 2)),
        "wave": (rng.random(count) + 1j * rng.random(count)).astype(np.complex64),
    }
    return vx.PointCloud(points, attributes, 'LOCAL_CS["yard"]', metadata={"by": "test"})


def declaring(cloud, **no_data):
    """As if read from a LAS file whose extra dimensions had these no-data values."""
    described = {}
    for name, value in no_data.items():
        values = cloud[name]
        about = {"name": name, "dtype": values.dtype.name, "shape": list(values.shape[1:])}
        about |= {"description": "", "scales": None, "offsets": None}
        described[name] = [about | {"no_data": np.ravel(value).tolist()}]
    cloud.metadata["extra_dimensions"] = described
    return cloud


def gappy_cloud(rng, count=600):
    """About three points a voxel of size 1, so that some voxels have no value at all."""

    def gaps(values, value):
        return np.where(rng.random(values.shape) < 0.4, np.array(value, values.dtype), values)

    normals = rng.normal(size=(count, 3))
    normals = (normals / np.linalg.norm(normals, axis=1, keepdims=True)).astype(np.float32)
    normals[rng.random(count) < 0.4, 1] = np.nan
    attributes = {
        "withheld": (rng.random(count) < 0.1).astype(np.uint8),
        "gps_time": gaps(rng.random(count), np.nan),
        "height": gaps(gaps(rng.random(count), np.nan), -9999),
        "amplitude": gaps(rng.integers(0, 99, (count, 2), np.int16), [-1, -2]),
        "range": gaps(rng.integers(0, 2**60, count, np.uint64), 2**64 - 1),
        "treeid": gaps(rng.integers(0, 3, count).astype(float), np.finfo(float).max),
        "normals": normals,
    }
    points = rng.uniform(-3, 3, (count, 3))
    points[::50] = np.nan
    no_data = {"height": -9999, "amplitude": [-1, -2], "range": 2**64 - 1}
    return declaring(vx.PointCloud(points, attributes), **no_data, treeid=np.finfo(float).max)


def pieces(cloud, cuts):
    return [cloud[a:b] for a, b in itertools.pairwise([0, *cuts, len(cloud)])]


def joined(clouds):
    first = clouds[0]
    attributes = {name: np.concatenate([c[name] for c in clouds]) for name in first.attributes}
    points = np.concatenate([cloud.points for cloud in clouds])
    return vx.PointCloud(points, attributes, first.crs, metadata=first.metadata)


def assert_same_values(actual, expected, name=""):
    assert actual.shape == expected.shape, name
    if expected.dtype.kind != "U":
        assert actual.dtype.newbyteorder("=") == expected.dtype.newbyteorder("="), name
    if expected.dtype.kind in "fc":
        rounding = 16 * np.finfo(expected.dtype).eps
        np.testing.assert_allclose(actual, expected, rounding, rounding, err_msg=name)
    else:
        np.testing.assert_array_equal(actual, expected, name)


def assert_same_cloud(actual, expected):
    assert list(actual.attributes) == list(expected.attributes)
    assert actual.crs == expected.crs
    assert_same_values(actual.points, expected.points, "points")
    for name, values in expected.attributes.items():
        assert_same_values(actual[name], values, name)


def write_uneven_tiles(cloud, folder, suffix=".laz"):
    """Five strips along x, of 2% to 55% of the points, that share points with their neighbours."""
    x, paths = cloud.points[:, 0], []
    spans = [(0, 0.02), (0.01, 0.3), (0.25, 0.8), (0.75, 0.85), (0.84, 1)]
    for number, (low, high) in enumerate(np.nanquantile(x, spans)):
        paths.append(folder / f"tile {number}{suffix}")
        vx.write(paths[-1], cloud[~((x < low) | (x > high))])
    return paths


def assert_frame_is_the_answer(frame, cloud, voxel_size, keep="centroid", **options):
    """Rows may come in any order, so they are matched to the in-memory ones by position."""
    expected = vx.voxel_downsample(cloud, voxel_size, keep=keep, **options)
    counts = vx.voxelize(cloud, voxel_size, origin=options.get("origin", 0)).counts
    assert len(frame) == len(expected)
    distances, nearest = vx.knn(expected.points, frame[["x", "y", "z"]].to_numpy(), 1)
    assert distances.max(initial=0) < 1e-7 and len(np.unique(nearest)) == len(expected)
    expected, columns = expected[nearest[:, 0]], {"count": counts[nearest[:, 0]].astype(np.int64)}
    spellings = {"colors": ["red", "green", "blue"], "normals": ["nx", "ny", "nz"]}
    for name, values in expected.attributes.items():
        if values.ndim == 1:
            columns[name] = values
        else:
            names = spellings.get(name, [f"{name}[{i}]" for i in range(values.shape[1])])
            columns |= dict(zip(names, values.T, strict=True))
    assert list(frame.columns) == ["x", "y", "z", *columns]
    for name, values in columns.items():
        assert_same_values(frame[name].to_numpy(), values, name)


def tiles_in(folder):
    return sorted(folder.glob("[!.]*"))


def scratch_in(folder):
    """All that is hidden in it, but for the record of what made its tiles."""
    return [path for path in folder.glob(".*") if path.name != ".voxlens-tiles.jsonl"]


def loopback_cluster(workers=2):
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
