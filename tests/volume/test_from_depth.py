"""`from_depth`, against plain NumPy."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import voxlens as vx
from scenes import pixel_rays
from volume.support import SMALL, SMALL_SHAPE, UTM, VIEW, shifted

pytestmark = pytest.mark.filterwarnings("error")


def plain(metres, intrinsics=SMALL, pose=None):
    pose = np.eye(4) if pose is None else pose
    points = pose[:3, 3] + pixel_rays(pose, intrinsics, metres.shape) * metres[..., None]
    return points[metres > 0]


def millimetres(rng, shape=SMALL_SHAPE):
    return (rng.integers(300, 9000, shape) * (rng.random(shape) < 0.8)).astype(np.uint16)


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "i2", "i4", "u4", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("pose", [None, VIEW], ids=["unposed", "posed"])
def test_integers_are_millimetres_and_floats_metres(device, rng, dtype, pose):
    is_float = dtype[0] == "f"
    depth = (millimetres(rng) / 1000 if is_float else millimetres(rng)).astype(dtype)
    points = vx.from_depth(depth, SMALL, pose, device=device).points
    is_narrow = dtype in ("f2", "f4") and pose is None
    assert points.dtype == (np.float32 if is_narrow else np.float64)
    expected = plain(depth.astype(float) / (1 if is_float else 1000), pose=pose)
    assert_allclose(points, expected, rtol=0, atol=3e-6 if is_narrow else 1e-12)


@pytest.mark.parametrize(
    ("dtype", "missing"),
    [
        ("u2", [0, 65535]),
        ("i4", [0, 65535, -1]),
        ("f4", [0, -0.0, 65535, -1, np.nan, np.inf, -np.inf]),
        ("f8", [0, -0.0, 65535, -1, np.nan, np.inf, -np.inf]),
    ],
)
def test_what_is_no_reading_gives_no_point(device, dtype, missing):
    depth = np.array([[65534, *missing, 1]], dtype)
    cloud = vx.from_depth(depth, SMALL, depth_scale=1, device=device)
    assert cloud["z"].tolist() == [65534, 1]


@pytest.mark.parametrize("dtype", ["u2", "f4", "f8"])
@pytest.mark.parametrize("scale", [0.5, 1, 5000])
def test_depth_scale_is_the_units_in_a_metre(device, rng, dtype, scale):
    depth = millimetres(rng).astype(dtype)
    cloud = vx.from_depth(depth, SMALL, VIEW, depth_scale=scale, device=device)
    assert_allclose(cloud.points, plain(depth.astype(float) / scale, pose=VIEW), atol=1e-9)


@pytest.mark.parametrize("dtype", ["u2", "i4", "f4", "f8"])
@pytest.mark.parametrize("pose", [None, np.eye(4)], ids=["unposed", "posed"])
def test_a_reading_at_max_depth_is_kept_and_the_next_is_not(device, dtype, pose):
    counts = np.arange(1, 4200)[None]
    depth = (counts / 1000 if dtype[0] == "f" else counts).astype(dtype)
    for last in 1, 100, 1001, 1003, 1100, 2007, 3300, 4000, 4004:
        cloud = vx.from_depth(depth, SMALL, pose, max_depth=last / 1000, device=device)
        assert len(cloud) == last


def test_max_depth_is_in_metres_whatever_the_scale(device):
    depth = np.uint16([[9999, 10_000, 10_001]])
    assert len(vx.from_depth(depth, SMALL, depth_scale=5000, max_depth=2, device=device)) == 2


@pytest.mark.parametrize(
    "intrinsics",
    [[[70, 9, 41], [0, 50, 30], [0, 0, 1]], [[481.2, 0, -20], [0, -480, 900], [0, 0, 1]]],
    ids=["skew", "y up and off centre"],
)
def test_unusual_intrinsics(device, rng, intrinsics):
    depth = millimetres(rng)
    cloud = vx.from_depth(depth, intrinsics, VIEW, device=device)
    assert_allclose(cloud.points, plain(depth / 1000, intrinsics, VIEW), rtol=0, atol=1e-12)


@pytest.mark.parametrize("shape", [(0, 0), (0, 5), (5, 0), (1, 1), (1, 67), (67, 1), (3, 16_384)])
def test_any_size(device, rng, shape):
    depth, color = millimetres(rng, shape), rng.integers(256, size=(*shape, 3), dtype=np.uint8)
    cloud = vx.from_depth(depth, SMALL, color=color, device=device)
    assert_allclose(cloud.points, plain(depth / 1000), rtol=0, atol=1e-11, strict=True)
    assert_array_equal(cloud["colors"], color[depth > 0], strict=True)


VIEWS = {
    "every other": lambda image: image[::2, 1::2],
    "flipped": lambda image: image[::-1, ::-1],
    "turned": lambda image: image.swapaxes(0, 1),
    "cropped": lambda image: image[3:40, 5:50],
    "repeated": lambda image: np.broadcast_to(image[:1], image.shape),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("channel", [False, True], ids=["plain", "with one channel"])
def test_strided_images(device, rng, view, channel):
    depth = view(millimetres(rng))
    color = view(rng.integers(256, size=(*SMALL_SHAPE, 4), dtype=np.uint8))[..., ::-1]
    cloud = vx.from_depth(depth[..., None] if channel else depth, SMALL, color=color, device=device)
    assert_allclose(cloud.points, plain(depth / 1000), rtol=0, atol=1e-12)
    assert_array_equal(cloud["colors"], color[depth > 0][:, :3])


COLORS = {
    "bytes": lambda levels: levels,
    "with alpha": lambda levels: np.dstack([levels, levels[..., 0]]),
    "16 bits": lambda levels: levels.astype(np.uint16) * 257,
    "int64": lambda levels: levels.astype(np.int64),
    "float32 to 1": lambda levels: np.float32(levels / 255),
    "float64 with alpha": lambda levels: np.dstack([levels, levels[..., 0]]) / 255,
    "floats to 255": lambda levels: levels.astype(float),
    "lists": lambda levels: levels.tolist(),
}


@pytest.mark.parametrize("convert", COLORS.values(), ids=COLORS)
def test_colors_of_any_kind_become_bytes(device, rng, convert):
    depth, levels = millimetres(rng), rng.integers(256, size=(*SMALL_SHAPE, 3), dtype=np.uint8)
    cloud = vx.from_depth(depth, SMALL, color=convert(levels), max_depth=5, device=device)
    assert_array_equal(cloud["colors"], levels[(depth > 0) & (depth <= 5000)], strict=True)


def test_without_a_color_image_there_are_no_attributes(device, rng):
    assert not vx.from_depth(millimetres(rng), SMALL, device=device).attributes


@pytest.mark.parametrize("dtype", ["u2", "f4"])
@pytest.mark.parametrize("has_float64", [True, False])
def test_map_coordinates_lose_nothing(device, rng, dtype, has_float64):
    depth, pose = millimetres(rng).astype(dtype), shifted(VIEW, UTM)
    device = dataclasses.replace(device, has_float64=has_float64)
    points = vx.from_depth(depth, SMALL, pose, depth_scale=1000, device=device).points
    expected = plain(depth.astype(float) / 1000, pose=pose)
    assert_allclose(points, expected, rtol=0, atol=1e-8 if has_float64 else 5e-6, strict=True)


def test_it_agrees_with_open3d(rng):
    open3d = pytest.importorskip("open3d")
    depth, tensor = millimetres(rng), open3d.core.Tensor
    image = open3d.t.geometry.Image(depth)
    theirs = open3d.t.geometry.PointCloud.create_from_depth_image(
        image, tensor(SMALL), tensor(np.linalg.inv(VIEW)), depth_max=10
    ).point.positions.numpy()
    ours = vx.from_depth(image.as_tensor(), SMALL, VIEW).points
    assert len(ours) == len(theirs) and vx.knn(ours, theirs, 1)[0].max() < 1e-5
