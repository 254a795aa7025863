import numpy as np
import pytest
from numpy.testing import assert_allclose

import reference
import voxlens as vx
from clouds import make_cloud
from reference import assert_same


@pytest.fixture(params=[("f4", 3), ("f8", 3), ("f4", 2)], ids=str)
def points(request, rng):
    dtype, dims = request.param
    return make_cloud(rng, "holed", 900, dims, dtype)


@pytest.fixture
def grid(device, points):
    return vx.voxelize(points, 0.3, origin=0.05, device=device)


def test_centroids_and_centers(grid, points):
    means = reference.index_reduce(points, grid.inverse, reduce="mean")
    assert_allclose(grid.centroids, means, atol=4 * np.finfo(points.dtype).eps, strict=True)
    middles = ((grid.keys + 0.5) * 0.3 + 0.05).astype(points.dtype)
    assert_allclose(grid.centers, middles, atol=4 * np.finfo(points.dtype).eps, strict=True)


def test_the_centroid_of_a_million_copies_is_that_point(device):
    points = np.full((1_000_000, 3), 1000.1, np.float32)
    grid = vx.voxelize(points, 1, device=device)
    assert grid.counts.tolist() == [1_000_000]
    assert_allclose(grid.centroids, points[:1], atol=1e-3, rtol=0)


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max", "first", "mode"])
def test_pool_leaves_out_dropped_points(grid, rng, reduce):
    for element, dtype in [((), "u1"), ((3,), "f4"), ((2, 2), "f8")]:
        values = rng.integers(5, size=(900, *element)).astype(dtype)
        values[grid.inverse < 0] = 200
        expected = reference.index_reduce(values, grid.inverse, reduce=reduce)
        assert_allclose(grid.pool(values, reduce), expected, rtol=1e-6, strict=True)


@pytest.mark.parametrize(("dtype", "fill"), [("?", True), ("u1", 0), ("i8", -1), ("f4", np.nan)])
def test_unpool(grid, rng, dtype, fill):
    values = rng.integers(5, size=(len(grid), 3)).astype(dtype)
    padded = np.concatenate([values, np.full((1, 3), fill, dtype)])
    assert_same(grid.unpool(values, fill), padded[grid.inverse])


@pytest.mark.parametrize(("k", "power"), [(3, 1), (1, 1), (6, 2)])
def test_interpolate(grid, points, rng, k, power):
    values = rng.random((len(grid), 2))
    expected = reference.interpolate(grid.centroids, values, points, k, power)
    assert_allclose(grid.interpolate(values, k, power), expected, atol=1e-6)


