"""A length means the same along every axis, or the cloud is refused."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import voxlens as vx
from voxlens.cloud import axis_units

pyproj = pytest.importorskip("pyproj")

pytestmark = pytest.mark.filterwarnings("error")

METRES, METRES_AND_FEET, US_FOOT = "EPSG:26910", "EPSG:26910+6360", 1200 / 3937


def cloud_in(crs, dims=3):
    return vx.PointCloud(np.eye(3)[:, :dims], crs=pyproj.CRS(crs))


@pytest.fixture(params=["made up", "bmx_2010.las"])
def twins(request, rng, scan_path):
    """One cloud, with z in feet and with z in metres."""
    if request.param == "made up":
        in_feet = vx.PointCloud(rng.random((600, 3)) * [12, 12, 30], crs=METRES_AND_FEET)
    else:
        scan = vx.read(scan_path(request.param))
        # Off the file's lattice, where ties would fall by the last bit.
        in_feet = vx.PointCloud(scan.points + rng.random((len(scan), 3)) / 1000, crs=scan.crs)
    return in_feet, vx.PointCloud(in_feet.points * [1, 1, US_FOOT])


def accumulated(cloud, size, device, keep="centroid"):
    accumulator = vx.VoxelAccumulator(size, keep=keep, device=device)
    accumulator.add(cloud[:2])
    accumulator = pickle.loads(pickle.dumps(accumulator))
    accumulator.add(cloud[2:])
    return accumulator.result()


def mapped(cloud, device):
    world = vx.VoxelMap(2, 4, device=device)
    world.add(cloud[::2])
    world.remove_far(cloud.points[0], 9)
    return pickle.loads(pickle.dumps(world))


def indexed(cloud, device):
    return pickle.loads(pickle.dumps(vx.NeighborIndex(cloud[::2], device=device)))


def gridded(cloud, device):
    return pickle.loads(pickle.dumps(vx.voxelize(cloud, 2, device=device)))


def restored(cloud, device):
    grid = gridded(cloud, device)
    return grid.interpolate(np.arange(len(grid), dtype=float))


VOXELS = {
    "voxelize": lambda cloud, size, device: vx.voxelize(cloud, size, device=device),
    "voxel_keys": lambda cloud, size, device: vx.voxel_keys(cloud, size, device=device),
    "downsample": lambda cloud, size, device: vx.voxel_downsample(cloud, size, device=device),
    "accumulator": accumulated,
}
# Results that are no coordinates, and so do not depend on z's unit.
MEASURES = {
    "voxel_keys": lambda c, d: vx.voxel_keys(c, 2, device=d)[0],
    "voxelize": lambda c, d: gridded(c, d).inverse,
    "locate": lambda c, d: gridded(c[::2], d).locate(c),
    "locate bare": lambda c, d: gridded(c[::2], d).locate(c.points),
    "select": lambda c, d: (grid := gridded(c, d)).select("nearest")[grid.counts != 2],
    "grid.interpolate": restored,
    "knn": lambda c, d: vx.knn(c, c, 3, device=d),
    "knn of bare queries": lambda c, d: vx.knn(c[::2], c.points, 3, device=d),
    "knn of bare points": lambda c, d: vx.knn(c.points[::2], c, 3, device=d),
    "interpolate": lambda c, d: vx.interpolate(c[::2], c["x"][::2], c, device=d),
    "index.knn": lambda c, d: indexed(c, d).knn(c, 2),
    "index.count": lambda c, d: indexed(c, d).count(c.points, 2),
    "furthest_points": lambda c, d: vx.furthest_points(c, 3, device=d),
    "normals": lambda c, d: vx.normals(c, device=d),
    "toward": lambda c, d: vx.normals(c, toward=c.points.mean(axis=0), device=d),
    "features": lambda c, d: vx.features(c, k=None, radius=3, device=d)["verticality"],
    "outliers": lambda c, d: vx.outliers(c, 2, 1, device=d),
    "isolated": lambda c, d: vx.isolated(c, radius=0.1, count=2, device=d),
    "cluster": lambda c, d: vx.cluster(c, 1.2, min_points=3, device=d),
    "thin": lambda c, d: vx.thin(c, 2, device=d),
    "map": lambda c, d: mapped(c, d).nearest(c)[0],
}
COORDINATES = {
    "centroids": lambda c, d: gridded(c, d).centroids,
    "downsample": lambda c, d: vx.voxel_downsample(c, 2, device=d).points,
    "accumulator": lambda c, d: accumulated(c, 2, d).points,
    "accumulated lowest": lambda c, d: accumulated(c, 2, d, "lowest").points,
    "map": lambda c, d: mapped(c, d).points,
    "nearest in a map": lambda c, d: mapped(c, d).nearest(c.points)[1],
}


@pytest.mark.parametrize(
    ("crs", "units"),
    [
        (METRES_AND_FEET, ("m", "m", "US ft")),
        ("EPSG:2992+5703", ("ft", "ft", "m")),
        ("EPSG:2992", ("ft", "ft", "ft")),
        ("EPSG:4326", ("°", "°", "scan units")),
        ("EPSG:4979", ("°", "°", "m")),
    ],
)
def test_each_axis_has_its_own_unit(crs, units):
    assert axis_units(cloud_in(crs)) == units


@pytest.mark.parametrize("name", MEASURES)
def test_z_in_feet_measures_as_z_in_metres(device, twins, name):
    in_feet, in_metres = twins
    stored = in_feet.points.copy()
    assert_allclose(*(MEASURES[name](cloud, device) for cloud in (in_feet, in_metres)), atol=1e-6)
    assert_array_equal(in_feet.points, stored)


@pytest.mark.parametrize("name", COORDINATES)
def test_coordinates_come_back_as_stored(device, twins, name):
    in_feet, in_metres = (COORDINATES[name](cloud, device) for cloud in twins)
    assert_allclose(in_feet * [1, 1, US_FOOT], in_metres, rtol=1e-12)


def test_a_slope_of_one_in_ten_is_not_three_times_as_steep(device, rng):
    x, y = rng.random((2, 200)).astype(np.float32)
    cloud = vx.PointCloud(np.c_[x, y, x / 10 / US_FOOT], crs=METRES_AND_FEET)
    normals = vx.normals(cloud, device=device)
    assert_allclose(-normals[:, 0] / normals[:, 2], 0.1, rtol=1e-3)


def test_two_clouds_may_differ_in_the_unit_of_z(device, rng):
    in_metres = vx.PointCloud(rng.random((50, 3)) * 9, crs=METRES)
    in_feet = vx.PointCloud(in_metres.points / [1, 1, US_FOOT], crs=METRES_AND_FEET)
    for first, second in (in_feet, in_metres), (in_metres, in_feet):
        world, grid = vx.VoxelMap(0.01, device=device), vx.voxelize(first, 2, device=device)
        world.add(first)
        assert vx.knn(first, second, 1, device=device)[0].max() < 1e-9
        assert vx.NeighborIndex(first, device=device).knn(second, 1)[0].max() < 1e-9
        assert world.nearest(second)[0].max() < 1e-9
        assert_array_equal(grid.locate(second), grid.inverse)


@pytest.mark.parametrize("name", VOXELS)
@pytest.mark.parametrize("crs", [METRES_AND_FEET, "EPSG:4326"])
def test_a_size_for_each_axis_is_taken_as_given(rng, name, crs):
    cloud = vx.PointCloud(rng.random((300, 3)) * 4, crs=crs)
    found = VOXELS[name](cloud, (1, 1, 1), "host")
    assert len(np.unique(found[0], axis=0) if name == "voxel_keys" else found) == 64


@pytest.mark.parametrize("crs", ["EPSG:32610", "EPSG:4978", "EPSG:2992+6360"])
def test_like_units_and_the_two_kinds_of_foot_are_not_converted(crs):
    assert vx.voxelize(cloud_in(crs), 2).voxel_size == (2, 2, 2)
    assert vx.voxelize(cloud_in(METRES_AND_FEET, dims=2), 2).voxel_size == (2, 2)


def test_accumulators_merge_only_if_their_voxels_are_alike():
    cubes, as_stored, in_metres = (vx.VoxelAccumulator(size) for size in (1, (1, 1, 1), 1))
    cubes.add(cloud_in(METRES_AND_FEET))
    with pytest.raises(ValueError, match="other has"):
        cubes.merge(as_stored)
    as_stored.add(cloud_in(METRES))
    in_metres.merge(as_stored)
    assert len(in_metres.result()) == 3


REFUSING_DEGREES = MEASURES | {
    "downsample": COORDINATES["downsample"],
    "accumulator": COORDINATES["accumulator"],
    "register": lambda c, d: vx.register(c, c.points, max_distance=1),
    "register to": lambda c, d: vx.register(c.points, c, max_distance=1),
    "ground": lambda c, d: vx.ground(c),
    "heights": lambda c, d: vx.height_above_ground(c, [True] * 3, radius=1),
}


@pytest.mark.parametrize("name", REFUSING_DEGREES)
@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:4979", "EPSG:4269+5703"])
def test_a_length_in_degrees_is_refused_with_the_remedy(name, crs):
    with pytest.raises(ValueError, match=r"is geographic.*to_crs"):
        REFUSING_DEGREES[name](cloud_in(crs), "host")


def test_a_scan_in_degrees_keeps_its_voxels_once_it_is_projected(scan_path):
    scan = vx.read(scan_path("topography.laz"))
    in_degrees = scan.to_crs("EPSG:4326")
    with pytest.raises(ValueError, match=r"to_crs.*or give a voxel size for each axis"):
        vx.voxel_downsample(in_degrees, 2)
    assert len(vx.voxel_downsample(in_degrees.to_crs("utm"), 2)) == pytest.approx(41_406, rel=0.01)
    assert len(vx.voxel_downsample(in_degrees, (2.6e-5, 1.8e-5, 2))) > 40_000
    assert len(vx.voxelize(in_degrees.points, 2)) < 100


def test_register_refuses_unlike_units_and_its_remedy_works(rng):
    cloud = vx.PointCloud(rng.random((500, 3)) + np.array([5e5, 49e5, 0]), crs=METRES_AND_FEET)
    world = vx.VoxelMap(1)
    world.add(cloud)
    for source, target in (cloud, cloud.points), (cloud.points, cloud), (cloud.points, world):
        with pytest.raises(ValueError, match=r"x and y in m but z in US ft.*to_crs"):
            vx.register(source, target, max_distance=1)
    cloud = cloud.to_crs("utm")
    assert vx.register(cloud, cloud, max_distance=1).converged


TWO_CLOUDS = {
    "knn": lambda a, b: vx.knn(a, b, 1),
    "interpolate": lambda a, b: vx.interpolate(a, [1, 2, 3], b),
    "register": lambda a, b: vx.register(b, a, max_distance=1),
    "index.knn": lambda a, b: indexed(a, None).knn(b, 1),
    "index.radius": lambda a, b: indexed(a, None).radius(b, 1),
    "locate": lambda a, b: gridded(a, None).locate(b),
    "map.add": lambda a, b: mapped(a, None).add(b),
    "map.nearest": lambda a, b: mapped(a, None).nearest(b),
    "register to a map": lambda a, b: vx.register(b, mapped(a, None), max_distance=1),
}


@pytest.mark.parametrize("name", TWO_CLOUDS)
def test_two_horizontal_systems_are_refused_by_name(name):
    with pytest.raises(ValueError, match=r"(?=.*UTM zone 10N)(?=.*UTM zone 11N).*to_crs"):
        TWO_CLOUDS[name](cloud_in(METRES), cloud_in("EPSG:26911"))
    as_esri_spells_it = pyproj.CRS(METRES).to_wkt("WKT1_ESRI")
    for alike in "EPSG:26910+5703", as_esri_spells_it, pyproj.CRS(METRES).to_3d(), None:
        TWO_CLOUDS[name](cloud_in(METRES), vx.PointCloud(np.eye(3), crs=alike))
