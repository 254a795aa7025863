"""One answer: on every run, for any number of threads, and between devices."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import voxlens as vx
from caching import cached_by_value
from scenes import INTRINSICS, SHAPE, Room, Together, depth_of, looking, sweep_of
from volume.support import EYES, SPHERE, Voxels, answers, differences, entries, loaded


@cached_by_value
def observations():
    """Large enough for every kernel to be shared out among threads."""
    rng, scene, frames = np.random.default_rng(0), Together(SPHERE, Room()), []
    for eye in EYES[0], EYES[1]:
        pose = looking(eye, SPHERE.centre)
        depth = np.uint16(1000 * depth_of(scene, pose) + rng.normal(0, 5, SHAPE))
        frames.append((depth, pose, rng.integers(256, size=(*SHAPE, 3), dtype=np.uint8)))
    points = sweep_of(scene, EYES[2], 100_000) + rng.normal(0, 0.005, (100_000, 3))
    return frames, points, rng.integers(256, size=points.shape, dtype=np.uint8)


def fused(device):
    (frames, points, colors), volume = observations(), vx.TSDFVolume(0.04, device=device)
    for depth, pose, color in frames:
        volume.add_depth(depth, INTRINSICS, pose, color=color)
    volume.add_points(points, EYES[2], colors=colors)
    return volume


def digests(device):
    volume = fused(device)
    depth, pose, color = observations()[0][0]
    cloud = vx.from_depth(depth, INTRINSICS, pose, color=color, device=device)
    arrays = entries(volume) | answers(volume) | volume.render(INTRINSICS, pose, SHAPE)
    arrays["points"] = cloud.points
    return [f"{name} {hashlib.sha256(array).hexdigest()}" for name, array in arrays.items()]


def test_every_run_gives_the_same_bits(device):
    assert digests(device) == digests(device)


@pytest.mark.parametrize("threads", ["1", "5"])
def test_any_number_of_threads_gives_the_same_bits(device, threads):
    if device._gpu_schedule:
        pytest.skip("only a CPU has a number of threads, and a name cannot ask for a schedule")
    program = (
        f"from volume.test_repeats import digests; print(*digests({device.name!r}), sep='\\n')"
    )
    paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
    variables = {
        "VOXLENS_NUM_THREADS": threads,
        "DPCPP_CPU_NUM_CUS": threads,
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
    }
    options = {"env": os.environ | variables, "capture_output": True, "text": True, "timeout": 120}
    result = subprocess.run([sys.executable, "-c", program], **options)
    assert result.stdout.splitlines() == digests(device), result.stderr


@pytest.fixture(scope="module")
def on_host(device):
    if device.name == "host":
        pytest.skip("the host is what the others are compared with")
    return fused("host")


def test_devices_make_the_same_blocks_and_nearly_the_same_voxels(device, on_host):
    volume = fused(device)
    found, expected = Voxels.of(volume), Voxels.of(on_host)
    assert_array_equal(found.keys, expected.keys)
    # A voxel within rounding of a pixel's border, or of a threshold, may fall either way.
    assert np.mean(found.weights != expected.weights) < 1e-4
    assert np.mean(abs(found.steps - expected.steps) > 1) < 1e-3
    assert np.mean(abs(found.colors - expected.colors) > 0.5) < 1e-3


def test_the_same_voxels_give_one_mesh_in_one_order_on_every_device(device, on_host):
    volume = loaded(entries(on_host), device)
    assert not differences(entries(volume), entries(on_host))
    found, expected = answers(volume), answers(on_host)
    assert_array_equal(found["faces"], expected["faces"])
    for name in "vertices", "normals", "distances":
        assert_allclose(found[name], expected[name], rtol=0, atol=1e-6)
    assert_allclose(found["colors"].astype(int), expected["colors"], rtol=0, atol=1)
    depths = found["rendered depth"], expected["rendered depth"]
    assert np.isclose(*depths, rtol=0, atol=1e-4, equal_nan=True).mean() > 0.999
