"""Labels get swatches and names, measurements a scale, and colours are drawn as they are."""

import io

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import voxlens as vx
from voxlens.plot import color_points

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

GREY = "#b8bec6"


def hexes(coloring):
    return [to_hex(rgb / 255) for rgb in coloring.rgb]


def legend_of(cloud, color, **options):
    """The names of the swatches, or None if there is a scale."""
    ax = vx.plot.scan(cloud, color, ax=Figure().add_subplot(), **options)
    ax.figure.savefig(io.BytesIO(), format="raw")
    assert bool(ax.child_axes) != bool(ax.get_legend())
    return ax.get_legend() and [text.get_text() for text in ax.get_legend().texts]


@pytest.mark.parametrize("dtype", ["i1", "i4", "i8", "f4", ">f8"])
@pytest.mark.parametrize("name", ["cluster", "computed_computed_cluster", "scalar_Cluster"])
def test_noise_is_grey_and_no_cluster_is(name, dtype):
    coloring = color_points(name, np.array([-1, 0, 1, 0], dtype))
    assert list(coloring.swatches) == ["0", "1", "noise"]
    assert hexes(coloring) == [coloring.swatches[each] for each in ("noise", "0", "1", "0")]
    assert hexes(coloring)[0] == GREY and len(set(hexes(coloring))) == 3


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f4"])
@pytest.mark.parametrize(
    ("name", "names"),
    [
        ("ground", ["other", "ground"]),
        ("computed_outlier", ["kept", "outlier"]),
        ("Isolated", ["kept", "isolated"]),
    ],
)
def test_a_jobs_mask_has_its_names_in_any_dtype(name, names, dtype):
    coloring = color_points(name, np.array([1, 0, 1], dtype))
    assert list(coloring.swatches) == names
    assert hexes(coloring) == [coloring.swatches[names[each]] for each in (1, 0, 1)]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ground", [410.0, 412, 415]),
        ("height_above_ground", [0.0, 1, 1]),
        ("outlier", [0, 0.5, 1]),
        ("class_probability", [0.1, 0.5, 1]),
        ("intensity", [0, 1, 2]),
        ("count", [0, 1, 2]),
        ("return_number", [1, 2, 2]),
        ("", [0.0, 1, 2]),
        ("", [-2, -1, 0]),
    ],
)
def test_measurements_keep_a_scale(name, values):
    assert color_points(name, np.array(values)).limits == (values[0], values[-1])


@pytest.mark.parametrize("name", ["classification", "scalar_Classification"])
@pytest.mark.parametrize("shape", [(5,), (5, 1)])
def test_classes_that_are_floats_have_their_names(name, shape):
    values = np.reshape([2.0, 6, np.nan, -9999, 2], shape)
    coloring = color_points(name, values, no_data=np.full(shape[1:], -9999.0))
    assert list(coloring.swatches) == ["2 ground", "6 building", "no value"]
    assert hexes(coloring) == ["#a6761d", "#cc3311", GREY, GREY, "#a6761d"]


@pytest.mark.parametrize(
    "kinds",
    [
        np.arange(-1, 300),
        np.int8([-128, 5, 127]),
        np.array([3, 2**40, 2**62]),
        np.uint64([0, 2**64 - 2, 2**64 - 1]),
        np.array([4.0, 2**40]),
        np.array(["oak", "ash", "elm"]),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
    ],
)
def test_a_label_has_its_own_colour_whichever_rows_are_shown(kinds, rng):
    picks = rng.integers(1, len(kinds), 50_000)
    picks[1] = 0  # too rare for a sample to have it
    whole = color_points("tree_id", kinds[picks])
    assert len(np.unique(np.c_[picks, whole.rgb], axis=0)) == len(kinds)
    assert len(np.unique(whole.rgb, axis=0)) == len(kinds)
    some = color_points("tree_id", kinds[picks], rows=np.array([7, 1]))
    assert (some.rgb.tolist(), some.swatches) == (whole.rgb[[7, 1]].tolist(), whole.swatches)


