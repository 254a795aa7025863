import dataclasses
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import reference
import voxlens as vx
from clouds import make_cloud
from reference import assert_same


@pytest.fixture
def merged(device):
    """What an attribute becomes when all its points share a voxel."""

    def merge(name, values, reduce=None):
        cloud = vx.PointCloud(np.zeros((len(values), 3)), {name: values})
        return vx.voxel_downsample(cloud, 1, reduce=reduce and {name: reduce}, device=device)[name]

    return merge


@pytest.fixture
def cloud(rng):
    attributes = {
        "colors": rng.integers(256, size=(600, 3), dtype=np.uint8),
        "classification": rng.integers(3, size=600, dtype=np.uint8),
        "gps_time": 3e8 + rng.random(600),
    }
    return vx.PointCloud(make_cloud(rng, "holed", 600), attributes, "WKT", metadata={"key": 1})


def test_centroids_with_every_attribute(device, cloud):
    thinned = vx.voxel_downsample(cloud, 0.7, origin=0.1, device=device)
    inverse = reference.voxelize(cloud.points, 0.7, 0.1)[2]

    def expected(values, reduce="mean"):
        return reference.index_reduce(values, inverse, reduce=reduce)

    assert_allclose(thinned.points, expected(cloud.points), atol=1e-7, strict=True)
    assert_same(thinned["colors"], np.rint(expected(cloud["colors"])).astype(np.uint8))
    assert_same(thinned["classification"], expected(cloud["classification"], "mode"))
    assert_same(thinned["gps_time"], expected(cloud["gps_time"], "first"))
    assert (thinned.crs, thinned.metadata) == (cloud.crs, cloud.metadata)


@pytest.mark.parametrize("keep", ["first", "nearest", "lowest", "highest"])
def test_other_keeps_give_whole_real_points(device, cloud, keep):
    thinned = vx.voxel_downsample(cloud, 0.7, keep=keep, device=device)
    rows = vx.voxelize(cloud, 0.7, device=device).select(keep)
    assert_same(thinned.points, cloud.points[rows])
    for name in cloud.attributes:
        assert_same(thinned[name], cloud[name][rows])
    assert (thinned.crs, thinned.metadata) == (cloud.crs, cloud.metadata)


def test_labels_vote_and_colours_blend(merged):
    assert_same(merged("label", np.int64([2, 2, 6])), np.int64([2]))
    assert_same(
        merged("colors", np.uint8([[250] * 3, [250] * 3, [253] * 3])), np.uint8([[251] * 3])
    )


@pytest.mark.parametrize(
    ("name", "dtype", "expected"),
    [
        *[(name, "u2", 4) for name in ("intensity", "Intensity", "nir")],
        *[(name, "i1", 4) for name in ("scan_angle", "scan_angle_rank", "ScanAngleRank")],
        *[("height", dtype, 4) for dtype in ("f2", "f4", "f8")],
        *[(name, "f4", 2) for name in ("classification", "scalar_Label", "subclass")],
        ("return_number", "u1", 2),
        ("point_source_id", "u8", 2),
    ],
)
def test_mean_or_mode_by_meaning(merged, name, dtype, expected):
    assert_same(merged(name, np.array([2, 8, 2], dtype)), np.array([expected], dtype))


def test_booleans_and_text_go_by_mode(merged):
    assert_same(merged("flag", np.array([False, True, True])), np.array([True]))
    assert_same(merged("species", np.array(["oak", "ash", "oak"])), np.array(["oak"]))


@pytest.mark.parametrize(("pair", "expected"), [((0, 1), 0), ((1, 2), 2), ((-3, -2), -2)])
def test_integer_means_round_half_to_even(merged, pair, expected):
    assert_same(merged("intensity", np.int16(pair)), np.int16([expected]))


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4", "u4", "i8", "u8"])
def test_the_mean_of_equal_integers_is_that_integer(merged, dtype):
    for value in (np.iinfo(dtype).min, np.iinfo(dtype).max // 3, np.iinfo(dtype).max):
        assert_same(merged("time", np.full(3, value, dtype), "mean"), np.full(1, value, dtype))


@pytest.mark.parametrize("dtype", ["i8", "u8"])
@pytest.mark.parametrize("count", [2, 3, 6])
def test_64_bit_means_lose_no_digits(merged, rng, dtype, count):
    times = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (count, 50), dtype)
    expected = [round(Fraction(sum(column), count)) for column in times.T.tolist()]
    assert merged("time", times, "mean").tolist() == [expected]


def test_colours_are_averaged_on_a_device_without_doubles(device, cloud):
    cloud = vx.PointCloud(cloud.points, {"colors": cloud["colors"]})
    limited = vx.voxel_downsample(cloud, 1, device=dataclasses.replace(device, has_float64=False))
    assert_same(limited["colors"], vx.voxel_downsample(cloud, 1, device=device)["colors"])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_normals_are_renormalised(merged, dtype):
    normals = np.array([[1, 0, 0], [0, 1, 0]], dtype)
    expected = np.array([[0.5**0.5, 0.5**0.5, 0]], dtype)
    assert_allclose(merged("normals", normals), expected, rtol=np.finfo(dtype).eps, strict=True)
    assert merged("normals", np.array([[0, 0, 1], [0, 0, -1]], dtype)).tolist() == [[0, 0, 1]]
    nearly_opposed = np.array([[0, 1e-4, 1], [0, 1e-4, -1]], dtype)
    assert_same(merged("normals", nearly_opposed), nearly_opposed[:1])


def test_overrides(merged):
    values = np.uint8([100, 30, 100, 10])
    for reduce, expected in {"max": 100, "min": 10, "first": 100, "mode": 100, "sum": 240}.items():
        assert_same(merged("intensity", values, reduce), np.uint8([expected]))
    assert_same(merged("label", values, "mean"), np.uint8([60]))
    assert_same(merged("intensity", np.uint8([200, 200]), "sum"), np.int64([400]))


@pytest.mark.parametrize("keep", ["centroid", "nearest"])
@pytest.mark.parametrize("rows", [slice(0), slice(None)], ids=["empty", "non-finite"])
def test_nothing_to_keep(device, cloud, keep, rows):
    cloud.points[:] = np.nan
    thinned = vx.voxel_downsample(cloud[rows], 1, keep=keep, device=device)
    assert_same(thinned.points, cloud.points[:0])
    for name in cloud.attributes:
        assert_same(thinned[name], cloud[name][:0])


def test_plain_points(device):
    thinned = vx.voxel_downsample([[0, 0, 0], [1, 1, 1], [5, 5, 5]], 2, device=device)
    assert thinned.points.tolist() == [[0.5] * 3, [5] * 3]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"keep": "mean"}, ValueError, "keep is 'mean'.*'centroid'"),
        ({"reduce": "max"}, TypeError, "reduce is 'max'"),
        ({"reduce": {"colour": "max"}}, ValueError, "'colour'.*'colors'"),
        ({"reduce": {"colors": "median"}}, ValueError, "median"),
        ({"reduce": {"colors": "max"}, "keep": "first"}, ValueError, "reduce.*keep"),
    ],
)
def test_bad_arguments(cloud, options, error, message):
    with pytest.raises(error, match=message):
        vx.voxel_downsample(cloud, 1, **options)
