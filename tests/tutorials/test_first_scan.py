"""The first tutorial, on real scans."""

import numpy as np
import pytest

import voxlens as vx

UNKNOWN = "scan units"
# The axis that heights lie along, and the unit of x.
SCANS = {
    "lone_star.laz": ("z", "m"),
    "autzen_trim.laz": ("z", "ft"),
    "nebraska_1_4.las": ("z", "US ft"),
    "mvk_thin.las": ("z", "US ft"),
    "bmx_2010.las": ("z", "m"),  # and z is in feet
    "topography.laz": ("z", "m"),
    "chablais.laz": ("z", "m"),
    "extrabytes.las": ("z", UNKNOWN),
    "sweep_source.ply": ("z", UNKNOWN),
    "sweep_target.pcd": ("z", UNKNOWN),
    "room_scan1.pcd": ("z", UNKNOWN),
    "autzen_utm.pcd": ("z", UNKNOWN),
    "autzen_bmx.txt": ("z", UNKNOWN),
    "office1.pcd": ("-y", UNKNOWN),
    "table_mug.pcd": ("-y", UNKNOWN),
}


@pytest.mark.parametrize("name", SCANS)
def test_a_scan_is_thinned_restored_and_drawn_upright(name, scan_path, follow, charts):
    up, unit = SCANS[name]
    scan = vx.read(scan_path(name))
    result = follow(1, scan)

    points = scan.points[np.isfinite(scan.points).all(axis=1)]
    assert np.array_equal(result.heights, -points[:, 1] if up == "-y" else points[:, 2])
    assert 0.03 < len(result.saved) / len(points) < 0.25
    assert len(result.saved) == len(result.grid)
    assert np.sqrt(np.mean(result.lost**2)) < min(result.size / 4, result.heights.std() * 1.1)

    assert len(charts) == 3
    for ax in charts.values():
        assert ax.get_xlabel().endswith(f"({unit})")
        assert ax.yaxis_inverted() == (up == "-y")
        assert up == "z" or ax.get_ylabel().startswith("y")


@pytest.mark.parametrize("name", ["autzen.pts", "extra_fields.ply"])
def test_a_handful_of_points_is_refused(name, scan_path, follow):
    with pytest.raises(ValueError, match="too few points to thin"):
        follow(1, vx.read(scan_path(name)))


def test_degrees_are_refused_with_the_remedy(scan_path, follow):
    with pytest.raises(ValueError, match=r"degrees.*to_crs"):
        follow(1, vx.read(scan_path("bmx_2010.las")).to_crs("EPSG:4269"))
