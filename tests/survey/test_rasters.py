import subprocess
import sys

import numpy as np
import pytest

import voxlens as vx
from landscapes import village
from survey_cases import declaring

PLAIN = {"max": np.max, "min": np.min, "mean": np.mean, "sum": np.sum, "count": len}
PLAIN |= {"std": np.std, "p95": lambda values: np.percentile(values, 95)}


@pytest.mark.parametrize("reduce", PLAIN)
def test_each_cell_reduces_its_own_points(rng, device, reduce):
    points = rng.uniform(-2, 3, (200, 3)).round(1)
    expected = np.full((11, 11), 0 if reduce == "count" else np.nan)
    keys = np.floor(points[:, :2] / 0.5).astype(int)
    for x, y in np.unique(keys, axis=0):
        expected[6 - y, x + 4] = PLAIN[reduce](points[(keys == (x, y)).all(axis=1), 2])
    raster = vx.rasterize(
        [*points, [np.nan, 0, 0], [9, 9, np.inf]], 0.5, "z", reduce, device=device
    )
    np.testing.assert_allclose(raster.values, expected, atol=1e-12)
    assert (raster.bounds, raster.resolution) == ((-2, -2, 3.5, 3.5), 0.5)


def test_values_are_a_name_or_an_array_and_no_data_takes_no_part():
    points = [[0, 0, 0], [0, 0, 0], [1, 0, 0]]
    cloud = declaring(vx.PointCloud(points, {"echo": np.int16([4, -9, -9])}), echo=-9)
    np.testing.assert_array_equal(vx.rasterize(cloud, 1, "Echo", "mean").values, [[4, np.nan]])
    np.testing.assert_array_equal(vx.rasterize(cloud, 1, [1, np.nan, 3]).values, [[1, 3]])
    assert vx.rasterize(cloud, 1, [1, np.inf, -np.inf]).values.tolist() == [[np.inf, -np.inf]]
    assert vx.rasterize([[0, 0], [0, 0]], 1, reduce="count").values.tolist() == [[2]]
    with pytest.raises(ValueError, match="one number for each of 3 points"):
        vx.rasterize(cloud, 1, [1, 2])


def test_bounds_crop_or_pad_and_a_rasters_own_give_its_cells(rng):
    cloud = village(rng, 10)
    whole = vx.rasterize(cloud, 0.3)
    np.testing.assert_array_equal(
        vx.rasterize(cloud, 0.3, bounds=whole.bounds).values, whole.values
    )
    part = vx.rasterize(cloud, 1, bounds=(499_998.5, 4_900_000, 500_003, 4_900_001.2))
    assert part.bounds == (499_998, 4_900_000, 500_003, 4_900_002)
    np.testing.assert_array_equal(part.values[:, 2:], vx.rasterize(cloud, 1).values[-2:, :3])
    assert np.isnan(part.values[:, :2]).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("first", [1, -2, 7001])
def test_a_point_on_an_edge_is_in_the_cell_that_starts_there(device, dtype, first):
    points = np.array([[(first + step) / 10, 0.3, step + 1] for step in range(4)], dtype)
    raster = vx.rasterize(points, 0.1, device=device)
    assert raster.values.tolist() == [[1, 2, 3, 4]]
    assert raster.bounds == pytest.approx((first / 10, 0.3, first / 10 + 0.4, 0.4))


def test_withheld_points_and_noise_are_left_out(device):
    points = [[0.5, 0.5, 1], [0.5, 0.5, 9], [0.5, 0.5, 8], [70, 0.5, 7]]
    cloud = vx.PointCloud(points, {"classification": [1, 18, 1, 7], "withheld": [0, 0, 1, 0]})
    assert vx.rasterize(cloud, 1, device=device).values.tolist() == [[1]]
    assert vx.rasterize(cloud, 1, reduce="count", device=device).values.tolist() == [[1]]


def test_an_absurd_raster_is_refused_with_its_size_and_the_cause(rng):
    points = village(rng, 10).points
    with pytest.raises(ValueError, match=r"500,010 x 4,900,010 cells .* x runs from 0 .* stray"):
        vx.rasterize([*points, [0, 0, 0]], 1)
    for resolution in (1e-5, 1e-320):
        with pytest.raises(ValueError, match="too fine"):
            vx.terrain(points, resolution)
    with pytest.raises(ValueError, match="resolution is 0"):
        vx.rasterize(points, 0)
    with pytest.raises(ValueError, match="no finite points"):
        vx.rasterize(np.empty((0, 3)), 1)


def test_a_raster_shows_itself_with_north_up_and_light_from_the_north_west():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    row, column = np.indices((21, 21))
    hill = vx.Raster(-np.hypot(row - 10, column - 10) / 2, (100, 0, 121, 21), 1)
    hill.values[0, 10] = np.nan
    ax = vx.plot.raster(hill, hillshade=True, label="$ a_{", ax=figure.add_subplot())
    figure.draw_without_rendering()
    colors, shadow = ax.images
    assert (list(colors.get_extent()), colors.origin) == ([100, 121, 0, 21], "upper")
    white, black = shadow.get_array()[5, 5], shadow.get_array()[15, 15]
    assert (white[0], black[0]) == (1, 0) and min(white[3], black[3]) > 0.2
    assert len(vx.plot.raster(hill, ax=figure.add_subplot()).images) == 1
    assert repr(hill) == "Raster(21 rows x 21 columns of 1)"
    for raster in (hill, vx.Raster(np.full((1, 1), np.nan), (0, 0, 1, 1), 1)):
        assert raster._repr_png_().startswith(b"\x89PNG")


def test_cells_without_an_argmax_stay_blank():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    raster = vx.rasterize([[0, 0, 1], [2, 0, 1]], 1, reduce="argmax")
    drawn = vx.plot.raster(raster, ax=figure.add_subplot()).images[0].get_array()
    assert drawn.tolist() == [[0, None, 1]]


def test_a_raster_shows_itself_without_the_packages_that_depend_on_it():
    program = """
import sys, numpy as np, voxlens as vx
assert vx.Raster(np.eye(3), (0, 0, 3, 3), 1)._repr_png_()
assert "voxlens.plot" not in sys.modules
"""
    pytest.importorskip("matplotlib")
    subprocess.run([sys.executable, "-c", program], check=True)
