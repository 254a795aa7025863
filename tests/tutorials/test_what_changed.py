"""The tutorial on change, on its own hillside and on real surveys."""

import numpy as np
import pytest

import voxlens as vx

ON_ALL, ON_STABLE = "aligned on all the ground", "aligned on stable ground"


@pytest.fixture
def bmx(scan_path):
    """x and y are in metres, and z in feet."""
    return [vx.read(scan_path(f"bmx_{year}.las")) for year in (2010, 2023)]


def halves(scan):
    is_early = np.random.default_rng(0).random(len(scan)) < 0.5
    return scan[is_early], scan[~is_early]


def test_the_claims_about_the_made_up_hillside_are_true(cells_of, follow):
    first_cell = {}
    exec(cells_of(13)[0], first_cell)
    result = follow(13, first_cell["made_up_epochs"]())

    assert result.on_all.converged and result.on_stable.converged
    assert result.misalignments[ON_STABLE] < 0.01 and result.misalignments[ON_ALL] > 0.1
    assert np.percentile(abs(result.distance - result.truth)[result.has_moved], 95) < 0.03

    false_alarms = {trial: stable for trial, (stable, _) in result.shares.items()}
    assert false_alarms[ON_ALL, 0] > 0.4
    assert false_alarms[ON_STABLE, 0] == pytest.approx(0.05, abs=0.01)
    assert false_alarms[ON_STABLE, result.registration_error] < 0.01
    assert result.significant[abs(result.truth) > 0.1].all()
    assert result.shares[ON_STABLE, 0.2][1] < 0.6

    # The integrals of the scar's and the deposit's formulas.
    truth = np.pi * np.array([2.5 * 18 * 22 / 2, 1.4 * 38 * 30 / 3])
    assert result.volumes["the truth"] == pytest.approx(truth, rel=0.001)
    assert result.volumes["significant cells"] == pytest.approx(truth, rel=0.01)
    assert np.all(result.volumes["all cells"] > 1.05 * truth)


def test_a_track_that_was_rebuilt_all_over_stays_as_delivered(bmx, follow, charts, capsys):
    result = follow(13, bmx)

    assert result.chosen == "as delivered"
    assert result.volumes["all cells"] == pytest.approx((48, 480), abs=10)
    assert 400 < result.volumes["significant cells"][1] < 480
    as_stored = vx.m3c2(*bmx, result.RADIUS, depth=result.DEPTH)["distance"]  # in metres
    assert np.nanpercentile(abs(result.distance - as_stored), 90) < 0.001

    assert all(ax.get_xlabel().endswith(" (m)") for ax in charts.values() if ax.get_xlabel())
    assert "tru" not in capsys.readouterr().out  # neither "truth" nor "truly"
    assert result.dashboard.color_by == "change"
    assert result.dashboard.analysis.cylinder_radius == result.RADIUS


def test_epochs_in_two_systems_are_brought_into_one(bmx, follow):
    result = follow(13, [bmx[0].to_crs("utm"), bmx[1]])

    assert result.volumes["all cells"] == pytest.approx((48, 480), abs=10)


@pytest.mark.parametrize("name", ["chablais.laz", "topography.laz", "autzen_trim.laz"])
def test_a_mound_is_found_under_the_trees_of_a_misaligned_survey(name, scan_path, follow):
    scan = vx.read(scan_path(name))
    before, after = halves(scan)
    after = after.to_crs("utm")  # autzen_trim.laz is in feet, and `before` stays so
    ground = after.points[after["classification"] == 2, :2]
    centre, radius, height = np.median(ground, axis=0), np.ptp(ground, axis=0).min() / 4, 2

    def mound(cloud):
        squared = np.sum((cloud.points[:, :2] - centre) ** 2, axis=1) / radius**2
        return height * np.maximum(0, 1 - squared) ** 2

    after["z"] = after["z"] + mound(after)
    after.points = after.points + np.array([0.3, -0.2, 0.15])
    result = follow(13, [before, after])

    assert result.chosen == ON_STABLE
    rise = mound(result.before.to_crs("utm"))
    assert abs(np.nanmedian(result.distance[rise == 0])) < 0.03
    assert result.significant[rise == 0].mean() < 0.05
    assert result.significant[rise > 1].mean() > 0.95
    # The mound's thin edge is not significant, so up to a fifth of it is missed.
    cut, fill = np.divide(result.volumes["significant cells"], np.pi * radius**2 * height / 3)
    assert cut < 0.05 and 0.8 < fill < 1.05


def test_surveys_without_classes_have_their_ground_found(bmx, follow):
    bare = [vx.PointCloud(scan.points, crs=scan.crs) for scan in bmx]

    assert follow(13, bare).volumes["all cells"][1] == pytest.approx(480, rel=0.1)


def test_a_scan_without_a_crs_is_told_why(bmx, follow):
    with pytest.raises(ValueError, match="no CRS"):
        follow(13, [bmx[0], vx.PointCloud(bmx[1].points)])


def test_scans_of_two_places_are_told_why(bmx, follow):
    bmx[1]["x"] = bmx[1]["x"] + 1000
    with pytest.raises(ValueError, match="do not overlap"):
        follow(13, bmx)
