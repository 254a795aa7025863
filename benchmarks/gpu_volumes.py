"""Fusing, meshing and rendering on a GPU, checked against the host build's answers.

The images and sweeps are on the GPU already. Poses, intrinsics and origins are NumPy arrays.
"""

from typing import Any

import numpy as np
import torch

import voxlens as vx
from benchmarks.fusion import (
    SHAPE,
    VIEW,
    Frame,
    Sweep,
    f_score,
    fuse_frames,
    fuse_sweeps,
    intrinsics,
    kitchen_frames,
    street_sweeps,
)
from benchmarks.harness import Call, median_seconds, report


def on_gpu(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array).cuda()


def measure(work: str, job: Call, parts: int = 1, part: str = "") -> None:
    ms = median_seconds({work: job}, 15, torch.cuda.synchronize)[work] * 1e3
    report(work, f"{ms:.4g} ms" + (f", {ms / parts:.3g} ms a {part}" if part else ""))


def check(work: str, share: float) -> None:
    # Rounding differs between devices, and may decide which pixel or voxel is the nearest.
    report(f"{work}: as on the host", f"{share:.3%}")
    if not share >= 0.99:
        raise AssertionError(f"{work}: the host gave another answer")


def check_mesh(work: str, found: vx.TSDFVolume, expected: vx.TSDFVolume) -> None:
    vertices = found.mesh().vertices.cpu().numpy(), expected.mesh().vertices
    check(work, f_score(*vertices, found.voxel_size / 10))


def measure_kitchen() -> None:
    frames = kitchen_frames()
    given = [Frame(on_gpu(depth), on_gpu(color), pose) for depth, color, pose in frames]
    volume, on_host = fuse_frames(given, None), fuse_frames(frames, "host")

    def render(volume: vx.TSDFVolume) -> dict[str, Any]:
        return volume.render(intrinsics(), frames[VIEW].pose, SHAPE)

    check_mesh("the kitchen's vertices", volume, on_host)
    found, expected = render(volume), render(on_host)
    for name, atol in ("depth", 1e-3), ("normals", 0.05), ("colors", 2):
        both = found[name].cpu().numpy().astype(float), expected[name].astype(float)
        check(f"rendered {name}", np.isclose(*both, atol=atol, equal_nan=True).mean())
    measure("add the 40 kitchen frames", lambda: fuse_frames(given, None), len(given), "frame")
    measure("their mesh", volume.mesh)
    measure("render 640 x 480, with normals and colours", lambda: render(volume))


def measure_street() -> None:
    sweeps = street_sweeps()
    given = [Sweep(on_gpu(points), origin) for points, origin in sweeps]
    check_mesh("the street's vertices", fuse_sweeps(given, None), fuse_sweeps(sweeps, "host"))
    measure("add the six KITTI sweeps", lambda: fuse_sweeps(given, None), len(given), "sweep")


def run(device: str | None) -> None:
    torch.cuda.set_device(device or "cuda:0")
    report("GPU", torch.cuda.get_device_name())
    measure_kitchen()
    measure_street()
