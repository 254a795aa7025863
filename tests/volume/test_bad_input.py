"""What is refused, in what words, and what is merely empty."""

import pickle

import numpy as np
import pytest

import voxlens as vx
from scenes import INTRINSICS, Room, depth_of
from volume.support import (
    SMALL,
    SMALL_SHAPE,
    UTM,
    VIEW,
    add_frame,
    differences,
    entries,
    example,
    shifted,
)

pytestmark = pytest.mark.filterwarnings("error")

DEPTH, POINTS = np.ones((4, 6)), np.eye(3)


@pytest.fixture(scope="module")
def shared(device):
    volume = example(device, colored=False)
    return volume, entries(volume)


@pytest.fixture
def volume(shared):
    """The test must leave it as it was."""
    yield shared[0]
    assert not differences(entries(shared[0]), shared[1])


def cases(*rows):
    ids = [f"{number}-{next(iter(row[0]))}" for number, row in enumerate(rows)]
    return pytest.mark.parametrize(("options", "error", "words"), rows, ids=ids)


@cases(
    ({"voxel_size": 0}, ValueError, "voxel_size is 0"),
    ({"voxel_size": -1}, ValueError, "voxel_size is -1"),
    ({"voxel_size": np.nan}, ValueError, "voxel_size is nan"),
    ({"voxel_size": np.inf}, ValueError, "voxel_size is inf"),
    ({"voxel_size": 1e-12}, ValueError, "voxel_size is 1e-12; expected 1e-9 to 1e9"),
    ({"voxel_size": 1e12}, ValueError, "expected 1e-9 to 1e9"),
    ({"voxel_size": "0.1"}, TypeError, "voxel_size"),
    ({"truncation": 0}, ValueError, "truncation is 0"),
    ({"truncation": 0.009}, ValueError, r"0\.9 voxels; expected 1 to 64"),
    ({"truncation": 4}, ValueError, r"400 voxels.*as a length: 0\.01 to 0\.64"),
    ({"device": "tpu"}, vx.DeviceError, "tpu"),
)
def test_bad_settings(options, error, words):
    with pytest.raises(error, match=words):
        vx.TSDFVolume(**{"voxel_size": 0.01} | options)


def test_the_truncation_is_four_voxels_or_any_from_1_to_64():
    assert (vx.TSDFVolume(0.25).voxel_size, vx.TSDFVolume(0.25).truncation) == (0.25, 1)
    for size, truncation in (0.1 + 0.2, 0.3), (0.07, 4.48):
        assert vx.TSDFVolume(size, truncation).truncation == truncation


BAD_CAMERAS = (
    ({"intrinsics": np.eye(4)}, ValueError, r"^intrinsics.*\(3, 3\)"),
    ({"intrinsics": SMALL.T}, ValueError, r"^intrinsics is .*expected \[\[fx, 0, cx\]"),
    ({"intrinsics": np.diag([0, 1, 1])}, ValueError, r"^intrinsics is .*fx"),
    ({"intrinsics": np.diag([1, 0, 1])}, ValueError, r"^intrinsics is .*fy"),
    ({"intrinsics": SMALL / 2}, ValueError, r"^intrinsics is .*\[0, 0, 1\]"),
    ({"intrinsics": SMALL * np.nan}, ValueError, "^intrinsics.*finite"),
    ({"pose": VIEW[:3]}, ValueError, r"^pose.*\(4, 4\)"),
    ({"pose": VIEW * np.nan}, ValueError, "^pose.*finite"),
    ({"pose": VIEW.T}, ValueError, r"^pose is not rigid: its last row is \[1\.2, 0\.6, 0\.5, 1"),
    ({"pose": VIEW * [2, 2, 2, 1]}, ValueError, "^pose is not rigid: it scales lengths by 2 to 2"),
    ({"pose": VIEW * [1, -1, 1, 1]}, ValueError, "^pose is not rigid: it mirrors"),
)


