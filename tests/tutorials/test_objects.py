"""The tutorial that separates objects, on real scans."""

import numpy as np
import pytest

import voxlens as vx

FOOT = 0.3048


def rows_in(points, result):
    """For each point that the tutorial kept, its row among these."""
    return vx.knn(points, result.even.points, 1)[1][:, 0]


def test_the_table_is_the_base_and_the_mug_stands_on_it(scan_path, follow):
    result = follow(10, vx.read(scan_path("table_mug.pcd")))
    x, ahead, _ = result.even.points.T

    # The table's plane in the camera's frame, where y is down and z is ahead.
    a, b, c = result.normal
    assert (a, -c, b) == pytest.approx((0.016, -0.838, -0.546), abs=0.01)
    assert result.offset == pytest.approx(0.529, abs=0.005)
    assert np.mean(result.names[ahead < 1.2] == "base") > 0.85
    assert set(result.names[ahead > 1.5]) == {"the rest"}  # the wall behind it

    mug = result.names == "object 1"
    assert result.height[mug].min() < 0.01
    assert 0.1 < result.height[mug].max() < 0.12
    assert 0.08 < np.ptp(x[mug]) < 0.15  # with its handle


# The floor's z, where it is nearest to the scanner. The room's ceiling and the office's desks are
# larger than what is seen of their floors. KITTI's lidar is 1.73 m above the road.
FLOORS = {
    "room_scan1.pcd": -1.27,
    "office1.pcd": -1.35,
    "sweep_source.ply": -1.98,
    "sweep_target.pcd": -1.98,
    "kitti/000000.bin": -1.73,
}


@pytest.mark.parametrize("name", FLOORS)
def test_the_floor_is_the_base_and_objects_are_above_it(name, scan_path, follow):
    result = follow(10, vx.read(scan_path(name)))

    assert -result.offset == pytest.approx(FLOORS[name], abs=0.1)
    assert result.tilt < 7
    assert np.mean(result.height < -4 * result.SPACING) < 0.01
    assert 0.04 < np.mean(result.names == "base") < 0.6
    assert {f"object {rank}" for rank in range(1, 6)} < set(result.names)
    assert result.of_dust.mean() > 0.9
    assert result.of_scan.mean() < 0.01


def test_a_level_survey_in_feet_has_its_vendors_ground_as_the_base(scan_path, follow, charts):
    scan = vx.read(scan_path("nebraska_1_4.las"))
    result = follow(10, scan)

    classes = scan["classification"][rows_in(scan.to_crs("utm").points, result)]
    assert np.all(result.names[classes == 2] == "base")
    assert np.mean(result.names[classes == 5] == "base") < 0.01  # tall plants
    tallest = FOOT * (scan["z"].max() - np.median(scan["z"][scan["classification"] == 2]))
    assert result.height[result.names == "object 1"].max() == pytest.approx(tallest, abs=0.6)
    assert {ax.get_ylabel()[1:] for ax in charts.values()} == {" (m)"}


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("lone_star.laz", "ground is not flat"),
        ("autzen_trim.laz", "too coarse"),
        ("topography.laz", "too coarse"),
        ("chablais.laz", "too coarse"),
        ("isprs/samp11-utm.pcd", "too coarse"),
        ("extrabytes.las", "too coarse"),
        ("bmx_2010.las", "too few points"),
        ("extra_fields.ply", "too few points"),
    ],
)
def test_a_scan_that_does_not_suit_is_told_why(name, reason, scan_path, follow):
    with pytest.raises(ValueError, match=reason):
        follow(10, vx.read(scan_path(name)))


def test_a_wall_is_not_taken_for_a_base(scan_path, follow):
    office = vx.read(scan_path("office1.pcd"))
    with pytest.raises(ValueError, match="no large level plane"):
        follow(10, office[abs(office["y"]) < 0.4])
