"""The 3-D view spends its points where the camera looks."""

import numpy as np
import pytest

import voxlens as vx
from voxlens.widgets import _scene
from widget_user import click_point, control, drawn_positions, enter, words

MOST = 2000


@pytest.fixture
def dashboard(rng, monkeypatch):
    """On a hill, with a knot that is far denser, a stray and a row that is not finite."""
    monkeypatch.setattr(_scene, "MOST_DRAWN", MOST)
    flat = np.vstack([rng.uniform(0, 100, (40_000, 2)), rng.normal(30, 0.05, (20_000, 2))])
    points = np.c_[flat + 500_000, 5 * np.sin(flat[:, 0] / 9)]
    points[3], points[4] = np.inf, (-1e9, 0, 0)
    return vx.explore(points, 2)


def in_view(dashboard, margin):
    """By projecting every point."""
    viewer = dashboard._scene.viewer
    eye, target, up = np.reshape(viewer.camera, (3, 3))
    ahead = (target - eye) / np.linalg.norm(target - eye)
    right = np.cross(ahead, up) / np.linalg.norm(np.cross(ahead, up))
    x, y, depth = ((dashboard._scene._placed - eye) @ np.c_[right, np.cross(right, ahead), ahead]).T
    farthest = np.maximum(abs(x) / viewer.aspect, abs(y))
    return np.flatnonzero(farthest < margin * depth * np.tan(np.pi / 12))


def rest_near(dashboard, point, distance, aspect=1.3):
    target = dashboard._scene._placed[point].astype(float)
    camera = np.r_[target + distance * np.array([0.3, -0.4, 0.8]), target, 0, 0, 1]
    dashboard._scene.viewer.set_state({"camera": camera.tolist(), "aspect": aspect})


@pytest.mark.parametrize(("point", "distance"), [(100, 0.25), (200, 0.02), (50_000, 0.0003)])
def test_every_point_in_view_is_drawn_once_they_fit_the_budget(dashboard, point, distance):
    rest_near(dashboard, point, distance)
    rows, seen = dashboard._scene.rows, in_view(dashboard, 0.999)
    assert 0 < len(seen) < MOST
    assert np.isin(seen, rows).all()
    assert len(np.unique(rows)) == len(rows) <= 1.125 * MOST
    said = int(words(dashboard._scene, "note").split()[1].replace(",", ""))
    assert len(seen) <= said <= len(in_view(dashboard, 1.001))
    assert len(np.setdiff1d(rows, seen)) > 50  # which a turn of the camera would find


@pytest.mark.parametrize("distance", [0.1, 1, 5])
def test_too_many_in_view_get_the_whole_budget_and_no_more(dashboard, distance):
    rest_near(dashboard, 50_000, distance)
    rows = dashboard._scene.rows
    assert len(np.unique(rows)) == len(rows)
    assert np.isin(rows, in_view(dashboard, 1.001)).sum() == pytest.approx(MOST, abs=3)
    assert "2,000 of the" in words(dashboard._scene, "note")


def test_a_point_keeps_its_colour_and_its_number_wherever_the_camera_goes(dashboard):
    viewer, colors = dashboard._scene.viewer, []
    for distance in (0.2, 0.05):
        rest_near(dashboard, 100, distance)
        drawn = dashboard._scene.rows.tolist().index(100)
        colors.append(np.frombuffer(viewer.colors, np.uint32)[drawn])
    assert colors[0] == colors[1]
    late = {"position": drawn_positions(dashboard)[drawn].tolist()}
    control(dashboard, "Whole cloud").click()
    viewer._handle_custom_msg(late, [])
    assert dashboard.neighbors.query == 100
    assert click_point(dashboard, 7) == dashboard.neighbors.query


@pytest.mark.parametrize(("up", "axis"), [("z", (0, 0, 1)), ("-y", (0, -1, 0)), ("x", (1, 0, 0))])
def test_top_and_side_follow_the_up_axis(cloud, up, axis):
    dashboard = vx.explore(cloud, 1)
    enter(dashboard, "Up", up)

    def backward(label):
        control(dashboard, label).click()
        eye, target, upward = np.reshape(dashboard._scene.viewer.camera, (3, 3))
        assert tuple(upward) == axis
        return (eye - target) / np.linalg.norm(eye - target)

    assert backward("Top") @ axis > 0.9999
    side, next_side = backward("Side"), backward("Side")
    assert [side @ axis, next_side @ axis, side @ next_side] == pytest.approx([0, 0, 0])
    assert len(in_view(dashboard, 1)) == 2999
    backward("Zoom to point")
    backward("Top")
    assert dashboard._scene.viewer.camera[3:6] == dashboard._scene.viewer.marks["dots"][0][0]
    with pytest.raises(ValueError, match="up is 'w'"):
        dashboard.up = "w"
