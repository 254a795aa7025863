import numpy as np
import pytest

import voxlens as vx
from voxlens.cloud import axis_units

pyproj = pytest.importorskip("pyproj")

pytestmark = pytest.mark.filterwarnings("error")

METRES_AND_FEET = "EPSG:26910+6360"


def cloud_in(crs, dims=3):
    return vx.PointCloud(np.eye(3)[:, :dims], crs=pyproj.CRS(crs))


def accumulate(cloud, size, device):
    accumulator = vx.VoxelAccumulator(size, device=device)
    accumulator.add(cloud)
    accumulator.add(cloud)


VOXELS = {
    "voxelize": lambda cloud, size, device: vx.voxelize(cloud, size, device=device),
    "voxel_keys": lambda cloud, size, device: vx.voxel_keys(cloud, size, device=device),
    "downsample": lambda cloud, size, device: vx.voxel_downsample(cloud, size, device=device),
    "accumulator": accumulate,
}
DISTANCES = VOXELS | {
    "index": lambda cloud, _, device: vx.NeighborIndex(cloud, device=device).knn(cloud, 1),
    "knn": lambda cloud, _, device: vx.knn(cloud, cloud, 1, device=device),
    "interpolate": lambda cloud, _, device: vx.interpolate(cloud, [1, 2, 3], cloud, device=device),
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


@pytest.mark.parametrize("name", DISTANCES)
@pytest.mark.parametrize(
    ("crs", "words"),
    [("EPSG:4326", "'WGS 84' is geographic"), (METRES_AND_FEET, "x and y in m but z in US ft")],
)
def test_a_distance_in_unlike_units_is_one_warning_at_the_callers_line(device, name, crs, words):
    with pytest.warns(UserWarning, match=words) as caught:
        DISTANCES[name](cloud_in(crs), 0.5, device)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("name", VOXELS)
def test_like_units_or_a_size_for_each_axis_need_no_warning(name, recwarn):
    VOXELS[name](cloud_in("EPSG:4326"), (1e-5, 1e-5, 1), "host")
    VOXELS[name](cloud_in(METRES_AND_FEET, dims=2), 1, "host")
    for crs in ("EPSG:32610", "EPSG:4978", "EPSG:2992+6360"):  # the last in two kinds of foot
        VOXELS[name](cloud_in(crs), 1, "host")
    assert not recwarn
