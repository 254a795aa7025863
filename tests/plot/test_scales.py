"""`limits` and `center`, which a scan and a raster take alike, and the figures that they make."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.figure import Figure

import voxlens as vx


class Drawn:
    """A row of values, drawn as points or as cells."""

    def __init__(self, kind, values, **options):
        ax, count = Figure().add_subplot(), len(values)
        if kind == "scan":
            vx.plot.scan(np.c_[np.arange(count), np.arange(count)], values, ax=ax, **options)
            self.colors = ax.collections[0].get_facecolor()
        else:
            vx.plot.raster(vx.Raster(np.array([values]), (0, 0, count, 1), 1), ax=ax, **options)
            self.colors = ax.images[0].to_rgba(ax.images[0].get_array())[0]
        ax.figure.savefig(io.BytesIO(), format="raw")
        self.ends = ax.child_axes[0].get_ylim()
        self.pointed = ax.child_axes[0]._colorbar.extend

    def has(self, cmap, places):
        return np.allclose(self.colors, colormaps[cmap](np.array(places, float)), atol=0.025)


@pytest.fixture(params=["scan", "raster"])
def kind(request):
    return request.param


@pytest.mark.parametrize(
    ("limits", "places", "pointed"),
    [
        ((0, 8), [0, 0.25, 0.5], "neither"),
        ((1, 5), [0, 0.25, 0.75], "min"),
        (np.array([-2, 2]), [0.5, 1, 1], "max"),
        ([1, 3], [0, 0.5, 1], "both"),
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_limits_are_the_ends_of_the_scale(kind, dtype, limits, places, pointed):
    drawn = Drawn(kind, np.array([0, 2, 4], dtype), limits=limits)
    assert (drawn.ends, drawn.pointed) == (tuple(limits), pointed)
    assert drawn.has("viridis", places)


def test_a_scale_is_symmetric_about_its_center(kind):
    drawn = Drawn(kind, [9.0, 10, 14], center=10)
    assert drawn.ends == (6, 14)
    assert drawn.has("coolwarm", [0.375, 0.5, 1])
    assert Drawn(kind, [9.0, 10, 14], center=10, cmap="viridis").has("viridis", [0.375, 0.5, 1])


def test_the_center_stays_in_the_middle_of_uneven_limits(kind):
    drawn = Drawn(kind, [-0.5, 0, 2, 9], center=0, limits=(-1, 4))
    assert (drawn.ends, drawn.pointed) == ((-1, 4), "max")
    assert drawn.has("coolwarm", [0.25, 0.5, 0.75, 1])


def test_one_value_has_its_place_on_a_given_scale(kind):
    assert Drawn(kind, [0.0, 0], center=0).has("coolwarm", [0.5, 0.5])
    assert Drawn(kind, [3.0, 3], center=0).has("coolwarm", [1, 1])
    assert Drawn(kind, [3.0, 3], limits=(0, 4)).has("viridis", [0.75, 0.75])


def test_strays_do_not_widen_a_centred_scale(kind):
    drawn = Drawn(kind, np.r_[np.tile([-1.0, 2], 500), 900], center=0)
    assert (drawn.ends, drawn.pointed) == ((-2, 2), "max")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"limits": 3}, ValueError, r"limits is 3; expected \(low, high\)"),
        ({"limits": (1, 2, 3)}, ValueError, r"expected \(low, high\)"),
        ({"limits": (2, 1)}, ValueError, "the lower first"),
        ({"limits": (1, 1)}, ValueError, "the lower first"),
        ({"limits": (0, np.nan)}, ValueError, "finite numbers"),
        ({"limits": (0, None)}, TypeError, "each of limits is None"),
        ({"center": "0"}, TypeError, "center is '0'"),
        ({"center": True}, TypeError, "such as 0"),
        ({"center": np.inf}, ValueError, "a finite number"),
        ({"center": 0, "limits": (0, 2)}, ValueError, "between limits"),
        ({"cmap": "virdis"}, ValueError, "cmap is 'virdis'"),
    ],
)
def test_a_bad_scale_is_refused(kind, options, error, message):
    with pytest.raises(error, match=message):
        Drawn(kind, [0.0, 1], **options)


def test_limits_are_for_height_and_not_for_colours_or_text():
    cloud = vx.PointCloud(np.eye(3), {"colors": np.eye(3), "note": list("abc")})
    bar = vx.plot.scan(cloud, limits=(0, 5), ax=Figure().add_subplot()).child_axes[0]
    assert (bar.get_ylabel(), bar.get_ylim()) == ("z (scan units)", (0, 5))
    for name in cloud.attributes:
        with pytest.raises(ValueError, match=f"{name} is not drawn on one"):
            vx.plot.scan(cloud, name, center=0)


@pytest.mark.parametrize("shape", [(100, 100), (300, 60), (60, 300), (2000, 20)])
def test_a_new_figure_is_large_enough_to_read(kind, shape, rng):
    points = rng.random((5000, 3)) * (*shape, 1) + (500_000, 4_900_000, 0)
    ax = vx.plot.scan(points) if kind == "scan" else vx.plot.raster(vx.rasterize(points, 2))
    figure = ax.figure
    figure.draw_without_rendering()
    plt.close(figure)
    assert max(ax.get_window_extent().size) > 5 * figure.dpi
    assert min(ax.child_axes[0].get_window_extent().size / (0.1, 1.2)) > figure.dpi
    whole = ax.get_tightbbox()
    assert figure.bbox.contains(*whole.min) and figure.bbox.contains(*whole.max)
