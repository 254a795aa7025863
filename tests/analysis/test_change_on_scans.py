"""M3C2 on real scans: beside py4dgeo and CloudCompare, and against a change that is known."""

import logging

import numpy as np
import pytest

import voxlens as vx
from caching import cached_by_value
from reference import assert_same

SCANS = {"lone_star.laz": 0.2501, "autzen_trim.laz": 8.001, "topography.laz": 4.001}


@cached_by_value
def with_py4dgeo(before, after, core, radius, depth):
    py4dgeo = pytest.importorskip("py4dgeo")
    logging.getLogger("py4dgeo").disabled = True  # it would write a file into the working folder
    method = py4dgeo.M3C2(
        epochs=(py4dgeo.Epoch(before), py4dgeo.Epoch(after)),
        corepoints=core,
        cyl_radius=radius,
        normal_radii=[2 * radius],
        max_distance=depth,
        registration_error=0.01,
    )
    return *method.run(), method.directions()


@pytest.mark.parametrize(("name", "radius"), SCANS.items())
def test_as_py4dgeo_has_it(device, scan_points, name, radius):
    points = scan_points(name)
    points -= points.mean(axis=0)
    before, after = points[::2].copy(), points[1::2].copy()
    after[after[:, 0] > 5, 2] += 0.6 * radius
    # py4dgeo cuts a cylinder into ceil(depth / radius) parts. If that is even, the core point lies
    # on a cut, and is dropped or counted twice.
    core, depth = before[:: len(before) // 5000].copy(), 2.9 * radius
    distances, details, normals = with_py4dgeo(before, after, core, radius, depth)
    options = {"core": core, "depth": depth, "registration_error": 0.01, "device": device}
    found = vx.m3c2(before, after, radius, **options)

    # Where there is no plane, py4dgeo makes up a normal.
    fitted = np.isfinite(found["normals"][:, 0])
    assert fitted.mean() > 0.98
    np.testing.assert_allclose(found["normals"][fitted], normals[fitted], atol=1e-8)
    assert_same(found["count_before"][fitted], details["num_samples1"][fitted].astype(np.int32))
    assert_same(found["count_after"][fitted], details["num_samples2"][fitted].astype(np.int32))
    np.testing.assert_allclose(found["distance"][fitted], distances[fitted], atol=1e-8)
    enough = (found["count_before"] > 1) & (found["count_after"] > 1)
    assert enough.mean() > 0.8
    names = {"uncertainty": "lodetection", "spread_before": "spread1", "spread_after": "spread2"}
    for ours, theirs in names.items():
        expected = np.nan_to_num(details[theirs][enough])  # it may round a variance to below 0
        np.testing.assert_allclose(found[ours][enough], expected, atol=1e-8)


def test_as_cloudcompare_has_it_on_the_stored_coordinates(device, scan_points, scan_path):
    table = np.loadtxt(scan_path("autzen_bmx.txt"), delimiter=",", skiprows=1)
    core, counts, distances, normals = table[:, :3], table[:, 18:20], table[:, 24], table[:, 25:]
    before, after = scan_points("bmx_2010.las"), scan_points("bmx_2023.las")
    found = vx.m3c2(before, after, 2.890432, core=core, normals=normals, depth=5.5, device=device)
    # Where it found no normal, CloudCompare wrote zeros for it and for the distance.
    measured = normals.any(axis=1)
    assert measured.sum() == 97 and np.isnan(found["distance"][~measured]).all()
    np.testing.assert_allclose(found["distance"][measured], distances[measured], rtol=0, atol=0.001)
    both_counts = np.column_stack([found["count_before"], found["count_after"]])
    assert_same(both_counts[measured], counts[measured].astype(np.int32))


def test_the_bmx_track_in_feet_changes_as_it_does_in_metres(device, scan_path):
    pytest.importorskip("laspy")
    stored = [vx.read(scan_path(f"bmx_{year}.las")) for year in (2010, 2023)]
    found = vx.m3c2(*stored, 2, device=device)
    expected = vx.m3c2(*(cloud.points * [1, 1, 1200 / 3937] for cloud in stored), 2, device=device)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-9)
    assert 0.3 < np.nanmean(found["distance"]) < 0.6


def test_a_known_rise_is_found_along_each_normal(device, scan_points):
    points = scan_points("lone_star.laz")
    before, after = points[::2], points[1::2] + np.array([0, 0, 0.15])
    found = vx.m3c2(before, after, 0.25, core=before[::20], device=device)
    errors = found["distance"] - 0.15 * found["normals"][:, 2]
    assert abs(np.nanmedian(errors)) < 0.002
    assert np.mean(abs(errors) <= found["uncertainty"]) > 0.8
