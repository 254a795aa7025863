"""A cloud that has the results of m3c2 is drawn as a map of change."""

import io

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.figure import Figure

import voxlens as vx
from voxlens.plot import change_maps, color_points

GREY, BLACK = [184, 190, 198], [43, 43, 43]


def changed(distance, significant, prefix="", crs=None):
    along = np.arange(len(distance))
    results = {f"{prefix}distance": np.array(distance), f"{prefix}significant": significant}
    return vx.PointCloud(np.c_[along, along], results, crs)


def drawn(cloud, *color, **options):
    ax = vx.plot.scan(cloud, *color, ax=Figure().add_subplot(), **options)
    ax.figure.savefig(io.BytesIO(), format="raw")
    return ax, np.rint(255 * ax.collections[0].get_facecolor()[:, :3]).tolist()


def shade(place, name="RdYlBu_r"):
    return pytest.approx(list(colormaps[name](place, bytes=True)[:3]), abs=3)


@pytest.mark.parametrize("prefix", ["", "computed_", "scalar_"])
@pytest.mark.parametrize("dtype", [bool, "u1", "f4"])
def test_the_scale_is_centred_and_the_rest_is_grey_or_black(prefix, dtype):
    significant = np.array([1, 1, 1, 0, 0], dtype)
    cloud = changed([2, 2, -1, 0.3, np.nan], significant, prefix, "EPSG:2992")
    for color in ((), (f"{prefix}distance",), (cloud[f"{prefix}distance"],)):
        ax, colors = drawn(cloud, *color)
        assert colors == [shade(1.0), shade(1.0), shade(0.25), GREY, BLACK]
        assert ax.child_axes[0].get_ylim() == (-2, 2)
        assert ax.child_axes[0].get_ylabel() == f"{prefix}distance (ft)"
        named = [text.get_text() for text in ax.get_legend().get_texts()]
        assert named == ["not significant", "no result"]


def test_a_few_wild_values_do_not_set_the_scale():
    cloud = changed([0.1] * 60 + [-40, 55] + [0.001] * 900, np.arange(962) < 62)
    coloring = change_maps(cloud)["distance"].colors()
    assert (coloring.limits, coloring.clipped) == ((-0.1, 0.1), (True, True))


def test_limits_and_a_colour_map_keep_the_grey():
    cloud = changed([2, -1, 0.3], [True, True, False])
    assert drawn(cloud, limits=(-1, 4))[1] == [shade(0.75), shade(0.0), GREY]
    assert drawn(cloud, limits=(1, 3), cmap="PuOr")[1][::2] == [shade(0.5, "PuOr"), GREY]
    assert drawn(cloud, cloud["distance"].copy(), center=0)[1][2] == shade(0.575, "coolwarm")


@pytest.mark.parametrize(("distance", "color"), [(0.0, GREY), (0.2, GREY), (np.nan, BLACK)])
def test_nothing_significant_still_has_a_centred_scale(distance, color):
    ax, colors = drawn(changed([distance] * 3, [False] * 3))
    assert colors == [color] * 3
    assert sum(ax.child_axes[0].get_ylim()) == 0


def test_any_other_distance_is_a_plain_measurement():
    cloud = changed([1.0, 2, 3], [True] * 3, "computed_")
    cloud["distance"] = [4.0, 5, 6]
    assert drawn(cloud, "distance")[0].child_axes[0].get_ylim() == (4, 6)


def test_the_counts_are_measurements_and_significant_is_a_label():
    for name in ("count_before", "count_after"):
        assert color_points(name, np.array([0, 12, 12], np.int32)).limits == (0, 12)
    for dtype in (bool, "u1", "f4"):
        swatches = color_points("significant", np.array([0, 1], dtype)).swatches
        assert list(swatches) == ["not significant", "significant"]
    results = {"count_after": np.array([2, 2, 8]), "significant": np.array([1.0, 1, 0])}
    pooled = vx.voxel_downsample(vx.PointCloud(np.zeros((3, 3)), results), 1)
    assert (pooled["count_after"].tolist(), pooled["significant"].tolist()) == ([4], [1])
