import warnings

import numpy as np
import pytest

from voxlens.cloud import PointCloud


@pytest.fixture(autouse=True)
def unexpected_warnings_fail():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", category=UserWarning)
        warnings.filterwarnings("error", category=RuntimeWarning)
        # Most clouds here are float64. Where this advice stands alone, test_portable.py checks it.
        warnings.filterwarnings("ignore", r".*\.(ply|pcd): Open3D or PCL may misread")
        yield


@pytest.fixture
def survey():
    """Map coordinates on a millimetre lattice, with attributes that every written format holds."""
    random = np.random.default_rng(7)
    count = 300
    points = np.round(random.random((count, 3)) * 90 + [500_000, 4_900_000, -20], 3)
    attributes = {
        "intensity": random.integers(0, 60_000, count).astype(np.uint16),
        "classification": random.integers(0, 20, count).astype(np.uint8),
        "colors": random.integers(0, 65_536, (count, 3)).astype(np.uint16),
        "normals": random.normal(size=(count, 3)).astype(np.float32),
        "height": random.normal(size=count),
        "pair": random.integers(-99, 99, (count, 2)).astype(np.int16),
    }
    return PointCloud(points, attributes)


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def assert_same():
    def check(actual, expected, *, dtypes=True, tolerance=0.0):
        np.testing.assert_allclose(actual.points, expected.points, rtol=0, atol=tolerance)
        assert actual.points.dtype == expected.points.dtype
        assert actual.points.flags.c_contiguous
        for name, values in expected.attributes.items():
            np.testing.assert_array_equal(actual[name], values, err_msg=name, strict=dtypes)

    return check
