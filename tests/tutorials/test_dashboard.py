"""The dashboard's tutorial, on real scans."""

import numpy as np
import pytest

import voxlens as vx

# The axis that heights lie along.
SCANS = {"nebraska_1_4.las": "z", "bmx_2010.las": "z", "sweep_source.ply": "z", "office1.pcd": "y"}


def error_at(size, scan, axis, k=3):
    grid = vx.voxelize(scan, size)
    return np.sqrt(np.nanmean((grid.interpolate(grid.pool(scan[axis]), k=k) - scan[axis]) ** 2))


def check_the_chart(charts, scan, axis, k=3):
    chart = charts["What each size loses"]
    assert chart.get_ylabel() == f"error in {axis}"
    size, error = chart.lines[0].get_xydata()[-1]
    assert error == pytest.approx(error_at(size, scan, axis, k), rel=0.01)


@pytest.mark.parametrize("name", SCANS)
def test_the_marked_line_gives_a_size_for_that_scans_heights(name, scan_path, follow, charts):
    scan, axis = vx.read(scan_path(name)), SCANS[name]
    dashboard = follow(7, scan).dashboard

    assert 0.7 < error_at(dashboard.voxel_size, scan, axis) / dashboard.sizes.tolerance < 1.001
    assert np.array_equal(dashboard.analysis.values, vx.outliers(scan, sigmas=3))
    assert "is an outlier" in dashboard.analysis.summary
    check_the_chart(charts, scan, axis)


@pytest.mark.parametrize("name", ["nebraska_1_4.las", "extra_fields.ply"])
def test_later_cells_follow_a_scan_that_is_opened_in_the_page(name, scan_path, cells_of, charts):
    first, *later = cells_of(7)
    exec(first, names := {"own": vx.sample_scan()[::50]})
    dashboard = names["dashboard"]
    for cell in later + later[:1]:  # the last finds the observer in place
        dashboard.show(scan_path(name), 3)
        dashboard.neighbors.k, dashboard.hash_name = 5, "spatial"
        exec(cell, names)

    scan = vx.read(scan_path(name))
    check_the_chart(charts, scan, "z", k=5)
    assert names["mask"].shape == (len(scan),)
    assert names["grids"][-1] == repr(dashboard.grid)


def test_the_lasso_and_the_ruler_are_read_back(cells_of, charts, capsys):
    from widget_user import draw_lasso  # needs ipywidgets, without which `charts` skips

    first, *later = cells_of(7)
    exec(first, names := {"own": vx.sample_scan()[::50]})
    view = names["dashboard"].view
    draw_lasso(view, [(-9e3, -9e3), (9e3, -9e3), (9e3, 9e3), (-9e3, 9e3)])
    view.measured = [(1, 1, 1), (4, 5, 1)]
    exec(next(cell for cell in later if "view.selected" in cell), names)

    assert capsys.readouterr().out.splitlines() == [
        "the lasso holds 6,866 of the 6,866 points of 'scan'",
        "the ruler spans [3. 4. 0.] in x, y and z",
    ]
