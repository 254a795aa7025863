"""What a camera sees and a lasso holds, against projecting every point in NumPy."""

import numpy as np
import pytest
from matplotlib.path import Path

from voxlens.inspection import SLOPE, Lasso, Viewpoint, spend

FOOT = np.array([1, 1, 0.3048])


def projected(viewpoint, places):
    """x and y, which are 1 at the picture's edges; the depth; and the offset in the slab."""
    eye, target, up = np.reshape(viewpoint.camera, (3, 3))
    ahead = (target - eye) / np.linalg.norm(target - eye)
    right = np.cross(ahead, up) / np.linalg.norm(np.cross(ahead, up))
    slab = viewpoint.slab or (0, 0, 0, 0, 0, 0, 1)
    with np.errstate(invalid="ignore"):
        x, y, depth = ((places - eye) @ np.c_[right, np.cross(right, ahead), ahead]).T
        offset = (places - slab[:3]) @ slab[3:6] / (slab[6] / 2)
        return x / (depth * SLOPE * viewpoint.aspect), y / (depth * SLOPE), depth, offset


@pytest.fixture(params=["float32", "map", "flat"])
def scene(request, rng):
    """Stored points, the same in true coordinates, and a camera among them."""
    points, middle = rng.uniform(-10, 10, (20_003, 3)), np.zeros(3)
    if request.param == "map":
        points += (middle := np.array([500_000, 4_900_000, 800]))
    points[:3] = [[np.nan, 0, 0], [0, np.inf, 0], [-np.inf, np.inf, 0]]
    stored = {"float32": points.astype("f4"), "map": points, "flat": points[:, :2].copy()}
    stored = stored[request.param]
    places = np.pad(stored, ((0, 0), (0, 3 - stored.shape[1]))) * FOOT
    target = middle * FOOT + (1, 2, 0.2)
    return stored, places, [*(target + np.array([3, -6, 2.5])), *target, 0, 0, 1]


@pytest.mark.parametrize("has_slab", [False, True])
def test_points_in_view_have_a_priority_below_their_squared_depth(scene, has_slab, device):
    stored, places, camera = scene
    viewpoint = Viewpoint(camera, 1.7, [*camera[3:6], 0.6, 0.8, 0, 2.5] if has_slab else ())
    found = viewpoint.priorities(stored, FOOT, device)
    x, y, depth, offset = projected(viewpoint, places)
    farthest = np.where(depth > 0, np.abs([x, y, offset]).max(axis=0), np.inf)
    seen = np.isfinite(found)
    assert seen[farthest < 0.9999].all()
    assert (found[~(farthest < 1.0001)] == np.inf).all()
    luck = found[seen] / (depth[seen] / viewpoint.distance) ** 2
    assert seen.sum() > 200
    np.testing.assert_allclose(np.percentile(luck, (0, 25, 75, 100)), (0, 0.25, 0.75, 1), atol=0.07)
    np.testing.assert_array_equal(found, viewpoint.priorities(stored, FOOT, "host"))


@pytest.mark.parametrize("corners", [3, 12, 700])
def test_a_lasso_holds_the_points_in_its_outline_and_the_slab(scene, corners, rng, device):
    stored, places, camera = scene
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    outline = rng.uniform(0.4, 1.3, (corners, 1)) * np.c_[np.cos(angles), np.sin(angles)]
    viewpoint = Viewpoint(camera, 1, [*camera[3:6], 0.6, 0.8, 0, 9])
    x, y, depth, offset = projected(viewpoint, places)
    expected = Path(outline).contains_points(np.c_[x, y]) & (depth > 0) & (np.abs(offset) <= 1)
    held = Lasso(viewpoint, outline).holds(stored, FOOT, device)
    assert expected.sum() > 50
    np.testing.assert_array_equal(held, expected, strict=True)


@pytest.mark.parametrize("corners", [[[0, 0], [1, 1]], [[-1, 0], [0, 0], [1, 0]]])
def test_an_outline_without_area_holds_nothing(scene, corners):
    stored, _, camera = scene
    assert not Lasso(Viewpoint(camera, 1), np.array(corners)).holds(stored, FOOT).any()


def test_a_budget_takes_the_lowest_priorities_and_leaves_a_small_cloud_whole(rng):
    priorities = [rng.random(count, np.float32) for count in (200_000, 30, 0, 90_000)]
    priorities[0][::2] = priorities[1][:10] = np.inf
    large, small, empty, other = spend(priorities, 8000, 1000)
    assert [each.in_view for each in (large, small, empty, other)] == [100_000, 20, 0, 90_000]
    assert [each.drawn for each in (large, small, empty, other)] == [3990, 20, 0, 3990]
    assert small.rows.tolist() == list(range(30))
    np.testing.assert_array_equal(other.rows, np.sort(np.argsort(priorities[3])[:3990]))
    assert other.reach**2 == pytest.approx(np.sort(priorities[3])[3990])
    assert 100 < len(large.rows) - large.drawn < 500  # out of view, for when the camera turns
