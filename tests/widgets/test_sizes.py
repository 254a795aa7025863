"""Which voxel size, and the dashboard's findings as text."""

import re

import numpy as np
import pytest

import voxlens as vx
from widget_user import control, enter, markup, pictures, words


def measured(cloud, size):
    grid, z = vx.voxelize(cloud, size), cloud.points[:, 2]
    return len(grid), np.nanmean((grid.interpolate(grid.pool(z)) - z) ** 2) ** 0.5


@pytest.mark.parametrize("tolerance", [1e-3, 0.07, 0.3])
def test_the_advice_is_the_coarsest_size_within_the_tolerance(cloud, tolerance):
    dashboard = vx.explore(cloud, 0.37)
    dashboard._tabs.selected_index = 4
    enter(dashboard, "Tolerance", tolerance)
    for size, voxels, error in dashboard.sizes.trials:
        assert (voxels, error) == pytest.approx(measured(cloud, size))
    control(dashboard, "Use").click()
    size = dashboard.voxel_size
    next_up = min(trial.size for trial in dashboard.sizes.trials if trial.size > size)
    assert measured(cloud, size)[1] <= tolerance < measured(cloud, next_up)[1]
    assert next_up <= 1.1 * size
    assert "It is the coarsest size tried" in words(dashboard.sizes)


def test_the_advice_is_within_a_tenth_of_the_coarsest_on_a_real_scan(scan_path):
    cloud = vx.read(scan_path("autzen_trim.laz"))
    dashboard = vx.explore(cloud)
    enter(dashboard, "Tolerance (ft)", "1.5 ft")
    coarsest = max(size for size in range(10, 40) if measured(cloud, size)[1] <= 1.5)
    assert dashboard.sizes.advised == coarsest == 19


def test_a_size_beyond_a_near_miss_is_found(scan_path):
    cloud = vx.read(scan_path("topography.laz"))
    dashboard = vx.explore(cloud)
    dashboard.sizes.tolerance = 4.1
    assert measured(cloud, 34)[1] > 4.1 >= measured(cloud, 52)[1]
    assert dashboard.sizes.advised >= 52 / 1.1


@pytest.mark.parametrize(("typed", "share"), [("2", 0.02), ("2%", 0.02), (" 0.7 %", 0.007)])
def test_the_tolerance_for_labels_is_a_percentage_in_the_page(cloud, typed, share):
    dashboard = vx.explore(cloud, 1)
    dashboard.attribute, dashboard._tabs.selected_index = "classification", 4
    sizes = dashboard.sizes
    enter(dashboard, "Tolerance (%)", typed)
    assert sizes.tolerance == share
    (error,) = (trial.error for trial in sizes.trials if trial.size == sizes.advised)
    assert 0 < error <= share
    assert f"tolerance of {100 * share:g}% is {sizes.advised:g}" in words(sizes)
    assert f"is {100 * error:.3g}%." in words(sizes)
    assert "share of wrong classification (%)" in words(sizes, "table")

    sizes.tolerance = 0.07
    assert control(dashboard, "Tolerance").value == "7"
    enter(dashboard, "Tolerance", "-10")
    assert words(sizes, "message") == "Tolerance is '-10'; expected a percentage from 0 to 100"
    dashboard.attribute = "intensity"
    enter(dashboard, "Tolerance", 200)
    assert (control(dashboard, "Tolerance").description, sizes.tolerance) == ("Tolerance", 200)


def test_a_tolerance_that_nothing_meets_and_one_for_another_attribute(cloud):
    cloud.points[1], cloud["intensity"][:2] = cloud.points[0], (0, 900)
    dashboard = vx.explore(cloud, 1)
    dashboard.sizes.tolerance = 5
    dashboard.attribute = "intensity"
    assert dashboard.sizes.tolerance is None
    control(dashboard, "Use").click()
    assert words(dashboard, "message") == "Give a tolerance first"
    dashboard.sizes.tolerance = 5
    assert dashboard.sizes.advised is None
    assert "No size is within the tolerance of 5" in dashboard.sizes.summary
    control(dashboard, "Use").click()
    assert words(dashboard, "message") == "No size is within the tolerance of 5"
    assert dashboard.voxel_size == 1
    with pytest.raises(ValueError, match="tolerance is -1"):
        dashboard.sizes.tolerance = -1


def test_long_work_shows_its_progress(cloud, monkeypatch):
    monkeypatch.setattr("voxlens.widgets._notices.QUICK_SECONDS", 0)
    dashboard, shown = vx.explore(cloud, 1), []
    dashboard.children[0].observe(
        lambda change: shown.append(change.new), "value"
    )  # over every tab
    dashboard._tabs.selected_index = 4
    steps = re.findall(r'value="(\d)" max="7"', "".join(shown))
    assert steps[:7] == list("0123456")
    dashboard.color_by = "normals"
    assert any("Computing normals… <progress" in status for status in shown)
    assert not markup(dashboard, "status").strip()


def test_the_summary_has_every_tabs_findings_though_none_was_opened(cloud):
    cloud["a<b"] = cloud["intensity"].astype(float)
    dashboard = vx.explore(cloud, 1)
    dashboard.attribute, dashboard.color_by, dashboard.sizes.tolerance = "a<b", "outliers", 20
    summary = dashboard.summary
    assert summary.startswith(f"point cloud: 3,000 points, 1 not finite; {len(dashboard.grid)} vox")
    assert "RMS error in a<b" in summary
    assert not re.search("</|&", summary)
    for position, tab in enumerate(dashboard._tabs.children):
        dashboard._tabs.selected_index = position
        assert words(tab) in " ".join(summary.split()) != ""
        assert all(re.match('<img alt="Chart. .+ against .+"', chart) for chart in pictures(tab))


def test_a_column_has_one_number_format():
    points, values = [[0.5, 0], [0.0135, 0], [12, 0]], [1e-3, 0.25, 700]
    inspector = vx.widgets.NeighborInspector(points, [[0, 0]], values)
    cells = re.findall(r"<td>([\d.]+)</td>", markup(inspector, "table"))
    assert cells[2::4] == ["0.013", "0.500", "12.000"]
    assert cells[3::4] == ["0.250", "0.001", "700.000"]
