"""What other programs make of written PLY and PCD."""

import warnings

import numpy as np
import pytest

from voxlens.cloud import PointCloud
from voxlens.io import read, write


@pytest.fixture(autouse=True)
def advice_fails_too(unexpected_warnings_fail):
    warnings.filterwarnings("error", category=UserWarning)


@pytest.mark.parametrize(
    ("suffix", "unusual"), [(".ply", "uint16 colors"), (".pcd", "uint16 colors, float64 points")]
)
def test_unusual_types_warn_and_are_kept(survey, tmp_path, assert_same, suffix, unusual):
    with pytest.warns(UserWarning, match=f"may misread {unusual}; .*portable=True"):
        write(tmp_path / f"a{suffix}", survey)
    assert_same(read(tmp_path / f"a{suffix}"), survey)


@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
def test_open3d_reads_a_portable_survey(scan_path, tmp_path, suffix):
    open3d = pytest.importorskip("open3d")
    pytest.importorskip("laspy")
    scan = read(scan_path("autzen_trim.laz"))
    normals = np.tile([0.6, 0, 0.8], (len(scan), 1))
    cloud = PointCloud(scan.points - scan.points[0], scan.attributes | {"normals": normals})
    write(tmp_path / f"a{suffix}", cloud, portable=True)
    theirs = open3d.io.read_point_cloud(str(tmp_path / f"a{suffix}"))
    np.testing.assert_allclose(theirs.points, cloud.points, atol=1e-4)
    np.testing.assert_allclose(theirs.colors, scan["colors"] / 255)
    np.testing.assert_allclose(theirs.normals, normals, atol=1e-7)
    assert cloud["colors"].dtype == np.uint16


@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
@pytest.mark.parametrize("factor", [1, 1.0, 1 / 255, np.uint16(256), np.uint16(257)])
def test_portable_colors_are_bytes(tmp_path, suffix, factor):
    colors = np.uint16([[0, 102, 255]])
    cloud = PointCloud([[1, 2, 3]], {"colors": colors * factor})
    write(tmp_path / f"a{suffix}", cloud, portable=True)
    back = read(tmp_path / f"a{suffix}")["colors"]
    np.testing.assert_array_equal(back, colors.astype(np.uint8), strict=True)


def test_portable_says_what_it_costs(survey, tmp_path):
    with pytest.warns(UserWarning, match="points as float32 .*up to 0.25; subtract an origin"):
        write(tmp_path / "a.pcd", survey, portable=True)
    write(tmp_path / "a.ply", survey, portable=True)
    np.testing.assert_array_equal(read(tmp_path / "a.ply").points, survey.points)
    write(tmp_path / "a.pcd", survey[[]], portable=True)
    survey["colors"] = -survey["colors"].astype(int)
    with pytest.raises(ValueError, match=r"a\.ply: colors runs from -"):
        write(tmp_path / "a.ply", survey, portable=True)


@pytest.mark.parametrize("first", [0, np.nan])
def test_colors_that_are_black_or_missing_suit_any_range(tmp_path, first):
    def clouds(*values):
        return (PointCloud([[1, 2, 3]], {"colors": np.float32([[v] * 3])}) for v in values)

    with pytest.warns(UserWarning, match="missing colours"):
        write(tmp_path / "a.ply", clouds(first, 65535, np.nan, 512), portable=True)
    assert read(tmp_path / "a.ply")["colors"][:, 0].tolist() == [0, 255, 0, 2]
    with pytest.raises(ValueError, match="another range than the 0 to 65535"):
        write(tmp_path / "a.ply", clouds(first, 65535, 200), portable=True)
