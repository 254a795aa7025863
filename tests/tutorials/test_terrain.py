"""The tutorial on terrain and canopy, on real surveys."""

import numpy as np
import pytest

import voxlens as vx

pytest.importorskip("rasterio")

FOOT = 0.3048
# The metres in a unit of z, and the least and greatest number of tops that is plausible.
SURVEYS = {
    "autzen_trim.laz": (FOOT, 50, 200),
    "nebraska_1_4.las": (FOOT, 1, 5),
    "topography.laz": (1, 400, 1500),
    "chablais.laz": (1, 100, 300),
    "bmx_2010.las": (FOOT, 0, 0),  # bare ground, with x and y in metres
}


def check_no_seams(result):
    assert result.same.mean() > 0.999
    assert result.counts[result.RADIUS] == len(result.tops)
    assert result.counts[0] > len(result.tops) or not len(result.tops)


@pytest.mark.parametrize("name", SURVEYS)
def test_the_maps_are_in_metres_and_agree_with_the_vendors_ground(name, scan_path, follow, charts):
    metres, fewest, most = SURVEYS[name]
    scan = vx.read(scan_path(name))
    is_ground, is_noise = scan["classification"] == 2, scan["classification"] == 7
    z, heights = metres * scan["z"], metres * vx.height_above_ground(scan)
    result = follow(11, scan)

    assert result.ground[is_ground].mean() > 0.99
    assert np.mean(heights[result.ground] > 2) < 0.005
    assert np.nanpercentile(abs(result.terrain.at(result.cloud) - z)[is_ground], 95) < 0.4
    tallest = heights[~is_noise & ~result.noise].max()
    assert np.nanmax(result.canopy.values) == pytest.approx(tallest, abs=1)

    assert fewest <= len(result.tops) <= most
    assert np.all(heights[vx.knn(result.cloud, result.tops, 1)[1]] > 9)
    assert {ax.get_xlabel()[1:] for ax in charts.values() if ax.get_xlabel()} == {" (m)"}
    check_no_seams(result)


def test_a_survey_without_classes_needs_only_its_crs(scan_path, follow):
    scan = vx.read(scan_path("isprs/samp31-utm.pcd"))
    labelled = vx.read(scan_path("isprs/samp31-utm-ground.pcd"))
    is_ground = vx.knn(labelled, scan, 1)[0][:, 0] == 0
    scan.crs = "EPSG:32632"
    result = follow(11, scan)

    assert np.mean(result.ground == is_ground) > 0.95
    check_no_seams(result)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("mvk_thin.las", "too sparse"),
        ("lone_star.laz", "geocentric"),  # as its header wrongly says
        ("extrabytes.las", "no CRS"),  # it is in feet
        ("office1.pcd", "no CRS"),
        ("sweep_source.ply", "no CRS"),
    ],
)
def test_a_scan_that_does_not_suit_is_told_why(name, reason, scan_path, follow):
    with pytest.raises(ValueError, match=reason):
        follow(11, vx.read(scan_path(name)))
