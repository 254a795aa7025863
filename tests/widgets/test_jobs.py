"""The dashboard's analyses come from the definitions of the jobs."""

import re

import numpy as np
import pytest
from scipy.spatial import KDTree

import voxlens as vx
from voxlens.cloud import Role
from voxlens.jobs import JOBS, Evidence, Job, Kind, Layer, Parameter, Reach, Strong
from widget_user import canvas, control, downloaded, drawn_colors, enter, markup, pictures, words

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def crowding(cloud, *, within=1.5, device=None):
    return vx.NeighborIndex(cloud.points, device=device).count(cloud.points, within)


def define(monkeypatch, function=crowding, parameter="crowd_radius", **fields):
    within = Parameter(parameter, Kind.LENGTH, "Crowd radius", "to count in", keyword="within")
    fields = {"reach": lambda cloud, within: Reach(within)} | fields
    job = Job("crowding", "the points nearby", function, ("Crowd",), (within,), **fields)
    monkeypatch.setitem(JOBS, job.name, job)


@pytest.fixture
def field():
    """A level field with a point each metre, and then a bird, an echo and a point of class 7."""
    points = [[x, y, 0] for x in range(20) for y in range(20)]
    points += [[9.5, 9.5, 30], [4.5, 4.5, -6.5], [9.5, 9.5, 31]]
    return vx.PointCloud(points, {"classification": np.array([1] * 402 + [7], np.uint8)})


def test_a_new_job_gets_a_button_a_box_colours_evidence_and_a_download(
    field, monkeypatch, tmp_path
):
    earlier = vx.explore(field, 1)
    define(monkeypatch)
    dashboard = vx.explore(field, 1)
    control(dashboard, "Crowding").click()
    assert dashboard.analysis.crowd_radius == 1.5
    enter(dashboard, "Crowd radius", 1)
    expected = crowding(field, within=1)
    np.testing.assert_array_equal(dashboard.analysis.values, expected)
    assert words(dashboard, "legend").startswith("crowding ")

    dashboard.neighbors.query = 21
    assert words(dashboard.analysis).startswith("Point 21 has crowding = 5. ")
    assert len(canvas(dashboard).marks["dots"]) == 1 + 5
    assert all(pictures(dashboard.analysis))
    saved = downloaded(dashboard, "all points", "npz", tmp_path)
    np.testing.assert_array_equal(saved["Crowd"], expected)

    with pytest.raises(ValueError, match="crowd_radius is 0"):
        dashboard.analysis.crowd_radius = 0
    dashboard.show(field)
    assert dashboard.analysis.crowd_radius == 1.5
    earlier.show(field)
    assert "crowding" not in control(earlier, "Colour by")._options_labels


@pytest.mark.parametrize("reach", [None, lambda cloud, within: Reach(neighbors=999)])
@pytest.mark.parametrize(
    "convert",
    [lambda n: n > 5, lambda n: np.where(n > 5, n, np.nan), lambda n: np.c_[n, n] / 2],
    ids=["mask", "gaps", "vectors"],
)
def test_any_kind_of_result_can_be_shown(field, monkeypatch, convert, reach):
    def converted(cloud, within=1.5, device=None):
        return convert(crowding(cloud, within=within))

    define(monkeypatch, converted, reach=reach)
    dashboard = vx.explore(field, 1)
    dashboard.color_by = "crowding"
    for dashboard.neighbors.query in (21, 400):
        assert re.match(r"Point \d+ has crowding = ", words(dashboard.analysis))
    assert len(np.unique(drawn_colors(dashboard), axis=0)) > 1


@pytest.mark.parametrize("default", [None, np.inf])
def test_a_default_that_is_no_plain_number_is_a_blank_box(field, monkeypatch, default):
    given = []

    def record(cloud, within=default, device=None):
        given.append(within)
        return np.zeros(len(cloud))

    define(monkeypatch, record, reach=None)
    dashboard = vx.explore(field, 1)
    dashboard.color_by = "crowding"
    for typed in (2, ""):
        enter(dashboard, "Crowd radius", typed)
    assert (given, dashboard.analysis.crowd_radius) == ([default, 2, default], None)


