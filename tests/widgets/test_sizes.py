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
    one_up = size + 10 ** np.floor(np.log10(size))
    assert measured(cloud, size)[1] <= tolerance < measured(cloud, one_up)[1]
    assert "It is the coarsest size tried" in words(dashboard.sizes)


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
