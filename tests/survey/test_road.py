"""The manual's recipe for the road under a vehicle, on real sweeps."""

import re
from pathlib import Path

import numpy as np
import pytest

import voxlens as vx

MANUAL = Path(__file__).parents[2] / "docs" / "ground.md"


def road_by_the_manual(sweep):
    recipe = re.search(r"## The road.*?```python\n(.*?)```", MANUAL.read_text(), re.S)[1]
    exec(recipe, names := {"vx": vx, "sweep": sweep})
    return names["road"]


def heights_over_plane(points, lane, rng):
    """The plane is the gently sloping one that the most points of the lane lie on."""
    places, z = np.column_stack([points[:, :2], np.ones(len(points))]), points[:, 2]
    low = np.flatnonzero(lane & (z < -0.5))
    planes = [np.linalg.lstsq(places[rows], z[rows])[0] for rows in rng.choice(low, (300, 3))]
    planes = [plane for plane in planes if abs(plane[:2]).max() < 0.3]
    best = max(planes, key=lambda plane: (abs(z[low] - places[low] @ plane) < 0.05).sum())
    return z - places @ best


@pytest.mark.parametrize("name", ["kitti/000000.bin", "kitti/000003.bin", "sweep_source.ply"])
def test_the_road_is_found_and_cars_and_walls_are_not(scan_path, rng, name):
    sweep = vx.read(scan_path(name))
    sweep = sweep[np.linalg.norm(sweep.points, axis=1) > 2.5]
    x, y = sweep["x"], sweep["y"]
    lane = (abs(x) < 15) & (abs(y) < (2 if "kitti" in name else 15))
    heights, road = heights_over_plane(sweep.points, lane, rng), road_by_the_manual(sweep)
    assert road[lane & (abs(heights) < 0.07)].mean() > (0.99 if "kitti" in name else 0.85)
    assert road[(np.hypot(x, y) < 10) & (heights > 0.4)].mean() < 0.01
