import numpy as np
import pytest
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import KDTree

import voxlens as vx
from landscapes import FOOT, classified, elevation, lattice, village, wkt


def blended(ground, places, k=10, power=2, radius=50):
    distances = np.linalg.norm(places[:, None, :2] - ground[:, :2], axis=2)
    nearest = np.argsort(distances, axis=1)[:, :k]
    distances = np.take_along_axis(distances, nearest, 1)
    weights = (distances <= radius) / (distances + 1e-8) ** power
    with np.errstate(invalid="ignore"):
        return (weights * ground[nearest, 2]).sum(axis=1) / weights.sum(axis=1)


def centres(raster):
    rows, columns = (np.indices(raster.values.shape).reshape(2, -1) + 0.5) * raster.resolution
    return np.column_stack([raster.bounds[0] + columns, raster.bounds[3] - rows])


@pytest.mark.parametrize("origin", [0, 5_000_000])
def test_heights_and_terrain_are_linear_over_triangles_and_blended_beyond(rng, device, origin):
    points, mask = rng.uniform(-15, 15, (900, 3)), rng.random(900) < 0.1
    shift, linear = np.array([origin, origin, 0]), LinearNDInterpolator(*_split(points[mask]))
    levels = linear(points[:, :2])
    assert np.isnan(levels).sum() > 50
    levels = np.where(np.isnan(levels), blended(points[mask], points), levels)
    heights = vx.height_above_ground(points + shift, mask, device=device)
    np.testing.assert_allclose(heights, points[:, 2] - levels, atol=1e-5)

    raster = vx.terrain(points + shift, 1, mask, device=device)
    places, counts = centres(raster) - origin, vx.rasterize(points, 1, reduce="count").values
    beyond = np.where(counts.ravel() > 0, blended(points[mask], places), np.nan)
    expected = np.where(np.isnan(linear(places)), beyond, linear(places))
    assert np.isnan(expected).any()
    np.testing.assert_allclose(raster.values.ravel(), expected, atol=1e-5)


def _split(points):
    return points[:, :2], points[:, 2]


def test_a_slope_with_sparse_ground_has_no_scarps(rng, device):
    x, y = np.hstack([lattice(12, 12, 5), rng.uniform(3, 57, (2, 500))])
    above = np.arange(len(x)) >= 144
    cloud = classified(x, y, 0.6 * x + above, np.where(above, 1, 2))
    np.testing.assert_allclose(vx.height_above_ground(cloud, device=device), above, atol=1e-9)
    levels = vx.terrain(cloud, 0.5, bounds=(3, 3, 57, 57), device=device).values
    np.testing.assert_allclose(np.diff(levels), 0.3)


@pytest.mark.parametrize(("name", "error"), [("topography.laz", 0.21), ("chablais.laz", 0.07)])
def test_real_ground_that_is_left_out_is_predicted(scan_path, rng, name, error):
    cloud = vx.read(scan_path(name))
    ground = cloud.points[cloud["classification"] == 2]
    kept = rng.random(len(ground)) < 0.9
    assert np.sqrt(np.mean(vx.height_above_ground(ground, kept)[~kept] ** 2)) < error


def test_the_terrain_ends_with_the_survey(rng):
    along, across = rng.uniform(0, 300, 9000), rng.uniform(-10, 10, 9000)
    cloud = classified(along + across, along - across, 0.1 * along, 2)
    raster = vx.terrain(cloud, 1)
    x, y = centres(raster).T
    has_level = ~np.isnan(raster.values.ravel())
    assert KDTree(cloud.points[:, :2]).query(centres(raster)[has_level])[0].max() < 3
    assert has_level[(abs(x - y) < 16) & (abs(x + y - 300) < 290)].all()


def test_water_and_key_points_are_ground_beside_class_2():
    x, y = lattice(60, 30)
    lake, mound = abs(x - 20) < 10, np.maximum(3 - np.hypot(x - 45, y - 15) / 2, 0)
    cloud = classified(x, y, np.where(lake, 0, 3 + mound), np.select([lake, mound > 0], [9, 8], 2))
    assert not vx.height_above_ground(cloud).any()
    assert not vx.canopy(cloud, 1).values.any()
    # Water alone does not show that the ground was classified.
    only_water = classified(x, y, 0.1 * np.maximum(abs(x - 20) - 10, 0), np.where(lake, 9, 1))
    assert not vx.height_above_ground(only_water).any()


def test_heights_above_a_raster(rng, device):
    cloud = village(rng, 60)
    terrain = vx.terrain(cloud, 0.5, cloud["truth"] > 0, bounds=(5e5, 49e5, 5e5 + 30, 49e5 + 60))
    heights, west = vx.height_above_ground(cloud, terrain, device=device), cloud["x"] < 5e5 + 30
    np.testing.assert_allclose(heights, cloud["z"] - terrain.at(cloud), atol=1e-9)
    assert np.isnan(heights[~west]).all()
    assert np.percentile(abs(heights[west & (cloud["truth"] > 0)]), 99) < 0.1
    with pytest.raises(ValueError, match="ground is a Raster"):
        vx.height_above_ground(cloud, terrain, k=3)
    with pytest.raises(TypeError, match="ground is a Raster"):
        vx.terrain(cloud, 1, terrain)


def test_a_raster_in_another_unit_of_z_is_refused(rng):
    pytest.importorskip("pyproj")
    points = village(rng, 20).points
    terrain = vx.terrain(vx.PointCloud(points, crs=wkt("EPSG:26910+5703")), 1)
    in_feet = vx.PointCloud(points / (1, 1, FOOT), crs=wkt("EPSG:26910+8228"))
    with pytest.raises(ValueError, match="differ in unit"):
        vx.height_above_ground(in_feet, terrain)


def test_over_a_seabed_heights_are_upwards_and_the_surface_is_the_least_depth():
    pytest.importorskip("pyproj")
    x, y = lattice(40, 40)
    wreck = (abs(x - 20) < 4) & (abs(y - 20) < 3)
    cloud = classified(x, y, 30 - 5.0 * wreck, 1)
    cloud.crs = wkt("EPSG:32631+5715")
    np.testing.assert_array_equal(vx.ground(cloud), ~wreck)
    np.testing.assert_allclose(vx.height_above_ground(cloud), 5 * wreck, atol=1e-9)
    np.testing.assert_allclose(vx.terrain(cloud, 1).values, 30)
    assert vx.surface(cloud, 4).values.min() == 25
    assert vx.canopy(cloud, 4).values.max() == pytest.approx(5)


@pytest.mark.parametrize(
    "job", [vx.ground, vx.height_above_ground, lambda points: vx.canopy(points, 1e-4)]
)
def test_degrees_without_a_crs_are_refused(rng, job):
    x, y = rng.uniform(0, 0.002, (2, 5000))
    with pytest.raises(ValueError, match="degrees"):
        job(np.column_stack([x + 11, y + 47, 600 + 2e4 * x]))


@pytest.mark.parametrize("options", [{"power": 2}, {"k": 1}, {"k": 4, "power": 1, "radius": 6}])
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
    points = [[0, 0, 1], [5, 0, 9], [-0.0, 0, 2]]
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