@cases(
    *BAD_CAMERAS,
    ({"depth": np.ones(6)}, ValueError, r"^depth has shape \(6,\); expected \(rows, columns\)"),
    ({"depth": np.ones((4, 6, 3))}, ValueError, r"^depth has shape \(4, 6, 3\)"),
    ({"depth": np.ones((1, 16_385))}, ValueError, "each at most 16,384"),
    ({"depth": DEPTH > 0}, TypeError, "^depth has dtype bool"),
    ({"depth": DEPTH * 1j}, TypeError, "^depth has dtype complex"),
    ({"depth": np.ma.masked_equal(DEPTH, 1)}, ValueError, "^depth has masked entries"),
    (
        {"color": np.ones((6, 4, 3))},
        ValueError,
        r"^color has shape \(6, 4, 3\); expected \(4, 6, 3",
    ),
    ({"color": np.ones((3, 4, 6))}, ValueError, "^color has shape.*for each pixel"),
    ({"color": DEPTH}, ValueError, "^color has shape.*red, green and blue"),
    ({"color": 1}, (TypeError, ValueError), "^color"),
    ({"color": np.ones((4, 6, 3), bool)}, TypeError, "^color has dtype bool"),
    ({"color": np.full((4, 6, 3), -1)}, ValueError, "runs from -1 to -1; expected 0 to 1, 255 or"),
    ({"depth_scale": 0}, ValueError, "^depth_scale is 0"),
    ({"depth_scale": np.inf}, ValueError, "^depth_scale is inf"),
    ({"max_depth": 0}, ValueError, "^max_depth is 0.*metres"),
    ({"max_depth": np.nan}, ValueError, "^max_depth is nan"),
    ({"max_depth": "far"}, TypeError, "^max_depth"),
)
def test_bad_frames(volume, options, error, words):
    options = {"depth": DEPTH, "intrinsics": SMALL, "pose": VIEW} | options
    with pytest.raises(error, match=words):
        volume.add_depth(**options)
    with pytest.raises(error, match=words):
        vx.from_depth(**options, device=volume.device)


@cases(
    *BAD_CAMERAS,
    ({"pose": shifted(VIEW, 1e15)}, ValueError, r"^pose is at .*too far.*voxels of 0\.04"),
    ({"shape": 480}, ValueError, r"^shape is 480; expected \(rows, columns\)"),
    ({"shape": (4, 6, 3)}, ValueError, r"^shape is \(4, 6, 3\)"),
    ({"shape": (0, 6)}, ValueError, "side of shape is 0"),
    ({"shape": (4, 16_385)}, ValueError, "side of shape is 16385"),
    ({"shape": (4.5, 6)}, TypeError, "side of shape"),
)
def test_bad_views(volume, options, error, words):
    with pytest.raises(error, match=words):
        volume.render(**{"intrinsics": SMALL, "pose": VIEW, "shape": (4, 6)} | options)


@cases(
    ({"points": np.ones((3, 2))}, ValueError, r"^points has shape \(3, 2\)"),
    ({"points": POINTS + UTM}, ValueError, r"4\.918e\+06 from origin.*the world's coordinates"),
    ({"points": [[0, 0, 0], [0, 0, 1e300]]}, ValueError, r"1e\+300 from origin"),
    ({"origin": UTM}, ValueError, r"from origin, but with voxels of 0\.04 a sweep reaches 10485"),
    ({"origin": (0, 0)}, ValueError, r"^origin.*\(3,\)"),
    ({"origin": VIEW}, ValueError, r"^origin.*\(3,\)"),
    ({"origin": (0, np.nan, 0)}, ValueError, "^origin.*finite"),
    ({"origin": (0, 0, 1e300)}, ValueError, "^origin is at .*too far"),
    ({"colors": np.ones((2, 3))}, ValueError, r"^colors has shape \(2, 3\).*\(3, 3\).*each point"),
    ({"colors": np.ones(3)}, ValueError, r"^colors has shape \(3,\)"),
    ({"colors": POINTS * 1e6}, ValueError, "^colors runs from"),
)
def test_bad_sweeps(volume, options, error, words):
    with pytest.raises(error, match=words):
        volume.add_points(**{"points": POINTS, "origin": (0, 0, 5)} | options)


@cases(
    ({"min_weight": -1}, ValueError, "^min_weight is -1"),
    ({"min_weight": np.nan}, ValueError, "^min_weight is nan"),
    ({"min_weight": 256}, ValueError, "^min_weight is 256, but weights stop at 255"),
    ({"min_weight": None}, TypeError, "^min_weight"),
)
def test_bad_weights(volume, options, error, words):
    with pytest.raises(error, match=words):
        volume.mesh(**options)


def test_distances_are_of_points_in_space(volume):
    with pytest.raises(ValueError, match=r"^points has shape \(3, 2\)"):
        volume.distance(np.ones((3, 2)))


METRES = depth_of(Room(), VIEW).astype(np.float32)
TOO_MUCH = r"depth runs from .*(needs over|reaches only).*pass depth_scale.*max_depth"
WRONG_UNITS = {
    "millimetres as floats": (METRES * 1000, {}, TOO_MUCH),
    "a scale of 1": (np.uint16(METRES * 1000), {"depth_scale": 1}, TOO_MUCH),
    "an inverted scale": (np.uint16(METRES * 1000), {"depth_scale": 0.001}, TOO_MUCH),
    "one absurd reading": (np.where(METRES.max() == METRES, 3e38, METRES), {}, TOO_MUCH),
    "metres as integers": (np.uint16(METRES), {}, "scale of 1000.*nearer than voxel_size"),
    "scaled twice": (METRES, {"depth_scale": 1000}, "nearer than voxel_size.*1 for metres"),
    "normalized intrinsics": (METRES, {"intrinsics": INTRINSICS / [[320], [240], [1]]}, "179 deg"),
}


