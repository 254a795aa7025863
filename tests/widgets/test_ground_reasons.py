"""The page's reason for the ground gives the figures by which the filter decided."""

import re

import numpy as np
import pytest

import voxlens as vx
from voxlens.cloud import Role, has_role
from voxlens.jobs import Strong, evidence_for
from voxlens.jobs._numbers import beside_limit
from voxlens.survey import Basis, GroundJudge
from widget_user import enter, words

FIGURES = re.compile(r"it lies ([\d.]+) (.+?) (above|below) (.+), and the filter allows ([\d.]+) ")


def reason(dashboard, point):
    dashboard.color_by, dashboard.neighbors.query = "ground", point
    return words(dashboard.analysis)


def assert_the_figures_give_the_verdicts(cloud, device=None, most=None, **settings):
    ground, judge = (
        vx.ground(cloud, device=device, **settings),
        GroundJudge(cloud, device, **settings),
    )
    rows = np.flatnonzero(has_role(cloud, Role.CANDIDATE))
    rows = rows[:: len(rows) // most] if most else rows
    judged = [judge.judge(row) for row in rows]
    excess = np.array([abs(each.height) - each.allowance for each in judged])
    is_clear = ~(np.abs(excess) < 1e-4)  # of the kernel's rounding
    np.testing.assert_array_equal((excess <= 0)[is_clear], ground[rows][is_clear])
    assert all(ground[each.rows].all() for each in judged)
    return {each.basis for each in judged}


@pytest.mark.parametrize(
    ("name", "settings", "most"),
    [
        ("topography.laz", {}, None),
        ("chablais.laz", {}, 10_000),
        ("autzen_trim.laz", {}, 10_000),
        ("topography.laz", {"cell": 5, "tolerance": 0.2}, 4000),
        ("chablais.laz", {"cell": 0.2, "slope": 0.4, "width": 10, "tolerance": 0.1}, 4000),
        ("bmx_2010.las", {"tolerance": 0.2}, None),
        ("sweep_source.ply", {"tolerance": 0.15}, 4000),
    ],
)
def test_the_figures_give_the_filters_verdicts_on_real_scans(scan_path, name, settings, most):
    cloud = vx.read(scan_path(name))
    assert Basis.PLANE in assert_the_figures_give_the_verdicts(cloud, most=most, **settings)


def test_the_figures_give_the_verdicts_in_every_piece(rng, device, monkeypatch):
    monkeypatch.setattr("voxlens.survey._pieces._MOST_CELLS", 0)
    x, y = np.sort(rng.uniform(0, 900, 4000)), rng.uniform(0, 6, 4000)
    z = np.sin(x / 9) + rng.exponential(0.6, 4000) + 30 * (abs(x - 300) < 6)
    cloud = vx.PointCloud(np.c_[x, y, z].astype(np.float32))
    assert len(GroundJudge(cloud, device, width=16)._pieces) > 1
    assert assert_the_figures_give_the_verdicts(cloud, device, width=16) == set(Basis)


def test_the_words_agree_with_the_verdict(scan_path):
    dashboard = vx.explore(scan_path("topography.laz"))
    height, unit, side, basis, allowed = FIGURES.search(reason(dashboard, 63257)).groups()
    assert (height, unit, side, allowed) == ("1.70", "m", "above", "1.95")
    assert basis == "the plane through the nearest 6 bare points"
    result, compared = dashboard.analysis.shown, 0
    for point in range(0, len(result.values), 150):
        about = evidence_for(result, point).about_point
        verdict, *figures = (part.text for part in about if isinstance(part, Strong))
        if figures:
            compared += 1
            assert (float(figures[0]) <= float(figures[1])) == (verdict == "ground")
    assert compared > 100


@pytest.mark.parametrize(
    ("crs", "unit", "per_metre"),
    [("EPSG:32612", "m", 1), ("EPSG:32612+8228", "ft", 1 / 0.3048), ("EPSG:32612+5715", "m", -1)],
    ids=["metres", "z in feet", "depths"],
)
def test_the_figures_on_a_known_slope(crs, unit, per_metre):
    x, y = (np.indices((30, 30)).reshape(2, -1) + 0.5).astype(float)
    slope = np.c_[x, y, 0.1 * x]
    above = [[15.5, 15.5, 1.55 + rise] for rise in (0.2, 0.55, 0.7, 9)]
    dashboard = vx.explore(vx.PointCloud(np.r_[above, slope] * (1, 1, per_metre), crs=crs), 1)
    on_slope = 0.5 + 1.25 * 0.065  # the fit's ridge term flattens the slope of 0.1
    for point, verdict, height, basis, allowed in (
        (0, "ground", 0.2, "the lowest point of its cell", 0.25),
        (1, "ground", 0.55, "the plane", on_slope),
        (2, "not ground", 0.7, "the plane", on_slope),
        (3, "not ground", 9 - 0.4, "the highest bare point", 2.5),
    ):
        said = reason(dashboard, point)
        shown = FIGURES.search(said)
        assert f"is {verdict}:" in said
        assert (shown[2], shown[3], shown[4][: len(basis)]) == (unit, "above", basis)
        assert float(shown[1]) / abs(per_metre) == pytest.approx(height, abs=0.01)
        assert float(shown[5]) / abs(per_metre) == pytest.approx(allowed, abs=0.01)
    assert "it is the lowest point of its cell" in reason(dashboard, 4)
    enter(dashboard.analysis, "Off level by", abs(per_metre))
    assert "is ground: it lies" in reason(dashboard, 2)


@pytest.mark.parametrize(
    ("value", "is_within", "shown"),
    [
        (0.4, True, ("0.400", "0.500")),
        (0.50003, False, ("0.50003", "0.50000")),
        (0.5000001, True, ("0.500", "0.500")),
        (0.4999999, False, ("0.500001", "0.500000")),
    ],
)
def test_a_figure_is_shown_on_its_side_of_the_limit(value, is_within, shown):
    assert beside_limit(value, 0.5, is_within=is_within) == shown
