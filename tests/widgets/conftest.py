import sys
import types

import numpy as np
import pytest

import voxlens as vx

ipywidgets = pytest.importorskip("ipywidgets")


@pytest.fixture(autouse=True)
def callback_errors(monkeypatch):
    """ipywidgets prints an exception in a callback and goes on. Here it fails the test."""
    errors = []

    def record():
        errors.append(sys.exception())

    shell = types.SimpleNamespace(showtraceback=record)
    monkeypatch.setattr(ipywidgets.widgets.widget, "get_ipython", lambda: shell)
    yield errors
    ipywidgets.Widget.close_all()
    if errors:
        raise errors[0]


@pytest.fixture
def keys(rng):
    return rng.permutation(np.indices((15, 15, 15), np.int32).reshape(3, -1).T)


@pytest.fixture
def cloud(rng):
    """A hill on map coordinates, with a row that is not finite."""
    x, y = rng.uniform(0, 10, (2, 3000))
    points = np.stack([x + 500_000, y + 4_900_000, np.sin(x) + y / 5], axis=1)
    points[7] = np.nan
    attributes = {
        "intensity": (100 * x).astype(np.uint16),
        "classification": np.where(y > 5.2, 6, 2).astype(np.uint8),
        "colors": rng.integers(0, 256, (3000, 3), np.uint8),
        "note": np.where(x > 5, "east", "west"),
    }
    return vx.PointCloud(points, attributes)
