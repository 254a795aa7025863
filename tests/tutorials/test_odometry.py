"""The odometry's tutorial, with its sweeps cut from real scans."""

import numpy as np
import pytest

import voxlens as vx

# The unit in the figures, and the scan's height in it.
SCANS = {
    "office1.pcd": ("scan units", 3.78),  # along y
    "room_scan1.pcd": ("scan units", 3.06),
    "sweep_source.ply": ("scan units", 12.19),
    "lone_star.laz": ("m", 15.68),
    "autzen_trim.laz": ("m", 114.25 * 0.3048),
}


@pytest.mark.parametrize("name", SCANS)
def test_the_path_and_the_pose_are_found(name, scan_path, follow, charts):
    unit, height = SCANS[name]
    result = follow(12, vx.read(scan_path(name)))

    assert np.ptp(result.scene[:, 2]) == pytest.approx(height, abs=0.01)
    assert charts["From above"].get_xlabel() == f"x ({unit})"
    assert result.errors.max() < 0.003 * result.length
    assert result.drive.layers == ["truth", "map", "path"]

    for method, found in result.attempts.items():
        error = result.moved(result.source, found.transform - result.between)
        assert found.converged == (abs(error).max() < result.VOXEL)
        assert found.converged or method == "register"


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("table_mug.pcd", "did not converge"),  # some sweeps see only the table
        ("mvk_thin.las", "too few points"),
        ("extra_fields.ply", "too few points"),
    ],
)
def test_a_scan_that_does_not_suit_is_told_why(name, reason, scan_path, follow):
    with pytest.raises(ValueError, match=reason):
        follow(12, vx.read(scan_path(name)))
