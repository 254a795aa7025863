import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference
import voxlens as vx
from clouds import LAYOUTS, SHAPES, make_cloud
from reference import assert_same


def check(device, points, voxel_size, origin=0):
    grid = vx.voxelize(points, voxel_size, origin=origin, device=device)
    keys, counts, inverse = reference.voxelize(points, voxel_size, origin)
    assert_same((grid.keys, grid.counts, grid.inverse), (keys, counts, inverse))
    assert (len(grid), grid.dropped) == (len(keys), np.sum(inverse < 0))
    found = vx.voxel_keys(points, voxel_size, origin=origin, device=device)
    assert_same(found, reference.voxel_keys(points, voxel_size, origin))
    assert_same(grid.locate(points), inverse)
    return grid


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("dtype", "dims"), [("f4", 3), ("f8", 3), ("f4", 2)])
def test_every_shape(device, rng, shape, dtype, dims):
    check(device, make_cloud(rng, shape, 3000, dims, dtype), 0.15)


@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from(SHAPES),
    n=st.integers(0, 600),
    dims=st.sampled_from([2, 3]),
    dtype=st.sampled_from(["f4", "f8"]),
    exponent=st.integers(-8, 3),
)
def test_any_size_and_origin_for_each_axis(device, seed, shape, n, dims, dtype, exponent):
    rng = np.random.default_rng(seed)
    size, origin = rng.uniform(1, 9, dims) * 10.0**exponent, rng.normal(size=dims)
    check(device, make_cloud(rng, shape, n, dims, dtype), size, origin.tolist())


@pytest.mark.parametrize("order", ["shuffled", "coherent"])
@pytest.mark.parametrize("voxel_size", [1, 0.04, 0.001])
def test_many_points_are_numbered_by_first_appearance(device, rng, order, voxel_size):
    points = make_cloud(rng, "holed", 70_000)
    if order == "coherent":
        points = np.repeat(points[:7000], rng.integers(1, 20, 7000), axis=0)
    check(device, points, voxel_size)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("voxel_size", "origin"), [(0.1, 0), (0.3, 0.7), (1 / 3, -1e3), (0.05, 0)])
def test_cell_borders_fall_as_in_numpy(device, dtype, voxel_size, origin):
    borders = (np.arange(-1500, 1500) * voxel_size + origin).astype(dtype).reshape(-1, 3)
    beside = [np.nextafter(borders, -np.inf), borders, np.nextafter(borders, np.inf)]
    check(device, np.concatenate(beside), voxel_size, origin)


@pytest.mark.parametrize(
    ("low", "extent"),
    [
        (0, (2**11, 2**11, 2**10)),
        (0, (2**11, 2**11, 2**10 + 1)),
        (-(2**31), (2**32, 1, 1)),
        (-(2**31), (1, 1, 2**32)),
        (2**31 - 2, (4, 4, 4)),
        (-(2**31) - 2, (4, 4, 4)),
        (-(2**50), (9, 9, 9)),
        (0, (2**21, 2**21, 2**21 - 1)),
        (0, (2**21, 2**21, 2**21)),
        (-5, (2**22, 2**21, 2**21 + 1)),
        (-(2**40), (2**41, 2**41, 2**41)),
        (0, (2**16, 2**16)),
        (0, (2**16, 2**16 + 1)),
        (-9, (2**32, 2**32 + 1)),
    ],
)
def test_boxes_around_the_limits_of_32_and_64_bit_codes(device, rng, low, extent):
    axes = [np.clip([0, 1, n // 2, n - 2, n - 1], 0, n - 1) for n in extent]
    keys = np.stack([rng.choice(axis, 1500) for axis in axes], axis=1) + low
    check(device, keys + 0.5, 1)


def test_keys_do_not_wrap(device):
    assert len(check(device, np.array([[0, 0, 0], [1e5, 1e5, 1e5]]), 1e-5)) == 2


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_ends_of_int64(device, dtype):
    limit = np.dtype(dtype).type(2.0**63)
    grid = check(device, np.array([[-limit, 0, 0], [np.nextafter(limit, 0), 0, 0]], dtype), 1)
    assert (grid.neighbors() == -1).all()
    for beyond in (limit, np.nextafter(-limit, -np.inf), np.finfo(dtype).max):
        for function in (vx.voxelize, vx.voxel_keys):
            with pytest.raises(ValueError, match=r"voxel_size.*int64"):
                function(np.array([[0, 0, 0], [0, beyond, 0]], dtype), 1, device=device)


def test_subnormal_coordinates_and_sizes(device):
    points = np.float32([[-1e-45, 0, 1e-45], [-0.0, 3e-42, -3e-42]])
    check(device, points, 1)
    check(device, points, 1e-43)


def test_cells_either_side_of_zero_are_apart(device):
    grid = vx.voxelize([[-0.4, 0, 0], [0.4, 0, 0]], 1, device=device)
    assert grid.keys.tolist() == [[-1, 0, 0], [0, 0, 0]]


def test_map_coordinates_keep_their_centimetres(device):
    points = [[500000.01, 4900000.01, 0], [500000.01, 4900000.06, 0]]
    assert len(vx.voxelize(points, 0.05, device=device)) == 2


def test_a_huge_coordinate_in_a_dropped_point_does_no_harm(device):
    grid = vx.voxelize([[1e300, np.nan, 0], [1, 2, 3]], 1, device=device)
    assert (grid.inverse.tolist(), grid.dropped) == ([-1, 0], 1)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "u8"])
def test_integer_points_become_float64(device, rng, dtype):
    grid = check(device, rng.integers(100, size=(200, 3)).astype(dtype), 7.3)
    assert grid.centroids.dtype == grid.centers.dtype == np.float64


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(device, rng, layout):
    points = make_cloud(rng, "holed", 200)
    grid = vx.voxelize(LAYOUTS[layout](points), 0.5, device=device)
    assert_same((grid.keys, grid.counts, grid.inverse), reference.voxelize(points, 0.5))


@pytest.mark.parametrize("function", [vx.voxelize, vx.voxel_keys, vx.voxel_downsample])
@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        *[
            ({"voxel_size": size}, ValueError, "voxel_size")
            for size in (0, -1, np.nan, np.inf, 1e-60, 1e60, [1, 0, 1], [1, 1], [[1, 1, 1]])
        ],
        ({"voxel_size": "1"}, TypeError, "voxel_size"),
        ({"voxel_size": None}, TypeError, "voxel_size"),
        ({"origin": np.nan}, ValueError, "origin is nan"),
        ({"origin": [0, 0]}, ValueError, "origin"),
    ],
)
def test_bad_arguments(function, change, error, message):
    with pytest.raises(error, match=message):
        function(np.eye(3, dtype="f4"), **{"voxel_size": 1, **change}, device="host")


def test_points_that_are_transposed_are_refused(device):
    with pytest.raises(ValueError, match=r"points has shape \(3, 50\)"):
        vx.voxelize(np.zeros((3, 50)), 1, device=device)


@pytest.mark.parametrize("function", [vx.voxelize, vx.voxel_keys, vx.voxel_downsample])
def test_a_no_data_coordinate_is_named(device, rng, function):
    points = rng.random((1000, 3), np.float32)
    points[[417, 800], 2] = -3.4e38
    with pytest.raises(ValueError, match=r"points\[417\] has z = -3.4e\+38"):
        function(points, 0.1, device=device)
