"""Next worst and Back, across changes to the page."""

import pytest

import voxlens as vx
from widget_user import control, enter, words


def step(widget, label):
    assert not control(widget, label).disabled
    control(widget, label).click()
    return getattr(widget, "neighbors", widget).query


@pytest.fixture
def dashboard(cloud):
    return vx.explore(cloud, 1)


@pytest.mark.parametrize(
    ("label", "value"),
    [
        ("Neighbours, k", 7),
        ("Hash", "spatial"),
        ("Layout", "slab"),
        ("Voxel size", 0.3),
        ("Interpolate", "intensity"),
        ("Colour by", "outliers"),
    ],
)
def test_back_retraces_the_steps_after_a_change(dashboard, label, value):
    way = [dashboard.neighbors.query] + [step(dashboard, "Next worst") for _ in range(3)]
    enter(dashboard, label, value)
    dashboard._tabs.selected_index = 0
    assert [step(dashboard, "Back") for _ in range(3)] == way[2::-1]
    assert control(dashboard, "Back").disabled


def test_the_steps_go_on_if_the_ranking_is_the_same_and_else_start_over(dashboard, cloud):
    for _ in range(3):
        step(dashboard, "Next worst")
    dashboard.hash_name = "spatial"
    assert "number 3 among the worst" in words(dashboard.neighbors)
    step(dashboard, "Next worst")
    assert "number 4 among the worst" in words(dashboard.neighbors)

    fresh = vx.explore(cloud, 1)
    dashboard.attribute = fresh.attribute = "intensity"
    assert "among the worst" not in words(dashboard.neighbors)
    assert step(dashboard, "Next worst") == step(fresh, "Next worst")


def test_back_returns_from_a_chosen_point_but_not_to_another_scan(dashboard, cloud):
    worst = step(dashboard, "Next worst")
    enter(dashboard.neighbors, "Point", 11)
    enter(dashboard.neighbors, "Point", 12)
    assert step(dashboard, "Back") == worst
    dashboard.show(cloud[::-1])
    assert control(dashboard, "Back").disabled


def test_back_does_not_lead_into_another_cloud_of_a_batch(rng):
    inspector = vx.widgets.NeighborInspector(rng.random((2, 30, 3)), rng.random((2, 40, 3)))
    began = inspector.query
    step(inspector, "Next worst")
    inspector.refresh()
    assert step(inspector, "Back") == began
    step(inspector, "Next worst")
    inspector.batch = 1
    assert control(inspector, "Back").disabled
