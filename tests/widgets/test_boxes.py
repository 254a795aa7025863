"""Text that a box refuses keeps its error, and nothing is made of the value that it hides."""

import tempfile

import numpy as np
import pytest

import voxlens as vx
from widget_user import click_download, click_point, control, enter, upload, words


@pytest.fixture
def dashboard(cloud):
    dashboard = vx.explore(cloud.points[:300], 1)
    dashboard.color_by, dashboard.sizes.tolerance = "outliers", 0.5
    return dashboard


@pytest.mark.parametrize(
    ("label", "mended"),
    [("Voxel size", 1), ("Tolerance", 0.5), ("Deviations", 2), ("Key", "1 2 3"), ("Path", "")],
)
def test_no_button_acts_on_the_old_value(dashboard, label, mended, tmp_path):
    before = dashboard.grid, dashboard.color_by
    enter(dashboard, label, "1,5")
    said = words(dashboard, "message")
    assert "1,5" in said
    for button in ("Use", "Finer", "Coarser", "Clusters"):
        control(dashboard, button).click()
        assert (dashboard.grid, dashboard.color_by) == before
    assert not click_download(dashboard, tmp_path)
    assert control(dashboard, label).value == "1,5"
    assert dashboard._message.value.count("1,5") == 1  # above the tabs, whichever is open
    control(dashboard, "Top").click()
    assert words(dashboard, "message") == said

    enter(dashboard, label, mended)
    assert not words(dashboard, "message")
    control(dashboard, "Use").click()
    assert dashboard.voxel_size == dashboard.sizes.advised != 1
    assert click_download(dashboard, tmp_path)


@pytest.mark.parametrize(
    ("crs", "cell", "tolerance"),
    [
        ("EPSG:2992", "3.28 ft", "1.64 ft"),
        ("EPSG:2229", "3.28 US ft", "1.64 US ft"),
        ("EPSG:32612+8228", "1 m", "1.64 ft"),
        (None, "1", "0.5"),
    ],
)
def test_a_hint_is_in_the_boxs_unit_and_can_be_typed(cloud, crs, cell, tolerance):
    dashboard = vx.explore(vx.PointCloud(cloud.points[:300], crs=crs), 1)
    dashboard.color_by = "height above ground"
    analysis = dashboard.analysis
    assert control(analysis, "Cell").placeholder == cell
    assert control(analysis, "Off level by").placeholder == tolerance
    before = analysis.options
    for name, box in analysis._boxes.items():
        if before[name] is None:
            setattr(analysis, name, 2)
            enter(analysis, box.description, box.placeholder)
    assert (analysis.options, words(dashboard, "message")) == (before, "")


def test_a_length_may_be_typed_in_another_unit(cloud):
    dashboard = vx.explore(vx.PointCloud(cloud.points[:300], crs="EPSG:2992"), 1)
    dashboard.color_by = "ground"
    enter(dashboard, "Cell", "1 m")
    enter(dashboard, "Voxel size", "2ft")
    assert (dashboard.analysis.cell, dashboard.voxel_size) == (pytest.approx(1 / 0.3048), 2)
    dashboard.show(cloud)
    enter(dashboard, "Voxel size", "1 m")  # nothing says how long this scan's unit is
    assert words(dashboard, "message").startswith("Voxel size is '1 m'; expected a number")


def test_each_error_ends_with_its_own_text(dashboard):
    enter(dashboard, "Path", "~nobody-here/x.las")
    enter(dashboard, "Key", "1, 2, x")
    enter(dashboard, "Deviations", "-1")
    enter(dashboard, "Voxel size", "")
    assert words(dashboard.probes, "message") == "Key is '1, 2, x'; expected 3 integers"
    click_point(dashboard, 5)  # which chooses a key
    assert not words(dashboard.probes, "message")
    assert words(dashboard.analysis, "message").startswith("Deviations is -1")
    dashboard.color_by = "clusters"  # which hides that box
    assert control(dashboard, "Deviations").value == "2"
    assert "Voxel size is ''" in words(dashboard, "message")
    dashboard.voxel_size = 2
    assert words(dashboard, "message") == "~nobody-here/x.las: No such file or directory"


def test_any_other_error_ends_at_the_next_action_anywhere(dashboard, tmp_path):
    (tmp_path / "bad.ply").write_text("ply\nnonsense")
    upload(dashboard, tmp_path / "bad.ply")
    assert words(dashboard, "message").startswith("bad.ply")
    control(dashboard, "Next worst").click()
    assert not words(dashboard, "message")


@pytest.mark.parametrize("names", ["_,y,x,z", " ['_', 'y', 'x', 'z']"])
@pytest.mark.parametrize("is_upload", [False, True])
def test_a_file_that_needs_its_columns_named_gets_a_box(
    dashboard, rng, tmp_path, monkeypatch, is_upload, names
):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    rows = np.c_[101 + 4 * np.arange(40), (9 * rng.random((40, 3)) + (4.9e6, 5e5, 12)).round(2)]
    np.savetxt(path := tmp_path / "stakes.csv", rows, "%d,%.2f,%.2f,%.2f")
    box = control(dashboard, "Columns")
    assert box.layout.display == "none"
    upload(dashboard, path) if is_upload else enter(dashboard, "Path", path)
    said = words(dashboard, "message")
    assert "“id,x,y,z”" in said
    assert "Type the names into the Columns box" in said
    assert box.layout.display is None

    enter(dashboard, "Columns", "a,b")
    assert "stakes.csv" in words(dashboard, "message")
    enter(dashboard, "Columns", names)
    assert (dashboard.path.name, words(dashboard, "message")) == ("stakes.csv", "")
    dashboard.voxel_size = 1e-3
    np.testing.assert_array_equal(dashboard.grid.centroids, rows[:, [2, 1, 3]])
    assert (box.layout.display, box.value, list(scratch.iterdir())) == ("none", "", [])
