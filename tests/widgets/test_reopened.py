"""A download that is opened again looks as it did when it was computed."""

import numpy as np
import pytest

import voxlens as vx
from voxlens.plot import change_maps
from widget_user import drawn_colors, words


def picture(dashboard, color_by):
    """The points' colours, and the legend without its title."""
    dashboard.color_by = color_by
    title, coloring = dashboard._coloring(slice(None))
    assert words(dashboard, "legend").startswith(title)
    return coloring.rgb.tolist(), coloring.swatches, coloring.limits


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("prefix", ["", "computed_"])
@pytest.mark.parametrize("extension", ["laz", "ply", "pcd", "csv", "npz"])
def test_labels_keep_their_colours_and_names(extension, prefix, rng, tmp_path):
    layers = {"clusters": "cluster", "ground": "ground", "outliers": "outlier"}
    layers |= {"isolated": "isolated"}
    points = rng.random((1500, 3)) * (40, 40, 0.1)
    points[:20, 2] += rng.random(20) * 300
    cloud = vx.PointCloud(points, dict.fromkeys(layers.values(), points[:, 0]) if prefix else {})
    dashboard = vx.explore(cloud, 2)
    dashboard.analysis.cluster_radius = 1.1
    computed = {
        saved: picture(dashboard, f"{layer} (computed)" if layer in cloud else layer)
        for layer, saved in layers.items()
    }
    assert "noise" in computed["cluster"][1]
    vx.write(tmp_path / f"all.{extension}", dashboard.analysis.annotated())
    reopened = vx.explore(tmp_path / f"all.{extension}", 2)
    for saved, before in computed.items():
        assert picture(reopened, prefix + saved) == before


def test_a_change_is_drawn_alike_in_the_dashboard_and_in_any_layers_of_a_view(rng):
    results = {"distance": np.array([2, 2, -1, -1, 0.3, np.nan]), "significant": np.arange(6) < 4}
    cloud = vx.PointCloud(rng.random((6, 3)), results, "EPSG:32610")
    expected = change_maps(cloud)["distance"].colors().rgb
    dashboard, view = vx.explore(cloud), vx.show(west=cloud[:2], east=cloud[2:])
    assert dashboard.color_by == "distance"
    assert words(dashboard, "legend") == "distance (m) -22 not significant no result"
    np.testing.assert_array_equal(drawn_colors(dashboard), expected)
    np.testing.assert_array_equal(drawn_colors(view, "east"), expected[2:])
