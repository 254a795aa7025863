"""What `voxlens compare` takes and says. tests/tiles/test_compare.py checks its results."""

import numpy as np
import pytest

import voxlens as vx
from landscapes import in_order, village, wkt, write_tiles
from survey_cases import tiles_in


@pytest.fixture
def compare(voxlens, rng, tmp_path):
    """Runs the command against a later survey, which it writes first."""
    write_tiles(village(rng, 30, 4), tmp_path / "before", 2)

    def run(after, *options):
        vx.write(tmp_path / "after.laz", after)
        surveys = "--before", tmp_path / "before/*.laz", "--after", tmp_path / "after.laz"
        return voxlens("compare", *surveys, "-o", tmp_path / "out", *options)

    return run


def test_the_options_are_the_functions_and_the_summary_counts(compare, rng, tmp_path):
    after, out = village(rng, 30, 4), tmp_path / "out"
    after.points[::2, 2] += 0.3
    options = "--radius=1", "--normal-radius=3", "--depth=2", "--registration-error=0.02"
    status, said, err = compare(after, *options)
    before = in_order(tiles_in(tmp_path / "before"))
    later = vx.read(tmp_path / "after.laz")
    expected = vx.m3c2(before, later, 1, normal_radius=3, depth=2, registration_error=0.02)
    np.testing.assert_allclose(in_order(tiles_in(out))["uncertainty"], expected["uncertainty"])
    measured, significant = np.isfinite(expected["distance"]).sum(), expected["significant"].sum()
    counts = f"3,600 points, {measured:,} with a distance, {significant:,} significant"
    assert (status, said, err) == (0, f"{out}: 4 tiles of {counts}\n", "")
    assert compare(after, *options).failed_with("0.laz exists", "--resume", "--overwrite")
    assert "4 finished tiles kept" in compare(after, *options, "--resume").out
    assert "4 tiles of 3,600" in compare(after, *options, "--overwrite").out


@pytest.mark.parametrize(
    ("side", "density", "rise", "radius", "words"),
    [
        (30, 4, 0, 0.05, "have no normal, with fewer than three earlier points within 0.1"),
        (30, 4, 10, 1, "none within the depth of 4. Give a larger --depth"),
        (5, 4, 0, 1, "have no later point within 1 in x and y"),
        (30, 0.05, 0, 1, "distances have an uncertainty"),
    ],
)
def test_it_says_why_almost_nothing_was_measured(compare, rng, side, density, rise, radius, words):
    after = village(rng, side, density)
    after.points[:, 2] += rise
    status, _, err = compare(after, "--radius", radius)
    assert status == 0 and len(err.splitlines()) == 1 and words in err


def test_another_crs_is_refused_with_a_command_that_mends_it(voxlens, tmp_path):
    for name, code in (("a.laz", "EPSG:26910"), ("b.laz", "EPSG:26911")):
        vx.write(tmp_path / name, vx.PointCloud(np.eye(3), crs=wkt(code)))
    surveys = "--before", tmp_path / "a.laz", "--after", tmp_path / "b.laz"
    outcome = voxlens("compare", *surveys, "-o", tmp_path / "out", "--radius=1")
    assert outcome.failed_with("CRS of before", "voxlens convert FILES --to-crs")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--after b.laz", "required: --radius"),
        ("--radius 1", "required: --after"),
        ("--after b.laz --radius 0", "--radius: got '0'"),
        ("--after b.laz --radius 1 --registration-error=-1", "a number, 0 or more"),
        ("--after b.laz --radius 1 --resume --overwrite", "not allowed"),
    ],
)
def test_wrong_usage(voxlens, options, words):
    status, _, err = voxlens("compare", "--before", "a.laz", "-o", "out", *options.split())
    assert status == 2 and words in err