@pytest.mark.parametrize("shape", ["holed", "lattice", "duplicates"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_select(device, rng, shape, dtype):
    points = make_cloud(rng, shape, 900, 3, dtype)
    grid = vx.voxelize(points, 0.6, device=device)
    offsets = points - grid.centroids[grid.inverse]
    scores = {
        "first": np.zeros(900),
        "nearest": (offsets[:, 0] ** 2 + offsets[:, 1] ** 2) + offsets[:, 2] ** 2,
        "lowest": points[:, 2],
        "highest": -points[:, 2],
    }
    for keep, score in scores.items():
        assert_same(grid.select(keep), reference.least_of_each(score, grid.inverse))
    assert_same(grid.select(), grid.select("nearest"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("side", [2, 6])
def test_near_ties_for_the_nearest_point_fall_alike_on_every_device(device, dtype, side):
    """Eight points surround each centroid, so its last bit decides."""
    points = (0.1 * np.indices((24, 24, 24)).reshape(3, -1).T + 0.05).astype(dtype)
    on_host = vx.voxelize(points, 0.1 * side, device="host").select()
    assert_same(vx.voxelize(points, 0.1 * side, device=device).select(), on_host)


def test_locate(grid, points, rng):
    others = 1.5 * make_cloud(rng, "holed", 300, points.shape[1], points.dtype)
    both = reference.voxelize(np.concatenate([points, others]), 0.3, 0.05)[2][len(points) :]
    assert_same(grid.locate(others), np.where(both < len(grid), both, -1))
    assert grid.locate(np.full((1, points.shape[1]), 1e30)).tolist() == [-1]


def test_neighbors(grid, points):
    connectivities = {2: (4, 8), 3: (6, 18, 26)}[points.shape[1]]
    for connectivity in connectivities:
        expected = reference.adjacent_voxels(grid.keys, connectivity)
        assert_same(grid.neighbors(connectivity), expected)
    assert_same(grid.neighbors(), expected)
    assert_same(grid.neighbors(np.array(connectivity)), expected)


@pytest.mark.parametrize(
    "options",
    [{}, {"layout": "slab"}, {"hash": "open3d", "max_load_factor": 0.9}, {"hash": "spatial"}],
    ids=str,
)
def test_the_table_holds_voxel_i_in_row_i(device, points, options):
    grid = vx.voxelize(points, 0.2, device=device, **options)
    assert isinstance(grid.table, vx.HashSet)
    assert len(grid.table) == grid.table.capacity() == len(grid)
    assert_same(grid.table.find(grid.keys)[0], np.arange(len(grid), dtype=np.int32))
    own = vx.HashSet(len(grid), np.int64, points.shape[1], device, **options)
    own.insert(grid.keys)
    assert_same(grid.table.bucket_sizes(), own.bucket_sizes())
    assert_same(grid.locate(points), grid.inverse)


def test_the_table_refuses_changes_but_its_clone_does_not(grid):
    table, keys = grid.table, grid.keys
    for change in (
        lambda: table.insert(keys + 99),
        lambda: table.erase(keys),
        lambda: table.reserve(10**5),
        table.clear,
    ):
        with pytest.raises((TypeError, ValueError), match="clone"):
            change()
    assert table.clone().erase(keys).all()
    assert len(table) == len(grid)


def test_a_grid_is_unaffected_by_changes_to_its_points(device, points):
    untouched = vx.voxelize(points.copy(), 0.3, device=device)
    grid = vx.voxelize(points, 0.3, device=device)
    points -= 100
    assert_same((grid.centroids, grid.keys), (untouched.centroids, untouched.keys))
    assert_same(grid.interpolate(grid.counts), untouched.interpolate(grid.counts))


def test_a_grid_is_unaffected_by_changes_to_its_results(grid, points):
    def results():
        return grid.pool(points), grid.select(), grid.interpolate(np.arange(len(grid)))

    before = results()
    for array in (grid.inverse, grid.counts, grid.keys, grid.centroids, grid.select("first")):
        array[...] = 10**9
    assert_same(results(), before)


@pytest.mark.parametrize("n", [0, 4])
def test_a_grid_without_voxels(device, n):
    grid = vx.voxelize(np.full((n, 3), np.nan, np.float32), 1, device=device)
    assert (len(grid), grid.dropped, len(grid.table)) == (0, n, 0)
    assert_same((grid.keys, grid.counts), (np.empty((0, 3), "i8"), np.empty(0, "i4")))
    assert_same((grid.centroids, grid.centers), (np.empty((0, 3), "f4"),) * 2)
    for reduce in ("sum", "mean", "min", "max", "first", "mode"):
        assert_same(grid.pool(np.ones((n, 2)), reduce), np.empty((0, 2)))
    for keep in ("first", "nearest", "lowest", "highest"):
        assert_same(grid.select(keep), np.empty(0, "i4"))
    assert_same(grid.unpool(np.empty(0), 7), np.full(n, 7.0))
    assert_same(grid.interpolate(np.empty(0)), np.full(n, np.nan))
    assert_same(grid.neighbors(), np.empty((0, 26), "i4"))
    assert grid.locate([[0, 0, 0]]).tolist() == [-1]


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("pool", ([1, 2],), r"values.*\(2,\).*3 rows"),
        ("pool", ([1, 2, 3], "variance"), "reduce is 'variance'"),
        ("unpool", ([1, 2, 3],), "values.*2 rows"),
        ("unpool", ([1, 2], np.nan), "fill is nan"),
        ("interpolate", ([1, 2], 0), "k is 0"),
        ("select", ("last",), "keep is 'last'"),
        ("select", ("lowest",), "no z"),
        ("locate", (np.eye(3),), r"points.*\(n, 2\)"),
        ("neighbors", (6,), r"connectivity is 6.*4, 8"),
        ("neighbors", (0,), "connectivity is 0"),
    ],
)
def test_bad_arguments(device, method, arguments, message):
    grid = vx.voxelize([[0, 0], [0.5, 0], [3, 3]], 1, device=device)
    with pytest.raises(ValueError, match=message):
        getattr(grid, method)(*arguments)