def test_a_job_is_given_only_the_points_that_it_takes(field, monkeypatch):
    define(monkeypatch, takes=Role.USABLE)
    dashboard = vx.explore(field, 1)
    dashboard.color_by, dashboard.neighbors.query = "crowding", 402
    assert (crowding(field)[400], dashboard.analysis.values[400]) == (2, 1)
    assert "leaves it out" in words(dashboard.analysis)


def test_a_jobs_own_evidence_is_shown_as_text(field, monkeypatch):
    def explain(result, point):
        return Evidence(["has ", Strong(f"<{result.values[point]}>"), " <i>near."], "<All>")

    define(monkeypatch, layers=(Layer("crowds", "Crowd", explain),))
    dashboard = vx.explore(field, 1)
    dashboard.color_by, dashboard.neighbors.query = "crowds", 0
    assert dashboard.analysis.summary == "Point 0 has <4> <i>near.\n<All>"
    assert "<b>&lt;4&gt;</b> &lt;i&gt;" in markup(dashboard.analysis, "answer")


def test_a_parameter_may_not_hide_a_member_of_the_tab(field, monkeypatch):
    define(monkeypatch, parameter="values")
    with pytest.raises(ValueError, match="crowding has a parameter values"):
        vx.explore(field, 1)


def test_an_isolated_point_is_explained_by_the_others_within_its_radius(field, tmp_path):
    dashboard, tree = vx.explore(field, 1), KDTree(field.points[:402])
    control(dashboard, "Isolated").click()
    np.testing.assert_array_equal(dashboard.analysis.values, vx.isolated(field))
    for point, verdict in ((400, "isolated"), (50, "not isolated")):
        dashboard.neighbors.query = point
        spacing = KDTree(field.points[:402, :2]).query(field.points[point, :2], 6)[0][-1]
        radius = 5 + 3 * spacing
        others = len(tree.query_ball_point(field.points[point], radius)) - 1
        assert words(dashboard.analysis).startswith(
            f"Point {point} is {verdict}: it has {others} other points within {radius:.3g} scan "
            "units, and needs 5. That distance"
        )
    assert words(dashboard.analysis).endswith(
        "Isolated: 3 points, 0.7%. That includes 1 that the file classes as noise."
    )
    dashboard.neighbors.query = 402
    assert "is isolated by its class" in words(dashboard.analysis)

    enter(dashboard, "Least radius", 30)
    dashboard.analysis.isolation_count = 3
    saved = downloaded(dashboard, "all points", "npz", tmp_path)
    np.testing.assert_array_equal(saved["isolated"], vx.isolated(field, radius=30, count=3))


@pytest.mark.parametrize("up", ["z", "-y"])
@pytest.mark.parametrize(("z", "gap"), [(-8, "8 scan units higher"), (14, "14 scan units lower")])
def test_a_point_far_from_the_level_of_a_sparse_scan_is_explained_by_that(z, gap, up):
    points = np.array([[45, 45, z]] + [[10 * x, 10 * y, 0] for x in range(9) for y in range(9)])
    dashboard = vx.explore(points if up == "z" else points[:, [0, 2, 1]] * (1, -1, 1), 1)
    dashboard.up, dashboard.color_by, dashboard.neighbors.query = up, "isolated", 0
    assert np.flatnonzero(dashboard.analysis.values).tolist() == [0]
    assert f"all but one, are at least {gap}." in words(dashboard.analysis)


@pytest.mark.parametrize("points", [[[1, 2, 3]], [[1, 2, 3]] * 30, [[0, 0], [1, 0], [900, 0]]])
def test_isolated_has_an_answer_for_a_degenerate_or_flat_cloud(points):
    dashboard = vx.explore(points)
    dashboard.color_by = "isolated"
    np.testing.assert_array_equal(dashboard.analysis.values, vx.isolated(points))
    assert not re.search("nan|inf", words(dashboard.analysis))


@pytest.mark.filterwarnings("ignore:.*withheld point")
@pytest.mark.parametrize("name", ["isolated", "outliers"])
def test_a_withheld_point_is_not_marked(field, name):
    field["withheld"] = np.arange(len(field)) == 400
    dashboard = vx.explore(field, 1)
    dashboard.color_by, dashboard.neighbors.query = name, 400
    assert not dashboard.analysis.values[400]
    assert "since it is withheld" in words(dashboard.analysis)