@pytest.mark.parametrize(("depth", "options", "words"), WRONG_UNITS.values(), ids=WRONG_UNITS)
def test_a_wrong_unit_is_named_before_much_memory_is_taken(volume, depth, options, words):
    vx.set_memory_limit(vx.memory_stats(volume.device).in_use + 100_000_000, volume.device)
    try:
        with pytest.raises(ValueError, match=words):
            volume.add_depth(**{"depth": depth, "intrinsics": INTRINSICS, "pose": VIEW} | options)
    finally:
        vx.set_memory_limit(None, volume.device)


def test_a_pose_that_was_rounded_to_four_digits_is_rigid_enough(device):
    volume = vx.TSDFVolume(0.05, device=device)
    volume.add_depth(METRES, INTRINSICS, VIEW.round(4).tolist())
    assert np.median(abs(Room().distance(volume.mesh().vertices))) < 1e-3


NOTHING = {
    "no pixels": lambda v: v.add_depth(np.ones((0, 0)), SMALL, VIEW),
    "no columns": lambda v: v.add_depth(np.ones((5, 0)), SMALL, VIEW, color=np.ones((5, 0, 3))),
    "no readings": lambda v: v.add_depth(0 * DEPTH, SMALL, VIEW, color=np.ones((4, 6, 3))),
    "all too far": lambda v: v.add_depth(DEPTH, SMALL, VIEW, max_depth=0.5),
    "no points": lambda v: v.add_points(np.ones((0, 3)), (0, 0, 0), colors=np.ones((0, 3))),
    "no echoes": lambda v: v.add_points([[np.nan] * 3, [0, 0, 0]], (0, 0, 0), colors=POINTS[:2]),
}


@pytest.mark.parametrize("add", NOTHING.values(), ids=NOTHING)
def test_adding_nothing_changes_nothing(volume, device, add):
    add(volume)
    empty = vx.TSDFVolume(0.04, device=device)
    add(empty)
    assert not differences(entries(empty), entries(vx.TSDFVolume(0.04, device=device)))


def test_an_empty_volume_answers_every_question(device):
    volume = pickle.loads(pickle.dumps(vx.TSDFVolume(0.04, device=device)))
    assert (repr(volume), len(volume.table)) == ("TSDFVolume(0 blocks, voxels of 0.04)", 0)
    assert "0 blocks" in volume._repr_html_()
    mesh, seen = volume.mesh(), volume.render(SMALL, VIEW, SMALL_SHAPE)
    assert mesh.vertices.shape == mesh.faces.shape == mesh.normals.shape == (0, 3)
    assert mesh.colors is None and seen["colors"] is None
    assert np.isnan(seen["depth"]).all() and np.isnan(seen["normals"]).all()
    assert np.isnan(volume.distance(POINTS)).all()
    assert volume.distance(POINTS[:0]).shape == (0,)
    add_frame(volume, 0)
    assert len(volume.mesh().faces) and volume.distance(POINTS[:0]).shape == (0,)


def test_millimetres_that_max_depth_would_drop_are_refused_but_a_far_view_is_not(device):
    volume, ramp = vx.TSDFVolume(0.01, device=device), np.linspace(1, 2, 64).reshape(8, 8)
    with pytest.raises(ValueError, match=r"from 800 to 1600 m.*beyond max_depth.*depth_scale"):
        volume.add_depth(800 * ramp, SMALL, np.eye(4), max_depth=4)
    for far in 20 * ramp, np.full((8, 8), 1000.0):
        volume.add_depth(far, SMALL, np.eye(4), max_depth=4)
    assert len(volume.table) == 0


def test_a_pose_is_rigid_just_if_it_scales_no_length_by_over_a_thousandth():
    rng = np.random.default_rng(0)
    for scales in 1 + rng.uniform(-1.3e-3, 1.3e-3, (300, 3)) * rng.integers(0, 2, (300, 3)):
        axes, _ = np.linalg.qr(rng.normal(size=(3, 3)))
        pose = VIEW.copy()
        pose[:3, :3] = VIEW[:3, :3] @ axes @ np.diag(scales) @ axes.T
        if abs(scales - 1).max() <= 1e-3:
            assert len(vx.from_depth(DEPTH, SMALL, pose, device="host")) == DEPTH.size
        else:
            with pytest.raises(ValueError, match="scales lengths"):
                vx.from_depth(DEPTH, SMALL, pose, device="host")
