"""The 3-D view spends its points where the camera looks."""

import numpy as np
import pytest

import voxlens as vx
from voxlens.widgets import _stage
from widget_user import (
    canvas,
    click_point,
    control,
    drawn_colors,
    drawn_rows,
    enter,
    in_picture,
    spot,
    tell,
    words,
)

MOST = 2000


@pytest.fixture
def dashboard(rng, monkeypatch):
    """On a hill, with a knot that is far denser, a stray and a row that is not finite."""
    monkeypatch.setattr(_stage, "MOST_DRAWN", MOST)
    flat = np.vstack([rng.uniform(0, 100, (40_000, 2)), rng.normal(30, 0.05, (20_000, 2))])
    points = np.c_[flat + 500_000, 5 * np.sin(flat[:, 0] / 9)]
    points[3], points[4] = np.inf, (-1e9, 0, 0)
    return vx.explore(points, 2)


def in_view(dashboard, margin):
    """By projecting every point."""
    x, y, depth = in_picture(dashboard, dashboard.view._own.layer.points)
    farthest = np.maximum(abs(x) / canvas(dashboard).aspect, abs(y))
    return np.flatnonzero((farthest < margin) & (depth > 0))


def rest_near(dashboard, point, distance, aspect=1.3):
    target = dashboard.view._own.layer.points[point]
    camera = np.r_[target + 100 * distance * np.array([0.3, -0.4, 0.8]), target, 0, 0, 1]
    canvas(dashboard).set_state({"camera": camera.tolist(), "aspect": aspect})


@pytest.mark.parametrize(("point", "distance"), [(100, 0.25), (200, 0.02), (50_000, 0.0003)])
def test_every_point_in_view_is_drawn_once_they_fit_the_budget(dashboard, point, distance):
    rest_near(dashboard, point, distance)
    rows, seen = drawn_rows(dashboard), in_view(dashboard, 0.999)
    assert 0 < len(seen) < MOST
    assert np.isin(seen, rows).all()
    assert len(np.unique(rows)) == len(rows) <= 1.125 * MOST
    said = int(words(dashboard.view, "note").split()[1].replace(",", ""))
    assert len(seen) <= said <= len(in_view(dashboard, 1.001))
    assert len(np.setdiff1d(rows, seen)) > 50  # which a turn of the camera would find


@pytest.mark.parametrize("distance", [0.1, 1, 5])
def test_too_many_in_view_get_the_whole_budget_and_no_more(dashboard, distance):
    rest_near(dashboard, 50_000, distance)
    rows = drawn_rows(dashboard)
    assert len(np.unique(rows)) == len(rows)
    assert np.isin(rows, in_view(dashboard, 1.001)).sum() == pytest.approx(MOST, abs=3)
    assert "2,000 of the" in words(dashboard.view, "note")


def test_a_point_keeps_its_colour_and_its_number_wherever_the_camera_goes(dashboard):
    colors = []
    for distance in (0.2, 0.05):
        rest_near(dashboard, 100, distance)
        drawn = drawn_rows(dashboard).tolist().index(100)
        colors.append(drawn_colors(dashboard)[drawn].tolist())
    assert colors[0] == colors[1]
    late = spot(dashboard, drawn)
    control(dashboard, "Show all").click()
    tell(dashboard, "click", **late)
    assert dashboard.neighbors.query == 100
    assert click_point(dashboard, 7) == dashboard.neighbors.query


@pytest.mark.parametrize(("up", "axis"), [("z", (0, 0, 1)), ("-y", (0, -1, 0)), ("x", (1, 0, 0))])
def test_top_and_side_follow_the_up_axis(cloud, up, axis):
    dashboard = vx.explore(cloud, 1)
    enter(dashboard, "Up", up)

    def backward(label):
        control(dashboard, label).click()
        eye, target, upward = np.reshape(canvas(dashboard).camera, (3, 3))
        assert tuple(upward) == axis
        return (eye - target) / np.linalg.norm(eye - target)

    assert backward("Top") @ axis > 0.9999
    side, next_side = backward("Side"), backward("Side")
    assert [side @ axis, next_side @ axis, side @ next_side] == pytest.approx([0, 0, 0])
    assert len(in_view(dashboard, 1)) == 2999
    backward("Zoom to point")
    backward("Top")
    assert canvas(dashboard).camera[3:6] == canvas(dashboard).marks["dots"][0][0]
    with pytest.raises(ValueError, match="up is 'w'"):
        dashboard.up = "w"
