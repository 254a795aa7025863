"""A registration gives its verdict, its distance and its angle, and an odometry its path."""

import dataclasses
import itertools
import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import voxlens as vx
from cards import Card


def box(rng, count=1500):
    """The six sides of a bare room of 8 x 5 x 3, about the origin."""
    sides = rng.random((3, 2, count, 3)) - 0.5
    for axis, end in itertools.product(range(3), range(2)):
        sides[axis, end, :, axis] = end - 0.5
    return sides.reshape(-1, 3) * (8, 5, 3)


def number_in(card, name):
    return float(card.fact(name).split()[0].removesuffix("°").replace(",", ""))


@pytest.mark.parametrize("onto_map", [False, True])
def test_the_distance_at_map_coordinates_is_how_far_the_points_move(rng, onto_map):
    pytest.importorskip("pyproj")
    room, place = box(rng), np.array([500_000, 4_900_000, 100])
    turned = Rotation.from_euler("z", 2, degrees=True).apply(room) + np.array([0.3, 0, 0])
    source, target = (vx.PointCloud(each + place, crs="EPSG:32612") for each in (turned, room))
    if onto_map:
        world = vx.VoxelMap(0.5)
        world.add(target)
        source, target = source.points, world
    found = vx.register(source, target, max_distance=0.8)
    card = Card(pickle.loads(pickle.dumps(found)))
    assert card.text.startswith("Registration: trusted")
    assert number_in(card, "distance") == pytest.approx(0.3, abs=0.02)
    assert " m, at the source's centre" in card.fact("distance")
    assert f"{np.linalg.norm(found.transform[:3, 3]):,.1f} m at the origin" in card.text
    assert number_in(card, "angle") == pytest.approx(2, abs=0.02)
    for name in ("rmse", "fitness", "support"):
        assert number_in(card, name) == pytest.approx(getattr(found, name), abs=1e-3)


def test_each_doubt_is_named(rng):
    room = box(rng)
    floor = room[room[:, 2] == -1.5]
    right = vx.register(room, room, max_distance=0.5)
    reasons = {
        "3 of the six motions are free": vx.register(floor + 0.01, floor, max_distance=0.5),
        "All six motions are free": vx.register(room + 100, room, max_distance=0.5),
        "The support is below 0.06": dataclasses.replace(right, converged=False, support=0.03),
        "not come to rest after 1 iteration.": vx.register(
            room + 0.02, room, max_distance=0.5, max_iterations=1
        ),
        "Another pose fits about as well": vx.register_global(box(rng), room),
    }
    for reason, found in reasons.items():
        card = Card(found)
        assert card.text.startswith("Registration: not trusted")
        assert [each for each in reasons if each in card.fact("why")] == [reason]


@pytest.mark.parametrize("degrees", [0, 1e-6, 90, 180])
def test_a_registration_that_knows_no_cloud_is_measured_at_the_origin(rng, degrees):
    room, transform = box(rng), np.eye(4)
    transform[:3, :3] = Rotation.from_rotvec([0, 0.6 * degrees, 0.8 * degrees], True).as_matrix()
    transform[:3, 3] = 3, 4, 0
    found = vx.register(room + 9, room + 9, max_distance=0.5)
    for other in (
        dataclasses.replace(found, transform=transform),
        vx.Registration(**vars(found) | {"transform": transform}),
    ):
        card = Card(other)
        assert card.fact("distance") == "5 scan units, at the source's origin"
        assert number_in(card, "angle") == pytest.approx(degrees)


def test_a_transform_may_be_a_tensor(rng):
    room = pytest.importorskip("torch").asarray(box(rng))
    card = Card(vx.register(room + 0.1, room, max_distance=0.5))
    assert number_in(card, "distance") == pytest.approx(0.1 * 3**0.5, abs=1e-3)


def test_an_odometry_shows_its_path(rng):
    room, odometry = box(rng), vx.Odometry(max_range=20)
    assert Card(odometry).text.startswith("Odometry: 0 sweeps")
    found = [odometry.add(room - (0.1 * step, 0, 0)) for step in range(6)]
    assert "first pose" in Card(found[0]).fact("why")
    assert number_in(Card(found[-1]), "distance") == pytest.approx(0.5, abs=0.01)
    card = Card(odometry)
    assert number_in(card, "path") == pytest.approx(0.5, abs=0.01)
    columns = (card.rgb == (0xFF, 0x70, 0x43)).all(axis=2).any(axis=0)
    assert columns.mean() == pytest.approx(0.5 / 8, abs=0.02)