@pytest.mark.parametrize("name", ["", "cluster", "ground", "classification", "colors", "label"])
@pytest.mark.parametrize("shape", [(0,), (0, 3), (2,), (2, 3), (2, 2, 2)])
def test_nothing_but_missing_values_is_grey(name, shape):
    assert hexes(color_points(name, np.full(shape, np.nan))) == [GREY] * shape[0]
    assert color_points(name, np.zeros(shape, int)).rgb.shape == (shape[0], 3)


def test_results_without_a_name_get_swatches_and_counts_do_not(scan_path):
    cloud = vx.read(scan_path("autzen_trim.laz"))
    points = cloud.points
    for radius, least in ((3, 5), (5, 1), (5, 10)):
        labels = vx.cluster(points, radius, min_points=least)
        names = legend_of(points, labels)
        assert names[-1] == f"a colour for each of {labels.max() + 1:,}"
        assert str(np.bincount(labels[labels >= 0]).argmax()) in names
        assert ("none (-1)" in names) == (least > 1)
    assert legend_of(points, vx.planes(points, 1, count=3)[1]) == ["0", "1", "2", "none (-1)"]
    assert legend_of(points, points[:, 2] > 430) == ["False", "True"]
    assert legend_of(points, cloud["classification"]) == ["1", "2"]
    assert legend_of(cloud, cloud["classification"]) == ["1 unclassified", "2 ground"]

    for size in (3, 5, 20):
        grid = vx.voxelize(points, size)
        assert legend_of(points, grid.inverse)
        counts = grid.unpool(grid.counts)
        assert legend_of(points, counts) is None
    assert legend_of(points, counts - 1) is None
    for dtype in ("u1", "u2", "i8"):
        assert legend_of(points, cloud["intensity"].astype(dtype)) is None


def test_groups_of_one_size_are_labels_and_a_hump_is_counts(rng):
    assert color_points("", rng.integers(0, 200, 50_000)).limits is None
    assert color_points("", rng.poisson(3, 2000).clip(0, 9)).limits is not None
    assert color_points("", np.arange(500)).limits is not None


def test_the_caller_can_say_what_integers_are():
    points, values = np.eye(3), np.array([0, 1, 2])
    assert legend_of(points, values) == ["0", "1", "2"]
    for options in ({"cmap": "magma"}, {"limits": (0, 2)}, {"label": "intensity"}):
        assert legend_of(points, values, **options) is None
    assert legend_of(points, values + 100) is None
    assert legend_of(points, values + 100, label="tree id") == ["100", "101", "102"]


@pytest.mark.parametrize(("white", "dtype"), [(1, "f4"), (255, "u1"), (255, "f8"), (65535, "u2")])
def test_unnamed_colours_are_drawn_as_they_are(white, dtype):
    values = (np.array([[5, 1, 0], [0, 2, 4]]) * (white / 5)).astype(dtype)
    assert hexes(color_points("", values)) == ["#ff3300", "#0066cc"]


@pytest.mark.parametrize("name", ["", "normals", "computed_normals"])
def test_unit_vectors_are_drawn_as_normals(name):
    coloring = color_points(name, np.array([[0, -0.6, 0.8], [np.nan] * 3, [0, 0, 0]]))
    assert hexes(coloring) == ["#0099cc", GREY, "#000000"]
    assert coloring.key == "red along x, green y, blue z"


@pytest.mark.parametrize("row", [[0, -3, 4], [0, 1.5, 2]])
def test_other_vectors_go_by_their_length(row):
    length = np.linalg.norm(row)
    assert color_points("", np.outer([1, 2], row)).limits == (length, 2 * length)


def test_the_scale_of_many_values_spans_their_middle(rng):
    values = rng.random(1_000_000)
    values[[3, 5, 8]] = 1e9, np.inf, np.nan
    coloring = color_points("", values)
    assert coloring.limits == pytest.approx((0.005, 0.995), abs=0.001)
    assert [to_hex(coloring.rgb[row] / 255) for row in (3, 5, 8)] == ["#fde724", GREY, GREY]
    assert coloring.clipped == (True, True)
