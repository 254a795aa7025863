import pickle
import subprocess
import sys

import numpy as np
import pytest

from voxlens.cloud import PointCloud
from voxlens.io import sample_scan
from voxlens.runtime import require


@pytest.mark.parametrize(
    ("given", "held"), [("f4", "f4"), (">f4", "f4"), ("f8", "f8"), ("i4", "f8"), ("f2", "f8")]
)
def test_points_are_contiguous_floats(given, held):
    table = np.arange(16).reshape(4, 4).astype(given)
    points = PointCloud(table[::-1, :3]).points
    assert points.dtype == held and points.flags.c_contiguous
    np.testing.assert_array_equal(points, table[::-1, :3])


def test_host_arrays_are_shared_even_through_dlpack():
    points = np.ones((2, 3))

    class Foreign:
        def __dlpack__(self, **options):
            return points.__dlpack__(**options)

    assert np.shares_memory(PointCloud(Foreign()).points, points)
    assert np.asarray(PointCloud(points)) is points


@pytest.mark.parametrize(
    "rows", [np.arange(300) % 3 == 0, [5, 5, -1], np.uint8([1, 2]), slice(9, 2, -2), []]
)
def test_selecting_keeps_attributes_crs_and_metadata(survey, rows):
    survey.crs, survey.metadata["scales"] = 'LOCAL_CS["site"]', [0.001] * 3
    picked = survey[rows]
    np.testing.assert_array_equal(picked.points, survey.points[rows])
    np.testing.assert_array_equal(picked["colors"], survey["colors"][rows])
    assert (picked.crs, picked.metadata) == (survey.crs, survey.metadata)
    picked.metadata.clear()
    assert survey.metadata


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda c: PointCloud(np.zeros((3, 9))), ValueError, r"points has shape \(3, 9\)"),
        (lambda c: PointCloud([["a", "b", "c"]]), TypeError, "points has dtype"),
        (lambda c: PointCloud(c.points, crs=4326), TypeError, "crs is 4326"),
        (lambda c: PointCloud(c.points, [1]), TypeError, "attributes is a list"),
        (lambda c: c.__setitem__("a", [1, 2]), ValueError, "'a' has shape.*300 rows"),
        (lambda c: c.__setitem__("a", [None] * 300), TypeError, "'a' holds objects"),
        (lambda c: setattr(c, "points", c.points[:2]), ValueError, "2 rows"),
        (lambda c: c["colour"], KeyError, "no attribute 'colour'.*'colors'"),
        (lambda c: c[[True, False]], IndexError, "mask has 2 rows"),
        (lambda c: c[[300]], IndexError, "300"),
        (lambda c: c[[0.5]], TypeError, "float64"),
        (lambda c: c[:, 0], TypeError, "cloud.points"),
    ],
)
def test_mistakes_are_named_and_change_nothing(survey, action, error, message):
    before = repr(survey)
    with pytest.raises(error, match=message):
        action(survey)
    assert repr(survey) == before


def test_pickling(survey, assert_same):
    survey.crs, survey.metadata["vlrs"] = 'LOCAL_CS["site"]', [{"data": b"\0"}]
    copy = pickle.loads(pickle.dumps(survey))
    assert_same(copy, survey)
    assert (copy.crs, copy.metadata) == (survey.crs, survey.metadata)


def test_repr():
    cloud = PointCloud(np.zeros((1200, 3)), {"colors": np.zeros((1200, 3), "u1")}, 'X["UTM 33N"]')
    assert repr(cloud) == "PointCloud(1,200 points, float64; colors: uint8[3]; crs: UTM 33N)"


def test_open3d_round_trip_copies(survey, assert_same):
    open3d = pytest.importorskip("open3d")
    theirs = survey.to_open3d()
    assert tuple(theirs.point.intensity.shape) == (300, 1)
    back = PointCloud.from_open3d(theirs)
    theirs.point.positions[:] = 0
    assert_same(back, survey)
    assert len(PointCloud.from_open3d(open3d.t.geometry.PointCloud())) == 0
    assert len(PointCloud.from_open3d(survey[[]].to_open3d())) == 0

    legacy = PointCloud.from_open3d(survey.to_open3d().to_legacy())
    assert list(legacy.attributes) == ["colors", "normals"]
    np.testing.assert_array_equal(legacy.points, survey.points)

    survey["note"] = ["a"] * 300
    with pytest.warns(UserWarning, match="attribute 'note'"):
        survey.to_open3d()


def test_a_missing_extra_names_the_install_command():
    with pytest.raises(ImportError, match=r'absent_module.*pip install "voxlens\[open3d\]"'):
        require("absent_module", "open3d")


def test_importing_loads_no_file_library():
    code = "import sys, voxlens.io; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"laspy", "lazrs", "pyarrow", "pyproj", "lzf", "skimage", "open3d"}


def test_the_sample_scan_is_upright_and_in_metres():
    pytest.importorskip("skimage")
    scan = sample_scan()
    assert scan.points.shape == scan["colors"].shape == (343_274, 3)
    assert 2 < scan.points[:, 1].min() < scan.points[:, 1].max() < 6
    assert scan.points[0, 2] > 0 > scan.points[-1, 2]
