import numpy as np
import pytest

import voxlens as vx
from landscapes import elevation, village, wkt


def blended(ground, places, k=10, power=2, radius=50):
    distances = np.linalg.norm(places[:, None, :2] - ground[:, :2], axis=2)
    nearest = np.argsort(distances, axis=1)[:, :k]
    distances = np.take_along_axis(distances, nearest, 1)
    weights = (distances <= radius) / (distances + 1e-8) ** power
    with np.errstate(invalid="ignore"):
        return (weights * ground[nearest, 2]).sum(axis=1) / weights.sum(axis=1)


@pytest.mark.parametrize("options", [{"k": 10}, {"k": 1}, {"k": 4, "power": 1, "radius": 6}])
def test_heights_and_terrain_are_the_blend_of_the_nearest_ground(rng, device, options):
    points, mask = rng.uniform(-40, 40, (600, 3)), rng.random(600) < 0.2
    heights = vx.height_above_ground(points, mask, device=device, **options)
    expected = points[:, 2] - blended(points[mask], points, **options)
    np.testing.assert_allclose(heights, expected, atol=1e-5)
    assert not heights[mask].any()

    raster = vx.terrain(points, 8, mask, device=device, **options)
    x, y = np.meshgrid(np.arange(-36, 40, 8), np.arange(36, -40, -8))
    expected = blended(points[mask], np.column_stack([x.ravel(), y.ravel()]), **options)
    np.testing.assert_allclose(raster.values, expected.reshape(10, 10), atol=1e-5)
    assert raster.bounds == (-40, -40, 40, 40)


def test_class_2_is_used_if_there_is_any_and_else_ground_is_found(rng):
    cloud = village(rng)
    true = cloud["z"] - elevation(cloud["x"] - 500_000, cloud["y"] - 4_900_000)
    assert np.percentile(abs(vx.height_above_ground(cloud) - true), 95) < 0.2
    cloud["classification"] = np.where(np.arange(len(cloud)) < 50, 2, 1)
    cloud["withheld"] = np.arange(len(cloud)) < 10
    given = (cloud["classification"] == 2) & ~cloud["withheld"]
    np.testing.assert_array_equal(
        vx.height_above_ground(cloud), vx.height_above_ground(cloud, given)
    )


def test_the_radius_is_50_metres_in_any_unit():
    pytest.importorskip("pyproj")
    points, mask = [[0, 0, 1], [49, 0, 3], [163, 0, 3], [165, 0, 3]], np.arange(4) == 0
    np.testing.assert_array_equal(vx.height_above_ground(points, mask), [0, 2, np.nan, np.nan])
    in_feet = vx.PointCloud(points, crs=wkt(2992))
    np.testing.assert_array_equal(vx.height_above_ground(in_feet, mask), [0, 2, 2, np.nan])


def test_on_a_lattice_full_of_ties_the_order_of_the_rows_does_not_matter(rng):
    points = np.column_stack([np.indices((20, 20)).reshape(2, -1).T, rng.random(400)])
    everything = np.ones(400, bool)
    rasters = [vx.terrain(p, 1, everything).values for p in (points, rng.permutation(points))]
    np.testing.assert_array_equal(*rasters)


def test_ground_points_in_one_place_share_its_height():
    points = [[0, 0, 1], [5, 0, 9], [0, 0, 2]]
    assert vx.height_above_ground(points, [True] * 3).tolist() == [-0.5, 0, 0.5]
    assert vx.height_above_ground(points[::-1], [True] * 3, k=1).tolist() == [1, 0, 0]


def test_a_point_that_is_not_finite_takes_no_part():
    points = [[0, 0, 1], [1, 0, np.nan], [1, 1, np.inf], [np.nan, 0, 0], [2, 0, 4]]
    heights = vx.height_above_ground(points, np.arange(5) < 4)
    np.testing.assert_array_equal(heights, [0, np.nan, np.nan, np.nan, 3])
    assert vx.height_above_ground(np.empty((0, 3), np.float32)).dtype == np.float32


def test_no_ground_is_an_error():
    noise = vx.PointCloud([[0, 0, 0]], {"classification": [7]})
    with pytest.raises(ValueError, match="there is no ground"):
        vx.height_above_ground(noise)
    with pytest.raises(ValueError, match="there is no ground"):
        vx.terrain([[0, 0, 0]], 1, [False])
    with pytest.raises(ValueError, match="a boolean for each of 2 points"):
        vx.height_above_ground([[0, 0, 0], [1, 1, 1]], [0, 1])


def test_tensors_give_tensors(rng):
    torch = pytest.importorskip("torch")
    points = torch.from_numpy(village(rng, 20).points)
    mask = vx.ground(points)
    assert mask.dtype == torch.bool
    assert vx.height_above_ground(points, mask).dtype == torch.float64
    assert isinstance(vx.terrain(points, 2, mask).values, torch.Tensor)
    assert isinstance(vx.rasterize(points, 2, points[:, 0]).values, torch.Tensor)
